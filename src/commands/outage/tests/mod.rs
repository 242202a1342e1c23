//! Faults on a simulated server, whose answers are known.

mod model;

use super::analysis::outage;
use super::answer::{FaultAnswer, FaultEffect, Outage, Reliance, UntriedReason};
use super::options::Options;
use crate::analysis::Outcome;
use crate::commands::shared::long_trial::recovery::Recovery;
use crate::experiment::strategy::Strategy as _;
use crate::plan::Ceilings;
use crate::plan::duration::Length;
use crate::record::*;
use crate::{Plan, Result};
use model::{SOUND, ThreadedServer};
use std::time::Duration;

const PLAN: &str = r#"
[targets.shop]
command = ["shop", "{{port}}", "{{url.rates}}"]
services.rates = { use = "stand-in", routes."GET /" = { json = {} } }
operations.home.http = { path = "/" }
operations.product.http = { path = "/product" }
"#;
const NO_TIMEOUT: ThreadedServer = ThreadedServer { threads: 16, timeout_ms: f64::MAX, ..SOUND };
const NEVER_RECONNECTS: ThreadedServer = ThreadedServer { fails_on_ms: 1e9, ..SOUND };

type Alteration<T> = fn(&mut T);

struct SimulatedOutage {
    plan: String,
    options: Options,
    server: ThreadedServer,
    seed: u64,
    max_in_flight: Option<u32>,
    change_counts: Alteration<CallCounts>,
    change_trial: Alteration<Trial>,
}

fn under(fault: Fault, server: ThreadedServer) -> SimulatedOutage {
    let options = Options { fault: vec![fault], rate: Some(40.0), ..Options::default() };
    SimulatedOutage { options, ..with_no_flags(server) }
}

fn with_no_flags(server: ThreadedServer) -> SimulatedOutage {
    SimulatedOutage {
        plan: PLAN.into(),
        options: Options::default(),
        server,
        seed: 1,
        max_in_flight: None,
        change_counts: |_| {},
        change_trial: |_| {},
    }
}

impl SimulatedOutage {
    /// Also proves that it keeps to what it has booked.
    fn conduct(&self) -> Result<(Outage, Run)> {
        let mut plan = Plan::parse(&self.plan, ".")?;
        (plan.overrides.seed, plan.overrides.max_in_flight) = (Some(self.seed), self.max_in_flight);
        let resolved = plan.resolve_within(2, Ceilings::default(), &|settings| self.options.config(settings))?;
        let strategy = self.options.strategy(&resolved.target, &resolved.config)?;
        let config = Config { debug_build: false, ..resolved.config };
        let mut runs = [Run { config, cleanup_complete: true, ..Run::default() }];
        let mut seconds_left = strategy.ahead(&runs).scheduled_seconds;
        while let Some(next) = strategy.ahead(&runs).trials.first() {
            assert!(next.seconds <= seconds_left + 1e-6);
            if next.purpose == Purpose::Count {
                let counts = runs[0].counts.insert(model::counts(self.server));
                (self.change_counts)(counts);
                seconds_left -= counts.sending_ms / 1e3;
            } else {
                (self.change_trial)(runs[0].trials.push_mut(model::trial(self.server, next)));
                seconds_left -= next.seconds;
            }
        }
        let [run] = runs;
        Ok((outage(&strategy, &run), run))
    }

    fn outage(&self) -> Outage {
        self.conduct().unwrap().0
    }

    fn fault(&self) -> FaultAnswer {
        let mut outage = self.outage();
        assert_eq!((outage.answer.faults.len(), outage.header.result), (1, outage.answer.faults[0].result));
        outage.answer.faults.remove(0)
    }
}

pub(crate) fn sample() -> Outage {
    let options = Options { rate: Some(20.0), budget: Some(Length(Duration::from_secs(70))), ..Options::default() };
    SimulatedOutage { options, ..with_no_flags(NO_TIMEOUT) }.outage()
}

