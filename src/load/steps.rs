//! An open loop's window in steps. Each load thread counts its own, and they are merged after the join.

use super::arrivals::Due;
use super::client::Attempt;
use super::spec::Spec;
use crate::record::{Cause, LoadStep, TimeMeasure, Timeline};
use indexmap::IndexMap;
use std::ops::Range;

/// Coarse, since there is one for each step: it takes 5 KiB, and rounds up by at most a sixteenth.
type Latencies = hdrhistogram::Histogram<u64>;
const HOUR: u64 = 3_600_000_000_000;

#[derive(Clone, Default)]
struct StepTally {
    counts: LoadStep,
    /// Made at the first success, since an operation may be rare.
    latencies: Option<Latencies>,
    service_ns: f64,
    refused_ns: f64,
}

pub(super) struct Steps {
    length: u64,
    /// By operation.
    objectives: Vec<u64>,
    all: Vec<StepTally>,
    /// Empty unless they were asked for.
    by_operation: Vec<Vec<StepTally>>,
}

fn no_latencies() -> Latencies {
    Latencies::new_with_bounds(1, HOUR, 1).expect("the bounds are constants")
}

impl Steps {
    pub fn new(spec: &Spec) -> Option<Self> {
        let length = spec.step?.as_nanos();
        let count = spec.window.as_nanos().div_ceil(length) as usize;
        let objectives = spec
            .operations
            .iter()
            .map(|of| of.objective.loosest_ms(TimeMeasure::Latency).map_or(u64::MAX, |ms| (ms * 1e6) as u64));
        let operations = if spec.steps_by_operation { spec.operations.len() } else { 0 };
        Some(Self {
            length: length as u64,
            objectives: objectives.collect(),
            all: vec![StepTally { latencies: Some(no_latencies()), ..StepTally::default() }; count],
            by_operation: vec![vec![StepTally::default(); count]; operations],
        })
    }

    /// The step that holds a time, of all operations and of one.
    fn at(&mut self, window: &Range<u64>, time: u64, operation: usize) -> impl Iterator<Item = &mut StepTally> {
        let position = time.checked_sub(window.start).map(|since| (since / self.length) as usize);
        let rows = std::iter::once(&mut self.all).chain(self.by_operation.get_mut(operation));
        rows.filter_map(move |row| row.get_mut(position?))
    }

    pub fn record(&mut self, window: &Range<u64>, due: Due, sent: u64, attempt: &Attempt<'_>) {
        for step in self.at(window, attempt.end, due.operation) {
            step.counts.finished += 1;
            step.counts.completed += u64::from(attempt.error.is_none());
        }
        let (latency, objective) = (attempt.end - due.time, self.objectives[due.operation]);
        let at_the_server = (attempt.end - sent).saturating_sub(attempt.retry_wait) as f64;
        for StepTally { counts, latencies, service_ns, refused_ns } in self.at(window, due.time, due.operation) {
            counts.due += 1;
            match attempt.error.as_ref().map(|error| &error.cause) {
                None => {
                    counts.in_time += u64::from(latency <= objective);
                    counts.retried_successes += u64::from(!attempt.failed_tries.is_empty());
                    latencies.get_or_insert_with(no_latencies).saturating_record(latency);
                    *service_ns += at_the_server;
                }
                Some(Cause::GivenUp) => counts.given_up += 1,
                Some(Cause::Timeout | Cause::Deadline) => counts.timed_out += 1,
                Some(_) => {
                    counts.refused += 1;
                    *refused_ns += at_the_server;
                }
            }
        }
    }

    pub fn record_retry(&mut self, window: &Range<u64>, operation: usize, sent: u64) {
        for step in self.at(window, sent, operation) {
            step.counts.retries += 1;
        }
    }

    pub fn record_unsent(&mut self, window: &Range<u64>, due: Due) {
        for StepTally { counts, .. } in self.at(window, due.time, due.operation) {
            counts.due += 1;
            counts.unsent += 1;
        }
    }
}

/// The steps that were over `length` into the window.
pub(super) fn merge(spec: &Spec, threads: &[&Steps], length: u64) -> Option<Timeline> {
    let first = threads.first()?;
    let count = first.all.len().min((length / first.length) as usize);
    let merge_rows = |rows: Vec<&Vec<StepTally>>| (0..count).map(|at| merge_step(&rows, at)).collect::<Vec<_>>();
    let mut operations = IndexMap::new();
    for (position, operation) in spec.operations.iter().enumerate().take(first.by_operation.len()) {
        let rows = threads.iter().map(|thread| &thread.by_operation[position]).collect();
        operations.insert(operation.name.clone(), merge_rows(rows));
    }
    Some(Timeline {
        step_ms: first.length as f64 / 1e6,
        peak: spec.burst.map(|burst| burst.rate),
        steps: merge_rows(threads.iter().map(|thread| &thread.all).collect()),
        operations,
        ..Timeline::default()
    })
}

/// One step of every thread's row.
fn merge_step(rows: &[&Vec<StepTally>], at: usize) -> LoadStep {
    let own = || rows.iter().map(|row| &row[at]);
    let sum = |count: fn(&LoadStep) -> u64| own().map(|step| count(&step.counts)).sum::<u64>();
    let mean_ms = |total_ns: fn(&StepTally) -> f64, count: u64| {
        (count > 0).then(|| own().map(total_ns).sum::<f64>() / count as f64 / 1e6)
    };
    let mut latencies = no_latencies();
    for of_thread in own().filter_map(|step| step.latencies.as_ref()) {
        latencies += of_thread;
    }
    let quantile = |q: f64| (!latencies.is_empty()).then(|| latencies.value_at_quantile(q) as f64 / 1e6);
    LoadStep {
        due: sum(|counts| counts.due),
        in_time: sum(|counts| counts.in_time),
        refused: sum(|counts| counts.refused),
        timed_out: sum(|counts| counts.timed_out),
        given_up: sum(|counts| counts.given_up),
        unsent: sum(|counts| counts.unsent),
        p50_ms: quantile(0.5),
        p90_ms: quantile(0.9),
        p99_ms: quantile(0.99),
        service_ms: mean_ms(|step| step.service_ns, latencies.len()),
        refused_ms: mean_ms(|step| step.refused_ns, sum(|counts| counts.refused)),
        completed: sum(|counts| counts.completed),
        finished: sum(|counts| counts.finished),
        retries: sum(|counts| counts.retries),
        retried_successes: sum(|counts| counts.retried_successes),
    }
}
