//! How often the growth and its exponent are right.

use super::machine::{Machine, Route, STATEMENT};
use super::{bracket, operation, shop};
use crate::analysis::Outcome;
use crate::commands::scale::answer::{CostCurve, GrowthClass, Scaling};
use crate::commands::scale::curve::curve;
use crate::commands::scale::sizes::Sizes;
use crate::record::Purpose;
use GrowthClass::{Flat, Inconclusive, Linear, Sublinear, Superlinear};

const RUNS: u64 = 100;

fn four_shapes() -> Machine {
    Machine::new(vec![
        Route::new("constant", |_| 2.0),
        Route::new("logarithmic", |size| 1.0 + size.log2()),
        Route::new("linear", |size| 1.0 + 0.1 * size),
        Route::new("quadratic", |size| 1.0 + size * size / 3_000.0),
    ])
}

fn runs(machine: &Machine, count: u64) -> Vec<Scaling> {
    (0..count).map(|seed| machine.scale(seed)).collect()
}

fn share(runs: &[Scaling], name: &str, is_meant: impl Fn(CostCurve) -> bool) -> f64 {
    runs.iter().filter(|run| is_meant(operation(run, name).curve)).count() as f64 / runs.len() as f64
}

fn is(growth: GrowthClass, exponent: f64) -> impl Fn(CostCurve) -> bool {
    move |curve| curve.growth == growth && curve.exponent.is_some_and(|own| (own - exponent).abs() <= 0.15)
}

#[test]
fn four_shapes_are_told_apart_on_a_machine_that_is_noisy_and_drifts() {
    let runs = runs(&Machine { noise: 0.08, disturbed: 0.1, drift: 0.2, ..four_shapes() }, RUNS);
    for (name, growth, exponent) in [
        ("constant", Flat, 0.0),
        ("logarithmic", Sublinear, 0.0),
        ("linear", Linear, 1.0),
        ("quadratic", Superlinear, 2.0),
    ] {
        let right = share(&runs, name, is(growth, exponent));
        let covered =
            share(&runs, name, |curve| curve.interval.is_some_and(|[low, high]| (low..=high).contains(&exponent)));
        assert!(right >= 0.95 && covered >= 0.88, "{name}: right in {right}, inside its interval in {covered}");
    }
}

#[test]
fn a_flat_operation_is_not_called_growing_beside_a_competing_load() {
    let flat = Machine::new(vec![Route::new("constant", |_| 5.0)]);
    for (budget_seconds, least_flat) in [(18, 0.5), (45, 0.8)] {
        let runs = runs(&Machine { noise: 0.25, disturbed: 0.3, drift: 0.5, budget_seconds, ..flat.clone() }, 2 * RUNS);
        let growing = share(&runs, "constant", |curve| curve.rise.is_some() || curve.jump.is_some());
        let flat = share(&runs, "constant", |curve| curve.growth == Flat);
        assert!(growing <= 0.02 && flat >= least_flat, "{growing} growing and {flat} flat in {budget_seconds} s");
    }
}

#[test]
fn a_machine_that_gets_ever_slower_makes_nothing_grow() {
    let machine = Machine { drift: 3.0, ..Machine::new(vec![Route::new("constant", |_| 2.0)]) };
    assert_eq!(share(&runs(&machine, 20), "constant", is(Flat, 0.0)), 1.0);
}

#[test]
fn a_median_that_waits_for_a_core_at_the_larger_sizes_is_no_growth_and_a_large_rise_needs_no_second_witness() {
    let routes = vec![
        Route { quickest_ms: Some(1.0), ..Route::new("crowded", |size| 1.0 + size.log10() / 3.0) },
        Route { quickest_ms: Some(1.0), ..Route::new("partly_cached", |size| 1.0 + size / 20.0) },
    ];
    let scaling = Machine::new(routes).scale(1);
    assert_eq!(operation(&scaling, "crowded").curve, CostCurve::default());
    assert_eq!(operation(&scaling, "partly_cached").curve.growth, Linear);
}

#[test]
fn a_large_fixed_cost_does_not_hide_a_linear_one() {
    // On log axes, its slope from end to end is 0.16.
    let machine = Machine::new(vec![Route::new("search", |size| 20.0 + 0.04 * size)]);
    let right = share(&runs(&machine, RUNS), "search", is(Linear, 1.0));
    assert!(right >= 0.9, "{right}");
}

#[test]
fn a_jump_is_a_jump_wherever_it_is_and_has_no_exponent() {
    let routes = vec![
        Route::new("first", |size| if size > 1.0 { 20.0 } else { 2.0 }),
        Route::new("middle", |size| if size > 10.0 { 20.0 } else { 2.0 }),
        Route::new("last", |size| if size > 100.0 { 20.0 } else { 2.0 }),
        Route::new("after_a_creep", |size| if size > 100.0 { 20.0 } else { 2.0 + size.log10() / 7.0 }),
        Route::new("to_a_scan", |size| if size > 10.0 { 0.5 * size } else { 1.0 }),
        Route::new("out_of_cache", |size| if size > 100.0 { 0.4 * size } else { 0.04 * size }),
    ];
    let runs = runs(&Machine { noise: 0.05, ..Machine::new(routes) }, 30);
    for (name, to) in [
        ("first", 10.0),
        ("middle", 100.0),
        ("last", 1e3),
        ("after_a_creep", 1e3),
        ("to_a_scan", 100.0),
        ("out_of_cache", 1e3),
    ] {
        let right =
            share(&runs, name, |curve| curve.jump.is_some_and(|jump| jump.to.0 == to) && curve.exponent.is_none());
        assert!(right >= 0.9, "{name}: {right}, as in {:?}", operation(&runs[0], name).curve);
    }
    let sentence = &operation(&runs[0], "middle").sentence;
    assert!(
        sentence.starts_with("middle jumps from ") && sentence.contains(" between 10 and 100 times today's data"),
        "{sentence}"
    );
}

