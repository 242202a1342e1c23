//! The least that a required load would need: its rate times what one operation uses.

mod obstacle;
mod parallelism;
mod service_use;

pub(super) use service_use::service_use;

use super::diagnose::thresholds::MANY_ERRORS;
use super::levels::level;
use super::{Obstacle, Point, Reason, Series, ServerNeed, Sizing, ratio};
use crate::humanize::{count, list, significant};
use crate::record::{Config, Level, Parameter, TimeMeasure};
use indexmap::IndexMap;

/// Between two loads that are closer than this share, noise decides the slope.
const FAR_LIGHTER: f64 = 0.5;
/// In cores. A server that sleeps between operations starts each with cold caches.
const MOSTLY_IDLE: f64 = 0.25;
/// Fewer cores than this are left out of the sentence.
const NEGLIGIBLE: f64 = 0.01;

/// The highest load that the server took. A debug build claims no capacity, and still has one.
fn taken(series: &Series) -> Option<&Point> {
    let unclaimed = || series.points.iter().rfind(|point| series.capacity.is_none() && point.passed());
    series.point(series.bracket.lower).or_else(unclaimed)
}

/// The loads whose cost stands for that at the limit. Under a light one, idling is a large part of an operation's.
fn heavy_points(series: &Series) -> impl Iterator<Item = &Point> {
    let is_sound = |point: &&Point| {
        point.throughput > Some(0.0)
            && point.error_rate < Some(MANY_ERRORS)
            && !point.reasons.contains(&Reason::ServerDied)
    };
    [taken(series), series.point(series.peak)].into_iter().flatten().filter(is_sound)
}

/// Whether a series falls short of a value, and has the figures to say what that would need.
pub(crate) fn can_size(config: &Config, series: &Series, required: Level) -> bool {
    let is_a_load = config.parameter == Parameter::Rate || config.parameter.counts_workers_of_a_closed_loop();
    // These two make the reference server do other work than it would.
    let is_distorted = config.timings || (config.debug_build && config.server.is_some());
    let is_short = taken(series).is_none_or(|point| point.value < required);
    is_a_load && !is_distorted && is_short && heavy_points(series).next().is_some()
}

pub(super) fn sizing(config: &Config, series: &Series, required: Level) -> Option<Sizing> {
    if !can_size(config, series, required) {
        return None;
    }
    let rate = rate_of(config, series, required)?;
    let mut services = IndexMap::new();
    for name in heavy_points(series).flat_map(|point| point.resources.services.keys()) {
        let mut own = need(series, Some(name), rate);
        if is_stand_in(config, name) {
            own = ServerNeed {
                held_ms_per_operation: own.held_ms_per_operation,
                connections: own.connections,
                ..ServerNeed::default()
            };
        }
        services.insert(name.clone(), own);
    }
    let needs = Sizing { rate, server: need(series, None, rate), services, ..Sizing::default() };
    let found = obstacle::find(series, &needs);
    let mut sizing = Sizing { rate, server: needs.server, services: needs.services, ..found };
    if (sizing.obstacle, sizing.more_cores_help) == (Obstacle::Pool, Some(false)) {
        for (name, need) in &mut sizing.services {
            let too_few = series.service_use.get(name).and_then(|seen| seen.full_pool);
            need.connections = need.connections.max(too_few.map(|size| u64::from(size) + 1));
        }
    }
    sizing.sentence = format!("{} {}", needs_in_words(config, series, required, &sizing), sizing.sentence);
    Some(sizing)
}

/// Its CPU time is Kneepoint's, and says nothing of the service that it plays.
fn is_stand_in(config: &Config, service: &str) -> bool {
    config.targets[&config.target]["services"][service]["use"] == "stand-in"
}

/// Clients that each wait for their reply make the fewest operations when each takes as long as it may.
fn rate_of(config: &Config, series: &Series, required: Level) -> Option<f64> {
    if config.parameter == Parameter::Rate {
        return Some(required.0);
    }
    let (weights, point) = (config.weights_at(&series.workload, required), heavy_points(series).next()?);
    let mut weighted_ms = 0.0;
    for (name, &weight) in &weights {
        let allowed_ms = config.operations.get(name)?.objective.loosest_ms(TimeMeasure::Latency);
        weighted_ms += f64::from(weight) * allowed_ms.or_else(|| point.operations.get(name)?.latency_ms.mean)?;
    }
    let latency_ms = ratio(weighted_ms, weights.values().copied().map(f64::from).sum())?;
    let fewest = ratio(required.0 * 1e3, latency_ms + config.think_time(&series.workload, required).mean_ms)?;
    // A percentile's limit can be far over the mean, and more clients make no fewer operations than were seen.
    Some(fewest.max(point.throughput.filter(|_| point.value <= required).unwrap_or(0.0)))
}

