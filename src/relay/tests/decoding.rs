use super::conversations::{self, DEPRECATE_EOF, QUERY_ATTRIBUTES, mysql_login, mysql_packets, postgres_messages};
use super::{Playback, described};
use crate::relay::protocols::{Decoder, Decoding};
use crate::relay::socket::LinkSide::{Client, Service};
use crate::relay::statements::MOST_STATEMENTS;
use crate::relay::tap::Tap;
use crate::relay::{ServiceProtocol, StatementTotals, TracedCall, Unreadable};

fn example(call: &TracedCall) -> (Option<&str>, &str) {
    let example = call.example.as_ref().unwrap();
    (example.database.as_deref(), &example.sql)
}

#[test]
fn postgres_calls_are_followed_through_pipelines_errors_and_copy() {
    let mut playback = Playback::of(&conversations::postgres());
    let trace = playback.log.take_trace();
    let expected = [
        "SELECT ?; UPDATE t SET a = ? | 5 rows",
        "BEGIN | held",
        "SELECT a FROM t WHERE id = ? | 2 rows | held",
        "SELECT a FROM t WHERE id = ? | held | failed",
        "ROLLBACK | held",
        "COPY t FROM STDIN | 2 rows",
        "SELEKT ? | failed",
        "SELECT a FROM t WHERE id = ? | 1 rows",
        "SELECT a FROM t WHERE id = ? | 0 rows",
    ];
    assert_eq!(described(&trace.calls), expected);
    assert_eq!(trace.in_flight, 0);
    assert_eq!(trace.calls[0].example, None, "its second statement would run");
    assert_eq!(example(&trace.calls[2]), (Some("shop"), "SELECT a FROM t WHERE id = '7'::int4"));
    assert!(!format!("{trace:?}").contains("'7'"));
    assert_eq!(trace.calls[1].round_trip, trace.calls[2].round_trip);
    assert_ne!(trace.calls[2].round_trip, trace.calls[3].round_trip);
    let totals = playback.totals();
    assert_eq!((totals.protocol, totals.unreadable), (ServiceProtocol::Postgres, None));
}

#[test]
fn a_cancel_request_is_neither_a_call_nor_a_connection() {
    let totals = Playback::of(&vec![(Client, b"\0\0\0\x10\x04\xd2\x16\x2e\0\0\0\x01\0\0\0\x02".to_vec())]).totals();
    assert_eq!((totals.connections_opened, totals.statements.len(), totals.unreadable), (0, 0, None));
}

#[test]
fn mysql_calls_are_the_same_with_and_without_eof_packets_and_attributes() {
    for capabilities in [0, DEPRECATE_EOF, DEPRECATE_EOF | QUERY_ATTRIBUTES] {
        let mut playback = Playback::of(&conversations::mysql(capabilities));
        let calls = playback.calls();
        let expected = [
            "SELECT a FROM t WHERE b = ? | 3 rows",
            "BEGIN | 0 rows | held",
            "SELECT a FROM t WHERE id = ? | 1 rows | held",
            "SELECT a FROM t WHERE id = ? | 0 rows | held",
            "DELETE FROM t | held | failed",
            "CALL p(?) | 2 rows",
            "LOAD DATA LOCAL INFILE ? INTO TABLE t | 1 rows",
        ];
        assert_eq!(described(&calls), expected);
        assert_eq!(example(&calls[3]), (Some("shop"), "SELECT a FROM t WHERE id = -8"));
        assert_ne!(calls[2].values_hash, calls[3].values_hash);
        assert_eq!(playback.totals().unreadable, None);
    }
}

#[test]
fn a_mysql_row_of_16_mib_is_one_row() {
    let mut playback = Playback::of(&mysql_login(DEPRECATE_EOF));
    playback.after(1, Client, &mysql_packets(0, &[b"\x03SELECT a FROM t"]));
    let reply = mysql_packets(1, &[b"\x01", b"\x03def", &vec![0xfe; 0xff_ffff], b"\xfe", b"\xfe\0\0\x02\0\0\0"]);
    for piece in reply.chunks(65_536) {
        playback.after(0, Service, piece);
    }
    let calls = playback.calls();
    assert_eq!(described(&calls), ["SELECT a FROM t | 1 rows"]);
    assert_eq!(calls[0].bytes_received, reply.len() as u64);
}

#[test]
fn redis_replies_are_told_from_what_is_pushed() {
    let mut playback = Playback::of(&conversations::redis());
    let expected = [
        "AUTH",
        "GET user:?",
        "GET user:?",
        "MULTI | held",
        "BLPOP jobs | held",
        "EXEC | 1 rows | held",
        "HGETALL cart:?",
        "EVALSHA lock:? | failed",
        "XREAD events | blocking",
        "SUBSCRIBE news | blocking",
        "UNSUBSCRIBE | blocking",
        "LRANGE list | 3 rows",
        "PING",
    ];
    assert_eq!(described(&playback.calls()), expected);
    assert_eq!(playback.totals().unreadable, None);
}

