//! Versioned, length-capped frames on a TCP stream.
//! A frame is `KP`, the version (u16), the body's length (u32) and the request id (u64), little-endian, then the body.

use serde::{Deserialize, Serialize};
use std::io;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;

const MAGIC: [u8; 2] = *b"KP";
const VERSION: u16 = 1;
const HEADER_BYTES: usize = 16;
/// Room for the largest submit and its encoding.
const MAX_BODY_BYTES: usize = 5 << 20;
/// Buffers grow as bytes arrive, not as a header promises them, and give back what they hold beyond this.
const BUFFER_STEP: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct FrameHeader {
    request: u64,
    /// Of the whole frame.
    length: usize,
}

fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

/// `None` until enough has arrived. What can never become a frame is refused at once.
fn parse_header(bytes: &[u8]) -> io::Result<Option<FrameHeader>> {
    if bytes.iter().zip(MAGIC).any(|(&byte, expected)| byte != expected) {
        return Err(invalid("the peer does not speak the reference server's protocol"));
    }
    let Some(&[_, _, v0, v1, l0, l1, l2, l3, request @ ..]) = bytes.first_chunk::<HEADER_BYTES>() else {
        return Ok(None);
    };
    let version = u16::from_le_bytes([v0, v1]);
    if version != VERSION {
        return Err(invalid(format!(
            "got a frame of version {version} where {VERSION} is spoken; use the same Kneepoint release on both sides"
        )));
    }
    let body = u32::from_le_bytes([l0, l1, l2, l3]) as usize;
    if body > MAX_BODY_BYTES {
        return Err(invalid(format!("a frame of {body} bytes is over the limit of {MAX_BODY_BYTES}")));
    }
    Ok(Some(FrameHeader { request: u64::from_le_bytes(request), length: HEADER_BYTES + body }))
}

/// Replaces `frame` with one that carries `message`.
pub(super) fn encode(request: u64, message: &impl Serialize, frame: &mut Vec<u8>) {
    frame.clear();
    frame.extend_from_slice(&MAGIC);
    frame.extend_from_slice(&VERSION.to_le_bytes());
    frame.extend_from_slice(&[0; 4]);
    frame.extend_from_slice(&request.to_le_bytes());
    postcard::to_io(message, &mut *frame).expect("a vector takes any write");
    let body = u32::try_from(frame.len() - HEADER_BYTES).unwrap_or(u32::MAX);
    frame[4..8].copy_from_slice(&body.to_le_bytes());
}

pub(super) fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> io::Result<T> {
    match postcard::take_from_bytes(body) {
        Ok((message, [])) => Ok(message),
        Ok(_) => Err(invalid("a frame holds more than one message")),
        Err(error) => Err(invalid(format!("a frame holds no valid message: {error}"))),
    }
}

/// A stream and its buffers. A small frame costs one system call each way and no allocation.
pub(super) struct FramedStream {
    stream: TcpStream,
    incoming: Vec<u8>,
    /// The length of the frame at the front of `incoming`, once it is whole.
    received: usize,
    pub outgoing: Vec<u8>,
}

