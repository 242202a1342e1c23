//! What servers and the generator use: CPU, memory, disk and descriptors.

pub(super) mod disk_wait;
pub(super) mod gauges;
pub(super) mod memory;
pub(super) mod monitor;
mod quota;
pub(super) mod task_clock;
