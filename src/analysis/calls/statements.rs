//! An operation's calls, statement by statement.

use crate::analysis::stats::segments::median;
use crate::record::{CountedOperation, CountedRequest, ServiceCall, Statement};
use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A call, and the milliseconds that are charged to it.
type TimedCall<'a> = (&'a ServiceCall, f64);

/// One statement of one operation. Each figure is the median of its requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct StatementUse {
    pub service: String,
    /// Its shape, with `?` for each value.
    pub statement: String,
    pub per_operation: f64,
    /// The fewest and the most calls of any request.
    pub range: [u64; 2],
    pub rows_per_operation: Option<f64>,
    /// Those that the service sent back.
    pub bytes_per_operation: f64,
    pub round_trips_per_operation: f64,
    /// Where calls overlap, each gets an equal part of that time.
    pub ms_per_operation: f64,
    /// It ends after the reply, so it is no part of the latency.
    pub deferred: bool,
    /// The earlier statement for each of whose rows it runs.
    pub for_each_row_of: Option<String>,
    /// How many different sets of values its calls have.
    pub different_values: f64,
}

impl StatementUse {
    pub fn is(&self, statement: &Statement) -> bool {
        self.service == statement.service && self.statement == statement.text
    }
}

pub fn typical(operation: &CountedOperation, figure: impl Fn(&CountedRequest) -> f64) -> f64 {
    median(&operation.requests.iter().map(figure).collect::<Vec<_>>())
}

/// Other work on the machine only ever adds time, so this moves less with it than the median does.
pub fn fast_quartile(operation: &CountedOperation, figure: impl Fn(&CountedRequest) -> f64) -> f64 {
    let mut figures: Vec<f64> = operation.requests.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 4).copied().unwrap_or(0.0)
}

/// The request with the usual number of calls whose latency is nearest the median.
pub fn typical_request(operation: &CountedOperation) -> Option<&CountedRequest> {
    let calls = typical(operation, |request| request.calls.len() as f64);
    let latency_ms = typical(operation, |request| request.latency_ms);
    let distance = |request: &CountedRequest| {
        ((request.calls.len() as f64 - calls).abs(), (request.latency_ms - latency_ms).abs())
    };
    operation
        .requests
        .iter()
        .min_by(|a, b| distance(a).0.total_cmp(&distance(b).0).then(distance(a).1.total_cmp(&distance(b).1)))
}

/// In the order of their first calls.
pub fn statements(operation: &CountedOperation) -> Vec<StatementUse> {
    let in_order = typical_request(operation).into_iter().chain(&operation.requests);
    let mut all: IndexMap<&Statement, Vec<Vec<TimedCall>>> = IndexMap::new();
    for call in in_order.flat_map(|request| &request.calls) {
        all.entry(&call.statement).or_insert_with(|| vec![Vec::new(); operation.requests.len()]);
    }
    for (at, request) in operation.requests.iter().enumerate() {
        for (call, ms) in request.calls.iter().zip(own_times(&request.calls)) {
            all[&call.statement][at].push((call, ms));
        }
    }
    all.iter().map(|(statement, requests)| summarise(statement, requests, operation)).collect()
}

fn summarise(statement: &Statement, requests: &[Vec<TimedCall>], operation: &CountedOperation) -> StatementUse {
    let each =
        |figure: &dyn Fn(&[TimedCall]) -> f64| median(&requests.iter().map(|calls| figure(calls)).collect::<Vec<_>>());
    let sum = |figure: fn(&ServiceCall) -> u64| each(&|calls| calls.iter().map(|call| figure(call.0) as f64).sum());
    let different = |key: fn(&ServiceCall) -> u64| {
        each(&|calls| calls.iter().map(|call| key(call.0)).collect::<IndexSet<_>>().len() as f64)
    };
    let counts = || requests.iter().map(|calls| calls.len() as u64);
    let is_deferred = |(calls, request): (&Vec<TimedCall>, &CountedRequest)| {
        calls.iter().all(|call| call.0.start_ms + call.0.ms > request.latency_ms)
    };
    let has_rows = requests.iter().flatten().any(|call| call.0.rows.is_some());
    StatementUse {
        service: statement.service.clone(),
        statement: statement.text.clone(),
        per_operation: each(&|calls| calls.len() as f64),
        range: [counts().min().unwrap_or(0), counts().max().unwrap_or(0)],
        rows_per_operation: has_rows.then(|| sum(|call| call.rows.unwrap_or(0))),
        bytes_per_operation: sum(|call| call.bytes_received),
        round_trips_per_operation: different(|call| call.round_trip),
        ms_per_operation: each(&|calls| calls.iter().map(|call| call.1).sum()),
        deferred: requests.iter().zip(&operation.requests).all(is_deferred),
        for_each_row_of: typical_request(operation).and_then(|request| parent(statement, &request.calls)),
        different_values: different(|call| call.values_hash),
    }
}

/// The last call before a statement's first that returned as many rows as the statement has calls.
fn parent(statement: &Statement, calls: &[ServiceCall]) -> Option<String> {
    let count = calls.iter().filter(|call| call.statement == *statement).count() as u64;
    let first = calls.iter().position(|call| call.statement == *statement)?;
    let parent = calls[..first].iter().rfind(|call| count > 1 && call.rows == Some(count))?;
    Some(parent.statement.text.clone())
}

/// Each call's time, with every moment shared equally among the calls that were under way. They add up to the time waited.
fn own_times(calls: &[ServiceCall]) -> Vec<f64> {
    let mut edges: Vec<(f64, usize, bool)> = Vec::new();
    for (at, call) in calls.iter().enumerate() {
        edges.extend([(call.start_ms, at, true), (call.start_ms + call.ms, at, false)]);
    }
    edges.sort_by(|a, b| a.0.total_cmp(&b.0));
    // The clock runs slower by the number of calls under way, so a call's share is the difference of two readings.
    let (mut times, mut clock, mut under_way, mut last) = (vec![0.0; calls.len()], 0.0, 0_u32, 0.0);
    for (ms, at, begins) in edges {
        clock += (ms - last) / f64::from(under_way.max(1));
        last = ms;
        times[at] = if begins { clock } else { clock - times[at] };
        under_way = if begins { under_way + 1 } else { under_way - 1 };
    }
    times
}

/// The calls to other services that ran while a transaction on this one was open, the longest first.
pub fn calls_within_transactions<'a>(service: &str, request: &'a CountedRequest) -> Vec<&'a ServiceCall> {
    let (mut is_open, mut within) = (false, Vec::new());
    for call in &request.calls {
        if call.statement.service == service {
            is_open = call.in_transaction;
        } else if is_open {
            within.push(call);
        }
    }
    within.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    within
}
