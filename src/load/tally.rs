//! Window accounting. Each load thread owns a tally, and they are merged after the join.

use super::arrivals::Due;
use super::client::{Attempt, CallError};
use super::spec::{OperationSpec, Spec};
use super::steps::{self, Steps};
use super::streams::{self, StreamEvent, StreamTally};
use crate::record::{
    BLOCKS, Cause, ErrorCause, Generator, Histogram, Invariant, Objective, OperationRecord, Recorder, Spread, Trial,
    TrialCounts, TrialResources, TrialTimes, Worker,
};
use indexmap::IndexMap;
use std::ops::Range;
use std::time::Duration;

/// A server that invents a new error for every call must not grow the report without bound.
const MOST_CAUSES: usize = 64;

#[derive(Default)]
pub(super) struct Tally {
    pub window: Range<u64>,
    pub longest_stall: u64,
    pub connections: u32,
    pub reconnects: u64,
    pub given_up: u64,
    operations: Vec<OperationTally>,
    /// This thread's workers, by number.
    workers: Vec<(u32, Worker)>,
    open_loop: Option<OpenLoop>,
    causes: IndexMap<(usize, Cause), Repeated>,
    retry_causes: IndexMap<(usize, Cause), Repeated>,
    broken: IndexMap<(usize, Invariant), Repeated>,
    finished: u64,
    renewals: u64,
    warmup_errors: u64,
    pub last_end: u64,
}

#[derive(Default)]
struct OperationTally {
    completed: u64,
    errors: u64,
    succeeded_total: u64,
    nil_replies: u64,
    retries: u64,
    retried_successes: u64,
    unknown: u64,
    unsent: u64,
    blocks: [Recorder; BLOCKS],
    steps: Vec<Recorder>,
    objective: Objective,
    /// Made at the first message, since only a gRPC server may know which of its methods stream.
    stream: Option<Box<StreamTally>>,
}

#[derive(Default)]
struct OpenLoop {
    due: u64,
    lateness: Recorder,
    waiting: Recorder,
    service: Recorder,
    steps: Option<Steps>,
}

/// Something that happened `count` times, and the first one's details.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Repeated {
    pub count: u64,
    pub first: String,
}

/// What the load did, for the trial to verify and complete.
#[derive(Debug, Default)]
pub(crate) struct Measured {
    pub trial: Trial,
    /// From the gate to the end of the drain.
    pub length: Duration,
    /// Operations that were still under way at the deadline.
    pub given_up: u64,
    /// What stopped a load that is counted in steps.
    pub cut_short: Option<crate::Error>,
    /// Failed attempts that the server may have acted on, reads too, by operation.
    pub unknown: IndexMap<String, u64>,
    /// Replies that broke an invariant in any phase, by operation and invariant.
    pub broken: IndexMap<(String, Invariant), Repeated>,
}

fn note<K: std::hash::Hash + Eq>(seen: &mut IndexMap<K, Repeated>, key: K, count: u64, details: &str) {
    seen.entry(key).or_insert_with(|| Repeated { count: 0, first: details.to_owned() }).count += count;
}

impl Tally {
    /// Made before the gate, since it allocates, and so before its window is known.
    pub fn new(spec: &Spec, workers: impl Iterator<Item = u32>) -> Self {
        let blank = |operation: &OperationSpec| OperationTally {
            steps: vec![Recorder::default(); operation.steps.len()],
            objective: operation.objective,
            ..OperationTally::default()
        };
        Self {
            operations: spec.operations.iter().map(blank).collect(),
            workers: workers.map(|number| (number, Worker::default())).collect(),
            open_loop: spec.rate.map(|_| OpenLoop { steps: Steps::new(spec), ..OpenLoop::default() }),
            ..Self::default()
        }
    }

    /// Counts one attempt of the worker at the position `worker`. In a closed loop it was due when it was `sent`.
    #[inline]
    pub fn record(&mut self, worker: usize, due: Due, sent: u64, attempt: &Attempt<'_>, stops_worker: bool) {
        // A flow that thinks past the window ends under a fading load. Only its errors count.
        let is_late = attempt.unmeasured > 0 && due.time >= self.window.end && attempt.error.is_none();
        let is_sample = attempt.end >= self.window.start && !is_late;
        self.renewals += u64::from(attempt.renewed);
        if attempt.is_repeated {
            self.operations[due.operation].unknown += 1;
        }
        if !attempt.failed_tries.is_empty() {
            self.record_failed_tries(due.operation, attempt, is_sample);
        }
        let ended_in_window = self.window.contains(&attempt.end);
        self.finished += u64::from(ended_in_window);
        self.last_end = self.last_end.max(attempt.end);
        if is_sample {
            self.sample(due, attempt.end);
            for (recorder, &length) in self.operations[due.operation].steps.iter_mut().zip(attempt.step_lengths) {
                recorder.record(length);
            }
            if let Some(open_loop) = &mut self.open_loop {
                open_loop.lateness.record(sent.saturating_sub(due.time + due.waited));
                open_loop.service.record(attempt.end - sent);
                if let Some(steps) = &mut open_loop.steps {
                    steps.record(&self.window, due, sent, attempt);
                }
            }
        }
        match &attempt.error {
            Some(error) => self.record_error(worker, due.operation, error, is_sample, stops_worker),
            None => {
                let operation = &mut self.operations[due.operation];
                operation.succeeded_total += 1;
                operation.nil_replies += u64::from(attempt.is_nil);
                operation.completed += u64::from(ended_in_window);
                self.workers[worker].1.completed += u64::from(ended_in_window);
            }
        }
    }

