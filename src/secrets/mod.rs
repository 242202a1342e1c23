//! Keeps secrets out of everything that Kneepoint shows or saves.
//!
//! They are hidden as text comes in, so no output has to think of them. A plan and a command line pass through
//! [`Literals`] before they are recorded, what a server says through [`Secrets`], and a saved report through
//! [`hide_in_report`].

mod literals;
mod marker;
mod names;
mod nested;
mod saved;
mod scan;
mod spellings;
mod syntax;
#[cfg(test)]
mod tests;

pub(crate) use literals::Literals;
pub(crate) use marker::has_marker;
pub(crate) use names::{names_a_password, names_a_secret};
pub(crate) use saved::hide_in_report;
pub(crate) use scan::credentials_in;
pub(crate) use spellings::Secrets;
