//! Open loops and the stop rule, against a fixture whose capacity is known from theory.

use crate::support::json::{assert_reason, each, items, number, point, text, total, trials};
use crate::support::{APPEND, Sandbox, WORK, assert_has};
use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use serde_json::{Value, json};
use std::time::Duration;

/// Whether an easy rate is held depends on the machine, so the knee's place is tested on the simulated executor.
#[test]
fn a_server_that_serves_400_a_second_does_not_hold_500() {
    let sandbox = Sandbox::with_plan("--slots 4 --service-ms 10", WORK);
    let report = sandbox.measure("run --rates 500,600 --duration-secs 3.2").exits(0).json();
    let series = &report["series"][0];
    assert_eq!(each(&series["points"], "held_rate"), json!([false, null]));
    assert_eq!((&series["stopped"]["value"], &point(&report, 1)["assessment"]), (&json!(500), &json!("not_run")));
    assert_has(text(&series["sentence"]), "not held at 500");

    // Of 1,600 due, at most 1,280 finish, so the last ones wait about 0.8 s, most of them unsent.
    let over = point(&report, 0);
    assert_eq!((&over["samples"], &over["latency_ms"]["lower_bound"]), (&json!(1600), &json!(true)));
    assert!(number(&over["throughput"]) <= 400.0 && number(&over["trials"][0]["unsent"]) >= 1600.0 - 1280.0 - 128.0);
    let latency = &over["latency_ms"];
    assert!(number(&latency["p99_interval"][0]) <= number(&latency["p99"]));
    assert!(number(&latency["p99"]) <= number(&latency["p99_interval"][1]));
    assert!((number(&report["units"]["returned"]) - 3.2).abs() < 1e-6);
}

#[test]
fn a_frozen_server_cannot_look_good_by_being_sent_less() {
    let keys = format!("{WORK}[capacity]\nmax_in_flight = 4");
    let sandbox = Sandbox::with_plan("--fault stall --at 100 --stall-ms 400", &keys);
    let report = sandbox.measure("run --rates 1000 --duration-secs 1").exits(0).json();
    // Only 4 requests meet the freeze. The 400 that fall due in it wait from 400 ms down to none.
    let point = point(&report, 0);
    assert_eq!(point["samples"], 1000);
    assert!(
        number(&point["latency_ms"]["p95"]) >= 345.0 && number(&point["latency_ms"]["p99"]) >= 385.0,
        "{}",
        point["latency_ms"]
    );
    assert!(number(&point["service_ms"]["p99"]) < number(&point["connection_wait_ms"]["p99"]));
}

#[test]
fn a_frozen_generator_blames_itself_and_finds_no_knee() {
    let sandbox = Sandbox::with_plan("", &format!("{WORK}[capacity.knee]\np99_ms = 100"));
    let mut run = sandbox.start("run --rates 700 --duration-secs 1.5");
    sandbox.await_event(&mut run, "load", 1);
    run.signal(SIGSTOP);
    std::thread::sleep(Duration::from_millis(600));
    run.signal(SIGCONT);
    let report = run.wait().exits(0).json();

    let (series, point) = (&report["series"][0], point(&report, 0));
    assert!(number(&point["latency_ms"]["p99"]) >= 500.0, "{}", point["latency_ms"]);
    assert_reason(point, "generator_limited");
    assert_eq!((&point["assessment"], &point["bottleneck"]["kind"]), (&json!("inconclusive"), &json!("generator")));
    assert_eq!((&series["knee"], &series["knee_status"]), (&Value::Null, &json!("undetermined")));
    sandbox.assert_clean();
}

/// Who is blamed for that depends on the machine, and is tested on simulated trials.
#[test]
fn too_few_connections_leave_most_operations_unsent() {
    let sandbox = Sandbox::with_plan("--slots 64 --service-ms 50", &format!("{WORK}[capacity]\nmax_in_flight = 64"));
    let report = sandbox.measure("run --max-in-flight 2 --rates 200 --duration-secs 0.6").exits(0).json();
    let point = point(&report, 0);
    assert_eq!(
        (&point["connections"], &point["samples"], &point["held_rate"]),
        (&json!(2), &json!(120), &json!(false))
    );
    // Each connection sends at most 13 operations of 50 ms.
    assert!(total(&report, "unsent") >= 120 - 2 * 13, "{point}");
}

