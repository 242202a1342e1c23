//! A long trial on the simulator, for the tests of the commands that make one.

use super::strategy::LongTrial;
use crate::Find;
use crate::experiment::tests::simulated::{Queue, simulate};
use crate::experiment::tests::{configured, file_server};
use crate::record::{Config, LoadStep, Run, SteadyLoad, Timeline};

/// The server takes 1,000 a second.
pub fn run(load: SteadyLoad, seed: u64, change: impl FnOnce(&mut Timeline)) -> Run {
    let find = Find::default();
    let config = configured(file_server(), |flags| flags.find = Some(find.clone()), &|settings| {
        settings.long_trial(load, &find)
    });
    let mut run = simulate(&Config { seed, ..config }, &LongTrial(load), &[Queue::new(1_000.0, 2.0)]).runs.remove(0);
    change(run.trials.last_mut().unwrap().timeline.as_mut().unwrap());
    run
}

/// Every operation of a step fails.
pub fn fail(step: &mut LoadStep) {
    *step = LoadStep { due: step.due, refused: step.due, finished: step.due, ..LoadStep::default() };
}
