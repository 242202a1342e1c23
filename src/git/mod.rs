//! Commits of the user's repository, and checkouts of them. Nothing here writes to that repository.

mod checkout;
mod repository;

pub(crate) use checkout::{Checkout, Tree, outside_hooks};
pub(crate) use repository::Repository;
