//! Operations that fail or hang, sizes that cannot be had, and budgets that are too small.

use super::machine::{Machine, Route};
use super::{bracket, operation, shop};
use crate::analysis::{LimitedBy, Outcome};
use crate::commands::scale::answer::GrowthClass;
use crate::commands::scale::observations::OperationTrials;
use crate::record::*;

fn beside_a_flat_one(route: Route) -> Machine {
    Machine::new(vec![route, Route::new("list", |_| 3.0)])
}

#[test]
fn an_operation_that_hangs_breaks_its_objective_once_and_is_not_sent_again() {
    let (scaling, trials) =
        beside_a_flat_one(Route::new("export", |size| if size > 10.0 { 1e9 } else { 2.0 })).conduct(1);
    let (export, list) = (operation(&scaling, "export"), operation(&scaling, "list"));
    assert_eq!((bracket(export), export.curve.growth), ([Some(10.0), Some(100.0)], GrowthClass::Inconclusive));
    assert!(export.costs[2].lower_bound && export.sentence.contains("where a request takes at least"), "{export:?}");
    assert_eq!((bracket(list), list.curve.growth), ([Some(1e3), None], GrowthClass::Flat));
    let sends_it = |trial: &&crate::ScheduledTrial| trial.turns.as_ref().unwrap().operations.contains(&"export".into());
    assert_eq!(trials.iter().filter(sends_it).filter(|trial| trial.variant > 1).count(), 1);
    assert!(
        scaling.header.elapsed_ms < 60e3 && scaling.header.result == Outcome::FellShort,
        "{}",
        scaling.header.elapsed_ms
    );
}

#[test]
fn a_steep_cost_is_superlinear_even_if_only_two_sizes_could_be_measured() {
    let scaling = beside_a_flat_one(Route::new("report", |size| 5.0 * size * size)).scale(1);
    let report = operation(&scaling, "report");
    assert_eq!((bracket(report), report.curve.growth), ([Some(1.0), Some(10.0)], GrowthClass::Superlinear));
    assert!(report.sentence.contains("At 100 times today's data a request takes at least"), "{}", report.sentence);
}

#[test]
fn a_failure_is_a_broken_objective_and_so_is_one_at_the_smallest_size() {
    let routes = vec![
        Route::new("late", |size| if size > 100.0 { f64::NAN } else { 2.0 }),
        Route::new("never", |_| f64::NAN),
        Route::new("slow", |_| 150.0),
    ];
    let scaling = Machine::new(routes).scale(1);
    let late = operation(&scaling, "late");
    assert_eq!((bracket(late), late.costs[3].error.as_deref()), ([Some(100.0), Some(1e3)], Some("status 500")));
    assert_eq!(
        operation(&scaling, "never").sentence,
        "never already misses its objective at today's data, where it fails: status 500."
    );
    let slow = operation(&scaling, "slow");
    assert!(
        slow.sentence.starts_with("slow stays flat, and already misses its objective at today's data"),
        "{}",
        slow.sentence
    );
    assert_eq!((slow.bracket.limited_by, scaling.header.result), (Some(LimitedBy::LowestValue), Outcome::FellShort));
}

#[test]
fn stray_errors_are_told_of_and_break_nothing() {
    let scaling = Machine { mishaps: vec![6, 7], ..beside_a_flat_one(Route::new("home", |_| 1.0)) }.scale(1);
    assert_eq!((scaling.header.result, scaling.answer.rounds), (Outcome::Passed, 5));
    assert!(
        scaling.answer.notes[0].contains("failed at 100 times today's data (status 500)"),
        "{:?}",
        scaling.answer.notes
    );
}

#[test]
fn nothing_is_claimed_of_a_size_that_could_not_be_prepared() {
    let scaling = Machine { unprepared: Some(3), ..shop() }.scale(1);
    assert_eq!(
        (bracket(operation(&scaling, "search")), scaling.header.result),
        ([Some(100.0), None], Outcome::CouldNotMeasure)
    );
    let sentence = &scaling.header.sentence;
    assert!(
        sentence.starts_with("Nothing could be measured at 1,000 times today's data: the disk is too small. "),
        "{sentence}"
    );
    assert!(sentence.ends_with("stay flat up to 100 times today's data."), "{sentence}");
}

