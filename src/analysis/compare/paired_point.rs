//! The pairs of one point: their ratios, and whether those can be trusted.

use super::paired_errors::{self, Pair, failed_share};
use crate::analysis::capacity::assessment::error_rate;
use crate::analysis::diagnose::attribution::{Symptom, own_delay_ms};
use crate::analysis::diagnose::{stations::Stations, thresholds::MOST_OF_LATENCY};
use crate::analysis::levels::level;
use crate::analysis::stats::estimate::{Estimate, FEWEST_PAIRS, TRIM, sign_test};
use crate::analysis::stats::interval::BUCKET_WIDTH;
use crate::analysis::stats::pool::{PointContext, Pool, held_rate};
use crate::analysis::{Change, Metric, Paired, Point, Report, Verdict, ratio};
use crate::humanize::counted;
use crate::record::{Stage, Trial};
use std::collections::HashMap;

/// A verdict on one point, and the clause that gives its grounds.
pub struct Ruling {
    pub verdict: Verdict,
    pub clause: String,
    pub pairs_needed: Option<u32>,
}

impl Ruling {
    pub fn new(verdict: Verdict, clause: String) -> Self {
        Self { verdict, clause, pairs_needed: None }
    }
}

pub struct PairedPoint<'a> {
    context: PointContext<'a>,
    pairs: Vec<Pair<'a>>,
}

/// Every point that either side ran.
pub fn paired_points<'a>(base: &'a Report, candidate: &'a Report) -> Vec<PairedPoint<'a>> {
    let mut points = Vec::new();
    for (before, after) in base.series.iter().zip(&candidate.series) {
        let ran = |(a, b): &(&Point, &Point)| !(a.trials.is_empty() && b.trials.is_empty());
        for (a, b) in before.points.iter().zip(&after.points).filter(ran) {
            let (config, workload, host_cores) = (&base.config, before.workload.as_str(), base.host.cores);
            let context = PointContext { config, workload, value: a.value, host_cores, lighter_service_ms: None };
            let partners: HashMap<u32, &Trial> = b.trials.iter().map(|trial| (trial.repeat, trial)).collect();
            let pair = |trial: &'a Trial| {
                Some([trial, *partners.get(&trial.repeat)?].map(|trial| Pool::new(context, vec![trial])))
            };
            points.push(PairedPoint { context, pairs: a.trials.iter().filter_map(pair).collect() });
        }
    }
    points
}

fn fell_behind(side: &Pool<'_>) -> bool {
    held_rate(side.trials[0]) == Some(false) && Stations::of(side).interference(Symptom::Backlog).is_none()
}

/// Both sides did the same work. Failures are quick, and would make the side that had them look fast.
fn is_fair(pair: &Pair<'_>) -> bool {
    let [base, candidate] = pair.each_ref().map(failed_share);
    let rates = pair.each_ref().map(|side| error_rate(side.trials[0]).unwrap_or(0.0));
    pair.iter().all(|side| side.trials[0].was_measured())
        && base.max(candidate) < 0.5
        && (base - candidate).abs().max((rates[0] - rates[1]).abs()) <= 0.01
}

/// A trial's figure. Services count with the server, since work can move between them.
fn figure(side: &Pool<'_>, metric: Metric) -> Option<f64> {
    let trial = side.trials[0];
    let servers = || std::iter::once(&trial.server).chain(trial.services.values());
    let figure = match metric {
        // Half an operation gives a side that completed nothing a ratio, and a bad one.
        Metric::Throughput => ratio((trial.completed as f64).max(0.5), trial.window_ms / 1e3),
        Metric::P50 => side.latency.quantile_ms(0.5),
        Metric::P99 => side.latency.quantile_ms(0.99),
        Metric::Cpu => {
            ratio(servers().map(|usage| usage.cpu_seconds).sum::<Option<f64>>()? * 1e3, trial.completed as f64)
        }
        Metric::Memory => servers().map(|usage| Some(usage.peak_rss_bytes? as f64)).sum(),
        Metric::Knee | Metric::Capacity | Metric::Sufficient => None,
    };
    figure.filter(|figure| (1e-9..1e18).contains(figure))
}

