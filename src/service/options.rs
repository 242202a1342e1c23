//! The options that several requests share. One declaration gives each its flag, its help and its place in the API.

use super::values::{assignment, number, one_of, seconds, warmup, whole};
use crate::plan::duration::{Length, Warmup};
use crate::record::Profiler;
use crate::{Error, Overrides, Plan, Result};
use clap::ValueHint;
use std::path::{Path, PathBuf};

/// The plan that `init` writes and that a request falls back on.
pub(crate) const DEFAULT_PLAN: &str = "capacity.toml";

/// What a request cannot say for itself.
pub(super) struct Caller<'a> {
    pub allow_debug: bool,
    /// Where the default plan is looked for.
    pub folder: &'a Path,
    pub command: Vec<String>,
    pub note: &'a dyn Fn(&str),
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What to measure")]
pub(super) struct Subject {
    /// The plan file [default: capacity.toml if it is here, else the reference server]
    #[arg(help_heading = None::<&str>, value_hint = ValueHint::FilePath)]
    plan: Option<PathBuf>,
    /// With --url, starts the server for each trial; {{port}} is a free port
    #[arg(help_heading = None::<&str>, last = true)]
    command: Vec<String>,
    /// GET this URL instead of following a plan
    #[arg(long, conflicts_with_all = ["plan", "target"], value_hint = ValueHint::Url)]
    url: Option<String>,
    /// One of the plan's targets, or `store`, the reference server
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// Set the plan's {{var.NAME}}; repeatable
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    vars: Vec<(String, String)>,
    /// The source of every random number [default: random; 0 for shards]
    #[arg(long, value_name = "N", value_parser = whole::<u64>, allow_negative_numbers = true)]
    seed: Option<u64>,
    /// Files that the reference server is seeded with [default: 1024]
    #[arg(long, value_name = "N", value_parser = whole::<u32>, allow_negative_numbers = true)]
    files: Option<u32>,
    /// The folder of the `kneepoint` to run as the reference server [default: this one]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    bin_dir: Option<PathBuf>,
}

impl Subject {
    pub(super) fn plan(self, caller: &Caller<'_>) -> Result<Plan> {
        let default = caller.folder.join(DEFAULT_PLAN);
        let mut plan = match (&self.url, &self.plan) {
            (Some(url), _) => Plan::url(url, &self.command)?,
            _ if !self.command.is_empty() => {
                let remedy = "add --url URL, or name the server under `command` in a plan";
                return Err(Error::Refused(format!("the words after `--` start a server for --url alone; {remedy}")));
            }
            (None, Some(path)) if path.to_string_lossy().contains("://") => {
                return Err(Error::Refused(format!("{} is no plan file; put --url before it", path.display())));
            }
            (None, Some(path)) => Plan::load(path)?,
            // A dangling link is a mistake to report, and no reason to measure something else.
            (None, None) if default.symlink_metadata().is_ok() => Plan::load(default)?,
            (None, None) => {
                if self.target.is_none() {
                    (caller.note)(&format!("There is no {DEFAULT_PLAN} here, so the target is the reference server."));
                }
                Plan::reference()?
            }
        };
        plan.overrides = Overrides {
            target: self.target,
            vars: self.vars,
            seed: self.seed,
            files: self.files,
            bin_dir: self.bin_dir,
            allow_debug: caller.allow_debug,
            command: caller.command.clone(),
            ..Overrides::default()
        };
        Ok(plan)
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Load (a flag overrides the plan)")]
pub(super) struct Load {
    /// A first look: four levels, 2 s windows and no repeats
    #[arg(long)]
    quick: bool,
    /// Sweep these numbers of clients, in a closed loop [default: 1,2,4,8,16,32,64,128]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = whole::<u32>, allow_hyphen_values = true)]
    levels: Option<Vec<u32>>,
    /// Sweep these operations a second instead, in an open loop
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = number, allow_hyphen_values = true)]
    #[arg(conflicts_with = "levels")]
    rates: Option<Vec<f64>>,
    /// Trials at each value [default: 2]
    #[arg(long, value_name = "N", value_parser = whole::<u32>, allow_negative_numbers = true)]
    repeat: Option<u32>,
    #[command(flatten)]
    trials: Trials,
}

