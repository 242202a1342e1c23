use super::*;
use crate::driver::Effect;
use crate::driver::http::tests::frames::{END_STREAM, data, go_away, headers, opening};
use crate::driver::tests::{Dialogue, Server, Step, Target, failed};
use crate::process::free_port;
use nix::sys::signal::Signal;
use std::path::PathBuf;

const PUT: &str = "etcdserverpb.KV/Put";
const RANGE: &str = "etcdserverpb.KV/Range";

fn with_protos(protos: impl Into<Vec<PathBuf>>) -> Settings {
    Settings { protos: protos.into(), ..Settings::default() }
}

fn etcd_proto() -> PathBuf {
    concat!(env!("CARGO_MANIFEST_DIR"), "/templates/starters/etcd-kv.proto").into()
}

fn scripted() -> Dialogue<Grpc> {
    let call = json!({ "method": PUT, "json": { "key": "bWFya2Vy" } });
    Dialogue { constructor: Grpc::new, settings: with_protos([etcd_proto()]), opening: opening(b"marker"), call }
}

fn head() -> Vec<u8> {
    headers(0, &[(":status", "200"), ("content-type", "application/grpc")])
}

fn reply(body: &[u8], status: &str) -> Vec<u8> {
    [head(), data(0, body), headers(END_STREAM, &[("grpc-status", status)])].concat()
}

#[tokio::test]
async fn etcd_from_a_proto_file_and_from_a_descriptor_set() {
    let server = Server::new();
    let (own, peer) = ("http://127.0.0.1:$PORT", format!("http://127.0.0.1:{}", free_port(&[server.port]).unwrap()));
    server.start(
        &format!(
            "etcd --name one --data-dir data --listen-client-urls {own} --advertise-client-urls {own} \
             --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster one={peer}"
        ),
        Signal::SIGKILL,
    );
    server.write("kv.binpb", protos::load(&[etcd_proto()]).unwrap().encode_to_vec());
    // An empty store is at revision 1, and each round writes twice.
    for (protos, before) in [(etcd_proto(), 1), (server.path("kv.binpb"), 3)] {
        let mut client = Target::new(Grpc::new, server.port, with_protos([protos])).connect_when_ready().await;
        let revision = (before + 1).to_string();
        let put = json!({ "method": PUT, "json": { "key": "{{unique | base64}}", "value": "{{worker | base64}}" } });
        assert_eq!(client.call(put).await.unwrap(), json!({ "header": { "revision": revision } }));
        let page =
            client.call(json!({ "method": RANGE, "json": { "key": "dTA=", "countOnly": false } })).await.unwrap();
        let entry = &page["kvs"][0];
        assert_eq!(
            [&entry["value"], &entry["mod_revision"], &page["more"]],
            [&json!("Nw=="), &json!(revision), &json!(false)]
        );

        let large = json!({ "key": "AQ==", "value": "{{random.text 600000 | base64}}" });
        client.call(json!({ "method": PUT, "json": large })).await.unwrap();
        let page = client.call(json!({ "method": RANGE, "json": { "key": "AQ==" } })).await.unwrap();
        assert_eq!(page["kvs"][0]["value"].as_str().unwrap().len(), 800_000);

        let detail = failed(client.call(json!({ "method": PUT })).await, "grpc INVALID_ARGUMENT", Effect::None);
        assert_eq!(detail, "etcdserver: key is not provided");
        let misfit = json!({ "method": RANGE, "json": { "key": "AQ==", "limit": "{{unique}}" } });
        failed(client.call(misfit).await, "bad value", Effect::None);
        assert!(client.is_open());
    }
}

#[tokio::test]
async fn faults_are_named() {
    let revision_five = reply(b"\0\0\0\0\x04\x0a\x02\x18\x05", "0");
    scripted().needs_the_whole_reply(&revision_five, json!({ "header": { "revision": "5" } })).await;
    scripted().gives_up_on_garbage_and_an_endless_reply([head(), data(0, &[0; 16_384])]).await;
}

#[tokio::test]
async fn a_compressed_message_is_decoded_only_when_it_is_read() {
    use crate::driver::{Reply as _, decompress};
    use std::io::Read as _;
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(&b"\x0a\x02\x18\x05"[..], Default::default()).read_to_end(&mut packed).unwrap();
    let answer = [
        headers(0, &[(":status", "200"), ("grpc-encoding", "gzip")]),
        data(0, &[&[1, 0, 0, 0, packed.len() as u8], &packed[..]].concat()),
        headers(END_STREAM, &[("grpc-status", "0")]),
    ];
    let mut client = scripted().client(&[Step::Send(answer.concat())]).await;
    client.send(scripted().call).await.unwrap();
    let reply = &client.connection;
    assert_eq!(reply.bytes(), packed);
    let content = decompress(&reply.codings().unwrap(), reply.bytes()).unwrap();
    assert_eq!(reply.value_of(&content), Some(Ok(json!({ "header": { "revision": "5" } }))));
}

