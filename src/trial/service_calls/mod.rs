//! What the server asks of its services, seen through relays: request by request, and in sum under load.

mod counting;
pub(super) mod database_session;
mod indexes;
pub(super) mod locks;
mod relays;
mod statement_text;
pub(super) mod tracer;
mod unseen;
