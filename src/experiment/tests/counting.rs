//! Counting, as the loop adds it to any strategy and books it.

use super::simulated::{Queue, simulate};
use super::{configured, file_server};
use crate::Event;
use crate::experiment::strategy::{Strategy as _, Sweep, WithCounting};
use crate::record::{CallCounts, Config, CountedOperation, CountedRequest, Purpose, Run, ServiceCall, Statement};

/// The counts of a `get` that sends so many different statements.
pub(crate) fn making<const CALLS: usize>() -> CallCounts {
    let call = |number: usize| ServiceCall {
        statement: Statement { service: "db".into(), text: format!("SELECT a FROM t{number} WHERE id = ?") },
        ..ServiceCall::default()
    };
    let request =
        CountedRequest { latency_ms: 1.0, calls: (0..CALLS).map(call).collect(), ..CountedRequest::default() };
    let operation = CountedOperation { name: "get".into(), requests: vec![request; 5], ..CountedOperation::default() };
    CallCounts { services: vec!["db".into()], operations: vec![operation], ..CallCounts::default() }
}

#[test]
fn a_budget_of_calls_adds_one_counting_that_keeps_to_the_rate_and_returns_what_it_does_not_need() {
    let mut config = configured(file_server(), |_| (), &|settings| settings.list());
    let blank = |config: &Config| [Run { config: config.clone(), ..Run::default() }];
    let plain = WithCounting::new(Sweep::new(&config), &blank(&config), Some(0.5)).ahead(&blank(&config));
    assert!(!plain.counts_calls());

    config.operations[0].objective.calls = Some(3);
    let strategy = WithCounting::new(Sweep::new(&config), &blank(&config), Some(0.5));
    let simulated = simulate(&config, &strategy, &[Queue::new(1e6, 0.01)]);
    let counting = simulated.events.iter().filter_map(|event| match event {
        Event::TrialStarted { number, trial, .. } if trial.purpose == Purpose::Count => {
            Some((*number, trial.shape.rate, trial.seconds))
        }
        _ => None,
    });
    // Three requests to warm up and three to count, two seconds apart, after the wait for pollers.
    assert_eq!(Vec::from_iter(counting), [(1, Some(0.5), 13.1)]);
    let units = simulated.runs[0].units;
    assert!((units.reserved - plain.scheduled_seconds - 13.1).abs() < 1e-3 && units.returned > 13.0, "{units:?}");
}