#[test]
fn a_sweep_of_max_in_flight_caps_the_connections_and_goes_on_past_an_unheld_rate() {
    // 20 a second of 100 ms each keep two connections busy.
    let sweep = "[capacity]\nparameter = 'max_in_flight'\nvalues = [1, 8]\nrate = 20";
    let sandbox = Sandbox::with_plan("--slots 64 --service-ms 100", &format!("{WORK}{sweep}"));
    let report = sandbox.measure("run --duration-secs 0.8 --warmup-secs 0.2").exits(0).json();
    let (series, one, eight) = (&report["series"][0], point(&report, 0), point(&report, 1));
    assert_eq!((&one["held_rate"], &one["connections"]), (&json!(false), &json!(1)));
    assert!((2.0..=8.0).contains(&number(&eight["connections"])), "{}", eight["connections"]);
    assert_eq!((&series["capacity"], &series["stopped"]), (&Value::Null, &Value::Null));
}

#[test]
fn a_sweep_of_a_weight_changes_the_mix() {
    let sweep = "[capacity]\nparameter = 'weight.append'\nvalues = [0, 1, 3]\nclients = 1";
    let sandbox = Sandbox::with_plan(
        "--service-ms 1",
        &format!("{WORK}{APPEND}workloads.mix = {{ work = 1, append = 1 }}\n{sweep}"),
    );
    let report = sandbox.measure("run --duration-secs 0.2").exits(0).json();
    assert_eq!(report["series"][0]["parameter"], "weight.append");
    assert_eq!(trials(&report).len(), 3);
    for trial in trials(&report) {
        let made = |name: &str| trial["operations"][name]["succeeded_total"].as_f64().unwrap_or(0.0);
        let weight = number(&trial["value"]);
        assert!(made("work") > 0.0 && (made("append") - weight * made("work")).abs() <= weight, "{weight}");
    }
}

#[test]
fn an_automatic_warm_up_gives_every_load_thread_the_same_whole_window() {
    let sandbox = Sandbox::with_plan("--service-ms 20 --slots 64", WORK);
    let measure =
        |warmup| sandbox.measure(&format!("run --rates 100 --threads 2 --warmup-secs {warmup}")).exits(0).json();
    assert_eq!(trials(&measure("auto:0.5"))[0]["auto_warmup"], json!({ "length_ms": 500.0, "steady": false }));

    let report = measure("auto:600");
    let warmup = &trials(&report)[0]["auto_warmup"];
    assert!(warmup["steady"] == true && number(&warmup["length_ms"]) >= 5000.0, "{warmup}");
    let due_since_the_gate = (number(&warmup["length_ms"]) / 10.0).ceil() as u64 + 30;
    let made = total(&report, "succeeded_total") + total(&report, "unsent");
    assert_eq!((total(&report, "due"), made), (30, due_since_the_gate));
}

#[test]
fn poisson_arrivals_follow_the_seed() {
    let sandbox = Sandbox::with_plan("", &format!("{WORK}[capacity]\narrivals = 'poisson'\nmax_in_flight = 8"));
    let due = |seed| {
        let report = sandbox.measure(&format!("run --rates 5000 --duration-secs 0.2 --seed {seed}")).exits(0).json();
        assert_eq!(total(&report, "samples"), total(&report, "due"));
        total(&report, "due")
    };
    let first = due(1);
    assert!((850..1150).contains(&first));
    assert_eq!(due(1), first);
    assert_ne!(due(2), first);
}

#[test]
fn the_stop_rule_ends_a_pass_at_the_first_failure_and_later_passes_go_no_higher() {
    // One client cannot reach the 25th request in the window.
    let fixture = "--service-ms 20 --slots 64 --fault unavailable --from 25";
    let words = "run --levels 1,24,32 --duration-secs 0.25";
    let report = Sandbox::with_plan(fixture, &format!("{WORK}[capacity.stop]"))
        .measure(&format!("{words} --repeat 2"))
        .exits(0)
        .json();
    let series = &report["series"][0];
    assert_eq!(series["stopped"], json!({ "value": 24, "reason": "errors" }));
    let repeats: Vec<usize> = items(&series["points"]).iter().map(|point| items(&point["trials"]).len()).collect();
    assert_eq!((repeats, &point(&report, 2)["assessment"]), (vec![2, 2, 0], &json!("not_run")));
    assert_eq!(report["units"], json!({ "reserved": 1.5, "used": 1.0, "returned": 0.5 }));

    let plain_ladder = Sandbox::with_plan(fixture, WORK).measure(words).exits(0).json();
    assert_eq!((trials(&plain_ladder).len(), &plain_ladder["series"][0]["stopped"]), (3, &Value::Null));
}
