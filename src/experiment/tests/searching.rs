//! The search, from flags to sentence, on queues whose limit is known.

use super::simulated::{Queue, Simulated, simulate, simulate_until};
use super::{config, file_server};
use crate::analysis::{Evidence, Requirement, analyse};
use crate::commands::{compare::compare_by, history::history};
use crate::experiment::strategy::LimitSearch;
use crate::report::*;
use crate::{Event, Find, Overrides, Plan};
use std::time::Duration;

pub(super) const ANY_LOAD: LimitSearch = LimitSearch { required: Vec::new(), draws_curve: true };

pub(super) fn terms(change: impl FnOnce(&mut Find)) -> Config {
    let mut find = Find { p99_ms: Some(50.0), ..Find::default() };
    change(&mut find);
    config(file_server(), |flags| flags.find = Some(find))
}

pub(super) fn search(queue: Queue, change: impl FnOnce(&mut Find)) -> Report {
    let Simulated { mut runs, ending, .. } = simulate(&terms(change), &ANY_LOAD, &[queue]);
    ending.unwrap();
    analyse(runs.remove(0))
}

fn series(queue: Queue, change: impl FnOnce(&mut Find)) -> Series {
    search(queue, change).series.remove(0)
}

pub(crate) fn sample() -> Report {
    search(Queue::new(400.0, 10.0), |_| {})
}

#[track_caller]
fn assert_brackets(series: &Series, limit: f64) {
    let Bracket { lower, upper, limited_by } = series.bracket;
    assert_eq!(limited_by, None, "{}", series.sentence);
    let (lower, upper) = (lower.unwrap().get(), upper.unwrap().get());
    // An overload of a hundredth takes longer than a trial to show.
    assert!(lower <= 1.01 * limit && limit < upper && upper <= 1.05 * lower, "{}", series.sentence);
}

#[test]
fn nearly_every_search_ends_within_a_tenth_of_the_limit_through_noise_drift_and_disturbance() {
    const SEARCHES: u32 = 1_000;
    let blank = terms(|_| {});
    let outcome = |seed: u32| {
        let limit = 5.0 * 40_000_f64.powf(f64::from(seed) / f64::from(SEARCHES - 1));
        // Servers that do 1, 4 or 32 operations at once, with an objective of five times their latency, or 50 ms.
        let latency_ms = ([1.0, 4.0, 32.0][seed as usize % 3] * 1e3 / limit).min(200.0);
        let mut config = Config { seed: seed.into(), ..blank.clone() };
        config.operations[0].objective.p99_ms = Some((5.0 * latency_ms).max(50.0));
        let drift = [0.02, -0.02][seed as usize % 2];
        let queue = Queue { noise: 0.05, drift, disturbed: 0.1, ..Queue::new(limit, latency_ms) };
        let Simulated { runs, seconds, .. } = simulate(&config, &ANY_LOAD, &[queue]);
        let bracket = Evidence::of(&runs[0], "get", &runs[0].trials).unwrap().bracket(Status::Complete);
        let is_near = |end: Option<Level>| end.is_some_and(|end| (end.get() / limit - 1.0).abs() <= 0.1);
        let last_drain = runs[0].trials.last().unwrap().times.drain_ms / 1e3;
        assert!(runs[0].units.used <= 120.0 && seconds - last_drain <= 120.5, "{limit}: {seconds} s");
        (is_near(bracket.lower), bracket.limited_by.is_none(), seconds, bracket.upper.is_some())
    };
    let outcomes: Vec<_> = (0..SEARCHES).map(outcome).collect();
    let near = outcomes.iter().filter(|outcome| outcome.0).count();
    let closed = outcomes.iter().filter(|outcome| outcome.1).count();
    let seconds = outcomes.iter().map(|outcome| outcome.2).sum::<f64>() / f64::from(SEARCHES);
    let bounded = outcomes.iter().filter(|outcome| outcome.3).count();
    println!(
        "{near} ended within 10%, {bounded} had an upper end and {closed} a close one, in {seconds:.0} s on average"
    );
    assert!(near >= 950 && bounded >= 860 && closed >= 825, "{near}, {bounded} and {closed}");
}

