//! Finds the saved run that a new one is judged against.

use crate::Result;
use crate::analysis::{compare_by, pick_base};
use crate::report::{Comparison, Report, history_folder};
use std::path::Path;

pub(crate) enum Baseline<'a> {
    Report(&'a Path),
    /// The branch's last comparable run in the folder.
    History {
        folder: &'a Path,
        branch: &'a str,
    },
}

impl Baseline<'_> {
    pub fn compare(&self, candidate: &Report, candidate_label: String, min_change: Option<f64>) -> Result<Comparison> {
        let (path, damaged) = match *self {
            Self::Report(path) => (path.to_owned(), Vec::new()),
            Self::History { folder, branch } => {
                let (runs, damaged) = history_folder::read(folder)?;
                // The run that is missed may be in a damaged file.
                let (file, _) = pick_base(&runs, branch, candidate).map_err(|refusal| {
                    let lines =
                        [refusal.to_string()].into_iter().chain(damaged.iter().map(|file| file.message.clone()));
                    crate::Error::Refused(lines.collect::<Vec<_>>().join("\n"))
                })?;
                (folder.join(file), damaged)
            }
        };
        // A folder is read without its trials, so the chosen file is read again in full.
        let mut comparison = compare_by(&Report::load(&path)?, candidate, min_change)?;
        comparison.base.label = path.display().to_string();
        comparison.candidate.label = candidate_label;
        comparison.warnings.extend(damaged);
        Ok(comparison)
    }
}
