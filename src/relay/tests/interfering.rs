//! Delays and faults. The tests on real sockets assert only orders and least times, which no busy machine can change.

use super::conversations::{self, postgres_login, postgres_messages, redis_commands};
use super::forwarding::{Relayed, assert_passes, receive, receive_all, socket_for};
use super::properties::damaged_conversation;
use super::{Playback, described};
use crate::record::{ServerWaits, ServiceStep};
use crate::relay::delay_line::{DelayLine, DelayedPiece};
use crate::relay::interference::{Awaited, WaitLog};
use crate::relay::socket::{LinkSide, reset_on_close};
use crate::relay::{ChosenCall, RelayInterference};
use proptest::prelude::*;
use socket2::Socket;
use std::io::{ErrorKind, Write as _};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::time::{Duration, Instant};

const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
const UNAVAILABLE: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n";

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn send(mut socket: &Socket, bytes: &[u8]) {
    socket.write_all(bytes).unwrap();
}

fn pass(ends: &[Socket; 2], from: LinkSide, bytes: &[u8]) {
    assert_passes(ends, &vec![(from, bytes.to_vec())], usize::MAX);
}

/// An errand is done only after the relay has served what came before it.
fn let_it_catch_up(relayed: &Relayed) {
    relayed.relay.on_its_thread(|_| ()).unwrap();
}

#[track_caller]
fn assert_nothing_comes(relayed: &Relayed, socket: &Socket) {
    let_it_catch_up(relayed);
    let peeked = socket.recv_with_flags(&mut [MaybeUninit::uninit()], libc::MSG_DONTWAIT | libc::MSG_PEEK);
    assert_eq!(peeked.map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));
}

#[test]
fn each_piece_is_due_by_its_own_arrival_and_none_overtakes() {
    let (start, mut line) = (Instant::now(), DelayLine::default());
    for (byte, due) in [(1, 10), (2, 11), (3, 30), (4, 12)] {
        line.add(DelayedPiece::Bytes(vec![byte]), start + ms(due));
    }
    line.add(DelayedPiece::EndOfStream, start + ms(31));
    assert!(!line.takes_more());
    let mut due_by = |time| std::iter::from_fn(|| line.take_due(start + ms(time))).collect::<Vec<_>>();
    let pieces = |bytes: [u8; 2]| bytes.map(|byte| DelayedPiece::Bytes(vec![byte]));
    assert_eq!(due_by(9), []);
    assert_eq!(due_by(11), pieces([1, 2]));
    assert_eq!(due_by(29), []);
    assert_eq!(due_by(30), pieces([3, 4]));
    assert_eq!(due_by(31), [DelayedPiece::EndOfStream]);
}

#[test]
fn a_line_of_tiny_pieces_fills_up_and_empties() {
    let (now, mut line) = (Instant::now(), DelayLine::default());
    let mut pieces = 0;
    while line.takes_more() {
        line.add(DelayedPiece::Bytes(vec![0]), now);
        pieces += 1;
    }
    assert!(pieces < 40_000);
    line.take_due(now).unwrap();
    assert!(line.takes_more());
}

#[test]
fn a_delay_is_part_of_a_calls_time_and_closes_and_resets_stay_behind_the_bytes() {
    let relayed = Relayed::new();
    relayed.relay.set_delay(ms(20)).unwrap();
    relayed.relay.start_trace();
    for ending in [Ok(Vec::new()), Err(ErrorKind::ConnectionReset)] {
        let [client, service] = relayed.connect();
        let (request, began) = (redis_commands("GET a"), Instant::now());
        send(&client, &request);
        receive(&service, request.len());
        send(&service, b"_\r\n");
        if ending.is_err() {
            reset_on_close(&service);
        }
        drop(service);
        assert_eq!(receive(&client, 3), b"_\r\n");
        assert!(began.elapsed() >= ms(20));
        assert_eq!(receive_all(&client), ending);
        let calls = relayed.relay.take_trace().calls;
        assert_eq!(described(&calls), ["GET a"]);
        assert!(calls[0].ended - calls[0].began >= ms(20));
    }
}

#[test]
fn a_delayed_or_stalled_service_is_held_back_and_loses_nothing() {
    for interference in [RelayInterference::Slow(ms(1)), RelayInterference::Stall] {
        let relayed = Relayed::new();
        relayed.relay.interfere(interference).unwrap();
        let [client, mut service] = relayed.connect();
        let block: Vec<u8> = (0..=250).cycle().take(251 * 256).collect();
        service.set_write_timeout(Some(ms(200))).unwrap();
        let mut sent = 0;
        while let Ok(length) = service.write(&block[sent % block.len()..]) {
            sent += length;
            assert!(sent < 256 << 20, "the relay took more than any socket's buffers hold");
        }
        drop(service);
        relayed.relay.stop_interfering().unwrap();
        let received = receive_all(&client).unwrap();
        assert_eq!(received.len(), sent);
        assert!(received.chunks(block.len()).all(|piece| block.starts_with(piece)));
    }
}

