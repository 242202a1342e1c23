//! The trials of `why`, on a simulated queue.

use crate::commands::why::analysis::diagnose;
use crate::commands::why::options::Options;
use crate::experiment::tests::file_server;
use crate::experiment::tests::simulated::{Queue, simulate};
use crate::plan::{Ceilings, Configure};
use crate::record::{Config, Profiler, Purpose, Run};
use crate::{Event, ScheduledTrial};

const WINDOW: f64 = 5.0;

/// Gives the record, the trials as they were scheduled, and the seconds that were booked.
fn conducted(options: Options, budget: f64, ceilings: Ceilings, queue: Queue) -> (Run, Vec<ScheduledTrial>, f64) {
    let configure: Configure<'_> = &|settings| options.config(settings, WINDOW, budget);
    let config = file_server().resolve_within(2, ceilings, configure).unwrap().config;
    let config = Config { debug_build: false, profile: Some(Profiler::Auto), ..config };
    let strategy = options.strategy(&config, WINDOW, budget, ceilings.clients.unwrap_or(u32::MAX));
    let mut simulated = simulate(&config, &strategy, &[queue]);
    simulated.ending.unwrap();
    let started = simulated.events.into_iter().filter_map(|event| match event {
        Event::TrialStarted { trial, .. } => Some(trial),
        _ => None,
    });
    (simulated.runs.remove(0), started.collect(), strategy.budget_seconds)
}

fn purposes(trials: &[ScheduledTrial]) -> Vec<Purpose> {
    trials.iter().map(|trial| trial.purpose).collect()
}

#[test]
fn the_limit_is_found_with_no_relay_and_then_watched_within_the_budget() {
    for budget in [30.0, 90.0] {
        let (run, trials, booked) = conducted(Options::default(), budget, Ceilings::default(), Queue::new(400.0, 20.0));
        let all = purposes(&trials);
        let [Purpose::Count, search @ .., Purpose::Observe, Purpose::Profile] = &all[..] else { panic!("{all:?}") };
        assert!(search.iter().all(|purpose| [Purpose::Estimate, Purpose::Narrow, Purpose::Confirm].contains(purpose)));
        let spent = run.units.used;
        assert!(spent <= booked + 1e-6 && booked <= budget, "{spent} of {booked} of {budget}");
        let diagnosis = diagnose(&run);
        let limit = diagnosis.search.unwrap().bracket.lower.unwrap().0;
        assert!((280.0..=410.0).contains(&limit), "{limit}");
        assert!(diagnosis.answer.load.unwrap().throughput > 380.0);
    }
}

#[test]
fn no_trial_passes_the_policys_ceilings() {
    let queue = Queue::new(4_000.0, 20.0);
    let (_, trials, _) =
        conducted(Options::default(), 60.0, Ceilings { rate: Some(100.0), ..Ceilings::default() }, queue);
    assert!(purposes(&trials).contains(&Purpose::Observe));
    assert!(trials[1..].iter().all(|trial| trial.shape.rate.is_some_and(|rate| rate <= 100.0)), "{trials:#?}");

    let ceilings = Ceilings { clients: Some(3), in_flight: Some(50), ..Ceilings::default() };
    let (_, trials, _) = conducted(Options::default(), 60.0, ceilings, queue);
    assert!(purposes(&trials).contains(&Purpose::Observe));
    let most_workers = |trial: &ScheduledTrial| if trial.shape.rate.is_some() { 50 } else { 3 };
    assert!(trials[1..].iter().all(|trial| trial.shape.workers <= most_workers(trial)), "{trials:#?}");
}

#[test]
fn a_given_load_needs_no_search_and_counting_needs_no_load() {
    let (mut at_a_rate, mut only_calls) = (Options::default(), Options::default());
    (at_a_rate.rate, only_calls.calls) = (Some(50.0), true);
    let (_, trials, _) = conducted(at_a_rate, 90.0, Ceilings::default(), Queue::new(400.0, 20.0));
    assert_eq!(purposes(&trials), [Purpose::Count, Purpose::Observe, Purpose::Profile]);
    assert_eq!(trials[1].shape.rate, Some(50.0));
    let (run, trials, _) = conducted(only_calls, 90.0, Ceilings::default(), Queue::new(400.0, 20.0));
    assert_eq!((purposes(&trials), run.units.reserved), (vec![Purpose::Count], trials[0].seconds));
}

#[test]
fn a_server_that_one_client_can_fill_is_watched_with_many() {
    let (_, trials, _) = conducted(Options::default(), 60.0, Ceilings::default(), Queue::new(100.0, 10.0));
    let watched = trials.iter().find(|trial| trial.purpose == Purpose::Observe).unwrap();
    assert_eq!((watched.shape.rate, watched.shape.workers), (None, 16));
}
