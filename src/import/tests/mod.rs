//! Inputs whose plans are known in advance.

mod curl;
mod har;
mod log;
mod openapi;
mod postman;
mod writes;

use super::*;
use crate::{Plan, Runner};
use serde_json::json;

struct Outcome {
    text: String,
    /// The target's table.
    app: Value,
    omissions: String,
    data: Vec<String>,
}

#[track_caller]
fn imported(input: impl AsRef<[u8]>) -> Outcome {
    imported_with(input.as_ref(), None)
}

/// Also proves that a dry run accepts the plan.
#[track_caller]
fn imported_with(input: &[u8], environment: Option<&Environment>) -> Outcome {
    let (mut draft, folder) = (read("input", input, environment).unwrap(), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("cat.png"), "cat").unwrap();
    let compile = |text: &str| Runner::new().admit_preflight(&Plan::parse(text, folder.path())?).map(drop);
    draft.make_acceptable("input", &compile).unwrap();
    let mut files =
        draft.files(&PlanDestination { plan: folder.path().join("plan.toml"), ..PlanDestination::default() });
    for (path, text) in &files {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let text = files.remove(0).1;
    let filled = draft
        .variables()
        .iter()
        .rev()
        .fold(text.clone(), |text, name| text.replace(&format!("{{{{env.{name}"), "{{port"));
    let mut plan = Plan::parse(&filled, folder.path()).expect(&text);
    plan.overrides.allow_debug = true;
    Runner::new().schedule(&plan).expect(&text);
    let app = toml::from_str::<Value>(&text).unwrap()["targets"]["app"].take();
    Outcome {
        text,
        app,
        omissions: draft.omissions().join("\n"),
        data: files.into_iter().map(|(_, rows)| rows).collect(),
    }
}

fn refusal(input: impl Read) -> String {
    read("input", input, None).unwrap_err().to_string()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

#[test]
fn what_cannot_be_imported_is_refused_with_its_remedy() {
    let aliases: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for (input, message) in [
        (b"\n".to_vec(), "is empty"),
        (b"hello".to_vec(), "no kind that can be imported"),
        (b"\x1f\x8b\x08".to_vec(), "zcat"),
        (b"\xff\xfec\0u\0r\0l\0".to_vec(), "not UTF-8"),
        (br#"{"openapi": "3.0.0", "#.to_vec(), "cannot be read as JSON"),
        (b"swagger: '1.2'".to_vec(), "version 2.0"),
        (br#"{"order": [], "requests": []}"#.to_vec(), "export it again as version 2.1"),
        (b"{\"a\": 1}\n{\"a\": 2}".to_vec(), "is in JSON lines, and none is a request"),
        (b"[{}]".to_vec(), "is a JSON list"),
        (b"// An API.\n{\n}".to_vec(), "other text before its JSON"),
        (
            b"openapi: 3.0.0\npaths: { /a: { get: { parameters: [{ name: b, in: url, required: true }] } } }".to_vec(),
            "`b` needs",
        ),
        (br#"{"values": []}"#.to_vec(), "is a Postman environment"),
        (b"openapi: 3.0.0\npaths: {}\npaths: {}".to_vec(), "line 3 has the key `paths` a second time"),
        (b"openapi: 3.0.0\n---\na: 1".to_vec(), "a second document"),
        (b"openapi: 3.0.0\na: &a [*a]".to_vec(), "within its own anchor"),
        (b"openapi: 3.0.0\na: [".to_vec(), "cannot be read as YAML: line"),
        (br#"{"log": {"entries": []}}"#.to_vec(), "no request"),
        (b"curl 'http://localhost/".to_vec(), "never closed"),
        (format!("{{\"openapi\": {}", "[".repeat(100_000)).into(), "limit of 127 levels"),
        (format!("openapi: 3.0.0\nx: {}", "[".repeat(100_000)).into(), "limit of 127 levels"),
        (format!("openapi: 3.0.0\na0: &a0 1\n{aliases}").into(), "limit of 2,000,000 values"),
    ] {
        assert_has(&refusal(&input[..]), &[message]);
    }
    assert_has(&refusal(std::io::repeat(b' ')), &["limit of 128 MiB"]);
}

#[test]
fn each_limit_is_where_it_is_said_to_be() {
    let nested = |levels: usize| format!("{}{}", "[".repeat(levels), "]".repeat(levels));
    for parse in [document::parse_json, yaml::parse] {
        assert!(parse(&nested(127)).is_ok());
        assert_has(&parse(&nested(128)).unwrap_err(), &["127 levels"]);
    }
    // The list is a value too, and what stands in a string is none.
    let list = |items: usize| format!(r#"["\",[",[],{}{{"a":0}}]"#, "0,".repeat(items - 4));
    assert!(document::parse_json(&list(1_999_999)).is_ok());
    assert_has(&document::parse_json(&list(2_000_000)).unwrap_err(), &["2,000,000 values"]);
    let doubled: String = (1..9).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert_has(&yaml::parse(&format!("a0: &a0 {}\n{doubled}", "x".repeat(1 << 18))).unwrap_err(), &["128 MiB"]);
}

#[test]
fn what_kneepoint_would_refuse_is_not_in_the_plan() {
    let large: String = (0..20).map(|n| format!("curl localhost/r{n} -d '{}'\n", "a b".repeat(20_000 + n))).collect();
    let Outcome { text, omissions, app, .. } =
        imported(format!("curl localhost/a -T gone.txt\ncurl -X CONNECT localhost/b\n{large}"));
    assert!(text.len() < 1 << 20 && app["operations"]["post_r0"].is_object());
    assert_has(
        &omissions,
        &["PUT /a: ", "gone.txt", "CONNECT /b: CONNECT opens a tunnel", "POST /r19: with it the plan"],
    );
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    for input in [
        "curl http://localhost/a \\\n  -d 'b=1'\n",
        "openapi: 3.1.0\npaths:\n  /a:\n    get: {}\n",
        &log::line("GET", "/a", 200),
    ] {
        assert_eq!(imported(format!("\u{feff}{}", input.replace('\n', "\r\n"))).text, imported(input).text);
    }
}
