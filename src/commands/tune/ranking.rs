//! Where a race stands before some round. It is worked out afresh from the trials.

use super::answer::Place;
use crate::analysis::calls::budgets::call_budgets;
use crate::analysis::capacity::assessment::{gist, judge};
use crate::analysis::compare::paired::{criteria::Criteria, point::Figure};
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::stats::pool::PointContext;
use crate::analysis::{Assessment, BudgetVerdict, Metric, STEADY_SHARE, highest};
use crate::record::{Level, Purpose, Run, Trial};

/// How sure a loss must be for a variant to drop out, since it is looked at after every round.
const SURE: f64 = 0.99;
pub(super) const CONFIDENCE: f64 = 0.95;
/// A variant that is worse by this factor in both of two rounds needs no third.
const FAR_BEHIND: f64 = 1.5;
/// If no variant meets the objectives, the first round is run again with this share of the clients.
const FEWER_CLIENTS: f64 = 0.25;
/// Costs within this factor are equal, and then the values that were listed first count as cheaper.
const AS_CHEAP: f64 = 1.15;

pub(crate) struct Ranking<'a> {
    runs: &'a [Run],
    pub(super) figure: Figure<'a>,
    /// The logarithm of the smallest factor that counts.
    least: f64,
    before: u32,
    pub(super) settings: Vec<Setting<'a>>,
}

pub(super) struct Setting<'a> {
    /// Those at the race's load.
    pub trials: Vec<&'a Trial>,
    /// Why it cannot win.
    pub out: Option<(Place, String)>,
}

fn broken(run: &Run, trials: &[&Trial]) -> Option<String> {
    let of_trial = |trial: &&Trial| match (trial.setup_failure(), trial.checks.findings.first(), &trial.checks.failure)
    {
        (Some(why), ..) => Some(format!("It did not start: {}.", gist(why))),
        (_, Some(finding), _) => {
            Some(format!("It broke the {} invariant: {}.", finding.invariant, gist(&finding.message)))
        }
        (.., failure) => {
            failure.as_ref().filter(|_| trial.died()).map(|failure| format!("It died: {}.", gist(&failure.message)))
        }
    };
    run.build
        .failure
        .as_ref()
        .map(|why| format!("It could not be started: {}.", gist(why)))
        .or_else(|| trials.iter().find_map(of_trial))
}

fn over_budget(run: &Run) -> Option<(Place, String)> {
    let broken = call_budgets(run).into_iter().find(|budget| budget.verdict == BudgetVerdict::Over)?;
    Some((Place::MissedObjectives, broken.sentence))
}

/// What a trial missed, if it did.
fn miss(run: &Run, trial: &Trial) -> Option<String> {
    let judged = judge(PointContext::of(run, trial), &[trial]);
    (judged.assessment == Assessment::Failed).then(|| judged.notes.into_iter().next().unwrap_or_default())
}

