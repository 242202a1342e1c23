//! From samples to microseconds an operation.

use crate::analysis::capacity::assessment::gist;
use crate::analysis::{FunctionTime, Profile, Series, cpu_with_services, ratio, total};
use crate::humanize::{counted, percent};
use crate::record::{Capture, ProfileMode, Profiler, Stacks, Trial};

pub(crate) const MOST_FUNCTIONS: usize = 1_000;
/// With fewer samples, a share of a tenth is uncertain by a third of itself.
const FEW_SAMPLES: u64 = 300;
/// More time than this in code without names is worth a remark.
const NAMELESS: f64 = 0.25;
/// How the names of such code start, and what it is.
const BLIND_SPOTS: [(&str, &str); 3] = [
    (
        "[",
        "code without symbols, which shows under its file's name in brackets. Build the server without stripping it, or \
         install its debug symbols",
    ),
    (
        Stacks::KERNEL,
        "the kernel, which perf was not allowed to sample. Run as root, or set kernel.perf_event_paranoid to 1",
    ),
    (Stacks::WITHOUT_GIL, "code that runs without Python's interpreter lock. --profile=perf names such code"),
];

/// One profile for each server of each profiled trial.
pub fn of_run(profiled: &[Trial], series: &[Series]) -> Vec<Profile> {
    let of_server = |trial: &Trial, service: Option<&str>| {
        let point =
            series.iter().find(|series| series.workload == trial.workload).and_then(|of| of.point(Some(trial.value)));
        let measured = point.and_then(|point| match service {
            Some(name) => point.resources.services.get(name)?.cpu_ms_per_operation,
            None => point.resources.server.cpu_ms_per_operation,
        });
        let mut profile = profile(&[trial], service, measured.map(|ms| ms * 1e3));
        if profile.mode == ProfileMode::Cpu && profile.error.is_none() {
            profile.notes.extend(point.and_then(|point| cpu_with_services(&point.resources)));
        }
        profile
    };
    profiled.iter().flat_map(|trial| servers(trial).map(move |service| of_server(trial, service))).collect()
}

/// The target, which is `None`, and the services that a trial profiled.
pub(crate) fn servers(trial: &Trial) -> impl Iterator<Item = Option<&str>> {
    trial.captures.iter().map(|capture| capture.service.as_deref())
}

/// One server's captures, each with its trial.
pub(crate) fn captures<'a>(trials: &[&'a Trial], service: Option<&str>) -> Vec<(&'a Trial, &'a Capture)> {
    let own = |trial: &&'a Trial| Some((*trial, trial.captures.iter().find(|of| of.service.as_deref() == service)?));
    trials.iter().filter_map(own).collect()
}

/// Why a trial gave no profile of a server, if it gave none.
pub(crate) fn failure((trial, capture): (&Trial, &Capture)) -> Option<String> {
    let of_trial =
        trial.checks.failure.as_ref().map(|failure| format!("the profiled trial failed: {}", gist(&failure.message)));
    let idle = || (trial.counts.completed == 0).then(|| "no operation succeeded in the profiled trial".into());
    of_trial.or_else(|| capture.failure.clone()).or_else(idle)
}

/// The profile of one server over some trials at one load. `measured_us` is its CPU time without a profiler.
pub(crate) fn profile(trials: &[&Trial], service: Option<&str>, measured_us: Option<f64>) -> Profile {
    let all = captures(trials, service);
    let good: Vec<_> = all.iter().copied().filter(|&taken| failure(taken).is_none()).collect();
    let Some(&(trial, capture)) = good.first().or(all.first()) else { return Profile::default() };
    let per_operation = |seconds: &dyn Fn(&Trial, &Capture) -> Option<f64>| {
        let all: Option<f64> = good.iter().map(|(trial, capture)| seconds(trial, capture)).sum();
        ratio(all? * 1e6, total(good.iter().map(|(trial, _)| trial.counts.completed)) as f64)
    };
    let us_per_op = match capture.mode {
        _ if good.is_empty() => None,
        ProfileMode::Cpu => measured_us.or_else(|| per_operation(&|trial, _| trial.usage(service)?.cpu_seconds)),
        ProfileMode::Wall => per_operation(&|trial, capture| Some(capture.threads * trial.times.window_ms / 1e3)),
    };
    let stacks = Stacks::merged(good.iter().map(|(_, capture)| &capture.stacks));
    let mut profile = Profile {
        workload: trial.workload.clone(),
        value: trial.value,
        service: capture.service.clone(),
        profiler: capture.profiler,
        mode: capture.mode,
        samples: stacks.samples(),
        us_per_op,
        functions: us_per_op.map(|us| functions(&stacks, us)).unwrap_or_default(),
        error: failure((trial, capture)),
        stacks,
        ..Profile::default()
    };
    profile.notes = if good.is_empty() { Vec::new() } else { notes(&profile, &all) };
    profile
}

