//! A race between settings: where it stands, and its ranking. The strategy and the report read the same field.

pub mod field;
pub mod ranking;
