//! Against MariaDB itself. One server serves every check, because making one takes seconds.

use crate::driver::built_in::BuiltIn as _;
use crate::driver::mysql::Mysql;
use crate::driver::mysql::packets::FULL_BYTES;
use crate::driver::tests::{Client, Server, Target, account, failed};
use crate::driver::{Connection as _, Effect, Failure, Settings};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

async fn sql(client: &mut Client<Mysql>, sql: &str) -> Result<Value, Failure> {
    client.call(json!({ "sql": sql })).await
}

fn target(server: &Server, settings: Settings) -> Target<Mysql> {
    Target::new(Mysql::new, server.port, Settings { database: Some("test".into()), ..settings })
}

async fn counter(client: &mut Client<Mysql>, name: &str) -> u64 {
    let query = "select cast(variable_value as unsigned) from information_schema.global_status where variable_name = ?";
    client.call(json!({ "sql": query, "params": [name] })).await.unwrap().as_u64().unwrap()
}

#[tokio::test]
async fn mariadb() {
    let server = Server::new();
    let options = "--no-defaults --datadir=$PWD/data --tmpdir=$PWD --innodb-log-file-size=8M --skip-name-resolve";
    server.run(&format!("mariadb-install-db {options} --auth-root-authentication-method=normal"));
    server.certify("own", "");
    server.start(
        &format!(
            "mariadbd {options} --port=$PORT --bind-address=127.0.0.1 --socket=$PWD/socket --max-connections=10 \
             --max-allowed-packet=40M --autocommit=0 --character-set-server=utf8mb4 --plugin-load-add=auth_ed25519 \
             --ssl-cert=$PWD/own.crt --ssl-key=$PWD/own.key"
        ),
        Signal::SIGKILL,
    );
    let admin = &mut target(&server, Settings::default()).connect_when_ready().await;
    params_are_cast_from_text_and_stay_data(admin).await;
    rows_become_json(admin).await;
    values_may_span_packets(admin).await;
    the_server_counts_what_we_count(&server, admin).await;
    a_procedure_gives_its_first_result_and_may_commit_before_it_fails(&server, admin).await;
    an_error_in_a_transaction_rolls_all_of_it_back(&server, admin).await;
    an_ended_session_is_noticed(&server, admin).await;
    a_password_logs_in_over_each_transport(&server, admin).await;
    too_many_clients_is_named(&server).await;
}

async fn params_are_cast_from_text_and_stay_data(client: &mut Client<Mysql>) {
    let table = "create table t (id bigint primary key, body text charset utf8mb4, day date, flag bool)";
    sql(client, table).await.unwrap();
    let body = "'); drop table t; -- é🙂\\ ?";
    let insert = |id| json!({ "sql": "insert into t values (?, ?, ?, ?)", "params": [id, body, "2024-02-29", true] });
    assert_eq!(client.call(insert("{{worker}}")).await.unwrap(), json!([]));
    assert_eq!(client.connection.rows(), Some(1));
    let select = json!({ "sql": "select body, day, flag from t where id = ? limit ?", "params": [7, 1] });
    assert_eq!(client.call(select).await.unwrap(), json!([{ "body": body, "day": "2024-02-29", "flag": 1 }]));
    failed(client.call(insert("seven")).await, "mysql 1366", Effect::None);
    failed(client.call(insert("7")).await, "mysql 1062", Effect::None);
    sql(client, "update t set flag = 1").await.unwrap();
    assert_eq!(client.connection.rows(), Some(1), "a row that matches counts, changed or not");

    // A float cannot tell these two apart.
    for id in ["9007199254740992", "9007199254740993"] {
        client.call(insert(id)).await.unwrap();
    }
    let exact = json!({ "sql": "select id from t where id = ?", "params": ["9007199254740993"] });
    assert_eq!(client.call(exact).await.unwrap(), 9_007_199_254_740_993_u64);

    let detail = failed(sql(client, "select ?").await, "mysql params", Effect::None);
    assert_eq!(detail, "the statement takes 1 value, and `params` has 0");
    failed(sql(client, "select 1; select 2").await, "mysql 1064", Effect::None);
    assert!(sql(client, "load data local infile 'own.key' into table t").await.is_err());
    assert!(client.is_open());
}

