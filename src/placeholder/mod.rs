//! `{{name}}` in a plan's text: parsed before the load, and filled in for each call.

pub(crate) mod column;
pub(crate) mod cookie_jar;
pub(crate) mod escaping;
mod filter;
pub(crate) mod parser;
pub(crate) mod scope;
pub(crate) mod template;
pub(crate) mod text;
pub(crate) mod value;
