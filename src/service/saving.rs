//! Where a result is saved. The places are checked before the work begins.

use crate::Result;
use crate::report::{Destination, Document, history_folder, rescue};

use std::path::PathBuf;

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
    pub is_archived: bool,
}

impl Saving {
    pub fn check(reports: &[PathBuf], history: Option<PathBuf>) -> Result<Self> {
        history.as_deref().map(history_folder::check).transpose()?;
        Ok(Self { destinations: Destination::check_all(reports)?, history })
    }

    /// For a result that will have no profile.
    pub(super) fn refuse_stacks(&self) -> Result<()> {
        self.destinations.iter().try_for_each(Destination::refuse_stacks)
    }

    /// Tries every place.
    pub fn save(&self, document: &dyn Document) -> Saved {
        let write = |to: &Destination| to.write(document).map(|()| format!("Wrote {}", to.path().display()));
        let mut places: Vec<_> = self.destinations.iter().map(write).collect();
        if let Some(dir) = &self.history {
            places.push(history_folder::add(dir, document).map(|path| format!("Added {}", path.display())));
        }
        Saved { places, ..Saved::default() }
    }

    /// For a result that exists nowhere else, and so must outlive a failed write. `kept` is how archiving it went.
    pub(super) fn save_or_rescue(&self, document: &dyn Document, kept: Option<Result<String>>) -> Saved {
        let mut saved = self.save(document);
        saved.is_archived = matches!(kept, Some(Ok(_)));
        saved.places.extend(kept);
        Saved { rescue: saved.places.iter().any(Result::is_err).then(|| Saved::rescue(document)), ..saved }
    }
}

impl Saved {
    /// Each place that failed, and where the results went instead.
    pub fn troubles(&self) -> Vec<String> {
        let unsaved = self.places.iter().filter(|place| place.is_err()).chain(&self.rescue);
        unsaved.map(|place| place.clone().unwrap_or_else(|error| error.to_string())).collect()
    }

    pub fn rescue(document: &dyn Document) -> Result<String> {
        rescue(document).map(|path| format!("The results are saved in {} instead", path.display()))
    }
}
