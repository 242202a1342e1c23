//! Pairs until one point shows a regression, every point has a verdict, or the time is spent.

use super::Strategy;
use super::ends_counted::counting_ms;
use super::pairs::{long_pair, short_pair, within};
use super::pilot::{Calibration, calibrate, most_loads};
use super::suspicion::{suspected_loss, workloads_by_suspicion};
use crate::analysis::calls::changes::CallComparison;
use crate::analysis::{Criteria, LOOKS, Life, PairedPoint, Verdict};
use crate::record::{Config, Level, Purpose, Run, Sampling, Trial, trials_between};
use crate::schedule::Shape;
use crate::{Schedule, ScheduledTrial};

/// A loss that the short pairs suspect is proven sooner by a few more of them than by a long life.
const PAIRS_FOR_A_SUSPECTED_LOSS: usize = 18;
/// The logarithm of a suspected loss from which its point goes first: once every point has had a pair, and before that.
const WORTH_FOLLOWING: [f64; 2] = [0.05, 0.3];

/// Compares the first variant with the last.
pub(crate) struct Sampled {
    pub criteria: Criteria,
}

pub(crate) fn spent_ms<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> f64 {
    trials.into_iter().map(Trial::elapsed_ms).sum()
}

/// Whoever asks for a few pairs gets them at every point, and no long search for a cause.
pub(super) fn has_few_pairs(config: &Config) -> bool {
    config.repeat as usize <= PAIRS_FOR_A_SUSPECTED_LOSS
}

pub(crate) fn schedule(trials: Option<Vec<ScheduledTrial>>, left_ms: f64, terms: Sampling) -> Schedule {
    let scheduled = |trials| Schedule { trials, scheduled_seconds: left_ms / 1e3, search: None, sampling: Some(terms) };
    trials.map(scheduled).unwrap_or_default()
}

/// What one point needs next.
#[derive(PartialEq)]
enum PairNeed {
    ShortPair,
    /// A long pair, and if there is no time for that, perhaps a short one.
    LongPair {
        or_short: bool,
    },
    Nothing {
        is_regression: bool,
    },
}

/// A point that can do with another short pair.
struct OpenPoint<'a> {
    at: (&'a str, Level),
    shape: Shape,
    pairs: usize,
    suspected_loss: f64,
}

