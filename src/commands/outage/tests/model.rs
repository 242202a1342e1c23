//! A server with a pool of threads and one service, request by request. `product` calls `rates`, and `home` does not.

use crate::ScheduledTrial;
use crate::record::*;
use rand::{RngExt as _, SeedableRng as _};
use rand_chacha::ChaCha8Rng;

pub const OPERATIONS: [&str; 2] = ["home", "product"];
const OWN_MS: f64 = 2.0;
const CALL_MS: f64 = 10.0;

#[derive(Clone, Copy)]
pub struct ThreadedServer {
    pub threads: usize,
    pub timeout_ms: f64,
    /// How often a call is made before its operation fails.
    pub tries: u64,
    /// How long it goes on failing after the service is back.
    pub fails_on_ms: f64,
    /// Every so many requests of `product`, one misses its cache and calls the service.
    pub calls_every: usize,
    /// The share of the steps in which the machine stalls for 30 ms.
    pub noise: f64,
}

pub const SOUND: ThreadedServer =
    ThreadedServer { threads: 64, timeout_ms: 500.0, tries: 1, fails_on_ms: 0.0, calls_every: 1, noise: 0.03 };

struct SimulatedRequest {
    operation: usize,
    due: f64,
    sent: f64,
    began: f64,
    end: f64,
    calls: u64,
    has_failed: bool,
}

pub fn counts(server: ThreadedServer) -> CallCounts {
    let call =
        ServiceCall { statement: Statement { service: "rates".into(), text: "GET /".into() }, ..Default::default() };
    let counted = |name: &str, calls: Vec<ServiceCall>| CountedOperation {
        name: name.into(),
        requests: vec![CountedRequest { calls, ..Default::default() }; 15],
        ..Default::default()
    };
    let calls = if server.calls_every == 1 { vec![call] } else { Vec::new() };
    CallCounts {
        services: vec!["rates".into()],
        http_services: vec!["rates".into()],
        operations: vec![counted("home", Vec::new()), counted("product", calls)],
        ever_called: [("product".to_owned(), ["rates".to_owned()].into())].into(),
        sending_ms: 2_000.0,
        elapsed_ms: 3_000.0,
        ..Default::default()
    }
}

pub fn trial(server: ThreadedServer, scheduled: &ScheduledTrial) -> Trial {
    let (window_ms, rate) = (scheduled.shape.window.as_secs_f64() * 1e3, scheduled.value.0);
    let completed = (rate.min(server.threads as f64 * 1e3 / (OWN_MS + CALL_MS / 2.0)) * window_ms / 1e3) as u64;
    Trial {
        workload: scheduled.workload.clone(),
        value: scheduled.value,
        repeat: scheduled.repeat,
        purpose: scheduled.purpose,
        times: TrialTimes {
            window_ms,
            scheduled_ms: Some(scheduled.seconds * 1e3),
            overhead_ms: 1e3,
            ..Default::default()
        },
        counts: TrialCounts { completed, connections: Some(1), ..Default::default() },
        workers: vec![Worker::default(); 2],
        timeline: timeline(server, scheduled),
        ..Trial::default()
    }
}

fn first_free(all: &mut [f64]) -> &mut f64 {
    all.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap()
}

