//! The logins that one trial of a search saves for the later ones.

use super::caller::Login;
use crate::load::CallError;
use crate::record::{Cause, Logins};
use crate::trial::prepared::PreparedData;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What a search has learned of its target's logins.
#[derive(Clone, Default)]
pub(crate) struct LoginStore {
    pub saved: Option<SavedLogins>,
    /// The servers' directories as those logins left them.
    pub prepared: Option<PreparedData>,
    /// A saved login has failed, so every trial makes its own.
    pub cannot_save: bool,
    /// What one worker's login added to the first trial.
    pub time_each: Option<Duration>,
    /// The saved logins stopped working during the last trial.
    pub have_lapsed: bool,
}

#[derive(Clone)]
pub(crate) struct SavedLogins {
    /// By worker.
    pub logins: Arc<[Login]>,
    /// The position of a read that the server refuses without a login.
    pub test: usize,
    pub since: Instant,
}

impl LoginStore {
    pub fn give_up(&mut self) {
        *self = Self { cannot_save: true, ..Self::default() };
    }

    pub fn count(&self) -> u32 {
        self.saved.as_ref().map_or(0, |saved| saved.logins.len() as u32)
    }

    /// Learns from a trial's own logins, and adds to them what was done `before` it.
    pub fn account(&mut self, own: Logins, before: Logins) -> Logins {
        if self.time_each.is_none() && own.made > 0 {
            self.time_each = Some(Duration::from_secs_f64(own.elapsed_ms / 1e3) / own.made);
        }
        Logins { made: own.made + before.made, saved: self.count(), elapsed_ms: own.elapsed_ms + before.elapsed_ms }
    }
}

/// A server that makes a rare error at every load would otherwise fail most trials before they begin.
pub(crate) const LOGIN_TRIES: usize = 3;

pub(crate) fn is_server_error(error: &CallError) -> bool {
    matches!(error.cause, Cause::Status(500..600))
}

/// Whether this is how a server answers someone who is not logged in.
pub(crate) fn is_refusal(cause: &Cause) -> bool {
    matches!(cause, Cause::Status(300..=399 | 401 | 403) | Cause::WrongReply | Cause::Redirect)
}