#[track_caller]
fn assert_says(fault: &FaultAnswer, result: Outcome, words: &str) {
    assert!(fault.result == result && fault.sentence.contains(words), "{fault:#?}");
}

fn effects(fault: &FaultAnswer) -> Vec<(Reliance, FaultEffect)> {
    fault.operations.iter().map(|operation| (operation.calls_service, operation.effect)).collect()
}

fn timeline(trial: &mut Trial) -> &mut Timeline {
    trial.timeline.as_mut().unwrap()
}

#[test]
fn a_sound_server_passes_each_fault_in_one_trial_on_a_noisy_machine() {
    for seed in 0..20 {
        let options = Options { rate: Some(40.0), ..Options::default() };
        let (outage, run) = SimulatedOutage { seed, options, ..with_no_flags(SOUND) }.conduct().unwrap();
        assert_eq!((outage.header.result, run.trials.len()), (Outcome::Passed, 5), "{:#?}", outage.answer);
        assert!(outage.answer.faults.iter().all(|fault| fault.recovery_seconds < Some(1.5)), "{:#?}", outage.answer);
    }
}

#[test]
fn each_fault_has_its_effect_on_the_operation_that_calls_the_service() {
    for (fault, effect, words) in [
        (Fault::Stall, FaultEffect::Failed, "The server gave up on a call after 0.5 s."),
        (Fault::Slow, FaultEffect::Slowed, "Only product was affected: it slowed to 2"),
        (Fault::Drop, FaultEffect::FailedAtOnce, "Only product was affected: it failed at once. Recovered at once."),
    ] {
        let answer = under(fault, ThreadedServer { noise: 0.0, ..SOUND }).fault();
        assert_eq!(effects(&answer), [(Reliance::Never, FaultEffect::Unaffected), (Reliance::Always, effect)]);
        assert_says(&answer, Outcome::Passed, words);
    }
}

#[test]
fn with_no_timeout_a_stall_spreads_through_the_threads() {
    for seed in 0..20 {
        let fault = SimulatedOutage { seed, ..under(Fault::Stall, NO_TIMEOUT) }.fault();
        let words = "home does not use rates, yet it hung. All 16 threads were waiting for rates. Meanwhile product hung. \
                     The server set no timeout within 5 s. Recovered";
        assert_says(&fault, Outcome::FellShort, words);
        assert_eq!((fault.verdict, fault.timeout_seconds), (Recovery::Recovered, None));
    }
}

#[test]
fn the_time_of_recovery_is_the_known_one_and_a_late_one_gets_a_longer_trial() {
    for (seed, seconds, trials) in (0..10).flat_map(|seed| [(seed, 3.0, 1), (seed, 18.0, 2)]) {
        let server = ThreadedServer { fails_on_ms: seconds * 1e3, ..SOUND };
        let (outage, run) = SimulatedOutage { seed, ..under(Fault::Drop, server) }.conduct().unwrap();
        let fault = &outage.answer.faults[0];
        assert!((fault.recovery_seconds.unwrap() - seconds).abs() <= 1.0 && run.trials.len() == trials, "{fault:#?}");
        assert_says(fault, Outcome::Passed, "requests failed after the fault.");
    }
}

#[test]
fn a_server_that_never_reconnects_has_not_recovered_however_rare_its_calls() {
    let words = "Not recovered: 30 s later, every request of product still failed, over the last 10 s. \
                 No new connection to rates was opened.";
    assert_says(&under(Fault::Drop, NEVER_RECONNECTS).fault(), Outcome::FellShort, words);
    let hides_in_the_mix = |trial: &mut Trial| {
        for step in &mut timeline(trial).steps {
            (step.due, step.finished, step.completed) = (1_000, 1_000, 1_000 - step.refused);
        }
    };
    let rare = SimulatedOutage { change_trial: hides_in_the_mix, ..under(Fault::Drop, NEVER_RECONNECTS) };
    assert_says(&rare.fault(), Outcome::FellShort, words);
}

