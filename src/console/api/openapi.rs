//! The API's description, made from the types that it reads and writes and from the commands' flags.

use super::bodies::{ComparisonRequest, FORMATS, MOST_ON_A_PAGE, RunBody, RunList, RunRequest, RunStarted, USUAL_PAGE};
use crate::Schedule;
use crate::commands::{self, shared::flags::Flag};
use crate::console::guard::API;
use crate::console::problem::Problem;
use crate::report::{Change, Finding, Format, Verdict, Warning};
use crate::service::{ImportRequest, Imported, InitRequest, Notice, Plans, ProjectPlan, RunStatus};
use indexmap::IndexMap;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

/// What `kneepoint compare --json` prints. `kneepoint schema comparison` describes all of it.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
#[schemars(rename = "Comparison")]
struct ComparisonBody {
    verdict: Verdict,
    /// The verdict in plain English.
    sentence: String,
    changes: Vec<Change>,
    findings: Vec<Finding>,
    warnings: Vec<Warning>,
}

pub(super) fn description(port: u16) -> Value {
    let mut settings = SchemaSettings::openapi3();
    settings.transforms.insert(0, Box::new(RecursiveTransform(join_choices)));
    settings.transforms.insert(0, Box::new(RecursiveTransform(flatten_tuple)));
    let mut types = settings.into_generator();
    let paths = paths(&mut types);
    types.subschema_for::<Notice>();
    let mut schemas = types.take_definitions(true);
    let request = &mut schemas["RunRequest"]["properties"];
    let names: Vec<&str> = commands::measuring().map(|command| command.name).collect();
    request["command"] = json!({ "type": "string", "enum": names, "default": commands::DEFAULT });
    request["options"] = json!({ "$ref": "#/components/schemas/Options" });
    schemas.insert("Options".into(), options());
    json!({
        "openapi": "3.0.3",
        "info": {
            "title": "Kneepoint",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Starts, follows and compares capacity runs. Later versions may add fields and values.",
        },
        "servers": [{ "url": format!("http://127.0.0.1:{port}{API}") }],
        "security": [{ "bearer": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "bearer": { "type": "http", "scheme": "bearer" },
            },
        },
    })
}

fn content(description: &str, media_type: &str, schema: Value) -> Value {
    json!({ "description": description, "content": { media_type: { "schema": schema } } })
}

fn body<T: JsonSchema>(types: &mut SchemaGenerator, description: &str) -> Value {
    content(description, "application/json", types.subschema_for::<T>().into())
}

fn parameter(name: &str, place: &str, description: &str, schema: Value) -> Value {
    json!({ "name": name, "in": place, "required": place == "path", "description": description, "schema": schema })
}

