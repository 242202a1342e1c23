//! The decision rules, from plan to verdict, on queues whose right answer is known.

use super::simulated::{Queue, simulate};
use super::{config, file_server};
use crate::Overrides;
use crate::analysis::analyse;
use crate::experiment::strategy::Sweep;
use crate::report::{Assessment, BottleneckKind, Config, KneeStatus, Level, LimitedBy, Parameter, Series};

fn sweep(queue: Queue, change: impl FnOnce(&mut Overrides)) -> Series {
    let config = config(file_server(), change);
    analyse(simulate(&config, &Sweep::new(&config), &[queue]).runs.remove(0)).series.remove(0)
}

#[test]
fn the_knee_of_a_server_that_takes_400_a_second_is_where_theory_puts_it() {
    for seed in 0..20 {
        let series = sweep(Queue { noise: 0.05, ..Queue::new(400.0, 10.0) }, |flags| {
            (flags.rates, flags.seed) = (Some(vec![160.0, 320.0, 500.0, 600.0]), Some(seed));
        });
        let (knee, bracket) = (series.knee.unwrap(), series.bracket);
        assert_eq!((knee.previous, knee.value), (Some(Level(320.0)), Level(500.0)), "{}", series.sentence);
        assert_eq!((bracket.lower, bracket.upper, bracket.limited_by), (knee.previous, Some(knee.value), None));
        let held: Vec<_> = series.points.iter().map(|point| point.held_rate).collect();
        assert_eq!(held, [Some(true), Some(true), Some(false), None]);
        let assessments: Vec<_> = series.points.iter().map(|point| point.assessment).collect();
        assert_eq!(assessments, [Assessment::Passed, Assessment::Passed, Assessment::Failed, Assessment::NotRun]);
        assert_eq!(
            (series.knee_status, series.stopped.map(|stopped| stopped.value)),
            (KneeStatus::Found, Some(knee.value))
        );
    }
}

#[test]
fn a_ladder_names_what_ran_out() {
    let busy = Queue::new(1_000.0, 1.0);
    for (queue, expected) in [
        (busy, BottleneckKind::ServerOneCore),
        (Queue { uses_cpu: false, ..busy }, BottleneckKind::Waiting),
        (Queue { generator_capacity: 500.0, ..busy }, BottleneckKind::Generator),
    ] {
        let series = sweep(queue, |flags| flags.levels = Some(vec![1, 16]));
        assert_eq!(series.points[1].bottleneck.kind, expected, "{}", series.points[1].bottleneck.evidence);
    }
}

#[test]
fn a_full_generator_is_no_knee_and_no_upper_end() {
    let queue = Queue { generator_capacity: 1_000.0, ..Queue::new(100_000.0, 1.0) };
    let series = sweep(queue, |flags| flags.rates = Some(vec![500.0, 2_000.0]));
    assert_eq!((series.bracket.upper, series.bracket.limited_by), (None, Some(LimitedBy::Generator)));
    assert_eq!(series.knee_status, KneeStatus::Undetermined);
}

#[test]
fn a_sweep_of_max_in_flight_finds_how_many_connections_suffice() {
    // 200 a second of 20 ms each keep four connections busy.
    let config = config(file_server(), |flags| flags.rates = Some(vec![1.0, 2.0, 8.0, 16.0]));
    let config = Config { parameter: Parameter::MaxInFlight, rate: Some(200.0), ..config };
    let report = analyse(simulate(&config, &Sweep::new(&config), &[Queue::new(5_000.0, 20.0)]).runs.remove(0));
    assert_eq!((report.series[0].sufficient, report.series[0].capacity), (Some(Level(8.0)), None));
    let held: Vec<_> = report.series[0].points.iter().map(|point| point.held_rate).collect();
    assert_eq!(held, [Some(false), Some(false), Some(true), Some(true)]);
}
