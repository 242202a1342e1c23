//! A server's HTTP/2 frames, byte by byte. The first request of a connection is stream 1.

use crate::driver::tests::Step;

pub const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// The server's part up to a request that ends with `marker`.
pub fn opening(marker: &'static [u8]) -> Vec<Step> {
    let settings_and_acknowledgement = [frame(4, 0, 0, &[]), frame(4, 1, 0, &[])].concat();
    vec![Step::Send(settings_and_acknowledgement), Step::Await(marker)]
}

pub fn data(flags: u8, payload: &[u8]) -> Vec<u8> {
    frame(0, flags, 1, payload)
}

pub fn headers(flags: u8, fields: &[(&str, &str)]) -> Vec<u8> {
    let literal = |(name, value): &(&str, &str)| {
        [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
    };
    frame(1, flags | END_HEADERS, 1, &fields.iter().flat_map(literal).collect::<Vec<_>>())
}

pub fn reset(code: u32) -> Vec<u8> {
    frame(3, 0, 1, &code.to_be_bytes())
}

pub fn go_away(last_stream: u32, code: u32) -> Vec<u8> {
    frame(7, 0, 0, &[last_stream, code].map(u32::to_be_bytes).concat())
}
