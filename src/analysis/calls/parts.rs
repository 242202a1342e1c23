//! An operation's calls, and the parts of its time.

use super::causes::connecting_ms;
use super::statements::{StatementUse, typical};
use crate::analysis::ratio;
use crate::record::CountedOperation;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OperationDiagnosis {
    pub name: String,
    /// The requests that were counted, one at a time.
    pub requests: usize,
    /// Why one of them failed.
    pub error: Option<String>,
    pub calls: Vec<StatementUse>,
    /// The parts of its median latency when it is sent alone.
    pub time_alone: Vec<TimePart>,
    /// The parts of its mean latency under `load`; empty if it was no part of that.
    pub time: Vec<TimePart>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimePart {
    pub kind: PartKind,
    pub service: Option<String>,
    pub statement: Option<String>,
    pub ms: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PartKind {
    /// Under load, the server's CPU time. Alone, all the time outside calls.
    OwnCode,
    Statement,
    Connecting,
    PoolWait,
    LockWait,
    /// Waiting for the server's CPU or for one of its workers.
    Queue,
    Unexplained,
}

pub(super) fn part(kind: PartKind, service: Option<&str>, statement: Option<&str>, ms: f64) -> TimePart {
    TimePart { kind, service: service.map(Into::into), statement: statement.map(Into::into), ms }
}

pub fn total_ms(parts: &[TimePart]) -> f64 {
    parts.iter().map(|part| part.ms).sum()
}

pub fn ms_of(parts: &[TimePart], kind: PartKind) -> f64 {
    parts.iter().filter(|part| part.kind == kind).map(|part| part.ms).sum()
}

/// Medians, and means over several operations, can add up to more than the latency that they are parts of.
pub(super) fn fit_within(parts: &mut [TimePart], latency_ms: f64) {
    let scale = ratio(latency_ms.max(0.0), total_ms(parts)).unwrap_or(1.0).min(1.0);
    for part in parts {
        part.ms *= scale;
    }
}

fn before_the_reply(calls: &[StatementUse]) -> impl Iterator<Item = &StatementUse> {
    calls.iter().filter(|call| !call.deferred && call.per_operation > 0.0)
}

pub fn alone(services: &[String], operation: &CountedOperation, calls: &[StatementUse]) -> Vec<TimePart> {
    let connecting = services
        .iter()
        .map(|service| part(PartKind::Connecting, Some(service), None, connecting_ms(operation, service)));
    let mut parts: Vec<TimePart> = connecting.filter(|part| part.ms > 0.0).collect();
    parts.extend(
        before_the_reply(calls)
            .map(|call| part(PartKind::Statement, Some(&call.service), Some(&call.statement), call.ms_per_operation)),
    );
    let latency_ms = typical(operation, |request| request.latency_ms);
    fit_within(&mut parts, latency_ms);
    parts.push(part(PartKind::OwnCode, None, None, (latency_ms - total_ms(&parts)).max(0.0)));
    parts
}