/// `service` is `None` for the target.
fn need(series: &Series, service: Option<&str>, rate: f64) -> ServerNeed {
    let cpu_ms = heavy_points(series).filter_map(|point| cpu_ms(point, service)).reduce(f64::min);
    let held_ms = service.and_then(|name| series.service_use.get(name)?.held_ms_per_operation);
    let cores = cpu_ms.and_then(|ms| {
        let in_proportion = ratio(rate * ms, 1e3)?;
        Some(extrapolated_cores(series, service, rate).map_or(in_proportion, |cores| cores.min(in_proportion)))
    });
    let busy = series.best_throughput().zip(cpu_ms).map(|(rate, ms)| rate * ms / 1e3);
    ServerNeed {
        cpu_ms_per_operation: cpu_ms,
        cores,
        cores_may_be_fewer: cores > Some(1.0) && busy.is_some_and(|cores| cores < MOSTLY_IDLE),
        cores_available: cores_available(series, service),
        held_ms_per_operation: held_ms,
        connections: held_ms.map(|ms| (rate * ms / 1e3).ceil() as u64),
    }
}

/// Along the line through a light load and a heavy one, so that what a server spends with no load is not multiplied.
fn extrapolated_cores(series: &Series, service: Option<&str>, rate: f64) -> Option<f64> {
    let usage = |point: &Point| Some((point.throughput?, point.throughput? * cpu_ms(point, service)? / 1e3));
    let (heavy_rate, heavy_cores) = usage(heavy_points(series).next()?)?;
    let (light_rate, light_cores) = usage(series.points.iter().find(|point| point.passed())?)?;
    if light_rate > FAR_LIGHTER * heavy_rate || light_cores >= heavy_cores || rate < heavy_rate {
        return None;
    }
    Some(heavy_cores + (rate - heavy_rate) * ratio(heavy_cores - light_cores, heavy_rate - light_rate)?)
}

fn cores_available(series: &Series, service: Option<&str>) -> Option<f64> {
    let usage = series.trials().find_map(|trial| trial.usage(service).filter(|usage| usage.cores.is_some()))?;
    let allowed = f64::from(usage.cores?);
    Some(usage.quota.as_ref().map_or(allowed, |quota| quota.cores.min(allowed)))
}

/// A JVM's compiling does not grow with the load, so it is left out.
fn cpu_ms(point: &Point, service: Option<&str>) -> Option<f64> {
    let (mut seconds, mut completed) = (0.0, 0.0);
    for trial in point.pooled_trials() {
        let usage = trial.usage(service)?;
        seconds += (usage.cpu_seconds? - usage.compiler_cpu_seconds.unwrap_or(0.0)).max(0.0);
        completed += trial.counts.completed as f64;
    }
    ratio(seconds * 1e3, completed)
}

/// `the server`, or `the service db`.
fn noun(service: Option<&str>) -> String {
    service.map_or("the server".into(), |name| format!("the service {name}"))
}

impl Sizing {
    /// The target, and then each service with its name.
    fn each(&self) -> impl Iterator<Item = (Option<&str>, &ServerNeed)> {
        let services = self.services.iter().map(|(name, need)| (Some(name.as_str()), need));
        [(None, &self.server)].into_iter().chain(services)
    }
}

fn needs_in_words(config: &Config, series: &Series, required: Level, sizing: &Sizing) -> String {
    let (mut parts, mut estimates, mut unobserved) = (Vec::new(), Vec::new(), Vec::new());
    for (service, need) in sizing.each() {
        match need.cores {
            Some(cores) if cores < NEGLIGIBLE => {}
            Some(cores) => {
                let had = need.cores_available.map(|had| format!(" (it had {})", (had * 100.0).round() / 100.0));
                let words = format!("{} cores for {}{}", significant(cores), noun(service), had.unwrap_or_default());
                if need.cores_may_be_fewer {
                    estimates.push(words);
                } else {
                    parts.push(words);
                }
            }
            None if service.is_some_and(|name| is_stand_in(config, name)) => {}
            None => unobserved.push(noun(service)),
        }
    }
    for (name, need) in &sizing.services {
        if let Some(connections) = need.connections {
            let plural = if connections == 1 { "" } else { "s" };
            parts.push(format!("{} connection{plural} to {name}", count(connections)));
        }
    }
    let mut load = level(&config.parameter, required);
    if parts.is_empty() && sizing.each().all(|(_, need)| need.cores.is_none()) {
        return format!("Kneepoint cannot say what {load} would need, since it did not observe the server's CPU.");
    }
    if config.parameter != Parameter::Rate {
        load += &format!(", at {}/s or more,", significant(sizing.rate));
    }
    let why_about = "or fewer, since an operation may cost less under more load than the little seen here";
    let mut text = match (parts.is_empty(), estimates.is_empty()) {
        (true, true) => format!("{load} would need hardly any CPU."),
        (true, false) => format!("{load} would need about {}, {why_about}.", list(&estimates)),
        (false, has_no_estimates) => {
            let mut text = format!(
                "{load} would need at least {}. That is a lower bound, with no room for queueing and with cores as fast as these.",
                list(parts)
            );
            if !has_no_estimates {
                text += &format!(" It would also need about {}, {why_about}.", list(&estimates));
            }
            text
        }
    };
    if !unobserved.is_empty() {
        text += &format!(" The CPU of {} was not observed.", list(unobserved));
    }
    if !sizing.services.is_empty() && series.service_use.is_empty() {
        text += " The connections to services were not measured.";
    }
    text
}
