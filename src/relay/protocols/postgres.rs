//! PostgreSQL's protocol, version 3. A call is a simple query, however many statements it holds, or an Execute.

use super::framing::{BodySize, KEPT_OF_A_REQUEST, MessageReader, WireFields, WireMessage};
use super::prepared::PreparedTable;
use super::{Decoder, Decoding, LoginProgress, postgres_values};
use crate::record::calls::{StatementTotals, Unreadable};
use crate::relay::shape::{SqlShaper, SqlSyntax, with_literals};
use crate::relay::trace::Example;
use crate::relay::tracker::{LONGEST_PIPELINE, SentCall};
use foldhash::fast::RandomState;
use foldhash::quality::FixedState;
use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher as _;
use std::sync::Arc;

const CANCEL_REQUEST: u32 = 80_877_102;
pub(in crate::relay) const SSL_REQUEST: u32 = 80_877_103;
pub(in crate::relay) const GSS_REQUEST: u32 = 80_877_104;
/// PostgreSQL's own limits.
const LONGEST_STARTUP: usize = 10_000;
const LONGEST_MESSAGE: usize = 1 << 30;
/// Portals end with their transaction, mostly with no message that says so.
const MOST_PORTALS: usize = 256;

pub(super) struct PostgresDecoder {
    requests: MessageReader,
    replies: MessageReader,
    session: PostgresSession,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PostgresPhase {
    Startup,
    /// The answer is one byte, with no header.
    AskedForEncryption,
    Authenticating,
    Ready,
}

/// A message of the client whose answer matters.
enum PostgresDue {
    Query,
    Parse(Arc<str>),
    /// Of the statement with this key.
    Describe(u64),
    Execute,
    /// Also a function call, which ends in the same way.
    Sync,
    /// It has no answer, but marks where a Sync counts again.
    CopyEnd,
}

struct PostgresSession {
    phase: PostgresPhase,
    user: Option<String>,
    database: Option<String>,
    dialect: SqlSyntax,
    shaper: SqlShaper,
    prepared: PreparedTable,
    portals: HashMap<u64, SentCall, RandomState>,
    due: VecDeque<PostgresDue>,
    /// After an error, the service ignores all up to the next Sync.
    skips_until_sync: bool,
    /// While it takes the rows of a COPY, it ignores a Sync.
    is_copying_in: bool,
    rows_of_statement: u64,
}

impl PostgresDecoder {
    pub fn new() -> Self {
        let session = PostgresSession {
            phase: PostgresPhase::Startup,
            user: None,
            database: None,
            dialect: SqlSyntax::POSTGRES,
            shaper: SqlShaper::default(),
            prepared: PreparedTable::default(),
            portals: HashMap::default(),
            due: VecDeque::new(),
            skips_until_sync: false,
            is_copying_in: false,
            rows_of_statement: 0,
        };
        Self { requests: MessageReader::default(), replies: MessageReader::default(), session }
    }
}

impl Decoder for PostgresDecoder {
    fn read_requests(&mut self, mut bytes: &[u8], decoding: &mut Decoding) -> Result<(), Unreadable> {
        loop {
            if self.session.phase == PostgresPhase::Startup {
                let size_of = |header: &[u8]| body_size(header, LONGEST_STARTUP, LONGEST_STARTUP);
                let Some(message) = self.requests.next(&mut bytes, 4, size_of)? else { return Ok(()) };
                self.session.read_startup(message.body, decoding).ok_or(Unreadable::Undecoded)?;
            } else {
                let Some(message) = self.requests.next(&mut bytes, 5, request_size)? else { return Ok(()) };
                self.session.read_request(&message, decoding).ok_or(Unreadable::Undecoded)?;
            }
        }
    }

