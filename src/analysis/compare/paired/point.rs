//! The pairs of one point, and their ratios.

use super::errors::{Pair, failed_share};
use crate::analysis::capacity::assessment::error_rate;
use crate::analysis::levels::level;
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::stats::interval::BUCKET_WIDTH;
use crate::analysis::stats::pool::{PointContext, Pool};
use crate::analysis::{Change, Metric, ratio};
use crate::humanize::counted;
use crate::record::{Config, Level, Pairing, Purpose, ServerUsage, Trial};
use std::collections::HashMap;

/// An operation with fewer samples in a trial has no figure of its own there.
const FEWEST_SAMPLES: u64 = 5;

pub(crate) struct PairedPoint<'a> {
    pub context: PointContext<'a>,
    pub(super) pairs: Vec<Pair<'a>>,
}

/// What is compared: a metric of the whole workload, or the latency of one of its operations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Figure<'a> {
    pub metric: Metric,
    pub operation: Option<&'a str>,
}

/// Every point that either side ran. The trials are the base's, and then the candidate's.
pub(crate) fn paired_points<'a>(config: &'a Config, cores: u32, trials: &[Vec<&'a Trial>; 2]) -> Vec<PairedPoint<'a>> {
    let of_workload = |workload: &'a String| {
        let measured = trials.iter().flatten().filter(|trial| trial.purpose == Purpose::Measure);
        let mut values: Vec<Level> = measured.filter(|of| of.workload == *workload).map(|trial| trial.value).collect();
        values.sort_by(|a, b| a.0.total_cmp(&b.0));
        values.dedup();
        values.into_iter().map(move |value| PairedPoint::new(config, cores, (workload, value), trials))
    };
    config.workloads.keys().flat_map(of_workload).collect()
}

/// Both sides did the same work. Failures are quick, and would make the side that had them look fast.
fn is_fair(pair: &Pair<'_>) -> bool {
    let [base, candidate] = pair.each_ref().map(failed_share);
    let rates = pair.each_ref().map(|side| error_rate(side.trials[0]).unwrap_or(0.0));
    pair.iter().all(|side| side.trials[0].was_measured())
        && base.max(candidate) < 0.5
        && (base - candidate).abs().max((rates[0] - rates[1]).abs()) <= 0.01
}

/// Services count with the server, since work can move between them.
pub(super) fn servers(trial: &Trial) -> impl Iterator<Item = &ServerUsage> {
    std::iter::once(&trial.server).chain(trial.services.values())
}

impl Figure<'_> {
    pub fn whole(metric: Metric) -> Self {
        Self { metric, operation: None }
    }

    /// Turns the logarithm of a ratio into a loss, which is positive when the candidate is worse.
    pub fn sign(self) -> f64 {
        if self.metric == Metric::Throughput { -1.0 } else { 1.0 }
    }

    pub fn of(self, trial: &Trial) -> Option<f64> {
        let quantile = |(measure, q)| match self.operation {
            Some(name) => trial
                .operations
                .get(name)
                .filter(|record| record.samples >= FEWEST_SAMPLES)?
                .histogram(measure)?
                .quantile_ms(q),
            None => trial.histogram(measure).quantile_ms(q),
        };
        let figure = match self.metric {
            // Half an operation gives a side that completed nothing a ratio, and a bad one.
            Metric::Throughput => ratio((trial.completed as f64).max(0.5), trial.window_ms / 1e3),
            Metric::Cpu => {
                ratio(servers(trial).map(|usage| usage.cpu_seconds).sum::<Option<f64>>()? * 1e3, trial.completed as f64)
            }
            Metric::Memory => servers(trial).map(|usage| Some(usage.peak_rss_bytes? as f64)).sum(),
            other => other.quantile().and_then(quantile),
        };
        figure.filter(|figure| (1e-9..1e18).contains(figure))
    }
}