// What each trial is like, whatever chooses its load.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Load (a flag overrides the plan)")]
pub(super) struct Trials {
    /// The connections that carry an open loop [default: 128]
    #[arg(long, value_name = "N", value_parser = whole::<u32>, allow_negative_numbers = true)]
    max_in_flight: Option<u32>,
    /// The workloads to run [default: all]
    #[arg(long, visible_alias = "workloads", value_name = "NAME,...", value_delimiter = ',')]
    mixes: Option<Vec<String>>,
    /// Each trial's measured window [default: 10]
    #[arg(long = "duration-secs", value_name = "S", value_parser = seconds, allow_negative_numbers = true)]
    duration: Option<Length>,
    /// Unmeasured load before the window; `auto` lasts until latency is steady, up to 30 s or `auto:S` [default: 2]
    #[arg(long = "warmup-secs", value_name = "S", value_parser = warmup, allow_negative_numbers = true)]
    warmup: Option<Warmup>,
    /// Rest after each trial [default: 0]
    #[arg(long = "pause-secs", value_name = "S", value_parser = seconds, allow_negative_numbers = true)]
    pause: Option<Length>,
    /// Load threads [default: a quarter of the cores, from 1 to 8]
    #[arg(long, value_name = "N", value_parser = whole::<u32>, allow_negative_numbers = true)]
    threads: Option<u32>,
    /// Give the server and the load threads separate cores
    #[arg(long)]
    pin: bool,
    #[command(flatten)]
    objectives: Objectives,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Which code is it?")]
pub(super) struct Profiling {
    /// Add trials under a profiler, outside the figures, and show each function's time [default NAME: auto]
    #[arg(long, value_name = "NAME", num_args = 0..=1, require_equals = true, default_missing_value = "auto")]
    #[arg(value_parser = one_of::<Profiler>(&Profiler::NAMES))]
    pub profile: Option<Profiler>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What qualifies")]
struct Objectives {
    /// The p95 latency that a read must meet [default: 100]
    #[arg(long, value_name = "MS", value_parser = number, allow_negative_numbers = true)]
    read_p95_ms: Option<f64>,
    /// The same for a write [default: 1000]
    #[arg(long, visible_alias = "write-p95-ms", value_name = "MS", value_parser = number, allow_negative_numbers = true)]
    submit_p95_ms: Option<f64>,
    /// Attempts that each operation needs in a trial [default: 100]
    #[arg(long, value_name = "N", value_parser = whole::<u64>, allow_negative_numbers = true)]
    min_samples: Option<u64>,
}

impl Load {
    pub fn apply(self, plan: Plan) -> Plan {
        let Self { quick, levels, rates, repeat, trials } = self;
        let mut plan = trials.apply(plan);
        plan.overrides = Overrides { quick, levels, rates, repeat, ..plan.overrides };
        plan
    }
}

impl Trials {
    pub fn apply(self, mut plan: Plan) -> Plan {
        plan.overrides = Overrides {
            max_in_flight: self.max_in_flight,
            workloads: self.mixes,
            duration: self.duration.map(|length| length.0),
            warmup: self.warmup.and_then(|warmup| warmup.length),
            warmup_auto: self.warmup.is_some_and(|warmup| warmup.auto),
            pause: self.pause.map(|length| length.0),
            threads: self.threads,
            pin: self.pin,
            read_p95_ms: self.objectives.read_p95_ms,
            write_p95_ms: self.objectives.submit_p95_ms,
            min_samples: self.objectives.min_samples,
            ..plan.overrides
        };
        plan
    }
}
