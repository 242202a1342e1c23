//! What a few long lives show that many short ones cannot: pauses, leaks, and code that slows once it is warm.
//!
//! Both sides get the same steady rate. A pause then delays all that arrives during it, as it would for users, and
//! both do the same number of operations. There is time for so few such pairs that only large changes count.

use super::criteria::Criteria;
use super::errors;
use super::judgement::Judgement;
use super::looks::{LONG_PAIRS, LOOKS, for_long_lives};
use super::point::{Figure, PairedPoint, is_cold, memory_growth};
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::stats::pool::held_rate;
use crate::analysis::{Change, Life, Metric, Verdict, ratio};
use crate::humanize::{counted, length, list, significant};
use crate::record::Trial;

/// The steady rate, as a share of what the slower side takes, and the share of the machine that both may use.
const OF_THE_LIMIT: f64 = 0.3;
const OF_THE_MACHINE: f64 = 0.55;
/// The smallest changes that count, as shares. Those of latency also have to be so many milliseconds.
const OF_CPU: f64 = 0.15;
const OF_MEMORY: f64 = 0.2;
const OF_A_MEDIAN: (f64, f64) = (0.3, 0.5);
const OF_A_TAIL: (f64, f64) = (1.5, 10.0);
/// Growth counts if it adds so many bytes in one window, and is so much more than the base's own. It also has to add
/// such a share of the base's memory, unless it is so large for each operation.
const GROWTH_BYTES: f64 = 3.0 * 1024.0 * 1024.0;
const GROWTH_OF_MEMORY: f64 = 0.05;
pub(crate) const LARGE_GROWTH: f64 = 4.0 * 1024.0;
const GROWTH_OF_GROWTH: f64 = 0.25;
/// Two long lives of one build are taken to differ by this share of the change that counts, until more are seen.
const SPREAD: f64 = 1.0 / 3.0;
/// A peak that is this much higher in the short pairs may be the start of a leak.
const MORE_MEMORY: f64 = 0.02;

pub(crate) struct LongLives {
    pub judgement: Judgement,
    pub changes: Vec<Change>,
    /// Another long pair could settle something.
    pub is_open: bool,
}

impl LongLives {
    /// Whether another pair could tell if the memory goes on growing.
    pub fn may_show_a_leak(&self) -> bool {
        let growth = self.changes.iter().find(|change| change.metric == Metric::MemoryGrowth);
        self.is_open && growth.is_none_or(|growth| growth.verdict == Some(Verdict::Inconclusive))
    }
}

impl Criteria {
    fn metrics_of_long_lives(self, is_fresh: bool) -> Vec<Metric> {
        match self.metric {
            None if !is_fresh => vec![Metric::P99, Metric::P50],
            None => vec![Metric::P99, Metric::P50, Metric::Cpu, Metric::Memory, Metric::MemoryGrowth],
            // The rate is fixed, so lost throughput shows as latency.
            Some(Metric::Throughput) => vec![Metric::P99, Metric::P50],
            Some(Metric::Memory) => vec![Metric::Memory, Metric::MemoryGrowth],
            Some(metric) => vec![metric],
        }
    }
}

