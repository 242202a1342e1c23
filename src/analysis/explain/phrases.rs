//! How points and reasons read inside a sentence.

use crate::analysis::levels::{level, level_range, levels, number};
use crate::analysis::{Assessment, Point, Reason, Resources, ServerResources};
use crate::humanize::{latency, list, significant, spaced};
use crate::record::{Config, Level, Parameter};

/// `100 to 300/s`, or `100 and 200/s` for neighbours.
pub fn span(parameter: &Parameter, points: &[Point]) -> String {
    match points {
        [first, _, .., last] => level_range(parameter, [first.value, last.value]),
        _ => levels(parameter, &points.iter().map(|point| point.value).collect::<Vec<_>>()),
    }
}

pub fn per_second(throughput: f64) -> String {
    format!("{}/s", significant(throughput))
}

/// `12.1 ms (11.8 ms to 13.0 ms)`.
pub fn p99(point: &Point) -> String {
    let figures = &point.latency_ms;
    let at_least = if figures.lower_bound { "at least " } else { "" };
    let interval = figures.p99_interval.filter(|_| !figures.lower_bound);
    let interval = interval.map(|[low, high]| format!(" ({} to {})", latency(low), latency(high)));
    format!("{at_least}{}{}", figures.p99.map_or("unknown".into(), latency), interval.unwrap_or_default())
}

/// `37.5 ms of CPU (4.45 ms in the server and 33.0 ms in db)`. A server without services has no parts.
pub fn total_and_parts(
    resources: &Resources,
    figure: fn(&ServerResources) -> Option<f64>,
    write: fn(f64) -> String,
    of_what: &str,
) -> Option<String> {
    let each = resources.each(figure);
    let known = each.iter().filter_map(|(_, own)| *own).reduce(|sum, own| sum + own).filter(|sum| sum.is_finite())?;
    if each.len() == 1 {
        return Some(format!("{} {of_what}", write(known)));
    }
    let mut parts = Vec::new();
    let mut unobserved = Vec::new();
    for (service, own) in each {
        let name = service.unwrap_or("the server");
        match own {
            Some(own) => parts.push(format!("{} in {name}", write(own))),
            None => unobserved.push(name),
        }
    }
    let lack = if unobserved.is_empty() { String::new() } else { format!("; not counting {}", list(unobserved)) };
    Some(format!("{} {of_what} ({}{lack})", write(known), list(parts)))
}

pub fn cpu_per_operation(resources: &Resources) -> Option<String> {
    total_and_parts(resources, |server| server.cpu_ms_per_operation, latency, "of CPU for each operation")
}

/// A sentence for wherever one server's figure, or only the total, would hide the rest.
pub fn cpu_with_services(resources: &Resources) -> Option<String> {
    if resources.services.is_empty() {
        return None;
    }
    Some(format!("The server and its services used {}.", cpu_per_operation(resources)?))
}

/// `at p99 ≤ 50 ms`, as far as a workload's operations agree on it.
pub fn objectives(config: &Config, workload: &str) -> String {
    let limit = |(measure, q, ms): (crate::record::TimeMeasure, f64, f64)| {
        format!("{} ≤ {} ms", measure.name(q), number(Level(ms)))
    };
    match config.shared_objective(workload).map(|objective| list(objective.limits().map(limit))) {
        Some(limits) if limits.is_empty() => "at any latency".into(),
        Some(limits) => format!("at {limits}"),
        None => "within each operation's objective".into(),
    }
}

/// Why a point did not qualify, as a clause that names its value.
pub fn shortfall(parameter: &Parameter, point: &Point) -> String {
    let at = level(parameter, point.value);
    let has = |reason| point.reasons.contains(&reason);
    let failed = point.assessment == Assessment::Failed;
    let clause = |reason: &Reason| match reason {
        Reason::ServerDied => Some("the server died"),
        _ if has(Reason::ServerDied) => None,
        Reason::GeneratorLimited => Some("the generator was the limit"),
        Reason::InFlightLimited => Some("max_in_flight was the limit"),
        Reason::HostLimited => Some("other work on the machine took the server's cores"),
        _ if point.is_spoiled() => None,
        Reason::Latency => Some("latency missed its objective"),
        Reason::Errors => Some("operations failed"),
        Reason::IdleWorker => (!has(Reason::Errors)).then_some("a worker completed nothing"),
        Reason::Connection => Some("not every worker could connect"),
        Reason::Setup => Some("the server could not be set up"),
        Reason::Correctness if point.trials.iter().any(|trial| !trial.checks.findings.is_empty()) => {
            Some("an invariant was broken")
        }
        Reason::Correctness => Some("correctness is unproven"),
        Reason::RateNotHeld => Some("the rate was not held"),
        Reason::TooFewSamples => (!failed).then_some("there were too few samples"),
        Reason::MissingRepeat => (!failed).then_some("not every repeat ran"),
        Reason::Unconfirmed => Some("the result was not confirmed"),
    };
    match point.assessment {
        Assessment::NotRun => format!("nothing was run at {at}"),
        _ => format!("at {at} {}", list(point.reasons.iter().filter_map(clause))),
    }
}

impl crate::analysis::Metric {
    /// A figure with its unit.
    pub(crate) fn amount(self, number: f64) -> String {
        match self {
            Self::Throughput => per_second(number),
            Self::Memory | Self::MemoryGrowth => crate::humanize::bytes(number),
            Self::Knee | Self::Capacity | Self::Sufficient => {
                crate::analysis::levels::number(crate::record::Level(number))
            }
            _ => crate::humanize::latency(number),
        }
    }

    pub(crate) fn signed_amount(self, number: f64) -> String {
        format!("{}{}", if number < 0.0 { "-" } else { "+" }, self.amount(number.abs()))
    }

    /// The figure's name inside a sentence.
    pub(crate) fn name(self) -> String {
        let name = match self {
            Self::Cpu => "CPU per operation",
            Self::Memory => "peak memory",
            Self::MemoryGrowth => "memory growth per operation",
            Self::Sufficient => "sufficient max_in_flight",
            _ => return spaced(self),
        };
        name.into()
    }
}

/// What ended a pass, as a clause.
pub fn reason_name(reason: Reason) -> &'static str {
    match reason {
        Reason::ServerDied => "the server died",
        Reason::Connection => "not every worker could connect",
        Reason::Errors => "too many operations failed",
        Reason::RateNotHeld => "the rate was not held",
        _ => "latency was over its limit",
    }
}