    fn read_replies(&mut self, mut bytes: &[u8], decoding: &mut Decoding) -> Result<(), Unreadable> {
        if self.session.phase == PostgresPhase::AskedForEncryption {
            match bytes.split_off_first() {
                Some(b'N') => self.session.phase = PostgresPhase::Startup,
                Some(b'S' | b'G') => return Err(Unreadable::Tls),
                _ => return Err(Unreadable::Undecoded),
            }
        }
        while let Some(message) = self.replies.next(&mut bytes, 5, reply_size)? {
            self.session.read_reply(&message, decoding).ok_or(Unreadable::Undecoded)?;
        }
        Ok(())
    }

    fn is_mid_exchange(&self) -> bool {
        self.session.phase == PostgresPhase::Ready && (!self.session.due.is_empty() || self.requests.is_mid_message())
    }
}

/// The length on the wire counts its own four bytes.
fn body_size(length: &[u8], longest: usize, keep: usize) -> Result<BodySize, Unreadable> {
    match WireFields(length).big_u32().and_then(|length| (length as usize).checked_sub(4)) {
        Some(length) if length <= longest => Ok(BodySize { length, keep }),
        _ => Err(Unreadable::Undecoded),
    }
}

fn request_size(header: &[u8]) -> Result<BodySize, Unreadable> {
    let keep = match header[0] {
        b'Q' | b'P' | b'B' | b'E' | b'D' | b'C' => KEPT_OF_A_REQUEST,
        b'S' | b'H' | b'F' | b'X' | b'd' | b'c' | b'f' | b'p' => 0,
        _ => return Err(Unreadable::Undecoded),
    };
    body_size(&header[1..], LONGEST_MESSAGE, keep)
}

fn reply_size(header: &[u8]) -> Result<BodySize, Unreadable> {
    let keep = match header[0] {
        b'D' | b'T' | b'd' => 0,
        b't' => KEPT_OF_A_REQUEST,
        _ => 256,
    };
    body_size(&header[1..], LONGEST_MESSAGE, keep)
}

fn key_of(name: &[u8]) -> u64 {
    FixedState::default().hash_one(name)
}

/// The methods that read a message give `None` for one that makes no sense.
impl PostgresSession {
    fn read_startup(&mut self, body: &[u8], decoding: &mut Decoding) -> Option<()> {
        let mut fields = WireFields(body);
        match fields.big_u32()? {
            SSL_REQUEST | GSS_REQUEST => self.phase = PostgresPhase::AskedForEncryption,
            CANCEL_REQUEST => *decoding.login = LoginProgress::OnlyCancels,
            version if version >> 16 == 3 => {
                self.phase = PostgresPhase::Authenticating;
                while !fields.0.is_empty() {
                    let (name, value) = (fields.until_zero(), fields.until_zero());
                    if name == b"user" {
                        self.user = Some(String::from_utf8_lossy(value).into_owned());
                    }
                    let names_database = name == b"database" || (name == b"user" && self.database.is_none());
                    if names_database && !value.is_empty() {
                        self.database = Some(String::from_utf8_lossy(value).into_owned());
                    }
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn read_request(&mut self, message: &WireMessage, decoding: &mut Decoding) -> Option<()> {
        let kind = message.header[0];
        if self.due.len() > 4 * LONGEST_PIPELINE {
            return None;
        }
        if self.skips_until_sync && kind != b'S' {
            return Some(());
        }
        if matches!(kind, b'Q' | b'P' | b'B' | b'D' | b'E') {
            decoding.calls.add_sent(message.wire_bytes());
        }
        let mut fields = WireFields(message.body);
        match kind {
            b'Q' => self.read_query(fields.until_zero(), decoding)?,
            b'P' => self.read_parse(fields, decoding),
            b'B' => self.read_bind(fields, decoding),
            b'E' => {
                let bound = self.portals.get(&key_of(fields.until_zero())).cloned();
                decoding.calls.send(bound.unwrap_or_else(|| unknown_call(decoding))).ok()?;
                self.due.push_back(PostgresDue::Execute);
            }
            b'D' if fields.byte()? == b'S' => self.due.push_back(PostgresDue::Describe(key_of(fields.until_zero()))),
            b'C' => match (fields.byte()?, key_of(fields.until_zero())) {
                (b'S', key) => self.prepared.close(key),
                (_, key) => drop(self.portals.remove(&key)),
            },
            b'S' | b'F' if !self.is_copying_in => {
                self.skips_until_sync = false;
                self.due.push_back(PostgresDue::Sync);
            }
            b'd' => decoding.calls.add_sent_to_newest(message.wire_bytes()),
            b'c' | b'f' => {
                let was_awaited = std::mem::take(&mut self.is_copying_in);
                if !was_awaited && !self.due.is_empty() {
                    self.due.push_back(PostgresDue::CopyEnd);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn read_query(&mut self, sql: &[u8], decoding: &mut Decoding) -> Option<()> {
        let shape = self.shaper.shape(sql, self.dialect);
        let mut call = SentCall::new(decoding.statements.shared(&shape.text), shape.literals_hash);
        if decoding.wants_examples {
            call.example =
                with_literals(sql, self.dialect, &[]).map(|sql| Example::boxed(&self.user, &self.database, sql));
        }
        self.due.push_back(PostgresDue::Query);
        decoding.calls.send(call).ok()
    }

    fn read_parse(&mut self, mut fields: WireFields, decoding: &mut Decoding) {
        let key = key_of(fields.until_zero());
        let mut prepared = self.prepared.blank();
        prepared.set_sql(fields.until_zero(), self.dialect, &mut self.shaper, decoding.statements);
        read_types(fields, &mut prepared.types);
        self.due.push_back(PostgresDue::Parse(prepared.statement.clone()));
        self.prepared.insert(key, prepared);
        decoding.calls.is_preparing = true;
    }

    fn read_bind(&mut self, mut fields: WireFields, decoding: &mut Decoding) {
        let portal = key_of(fields.until_zero());
        let call = match self.prepared.get(key_of(fields.until_zero())) {
            Some(prepared) => {
                let mut call = SentCall::new(prepared.statement.clone(), prepared.values_hash(fields.0));
                if decoding.wants_examples && !prepared.sql.is_empty() {
                    call.example = postgres_values::literals(fields, &prepared.types)
                        .and_then(|literals| with_literals(&prepared.sql, self.dialect, &literals))
                        .map(|sql| Example::boxed(&self.user, &self.database, sql));
                }
                call
            }
            None => unknown_call(decoding),
        };
        if self.portals.len() >= MOST_PORTALS {
            self.portals.clear();
        }
        self.portals.insert(portal, call);
    }

    fn read_reply(&mut self, message: &WireMessage, decoding: &mut Decoding) -> Option<()> {
        let mut fields = WireFields(message.body);
        let kind = message.header[0];
        if kind == b'S' && fields.until_zero() == b"standard_conforming_strings" {
            self.dialect.backslash_escapes = fields.until_zero() == b"off";
        }
        if self.phase != PostgresPhase::Ready {
            return self.read_login_reply(kind, message.body, decoding);
        }
        if decoding.calls.has_pending() && !matches!(self.due.front(), Some(PostgresDue::Sync)) {
            decoding.calls.add_received(message.wire_bytes());
        }
        match kind {
            b'D' => self.rows_of_statement += 1,
            b'1' => match self.due.pop_front()? {
                PostgresDue::Parse(_) => {}
                _ => return None,
            },
            b't' => {
                let PostgresDue::Describe(key) = self.due.pop_front()? else { return None };
                if let Some(prepared) = self.prepared.get(key) {
                    read_types(fields, &mut prepared.types);
                }
            }
            b'C' | b'I' | b's' => self.end_statement(fields.until_zero(), decoding)?,
            b'E' => self.read_error(decoding),
            b'Z' => {
                decoding.calls.in_transaction = fields.byte()? != b'I';
                match self.due.pop_front()? {
                    PostgresDue::Query => decoding.calls.end_call(),
                    PostgresDue::Sync => {}
                    _ => return None,
                }
            }
            b'G' => self.begin_copy_in(),
            b'2' | b'3' | b'A' | b'H' | b'N' | b'S' | b'T' | b'V' | b'c' | b'd' | b'n' => {}
            _ => return None,
        }
        while matches!(self.due.front(), Some(PostgresDue::CopyEnd)) {
            self.due.pop_front();
        }
        Some(())
    }

    fn read_login_reply(&mut self, kind: u8, body: &[u8], decoding: &mut Decoding) -> Option<()> {
        match kind {
            b'Z' => {
                self.phase = PostgresPhase::Ready;
                *decoding.login = LoginProgress::Accepted;
            }
            b'E' => {
                // This is the code when pg_hba.conf takes only encrypted connections.
                if !body.split(|&byte| byte == 0).any(|field| field == b"C28000") {
                    *decoding.login = LoginProgress::RefusedForAnotherReason;
                }
            }
            b'R' => *decoding.login = LoginProgress::Authenticating,
            b'S' | b'K' | b'N' | b'v' => {}
            _ => return None,
        }
        Some(())
    }

    /// The tag is empty for an empty query, and for a portal that has more rows.
    fn end_statement(&mut self, tag: &[u8], decoding: &mut Decoding) -> Option<()> {
        let returned = std::mem::take(&mut self.rows_of_statement);
        if returned > 0 {
            decoding.calls.add_rows(returned);
        } else if let Some(changed) = rows_in_tag(tag) {
            decoding.calls.add_rows(changed);
        }
        // A pipeline's calls end before ReadyForQuery tells the state.
        match tag {
            b"BEGIN" | b"START TRANSACTION" => decoding.calls.in_transaction = true,
            b"COMMIT" => decoding.calls.in_transaction = false,
            _ => {}
        }
        match self.due.front()? {
            PostgresDue::Query => {}
            PostgresDue::Execute => {
                self.due.pop_front();
                decoding.calls.end_call();
            }
            _ => return None,
        }
        Some(())
    }

    fn read_error(&mut self, decoding: &mut Decoding) {
        self.rows_of_statement = 0;
        self.is_copying_in = false;
        let mut unprepared = match self.due.front() {
            None => return,
            Some(PostgresDue::Query) => return decoding.calls.mark_failed(),
            Some(PostgresDue::Sync) => return decoding.calls.mark_last_ended_failed(),
            Some(PostgresDue::Parse(statement)) => Some(statement.clone()),
            Some(_) => None,
        };
        // The first call before the next Sync is the one that failed. The others never run.
        let mut is_first = true;
        while let Some(skipped) = self.due.pop_front_if(|due| !matches!(due, PostgresDue::Sync)) {
            if !matches!(skipped, PostgresDue::Execute | PostgresDue::Query) {
                continue;
            }
            if std::mem::take(&mut is_first) {
                unprepared = None;
                decoding.calls.mark_failed();
                decoding.calls.end_call();
            } else {
                decoding.calls.skip_call();
            }
        }
        if let Some(statement) = unprepared {
            decoding.calls.fail_unsent(statement);
        }
        self.skips_until_sync = self.due.is_empty();
    }

    /// A client sends its Sync before it knows that the statement is a COPY, and another after the rows.
    fn begin_copy_in(&mut self) {
        let mut is_copying = true;
        self.due.retain(|due| match due {
            PostgresDue::CopyEnd if is_copying => {
                is_copying = false;
                false
            }
            PostgresDue::Sync => !is_copying,
            _ => true,
        });
        self.is_copying_in = is_copying;
    }
}

/// The 3 of `INSERT 0 3`.
fn rows_in_tag(tag: &[u8]) -> Option<u64> {
    std::str::from_utf8(tag).ok()?.rsplit(' ').next()?.parse().ok()
}

fn unknown_call(decoding: &Decoding) -> SentCall {
    SentCall::new(decoding.statements.shared(StatementTotals::OTHER), 0)
}

fn read_types(mut fields: WireFields, types: &mut Vec<u32>) {
    types.clear();
    for _ in 0..fields.big_u16().unwrap_or(0) {
        let Some(oid) = fields.big_u32() else { return };
        types.push(oid);
    }
}
