use super::*;
use crate::driver::Effect;
use crate::driver::tests::{Client, Dialogue, Step, failed};
use proptest::prelude::*;
use serde_json::json;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

fn accept(request: &[u8]) -> Vec<u8> {
    let key = str::from_utf8(request).unwrap().lines().find_map(|line| line.strip_prefix("Sec-WebSocket-Key: "));
    let proof = derive_accept_key(key.unwrap().as_bytes());
    format!("HTTP/1.1 101 Go on\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: {proof}\r\n\r\n").into()
}

fn dialogue() -> Dialogue<WebSocket> {
    let opening = vec![Step::Await(b"\r\n\r\n")];
    Dialogue { constructor: WebSocket::new, settings: Settings::default(), opening, call: json!({ "receive": 1 }) }
}

async fn opened(answer: &[Step]) -> Client<WebSocket> {
    let mut client = dialogue().client(&[&[Step::Answer(accept)], answer].concat()).await;
    client.send(dialogue().call).await.unwrap();
    client
}

fn frame(first_byte: u8, payload: &[u8]) -> Vec<u8> {
    [&[first_byte, payload.len() as u8], payload].concat()
}

proptest! {
    #![proptest_config(crate::seeded_cases(16))]

    #[test]
    fn messages_come_out_whole_wherever_they_are_split(texts in prop::collection::vec("[a-zé]{0,5}", 1..4)) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            for at in 0..10 {
                // Two fragments, with a ping between them.
                let fragments = |text: &String| {
                    let (start, rest) = text.as_bytes().split_at(at.min(text.len()));
                    [frame(0x01, start), frame(0x89, b"?"), frame(0x80, rest)].concat()
                };
                let bytes: Vec<u8> = texts.iter().flat_map(fragments).collect();
                for step in [Step::Trickle(bytes.clone()), Step::Send(bytes)] {
                    assert_eq!(opened(&[step]).await.messages(texts.len()).await.unwrap(), texts);
                }
            }
        });
    }
}

#[tokio::test]
async fn a_socket_that_ends_before_the_message_is_a_failure() {
    let message = frame(0x81, b"hello");
    for length in 0..message.len() {
        let outcome = opened(&[Step::Send(message[..length].into()), Step::Close]).await.messages(1).await;
        failed(outcome, "closed", Effect::Unknown);
    }
    let outcome = opened(&[Step::Send(frame(0x88, b"\x03\xf5busy"))]).await.messages(1).await;
    assert_eq!(failed(outcome, "closed", Effect::Unknown), "the server closed the WebSocket with code 1013 busy");
}

#[tokio::test]
async fn a_handshake_has_to_be_accepted_and_proved() {
    let answer = async |head: &str| dialogue().outcome(&[Step::Send(head.into())]).await;
    failed(answer("HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n").await, "status 403", Effect::None);
    failed(answer("HTTP/1.1 101 Yes\r\nSec-WebSocket-Accept: x\r\n\r\n").await, "protocol error", Effect::None);
}

#[tokio::test]
async fn a_server_that_pings_and_never_reads_is_given_up() {
    let outcome = opened(&[Step::Repeat(frame(0x89, &[b'p'; 125]).repeat(100))]).await.messages(1).await;
    assert!(failed(outcome, "protocol error", Effect::Unknown).contains("does not read the answers"));
}

#[tokio::test]
async fn a_ping_of_engine_io_is_no_message_and_only_there() {
    let answer = [Step::Answer(accept), Step::Send([frame(0x81, b"2"), frame(0x81, b"42[]")].concat())];
    for (path, first) in [("/socket.io/?transport=websocket&EIO=4", "42[]"), ("/numbers", "2")] {
        let mut client = dialogue().client(&answer).await;
        client.send(json!({ "path": path })).await.unwrap();
        assert_eq!(client.messages(1).await.unwrap(), [first]);
    }
}
