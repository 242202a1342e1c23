use super::*;
use crate::driver::store::Store;
use crate::driver::store::tests::{call, connect};
use crate::store::spans::{call_span, phase};
use crate::store::tests::TestServer;
use proptest::prelude::*;
use serde_json::json;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

/// As a double, this and its successor are one number.
const SESSION: u64 = 1 << 60;

fn span(name: &str, parent: Option<&str>, rpc: Option<&str>, (session, request): (u64, u64), ms: [u64; 3]) -> String {
    let [start_ns, busy_ns, idle_ns] = ms.map(|ms| ms * 1_000_000);
    let (session, request) = (session.to_string(), request.to_string());
    let fields = json!({ "span": name, "parent": parent, "rpc": rpc, "session": session, "request": request,
        "start_ns": start_ns, "busy_ns": busy_ns, "idle_ns": idle_ns });
    format!("{}\n", json!({ "close": fields }))
}

fn ended(spans: &[String]) -> String {
    format!("{}{}\n", spans.concat(), json!({ "end": { "written": spans.len(), "dropped": 0 } }))
}

/// Two submits, of 10 and 20 ms.
fn client_spans() -> Vec<String> {
    let submit = |n: u64| {
        let remote =
            span("client.remote_submit", Some("client.submit"), Some("submit"), (SESSION, n), [n * 100 + 1, 1, 4]);
        [remote, span("client.submit", None, None, (SESSION, n), [n * 100, n * 2, n * 8])]
    };
    [1, 2].into_iter().flat_map(submit).collect()
}

fn server_spans(session: u64) -> Vec<String> {
    [1, 2].map(|n| span("server.request", None, Some("submit"), (session, n), [n, 1, 2])).into()
}

fn read(client: impl AsRef<[u8]>, server: impl AsRef<[u8]>, bounds: Bounds) -> Timings {
    let cancel = Cancel::new();
    let mut sums = PhaseSums::new(bounds, &cancel);
    sums.read_client(Ok(client.as_ref()), None);
    sums.read_server(Ok(server.as_ref()));
    sums.into_timings()
}

#[track_caller]
fn assert_incomplete(timings: &Timings, reason: &str) {
    assert!(timings.incomplete.iter().any(|found| found.contains(reason)), "{:?}", timings.incomplete);
    let mut phases = timings.client.values().chain(timings.server.values().flat_map(|phases| phases.values()));
    assert!(phases.all(|phase| phase.count > 0) && timings.server.values().all(|phases| !phases.is_empty()));
}

#[test]
fn phases_sum_up_and_ids_above_2_to_the_53_stay_apart() {
    let server = [server_spans(SESSION + 1), server_spans(SESSION)].concat();
    let timings = read(ended(&client_spans()), ended(&server), BOUNDS);
    assert_eq!(timings.incomplete, [""; 0]);
    assert_eq!(Vec::from_iter(timings.client.keys()), ["client.submit", "client.remote_submit"]);
    let expected = json!({ "parent": null, "count": 2, "total_ms": 30.0, "busy_ms": 6.0, "idle_ms": 24.0,
        "mean_ms": 15.0, "p95_ms": 20.0, "max_ms": 20.0 });
    assert_eq!(json!(timings.client["client.submit"]), expected);
    assert_eq!(timings.server["submit"]["server.request"].count, 2);

    let strangers = read(ended(&client_spans()), ended(&server_spans(SESSION + 1)), BOUNDS);
    assert_incomplete(&strangers, "disagree on 2 of 2 requests");
    assert_incomplete(&strangers, "2 submits and the server 0");
    assert!(strangers.server.is_empty());
}

#[test]
fn a_log_cut_anywhere_is_truncated() {
    let (client, server) = (ended(&client_spans()), ended(&server_spans(SESSION)));
    for cut in 0..server.len() {
        assert_incomplete(&read(&client, &server[..cut], BOUNDS), "the server's log is truncated");
    }
}

#[test]
fn a_malformed_or_missing_line_is_named_and_the_rest_is_kept() {
    let server = ended(&server_spans(SESSION));
    let rounded = client_spans()[0].replace(&format!("\"{SESSION}\""), "1.15e18");
    for (line, reason) in [
        ("{oops\n", "1 malformed line, the first at line 3"),
        (&rounded, "malformed"),
        ("", "wrote 4 spans, and its log holds 3"),
    ] {
        let mut client = client_spans();
        client[2] = line.into();
        let timings = read(ended(&client), &server, BOUNDS);
        assert_incomplete(&timings, reason);
        assert_eq!(timings.client["client.submit"].count, 2);
    }
}

#[test]
fn each_bound_holds_exactly_and_advises_a_shorter_run() {
    let (client, server) = (ended(&client_spans()), ended(&server_spans(SESSION)));
    let longest = client.split_inclusive('\n').map(str::len).max().unwrap() as u64;
    let exact = Bounds { log_bytes: client.len() as u64, line_bytes: longest, requests: 2, phases: 3 };
    assert_eq!(read(&client, &server, exact).incomplete, [""; 0]);
    for (bounds, reason) in [
        (Bounds { log_bytes: exact.log_bytes - 1, ..exact }, "B a log"),
        (Bounds { line_bytes: longest - 1, ..exact }, "B a line"),
        (Bounds { requests: 1, ..exact }, "1 request"),
        (Bounds { phases: 2, ..exact }, "2 phases"),
    ] {
        assert_incomplete(&read(&client, &server, bounds), &format!("{reason}; use a shorter run"));
    }
}

