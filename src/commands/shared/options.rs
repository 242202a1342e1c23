//! The options that every measuring command has, or can take. One declaration gives each its flag, its help and its
//! place in the API, in MCP and in the console.

use super::command::{Command, Requester};
use crate::plan::DEFAULT_PLAN;
use crate::{Error, Overrides, Plan, Result};
use clap::{ArgGroup, ArgMatches, Args as _, FromArgMatches as _, ValueHint};
use std::path::PathBuf;

/// What each trial is like, whatever chooses its load.
pub const TRIALS: &[&str] = &[
    "max_in_flight",
    "workloads",
    "duration",
    "warmup",
    "pause",
    "threads",
    "pin",
    "read_p95_ms",
    "write_p95_ms",
    "min_samples",
    "allow_debug",
];
pub const LIST_OF_LOADS: &[&str] = &["quick", "levels", "rates", "repeat"];
pub const PROFILE: &[&str] = &["profile"];
pub const OTHER_KINDS_OF_RUN: &[&str] = &["crash_check", "timings", "shard"];

pub const ONE_WORKLOAD: (&str, &str) =
    ("workloads", "The one workload to run [default: the one with the most operations]");

#[derive(Default, clap::Args)]
pub(crate) struct Common {
    /// The plan file [default: capacity.toml if it is here, else the reference server]
    #[arg(value_hint = ValueHint::FilePath)]
    plan: Option<PathBuf>,
    /// With --url, starts the server for each trial; {{port}} is a free port
    #[arg(last = true)]
    command: Vec<String>,
    /// GET this URL instead of following a plan
    #[arg(long, help_heading = "What to measure", conflicts_with_all = ["plan", "target"], value_hint = ValueHint::Url)]
    url: Option<String>,
    #[command(flatten)]
    pub overrides: Overrides,
    #[command(flatten)]
    pub output: Output,
    /// Show the schedule and its length, and start nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Also serve a page that follows the run, and print its address on standard error
    #[arg(long)]
    pub watch: bool,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct Output {
    /// Also write a new .html, .json, .md, .xml (JUnit), .csv or .folded (stacks) file; repeatable
    #[arg(long = "report", value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub reports: Vec<PathBuf>,
    /// Print JSON, and nothing else, on standard output
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "This machine")]
pub(crate) struct Machine {
    /// Ceilings that no run may exceed [default: $KNEEPOINT_POLICY]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub policy: Option<PathBuf>,
    /// Where to make the run's private directory [default: the system's, or /var/tmp if that is in memory]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub temp_dir: Option<PathBuf>,
}

impl Command {
    /// Its own options, and the common ones that it takes.
    pub fn grammar(&self) -> clap::Command {
        let mut grammar = (self.add_options)(clap::Command::new(self.name)).next_help_heading(None);
        if !self.measures() {
            grammar = Output::augment_args(grammar);
        }
        let optional = [TRIALS, LIST_OF_LOADS, PROFILE, OTHER_KINDS_OF_RUN].concat();
        let common = Common::augment_args(clap::Command::new(""));
        for arg in common.get_arguments().filter(|_| self.measures()) {
            let id = arg.get_id().as_str();
            if optional.contains(&id) && !self.takes.concat().contains(&id) {
                // An empty group cannot be typed, and lets `Common` ask for the flag and find it unset.
                grammar = grammar.group(ArgGroup::new(arg.get_id().clone()));
            } else if let Some((_, help)) = self.helps.iter().find(|(own, _)| *own == id) {
                grammar = grammar.arg(arg.clone().help(*help));
            } else {
                grammar = grammar.arg(arg.clone());
            }
        }
        // So that a negative number is refused as one, and not as an unknown flag.
        grammar.about(self.summary).long_about(None).args_override_self(true).mut_args(|arg| {
            let takes_a_value = arg.get_long().is_some() && arg.get_action().takes_values();
            arg.allow_negative_numbers(takes_a_value)
        })
    }
}

impl Common {
    pub fn of(matches: &ArgMatches) -> Result<Self> {
        let mut common = Self::default();
        common.update_from_arg_matches(matches)?;
        Ok(common)
    }

    pub fn plan(&self, requester: &Requester<'_>) -> Result<Plan> {
        let default = requester.folder.join(DEFAULT_PLAN);
        if self.url.is_none() && !self.command.is_empty() {
            let remedy = "add --url URL, or name the server under `command` in a plan";
            return Err(Error::Refused(format!("the words after `--` start a server for --url alone; {remedy}")));
        }
        let mut plan = match (&self.url, &self.plan) {
            (Some(url), _) => Plan::url(url, &self.command)?,
            (None, Some(path)) if path.to_string_lossy().contains("://") => {
                return Err(Error::Refused(format!("{} is no plan file; put --url before it", path.display())));
            }
            (None, Some(path)) => Plan::load(path)?,
            // A dangling link is a mistake to report, and no reason to measure something else.
            (None, None) if default.symlink_metadata().is_ok() => Plan::load(default)?,
            (None, None) => {
                if self.overrides.target.is_none() {
                    (requester.note)(&format!(
                        "There is no {DEFAULT_PLAN} here, so the target is the reference server."
                    ));
                }
                Plan::reference()?
            }
        };
        plan.overrides = Overrides { command: requester.command.clone(), ..self.overrides.clone() };
        Ok(plan)
    }
}