fn paths(types: &mut SchemaGenerator) -> Value {
    let refusal = body::<Problem>(types, "Refused; nothing was started");
    let operation = |id: &str, summary: &str, parameters: &[Value], mut responses: Value| {
        for status in ["400", "401", "403", "404", "409", "413", "429"] {
            responses[status] = refusal.clone();
        }
        json!({ "operationId": id, "summary": summary, "parameters": parameters, "responses": responses })
    };
    let taking = |mut operation: Value, mut body: Value| {
        body["required"] = true.into();
        operation["requestBody"] = body;
        json!(operation)
    };
    let text = || json!({ "type": "string" });
    let id = [parameter("run_id", "path", "The run's id", text())];
    let page = json!({ "type": "integer", "minimum": 0, "maximum": MOST_ON_A_PAGE, "default": USUAL_PAGE });
    let choice = [
        parameter("limit", "query", "The most runs on the page", page),
        parameter("offset", "query", "How many to skip", json!({ "type": "integer", "minimum": 0 })),
        parameter("command", "query", "Only the runs of this command", text()),
        parameter("status", "query", "Only those with this status", types.subschema_for::<RunStatus>().into()),
        parameter("search", "query", "Words that must be in a run's id, plan, target, branch or commit", text()),
    ];
    let resuming = [id[0].clone(), parameter("Last-Event-ID", "header", "Give only the events after this one", text())];
    let started = json!({
        "200": body::<Schedule>(types, "With dry_run, the schedule"),
        "202": body::<RunStarted>(types, "It is running or queued"),
    });
    let events = json!({
        "200": content("Each event's data is a RunEvent. The stream closes after `ended`.", "text/event-stream", text()),
        "204": { "description": "The run has ended, and the reader has had every event" },
    });
    let run = json!({ "200": body::<RunBody>(types, "The run") });
    let object = |description| json!({ "200": content(description, "application/json", json!({ "type": "object" })) });
    let mut paths = json!({
        "/plans": {
            "get": operation("list_plans", "The plans under the root folder", &[], json!({ "200": body::<Plans>(types, "The plans") })),
        },
        "/imports": {
            "post": taking(
                operation("import_plan", "Make a plan from a description of requests", &[], json!({ "200": body::<Imported>(types, "The plan") })),
                body::<ImportRequest>(types, "What to import"),
            ),
        },
        "/inits": {
            "post": taking(
                operation("init_plan", "Make a plan from a project's own files, and check it", &[], json!({ "200": body::<ProjectPlan>(types, "The plan") })),
                body::<InitRequest>(types, "Which project"),
            ),
        },
        "/runs": {
            "get": operation("list_runs", "Runs under way and finished", &choice, json!({ "200": body::<RunList>(types, "A page") })),
            "post": taking(operation("start_run", "Start a run, or queue it", &[], started), body::<RunRequest>(types, "What to run")),
        },
        "/runs/{run_id}": {
            "get": operation("get_run", "A run's status, progress and results so far", &id, run.clone()),
            "delete": operation("cancel_run", "Cancel a run, and wait up to 50 s for its cleanup. Its results are kept", &id, run),
        },
        "/runs/{run_id}/events": { "get": operation("get_events", "A run's server-sent events", &resuming, events) },
        "/comparisons": {
            "post": taking(
                operation("compare_runs", "Compare two finished runs", &[], json!({ "200": body::<ComparisonBody>(types, "The comparison") })),
                body::<ComparisonRequest>(types, "The two runs"),
            ),
        },
        "/openapi.json": { "get": operation("get_openapi", "This description", &[], object("An OpenAPI document")) },
    });
    for (file, format, media_type) in FORMATS {
        let responses = match format {
            Format::Json => object("`kneepoint schema` describes it"),
            _ => json!({ "200": content("The same bytes as `--report` writes", media_type, text()) }),
        };
        let name = format!("get_{}", file.replace('.', "_"));
        paths[format!("/runs/{{run_id}}/{file}")] =
            json!({ "get": operation(&name, "A finished run's report", &id, responses) });
    }
    paths
}

fn options() -> Value {
    let mut all: IndexMap<String, (Flag, Vec<&str>)> = IndexMap::new();
    for command in commands::measuring() {
        for flag in command.flags() {
            all.entry(flag.name.clone()).or_insert((flag, Vec::new())).1.push(command.name);
        }
    }
    let described = |(name, (flag, commands)): (String, (Flag, Vec<&str>))| {
        let mut schema = flag.schema();
        schema["description"] = format!("Of {}. {}", crate::humanize::list(commands), flag.help).into();
        (name, schema)
    };
    let properties: serde_json::Map<_, _> = all.into_iter().map(described).collect();
    json!({ "type": "object", "description": "The command's flags", "additionalProperties": false, "properties": properties })
}

/// OpenAPI 3.0 has no tuples. Ours hold one type, so they are lists of a fixed length.
fn flatten_tuple(schema: &mut Schema) {
    if let Some(mut items) = schema.remove("prefixItems") {
        schema.insert("items".into(), items[0].take());
    }
}

/// A choice among described strings becomes one enumeration, of which generators make one type.
fn join_choices(schema: &mut Schema) {
    let strings = |choice: &Value| match (choice.get("const"), choice.get("enum")) {
        (Some(Value::String(only)), _) => Some(vec![json!(only)]),
        (_, Some(Value::Array(several))) => Some(several.clone()),
        _ => None,
    };
    let choices = schema.get("oneOf").and_then(Value::as_array);
    if let Some(values) = choices.and_then(|choices| choices.iter().map(strings).collect::<Option<Vec<_>>>()) {
        schema.remove("oneOf");
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), values.concat().into());
    }
}
