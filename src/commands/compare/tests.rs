//! Saved runs whose difference is known, and the choice of a base among them.

use super::baseline::pick_base;
use super::{compare, compare_by};
use crate::analysis::tests::synthetic::*;
use crate::analysis::tests::{assert_says, failed_at, short_ladder, single_sweep};
use crate::analysis::{Bracket, Header, Metric, Report, Verdict, WarningKind, analyse};
use crate::commands::history::history;
use crate::record::*;
use Verdict::{Improvement, Inconclusive, NoChange, Regression};

/// A sweep with one letter for each of its rates: `.` fine, `k` over the knee's limit, `e` errors,
/// `g` a late generator, `s` no start.
fn swept(letters: &str) -> Report {
    let rates: Vec<f64> = (1..=letters.len()).map(|at| 1_000.0 * at as f64).collect();
    analyse(scheduled(Config { duration_ms: 1_000.0, ..single_sweep(&rates) }, |slot| {
        let taking = |ms| slot.shaped(slot.value, |_, _| ms);
        match letters.as_bytes()[slot.value as usize / 1_000 - 1] {
            b'.' => taking(2.0),
            b'k' => taking(70.0),
            b'e' => taking(2.0).failing(500, "reset"),
            b'g' => taking(300.0).using(0.1, 0.1, 1.0),
            _ => failed_at(slot, Stage::Setup),
        }
    }))
}

#[test]
fn a_fall_of_two_values_is_a_regression_and_of_one_is_inconclusive() {
    for (base, candidate, verdict, part) in [
        ("...k", "...k", NoChange, "No change: the knee and the capacity did not move."),
        ("....", "....", NoChange, "A change beyond the values tested would not show."),
        ("..kk", "...k", Inconclusive, "the knee of head rose by 1 value"),
        ("...k", "..kk", Inconclusive, "the knee of head fell by 1 value, from 4,000/s to 3,000/s"),
        ("...k", ".kkk", Regression, "Regression: the knee of head fell by 2 values, from 4,000/s to 2,000/s."),
        (".kkk", "...k", Improvement, "rose by 2 values"),
        ("....", "...k", Inconclusive, "from beyond 4,000/s to 4,000/s"),
        ("....", "..kk", Regression, "from beyond 4,000/s to 3,000/s"),
        ("..kk", "....", Improvement, "from 3,000/s to beyond 4,000/s"),
        ("...k", ".e..", Regression, "to a failure at 2,000/s"),
        ("....", ".ggg", Inconclusive, "the generator was the limit"),
        (".ggg", "....", Inconclusive, "cannot be compared"),
        ("...k", ".ggk", Inconclusive, "cannot be compared"),
        ("....", "s...", Inconclusive, "could not be set up"),
        (".e..", "e...", Inconclusive, "no value qualified"),
        ("g....", "g.kkk", Regression, "fell by 3 values, from beyond 5,000/s to 3,000/s"),
        ("g..k", "g..k", NoChange, "No change: the knee did not move."),
    ] {
        let comparison = compare(&swept(base), &swept(candidate)).unwrap();
        assert_says(&comparison.sentence, part);
        assert_eq!(comparison.verdict, verdict, "{base} to {candidate}");
    }
}

/// A sweep of a server that gets so many operations done in a second.
fn of_capacity(rates: &[f64], capacity: f64) -> Report {
    let mut config = Config { duration_ms: 3_000.0, server: None, ..single_sweep(rates) };
    config.command = ["kneepoint", "run", "api.toml", "--rates", "1,2"].map(String::from).into();
    analyse(scheduled(config, |slot| slot.queued(&Queue::new(4, 4e3 / capacity))))
}

