//! Child processes and private directories that never outlive a run, and what they use of the machine.
//!
//! Everything here blocks and knows nothing of plans. `keeper` is the code of the re-executed process;
//! `handle` and `run_directory` are the runner's side of it.

mod account;
mod channel;
mod command;
mod disk_wait;
mod files;
mod fingerprint;
mod handle;
mod holdings;
mod keeper;
mod keeper_process;
mod limits;
mod listener;
mod memory;
mod monitor;
mod opened_files;
mod ports;
mod procfs;
mod quota;
mod run_directory;
pub(crate) mod runtime;
mod task_clock;
mod temp_parent;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
mod tree;

pub(crate) use account::check_user;
pub(crate) use channel::Cleanup;
pub(crate) use command::{Command, Finished, Stop, find_program};
pub(crate) use fingerprint::{fingerprint, git_of};
pub(crate) use handle::Keeper;
pub(crate) use holdings::{CpuGauge, Gauge, MemoryGauge};
pub use keeper::run_keeper_if_asked;
pub(crate) use keeper_process::hurry;
pub(crate) use limits::{
    allowed_cores, available_memory, free_bytes, pin_this_thread, raise_descriptor_limit, thread_id,
};
pub(crate) use listener::Listener;
pub(crate) use monitor::{ResourceMonitor, Usage};
pub(crate) use opened_files::{FileId, OpenWatch, trace_opens};
pub(crate) use ports::free_port;
pub(crate) use procfs::is_under_nohup;
pub(crate) use run_directory::RunDirectory;
pub(crate) use temp_parent::default_temp_parent;
