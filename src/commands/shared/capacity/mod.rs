//! The capacity report, which `run`, `find` and `merge` give.

mod brief;
mod export;
mod headline;
mod page;
mod view;

use super::command::{DocumentKind, Prepared, Requester};
use crate::analysis::{Requirement, analyse};
use crate::humanize::{self, did_you_mean};
use crate::plan::values;
use crate::report::csv::Rows;
use crate::report::html::{Page, Part, live};
use crate::report::junit::TestSuite;
use crate::report::view::Summary;
use crate::report::{Assessment, Config, Document, Header, Layout, Parameter, Profile, Purpose, Report, Series};
use crate::{Error, Plan, Result, Schedule};
use brief::SeriesAnswer;
use std::path::PathBuf;
pub use view::offer_a_search;

pub const KIND: DocumentKind = DocumentKind {
    schema_name: "report",
    brief_key: "series",
    brief_schema: schemars::SchemaGenerator::subschema_for::<Vec<SeriesAnswer>>,
    ..DocumentKind::of::<Report, ()>(Report::KIND)
};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "For CI")]
pub struct Gate {
    /// Exit with 1 unless the server is known to take N; repeatable
    #[arg(long, value_name = "[WORKLOAD=]N", value_parser = requirement)]
    pub require: Vec<Requirement>,
    /// Also add the run to a folder, for `history` and `compare`
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub history: Option<PathBuf>,
}

pub fn requirement(text: &str) -> Result<Requirement, String> {
    let (workload, value) = text.rsplit_once('=').map_or((None, text), |(name, value)| (Some(name.into()), value));
    let value = values::number(value).map_err(|why| format!("expected N or WORKLOAD=N, and as for N, {why}"))?;
    Ok(Requirement { workload, value })
}

impl Gate {
    pub fn prepare_capacity(self, plan: &Plan, requester: &Requester<'_>) -> Result<Prepared> {
        let Self { require, history } = self;
        let experiment = requester.runner.experiment(plan, &require)?;
        check_claims(&require, history.is_some(), experiment.config(), requester)?;
        note_sizing(&experiment.schedule, requester);
        let prepared = Prepared::new(experiment, move |mut runs| {
            let mut report = analyse(runs.remove(0));
            report.require(&require);
            offer_a_search(&mut report);
            Ok(report)
        });
        Ok(Prepared { history, ..prepared })
    }
}

/// The schedule of a search or a list would otherwise be longer than its flags explain.
fn note_sizing(schedule: &Schedule, requester: &Requester<'_>) {
    let observed = schedule.trials.iter().filter(|trial| trial.purpose == Purpose::Observe);
    let seconds: f64 = observed.map(|trial| trial.seconds).sum();
    if seconds > 0.0 {
        let length = humanize::length(seconds.ceil());
        (requester.note)(&format!("If --require is not met, sizing the pools takes up to {length} more."));
    }
}

/// Says before the run what would otherwise disappoint after it.
fn check_claims(
    requirements: &[Requirement],
    keeps_history: bool,
    config: &Config,
    requester: &Requester<'_>,
) -> Result<()> {
    check_workloads(requirements, config)?;
    let highest = requirements.iter().map(|requirement| requirement.value).reduce(f64::max);
    if config.shard.is_some_and(|shard| shard.count > 1) && (highest.is_some() || keeps_history) {
        let remedy = "give --require and --history to `kneepoint merge`";
        return Err(Error::Refused(format!("--shard: one shard claims no capacity; {remedy}")));
    }
    if highest.is_some() && config.parameter == Parameter::MaxInFlight {
        return Err(Error::Refused("--require: a sweep of max_in_flight has no capacity; sweep the rate".into()));
    }
    if let Some((required, top)) = highest.zip(config.values.last()).filter(|(required, top)| *required > top.get()) {
        (requester.note)(&format!("--require {required} cannot be met: the highest value of this run is {top}."));
    }
    Ok(())
}

/// A misspelt name should not take a whole run to show.
pub(crate) fn check_workloads(requirements: &[Requirement], config: &Config) -> Result<()> {
    let known = || config.workloads.keys().map(String::as_str);
    let mut named = requirements.iter().filter_map(|requirement| requirement.workload.as_deref());
    match named.find(|name| !config.workloads.contains_key(*name)) {
        Some(name) => Err(Error::Refused(format!(
            "--require: `{name}` is not among this run's workloads ({}){}",
            humanize::list(known()),
            did_you_mean(name, known())
        ))),
        None => Ok(()),
    }
}

impl Document for Report {
    fn header(&self) -> &Header {
        &self.header
    }

    fn command(&self) -> &'static str {
        if self.config.search().is_some() { "find" } else { "run" }
    }

    fn brief(&self) -> serde_json::Value {
        serde_json::json!(self.series.iter().map(|series| SeriesAnswer::of(self, series)).collect::<Vec<_>>())
    }

    fn withhold_verdicts(&mut self) {
        self.header.withhold_verdicts();
        self.requirements.clear();
        for series in &mut self.series {
            let Series { workload, parameter, mut points, .. } = std::mem::take(series);
            points.retain(|point| point.assessment != Assessment::NotRun);
            *series =
                Series { workload, parameter, points, sentence: self.header.sentence.clone(), ..Series::default() };
        }
    }

    fn advice(&self) -> &'static str {
        if self.gates_passed {
            "Read each series' sentence, and the warnings. To judge a change, call reliability_compare_builds with a base_ref."
        } else {
            "The server gave wrong answers under load. Read findings, and correct that before you trust a figure."
        }
    }

    fn rows(&self) -> Rows {
        export::rows(self)
    }

    fn figures_so_far(&self) -> Vec<Part> {
        self.series.iter().flat_map(live::workload).collect()
    }

    fn profiles(&self) -> &[Profile] {
        &self.profiles
    }
}

impl Layout for Report {
    fn summary(&self) -> Summary {
        view::summary(self)
    }

    fn page(&self) -> Page {
        page::page(self)
    }

    fn test_suites(&self) -> Vec<TestSuite> {
        export::test_suites(self)
    }
}
