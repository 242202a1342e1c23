//! Redis. A call is a command, and its statement is the command's name with the pattern of its first key.

use super::resp::{RespReader, RespValue};
use super::{Decoder, Decoding};
use crate::record::calls::Unreadable;
use crate::relay::shape::push_key_pattern;
use crate::relay::tracker::SentCall;
use std::collections::VecDeque;

const LONGEST_NAME: usize = 24;

#[derive(Default)]
pub(super) struct RedisDecoder {
    commands: RespReader,
    replies: RespReader,
    /// One for each call in flight.
    due: VecDeque<RedisDue>,
    /// Between MULTI and EXEC as they are sent, where no command blocks.
    is_queueing: bool,
    /// In RESP2, where only its first word tells a published message from a reply.
    is_subscribed: bool,
    statement: String,
}

enum RedisDue {
    Reply,
    TransactionBegins,
    TransactionEnds,
    /// One for each channel.
    Confirmations(usize),
}

impl Decoder for RedisDecoder {
    fn read_requests(&mut self, mut bytes: &[u8], decoding: &mut Decoding) -> Result<(), Unreadable> {
        while let Some(command) = self.commands.next(&mut bytes, true)? {
            if command.word_count == 0 {
                continue;
            }
            self.statement.clear();
            if !push_name(command.word(0), &mut self.statement) {
                return Err(Unreadable::Undecoded);
            }
            let name = self.statement.as_str();
            let due = match name {
                // After these, replies no longer match commands one to one.
                "MONITOR" | "SYNC" | "PSYNC" => return Err(Unreadable::Undecoded),
                "CLIENT" if command.position("REPLY") == Some(1) => return Err(Unreadable::Undecoded),
                "MULTI" => RedisDue::TransactionBegins,
                "EXEC" | "DISCARD" | "RESET" => RedisDue::TransactionEnds,
                _ if is_subscription(name.as_bytes()) => RedisDue::Confirmations((command.word_count - 1).max(1)),
                _ => RedisDue::Reply,
            };
            match due {
                RedisDue::TransactionBegins => self.is_queueing = true,
                RedisDue::TransactionEnds => self.is_queueing = false,
                _ => {}
            }
            let blocking = !self.is_queueing && blocks(name, command);
            push_subject(command, &mut self.statement);
            let call = SentCall::new(decoding.statements.shared(&self.statement), command.hash());
            decoding.calls.add_sent(command.wire_bytes);
            decoding.calls.send(SentCall { blocking, ..call })?;
            self.due.push_back(due);
        }
        Ok(())
    }

    fn read_replies(&mut self, mut bytes: &[u8], decoding: &mut Decoding) -> Result<(), Unreadable> {
        while let Some(reply) = self.replies.next(&mut bytes, false)? {
            let failed = matches!(reply.kind, b'-' | b'!');
            let awaits_confirmation = matches!(self.due.front(), Some(RedisDue::Confirmations(_)));
            let may_be_pushed =
                reply.kind == b'>' || (reply.kind == b'*' && (self.is_subscribed || awaits_confirmation));
            if may_be_pushed && is_subscription(reply.word(0)) {
                self.is_subscribed = reply.kind == b'*' && reply.word(reply.word_count - 1) != b"0";
                let Some(RedisDue::Confirmations(left)) = self.due.front_mut() else { continue };
                *left -= 1;
                if *left > 0 {
                    decoding.calls.add_received(reply.wire_bytes);
                    continue;
                }
            } else if reply.kind == b'>' || (may_be_pushed && reply.word(0).ends_with(b"message")) {
                continue;
            } else if let Some(length) = reply.length {
                decoding.calls.add_rows(length);
            }
            match self.due.pop_front() {
                Some(RedisDue::TransactionBegins) => decoding.calls.in_transaction |= !failed,
                Some(RedisDue::TransactionEnds) if !failed && reply.word(0) == b"RESET" => {
                    decoding.calls.in_transaction = false;
                    self.is_subscribed = false;
                }
                Some(RedisDue::TransactionEnds) => decoding.calls.in_transaction = false,
                Some(_) => {}
                // Redis says why before it closes a connection.
                None if failed => continue,
                None => return Err(Unreadable::Undecoded),
            }
            if failed {
                decoding.calls.mark_failed();
            }
            decoding.calls.add_received(reply.wire_bytes);
            decoding.calls.end_call();
        }
        Ok(())
    }

    fn is_mid_exchange(&self) -> bool {
        self.commands.is_mid_value()
    }
}

/// Adds the name of a command in capitals, or gives false if the word cannot be one.
fn push_name(word: &[u8], statement: &mut String) -> bool {
    let is_name = (1..=LONGEST_NAME).contains(&word.len())
        && word.iter().all(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'.' | b'_' | b'-'));
    if is_name {
        statement.extend(word.iter().map(|byte| char::from(byte.to_ascii_uppercase())));
    }
    is_name
}

/// A command and its confirmation have the same name.
fn is_subscription(name: &[u8]) -> bool {
    let names = ["subscribe", "psubscribe", "ssubscribe", "unsubscribe", "punsubscribe", "sunsubscribe"];
    names.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
}

fn blocks(name: &str, command: &RespValue) -> bool {
    match name {
        "BLPOP" | "BRPOP" | "BRPOPLPUSH" | "BLMOVE" | "BLMPOP" | "BZPOPMIN" | "BZPOPMAX" | "BZMPOP" => true,
        "XREAD" | "XREADGROUP" => command.position("BLOCK").is_some(),
        _ => is_subscription(name.as_bytes()),
    }
}

/// Adds the subcommand, or the pattern of the first key, to a statement that holds the command's name.
fn push_subject(command: &RespValue, statement: &mut String) {
    let key_position = match statement.as_str() {
        "ACL" | "CLIENT" | "CLUSTER" | "COMMAND" | "CONFIG" | "DEBUG" | "FUNCTION" | "LATENCY" | "MEMORY"
        | "MODULE" | "OBJECT" | "PUBSUB" | "SCRIPT" | "SENTINEL" | "SLOWLOG" | "XGROUP" | "XINFO" => {
            statement.push(' ');
            if !push_name(command.word(1), statement) {
                statement.pop();
            }
            None
        }
        "AUTH" | "ECHO" | "FLUSHALL" | "FLUSHDB" | "HELLO" | "INFO" | "MIGRATE" | "PING" | "REPLICAOF" | "SCAN"
        | "SELECT" | "SLAVEOF" | "WAIT" => None,
        "EVAL" | "EVAL_RO" | "EVALSHA" | "EVALSHA_RO" | "FCALL" | "FCALL_RO" => (command.word(2) != b"0").then_some(3),
        "BITOP" | "LMPOP" | "SINTERCARD" | "ZDIFF" | "ZINTER" | "ZINTERCARD" | "ZMPOP" | "ZUNION" => Some(2),
        "BLMPOP" | "BZMPOP" => Some(3),
        "XREAD" | "XREADGROUP" => command.position("STREAMS").map(|position| position + 1),
        _ => Some(1),
    };
    if let Some(position) = key_position
        && !command.word(position).is_empty()
    {
        statement.push(' ');
        push_key_pattern(command.word(position), statement);
    }
}