impl Sampled {
    /// A pilot, a long pair or a short one. Among several points, a suspected loss is followed up first.
    pub(crate) fn next(
        &self,
        runs: &[Run],
        terms: Sampling,
        left_ms: f64,
        ends_at_a_regression: bool,
    ) -> Option<Vec<ScheduledTrial>> {
        let (base, variants) = (&runs[0], [0, runs.len() - 1]);
        let (mut points, mut pilots, mut point_count) = (Vec::new(), Vec::new(), 0);
        for (workload, suspicion) in workloads_by_suspicion(runs) {
            point_count += most_loads(runs, terms, workload);
            match calibrate(runs, terms, workload) {
                Calibration::Pilot(pilot) => pilots.push(*pilot),
                Calibration::Done(loads) => {
                    let heaviest = loads.iter().map(|(value, _)| value.0).fold(0.0, f64::max);
                    for (value, shape) in loads {
                        let needs_long_life = value.0 == heaviest && base.config.gets_long_life(workload);
                        points.push(((workload, value), shape, needs_long_life, suspicion));
                    }
                }
            }
        }
        let accepted_slower = if base.config.acceptances.is_empty() {
            Vec::new()
        } else {
            CallComparison::between(variants.map(|variant| &runs[variant]), "").accepted_slower
        };
        let trials = trials_between(runs, variants);
        let (mut open, mut long) = (Vec::new(), None);
        for &(at, shape, needs_long_life, suspicion) in &points {
            let here = |side: usize| {
                let is_here =
                    move |trial: &&&Trial| trial.purpose == Purpose::Measure && (&*trial.workload, trial.value) == at;
                trials[side].iter().filter(is_here)
            };
            let pairs = here(0).count();
            if pairs >= 2 && here(0).chain(here(1)).all(|trial| trial.counts.succeeded_total == 0) {
                continue;
            }
            // A loss that the plan accepts settles nothing.
            let is_accepted = base.config.workloads[at.0].keys().any(|name| accepted_slower.contains(name));
            let follows_losses = point_count > 1 && !has_few_pairs(&base.config) && !is_accepted;
            let paired = || PairedPoint::new(&base.config, base.host.cores, at, &trials);
            // Nothing is decided between two looks, so nothing is worked out there.
            if LOOKS.contains(&pairs) || pairs >= base.config.repeat as usize {
                let mut point = paired();
                point.needs_long_life = needs_long_life;
                match self.need(&point, point_count, is_accepted) {
                    PairNeed::ShortPair => {}
                    PairNeed::LongPair { or_short } => {
                        let own = long_pair(runs, variants, &point, shape).and_then(|pair| within(left_ms, pair, runs));
                        if own.is_some() || !or_short {
                            long = long.or(own);
                            continue;
                        }
                    }
                    PairNeed::Nothing { is_regression: true } if ends_at_a_regression || follows_losses => return None,
                    PairNeed::Nothing { .. } => continue,
                }
            }
            let is_followed = follows_losses && pairs < PAIRS_FOR_A_SUSPECTED_LOSS;
            // What the counts suggest weighs less with each pair.
            let suspected_loss = if is_followed {
                suspected_loss(&paired(), self.criteria) + suspicion / (pairs + 1) as f64
            } else {
                0.0
            };
            open.push(OpenPoint { at, shape, pairs, suspected_loss });
        }

        let short = |point: &OpenPoint<'_>| within(left_ms, short_pair(runs, variants, point.at, point.shape), runs);
        let untried = open.iter().find(|point| point.pairs == 0);
        let worth_following = WORTH_FOLLOWING[usize::from(untried.is_some() || !pilots.is_empty())];
        let suspect = open.iter().max_by(|a, b| a.suspected_loss.total_cmp(&b.suspected_loss));
        if let Some(point) = suspect.filter(|point| point.suspected_loss >= worth_following).or(untried) {
            short(point)
        } else if let Some(pilot) = pilots.into_iter().next() {
            within(left_ms, vec![pilot], runs)
        } else if long.is_some() {
            long
        } else {
            short(open.iter().min_by_key(|point| point.pairs)?)
        }
    }

    /// The long lives come early, so that noise cannot use up their time.
    fn need(&self, point: &PairedPoint<'_>, points: usize, is_accepted: bool) -> PairNeed {
        let pairs = point.pair_count(Life::Short);
        let has_room = pairs < point.context.config.repeat as usize;
        let early = point.early_look(self.criteria, points).filter(|_| has_room);
        let is_settled = early.as_ref().is_none_or(|judged| judged.is_settled);
        let judged = early.unwrap_or_else(|| point.last_look(self.criteria, points));
        let verdict = judged.judgement.verdict;
        let mut is_regression = verdict == Verdict::Regression;
        let is_worth_watching = match verdict {
            Verdict::Regression => is_accepted || point.may_leak(self.criteria),
            Verdict::Inconclusive => has_room && (pairs >= PAIRS_FOR_A_SUSPECTED_LOSS || !judged.suspects_a_loss()),
            Verdict::NoChange | Verdict::Improvement => true,
        };
        if point.needs_long_life && is_worth_watching {
            let long = point.judge_long_lives(self.criteria);
            let is_open = if is_regression { long.may_show_a_leak() } else { long.is_open };
            if is_open {
                return PairNeed::LongPair { or_short: !is_settled };
            }
            is_regression |= long.judgement.verdict == Verdict::Regression;
        }
        if is_settled || is_regression { PairNeed::Nothing { is_regression } } else { PairNeed::ShortPair }
    }
}

impl Strategy for Sampled {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let terms = runs[0].config.sampling().unwrap_or_default();
        let left_ms = terms.budget_ms - counting_ms(runs) - spent_ms(runs.iter().flat_map(|run| &run.trials));
        schedule(self.next(runs, terms, left_ms, false), left_ms, terms)
    }
}
