//! A real relay between two sockets that the test holds.

use super::conversations::{self, mysql_login, postgres_login};
use super::properties::damaged_conversation;
use super::{Conversation, described};
use crate::relay::socket::{LinkSide, reset_on_close};
use crate::relay::{Relay, Upstream};
use proptest::prelude::*;
use socket2::{Socket, Type};
use std::io::{ErrorKind, Read as _, Write as _};
use std::net::{Ipv4Addr, Shutdown};
use std::path::Path;
use std::time::Duration;

const SSL_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";
/// Only a hang takes this long.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));

pub struct Relayed {
    pub relay: Relay,
    pub front: Upstream,
    pub service: Socket,
}

fn on_loopback(port: u16) -> Upstream {
    Upstream::Tcp((Ipv4Addr::LOCALHOST, port).into())
}

pub fn socket_for(place: &Upstream) -> Socket {
    let socket = Socket::new(place.address().unwrap().domain(), Type::STREAM, None).unwrap();
    socket.set_read_timeout(PATIENCE).unwrap();
    socket
}

impl Relayed {
    /// The service has its port, but does not listen yet.
    fn before_the_service() -> Self {
        let service = socket_for(&on_loopback(0));
        service.bind(&on_loopback(0).address().unwrap()).unwrap();
        let upstream = Upstream::Tcp(service.local_addr().unwrap().as_socket().unwrap());
        let relay = Relay::start(on_loopback(0), upstream, None).unwrap();
        Self { front: on_loopback(relay.port()), relay, service }
    }

    pub fn new() -> Self {
        let relayed = Self::before_the_service();
        relayed.service.listen(8).unwrap();
        relayed
    }

    /// On Unix sockets.
    pub fn in_folder(folder: &Path) -> Self {
        let [front, back] = ["front", "back"].map(|name| Upstream::Unix(folder.join(name)));
        let service = socket_for(&back);
        service.bind(&back.address().unwrap()).unwrap();
        service.listen(1).unwrap();
        Self { relay: Relay::start(front.clone(), back, None).unwrap(), front, service }
    }

    pub fn client(&self) -> Socket {
        let client = socket_for(&self.front);
        client.connect(&self.front.address().unwrap()).unwrap();
        client
    }

    /// The client's socket, and the service's.
    pub fn connect(&self) -> [Socket; 2] {
        let ends = [self.client(), self.service.accept().unwrap().0];
        for end in &ends {
            end.set_read_timeout(PATIENCE).unwrap();
            end.set_tcp_nodelay(true).unwrap();
        }
        ends
    }
}

pub fn receive(mut socket: &Socket, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    socket.read_exact(&mut bytes).unwrap();
    bytes
}

pub fn receive_all(mut socket: &Socket) -> Result<Vec<u8>, ErrorKind> {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).map(|_| bytes).map_err(|error| error.kind())
}

/// Each piece is received before the next is sent, so the relay sees exactly these splits.
pub fn assert_passes(ends: &[Socket; 2], conversation: &Conversation, length: usize) {
    for (from, bytes) in conversation {
        for piece in bytes.chunks(length) {
            (&ends[*from as usize]).write_all(piece).unwrap();
            assert_eq!(receive(&ends[from.other() as usize], piece.len()), piece);
        }
    }
}

#[test]
fn bytes_pass_unchanged_when_split_at_every_byte() {
    let relayed = Relayed::new();
    for conversation in conversations::all() {
        assert_passes(&relayed.connect(), &conversation, 1);
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases(100))]

    #[test]
    fn bytes_pass_unchanged_whatever_the_decoder_makes_of_them(
        conversation in damaged_conversation(),
        length in 1..100usize,
    ) {
        let relayed = Relayed::new();
        relayed.relay.allow_tls();
        relayed.relay.start_trace();
        let ends = relayed.connect();
        assert_passes(&ends, &conversation, length);
        for (closing, other) in [(&ends[0], &ends[1]), (&ends[1], &ends[0])] {
            closing.shutdown(Shutdown::Write).unwrap();
            prop_assert_eq!(receive_all(other), Ok(Vec::new()));
        }
    }
}

#[test]
fn a_client_that_closes_its_half_gets_its_reply_and_the_call_is_counted() {
    let relayed = Relayed::new();
    relayed.relay.start_trace();
    let [mut client, mut service] = relayed.connect();
    client.write_all(b"GET /a HTTP/1.0\r\n\r\n").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(receive_all(&service).unwrap(), b"GET /a HTTP/1.0\r\n\r\n");
    assert_eq!(relayed.relay.take_trace().in_flight, 1);
    service.write_all(b"HTTP/1.0 200 OK\r\n\r\nbody").unwrap();
    drop(service);
    assert!(receive_all(&client).unwrap().ends_with(b"body"));
    assert_eq!(described(&relayed.relay.take_trace().calls), ["GET /a"]);
    assert_eq!(relayed.relay.take_totals().open_at_end, 0);
}

