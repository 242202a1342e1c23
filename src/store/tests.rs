//! The server and its client together, over loopback.

use super::client::Recovered;
use super::frame::{self, FramedStream};
use super::protocol::{JOURNAL_NAME, NewFile, Raw, RefusalReason, StoreMessage, hash_of};
use super::*;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt as _;
use tokio::net::{TcpListener, TcpStream};

/// A server with a directory of its own, which also holds the workspaces.
pub(crate) struct TestServer {
    server: Option<StoreServer>,
    pub address: SocketAddr,
    pub dir: TempDir,
}

fn config_in(dir: &Path) -> ServerConfig {
    ServerConfig { listen: "127.0.0.1:0".into(), data_dir: dir.join("data"), ..Default::default() }
}

impl TestServer {
    pub fn start(trace: Option<tracing::Dispatch>) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), trace)
    }

    fn start_in(dir: TempDir, trace: Option<tracing::Dispatch>) -> Self {
        let server = StoreServer::start(&config_in(dir.path()), trace).unwrap();
        Self { address: server.address(), server: Some(server), dir }
    }

    pub fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.stopper()();
            server.wait().unwrap();
        }
    }

    async fn open(&self, workspace: &str) -> (StoreClient, Option<Recovered>) {
        StoreClient::open(self.address, self.dir.path().join(workspace), None).await.unwrap()
    }

    async fn raw(&self) -> FramedStream {
        FramedStream::new(TcpStream::connect(self.address).await.unwrap()).unwrap()
    }

    /// Passes one connection on, and cuts it at its first submit: before the server sees that, or after it answers.
    async fn cutting_proxy(&self, deliver: bool) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let mut server = self.raw().await;
        tokio::spawn(async move {
            let mut client = FramedStream::new(listener.accept().await.unwrap().0).unwrap();
            loop {
                let id = client.receive().await.unwrap();
                let request: StoreMessage = frame::decode(client.body()).unwrap();
                if matches!(request, StoreMessage::Submit { .. }) {
                    if deliver {
                        ask(&mut server, &request).await;
                    }
                    return;
                }
                let reply = ask(&mut server, &request).await;
                frame::encode(id, &reply, &mut client.outgoing);
                client.send().await.unwrap();
            }
        });
        address
    }

    async fn lose_answer(&self, workspace: &str, path: &str, deliver: bool) {
        let proxy = self.cutting_proxy(deliver).await;
        let (mut client, _) = StoreClient::open(proxy, self.dir.path().join(workspace), None).await.unwrap();
        assert!(matches!(client.add(path.into(), path.into()).await, Err(ClientError::Connection(_))));
        assert!(matches!(client.add("next".into(), vec![]).await, Err(ClientError::Workspace(_))));
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn ask<'a>(channel: &'a mut FramedStream, request: &StoreMessage<'_>) -> StoreAnswer<'a> {
    frame::encode(1, request, &mut channel.outgoing);
    channel.send().await.unwrap();
    channel.receive().await.unwrap();
    frame::decode(channel.body()).unwrap()
}

fn reason<T: std::fmt::Debug>(outcome: Result<T, ClientError>) -> RefusalReason {
    match outcome {
        Err(ClientError::Refused(refusal)) => refusal.reason,
        other => panic!("not refused: {other:?}"),
    }
}

fn refused(reply: StoreAnswer) -> RefusalReason {
    let StoreAnswer::Refused(refusal) = reply else { panic!("not refused: {reply:?}") };
    refusal.reason
}

async fn listing(client: &mut StoreClient, revision: u64, page: u64) -> Vec<(String, u64)> {
    client.page(Some(revision), page).await.unwrap();
    let StoreAnswer::Page(page) = client.reply().unwrap() else { panic!("not a page") };
    page.entries().unwrap().iter().map(|entry| (entry.path.to_owned(), entry.revision)).collect()
}

fn files(prefix: &str, count: usize) -> Vec<(String, Vec<u8>)> {
    (0..count).map(|number| (format!("{prefix}{number}"), number.to_string().into())).collect()
}

#[tokio::test]
async fn a_submitted_file_is_in_the_workspace_the_tree_and_the_store() {
    let server = TestServer::start(None);
    let (mut client, _) = server.open("w").await;
    assert_eq!(client.head().await.unwrap(), 0);
    assert_eq!(client.add("docs/a.txt".into(), b"abc".into()).await.unwrap(), 1);
    assert_eq!(fs::read(server.dir.path().join("w/docs/a.txt")).unwrap(), b"abc");
    client.page(None, 0).await.unwrap();
    let StoreAnswer::Page(page) = client.reply().unwrap() else { panic!("not a page") };
    let entry = page.entries().unwrap().remove(0);
    assert_eq!((entry.path, entry.size, entry.revision), ("docs/a.txt", 3, 1));
    assert_eq!(hex::encode(entry.hash), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    let mut raw = server.raw().await;
    assert_eq!(ask(&mut raw, &StoreMessage::Fetch { hash: entry.hash }).await, StoreAnswer::Content(b"abc"));
    assert_eq!(refused(ask(&mut raw, &StoreMessage::Fetch { hash: [0; 32] }).await), RefusalReason::NotFound);
}

#[tokio::test]
async fn old_pages_do_not_change() {
    let server = TestServer::start(None);
    let (mut client, _) = server.open("w").await;
    client.import(files("old", 300)).await.unwrap();
    client.page(Some(1), 1).await.unwrap();
    let before = client.reply_bytes().to_vec();
    client.import(files("new", 300)).await.unwrap();
    client.page(Some(1), 1).await.unwrap();
    assert_eq!(client.reply_bytes(), before);
    for (revision, page, length) in
        [(0, 0, 0), (1, 0, 256), (1, 1, 44), (1, 2, 0), (2, 1, 256), (2, 2, 88), (2, u64::MAX, 0)]
    {
        assert_eq!(listing(&mut client, revision, page).await.len(), length);
    }
    assert_eq!(listing(&mut client, 2, 1).await[43..45], [("old299".into(), 1), ("new0".into(), 2)]);
    assert_eq!(reason(client.page(Some(3), 0).await), RefusalReason::NotFound);
}

#[tokio::test]
async fn concurrent_submits_get_a_revision_each_and_bad_ones_are_refused_alone() {
    let server = TestServer::start(None);
    let mut liar = server.raw().await;
    ask(&mut liar, &StoreMessage::Register { workspace: 1 }).await;
    ask(&mut liar, &StoreMessage::Upload { contents: vec![Raw(b"one thing")] }).await;
    let mut clients = Vec::new();
    for number in 0..16 {
        clients.push(server.open(&format!("w{number}")).await.0);
    }
    let mut submits = tokio::task::JoinSet::new();
    for (number, mut client) in clients.into_iter().enumerate() {
        submits.spawn(async move { client.add(format!("f{}", number % 15), vec![1]).await });
    }
    let lie = StoreMessage::Submit { id: 1, files: vec![NewFile { path: "lie".into(), hash: hash_of(b"another") }] };
    assert_eq!(refused(ask(&mut liar, &lie).await), RefusalReason::WrongHash);
    let (landed, failed): (Vec<_>, Vec<_>) = submits.join_all().await.into_iter().partition(Result::is_ok);
    let mut revisions: Vec<u64> = landed.into_iter().map(Result::unwrap).collect();
    revisions.sort_unstable();
    assert_eq!(revisions, Vec::from_iter(1..=15));
    assert_eq!(failed.into_iter().map(reason).collect::<Vec<_>>(), [RefusalReason::Conflict]);
    assert_eq!(ask(&mut liar, &StoreMessage::Head).await, StoreAnswer::Revision(15));
}

#[tokio::test]
async fn a_bad_client_loses_its_connection_and_harms_no_other() {
    let server = TestServer::start(None);
    let (mut good, _) = server.open("w").await;
    let mut stalled = TcpStream::connect(server.address).await.unwrap();
    stalled.write_all(b"KP\x01\0\0\0\x10\0\0\0\0\0\0\0\0\0half").await.unwrap();
    let bad: [(&[u8], &str); 4] = [
        (b"GET / HTTP/1.1\r\n\r\n", "does not speak"),
        (b"KP\x02\0\0\0\0\0\0\0\0\0\0\0\0\0", "version 2"),
        (b"KP\x01\0\xff\xff\xff\xff\0\0\0\0\0\0\0\0", "over the limit"),
        (b"KP\x01\0\x01\0\0\0\0\0\0\0\0\0\0\0\x7f", "no valid message"),
    ];
    for (number, (bytes, message)) in (1..).zip(bad) {
        let mut channel = server.raw().await;
        channel.outgoing = bytes.into();
        channel.send().await.unwrap();
        channel.receive().await.unwrap();
        let reply = format!("{:?}", frame::decode::<StoreAnswer>(channel.body()).unwrap());
        assert!(reply.contains(message), "{reply}");
        assert!(channel.receive().await.is_err());
        assert_eq!(good.add(format!("f{number}"), vec![]).await.unwrap(), number);
    }
}

#[tokio::test]
async fn the_server_checks_what_the_client_should_have() {
    let server = TestServer::start(None);
    let mut raw = server.raw().await;
    let upload = |content| StoreMessage::Upload { contents: vec![Raw(content)] };
    let submit =
        |path: &str| StoreMessage::Submit { id: 1, files: vec![NewFile { path: path.into(), hash: hash_of(b"") }] };
    assert_eq!(refused(ask(&mut raw, &upload(b"")).await), RefusalReason::BadRequest);
    ask(&mut raw, &StoreMessage::Register { workspace: 1 }).await;
    let too_much = vec![0; MAX_SUBMIT_BYTES + 1];
    assert_eq!(refused(ask(&mut raw, &upload(&too_much)).await), RefusalReason::TooLarge);
    assert_eq!(refused(ask(&mut raw, &submit("never-uploaded")).await), RefusalReason::BadRequest);
    ask(&mut raw, &upload(b"")).await;
    assert_eq!(refused(ask(&mut raw, &submit("../a")).await), RefusalReason::BadPath);
    assert_eq!(ask(&mut raw, &StoreMessage::Head).await, StoreAnswer::Revision(0));
}

#[tokio::test]
async fn the_client_refuses_past_the_limits_and_carries_on() {
    let server = TestServer::start(None);
    let (mut client, _) = server.open("w").await;
    let absolute = server.dir.path().join("outside").display().to_string();
    for path in
        ["", "../outside", &absolute, "a//b", "a/", "a\nb", JOURNAL_NAME, &"a".repeat(1025), &["a"; 33].join("/")]
    {
        assert_eq!(reason(client.add(path.into(), vec![]).await), RefusalReason::BadPath, "{path}");
    }
    assert!(!Path::new(&absolute).exists());
    assert_eq!(reason(client.add("big".into(), vec![0; MAX_SUBMIT_BYTES + 1]).await), RefusalReason::TooLarge);
    assert_eq!(reason(client.import(files("f", MAX_SUBMIT_FILES + 1)).await), RefusalReason::TooLarge);
    assert_eq!(client.add("big".into(), vec![0; MAX_SUBMIT_BYTES]).await.unwrap(), 1);
    assert_eq!(reason(client.add("big".into(), vec![]).await), RefusalReason::Conflict);
    assert_eq!(fs::metadata(server.dir.path().join("w/big")).unwrap().len(), MAX_SUBMIT_BYTES as u64);
}

#[tokio::test]
async fn a_reopened_workspace_learns_whether_its_submit_landed() {
    let server = TestServer::start(None);
    for (path, deliver, revision) in [("landed", true, Some(1)), ("lost", false, None)] {
        server.lose_answer("w", path, deliver).await;
        assert_eq!(server.open("w").await.1, Some(Recovered { paths: vec![path.into()], revision }));
        assert_eq!(server.open("w").await.1, None);
    }
}

#[tokio::test]
async fn what_a_killed_server_leaves_holds_every_acknowledged_submit() {
    let server = TestServer::start(None);
    let (mut client, _) = server.open("w").await;
    for number in 0..5 {
        client.add(format!("f{number}"), vec![number; 4096]).await.unwrap();
    }
    // The files of a server that is still running are what a kill would leave.
    let copy = tempfile::tempdir().unwrap();
    fs::create_dir(copy.path().join("data")).unwrap();
    for file in fs::read_dir(server.dir.path().join("data")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path().join("data").join(file.file_name())).unwrap();
    }
    let restarted = TestServer::start_in(copy, None);
    let (mut second, _) = restarted.open("w").await;
    assert_eq!(listing(&mut second, 5, 0).await, listing(&mut client, 5, 0).await);
    assert_eq!(second.add("after".into(), vec![]).await.unwrap(), 6);
    let fetch = StoreMessage::Fetch { hash: hash_of(&[4; 4096]) };
    assert_eq!(ask(&mut restarted.raw().await, &fetch).await, StoreAnswer::Content(&[4; 4096]));
}

#[tokio::test]
async fn paths_and_contents_are_found_before_and_after_their_index_is_written() {
    let mut server = TestServer::start(None);
    let (mut client, _) = server.open("w").await;
    // The second submit completes a batch of the index, and the third stays out of it.
    for batch in [files("a/", 1024), files("b/", 1024), vec![("c/0".into(), "new".into()), ("c/1".into(), "7".into())]]
    {
        client.import(batch).await.unwrap();
    }
    for _restart in 0..2 {
        let (mut client, _) = server.open("other").await;
        for path in ["a/0", "b/1023", "b", "b/5/x", "c/0", "c", "c/1/x"] {
            assert_eq!(reason(client.import(vec![(path.into(), vec![])]).await), RefusalReason::Conflict, "{path}");
        }
        for content in [&b"7"[..], b"new"] {
            assert_eq!(
                ask(&mut server.raw().await, &StoreMessage::Fetch { hash: hash_of(content) }).await,
                StoreAnswer::Content(content)
            );
        }
        server.stop();
        let dir = std::mem::replace(&mut server.dir, tempfile::tempdir().unwrap());
        server = TestServer::start_in(dir, None);
    }
}

#[test]
fn a_store_that_is_in_use_newer_or_damaged_is_refused() {
    let mut server = TestServer::start(None);
    let config = config_in(server.dir.path());
    let refusal = || StoreServer::start(&config, None).err().unwrap().to_string();
    assert!(refusal().contains("another server has it"));
    server.stop();
    fs::write(config.data_dir.join("store.redb"), [b'x'; 8192]).unwrap();
    assert!(refusal().contains("restore a backup"));
    fs::write(config.data_dir.join("FORMAT"), "kneepoint store 2\n").unwrap();
    assert!(refusal().contains("format 2, and this release reads up to 1; upgrade"));
    assert_eq!(fs::read(config.data_dir.join("store.redb")).unwrap(), [b'x'; 8192]);
}

/// The fixture holds two revisions, and a workspace that never heard the answer to the second.
#[tokio::test]
async fn a_store_and_a_workspace_of_format_1_open() {
    let fixtures = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/formats/store-1");
    let dir = tempfile::tempdir().unwrap();
    for (folder, fixture, name) in
        [("data", "FORMAT", "FORMAT"), ("data", "store.redb", "store.redb"), ("w", "journal", JOURNAL_NAME)]
    {
        fs::create_dir_all(dir.path().join(folder)).unwrap();
        let mut packed = flate2::read::GzDecoder::new(fs::File::open(fixtures.join(format!("{fixture}.gz"))).unwrap());
        std::io::copy(&mut packed, &mut fs::File::create(dir.path().join(folder).join(name)).unwrap()).unwrap();
    }
    let server = TestServer::start_in(dir, None);
    let (mut client, recovered) = server.open("w").await;
    assert_eq!(recovered, Some(Recovered { paths: vec!["b/second".into()], revision: Some(2) }));
    assert_eq!(listing(&mut client, 1, 0).await, [("first".into(), 1)]);
    assert_eq!(listing(&mut client, 2, 0).await, [("first".into(), 1), ("b/second".into(), 2)]);
    assert_eq!(
        ask(&mut server.raw().await, &StoreMessage::Fetch { hash: hash_of(b"one") }).await,
        StoreAnswer::Content(b"one")
    );
    assert_eq!(reason(client.add("first".into(), vec![]).await), RefusalReason::Conflict);
    assert_eq!(client.add("third".into(), vec![]).await.unwrap(), 3);
}
