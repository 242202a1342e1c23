//! What the comparisons of saved runs and of builds share.

pub mod comparable;
pub mod paired;
pub mod plans;