    #[cold]
    fn record_failed_tries(&mut self, operation: usize, attempt: &Attempt<'_>, is_sample: bool) {
        let counts = &mut self.operations[operation];
        counts.retried_successes += u64::from(is_sample && attempt.error.is_none());
        for error in attempt.failed_tries {
            counts.unknown += u64::from(error.may_have_acted);
            if is_sample {
                counts.retries += 1;
                note(&mut self.retry_causes, (operation, error.cause.clone()), 1, &error.details);
            }
        }
    }

    pub fn record_retry_sent(&mut self, operation: usize, at: u64) {
        if let Some(OpenLoop { steps: Some(steps), .. }) = &mut self.open_loop {
            steps.record_retry(&self.window, operation, at);
        }
    }

    /// `late` is how long after its due time the operation was sent.
    pub fn record_stream(&mut self, (operation, late): (usize, u64), event: StreamEvent, at: u64) {
        let OperationTally { stream, objective, .. } = &mut self.operations[operation];
        stream.get_or_insert_default().record(event, at, late, &self.window, *objective);
    }

    /// Counts an operation that was never sent. Sending ended at `end`, which a halt makes early.
    pub fn record_unsent(&mut self, due: Due, end: u64) {
        if due.time < end && end > self.window.start {
            self.operations[due.operation].unsent += 1;
            if let Some(stream) = &mut self.operations[due.operation].stream {
                stream.first_message.record(end - due.time);
            }
            self.sample(due, end);
            if let Some(OpenLoop { steps: Some(steps), .. }) = &mut self.open_loop {
                steps.record_unsent(&self.window, due);
            }
        } else if let Some(open_loop) = &mut self.open_loop {
            open_loop.due += u64::from(self.window.contains(&due.time));
        }
    }

    #[inline]
    fn sample(&mut self, due: Due, end: u64) {
        let into_window = due.time.saturating_sub(self.window.start);
        let block = (into_window * BLOCKS as u64 / (self.window.end - self.window.start)) as usize;
        self.operations[due.operation].blocks[block.min(BLOCKS - 1)].record(end - due.time);
        if let Some(open_loop) = &mut self.open_loop {
            open_loop.due += u64::from(self.window.contains(&due.time));
            open_loop.waiting.record(due.waited);
        }
    }

    #[cold]
    fn record_error(
        &mut self,
        worker: usize,
        operation: usize,
        error: &CallError,
        is_sample: bool,
        stops_worker: bool,
    ) {
        let (counts, worker) = (&mut self.operations[operation], &mut self.workers[worker].1);
        counts.unknown += u64::from(error.may_have_acted);
        counts.errors += u64::from(is_sample);
        self.warmup_errors += u64::from(!is_sample);
        worker.stopped = stops_worker;
        if is_sample || stops_worker {
            worker.errors += 1;
            let mut key = (operation, error.cause.clone());
            if self.causes.len() >= MOST_CAUSES && !self.causes.contains_key(&key) {
                key.1 = Cause::Other("other".into());
            }
            note(&mut self.causes, key, 1, &error.details);
        }
        if let Some(invariant) = error.breaks {
            note(&mut self.broken, (operation, invariant), 1, &error.details);
        }
    }
}

fn merged_causes<'a>(
    spec: &Spec,
    threads: impl Iterator<Item = &'a IndexMap<(usize, Cause), Repeated>>,
) -> Vec<ErrorCause> {
    let mut causes = IndexMap::new();
    for (key, seen) in threads.flatten() {
        note(&mut causes, key, seen.count, &seen.first);
    }
    let named = causes.into_iter().map(|((operation, cause), seen)| ErrorCause {
        operation: spec.operations[*operation].name.clone(),
        cause: cause.to_string(),
        count: seen.count,
        example: seen.first,
    });
    named.collect()
}

