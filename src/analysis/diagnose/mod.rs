//! Why a point stopped where it did: who answers for it, and what ran out.

pub mod attribution;
pub mod bottleneck;
pub mod stations;
pub mod thresholds;
