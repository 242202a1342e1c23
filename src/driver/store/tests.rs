use super::*;
use crate::driver::Effect;
use crate::store::tests::TestServer;

pub(crate) async fn connect(store: &Store, server: &TestServer, worker: u32, measured: bool) -> StoreConnection {
    let (address, scratch_dir) = (server.address, server.dir.path().join(format!("workers/{worker}")));
    let endpoint = Endpoint { address, host: "127.0.0.1".into(), settings: Default::default(), scratch_dir, measured };
    store.connect(&endpoint).await.unwrap()
}

fn compile(call: &str) -> Result<StoreRequest, String> {
    Store::default().compile(toml::from_str(call).unwrap(), &Placeholders::default())
}

pub(crate) async fn call(connection: &mut StoreConnection, call: &str) -> Result<Value, Failure> {
    connection.call(&compile(call).unwrap(), &mut Scope::blank()).await?;
    Ok(connection.value().unwrap().unwrap())
}

#[tokio::test]
async fn seeding_goes_in_batches_of_distinct_files() {
    let server = TestServer::start(None);
    let connection = &mut connect(&Store::default(), &server, 0, false).await;
    assert_eq!(call(connection, "seed = 1026\ncontent = '{{random.text 16}}'").await.unwrap(), 2);
    let page = call(connection, "page = 4\nrevision = 2").await.unwrap();
    assert_eq!((connection.rows(), &page[1]["path"], &page[1]["size"]), (Some(2), &json!("seed/1025"), &json!(16)));
    assert_ne!(page[0]["sha256"], page[1]["sha256"]);
    assert_eq!(call(connection, "head = true").await.unwrap(), 2);
}

#[tokio::test]
async fn a_refusal_has_no_effect_and_a_lost_connection_an_unknown_one() {
    let mut server = TestServer::start(None);
    let store = Store::default();
    let (first, second) = (&mut connect(&store, &server, 0, true).await, &mut connect(&store, &server, 1, true).await);
    assert_eq!(call(first, "add = 'a'\ncontent = 'x'").await.unwrap(), 1);
    let conflict = call(second, "add = 'a'\ncontent = 'x'").await.unwrap_err();
    assert_eq!((&*conflict.cause.to_string(), conflict.effect, second.is_open()), ("conflict", Effect::None, true));
    assert_eq!(call(second, "page = 'last'").await.unwrap_err().cause.to_string(), "bad value");
    server.stop();
    assert_eq!(call(first, "add = 'b'\ncontent = 'x'").await.unwrap_err().effect, Effect::Unknown);
    assert!(!first.is_open());
}

#[tokio::test]
async fn many_connections_submit_at_once() {
    let server = std::sync::Arc::new(TestServer::start(None));
    let submit = |worker| {
        let server = server.clone();
        async move {
            let connection = &mut connect(&Store::default(), &server, worker, true).await;
            call(connection, &format!("add = 'f{worker}'\ncontent = 'x'")).await.unwrap().as_u64().unwrap()
        }
    };
    let mut revisions = (0..128).map(submit).collect::<tokio::task::JoinSet<_>>().join_all().await;
    revisions.sort_unstable();
    assert_eq!(revisions, Vec::from_iter(1..=128));
}

#[test]
fn a_call_is_exactly_one_thing() {
    for call in ["", "head = true\npage = 1", "add = 'a'", "revision = 1", "seed = 0\ncontent = 'x'"] {
        assert!(compile(call).is_err(), "{call}");
    }
}
