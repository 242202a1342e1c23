//! What the pairs of one point show. The pair is the statistical unit.

mod blind_spots;
mod errors;
pub mod looks;
pub mod point;
pub mod ruling;