#[test]
fn half_the_capacity_is_inconclusive_with_the_command_that_decides() {
    let rates = [400.0, 800.0, 1_600.0];
    let (base, mut candidate) = (of_capacity(&rates, 1_000.0), of_capacity(&rates, 500.0));
    candidate.host.git.as_mut().unwrap().commit = "f".repeat(40);
    let comparison = compare(&base, &candidate).unwrap();
    assert_eq!(comparison.verdict, Inconclusive);
    assert_says(&comparison.sentence, "the capacity of head fell by 1 value, from 800/s to 400/s");
    assert_says(&comparison.sentence, "`kneepoint ab api.toml --base-ref 0123456789 --candidate-ref ffffffffff`");
}

#[test]
fn a_loss_between_two_values_shows_in_the_throughput_in_overload() {
    let of = |capacity| of_capacity(&[400.0, 800.0], capacity);
    let comparison = compare(&of(740.0), &of(450.0)).unwrap();
    assert_says(&comparison.sentence, "Inconclusive: the throughput in overload of head went from 74");
    assert_eq!(compare(&of(740.0), &of(730.0)).unwrap().verdict, NoChange);
}

#[test]
fn one_value_is_no_change_where_the_values_lie_within_the_smallest_change() {
    let failing_from = |rate: f64| {
        let config = Config { duration_ms: 1_000.0, ..single_sweep(&[1_000.0, 1_020.0, 1_040.0]) };
        analyse(scheduled(config, |slot| slot.shaped(slot.value, |_, _| if slot.value < rate { 2.0 } else { 200.0 })))
    };
    let (base, candidate) = (failing_from(1_040.0), failing_from(1_020.0));
    let comparison = compare(&base, &candidate).unwrap();
    assert_says(&comparison.sentence, "which is within 5.0%");
    assert_eq!(
        [comparison.verdict, compare_by(&base, &candidate, Some(0.03)).unwrap().verdict],
        [NoChange, Inconclusive]
    );
}

#[test]
fn two_searches_are_no_change_only_where_their_brackets_rule_the_smallest_change_out() {
    let searched = |lower, upper| {
        let mut report = swept(".");
        report.config.mode = Mode::Search(Search::default());
        report.series[0].bracket = Bracket { lower: Some(Level(lower)), upper: Some(Level(upper)), limited_by: None };
        report
    };
    for (lower, upper, verdict, part) in [
        (1_000.0, 1_050.0, NoChange, "moved by no more than 5.0%"),
        (915.0, 960.0, Inconclusive, "anything from -12.9% to -4.0%"),
        (600.0, 1_100.0, Inconclusive, "kneepoint ab"),
        (900.0, 940.0, Regression, "fell by at least 6.0%"),
    ] {
        let comparison = compare(&searched(1_000.0, 1_050.0), &searched(lower, upper)).unwrap();
        assert_says(&comparison.sentence, part);
        assert_eq!(comparison.verdict, verdict);
    }
}

#[test]
fn ladders_are_compared_by_capacity_without_their_trials() {
    let failing_from = |level: f64| {
        let make = |slot: Slot<'_>| slot.steady(200.0, if slot.value >= level { 200.0 } else { 1.0 });
        let mut report = analyse(scheduled(short_ladder(&[1.0, 2.0, 4.0, 8.0]), make));
        report.series[0].points.iter_mut().for_each(|point| point.trials.clear());
        report
    };
    let comparison = compare(&failing_from(8.0), &failing_from(2.0)).unwrap();
    let [change] = &comparison.changes[..] else { panic!("{:?}", comparison.changes) };
    assert_eq!((change.metric, change.ratio, change.shift), (Metric::Capacity, Some(0.25), Some(-2)));
    assert_eq!(comparison.verdict, Regression);
}

#[test]
fn needing_more_connections_is_a_regression() {
    let taking = |service_ms| {
        let config = Config {
            parameter: Parameter::MaxInFlight,
            rate: Some(200.0),
            duration_ms: 1_000.0,
            ..single_sweep(&[1.0, 2.0, 4.0])
        };
        analyse(scheduled(config, |slot| slot.queued(&Queue::new(64, service_ms))))
    };
    let comparison = compare(&taking(2.0), &taking(15.0)).unwrap();
    assert_eq!(
        comparison.sentence,
        "Regression: the sufficient max_in_flight of head rose by 2 values, from 1 in flight to 4 in flight."
    );
}

