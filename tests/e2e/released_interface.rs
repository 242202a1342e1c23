//! The flags, exit codes, JSON fields and MCP tools of release 0.1.0, as `scripts/save_formats.py` saved them.

use crate::formats::{assert_kept, with_release};
use crate::support::json::{items, text};
use crate::support::{Sandbox, example};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::io::{BufRead as _, BufReader, Write as _};
use std::process::Stdio;

#[test]
fn every_flag_and_listed_value_is_accepted() {
    let sandbox = with_release();
    let flags = sandbox.read("flags.txt");
    assert!(flags.lines().count() > 100);
    // The release's help hides the last one.
    for line in flags.lines().chain(["check --allow-debug"]) {
        match line.strip_suffix('=') {
            Some(words) => sandbox.kneepoint(words).refuses("a value is required for"),
            None => sandbox.kneepoint(&format!("{line} --help")).exits(0),
        };
    }
    sandbox.kneepoint("run --never-released --help").refuses("unexpected argument");
    sandbox.kneepoint("report --export never-released --help").refuses("invalid value");
}

#[test]
fn commands_on_saved_files_exit_and_print_as_they_did() {
    let sandbox = with_release();
    let mut exits = BTreeSet::new();
    for line in sandbox.read("commands.jsonl").lines() {
        let saved: Value = serde_json::from_str(line).unwrap();
        let (command, exit) = (text(&saved["command"]), saved["exit"].as_i64().unwrap() as i32);
        let outcome = sandbox.kneepoint(command).exits(exit);
        saved.get("prints").into_iter().for_each(|printed| assert_kept(printed, &outcome.json(), command));
        exits.insert(exit);
    }
    assert_eq!(Vec::from_iter(exits), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_csv_report_keeps_its_columns_in_their_places() {
    let sandbox = with_release();
    sandbox.kneepoint("report sweep.json --report again.csv").exits(0);
    let (saved, again) = (sandbox.read("sweep.csv"), sandbox.read("again.csv"));
    assert_eq!(again.lines().count(), saved.lines().count());
    for (saved, again) in saved.lines().zip(again.lines()) {
        assert!(format!("{again},").starts_with(&format!("{saved},")), "{saved}\nbecame\n{again}");
    }
}

/// `check --json` has no schema.
#[test]
fn check_prints_the_same_fields() {
    let sandbox = with_release();
    let plan = sandbox.read("capacity.toml").replace(r#""fixture""#, &json!(example("fixture")).to_string());
    sandbox.write("capacity.toml", plan);
    let without_times = |mut checked: Value| {
        checked["ready_ms"] = checked["ready_ms"].is_number().into();
        for call in checked["calls"].as_array_mut().unwrap() {
            call["elapsed_ms"] = call["elapsed_ms"].is_number().into();
        }
        checked
    };
    let checked = sandbox.kneepoint("check --json").exits(0).json();
    assert_kept(&without_times(sandbox.read_json("check.json")), &without_times(checked), "check");
}

/// What a JSON Schema says, by path, so that it does not matter how its definitions are named or nested.
#[derive(Default)]
struct Fields {
    /// Each path, alone and with each of its types and listed values.
    allowed: BTreeSet<String>,
    /// The path of an object, and a member that it must have.
    required: BTreeSet<(String, String)>,
}

impl Fields {
    fn of(schema: &Value, name: &str) -> Self {
        let mut fields = Self::default();
        fields.add(schema, schema, name, &[]);
        fields
    }

    /// `within` holds the definitions being expanded, since some contain themselves.
    fn add(&mut self, root: &Value, node: &Value, path: &str, within: &[&str]) {
        let listed =
            |key: &str| node.get(key).into_iter().flat_map(|of| of.as_array().cloned().unwrap_or(vec![of.clone()]));
        self.allowed.insert(path.into());
        self.allowed.extend(listed("type").map(|kind| format!("{path} is {kind}")));
        self.allowed.extend(listed("enum").chain(listed("const")).map(|value| format!("{path} = {value}")));
        self.required.extend(listed("required").map(|member| (path.into(), text(&member).into())));
        if let Some(name) = node["$ref"].as_str().filter(|name| !within.contains(name)) {
            self.add(root, root.pointer(&name[1..]).expect(name), path, &[within, &[name]].concat());
        }
        for (key, step) in
            [("anyOf", ""), ("oneOf", ""), ("allOf", ""), ("items", "[]"), ("additionalProperties", ".*")]
        {
            listed(key)
                .filter(Value::is_object)
                .for_each(|part| self.add(root, &part, &format!("{path}{step}"), within));
        }
        for (name, member) in node["properties"].as_object().into_iter().flatten() {
            self.add(root, member, &format!("{path}.{name}"), within);
        }
    }
}

/// What `released` allows and `current` does not, and the members that an old object now needs.
fn breaks(released: &Value, current: &Value, name: &str) -> Vec<String> {
    let (released, current) = (Fields::of(released, name), Fields::of(current, name));
    let lost = released.allowed.difference(&current.allowed).map(|fact| format!("lost: {fact}"));
    let demanded = current.required.difference(&released.required).filter(|(path, _)| released.allowed.contains(path));
    lost.chain(demanded.map(|(path, member)| format!("now required: {path}.{member}"))).collect()
}

#[test]
fn a_lost_field_type_or_value_and_a_new_demand_are_noticed() {
    let schema =
        |item: Value| json!({ "properties": { "list": { "items": { "$ref": "#/$defs/A" } } }, "$defs": { "A": item } });
    let released =
        schema(json!({ "properties": { "a": { "type": ["string", "null"], "enum": ["x", "y"] }, "b": {} } }));
    let current =
        schema(json!({ "properties": { "a": { "type": "string", "const": "x" }, "c": {} }, "required": ["c"] }));
    let expected =
        [r#"lost: r.list[].a = "y""#, r#"lost: r.list[].a is "null""#, "lost: r.list[].b", "now required: r.list[].c"];
    assert_eq!(breaks(&released, &current, "r"), expected);
}

#[test]
fn every_format_keeps_its_fields_with_their_types_and_values() {
    let sandbox = with_release();
    for name in ["plan", "policy", "report", "comparison", "history"] {
        let current = sandbox.kneepoint(&format!("schema {name}")).exits(0).json();
        assert_eq!(breaks(&sandbox.read_json(&format!("schema-{name}.json")), &current, name), [""; 0]);
    }
}

fn mcp_tools(sandbox: &Sandbox) -> Value {
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    let messages = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/list" }),
    ];
    let mut server = sandbox.command("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    messages.iter().for_each(|message| writeln!(server.stdin.as_mut().unwrap(), "{message}").unwrap());
    let answer = BufReader::new(server.stdout.as_mut().unwrap()).lines().nth(1).unwrap().unwrap();
    assert!(server.wait().unwrap().success());
    serde_json::from_str::<Value>(&answer).unwrap()["result"]["tools"].take()
}

#[test]
fn every_mcp_tool_keeps_its_arguments_and_its_answer() {
    let sandbox = with_release();
    let (released, current) = (sandbox.read_json("mcp-tools.json"), mcp_tools(&sandbox));
    assert_eq!(items(&released).len(), 5);
    for released in items(&released) {
        let name = text(&released["name"]);
        let current = items(&current).iter().find(|tool| tool["name"] == name).expect(name);
        assert_eq!(breaks(&released["inputSchema"], &current["inputSchema"], name), [""; 0]);
        // An answer is only read, so it may always hold more.
        let mut broken = breaks(&released["outputSchema"], &current["outputSchema"], name);
        broken.retain(|fact| fact.starts_with("lost"));
        assert_eq!(broken, [""; 0]);
    }
}
