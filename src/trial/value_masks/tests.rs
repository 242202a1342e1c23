use super::{ServerCode, ValueMasks};
use std::io::Write as _;

/// Each statement is masked as itself, or as what follows its ` => `.
#[track_caller]
fn assert_masks(code: ServerCode, statements: &[&str]) {
    let masks = ValueMasks::new(code);
    for both in statements {
        let (statement, expected) = both.split_once(" => ").unwrap_or((both, both));
        assert_eq!(masks.apply(statement), expected);
    }
}

fn source(text: &str) -> ServerCode {
    ServerCode { arguments: vec![text.into()], ..ServerCode::default() }
}

#[test]
fn a_word_is_shown_only_if_the_code_has_it_in_a_route_or_a_key() {
    let code = source(
        r#"
        """Asks for /bob and bob:7."""
        # get("/carol")
        db.execute("insert into rates values ('alice', 'dora')"); Person.create(name="dora", key="dora")
        LOG = "/home/erin/log"
        get(f"{BASE}/rates?for={row['name']}"), get(BASE + "/v1/stock/" + sku), get(`${base}/users/${a + b}/orders`)
        cache.get("product:%d" % n), cache.get(f"page_{n}"), cache.incr("visits"), get("/shop/open")
        QUEUE_NAME = "mail"
        API_KEY = "swordfish"
        user.set_password("hunter")
        "#,
    );
    let shown = ["GET /rates", "GET /v1/stock/?", "GET /users/?/orders", "GET /shop/open", "GET /api/?.json"];
    assert_masks(code.clone(), &shown);
    let keys =
        ["GET product:?", "GET :?:page_?", "INCRBY visits", "LPUSH mail", "GET sess:?", "CLIENT SETNAME", "PING"];
    assert_masks(code.clone(), &keys);
    let hidden = [
        "GET /shop/alice => GET /shop/?",
        "GET /bob/orders => GET /?/orders",
        "GET /carol => GET /?",
        "INCRBY swordfish:? => INCRBY ?:?",
        "SET hunter => SET ?",
        "GET /erin => GET /?",
        "GET dora => GET ?",
        "PUBLISH bob:? => PUBLISH ?:?",
        "EVALSHA alice_? => EVALSHA ?",
        "GET rates:? => GET ?:?",
    ];
    assert_masks(code, &hidden);
}

#[test]
fn where_the_code_fills_in_a_value_even_a_word_that_it_has_is_hidden() {
    let code =
        source(r#"seed("cart:alice:1", "/greet/alice", "/admin"); get(f"cart:{who}:{n}"); get("/greet/" + who)"#);
    assert_masks(
        code,
        &["GET cart:alice:? => GET cart:?:?", "GET /greet/alice => GET /greet/?", "GET /greet/admin => GET /greet/?"],
    );
}

#[test]
fn a_stand_ins_routes_are_names_but_for_their_placeholders() {
    let routes = vec!["/v1/payment_intents/*/confirm".into(), "/greet/{{var.alice}}".into()];
    let statements = ["POST /v1/payment_intents/?/confirm", "GET /greet/alice => GET /greet/?"];
    assert_masks(ServerCode { routes, ..ServerCode::default() }, &statements);
}

#[test]
fn data_tests_and_dependencies_are_no_code_and_a_script_may_be_anywhere() {
    let [project, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let write = |path: std::path::PathBuf, text: &str| {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        path
    };
    for file in [".env", "dump.sql", "users.json", "seed.py", "app.test.js", "tests/api.py", "node_modules/a/b.js"] {
        write(project.path().join(file), "get('/alice')");
    }
    write(project.path().join("shop/views.py"), "get('/rates')");
    write(elsewhere.path().join("lib/client.rb"), "get('/stock')");
    let script = write(elsewhere.path().join("test_server.rb"), "get('/tax')");
    let code = ServerCode {
        named_files: [script, project.path().join("users.json")].into(),
        folders: [project.path().to_owned()].into(),
        ..ServerCode::default()
    };
    assert_masks(code, &["GET /rates", "GET /stock", "GET /tax", "GET /alice => GET /?"]);
}

#[test]
fn a_program_or_a_jar_stands_in_for_its_source() {
    let strings = b"\0/ratesnot found/greet/%s/annotations/timeoutproduct:%d\0/tax\0/home/alice/go/admin/users";
    let mut packed = flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
    packed.write_all(strings).unwrap();
    let jar = [&b"PK\x03\x04"[..], &[0; 22], &[7, 0, 0, 0], b"A.class", &packed.finish().unwrap()].concat();
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in [("server", &strings[..]), ("server.jar", &jar[..])] {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        let code = ServerCode { programs: [folder.path().join(name)].into(), ..ServerCode::default() };
        assert_masks(code.clone(), &["GET /rates", "GET /tax", "GET product:?"]);
        assert_masks(code, &["GET /greet/admin => GET /greet/?", "GET /tim => GET /?", "GET /alice => GET /?"]);
    }
}
