//! Seeded fuzzing. The taps here have no guard, so a decoder's panic fails the test.

use super::{Conversation, Playback, conversations, described};
use crate::relay::socket::LinkSide;
use crate::relay::{ServiceProtocol, shape_of};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use regex::Regex;
use std::sync::LazyLock;

/// One of the known conversations with some bytes changed, dropped or repeated, and some turns swapped.
pub fn damaged_conversation() -> impl Strategy<Value = Conversation> {
    let byte = prop_oneof![any::<u8>(), select(&b"\0\x01\xfb\xfe\xff\r\n'$*-"[..])];
    let damage = prop::collection::vec((any::<[Index; 2]>(), 0..8u8, byte), 0..6);
    (select(conversations::all()), damage).prop_map(|(mut conversation, damage)| {
        for ([turn, position], kind, byte) in damage {
            let (turn, other_turn) = (turn.index(conversation.len()), position.index(conversation.len()));
            let bytes = &mut conversation[turn].1;
            let position = position.index(bytes.len());
            match kind {
                0 => bytes.truncate(position + 1),
                1 => bytes.insert(position, byte),
                2 => bytes.extend_from_within(position..),
                3 => conversation.swap(turn, other_turn),
                _ => bytes[position] = byte,
            }
        }
        conversation
    })
}

/// Each call's facts that do not depend on time.
fn played_in_pieces(conversation: &Conversation, mut next_length: impl FnMut() -> usize) -> Vec<String> {
    let mut playback = Playback::new(None);
    for (from, bytes) in conversation {
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let length = next_length().min(rest.len());
            playback.after(1, *from, rest.split_off(..length).unwrap());
        }
    }
    playback.close();
    let calls = playback.calls();
    let mut lines = described(&calls);
    for (line, call) in lines.iter_mut().zip(&calls) {
        let example = call.example.as_ref().map(|example| &example.sql);
        *line += &format!(" {} {} {} {example:?}", call.bytes_sent, call.bytes_received, call.values_hash);
    }
    lines
}

#[test]
fn calls_are_the_same_in_pieces_of_every_length() {
    for conversation in conversations::all() {
        let whole = played_in_pieces(&conversation, || usize::MAX);
        for length in 1..conversation.iter().map(|(_, bytes)| bytes.len()).max().unwrap() {
            assert_eq!(played_in_pieces(&conversation, || length), whole, "in pieces of {length}");
        }
    }
}

fn any_protocol() -> impl Strategy<Value = Option<ServiceProtocol>> {
    use ServiceProtocol::{Http, Mysql, Postgres, Redis};
    select(vec![None, Some(Postgres), Some(Mysql), Some(Redis), Some(Http)])
}

fn assert_nothing_is_left(mut playback: Playback) {
    playback.close();
    assert_eq!(playback.log.take_trace().in_flight, 0);
    let totals = playback.totals();
    assert_eq!(totals.open_at_end, 0);
    assert!((totals.taken_ms_by_count.iter().sum::<f64>() - totals.elapsed_ms).abs() < 1e-6);
}

proptest! {
    #![proptest_config(crate::seeded_cases(500))]

    #[test]
    fn a_damaged_conversation_never_panics(conversation in damaged_conversation(), length in 1..200usize) {
        let mut playback = Playback::new(None);
        for (from, bytes) in &conversation {
            for piece in bytes.chunks(length) {
                playback.after(1, *from, piece);
            }
        }
        assert_nothing_is_left(playback);
    }

    #[test]
    fn noise_never_panics(
        protocol in any_protocol(),
        turns in prop::collection::vec((any::<bool>(), prop::collection::vec(any::<u8>(), 1..24)), 1..6),
    ) {
        let mut playback = Playback::new(protocol);
        for (is_request, bytes) in turns {
            playback.after(1, if is_request { LinkSide::Client } else { LinkSide::Service }, &bytes);
        }
        assert_nothing_is_left(playback);
    }

    #[test]
    fn no_parameter_breaks_out_of_its_literal(
        oid in select(vec![0u32, 16, 17, 21, 25, 701, 1007, 1009, 1082, 1083, 1184, 1186, 1700, 2950, 3802]),
        mysql_type in prop_oneof![0..16u8, 0xf5..=0xffu8],
        value in prop::collection::vec(prop_oneof![any::<u8>(), select(&b"\0\x01'\\;"[..])], 0..32),
    ) {
        let parse = [b"P\0SELECT f($1), a\0\0\x01", &oid.to_be_bytes()[..]].concat();
        let bind = [b"B\0\0\0\x01\0\x01\0\x01", &(value.len() as u32).to_be_bytes()[..], &value].concat();
        let mut postgres = conversations::postgres_login();
        postgres.push((LinkSide::Client, conversations::postgres_messages(&[&parse, &bind, b"E\0\0\0\0\0"])));

        let execute_last = b"\x17\xff\xff\xff\xff\0\x01\0\0\0\0\x01";
        let execute = [execute_last, &[mysql_type, 0, value.len() as u8][..], &value].concat();
        let mut mysql = conversations::mysql_login(0);
        for command in [b"\x16SELECT f(?), a".as_slice(), &execute] {
            mysql.push((LinkSide::Client, conversations::mysql_packets(0, &[command])));
        }

        static ONE_VALUE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^SELECT f\((_utf8mb4 )?\?(::\w+(\[\])?)?\), a$").unwrap());
        for (protocol, conversation) in [(ServiceProtocol::Postgres, postgres), (ServiceProtocol::Mysql, mysql)] {
            let mut playback = Playback::of(&conversation);
            playback.close();
            let calls = playback.calls();
            prop_assert_eq!(described(&calls), ["SELECT f(?), a | failed"]);
            if let Some(example) = &calls[0].example {
                prop_assert!(ONE_VALUE.is_match(&shape_of(protocol, &example.sql)), "{}", example.sql);
            }
        }
    }

    #[test]
    fn any_text_has_a_shape(
        pieces in prop::collection::vec(
            select(vec![
                "a", " ", "IN", "VALUES", "ARRAY", "(", ")", "[", "]", ",", ";", "'", "\"", "`", "\\", "$", "$1", "?",
                "é", "-", "/*", "*/", "#", "\n", "1", "e", ".",
            ]),
            0..40,
        ),
    ) {
        for protocol in [ServiceProtocol::Postgres, ServiceProtocol::Mysql] {
            prop_assert!(!shape_of(protocol, &pieces.concat()).is_empty());
        }
    }

    #[test]
    fn no_string_changes_a_shape(value in "[ab'\"\\\\$;*/ ,)#-]{0,12}") {
        let quoted = value.replace('\'', "''");
        let escaped = value.replace('\\', "\\\\").replace('\'', "\\'");
        let postgres = shape_of(ServiceProtocol::Postgres, &format!("a = '{quoted}' OR b IN (E'{escaped}', 1)"));
        let mysql = shape_of(ServiceProtocol::Mysql, &format!("a = '{escaped}' OR b IN ('{escaped}', 1)"));
        prop_assert_eq!([postgres, mysql], ["a = ? OR b IN (?)"; 2]);
    }
}