impl FramedStream {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, incoming: Vec::new(), received: 0, outgoing: Vec::new() })
    }

    /// Sends the frame in `outgoing`.
    pub async fn send(&mut self) -> io::Result<()> {
        self.stream.write_all(&self.outgoing).await?;
        self.outgoing.clear();
        self.outgoing.shrink_to(BUFFER_STEP);
        Ok(())
    }

    /// Waits for the next frame and gives its request id.
    pub async fn receive(&mut self) -> io::Result<u64> {
        self.incoming.drain(..std::mem::take(&mut self.received));
        self.incoming.shrink_to(2 * BUFFER_STEP);
        loop {
            let missing = match parse_header(&self.incoming)? {
                Some(header) if header.length <= self.incoming.len() => {
                    self.received = header.length;
                    return Ok(header.request);
                }
                Some(header) => header.length - self.incoming.len(),
                None => 255,
            };
            // The spare byte lets tokio see a short read, and skip the read that would only say "nothing more".
            self.incoming.reserve(missing.min(BUFFER_STEP) + 1);
            if self.stream.read_buf(&mut self.incoming).await? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer closed the connection"));
            }
        }
    }

    /// The body of the last frame received.
    pub fn body(&self) -> &[u8] {
        self.incoming.get(HEADER_BYTES..self.received).unwrap_or_default()
    }

    /// Whether the peer has neither closed nor sent anything unasked. On a quiet socket this is no system call.
    pub fn is_quiet(&self) -> bool {
        self.stream.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::protocol::{MAX_SUBMIT_FILES, Raw, StoreMessage, TreeEntry, TreePage};
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn frame_of(request: u64, message: &StoreMessage) -> Vec<u8> {
        let mut frame = Vec::new();
        encode(request, message, &mut frame);
        frame
    }

    #[test]
    fn the_layout_is_that_of_version_1() {
        let frame = frame_of(7, &StoreMessage::Page { revision: Some(3), page: 2 });
        assert_eq!(frame, b"KP\x01\0\x04\0\0\0\x07\0\0\0\0\0\0\0\x02\x01\x03\x02");
    }

    #[test]
    fn limits_are_refused_from_the_header_alone() {
        let header = |version: u16, length: usize| {
            parse_header(&[b"KP", &version.to_le_bytes()[..], &(length as u32).to_le_bytes(), &[0; 8]].concat())
        };
        assert!(header(1, MAX_BODY_BYTES).unwrap().is_some());
        assert!(header(1, MAX_BODY_BYTES + 1).unwrap_err().to_string().contains("over the limit"));
        assert!(header(2, 0).unwrap_err().to_string().contains("version 2"));
        assert!(parse_header(b"G").is_err());
    }

    #[test]
    fn a_list_past_the_file_limit_is_not_decoded() {
        let upload = |files| frame_of(1, &StoreMessage::Upload { contents: vec![Raw(b""); files] });
        assert!(decode::<StoreMessage>(&upload(MAX_SUBMIT_FILES)[HEADER_BYTES..]).is_ok());
        assert!(decode::<StoreMessage>(&upload(MAX_SUBMIT_FILES + 1)[HEADER_BYTES..]).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(512))]

        #[test]
        fn a_frame_reads_back_and_no_part_of_it_does(id: u64, contents in vec(vec(any::<u8>(), 0..40), 0..4)) {
            let message = StoreMessage::Upload { contents: contents.iter().map(|content| Raw(content)).collect() };
            let frame = frame_of(id, &message);
            prop_assert_eq!(decode::<StoreMessage>(&frame[HEADER_BYTES..]).unwrap(), message);
            for end in 0..frame.len() {
                let expected = (end >= HEADER_BYTES).then_some(FrameHeader { request: id, length: frame.len() });
                prop_assert_eq!(parse_header(&frame[..end]).unwrap(), expected);
                prop_assert!(decode::<StoreMessage>(&frame[HEADER_BYTES.min(end)..end]).is_err());
            }
        }

        #[test]
        fn any_other_start_is_refused(at in 0..4usize, change in 1..=255u8, noise in vec(any::<u8>(), 0..80)) {
            let mut bytes = [frame_of(1, &StoreMessage::Head), noise].concat();
            bytes[at] ^= change;
            prop_assert!(parse_header(&bytes).is_err());
        }

        #[test]
        fn a_message_with_anything_after_it_is_refused(page: u64, noise in vec(any::<u8>(), 1..80)) {
            let frame = [frame_of(1, &StoreMessage::Page { revision: None, page }), noise].concat();
            prop_assert!(decode::<StoreMessage>(&frame[HEADER_BYTES..]).is_err());
        }

        #[test]
        fn a_page_must_hold_the_entries_that_it_announces(held in 0..4usize, count in 0..4u64, cut in 0..3usize) {
            let entry = postcard::to_stdvec(&TreeEntry { path: "a", hash: [7; 32], size: 1, revision: 1 }).unwrap();
            let encoded = [&entry.repeat(held), &entry[..cut]].concat();
            let entries = TreePage { count, encoded: &encoded }.entries().ok().map(|entries| entries.len());
            prop_assert_eq!(entries, (held as u64 == count && cut == 0).then_some(held));
        }
    }
}
