//! The verdicts of one run: whether each point qualified, and where capacity and knee lie.

pub mod assessment;
pub mod bracket;
pub mod knee;
pub mod search;
pub mod tried;
