use super::*;
use proptest::prelude::*;
use serde_json::{Value, json};

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}

/// The target as a report keeps it, with `#` for each marker.
fn shown(target: Value) -> Value {
    let targets = json!({ "t": target });
    let hidden = Literals::of(&json!({ "targets": targets }), &[], &[]).targets(&targets);
    serde_json::from_str(&without_markers(&hidden["t"].to_string())).unwrap()
}

fn without_markers(text: &str) -> String {
    regex::Regex::new(r"\(hidden(-[0-9a-f]{4})?\)").unwrap().replace_all(text, "#").into()
}

#[test]
fn a_variable_is_hidden_by_its_name_or_its_shape() {
    let mut literals = Literals::default();
    for (name, value, expected) in [
        ("db_password", "x", "#"),
        ("PGPASSWORD", "x", "#"),
        ("SECRET_KEY_BASE", "x", "#"),
        ("stripeKey", "x", "#"),
        ("API_KEY_2", "x", "#"),
        ("pin", "1234", "#"),
        ("DBPASS", "x", "#"),
        ("api_keys", "x,y", "#"),
        ("password_hash", "$2b$12$x", "#"),
        ("repo", "https://x@git.example/a", "https://#@git.example/a"),
        ("form", "user[password]=x&user%5Bpin%5D=y&user[name]=z", "user[password]=#&user%5Bpin%5D=#&user[name]=z"),
        ("line", "mysql -uroot -px; redis-cli -a 'y z'; ls -a b", "mysql -uroot -p#; redis-cli -a '#'; ls -a b"),
        ("Authorization", "Bearer x", "Bearer #"),
        ("Cookie", "a=x; b={{captured.b}}", "a=#; b={{captured.b}}"),
        ("url", "postgres://app:p/s@s@db:5432/shop?sslmode=off", "postgres://app:#@db:5432/shop?sslmode=off"),
        ("url", "redis://:x@db", "redis://:#@db"),
        ("url", "postgres://app:12345/x@db", "postgres://app:#@db"),
        ("url", "postgres://app.shop:1/x/y@db/shop", "postgres://app.shop:#@db/shop"),
        ("url", "amqp://app:12?x@db", "amqp://app:#@db"),
        ("url", "https://ann.lee:/x@shop.test", "https://ann.lee:#@shop.test"),
        ("url", "http://app:123/x@proxy:3128", "http://app:#@proxy:3128"),
        ("line", "mysql -p12/x; curl -u ann:12/x", "mysql -p#; curl -u ann:#"),
        ("url", "http://maps.test/?key=hunter&q=1", "http://maps.test/?key=#&q=1"),
        ("session_id", "x", "#"),
        ("Proxy-Authorization", "Basic x", "Basic #"),
        ("dsn", "app:x@tcp(db)/shop", "app:#@tcp(db)/shop"),
        ("dsn", "host=db password=x user=app", "host=db password=# user=app"),
        ("dsn", "Server=db;Pwd=x;Uid=app", "Server=db;Pwd=#;Uid=app"),
        ("options", "-Xmx1g -Dspring.datasource.password=x", "-Xmx1g -Dspring.datasource.password=#"),
        ("hook", "https://hooks.test/T0/q7Lm2Xv9Rb4Tz8Kd1Wn5Yc3Hs", "https://hooks.test/T0/#"),
        ("a", "9f86d081884c7d659a2feaa0c55ad015", "#"),
        ("a", "my-secret-pw", "#"),
    ] {
        assert_eq!(without_markers(&literals.var(name, value)), expected, "{name}={value}");
    }
}

#[test]
fn everyday_settings_stay_readable() {
    let mut literals = Literals::default();
    for assignment in [
        "workers=4",
        "max_tokens=256",
        "token_ttl=3600s",
        "auth=off",
        "password_hash=bcrypt",
        "token_budget=131072",
        "token_window=131072",
        "total_keys=1000000",
        "hot_keys=1000000",
        "bypass=cache",
        "product=sk-ii-facial-treatment-essence",
        "key=settings",
        "password_hasher=argon2",
        "password_file=secrets.txt",
        "tls_key=/etc/ssl/app.key",
        "sort_key=created_at",
        "model=Meta-Llama-3.1-8B-Instruct-Q4_K_M.gguf",
        "flags=-XX:+UseG1GC -XX:MaxGCPauseMillis=200",
        "image=postgres:16-alpine",
        "commit=9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
        "bin=/tmp/build-9f86d081884c7d65/server",
        "url=http://127.0.0.1:8000/users/ann@shop.test",
        "url=http://app:8000/users/ann@shop.test",
        "url=http://localhost:3000/ann@shop.test",
        "url=http://[::1]:3000/ann@shop.test",
        "url=postgres://db:5432/shop?user=ann@corp",
        "DJANGO_SETTINGS_MODULE=shop.settings",
        "PASSWORD={{env.PASSWORD}}",
    ] {
        let (name, value) = assignment.split_once('=').unwrap();
        assert_eq!(literals.var(name, value), value);
    }
}

