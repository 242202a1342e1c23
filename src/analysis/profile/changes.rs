//! Which function grew between two builds.

use super::Sides;
use super::functions::{
    MOST_FUNCTIONS, captures, failure, own_samples, profile, samples_with_calls, samples_with_libraries, servers,
};
use super::slowdown::MeasuredPairs;
use crate::Build;
use crate::analysis::{Extent, Profile, ProfileChange};
use crate::humanize::{latency, percent};
use crate::record::{ProfileMode, Run, Stacks, Trial};
use indexmap::IndexSet;
use statrs::distribution::{ContinuousCDF as _, StudentsT};
use std::collections::HashMap;

/// The chance of naming any function when none has changed.
const FALSE_ALARMS: f64 = 0.01;
/// Growth under this share of an operation's time is not worth naming.
const LEAST_GROWTH: f64 = 0.01;
/// Nor is growth that explains less of the slowdown than this.
const LEAST_EXPLAINED: f64 = 0.2;
/// A function that says more about the cause is preferred while it explains this share of what the best one does.
const NEARLY_AS_MUCH: f64 = 0.7;

/// What profiles add to a comparison.
#[derive(Default)]
pub(crate) struct Compared {
    pub profiles: Vec<Profile>,
    pub changes: Vec<ProfileChange>,
    /// Sentences on a service whose CPU time grew, and on the function that did, each after a space.
    pub service: String,
    pub function: String,
}

impl Compared {
    /// To follow the verdict's sentence.
    pub fn sentence(&self) -> String {
        format!("{}{}", self.service, self.function)
    }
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
        let measured = MeasuredPairs::new(&runs[variants[0]], pairs, first);
        let (mut compared, mut suspects) = (Compared::default(), Vec::new());
        for service in servers(first) {
            let cpu_us = measured.cpu_us(service);
            let [base, candidate] = [(0, Build::Base), (1, Build::Candidate)].map(|(side, build)| Profile {
                build: Some(build),
                ..profile(&sides[side], service, cpu_us.map(|both| both[side]))
            });
            if let Some(us_per_op) = base.us_per_op.zip(candidate.us_per_op)
                && base.mode == candidate.mode
            {
                let slowdown_us = measured.slowdown_us(base.mode, us_per_op.into());
                let all = changes(&sides, service, us_per_op.into(), slowdown_us);
                for change in all.iter().filter(|change| change.explains.is_some()) {
                    suspects.push((change.clone(), candidate.stacks.application.contains(&change.name)));
                }
                compared.changes.extend(all.into_iter().filter(|change| change.extent == Extent::OwnCode));
            }
            compared.profiles.extend([base, candidate].into_iter().filter(|profile| !profile.workload.is_empty()));
        }
        let cause = cause(&suspects);
        compared.changes.extend(cause.filter(|cause| cause.extent != Extent::OwnCode).cloned());
        compared.changes.sort_by(|a, b| b.growth().abs().total_cmp(&a.growth().abs()));
        compared.changes.truncate(MOST_FUNCTIONS);
        compared.changes.sort_by(|a, b| b.growth().total_cmp(&a.growth()));
        let service = grown_service(&measured, first).unwrap_or_default();
        Compared { service, function: sentence(&compared, cause), ..compared }
    }
}

/// For each trial of one side, its samples, and those of each function.
struct Shares<'a>(Vec<(f64, HashMap<&'a str, f64>)>);