#[test]
fn bytes_pass_unchanged_under_a_delay_when_split_at_every_byte() {
    let relayed = Relayed::new();
    relayed.relay.set_delay(Duration::from_micros(100)).unwrap();
    for conversation in conversations::all() {
        assert_passes(&relayed.connect(), &conversation, 1);
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases(30))]

    #[test]
    fn bytes_pass_unchanged_through_delays_and_stalls(
        conversation in damaged_conversation(),
        length in 1..100usize,
        delay_us in prop_oneof![Just(0u64), 1..300u64],
        stalls in any::<u64>(),
    ) {
        let relayed = Relayed::new();
        relayed.relay.allow_tls();
        relayed.relay.set_delay(Duration::from_micros(delay_us)).unwrap();
        let ends = relayed.connect();
        for (turn, (from, bytes)) in conversation.iter().enumerate() {
            if (stalls >> (turn % 64)) & 1 == 1 {
                relayed.relay.interfere(RelayInterference::Stall).unwrap();
            }
            for piece in bytes.chunks(length) {
                send(&ends[*from as usize], piece);
                let_it_catch_up(&relayed);
            }
            relayed.relay.stop_interfering().unwrap();
            prop_assert_eq!(&receive(&ends[from.other() as usize], bytes.len()), bytes);
        }
        for (closing, other) in [(&ends[0], &ends[1]), (&ends[1], &ends[0])] {
            closing.shutdown(Shutdown::Write).unwrap();
            prop_assert_eq!(receive_all(other), Ok(Vec::new()));
        }
    }
}

#[test]
fn a_stall_lets_calls_through_holds_replies_and_notes_who_gave_up() {
    let relayed = Relayed::new();
    relayed.relay.interfere(RelayInterference::Stall).unwrap();
    let [patient, impatient] = [(); 2].map(|()| relayed.connect());
    for ends in [&patient, &impatient] {
        pass(ends, LinkSide::Client, &redis_commands("INCR a"));
        send(&ends[1], b":1\r\n");
        assert_nothing_comes(&relayed, &ends[0]);
    }
    std::thread::sleep(ms(30));
    let [client, service] = impatient;
    drop(client);
    assert_eq!(receive_all(&service), Ok(Vec::new()));
    let step = ServiceStep { sent: 2, failed: 1, connections_tried: 2, connections_closed: 1, ..Default::default() };
    assert_eq!(relayed.relay.step_reader().take(), ServiceStep { connections: 1, in_flight: 1, ..step });
    let [calls, logins] = relayed.relay.stop_interfering().unwrap().summaries();
    assert_eq!(receive(&patient[0], 4), b":1\r\n");
    assert_eq!((calls.given_up, logins), (1, ServerWaits::default()));
    assert!(calls.timeout_ms.is_some_and(|timeout| timeout >= 30.0 && timeout <= calls.longest_ms));
}

#[test]
fn a_wait_is_for_a_login_or_from_its_call_and_never_for_a_blocking_command() {
    let awaited = |playback: &Playback| {
        playback.tap.awaited(&playback.log).map(|(what, since)| (what, (playback.now - since).as_millis()))
    };
    assert_eq!(awaited(&Playback::of(&postgres_login()[..1].to_vec())), Some((Awaited::Login, 1)));
    let mut playback = Playback::of(&postgres_login());
    assert_eq!(awaited(&playback), None);
    playback.after(50, LinkSide::Client, &postgres_messages(&[b"QCOMMIT\0"]));
    playback.after(700, LinkSide::Client, &postgres_messages(&[b"X"]));
    assert_eq!(awaited(&playback), Some((Awaited::Reply, 700)));
    assert_eq!(awaited(&Playback::of(&vec![(LinkSide::Client, redis_commands("BRPOP jobs 5"))])), None);

    let mut waits = WaitLog::default();
    for timeout in [500, 90, 510] {
        waits.add_timeout(Awaited::Reply, ms(timeout));
    }
    waits.add_wait(Awaited::Reply, ms(2_000));
    assert_eq!(waits.summaries()[0], ServerWaits { given_up: 3, timeout_ms: Some(500.0), longest_ms: 2_000.0 });
}

