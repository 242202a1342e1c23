//! An open loop's window in steps. Each load thread counts its own, and they are merged after the join.

use super::arrivals::Due;
use super::client::Attempt;
use super::spec::Spec;
use crate::record::{Cause, LoadStep, TimeMeasure, Timeline};
use std::ops::Range;

/// Coarse, since there is one for each step: it takes 5 KiB, and rounds up by at most a sixteenth.
type Latencies = hdrhistogram::Histogram<u64>;
const HOUR: u64 = 3_600_000_000_000;

#[derive(Clone)]
struct StepTally {
    counts: LoadStep,
    latencies: Latencies,
    service_ns: f64,
}

pub(super) struct Steps {
    length: u64,
    /// By operation.
    objectives: Vec<u64>,
    all: Vec<StepTally>,
}

impl Steps {
    pub fn new(spec: &Spec) -> Option<Self> {
        let length = spec.step?.as_nanos();
        let latencies = Latencies::new_with_bounds(1, HOUR, 1).expect("the bounds are constants");
        let blank = StepTally { counts: LoadStep::default(), latencies, service_ns: 0.0 };
        let objectives = spec
            .operations
            .iter()
            .map(|of| of.objective.loosest_ms(TimeMeasure::Latency).map_or(u64::MAX, |ms| (ms * 1e6) as u64));
        Some(Self {
            length: length as u64,
            objectives: objectives.collect(),
            all: vec![blank; spec.window.as_nanos().div_ceil(length) as usize],
        })
    }

    fn at(&mut self, window: &Range<u64>, time: u64) -> Option<&mut StepTally> {
        self.all.get_mut((time.checked_sub(window.start)? / self.length) as usize)
    }

    pub fn record(&mut self, window: &Range<u64>, due: Due, sent: u64, attempt: &Attempt<'_>) {
        if let Some(step) = self.at(window, attempt.end) {
            step.counts.finished += 1;
            step.counts.completed += u64::from(attempt.error.is_none());
        }
        let (latency, objective) = (attempt.end - due.time, self.objectives[due.operation]);
        let Some(StepTally { counts, latencies, service_ns }) = self.at(window, due.time) else { return };
        counts.due += 1;
        match attempt.error.as_ref().map(|error| &error.cause) {
            None => {
                counts.in_time += u64::from(latency <= objective);
                latencies.saturating_record(latency);
                *service_ns += (attempt.end - sent) as f64;
            }
            Some(Cause::GivenUp) => counts.given_up += 1,
            Some(Cause::Timeout | Cause::Deadline) => counts.timed_out += 1,
            Some(_) => counts.refused += 1,
        }
    }

    pub fn record_unsent(&mut self, window: &Range<u64>, due: Due) {
        if let Some(StepTally { counts, .. }) = self.at(window, due.time) {
            (counts.due, counts.unsent) = (counts.due + 1, counts.unsent + 1);
        }
    }
}

/// The steps that were over `length` into the window.
pub(super) fn merge(spec: &Spec, threads: &[&Steps], length: u64) -> Option<Timeline> {
    let first = threads.first()?;
    let step = |at: usize| {
        let own = || threads.iter().map(move |thread| &thread.all[at]);
        let sum = |count: fn(&LoadStep) -> u64| own().map(|step| count(&step.counts)).sum();
        let mut latencies = Latencies::new_from(&first.all[at].latencies);
        for step in own() {
            latencies += &step.latencies;
        }
        let quantile = |q: f64| (!latencies.is_empty()).then(|| latencies.value_at_quantile(q) as f64 / 1e6);
        let service_ms = own().map(|step| step.service_ns).sum::<f64>() / latencies.len() as f64 / 1e6;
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
            service_ms: service_ms.is_finite().then_some(service_ms),
            completed: sum(|counts| counts.completed),
            finished: sum(|counts| counts.finished),
        }
    };
    let steps = (0..first.all.len().min((length / first.length) as usize)).map(step).collect();
    Some(Timeline {
        step_ms: first.length as f64 / 1e6,
        peak: spec.burst.map(|burst| burst.rate),
        steps,
        ..Timeline::default()
    })
}
