//! When a worker logs in again.

use super::call::statuses;
use super::file;
use super::source::{At, Mistake};
use crate::driver::protocols::{Protocol, ReplyPart};
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub(crate) struct Renewal {
    pub after: Option<Duration>,
    pub statuses: Vec<u16>,
}

impl Renewal {
    pub(super) fn check(target: &file::TargetTable, protocol: &Protocol, at: &At) -> Result<Option<Self>, Mistake> {
        let Some(table) = &target.renew_login else { return Ok(None) };
        let (after, statuses) = (table.after.map(|after| after.0), statuses(table.status.as_ref(), &at.key("status"))?);
        let problem = if target.worker_setup.is_empty() {
            "repeats `worker_setup`, and the target has none; put the login there"
        } else if after.is_none() && statuses.is_empty() {
            r#"needs after = "10m", status = 401, or both"#
        } else if after.is_some_and(|after| after.is_zero() || after.as_secs() > 24 * 3600) {
            "`after` must be more than 0 and at most 24h"
        } else if !statuses.is_empty() && !protocol.reply_parts.contains(&ReplyPart::Status) {
            "only HTTP has a status; use `after`"
        } else if statuses.iter().any(|status| *status < 300) {
            "a 2xx status is a success; name one such as 401"
        } else if target.connection.follow_redirects && statuses.iter().any(|status| *status < 400) {
            "a redirect is followed, so its status is never seen; use `after`, or remove `follow_redirects`"
        } else {
            return Ok(Some(Self { after, statuses }));
        };
        Err(at.mistake(problem))
    }
}
