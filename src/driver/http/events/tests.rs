use super::{Events, StreamKind};
use proptest::prelude::*;

/// Each message as `event|data`, and the cause of a failure.
fn read<'a>(kind: StreamKind, mut pieces: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
    let (mut events, mut found) = (Events::new(kind, None, b"", false).unwrap(), Vec::new());
    loop {
        match events.advance() {
            Ok(Some(true)) => {
                found.push(String::from_utf8([events.message().event, b"|", &events.message().data].concat()).unwrap())
            }
            Ok(Some(false)) => return found,
            Ok(None) if let Some(piece) = pieces.next() => events.push(piece).unwrap(),
            Ok(None) => events.has_ended = true,
            Err(failure) => return [found, vec![failure.cause.to_string()]].concat(),
        }
    }
}

#[track_caller]
fn assert_at_every_split(kind: StreamKind, body: &str, expected: &[impl AsRef<str>]) {
    let (body, expected) = (body.as_bytes(), Vec::from_iter(expected.iter().map(AsRef::as_ref)));
    assert_eq!(read(kind, body.chunks(1)), expected);
    for at in 0..=body.len() {
        assert_eq!(read(kind, [&body[..at], &body[at..]].into_iter()), expected, "split at {at}");
    }
}

#[test]
fn events_follow_the_standard() {
    for (body, expected) in [
        ("\u{feff}data: a\n\n", &["|a"][..]),
        (": hello\n\ndata:a\ndata\ndata:  b\n\n: bye", &["|a\n\n b"]),
        ("event: tick\rid: 7\rretry: 5\rdata: a: b\r\rdata: é\r\n\r\n", &["tick|a: b", "|é"]),
        ("event: lost\n\ndata:\n\nData: no\ndata : no\n\n\n", &["|"]),
        ("data: a\n\ndata: b\n", &["|a", "stream stopped short"]),
        ("data: a\n\nda", &["|a", "stream stopped short"]),
        ("{\"not\": \"events\"}", &["stream stopped short"]),
    ] {
        assert_at_every_split(StreamKind::Sse, body, expected);
    }
}

#[test]
fn a_model_may_end_with_no_blank_line_and_send_errors_outside_the_standard() {
    for (body, expected) in [
        ("data: a\n\ndata: [DONE]\n", &["|a", "|[DONE]"]),
        ("data: a\r\n\r\ndata: [DONE]", &["|a", "|[DONE]"]),
        ("data: a\n\nerror: no slot\n\n", &["|a", "error|no slot"]),
        ("data: a\n\n{\"error\": 1}", &["|a", "error|{\"error\": 1}"]),
    ] {
        assert_at_every_split(StreamKind::Openai, body, expected);
    }
    assert_at_every_split(StreamKind::Sse, "error: a field like any other\ndata: a\n\n", &["|a"]);
}

#[test]
fn lines_may_be_blank_and_the_last_may_lack_its_end() {
    assert_at_every_split(
        StreamKind::Lines,
        "\u{feff}{\"a\": 1}\r\n\n \r\n: b\rc\nlast",
        &["|{\"a\": 1}", "|: b\rc", "|last"],
    );
}

proptest! {
    #![proptest_config(crate::seeded_cases(64))]

    #[test]
    fn any_events_come_out_whole_wherever_the_bytes_are_split(
        events in prop::collection::vec(("[a-z]{0,3}", prop::collection::vec("[a-z: é]{0,6}", 1..3), any::<bool>()), 0..5),
        end in prop::sample::select(&["\n", "\r", "\r\n"][..]),
    ) {
        let written = |(name, lines, has_comment): &(String, Vec<String>, bool)| {
            let data: String = lines.iter().map(|line| format!("data: {line}{end}")).collect();
            format!("event: {name}{end}{}{data}{end}", if *has_comment { format!(": ping{end}") } else { String::new() })
        };
        let expected: Vec<String> = events.iter().map(|(name, lines, _)| format!("{name}|{}", lines.join("\n"))).collect();
        assert_at_every_split(StreamKind::Sse, &events.iter().map(written).collect::<String>(), &expected);
    }
}