impl<'a> PairedPoint<'a> {
    pub fn new(config: &'a Config, host_cores: u32, at: (&'a str, Level), trials: &[Vec<&'a Trial>; 2]) -> Self {
        let context = PointContext { config, workload: at.0, value: at.1, host_cores, lighter_service_ms: None };
        let is_here = |trial: &&Trial| trial.is_measurement_at(at.0, at.1);
        let [base, candidate] = trials.each_ref().map(|side| side.iter().copied().filter(is_here));
        let partners: HashMap<u32, &Trial> = candidate.map(|trial| (trial.repeat, trial)).collect();
        let pair = |trial: &'a Trial| {
            Some([trial, *partners.get(&trial.repeat)?].map(|trial| Pool::new(context, vec![trial])))
        };
        Self { context, pairs: base.filter_map(pair).collect() }
    }

    pub fn pair_count(&self) -> usize {
        self.pairs.len()
    }

    pub fn place(&self) -> String {
        format!("{} at {}", self.context.workload, level(&self.context.config.parameter, self.context.value))
    }

    pub fn name_of(&self, figure: Figure<'_>) -> String {
        let operation = figure.operation.map(|name| format!("{name} in ")).unwrap_or_default();
        format!("{} of {operation}{}", figure.metric.name(), self.place())
    }

    pub(super) fn count(&self, holds: impl Fn(&Pair<'_>) -> bool) -> usize {
        self.pairs.iter().filter(|pair| holds(pair)).count()
    }

    pub(super) fn in_pairs(&self, count: usize) -> String {
        format!("in {count} of {}", counted(self.pairs.len() as u64, "pair"))
    }

    pub(super) fn pairing(&self) -> Pairing {
        self.pairs.first().map_or(Pairing::Trials, |[base, _]| base.trials[0].pairing)
    }

    /// The latency of each operation of a mix. CPU and memory cannot be told apart by operation.
    pub fn operations(&self, deciding: Metric) -> Vec<Figure<'a>> {
        let PointContext { config, workload, value, .. } = self.context;
        let weights = config.weights_at(workload, value);
        let is_wanted =
            weights.len() > 1 && !matches!(deciding, Metric::Cpu | Metric::Memory) && !deciding.is_of_streams();
        let metric = if deciding == Metric::P99 { deciding } else { Metric::P50 };
        let names = config.operations.keys().filter(|name| is_wanted && weights.contains_key(*name));
        names.map(|name| Figure { metric, operation: Some(name) }).collect()
    }

    fn logarithms(&self, figure: Figure<'_>) -> Vec<[f64; 2]> {
        let did_something = |pair: &&Pair<'_>| pair.iter().any(|side| side.trials[0].completed > 0);
        let fair = self.pairs.iter().filter(|pair| is_fair(pair)).filter(did_something);
        fair.filter_map(|[a, b]| Some([figure.of(a.trials[0])?.ln(), figure.of(b.trials[0])?.ln()])).collect()
    }

    /// The logarithm of the factor by which the candidate is worse.
    pub fn loss(&self, figure: Figure<'_>) -> Option<Estimate> {
        let resolution = if figure.metric.quantile().is_some() { BUCKET_WIDTH / 2.0 } else { 0.0 };
        let losses = self.logarithms(figure).into_iter().map(|[base, candidate]| figure.sign() * (candidate - base));
        Estimate::of(losses.collect(), resolution)
    }

    pub fn change(&self, figure: Figure<'_>, confidence: f64) -> Change {
        let (logs, loss) = (self.logarithms(figure), self.loss(figure));
        let typical = |side: usize| Some(Estimate::of(logs.iter().map(|pair| pair[side]).collect(), 0.0)?.centre.exp());
        let as_ratio = |loss: f64| (figure.sign() * loss).exp();
        let interval = loss.and_then(|loss| loss.interval(confidence)).map(|bounds| bounds.map(as_ratio));
        let interval = interval.filter(|bounds| bounds.iter().all(|bound| bound.is_finite()));
        Change {
            workload: self.context.workload.to_owned(),
            value: Some(self.context.value),
            operation: figure.operation.map(str::to_owned),
            metric: figure.metric,
            base: typical(0),
            candidate: typical(1),
            ratio: loss.map(|loss| as_ratio(loss.centre)),
            interval: interval.map(|[a, b]| [a.min(b), a.max(b)]),
            confidence: Some(confidence),
            pairs: Some(logs.len() as u32),
            ..Change::default()
        }
    }
}
