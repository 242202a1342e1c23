//! Where a result is saved. The places are checked before the work begins.

use crate::Result;
use crate::report::{Destination, Document, history_folder, rescue};
use clap::ValueHint;
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct Reports {
    /// Also write a new .html, .json, .md, .xml (JUnit), .csv or .folded (stacks) file; repeatable
    #[arg(id = "reports", long = "report", value_name = "PATH", value_hint = ValueHint::FilePath)]
    paths: Vec<PathBuf>,
}

pub(crate) struct Saving {
    destinations: Vec<Destination>,
    history: Option<PathBuf>,
}

/// What to tell the user of each place.
#[derive(Default)]
pub(crate) struct Saved {
    pub places: Vec<Result<String>>,
    /// Where the JSON went instead, if it had to.
    pub rescue: Option<Result<String>>,
}

impl Saving {
    pub fn check(reports: &Reports, history: Option<PathBuf>) -> Result<Self> {
        history.as_deref().map(history_folder::check).transpose()?;
        Ok(Self { destinations: Destination::check_all(&reports.paths)?, history })
    }

    /// For a result that will have no profile.
    pub(super) fn refuse_stacks(&self) -> Result<()> {
        self.destinations.iter().try_for_each(Destination::refuse_stacks)
    }

    /// Tries every place.
    pub fn save(&self, document: &Document) -> Saved {
        let write = |to: &Destination| to.write(document).map(|()| format!("Wrote {}", to.path().display()));
        let mut places: Vec<_> = self.destinations.iter().map(write).collect();
        if let (Some(dir), Document::Capacity(report)) = (&self.history, document) {
            places.push(history_folder::add(dir, report).map(|path| format!("Added {}", path.display())));
        }
        Saved { places, rescue: None }
    }

    /// For a result that exists nowhere else, and so must outlive a failed write. `kept` is how archiving it went.
    pub(super) fn save_or_rescue(&self, document: &Document, kept: Option<Result<String>>) -> Saved {
        let mut saved = self.save(document);
        saved.places.extend(kept);
        Saved { rescue: saved.places.iter().any(Result::is_err).then(|| Saved::rescue(document)), ..saved }
    }
}

impl Saved {
    pub fn rescue(document: &Document) -> Result<String> {
        rescue(document).map(|path| format!("The results are saved in {} instead", path.display()))
    }
}
