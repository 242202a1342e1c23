use crate::relay::ServiceProtocol::{Mysql, Postgres};
use crate::relay::shape::{SqlShaper, SqlSyntax, push_key_pattern, push_route, with_literals};
use crate::relay::shape_of;

#[test]
fn postgres_shapes_hold_no_value() {
    for (sql, shape) in [
        ("SELECT \"t\".\"a1\"\n  FROM t2 WHERE id = $1 LIMIT 21;", "SELECT \"t\".\"a1\" FROM t2 WHERE id = ? LIMIT ?"),
        (r"SELECT 'it''s', 'a\', E'b\'c', $x$ $$ $x$, $$d$$, U&'e', x'1f'", "SELECT ?, ?, ?, ?, ?, ?, ?"),
        ("SELECT -1, a - 2, a -3, (a)-4, 1.5e-3, .5 WHERE b =  -5", "SELECT ?, a - ?, a -?, (a)-?, ?, ? WHERE b = ?"),
        ("/* a /* b */ c */ SELECT 1 -- it's\n + 2 /*id='7'*/", "SELECT ? + ?"),
        ("SET a = true WHERE b IS NOT NULL AND c = NULL", "SET a = ? WHERE b IS NOT NULL AND c = ?"),
        ("WHERE a IN (1, 2,3) OR b in ( $1::int, $2::int )", "WHERE a IN (?) OR b in (?::int)"),
        ("WHERE (a, b) IN ((1, 2), (3, 4)) OR c = ANY(ARRAY[1,2])", "WHERE (a, b) IN ((?, ?)) OR c = ANY(ARRAY[?])"),
        ("WHERE a IN (SELECT b, c FROM t) OR a IN ()", "WHERE a IN (SELECT b, c FROM t) OR a IN ()"),
        ("INSERT INTO t VALUES (1, now()), (DEFAULT, ')') RETURNING a", "INSERT INTO t VALUES (?, now()) RETURNING a"),
        ("UPDATE t SET a = 1; UPDATE t SET a = 2;;END", "UPDATE t SET a = ?; END"),
        ("SAVEPOINT \"s1402_x1\"", "SAVEPOINT ?"),
        ("ROLLBACK TO SAVEPOINT active_record_1", "ROLLBACK TO SAVEPOINT ?"),
        ("DECLARE \"_django_curs_14\" CURSOR FOR SELECT a FROM t1", "DECLARE ? CURSOR FOR SELECT a FROM t1"),
        ("DEALLOCATE _pg3_0", "DEALLOCATE ?"),
        ("SET app.person TO alice", "SET app.person TO ?"),
        (
            "SET ROLE alice; SET search_path = public, alice; LISTEN alice",
            "SET ROLE ?; SET search_path = ?, ?; LISTEN ?",
        ),
        ("-- ping", "(empty query)"),
        ("SELECT a WHERE b = 'cut sho", "SELECT a WHERE b = ?"),
        ("SELECT a WHERE b IN (1, 2,", "SELECT a WHERE b IN (? …"),
        ("INSERT INTO t VALUES (1), (2), (3", "INSERT INTO t VALUES (?)"),
    ] {
        assert_eq!(shape_of(Postgres, sql), shape);
    }
}