#[test]
fn the_time_between_the_requests_of_a_rare_operation_is_no_recovery() {
    fn keep_every(nth: usize, trial: &mut Trial) {
        let all = timeline(trial);
        for (at, step) in all.operations["product"].iter_mut().enumerate() {
            let one = LoadStep { due: 1, finished: 1, refused: step.refused.min(1), ..*step };
            *step = if at.is_multiple_of(nth) { one } else { LoadStep::default() };
        }
        all.steps = all.operations["home"].clone();
    }
    let fault = |change_trial, server| SimulatedOutage { change_trial, ..under(Fault::Drop, server) }.fault();
    let [rare, rarer]: [fn(&mut Trial); 2] = [|trial| keep_every(20, trial), |trial| keep_every(75, trial)];
    assert_says(
        &fault(rare, NEVER_RECONNECTS),
        Outcome::FellShort,
        "every request of product since the fault had failed",
    );
    assert_says(&fault(rarer, NEVER_RECONNECTS), Outcome::Inconclusive, "too few requests to see product work again");
    assert_says(&fault(rare, ThreadedServer { noise: 0.0, ..SOUND }), Outcome::Passed, "Recovered at once.");
}

/// The server answers as if nothing had happened, and `change` is made to each step of its service.
fn fall_back(trial: &mut Trial, change: fn(usize, &mut ServiceStep)) {
    let all = timeline(trial);
    all.steps = all.operations["home"].clone();
    all.operations["product"] = all.steps.clone();
    for (at, step) in all.services["rates"].iter_mut().enumerate() {
        change(at, step);
    }
}

#[test]
fn a_server_that_seems_well_is_not_cleared_unless_the_fault_met_it_and_its_calls_came_back() {
    let cases: [(Fault, Alteration<Trial>, Outcome, &str); 4] = [
        (Fault::Drop, |trial| fall_back(trial, |_, _| {}), Outcome::Passed, "No operation was affected. Recovered"),
        (
            Fault::Drop,
            |trial| fall_back(trial, |at, step| step.sent *= u64::from(at < 32)),
            Outcome::Inconclusive,
            "30 s later, the server answered as before, but had sent rates no call since the fault.",
        ),
        (
            Fault::Restart,
            |trial| fall_back(trial, |at, step| step.sent = u64::from(at % 60 == 10)),
            Outcome::Inconclusive,
            "so rarely that no call may have met the fault",
        ),
        (Fault::Errors, |trial| fall_back(trial, |_, step| step.failed = 0), Outcome::Inconclusive, "got a 503"),
    ];
    for (fault, change_trial, result, words) in cases {
        let quiet = under(fault, ThreadedServer { noise: 0.0, ..SOUND });
        assert_says(&SimulatedOutage { change_trial, ..quiet }.fault(), result, words);
    }
}

#[test]
fn a_wait_is_no_longer_than_the_fault_and_kneepoints_timeout_is_not_the_servers() {
    let stalled = |change_trial| SimulatedOutage { change_trial, ..under(Fault::Stall, NO_TIMEOUT) };
    let began_earlier: fn(&mut Trial) = |trial| timeline(trial).fault.as_mut().unwrap().calls.longest_ms = 13_000.0;
    assert_says(&stalled(began_earlier).fault(), Outcome::FellShort, "The server set no timeout within 5 s.");
    let cancelled_after_a_queue = |trial: &mut Trial| {
        timeline(trial).fault.as_mut().unwrap().calls =
            ServerWaits { given_up: 40, timeout_ms: Some(300.0), longest_ms: 2_000.0 }
    };
    let plan = format!("{PLAN}connection.timeout = '2s'");
    let fault = SimulatedOutage { plan, ..stalled(cancelled_after_a_queue) }.fault();
    assert_says(&fault, Outcome::FellShort, "The server set no timeout within 2 s.");
}