#[test]
fn light_loads_draw_the_curve_and_cannot_move_the_limit() {
    let mut run = simulate(&terms(|_| {}), &ANY_LOAD, &[Queue::new(400.0, 10.0)]).runs.remove(0);
    let series = analyse(run.clone()).series.remove(0);
    let limit = series.bracket.lower.unwrap().get();
    let shares = series.points.iter().map(|point| (100.0 * point.value.get() / limit).round()).take(4);
    assert_eq!(Vec::from_iter(shares), [10.0, 30.0, 50.0, 75.0]);
    let half = &series.points[2];
    let [p50, p99] = [half.latency_ms.p50, half.latency_ms.p99].map(|ms| crate::humanize::latency(ms.unwrap()));
    let said = format!(
        "At {}/s, about half of what it takes, the median latency was {p50} and p99 was {p99}.",
        half.value.get()
    );
    assert!(series.sentence.contains(&said), "{}", series.sentence);

    let overloaded = run.trials.iter().find(|trial| Some(trial.value) == series.bracket.upper).unwrap().clone();
    for trial in run.trials.iter_mut().filter(|trial| trial.purpose == Purpose::Light) {
        *trial = Trial { purpose: Purpose::Light, value: trial.value, ..overloaded.clone() };
    }
    assert_eq!(analyse(run).series[0].bracket, series.bracket);
}

#[test]
fn a_search_that_could_use_all_of_its_budget_leaves_time_for_half_of_its_limit() {
    let series = series(Queue::new(400.0, 10.0), |find| {
        (find.precision, find.budget) = (Some(0.005), Some(Duration::from_secs(60)))
    });
    assert!(series.sentence.contains("about half of what it takes"), "{}", series.sentence);
}

#[test]
fn a_plan_with_think_time_is_searched_by_users() {
    let plan = "[targets.app]\ncommand = ['true']\noperations.get = { http = {}, think = ['1s', '3s'] }";
    let find = Find { p99_ms: Some(50.0), ..Find::default() };
    let config = config(Plan::parse(plan, "").unwrap(), |flags| flags.find = Some(find));
    let series = analyse(simulate(&config, &ANY_LOAD, &[Queue::new(400.0, 10.0)]).runs.remove(0)).series.remove(0);
    // 400 a second, from users who each take 2 s and what latency the objective allows.
    assert_brackets(&series, 400.0 * 2.035);
    assert!(series.sentence.contains(" users ") && series.points.len() < 12, "{}", series.sentence);
}

#[test]
fn both_ends_are_confirmed_and_the_sentence_says_what_ran_out() {
    let report = sample();
    let series = &report.series[0];
    assert_brackets(series, 400.0);
    let (answer, cost) =
        ("Takes 400/s and not 414/s at p99 ≤ 50 ms. One core ran out. At 200/s, ", " ms. 18 trials, 1 min ");
    assert!(series.sentence.starts_with(answer) && series.sentence.contains(cost), "{}", series.sentence);
    let purposes = |end| -> Vec<_> { series.point(end).unwrap().trials.iter().map(|trial| trial.purpose).collect() };
    let (lower, upper) = (purposes(series.bracket.lower), purposes(series.bracket.upper));
    assert!(lower.len() >= 6 && lower.iter().filter(|&&purpose| purpose == Purpose::Confirm).count() >= 2, "{lower:?}");
    assert_eq!(upper, [Purpose::Narrow, Purpose::Narrow, Purpose::Confirm]);
    assert_eq!((series.bottleneck_at, series.capacity.unwrap().value), (series.bracket.upper, series.bracket.lower));
    assert_eq!((report.units.reserved, report.units.used + report.units.returned), (120.0, 120.0));
    assert_eq!(analyse(report.to_run()), report);
}

#[test]
fn a_failure_that_does_not_come_back_opens_the_range_again() {
    let outvoted = |seed| {
        let config = Config { seed, ..terms(|_| {}) };
        let queue = Queue { disturbed: 0.1, ..Queue::new(4_020.0, 1.0) };
        let series = analyse(simulate(&config, &ANY_LOAD, &[queue]).runs.remove(0)).series.remove(0);
        assert_brackets(&series, 4_020.0);
        series.points.into_iter().filter(|point| point.notes.iter().any(|note| note.contains("did not pass")))
    };
    let outvoted: Vec<Point> = (0..8).flat_map(outvoted).collect();
    assert!(!outvoted.is_empty());
    for point in outvoted {
        assert_eq!((point.assessment, point.held_rate), (Assessment::Passed, Some(true)));
        assert!(!point.set_aside.is_empty() && point.latency_ms.p99 < Some(50.0));
    }
}

#[test]
fn a_server_that_only_long_trials_show_up_gets_their_limit() {
    let series = series(Queue { tires_after: 5.0, ..Queue::new(1_000.0, 1.0) }, |find| {
        find.budget = Some(Duration::from_secs(150))
    });
    let Bracket { lower, upper, .. } = series.bracket;
    assert!((Some(Level(400.0))..Some(Level(505.0))).contains(&lower), "{}", series.sentence);
    assert!(upper.is_none_or(|upper| upper > Level(500.0)), "{}", series.sentence);
    let misleading = series.points.iter().filter(|point| Some(point.value) > lower && point.passed());
    assert_eq!(misleading.count(), 0);
}

