//! Saved runs over time: the trend of each workload, and the base for a new run.

use super::answer::{History, KIND, Trend, TrendRun};
use super::shifts::find_levels;
use crate::analysis::capacity::bracket::partial_shards;
use crate::analysis::compare::comparable::terms;
use crate::analysis::compare::plans::plan_difference;
use crate::analysis::explain::{phrases::objectives, warnings::host_differences};
use crate::analysis::{Header, Report, Series, Warning, WarningKind, range};
use crate::humanize::counted;
use crate::record::{Config, Level, Status};
use crate::report::history_folder::{SavedRun, oldest_first};
use indexmap::{IndexMap, IndexSet};

/// Knee and capacity over the runs. `damaged` names the files that could not be read.
pub(crate) fn history(runs: &[SavedRun], damaged: Vec<Warning>) -> History {
    let mut groups: Vec<Vec<&SavedRun>> = Vec::new();
    for saved in oldest_first(runs) {
        let (config, own_settings) = (&saved.1.config, settings(&saved.1.config));
        let continues = |group: &&mut Vec<&SavedRun>| {
            let last = newest(group);
            last.vars == config.vars && settings(last) == own_settings && plan_difference(last, config).is_none()
        };
        match groups.iter_mut().find(continues) {
            Some(group) => group.push(saved),
            None => groups.push(vec![saved]),
        }
    }
    let mut warnings = damaged;
    warnings.extend(groups.iter().find_map(|group| {
        let (first, rest) = group.split_first()?;
        let (other, how) =
            rest.iter().find_map(|other| Some((&other.0, host_differences(&first.1.host, &other.1.host)?)))?;
        let message = format!("{} and {other} come from unlike machines: {how}.", first.0);
        Some(Warning::new(WarningKind::UnlikeHosts, message, "Keep one history folder for each kind of machine."))
    }));
    let debug = runs.iter().filter(|(_, report)| report.config.debug_build).count() as u64;
    warnings.extend((debug > 0).then(|| {
        let message = format!(
            "{} used a debug build; such runs have trends of their own and no capacity.",
            counted(debug, "run")
        );
        Warning::new(WarningKind::DebugBuild, message, "Save only runs of release builds.")
    }));
    let mut all: Vec<(Trend, &Config)> = Vec::new();
    for group in &groups {
        all.extend(trends(group).into_iter().map(|trend| (trend, newest(group))));
    }
    let trends = all.iter().map(|own| Trend { set_apart_by: set_apart_by(own, &all), ..own.0.clone() }).collect();
    let sentence =
        format!("The folder holds {} in {}.", counted(runs.len() as u64, "run"), counted(all.len() as u64, "trend"));
    History { header: Header { sentence, warnings, ..Header::new(KIND) }, trends }
}

fn newest<'a>(group: &[&'a SavedRun]) -> &'a Config {
    &group[group.len() - 1].1.config
}

fn settings(config: &Config) -> Vec<(&'static str, String)> {
    let switch = |is_on: bool| if is_on { "yes" } else { "no" }.to_owned();
    [vec![("debug build", switch(config.debug_build)), ("timings", switch(config.timings))], terms(config)].concat()
}

/// The first setting, or else the first part of its plan, that differs from each trend of the same name.
fn set_apart_by((trend, config): &(Trend, &Config), all: &[(Trend, &Config)]) -> Option<String> {
    let mut said: IndexSet<String> = IndexSet::new();
    for (other, of_other) in all {
        if (&other.target, &other.vars, &other.workload) != (&trend.target, &trend.vars, &trend.workload) {
            continue;
        }
        match settings(config).into_iter().zip(settings(of_other)).find(|(own, theirs)| own != theirs) {
            Some(((name, value), _)) => said.extend([format!("{name}: {value}")]),
            None => said.extend(plan_difference(config, of_other).map(|difference| difference.of_first())),
        }
    }
    (!said.is_empty()).then(|| Vec::from_iter(said).join("; "))
}

fn trends(group: &[&SavedRun]) -> Vec<Trend> {
    let mut by_workload: IndexMap<&String, Vec<(&SavedRun, &Series)>> = IndexMap::new();
    for &saved in group {
        for series in &saved.1.series {
            by_workload.entry(&series.workload).or_default().push((saved, series));
        }
    }
    by_workload.into_values().map(|entries| trend(&entries)).collect()
}

fn trend(entries: &[(&SavedRun, &Series)]) -> Trend {
    let ((_, first), of_first) = entries[0];
    let spread = |figure: fn(&Series) -> Option<f64>| {
        range(entries.iter().filter(|((_, report), _)| is_whole(report)).filter_map(|(_, series)| figure(series)))
    };
    let run = |((file, report), series): &(&SavedRun, &Series)| TrendRun {
        file: file.clone(),
        started_at: report.started_at.clone(),
        git: report.host.git.clone(),
        status: report.status,
        gates_passed: report.gates_passed,
        knee_status: series.knee_status,
        knee: series.knee.map(|knee| knee.value),
        capacity: series.capacity,
        bracket: series.bracket,
        died: series.died.is_some(),
        throughput: series.best_throughput(),
    };
    let mut trend = Trend {
        target: first.config.target.clone(),
        vars: first.config.vars.clone(),
        workload: of_first.workload.clone(),
        parameter: of_first.parameter.to_string(),
        values: of_first.points.iter().map(|point| point.value).filter(|_| first.config.search().is_none()).collect(),
        searched: first.config.search().map(|_| objectives(&first.config, &of_first.workload)),
        runs: entries.iter().map(run).collect(),
        knee_range: spread(|series| Some(series.knee?.value.0)),
        capacity_range: spread(|series| series.bracket.lower.map(Level::get)),
        throughput_range: spread(Series::best_throughput),
        ..Trend::default()
    };
    find_levels(&mut trend, &entries[entries.len() - 1].0.1.config);
    trend
}

fn is_whole(report: &Report) -> bool {
    report.status == Status::Complete && partial_shards(&report.config, &report.shards).is_none()
}