#[test]
fn a_restart_does_not_spread_to_an_operation_that_reaches_the_service_through_others() {
    let change_trial: fn(&mut Trial) = |trial| {
        let all = timeline(trial);
        all.operations["home"] = all.operations["product"].clone();
    };
    let direct = SimulatedOutage { change_trial, ..under(Fault::Restart, SOUND) };
    assert_eq!(direct.fault().spread_to, ["home"]);
    let change_counts: fn(&mut CallCounts) = |counts| {
        counts.services.push("api".into());
        counts.ever_called.insert("home".into(), ["api".to_owned()].into());
        for (service, called) in [("api", "pooler"), ("pooler", "rates")] {
            counts.unseen.push(Unseen::BetweenServices { service: service.into(), called: vec![called.into()] });
        }
    };
    assert_says(&SimulatedOutage { change_counts, ..direct }.fault(), Outcome::Inconclusive, "cannot rule one out");
}

#[test]
fn what_no_fault_could_reach_is_said() {
    let change_counts: fn(&mut CallCounts) = |counts| {
        counts.http_services.clear();
        counts.unseen.push(Unseen::Encrypted { service: "rates".into() });
        counts.unseen.push(Unseen::OutsideAddress { address: "127.0.0.1:6379".into() });
    };
    let unseen = SimulatedOutage { change_counts, ..under(Fault::Errors, SOUND) }.outage().answer.unseen;
    assert!(unseen[0].contains("could not be answered with 503") && unseen[1].contains("6379"), "{unseen:?}");
}

#[test]
fn errors_that_clients_retry_away_are_no_slowness_and_no_recovery() {
    let retried_away = |trial: &mut Trial| {
        let all = timeline(trial);
        for step in all.steps.iter_mut().chain(all.operations.values_mut().flatten()) {
            let failed = std::mem::take(&mut step.refused);
            (step.retries, step.retried_successes, step.completed) = (failed, failed, step.finished);
        }
    };
    let fault = |server| SimulatedOutage { change_trial: retried_away, ..under(Fault::Drop, server) }.fault();
    assert_says(&fault(ThreadedServer { noise: 0.0, ..SOUND }), Outcome::Passed, "it succeeded only on a retry.");
    assert_says(&fault(NEVER_RECONNECTS), Outcome::FellShort, "100% of the first tries of product still failed");
}

#[test]
fn the_servers_own_retries_are_counted_and_named_when_they_last() {
    let passing = under(Fault::Errors, ThreadedServer { tries: 3, ..SOUND }).fault();
    assert_says(&passing, Outcome::Passed, "During the fault, the server sent rates 3.0 times its usual calls.");
    let lasting = under(Fault::Errors, ThreadedServer { tries: 4, ..NEVER_RECONNECTS }).fault();
    assert_says(&lasting, Outcome::FellShort, "stays down under its own retries: it still sent rates 4.0 times");
    assert!(!under(Fault::Errors, NEVER_RECONNECTS).fault().sentence.contains("retries"));
    let change_trial: fn(&mut Trial) = |trial| {
        let services = &mut timeline(trial).services;
        let calls = |at| ServiceStep { sent: if at < 32 { 2 } else { 6 }, ..ServiceStep::default() };
        services.insert("db".into(), (0..services["rates"].len()).map(calls).collect());
    };
    let falls_back = SimulatedOutage { change_trial, ..under(Fault::Errors, NEVER_RECONNECTS) }.fault();
    assert_says(&falls_back, Outcome::FellShort, ". The server still sent db 3.0 times its usual calls.");
}

#[test]
fn the_retries_of_one_operations_clients_are_not_the_servers() {
    let change_trial: fn(&mut Trial) = |trial| {
        let all = timeline(trial);
        for step in all.steps.iter_mut().chain(all.operations.values_mut().flatten()) {
            step.retries = 4 * step.refused;
        }
    };
    let server = ThreadedServer { tries: 5, ..NEVER_RECONNECTS };
    let fault = SimulatedOutage { change_trial, ..under(Fault::Errors, server) }.fault();
    assert_says(&fault, Outcome::FellShort, "Its clients' retries make 3.0 times the load. ");
    assert!(!fault.sentence.contains("usual calls") && (fault.call_factor.unwrap() - 1.0).abs() < 0.05, "{fault:#?}");
}