#[test]
fn the_search_chooses_enough_connections() {
    // 2,000 a second of 200 ms each keep 400 busy.
    assert_brackets(&series(Queue::new(2_000.0, 200.0), |find| find.p99_ms = Some(400.0)), 2_000.0);
    // With 64 connections, this one takes half as much.
    assert_brackets(&series(Queue { batch: 256.0, uses_cpu: false, ..Queue::new(8_000.0, 1.0) }, |_| {}), 8_000.0);
}

#[test]
fn a_limit_of_the_generator_or_of_its_connections_is_no_upper_end() {
    let full = series(Queue { generator_capacity: 1_000.0, ..Queue::new(100_000.0, 1.0) }, |_| {});
    let config = Config { max_in_flight: 10, ..terms(|_| {}) };
    let few = analyse(simulate(&config, &ANY_LOAD, &[Queue::new(100_000.0, 10.0)]).runs.remove(0)).series.remove(0);
    for (series, why, words) in [
        (full, LimitedBy::Generator, "the generator was the limit"),
        (few, LimitedBy::MaxInFlight, "max_in_flight was"),
    ] {
        assert_eq!((series.bracket.upper, series.bracket.limited_by), (None, Some(why)), "{}", series.sentence);
        assert!((900.0..1_100.0).contains(&series.bracket.lower.unwrap().get()));
        assert!(
            series.sentence.starts_with("Takes at least ") && series.sentence.contains(words),
            "{}",
            series.sentence
        );
    }
}

#[test]
fn no_trial_leaves_the_bounds_and_the_answer_names_the_one_that_it_met() {
    let queue = Queue::new(400.0, 10.0);
    let top = series(queue, |find| find.to = Some(250.0));
    let expected = Bracket { lower: Some(Level(250.0)), upper: None, limited_by: Some(LimitedBy::HighestValue) };
    assert_eq!(top.bracket, expected);
    assert!(
        top.trials().all(|trial| trial.counts.due.is_some() && trial.throughput() <= 255.0)
            && top.capacity.unwrap().ceiling_not_reached
    );
    assert!(top.sentence.starts_with("Takes at least 250/s at p99 ≤ 50 ms. That is the highest"), "{}", top.sentence);

    let bottom = series(queue, |find| find.from = Some(600.0));
    let expected = Bracket { lower: None, upper: Some(Level(600.0)), limited_by: Some(LimitedBy::LowestValue) };
    assert_eq!((bottom.bracket, bottom.points.len()), (expected, 1));
    assert!(bottom.sentence.starts_with("The server started, but does not take even 600/s"), "{}", bottom.sentence);

    // No load meets an objective that is under the server's own latency.
    assert_eq!(series(queue, |find| find.p99_ms = Some(5.0)).bracket.lower, None);
}

#[test]
fn a_budget_that_runs_out_gives_only_what_was_confirmed() {
    let mut open = 0;
    for seconds in 2..20 {
        let report = search(Queue::new(4_000.0, 20.0), |find| find.budget = Some(Duration::from_secs(seconds)));
        let Series { bracket, sentence, .. } = &report.series[0];
        assert!(bracket.lower < Some(Level(4_100.0)) && bracket.upper.is_none_or(|upper| upper > Level(4_000.0)));
        assert_eq!(
            bracket.limited_by == Some(LimitedBy::Budget),
            sentence.contains("The budget ran out"),
            "{sentence}"
        );
        assert!(report.elapsed_ms <= 1_050.0 * seconds as f64 && report.units.used <= report.units.reserved);
        open += u32::from(bracket.limited_by.is_some());
    }
    assert!((3..18).contains(&open), "{open}");
}

#[test]
fn an_interrupted_search_claims_no_end_that_it_had_not_confirmed() {
    let cancels = |event: &Event| matches!(event, Event::TrialStarted { number: 4, .. });
    let mut run = simulate_until(&terms(|_| {}), &ANY_LOAD, &[Queue::new(400.0, 10.0)], cancels).runs.remove(0);
    run.status = Status::Interrupted;
    let series = analyse(run).series.remove(0);
    assert_eq!(series.bracket, Bracket { lower: None, upper: None, limited_by: Some(LimitedBy::NotMeasured) });
    assert!(series.points.iter().all(|point| point.reasons.contains(&Reason::Unconfirmed)));
    assert!(series.sentence.starts_with("The run was interrupted. Kneepoint cannot tell"), "{}", series.sentence);
}