#[test]
fn mysql_shapes_hold_no_value() {
    for (sql, shape) in [
        (r#"SELECT `a``1`, "b\"c", 'd\'e', _binary'f', 0xff, ? # it's"#, "SELECT `a``1`, ?, ?, ?, ?, ?"),
        (r#"SELECT "a" FROM "t" WHERE "b" = 'c'"#, r#"SELECT "a" FROM "t" WHERE "b" = ?"#),
        (r#"SELECT t."a" FROM t"#, r#"SELECT t."a" FROM t"#),
        (r#"SELECT TRIM("a" FROM "b") FROM t WHERE c = "d""#, "SELECT TRIM(? FROM ?) FROM t WHERE c = ?"),
        (r#"PREPARE s FROM "SELECT 'a'""#, "PREPARE s FROM ?"),
        ("SELECT 1--2 /* a /* b */ FROM t", "SELECT ?-? FROM t"),
        (
            "INSERT t VALUES (1),(2) ON DUPLICATE KEY UPDATE a=VALUES(a), b=3",
            "INSERT t VALUES (?) ON DUPLICATE KEY UPDATE a=VALUES(a), b=?",
        ),
    ] {
        assert_eq!(shape_of(Mysql, sql), shape);
    }
}

#[test]
fn a_shape_has_a_bounded_length() {
    for sql in ["(".repeat(100_000), "a".repeat(100_000), "a IN (b, ".repeat(10_000)] {
        assert!(shape_of(Postgres, &sql).len() < 17_000);
    }
    assert_eq!(shape_of(Postgres, &format!("a IN ({}1) OR b", "1, ".repeat(50_000))), "a IN (?) OR b");
}

#[test]
fn the_hash_tells_values_apart_but_not_comments() {
    let hash = |sql: &str| SqlShaper::default().shape(sql.as_bytes(), SqlSyntax::POSTGRES).literals_hash;
    assert_eq!(hash("SELECT 1 /* trace 1 */"), hash("SELECT 1 /* trace 2 */"));
    for [a, b] in [["SELECT 1", "SELECT -1"], ["a IN (1, 23)", "a IN (12, 3)"], ["VALUES (1), (2)", "VALUES (1), (3)"]]
    {
        assert_ne!(hash(a), hash(b));
    }
}

#[test]
fn an_example_is_one_statement_that_explain_does_not_run() {
    let example = |sql: &str, dialect| with_literals(sql.as_bytes(), dialect, &["'a'".into(), "2".into()]);
    let written = example("(SELECT $2, '$1' /* $1 */ WHERE a=$1::text); -- end", SqlSyntax::POSTGRES);
    assert_eq!(written.unwrap(), "(SELECT 2, '$1'   WHERE a='a'::text)");
    let written = example("DELETE FROM t WHERE x?OR? /*! ; DROP TABLE t */", SqlSyntax::MYSQL);
    assert_eq!(written.unwrap(), "DELETE FROM t WHERE x 'a' OR 2");
    let written = example(r#"SELECT "a`" FROM "t" WHERE "b" = ?"#, SqlSyntax::MYSQL);
    assert_eq!(written.unwrap(), "SELECT `a``` FROM `t` WHERE `b` = 'a'");
    for sql in ["SELECT 1; DELETE FROM t", "ANALYZE DELETE FROM t", "(ANALYZE) SELECT 1", "SELECT $3", "INSERT t"] {
        assert_eq!(example(sql, SqlSyntax::POSTGRES), None, "{sql}");
    }
    assert_eq!(example("SELECT 1", SqlSyntax { backslash_escapes: true, ..SqlSyntax::POSTGRES }), None);
}

#[test]
fn keys_lose_what_may_be_a_value() {
    for (key, expected) in [
        ("visits", "visits"),
        ("user:42:cart", "user:?:cart"),
        ("user:alice:7", "user:?:?"),
        ("greeting:alice", "greeting:?"),
        ("shop:product:7", "shop:product:?"),
        (":1:product_42", ":?:product_?"),
        ("sess:Xk3-aB9_zz", "sess:?"),
        ("alice@example.com", "?"),
        ("views/deadbeef/qzxkvbwtrp", "views/?/?"),
    ] {
        let mut pattern = String::new();
        push_key_pattern(key.as_bytes(), &mut pattern);
        assert_eq!(pattern, expected);
    }
}

#[test]
fn routes_lose_what_may_be_a_value() {
    for (target, expected) in [
        ("/", "/"),
        ("/api/v2/rates?key=secret", "/api/v2/rates"),
        ("/users/alice/orders/7.json", "/users/?/orders/?.json"),
        ("/repos/alice/diary/issues/", "/repos/?/?/issues/"),
        ("/payments/v1/payment_intents/pi_3Mtw/confirm", "/payments/v1/payment_intents/?/confirm"),
        ("/rate/EUR", "/rate/?"),
        ("/hook/aGVsbG8/550e8400-e29b-41d4-a716-446655440000/a%40b.c", "/hook/?/?/?"),
        ("http://me:secret@host/sendMessage;id=1", "/?"),
        ("/_search/getUser", "/_search/getUser"),
        ("host:443", "?"),
    ] {
        let mut route = String::new();
        push_route(target, &mut route);
        assert_eq!(route, expected);
    }
}