#[test]
fn a_flat_cost_is_no_good_news_if_its_table_did_not_grow_or_the_server_never_connects() {
    let table = |name: &str, kind: Option<LeftAloneKind>| GrownTable {
        service: "db".into(),
        name: name.into(),
        left_alone: kind.map(|kind| LeftAlone { kind, reason: "a check fails".into() }),
        ..GrownTable::default()
    };
    let with_data = |kind| {
        let data = Some(DataGrowth {
            tables: vec![table("users", None), table("public.orders", kind)],
            ..DataGrowth::default()
        });
        Machine { data, ..beside_a_flat_one(Route { in_statement: 0.5, ..Route::new("search", |_| 2.0) }) }
    };
    let seen = |machine: Machine| {
        let scaling = machine.scale(1);
        (scaling.header.result, ["search", "list"].map(|name| operation(&scaling, name).curve.growth))
    };
    let (flat, unknown, stuck) =
        (GrowthClass::Flat, GrowthClass::Inconclusive, with_data(Some(LeftAloneKind::BreaksChecks)));
    assert_eq!(seen(with_data(None)), (Outcome::Passed, [flat, flat]));
    assert_eq!(seen(stuck.clone()), (Outcome::Passed, [unknown, flat]));
    assert!(stuck.scale(1).header.sentence.contains("It reads public.orders, which did not grow."));
    assert_eq!(seen(Machine { lacks_index: true, ..stuck }), (Outcome::Inconclusive, [unknown, flat]));
    let mut elsewhere = with_data(None);
    elsewhere.data.as_mut().unwrap().passed_over = vec!["db".into()];
    assert_eq!(seen(elsewhere.clone()), (Outcome::Passed, [unknown, flat]));
    assert!(elsewhere.scale(1).header.sentence.contains("It calls db, whose data did not grow."));
    let unseen = vec![Unseen::NotConnected { service: "db".into() }];
    let unused = Machine { unseen, ..with_data(None) };
    assert_eq!(seen(unused.clone()), (Outcome::CouldNotMeasure, [unknown, unknown]));

    let mut pooled = unused;
    pooled.unseen.push(Unseen::BetweenServices { service: "pooler".into(), called: vec!["db".into()] });
    assert_eq!(seen(pooled.clone()), (Outcome::Passed, [flat, flat]));
    pooled.unseen.push(Unseen::NotConnected { service: "pooler".into() });
    assert_eq!(seen(pooled).0, Outcome::CouldNotMeasure);

    assert_eq!(seen(with_data(Some(LeftAloneKind::Empty))), (Outcome::Passed, [unknown, flat]));
    let notes = Machine { cached: vec!["search", "list"], ..with_data(None) }.scale(1).answer.notes;
    assert!(notes.len() == 1 && notes[0].starts_with("Once warm, list no longer called db."), "{notes:?}");
}

#[test]
fn a_larger_budget_is_advised_only_if_the_budget_ended_the_rounds() {
    let bump = Machine::new(vec![Route::new("page", |size| if size == 10.0 { 1.5 } else { 1.0 })]);
    let sentence = |budget_seconds| Machine { budget_seconds, noise: 0.0, ..bump.clone() }.scale(1).header.sentence;
    assert!(sentence(16).contains("rounds. To learn more, raise --budget"), "{}", sentence(16));
    assert!(!sentence(180).contains("--budget") && sentence(180).contains("add a larger size"), "{}", sentence(180));
}

#[test]
fn one_slow_trial_breaks_no_objective_that_a_larger_size_meets() {
    let bump = Machine::new(vec![Route::new("page", |size| if size == 10.0 { 150.0 } else { 2.0 })]);
    let seen = |budget_seconds| {
        let scaling = Machine { budget_seconds, ..bump.clone() }.scale(1);
        (scaling.answer.rounds, scaling.header.result, bracket(operation(&scaling, "page")))
    };
    assert_eq!(seen(8), (1, Outcome::Inconclusive, [Some(1.0), None]));
    assert_eq!(seen(180), (5, Outcome::FellShort, [Some(1.0), Some(10.0)]));
}

#[test]
fn a_write_never_shares_a_server_with_a_read_that_is_timed() {
    let (scaling, trials) = beside_a_flat_one(Route { writes: true, ..Route::new("add", |_| 1.0) }).conduct(1);
    let mut timed = trials.iter().filter(|trial| trial.purpose == Purpose::Measure);
    assert!(timed.all(|trial| trial.turns.as_ref().unwrap().operations.len() == 1));
    assert_eq!((scaling.answer.rounds, operation(&scaling, "add").curve.growth), (5, GrowthClass::Flat));
}

#[test]
fn a_slow_tail_shows_even_if_most_rounds_are_too_short_to_have_it() {
    let (mut runs, limit) = (vec![Run::default()], Objective { p95_ms: Some(500.0), ..Objective::default() });
    let run = &mut runs[0];
    run.config.operations.insert("page".into(), OperationConfig { objective: limit, ..OperationConfig::default() });
    for round in 1..=12 {
        let latency = Histogram::of_weighted_ms(&[100.0, if round % 4 == 0 { 900.0 } else { 100.0 }], 1);
        let operations = [("page".to_owned(), OperationRecord { latency, ..OperationRecord::default() })].into();
        run.trials.push(Trial { repeat: round, operations, ..Trial::default() });
    }
    let costs = OperationTrials { name: "page", runs: &runs }.costs(&[1.0]);
    assert_eq!(costs[0].missed.as_deref(), Some("its p95 is 900 ms (over 500 ms)"));
}

#[test]
fn a_small_budget_is_kept_with_slow_operations() {
    let routes = ["a", "b", "c", "d"].map(|name| Route::new(name, |size| 1.0 + 0.2 * size));
    for budget_seconds in [8, 15, 30] {
        let scaling = Machine { budget_seconds, ..Machine::new(routes.into()) }.scale(1);
        assert!(scaling.header.elapsed_ms <= 1.1e3 * budget_seconds as f64, "{}", scaling.header.elapsed_ms);
        assert_ne!(scaling.header.result, Outcome::Passed);
    }
}
