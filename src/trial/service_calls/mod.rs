//! What the server asks of its services, seen through relays: request by request, and in sum under load.

mod counting;
mod database_session;
mod indexes;
pub(super) mod locks;
mod relays;
mod statement_text;
pub(super) mod tracer;
mod unseen;
