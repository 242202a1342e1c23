//! Reading replies and streams, and checking them against what the plan expects.

pub(super) mod check;
pub(super) mod decoded;
pub(super) mod login_page;
mod model;
pub(super) mod streaming;
