//! Shows one connection's bytes to the decoder of its protocol, after they were forwarded.
//!
//! When the decoder is lost, or panics, the rest of the connection is counted in round trips and bytes.

use super::interference::Awaited;
use super::log::CallLog;
use super::protocols::{self, Decoder, Decoding, LoginProgress, RequestFraming};
use super::socket::LinkSide;
use super::tracker::{CallTracker, SentCall};
use crate::record::calls::{ServiceProtocol, StatementTotals, Unreadable};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

enum TapMode {
    /// Too few bytes have come to tell the protocol. They all came from this peer.
    Recognising(LinkSide, Vec<u8>),
    Decoding(Box<dyn Decoder>),
    /// There is no reason when the protocol is not one that has a decoder.
    Counting(Option<Unreadable>),
    Closed,
}

pub(super) struct Tap {
    protocol: Option<ServiceProtocol>,
    mode: TapMode,
    calls: CallTracker,
    accepted: Instant,
    login: LoginProgress,
    has_seen_bytes: bool,
    is_counted_as_open: bool,
    /// Until then, unreadable bytes may be of a protocol that has no replies, and so are not a call in flight.
    service_has_spoken: bool,
}

impl Tap {
    pub fn new(connection: u64, protocol: Option<ServiceProtocol>, accepted: Instant) -> Self {
        Self {
            protocol,
            mode: TapMode::Recognising(LinkSide::Client, Vec::new()),
            calls: CallTracker::new(connection, accepted),
            accepted,
            login: LoginProgress::Pending,
            has_seen_bytes: false,
            is_counted_as_open: false,
            service_has_spoken: false,
        }
    }

    #[cfg(test)]
    pub fn with_decoder(decoder: Box<dyn Decoder>, accepted: Instant) -> Self {
        Self { mode: TapMode::Decoding(decoder), ..Self::new(1, None, accepted) }
    }

    /// As it was given.
    pub fn protocol(&self) -> Option<ServiceProtocol> {
        self.protocol
    }

    pub fn has_seen_nothing(&self) -> bool {
        !self.has_seen_bytes
    }

    pub fn works_without_tls(&self) -> bool {
        self.login != LoginProgress::Pending
    }

    pub fn has_pending(&self) -> bool {
        self.calls.has_pending()
    }

    pub fn has_chosen_call(&self) -> bool {
        self.calls.has_chosen_call
    }

    pub fn forget_chosen_call(&mut self) {
        self.calls.has_chosen_call = false;
    }

    /// What the client is waiting for, and since when.
    pub fn awaited(&self, log: &CallLog) -> Option<(Awaited, Instant)> {
        let has_logins = matches!(log.protocol(), ServiceProtocol::Postgres | ServiceProtocol::Mysql);
        match self.mode {
            TapMode::Closed => None,
            TapMode::Recognising(..) | TapMode::Decoding(_) if has_logins && self.login == LoginProgress::Pending => {
                Some((Awaited::Login, self.accepted))
            }
            _ => self.calls.waiting_since(self.is_mid_exchange()).map(|since| (Awaited::Reply, since)),
        }
    }

    /// `None` unless the connection is HTTP that can be read. `next` is what the client sends next.
    pub fn request_framing(&self, next: &[u8]) -> Option<RequestFraming> {
        match &self.mode {
            TapMode::Decoding(decoder) => decoder.request_framing(next),
            TapMode::Recognising(_, earlier) if earlier.is_empty() => {
                let protocol = protocols::recognise(LinkSide::Client, next, self.protocol);
                (protocol == Some(ServiceProtocol::Http)).then(RequestFraming::default)
            }
            _ => None,
        }
    }

    pub fn observe(&mut self, from: LinkSide, bytes: &[u8], now: Instant, log: &mut CallLog) {
        if catch_unwind(AssertUnwindSafe(|| self.read(from, bytes, now, log))).is_err() {
            self.mode = TapMode::Counting(Some(Unreadable::Undecoded));
            let _ = catch_unwind(AssertUnwindSafe(|| {
                self.give_up(Unreadable::Undecoded, from, bytes.len(), now, log);
                self.update_log(now, log);
            }));
        }
    }

    pub fn observe_end(&mut self, from: LinkSide, now: Instant, log: &mut CallLog) {
        if catch_unwind(AssertUnwindSafe(|| self.read_end(from, now, log))).is_err() {
            self.mode = TapMode::Closed;
        }
    }

    /// [`Self::observe`] without its guard against panics.
    pub fn read(&mut self, from: LinkSide, bytes: &[u8], now: Instant, log: &mut CallLog) {
        log.last_activity = Some(now);
        self.has_seen_bytes = true;
        if from == LinkSide::Service && !self.service_has_spoken && !matches!(self.mode, TapMode::Closed) {
            self.service_has_spoken = true;
            log.step.connections_opened += 1;
        }
        if from == LinkSide::Client && !self.calls.has_pending() && !self.is_mid_exchange() {
            self.calls.begin_round_trip(now, log);
        }
        if let TapMode::Recognising(speaker, earlier) = &mut self.mode {
            let (speaker, mut first) = (*speaker, std::mem::take(earlier));
            if speaker != from && !first.is_empty() {
                self.choose_mode(ServiceProtocol::Other, &first, log);
                self.decode(speaker, &first, now, log);
                self.decode(from, bytes, now, log);
            } else {
                first.extend_from_slice(bytes);
                let Some(recognised) = protocols::recognise(from, &first, self.protocol) else {
                    self.mode = TapMode::Recognising(from, first);
                    return;
                };
                self.choose_mode(recognised, &first, log);
                self.decode(from, &first, now, log);
            }
        } else {
            self.decode(from, bytes, now, log);
        }
        self.update_log(now, log);
    }

