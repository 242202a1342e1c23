//! How a variant's data is multiplied, and what came of that.

use crate::record::{DataGrowth, GrowthMethod, LeftAlone};
use std::collections::HashMap;

/// A table's service and its name, as the record has them.
pub(crate) type TableId = (String, String);

/// What one growth is to do.
#[derive(Clone, Default)]
pub(crate) struct GrowthOrder {
    pub factor: u32,
    /// The run's largest factor. Keys must have room for it, so that all sizes grow the same tables.
    pub largest_factor: u32,
    /// Lowers the factor, down to 2, until the result has no more rows than this.
    pub most_rows: Option<u64>,
    /// How many times the original rows the disk must hold, if that is more than the factor.
    pub copies_kept: u64,
    pub method: GrowthMethod,
    /// What earlier tries have shown. The schema itself may rule out more.
    pub left_alone: HashMap<TableId, LeftAlone>,
}

#[derive(Clone)]
pub(crate) struct GrownData {
    pub order: GrowthOrder,
    pub record: DataGrowth,
}