#[test]
fn an_unfinished_run_decides_nothing_but_a_new_finding_does() {
    let (good, bad) = (swept("..."), swept(".kk"));
    let cut = |report: &Report, status| Report { header: Header { status, ..report.header.clone() }, ..report.clone() };
    assert_eq!(compare(&good, &cut(&bad, Status::Interrupted)).unwrap().verdict, Inconclusive);
    assert_eq!(compare(&cut(&good, Status::Failed), &good).unwrap().verdict, Inconclusive);
    let mut wrong = good.clone();
    wrong.findings = vec![good.series[0].points[0].trials[0].finding("stable", "it changed")];
    let comparison = compare(&good, &cut(&wrong, Status::Interrupted)).unwrap();
    assert_eq!((comparison.verdict, &comparison.findings), (Regression, &wrong.findings));
    let both = compare(&wrong, &wrong).unwrap();
    assert_eq!((both.verdict, both.warnings[0].kind), (NoChange, WarningKind::SharedFinding));
    assert_says(&both.sentence, "Both sides break the stable invariant in head.");
    let mended = compare(&wrong, &good).unwrap();
    assert_says(&mended.sentence, "Only the base breaks the stable invariant in head.");
    assert!(mended.warnings.is_empty());
}

#[test]
fn a_collapse_of_throughput_counts_though_both_capacities_are_lower_bounds() {
    let doing = |throughput| analyse(scheduled(short_ladder(&[1.0, 2.0]), |slot| slot.steady(throughput, 1.0)));
    let halved = compare(&doing(1_400.0), &doing(700.0)).unwrap();
    assert_eq!(halved.sentence, "Regression: the best throughput of head went from 1,400/s to 700/s.");
    assert_eq!(halved.changes.iter().map(|change| change.ratio).collect::<Vec<_>>(), [None, Some(0.5)]);
    let verdict = |from, to| compare(&doing(from), &doing(to)).unwrap().verdict;
    let verdicts = [1_000.0, 1_200.0, 1_350.0, 1_700.0, 2_800.0].map(|to| verdict(1_400.0, to));
    assert_eq!(verdicts, [Inconclusive, Inconclusive, NoChange, Inconclusive, Improvement]);
    assert_eq!(compare_by(&doing(1_400.0), &doing(1_200.0), Some(0.2)).unwrap().verdict, NoChange);
    let mut elsewhere = doing(700.0);
    elsewhere.host.cores = 1;
    assert_eq!(compare(&doing(1_400.0), &elsewhere).unwrap().verdict, Inconclusive);

    let taking = |ms| analyse(scheduled(single_sweep(&[100.0]), |slot| slot.shaped(100.0, |_, _| ms)));
    assert_says(&compare(&taking(2.0), &taking(8.0)).unwrap().sentence, "Inconclusive: the median latency of head");
}

#[test]
fn a_death_that_only_the_candidate_has_leads_a_regression() {
    let ladder = |dies_at| {
        let make = |slot: Slot<'_>| {
            if slot.value == dies_at { failed_at(slot, Stage::Load) } else { slot.steady(1_000.0, 1.0) }
        };
        analyse(scheduled(short_ladder(&[1.0, 2.0]), make))
    };
    let sentence = compare(&ladder(0.0), &ladder(2.0)).unwrap().header.sentence;
    assert_eq!(sentence, "Regression: the candidate's server died in head at 2 clients, and the base's did not.");
}

