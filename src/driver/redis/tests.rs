use super::*;
use crate::driver::tests::{Dialogue, Server, Step, Target, account, failed};
use nix::sys::signal::Signal;
use serde_json::json;

fn redis(options: &str) -> Server {
    let server = Server::new();
    server.start(&format!("redis-server --bind 127.0.0.1 --port $PORT --save '' {options}"), Signal::SIGKILL);
    server
}

fn target(server: &Server, settings: Settings) -> Target<Redis> {
    Target::new(Redis::new, server.port, settings)
}

fn scripted() -> Dialogue<Redis> {
    let opening = vec![Step::Await(b"key\r\n")];
    Dialogue { constructor: Redis::new, settings: Settings::default(), opening, call: json!(["INCR", "key"]) }
}

#[tokio::test]
async fn values_stay_data_and_the_server_counts_what_we_count() {
    let server = redis("");
    let mut client = target(&server, Settings::default()).connect().await.unwrap();
    assert_eq!(client.call(json!(["SET", "k{{worker}}", "a\r\nFLUSHALL\r\né"])).await.unwrap(), "OK");
    assert_eq!(client.call(json!(["MGET", "k7", "none"])).await.unwrap(), json!(["a\r\nFLUSHALL\r\né", null]));
    assert_eq!(client.call(json!(["APPEND", "large", "{{random.text 3000000}}"])).await.unwrap(), 3_000_000);
    assert_eq!(client.call(json!(["GET", "large"])).await.unwrap().as_str().unwrap().len(), 3_000_000);
    for count in 1..=50 {
        assert_eq!(client.call(json!(["INCRBY", "n", 1])).await.unwrap(), count);
    }
    let statistics = client.call(json!(["INFO", "stats"])).await.unwrap();
    assert!(statistics.as_str().unwrap().contains("total_commands_processed:54\r\n"), "{statistics}");
}

#[tokio::test]
async fn a_password_or_an_acl_user_logs_in() {
    let server = redis("--requirepass 'se cret' --user reader on '>other' '~*' +get +select");
    let password = Settings { username: None, database: Some("3".into()), ..account("", "se cret") };
    let mut admin = target(&server, password).connect().await.unwrap();
    admin.call(json!(["SET", "k", "in three"])).await.unwrap();
    for (database, value) in [("3", json!("in three")), ("0", Value::Null)] {
        let settings = Settings { database: Some(database.into()), ..account("reader", "other") };
        let mut reader = target(&server, settings).connect().await.unwrap();
        failed(reader.call(json!(["DEL", "k"])).await, "redis NOPERM", Effect::None);
        assert!(reader.is_open());
        assert_eq!(reader.call(json!(["GET", "k"])).await.unwrap(), value);
    }
    failed(target(&server, account("reader", "wrong")).connect().await, "redis WRONGPASS", Effect::None);
    let mut anonymous = target(&server, Settings::default()).connect().await.unwrap();
    failed(anonymous.call(json!(["GET", "k"])).await, "redis NOAUTH", Effect::None);
}

#[tokio::test]
async fn tls_carries_commands() {
    let server = Server::new();
    let ca = Some(server.certify("own", ""));
    let options = "--tls-cert-file own.crt --tls-key-file own.key --tls-auth-clients no --save ''";
    server.start(&format!("redis-server --bind 127.0.0.1 --port 0 --tls-port $PORT {options}"), Signal::SIGKILL);
    let mut client = target(&server, Settings { tls: true, ca, ..Settings::default() }).connect().await.unwrap();
    assert_eq!(client.call(json!(["PING"])).await.unwrap(), "PONG");
}