#[tokio::test]
async fn success_is_status_ok_with_one_message() {
    let empty_message = [0; PREFIX_BYTES];
    let ok_too_early = headers(0, &[(":status", "200"), ("grpc-status", "0")]);
    for (answer, cause) in [
        (reply(&empty_message, "14"), "grpc UNAVAILABLE"),
        (reply(&empty_message, "4"), "grpc DEADLINE_EXCEEDED"),
        (reply(&empty_message, "99"), "grpc UNKNOWN"),
        (reply(&[], "0"), "protocol error"),
        (reply(&empty_message.repeat(2), "0"), "protocol error"),
        (reply(&[1, 0, 0, 0, 0], "0"), "protocol error"),
        (reply(&[0, 0, 0, 0, 1], "0"), "protocol error"),
        ([head(), data(END_STREAM, &empty_message)].concat(), "protocol error"),
        ([ok_too_early, data(END_STREAM, &empty_message)].concat(), "protocol error"),
        (headers(END_STREAM, &[(":status", "502")]), "status 502"),
    ] {
        failed(scripted().outcome(&[Step::Send(answer)]).await, cause, Effect::Unknown);
    }
    let at_once = headers(END_STREAM, &[(":status", "200"), ("grpc-status", "5"), ("grpc-message", "no %C3%A9 100%")]);
    assert_eq!(failed(scripted().outcome(&[Step::Send(at_once)]).await, "grpc NOT_FOUND", Effect::None), "no é 100%");
}

#[tokio::test]
async fn a_stream_is_read_wherever_its_frames_are_split_and_no_part_of_it_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    let source = "syntax = 'proto3'; message M { string s = 1; } service S { rpc Watch(M) returns (stream M); }";
    std::fs::write(folder.path().join("s.proto"), source).unwrap();
    let call = json!({ "method": "S/Watch", "json": { "s": "marker" } });
    let dialogue = Dialogue { settings: with_protos([folder.path().join("s.proto")]), call, ..scripted() };
    let body = b"\0\0\0\0\x03\x0a\x01a\0\0\0\0\0\0\0\0\0\x04\x0a\x02bc";
    let read = async |answer: Step| {
        let mut client = dialogue.client(&[answer]).await;
        client.send(dialogue.call.clone()).await.unwrap();
        client.messages(usize::MAX).await
    };
    let (whole, end) = ([r#"{"s":"a"}"#, r#"{"s":""}"#, r#"{"s":"bc"}"#], headers(END_STREAM, &[("grpc-status", "0")]));
    for at in 1..body.len() {
        let frames = [head(), data(0, &body[..at]), data(0, &body[at..]), end.clone()].concat();
        assert_eq!(read(Step::Send(frames.clone())).await.unwrap(), whole);
        assert_eq!(read(Step::Trickle(frames)).await.unwrap(), whole);
        assert_eq!(read(Step::Send(reply(&body[..at], "0"))).await.is_ok(), [8, 13].contains(&at), "{at}");
    }
    failed(read(Step::Send(reply(body, "14"))).await, "grpc UNAVAILABLE", Effect::Unknown);
    // It is the call that fails, so that it can be sent again.
    failed(dialogue.outcome(&[Step::Send(go_away(0, 0))]).await, "closed", Effect::TurnedAway);
}

#[test]
fn protos_are_read_as_people_save_them_and_calls_are_checked_against_them() {
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str, text: &str| {
        let path = folder.path().join(name);
        std::fs::write(&path, format!("\u{feff}syntax = \"proto3\";\r\n{text}")).unwrap();
        path
    };
    save(
        "types.proto",
        "import \"google/protobuf/timestamp.proto\";\r\nmessage M { int32 n = 1; M inner = 2; google.protobuf.Timestamp at = 3; }",
    );
    let service = save(
        "s.proto",
        "import \"types.proto\";\r\nservice S { rpc Get(M) returns (M); rpc Watch(M) returns (stream M); }",
    );
    let target = Target::new(Grpc::new, 0, with_protos([service]));
    for (call, words) in [
        (json!({ "method": "S/Gett" }), "did you mean `S/Get`"),
        (json!({ "method": "S/Watch", "json": [{}] }), "is not a"),
        (json!({ "method": "S/Get", "json": { "n": "x" } }), "`json` is not a M"),
        (json!({ "method": "S/Get", "json": { "at": "{{unique}}", "inner": { "m": "{{seq}}" } } }), "'m'"),
    ] {
        let refusal = target.refusal(call);
        assert!(refusal.contains(words), "{refusal}");
    }
    for (protos, words) in [
        (vec![folder.path().join("none.proto")], "cannot read"),
        (vec![save("broken.proto", "\r\nmessage {")], "broken.proto:3:"),
        (vec![save("lacking.proto", "import \"none.proto\";")], "imports count from"),
        (vec![save("text.pb", "")], "not a whole descriptor set"),
    ] {
        let refusal = Grpc::new(&with_protos(protos), &Placeholders::default(), &Default::default()).err().unwrap();
        assert!(refusal.contains(words), "{refusal}");
    }
}
