//! One load.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// One value of the swept parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Level(pub(crate) f64);

impl Level {
    /// The value as a number.
    pub fn get(self) -> f64 {
        self.0
    }
}

impl Serialize for Level {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Readers expect 16 clients, not 16.0.
        let whole = self.0 as u64;
        if whole as f64 == self.0 { serializer.serialize_u64(whole) } else { serializer.serialize_f64(self.0) }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
