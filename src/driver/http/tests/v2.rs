//! HTTP/2 against scripted servers.

use super::frames::{END_STREAM, data, frame, go_away, headers, opening, reset};
use crate::driver::built_in::BuiltIn as _;
use crate::driver::http::Http2;
use crate::driver::tests::{Dialogue, Mock, Step, Target, failed};
use crate::driver::{Connection as _, Effect, Settings};
use serde_json::json;

const NO_ERROR: u32 = 0;
const INTERNAL_ERROR: u32 = 2;
const REFUSED_STREAM: u32 = 7;
const ENHANCE_YOUR_CALM: u32 = 11;

fn scripted() -> Dialogue<Http2> {
    let call = json!({ "body": "a write" });
    Dialogue { constructor: Http2::new, settings: Settings::default(), opening: opening(b"a write"), call }
}

fn ok() -> Vec<u8> {
    headers(0, &[(":status", "200")])
}

#[tokio::test]
async fn faults_are_named() {
    scripted().needs_the_whole_reply(&[ok(), data(0, b"a"), data(END_STREAM, b"b")].concat(), json!("ab")).await;
    scripted().gives_up_on_garbage_and_an_endless_reply([ok(), data(0, &[0; 16_384])]).await;
}

#[tokio::test]
async fn only_an_orderly_goaway_before_the_request_allows_sending_it_again() {
    let too_short = [headers(0, &[(":status", "200"), ("content-length", "5")]), data(END_STREAM, b"ab")].concat();
    for (answer, cause, effect) in [
        (go_away(0, NO_ERROR), "closed", Effect::TurnedAway),
        (go_away(0, ENHANCE_YOUR_CALM), "http2 ENHANCE_YOUR_CALM", Effect::None),
        (go_away(1, NO_ERROR), "closed", Effect::Unknown),
        (go_away(1, INTERNAL_ERROR), "http2 INTERNAL_ERROR", Effect::Unknown),
        (reset(REFUSED_STREAM), "http2 REFUSED_STREAM", Effect::None),
        (reset(INTERNAL_ERROR), "http2 INTERNAL_ERROR", Effect::Unknown),
        (reset(NO_ERROR), "http2 NO_ERROR", Effect::Unknown),
        (reset(0x1234), "http2 unknown error", Effect::Unknown),
        ([ok(), reset(REFUSED_STREAM)].concat(), "http2 REFUSED_STREAM", Effect::Unknown),
        ([ok(), go_away(0, NO_ERROR)].concat(), "closed", Effect::Unknown),
        (too_short, "protocol error", Effect::Unknown),
    ] {
        failed(scripted().outcome(&[Step::Send(answer), Step::Close]).await, cause, effect);
    }
}

#[tokio::test]
async fn a_reply_is_whole_despite_hints_a_goaway_and_a_reset_after_its_end() {
    let reply = [
        headers(0, &[(":status", "103")]),
        go_away(1, NO_ERROR),
        ok(),
        data(0, b"done"),
        headers(END_STREAM, &[("x-sum", "9")]),
        reset(NO_ERROR),
    ];
    let mut client = scripted().client(&[Step::Send(reply.concat()), Step::Close]).await;
    assert_eq!(client.call(scripted().call).await.unwrap(), "done");
    assert_eq!((client.connection.status(), client.connection.header("x-sum")), (Some(200), Some("9".into())));
    assert!(!client.is_open());
}

#[tokio::test]
async fn a_body_goes_on_after_an_early_yes_but_not_after_a_no() {
    let upload = json!({ "body": "a write {{random.text 100000}} to its end" });
    let yes = Step::Send(headers(END_STREAM, &[(":status", "202")]));
    // The windows open only once the client has read the reply, as its answer to the ping shows.
    let ping = [Step::Send(frame(6, 0, 0, b"8 bytes!")), Step::Await(b"8 bytes!")];
    let open_windows = Step::Send([0, 1].map(|stream| frame(8, 0, stream, &[0, 1, 0, 0])).concat());
    let mock = Mock::start([&opening(b"a write")[..], &[yes], &ping, &[open_windows]].concat()).await;
    let mut client = Target::new(Http2::new, mock.port, Settings::default()).connect().await.unwrap();
    client.call(upload.clone()).await.unwrap();
    mock.has_received(b"to its end").await;

    let mut client = scripted().client(&[Step::Send(headers(END_STREAM, &[(":status", "413")]))]).await;
    client.call(upload).await.unwrap();
    assert_eq!((client.connection.status(), client.is_open()), (Some(413), false));
}