pub(super) fn merge(spec: &Spec, tallies: &[Tally]) -> Measured {
    let total = |count: &dyn Fn(&Tally) -> u64| tallies.iter().map(count).sum::<u64>();
    let merged = |recorder: &dyn Fn(&Tally) -> Option<&Recorder>| {
        let snapshots: Option<Vec<Histogram>> =
            tallies.iter().map(|tally| recorder(tally).map(Recorder::snapshot)).collect();
        snapshots.map(|snapshots| Histogram::merged(&snapshots))
    };
    let (mut operations, mut unknown) = (IndexMap::new(), IndexMap::new());
    for (position, operation) in spec.operations.iter().enumerate() {
        let sum = |count: fn(&OperationTally) -> u64| total(&|tally| count(&tally.operations[position]));
        let blocks: Vec<Histogram> =
            (0..BLOCKS).filter_map(|block| merged(&|tally| Some(&tally.operations[position].blocks[block]))).collect();
        let steps = operation.steps.iter().enumerate();
        let latency = Histogram::merged(&blocks);
        let record = OperationRecord {
            samples: latency.count(),
            completed: sum(|counts| counts.completed),
            errors: sum(|counts| counts.errors),
            succeeded_total: sum(|counts| counts.succeeded_total),
            ambiguous: if operation.writes { sum(|counts| counts.unknown) } else { 0 },
            unsent: sum(|counts| counts.unsent),
            steps: steps
                .filter_map(|(step, name)| {
                    Some((name.clone(), merged(&|tally| tally.operations[position].steps.get(step))?))
                })
                .collect(),
            latency,
            blocks,
            stream: streams::merge(&Vec::from_iter(
                tallies.iter().filter_map(|tally| tally.operations[position].stream.as_deref()),
            )),
            nil_replies: sum(|counts| counts.nil_replies),
            retries: sum(|counts| counts.retries),
            retried_successes: sum(|counts| counts.retried_successes),
        };
        operations.insert(operation.name.clone(), record);
        unknown.insert(operation.name.clone(), sum(|counts| counts.unknown));
    }
    let mut broken = IndexMap::new();
    let name = |operation: &usize| spec.operations[*operation].name.clone();
    for tally in tallies {
        for ((operation, invariant), seen) in &tally.broken {
            note(&mut broken, (name(operation), *invariant), seen.count, &seen.first);
        }
    }
    let mut workers: Vec<_> = tallies.iter().flat_map(|tally| &tally.workers).collect();
    workers.sort_by_key(|(number, _)| number);
    let over_operations = |count: fn(&OperationRecord) -> u64| operations.values().map(count).sum();
    let longest_ms = |length: fn(&Tally) -> u64| tallies.iter().map(length).max().unwrap_or(0) as f64 / 1e6;
    let lateness = merged(&|tally| Some(&tally.open_loop.as_ref()?.lateness));
    let window = tallies.iter().map(|tally| tally.window.end.saturating_sub(tally.window.start)).min().unwrap_or(0);
    let steps: Vec<&Steps> = tallies.iter().filter_map(|tally| tally.open_loop.as_ref()?.steps.as_ref()).collect();
    let trial = Trial {
        times: TrialTimes {
            window_ms: spec.window.min(Duration::from_nanos(window)).as_secs_f64() * 1e3,
            drain_ms: longest_ms(|tally| tally.last_end.saturating_sub(tally.window.end)),
            ..TrialTimes::default()
        },
        timeline: steps::merge(spec, &steps, window),
        counts: TrialCounts {
            samples: over_operations(|record| record.samples),
            completed: over_operations(|record| record.completed),
            errors: over_operations(|record| record.errors),
            succeeded_total: over_operations(|record| record.succeeded_total),
            ambiguous: over_operations(|record| record.ambiguous),
            unsent: over_operations(|record| record.unsent),
            finished: total(&|tally| tally.finished),
            warmup_errors: total(&|tally| tally.warmup_errors),
            renewals: total(&|tally| tally.renewals),
            reconnects: total(&|tally| tally.reconnects),
            connections: Some(tallies.iter().map(|tally| tally.connections).sum()),
            due: tallies.iter().map(|tally| Some(tally.open_loop.as_ref()?.due)).sum(),
            service: merged(&|tally| Some(&tally.open_loop.as_ref()?.service)),
            connection_wait: merged(&|tally| Some(&tally.open_loop.as_ref()?.waiting)),
            error_causes: merged_causes(spec, tallies.iter().map(|tally| &tally.causes)),
            retries: over_operations(|record| record.retries),
            retried_successes: over_operations(|record| record.retried_successes),
            retry_causes: merged_causes(spec, tallies.iter().map(|tally| &tally.retry_causes)),
        },
        workers: workers.into_iter().map(|(_, worker)| *worker).collect(),
        resources: TrialResources {
            generator: Generator {
                threads: tallies.len() as u32,
                longest_stall_ms: longest_ms(|tally| tally.longest_stall),
                lateness_ms: lateness.as_ref().and_then(Spread::of),
                lateness,
                ..Generator::default()
            },
            ..TrialResources::default()
        },
        operations,
        ..Trial::default()
    };
    Measured { trial, given_up: total(&|tally| tally.given_up), unknown, broken, ..Measured::default() }
}
