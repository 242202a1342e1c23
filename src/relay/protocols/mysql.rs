//! The protocol of MySQL and MariaDB. A call is a query, an execution of a prepared statement, or a cursor's fetch.

use super::framing::{BodySize, KEPT_OF_A_REQUEST, MessageReader, WireFields, WireMessage};
use super::mysql_values::{self, BoundValues, LongValues};
use super::prepared::{PreparedSql, PreparedTable};
use super::{Decoder, Decoding, LoginProgress};
use crate::record::calls::{StatementTotals, Unreadable};
use crate::relay::shape::{SqlShaper, SqlSyntax, with_literals};
use crate::relay::trace::Example;
use crate::relay::tracker::{LONGEST_PIPELINE, SentCall};
use std::collections::VecDeque;

/// A packet of this length goes on in the next.
const FULL_PACKET: usize = 0xff_ffff;
const KEPT_OF_A_REPLY: usize = 256;
/// MariaDB's id for the statement that was prepared last, so that a client can run it without waiting.
const LAST_PREPARED: u64 = 0xffff_ffff;

/// MariaDB's own are in the upper half.
mod capability {
    pub const IS_MYSQL: u64 = 1;
    pub const WITH_DATABASE: u64 = 1 << 3;
    pub const COMPRESS: u64 = 1 << 5;
    pub const PROTOCOL_41: u64 = 1 << 9;
    pub const TLS: u64 = 1 << 11;
    pub const DEPRECATE_EOF: u64 = 1 << 24;
    pub const OPTIONAL_METADATA: u64 = 1 << 25;
    pub const ZSTD: u64 = 1 << 26;
    pub const QUERY_ATTRIBUTES: u64 = 1 << 27;
    pub const CACHE_METADATA: u64 = 1 << 36;
}

mod status {
    pub const IN_TRANSACTION: u64 = 1;
    pub const MORE_RESULTS: u64 = 1 << 3;
    pub const CURSOR_EXISTS: u64 = 1 << 6;
    pub const NO_BACKSLASH_ESCAPES: u64 = 1 << 9;
    /// Only MariaDB has it.
    pub const ANSI_QUOTES: u64 = 1 << 15;
}

mod command {
    pub const QUIT: u8 = 0x01;
    pub const INIT_DB: u8 = 0x02;
    pub const QUERY: u8 = 0x03;
    pub const FIELD_LIST: u8 = 0x04;
    pub const REFRESH: u8 = 0x07;
    pub const STATISTICS: u8 = 0x09;
    pub const KILL: u8 = 0x0c;
    pub const PING: u8 = 0x0e;
    pub const CHANGE_USER: u8 = 0x11;
    pub const PREPARE: u8 = 0x16;
    pub const EXECUTE: u8 = 0x17;
    pub const LONG_DATA: u8 = 0x18;
    pub const CLOSE: u8 = 0x19;
    pub const RESET_STATEMENT: u8 = 0x1a;
    pub const SET_OPTION: u8 = 0x1b;
    pub const FETCH: u8 = 0x1c;
    pub const RESET_CONNECTION: u8 = 0x1f;
    pub const BULK_EXECUTE: u8 = 0xfa;
}

mod error_code {
    pub const ACCESS_DENIED: u64 = 1045;
    pub const DEADLOCK: u64 = 1213;
    pub const INSECURE_TRANSPORT: u64 = 3159;
    /// No error, but MariaDB's report on a long statement.
    pub const PROGRESS: u64 = 0xffff;
}

/// In a whole greeting: the position of the byte that offers TLS, and its bit.
pub(in crate::relay) fn tls_flag_in_greeting(packet: &[u8]) -> Option<(usize, u8)> {
    let [length, 0, 0, 0, 10, b'0'..=b'9', ..] = *packet else { return None };
    let mut fields = WireFields(&packet[5..]);
    fields.until_zero();
    let [.., 0, _, _] = fields.array::<15>()? else { return None };
    (packet.len() == usize::from(length) + 4)
        .then_some((packet.len() - fields.0.len() - 1, (capability::TLS >> 8) as u8))
}

