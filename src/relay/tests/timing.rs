use super::Playback;
use super::conversations::{postgres_login, postgres_messages, redis_commands};
use crate::relay::socket::LinkSide::{Client, Service};
use crate::relay::tap::Tap;
use std::time::Duration;

const RUN: [&[u8]; 2] = [b"B\0\0\0\0\0\0\0\0", b"E\0\0\0\0\0"];

fn milliseconds(playback: &mut Playback) -> Vec<u128> {
    playback.calls().iter().map(|call| (call.ended - call.began).as_millis()).collect()
}

#[test]
fn a_held_connection_is_split_into_busy_and_idle() {
    let mut playback = Playback::of(&postgres_login());
    assert_eq!(playback.totals().connecting_ms, 2.0);
    for (wait, sql, time, state) in [(10, "BEGIN", 1, "ZT"), (0, "SELECT a", 3, "ZT"), (40, "COMMIT", 2, "ZI")] {
        playback.after(wait, Client, &postgres_messages(&[format!("Q{sql}\0").as_bytes()]));
        playback.after(time, Service, &postgres_messages(&[format!("C{sql}\0").as_bytes(), state.as_bytes()]));
    }
    let totals = playback.totals();
    assert_eq!((totals.holds, totals.taken_ms, totals.busy_ms, totals.idle_in_transaction_ms), (1, 46.0, 6.0, 40.0));
    assert_eq!((totals.elapsed_ms, totals.taken_ms_by_count), (56.0, vec![10.0, 46.0]));
    assert_eq!((totals.connections_opened, totals.most_open, totals.last_growth_ms), (0, 1, None));
}

#[test]
fn connections_that_overlap_are_counted_together() {
    let mut playback = Playback::new(None);
    playback.after(5, Client, &redis_commands("GET a"));
    let mut second = Tap::new(2, None, playback.now);
    second.read(Client, &redis_commands("GET a"), playback.now + Duration::from_millis(2), &mut playback.log);
    playback.after(9, Service, b"_\r\n");
    playback.close();
    playback.now += Duration::from_millis(1);
    assert_eq!(playback.log.take_trace().in_flight, 1);
    let totals = playback.totals();
    assert_eq!(totals.taken_ms_by_count, [5.0, 3.0, 7.0]);
    assert_eq!((totals.most_open, totals.open_at_end, totals.last_growth_ms), (2, 1, Some(7.0)));
}

#[test]
fn a_pipeline_is_one_round_trip_whose_time_counts_once() {
    let mut playback = Playback::new(None);
    playback.after(1, Client, &redis_commands("GET a; GET a; GET a"));
    playback.after(6, Service, b"_\r\n_\r\n_\r\n");
    let totals = playback.totals();
    let sums = &totals.statements[0];
    assert_eq!((sums.calls, sums.round_trips, sums.ms, totals.busy_ms), (3, 1, 6.0, 6.0));
}

#[test]
fn a_begin_that_is_sent_with_a_query_gets_none_of_its_time() {
    let mut playback = Playback::of(&postgres_login());
    let requests = [b"P\0BEGIN\0\0\0", RUN[0], RUN[1], b"P\0SELECT a\0\0\0", RUN[0], RUN[1], b"S"];
    playback.after(1, Client, &postgres_messages(&requests));
    playback.after(30, Service, &postgres_messages(&[b"1", b"2", b"CBEGIN\0", b"1", b"2"]));
    playback.after(2, Service, &postgres_messages(&[b"CSELECT 0\0", b"ZT"]));
    assert_eq!(milliseconds(&mut playback), [0, 32]);
}

#[test]
fn preparing_counts_for_the_call_that_follows_at_once() {
    for (gap, expected) in [(1, 7), (1_000, 3)] {
        let mut playback = Playback::of(&postgres_login());
        playback.after(1, Client, &postgres_messages(&[b"P\0SELECT a\0\0\0", b"S"]));
        playback.after(4, Service, &postgres_messages(&[b"1", b"ZI"]));
        playback.after(gap, Client, &postgres_messages(&[RUN[0], RUN[1], b"S"]));
        playback.after(3, Service, &postgres_messages(&[b"2", b"CSELECT 0\0", b"ZI"]));
        assert_eq!(milliseconds(&mut playback), [expected]);
    }
}

#[test]
fn waiting_for_work_is_neither_in_flight_nor_slow() {
    let mut playback = Playback::new(None);
    playback.after(1, Client, &redis_commands("BRPOP jobs 5"));
    assert_eq!(playback.log.take_trace().in_flight, 0);
    playback.after(5_000, Service, b"*-1\r\n");
    let totals = playback.totals();
    assert_eq!((totals.statements[0].calls, totals.statements[0].ms, totals.taken_ms), (1, 0.0, 0.0));
}

#[test]
fn a_protocol_without_replies_has_nothing_in_flight() {
    let mut playback = Playback::of(&vec![(Client, b"visits:1|c and more\n".to_vec())]);
    assert_eq!(playback.log.take_trace().in_flight, 0);
    playback.close();
    assert_eq!(playback.totals().statements[0].bytes, 20);
}