/// The samples in each function's own code, by its position.
pub(crate) fn own_samples(stacks: &Stacks) -> Vec<f64> {
    let mut own = vec![0.0; stacks.names.len()];
    for (stack, &count) in &stacks.counts {
        own[stack[stack.len() - 1] as usize] += count as f64;
    }
    own
}

/// The samples in each function and in all that it calls, by its position.
pub(crate) fn samples_with_calls(stacks: &Stacks) -> Vec<f64> {
    let (mut totals, mut last_seen_in) = (vec![0.0; stacks.names.len()], vec![usize::MAX; stacks.names.len()]);
    for (number, (stack, &count)) in stacks.counts.iter().enumerate() {
        for &frame in stack {
            // A function that calls itself counts once.
            if std::mem::replace(&mut last_seen_in[frame as usize], number) != number {
                totals[frame as usize] += count as f64;
            }
        }
    }
    totals
}

/// The samples in which each function is the application's innermost, by its position.
pub(crate) fn samples_with_libraries(stacks: &Stacks) -> Vec<f64> {
    let mut samples = vec![0.0; stacks.names.len()];
    for (stack, &count) in &stacks.counts {
        if let Some(&frame) = stack.iter().rfind(|&&frame| stacks.application.contains(stacks.name(frame))) {
            samples[frame as usize] += count as f64;
        }
    }
    samples
}

fn functions(stacks: &Stacks, us_per_op: f64) -> Vec<FunctionTime> {
    let totals = samples_with_calls(stacks);
    let (own, each) = (own_samples(stacks), us_per_op / stacks.samples() as f64);
    let mut order: Vec<usize> = (0..own.len()).collect();
    order.sort_by(|&a, &b| own[b].total_cmp(&own[a]).then(totals[b].total_cmp(&totals[a])));
    let function = |at: usize| FunctionTime {
        name: stacks.names[at].clone(),
        self_us_per_op: own[at] * each,
        total_us_per_op: totals[at] * each,
    };
    order.into_iter().take(MOST_FUNCTIONS).map(function).collect()
}

fn notes(profile: &Profile, all: &[(&Trial, &Capture)]) -> Vec<String> {
    let (stacks, mut notes) = (&profile.stacks, Vec::new());
    if profile.mode == ProfileMode::Wall {
        notes.push(match profile.profiler {
            Profiler::V8 => "The server mostly waited. Node awaits outside any function, so such waits show as (idle).",
            _ => "The server mostly waited, so waiting counts here too. That includes threads that were waiting for work.",
        }.into());
    } else if all.iter().any(|(_, capture)| capture.wanted == ProfileMode::Wall) {
        let name = profile.profiler.name();
        notes.push(format!(
            "The server mostly waited, and {name} has no wall-clock mode. This CPU profile does not show the wait."
        ));
    }
    if profile.us_per_op.is_none() {
        notes.push("The server's CPU time could not be observed, so only each function's share is known.".into());
    }
    if profile.samples < FEW_SAMPLES {
        notes.push(format!("It rests on only {}, so its figures are rough.", counted(profile.samples, "sample")));
    }
    let own = own_samples(stacks);
    for (start, what) in BLIND_SPOTS {
        let blind = stacks.names.iter().zip(&own).filter(|(name, _)| name.starts_with(start));
        let share = blind.map(|(_, samples)| samples).sum::<f64>() / profile.samples as f64;
        notes.extend((share > NAMELESS).then(|| format!("{} of the time is in {what}.", percent(share))));
    }
    let lost: Vec<String> = all.iter().copied().filter_map(failure).collect();
    notes.extend(
        lost.first()
            .map(|why| format!("It leaves out {}, because {}.", counted(lost.len() as u64, "trial"), gist(why))),
    );
    let errors = total(all.iter().map(|(trial, _)| trial.counts.errors));
    notes.extend((errors > 0).then(|| format!("It includes the work of {}.", counted(errors, "failed operation"))));
    let finding = all.iter().find_map(|(trial, _)| trial.checks.findings.first());
    notes.extend(finding.map(|found| {
        format!("The {} invariant was broken under the profiler: {}.", found.invariant, gist(&found.message))
    }));
    notes
}
