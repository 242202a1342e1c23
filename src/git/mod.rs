//! Commits of the user's repository, and checkouts of them. Nothing here writes to that repository.

mod checkout;
mod environment;
mod ignored;
mod relocation;
mod repository;
mod snapshot;
mod tree;

pub(crate) use checkout::{Checkout, Checkouts, Made};
pub(crate) use ignored::{CheckoutNeeds, has_ending, is_named};
pub(crate) use relocation::Relocation;
pub(crate) use repository::Repository;
pub(crate) use tree::{Tree, outside_hooks};
