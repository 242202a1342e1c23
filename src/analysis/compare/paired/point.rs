//! The pairs of one point, and their ratios.

use super::errors::{Pair, failed_share};
use crate::analysis::capacity::assessment::error_rate;
use crate::analysis::levels::level;
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::stats::interval::BUCKET_WIDTH;
use crate::analysis::stats::pool::{PointContext, Pool};
use crate::analysis::{Change, Life, Metric, ratio};
use crate::humanize::counted;
use crate::record::{BLOCKS, Config, Level, Pairing, Purpose, Trial};
use std::collections::HashMap;

/// An operation with fewer samples in a trial has no figure of its own there.
const FEWEST_SAMPLES: u64 = 5;
/// A runtime that spends more than this share of its CPU time on compiling is not yet running its final code.
const STILL_COMPILING: f64 = 0.1;
/// HotSpot optimises a method at its 5,000th call, and may be quiet until then. A slow server gets a minute.
pub(crate) const OPERATIONS_TO_WARM: f64 = 5_000.0;
pub(crate) const LONGEST_WAIT_FOR_THEM_MS: f64 = 60_000.0;

pub(crate) struct PairedPoint<'a> {
    pub context: PointContext<'a>,
    pub(crate) pairs: Vec<Pair<'a>>,
    pub(crate) long_pairs: Vec<Pair<'a>>,
    /// Those of the short and of the long pairs that can be compared.
    fair: [Vec<[&'a Trial; 2]>; 2],
    /// The candidate does not pass until both sides have had a long life here.
    pub needs_long_life: bool,
}

/// What is compared: a metric of the whole workload, or the latency of one of its operations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Figure<'a> {
    pub metric: Metric,
    pub operation: Option<&'a str>,
    pub life: Life,
}