async fn rows_become_json(client: &mut Client<Mysql>) {
    let table = "create table kinds (a tinyint, b smallint unsigned, c mediumint, d bigint unsigned, e float, f double, \
                 g decimal(5, 2), h bit(12), i year, j datetime(3), k timestamp null, l time(6), m blob, n int, o date)";
    sql(client, table).await.unwrap();
    let insert = "insert into kinds values (-1, 65535, -8388608, 18446744073709551615, 0.1, 1.5, 1.1, 258, 2024, \
                  '2024-02-29 01:02:03.040', '2024-03-01', '-100:00:01.000002', x'ff41', null, '0000-00-00')";
    sql(client, insert).await.unwrap();
    let expected = json!([{
        "a": -1, "b": 65535, "c": -8_388_608, "d": u64::MAX, "e": 0.1, "f": 1.5, "g": "1.10", "h": 258, "i": 2024,
        "j": "2024-02-29 01:02:03.040", "k": "2024-03-01 00:00:00", "l": "-100:00:01.000002", "m": "\\xffA",
        "n": null, "o": "0000-00-00", "a_16": 8,
    }]);
    assert_eq!(sql(client, "select *, 8 a from kinds").await.unwrap(), expected);

    // The server prepares neither of these, so they go as text and the rows come as text.
    sql(client, "prepare s from 'select *, 8 a from kinds'").await.unwrap();
    assert_eq!(sql(client, "execute s").await.unwrap(), expected);
    assert_eq!(client.connection.prepared.last().unwrap().1, None);

    assert_eq!(sql(client, "select sum(a) from kinds").await.unwrap(), -1);
    assert_eq!(sql(client, "select seq from seq_1_to_5000").await.unwrap()[4999], json!({ "seq": 5000 }));
    assert_eq!(client.connection.rows(), Some(5000));
    assert_eq!(sql(client, "select 1 from kinds where false").await.unwrap(), json!([]));
}

async fn values_may_span_packets(client: &mut Client<Mysql>) {
    // The first two make a row and a command that fill a packet exactly, so that an empty one must follow.
    for length in [FULL_BYTES - 6, FULL_BYTES - 18, FULL_BYTES + 100] {
        let text = Value::from("x".repeat(length));
        assert!(client.call(json!({ "sql": "select ? a", "params": [text] })).await.unwrap() == text, "{length}");
        assert!(client.is_open() && client.connection.rows() == Some(1));
    }
}

async fn the_server_counts_what_we_count(server: &Server, admin: &mut Client<Mysql>) {
    let (inserts, aborted) = (counter(admin, "com_insert").await, counter(admin, "aborted_clients").await);
    let mut client = target(server, Settings::default()).connect().await.unwrap();
    for id in 100..150 {
        client.call(json!({ "sql": "insert into t (id) values (?)", "params": [id] })).await.unwrap();
    }
    drop(client);
    assert_eq!(counter(admin, "com_insert").await, inserts + 50);
    let committed = sql(admin, "select count(*) from t where id between 100 and 149").await.unwrap();
    assert_eq!(committed, 50, "each call commits, though this server's default is not to");
    while counter(admin, "threads_connected").await > 1 {}
    assert_eq!(counter(admin, "aborted_clients").await, aborted);
}

async fn a_procedure_gives_its_first_result_and_may_commit_before_it_fails(server: &Server, admin: &mut Client<Mysql>) {
    sql(admin, "create procedure two(n int) begin select n + 1; select 1 union select 2; end").await.unwrap();
    assert_eq!(admin.call(json!({ "sql": "call two(?)", "params": [4] })).await.unwrap(), 5);
    assert!(admin.is_open() && admin.connection.rows() == Some(1));

    let body =
        "begin insert into t (id) values (200); select 1; signal sqlstate '45000' set message_text = 'late'; end";
    sql(admin, &format!("create procedure p() {body}")).await.unwrap();
    let client = &mut target(server, Settings::default()).connect().await.unwrap();
    assert_eq!(failed(sql(client, "call p()").await, "mysql 1644", Effect::Unknown), "late");
    assert_eq!(sql(admin, "select count(*) from t where id = 200").await.unwrap(), 1);
}