#[test]
fn exact_costs_give_their_exponents_at_any_sizes() {
    let of = |sizes: &[f64], ms: fn(f64) -> f64| {
        let curve = curve(sizes, &vec![sizes.iter().copied().map(ms).collect::<Vec<f64>>(); 5]);
        (curve.growth, curve.exponent)
    };
    assert_eq!(of(&[0.0, 50.0, 400.0], |size| 3.0 + size), (Linear, Some(1.0)));
    assert_eq!(of(&[1.0, 2.0, 4.0, 8.0], |size| 3.0 + size.powi(3)), (Superlinear, Some(3.0)));
    assert_eq!(of(&[1.0, 10.0, 100.0], |size| 3.0 + size.sqrt()), (Sublinear, Some(0.5)));
    assert_eq!(of(&[1e2, 1e3, 1e4, 1e5], |size| size * size.ln()).0, Linear);
    assert_eq!(of(&[1.0, 10.0, 100.0], |size| 100.0 / size), (Flat, Some(-1.0)));
    assert_eq!(of(&[1.0, 10.0, 100.0, 1e3], |size| 100.0 + size / 50.0).1, Some(1.0));
    assert_eq!(of(&[1.0, 10.0, 100.0, 1e3], |size| 10.0 + size * size / 1e4), (Superlinear, Some(2.0)));
    // Neither a few percent nor a few microseconds are growth.
    assert_eq!(of(&[1.0, 10.0, 100.0], |size| 10.0 + size / 100.0).0, Flat);
    assert_eq!(of(&[1.0, 10.0, 100.0], |size| 0.05 + size / 3_000.0).0, Flat);
    // A rise and a fall are no flat line.
    assert_eq!(of(&[1.0, 10.0, 100.0], |size| if size == 10.0 { 9.0 } else { 1.0 }), (Inconclusive, None));
    assert_eq!(curve(&[1.0, 10.0, 100.0], &[vec![1.0, 10.0, 100.0]]).growth, Inconclusive);
}

#[test]
fn the_answer_names_the_statement_and_where_the_objective_breaks() {
    let (scaling, trials) = shop().conduct(1);
    let search = &scaling.answer.operations[0];
    assert_eq!((bracket(search), scaling.header.result), ([Some(100.0), Some(1e3)], Outcome::FellShort));
    assert_eq!(search.statement.as_ref().unwrap().text, STATEMENT);
    let figures = regex::Regex::new(r"\d\.\d\d|[23]\d\d").unwrap();
    let sentence = figures.replace_all(&scaling.header.sentence, "N");
    assert_eq!(
        sentence,
        "search grows in proportion to the data (exponent N, N to N), and misses its objective between 100 and 1,000 times \
         today's data, where its p95 is N ms (over 100 ms). The growth is in `SELECT id FROM orders WHERE lower(ref) \
         = ?`. list and product stay flat up to 1,000 times today's data."
    );
    // A quiet machine needs few rounds, and only what grows is counted twice.
    assert_eq!(scaling.answer.rounds, 5);
    let counts = trials.iter().filter(|trial| trial.purpose == Purpose::Count);
    assert_eq!(
        Vec::from_iter(counts.map(|trial| (trial.variant, &*trial.workload))),
        [(0, "each operation"), (3, "search")]
    );
}

#[test]
fn growth_within_the_objective_passes_and_is_blamed_on_no_call_that_stays_the_same() {
    let page = Route::new("page", |size| 1.0 + size / 20.0);
    let scaling =
        Machine { sizes: Sizes::of_values("rows", "10,100,1000").unwrap(), ..Machine::new(vec![page]) }.scale(1);
    assert_eq!((scaling.header.result, &scaling.answer.operations[0].statement), (Outcome::Passed, &None));
    let end = "and meets its objective up to rows=1,000. The growth is in the server itself.";
    assert!(scaling.header.sentence.ends_with(end), "{}", scaling.header.sentence);
}

#[test]
fn a_limit_on_calls_breaks_where_the_calls_grow_past_it() {
    let orders = Route {
        in_statement: 0.2,
        calls: |size| size,
        most_calls: Some(20),
        ..Route::new("orders", |size| 1.0 + size / 20.0)
    };
    let scaling = Machine::new(vec![orders]).scale(1);
    assert_eq!(bracket(&scaling.answer.operations[0]), [Some(10.0), Some(100.0)]);
    for part in ["it makes 100 calls (over 20)", "go from 1 to 1,000", "Most of the growth is in the server"] {
        assert!(scaling.header.sentence.contains(part), "{}", scaling.header.sentence);
    }
}
