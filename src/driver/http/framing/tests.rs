use super::*;
use http_body_util::{BodyExt as _, Empty};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};

#[derive(Debug, PartialEq)]
struct Read {
    status: u16,
    body: Vec<u8>,
    keep_alive: bool,
    used: usize,
}

fn read(bytes: &[u8], answers_head: bool, sizes: &[usize]) -> Result<Read, String> {
    feed(awaiting(answers_head, None), bytes, sizes)
}

fn awaiting(answers_head: bool, discards_after: Option<usize>) -> Response {
    Response { answers_head, discards_after, ..Response::default() }
}

#[test]
fn a_remembered_head_counts_only_for_the_same_bytes() {
    let mut response = Response::default();
    for (length, answers_head, body) in [(2, false, "ab"), (2, false, "ab"), (2, true, ""), (3, false, "abc")] {
        let mut input = format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\nabc").into_bytes();
        response.await_next(answers_head, None);
        assert!(response.advance(&mut input).unwrap());
        assert_eq!(&input[response.body.clone()], body.as_bytes());
    }
}

/// Feeds `bytes` in pieces of the given sizes, in a cycle, and then ends the stream.
fn feed(mut response: Response, bytes: &[u8], sizes: &[usize]) -> Result<Read, String> {
    let (mut input, mut fed, mut is_whole, mut sizes) = (Vec::new(), 0, false, sizes.iter().cycle());
    while !is_whole && fed < bytes.len() {
        let end = bytes.len().min(fed + sizes.next().unwrap());
        input.extend_from_slice(&bytes[fed..end]);
        fed = end;
        is_whole = response.advance(&mut input).map_err(|failure| failure.cause.to_string())?;
    }
    if !is_whole && !response.ends_at_close() {
        return Err("cut short".into());
    }
    let Response { status, keep_alive, read, body, .. } = response;
    Ok(Read { status, body: input[body].to_vec(), keep_alive, used: fed - (input.len() - read) })
}

fn read_by_hyper(bytes: &[u8], answers_head: bool) -> Option<(u16, Vec<u8>)> {
    let bytes = bytes.to_vec();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let (client, mut server) = tokio::io::duplex(1 << 20);
        tokio::spawn(async move {
            server.read_u8().await.unwrap();
            server.write_all(&bytes).await.unwrap();
        });
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(hyper_util::rt::TokioIo::new(client)).await.unwrap();
        tokio::spawn(connection);
        let request = http::Request::builder().method(if answers_head { "HEAD" } else { "GET" });
        let response = sender.send_request(request.body(Empty::<bytes::Bytes>::new()).unwrap()).await.ok()?;
        Some((response.status().as_u16(), response.collect().await.ok()?.to_bytes().to_vec()))
    })
}