#[test]
fn kneepoints_own_connections_and_a_stalled_machine_are_no_spread() {
    let threads_to_spare = ThreadedServer { threads: 500, ..NO_TIMEOUT };
    assert_says(&under(Fault::Stall, threads_to_spare).fault(), Outcome::Passed, "Only product was affected: it hung.");
    let capped = SimulatedOutage { max_in_flight: Some(8), ..under(Fault::Stall, threads_to_spare) }.fault();
    assert_says(&capped, Outcome::Inconclusive, "cannot tell whether the fault hit home");
    assert_eq!(capped.verdict, Recovery::Recovered);
    let starved = |trial: &mut Trial| {
        trial.resources.host = Some(HostUsage { total_seconds: 46.0, ..HostUsage::default() });
        trial.resources.server.run_queue_seconds = Some(30.0);
        timeline(trial).fault.as_mut().unwrap().threads = None;
    };
    let crowded = SimulatedOutage { change_trial: starved, ..under(Fault::Stall, NO_TIMEOUT) }.fault();
    assert_says(&crowded, Outcome::Inconclusive, "cannot tell whether the fault hit home");
    let stalled = |trial: &mut Trial| trial.resources.generator.longest_stall_ms = 3_000.0;
    let frozen = SimulatedOutage { change_trial: stalled, ..under(Fault::Stall, NO_TIMEOUT) }.fault();
    assert_says(&frozen, Outcome::Inconclusive, "cannot tell whether the fault hit home");
}

#[test]
fn other_work_that_keeps_a_server_a_little_slow_is_no_failure_to_recover() {
    fn slower(trial: &mut Trial) {
        for step in timeline(trial).steps.iter_mut().skip(40) {
            (step.p50_ms, step.service_ms) = (Some(40.0), Some(40.0));
        }
    }
    let quiet = SimulatedOutage { change_trial: slower, ..under(Fault::Drop, SOUND) };
    assert_says(&quiet.fault(), Outcome::FellShort, "median latency was still 40.0 ms");
    let beside_other_work = |trial: &mut Trial| {
        slower(trial);
        trial.resources.host = Some(HostUsage { total_seconds: 90.0, idle_seconds: 9.0, ..HostUsage::default() });
    };
    let crowded = SimulatedOutage { change_trial: beside_other_work, ..quiet };
    assert_says(&crowded.fault(), Outcome::Inconclusive, "other work took much of the machine");
}

#[test]
fn an_operation_that_may_call_the_service_is_not_said_never_to() {
    let cached = ThreadedServer { calls_every: 4, threads: 64, ..NO_TIMEOUT };
    let seen_cold = under(Fault::Stall, cached).fault();
    assert_eq!((seen_cold.operations[1].calls_service, seen_cold.result), (Reliance::Sometimes, Outcome::Passed));
    for fault in [Fault::Stall, Fault::Drop, Fault::Errors] {
        let never_seen = SimulatedOutage { change_counts: |counts| counts.ever_called.clear(), ..under(fault, cached) };
        let answer = never_seen.fault();
        assert!(answer.spread_to.is_empty(), "{answer:#?}");
        assert_says(&answer, Outcome::Inconclusive, "saw no call to rates from product, but cannot rule one out");
    }
    // Far more requests of `home` hung than there were calls.
    assert_eq!(under(Fault::Stall, ThreadedServer { threads: 4, ..cached }).fault().spread_to, ["home"]);
}

