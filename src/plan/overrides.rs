//! What flags, or a program, may change in a plan. Each field is also the one declaration of its flag.

use super::duration::Warmup;
use super::values::{assignment, number, one_of, seconds, warmup, whole};
use crate::record::{Parameter, Profiler, Shard};
use std::path::PathBuf;
use std::time::Duration;

const LOAD: &str = "Load (a flag overrides the plan)";
const QUALIFYING: &str = "What qualifies";
const OTHER_KINDS: &str = "Other kinds of run";

/// Settings that take the place of a plan's own. Each is checked when the plan is run.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "What to measure")]
#[non_exhaustive]
pub struct Overrides {
    /// One of the plan's targets, or `store`, the reference server
    #[arg(long, value_name = "NAME")]
    pub target: Option<String>,
    /// Set the plan's {{var.NAME}}; repeatable
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    pub vars: Vec<(String, String)>,
    /// The source of every random number [default: the plan's setting, or random; 0 for shards]
    #[arg(long, value_name = "N", value_parser = whole::<u64>)]
    pub seed: Option<u64>,
    /// Files that the reference server is seeded with, 256 to 8192 [default: 1024]
    #[arg(long, value_name = "N", value_parser = whole::<u32>)]
    pub files: Option<u32>,
    /// The folder of the `kneepoint` to run as the reference server [default: this one]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub bin_dir: Option<PathBuf>,
    /// A first look: 1, 4, 16 and 64 clients, 2 s windows, 0.5 s of warm-up and no repeats
    #[arg(long, help_heading = LOAD)]
    pub quick: bool,
    /// Numbers of clients that each wait for their reply [default: the plan's list, or 1,2,4,8,16,32,64,128]
    #[arg(long, help_heading = LOAD, value_name = "N,...", value_delimiter = ',', value_parser = whole::<u32>, allow_hyphen_values = true)]
    pub levels: Option<Vec<u32>>,
    /// Operations a second, such as 100,200,400, however slow the replies are
    #[arg(long, help_heading = LOAD, value_name = "N,...", value_delimiter = ',', value_parser = number)]
    #[arg(allow_hyphen_values = true, conflicts_with = "levels")]
    pub rates: Option<Vec<f64>>,
    /// Trials at each value [default: the plan's setting, or 2]
    #[arg(long, help_heading = LOAD, value_name = "N", value_parser = whole::<u32>)]
    pub repeat: Option<u32>,
    /// The most connections that carry a rate [default: the plan's setting, or 128]
    #[arg(long, help_heading = LOAD, value_name = "N", value_parser = whole::<u32>)]
    pub max_in_flight: Option<u32>,
    /// The workloads to run [default: the plan's choice, or all]
    #[arg(long = "mixes", visible_alias = "workloads", help_heading = LOAD, value_name = "NAME,...", value_delimiter = ',')]
    pub workloads: Option<Vec<String>>,
    /// Each trial's measured window [default: the plan's setting, or 10]
    #[arg(long = "duration-secs", help_heading = LOAD, value_name = "S", value_parser = seconds)]
    pub duration: Option<Duration>,
    /// Unmeasured load before the window; `auto` lasts until latency is steady, up to 30 s or `auto:S` [default: the plan's setting, or 2]
    #[arg(long = "warmup-secs", help_heading = LOAD, value_name = "S", value_parser = warmup)]
    pub warmup: Option<Warmup>,
    /// Rest after each trial [default: the plan's setting, or 0]
    #[arg(long = "pause-secs", help_heading = LOAD, value_name = "S", value_parser = seconds)]
    pub pause: Option<Duration>,
    /// Load threads [default: a quarter of the cores, from 1 to 8]
    #[arg(long, help_heading = LOAD, value_name = "N", value_parser = whole::<u32>)]
    pub threads: Option<u32>,
    /// Give the server and the load threads separate cores
    #[arg(long, help_heading = LOAD)]
    pub pin: bool,
    /// The p95 latency that a read must meet [default: the plan's objectives, or 100]
    #[arg(long, help_heading = QUALIFYING, value_name = "MS", value_parser = number)]
    pub read_p95_ms: Option<f64>,
    /// The p95 latency that a write must meet [default: the plan's objectives, or 1000]
    #[arg(long = "submit-p95-ms", visible_alias = "write-p95-ms", help_heading = QUALIFYING, value_name = "MS", value_parser = number)]
    pub write_p95_ms: Option<f64>,
    /// Attempts that each operation needs in a trial [default: the plan's setting, or 100]
    #[arg(long, help_heading = QUALIFYING, value_name = "N", value_parser = whole::<u64>)]
    pub min_samples: Option<u64>,
    /// Also kill the server under each writing workload, and look for lost writes
    #[arg(long, help_heading = OTHER_KINDS)]
    pub crash_check: bool,
    /// Show where the reference server's calls spend their time, claiming no capacity
    #[arg(long, help_heading = OTHER_KINDS)]
    pub timings: bool,
    /// Run part I of N of the schedule, for `merge`
    #[arg(long, help_heading = OTHER_KINDS, value_name = "I/N", conflicts_with = "profile")]
    pub shard: Option<Shard>,
    /// Add trials under a profiler, outside the figures, and show each function's time; auto chooses the profiler [default NAME: auto]
    #[arg(long, help_heading = "Which code is it?", value_name = "NAME", value_parser = one_of::<Profiler>(&Profiler::NAMES))]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "auto")]
    pub profile: Option<Profiler>,
    /// The form of progress and messages on standard error [default: text]
    #[arg(long, help_heading = "Output", value_name = "FORMAT", value_parser = ["text", "json"])]
    pub(crate) log_format: Option<String>,
    /// Let a debug build measure, claiming no capacity
    #[arg(long, help_heading = "This machine")]
    pub allow_debug: bool,
    /// Search for the limit, instead of sweeping a list.
    #[arg(skip)]
    pub find: Option<Find>,
    /// Start every trial with this many times the rows in each PostgreSQL and MySQL that Kneepoint starts.
    #[arg(skip)]
    pub grow: Option<u32>,
    /// The command line that led here, for the report.
    #[arg(skip)]
    pub(crate) command: Vec<String>,
}

/// The terms of a search, as `kneepoint find` takes them. Each has a default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Find {
    /// The rate, which is the default, or the clients.
    pub by: Option<Parameter>,
    /// The p99 that every operation must meet, in place of the plan's objectives.
    pub p99_ms: Option<f64>,
    /// The lowest load to try.
    pub from: Option<f64>,
    /// The highest load to try.
    pub to: Option<f64>,
    /// How close the two ends must come, as a share; 0.05 by default.
    pub precision: Option<f64>,
    /// The time for each workload; two minutes by default.
    pub budget: Option<Duration>,
}

impl std::str::FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/').map(|(index, count)| (index.parse(), count.parse())) {
            Some((Ok(index), Ok(count))) if (1..=count).contains(&index) => Ok(Self { index, count }),
            _ => Err("expected I/N with I from 1 to N, such as 2/4".into()),
        }
    }
}

/// The most that a policy allows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ceilings {
    pub rate: Option<f64>,
    pub clients: Option<u32>,
    pub in_flight: Option<u32>,
    /// A run may take no longer than it has booked.
    pub limits_time: bool,
}

impl Ceilings {
    /// The ceilings of a load whose every operation may be tried so many times.
    pub fn with_room_for(self, tries: u32) -> Self {
        if tries == 1 {
            return self;
        }
        Self { rate: self.rate.map(|rate| (rate / f64::from(tries) * 100.0).floor() / 100.0), ..self }
    }
}
