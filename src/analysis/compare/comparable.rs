//! Which runs can be set side by side, and what every comparison shares.

use crate::analysis::capacity::bracket::partial_shards;
use crate::analysis::{Report, Side, Verdict};
use crate::humanize::{capitalised, cut, latency, length, list, spaced};
use crate::record::{Config, Finding, Level, Objective, OperationConfig, Parameter, RetryRule};
use std::collections::{BTreeMap, HashSet};

/// Why a run cannot be compared with any other, as the end of a sentence about it.
pub(crate) fn unfit(report: &Report) -> Option<String> {
    if report.config.debug_build {
        Some("was measured with a debug build; measure again with a release build".into())
    } else if report.config.timings {
        Some("is a timing run, and tracing changes the work; measure again without --timings".into())
    } else {
        let (held, count) = partial_shards(&report.config, &report.shards)?;
        Some(format!("holds only {held} of {count} shards; join them all with `kneepoint merge` first"))
    }
}

/// The settings that decide what a knee or a capacity means. Builds, variables and seeds are not among them.
pub fn terms(config: &Config) -> Vec<(&'static str, String)> {
    let weights = |(name, weights): (&String, &indexmap::IndexMap<String, u32>)| {
        let sorted: BTreeMap<_, _> = weights.iter().collect();
        let parts: Vec<String> = sorted.iter().map(|(operation, weight)| format!("{weight} {operation}")).collect();
        if weights.len() == 1 && weights.contains_key(name) {
            name.clone()
        } else {
            format!("{name} = {}", parts.join(" + "))
        }
    };
    let objective = |name: &String, objective: Objective| {
        format!("{name} {}", list(objective.limits().map(|(measure, q, ms)| format!("{} {ms} ms", measure.name(q)))))
    };
    let think = |(name, of): (&String, &OperationConfig)| Some(format!("{name} {}", length(of.think?.mean_ms / 1e3)));
    let retry = |(name, of): (&String, &OperationConfig)| {
        let RetryRule { times, backoff_ms: [shortest, longest], statuses } = of.retry.as_ref()?;
        let backoff = if shortest == longest {
            latency(*longest)
        } else {
            format!("{} to {}", latency(*shortest), latency(*longest))
        };
        let statuses = if statuses.is_empty() { String::new() } else { format!(" for {}", list(statuses)) };
        Some(format!("{name} up to {times} after {backoff}{statuses}"))
    };
    let sorted = |mut items: Vec<String>| {
        items.sort();
        if items.is_empty() { "none".into() } else { items.join(", ") }
    };
    let or_none = |figure: Option<f64>| figure.map_or("none".into(), |figure| figure.to_string());
    let fixed = |parameter, text: String| if config.parameter == parameter { "swept".into() } else { text };
    let (knee, open) = (config.knee, config.is_open_loop());
    let mut terms = vec![
        ("commands", if config.search().is_some() { "find" } else { "run" }.into()),
        ("swept parameters", config.parameter.to_string()),
        ("workloads", sorted(config.workloads.iter().map(weights).collect())),
        ("arrivals", if open { spaced(config.arrivals) } else { String::new() }),
        ("objectives", sorted(config.operations.iter().map(|(name, of)| objective(name, of.objective)).collect())),
        ("think times", sorted(config.operations.iter().filter_map(think).collect())),
        ("retries", sorted(config.operations.iter().filter_map(retry).collect())),
    ];
    // A search chooses its own loads, windows and connections.
    if config.search().is_some() {
        return terms;
    }
    terms.extend([
        ("values", config.values.iter().map(Level::to_string).collect::<Vec<_>>().join(",")),
        ("windows", length(config.duration_ms / 1e3)),
        ("warm-ups", if config.warmup_auto { "auto".into() } else { length(config.warmup_ms / 1e3) }),
        ("rates", fixed(Parameter::Rate, or_none(config.rate))),
        ("clients", fixed(Parameter::Clients, or_none((!open).then_some(config.clients.into())))),
        ("max_in_flight", fixed(Parameter::MaxInFlight, or_none(open.then_some(config.max_in_flight.into())))),
        ("knee limits", or_none(knee.p99_ms)),
        ("knee factors", or_none(knee.factor)),
        ("knee floors", knee.factor.map(|_| latency(knee.floor_ms)).unwrap_or_default()),
    ]);
    terms
}

