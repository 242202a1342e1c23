//! Joins the shards of one run, and analyses their trials together.

use crate::analysis::{CallBudget, Report, analyse_with_budgets};
use crate::commands::shared::capacity::offer_a_search;
use crate::humanize::cut;
use crate::record::{Config, MergedShard, Run, Status};
use crate::{Error, Result};
use indexmap::IndexMap;

/// Pools the reports of a run's shards. With shards missing, the result claims no capacity and can
/// be merged further.
///
/// # Errors
///
/// [`Error::Refused`] for a report that is no shard, a repeated shard, and shards of other plans,
/// seeds or builds.
pub fn merge(reports: Vec<Report>) -> Result<Report> {
    let refused = |why: String| Error::Refused(format!("cannot merge: {why}"));
    let (mut runs, mut budgets) = (Vec::new(), IndexMap::<String, CallBudget>::new());
    for (position, report) in reports.into_iter().enumerate() {
        runs.push(shard_run(&report).map_err(|why| refused(format!("report {} {why}", position + 1)))?);
        // Each shard has counted for itself, and the worst verdict stands.
        for budget in report.header.call_budgets {
            if budgets.get(&budget.operation).is_none_or(|known| known.verdict < budget.verdict) {
                budgets.insert(budget.operation.clone(), budget);
            }
        }
    }
    runs.sort_by_key(|run| run.shards[0].index);
    let mut runs = runs.into_iter();
    let mut whole = runs.next().ok_or_else(|| refused("no reports were given".into()))?;
    for run in runs {
        if let Some(why) = misfit(&whole, &run) {
            return Err(refused(why));
        }
        absorb(&mut whole, run);
    }
    whole.shards.sort_by_key(|shard| shard.index);
    whole.crash_checks.sort_by_key(|check| whole.config.workloads.get_index_of(&check.workload));
    whole.config.command = crate::humanize::without_flag(&whole.config.command, "--shard");
    let mut report = analyse_with_budgets(whole, budgets.into_values().collect());
    offer_a_search(&mut report);
    Ok(report)
}

/// A report as a merged run of at least one shard.
fn shard_run(report: &Report) -> Result<Run, &'static str> {
    let config = &report.config;
    let has_its_points = report.series.len() == config.workloads.len()
        && report.series.iter().all(|series| series.points.len() == config.values.len());
    let mut run = report.to_run();
    if let Some(shard) = run.config.shard.take() {
        run.shards = vec![MergedShard { index: shard.index, count: shard.count, host: run.host.clone() }];
    }
    let count = run.shards.first().ok_or("is a whole run and no shard; make shards with `run --shard I/N`")?.count;
    let is_sound =
        has_its_points && run.shards.iter().all(|shard| shard.count == count && (1..=count).contains(&shard.index));
    if is_sound { Ok(run) } else { Err("is damaged: its results do not match its configuration") }
}

/// Why a run does not belong with the shards so far.
fn misfit(whole: &Run, run: &Run) -> Option<String> {
    let (first, next) = (&whole.shards[0], &run.shards[0]);
    let both = format!("shards {} and {}", first.index, next.index);
    let hashes = |run: &Run| run.host.executables.iter().map(|program| program.sha256.clone()).collect::<Vec<_>>();
    let commits = whole.host.git.as_ref().zip(run.host.git.as_ref());
    if first.count != next.count {
        Some(format!(
            "one schedule was split in {} and another in {}; give every shard the same N",
            first.count, next.count
        ))
    } else if let Some(twice) =
        run.shards.iter().find(|shard| whole.shards.iter().any(|held| held.index == shard.index))
    {
        Some(format!("shard {}/{} is there twice; give each shard once", twice.index, twice.count))
    } else if let Some(difference) = plan_difference(&whole.config, &run.config) {
        Some(format!("{both} differ in {difference}; run every shard with the same plan, flags and seed"))
    } else if hashes(whole) != hashes(run) {
        Some(format!(
            "{both} used other builds (the hashes of their executables differ); run every shard with the same build"
        ))
    } else {
        let (a, b) = commits.filter(|(a, b)| a.commit != b.commit)?;
        Some(format!("{both} ran at other commits ({} and {}); run every shard at the same one", a.commit, b.commit))
    }
}

/// The first setting that differs, apart from those that only say where and how a shard was started.
fn plan_difference(a: &Config, b: &Config) -> Option<String> {
    let settings = |config: &Config| {
        serde_json::json!(Config { command: Vec::new(), plan_file: None, threads: 0, ..config.clone() })
    };
    // Equal maps may be in another order, and the order decides which passes a shard takes.
    if a.workloads == b.workloads && !a.workloads.keys().eq(b.workloads.keys()) {
        return Some("the order of their workloads".into());
    }
    let (a, b) = (settings(a), settings(b));
    let (name, value) = a.as_object()?.iter().find(|(name, value)| b[name] != **value)?;
    Some(format!("`{name}` ({} and {})", cut(&value.to_string(), 100), cut(&b[name].to_string(), 100)))
}

fn absorb(whole: &mut Run, run: Run) {
    let add = |sum: &mut f64, more: f64| *sum = (*sum + more).clamp(0.0, f64::MAX);
    if whole.status == Status::Complete || run.status == Status::Failed {
        whole.status = run.status;
    }
    whole.error = whole.error.take().or(run.error);
    whole.started_at = run.started_at.min(std::mem::take(&mut whole.started_at));
    whole.cleanup_complete &= run.cleanup_complete;
    add(&mut whole.elapsed_ms, run.elapsed_ms);
    add(&mut whole.units.reserved, run.units.reserved);
    add(&mut whole.units.used, run.units.used);
    add(&mut whole.units.returned, run.units.returned);
    whole.trials.extend(run.trials);
    whole.crash_checks.extend(run.crash_checks);
    whole.loose_findings.extend(run.loose_findings);
    whole.shards.extend(run.shards);
}
