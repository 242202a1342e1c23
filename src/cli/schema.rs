//! `kneepoint schema`.

use crate::{Plan, Policy, commands};
use clap::builder::PossibleValuesParser;
use schemars::Schema;

#[derive(Debug, clap::Args)]
pub(super) struct SchemaArgs {
    /// Which file: a plan, a policy, or a kind of JSON report
    #[arg(default_value = "plan", value_parser = PossibleValuesParser::new(formats().map(|(name, _)| name)))]
    format: String,
}

type NamedSchema = (&'static str, fn() -> Schema);

fn formats() -> impl Iterator<Item = NamedSchema> {
    let inputs: [NamedSchema; 2] = [("plan", Plan::schema), ("policy", Policy::schema)];
    inputs.into_iter().chain(commands::kinds().into_iter().map(|kind| (kind.schema_name, kind.schema)))
}

impl SchemaArgs {
    pub fn schema(&self) -> Option<Schema> {
        formats().find(|(name, _)| *name == self.format).map(|(_, schema)| schema())
    }
}
