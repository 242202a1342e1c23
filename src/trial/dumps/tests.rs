use super::*;
use proptest::prelude::*;

fn adapted_for(server: SqlServer, picks_by_name: bool, dump: &str) -> Result<(String, Vec<String>), String> {
    let (mut output, earlier) = (Vec::new(), &IndexSet::new());
    let to = TargetDatabase { server, database: "mine", picks_by_name, is_empty: true, earlier };
    let databases = adapt_sql(dump.as_bytes(), &mut output, to).map_err(|error| error.to_string())?;
    Ok((String::from_utf8(output).unwrap(), databases.into_iter().collect()))
}

#[track_caller]
fn adapted(server: SqlServer, dump: &str) -> String {
    let (output, _) = adapted_for(server, false, dump).unwrap();
    assert_eq!(output.matches('\n').count(), dump.matches('\n').count(), "{output}");
    output
}

#[test]
fn what_only_looks_like_a_command_is_data() {
    let postgres = "create table t (owner text); -- \\connect other\n\
        insert into t values ('a;\n\\connect b\ncreate database c; it''s'), (E'\\';\\! x'), ('\\');\n\
        create function f() returns int as $a$ begin; \\c x $$; drop role r; $a$; /* /* ; */ \\! */\n\
        alter table t rename owner to keeper;\n\
        COPY t (owner) FROM stdin;\r\n\\connect x\r\ndrop database y; '\r\n\\.\r\nselect $1, a$b$ from t";
    assert_eq!(adapted(SqlServer::Postgres, postgres), postgres);
    let mysql = "insert into t values ('a\\';\nuse b;', \"it's\"); # it's\nselect 1--1, `a``;use c`;\n\
        DELIMITER $$\ncreate procedure p() begin select 1; grant all on x to y; end$$\ndelimiter ;\nselect 2;";
    assert_eq!(adapted(SqlServer::MariaDb, mysql), mysql);
}

#[test]
fn a_dump_of_postgres_stays_on_the_private_server() {
    let dump = "\\restrict key\nDROP TABLE t;\nCREATE DATABASE shop;\nALTER DATABASE shop SET search_path TO a;\n\
        \\connect shop ann db.invalid 5432\nCREATE TABLE t ();\nALTER TABLE t OWNER TO ann;\n\
        ALTER ROLE kneepoint PASSWORD 'x';\nCREATE SUBSCRIPTION s CONNECTION 'host=db.invalid' PUBLICATION p;\n\
        CREATE USER MAPPING FOR ann SERVER far;\nCREATE EXTENSION IF NOT EXISTS dblink;\nDROP TABLE t;\n";
    let output = adapted(SqlServer::Postgres, dump);
    let kept: Vec<&str> = output.lines().filter(|line| !line.is_empty()).collect();
    assert_eq!(
        kept,
        ["ALTER DATABASE \"mine\" SET search_path TO a;", "\\connect", "CREATE TABLE t ();", "DROP TABLE t;"]
    );

    for (statement, cause) in [
        ("\\! psql -h db.invalid", "psql's command `\\!`"),
        ("-- comment\r\\! true", "psql's command `\\!`"),
        ("copy t from stdin; \\connect a b db.invalid", "goes on after its COPY"),
        ("\\i other.sql", "psql's command `\\i`"),
        ("\\set a `hostname`", "psql's command `\\set`"),
        ("select 'x' \\gexec", "psql's command `\\gexec`"),
        ("copy t from program 'true';", "would let the database run a program"),
        ("create server s foreign data wrapper mysql_fdw;", "would let the database run a program"),
        ("do $$ begin create extension dblink; end $$;", "would let the database run a program"),
    ] {
        let error = adapted_for(SqlServer::Postgres, false, &format!("select 1;\n\n{statement}\n")).unwrap_err();
        assert!(error.starts_with("line 3 ") && error.contains(cause), "{error}");
    }
}

#[test]
fn roles_that_rights_go_to_are_made() {
    let output = adapted(SqlServer::Postgres, "GRANT SELECT ON t TO PUBLIC, \"Web\", anon WITH GRANT OPTION;");
    assert_eq!(output.matches("create role").count(), 2, "{output}");
    assert!(output.contains("create role \"Web\";") && output.contains("create role anon;"), "{output}");
}