async fn an_error_in_a_transaction_rolls_all_of_it_back(server: &Server, admin: &mut Client<Mysql>) {
    let mut client = target(server, Settings::default()).connect().await.unwrap();
    for statement in ["begin", "insert into t (id) values (300)", "commit", "begin", "insert into t (id) values (301)"]
    {
        sql(&mut client, statement).await.unwrap();
    }
    failed(sql(&mut client, "insert into t (id) values (7)").await, "mysql 1062", Effect::None);
    assert!(!client.is_open());
    drop(client);
    assert_eq!(sql(admin, "select id from t where id in (300, 301) for update").await.unwrap(), 300);
}

async fn an_ended_session_is_noticed(server: &Server, admin: &mut Client<Mysql>) {
    let target = target(server, Settings::default());
    let idle = &mut target.connect().await.unwrap();
    let id = sql(idle, "select connection_id()").await.unwrap();
    sql(admin, &format!("kill {id}")).await.unwrap();
    idle.sees_the_close().await;

    let busy = &mut target.connect().await.unwrap();
    failed(sql(busy, "kill connection_id()").await, "mysql 1927", Effect::Unknown);
    assert!(!busy.is_open());

    let begun = &mut target.connect().await.unwrap();
    sql(begun, "start transaction").await.unwrap();
    let id = sql(begun, "select connection_id()").await.unwrap();
    sql(admin, &format!("kill {id}")).await.unwrap();
    assert!(begun.is_open());
    assert!(sql(begun, "commit").await.is_err() && !begun.is_open());
}

async fn a_password_logs_in_over_each_transport(server: &Server, admin: &mut Client<Mysql>) {
    for host in ["127.0.0.1", "localhost"] {
        sql(admin, &format!("grant all on test.* to ann@'{host}' identified by 'pä ss'")).await.unwrap();
    }
    for (tls, socket) in [(false, None), (true, None), (false, Some(server.path("socket")))] {
        let ca = tls.then(|| server.path("own.crt"));
        let with = |settings| target(server, Settings { tls, ca: ca.clone(), socket: socket.clone(), ..settings });
        let client = &mut with(account("ann", "pä ss")).connect().await.unwrap();
        let user = if socket.is_some() { "ann@localhost" } else { "ann@127.0.0.1" };
        assert_eq!(sql(client, "select current_user()").await.unwrap(), user);
        assert_eq!(sql(client, "show status like 'ssl_cipher'").await.unwrap()[0]["Value"] != "", tls);
        failed(with(account("ann", "wrong")).connect().await, "mysql 1045", Effect::None);
    }
    sql(admin, "create user ed@'127.0.0.1' identified via ed25519 using password('p')").await.unwrap();
    let detail = failed(target(server, account("ed", "p")).connect().await, "mysql login", Effect::None);
    assert!(detail.contains("`client_ed25519`"), "{detail}");
    sql(admin, "grant all on test.* to one@'127.0.0.1' identified by 'p' with max_user_connections 1").await.unwrap();
    let limited = target(server, account("one", "p"));
    let _first = limited.connect().await.unwrap();
    failed(limited.connect().await, "too many clients", Effect::None);
    let elsewhere =
        Target::new(Mysql::new, server.port, Settings { database: Some("no".into()), ..Settings::default() });
    failed(elsewhere.connect().await, "mysql 1049", Effect::None);
}

async fn too_many_clients_is_named(server: &Server) {
    let target = target(server, Settings::default());
    let mut attempts = Vec::new();
    while attempts.len() < 12 && attempts.last().is_none_or(Result::is_ok) {
        attempts.push(target.connect().await);
    }
    assert_eq!(failed(attempts.pop().unwrap(), "too many clients", Effect::None), "Too many connections");
}