/// Every point that either side ran. The trials are the base's, and then the candidate's.
pub(crate) fn paired_points<'a>(config: &'a Config, cores: u32, trials: &[Vec<&'a Trial>; 2]) -> Vec<PairedPoint<'a>> {
    let mut points = Vec::new();
    for workload in config.workloads.keys() {
        let measured = trials.iter().flatten().filter(|trial| trial.purpose == Purpose::Measure);
        let mut values: Vec<Level> = measured.filter(|of| of.workload == *workload).map(|trial| trial.value).collect();
        values.sort_by(|a, b| a.0.total_cmp(&b.0));
        values.dedup();
        for &value in &values {
            let needs_long_life = values.last() == Some(&value) && config.gets_long_life(workload);
            points.push(PairedPoint { needs_long_life, ..PairedPoint::new(config, cores, (workload, value), trials) });
        }
    }
    points
}

/// How many points a verdict has to allow for. Pairs go to those that look worse, so the others count even if they got none.
pub(crate) fn eligible_points(config: &Config, points: &[PairedPoint<'_>]) -> usize {
    let Some(terms) = config.sampling() else { return points.len() };
    let mut count = 0;
    for (workload, weights) in &config.workloads {
        let planned = if terms.picks_load { weights.len().min(2) } else { config.values.len() };
        count += planned.max(points.iter().filter(|point| point.context.workload == workload.as_str()).count());
    }
    count
}

/// Both sides did the same work. Failures are quick, and would make the side that had them look fast.
fn is_fair(pair: &Pair<'_>) -> bool {
    let [base, candidate] = pair.each_ref().map(failed_share);
    let rates = pair.each_ref().map(|side| error_rate(side.trials[0]).unwrap_or(0.0));
    pair.iter().all(|side| side.trials[0].was_measured() && !is_cold(side.trials[0]))
        && pair.iter().any(|side| side.trials[0].counts.completed > 0)
        && base.max(candidate) < 0.5
        && (base - candidate).abs().max((rates[0] - rates[1]).abs()) <= 0.01
}

/// Whether the target runs on a JVM that had not finished warming up, and so ran other code than it will later.
pub(crate) fn is_cold(trial: &Trial) -> bool {
    let Some(compiling) = trial.resources.server.compiler_cpu_seconds else { return false };
    let before_the_window = trial.counts.succeeded_total.saturating_sub(trial.counts.completed) as f64;
    let was_exercised =
        before_the_window >= OPERATIONS_TO_WARM || trial.times.warmup_ms >= Some(LONGEST_WAIT_FOR_THEM_MS);
    !was_exercised || trial.resources.server.cpu_seconds.is_some_and(|all| compiling > STILL_COMPILING * all)
}

/// Bytes for each operation. It has to be both lasting and net, so neither one jump nor a collector's sawtooth counts.
pub(crate) fn memory_growth(trial: &Trial) -> Option<f64> {
    let floors = &trial.resources.memory_floors;
    let steps: Vec<f64> = floors.array_windows().map(|&[before, after]| after as f64 - before as f64).collect();
    let net = Estimate::untrimmed(steps.clone(), 0.0)?.centre;
    let lasting = Estimate::of(steps, 0.0)?.centre;
    ratio(net.min(lasting).max(0.0), trial.counts.completed as f64 / BLOCKS as f64)
}

impl Figure<'_> {
    pub fn whole(metric: Metric) -> Self {
        Self { metric, operation: None, life: Life::Short }
    }

    pub fn in_long_life(metric: Metric) -> Self {
        Self { metric, operation: None, life: Life::Long }
    }

    /// Turns the logarithm of a ratio into a loss, which is positive when the candidate is worse.
    pub fn sign(self) -> f64 {
        if self.metric == Metric::Throughput { -1.0 } else { 1.0 }
    }

    /// Services count with the server, since work can move between them.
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
            Metric::Throughput => ratio((trial.counts.completed as f64).max(0.5), trial.times.window_ms / 1e3),
            Metric::Cpu => ratio(
                trial.servers().map(|usage| usage.cpu_seconds).sum::<Option<f64>>()? * 1e3,
                trial.counts.completed as f64,
            ),
            Metric::Memory => trial.servers().map(|usage| Some(usage.peak_rss_bytes? as f64)).sum(),
            Metric::MemoryGrowth => return memory_growth(trial),
            other => other.quantile().and_then(quantile),
        };
        figure.filter(|figure| (1e-9..1e18).contains(figure))
    }

    /// Growth is often nothing, so it has no ratio and is compared by its difference.
    fn has_ratio(self) -> bool {
        self.metric != Metric::MemoryGrowth
    }

    /// The scale on which two sides are subtracted.
    fn scaled(self, trial: &Trial) -> Option<f64> {
        self.of(trial).map(|figure| if self.has_ratio() { figure.ln() } else { figure })
    }

    fn resolution(self) -> f64 {
        if self.metric.quantile().is_some() { BUCKET_WIDTH / 2.0 } else { 0.0 }
    }
}

impl<'a> PairedPoint<'a> {
    pub fn new(config: &'a Config, host_cores: u32, at: (&'a str, Level), trials: &[Vec<&'a Trial>; 2]) -> Self {
        let context = PointContext { config, workload: at.0, value: at.1, host_cores, lighter_service_ms: None };
        let paired = |life: Life| {
            let is_here = |trial: &&Trial| trial.purpose == life.purpose() && (&*trial.workload, trial.value) == at;
            let [base, candidate] = trials.each_ref().map(|side| side.iter().copied().filter(is_here));
            let partners: HashMap<u32, &Trial> = candidate.map(|trial| (trial.repeat, trial)).collect();
            let pair = |trial: &'a Trial| {
                Some([trial, *partners.get(&trial.repeat)?].map(|trial| Pool::new(context, vec![trial])))
            };
            base.filter_map(pair).collect()
        };
        let [pairs, long_pairs]: [Vec<Pair<'a>>; 2] = [Life::Short, Life::Long].map(paired);
        let fair = [&pairs, &long_pairs].map(|all| {
            all.iter().filter(|pair| is_fair(pair)).map(|pair| pair.each_ref().map(|side| side.trials[0])).collect()
        });
        Self { context, pairs, long_pairs, fair, needs_long_life: false }
    }

    pub(crate) fn pairs_of(&self, life: Life) -> &[Pair<'a>] {
        if life == Life::Long { &self.long_pairs } else { &self.pairs }
    }

    pub fn pair_count(&self, life: Life) -> usize {
        self.pairs_of(life).len()
    }

    pub fn place(&self) -> String {
        format!("{} at {}", self.context.workload, level(&self.context.config.parameter, self.context.value))
    }