#[test]
fn a_dump_of_mysql_stays_on_the_private_server() {
    let dump = "/*M!999999\\- enable the sandbox mode */ \nCHANGE MASTER TO MASTER_HOST='db.invalid';\nSTART SLAVE;\n\
        SET @@GLOBAL.GTID_PURGED=/*!80000 '+'*/ 'a:1';\nCREATE DATABASE /*!32312 IF NOT EXISTS*/ `shop`;\nuse shop\n\
        CREATE TABLE `shop`.`shop` (id int) COLLATE=utf8mb4_0900_ai_ci;\n\
        /*!50001 CREATE */ /*!50013 DEFINER=`ann`@`%` */ /*!50001 VIEW v AS select shop.id from shop.shop */;\n\
        USE `mysql`;\nINSERT INTO user VALUES (1);\n";
    let output = adapted(SqlServer::MariaDb, dump);
    let kept: Vec<&str> = output.lines().filter(|line| !line.is_empty()).collect();
    let view = "/*!50001 CREATE */ /*!50013  */ /*!50001 VIEW v AS select shop.id from `mine`.shop */;";
    assert_eq!(kept, ["CREATE TABLE `mine`.`shop` (id int) COLLATE=utf8mb4_unicode_520_ci;", view]);
    let error = adapted_for(SqlServer::Mysql, false, "create table t (a int)\nENGINE=FEDERATED;").unwrap_err();
    assert!(error.starts_with("line 2 keeps a table on another server"), "{error}");
}

#[test]
fn one_of_several_databases_is_picked_by_its_name() {
    let postgres = "\\connect template1\n\\connect other\nCREATE TABLE a ();\nCOPY a FROM stdin;\n1\n\\.\n\
        \\connect -reuse-previous=on \"dbname='mine'\"\nCREATE TABLE b ();\n";
    let mysql = "USE other;\nCREATE TABLE a ();\nUSE `mine`;\nCREATE TABLE b ();\nUSE mysql;\nCREATE TABLE a ();";
    for (server, dump) in [(SqlServer::Postgres, postgres), (SqlServer::Mysql, mysql)] {
        assert_eq!(adapted_for(server, false, dump).unwrap().1, ["other", "mine"]);
        let (output, _) = adapted_for(server, true, dump).unwrap();
        assert_eq!(output.replace("\\connect", "").trim(), "CREATE TABLE b ();");
    }
}

#[test]
fn a_dump_that_was_cut_off_is_refused() {
    for (dump, cause) in [
        ("select 1;\nCOPY t FROM stdin;\n1\n2", "rows that began on line 2"),
        ("COPY t FROM stdin;\n1\n\\.\n\ninsert into t values ('a\nb", "quoted text that began on line 5"),
    ] {
        let error = adapted_for(SqlServer::Postgres, false, dump).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn typed_redis_commands_lose_their_comments() {
    let mut output = Vec::new();
    adapt_redis_commands(&b"# keys\r\nSET a \"b # c\"\r\n\n  SET d e"[..], &mut output).unwrap();
    assert_eq!(output, b"SET a \"b # c\"\r\nSET d e\r\n");
}

proptest! {
    #![proptest_config(crate::seeded_cases(500))]

    #[test]
    fn any_text_is_adapted_or_refused(words in prop::collection::vec(prop::sample::select(&[
        "'", "\"", "`", "\\", "$$", "$", ";", "\n", " ", "/*", "/*!", "*/", "--", ",", ".", "@", "é", "e", "use ", "x",
        "delimiter ", "create ", "alter ", "database ", "role ", "grant on ", "to ", "definer=", "copy from stdin", "\\.",
        "\\c ", "set sql_mode", "schema public",
    ][..]), 0..14)) {
        for server in [SqlServer::Postgres, SqlServer::Mysql] {
            if let Err(error) = adapted_for(server, false, &words.concat()) {
                prop_assert!(error.contains("line "), "{}", error);
            }
        }
    }
}