impl PairedPoint<'_> {
    /// The rate of the long lives, and its share of the base's throughput in the short ones. It goes by the first
    /// short pairs alone, so that all long lives have the same.
    pub fn steady_rate(&self) -> Option<(f64, f64)> {
        let first: Vec<_> = self.pairs.iter().take(LOOKS[0]).collect();
        let typical = |side: usize, of: &dyn Fn(&Trial) -> Option<f64>| {
            Some(Estimate::of(first.iter().filter_map(|pair| of(pair[side].trials[0])).collect(), 0.0)?.centre)
        };
        let [base, candidate] = [0, 1].map(|side| typical(side, &|trial| Some(trial.throughput())));
        let slower = base?.min(candidate?);
        let was_held = first.iter().copied().flatten().all(|side| held_rate(side.trials[0]) == Some(true));
        let cpu_seconds = |trial: &Trial| {
            let all =
                trial.servers().filter_map(|usage| usage.cpu_seconds).chain(trial.resources.generator.cpu_seconds);
            ratio(all.sum(), trial.counts.completed as f64)
        };
        let of_both = typical(0, &cpu_seconds).unwrap_or(0.0) + typical(1, &cpu_seconds).unwrap_or(0.0);
        let affordable = OF_THE_MACHINE * f64::from(self.context.host_cores.max(1)) / of_both;
        let rate = affordable.min(if was_held { slower } else { OF_THE_LIMIT * slower });
        (rate > 0.0).then(|| (rate, rate / slower))
    }

    /// Whether the short pairs leave open that a regression is a leak.
    pub fn may_leak(&self, criteria: Criteria) -> bool {
        let least = self.loss(Figure::whole(Metric::Memory)).and_then(|loss| loss.interval(0.9));
        criteria.metrics_of_long_lives(self.context.config.fresh_server).contains(&Metric::MemoryGrowth)
            && least.is_some_and(|[least, _]| least >= MORE_MEMORY)
    }

    /// The smallest loss that counts, on the scale of [`losses`](Self::losses). A noisy machine raises it.
    fn smallest_long_loss(&self, metric: Metric) -> f64 {
        let share = match (metric, metric.quantile()) {
            (Metric::MemoryGrowth, _) => return self.smallest_growth(),
            (_, Some((_, q))) if q > 0.5 => OF_A_TAIL.0,
            (_, Some(_)) => OF_A_MEDIAN.0,
            (Metric::Memory, _) => OF_MEMORY,
            _ => OF_CPU,
        };
        share.ln_1p().max(self.loss(Figure::whole(metric)).map_or(0.0, |short| 2.0 * short.spread()))
    }

    fn smallest_growth(&self) -> f64 {
        let of_base = |[base, _]: [&Trial; 2]| {
            let each = |bytes: f64| ratio(bytes, base.counts.completed as f64);
            let of_memory = each(GROWTH_OF_MEMORY * *base.resources.memory_floors.first()? as f64)?.min(LARGE_GROWTH);
            Some(each(GROWTH_BYTES)?.max(of_memory).max(GROWTH_OF_GROWTH * memory_growth(base)?))
        };
        self.fair_pairs(Life::Long).filter_map(of_base).fold(0.0, f64::max)
    }

    pub(crate) fn spread_of_long_lives(&self, metric: Metric) -> f64 {
        SPREAD * self.smallest_long_loss(metric)
    }

    fn rule_long_lives(&self, criteria: Criteria, metric: Metric, confidence: f64) -> Option<Change> {
        let figure = Figure::in_long_life(metric);
        let (loss, mut change) = (self.loss(figure)?, self.change(figure, confidence));
        let mut bar = self.smallest_long_loss(metric);
        if metric != Metric::MemoryGrowth {
            let least_ms = metric.quantile().map_or(0.0, |(_, q)| if q > 0.5 { OF_A_TAIL.1 } else { OF_A_MEDIAN.1 });
            let lower = change.base?.min(change.candidate?);
            bar = bar.max((least_ms / lower).ln_1p()).max(criteria.min_change.unwrap_or(0.0).ln_1p());
        }
        change.min_change = Some(if metric == Metric::MemoryGrowth { bar } else { bar.exp_m1() });
        let losses = self.losses(figure);
        let [least, most] = loss.interval(confidence)?;
        let is_repeated = |sign: f64| losses.len() >= LONG_PAIRS[0] && losses.iter().all(|loss| sign * loss >= bar);
        // Rare work may strike only some lives. One that stands alone is put down to noise after two clean ones.
        let struck = losses.iter().filter(|&&loss| loss >= bar).count();
        let is_suspected = loss.centre >= bar || struck > 1 || (struck == 1 && losses.len() < 3);
        change.verdict = Some(if is_repeated(1.0) && least > 0.0 {
            Verdict::Regression
        } else if is_repeated(-1.0) && most < 0.0 {
            Verdict::Improvement
        } else if is_suspected {
            Verdict::Inconclusive
        } else {
            Verdict::NoChange
        });
        if change.verdict == Some(Verdict::NoChange) {
            // Seeing no large change rests on no interval, and one from so few pairs says nothing.
            (change.interval, change.difference_interval, change.confidence) = (None, None, None);
        }
        Some(change)
    }

    pub fn judge_long_lives(&self, criteria: Criteria) -> LongLives {
        let config = self.context.config;
        let metrics = criteria.metrics_of_long_lives(config.fresh_server);
        let watched = config.workloads.keys().filter(|workload| config.gets_long_life(workload)).count();
        let confidence = for_long_lives(watched * metrics.len());
        let changes: Vec<Change> =
            metrics.iter().filter_map(|&metric| self.rule_long_lives(criteria, metric, confidence)).collect();
        let has_room = self.long_pairs.len() < LONG_PAIRS[1];
        let Some(place) = self.place_of_long_lives() else {
            let clause = format!(
                "the short pairs of {} showed no loss, but no time was left to watch both sides in a long life; raise \
                 --budget",
                self.context.workload
            );
            return LongLives { judgement: Judgement::new(Verdict::Inconclusive, clause), changes, is_open: true };
        };
        let said = |verdict, what: String, changes, is_open| LongLives {
            judgement: Judgement::new(verdict, format!("{place}, {what}")),
            changes,
            is_open,
        };
        if let Some(breakage) = self.breakage(Life::Long, confidence) {
            let mut failure = self.change(Figure::in_long_life(metrics[0]), confidence);
            (failure.verdict, failure.note) = (Some(Verdict::Regression), Some(breakage.clone()));
            return said(Verdict::Regression, breakage, vec![failure], false);
        }
        let verdict = Verdict::of_all(changes.iter().filter_map(|change| change.verdict));
        if verdict != Verdict::Regression {
            if let Some(errors) = errors::pointing_to(Verdict::Inconclusive, &self.long_pairs, confidence) {
                return said(Verdict::Inconclusive, errors, changes, has_room);
            }
            if changes.is_empty() {
                let was_cold = self.long_pairs.iter().flatten().any(|side| is_cold(side.trials[0]));
                let why = if was_cold { "the JVM was not yet warm; raise --warmup-secs" } else { "a side failed" };
                return said(Verdict::Inconclusive, why.into(), changes, false);
            }
        }
        let moves = list(changes.iter().filter(|change| change.verdict == Some(verdict)).filter_map(from_and_to));
        let pairs = counted(changes[0].pairs.unwrap_or(0).into(), "pair");
        match verdict {
            // Only throughput was asked about, and latency at a fixed rate does not give its size.
            Verdict::Regression if criteria.metric == Some(Metric::Throughput) => {
                let doubted = |change| Change { verdict: None, ..change };
                let what = format!("{moves} ({pairs}), which costs throughput that short lives do not show");
                said(Verdict::Inconclusive, what, changes.into_iter().map(doubted).collect(), false)
            }
            Verdict::Inconclusive => {
                let advice = if has_room { "; raise --budget" } else { "" };
                said(verdict, format!("{moves}, but {pairs} cannot tell that from noise{advice}"), changes, has_room)
            }
            _ => {
                let seems_better = |change: &Change| {
                    let losses = self.losses(Figure::in_long_life(change.metric));
                    losses.iter().all(|loss| -loss >= 2.0 * self.smallest_long_loss(change.metric))
                };
                let is_open = verdict == Verdict::NoChange && has_room && changes.iter().any(seems_better);
                said(verdict, format!("{moves} ({pairs})"), changes, is_open)
            }
        }
    }

    /// The length of a long life, and its rate if it had one.
    pub fn long_life(&self) -> Option<(f64, Option<f64>)> {
        let trial = self.long_pairs.first()?[0].trials[0];
        let rate = trial.counts.due.and_then(|due| ratio(due as f64, trial.times.window_ms / 1e3));
        Some((trial.times.warmup_ms.unwrap_or(0.0) + trial.times.window_ms, rate))
    }

    fn place_of_long_lives(&self) -> Option<String> {
        let (life_ms, rate) = self.long_life()?;
        let load = match rate {
            Some(rate) => format!("{} at a steady {}/s", self.context.workload, significant(rate)),
            None => self.place(),
        };
        Some(format!("over {} of {load}", length((life_ms / 1e3).round())))
    }
}

fn from_and_to(change: &Change) -> Option<String> {
    let [base, candidate] = [change.base?, change.candidate?].map(|figure| change.metric.amount(figure));
    Some(format!("{} went from {base} to {candidate}", change.metric.name()))
}