/// Whether the generator or the host, and not the server, set a trial's figure.
fn hides_change(side: &Pool<'_>, metric: Metric) -> bool {
    let is_own_delay =
        |q| side.latency.quantile_ms(q).is_some_and(|all| own_delay_ms(side, q) >= MOST_OF_LATENCY * all);
    let is_open = side.context.config.is_open_loop();
    match metric {
        Metric::Cpu | Metric::Memory => false,
        Metric::P50 if is_open && is_own_delay(0.5) => true,
        Metric::P99 if is_open && is_own_delay(0.99) => true,
        _ => [Symptom::Pace, Symptom::Errors]
            .into_iter()
            .any(|symptom| Stations::of(side).interference(symptom).is_some()),
    }
}

fn signed_percent(ratio: f64) -> String {
    let change = (ratio - 1.0) * 100.0;
    match change.abs() {
        ..0.05 => "0.0%".into(),
        ..99.5 => format!("{change:+.1}%"),
        _ => format!("{change:+.0}%"),
    }
}

impl PairedPoint<'_> {
    fn place(&self) -> String {
        format!("{} at {}", self.context.workload, level(&self.context.config.parameter, self.context.value))
    }

    fn count(&self, holds: impl Fn(&Pair<'_>) -> bool) -> usize {
        self.pairs.iter().filter(|pair| holds(pair)).count()
    }

    pub fn change(&self, metric: Metric, confidence: f64) -> (Change, Option<Estimate>) {
        let did_something = |pair: &&Pair<'_>| pair.iter().any(|side| side.trials[0].completed > 0);
        let fair = self.pairs.iter().filter(|pair| is_fair(pair)).filter(did_something);
        let logs: Vec<[f64; 2]> =
            fair.filter_map(|[a, b]| Some([figure(a, metric)?.ln(), figure(b, metric)?.ln()])).collect();
        let resolution = if matches!(metric, Metric::P50 | Metric::P99) { BUCKET_WIDTH / 2.0 } else { 0.0 };
        let estimate = |of: fn(&[f64; 2]) -> f64| Estimate::of(logs.iter().map(of).collect(), resolution);
        let typical = |estimate: Option<Estimate>| estimate.map(|estimate| estimate.centre.exp());
        let of_ratio = estimate(|[base, candidate]| candidate - base);
        let interval = of_ratio.and_then(|estimate| estimate.interval(confidence)).map(|bounds| bounds.map(f64::exp));
        let change = Change {
            workload: self.context.workload.to_owned(),
            value: Some(self.context.value),
            metric,
            base: typical(estimate(|pair| pair[0])),
            candidate: typical(estimate(|pair| pair[1])),
            ratio: typical(of_ratio),
            interval: interval.filter(|bounds| bounds.iter().all(|bound| bound.is_finite())),
            pairs: Some(logs.len() as u32),
            ..Change::default()
        };
        (change, of_ratio)
    }

    /// Whether the candidate alone could not keep up with the rate.
    fn lost_rate(&self, confidence: f64) -> Option<String> {
        let of = |count: usize| format!("in {count} of {}", counted(self.pairs.len() as u64, "pair"));
        let beyond_chance = |worse, better| sign_test(worse, better) <= (1.0 - confidence) / 2.0;
        // A short window can lose its rate to one hiccup, so a few such pairs prove nothing.
        let held = |side: &Pool<'_>| held_rate(side.trials[0]) == Some(true);
        let behind = self.count(|[base, candidate]| held(base) && fell_behind(candidate));
        let ahead = self.count(|[base, candidate]| fell_behind(base) && held(candidate));
        (beyond_chance(behind, ahead) || behind == self.pairs.len().max(FEWEST_PAIRS))
            .then(|| format!("the candidate alone did not hold the rate {}", of(behind)))
    }

    /// Why these pairs cannot clear the candidate, whatever their interval.
    fn blind_spot(&self, metric: Metric, used: usize) -> Option<String> {
        let all = self.pairs.len();
        let of = |count: usize| format!("in {count} of {}", counted(all as u64, "pair"));
        let unverified = self.count(|[_, candidate]| {
            candidate.trials[0]
                .failure
                .as_ref()
                .is_some_and(|failure| matches!(failure.stage, Stage::Verify | Stage::Deadline))
        });
        let hidden = self.count(|pair| pair.iter().any(|side| hides_change(side, metric)));
        if all == 0 {
            Some("only one side ran".into())
        } else if all - used > all / TRIM {
            Some(format!("a side failed or gave no {} {}", metric.name(), of(all - used)))
        } else if unverified > 0 {
            Some(format!("the candidate's correctness is unproven {}", of(unverified)))
        } else {
            (hidden > all / TRIM)
                .then(|| format!("the generator or the host was the limit {}, which would hide a change", of(hidden)))
        }
    }

    fn errors(&self, paired: &Paired) -> Option<(Verdict, String)> {
        paired_errors::judge(&self.pairs, (1.0 - paired.confidence) / 2.0)
    }

    /// A sentence on errors that decide nothing, which the reader should know of all the same.
    pub fn stray_errors(&self, paired: &Paired) -> Option<String> {
        let (_, clause) = self.errors(paired).filter(|(verdict, _)| *verdict == Verdict::NoChange)?;
        Some(format!("For {}, {clause}, which does not show that the candidate fails more often.", self.place()))
    }

    pub fn rule(&self, change: &mut Change, estimate: Option<Estimate>, paired: &Paired) -> Ruling {
        let mut noted = |verdict, note: String| {
            let clause = format!("for {}, {note}", self.place());
            change.note = Some(note);
            Ruling::new(verdict, clause)
        };
        let errors = self.errors(paired);
        let erring = |wanted| errors.clone().filter(|(verdict, _)| *verdict == wanted).map(|(_, clause)| clause);
        if let Some(breakage) = erring(Verdict::Regression).or_else(|| self.lost_rate(paired.confidence)) {
            return noted(Verdict::Regression, breakage);
        }
        let used = change.pairs.unwrap_or(0);
        let blind_spot = erring(Verdict::Inconclusive).or_else(|| self.blind_spot(change.metric, used as usize));
        let (Some(estimate), Some(ratio), Some([low, high])) = (estimate, change.ratio, change.interval) else {
            let pairs_needed = Some(10).filter(|&usual| blind_spot.is_none() && paired.pairs < usual);
            let too_few =
                || format!("there {} only {}", if used == 1 { "was" } else { "were" }, counted(used.into(), "pair"));
            return Ruling { pairs_needed, ..noted(Verdict::Inconclusive, blind_spot.unwrap_or_else(too_few)) };
        };
        let (down, up) = (1.0 - paired.min_change, 1.0 + paired.min_change);
        let moved = (ratio <= down && high < 1.0) || (ratio >= up && low > 1.0);
        let is_worse = (ratio < 1.0) == (change.metric == Metric::Throughput);
        let verdict = match blind_spot {
            _ if moved && is_worse => Verdict::Regression,
            Some(blind_spot) if !moved || (used as usize) < self.pairs.len() => {
                return noted(Verdict::Inconclusive, blind_spot);
            }
            _ if moved => Verdict::Improvement,
            _ if down < low && high < up => Verdict::NoChange,
            _ => Verdict::Inconclusive,
        };
        let [by, low, high] = [ratio, low, high].map(signed_percent);
        let (metric, pairs) = (change.metric.name(), counted(used.into(), "pair"));
        let clause = format!("{metric} of {} changed by {by} ({low} to {high}, {pairs})", self.place());
        let pairs_needed = (verdict == Verdict::Inconclusive).then(|| {
            // A large estimate has to be told from zero, and a small one from the bar.
            let (size, bar) = (estimate.centre.abs(), up.ln());
            let reach = if size >= bar { size } else { (bar - size).max(bar / 3.0) };
            (estimate.count_for(reach, paired.confidence).ceil() as u32)
                .max(paired.pairs.saturating_add(paired.pairs / 2))
        });
        Ruling { verdict, clause, pairs_needed }
    }
}