#[test]
fn secrets_are_found_in_commands_files_and_statements() {
    for (written, expected) in [
        ("app --password x --port 1 --token=x --no-auth up", "app --password # --port 1 --token=# --no-auth up"),
        ("redis-cli -a x ping", "redis-cli -a # ping"),
        ("mysql -px shop", "mysql -p# shop"),
        ("curl -u ann:x -H X-Api-Key:x", "curl -u ann:# -H X-Api-Key:#"),
        ("docker run -e DB_PASS=a&b initdb --auth trust", "docker run -e DB_PASS=# initdb --auth trust"),
    ] {
        assert_eq!(shown(json!({ "command": words(written) })), json!({ "command": words(expected) }));
    }
    for (written, expected) in [
        ("port 1\nrequirepass x\n", "port 1\nrequirepass #\n"),
        ("A=1\nDB_PASSWORD=a&b c\n", "A=1\nDB_PASSWORD=#\n"),
        ("db:\n  password: a b\n  user: app\n", "db:\n  password: #\n  user: app\n"),
        (r#"{"secret": "a\"b", "n": 1}"#, r##"{"secret": "#", "n": 1}"##),
        ("<password>x</password>", "<password>#</password>"),
        (
            "create user a password 'x'; create user b identified by 'x'",
            "create user a password '#'; create user b identified by '#'",
        ),
        ("exec app --token x --password \"$PASSWORD\"", "exec app --token # --password \"$PASSWORD\""),
        ("location / {\nproxy_pass http://app;\n}", "location / {\nproxy_pass http://app;\n}"),
    ] {
        let step = |text| json!({ "setup": [{ "write": "app.conf", "text": text }] });
        assert_eq!(shown(step(written)), step(expected));
    }
}

#[test]
fn a_files_secret_is_found_wherever_it_stands_under_its_name() {
    // Each `#` stands for a secret, and all else must stay.
    for expected in [
        "db:\n  password:\n    #\n  user: app\n",
        "db:\r\n  password:\r\n\r\n    '#'\r\n  user: app\r\n",
        "password: |\n  #\n  #\nuser: app\n",
        "- token: >-\n    #\n- name: app\n",
        "password: #\n  #\nuser: app\n",
        "passwords:\n- #\n- \"#\"\nusers:\n- ann\n",
        "api_keys:\n  stripe: #\n  header: X-Key\n",
        "token:\n  value: #\n  issuer: shop\n",
        "api_keys: [#, '#']\nhosts: [db]\n",
        "env:\n  - name: DB_PASSWORD\n    value: #\n  - name: MODE\n    value: fast\n",
        "{\"password\":\n\"#\", \"tokens\": [\"#\",\n\"#\"], \"users\": [\"ann\"]}",
        r##"{"secret": {"value": "#"}, "env": [{"name": "PASSWORD", "value": "#"}]}"##,
        "[db]\npassword =\n    #\n    #\nuser = app\n",
        "password = \"\"\"\n#\n\"\"\"\ntokens = [\n  \"#\",\n]\nuser = \"app\"\n",
        "<db><password>\n  #\n</password><user>app</user></db>",
        "<password type=\"text\"><![CDATA[#]]></password>",
        "<apiKeys><item>#</item><item>#</item></apiKeys><user>app</user>",
        r##"<password value="#"/><property value="#" name="db.password"/><entry key="token">#</entry><a>b</a>"##,
        "<name>db.password</name>\n<value>#</value>",
        "password:\nuser: app\n",
        "password =\n[server]\nport = 1\n",
        "auth:\n  provider: ldap\n  backends:\n    - local\nsession:\n  store: redis\n",
        "{\n  \"auth\": {\n    \"providers\": [\"ldap\"],\n    \"realm\": \"shop\"\n  },\n  \"token\": null,\n  \"n\": 1\n}\n",
        "password:\n  min_length: 12\n",
        "password:\n  {{env.PASSWORD}}\n",
        "<auth><realm>shop</realm></auth>",
    ] {
        let step = |text: &str| json!({ "setup": [{ "write": "app.conf", "text": text }] });
        // A secret for each place, so that finding one does not hide the next.
        let mut written = expected.to_owned();
        for secret in ["Zebra", "Quail", "Tapir"] {
            written = written.replacen('#', secret, 1);
        }
        assert_eq!(shown(step(&written)), step(expected));
    }
}

#[test]
fn a_constant_key_in_a_query_is_a_secret() {
    for (written, expected) in [("hunter", "#"), ("k-1234", "#"), ("42", "42"), ("item-{{seq}}", "item-{{seq}}")] {
        let in_path = |key| json!({ "seed": [{ "http": { "path": format!("/a?q=1&key={key}&sort_key=name") } }] });
        let in_table = |key| json!({ "seed": [{ "http": { "query": { "key": key, "sort_key": "name" } } }] });
        assert_eq!([shown(in_path(written)), shown(in_table(written))], [in_path(expected), in_table(expected)]);
    }
}

#[test]
fn names_and_selectors_are_no_secrets() {
    let target = json!({
        "worker_setup": [{ "http": { "path": "/token" }, "capture": { "token": "$.token" } }],
        "operations": { "password": { "http": { "path": "/orders/507f1f77bcf86cd799439011", "json": { "key": "a" } } } },
        "workloads": { "mix": { "password": 3 } },
    });
    assert_eq!(shown(target.clone()), target);
}

#[test]
fn a_value_that_fills_a_secrets_place_is_one() {
    let login = json!({ "http": { "json": { "password": "{{var.p | base64}}", "user": "{{var.u}}" } } });
    let mut literals = Literals::of(&json!({ "targets": { "t": { "seed": [login] } } }), &[], &[]);
    let command = literals.command(&words("kneepoint tune --var u=ann --var=p=x --try p=x,y -- app --pass x"));
    assert_eq!(without_markers(&command.join(" ")), "kneepoint tune --var u=ann --var=p=# --try p=#,# -- app --pass #");
}

#[test]
fn a_marker_tells_values_apart_and_never_changes() {
    let markers = ["x", "y", "x"].map(|value| Literals::default().var("password", value));
    // Saved runs are grouped by it.
    assert_eq!(markers, ["(hidden-2a1e)", "(hidden-54e5)", "(hidden-2a1e)"]);
    assert!(has_marker(&markers[0]) && !has_marker("(hidden)"));
}

#[test]
fn a_common_word_as_a_password_leaves_messages_whole() {
    let plan = json!({ "command": ["postgres"], "env": { "A_PASSWORD": "postgres", "B_PASSWORD": "test" } });
    let rare = json!({ "command": ["app", "swordfish"], "env": { "PASSWORD": "swordfish" } });
    assert_eq!(shown(rare), json!({ "command": ["app", "#"], "env": { "PASSWORD": "#" } }));
    let literals = Literals::of(&plan, &[], &[]);
    let hidden = literals.secrets().hide("postgres: the latest login, with test, failed; password=postgres");
    assert_eq!(without_markers(&hidden), "postgres: the latest login, with #, failed; password=#");
}

#[test]
fn a_servers_own_secrets_are_hidden_and_its_prose_is_not() {
    let secrets = Secrets::default();
    for (said, expected) in [
        (r#"{"access_token":"abcdefgh12","id":7}"#, r##"{"access_token":"#","id":7}"##),
        (r#"{"body":"{\"password\":\"x\"}"}"#, r##"{"body":"{\"password\":\"#\"}"}"##),
        (
            "GET /?api_key=abcdefgh12&a=1\nCookie: sid=abcdefgh12; lang=en",
            "GET /?api_key=#&a=1\nCookie: sid=#; lang=en",
        ),
        ("cannot reach mysql://app:x@db/shop", "cannot reach mysql://app:#@db/shop"),
        ("name=\"password\"\r\n\r\nx\r\n--", "name=\"password\"\r\n\r\n#\r\n--"),
    ] {
        assert_eq!(without_markers(&secrets.hide(said)), expected);
    }
    for prose in [
        "FATAL: password authentication failed for user \"app\"",
        r#"{"password":["This field is required."],"token":"has run out","next_token":"abcdefgh12"}"#,
        "InvalidToken: Signature has expired",
        "Basic authentication needs --password or a token: missing",
        "auth::token::verify (token.rs:12)",
    ] {
        assert_eq!(secrets.hide(prose), prose);
    }
}

#[test]
fn an_earlier_report_loses_its_secrets_once() {
    let config = json!({
        "vars": { "p": "x", "workers": "4" },
        "targets": { "t": { "env": { "PASSWORD": "{{var.p}}", "TOKEN": "Zebra-7" } } },
        "command": ["kneepoint", "ab", "--base", "p=x"],
    });
    let report =
        json!({ "label": "p=x", "error": "it said Zebra-7", "kind": "comparison", "report": { "config": config } });
    let hidden = hide_in_report(&format!("{report:#}")).into_owned();
    let expected = report.to_string().replace("p=x", "p=#").replace("\"x\"", "\"#\"").replace("Zebra-7", "#");
    assert_eq!(without_markers(&serde_json::from_str::<Value>(&hidden).unwrap().to_string()), expected);
    assert_eq!(hide_in_report(&hidden), hidden);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_can_be_scanned(text in r#"(password|token|Cookie|key|-|[ =:,;"'\\\n<>/@é|\[\]{}]|\{\{|\}\}|\(hidden-|\)|a1B2){0,24}"#) {
        for origin in [scan::TextOrigin::Setting, scan::TextOrigin::Request, scan::TextOrigin::Output] {
            let found = scan::secrets_in(names::NameKind::Other, &text, origin);
            prop_assert!(found.iter().all(|range| text.get(range.clone()).is_some_and(|secret| !secret.is_empty())));
            prop_assert!(found.windows(2).all(|pair| pair[0].end <= pair[1].start));
        }
    }
}