pub(super) struct MysqlDecoder {
    requests: MessageReader,
    replies: MessageReader,
    request_goes_on: bool,
    reply_goes_on: bool,
    session: MysqlSession,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum MysqlPhase {
    Greeting,
    Greeted,
    Authenticating,
    Ready,
}

/// What a command is answered with.
enum MysqlDue {
    /// Any number of packets, up to an OK or an error.
    Login,
    /// A call's OK or result set, and more of them for as long as the status says so.
    Results,
    /// A call's rows, with no columns before them.
    Fetch,
    /// Packets up to an EOF, which are no call.
    FieldList,
    Prepare(PreparedSql),
    OnePacket,
}

/// The next packet of a reply.
#[derive(Clone, Copy)]
enum NextPacket {
    First,
    /// This many are left.
    Columns(u64),
    EndOfColumns,
    Rows,
    /// This many packets are left that describe a prepared statement.
    Descriptions(u64),
}

struct MysqlSession {
    phase: MysqlPhase,
    capabilities: u64,
    database: Option<String>,
    /// It counts once the service has agreed.
    requested_database: Option<String>,
    user: Option<String>,
    dialect: SqlSyntax,
    shaper: SqlShaper,
    prepared: PreparedTable,
    last_prepared: u64,
    long_values: LongValues,
    due: VecDeque<MysqlDue>,
    part: NextPacket,
    /// The client is sending the file of a `LOAD DATA LOCAL`.
    is_uploading: bool,
}

impl MysqlDecoder {
    pub fn new() -> Self {
        let session = MysqlSession {
            phase: MysqlPhase::Greeting,
            capabilities: 0,
            database: None,
            requested_database: None,
            user: None,
            dialect: SqlSyntax::MYSQL,
            shaper: SqlShaper::default(),
            prepared: PreparedTable::default(),
            last_prepared: 0,
            long_values: LongValues::default(),
            due: VecDeque::new(),
            part: NextPacket::First,
            is_uploading: false,
        };
        Self {
            requests: MessageReader::default(),
            replies: MessageReader::default(),
            request_goes_on: false,
            reply_goes_on: false,
            session,
        }
    }
}

impl Decoder for MysqlDecoder {
    fn read_requests(&mut self, mut bytes: &[u8], decoding: &mut Decoding) -> Result<(), Unreadable> {
        while let Some(packet) = self.requests.next(&mut bytes, 4, |header| packet_size(header, KEPT_OF_A_REQUEST))? {
            let session = &mut self.session;
            if std::mem::replace(&mut self.request_goes_on, packet.body_length == FULL_PACKET) {
                decoding.calls.add_sent_to_newest(packet.wire_bytes());
            } else if session.is_uploading {
                decoding.calls.add_sent_to_newest(packet.wire_bytes());
                session.is_uploading = packet.body_length > 0;
            } else if session.phase == MysqlPhase::Greeting {
                return Err(Unreadable::Undecoded);
            } else if session.phase == MysqlPhase::Greeted {
                session.read_handshake(WireFields(packet.body))?;
            } else if packet.header[3] == 0 {
                // A later packet of an exchange, as in a login, has a higher number.
                session.read_command(&packet, decoding).ok_or(Unreadable::Undecoded)?;
            }
        }
        Ok(())
    }

    fn read_replies(&mut self, mut bytes: &[u8], decoding: &mut Decoding) -> Result<(), Unreadable> {
        while let Some(packet) = self.replies.next(&mut bytes, 4, |header| packet_size(header, KEPT_OF_A_REPLY))? {
            if matches!(self.session.due.front(), Some(MysqlDue::Results | MysqlDue::Fetch)) {
                decoding.calls.add_received(packet.wire_bytes());
            }
            if !std::mem::replace(&mut self.reply_goes_on, packet.body_length == FULL_PACKET) {
                self.session.read_reply(&packet, decoding).ok_or(Unreadable::Undecoded)?;
            }
            if self.session.phase == MysqlPhase::Ready && self.session.has(capability::COMPRESS | capability::ZSTD) {
                return Err(Unreadable::Compressed);
            }
        }
        Ok(())
    }

    fn is_mid_exchange(&self) -> bool {
        self.session.phase == MysqlPhase::Ready && (!self.session.due.is_empty() || self.requests.is_mid_message())
    }
}

fn packet_size(header: &[u8], keep: usize) -> Result<BodySize, Unreadable> {
    Ok(BodySize { length: WireFields(header).little(3).ok_or(Unreadable::Undecoded)? as usize, keep })
}

fn name_of_database(name: &[u8]) -> Option<String> {
    (!name.is_empty()).then(|| String::from_utf8_lossy(name).into_owned())
}

/// The methods that read a packet give `None` for one that makes no sense.
impl MysqlSession {
    fn has(&self, capability: u64) -> bool {
        self.capabilities & capability != 0
    }

