//! Documents that between them fill every part of every rendering.

use super::parse;
use crate::analysis::analyse;
use crate::analysis::tests::synthetic::{self, Queue, Slot};
use crate::commands::tests as commands;
use crate::record::Run;
use crate::report::*;
use serde_json::{Value, json};

pub fn capacity(report: Report) -> Box<dyn Document> {
    Box::new(report)
}

pub fn all() -> Vec<(&'static str, Box<dyn Document>)> {
    vec![
        ("sweep", capacity(short_sweep())),
        ("finding", capacity(analyse(synthetic::with_finding()))),
        ("interrupted", capacity(analyse(synthetic::interrupted()))),
        ("application", capacity(application())),
        ("ab", ab()),
        ("history", history()),
        ("bisection", Box::new(commands::bisection())),
        ("spike", Box::new(commands::spike())),
        ("soak", Box::new(commands::soak())),
        ("outage", Box::new(commands::outage())),
        ("tuning", Box::new(commands::tuning())),
        ("scaling", Box::new(commands::scaling())),
        ("delay-scaling", Box::new(commands::delay_scaling())),
        ("diagnosis", Box::new(commands::diagnosis())),
        ("profile", profile()),
        ("ab-profile", ab_profile()),
    ]
}

/// A server of 421 a second: 500 is not held, and 600 is not run.
pub fn short_sweep() -> Report {
    let config = Config { duration_ms: 6_000.0, ..synthetic::sweep(&[200.0, 300.0, 400.0, 500.0, 600.0]) };
    analyse(synthetic::scheduled(config, |slot| slot.queued(&Queue::new(4, 9.5))))
}

/// 1,000 submits, each of which waits 1 ms a client for its turn.
fn timings(clients: f64) -> Timings {
    let phase = |name: &str, parent: Option<&str>, total_ms: f64| {
        (name.to_owned(), Phase { parent: parent.map(str::to_owned), count: 1_000, total_ms, ..Phase::default() })
    };
    let server = [
        phase("server.submit", None, 1_000.0 * clients + 900.0),
        phase("submit_turn.wait", Some("server.submit"), 1_000.0 * clients),
        phase("submit_turn.hold", Some("server.submit"), 800.0),
        phase("metadata.commit", Some("submit_turn.hold"), 700.0),
    ];
    let client =
        [phase("client.submit", None, 1_000.0 * clients + 1_500.0), phase("client.add", Some("client.submit"), 40.0)];
    Timings { client: client.into(), server: [("submit".to_owned(), server.into())].into(), incomplete: Vec::new() }
}

fn application_trial(slot: Slot<'_>) -> Trial {
    if slot.value == 16.0 {
        let message =
            "the server exited with status 1 before it was ready\nlistening on 127.0.0.1:4100\nout of memory".into();
        let mut trial = slot.blank();
        trial.checks.failure = Some(TrialFailure { stage: Stage::Setup, message });
        return trial;
    }
    let mut trial = slot.steady(300.0, slot.value * 3.0);
    trial.resources.services.insert("postgres".into(), trial.resources.server.clone());
    let steps =
        [("create", 2.0), ("read back", 1.0)].map(|(name, ms)| (name.to_owned(), Histogram::of_ms([ms * slot.value])));
    trial.operations[0].steps = steps.into();
    (trial.phases.timings, trial.phases.timing_capture_complete) = (Some(timings(slot.value)), Some(slot.value == 1.0));
    if slot.value == 4.0 {
        let timings = trial.phases.timings.as_mut().unwrap();
        timings.server[0].shift_remove("metadata.commit");
        timings.incomplete.push("the server dropped 12 events".into());
        trial = trial.failing(7, "status 503");
        trial.checks.server_output = Some("no connection in the pool".into());
    }
    trial
}

/// A run with a service, a flow, phase timings, errors, a server that did not start, and crash checks.
pub fn application() -> Report {
    let config = Config {
        target: "shop".into(),
        vars: [("pool".to_owned(), "4".to_owned())].into(),
        plan_file: Some("capacity.toml".into()),
        targets: json!({"shop": {"command": ["./shop", "--port", "{{port}}"]}}),
        ..synthetic::ladder(&["submit"], &[1.0, 4.0, 16.0])
    };
    let run = synthetic::scheduled(config, application_trial);
    let survived = CrashCheck {
        workload: "submit".into(),
        value: Level(4.0),
        acknowledged: 1_250,
        ambiguous: 4,
        recovery_ms: Some(182.0),
        ..Default::default()
    };
    let lost = Finding {
        invariant: "recovery".into(),
        workload: "submit".into(),
        value: Level(4.0),
        repeat: 0,
        message: "3 acknowledged writes are gone".into(),
    };
    analyse(Run { crash_checks: vec![CrashCheck { findings: vec![lost], ..survived.clone() }, survived], ..run })
}