/// Keeps what it is given, after failing as often as it is told to.
#[derive(Clone, Default)]
struct Sink(Arc<Mutex<Vec<u8>>>, u32);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.1 > 0 {
            self.1 -= 1;
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn serve_two_submits(log: &SpanLog) {
    for request in [1, 2u64] {
        let span = call_span!(Some(&log.dispatch()), "server.request", session = SESSION, request, rpc = "submit");
        phase!(span, "inner").in_scope(|| ());
    }
}

#[test]
fn what_the_writer_lost_reaches_the_reader() {
    let written = |failures, queue_spans| {
        let sink = Sink(Arc::default(), failures);
        let log = SpanLog::with_limits(sink.clone(), queue_spans, MAX_LOG_BYTES).unwrap();
        serve_two_submits(&log);
        log.finish();
        String::from_utf8(sink.0.lock().unwrap().clone()).unwrap()
    };
    let client = ended(&client_spans());
    let whole = written(0, 4);
    assert!(whole.contains(r#""session":"1152921504606846976""#), "{whole}");
    assert_eq!(read(&client, whole, BOUNDS).incomplete, [""; 0]);
    assert_incomplete(&read(&client, written(0, 0), BOUNDS), "the server dropped 4 spans");
    assert_incomplete(&read(&client, written(1, 4), BOUNDS), "the server could not write its log");
    assert_incomplete(&read(&client, written(u32::MAX, 4), BOUNDS), "truncated");
}

#[test]
fn a_client_whose_sink_failed_for_good_still_says_so() {
    let dir = tempfile::tempdir().unwrap();
    let capture = SpanCapture {
        log: SpanLog::start(Sink(Arc::default(), u32::MAX)).unwrap(),
        ..SpanCapture::start(dir.path()).unwrap()
    };
    serve_two_submits(&capture.log);
    let timings = capture.finish(&Cancel::new());
    assert_incomplete(&timings, "the client could not write its log");
    assert_incomplete(&timings, "the server's log cannot be read");
    assert!(timings.client.is_empty());
}

#[test]
fn a_span_left_open_no_call_and_an_interruption_are_incomplete() {
    let dir = tempfile::tempdir().unwrap();
    let capture = SpanCapture::start(dir.path()).unwrap();
    let _open = call_span!(Some(&capture.dispatch()), "client.submit", request = 1u64);
    let cancel = Cancel::new();
    cancel.cancel();
    let timings = capture.finish(&cancel);
    assert_incomplete(&timings, "the client dropped 1 span;");
    assert_incomplete(&timings, "interrupted");
    assert_incomplete(&read(ended(&[]), ended(&[]), BOUNDS), "no call");
}

#[tokio::test]
async fn a_real_capture_is_complete_and_holds_only_measured_calls() {
    let dir = tempfile::tempdir().unwrap();
    let logs = dir.path().join("logs");
    let capture = SpanCapture::start(&logs).unwrap();
    let server_log = SpanLog::start(File::create(logs.join(SERVER_LOG)).unwrap()).unwrap();
    let mut server = TestServer::start(Some(server_log.dispatch()));
    let store = Store { trace: Some(capture.dispatch()) };
    call(&mut connect(&store, &server, 0, false).await, "seed = 3\ncontent = 'x'").await.unwrap();
    for worker in 1..=3 {
        let connection = &mut connect(&store, &server, worker, true).await;
        for text in [&format!("add = 'f{worker}'\ncontent = 'x'"), "head = true", "page = 0"] {
            call(connection, text).await.unwrap();
        }
    }
    server.stop();
    server_log.finish();
    let timings = capture.finish(&Cancel::new());

    assert_eq!(timings.incomplete, [""; 0]);
    assert_eq!(Vec::from_iter(timings.server.keys()), ["upload", "submit", "head", "tree"]);
    let client = "submit add selection analysis upload_intent transfer candidate remote_submit finalise head tree";
    assert_eq!(Vec::from_iter(timings.client.keys().map(|name| &name["client.".len()..])).join(" "), client);
    assert!(timings.client.values().all(|phase| phase.count == 3));
    let submit = &timings.server["submit"];
    let ancestry = std::iter::successors(Some("metadata.flush"), |name| submit[*name].parent.as_deref());
    let expected = "metadata.flush metadata.commit submit_turn.hold submit.group submit.group.wait server.request";
    assert_eq!(Vec::from_iter(ancestry).join(" "), expected);
    assert_eq!((submit["submit_turn.wait"].count, submit["metadata.commit"].count), (3, 3));
    assert!(submit["metadata.flush"].count >= 3 && submit["metadata.flush"].busy_ms > 0.0);
}

proptest! {
    #![proptest_config(crate::seeded_cases(128))]

    #[test]
    fn garbage_in_a_log_is_never_a_complete_capture(at: prop::sample::Index, noise: Vec<u8>, in_client: bool) {
        let mut logs = [ended(&server_spans(SESSION)).into_bytes(), ended(&client_spans()).into_bytes()];
        let log = &mut logs[usize::from(in_client)];
        let at = at.index(log.len() + 1);
        // No line of JSON survives a NUL.
        log.splice(at..at, noise.into_iter().chain([0]));
        let timings = read(&logs[1], &logs[0], BOUNDS);
        assert_incomplete(&timings, if in_client { "the client's log" } else { "the server's log" });
    }

    #[test]
    fn any_durations_give_finite_figures(start_ns: u64, busy_ns: u64, idle_ns: u64) {
        let line = json!({ "close": { "span": "s", "session": "1", "request": "1",
            "start_ns": start_ns, "busy_ns": busy_ns, "idle_ns": idle_ns } });
        let phase = &read(format!("{line}\n{line}\n"), "", BOUNDS).client["s"];
        prop_assert!(phase.count == 2 && phase.total_ms.is_finite() && phase.p95_ms <= phase.max_ms);
    }
}
