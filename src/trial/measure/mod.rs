//! The ways to put servers under load: one trial, a pair of them, and a crash check.

mod counted_pair;
mod crash;
mod fault;
mod logins;
pub(super) mod pair;
mod single;
mod under_load;