fn ladder_at(speed: f64) -> Report {
    let config = Config { duration_ms: 1_000.0, ..synthetic::ladder(&["head"], &[1.0, 16.0]) };
    analyse(synthetic::scheduled(config, |slot| {
        let throughput = speed * slot.value.sqrt() * (1.0 + f64::from(slot.repeat) / 50.0);
        slot.steady(throughput, slot.value / throughput * 1e3)
    }))
}

/// A search of a server that takes 400 a second.
pub fn search() -> Box<dyn Document> {
    Box::new(crate::experiment::tests::searching::sample())
}

pub fn ab() -> Box<dyn Document> {
    Box::new(comparison())
}

/// A candidate that is 15% slower.
pub fn comparison() -> Comparison {
    let (base, candidate) = (ladder_at(1_000.0), ladder_at(850.0));
    let mut changes = Vec::new();
    for (before, after) in base.series[0].points.iter().zip(&candidate.series[0].points) {
        let figures = [
            (Metric::Throughput, before.throughput, after.throughput, Some(Verdict::Regression)),
            (Metric::P99, before.latency_ms.p99, after.latency_ms.p99, None),
        ];
        changes.extend(figures.map(|(metric, base, candidate, verdict)| {
            let ratio = candidate.unwrap() / base.unwrap();
            let interval = Some([ratio * 0.96, ratio * 1.04]);
            let (workload, value) = ("head".into(), Some(before.value));
            Change {
                workload,
                value,
                metric,
                base,
                candidate,
                ratio: Some(ratio),
                interval,
                pairs: Some(2),
                verdict,
                ..Default::default()
            }
        }));
    }
    let side = |label: &str, report: Report| Side {
        label: label.into(),
        started_at: report.started_at.clone(),
        git: report.host.git.clone(),
        report: Some(Box::new(report)),
    };
    Comparison {
        header: Header {
            kind: Comparison::KIND.into(),
            result: Outcome::FellShort,
            sentence: "The candidate's throughput is 15% lower at 1 and 16 clients.".into(),
            warnings: Vec::new(),
            ..candidate.header.clone()
        },
        verdict: Verdict::Regression,
        paired: Some(Paired {
            min_change: 0.05,
            pairs: 2,
            confidence: 0.975,
            units: base.units,
            cleanup_complete: true,
            ..Default::default()
        }),
        base: side("bin=old", base),
        candidate: side("bin=new", candidate),
        changes,
        ..Default::default()
    }
}

pub fn history() -> Box<dyn Document> {
    Box::new(commands::history())
}

pub fn profile() -> Box<dyn Document> {
    // Saving it once rounds the simulator's latencies to real buckets.
    parse(&capacity(crate::experiment::tests::profiling::sample()).render(crate::report::Format::Json)).unwrap()
}

pub fn ab_profile() -> Box<dyn Document> {
    let of = crate::experiment::tests::profiling::compared(1, 850.0);
    Box::new(Comparison { profiles: of.profiles, profile_changes: of.changes, ..comparison() })
}

pub fn check() -> Box<dyn Document> {
    let saved = include_str!("../../../tests/fixtures/formats/check-v1.json");
    parse(saved).unwrap()
}

pub const HOSTILE: &str = "=SUM(alert(1))\x1b[2J\u{9b}\u{202e}\0</title></svg><script>alert(1)</script>\" onload=\"x]]> \
                           [link](https://example.invalid) @team **bold** a|b ``` \r\n# heading ";

/// One document of each kind, with hostile text in every name and message.
pub fn hostile() -> Vec<Box<dyn Document>> {
    fn infect(key: &str, value: &mut Value) {
        let fixed = "kind status assessment reasons knee_status rule reason parameter arrivals stage verdict metric life extent seed hdr sum_ns limited_by attribution purpose pairing outcome reading profile profiler mode build standing result growth method";
        match value {
            Value::String(text) if !fixed.split(' ').any(|name| name == key) => text.insert_str(0, HOSTILE),
            Value::Array(list) => {
                list.iter_mut().for_each(|child| infect(if child.is_object() { "" } else { key }, child))
            }
            Value::Object(map) => {
                map.iter_mut().for_each(|(key, child)| infect(key, child));
                if ["operations", "steps", "services", "workloads", "vars", "client", "targets"].contains(&key) {
                    *map = std::mem::take(map)
                        .into_iter()
                        .map(|(name, child)| (format!("{HOSTILE}{name}"), child))
                        .collect();
                }
            }
            _ => {}
        }
    }
    let infected = |document: Box<dyn Document>| {
        let mut json: Value = serde_json::from_str(&document.render(Format::Json)).unwrap();
        infect("", &mut json);
        parse(&json.to_string()).unwrap()
    };
    [
        capacity(application()),
        ab(),
        history(),
        search(),
        Box::new(commands::bisection()),
        check(),
        profile(),
        ab_profile(),
        Box::new(commands::tuning()),
        Box::new(commands::scaling()),
        Box::new(commands::delay_scaling()),
        Box::new(commands::diagnosis()),
    ]
    .map(infected)
    .into()
}
