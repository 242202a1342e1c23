//! What a command tells the registry of itself.

use super::preview;
use super::query::Query;
use crate::experiment::Experiment;
use crate::record::{Config, Run};
use crate::report::Document;
use crate::report::load::Reader;
use crate::report::view::{Block, progress};
use crate::{Plan, Result, Runner, ScheduledTrial};
use clap::ArgMatches;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) struct Command {
    pub name: &'static str,
    /// One line, for `--help`, the console and MCP.
    pub summary: &'static str,
    pub topic: Topic,
    /// What each does, and how it is typed.
    pub examples: &'static [(&'static str, &'static str)],
    /// The groups of `options` that it takes, beside those that say what to measure.
    pub takes: &'static [&'static [&'static str]],
    /// Help for those of them that mean something else here.
    pub helps: &'static [(&'static str, &'static str)],
    /// What a person would ask, in the console.
    pub question: &'static str,
    /// The flags that its form shows first, each with its label.
    pub form: &'static [(&'static str, &'static str)],
    /// The values that its form starts with.
    pub preset: &'static [(&'static str, &'static str)],
    pub tool: Tool,
    /// For one that only reads saved runs, and that MCP offers.
    pub query: Option<Query>,
    pub kind: DocumentKind,
    pub add_options: fn(clap::Command) -> clap::Command,
    pub work: Work,
}

/// The heading of `--help` that it stands under.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Topic {
    Capacity,
    Cause,
    Change,
    Holding,
    Plans,
    Results,
}

/// How MCP offers it.
pub(crate) struct Tool {
    pub name: &'static str,
    /// The argument that holds its flags, and the same in a dry run.
    pub argument: &'static str,
    pub dry_run_argument: &'static str,
    /// If it has any, only these flags stand in that argument, and the others in its `terms`.
    pub leading: &'static [&'static str],
    /// It takes seconds, so the tool waits for the answer.
    pub waits: bool,
}

impl Tool {
    pub const fn new(name: &'static str, dry_run_argument: &'static str) -> Self {
        Self { name, argument: "terms", dry_run_argument, leading: &[], waits: false }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct DocumentKind {
    pub reader: Reader,
    /// What `kneepoint schema` calls it.
    pub schema_name: &'static str,
    pub schema: fn() -> Schema,
    /// Where a run's summary holds the document's brief.
    pub brief_key: &'static str,
    pub brief_schema: fn(&mut SchemaGenerator) -> Schema,
}

impl DocumentKind {
    pub const fn of<D: Document + DeserializeOwned + JsonSchema, Brief: JsonSchema>(kind: &'static str) -> Self {
        Self {
            reader: Reader::of::<D>(kind),
            schema_name: kind,
            schema: || schemars::schema_for!(D),
            brief_key: kind,
            brief_schema: SchemaGenerator::subschema_for::<Option<Brief>>,
        }
    }
}

pub(crate) enum Work {
    Measure(fn(&ArgMatches, Plan, &Requester<'_>) -> Result<Prepared>),
    Read(fn(&ArgMatches) -> Result<Derived>),
}

/// The options of a command that starts servers.
pub(crate) trait Measure: clap::Args {
    /// Checks all that can be checked without starting anything.
    fn prepare(self, plan: Plan, requester: &Requester<'_>) -> Result<Prepared>;
}

/// The options of a command that only reads saved runs.
pub(crate) trait Read: clap::Args {
    fn read(self) -> Result<Derived>;
}

/// A result that can be made again from its inputs, and the history folder to add it to.
pub(crate) type Derived = (Box<dyn Document>, Option<PathBuf>);

impl Command {
    pub const fn measuring<O: Measure>(kind: DocumentKind) -> Self {
        let work = Work::Measure(|matches, plan, requester| O::from_arg_matches(matches)?.prepare(plan, requester));
        Self::new(kind, O::augment_args, work)
    }

    pub const fn reading<O: Read>(kind: DocumentKind) -> Self {
        Self::new(kind, O::augment_args, Work::Read(|matches| O::from_arg_matches(matches)?.read()))
    }

    const fn new(kind: DocumentKind, add_options: fn(clap::Command) -> clap::Command, work: Work) -> Self {
        let (name, summary, question, topic, tool) = ("", "", "", Topic::Results, Tool::new("", ""));
        Self {
            name,
            summary,
            topic,
            examples: &[],
            takes: &[],
            helps: &[],
            question,
            form: &[],
            preset: &[],
            tool,
            query: None,
            kind,
            add_options,
            work,
        }
    }

    pub fn measures(&self) -> bool {
        matches!(self.work, Work::Measure(_))
    }
}

/// What a command cannot say for itself.
pub(crate) struct Requester<'a> {
    pub runner: &'a Runner,
    /// Where the default plan is looked for.
    pub folder: &'a Path,
    /// The command line that would ask the same.
    pub command: Vec<String>,
    /// Takes remarks for the user.
    pub note: &'a dyn Fn(&str),
}

/// Makes the answer from the variants' records.
pub(crate) type Conclusion = Arc<dyn Fn(Vec<Run>) -> Result<Box<dyn Document>> + Send + Sync>;

/// An experiment that nothing stands against.
pub(crate) struct Prepared {
    pub experiment: Experiment,
    pub conclude: Conclusion,
    /// What a dry run says.
    pub preview: fn(&Experiment) -> Vec<Block>,
    pub narration: Narration,
    /// A folder to add the result to.
    pub history: Option<PathBuf>,
}

/// The words for its progress.
#[derive(Clone)]
pub(crate) struct Narration {
    /// What it is doing, if it knows only its budget and not how many trials it will take.
    pub goal: String,
    pub trial_name: fn(&ScheduledTrial, &Config) -> String,
    /// What each variant is called in a pair, if not base and candidate.
    pub sides: Vec<String>,
}

impl Prepared {
    pub fn new<D: Document>(
        experiment: Experiment,
        conclude: impl Fn(Vec<Run>) -> Result<D> + Send + Sync + 'static,
    ) -> Self {
        let goal = format!("Searching for the limit of {}", experiment.config().target);
        Self {
            experiment,
            conclude: Arc::new(move |runs| Ok(Box::new(conclude(runs)?))),
            preview: preview::schedule,
            narration: Narration { goal, trial_name: progress::trial_name, sides: Vec::new() },
            history: None,
        }
    }
}
