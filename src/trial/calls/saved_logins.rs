//! What one trial keeps for the later ones: the files that `once` steps left, and logins.

use super::caller::Login;
use crate::placeholder::value::Type;
use crate::record::Logins;
use indexmap::IndexMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What the steps marked `once` left.
#[derive(Clone)]
pub(super) struct Prepared {
    /// For each server, inside the run's directory.
    pub dirs: Vec<PathBuf>,
    pub captured: IndexMap<String, String>,
    pub types: IndexMap<String, Type>,
}

/// What a search has learned of its target's logins.
#[derive(Clone, Default)]
pub(super) struct LoginStore {
    pub kept: Option<KeptLogins>,
    /// The servers' directories as those logins left them.
    pub prepared: Option<Prepared>,
    /// A kept login has failed, so every trial makes its own.
    pub cannot_keep: bool,
    /// What one worker's login added to the first trial.
    pub time_each: Option<Duration>,
    /// The kept logins stopped working during the last trial.
    pub have_lapsed: bool,
}

#[derive(Clone)]
pub(super) struct KeptLogins {
    /// By worker.
    pub logins: Arc<[Login]>,
    /// The position of a read that the server refuses without a login.
    pub test: usize,
    pub since: Instant,
}

impl LoginStore {
    pub fn give_up(&mut self) {
        *self = Self { cannot_keep: true, ..Self::default() };
    }

    pub fn count(&self) -> u32 {
        self.kept.as_ref().map_or(0, |kept| kept.logins.len() as u32)
    }

    /// Learns from a trial's own logins, and adds to them what was done `before` it.
    pub fn account(&mut self, own: Logins, before: Logins) -> Logins {
        if self.time_each.is_none() && own.made > 0 {
            self.time_each = Some(Duration::from_secs_f64(own.elapsed_ms / 1e3) / own.made);
        }
        Logins { made: own.made + before.made, kept: self.count(), elapsed_ms: own.elapsed_ms + before.elapsed_ms }
    }
}
