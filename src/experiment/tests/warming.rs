//! A warm-up that Kneepoint chose grows for a server that needs longer, and for no other.

use super::quirks::Quirks;
use super::searching::search;
use super::simulated::{Queue, simulate};
use super::{config, file_server};
use crate::analysis::analyse;
use crate::experiment::strategy::Sweep;
use crate::plan::Ceilings;
use crate::report::*;
use crate::{Overrides, Warmup};
use std::time::Duration;

fn cold_for(cold_seconds: f64, cold_factor: f64) -> Queue {
    Queue { quirks: Quirks { cold_seconds, cold_factor, ..Quirks::default() }, ..Queue::new(400.0, 10.0) }
}

fn sweep(queue: Queue, change: impl FnOnce(&mut Overrides)) -> Report {
    let config = config(file_server(), |flags| {
        flags.rates = Some(vec![100.0, 150.0, 200.0]);
        change(flags);
    });
    analyse(simulate(&config, &Sweep::new(&config), &[queue]).runs.remove(0))
}

fn drift(report: &Report) -> Option<&Warning> {
    report.warnings.iter().find(|warning| warning.kind == WarningKind::Drifting)
}

#[test]
fn a_cold_trial_is_made_again_and_later_ones_start_with_the_longer_warmup() {
    let report = sweep(cold_for(5.0, 20.0), |_| {});
    let series = &report.series[0];
    assert_eq!((drift(&report), series.bracket.lower, series.pilots.len()), (None, Some(Level(200.0)), 2));
    for point in &series.points {
        assert_eq!(Vec::from_iter(point.trials.iter().map(|trial| trial.times.warmup_ms)), [Some(6_500.0); 2]);
        assert!(point.latency_ms.p99 < Some(20.0));
    }
    assert_eq!(analyse(report.to_run()), report);
}

#[test]
fn a_warm_server_gets_the_schedule_that_was_booked() {
    let report = sweep(Queue { noise: 0.1, ..Queue::new(400.0, 10.0) }, |_| {});
    assert_eq!((report.units.used, report.units.reserved, report.series[0].pilots.len()), (72.0, 72.0, 0));
}

#[test]
fn a_warmup_that_the_user_set_stays_and_earns_the_warning() {
    let report = sweep(cold_for(5.0, 4.0), |flags| {
        flags.warmup = Some(Warmup { auto: false, length: Some(Duration::from_secs(2)) })
    });
    let warning = drift(&report).unwrap();
    assert!(warning.message.starts_with("Latency was still falling") && warning.advice.contains("--warmup-secs"));
    assert_eq!(report.units.used, 72.0);
}

#[test]
fn a_policy_that_limits_time_keeps_a_run_to_what_it_booked() {
    let longest = |limits_time| {
        let ceilings = Ceilings { limits_time, ..Ceilings::default() };
        file_server()
            .resolve_within(2, ceilings, &|settings| settings.list_or_search())
            .unwrap()
            .config
            .longest_warmup_ms
    };
    assert_eq!([false, true].map(longest), [Some(30_000.0), None]);
}

#[test]
fn a_search_lengthens_its_warmup_and_forgets_the_failures_of_a_cold_server() {
    // The first is seen by short trials, which it fails. The second fills them, and shows only in long ones.
    for queue in [cold_for(2.4, 20.0), cold_for(4.0, 2.5)] {
        let report = search(queue, |find| find.to = Some(300.0));
        let series = &report.series[0];
        let lower = series.point(series.bracket.lower).unwrap();
        assert!(lower.value == Level(300.0) && drift(&report).is_none(), "{}", series.sentence);
        assert!(lower.counted_trials().iter().all(|trial| trial.times.warmup_ms == Some(6_000.0)));
        assert!(report.units.used <= 120.0);
    }
}
