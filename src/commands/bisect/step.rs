//! One step of a bisection.

use super::answer::CommitVerdict;
use crate::analysis::{CallChange, Change};

/// The later of two commits against the earlier.
pub(crate) struct ComparedCommits {
    pub commits: [usize; 2],
    pub reading: CommitVerdict,
    pub change: Option<Change>,
    pub call_change: Option<CallChange>,
    pub note: Option<String>,
    pub pairs: usize,
}

impl ComparedCommits {
    pub fn undecided(commits: [usize; 2]) -> Self {
        Self { commits, reading: CommitVerdict::Undecided, change: None, call_change: None, note: None, pairs: 0 }
    }
}
