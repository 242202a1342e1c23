//! What each strategy asks for, and what the loop makes of it.

use super::simulated::{Queue, simulate, simulate_until};
use super::{config, file_server};
use crate::experiment::strategy::{Sampled, Strategy, Sweep, WithCrashChecks};
use crate::record::{Config, Pairing, Purpose, Run};
use crate::{Build, Error, Event, Overrides, Plan, Schedule};

fn reference(change: impl FnOnce(&mut Overrides)) -> Config {
    config(Plan::reference().unwrap(), change)
}

fn schedule(config: Config) -> Schedule {
    WithCrashChecks(Sweep::new(&config)).ahead(&[Run { config, ..Run::default() }])
}

#[test]
fn the_default_ladder_runs_in_passes() {
    let schedule = schedule(reference(|_| ()));
    assert_eq!((schedule.trials.len(), schedule.scheduled_seconds), (64, 768.0));
    let order: Vec<_> = schedule.trials.iter().map(|t| (t.workload.as_str(), t.repeat, t.value.get())).collect();
    assert_eq!(order[7..9], [("head", 1, 128.0), ("head", 2, 1.0)]);
    assert_eq!(order[16], ("tree", 1, 1.0));
}

#[test]
fn shards_share_out_whole_passes_with_the_same_seeds() {
    let shard =
        |text: &str| schedule(reference(|flags| (flags.crash_check, flags.shard) = (true, text.parse().ok()))).trials;
    let parts = ["1/3", "2/3", "3/3"].map(shard);
    assert_eq!(parts.each_ref().map(|part| part.iter().filter(|t| !t.is_crash_check()).count()), [24, 24, 16]);
    assert_eq!(parts.concat().len(), 66);
    assert!(shard("whole").iter().all(|trial| parts.concat().contains(trial)));
}

#[test]
fn pairs_are_adjacent_balanced_and_seeded() {
    let firsts = |seed| {
        let config =
            super::budgeted(60, Pairing::Slices, |flags| (flags.levels, flags.seed) = (Some(vec![4]), Some(seed)));
        let strategy = Sampled { criteria: Default::default() };
        let events = simulate(&config, &strategy, &[Queue::unsteady(1e4, 0.007); 2]).events;
        let started = events.into_iter().filter_map(|event| match event {
            Event::TrialStarted { trial, .. } if trial.purpose == Purpose::Measure => Some(trial),
            _ => None,
        });
        let trials: Vec<_> = started.take(36).collect();
        assert!(trials.chunks(2).all(|pair| pair[0].seed == pair[1].seed && pair[0].variant != pair[1].variant));
        assert!(trials.iter().all(|trial| trial.build == Some([Build::Base, Build::Candidate][trial.variant])));
        trials.iter().step_by(2).map(|trial| trial.variant).collect::<Vec<_>>()
    };
    assert!(firsts(1).chunks(2).all(|block| block[0] != block[1]));
    assert_eq!(firsts(1), firsts(1));
    assert_ne!(firsts(1), firsts(2));
}

#[test]
fn a_stop_caps_the_later_passes_of_its_workload_alone_and_refunds_them() {
    let config = reference(|flags| {
        (flags.rates, flags.crash_check) = (Some(vec![50.0, 200.0, 400.0]), true);
        flags.workloads = Some(vec!["submit".into(), "head".into()]);
    });
    let simulated = simulate(&config, &WithCrashChecks(Sweep::new(&config)), &[Queue::new(100.0, 10.0)]);
    let story = simulated.events.iter().filter_map(|event| match event {
        Event::TrialStarted { number, of, trial, .. } if trial.is_crash_check() => {
            Some(format!("{number}/{of} crash {}", trial.value))
        }
        Event::TrialStarted { number, of, trial, .. } => {
            Some(format!("{number}/{of} {} {}", trial.workload, trial.value))
        }
        Event::PassStopped { value, reason, .. } => Some(format!("stop at {value}: {reason}")),
        _ => None,
    });
    assert_eq!(
        story.collect::<Vec<_>>().join(", "),
        "1/13 submit 50, 2/13 submit 200, stop at 200: the rate was not held, 3/11 submit 50, 4/11 submit 200, \
         5/11 crash 200, 6/11 head 50, 7/11 head 200, stop at 200: the rate was not held, 8/9 head 50, 9/9 head 200"
    );
    let units = simulated.runs[0].units;
    assert_eq!((units.reserved, units.used, units.returned), (146.0, 98.0, 48.0));
}

#[test]
fn a_cancel_keeps_the_finished_trials_and_pays_for_no_other() {
    let config = config(file_server(), |_| ());
    let is_third = |event: &Event| matches!(event, Event::TrialStarted { number: 3, .. });
    let simulated = simulate_until(&config, &Sweep::new(&config), &[Queue::new(1_000.0, 1.0)], is_third);
    assert!(matches!(simulated.ending, Err(Error::Interrupted)));
    assert_eq!((simulated.runs[0].trials.len(), simulated.runs[0].units.used), (3, 36.0));
    assert!((36.0..37.0).contains(&simulated.seconds));
}