/// The first setting that keeps two runs from being compared.
pub fn difference(base: &Config, candidate: &Config) -> Option<String> {
    let ((name, base), (_, candidate)) = terms(base).into_iter().zip(terms(candidate)).find(|(a, b)| a != b)?;
    Some(format!("their {name} differ ({} in the base, {} in the candidate)", cut(&base, 200), cut(&candidate, 200)))
}

/// Whether the least and the most that a figure can have been multiplied by are both within the smallest change.
pub fn rules_out([least, most]: [f64; 2], min_change: f64) -> bool {
    // Round loads often lie exactly that far apart.
    const ROUNDING: f64 = 1e-9;
    least >= 1.0 - min_change - ROUNDING && most <= 1.0 + min_change + ROUNDING
}

fn broken(report: &Report) -> HashSet<(&String, &String)> {
    report.findings.iter().map(|finding| (&finding.workload, &finding.invariant)).collect()
}

/// The candidate's findings of an invariant that the base did not break in that workload.
pub fn new_findings<'a>(base: &Report, candidate: &'a Report) -> Vec<&'a Finding> {
    let known = broken(base);
    candidate.findings.iter().filter(|finding| !known.contains(&(&finding.workload, &finding.invariant))).collect()
}

pub fn broken_invariant(finding: &Finding) -> String {
    let Finding { invariant, workload, .. } = finding;
    let fate = finding.fate_of_a_write().map(|fate| format!(" ({fate})")).unwrap_or_default();
    format!("the candidate breaks the {invariant} invariant in {workload}{fate}, and the base does not")
}

/// The candidate's first finding of an invariant that the base breaks too.
pub fn shared_finding<'a>(base: &Report, candidate: &'a Report) -> Option<&'a Finding> {
    let known = broken(base);
    candidate.findings.iter().find(|finding| known.contains(&(&finding.workload, &finding.invariant)))
}

/// A sentence on an invariant that the base breaks. That is no change for the worse, and no clean result either.
pub fn old_finding(base: &Report, candidate: &Report) -> Option<String> {
    let shared = shared_finding(base, candidate);
    let Finding { invariant, workload, .. } = shared.or(base.findings.first())?;
    let who = if shared.is_some() { "Both sides break" } else { "Only the base breaks" };
    Some(format!("{who} the {invariant} invariant in {workload}."))
}

pub fn side(label: String, report: &Report) -> Side {
    Side { label, started_at: report.started_at.clone(), git: report.host.git.clone(), report: None }
}

impl Verdict {
    /// The verdict of several parts. A gain in one hides neither a loss nor a doubt in another.
    pub(crate) fn of_all(verdicts: impl IntoIterator<Item = Self>) -> Self {
        let weight = |verdict: &Self| match verdict {
            Self::NoChange => 0,
            Self::Improvement => 1,
            Self::Inconclusive => 2,
            Self::Regression => 3,
        };
        verdicts.into_iter().max_by_key(weight).unwrap_or(Self::Inconclusive)
    }

    /// The verdict and its first few grounds, as a sentence.
    pub(crate) fn because(self, grounds: &[String]) -> String {
        let word = capitalised(spaced(self));
        let (shown, rest) = grounds.split_at(grounds.len().min(3));
        let more = if rest.is_empty() { String::new() } else { format!("; and {} more", rest.len()) };
        if shown.is_empty() {
            format!("{word}: there is nothing to compare.")
        } else {
            format!("{word}: {}{more}.", shown.join("; "))
        }
    }
}
