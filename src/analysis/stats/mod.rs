//! Figures from records: pooled trials, intervals, estimates and drift. No verdicts.

pub mod drift;
pub mod estimate;
pub mod figures;
pub mod interval;
pub mod pool;
pub mod segments;
