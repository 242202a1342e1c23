//! What the pairs of one point show. The pair is the statistical unit.

mod blind_spots;
mod breakage;
pub mod criteria;
mod errors;
pub mod judgement;
pub mod long_life;
pub mod looks;
mod metrics;
mod operations;
pub mod point;
pub mod verdict;
