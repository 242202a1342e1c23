//! PostgreSQL: statements are prepared before the gate, and each call binds, runs and commits one in a single write.
//! A pooler may forget prepared statements, so through one that write also holds the statement's text.

mod login;
mod messages;
mod pooler;
mod rows;
#[cfg(test)]
mod tests;

use super::built_in::{BuiltIn, DriverContext, Reply};
use super::framed_template::{FramedTemplate, insert};
use super::interface::{Connection, Driver, Effect, Endpoint, Failure, Placeholders, Scope, Settings, without_effect};
use super::sql;
use super::transport::{Dialer, Idle, Wire};
use crate::humanize;
use crate::placeholder::text::Text;
use bytes::BytesMut;
use login::PostgresAuthenticator;
use messages::{BackendMessage, BatchResult};
use postgres_protocol::message::frontend;
use serde_json::Value;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// Bind, room for its length, and the unnamed portal. The statement's name follows.
const BIND_START: &str = "B\0\0\0\0\0";
/// Execute the unnamed portal with no row limit, then Sync.
const EXECUTE_AND_SYNC: &[u8] = b"E\0\0\0\x09\0\0\0\0\0S\0\0\0\x04";
const TERMINATE: &[u8] = b"X\0\0\0\x04";

/// One PostgreSQL statement.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PostgresCall {
    /// The statement, with `$1`, `$2` and so on for values. It takes no placeholders, and `COPY` is refused.
    pub sql: String,
    /// Up to 65,535 values, which the server casts from text. For NULL, write it in `sql` or use `nullif($1, '')`.
    #[serde(default)]
    pub params: Vec<Text>,
}

pub(crate) struct Postgres {
    dialer: Dialer,
    login: PostgresAuthenticator,
    statements: AtomicU64,
    single_use: bool,
    /// Asked once, so that later connections cost no more than their login.
    is_pooled: OnceLock<bool>,
}

pub(crate) struct PostgresRequest {
    statement: u64,
    named: Messages,
    /// For a pooler: with no name, so that nothing has to outlast a transaction.
    unnamed: Messages,
    params: u16,
    /// A procedure can commit and then fail.
    may_commit_midway: bool,
    /// `sql`, and then a line for each of `params`.
    description: FramedTemplate,
}

/// What is sent for one statement.
struct Messages {
    /// Parse, Describe and Sync.
    preparation: BytesMut,
    /// Bind, Execute and Sync, after Parse if the statement has no name. Bind's length is filled in last.
    execution: FramedTemplate,
}

pub(crate) struct PostgresConnection {
    wire: Wire,
    is_pooled: bool,
    rendered: Vec<u8>,
    prepared: Vec<(u64, Vec<rows::PostgresColumn>)>,
    last_statement: u64,
    answer: BatchResult,
}

impl BuiltIn for Postgres {
    fn new(settings: &Settings, placeholders: &Placeholders, _: &DriverContext) -> Result<Self, String> {
        let dialer = Dialer::new(settings, placeholders, None)?;
        Ok(Self {
            dialer,
            login: PostgresAuthenticator::new(settings)?,
            statements: AtomicU64::new(0),
            single_use: settings.single_use,
            is_pooled: OnceLock::new(),
        })
    }

    fn describe(request: &PostgresRequest, scope: &mut Scope) -> Result<String, Failure> {
        Ok(String::from_utf8_lossy(request.description.render(scope, &mut Vec::new())?).into_owned())
    }
}

impl Driver for Postgres {
    type Call = PostgresCall;
    type Request = PostgresRequest;
    type Connection = PostgresConnection;

