//! Records of servers whose faults are known.

mod budgets;
mod counted;
mod loaded;
mod strategy;

use super::analysis::diagnose;
use super::answer::Diagnosis;
use crate::analysis::CauseKind;
use crate::analysis::tests::synthetic::{ladder, run};
use crate::record::*;

const ORDERS: &str = "SELECT id FROM orders LIMIT ?";
const CUSTOMER: &str = "SELECT name FROM customers WHERE id = ?";
const RATES: &str = "GET /rates";

fn statement(text: &str) -> Statement {
    Statement { service: if text == RATES { "rates" } else { "db" }.into(), text: text.into() }
}

fn call(text: &str, ms: f64, rows: u64) -> ServiceCall {
    ServiceCall {
        statement: statement(text),
        ms,
        rows: Some(rows),
        bytes_received: 50 * rows,
        ..ServiceCall::default()
    }
}

/// The calls one after another, each with values and a round trip of its own, and then `own_ms` of the server's code.
fn request(calls: impl IntoIterator<Item = ServiceCall>, own_ms: f64) -> CountedRequest {
    let mut request = CountedRequest { reply_bytes: 1_000, ..CountedRequest::default() };
    for (number, call) in (0..).zip(calls) {
        let start_ms = request.latency_ms;
        request.latency_ms += call.ms;
        request.calls.push(ServiceCall { start_ms, round_trip: number, values_hash: number, ..call });
    }
    request.latency_ms += own_ms;
    request
}

fn one_for_each_row() -> CountedRequest {
    request([vec![call(ORDERS, 0.5, 20)], vec![call(CUSTOMER, 0.25, 1); 20]].concat(), 2.0)
}

/// The operation `orders`, counted five times.
fn counted(request: CountedRequest) -> Run {
    let operations = vec![CountedOperation { name: "orders".into(), requests: vec![request; 5], error: None }];
    let counts = CallCounts { services: vec!["db".into(), "rates".into()], operations, ..CallCounts::default() };
    Run { counts: Some(counts), ..run(Config { repeat: 1, ..ladder(&["orders"], &[32.0]) }, Vec::new()) }
}

fn kinds(run: &Run) -> Vec<CauseKind> {
    diagnose(run).answer.causes.iter().map(|cause| cause.kind).collect()
}

pub(crate) fn sample() -> Diagnosis {
    let mut run = loaded::full_pool();
    let counts = run.counts.as_mut().unwrap();
    counts.operations.push(CountedOperation {
        name: "list".into(),
        requests: vec![one_for_each_row(); 5],
        error: None,
    });
    counts.background.push(statement("SELECT ?"));
    counts.unseen.push(Unseen::OutsideAddress { address: "127.0.0.1:5432".into() });
    diagnose(&run)
}