#[test]
fn dropped_connections_are_reset_and_new_ones_refused_until_it_listens_again() {
    let folder = tempfile::tempdir().unwrap();
    // A Unix socket has no reset.
    let cases =
        [(Relayed::new(), Err(ErrorKind::ConnectionReset)), (Relayed::in_folder(folder.path()), Ok(Vec::new()))];
    for (relayed, ending) in cases {
        for _ in 0..2 {
            let ends = [relayed.client(), relayed.service.accept().unwrap().0];
            assert_passes(&ends, &postgres_login(), 100);
            relayed.relay.refuse_connections().unwrap();
            relayed.relay.reset_connections().unwrap();
            assert_eq!(ends.each_ref().map(receive_all), [ending.clone(), ending.clone()]);
            let refusal = socket_for(&relayed.front).connect(&relayed.front.address().unwrap());
            assert_eq!(refusal.unwrap_err().kind(), ErrorKind::ConnectionRefused);
            relayed.relay.take_connections().unwrap();
        }
        let step = ServiceStep { connections_tried: 2, connections_opened: 2, ..Default::default() };
        assert_eq!(relayed.relay.step_reader().take(), ServiceStep { connections_closed: 2, ..step });
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1, "only the service's socket is left");
}

#[test]
fn a_request_gets_a_503_whole_or_reaches_the_service_whole() {
    let requests: [&[u8]; 4] = [
        b"HEAD /a HTTP/1.1\r\n\r\n",
        b"POST /a HTTP/1.1\r\nContent-Length: 19\r\n\r\nGET /b HTTP/1.1\r\n\r\n",
        b"POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
        b"PUT /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\nab",
    ];
    let relayed = Relayed::new();
    let ends = relayed.connect();
    for request in requests {
        for split in 1..request.len() {
            let (start, rest) = request.split_at(split);
            pass(&ends, LinkSide::Client, start);
            relayed.relay.interfere(RelayInterference::Errors).unwrap();
            pass(&ends, LinkSide::Client, rest);
            pass(&ends, LinkSide::Service, OK);

            send(&ends[0], start);
            let_it_catch_up(&relayed);
            relayed.relay.stop_interfering().unwrap();
            send(&ends[0], rest);
            assert_eq!(receive(&ends[0], UNAVAILABLE.len()), UNAVAILABLE);
            assert_nothing_comes(&relayed, &ends[1]);
        }
    }
    let step = relayed.relay.step_reader().take();
    assert_eq!((step.sent, step.in_flight), (2 * step.failed, 0));
}

#[test]
fn errors_answer_a_pipeline_a_request_that_keeps_its_body_and_one_that_ends_its_connection() {
    let relayed = Relayed::new();
    relayed.relay.interfere(RelayInterference::Errors).unwrap();
    let ends = relayed.connect();
    send(&ends[0], b"GET /a HTTP/1.1\r\n\r\nPUT /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 99\r\n\r\n");
    assert_eq!(receive(&ends[0], 2 * UNAVAILABLE.len()), UNAVAILABLE.repeat(2));

    let [client, service] = relayed.connect();
    send(&client, b"GET /a HTTP/1.0\r\n\r\n");
    assert_eq!(receive_all(&service), Ok(Vec::new()));
    drop(service);
    assert!(receive_all(&client).unwrap().ends_with(b"Connection: close\r\n\r\n"));

    assert_passes(&relayed.connect(), &conversations::redis(), 100);
    relayed.relay.stop_interfering().unwrap();
    pass(&ends, LinkSide::Client, b"GET /b HTTP/1.1\r\n\r\n");
}

#[test]
fn only_the_chosen_calls_reply_is_lost_and_only_after_the_service_has_answered() {
    for interference in [RelayInterference::CutReply, RelayInterference::HoldReply] {
        let relayed = Relayed::new();
        let [ends, other] = [(); 2].map(|()| relayed.connect());
        let exchange = |ends: &[Socket; 2], command: &str| {
            pass(ends, LinkSide::Client, &redis_commands(command));
            pass(ends, LinkSide::Service, b":1\r\n");
        };
        relayed.relay.interfere(interference).unwrap();
        relayed.relay.choose_call(Some(ChosenCall { statement: "INCR a".into(), earlier: 1 }));
        exchange(&ends, "INCR a");
        exchange(&ends, "GET a");
        pass(&ends, LinkSide::Client, &redis_commands("INCR a"));
        exchange(&other, "INCR a");
        assert_nothing_comes(&relayed, &ends[0]);
        assert_eq!(relayed.relay.choose_call(None), None);
        send(&ends[1], b":2\r\n");
        if interference == RelayInterference::CutReply {
            assert_eq!(receive_all(&ends[0]), Err(ErrorKind::ConnectionReset));
        } else {
            assert_nothing_comes(&relayed, &ends[0]);
            relayed.relay.stop_interfering().unwrap();
            assert_eq!(receive(&ends[0], 4), b":2\r\n");
        }
    }
}
