//! What the pairs of one point show. The pair is the statistical unit.

mod blind_spots;
pub mod criteria;
mod errors;
pub mod long_life;
pub mod looks;
mod operations;
pub mod point;
pub mod verdict;
