//! HTTP/1.1 against scripted servers.

use crate::driver::built_in::BuiltIn as _;
use crate::driver::http::Http1;
use crate::driver::tests::{Dialogue, Mock, Step, Target, account, failed};
use crate::driver::{Connection as _, Effect, Settings};
use serde_json::{Value, json};

fn scripted(call: Value) -> Dialogue<Http1> {
    Dialogue { constructor: Http1::new, settings: Settings::default(), opening: vec![Step::Await(b"\r\n\r\n")], call }
}

fn reply(rest: &str) -> Step {
    Step::Send(format!("HTTP/1.1 {rest}").into())
}

/// The bytes of a request that ends with `ending`, with the server's port left out.
async fn sent(settings: Settings, call: Value, ending: &'static [u8]) -> String {
    let mock = Mock::start([Step::Await(ending), reply("204 Done\r\n\r\n")]).await;
    Target::new(Http1::new, mock.port, settings).connect().await.unwrap().call(call).await.unwrap();
    String::from_utf8(mock.received()).unwrap().replace(&format!(":{}", mock.port), "")
}

#[tokio::test]
async fn a_request_holds_what_the_plan_says_and_little_else() {
    assert_eq!(sent(Settings::default(), json!({}), b"\r\n\r\n").await, "GET / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n");
    let headers = vec![("X-A".into(), "shared".into()), ("X-B".into(), "w{{worker}}".into())];
    let call = json!({ "path": "/a b/é%41%?q=1#", "headers": { "x-a": 1 }, "form": { "k&": "a=b {{seq}}" } });
    assert_eq!(
        sent(Settings { headers, single_use: true, ..account("u", "p") }, call, b"%200").await,
        "POST /a%20b/%C3%A9%41%25?q=1%23 HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Basic dTpw\r\nX-B: w7\r\n\
         x-a: 1\r\nContent-Type: application/x-www-form-urlencoded\r\nConnection: close\r\nContent-Length: 14\r\n\r\n\
         k%26=a%3Db%200"
    );
}

#[tokio::test]
async fn faults_are_named() {
    let get = scripted(json!({}));
    let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
    get.needs_the_whole_reply(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nab", json!("ab")).await;
    get.needs_the_whole_reply(format!("{chunked}1\r\na\r\n1\r\nb\r\n0\r\nA: b\r\n\r\n").as_bytes(), json!("ab")).await;
    failed(get.outcome(&[Step::Reset]).await, "reset", Effect::Unanswered);
    let chunk = format!("10000\r\n{}\r\n", "x".repeat(65_536));
    get.gives_up_on_garbage_and_an_endless_reply([chunked.into(), chunk.into()]).await;
    get.gives_up_on_garbage_and_an_endless_reply([b"HTTP/1.1 200 OK\r\n\r\n".into(), vec![b'x'; 65_536]]).await;
}

#[tokio::test]
async fn a_body_without_a_length_needs_an_orderly_close() {
    let get = scripted(json!({}));
    assert_eq!(get.outcome(&[reply("200 OK\r\n\r\nall"), Step::Close]).await.unwrap(), "all");
    failed(get.outcome(&[reply("200 OK\r\n\r\nal"), Step::Reset]).await, "reset", Effect::Unknown);
}

#[tokio::test]
async fn bytes_after_a_reply_never_pass_for_the_next_one() {
    let mut client = scripted(json!({})).client(&[reply("204 Done\r\n\r\nHTTP/1.1 408 Timeout\r\n\r\n")]).await;
    client.call(json!({})).await.unwrap();
    assert_eq!((client.connection.status(), client.is_open()), (Some(204), false));
}

#[tokio::test]
async fn a_refusal_is_read_while_the_body_is_still_going_out() {
    let upload = scripted(json!({ "body": "{{random.text 16000000}}" }));
    let mut client = upload.client(&[reply("413 Large\r\nContent-Length: 2\r\n\r\nno"), Step::Reset]).await;
    assert_eq!(client.call(upload.call).await.unwrap(), "no");
    assert_eq!((client.connection.status(), client.is_open()), (Some(413), false));
}

#[test]
fn a_call_that_would_break_the_request_is_refused() {
    let target = Target::new(Http1::new, 0, Settings::default());
    for (call, words) in [
        (json!({ "path": "index.html" }), "must start with `/`"),
        (json!({ "method": "GET /" }), "not an HTTP method"),
        (json!({ "method": "connect" }), "tunnel"),
        (json!({ "headers": { "X": "a\r\nY: b" } }), "line break"),
        (json!({ "headers": { "X: a": "b" } }), "not a header name"),
        (json!({ "headers": { "content-length": 1 } }), "follows from the body"),
        (json!({ "body": "a", "json": 1 }), "one body"),
        (json!({ "body_file": "no such file" }), "cannot read `body_file`"),
    ] {
        assert!(target.refusal(call).contains(words), "{words}");
    }
}
