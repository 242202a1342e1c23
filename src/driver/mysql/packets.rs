//! MySQL's framing: numbered packets, integers and strings that carry their length, and errors as failures.

use crate::driver::framed_template::insert;
use crate::driver::interface::{Effect, Failure};
use crate::driver::parsing::not_the_protocol;
use crate::driver::sql::take;
use crate::record::Cause;
use std::borrow::Cow;

pub(super) const HEADER_BYTES: usize = 4;
/// A packet of this length is continued by the next.
pub(super) const FULL_BYTES: usize = 0xff_ffff;
pub(super) const OK: u8 = 0;
pub(super) const EOF: u8 = 0xfe;
pub(super) const ERROR: u8 = 0xff;
/// The server's messages are at most 512 bytes.
const LONGEST_ERROR_BYTES: usize = 4096;

/// The length and the sequence number of the packet that `input` starts with.
#[inline]
pub(super) fn header(input: &[u8]) -> Option<(usize, u8)> {
    let &[low, middle, high, sequence] = input.first_chunk()?;
    Some((u32::from_le_bytes([low, middle, high, 0]) as usize, sequence))
}

/// The body of the packet that `input` starts with, once all of it is there.
#[inline]
pub(super) fn first(input: &[u8], expected_sequence: u8) -> Result<Option<&[u8]>, Failure> {
    let Some((length, sequence)) = header(input) else { return Ok(None) };
    let rest = &input[HEADER_BYTES..];
    // A server that ends the session numbers its error as it happens to.
    let may_be_error = (1..LONGEST_ERROR_BYTES).contains(&length) && rest.first().is_none_or(|&kind| kind == ERROR);
    if sequence != expected_sequence && !may_be_error {
        return Err(not_the_protocol("the next MySQL packet", &input[..HEADER_BYTES]));
    }
    Ok(rest.get(..length))
}

/// What the whole packets of `input` carry, with continued ones joined.
pub(super) fn payloads(mut input: &[u8]) -> impl Iterator<Item = Cow<'_, [u8]>> {
    std::iter::from_fn(move || {
        let mut body = take_body(&mut input)?;
        let mut payload = Cow::Borrowed(body);
        while body.len() == FULL_BYTES {
            body = take_body(&mut input)?;
            payload.to_mut().extend_from_slice(body);
        }
        Some(payload)
    })
}

fn take_body<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, _) = header(&take::<HEADER_BYTES>(input)?)?;
    input.split_off(..length)
}

/// Puts `payload` into packets numbered from `sequence`, and gives the number that the reply begins with.
pub(super) fn framed(mut payload: &[u8], mut sequence: u8) -> (Vec<u8>, u8) {
    let mut out = Vec::with_capacity(payload.len() + HEADER_BYTES);
    loop {
        let (body, rest) = payload.split_at(payload.len().min(FULL_BYTES));
        out.extend_from_slice(&(body.len() as u32).to_le_bytes()[..3]);
        out.push(sequence);
        out.extend_from_slice(body);
        (payload, sequence) = (rest, sequence.wrapping_add(1));
        if body.len() < FULL_BYTES {
            return (out, sequence);
        }
    }
}

/// As [`framed`], in place, for a command that has room for a header in front of it.
#[inline]
pub(super) fn frame_command(command: &mut Vec<u8>) -> u8 {
    let length = command.len() - HEADER_BYTES;
    if length < FULL_BYTES {
        command[..HEADER_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
        return 1;
    }
    let (packets, next_sequence) = framed(&command[HEADER_BYTES..], 0);
    *command = packets;
    next_sequence
}

#[inline]
pub(super) fn take_integer(input: &mut &[u8]) -> Option<u64> {
    let width = match *input.split_off_first()? {
        small @ 0..=0xfa => return Some(small.into()),
        0xfc => 2,
        0xfd => 3,
        0xfe => 8,
        _ => return None,
    };
    take_unsigned(input, width)
}

/// An integer of `width` bytes, up to 8.
pub(super) fn take_unsigned(input: &mut &[u8], width: usize) -> Option<u64> {
    let mut bytes = [0; 8];
    bytes[..width].copy_from_slice(input.split_off(..width)?);
    Some(u64::from_le_bytes(bytes))
}

pub(super) fn take_string<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take_integer(input)?).ok()?;
    input.split_off(..length)
}

/// Puts its length in front of the string that runs from `start` to the end.
pub(super) fn length_prefixed(out: &mut Vec<u8>, start: usize) {
    let length = (out.len() - start) as u64;
    let digits = length.to_le_bytes();
    let (marker, width): (&[u8], usize) = match length {
        0..0xfb => (&[], 1),
        0xfb..0x1_0000 => (&[0xfc], 2),
        0x1_0000..0x100_0000 => (&[0xfd], 3),
        _ => (&[0xfe], 8),
    };
    insert(out, start, &[marker, &digits[..width]]);
}

#[cold]
pub(super) fn malformed(what: &str) -> Failure {
    Failure::protocol(format_args!("{what} is malformed"))
}

/// An error that the server sent.
#[derive(Debug, PartialEq)]
pub(super) struct ServerError {
    pub code: u16,
    pub failure: Failure,
}

impl ServerError {
    #[cold]
    pub fn read(body: &[u8]) -> Result<Self, Failure> {
        let [ERROR, low, high, rest @ ..] = body else { return Err(malformed("the server's error")) };
        let code = u16::from_le_bytes([*low, *high]);
        // An error in place of the greeting has no SQLSTATE.
        let (state, message) = rest.strip_prefix(b"#").and_then(|rest| rest.split_at_checked(5)).unwrap_or((&[], rest));
        // These words would pass for a secret, and be hidden.
        let detail = String::from_utf8_lossy(message)
            .replace("(using password: YES)", "with this password")
            .replace("(using password: NO)", "without a password");
        // The limits of the server, of any one user and of this account, whose error also stands for other limits.
        if matches!(code, 1040 | 1203) || (code == 1226 && detail.contains("max_user_connections")) {
            return Ok(Self { code, failure: Cause::TooManyClients.rejection(detail) });
        }
        let effect = match code {
            // The storage engine, a file or the binary log failed, perhaps within the commit.
            1026 | 1030 | 1105 | 1180 | 1181 | 1598 | 3100 => Effect::Unknown,
            // The statement or its session was killed, perhaps too late to stop the commit.
            1317 | 1927 | 3169 => Effect::Unknown,
            // A proxy lost its server: these are a client library's codes, and ProxySQL's.
            2000..3000 | 9000..10_000 => Effect::Unknown,
            // The connection is broken, or the server is shutting down.
            _ if state.starts_with(b"08") => Effect::Unknown,
            _ => Effect::None,
        };
        Ok(Self { code, failure: Failure::rejected(format!("mysql {code}"), detail).with_effect(effect) })
    }
}