#[test]
fn a_wrong_answer_is_believed_at_once() {
    let report = search(Queue { breaks_above: 310.0, ..Queue::new(400.0, 10.0) }, |_| {});
    let series = &report.series[0];
    assert_brackets(series, 305.0);
    assert_eq!(series.point(series.bracket.upper).unwrap().trials.len(), 1);
    assert!(!report.gates_passed && series.sentence.contains("an invariant was broken"), "{}", series.sentence);
}

#[test]
fn a_search_by_clients_ends_on_whole_numbers() {
    // Each client adds a millisecond, and the slowest in a hundred take 1.36 times the usual time.
    let series = series(Queue::new(1_000.0, 1.0), |find| find.by = Some(Parameter::Clients));
    assert!((33.0..=40.0).contains(&series.bracket.lower.unwrap().get()), "{}", series.sentence);
    assert!(series.bracket.limited_by.is_none() && series.estimate.is_none());
    assert!(series.points.iter().all(|point| point.value.get().fract() == 0.0 && point.asked_rate.is_none()));
}

#[test]
fn a_required_load_between_the_ends_is_decided() {
    let config = terms(|find| find.precision = Some(0.5));
    for (value, is_met) in [(395.0, true), (410.0, false)] {
        let required = vec![Requirement { workload: None, value }];
        let runs =
            simulate(&config, &LimitSearch { required: required.clone(), ..ANY_LOAD }, &[Queue::new(400.0, 10.0)]).runs;
        let mut report = analyse(runs[0].clone());
        report.require(&required);
        let Bracket { lower, upper, .. } = report.series[0].bracket;
        assert_eq!((report.requirements[0].met, if is_met { lower } else { upper }), (is_met, Some(Level(value))));
    }
}

#[test]
fn each_workload_has_a_budget_of_its_own() {
    let plan =
        "[targets.app]\ncommand = ['app', '{{port}}']\noperations.a.http.path = '/a'\noperations.b.http.path = '/b'";
    let config = config(Plan::parse(plan, "").unwrap(), |flags: &mut Overrides| flags.find = Some(Find::default()));
    let report = analyse(simulate(&config, &ANY_LOAD, &[Queue::new(400.0, 10.0)]).runs.remove(0));
    assert_eq!((report.series.len(), report.units.reserved), (2, 240.0));
    report.series.iter().for_each(|series| assert_brackets(series, 400.0));
    assert!(report.series[1].sentence.contains("at p95 ≤ 100 ms"));
}

#[test]
fn two_searches_differ_when_their_brackets_are_further_apart_than_the_least_change() {
    let of = |capacity| search(Queue::new(capacity, 1.0), |_| {});
    let (base, slower) = (of(1_000.0), of(850.0));
    let verdict = |candidate: &Report, least| compare_by(&base, candidate, least).unwrap().verdict;
    assert_eq!([verdict(&slower, None), verdict(&slower, Some(0.2))], [Verdict::Regression, Verdict::NoChange]);
    assert_eq!([verdict(&of(980.0), None), verdict(&of(1_200.0), None)], [Verdict::Inconclusive, Verdict::Improvement]);
    assert_eq!([verdict(&of(980.0), Some(0.1)), verdict(&base, None)], [Verdict::NoChange; 2]);
    let [low, high] = compare_by(&base, &slower, None).unwrap().changes[0].interval.unwrap();
    assert!(low < 0.85 && 0.85 < high);

    // An open end can hide any change, and still shows one that is large enough.
    let capped = |to| search(Queue::new(5_000.0, 1.0), |find| find.to = Some(to));
    assert_eq!([500.0, 2_000.0].map(|to| verdict(&capped(to), None)), [Verdict::Inconclusive, Verdict::Improvement]);

    let stricter = search(Queue::new(1_000.0, 1.0), |find| find.p99_ms = Some(20.0));
    assert!(compare_by(&base, &stricter, None).unwrap_err().to_string().contains("objectives differ"));
    let saved = [base, slower, capped(500.0), stricter].map(|report| (String::new(), report));
    let trends = history(&saved, Vec::new()).trends;
    let trends: Vec<_> = trends.iter().map(|trend| (trend.searched.as_deref().unwrap(), trend.runs.len())).collect();
    assert_eq!(trends, [("at p99 ≤ 50 ms", 3), ("at p99 ≤ 20 ms", 1)]);
}

#[test]
fn a_tracker_gets_a_searchs_bracket_and_none_of_its_points() {
    let report = sample();
    let [lower, upper] = [report.series[0].bracket.lower, report.series[0].bracket.upper].map(|end| end.unwrap().get());
    let capacity = serde_json::json!({ "value": lower, "lower_value": lower, "upper_value": upper });
    assert_eq!(
        export::bencher(&export::figures(&report).unwrap()),
        serde_json::json!({ "get": { "capacity": capacity } })
    );
}