    fn compile(&self, call: PostgresCall, placeholders: &Placeholders) -> Result<PostgresRequest, String> {
        let sql = sql::constant(&call.sql, "$1, $2")?;
        let verb = first_word(&sql).ok_or("`sql` is empty; give one statement")?.to_ascii_uppercase();
        if verb == "COPY" {
            return Err("COPY is a stream and not one call; use INSERT or SELECT, or run psql in a `run` step".into());
        }
        if self.single_use && (verb == "BEGIN" || verb == "START") {
            return Err("a transaction ends with its connection; remove `connection.reuse = false`".into());
        }
        let params = u16::try_from(call.params.len()).map_err(|_| "PostgreSQL takes at most 65,535 `params`")?;
        let statement = self.statements.fetch_add(1, Ordering::Relaxed);
        let description = sql::description(&sql, '$', call.params.iter().map(|param| &*param.0), placeholders)?;
        Ok(PostgresRequest {
            statement,
            named: Messages::new(&format!("k{statement}"), &sql, &call.params, placeholders)?,
            unnamed: Messages::new("", &sql, &call.params, placeholders)?,
            params,
            description,
            may_commit_midway: verb == "CALL" || verb == "DO",
        })
    }

    fn ping(&self) -> Option<PostgresCall> {
        Some(PostgresCall { sql: "select 1".into(), params: Vec::new() })
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<PostgresConnection, Failure> {
        let mut wire = Box::pin(self.login.open(&self.dialer, endpoint)).await.map_err(without_effect)?;
        let is_pooled = match self.is_pooled.get() {
            Some(known) => *known,
            None => {
                let found = Box::pin(pooler::is_in_between(&mut wire)).await.map_err(without_effect)?;
                *self.is_pooled.get_or_init(|| found)
            }
        };
        Ok(PostgresConnection {
            wire,
            is_pooled,
            rendered: Vec::new(),
            prepared: Vec::new(),
            last_statement: 0,
            answer: BatchResult::default(),
        })
    }
}

impl Messages {
    fn new(name: &str, sql: &str, params: &[Text], placeholders: &Placeholders) -> Result<Self, String> {
        let has_nul = |_| "`sql` holds a NUL character; remove it";
        let (mut preparation, mut execution) = (BytesMut::new(), FramedTemplate::default());
        frontend::parse(name, sql, [], &mut preparation).map_err(has_nul)?;
        if name.is_empty() {
            execution.push(&preparation);
        }
        frontend::describe(b'S', name, &mut preparation).map_err(has_nul)?;
        frontend::sync(&mut preparation);
        // No format codes, for the values or for the results, means text.
        execution.push(format!("{BIND_START}{name}\0\0\0")).push((params.len() as u16).to_be_bytes());
        for param in params {
            execution.push_value(placeholders.text(&param.0)?, length_prefixed);
        }
        execution.push([0, 0]).push(EXECUTE_AND_SYNC).seal_with(fill_in_bind_length);
        Ok(Self { preparation, execution })
    }
}

/// The first word outside comments.
fn first_word(mut sql: &str) -> Option<&str> {
    let mut depth = 0_usize;
    loop {
        sql = match sql.as_bytes() {
            [b'/', b'*', ..] => {
                depth += 1;
                &sql[2..]
            }
            [b'*', b'/', ..] if depth > 0 => {
                depth -= 1;
                &sql[2..]
            }
            [b'-', b'-', ..] if depth == 0 => sql.split_once(['\n', '\r'])?.1,
            [byte, ..] if depth == 0 && byte.is_ascii_alphanumeric() => {
                return sql.split(|c: char| !c.is_ascii_alphanumeric()).next();
            }
            _ => &sql[sql.chars().next()?.len_utf8()..],
        };
    }
}

fn length_prefixed(out: &mut Vec<u8>, start: usize) {
    let length = (out.len() - start) as u32;
    insert(out, start, &[&length.to_be_bytes()]);
}

fn fill_in_bind_length(execution: &mut [u8]) {
    let start = match *execution {
        [b'P', a, b, c, d, ..] => 1 + u32::from_be_bytes([a, b, c, d]) as usize,
        _ => 0,
    };
    let length = (execution.len() - start - EXECUTE_AND_SYNC.len() - 1) as u32;
    execution[start + 1..][..4].copy_from_slice(&length.to_be_bytes());
}

impl PostgresConnection {
    /// Keeps the connection if it can go on, and gives the statement's error if it had one.
    fn conclude(&mut self) -> Result<(), Failure> {
        if !self.answer.is_aborted {
            self.wire.settle(self.answer.read);
        }
        self.answer.error.take().map_or(Ok(()), |error| Err(*error))
    }