    pub fn name_of(&self, figure: Figure<'_>) -> String {
        let operation = figure.operation.map(|name| format!("{name} in ")).unwrap_or_default();
        format!("{} of {operation}{}", figure.metric.name(), self.place())
    }

    pub(crate) fn count(&self, holds: impl Fn(&Pair<'_>) -> bool) -> usize {
        self.pairs.iter().filter(|pair| holds(pair)).count()
    }

    pub(crate) fn in_pairs(&self, count: usize) -> String {
        format!("in {count} of {}", counted(self.pairs.len() as u64, "pair"))
    }

    pub(crate) fn pairing(&self) -> Pairing {
        self.pairs.first().map_or(Pairing::Trials, |[base, _]| base.trials[0].pair.pairing)
    }

    pub(crate) fn fair_pairs(&self, life: Life) -> impl Iterator<Item = [&'a Trial; 2]> {
        self.fair[usize::from(life == Life::Long)].iter().copied()
    }

    fn scaled(&self, figure: Figure<'_>) -> Vec<[f64; 2]> {
        self.fair_pairs(figure.life).filter_map(|[a, b]| Some([figure.scaled(a)?, figure.scaled(b)?])).collect()
    }

    /// For each pair, the logarithm of the factor by which the candidate is worse.
    pub(crate) fn losses(&self, figure: Figure<'_>) -> Vec<f64> {
        self.scaled(figure).into_iter().map(|[base, candidate]| figure.sign() * (candidate - base)).collect()
    }

    /// The loss of a typical pair, which a few disturbed ones do not move.
    pub fn loss(&self, figure: Figure<'_>) -> Option<Estimate> {
        match figure.life {
            Life::Short => Estimate::of(self.losses(figure), figure.resolution()),
            Life::Long => Estimate::of_few(&self.losses(figure), self.spread_of_long_lives(figure.metric)),
        }
    }

    /// The mean loss of all pairs, which shows a slowdown that strikes only a few.
    pub(crate) fn mean_loss(&self, figure: Figure<'_>) -> Option<Estimate> {
        Estimate::untrimmed(self.losses(figure), figure.resolution())
    }

    /// Of the base, which is side 0, or of the candidate.
    pub(crate) fn typical_figure(&self, figure: Figure<'_>, side: usize) -> Option<f64> {
        let centre = Estimate::of(self.scaled(figure).iter().map(|pair| pair[side]).collect(), 0.0)?.centre;
        Some(if figure.has_ratio() { centre.exp() } else { centre })
    }

    pub fn change(&self, figure: Figure<'_>, confidence: f64) -> Change {
        self.change_by(self.loss(figure), figure, confidence)
    }

    pub(crate) fn change_by(&self, loss: Option<Estimate>, figure: Figure<'_>, confidence: f64) -> Change {
        let figures = Change {
            workload: self.context.workload.to_owned(),
            value: Some(self.context.value),
            operation: figure.operation.map(str::to_owned),
            metric: figure.metric,
            life: figure.life,
            base: self.typical_figure(figure, 0),
            candidate: self.typical_figure(figure, 1),
            ..Change::default()
        };
        figures.with_loss(loss, figure, confidence)
    }
}

impl Change {
    /// The same two figures, with the change that an estimate gives.
    pub(crate) fn with_loss(&self, loss: Option<Estimate>, figure: Figure<'_>, confidence: f64) -> Self {
        let pairs = Some(loss.map_or(0, |loss| loss.count as u32));
        let mut change = Self { confidence: Some(confidence), pairs, ..self.clone() };
        let interval = loss.and_then(|loss| loss.interval(confidence));
        if figure.has_ratio() {
            let as_ratio = |loss: f64| (figure.sign() * loss).exp();
            let interval = interval.map(|bounds| bounds.map(as_ratio)).filter(|[a, b]| a.is_finite() && b.is_finite());
            change.ratio = loss.map(|loss| as_ratio(loss.centre));
            change.interval = interval.map(|[a, b]| [a.min(b), a.max(b)]);
        } else {
            (change.difference, change.difference_interval) = (loss.map(|loss| loss.centre), interval);
        }
        change
    }
}
