//! gRPC's messages in a body, and the status after them.

use crate::driver::http::session::Http2Reply;
use crate::driver::interface::{Effect, Failure};
use crate::driver::parsing::{decimal, not_the_protocol};
use percent_encoding::percent_decode_str;

/// Whether a message is compressed, and its length.
pub(super) const PREFIX_BYTES: usize = 5;
pub(super) const UNIMPLEMENTED: u64 = 12;
const UNAVAILABLE: usize = 14;

/// Each status by its number, and whether a call that ends with it may still have changed something.
const STATUSES: [(&str, Effect); 17] = [
    ("OK", Effect::Unknown),
    ("CANCELLED", Effect::Unknown),
    ("UNKNOWN", Effect::Unknown),
    ("INVALID_ARGUMENT", Effect::None),
    ("DEADLINE_EXCEEDED", Effect::Unknown),
    ("NOT_FOUND", Effect::None),
    ("ALREADY_EXISTS", Effect::None),
    ("PERMISSION_DENIED", Effect::None),
    // Also what a server says when its finished reply is too large to send.
    ("RESOURCE_EXHAUSTED", Effect::Unknown),
    ("FAILED_PRECONDITION", Effect::None),
    ("ABORTED", Effect::None),
    ("OUT_OF_RANGE", Effect::None),
    ("UNIMPLEMENTED", Effect::None),
    ("INTERNAL", Effect::Unknown),
    ("UNAVAILABLE", Effect::Unknown),
    ("DATA_LOSS", Effect::Unknown),
    ("UNAUTHENTICATED", Effect::None),
];

fn cause_of(status: &str) -> String {
    format!("grpc {status}")
}

/// Whether an error's cause is what gRPC says in place of a 503.
pub(crate) fn is_unavailable(cause: &str) -> bool {
    cause == cause_of(STATUSES[UNAVAILABLE].0)
}

pub(super) fn framed(message: &impl prost::Message) -> Vec<u8> {
    let mut framed = Vec::with_capacity(PREFIX_BYTES + message.encoded_len());
    framed.push(0);
    framed.extend_from_slice(&(message.encoded_len() as u32).to_be_bytes());
    message.encode(&mut framed).expect("a vector takes any write");
    framed
}

/// The length of the message that `bytes` start with, its prefix included, if they hold that prefix.
pub(super) fn length(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk::<PREFIX_BYTES>().map(|&[_, length @ ..]| PREFIX_BYTES + u32::from_be_bytes(length) as usize)
}

/// How the message that starts at `start` in the body is compressed, if its first byte says that it is.
pub(super) fn coding(reply: &Http2Reply, start: usize) -> Option<String> {
    (reply.body.get(start) == Some(&1)).then(|| reply.header("grpc-encoding"))?.filter(|name| name != "identity")
}

pub(super) fn status(reply: &Http2Reply) -> Option<&[u8]> {
    // A call that fails at once has its trailers in the place of headers.
    let at_once = if reply.length == 0 { reply.headers.get("grpc-status") } else { None };
    reply.trailers.get("grpc-status").or(at_once)
}

pub(super) fn check_status(reply: &Http2Reply) -> Result<(), Failure> {
    let Some(status) = status(reply) else {
        return Err(match reply.status {
            Some(200) | None => Failure::protocol("the reply has no grpc-status; is this a gRPC server?"),
            Some(status) => Failure::unknown(format!("status {status}"), "an HTTP error in the place of a gRPC reply"),
        });
    };
    if status != b"0" {
        let known =
            decimal(status).filter(|&number| number > 0).and_then(|number| STATUSES.get(usize::try_from(number).ok()?));
        let (name, effect) = known.unwrap_or(&("UNKNOWN", Effect::Unknown));
        let message = reply.header("grpc-message").unwrap_or_else(|| "no message".into());
        let detail = percent_decode_str(&message).decode_utf8_lossy();
        return Err(Failure::rejected(cause_of(name), detail).with_effect(*effect));
    }
    Ok(())
}

pub(super) fn check_one_message(reply: &Http2Reply) -> Result<(), Failure> {
    let is_whole = length(&reply.body).is_some_and(|length| length as u64 == reply.length);
    let is_readable = is_whole && (reply.body[0] == 0 || coding(reply, 0).is_some());
    if is_readable { Ok(()) } else { Err(not_the_protocol("one gRPC message", &reply.body)) }
}
