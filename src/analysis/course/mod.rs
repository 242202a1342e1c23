//! The verdicts on one long trial: whether the server came back after a burst, and whether it wore out.

mod growth;
mod record;
pub mod soak;
pub mod spike;