prop_compose! {
    /// Responses in every framing, with headers that agree with the body or not.
    fn responses()(
        interim in vec(select(&["HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 103 Early\r\nLink: </a>\r\n\r\n"]), 0..3),
        version in select(&["1.1", "1.1", "1.1", "1.0"]),
        status in select(&["200 OK", "200 ", "201", "204 No Content", "304 Not Modified", "404 Not Found", "503 No"]),
        headers in vec(select(&[
            "Content-Length: #", "content-length:#, #", "Content-Length: 3", "Content-Length: +#", "Content-Length: x",
            "Transfer-Encoding: chunked", "Transfer-Encoding: chunked", "transfer-encoding: gzip, Chunked",
            "Transfer-Encoding: chunked, gzip", "Connection: close", "Connection: keep-alive", "X: y",
        ]), 0..4),
        chunks in vec((vec(any::<u8>(), 1..40), select(&["", ";a=b", " ;a=\"b;c\""])), 0..4),
        trailers in select(&["", "A: b\r\n", "A: b\r\nC: d\r\n"]),
    ) -> Vec<u8> {
        let mut body = Vec::new();
        for (data, extension) in &chunks {
            body.extend([format!("{:X}{extension}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat());
        }
        body.extend(format!("0\r\n{trailers}\r\n").bytes());
        let headers: String = headers.iter().map(|header| header.replace('#', &body.len().to_string()) + "\r\n").collect();
        [format!("{}HTTP/{version} {status}\r\n{headers}\r\n", interim.concat()).into_bytes(), body].concat()
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases(600))]

    #[test]
    fn agrees_with_hyper(
        mut bytes in responses(),
        answers_head in prop::bool::weighted(0.1),
        cut in prop::option::weighted(0.25, any::<prop::sample::Index>()),
        sizes in vec(1..50_usize, 1..5),
    ) {
        if let Some(cut) = cut {
            bytes.truncate(cut.index(bytes.len()));
        }
        let ours = read(&bytes, answers_head, &sizes).ok().map(|read| (read.status, read.body));
        prop_assert_eq!(ours, read_by_hyper(&bytes, answers_head), "{}", bytes.escape_ascii());
    }

    #[test]
    fn damaged_replies_read_the_same_however_they_are_split(
        mut bytes in prop_oneof![4 => responses(), 1 => vec(any::<u8>(), 1..200)],
        damage in vec((any::<prop::sample::Index>(), prop_oneof![any::<u8>(), select(b"\r\n0f;: ")]), 0..4),
        sizes in vec(1..20_usize, 1..5),
    ) {
        for (position, byte) in damage {
            *position.get_mut(&mut bytes) = byte;
        }
        prop_assert_eq!(read(&bytes, false, &sizes), read(&bytes, false, &[bytes.len()]));
    }
}

#[test]
fn a_connection_is_kept_only_where_both_ends_agree_on_it() {
    for (head, keep_alive) in [
        ("1.1 200 OK\r\nContent-Length: 0", true),
        ("1.1 200 OK\r\nContent-Length: 0\r\nConnection: x, Close", false),
        ("1.0 200 OK\r\nContent-Length: 0", false),
        ("1.0 200 OK\r\nContent-Length: 0\r\nConnection: Keep-Alive", true),
        ("1.1 200 OK", false),
        ("1.1 204 OK", true),
        ("1.1 101 Switching", false),
        ("1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0", true),
        ("1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0", false),
    ] {
        let bytes = format!("HTTP/{head}\r\n\r\n");
        let read = read(bytes.as_bytes(), false, &[1]).unwrap();
        assert_eq!((read.keep_alive, read.used), (keep_alive, bytes.len()), "{head}");
    }
}

#[test]
fn what_is_past_a_limit_is_refused_without_waiting_for_it() {
    let chunked = "Transfer-Encoding: chunked\r\n\r\n";
    for (rest, cause) in [
        ("Content-Length: 67108865\r\n\r\n".to_owned(), "reply too large"),
        ("Content-Length: 99999999999999999999\r\n\r\n".to_owned(), "protocol error"),
        (format!("{chunked}ffffffffffffffff\r\n"), "reply too large"),
        (format!("{chunked}\r\n\r\n"), "protocol error"),
        (format!("{chunked}1;{}", "x".repeat(MAX_CHUNK_LINE_BYTES)), "protocol error"),
        (format!("{chunked}0\r\nX: {}", "x".repeat(MAX_HEAD_BYTES)), "protocol error"),
        (format!("X: {}", "x".repeat(MAX_HEAD_BYTES)), "protocol error"),
        ("X: y\r\n".repeat(2 * MAX_HEADERS), "protocol error"),
    ] {
        let bytes = format!("HTTP/1.1 200 OK\r\n{rest}");
        assert_eq!(read(bytes.as_bytes(), false, &[100_000]).unwrap_err(), cause, "{}", humanize::cut(&rest, 50));
    }
}

#[test]
fn of_a_body_that_nothing_reads_only_the_start_is_kept() {
    let body = "0123456789".repeat(5_000);
    let chunks = format!("2710\r\n{}\r\n", &body[..10_000]).repeat(5);
    for rest in [
        format!("Content-Length: 50000\r\n\r\n{body}"),
        format!("Transfer-Encoding: chunked\r\n\r\n{chunks}0\r\n\r\n"),
        format!("\r\n{body}"),
    ] {
        let bytes = format!("HTTP/1.1 200 OK\r\n{rest}");
        for size in [1, 7_001, bytes.len()] {
            let read = feed(awaiting(false, Some(12_345)), bytes.as_bytes(), &[size]).unwrap();
            assert!(read.body == body.as_bytes()[..12_345] && read.used == bytes.len(), "{size}");
        }
    }
}
