//! Which function grew between two builds.

use super::Sides;
use super::functions::{MOST_FUNCTIONS, captures, failure, own_samples, profile, servers};
use crate::Build;
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::{Profile, ProfileChange, ratio};
use crate::humanize::{cut, latency};
use crate::record::{ProfileMode, Run, Stacks, Trial};
use indexmap::IndexSet;
use statrs::distribution::{ContinuousCDF as _, StudentsT};
use std::collections::HashMap;

/// The chance of naming any function when none has changed.
const FALSE_ALARMS: f64 = 0.01;
/// Growth under this share of an operation's time is not worth naming.
const LEAST_GROWTH: f64 = 0.01;

/// What profiles add to a comparison.
#[derive(Default)]
pub(crate) struct Compared {
    pub profiles: Vec<Profile>,
    pub changes: Vec<ProfileChange>,
    /// To follow the verdict's sentence.
    pub sentence: String,
}

impl Sides {
    /// Takes the profiled trials out of the records.
    pub fn compare(self, runs: &mut [Run]) -> Compared {
        let taken: Vec<Vec<Trial>> = runs.iter_mut().map(|run| std::mem::take(&mut run.profiled)).collect();
        let Some((first, (variants, pairs))) =
            taken.iter().flatten().next().and_then(|first| Some((first, self.pairs(runs)?)))
        else {
            return Compared::default();
        };
        let sides = variants.map(|variant| taken[variant].iter().collect::<Vec<_>>());
        let mut compared = Compared::default();
        for service in servers(first) {
            let measured = measured_us(&pairs, first, service);
            let [base, candidate] = [(0, Build::Base), (1, Build::Candidate)].map(|(side, build)| Profile {
                build: Some(build),
                ..profile(&sides[side], service, measured.map(|both| both[side]))
            });
            if let Some((base_us, candidate_us)) =
                base.us_per_op.zip(candidate.us_per_op).filter(|_| base.mode == candidate.mode)
            {
                let shares = sides.each_ref().map(|trials| Shares::of(trials, service));
                compared.changes.extend(changes(&shares, [base_us, candidate_us], service));
            }
            compared.profiles.extend([base, candidate].into_iter().filter(|profile| !profile.workload.is_empty()));
        }
        compared.changes.sort_by(|a, b| b.growth().abs().total_cmp(&a.growth().abs()));
        compared.changes.truncate(MOST_FUNCTIONS);
        compared.changes.sort_by(|a, b| b.growth().total_cmp(&a.growth()));
        Compared { sentence: sentence(&compared), ..compared }
    }
}

/// A server's CPU time an operation on each side. The candidate's follows from the ratio within pairs, which the
/// machine's drift does not reach.
fn measured_us(pairs: &[Vec<&Trial>; 2], at: &Trial, service: Option<&str>) -> Option<[f64; 2]> {
    let [base, candidate] = pairs.each_ref().map(|trials| {
        let here = trials.iter().filter(|trial| trial.is_measurement_at(&at.workload, at.value));
        let logarithm = |trial: &&Trial| {
            let us = ratio(trial.usage(service)?.cpu_seconds? * 1e6, trial.completed as f64).filter(|&us| us > 0.0)?;
            Some((trial.repeat, us.ln()))
        };
        here.filter_map(logarithm).collect::<HashMap<u32, f64>>()
    });
    let losses = base.iter().filter_map(|(repeat, own)| Some(candidate.get(repeat)? - own)).collect();
    let (typical, loss) = (Estimate::of(base.into_values().collect(), 0.0)?.centre, Estimate::of(losses, 0.0)?.centre);
    Some([typical.exp(), (typical + loss).exp()])
}

/// For each trial of one side, its samples, and those in each function's own code.
struct Shares<'a>(Vec<(f64, HashMap<&'a str, f64>)>);

impl<'a> Shares<'a> {
    fn of(trials: &[&'a Trial], service: Option<&str>) -> Self {
        let good = captures(trials, service).into_iter().filter(|&taken| failure(taken).is_none());
        let counted = |stacks: &'a Stacks| {
            (stacks.samples() as f64, stacks.names.iter().map(String::as_str).zip(own_samples(stacks)).collect())
        };
        Self(good.map(|(_, capture)| counted(&capture.stacks)).collect())
    }

    /// A function's share, and that figure's variance: from its spread over the trials, or from sampling if that is more.
    fn of_function(&self, name: &str) -> (f64, f64) {
        let own = || self.0.iter().map(|(all, by_name)| (by_name.get(name).copied().unwrap_or(0.0), all));
        let (trials, samples) = (self.0.len() as f64, own().map(|(_, all)| all).sum::<f64>());
        let share = own().map(|(own, _)| own).sum::<f64>() / samples;
        let squares: f64 = own().map(|(own, all)| (own / all - share).powi(2)).sum();
        (share, (squares / (trials * (trials - 1.0))).max((share * (1.0 - share) + 1.0 / samples) / samples))
    }
}

fn changes(sides: &[Shares<'_>; 2], us_per_op: [f64; 2], service: Option<&str>) -> Vec<ProfileChange> {
    let seen = sides.iter().flat_map(|side| &side.0).flat_map(|(_, by_name)| by_name).filter(|(_, own)| **own > 0.0);
    let mut names: IndexSet<&str> = seen.map(|(name, _)| *name).collect();
    names.sort_unstable();
    let shares: Vec<_> = names.iter().map(|name| sides.each_ref().map(|side| side.of_function(name))).collect();
    let suspects = shares.iter().filter(|[_, (share, _)]| *share >= LEAST_GROWTH).count().max(1);
    let fewest_trials = sides[0].0.len().min(sides[1].0.len()) as f64;
    let needed = StudentsT::new(0.0, 1.0, 2.0 * (fewest_trials - 1.0))
        .map_or(f64::INFINITY, |t| t.inverse_cdf(1.0 - FALSE_ALARMS / suspects as f64));
    let change = |(name, [before, after]): (&str, [(f64, f64); 2])| {
        let (base_us_per_op, candidate_us_per_op) = (before.0 * us_per_op[0], after.0 * us_per_op[1]);
        let grew = after.0 - before.0 > needed * (before.1 + after.1).sqrt()
            && candidate_us_per_op - base_us_per_op >= LEAST_GROWTH * us_per_op[0];
        ProfileChange { name: name.into(), service: service.map(Into::into), base_us_per_op, candidate_us_per_op, grew }
    };
    names.into_iter().zip(shares).map(change).collect()
}

fn sentence(compared: &Compared) -> String {
    let Some(change) = compared.changes.iter().find(|change| change.grew) else {
        let none = " In the profiles, no function's share grew by more than sampling noise.";
        return if compared.changes.is_empty() { String::new() } else { none.into() };
    };
    let is_wall =
        compared.profiles.iter().any(|profile| profile.service == change.service && profile.mode == ProfileMode::Wall);
    let candidate = compared.profiles.iter().rfind(|profile| profile.service == change.service);
    let [before, after] = [change.base_us_per_op, change.candidate_us_per_op].map(|us| latency(us / 1e3));
    format!(
        " In the profiles, {}{} grew from {before} to {after} of {} time an operation.{}",
        cut(&change.name, 120),
        change.service.as_ref().map(|name| format!(" in {name}")).unwrap_or_default(),
        if is_wall { "wall-clock" } else { "CPU" },
        candidate.map(|profile| profile.caller_of(&change.name)).unwrap_or_default(),
    )
}
