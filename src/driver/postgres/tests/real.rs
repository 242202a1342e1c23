//! Against PostgreSQL itself. One cluster serves every check, because making one takes seconds.

use crate::driver::built_in::BuiltIn as _;
use crate::driver::postgres::Postgres;
use crate::driver::tests::{Client, Server, Target, account, failed};
use crate::driver::{Connection as _, Driver as _, Effect, Failure, Placeholders, Settings};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

const ACCESS: &str = "\
host all postgres 127.0.0.1/32 trust
host all scram 127.0.0.1/32 scram-sha-256
host all md5 127.0.0.1/32 md5
hostssl all clear 127.0.0.1/32 password
";
const NAMED_STATEMENTS: &str = "select count(*) from pg_prepared_statements";

async fn sql(client: &mut Client<Postgres>, sql: &str) -> Result<Value, Failure> {
    client.call(json!({ "sql": sql })).await
}

fn target(server: &Server, settings: Settings) -> Target<Postgres> {
    Target::new(Postgres::new, server.port, Settings { database: Some("postgres".into()), ..settings })
}

#[tokio::test]
async fn postgres() {
    let server = Server::new();
    server.run("$(pg_config --bindir)/initdb -D data -U postgres -A trust -E UTF8 --locale=C --no-sync");
    server.write("access.conf", ACCESS);
    server.certify("own", "");
    server.start(
        "$(pg_config --bindir)/postgres -D data -p $PORT -h 127.0.0.1 -k '' -F -N 12 -c hba_file=$PWD/access.conf \
         -c dynamic_shared_memory_type=mmap -l -c ssl_cert_file=$PWD/own.crt -c ssl_key_file=$PWD/own.key",
        Signal::SIGQUIT,
    );
    let admin = &mut target(&server, Settings::default()).connect_when_ready().await;
    params_are_cast_from_text_and_stay_data(admin).await;
    rows_become_json(admin).await;
    an_error_says_whether_anything_was_written(admin).await;
    each_kind_of_password_logs_in(&server, admin).await;
    an_ended_session_is_noticed(&server, admin).await;
    assert_ne!(sql(admin, NAMED_STATEMENTS).await.unwrap(), 0, "a direct connection prepares its statements");
    pgbouncer_may_give_each_transaction_another_session(&server).await;
    too_many_clients_is_named(&server).await;
}

async fn pgbouncer_may_give_each_transaction_another_session(server: &Server) {
    let pooler = Server::new();
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n",
        server.port, pooler.port
    );
    pooler.write("pgbouncer.ini", settings);
    pooler.start("pgbouncer pgbouncer.ini", Signal::SIGKILL);
    let target = target(&pooler, Settings::default());
    let (client, other) = (&mut target.connect_when_ready().await, &mut target.connect().await.unwrap());
    let call = json!({ "sql": "select pg_backend_pid() + $1", "params": ["{{worker}}"] });
    let driver = Postgres::new(&Settings::default(), &Placeholders::default(), &Default::default()).unwrap();
    let request = driver.compile(serde_json::from_value(call.clone()).unwrap(), &Placeholders::default()).unwrap();
    let session = async |client: &mut Client<Postgres>| {
        client.connection.prepare(&request).await.unwrap();
        client.connection.call(&request, &mut client.scope).await.unwrap();
        client.connection.value().unwrap().unwrap()
    };
    let first_session = session(client).await;
    // The other client takes the only session so far, and holds it.
    sql(other, "begin").await.unwrap();
    assert_eq!(other.call(call).await.unwrap(), first_session);
    assert_ne!(session(client).await, first_session);
    sql(other, "commit").await.unwrap();

    rows_become_json(client).await;
    failed(sql(client, "insert into t values (7)").await, "postgres 23505", Effect::None);
    assert_eq!(sql(client, NAMED_STATEMENTS).await.unwrap(), 0);
}

async fn params_are_cast_from_text_and_stay_data(client: &mut Client<Postgres>) {
    sql(client, "create table t (id int primary key, body text, day date, tags int[])").await.unwrap();
    let body = "'); drop table t; -- é";
    let insert =
        |id| json!({ "sql": "insert into t values ($1, $2, $3, $4)", "params": [id, body, "2024-02-29", "{1,2}"] });
    assert_eq!(client.call(insert("{{worker}}")).await.unwrap(), json!([]));
    assert_eq!(client.connection.rows(), Some(1));
    let select = json!({ "sql": "select body, day + 1 as next, tags[2] from t where id = $1", "params": [7] });
    assert_eq!(client.call(select).await.unwrap(), json!([{ "body": body, "next": "2024-03-01", "tags": 2 }]));
    failed(client.call(insert("seven")).await, "postgres 22P02", Effect::None);
    failed(client.call(insert("7")).await, "postgres 23505", Effect::None);
    let large = json!({ "sql": "select length($1)", "params": ["{{random.text 3000000}}"] });
    assert_eq!(client.call(large).await.unwrap(), 3_000_000);
    let detail = failed(sql(client, "select $1::int").await, "postgres params", Effect::None);
    assert_eq!(detail, "the statement takes 1 value, and `params` has 0");
    failed(sql(client, "select 1; select 2").await, "postgres 42601", Effect::None);
    assert!(client.is_open());
}