    fn read_greeting(&mut self, mut fields: WireFields) -> Option<()> {
        if fields.byte()? != 10 {
            return None;
        }
        let _version = fields.until_zero();
        let _id_and_salt = fields.bytes(13)?;
        self.capabilities = fields.little(2)?;
        let _collation_and_status = fields.bytes(3)?;
        self.capabilities |= fields.little(2)? << 16;
        let _reserved = fields.bytes(7)?;
        if !self.has(capability::IS_MYSQL) {
            self.capabilities |= fields.little(4)? << 32;
        }
        self.phase = MysqlPhase::Greeted;
        Some(())
    }

    fn read_handshake(&mut self, mut fields: WireFields) -> Result<(), Unreadable> {
        let mut wanted = fields.little(4).ok_or(Unreadable::Undecoded)?;
        if wanted & capability::TLS != 0 {
            return Err(Unreadable::Tls);
        }
        let _limits_and_filler = fields.bytes(24);
        wanted |= fields.little(4).ok_or(Unreadable::Undecoded)? << 32;
        self.capabilities &= wanted;
        if !self.has(capability::PROTOCOL_41) {
            return Err(Unreadable::Undecoded);
        }
        self.user = Some(String::from_utf8_lossy(fields.until_zero()).into_owned());
        if fields.packed_bytes().is_some() && self.has(capability::WITH_DATABASE) {
            self.requested_database = name_of_database(fields.until_zero());
        }
        self.phase = MysqlPhase::Authenticating;
        self.due.push_back(MysqlDue::Login);
        Ok(())
    }

    fn read_command(&mut self, packet: &WireMessage, decoding: &mut Decoding) -> Option<()> {
        let mut fields = WireFields(packet.body);
        let kind = fields.byte()?;
        if self.due.len() >= LONGEST_PIPELINE {
            return None;
        }
        if matches!(
            kind,
            command::QUERY | command::PREPARE..=command::LONG_DATA | command::FETCH | command::BULK_EXECUTE
        ) {
            decoding.calls.add_sent(packet.wire_bytes());
        }
        let due = match kind {
            command::QUERY => {
                let call = self.read_query(fields, decoding)?;
                decoding.calls.send(call).ok()?;
                MysqlDue::Results
            }
            command::EXECUTE | command::BULK_EXECUTE => {
                let call = self.read_execute(kind, fields, decoding)?;
                decoding.calls.send(call).ok()?;
                MysqlDue::Results
            }
            command::FETCH => {
                decoding.calls.send(SentCall::new(decoding.statements.shared("FETCH"), 0)).ok()?;
                MysqlDue::Fetch
            }
            command::PREPARE => {
                let mut prepared = self.prepared.blank();
                prepared.set_sql(fields.0, self.dialect, &mut self.shaper, decoding.statements);
                decoding.calls.is_preparing = true;
                MysqlDue::Prepare(prepared)
            }
            command::LONG_DATA => {
                let (_statement, parameter) = (fields.little(4)?, fields.little(2)?);
                self.long_values.add(parameter as usize, fields.0);
                return Some(());
            }
            command::CLOSE => {
                self.prepared.close(fields.little(4)?);
                return Some(());
            }
            command::QUIT => return Some(()),
            command::INIT_DB => {
                self.requested_database = name_of_database(fields.0);
                MysqlDue::OnePacket
            }
            command::CHANGE_USER => {
                self.user = Some(String::from_utf8_lossy(fields.until_zero()).into_owned());
                let _password = fields.packed_bytes();
                self.requested_database = name_of_database(fields.until_zero());
                MysqlDue::Login
            }
            command::FIELD_LIST => MysqlDue::FieldList,
            command::PING
            | command::REFRESH
            | command::STATISTICS
            | command::KILL
            | command::RESET_STATEMENT
            | command::SET_OPTION
            | command::RESET_CONNECTION => MysqlDue::OnePacket,
            _ => return None,
        };
        self.due.push_back(due);
        Some(())
    }

    fn read_query(&mut self, mut fields: WireFields, decoding: &Decoding) -> Option<SentCall> {
        if self.has(capability::QUERY_ATTRIBUTES) {
            mysql_values::skip_attributes(&mut fields)?;
        }
        let shape = self.shaper.shape(fields.0, self.dialect);
        let mut call = SentCall::new(decoding.statements.shared(&shape.text), shape.literals_hash);
        if let Some((verb, name)) = shape.text.split_at_checked(4)
            && verb.eq_ignore_ascii_case("USE ")
        {
            self.requested_database = name_of_database(name.trim_matches('`').as_bytes());
        }
        if decoding.wants_examples {
            call.example =
                with_literals(fields.0, self.dialect, &[]).map(|sql| Example::boxed(&self.user, &self.database, sql));
        }
        Some(call)
    }

