//! `kneepoint schema`.

use crate::analysis::{Bisection, Check, History, Soak, Spike, Tuning};
use crate::report::{Comparison, Report};
use crate::{Plan, Policy};
use schemars::{Schema, schema_for};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Which file
    #[arg(default_value = "plan")]
    format: FileFormat,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum FileFormat {
    /// What to measure and how
    Plan,
    /// A machine owner's ceilings
    Policy,
    /// The JSON of `run` and `merge`
    Report,
    /// The JSON of `compare` and `ab`
    Comparison,
    /// The JSON of `history`
    History,
    /// The JSON of `bisect`
    Bisection,
    /// The JSON of `check`
    Check,
    /// The JSON of `spike`
    Spike,
    /// The JSON of `soak`
    Soak,
    /// The JSON of `tune`
    Tuning,
}

impl Args {
    pub fn schema(&self) -> Schema {
        match self.format {
            FileFormat::Plan => Plan::schema(),
            FileFormat::Policy => Policy::schema(),
            FileFormat::Report => schema_for!(Report),
            FileFormat::Comparison => schema_for!(Comparison),
            FileFormat::History => schema_for!(History),
            FileFormat::Bisection => schema_for!(Bisection),
            FileFormat::Check => schema_for!(Check),
            FileFormat::Spike => schema_for!(Spike),
            FileFormat::Soak => schema_for!(Soak),
            FileFormat::Tuning => schema_for!(Tuning),
        }
    }
}