async fn rows_become_json(client: &mut Client<Postgres>) {
    let row = "select true a, null b, 1.5::float8 c, 1.10 d, 'NaN'::float8 e, '{\"k\": [1]}'::jsonb f, 8::int8 a";
    let expected = json!([{ "a": true, "b": null, "c": 1.5, "d": "1.10", "e": "NaN", "f": { "k": [1] }, "a_7": 8 }]);
    assert_eq!(sql(client, row).await.unwrap(), expected);
    assert_eq!(sql(client, "select generate_series(1, 5000) n").await.unwrap()[4999], json!({ "n": 5000 }));
    assert_eq!(client.connection.rows(), Some(5000));
    assert_eq!(sql(client, "/* copy */ select 1 where false").await.unwrap(), json!([]));
    assert_eq!(sql(client, "do $$ begin raise notice 'aside'; end $$").await.unwrap(), json!([]));
}

async fn an_error_says_whether_anything_was_written(client: &mut Client<Postgres>) {
    sql(client, "create table d (id int unique deferrable initially deferred)").await.unwrap();
    // The statement completes, and then its commit fails.
    failed(sql(client, "insert into d values (1), (1)").await, "postgres 23505", Effect::None);
    assert_eq!(sql(client, "select count(*) from d").await.unwrap(), 0);

    let block = "$$ begin insert into d values (null); commit; raise 'too late'; end $$";
    sql(client, &format!("create procedure p() language plpgsql as {block}")).await.unwrap();
    for statement in [&format!("DO {block}"), "-- select\n/* a /* b */ c */ call p()"] {
        assert_eq!(failed(sql(client, statement).await, "postgres P0001", Effect::Unknown), "too late");
    }
    assert_eq!(sql(client, "select count(*) from d").await.unwrap(), 2);
}

async fn each_kind_of_password_logs_in(server: &Server, admin: &mut Client<Postgres>) {
    for (user, encryption, tls) in [("scram", "scram-sha-256", false), ("md5", "md5", false), ("clear", "md5", true)] {
        sql(admin, &format!("set password_encryption = '{encryption}'")).await.unwrap();
        sql(admin, &format!("create user {user} password 'pä ss'")).await.unwrap();
        let with = |settings| target(server, Settings { tls, ca: tls.then(|| server.path("own.crt")), ..settings });
        let client = &mut with(account(user, "pä ss")).connect().await.unwrap();
        assert_eq!(sql(client, "select current_user").await.unwrap(), user);
        failed(with(account(user, "wrong")).connect().await, "postgres 28P01", Effect::None);
        let outcome = with(Settings { password: None, ..account(user, "") }).connect().await;
        assert!(failed(outcome, "postgres login", Effect::None).contains("set `connection.password`"));
    }
}

async fn an_ended_session_is_noticed(server: &Server, admin: &mut Client<Postgres>) {
    let target = target(server, Settings::default());
    let idle = &mut target.connect().await.unwrap();
    let id = sql(idle, "select pg_backend_pid()").await.unwrap();
    admin.call(json!({ "sql": "select pg_terminate_backend($1)", "params": [id] })).await.unwrap();
    idle.sees_the_close().await;

    let busy = &mut target.connect().await.unwrap();
    let last_words = sql(busy, "select pg_terminate_backend(pg_backend_pid()), pg_sleep(60)").await;
    failed(last_words, "postgres 57P01", Effect::Unknown);
    assert!(!busy.is_open());

    let begun = &mut target.connect().await.unwrap();
    sql(begun, "begin").await.unwrap();
    let id = sql(begun, "select pg_backend_pid()").await.unwrap();
    let end_and_wait = json!({ "sql": "select pg_terminate_backend($1, 100000)", "params": [id] });
    assert_eq!(admin.call(end_and_wait).await.unwrap(), true);
    assert!(begun.is_open());
    assert_eq!(sql(begun, "commit").await.unwrap_err().cause.to_string(), "postgres 57P01");
    assert!(!begun.is_open());

    let aborted = &mut target.connect().await.unwrap();
    sql(aborted, "begin").await.unwrap();
    failed(sql(aborted, "insert into t values (7)").await, "postgres 23505", Effect::None);
    assert!(!aborted.is_open());
}

async fn too_many_clients_is_named(server: &Server) {
    let target = target(server, Settings::default());
    let mut attempts = Vec::new();
    while attempts.len() < 12 && attempts.last().is_none_or(Result::is_ok) {
        attempts.push(target.connect().await);
    }
    assert!(failed(attempts.pop().unwrap(), "too many clients", Effect::None).contains("too many clients"));
}
