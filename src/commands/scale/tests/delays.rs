//! A database that is moved away.

use super::machine::{Machine, Route};
use super::{bracket, operation};
use crate::commands::scale::answer::GrowthClass;
use crate::commands::scale::delay::round_trips_in_a_row;
use crate::commands::scale::sizes::Sizes;
use crate::record::{CountedRequest, ServiceCall, Statement};

pub fn far_away() -> Machine {
    let routes = vec![
        Route::new("health", |_| 0.5),
        Route { in_statement: 1.0, calls: |_| 20.0, ..Route::new("orders", |delay| 4.0 + 20.0 * delay) },
        Route { in_statement: 0.5, ..Route::new("product", |delay| 10.0 + delay) },
    ];
    Machine { sizes: Sizes::of_values("delay.db", "0ms,0.5ms,6ms").unwrap(), ..Machine::new(routes) }
}

#[test]
fn each_millisecond_costs_as_much_as_there_are_round_trips_in_a_row() {
    for seed in 0..20 {
        let scaling = Machine { noise: 0.05, ..far_away() }.scale(seed);
        for (name, trips, growth) in [
            ("orders", 20.0, GrowthClass::Linear),
            ("product", 1.0, GrowthClass::Linear),
            ("health", 0.0, GrowthClass::Flat),
        ] {
            let own = operation(&scaling, name);
            let cost = own.delay.unwrap();
            assert!((cost.ms_per_ms - trips).abs() <= f64::max(0.15 * trips, 0.3), "{own:?}");
            assert_eq!((cost.round_trips, own.curve.growth), (Some(trips), growth), "{own:?}");
        }
        assert_eq!(bracket(operation(&scaling, "orders")), [Some(0.5), Some(6.0)]);
    }
}

#[test]
fn the_limit_falls_as_the_pool_is_held_for_longer() {
    let scaling = far_away().scale(1);
    // Four connections, each held for 3, 6.4 and 44 ms on average.
    for (limit, expected) in scaling.answer.limits.iter().zip([1_333.0, 623.0, 91.0]) {
        assert!((limit.throughput / expected - 1.0).abs() < 0.02 && !limit.lower_bound, "{limit:?}");
    }
    let end = "at 6 ms of delay. The pool to db then runs out first: it has 4 connections, and an operation holds one for 44.0 ms.";
    assert!(scaling.answer.limits.len() == 3 && scaling.header.sentence.ends_with(end), "{}", scaling.header.sentence);
}

#[test]
fn clients_are_added_until_they_queue_and_else_the_limit_is_only_a_bound() {
    let large = Machine { pool: 50, ..far_away() }.scale(1);
    assert_eq!((large.answer.limits[2].clients, large.answer.limits[2].lower_bound), (256, false));
    let endless = Machine { pool: 5_000, ..far_away() }.scale(1);
    assert!(
        endless.answer.limits[2].lower_bound && !endless.header.sentence.contains("falls"),
        "{}",
        endless.header.sentence
    );
}

#[test]
fn calls_that_are_sent_together_overlap_or_follow_the_reply_are_not_in_a_row() {
    let call = |(service, round_trip, start_ms): (&str, u64, f64)| ServiceCall {
        statement: Statement { service: service.into(), text: "GET".into() },
        round_trip,
        start_ms,
        ms: 1.0,
        ..ServiceCall::default()
    };
    let calls = [("db", 1, 0.0), ("db", 1, 1.0), ("db", 2, 3.0), ("db", 3, 3.5), ("cache", 4, 6.0), ("db", 5, 9.5)];
    let request = CountedRequest { latency_ms: 10.0, calls: calls.map(call).into(), ..CountedRequest::default() };
    assert_eq!(round_trips_in_a_row(&request, "db"), 2.0);
}