impl<'a> Shares<'a> {
    /// Only the application's functions are counted with what they call.
    fn of(trials: &[&'a Trial], service: Option<&str>, extent: Extent) -> Self {
        let good = captures(trials, service).into_iter().filter(|&taken| failure(taken).is_none());
        let counted = |stacks: &'a Stacks| {
            let samples = match extent {
                Extent::OwnCode => own_samples(stacks),
                Extent::WithLibraries => samples_with_libraries(stacks),
                Extent::WithCalls => samples_with_calls(stacks),
            };
            let by_name = stacks.names.iter().map(String::as_str).zip(samples);
            let counts = |name: &str| extent == Extent::OwnCode || stacks.application.contains(name);
            (stacks.samples() as f64, by_name.filter(|&(name, samples)| samples > 0.0 && counts(name)).collect())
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

fn changes(
    sides: &[Vec<&Trial>; 2],
    service: Option<&str>,
    us_per_op: [f64; 2],
    slowdown_us: f64,
) -> Vec<ProfileChange> {
    let (mut functions, mut fewest_trials) = (Vec::new(), 0);
    for extent in [Extent::OwnCode, Extent::WithLibraries, Extent::WithCalls] {
        let shares = sides.each_ref().map(|trials| Shares::of(trials, service, extent));
        let mut names: IndexSet<&str> =
            shares.iter().flat_map(|side| &side.0).flat_map(|(_, by_name)| by_name.keys().copied()).collect();
        names.sort_unstable();
        functions
            .extend(names.into_iter().map(|name| (name, extent, shares.each_ref().map(|of| of.of_function(name)))));
        fewest_trials = shares[0].0.len().min(shares[1].0.len());
    }
    let suspects = functions.iter().filter(|(.., [_, (share, _)])| *share >= LEAST_GROWTH).count().max(1);
    let needed = StudentsT::new(0.0, 1.0, 2.0 * (fewest_trials as f64 - 1.0))
        .map_or(f64::INFINITY, |t| t.inverse_cdf(1.0 - FALSE_ALARMS / suspects as f64));
    let least_us = LEAST_GROWTH * us_per_op[0];
    let change = |(name, extent, [before, after]): (&str, Extent, [(f64, f64); 2])| {
        let (base_us_per_op, candidate_us_per_op) = (before.0 * us_per_op[0], after.0 * us_per_op[1]);
        let growth_us = candidate_us_per_op - base_us_per_op;
        let grew = after.0 - before.0 > needed * (before.1 + after.1).sqrt() && growth_us >= least_us;
        ProfileChange {
            name: name.into(),
            service: service.map(Into::into),
            base_us_per_op,
            candidate_us_per_op,
            grew,
            explains: (grew && slowdown_us >= least_us).then(|| (growth_us / slowdown_us).min(1.0)),
            extent,
        }
    };
    functions.into_iter().map(change).collect()
}

/// The function to name. Each suspect comes with whether it is the application's, which is code that can be changed.
fn cause(suspects: &[(ProfileChange, bool)]) -> Option<&ProfileChange> {
    let explained = |change: &ProfileChange| change.explains.unwrap_or(0.0);
    let most = suspects.iter().map(|(change, _)| explained(change)).fold(0.0, f64::max);
    let enough = (NEARLY_AS_MUCH * most).max(LEAST_EXPLAINED);
    let order =
        [(true, Extent::OwnCode), (true, Extent::WithLibraries), (true, Extent::WithCalls), (false, Extent::OwnCode)];
    order.into_iter().find_map(|(is_application, extent)| {
        let of_sort = suspects.iter().filter(|(change, is_own)| (*is_own, change.extent) == (is_application, extent));
        let fit = of_sort.map(|(change, _)| change).filter(|change| explained(change) >= enough);
        if extent == Extent::WithCalls {
            // Every caller of the cause holds its growth too, and more besides.
            fit.min_by(|a, b| a.candidate_us_per_op.total_cmp(&b.candidate_us_per_op))
        } else {
            fit.max_by(|a, b| a.growth().total_cmp(&b.growth()))
        }
    })
}

fn grew_from(us: [f64; 2]) -> String {
    format!("grew from {} to {}", latency(us[0] / 1e3), latency(us[1] / 1e3))
}

/// A service's CPU time is measured whether or not it is profiled.
fn grown_service(measured: &MeasuredPairs<'_>, trial: &Trial) -> Option<String> {
    trial.resources.services.keys().find_map(|name| {
        let us = measured.cpu_us(Some(name))?;
        let (growth_us, slowdown_us) = (us[1] - us[0], measured.slowdown_us(ProfileMode::Cpu, us));
        // It has no test of significance, so it has to be large.
        let is_plain = growth_us > 0.5 * slowdown_us && us[1] >= 1.5 * us[0];
        is_plain.then(|| {
            let share = percent((growth_us / slowdown_us).clamp(0.0, 1.0));
            format!(
                " The CPU time of {name} {} for each operation, which explains {share} of the slowdown.",
                grew_from(us)
            )
        })
    })
}

fn sentence(compared: &Compared, cause: Option<&ProfileChange>) -> String {
    let Some(change) = cause else {
        let most = compared.changes.iter().filter_map(|change| change.explains).reduce(f64::max);
        return if compared.changes.is_empty() {
            String::new()
        } else if let Some(most) = most {
            format!(
                " In the profiles, no function that clearly grew explains more than {} of the slowdown.",
                percent(most)
            )
        } else if compared.changes.iter().any(|change| change.grew) {
            " In the profiles, time moved between functions, with no slowdown to explain.".into()
        } else {
            " In the profiles, no function's share grew by more than sampling noise.".into()
        };
    };
    let candidate = compared.profiles.iter().rfind(|profile| profile.service == change.service);
    let is_wall = candidate.is_some_and(|profile| profile.mode == ProfileMode::Wall);
    let caller = candidate.filter(|_| change.extent == Extent::OwnCode).map(|profile| profile.caller_of(&change.name));
    format!(
        " In the profiles{}, {} {} of {} for each operation, which explains {} of the slowdown.{}",
        change.service.as_ref().map(|name| format!(" of {name}")).unwrap_or_default(),
        change.subject(120),
        grew_from([change.base_us_per_op, change.candidate_us_per_op]),
        if is_wall { "running and waiting" } else { "CPU time" },
        percent(change.explains.unwrap_or(0.0)),
        caller.unwrap_or_default(),
    )
}