    fn find_prepared(&mut self, id: u64) -> Option<&mut PreparedSql> {
        if id != LAST_PREPARED {
            return self.prepared.get(id);
        }
        for due in self.due.iter_mut().rev() {
            if let MysqlDue::Prepare(prepared) = due {
                return Some(prepared);
            }
        }
        self.prepared.get(self.last_prepared)
    }

    fn read_execute(&mut self, kind: u8, mut fields: WireFields, decoding: &Decoding) -> Option<SentCall> {
        let (dialect, has_attributes) = (self.dialect, self.has(capability::QUERY_ATTRIBUTES));
        let long_values = std::mem::take(&mut self.long_values);
        let Some(prepared) = self.find_prepared(fields.little(4)?) else {
            return Some(SentCall::new(decoding.statements.shared(StatementTotals::OTHER), 0));
        };
        let all = fields.0;
        let bound = if kind == command::EXECUTE { BoundValues::read(fields, prepared, has_attributes) } else { None };
        let Some(bound) = bound else {
            return Some(SentCall::new(prepared.statement.clone(), prepared.values_hash(all)));
        };
        let mut call = SentCall::new(prepared.statement.clone(), prepared.values_hash((&bound, &long_values)));
        if decoding.wants_examples && !prepared.sql.is_empty() {
            let sql = bound
                .literals(prepared, &long_values)
                .and_then(|literals| with_literals(&prepared.sql, dialect, &literals));
            call.example = sql.map(|sql| Example::boxed(&self.user, &self.database, sql));
        }
        Some(call)
    }

    fn read_reply(&mut self, packet: &WireMessage, decoding: &mut Decoding) -> Option<()> {
        let mut fields = WireFields(packet.body);
        let first = *packet.body.first()?;
        if first == 0xff {
            self.read_error(WireFields(&packet.body[1..]).little(2)?, decoding);
            return Some(());
        }
        if self.phase == MysqlPhase::Greeting {
            return self.read_greeting(fields);
        }
        // A row begins with the same byte if its first value has 16 MiB or more.
        let is_end = first == 0xfe && packet.body_length < FULL_PACKET;
        match (self.due.front()?, self.part) {
            (MysqlDue::Login, _) if first == 0 => {
                self.read_ok(fields, decoding)?;
                self.phase = MysqlPhase::Ready;
                *decoding.login = LoginProgress::Accepted;
                self.end_reply(decoding);
            }
            (MysqlDue::OnePacket, _) => {
                if first == 0 {
                    self.read_ok(fields, decoding)?;
                }
                self.end_reply(decoding);
            }
            (MysqlDue::Prepare(_), NextPacket::Descriptions(left)) => self.expect_descriptions(left - 1, decoding),
            (MysqlDue::Prepare(_), _) => self.read_prepare_ok(fields, decoding)?,
            (MysqlDue::Results, NextPacket::First) => match first {
                0 => {
                    let (changed, status) = self.read_ok(fields, decoding)?;
                    decoding.calls.add_rows(changed);
                    self.end_result(status, decoding);
                }
                0xfb => self.is_uploading = true,
                _ => {
                    let columns = fields.packed_number()?;
                    let may_omit = self.has(capability::CACHE_METADATA | capability::OPTIONAL_METADATA);
                    self.expect_columns(if may_omit && fields.byte() == Some(0) { 0 } else { columns });
                    decoding.calls.add_rows(0);
                }
            },
            (MysqlDue::Results, NextPacket::Columns(left)) => self.expect_columns(left - 1),
            (MysqlDue::Results, NextPacket::EndOfColumns) => {
                if !is_end {
                    return None;
                }
                self.part = NextPacket::Rows;
                if self.read_end(fields, decoding)? & status::CURSOR_EXISTS != 0 {
                    self.end_reply(decoding);
                }
            }
            (MysqlDue::Results | MysqlDue::Fetch | MysqlDue::FieldList, _) if is_end => {
                let status = self.read_end(fields, decoding)?;
                self.end_result(status, decoding);
            }
            (MysqlDue::Results | MysqlDue::Fetch, _) => decoding.calls.add_rows(1),
            (MysqlDue::Login | MysqlDue::FieldList, _) => {}
        }
        Some(())
    }