#[test]
fn a_reset_passes_either_way_behind_the_last_bytes() {
    let relayed = Relayed::new();
    for from in [LinkSide::Client, LinkSide::Service] {
        let mut ends = relayed.connect();
        assert_passes(&ends, &postgres_login(), 100);
        ends.rotate_left(from as usize);
        let [mut resetting, other] = ends;
        resetting.write_all(b"last words").unwrap();
        reset_on_close(&resetting);
        drop(resetting);
        assert_eq!(receive(&other, 10), b"last words");
        assert_eq!(receive_all(&other), Err(ErrorKind::ConnectionReset));
    }
}

#[test]
fn a_client_that_does_not_read_holds_back_its_service_and_no_other() {
    let relayed = Relayed::new();
    let [client, mut service] = relayed.connect();
    let block: Vec<u8> = (0..=250).cycle().take(251 * 256).collect();
    service.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
    let mut sent = 0;
    while let Ok(length) = service.write(&block[sent % block.len()..]) {
        sent += length;
        assert!(sent < 256 << 20, "the relay took more than any socket's buffers hold");
    }
    assert_passes(&relayed.connect(), &conversations::redis(), 100);
    drop(service);
    let received = receive_all(&client).unwrap();
    assert_eq!(received.len(), sent);
    assert!(received.chunks(block.len()).all(|piece| block.starts_with(piece)));
}

#[test]
fn the_service_may_listen_later_and_dropping_the_relay_closes_everything() {
    let relayed = Relayed::before_the_service();
    let early = socket_for(&relayed.front);
    let refusal = early.connect(&relayed.front.address().unwrap()).map_err(|error| error.kind());
    assert_eq!(refusal.and_then(|()| receive_all(&early)), Err(ErrorKind::ConnectionReset));
    relayed.service.listen(8).unwrap();
    let ends = relayed.connect();
    assert_passes(&ends, &postgres_login(), 100);
    drop(relayed);
    assert_eq!(ends.each_ref().map(receive_all), [Ok(Vec::new()), Ok(Vec::new())]);
}

#[test]
fn a_unix_socket_is_relayed_and_removed() {
    let folder = tempfile::tempdir().unwrap();
    let relayed = Relayed::in_folder(folder.path());
    // More than the service's queue holds.
    let clients = [(); 4].map(|()| relayed.client());
    for client in clients {
        assert_passes(&[client, relayed.service.accept().unwrap().0], &conversations::postgres(), 100);
    }
    assert_eq!(relayed.relay.take_totals().statements.iter().map(|sums| sums.calls).sum::<u64>(), 4 * 9);
    drop(relayed);
    assert!(!folder.path().join("front").exists());
}

#[test]
fn postgres_is_told_no_to_tls_until_a_client_hangs_up_at_that() {
    let relayed = Relayed::new();
    for logs_in in [true, false] {
        assert!(!relayed.relay.allows_tls());
        let ends = relayed.connect();
        (&ends[0]).write_all(SSL_REQUEST).unwrap();
        assert_eq!(receive(&ends[0], 1), b"N");
        if logs_in {
            assert_passes(&ends, &postgres_login(), 100);
        }
        ends[0].shutdown(Shutdown::Write).unwrap();
        assert_eq!(receive_all(&ends[1]), Ok(Vec::new()));
    }
    assert!(relayed.relay.allows_tls());
    assert_passes(
        &relayed.connect(),
        &vec![(LinkSide::Client, SSL_REQUEST.into()), (LinkSide::Service, b"S".into())],
        8,
    );
}

#[test]
fn a_probe_that_hangs_up_when_asked_for_a_password_does_not_insist_on_tls() {
    let relayed = Relayed::new();
    let ends = relayed.connect();
    (&ends[0]).write_all(SSL_REQUEST).unwrap();
    assert_eq!(receive(&ends[0], 1), b"N");
    let asks_for_a_password = (LinkSide::Service, b"R\0\0\0\x08\0\0\0\x03".into());
    assert_passes(&ends, &vec![postgres_login().remove(0), asks_for_a_password], 100);
    ends[0].shutdown(Shutdown::Write).unwrap();
    assert_eq!(receive_all(&ends[1]), Ok(Vec::new()));
    assert!(!relayed.relay.allows_tls());
}

#[test]
fn a_mysql_greeting_loses_only_its_offer_of_tls() {
    let relayed = Relayed::new();
    let [client, mut service] = relayed.connect();
    let mut greeting = mysql_login(0).remove(0).1;
    service.write_all(&greeting).unwrap();
    greeting[25] = 0xf7;
    assert_eq!(receive(&client, greeting.len()), greeting);
}
