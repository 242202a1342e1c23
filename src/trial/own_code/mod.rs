//! The check that each side of a comparison of commits runs its own code. If one does not, the experiment ends.

mod dependencies;
mod files;
mod images;
mod installed_copies;
mod lock_files;
mod programs;
mod variant;

pub(super) use programs::is_stock;

use super::runner::{TrialContext, TrialRunner};
use crate::Result;
use files::ForeignFiles;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use variant::{made, no_verdict};

/// What the check has learnt in one experiment. Variants go by their positions.
#[derive(Default)]
pub(crate) struct OwnCodeCheck {
    names: Vec<String>,
    /// Files that were opened during a variant's trial, and by someone else.
    cleared: HashSet<(usize, PathBuf)>,
    /// The variants that have been under load.
    measured: HashSet<usize>,
}

/// Trials under way, with the files that each of their variants must not use.
pub(crate) struct Watched(Vec<(usize, ForeignFiles)>);

impl OwnCodeCheck {
    pub fn new(names: Vec<String>) -> Self {
        Self { names, ..Self::default() }
    }

    /// To be called before the trials of the variants that are `running`.
    pub fn watch(&self, variants: &[TrialRunner], running: &[usize]) -> Result<Watched> {
        let mut watched = Vec::new();
        for &at in running {
            if !self.measured.contains(&at) {
                for other in others(variants, at) {
                    images::require_own(&variants[at], other)?;
                }
            }
            let is_cleared = |file: &Path| self.cleared.contains(&(at, file.into()));
            watched.extend(ForeignFiles::watch(&variants[at], is_cleared).map(|files| (at, files)));
        }
        Ok(Watched(watched))
    }

    pub fn after_trials(
        &mut self,
        Watched(watched): Watched,
        variants: &mut [TrialRunner],
        context: &mut TrialContext<'_>,
    ) -> Result<()> {
        let opened: Vec<_> = watched.into_iter().map(|(at, files)| (at, files.opened())).collect();
        for (at, files) in opened {
            if let Some(used) = files::used_by_server(&files, &mut variants[at], context)? {
                return Err(no_verdict(variants[at].resolved.secrets.hide(&used.describe(&self.names[at]))));
            }
            self.cleared.extend(files.into_iter().map(|file| (at, file.path)));
            if made(&variants[at]).is_some_and(|made| made.serving_program.get().is_some()) && self.measured.insert(at)
            {
                variants[at].unshare_written()?;
                for other in others(variants, at) {
                    programs::require_own(&variants[at], other)?;
                    dependencies::require_own(&variants[at], other)?;
                }
            }
        }
        Ok(())
    }
}

/// The other variants that have been checked out.
fn others(variants: &[TrialRunner], own: usize) -> impl Iterator<Item = &TrialRunner> {
    (0..variants.len()).filter(move |&at| at != own).map(|at| &variants[at]).filter(|other| made(other).is_some())
}