    fn read_error(&mut self, code: u64, decoding: &mut Decoding) {
        if code == error_code::PROGRESS {
            return;
        }
        if self.phase != MysqlPhase::Ready
            && !matches!(code, error_code::ACCESS_DENIED | error_code::INSECURE_TRANSPORT)
        {
            *decoding.login = LoginProgress::RefusedForAnotherReason;
        }
        // An error has no status, and this one rolls the transaction back.
        if code == error_code::DEADLOCK {
            decoding.calls.in_transaction = false;
        }
        self.requested_database = None;
        self.part = NextPacket::First;
        match self.due.pop_front() {
            Some(MysqlDue::Results | MysqlDue::Fetch) => {
                decoding.calls.mark_failed();
                decoding.calls.end_call();
            }
            // If its execution was sent with it, that fails too.
            Some(MysqlDue::Prepare(prepared)) if !decoding.calls.has_pending() => {
                decoding.calls.fail_unsent(prepared.statement);
            }
            _ => {}
        }
    }

    /// Gives the rows that were changed, and the status.
    fn read_ok(&mut self, mut fields: WireFields, decoding: &mut Decoding) -> Option<(u64, u64)> {
        let (_header, changed, _last_id) = (fields.byte()?, fields.packed_number()?, fields.packed_number()?);
        Some((changed, self.read_status(fields, decoding)?))
    }

    /// Reads the packet that ends a list, and gives the status.
    fn read_end(&mut self, mut fields: WireFields, decoding: &mut Decoding) -> Option<u64> {
        if self.has(capability::DEPRECATE_EOF) {
            return self.read_ok(fields, decoding).map(|(_, status)| status);
        }
        let _header_and_warnings = fields.bytes(3)?;
        self.read_status(fields, decoding)
    }

    fn read_status(&mut self, mut fields: WireFields, decoding: &mut Decoding) -> Option<u64> {
        let flags = fields.little(2)?;
        decoding.calls.in_transaction = flags & status::IN_TRANSACTION != 0;
        self.dialect.backslash_escapes = flags & status::NO_BACKSLASH_ESCAPES == 0;
        self.dialect.ansi_quotes = flags & status::ANSI_QUOTES != 0;
        Some(flags)
    }

    fn read_prepare_ok(&mut self, mut fields: WireFields, decoding: &mut Decoding) -> Option<()> {
        let (_header, id) = (fields.byte()?, fields.little(4)?);
        let (columns, parameters) = (fields.little(2)?, fields.little(2)?);
        let is_described = !self.has(capability::OPTIONAL_METADATA) || fields.0.get(3) != Some(&0);
        let mut descriptions = if is_described { columns + parameters } else { 0 };
        if is_described && !self.has(capability::DEPRECATE_EOF) {
            descriptions += u64::from(columns > 0) + u64::from(parameters > 0);
        }
        let MysqlDue::Prepare(prepared) = self.due.front_mut()? else { return None };
        prepared.parameters = parameters as usize;
        self.last_prepared = id;
        self.expect_descriptions(descriptions, decoding);
        Some(())
    }

    fn expect_descriptions(&mut self, count: u64, decoding: &mut Decoding) {
        if count > 0 {
            self.part = NextPacket::Descriptions(count);
        } else {
            self.end_reply(decoding);
        }
    }

    fn expect_columns(&mut self, count: u64) {
        self.part = if count > 0 {
            NextPacket::Columns(count)
        } else if self.has(capability::DEPRECATE_EOF) {
            NextPacket::Rows
        } else {
            NextPacket::EndOfColumns
        };
    }

    fn end_result(&mut self, flags: u64, decoding: &mut Decoding) {
        self.part = NextPacket::First;
        if flags & status::MORE_RESULTS == 0 {
            self.end_reply(decoding);
        }
    }

    fn end_reply(&mut self, decoding: &mut Decoding) {
        self.part = NextPacket::First;
        if self.requested_database.is_some() {
            self.database = self.requested_database.take();
        }
        match self.due.pop_front() {
            Some(MysqlDue::Results | MysqlDue::Fetch) => decoding.calls.end_call(),
            Some(MysqlDue::Prepare(prepared)) => self.prepared.insert(self.last_prepared, prepared),
            _ => {}
        }
    }
}
