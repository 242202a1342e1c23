//! What the drivers' tests share.

mod client;
mod mock;
mod server;

pub use client::{Client, Constructor, Target, account, failed};
pub use mock::{Dialogue, Mock, Step};
pub use server::Server;

use super::Failure;
use proptest::prelude::*;

/// Gives `advance` ever more of `bytes`, until it finds an end or fails. A failure is given by its cause.
pub fn fed_in_pieces<T>(
    bytes: &[u8],
    step: usize,
    mut advance: impl FnMut(&[u8]) -> Result<Option<T>, Failure>,
) -> Result<Option<T>, String> {
    let mut outcomes = (1..=bytes.len().div_ceil(step)).map(|pieces| advance(&bytes[..bytes.len().min(pieces * step)]));
    outcomes.find_map(Result::transpose).transpose().map_err(|failure| failure.cause.to_string())
}

/// Valid input with a few bytes overwritten, by any byte or by another of its own.
pub fn damaged(valid: impl Strategy<Value = impl Into<Vec<u8>> + std::fmt::Debug>) -> impl Strategy<Value = Vec<u8>> {
    let damage = prop::collection::vec(any::<(prop::sample::Index, Result<u8, prop::sample::Index>)>(), 0..4);
    (valid, damage).prop_map(|(valid, damage)| {
        let mut bytes: Vec<u8> = valid.into();
        for (position, replacement) in damage {
            *position.get_mut(&mut bytes) = replacement.unwrap_or_else(|source| *source.get(&bytes));
        }
        bytes
    })
}
