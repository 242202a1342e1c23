//! MySQL and MariaDB: statements are prepared before the gate, and each call binds and runs one in a single write.

mod answer;
mod login;
mod packets;
mod password;
mod rows;
mod statement;
#[cfg(test)]
mod tests;

use super::built_in::{BuiltIn, DriverContext, Reply};
use super::framed_template::FramedTemplate;
use super::interface::{Connection, Driver, Effect, Endpoint, Failure, Placeholders, Scope, Settings, without_effect};
use super::sql;
use super::transport::{Dialer, Idle, Wire};
use crate::humanize;
use crate::placeholder::text::Text;
use answer::Answer;
use login::MysqlAuthenticator;
use packets::{HEADER_BYTES, frame_command, length_prefixed};
use rows::{ResultSet, RowFormat};
use serde_json::Value;
use statement::StatementKind;
use std::sync::atomic::{AtomicU64, Ordering};

const QUERY: u8 = 0x03;
const PREPARE: u8 = 0x16;
/// Room for a header, the command, room for the statement's id, no cursor, and one iteration.
const EXECUTE_START: &[u8] = b"\0\0\0\0\x17\0\0\0\0\0\x01\0\0\0";
const QUIT: &[u8] = b"\x01\0\0\0\x01";
const STRING_TYPE: [u8; 2] = [0xfe, 0];
/// The error for a statement that the server runs only as text, as MySQL does BEGIN and CREATE PROCEDURE.
const CANNOT_BE_PREPARED: u16 = 1295;

/// One MySQL or MariaDB statement.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MysqlCall {
    /// The statement, with `?` for each value.
    pub sql: String,
    /// The values, which the server casts from text.
    #[serde(default)]
    pub params: Vec<MysqlParam>,
}

/// Text, a number or a boolean.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(inline, extend("type" = ["string", "number", "boolean"]))]
pub(crate) struct MysqlParam(String);

impl TryFrom<Value> for MysqlParam {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            // The server would cast the text `true` to 0.
            Value::Bool(truth) => Ok(Self(u8::from(truth).to_string())),
            other => Ok(Self(Text::try_from(other)?.0)),
        }
    }
}

pub(crate) struct Mysql {
    dialer: Dialer,
    login: MysqlAuthenticator,
    statements: AtomicU64,
    single_use: bool,
}

pub(crate) struct MysqlRequest {
    statement: u64,
    sql: String,
    kind: StatementKind,
    params: u16,
    /// Its header and the statement's id are filled in for each call.
    execution: FramedTemplate,
    description: FramedTemplate,
}

pub(crate) struct MysqlConnection {
    wire: Wire,
    command: Vec<u8>,
    /// Each statement with the server's id for it, or with none if it is sent as text.
    prepared: Vec<(u64, Option<u32>)>,
    answer: Answer,
    row_format: RowFormat,
    is_in_transaction: bool,
    /// An error has left the session in a state that the plan does not expect.
    must_close: bool,
}

impl BuiltIn for Mysql {
    fn new(settings: &Settings, placeholders: &Placeholders, _: &DriverContext) -> Result<Self, String> {
        Ok(Self {
            dialer: Dialer::new(settings, placeholders, None)?,
            login: MysqlAuthenticator::new(settings)?,
            statements: AtomicU64::new(0),
            single_use: settings.single_use,
        })
    }

    fn describe(request: &MysqlRequest, scope: &mut Scope) -> Result<String, Failure> {
        Ok(String::from_utf8_lossy(request.description.render(scope, &mut Vec::new())?).into_owned())
    }
}

impl Driver for Mysql {
    type Call = MysqlCall;
    type Request = MysqlRequest;
    type Connection = MysqlConnection;

    fn compile(&self, call: MysqlCall, placeholders: &Placeholders) -> Result<MysqlRequest, String> {
        let sql = sql::constant(&call.sql, "?")?;
        let kind = StatementKind::of(&sql).ok_or("`sql` is empty; give one statement")?;
        if self.single_use && kind == StatementKind::BeginsTransaction {
            return Err("a transaction ends with its connection; remove `connection.reuse = false`".into());
        }
        let params = u16::try_from(call.params.len()).map_err(|_| "MySQL takes at most 65,535 `params`")?;
        let mut execution = FramedTemplate::default();
        execution.push(EXECUTE_START);
        if params > 0 {
            let (none_is_null, types_follow) = (vec![0; call.params.len().div_ceil(8)], [1]);
            execution.push(none_is_null).push(types_follow).push(STRING_TYPE.repeat(call.params.len()));
        }
        for param in &call.params {
            execution.push_value(placeholders.text(&param.0)?, length_prefixed);
        }
        let description = sql::description(&sql, '?', call.params.iter().map(|param| &*param.0), placeholders)?;
        let statement = self.statements.fetch_add(1, Ordering::Relaxed);
        Ok(MysqlRequest { statement, sql, kind, params, execution, description })
    }

