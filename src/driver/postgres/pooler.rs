//! Tells PostgreSQL itself from a pooler, which may give each transaction another session.

use super::messages::{BackendMessage, BatchResult};
use crate::driver::interface::Failure;
use crate::driver::parsing::decimal;
use crate::driver::transport::Wire;
use bytes::BytesMut;
use postgres_protocol::message::frontend;

/// Call it right after the login. A pooler makes up the process id that it announces there, having no one process
/// to name. A server that cannot say its id counts as a pooler, since what works through one works anywhere.
pub(super) async fn is_in_between(wire: &mut Wire) -> Result<bool, Failure> {
    let body_of =
        |wire: &Wire, kind| Some(BackendMessage::all(wire.input()).find(|found| found.kind == kind)?.body.to_vec());
    let Some(announced) = body_of(wire, b'K').and_then(|body| body.first_chunk().copied()) else { return Ok(false) };
    let mut query = BytesMut::new();
    frontend::query("select pg_catalog.pg_backend_pid()", &mut query)?;
    let mut answer = BatchResult::default();
    wire.exchange([&query, &[]], |input| answer.advance(input)).await?;
    wire.settle(answer.read);
    // The row's one value follows the count of columns and its own length.
    let actual = body_of(wire, b'D').and_then(|row| decimal(row.get(6..)?));
    Ok(actual != Some(u32::from_be_bytes(announced).into()))
}