#[test]
fn a_history_keeps_runs_with_different_variables_apart() {
    let with_pool = |day, pool: &str| {
        let (file, mut report) = saved(day, "main", "..k");
        report.config.vars.insert("pool".into(), pool.into());
        (file, report)
    };
    let runs = [with_pool(1, "4"), with_pool(2, "16"), with_pool(3, "4")];
    let trends = history(&runs, Vec::new()).trends;
    assert_eq!(
        trends.iter().map(|trend| (&trend.vars["pool"][..], trend.runs.len())).collect::<Vec<_>>(),
        [("4", 2), ("16", 1)]
    );
    assert_eq!(pick_base(&runs, "main", &runs[2].1).unwrap().0, "1.json");
    let base = &pick_base(&runs, "main", &runs[1].1).unwrap().1;
    assert_says(&compare(base, &runs[1].1).unwrap().warnings[0].message, "pool=4, and the candidate with pool=16");
}

#[test]
fn unlike_runs_are_refused_by_name_and_unlike_hosts_are_a_warning() {
    let base = swept("..");
    let with = |change: fn(&mut Report)| {
        let mut candidate = base.clone();
        change(&mut candidate);
        compare(&base, &candidate)
    };
    let refusal = |change| with(change).unwrap_err().to_string();
    assert_says(&refusal(|report| report.config.debug_build = true), "the candidate was measured with a debug build");
    assert_says(&refusal(|report| report.config.timings = true), "timing run");
    assert_says(&refusal(|report| report.config.shard = Some(Shard { index: 1, count: 2 })), "kneepoint merge");
    assert_says(
        &refusal(|report| report.config.values[1] = Level(2_500.0)),
        "values differ (1000,2000 in the base, 1000,2500",
    );
    assert_says(&refusal(|report| report.config.workloads.clear()), "workloads differ");
    assert_says(&refusal(|report| report.config.duration_ms = 2_000.0), "windows differ (1 s in the base, 2 s");
    assert_says(&refusal(|report| report.config.knee.p99_ms = None), "knee limits differ");
    assert_says(&refusal(|report| report.config.operations[0].objective.p95_ms = Some(5.0)), "objectives differ");
    let rebuilt = with(|report| (report.config.seed, report.host.executables) = (9, Vec::new())).unwrap();
    assert_eq!((rebuilt.verdict, rebuilt.header.warnings), (NoChange, Vec::new()));
    assert_says(&with(|report| report.host.cores = 8).unwrap().warnings[0].message, "cores (2 against 8)");
    assert_says(&with(|report| report.config.target = "api".into()).unwrap().warnings[0].message, "candidate api");
}

fn saved(day: u32, branch: &str, letters: &str) -> (String, Report) {
    let mut report = swept(letters);
    report.started_at = format!("2026-01-{day:02}T09:00:00Z");
    report.host.git.as_mut().unwrap().branch = Some(branch.into());
    report.series[0].points.iter_mut().for_each(|point| point.trials.clear());
    (format!("{day}.json"), report)
}

#[test]
fn a_history_groups_comparable_runs_and_gives_the_last_as_base() {
    let mut runs = [
        saved(2, "main", "..k"),
        saved(10, "main", ".kk"),
        saved(11, "main", ".."),
        saved(12, "main", "kkk"),
        saved(13, "topic", "..k"),
    ];
    runs[3].1.status = Status::Interrupted;
    runs.reverse();
    let trends = history(&runs, Vec::new()).trends;
    let files = trends.iter().map(|trend| trend.runs.iter().map(|run| run.file.clone()).collect::<Vec<_>>().join(" "));
    assert_eq!(files.collect::<Vec<_>>(), ["2.json 10.json 12.json 13.json", "11.json"]);
    assert_eq!(trends[0].knee_range, Some([2_000.0, 3_000.0]));
    let base = |branch, candidate: usize| {
        pick_base(&runs, branch, &runs[candidate].1).map_or_else(|e| e.to_string(), |base| base.0.clone())
    };
    assert_eq!([base("main", 0), base("main", 3)], ["10.json", "2.json"]);
    assert_says(&base("topic", 0), "13.json, is the candidate itself");
    assert_says(&base("topic", 2), "values differ");
    assert_says(&base("trunk", 0), "5 runs, none of that branch");
}