    fn ping(&self) -> Option<MysqlCall> {
        Some(MysqlCall { sql: "select 1".into(), params: Vec::new() })
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<MysqlConnection, Failure> {
        Box::pin(self.open(endpoint)).await.map_err(without_effect)
    }
}

impl Mysql {
    async fn open(&self, endpoint: &Endpoint) -> Result<MysqlConnection, Failure> {
        let (wire, status) = self.login.open(&self.dialer, endpoint).await?;
        let mut connection = MysqlConnection {
            wire,
            command: Vec::new(),
            prepared: Vec::new(),
            answer: Answer::default(),
            row_format: RowFormat::Text,
            is_in_transaction: false,
            must_close: false,
        };
        // Otherwise writes would be acknowledged and never committed.
        if !status.commits_each_statement() {
            connection.set_command(QUERY, "set autocommit = 1");
            connection.send(Answer::to_execution).await?;
            if let Some(error) = connection.answer.error.take() {
                return Err(error.failure);
            }
        }
        Ok(connection)
    }
}

impl MysqlConnection {
    fn set_command(&mut self, code: u8, sql: &str) {
        self.command.clear();
        self.command.extend([0; HEADER_BYTES]);
        self.command.push(code);
        self.command.extend_from_slice(sql.as_bytes());
    }

    /// Sends the command and reads its whole answer, which may be the server's error.
    #[inline]
    async fn send(&mut self, awaited: impl FnOnce(u8) -> Answer) -> Result<(), Failure> {
        let Self { wire, command, answer, is_in_transaction, .. } = self;
        *answer = awaited(frame_command(command));
        if let Err(failure) = wire.exchange([command, &[]], |input| answer.advance(input)).await {
            // Sent again on another connection, the statement would run outside its transaction.
            return Err(if std::mem::take(is_in_transaction) { failure.with_effect(Effect::Unknown) } else { failure });
        }
        wire.settle(answer.read);
        Ok(())
    }

    fn statement_id(&self, request: &MysqlRequest) -> Option<Option<u32>> {
        self.prepared.iter().find(|(statement, _)| *statement == request.statement).map(|(_, id)| *id)
    }

    fn result_set(&self) -> ResultSet<'_> {
        let column_data = &self.wire.input()[self.answer.column_data.clone()];
        ResultSet { column_data, row_data: self.bytes(), format: self.row_format }
    }
}

impl Reply for MysqlConnection {
    fn count_values(&self, _content: &[u8]) -> usize {
        self.result_set().count_values()
    }
}

impl Connection for MysqlConnection {
    type Request = MysqlRequest;

    async fn prepare(&mut self, request: &MysqlRequest) -> Result<(), Failure> {
        if self.statement_id(request).is_some() {
            return Ok(());
        }
        self.set_command(PREPARE, &request.sql);
        self.send(Answer::to_preparation).await.map_err(without_effect)?;
        let id = match self.answer.error.take() {
            Some(error) if error.code == CANNOT_BE_PREPARED && request.params == 0 => None,
            Some(error) => return Err(without_effect(error.failure)),
            None if self.answer.params != request.params => {
                let wanted = humanize::counted(self.answer.params.into(), "value");
                let detail = format_args!("the statement takes {wanted}, and `params` has {}", request.params);
                return Err(Failure::rejected("mysql params", detail));
            }
            None => Some(self.answer.statement_id),
        };
        self.prepared.push((request.statement, id));
        Ok(())
    }

    async fn call(&mut self, request: &MysqlRequest, scope: &mut Scope) -> Result<(), Failure> {
        if let Some(id) = self.statement_id(request).flatten() {
            request.execution.render_into(scope, &mut self.command)?;
            self.command[HEADER_BYTES + 1..][..4].copy_from_slice(&id.to_le_bytes());
            self.row_format = RowFormat::Binary;
        } else {
            self.set_command(QUERY, &request.sql);
            self.row_format = RowFormat::Text;
        }
        self.send(Answer::to_execution).await?;
        let Some(error) = self.answer.error.take() else {
            self.is_in_transaction = self.answer.status.is_in_transaction();
            return Ok(());
        };
        let mut failure = error.failure;
        if request.kind == StatementKind::Compound {
            failure.effect = Effect::Unknown;
        }
        // An error does not say whether the transaction has survived it. Closing rolls all of it back.
        self.must_close = std::mem::take(&mut self.is_in_transaction) || failure.effect == Effect::Unknown;
        Err(failure)
    }

    fn bytes(&self) -> &[u8] {
        &self.wire.input()[self.answer.row_data.clone()]
    }

    fn value(&self) -> Option<Result<Value, String>> {
        Some(self.result_set().decode().ok_or_else(|| "the rows do not fit the columns that the server gave".into()))
    }

    fn rows(&self) -> Option<u64> {
        Some(self.answer.rows)
    }

    /// The loss of a transaction is for the next call to report: on a new connection, its COMMIT would succeed.
    fn is_open(&mut self) -> bool {
        // The server speaks unasked only to end the session.
        self.is_in_transaction || (!self.must_close && matches!(self.wire.idle(), Idle::Quiet))
    }
}

/// Without a goodbye, the server counts and logs each connection as aborted.
impl Drop for MysqlConnection {
    fn drop(&mut self) {
        self.wire.say_goodbye(QUIT);
    }
}
