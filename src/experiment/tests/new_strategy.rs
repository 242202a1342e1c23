//! The proof of the design: a strategy that nothing outside this file knows of runs on both executors.

use super::simulated::{Queue, simulate};
use super::{config, file_server};
use crate::experiment::strategy::Strategy;
use crate::record::{Run, Status};
use crate::schedule::Shape;
use crate::{Runner, Schedule, ScheduledTrial};
use std::time::Duration;

/// Doubles the window at each of the plan's values until a trial has 30 samples, three times at most.
struct UntilEnoughSamples;

impl Strategy for UntilEnoughSamples {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let Run { config, trials, .. } = &runs[0];
        let mut ahead = Vec::new();
        for &value in &config.values {
            let tried: Vec<_> = trials.iter().filter(|trial| trial.value == value).collect();
            let last = if tried.iter().any(|trial| trial.counts.samples >= 30) { 0 } else { 4 };
            for repeat in tried.len() as u32 + 1..=last {
                let window = Duration::from_millis(50 << repeat);
                let shape = Shape { warmup: Duration::ZERO, window, ..Shape::steady(config, value) };
                ahead.push(ScheduledTrial::new(config, "get", value, repeat, shape));
            }
        }
        Schedule::of(ahead)
    }
}

#[test]
fn a_new_strategy_runs_on_simulated_and_on_real_servers() {
    let mut plan = file_server();
    plan.overrides.rates = Some(vec![100.0, 200.0]);
    let expected = [(100.0, 100.0), (100.0, 200.0), (100.0, 400.0), (200.0, 100.0), (200.0, 200.0)];

    let simulated = simulate(&config(plan.clone(), |_| ()), &UntilEnoughSamples, &[Queue::new(1_000.0, 1.0)]);
    let ran: Vec<_> = simulated.runs[0].trials.iter().map(|trial| (trial.value.get(), trial.times.window_ms)).collect();
    assert_eq!(ran, expected);

    let runner = Runner::new();
    let experiment = runner
        .admit(vec![runner.variant("", &plan, &|settings| settings.list()).unwrap()], UntilEnoughSamples)
        .unwrap();
    let report = crate::analysis::analyse(runner.conduct(experiment).unwrap().remove(0));
    assert_eq!((report.status, report.cleanup_complete), (Status::Complete, true), "{:?}", report.error);
    let trials = report.series[0].points.iter().flat_map(|point| &point.trials);
    assert_eq!(trials.map(|trial| (trial.value.get(), trial.times.window_ms)).collect::<Vec<_>>(), expected);
    assert_eq!((report.units.reserved, report.units.used), (3.0, 1.0));
}
