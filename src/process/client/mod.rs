//! The runner's side of a keeper.

pub(super) mod handle;
pub(super) mod keeper_process;
pub(super) mod run_directory;
