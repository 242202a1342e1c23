//! Why a candidate is slower, once timing has proven that it is.
//!
//! The size of the loss comes from the measured pairs, which had no relay. Something that differs between the sides is
//! named only if it explains a good part of that.

mod alone;
mod measured;
#[cfg(test)]
mod tests;
mod under_load;

use super::calls::changes::CallComparison;
use super::calls::observed::{ObservedTrial, as_a_series, share};
use super::profile::{Compared, Sides};
use super::{CauseKind, Change, Criteria, Life, Metric, SlownessCause};
use crate::record::{CallCounts, Level, Purpose, Run, Status, Trial, Unseen};
use measured::MeasuredLoss;

/// A server's CPU time that grew by this many times the time of new calls did not grow only by making them.
const MORE_THAN_CALLS_COST: f64 = 2.5;

/// Where timing has shown that one variant is slower than another.
pub(crate) struct ProvenLoss {
    pub variants: [usize; 2],
    /// What sentences call the first of them.
    pub base_name: String,
    pub workload: String,
    pub value: Level,
}

impl ProvenLoss {
    /// Failures, memory and what only a long life shows have other causes than are looked for here.
    pub fn of(variants: [usize; 2], base_name: &str, change: &Change) -> Option<Self> {
        let is_of_time = change.life == Life::Short && change.metric != Metric::Memory && change.note.is_none();
        is_of_time.then_some(Self {
            variants,
            base_name: base_name.into(),
            workload: change.workload.clone(),
            value: change.value?,
        })
    }
}

/// How a command tells what has to be explained.
#[derive(Clone, Copy)]
pub(crate) struct CauseSearch {
    pub sides: Sides,
    /// There is none if counts have named the cause.
    pub loss: fn(&[Run], Criteria) -> Option<ProvenLoss>,
}

/// What a comparison can add to its verdict.
#[derive(Default)]
pub(crate) struct LossExplanation {
    pub causes: Vec<SlownessCause>,
    pub profiled: Compared,
    /// To follow the verdict's sentence.
    pub sentence: String,
}

/// The trials that would tell more.
#[derive(Debug, PartialEq)]
pub(crate) enum Wanted {
    Counts,
    /// One of each side, through relays.
    Observation,
    Profiles,
}

/// All that is known of the two sides of a loss.
pub(crate) struct LossEvidence<'a> {
    pub loss: ProvenLoss,
    sides: [&'a Run; 2],
    measured: MeasuredLoss<'a>,
}

impl CauseSearch {
    pub fn evidence(self, runs: &[Run]) -> Option<LossEvidence<'_>> {
        let loss = (self.loss)(runs, self.sides.criteria)?;
        let measured = MeasuredLoss::new(runs, loss.variants, &loss.workload, loss.value)?;
        Some(LossEvidence { sides: loss.variants.map(|variant| &runs[variant]), loss, measured })
    }

    /// Takes the watched and the profiled trials out of the records, so that no figure rests on them.
    pub fn explain(self, runs: &mut [Run]) -> LossExplanation {
        let found = self.evidence(runs).map(|evidence| (evidence.causes(), evidence.why_unknown()));
        for run in runs.iter_mut() {
            run.trials.retain(|trial| trial.purpose != Purpose::Observe);
        }
        let mut profiled = self.sides.compare(runs);
        let Some((mut causes, why_unknown)) = found else {
            return LossExplanation { causes: Vec::new(), sentence: profiled.sentence(), profiled };
        };
        let mut of_profiles = profiled.function.clone();
        if let Some(own_code) = causes.iter_mut().find(|cause| is_own_code(cause)) {
            own_code.sentence += &std::mem::take(&mut of_profiles);
            own_code.sentence += &lack_of_a_profile(&profiled);
        }
        // Nobody asked for a profile that could not be taken.
        if runs[0].config.profile.is_none() {
            profiled.profiles.retain(|profile| profile.error.is_none());
        }
        let mut sentence: String = causes.iter().map(|cause| format!(" {}", cause.sentence)).collect();
        if causes.is_empty() && runs[0].config.profile.is_none() && runs[0].status == Status::Complete {
            sentence = format!(" {why_unknown}");
        }
        LossExplanation { causes, sentence: sentence + &of_profiles, profiled }
    }
}

fn is_own_code(cause: &SlownessCause) -> bool {
    cause.kind == CauseKind::Cpu && cause.service.is_none()
}

fn names_only_a_service(cause: &SlownessCause) -> bool {
    cause.kind == CauseKind::Cpu && cause.service.is_some()
}

fn lack_of_a_profile(profiled: &Compared) -> String {
    match profiled.profiles.iter().find_map(|profile| profile.error.as_deref()) {
        Some(error) => format!(" No profile could name the function: {}.", error.trim_end_matches('.')),
        None if profiled.profiles.is_empty() => " With --profile, Kneepoint looks for the function that grew.".into(),
        None => String::new(),
    }
}