impl<'a> Ranking<'a> {
    pub fn before(runs: &'a [Run], criteria: Criteria, round: u32) -> Self {
        let setting = |run: &'a Run| {
            let (all, is_pilot) =
                (Vec::from_iter(run.trials.iter().filter(|trial| trial.repeat < round)), |trial: &&Trial| {
                    trial.purpose == Purpose::Pilot
                });
            let trials: Vec<&Trial> = all.iter().copied().filter(|trial| !is_pilot(trial)).collect();
            let misses: Vec<String> = trials.iter().filter_map(|trial| miss(run, trial)).collect();
            // One miss may be the machine's doing.
            let missed = (misses.len() >= 2 && 2 * misses.len() > trials.len())
                .then(|| (Place::MissedObjectives, misses[0].clone()));
            Setting {
                out: broken(run, &all).map(|why| (Place::Failed, why)).or(missed).or_else(|| over_budget(run)),
                trials,
            }
        };
        let (figure, least) =
            (Figure::whole(criteria.metric(&runs[0].config)), criteria.min_change(&runs[0].config).ln_1p());
        Self { runs, figure, least, before: round, settings: runs.iter().map(setting).collect() }
    }

    fn eligible(&self) -> impl Iterator<Item = usize> {
        (0..self.settings.len()).filter(|&variant| self.settings[variant].out.is_none())
    }

    /// The next round's load, and whether that round is still choosing it. `None` if no variant works.
    pub fn load(&self) -> Option<(Purpose, Level)> {
        let config = &self.runs[0].config;
        let most = *config.values.last()?;
        if let Some(trial) = self.settings.iter().flat_map(|setting| &setting.trials).next() {
            return Some((Purpose::Measure, trial.value));
        }
        let last = |variant: usize| {
            Some((&self.runs[variant], self.runs[variant].trials.iter().find(|trial| trial.repeat + 1 == self.before)?))
        };
        let pilots: Vec<(&Run, &Trial)> = self.eligible().filter_map(last).collect();
        Some(match pilots.first().map(|(_, trial)| trial.value) {
            _ if !config.race()?.picks_load => (Purpose::Measure, most),
            None => (Purpose::Pilot, most),
            Some(_) if config.is_open_loop() => {
                let best = highest(pilots.iter().map(|(_, trial)| trial.throughput())).filter(|&best| best > 0.0)?;
                (Purpose::Measure, Level((STEADY_SHARE * best).ceil().min(most.0)))
            }
            Some(clients) if clients.0 > 1.0 && pilots.iter().all(|(run, trial)| miss(run, trial).is_some()) => {
                (Purpose::Pilot, Level((clients.0 * FEWER_CLIENTS).ceil()))
            }
            Some(clients) => (Purpose::Measure, clients),
        })
    }

    pub fn rounds(&self, purpose: Purpose) -> u32 {
        let count = |setting: &Setting<'_>| setting.trials.iter().filter(|trial| trial.purpose == purpose).count();
        self.settings.iter().map(count).max().unwrap_or(0) as u32
    }

    /// The logarithm of a metric's typical value.
    pub(super) fn typical<'t>(metric: Metric, trials: impl IntoIterator<Item = &'t &'t Trial>) -> Option<Estimate> {
        Estimate::of(trials.into_iter().filter_map(|trial| Some(Figure::whole(metric).of(trial)?.ln())).collect(), 0.0)
    }

    /// In each round that both ran, the logarithm of the factor by which one variant was worse than another.
    pub(super) fn losses(&self, variant: usize, other: usize, counts: impl Fn(&Trial) -> bool) -> Vec<f64> {
        let loss = |own: &&Trial| {
            let theirs = self.settings[other].trials.iter().find(|trial| trial.repeat == own.repeat)?;
            Some(self.figure.sign() * (self.figure.of(own)? / self.figure.of(theirs)?).ln())
        };
        self.settings[variant].trials.iter().filter(|trial| counts(trial)).filter_map(loss).collect()
    }

    pub(super) fn loss(&self, variant: usize, other: usize) -> Option<Estimate> {
        Estimate::of(self.losses(variant, other, |_| true), 0.0)
    }

    /// Of those that have run the most rounds, the one with the best figure.
    pub(super) fn best(&self) -> Option<usize> {
        let rank = |variant: usize| {
            let trials = &self.settings[variant].trials;
            Some((variant, trials.len(), -self.figure.sign() * Self::typical(self.figure.metric, trials)?.centre))
        };
        let ranked: Vec<_> = self.eligible().filter_map(rank).collect();
        // A round that was cut short gives no advantage to those who went first.
        let enough = ranked.iter().map(|(_, rounds, _)| rounds.saturating_sub(1)).max()?;
        ranked
            .into_iter()
            .filter(|(_, rounds, _)| *rounds >= enough)
            .max_by(|a, b| a.2.total_cmp(&b.2))
            .map(|(variant, ..)| variant)
    }

    fn is_beaten(&self, variant: usize, best: usize) -> bool {
        let losses = self.losses(variant, best, |_| true);
        (losses.len() >= 2 && losses.iter().all(|&loss| loss > FAR_BEHIND.ln()))
            || self.loss(variant, best).is_some_and(|loss| {
                loss.centre > self.least && loss.interval(SURE).is_some_and(|[least, _]| least > 0.0)
            })
    }

    /// Those that are still in the race.
    pub fn contenders(&self) -> Vec<usize> {
        let best = self.best();
        self.eligible().filter(|&variant| best.is_none_or(|best| !self.is_beaten(variant, best))).collect()
    }

    /// Whether every contender is known to be as good as the best.
    pub fn is_settled(&self) -> bool {
        let Some(best) = self.best().filter(|_| self.rounds(Purpose::Measure) >= 2) else { return false };
        let is_close = |variant| {
            self.loss(variant, best)
                .and_then(|loss| loss.interval(CONFIDENCE))
                .is_some_and(|[_, most]| most < self.least)
        };
        self.contenders().into_iter().all(|variant| variant == best || is_close(variant))
    }

    pub(super) fn place(&self, variant: usize) -> Place {
        let Some((best, loss)) = self.best().and_then(|best| Some((best, self.loss(variant, best)?))) else {
            return self.settings[variant].out.as_ref().map_or(Place::NotMeasured, |(place, _)| *place);
        };
        let differs = self.is_beaten(variant, best) || loss.interval(CONFIDENCE).is_some_and(|[least, _]| least > 0.0);
        match &self.settings[variant].out {
            Some((place, _)) => *place,
            None if variant == best => Place::Best,
            None if loss.centre < self.least || (!differs && loss.centre < 2.0 * self.least) => Place::Tied,
            None if differs => Place::Worse,
            None => Place::Unsure,
        }
    }

    /// Every variant, the best first.
    pub(super) fn order(&self) -> Vec<usize> {
        let loss = |variant| self.best().and_then(|best| self.loss(variant, best)).map_or(f64::MAX, |loss| loss.centre);
        // Among those that may win, the figure decides, and not how sure it is.
        let class = |place: Place| if place == Place::Best { place } else { place.max(Place::Worse) };
        let mut keyed: Vec<_> =
            (0..self.settings.len()).map(|variant| (class(self.place(variant)), loss(variant), variant)).collect();
        keyed.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        keyed.into_iter().map(|(.., variant)| variant).collect()
    }

    /// Of the best and those tied with it, the one with the least memory times CPU.
    pub(super) fn cheapest(&self) -> Option<usize> {
        let cost = |variant: usize| {
            let logarithms =
                [Metric::Memory, Metric::Cpu].map(|metric| Self::typical(metric, &self.settings[variant].trials));
            (variant, logarithms.into_iter().flatten().map(|figure| figure.centre).sum::<f64>())
        };
        let costs: Vec<(usize, f64)> =
            self.eligible().filter(|&variant| self.place(variant) <= Place::Tied).map(cost).collect();
        let lowest = costs.iter().map(|(_, cost)| *cost).reduce(f64::min)?;
        costs.into_iter().find(|(_, cost)| *cost <= lowest + AS_CHEAP.ln()).map(|(variant, _)| variant)
    }

    /// The best, the runner-up and the cheapest.
    pub fn finalists(&self) -> Vec<usize> {
        let mut finalists: Vec<usize> =
            self.order().into_iter().take(2).filter(|&variant| self.place(variant) <= Place::Worse).collect();
        finalists.extend(self.cheapest().filter(|variant| !finalists.contains(variant)));
        finalists
    }
}