#[test]
fn a_death_a_finding_and_a_trial_that_proves_nothing_each_have_their_result() {
    let cases: [(Alteration<Trial>, Outcome, &str); 5] = [
        (
            |trial| trial.checks.failure = Some(TrialFailure { stage: Stage::Load, message: "it ended".into() }),
            Outcome::FellShort,
            "Not recovered: it ended, ",
        ),
        (
            |trial| trial.checks.findings.push(Finding { message: "a write was lost".into(), ..Finding::default() }),
            Outcome::Finding,
            "An invariant broke: a write was lost.",
        ),
        (|trial| timeline(trial).steps[15].refused = 10, Outcome::Inconclusive, "even before the fault"),
        (
            |trial| timeline(trial).fault.as_mut().unwrap().not_restarted = Some("no disk".into()),
            Outcome::Inconclusive,
            "rates did not start again",
        ),
        (
            |trial| timeline(trial).fault.as_mut().unwrap().unchecked = Some("no counter".into()),
            Outcome::Inconclusive,
            "Correctness is unproven: no counter.",
        ),
    ];
    for (change_trial, result, words) in cases {
        assert_says(&SimulatedOutage { change_trial, ..under(Fault::Restart, SOUND) }.fault(), result, words);
    }
}

#[test]
fn with_no_flags_the_load_is_well_under_the_limit_and_under_what_the_connections_hold() {
    let rate = |threads| {
        let options = Options { fault: vec![Fault::Errors], ..Options::default() };
        SimulatedOutage { options, ..with_no_flags(ThreadedServer { threads, ..SOUND }) }.outage().answer.rate
    };
    assert_eq!([rate(1), rate(64)], [Some(43.0), Some(153.0)]);
}

#[test]
fn what_was_not_tried_is_listed_and_is_no_pass() {
    let options = Options { rate: Some(20.0), budget: Some(Length(Duration::from_secs(60))), ..Options::default() };
    let Outage { header, answer, .. } = SimulatedOutage { options, ..with_no_flags(SOUND) }.outage();
    assert_eq!((answer.faults.len(), header.result), (2, Outcome::Inconclusive), "{answer:#?}");
    assert_eq!(Vec::from_iter(answer.not_tried.iter().map(|untried| untried.reason)), [UntriedReason::Budget; 3]);

    let cases: [(Alteration<CallCounts>, UntriedReason); 3] = [
        (|counts| counts.unseen.push(Unseen::NotConnected { service: "rates".into() }), UntriedReason::NotCalled),
        (|counts| counts.unseen.push(Unseen::NoRelay { service: "rates".into() }), UntriedReason::NoRelay),
        (|counts| counts.http_services.clear(), UntriedReason::DoesNotApply),
    ];
    for (change_counts, reason) in cases {
        let (outage, run) = SimulatedOutage { change_counts, ..under(Fault::Errors, SOUND) }.conduct().unwrap();
        assert_eq!((outage.answer.not_tried[0].reason, outage.header.result), (reason, Outcome::CouldNotMeasure));
        assert!(run.trials.is_empty() && outage.header.sentence.starts_with("Nothing was tested. "));
    }
}

#[test]
fn what_cannot_be_tried_is_refused_with_its_reason() {
    let rates = r#"services.rates = { use = "stand-in", routes."GET /" = { json = {} } }"#;
    let options =
        |service: &str, fault| Options { service: vec![service.into()], fault: vec![fault], ..Options::default() };
    let small_budget = Options { budget: Some(Length(Duration::from_secs(10))), ..Options::default() };
    for (service, options, words) in [
        ("", Options::default(), "has no services"),
        (rates, options("rate", Fault::Slow), "did you mean `rates`"),
        (
            r#"services.rates = { address = "127.0.0.1:9", ready.http = {} }"#,
            options("rates", Fault::Restart),
            "only what it has started",
        ),
        (r#"services.rates = { use = "redis" }"#, options("rates", Fault::Errors), "does not speak HTTP"),
        (rates, small_budget, "less than one fault takes"),
    ] {
        let plan = PLAN.replace(rates, service).replace(r#", "{{url.rates}}""#, "");
        let refusal = SimulatedOutage { plan, options, ..with_no_flags(SOUND) }.conduct().err().unwrap().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
}
