//! Where a project keeps its data, and how it is made to use private copies of those servers.

pub(super) mod address;
pub(super) mod compose;
pub(super) mod obstacles;
pub(super) mod redirects;
pub(super) mod store;
pub(super) mod variables;
