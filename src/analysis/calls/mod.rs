//! What an operation asks of its services, from requests that were sent one at a time.

pub mod causes;
pub mod statements;
pub mod words;
