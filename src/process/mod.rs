//! Child processes and private directories that never outlive a run, and what they use of the machine.
//!
//! Everything here blocks and knows nothing of plans. `keeper` is the code of the re-executed process;
//! `client` is the runner's side of it.

mod account;
mod channel;
mod client;
mod command;
mod copy;
mod files;
mod host;
mod inspection;
mod keeper;
mod procfs;
mod resources;
pub(crate) mod running;
mod server_processes;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
mod tree;

pub(crate) use account::{can_reach, check_user};
pub(crate) use channel::Cleanup;
pub(crate) use client::handle::Keeper;
pub(crate) use client::keeper_process::hurry;
pub(crate) use client::run_directory::RunDirectory;
pub(crate) use command::{Finished, ProcessCommand, Stop, find_program};
pub(crate) use copy::sync_tree;
pub(crate) use files::remove_tree;
pub(crate) use host::fingerprint::{fingerprint, git_of};
pub(crate) use host::limits::{
    allowed_cores, available_memory, free_bytes, pin_this_thread, raise_descriptor_limit, thread_id,
};
pub(crate) use host::ports::free_port;
pub(crate) use host::temp_parent::{default_temp_parent, is_in_memory};
pub(crate) use inspection::contacts::{Contacts, listening_paths, listens_beyond_loopback};
pub(crate) use inspection::listener::PortOwner;
pub(crate) use inspection::listening_ports::{cpu_seconds, listening_ports};
pub(crate) use inspection::opened_files::{FileId, OpenWatch, trace_opens};
pub(crate) use inspection::runtime;
pub(crate) use inspection::waiting_threads::{ListeningPlace, waiting_threads};
pub use keeper::run_keeper_if_asked;
pub(crate) use procfs::is_under_nohup;
pub(crate) use resources::gauges::{CpuGauge, Gauge, HostGauge, MemoryGauge};
pub(crate) use resources::monitor::{ResourceMonitor, Usage};
pub(crate) use server_processes::ServerProcesses;
