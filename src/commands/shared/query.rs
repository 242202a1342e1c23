//! How a client that is not at this machine's shell asks a command that only reads saved runs.

use crate::report::{Document, Report};
use crate::{Error, Result};
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The saved runs that a client may name.
pub(crate) trait SavedRuns {
    fn by_id(&self, id: &str) -> Result<Report>;
    fn file(&self, given: &Path) -> Result<PathBuf>;
    fn folder(&self, given: &Path) -> Result<PathBuf>;
}

/// On the command line every file can be named, and no run has an id.
pub(crate) struct AnyFile;

impl SavedRuns for AnyFile {
    fn by_id(&self, id: &str) -> Result<Report> {
        Err(Error::Refused(format!("there is no run {id}; give the path of its report")))
    }

    fn file(&self, given: &Path) -> Result<PathBuf> {
        Ok(given.into())
    }

    fn folder(&self, given: &Path) -> Result<PathBuf> {
        Ok(given.into())
    }
}

/// Options that can also come as JSON.
pub(crate) trait Ask: DeserializeOwned + JsonSchema {
    fn ask(self, saved: &dyn SavedRuns) -> Result<Box<dyn Document>>;
}

/// The answer is the document's brief.
pub(crate) struct Query {
    pub description: &'static str,
    pub arguments_schema: fn() -> Schema,
    pub answer_schema: fn() -> Schema,
    pub ask: fn(Value, &dyn SavedRuns) -> Result<Box<dyn Document>>,
}

impl Query {
    pub const fn of<O: Ask, Brief: JsonSchema>(description: &'static str) -> Self {
        Self {
            description,
            arguments_schema: || schemars::schema_for!(O),
            answer_schema: || schemars::schema_for!(Brief),
            ask: |arguments, saved| {
                let options: O =
                    serde_path_to_error::deserialize(arguments).map_err(|error| Error::Refused(error.to_string()))?;
                options.ask(saved)
            },
        }
    }
}
