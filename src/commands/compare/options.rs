//! The two runs that are compared. The command line gives them by position, and other clients by name.

use super::baseline::BaseChoice;
use crate::commands::shared::command::{Derived, Read};
use crate::commands::shared::query::{AnyFile, Ask, SavedRuns};
use crate::plan::values::{self, Percent};
use crate::report::{Document, Report};
use crate::{Error, Result};
use clap::ValueHint;
use std::path::PathBuf;

#[derive(clap::Args, serde::Deserialize, schemars::JsonSchema)]
#[command(override_usage = "kneepoint compare [OPTIONS] <BASE.json> <NEW.json>
       kneepoint compare [OPTIONS] --history <DIR> <NEW.json>")]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The base, unless --history finds it, and then the run to judge
    #[arg(value_name = "RUN.json", required = true, value_hint = ValueHint::FilePath)]
    #[serde(skip)]
    runs: Vec<PathBuf>,
    /// The finished run to judge
    #[arg(skip)]
    run_id: Option<String>,
    /// Instead of run_id, a saved JSON report to judge
    #[arg(skip)]
    candidate: Option<PathBuf>,
    /// The saved JSON report to compare with
    #[arg(skip)]
    base: Option<PathBuf>,
    /// Take the base from this folder: the branch's last complete run of the same plan and settings
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    history: Option<PathBuf>,
    /// That folder's branch [default: main]
    #[arg(long, value_name = "NAME", requires = "history")]
    branch: Option<String>,
    /// The smallest change that counts [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, allow_hyphen_values = true)]
    #[schemars(with = "Option<f64>", description = "The smallest change that counts, as a share; 0.05 by default")]
    min_change: Option<Percent>,
}

impl Read for Options {
    fn read(mut self) -> Result<Derived> {
        if self.runs.len() + usize::from(self.history.is_some()) != 2 {
            let remedy = "give two runs, BASE.json and NEW.json, or --history DIR and NEW.json alone";
            return Err(Error::Refused(remedy.into()));
        }
        self.candidate = self.runs.pop();
        self.base = self.runs.pop();
        Ok((self.ask(&AnyFile)?, None))
    }
}

impl Ask for Options {
    fn ask(self, saved: &dyn SavedRuns) -> Result<Box<dyn Document>> {
        let (candidate, label) = match (self.run_id, self.candidate) {
            (Some(id), None) => (saved.by_id(&id)?, id),
            (None, Some(path)) => (Report::load(saved.file(&path)?)?, path.display().to_string()),
            _ => return Err(Error::Refused("give either run_id or candidate".into())),
        };
        let min_change = self.min_change.map(|share| share.0);
        if min_change.is_some_and(|share| share <= 0.0 || share >= 1.0) {
            return Err(Error::Refused("give min_change as a share above 0 and under 1, such as 0.05".into()));
        }
        let comparison = match (self.base, self.history, self.branch.as_deref()) {
            (Some(base), None, None) => BaseChoice::Report(&saved.file(&base)?).compare(&candidate, label, min_change),
            (None, Some(history), branch) => {
                let (folder, branch) = (&saved.folder(&history)?, branch.unwrap_or("main"));
                BaseChoice::History { folder, branch }.compare(&candidate, label, min_change)
            }
            _ => return Err(Error::Refused("give either base, or history with an optional branch".into())),
        };
        Ok(Box::new(comparison?))
    }
}