    fn columns(&self, statement: u64) -> Option<&[rows::PostgresColumn]> {
        self.prepared.iter().find(|(prepared, _)| *prepared == statement).map(|(_, columns)| columns.as_slice())
    }
}

impl Reply for PostgresConnection {
    fn count_values(&self, content: &[u8]) -> usize {
        self.columns(self.last_statement).map_or(1, |columns| rows::count_values(content, columns))
    }
}

impl Connection for PostgresConnection {
    type Request = PostgresRequest;

    async fn prepare(&mut self, request: &PostgresRequest) -> Result<(), Failure> {
        if self.columns(request.statement).is_some() {
            return Ok(());
        }
        let preparation = if self.is_pooled { &request.unnamed.preparation } else { &request.named.preparation };
        let Self { wire, answer, .. } = self;
        *answer = BatchResult::default();
        wire.exchange([preparation, &[]], |input| answer.advance(input)).await.map_err(without_effect)?;
        self.conclude().map_err(without_effect)?;
        let body_of =
            |kind| BackendMessage::all(self.wire.input()).find(|message| message.kind == kind).map(|found| found.body);
        let malformed = || without_effect(Failure::protocol("the statement's description is malformed"));
        let wanted = u16::from_be_bytes(*body_of(b't').and_then(<[u8]>::first_chunk).ok_or_else(malformed)?);
        let columns = body_of(b'T').map_or(Some(Vec::new()), rows::columns).ok_or_else(malformed)?;
        self.prepared.push((request.statement, columns));
        if wanted != request.params {
            let wanted = humanize::counted(wanted.into(), "value");
            let detail = format_args!("the statement takes {wanted}, and `params` has {}", request.params);
            return Err(Failure::rejected("postgres params", detail));
        }
        Ok(())
    }

    async fn call(&mut self, request: &PostgresRequest, scope: &mut Scope) -> Result<(), Failure> {
        let Self { wire, is_pooled, rendered, answer, last_statement, .. } = self;
        let messages = if *is_pooled { &request.unnamed } else { &request.named };
        let execution = messages.execution.render(scope, rendered)?;
        let was_in_transaction = answer.is_in_transaction;
        (*answer, *last_statement) = (BatchResult::default(), request.statement);
        let exchanged = wire.exchange([execution, &[]], |input| answer.advance(input)).await;
        // Sent again on another connection, the statement would run outside its transaction.
        exchanged.map_err(|failure| if was_in_transaction { failure.with_effect(Effect::Unknown) } else { failure })?;
        let outcome = self.conclude();
        outcome
            .map_err(|failure| if request.may_commit_midway { failure.with_effect(Effect::Unknown) } else { failure })
    }

    fn bytes(&self) -> &[u8] {
        &self.wire.input()[self.answer.row_data.clone()]
    }

    fn value(&self) -> Option<Result<Value, String>> {
        let decoded = self.columns(self.last_statement).and_then(|columns| rows::decode(self.bytes(), columns));
        Some(decoded.ok_or_else(|| "the rows do not have the columns that the statement was prepared with".into()))
    }

    fn rows(&self) -> Option<u64> {
        Some(self.answer.rows)
    }

    /// The loss of a transaction is for the next call to report: on a new connection, its COMMIT would succeed.
    fn is_open(&mut self) -> bool {
        if self.answer.is_in_transaction {
            return true;
        }
        match self.wire.idle() {
            Idle::Quiet => true,
            Idle::Spoke(unasked) => BackendMessage::all(unasked).all(|message| message.is_asynchronous()),
            Idle::Closed => false,
        }
    }
}

/// Without a goodbye, the server logs each connection's end as an error.
impl Drop for PostgresConnection {
    fn drop(&mut self) {
        self.wire.say_goodbye(TERMINATE);
    }
}
