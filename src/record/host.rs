//! The machine, and what was used of it during a window.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a run took place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Host {
    /// The operating system and its version.
    pub os: Option<String>,
    /// The kernel's version.
    pub kernel: Option<String>,
    /// The processor architecture.
    pub arch: String,
    /// The processor's model.
    pub cpu: Option<String>,
    /// Logical cores that the run could use.
    pub cores: u32,
    /// Installed memory.
    pub memory_bytes: u64,
    /// The filesystem under the trials' directories.
    pub filesystem: Option<String>,
    /// The compiler that built Kneepoint.
    pub rustc: Option<String>,
    /// Kneepoint's version.
    pub kneepoint: String,
    /// The checkout that holds the plan.
    pub git: Option<Git>,
    /// Kneepoint's own executable, then those of the target and its services.
    pub executables: Vec<Executable>,
}

/// One of the runs in a merged report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MergedShard {
    /// Which part, from 1.
    pub index: u32,
    /// How many parts the schedule had.
    pub count: u32,
    /// Where it ran.
    pub host: Host,
}

/// The state of a git checkout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Git {
    /// The commit checked out.
    pub commit: String,
    /// Its branch, unless the head is detached.
    pub branch: Option<String>,
    /// Tracked files differ from the commit.
    pub dirty: bool,
}

/// A commit of the user's repository.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Commit {
    /// Its full id.
    pub commit: String,
    /// The first line of its message.
    pub subject: String,
}

impl Commit {
    pub fn short(&self) -> String {
        short_id(&self.commit)
    }
}

pub(crate) fn short_id(commit: &str) -> String {
    commit.chars().take(10).collect()
}

/// A program that took part in a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Executable {
    /// Where it was.
    pub path: String,
    /// The hash of its file, in hex.
    pub sha256: String,
}

/// What one server's whole process tree used during the window. The unobserved is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ServerUsage {
    /// User and system time, exited processes included.
    pub cpu_seconds: Option<f64>,
    /// The server ignores SIGCHLD, so `cpu_seconds` lacks what the kernel spent on removing its ended children.
    #[serde(default)]
    pub cpu_is_lower_bound: bool,
    /// The CPU time of its busiest thread.
    pub busiest_thread_cpu_seconds: Option<f64>,
    /// The CPU time of the threads in which a JVM compiles; `None` for any other runtime.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compiler_cpu_seconds: Option<f64>,
    /// Time its threads were ready to run and had no core, summed.
    pub run_queue_seconds: Option<f64>,
    /// The share of looks, 0 to 1, at which some thread was blocked on the disk.
    pub disk_wait_share: Option<f64>,
    /// Bytes it sent to storage, less those it deleted before they got there.
    pub disk_write_bytes: Option<u64>,
    /// Its peak resident memory.
    pub peak_rss_bytes: Option<u64>,
    /// A page that its processes share counts once in `peak_rss_bytes`. Older reports counted it once for each.
    #[serde(default)]
    pub shared_pages_count_once: bool,
    /// Cores it was allowed to run on.
    pub cores: Option<u32>,
    /// The tightest CPU quota of its cgroups, if there is one.
    pub quota: Option<CpuQuota>,
    /// Up to 32 of the processes that it had at the window's end, the busiest first.
    #[serde(default)]
    pub processes: Vec<ProcessUsage>,
    /// Why it has no figures, if its processes could not be told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) not_observed: Option<super::NotObserved>,
}

/// A cgroup's limit on CPU time, and how it bit during the window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CpuQuota {
    /// The cores' worth of CPU time that the group may use.
    pub cores: f64,
    /// The share of the kernel's accounting periods, 0 to 1, in which the group was stopped for being over it.
    pub throttled_share: f64,
    /// Kneepoint runs in the same group, so its own CPU time counts against the quota too.
    pub includes_generator: bool,
}

/// One process of a server during the window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ProcessUsage {
    /// Its name, as `ps` shows it.
    pub name: String,
    /// Its own user and system time.
    pub cpu_seconds: f64,
    /// Its threads at the window's end.
    pub threads: u32,
}

/// How the cores that the run could use spent the window, in core-seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HostUsage {
    /// All of it.
    pub total_seconds: f64,
    /// With nothing to do, I/O wait aside.
    pub idle_seconds: f64,
    /// Idle while some task waited for the disk.
    pub io_wait_seconds: f64,
    /// Taken by the hypervisor.
    pub stolen_seconds: f64,
}
