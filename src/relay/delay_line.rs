//! What a service has sent on one connection, kept in order until it is due.

use std::collections::VecDeque;
use std::time::Instant;

/// It acts as a TCP window does: with this much on the way, the service has to wait.
const MOST_BYTES: usize = 2 << 20;
/// What a piece costs beside its bytes, so that many tiny ones are bounded too.
const BYTES_OF_A_PIECE: usize = 64;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum DelayedPiece {
    Bytes(Vec<u8>),
    EndOfStream,
}

impl DelayedPiece {
    fn size(&self) -> usize {
        match self {
            Self::Bytes(bytes) => BYTES_OF_A_PIECE + bytes.len(),
            Self::EndOfStream => 0,
        }
    }
}

#[derive(Default)]
pub(super) struct DelayLine {
    pieces: VecDeque<(Instant, DelayedPiece)>,
    bytes: usize,
    has_ended: bool,
}

impl DelayLine {
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn takes_more(&self) -> bool {
        self.bytes < MOST_BYTES && !self.has_ended
    }

    pub fn add(&mut self, piece: DelayedPiece, due: Instant) {
        self.has_ended |= piece == DelayedPiece::EndOfStream;
        self.bytes += piece.size();
        self.pieces.push_back((due, piece));
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.pieces.front().map(|(due, _)| *due)
    }

    pub fn take_due(&mut self, now: Instant) -> Option<DelayedPiece> {
        let (_, piece) = self.pieces.pop_front_if(|(due, _)| *due <= now)?;
        self.bytes -= piece.size();
        Some(piece)
    }
}