#[tokio::test]
async fn a_full_server_is_named_and_a_close_is_noticed() {
    let server = redis("--maxclients 1");
    let target = target(&server, Settings::default());
    let mut admitted = target.connect().await.unwrap();
    admitted.call(json!(["PING"])).await.unwrap();
    let mut extra = target.connect().await.unwrap();
    // By the second of these replies the server has turned the other client away.
    for _ in 0..2 {
        admitted.call(json!(["PING"])).await.unwrap();
    }
    assert!(extra.is_open());
    failed(extra.call(json!(["INCR", "n"])).await, "too many clients", Effect::None);
    assert!(!extra.is_open());
    server.kill();
    admitted.sees_the_close().await;
    failed(target.connect().await, "refused", Effect::None);
}

#[tokio::test]
async fn a_script_that_fails_may_have_written() {
    let server = redis("");
    let mut client = target(&server, Settings::default()).connect().await.unwrap();
    let endings = [("error('x')", "redis ERR"), ("return redis.error_reply('SOLDOUT sorry')", "redis SOLDOUT")];
    for (ending, cause) in endings {
        failed(
            client.call(json!(["eval", format!("redis.call('incr', 'n') {ending}"), 0])).await,
            cause,
            Effect::Unknown,
        );
    }
    failed(client.call(json!(["EVALSHA", "0".repeat(40), 0])).await, "redis NOSCRIPT", Effect::None);
    failed(client.call(json!(["LPUSH", "n", "x"])).await, "redis WRONGTYPE", Effect::None);
    assert_eq!(client.call(json!(["GET", "n"])).await.unwrap(), "2");
}

#[tokio::test]
async fn a_transaction_fails_if_a_command_of_it_does_or_it_is_dropped() {
    let server = redis("");
    let mut client = target(&server, Settings::default()).connect().await.unwrap();
    let mut transaction = async |commands: &str| {
        for command in commands.split(", ") {
            client.call(command.split(' ').collect()).await.unwrap();
        }
        client.call(json!(["exec"])).await
    };
    assert_eq!(transaction("MULTI, INCR n, ECHO -1").await.unwrap(), json!([1, "-1"]));
    failed(transaction("MULTI, INCR n, LPUSH n x").await, "redis WRONGTYPE", Effect::Unknown);
    failed(transaction("WATCH n, INCR n, MULTI, INCR n").await, "redis aborted", Effect::None);
}

#[tokio::test]
async fn faults_are_named() {
    scripted().needs_the_whole_reply(b"*3\r\n$2\r\n\r\n\r\n*1\r\n:-5\r\n$-1\r\n", json!(["\r\n", [-5], null])).await;
    let string = format!("$65536\r\n{}\r\n", "x".repeat(65_536));
    scripted().gives_up_on_garbage_and_an_endless_reply([b"*9999999\r\n".into(), string.into()]).await;
    failed(scripted().outcome(&[Step::Send(b":1\r\n:2\r\n".into())]).await, "protocol error", Effect::Unknown);
    failed(scripted().outcome(&[Step::Send(b"-IOERR timeout\r\n".into())]).await, "redis IOERR", Effect::Unknown);
}

#[test]
fn what_cannot_be_measured_is_refused() {
    let target = Target::new(Redis::new, 0, Settings { single_use: true, ..Settings::default() });
    for (call, words) in [
        (json!([]), "a list of its name"),
        (json!(["GET key"]), "a list of its name"),
        (json!(["multi"]), "remove `connection.reuse = false`"),
        (json!(["subscribe", "news"]), "after SUBSCRIBE"),
        (json!(["client", "reply", "off"]), "after CLIENT REPLY"),
    ] {
        assert!(target.refusal(call).contains(words), "{words}");
    }
    for (settings, words) in [
        (Settings { database: Some("main".into()), ..Settings::default() }, "a number"),
        (Settings { ca: Some("a.crt".into()), ..Settings::default() }, "add `tls = true`"),
        (Settings { password: None, ..account("reader", "") }, "add `connection.password`"),
    ] {
        assert!(
            Redis::new(&settings, &Placeholders::default(), &Default::default()).err().unwrap().contains(words),
            "{words}"
        );
    }
}
