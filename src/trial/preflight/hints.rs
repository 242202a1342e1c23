//! What `check` says of a call that may not do what its author thinks.

use crate::driver::Connection as _;
use crate::humanize;
use crate::trial::calls::connection::ServerConnection;
use crate::trial::calls::scenario::{CallSequence, CompiledCall};

/// How much can be shown of a body that the plan does not read.
pub(crate) const UNREAD_BYTES: usize = 32 << 20;

pub(crate) fn of_reply(sequence: &CallSequence, step: usize, connection: &ServerConnection) -> Option<String> {
    let (reply, peer) = (connection.reply(), &connection.peer);
    let nil = "The reply is nil, so this call found nothing. Seed the key, or set `expect.present = false` if a miss is meant.";
    let is_nil = sequence.is_read && sequence.steps[step].check.is_unexpected_nil(reply);
    let redirects = connection.redirects.last().map(|last| {
        let count = humanize::counted(connection.redirects.len() as u64, "redirect");
        format!("This reply is that of `{}`, after {count}.", peer.secrets.excerpt(last, 200))
    });
    let limit = humanize::bytes(UNREAD_BYTES as f64);
    let cut =
        (reply.bytes().len() == UNREAD_BYTES).then(|| format!("Only the first {limit} of the body can be shown."));
    [is_nil.then(|| nil.into()), redirects, cut].into_iter().flatten().reduce(|all, next| format!("{all} {next}"))
}

pub(crate) fn of_foreign_cookie(name: &str) -> String {
    format!(
        "The server set the cookie `{name}` for another domain, so it was not kept. Send a name of that domain as \
         `connection.headers.Host`."
    )
}

/// `sent` is the request as a person reads it.
pub(crate) fn of_request(step: &CompiledCall, sent: &str) -> Option<String> {
    let has_list = sent.lines().next().is_some_and(|line| line.contains("%5B") && line.contains("%5D"));
    let filtered = step.captures_in_path.iter().map(|name| format!("`{{{{{name} | first}}}}`"));
    let remedy = filtered.reduce(|all, next| format!("{all} or {next}"))?;
    has_list.then(|| {
        format!("The path holds a list, as a JSONPath with a filter or `*` gives. For its first item, write {remedy}.")
    })
}
