//! When an operation's client tries a failed call again.

use super::call::{Call, statuses};
use super::file::RetryTable;
use super::source::{At, Mistake};
use crate::driver::protocols::ReplyPart;
use crate::record::RetryRule;
use serde_json::json;
use std::time::Duration;

const MOST_TIMES: u32 = 10;
const USUAL_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// Those that say that another try may succeed.
const USUAL_STATUSES: [u16; 3] = [502, 503, 504];

pub(super) fn check(table: &RetryTable, calls: &[Call], at: &At) -> Result<RetryRule, Mistake> {
    let times = table.times;
    if !(1..=MOST_TIMES).contains(&times) {
        let problem = format!("{times} is out of bounds; give a value from 1 to {MOST_TIMES}, or remove `retry`");
        return Err(at.key("times").mistake(problem));
    }
    let backoff = table.backoff.map_or([USUAL_BACKOFF; 2], |pause| [pause.shortest, pause.longest]);
    if backoff[1] > LONGEST_BACKOFF {
        return Err(at.key("backoff").mistake("can be 1m at most; shorten it"));
    }
    let at = at.key("status");
    let has_statuses = calls.iter().any(|call| call.protocol.reply_parts.contains(&ReplyPart::Status));
    let mut statuses = match &table.status {
        Some(_) if !has_statuses => return Err(at.mistake("only HTTP has a status; remove this key")),
        Some(written) if *written == json!([]) => Vec::new(),
        Some(written) => statuses(Some(written), &at)?,
        None if has_statuses => USUAL_STATUSES.into(),
        None => Vec::new(),
    };
    if let Some(status) = statuses.iter().find(|status| **status < 400) {
        return Err(at.mistake(format_args!("{status} is no failure; name a status from 400 up, such as 503")));
    }
    statuses.sort_unstable();
    statuses.dedup();
    Ok(RetryRule { times, backoff_ms: backoff.map(|length| length.as_secs_f64() * 1e3), statuses })
}