fn of_plan(day: u32, letters: &str, target: serde_json::Value) -> (String, Report) {
    let (file, mut report) = saved(day, "main", letters);
    let config = &mut report.config;
    (config.target, config.server, config.targets) = ("app".into(), None, serde_json::json!({ "app": target }));
    (file, report)
}

#[test]
fn plans_that_share_a_targets_name_have_trends_and_bases_of_their_own() {
    let asking = |day, letters, path| {
        of_plan(day, letters, serde_json::json!({ "operations": { "head": { "http": { "path": path } } } }))
    };
    let mut runs = Vec::from([1, 2, 3].map(|day| asking(day, "...k", "/fast")));
    runs.extend([4, 5, 6].map(|day| asking(day, ".kkk", "/slow")));
    let trends = history(&runs, Vec::new()).trends;
    let seen: Vec<_> =
        trends.iter().map(|of| (of.set_apart_by.as_deref().unwrap(), of.runs.len(), of.shifts.len())).collect();
    assert_eq!(seen, [("operations.head.http.path: /fast", 3, 0), ("operations.head.http.path: /slow", 3, 0)]);
    assert_eq!(pick_base(&runs, "main", &asking(7, "...k", "/fast").1).unwrap().0, "3.json");
    let refusal = pick_base(&runs, "main", &asking(7, "...k", "/new").1).unwrap_err().to_string();
    assert_says(
        &refusal,
        "their plans differ in `operations.head.http.path` (/slow in the base, /new in the candidate)",
    );
    assert_says(&compare(&runs[0].1, &runs[3].1).unwrap().warnings[0].message, "their plans differ");
}

#[test]
fn a_plan_is_known_by_its_place_and_by_what_it_runs_and_not_by_its_secrets() {
    use serde_json::json;
    let trends = |first, second, places: [Option<&str>; 2]| {
        let mut runs = [of_plan(1, "..", first), of_plan(2, "..", second)];
        for (run, place) in runs.iter_mut().zip(places) {
            run.1.config.plan_in_repository = place.map(String::from);
        }
        history(&runs, Vec::new()).trends.len()
    };
    let plain = || json!({ "command": ["npm", "start"], "env": { "TOKEN": "abc" }, "operations": { "head": {} } });
    let with = |key: &str, value| {
        let mut target = plain();
        target[key] = value;
        trends(plain(), target, [None; 2])
    };
    assert_eq!([with("command", json!(["go", "run"])), with("services", json!({ "db": {} }))], [2, 2]);
    assert_eq!(with("env", json!({ "TOKEN": "(hidden-0a1b)" })), 1);
    let at = |path: &str| json!({ "operations": { "head": { "http": { "path": path } } } });
    let paths = ["/a?key=(hidden-2222)", "/b?key=(hidden-1111)"];
    assert_eq!(paths.map(|path| trends(at("/a?key=(hidden-1111)"), at(path), [None; 2])), [1, 2]);
    assert_eq!([with("ready_timeout", json!("1m")), with("operations", json!({ "head": {}, "unused": {} }))], [1, 1]);
    let (shop, blog) = (Some("shop/capacity.toml"), Some("blog/capacity.toml"));
    assert_eq!([[shop, blog], [shop, shop], [None, shop]].map(|places| trends(plain(), plain(), places)), [2, 1, 1]);
}

#[test]
fn a_run_with_uncommitted_changes_is_the_base_only_for_want_of_another() {
    let mut runs = [saved(1, "main", "..k"), saved(2, "main", ".kk")];
    runs[1].1.host.git.as_mut().unwrap().dirty = true;
    let candidate = saved(3, "topic", ".kk").1;
    assert_eq!(
        [&runs[..], &runs[1..]].map(|runs| &pick_base(runs, "main", &candidate).unwrap().0),
        ["1.json", "2.json"]
    );
}
