//! Follows the server's answer to one command, in place, to its end.

use super::packets::{self, EOF, ERROR, FULL_BYTES, HEADER_BYTES, OK, ServerError, malformed, take_integer};
use crate::driver::interface::Failure;
use crate::driver::sql::take;
use std::ops::Range;

const LOCAL_FILE: u8 = 0xfb;
/// A longer packet that starts as an EOF does is a row.
const LONGEST_EOF_BYTES: usize = 8;

/// The flags that end each result.
#[derive(Clone, Copy, Default)]
pub(super) struct StatusFlags(u16);

impl StatusFlags {
    /// The rows affected and the flags of an OK packet.
    #[inline]
    pub fn of_ok(body: &[u8]) -> Option<(u64, Self)> {
        let mut rest = body.get(1..)?;
        let affected = take_integer(&mut rest)?;
        let _last_insert_id = take_integer(&mut rest)?;
        Some((affected, Self(u16::from_le_bytes(take(&mut rest)?))))
    }

    pub fn is_in_transaction(self) -> bool {
        self.0 & 1 != 0
    }

    pub fn commits_each_statement(self) -> bool {
        self.0 & 2 != 0
    }

    fn has_more_results(self) -> bool {
        self.0 & 8 != 0
    }
}

#[derive(Clone, Copy, Default)]
enum Expecting {
    #[default]
    Result,
    /// This many definitions, and then an EOF.
    Columns(u16),
    Rows,
    Statement,
    /// This many packets that describe a prepared statement.
    Descriptions(u32),
}

#[derive(Default)]
pub(super) struct Answer {
    pub read: usize,
    /// The definitions and the rows of the first result that has columns. A procedure may give more.
    pub column_data: Range<usize>,
    pub row_data: Range<usize>,
    /// Those of that result, or else those affected.
    pub rows: u64,
    pub status: StatusFlags,
    pub error: Option<Box<ServerError>>,
    /// Of a statement that has been prepared.
    pub statement_id: u32,
    pub params: u16,
    expecting: Expecting,
    sequence: u8,
    result_sets: u32,
    is_continued: bool,
}

impl Answer {
    pub fn to_execution(sequence: u8) -> Self {
        Self { sequence, ..Self::default() }
    }

    pub fn to_preparation(sequence: u8) -> Self {
        Self { sequence, expecting: Expecting::Statement, ..Self::default() }
    }

    pub fn advance(&mut self, input: &[u8]) -> Result<Option<()>, Failure> {
        while let Some(body) = packets::first(&input[self.read..], self.sequence)? {
            self.read += HEADER_BYTES + body.len();
            self.sequence = self.sequence.wrapping_add(1);
            if std::mem::replace(&mut self.is_continued, body.len() == FULL_BYTES) {
                self.extend_rows();
            } else if self.is_last(body)? {
                return Ok(Some(()));
            }
        }
        Ok(None)
    }

    /// Takes in a packet, and says whether the answer ends with it.
    #[inline]
    fn is_last(&mut self, body: &[u8]) -> Result<bool, Failure> {
        let kind = *body.first().ok_or_else(|| malformed("an empty packet"))?;
        if kind == ERROR {
            self.error = Some(Box::new(ServerError::read(body)?));
            return Ok(true);
        }
        let is_eof = kind == EOF && body.len() <= LONGEST_EOF_BYTES;
        if self.is_continued && !matches!(self.expecting, Expecting::Rows) {
            return Err(malformed("a packet of 16 MiB that is no row"));
        }
        match self.expecting {
            Expecting::Result if kind == OK => {
                let (affected, status) = StatusFlags::of_ok(body).ok_or_else(|| malformed("the server's OK"))?;
                if self.result_sets == 0 {
                    self.rows = affected;
                }
                return Ok(self.end_result(status));
            }
            Expecting::Result if kind == LOCAL_FILE => {
                return Err(Failure::protocol("the server asks for a local file, which Kneepoint never sends"));
            }
            Expecting::Result => self.begin_result_set(body)?,
            Expecting::Columns(0) if is_eof => {
                if self.result_sets == 1 {
                    self.row_data = self.read..self.read;
                }
                self.expecting = Expecting::Rows;
            }
            Expecting::Columns(left @ 1..) if !is_eof => {
                if self.result_sets == 1 {
                    self.column_data.end = self.read;
                }
                self.expecting = Expecting::Columns(left - 1);
            }
            Expecting::Columns(_) => return Err(malformed("the list of columns")),
            Expecting::Rows if is_eof => {
                let &[_, _, _, low, high, ..] = body else { return Err(malformed("the end of the rows")) };
                return Ok(self.end_result(StatusFlags(u16::from_le_bytes([low, high]))));
            }
            Expecting::Rows => {
                self.rows += u64::from(self.result_sets == 1);
                self.extend_rows();
            }
            Expecting::Statement => {
                let packets = self.read_statement(body).ok_or_else(|| malformed("the statement's description"))?;
                self.expecting = Expecting::Descriptions(packets);
                return Ok(packets == 0);
            }
            Expecting::Descriptions(left) => {
                self.expecting = Expecting::Descriptions(left - 1);
                return Ok(left == 1);
            }
        }
        Ok(false)
    }

    fn begin_result_set(&mut self, mut body: &[u8]) -> Result<(), Failure> {
        let count = take_integer(&mut body).and_then(|count| u16::try_from(count).ok());
        let (Some(count @ 1..), []) = (count, body) else { return Err(malformed("the count of columns")) };
        self.result_sets += 1;
        if self.result_sets == 1 {
            (self.column_data, self.rows) = (self.read..self.read, 0);
        }
        self.expecting = Expecting::Columns(count);
        Ok(())
    }

    fn extend_rows(&mut self) {
        if self.result_sets == 1 {
            self.row_data.end = self.read;
        }
    }

    fn end_result(&mut self, status: StatusFlags) -> bool {
        (self.status, self.expecting) = (status, Expecting::Result);
        !status.has_more_results()
    }

    /// Gives the number of packets that follow: the definitions of values and of columns, each list with its EOF.
    fn read_statement(&mut self, body: &[u8]) -> Option<u32> {
        let mut rest = body.strip_prefix(&[OK])?;
        self.statement_id = u32::from_le_bytes(take(&mut rest)?);
        let columns = u16::from_le_bytes(take(&mut rest)?);
        self.params = u16::from_le_bytes(take(&mut rest)?);
        let packets = |count: u16| u32::from(count) + u32::from(count > 0);
        Some(packets(columns) + packets(self.params))
    }
}