fn timeline(server: ThreadedServer, scheduled: &ScheduledTrial) -> Option<Timeline> {
    let ms = |length: std::time::Duration| length.as_secs_f64() * 1e3;
    let (shape, mut random) = (scheduled.shape, ChaCha8Rng::seed_from_u64(scheduled.seed));
    let (disturbance, step_ms, window_ms) = (shape.disturbance?, ms(shape.step?), ms(shape.window));
    let (from, to) = (ms(disturbance.after) + 1.0, ms(disturbance.after + disturbance.length) + 1.0);
    let step_of = |time: f64| (time / step_ms) as usize;
    let stalls: Vec<bool> = (0..=step_of(window_ms)).map(|_| random.random_bool(server.noise)).collect();
    // So many connections never run out here, and more would only take time to search.
    let (mut threads, mut connections) = (vec![0.0; server.threads], vec![0.0; shape.workers.min(300) as usize]);
    let (mut requests, mut waits) = (Vec::new(), ServerWaits::default());
    for number in 0..(window_ms * shape.rate? / 1e3) as usize {
        let (operation, due) = (number % 2, number as f64 * 1e3 / shape.rate?);
        let (connection, thread) = (first_free(&mut connections), first_free(&mut threads));
        let sent = connection.max(due);
        let began = thread.max(sent);
        let calls = operation == 1 && (number / 2).is_multiple_of(server.calls_every);
        let (wait, has_failed) = match disturbance.fault {
            _ if !calls => (0.0, false),
            _ if (to..to + server.fails_on_ms).contains(&began) => (0.0, true),
            _ if !(from..to).contains(&began) => (CALL_MS, false),
            Fault::Slow => (CALL_MS + ms(disturbance.delay), false),
            Fault::Stall => ((to - began).min(server.timeout_ms), to - began > server.timeout_ms),
            _ => (0.0, true),
        };
        if has_failed && wait > 0.0 {
            (waits.given_up, waits.timeout_ms) = (waits.given_up + 1, Some(wait));
        }
        waits.longest_ms = waits.longest_ms.max(wait);
        let end = began + wait + OWN_MS * random.random_range(0.9..1.2) + if stalls[step_of(due)] { 30.0 } else { 0.0 };
        (*connection, *thread) = (end, end);
        let calls = u64::from(calls) * if has_failed { server.tries } else { 1 };
        requests.push(SimulatedRequest { operation, due, sent, began, end, calls, has_failed });
    }

    let count = step_of(window_ms);
    let mut service = vec![ServiceStep::default(); count];
    for request in requests.iter().filter(|request| step_of(request.began) < count) {
        service[step_of(request.began)].sent += request.calls;
        service[step_of(request.began)].failed += if request.has_failed { request.calls } else { 0 };
    }
    service[step_of(from)].connections_closed = u64::from(disturbance.fault == Fault::Drop);
    if let Some(step) = service.get_mut(((to + server.fails_on_ms) / step_ms) as usize) {
        (step.connections_tried, step.connections_opened) = (1, 1);
    }
    let waiting = requests.iter().filter(|request| request.began < to - 1.0 && request.end >= to).count() as u64;
    let fault = FaultRecord {
        service: "rates".into(),
        fault: disturbance.fault,
        began_ms: from,
        ended_ms: Some(to),
        calls: waits,
        threads: Some(WaitingThreads { all: server.threads as u64, waiting }),
        ..FaultRecord::default()
    };
    let of = |operation: Option<usize>| {
        steps(requests.iter().filter(|request| operation.is_none_or(|own| own == request.operation)), count, step_ms)
    };
    Some(Timeline {
        step_ms,
        steps: of(None),
        fault: Some(fault),
        operations: (0..2).map(|operation| (OPERATIONS[operation].to_owned(), of(Some(operation)))).collect(),
        services: [("rates".to_owned(), service)].into(),
        ..Timeline::default()
    })
}

fn steps<'a>(requests: impl Iterator<Item = &'a SimulatedRequest>, count: usize, step_ms: f64) -> Vec<LoadStep> {
    let (mut steps, mut due_in) = (vec![LoadStep::default(); count], vec![Vec::new(); count]);
    for request in requests {
        if let Some(step) = steps.get_mut((request.end / step_ms) as usize) {
            (step.finished, step.completed) = (step.finished + 1, step.completed + u64::from(!request.has_failed));
        }
        if let Some(due) = due_in.get_mut((request.due / step_ms) as usize) {
            due.push(request);
        }
    }
    for (step, due) in steps.iter_mut().zip(due_in) {
        let (failed, answered): (Vec<&SimulatedRequest>, Vec<_>) = due.iter().partition(|request| request.has_failed);
        let mean = |all: &[&SimulatedRequest]| {
            (!all.is_empty())
                .then(|| all.iter().map(|request| request.end - request.sent).sum::<f64>() / all.len() as f64)
        };
        let mut latencies: Vec<f64> = answered.iter().map(|request| request.end - request.due).collect();
        latencies.sort_by(f64::total_cmp);
        let quantile = |share: f64| latencies.get((latencies.len() as f64 * share) as usize).copied();
        (step.due, step.refused) = (due.len() as u64, failed.len() as u64);
        (step.p50_ms, step.p90_ms, step.p99_ms) = (quantile(0.49), quantile(0.9), quantile(0.99));
        (step.service_ms, step.refused_ms) = (mean(&answered), mean(&failed));
    }
    steps
}
