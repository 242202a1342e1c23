//! What is followed over a long trial.

use crate::humanize::{bytes, latency, percent, significant};
use crate::record::StepUsage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Resource {
    /// In bytes.
    #[default]
    Memory,
    Descriptors,
    Threads,
    /// In bytes.
    Disk,
    /// The median, in milliseconds.
    Latency,
    /// The share of operations that failed.
    Errors,
}

impl Resource {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Descriptors => "open descriptors",
            Self::Threads => "threads",
            Self::Disk => "disk use",
            Self::Latency => "median latency",
            Self::Errors => "errors",
        }
    }

    pub(crate) fn chart_unit(self) -> f64 {
        if matches!(self, Self::Memory | Self::Disk) { 1024.0 * 1024.0 } else { 1.0 }
    }

    pub(crate) fn amount(self, figure: f64) -> String {
        match self {
            Self::Memory | Self::Disk if figure.abs() >= 10.0 => bytes(figure.abs()),
            Self::Memory | Self::Disk => format!("{} B", significant(figure.abs())),
            Self::Descriptors | Self::Threads if figure.fract() == 0.0 => crate::humanize::grouped(figure.abs()),
            Self::Descriptors | Self::Threads => significant(figure.abs()),
            Self::Latency => latency(figure.abs()),
            Self::Errors => percent(figure),
        }
    }

    pub(crate) fn held(self, usage: &StepUsage) -> Option<u64> {
        match self {
            Self::Memory => Some(usage.memory_bytes),
            Self::Descriptors => usage.descriptors,
            Self::Threads => Some(usage.threads),
            Self::Disk => usage.disk_bytes,
            Self::Latency | Self::Errors => None,
        }
    }

    pub(crate) const HELD: [Self; 4] = [Self::Memory, Self::Descriptors, Self::Threads, Self::Disk];
}