#[test]
fn http_requests_are_followed_through_every_kind_of_body() {
    let conversation = conversations::http();
    let mut playback = Playback::of(&conversation);
    playback.close();
    let calls = playback.calls();
    assert_eq!(described(&calls), ["GET /rates", "HEAD /users/?", "POST /pay | failed", "DELETE /cart", "PUT /cart"]);
    let bytes: u64 = calls.iter().map(|call| call.bytes_sent + call.bytes_received).sum();
    assert_eq!(bytes, conversation.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>());
}

#[test]
fn a_body_that_was_refused_may_or_may_not_be_sent() {
    for body in ["", "12345"] {
        let mut playback = Playback::new(None);
        playback.after(1, Client, b"PUT /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n");
        playback.after(1, Service, b"HTTP/1.1 417 No\r\nContent-Length: 0\r\n\r\n");
        playback.after(1, Client, format!("{body}GET /next HTTP/1.1\r\n\r\n").as_bytes());
        playback.close();
        assert_eq!(described(&playback.calls()), ["PUT /a", "GET /next | failed"]);
    }
}

#[test]
fn what_cannot_be_read_is_counted_in_round_trips_and_bytes() {
    let upgrade = vec![(Client, b"GET /ws HTTP/1.1\r\n\r\n".to_vec()), (Service, b"HTTP/1.1 101 Go\r\n\r\n".to_vec())];
    let postgres_tls = vec![(Client, b"\0\0\0\x08\x04\xd2\x16\x2f".to_vec()), (Service, b"S".to_vec())];
    let tls = vec![(Client, b"\x16\x03\x01".to_vec()), (Service, b"\x16\x03\x03".to_vec())];
    let unknown = vec![(Client, b"get a\r\n".to_vec()), (Service, b"END\r\n".to_vec())];
    for (opening, reason) in [
        (upgrade, Some(Unreadable::Undecoded)),
        (postgres_tls, Some(Unreadable::Tls)),
        (tls, Some(Unreadable::Tls)),
        (mysql_login(1 << 5), Some(Unreadable::Compressed)),
        (unknown, None),
    ] {
        let mut playback = Playback::of(&opening);
        playback.totals();
        for from in [Client, Client, Service, Service, Client, Service] {
            playback.after(1, from, b"12345");
        }
        let totals = playback.totals();
        let [sums] = &totals.statements[..] else { panic!("{totals:?}") };
        assert_eq!((&*sums.statement, sums.round_trips, sums.bytes), (StatementTotals::UNREAD, 2, 30));
        assert_eq!(totals.unreadable, reason);
    }
}

#[test]
fn a_decoder_that_panics_is_replaced() {
    struct Faulty;
    impl Decoder for Faulty {
        fn read_requests(&mut self, _: &[u8], _: &mut Decoding) -> Result<(), Unreadable> {
            panic!("a planted fault")
        }
        fn read_replies(&mut self, _: &[u8], _: &mut Decoding) -> Result<(), Unreadable> {
            panic!("a planted fault")
        }
        fn is_mid_exchange(&self) -> bool {
            false
        }
    }
    let mut playback = Playback::new(None);
    let mut tap = Tap::with_decoder(Box::new(Faulty), playback.now);
    for from in [Client, Service, Client, Service] {
        tap.observe(from, b"abc", playback.now, &mut playback.log);
    }
    let totals = playback.totals();
    assert_eq!((totals.statements[0].calls, totals.unreadable), (2, Some(Unreadable::Undecoded)));
}

#[test]
fn statements_past_the_bound_are_folded_and_none_is_lost() {
    let mut playback = Playback::of(&conversations::postgres_login());
    for number in 0..MOST_STATEMENTS + 50 {
        playback.after(1, Client, &postgres_messages(&[format!("QSELECT c{number}\0").as_bytes()]));
        playback.after(1, Service, &postgres_messages(&[b"CSELECT 0\0", b"ZI"]));
    }
    let statements = playback.totals().statements;
    assert_eq!(statements.len(), MOST_STATEMENTS + 1);
    assert_eq!((&*statements[0].statement, statements[0].calls), (StatementTotals::OTHER, 50));
}

#[test]
fn a_statement_in_use_outlasts_any_number_that_are_never_closed() {
    let mut playback = Playback::of(&conversations::postgres_login());
    playback.after(1, Client, &postgres_messages(&[b"Pkept\0SELECT kept\0\0\0", b"S"]));
    playback.after(1, Service, &postgres_messages(&[b"1", b"ZI"]));
    for round in 0..10 {
        for number in 0..1_000 {
            playback.after(0, Client, &postgres_messages(&[format!("Ps{round}_{number}\0END\0\0\0").as_bytes()]));
            playback.after(0, Service, &postgres_messages(&[b"1"]));
        }
        playback.after(1, Client, &postgres_messages(&[b"B\0kept\0\0\0\0\0\0\0", b"E\0\0\0\0\0", b"S"]));
        playback.after(1, Service, &postgres_messages(&[b"2", b"CSELECT 0\0", b"ZI"]));
    }
    assert_eq!(described(&playback.calls()), ["SELECT kept | 0 rows"; 10]);
}