    /// [`Self::observe_end`] without its guard against panics.
    pub fn read_end(&mut self, from: LinkSide, now: Instant, log: &mut CallLog) {
        // A client that has only closed its half still gets its replies.
        if from == LinkSide::Client && self.calls.has_pending() {
            return;
        }
        match std::mem::replace(&mut self.mode, TapMode::Closed) {
            TapMode::Decoding(decoder) => {
                if decoder.reply_ends_at_close() {
                    self.calls.end_call();
                }
                self.calls.fail_pending();
            }
            TapMode::Counting(reason) if from == LinkSide::Client => {
                // More of a reply may follow.
                self.mode = TapMode::Counting(reason);
            }
            TapMode::Counting(_) if self.calls.has_pending() => {
                log.statements.add_unread_bytes(self.calls.forget_pending());
            }
            _ => {}
        }
        self.calls.in_transaction = false;
        self.calls.log_ended(now, log);
        self.calls.log_use(false, now, log);
        if from == LinkSide::Service || matches!(self.mode, TapMode::Closed) {
            self.mode = TapMode::Closed;
            if std::mem::take(&mut self.is_counted_as_open) {
                log.remove_connection();
            }
        }
    }

    fn is_mid_exchange(&self) -> bool {
        matches!(&self.mode, TapMode::Decoding(decoder) if decoder.is_mid_exchange())
    }

    fn choose_mode(&mut self, protocol: ServiceProtocol, first: &[u8], log: &mut CallLog) {
        log.note_protocol(protocol);
        self.mode = if protocols::is_tls_handshake(first) {
            TapMode::Counting(Some(Unreadable::Tls))
        } else if let Some(decoder) = protocols::decoder_for(protocol) {
            TapMode::Decoding(decoder)
        } else if matches!(self.protocol, None | Some(ServiceProtocol::Other)) {
            TapMode::Counting(None)
        } else {
            TapMode::Counting(Some(Unreadable::Undecoded))
        };
    }

    fn decode(&mut self, from: LinkSide, bytes: &[u8], now: Instant, log: &mut CallLog) {
        let TapMode::Decoding(decoder) = &mut self.mode else {
            return self.count(from, bytes.len(), log);
        };
        let login_before = self.login;
        let mut decoding = Decoding {
            calls: &mut self.calls,
            statements: &log.statements,
            login: &mut self.login,
            wants_examples: log.is_tracing(),
        };
        let result = match from {
            LinkSide::Client => decoder.read_requests(bytes, &mut decoding),
            LinkSide::Service => decoder.read_replies(bytes, &mut decoding),
        };
        if self.login == LoginProgress::Accepted && login_before != LoginProgress::Accepted {
            log.add_login(now - self.accepted);
        }
        if let Err(reason) = result {
            self.give_up(reason, from, bytes.len(), now, log);
        }
    }

    fn give_up(&mut self, reason: Unreadable, from: LinkSide, bytes: usize, now: Instant, log: &mut CallLog) {
        self.mode = TapMode::Counting(Some(reason));
        log.note_unreadable(reason);
        self.calls.log_ended(now, log);
        self.calls.in_transaction = false;
        if self.calls.has_pending() {
            let unanswered = self.calls.forget_pending();
            self.count(LinkSide::Client, unanswered as usize, log);
            self.count(from, bytes, log);
        } else if from == LinkSide::Client {
            self.calls.forget_pending();
            self.count(from, bytes, log);
        }
    }

    /// A round trip is what the client sends, up to the first bytes that come back.
    fn count(&mut self, from: LinkSide, bytes: usize, log: &mut CallLog) {
        let TapMode::Counting(reason) = self.mode else { return };
        if let Some(reason) = reason {
            log.note_unreadable(reason);
        }
        if from == LinkSide::Client {
            if !self.calls.has_pending() {
                let _ = self.calls.send(SentCall::new(log.statements.shared(StatementTotals::UNREAD), 0));
            }
            self.calls.add_sent_to_newest(bytes);
        } else if self.calls.has_pending() {
            self.calls.add_received(bytes);
            self.calls.end_call();
        } else {
            log.add_unread_bytes(self.calls.connection, bytes as u64);
        }
    }

    fn update_log(&mut self, now: Instant, log: &mut CallLog) {
        if matches!(self.mode, TapMode::Closed) {
            return;
        }
        if !self.is_counted_as_open && self.login != LoginProgress::OnlyCancels {
            self.is_counted_as_open = true;
            log.add_connection(self.accepted, now);
        }
        self.calls.log_sent(log);
        self.calls.log_ended(now, log);
        if self.service_has_spoken || matches!(self.mode, TapMode::Decoding(_)) {
            self.calls.log_use(self.is_mid_exchange(), now, log);
        }
    }
}
