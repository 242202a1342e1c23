//! Verdicts as pure functions of records: assessment, intervals, knee, bottleneck, comparison.
//!
//! Records may come from a damaged file, so sums saturate and every quotient goes through [`ratio`].

pub(crate) mod calls;
pub(crate) mod capacity;
pub(crate) mod compare;
mod diagnose;
pub(crate) mod explain;
pub(crate) mod levels;
mod model;
pub(crate) mod profile;
pub(crate) mod regression;
mod requirement;
pub(crate) mod series;
pub(crate) mod sizing;
pub(crate) mod stats;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use capacity::{assessment::stop_reason, search::Evidence, tried::Tried, warming::longer_warmup_ms};
pub(crate) use compare::comparable::unfit;
pub(crate) use compare::paired::point::{LONGEST_WAIT_FOR_THEM_MS, OPERATIONS_TO_WARM, PairedPoint, is_cold};
pub(crate) use compare::paired::{criteria::Criteria, looks::LOOKS};
pub(crate) use diagnose::bottleneck::WHAT_IT_WAITS_FOR;
pub(crate) use diagnose::stations::is_cpu_bound;
pub(crate) use explain::phrases::{cpu_per_operation, cpu_with_services, objectives, reason_name, total_and_parts};
pub use model::*;
pub(crate) use requirement::Requirement;

use crate::record::{Finding, Purpose, Run, Trial};
use std::collections::{HashMap, HashSet};

/// A steady load is this share of the most that a server takes.
pub(crate) const STEADY_SHARE: f64 = 0.6;

/// Draws every verdict from a run. The order of its trials does not matter.
pub(crate) fn analyse(run: Run) -> Report {
    let call_budgets = calls::budgets::call_budgets(&run);
    analyse_with_budgets(run, call_budgets)
}

/// The same for a run that was saved, which keeps the verdicts on its counts and not the counts.
pub(crate) fn analyse_with_budgets(mut run: Run, call_budgets: Vec<CallBudget>) -> Report {
    let mut trials = std::mem::take(&mut run.trials);
    trials.sort_by_key(|trial| trial.repeat);
    for trial in &mut trials {
        capacity::search::label_estimate(&run.config, trial);
    }
    let findings = findings_in_order(&run, &trials);
    let observed: Vec<Trial> = trials.extract_if(.., |trial| trial.purpose == Purpose::Observe).collect();
    let mut by_workload: HashMap<String, Vec<Trial>> = HashMap::new();
    for trial in trials {
        by_workload.entry(trial.workload.clone()).or_default().push(trial);
    }
    let mut series: Vec<Series> = (run.config.workloads.keys())
        .map(|workload| series::series(&run, workload, by_workload.remove(workload).unwrap_or_default(), &findings))
        .collect();
    for own in &mut series {
        if let Some(trial) = observed.iter().find(|trial| trial.workload == own.workload) {
            own.service_use = sizing::service_use(&run, trial);
        }
    }
    let profiles = profile::of_run(&run.profiled, &series);
    let mut header = Header { call_budgets, ..Header::of(Report::KIND, &run, findings) };
    header.warnings = explain::warnings::warnings(&run, &series);
    if let Some(first) = series.first() {
        let whose = if series.len() > 1 { format!("{}: ", first.workload) } else { String::new() };
        header.sentence = whose + &first.sentence;
    }
    header.conclude(Outcome::Passed);
    Report { header, series, requirements: Vec::new(), crash_checks: run.crash_checks, profiles, shards: run.shards }
}

pub(crate) fn findings_in_order(run: &Run, trials: &[Trial]) -> Vec<Finding> {
    let of_trials = trials.iter().flat_map(|trial| &trial.checks.findings);
    let of_crashes = run.crash_checks.iter().flat_map(|check| &check.findings);
    let mut findings: Vec<Finding> = of_trials.chain(of_crashes).chain(&run.loose_findings).cloned().collect();
    findings.sort_by_cached_key(|finding| {
        let Finding { workload, value, repeat, invariant, message } = finding.clone();
        (run.config.workloads.get_index_of(&workload), value.0.to_bits(), repeat, invariant, message)
    });
    findings
}

