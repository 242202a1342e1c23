//! The machine: what it is, and the cores, ports and folders that a run may have of it.

pub(super) mod fingerprint;
pub(super) mod limits;
pub(super) mod ports;
pub(super) mod temp_parent;