#[tokio::test]
async fn a_server_without_http2_is_told_from_one_that_hangs_up() {
    for (step, cause) in
        [(Step::Send(b"HTTP/1.1 400 Bad Request\r\n\r\n".into()), "protocol error"), (Step::Close, "closed")]
    {
        let mock = Mock::start([step]).await;
        let outcome = Target::new(Http2::new, mock.port, Settings::default()).connect().await;
        assert!(failed(outcome, cause, Effect::None).contains("HTTP/2"));
    }
}

#[tokio::test]
async fn padding_priority_continuations_and_unknown_frames_are_read_past() {
    let block = &headers(0, &[(":status", "200"), ("x-part", "two")])[9..];
    let (padded, with_priority) = (0x8, 0x20);
    let reply = [
        frame(0xfa, 0, 1, b"an extension"),
        frame(1, padded | with_priority, 1, &[&[2, 0, 0, 0, 0, 15], &block[..5], &[0; 2]].concat()),
        frame(9, 4, 1, &block[5..]),
        data(padded | END_STREAM, b"\x03whole\0\0\0"),
    ];
    scripted().needs_the_whole_reply(&reply.concat(), json!("whole")).await;
}

#[tokio::test]
async fn frames_out_of_place_are_protocol_errors() {
    for answer in [
        data(END_STREAM, b"before its headers"),
        headers(END_STREAM, &[("x-no", "status")]),
        headers(END_STREAM, &[(":status", "103")]),
        headers(END_STREAM, &[(":status", "200"), ("connection", "close")]),
        headers(END_STREAM, &[(":status", "200"), ("X-Upper", "a")]),
        headers(END_STREAM, &[(":status", "200"), ("x-two", "li\nnes")]),
        headers(END_STREAM, &[(":status", "200"), ("content-length", "0"), ("content-length", "1")]),
        [ok(), ok()].concat(),
        [ok(), data(0x8, b"\x09short")].concat(),
        [frame(1, 0, 1, &[0x88]), data(END_STREAM, b"amid headers")].concat(),
        frame(1, 5, 1, &[0xff, 0x7f]),
        frame(1, 5, 3, &[0x88]),
        frame(5, 4, 1, &[0, 0, 0, 2]),
        frame(3, 0, 1, &[0]),
    ] {
        failed(scripted().outcome(&[Step::Send(answer)]).await, "protocol error", Effect::Unknown);
    }
    let endless_headers = [Step::Send(frame(1, 0, 1, &[])), Step::Repeat(frame(9, 0, 1, &[0x88; 1000]))];
    assert!(failed(scripted().outcome(&endless_headers).await, "protocol error", Effect::Unknown).contains("limit"));
}

#[tokio::test]
async fn a_goaway_that_comes_with_the_settings_gives_its_code() {
    let mock = Mock::start([Step::Send([frame(4, 0, 0, &[]), go_away(0, ENHANCE_YOUR_CALM)].concat())]).await;
    let outcome = Target::new(Http2::new, mock.port, Settings::default()).connect().await;
    failed(outcome, "http2 ENHANCE_YOUR_CALM", Effect::None);
}

#[tokio::test]
async fn a_body_keeps_within_the_window_that_the_server_sets() {
    let narrow = Step::Send(frame(4, 0, 0, &[0, 4, 0, 0, 0, 3]));
    let three_then_four = [Step::Await(b"\0\0\x03\0\0\0\0\0\x01a w"), Step::Send(frame(8, 0, 1, &[0, 0, 0, 4]))];
    let end = [Step::Await(b"\0\0\x04\0\x01\0\0\0\x01rite"), Step::Send([ok(), data(END_STREAM, b"done")].concat())];
    let mock = Mock::start([&[narrow], &three_then_four[..], &end].concat()).await;
    let mut client = Target::new(Http2::new, mock.port, Settings::default()).connect().await.unwrap();
    assert_eq!(client.call(scripted().call).await.unwrap(), "done");
}

#[test]
fn headers_of_a_connection_are_refused() {
    let target = Target::new(Http2::new, 0, Settings::default());
    for name in ["Connection", "Upgrade", "TE"] {
        assert!(target.refusal(json!({ "headers": { name: "x" } })).starts_with("HTTP/2 has no"), "{name}");
    }
}