impl Header {
    /// The sentence and the verdict are still to be added.
    pub(crate) fn of(kind: &str, run: &Run, findings: Vec<Finding>) -> Self {
        let mut header = Self {
            status: run.status,
            error: run.error.clone(),
            started_at: run.started_at.clone(),
            elapsed_ms: run.elapsed_ms,
            gates_passed: findings.is_empty(),
            cleanup_complete: run.cleanup_complete,
            findings,
            call_budgets: calls::budgets::call_budgets(run),
            warnings: explain::warnings::warnings(run, &[]),
            units: run.units,
            config: run.config.clone(),
            host: run.host.clone(),
            ..Self::new(kind)
        };
        header.conclude(Outcome::Passed);
        header
    }

    /// The same for an experiment with many variants. Each finding says which one had it, and the last that was counted is held to a budget of calls.
    pub(crate) fn of_variants(kind: &str, runs: &[Run]) -> Self {
        let mut findings = Vec::new();
        for run in runs {
            for finding in findings_in_order(run, &run.trials) {
                findings.push(Finding { message: format!("With {}: {}", run.variant, finding.message), ..finding });
            }
        }
        let mut header = Self::of(kind, &runs[0], findings);
        header.call_budgets = calls::budgets::of_variants(runs);
        header
    }
}

impl Report {
    /// The record that this report was drawn from.
    pub(crate) fn to_run(&self) -> Run {
        fn key(finding: &Finding) -> (&str, u64, u32, &str, &str) {
            (&finding.workload, finding.value.0.to_bits(), finding.repeat, &finding.invariant, &finding.message)
        }
        let trials = || self.series.iter().flat_map(Series::trials);
        let of_crashes = self.crash_checks.iter().flat_map(|check| &check.findings);
        let placed: HashSet<_> = trials().flat_map(|trial| &trial.checks.findings).chain(of_crashes).map(key).collect();
        Run {
            status: self.status,
            error: self.error.clone(),
            started_at: self.started_at.clone(),
            elapsed_ms: self.elapsed_ms,
            cleanup_complete: self.cleanup_complete,
            config: self.config.clone(),
            host: self.host.clone(),
            units: self.units,
            trials: trials().cloned().collect(),
            crash_checks: self.crash_checks.clone(),
            loose_findings: self.findings.iter().filter(|finding| !placed.contains(&key(finding))).cloned().collect(),
            shards: self.shards.clone(),
            ..Run::default()
        }
    }

    /// Whether some operation succeeded somewhere.
    pub(crate) fn measured_something(&self) -> bool {
        self.points().any(|point| {
            point.throughput.is_some_and(|throughput| throughput > 0.0)
                || point.trials.iter().any(|trial| trial.counts.succeeded_total > 0)
        })
    }

    pub(crate) fn points(&self) -> impl Iterator<Item = &Point> {
        self.series.iter().flat_map(|series| &series.points)
    }
}

/// A quotient, unless it is no number or too large to have been measured.
pub(crate) fn ratio(over: f64, under: f64) -> Option<f64> {
    Some(over / under).filter(|quotient| quotient.abs() < 1e18)
}

pub(crate) fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

/// The lowest and the highest of some figures.
pub(crate) fn range(figures: impl IntoIterator<Item = f64>) -> Option<[f64; 2]> {
    figures.into_iter().map(|figure| [figure; 2]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
}

/// Rounded to so many significant digits.
fn with_digits(number: f64, digits: usize) -> f64 {
    format!("{number:.*e}", digits - 1).parse().unwrap_or(number)
}

pub(crate) fn highest(figures: impl IntoIterator<Item = f64>) -> Option<f64> {
    figures.into_iter().reduce(f64::max)
}
