use super::*;
use crate::driver::tests::{Dialogue, Mock, Server, Step, Target, account, failed};
use nix::sys::signal::Signal;
use sha2::{Digest as _, Sha256};

const NO_LOGIN: &str = "( success ( ( ) 0: ) ) ";

fn svnserve(access: &str) -> Server {
    let server = Server::new();
    server.run("svnadmin create 'my repo'");
    server.write("my repo/conf/svnserve.conf", format!("[general]\n{access}\n"));
    server.write("my repo/conf/passwd", "[users]\nwriter = se cret\n");
    server.start("svnserve -d --foreground --listen-host 127.0.0.1 --listen-port $PORT -r .", Signal::SIGKILL);
    server
}

fn target(server: &Server, settings: Settings) -> Target<Svn> {
    Target::new(Svn::new, server.port, Settings { repository: Some("my repo".into()), ..settings })
}

fn scripted(call: Value, then: &[Step]) -> Dialogue<Svn> {
    let login = [
        Step::Send(b"( success ( 2 2 ( ) ( edit-pipeline ) ) ) ".into()),
        Step::Await(b"kneepoint ( ) ) "),
        Step::Send(format!("{NO_LOGIN}( success ( 1:u 1:r ( ) ) ) ").into()),
    ];
    Dialogue { constructor: Svn::new, settings: Settings::default(), opening: [&login, then].concat(), call }
}

#[tokio::test]
async fn what_is_added_is_listed_and_subversion_reads_it_back() {
    let server = svnserve("anon-access = write");
    let settings = Settings { quick_ack: cfg!(target_os = "linux"), ..Settings::default() };
    let mut client = target(&server, settings).connect().await.unwrap();
    assert_eq!(client.call(json!({ "head": true })).await.unwrap(), 0);
    // On either side of each length at which a delta's encoding changes.
    let sizes = [0, 127, 128, 16_383, 16_384, WINDOW_BYTES, WINDOW_BYTES + 1, 3 * WINDOW_BYTES + 5];
    for (revision, size) in (1..).zip(sizes) {
        let content: String = "( 3:é ) \n".bytes().cycle().take(size).map(|byte| char::from(byte & 0x7f)).collect();
        let added = client.call(json!({ "add": format!("é ) {revision}"), "content": content })).await;
        assert_eq!(added.unwrap(), revision);
        let digest = server.run(&format!("LC_ALL=C.UTF-8 svnlook cat 'my repo' 'é ) {revision}' | sha256sum"));
        assert!(digest.starts_with(&hex::encode(Sha256::digest(content))), "{size} bytes");
    }
    let entry = |revision, size| json!({ "name": format!("é ) {revision}"), "kind": "file", "size": size, "revision": revision });
    assert_eq!(client.call(json!({ "list": "/", "revision": 2 })).await.unwrap(), json!([entry(1, 0), entry(2, 127)]));
    client.call(json!({ "list": "" })).await.unwrap();
    assert_eq!(client.connection.rows(), Some(8));
    server.run("svnadmin verify -q 'my repo'");
    server.kill();
    client.sees_the_close().await;
}

#[tokio::test]
async fn a_refused_call_commits_nothing() {
    let server = svnserve("anon-access = write");
    let target = target(&server, Settings::default());
    let mut client = target.connect().await.unwrap();
    client.call(json!({ "add": "a" })).await.unwrap();
    failed(client.call(json!({ "list": "none" })).await, "svn E160013", Effect::None);
    failed(client.call(json!({ "list": "", "revision": 9 })).await, "svn E160006", Effect::None);
    failed(client.call(json!({ "list": "", "revision": "{{unique}}" })).await, "bad value", Effect::None);
    assert!(client.is_open());
    failed(client.call(json!({ "add": "a", "content": "{{random.text 9000000}}" })).await, "svn E160020", Effect::None);
    assert!(!client.is_open());

    server.run("ln -s /bin/false 'my repo/hooks/pre-commit'");
    failed(target.connect().await.unwrap().call(json!({ "add": "b" })).await, "svn E165001", Effect::None);
    // A hook that fails after the commit does not undo it.
    server.run("cd 'my repo/hooks' && mv pre-commit post-commit");
    assert_eq!(target.connect().await.unwrap().call(json!({ "add": "b" })).await.unwrap(), 2);
}

#[tokio::test]
async fn an_account_logs_in() {
    let server = svnserve("anon-access = read\npassword-db = passwd");
    let mut writer = target(&server, account("writer", "se cret")).connect().await.unwrap();
    assert_eq!(writer.call(json!({ "add": "a" })).await.unwrap(), 1);
    assert_eq!(server.run("svnlook author 'my repo'").trim(), "writer");
    failed(target(&server, account("writer", "wrong")).connect().await, "svn login", Effect::None);
    let mut reader = target(&server, Settings::default()).connect().await.unwrap();
    assert_eq!(reader.call(json!({ "head": true })).await.unwrap(), 1);
    assert!(
        failed(reader.call(json!({ "add": "b" })).await, "svn login", Effect::None).contains("connection.username")
    );
    failed(Target::new(Svn::new, server.port, Settings::default()).connect().await, "svn E210005", Effect::None);
}

#[tokio::test]
async fn faults_are_named() {
    let head = scripted(json!({ "head": true }), &[Step::Await(b"get-latest-rev ( ) ) ")]);
    head.needs_the_whole_reply(format!("{NO_LOGIN}( success ( 42 ) ) ").as_bytes(), json!(42)).await;
    head.gives_up_on_garbage_and_an_endless_reply([b"( ".into(), format!("65536:{} ", "x".repeat(65_536)).into()])
        .await;
    let newer = Mock::start([Step::Send(b"( success ( 3 3 ( ) ( ) ) ) ".into())]).await;
    failed(Target::new(Svn::new, newer.port, Settings::default()).connect().await, "protocol error", Effect::None);
}

#[tokio::test]
async fn a_commit_without_its_revision_is_ambiguous() {
    let accepted = Step::Send(format!("{NO_LOGIN}( success ( ) ) ").into());
    let add =
        scripted(json!({ "add": "a" }), &[Step::Await(b"false ) ) "), accepted, Step::Await(b"close-edit ( ) ) ")]);
    let reply = format!("( success ( ) ) {NO_LOGIN}( 5 ( ) ( ) ( ) ) ");
    assert_eq!(add.outcome(&[Step::Trickle(reply.clone().into())]).await.unwrap(), 5);
    for length in 0..reply.len() {
        failed(add.outcome(&[Step::Send(reply[..length].into()), Step::Close]).await, "closed", Effect::Unknown);
    }
    let late_failure = "( success ( ) ) ( failure ( ( 1 2:no 0: 0 ) ) ) ";
    failed(add.outcome(&[Step::Send(late_failure.into())]).await, "svn E000001", Effect::Unknown);
}

#[test]
fn a_call_is_exactly_one_thing() {
    let target = Target::new(Svn::new, 0, Settings::default());
    for (call, words) in [
        (json!({}), "is one of"),
        (json!({ "head": true, "list": "" }), "is one of"),
        (json!({ "add": "/" }), "the new file's path"),
        (json!({ "list": "", "revision": "HEAD" }), "is not a number"),
    ] {
        assert!(target.refusal(call).contains(words), "{words}");
    }
}