impl<'a> LossEvidence<'a> {
    /// How many trials through relays a side has had. The base is side 0.
    pub fn times_observed(&self, side: usize) -> usize {
        self.sides[side].trials.iter().filter(|trial| trial.purpose == Purpose::Observe).count()
    }

    fn counts(&self) -> Option<[&'a CallCounts; 2]> {
        let [base, candidate] = self.sides.map(|run| run.counts.as_ref());
        Some([base?, candidate?]).filter(|both| both.iter().all(|counts| !counts.services.is_empty()))
    }

    fn has_services(&self) -> bool {
        !self.measured.trial.resources.services.is_empty()
    }

    pub fn wanted(&self) -> Option<Wanted> {
        if self.has_services() && self.sides.iter().any(|run| run.counts.is_none()) {
            return Some(Wanted::Counts);
        }
        let causes = self.causes();
        if causes.first().is_some_and(is_own_code) {
            return Some(Wanted::Profiles);
        }
        let wants_a_round = match self.times_observed(0).min(self.times_observed(1)) {
            // One client waits for no pool and no lock.
            0 => self.measured.trial.workers.len() > 1 || causes.iter().all(names_only_a_service),
            // Other work on the machine can lengthen a wait for a lock, so that has to show twice.
            1 => causes.iter().any(|cause| cause.kind == CauseKind::Lock),
            _ => false,
        };
        (wants_a_round && self.counts().is_some()).then_some(Wanted::Observation)
    }

    /// The likeliest first.
    fn causes(&self) -> Vec<SlownessCause> {
        let own_code = self.measured.grown_cpu(None);
        let mut causes = Vec::new();
        if let Some(counts) = self.counts() {
            let series = self.sides.map(|run| {
                let is_sound = |trial: &&Trial| trial.counts.completed > 0 && trial.checks.failure.is_none();
                let watched = run.trials.iter().filter(|trial| trial.purpose == Purpose::Observe).filter(is_sound);
                watched.map(|trial| (trial, as_a_series(run, trial))).collect::<Vec<_>>()
            });
            let observed = [0, 1].map(|side| {
                let mut trials = Vec::new();
                for (trial, series) in &series[side] {
                    trials.extend(series.points.first().map(|point| ObservedTrial::new(trial, point, counts[side])));
                }
                trials
            });
            causes.extend(under_load::smaller_pool(&observed));
            let changes = CallComparison::between(self.sides, &self.loss.base_name).changes;
            causes.extend(alone::slower_calls(counts, &changes, &observed, &self.measured));
            causes.extend(under_load::reopened_connections(&observed));
            // Whatever makes a transaction longer also makes others wait for its locks.
            if own_code.is_none() {
                let lock = under_load::longer_lock(&observed);
                // Calls that are made under a lock take turns, and so need fewer connections.
                if let Some(lock) = &lock {
                    causes.retain(|cause| cause.kind != CauseKind::Pool || cause.service == lock.service);
                }
                causes.extend(lock);
            }
        }
        // The server also spends CPU time on each call that it makes, and more of it when it has to wait.
        if causes.is_empty() {
            causes.extend(own_code);
            let services = self.measured.trial.resources.services.keys();
            causes.extend(services.filter_map(|service| self.measured.grown_cpu(Some(service))));
        } else if let Some(own_code) = own_code.filter(|_| causes.iter().all(|cause| cause.statement.is_some())) {
            let of_the_mix =
                |cause: &SlownessCause| share(self.measured.trial, &cause.operation) * cause.ms_per_operation;
            let calls_ms: f64 = causes.iter().map(of_the_mix).sum();
            if own_code.ms_per_operation >= MORE_THAN_CALLS_COST * calls_ms {
                causes.insert(0, own_code);
            } else if own_code.ms_per_operation > calls_ms {
                causes.push(own_code);
            }
        }
        causes
    }

    fn has_blind_spots(&self) -> bool {
        let watched = self.sides.iter().flat_map(|run| &run.trials).flat_map(|trial| &trial.calls);
        let counted = self.sides.iter().flat_map(|run| &run.counts).flat_map(|counts| &counts.unseen);
        let mut all = counted.chain(watched.flat_map(|calls| &calls.unseen));
        all.any(|unseen| !matches!(unseen, Unseen::NotConnected { .. } | Unseen::NotExplained { .. }))
    }

    fn why_unknown(&self) -> &'static str {
        match self.wanted() {
            Some(_) => "No time was left to look for the cause; raise --budget.",
            None if self.has_blind_spots() => {
                "Kneepoint cannot tell why, and could not see all of the calls and locks."
            }
            None if self.counts().is_some() => {
                "Kneepoint cannot tell why: it saw no change in calls, pools, locks or CPU time that explains this."
            }
            None => "Kneepoint cannot tell why: it saw no growth in CPU time that explains this.",
        }
    }
}
