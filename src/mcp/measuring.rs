//! A tool for each measuring command, made from its flags, and the dry run of any of them.

use super::answers::{Advised, DryRun, LONGEST_WAIT, Started, ToolError};
use super::{McpServer, advice};
use crate::commands::shared::flags::{Count, Flag, Takes};
use crate::commands::{self, Command};
use crate::report::Profiler;
use crate::service::summary::RunAnswer;
use crate::service::{Accepted, Job, Scalar, Submission};
use crate::{Cancel, humanize};
use indexmap::IndexMap;
use rmcp::handler::server::router::tool::{ToolRoute, ToolRouter};
use rmcp::handler::server::tool::{IntoCallToolResult as _, ToolCallContext};
use rmcp::handler::server::wrapper::Json;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use std::path::PathBuf;

/// Flags that have arguments of their own, or make no sense here.
const NOT_AMONG_THE_TERMS: [&str; 4] = ["var", "profile", "report", "log_format"];

/// What every such tool takes, beside its command's terms.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// The path of a plan file, relative to the server's root folder.
    plan: PathBuf,
    /// Values for the plan's {{var.NAME}} placeholders.
    vars: Option<IndexMap<String, Scalar>>,
    /// Add trials under a profiler, usually auto, to see which functions take the time. The answer is in profiles.
    profile: Option<Profiler>,
    /// New files under the root folder to write at the end: .json (to compare with later), .html, .md, .xml or .csv.
    reports: Option<Vec<PathBuf>>,
}

pub(super) fn tools() -> ToolRouter<McpServer> {
    let mut router = ToolRouter::new();
    for command in commands::measuring() {
        router.add_route(ToolRoute::new_dyn(description(command), move |call: ToolCallContext<'_, McpServer>| {
            Box::pin(async move {
                let job = start(call.service, command, call.arguments.unwrap_or_default()).await;
                if let (Ok(job), true) = (&job, command.tool.waits) {
                    job.wait(LONGEST_WAIT).await;
                    return Advised::run(job).map(Json).map_err(ToolError::from).into_call_tool_result();
                }
                job.map(|job| Json(Advised { answer: Started { run_id: job.id }, next: advice::FOLLOW }))
                    .into_call_tool_result()
            })
        }));
    }
    router.with_route(ToolRoute::new_dyn(dry_run_description(), |call: ToolCallContext<'_, McpServer>| {
        Box::pin(async move { dry_run(call.service, call.arguments.unwrap_or_default()).into_call_tool_result() })
    }))
}

async fn start(server: &McpServer, command: &Command, mut given: JsonObject) -> Result<Job, ToolError> {
    let terms = given.remove(command.tool.argument).unwrap_or_default();
    let job = server.service.start(accept(server, command, given, terms)?, Cancel::new(), |_| {})?;
    server.service.jobs.admitted(&job).await?;
    Ok(job)
}

fn dry_run(server: &McpServer, mut given: JsonObject) -> Result<Json<DryRun>, ToolError> {
    given.retain(|_, value| !value.is_null());
    let mut asked: Vec<_> = commands::measuring()
        .filter_map(|command| Some((command, given.remove(command.tool.dry_run_argument)?)))
        .collect();
    let default = commands::named(commands::DEFAULT).map(|command| (command, Value::Null));
    let (Some((command, terms)), None) = (asked.pop().or(default), asked.pop()) else {
        return Err(format!(
            "give only one of {}",
            humanize::list(commands::measuring().map(|command| command.tool.dry_run_argument))
        )
        .into());
    };
    Ok(Json(DryRun::of(&accept(server, command, given, terms)?)))
}

fn accept(server: &McpServer, command: &Command, given: JsonObject, terms: Value) -> Result<Accepted, ToolError> {
    let Arguments { plan, vars, profile, reports } = serde_path_to_error::deserialize(Value::Object(given))?;
    let mut options = members(terms, command.tool.argument)?;
    if !command.tool.leading.is_empty() {
        let inner = members(options.shift_remove("terms").unwrap_or_default(), "terms")?;
        options.extend(inner);
    }
    if let Some(name) = NOT_AMONG_THE_TERMS.iter().find(|name| options.contains_key(**name)) {
        return Err(
            format!("`{name}` is not among the terms; give `vars`, `profile` and `reports` beside `plan`").into()
        );
    }
    for flag in command.flags().iter().filter(|flag| flag.takes == Takes::Percent) {
        if let Some(share) = options.get(&flag.name).and_then(Value::as_f64) {
            options[&flag.name] = format!("{}%", (share * 1e6).round() / 1e4).into();
        }
    }
    options.extend([("profile".into(), json!(profile)), ("report".into(), json!(reports))]);
    let submission =
        Submission { command: command.name.into(), plan: Some(plan), vars: vars.unwrap_or_default(), options };
    Ok(server.service.accept_under(&server.root, &submission, &|_| {})?)
}

fn members(value: Value, name: &str) -> Result<JsonObject, ToolError> {
    match value {
        Value::Null => Ok(JsonObject::new()),
        Value::Object(members) => Ok(members),
        _ => Err(format!("`{name}` takes an object with the command's flags in snake case").into()),
    }
}

fn input_schema(change: impl FnOnce(&mut JsonObject)) -> JsonObject {
    let mut schema = schemars::schema_for!(Arguments).to_value().as_object().cloned().unwrap_or_default();
    schema.retain(|key, _| key != "title" && key != "description");
    schema["properties"].as_object_mut().map(change);
    schema
}

fn description(command: &Command) -> Tool {
    let (tool, mut flags) = (&command.tool, command.flags());
    let takes_a_profile = flags.iter().any(|flag| flag.name == "profile");
    flags.retain(|flag| !NOT_AMONG_THE_TERMS.contains(&&*flag.name));
    let needs_terms = !tool.leading.is_empty() || flags.iter().any(|flag| flag.is_required);
    let (leading, others): (Vec<Flag>, Vec<Flag>) =
        flags.into_iter().partition(|flag| tool.leading.contains(&&*flag.name));
    let mut terms = object_of(&others);
    if !leading.is_empty() {
        let inner = std::mem::replace(&mut terms, object_of(&leading));
        terms["properties"]["terms"] = inner;
    }
    let mut input = input_schema(|arguments| {
        arguments.retain(|name, _| takes_a_profile || name != "profile");
        arguments.insert(tool.argument.into(), terms);
    });
    if needs_terms {
        input["required"] = json!(["plan", tool.argument]);
    }
    let (summary, key) = (command.summary, command.kind.brief_key);
    if tool.waits {
        let text =
            format!("{summary}. It takes seconds, so call it after every edit of a plan. The answer is in {key}.");
        return Tool::new(tool.name, text, input).with_output_schema::<Advised<RunAnswer>>();
    }
    let text = format!(
        "{summary}. It gives the run's id at once. Follow it with reliability_get_run; the answer is in sentence and {key}. \
         One run measures at a time, and other work on the machine spoils it."
    );
    Tool::new(tool.name, text, input).with_output_schema::<Advised<Started>>()
}

fn object_of(flags: &[Flag]) -> Value {
    let mut properties = JsonObject::new();
    for flag in flags {
        let mut schema = flag.schema();
        if flag.takes == Takes::Assignment {
            let by_name =
                json!({ "type": "object", "additionalProperties": { "type": ["string", "number", "boolean"] } });
            schema = json!({ "anyOf": [by_name, { "type": "array", "items": { "type": "string" } }] });
        } else if flag.count == Count::List {
            schema = json!({ "anyOf": [schema, { "type": "string" }] });
        }
        let as_a_share = if flag.takes == Takes::Percent { ". A number is a share, such as 0.05" } else { "" };
        schema["description"] = format!("{}{as_a_share}", flag.help).into();
        properties.extend([&flag.name].into_iter().chain(&flag.aliases).map(|name| (name.clone(), schema.clone())));
    }
    let required: Vec<_> = flags.iter().filter(|flag| flag.is_required).map(|flag| &flag.name).collect();
    json!({ "type": "object", "additionalProperties": false, "properties": properties, "required": required })
}

fn dry_run_description() -> Tool {
    let input = input_schema(|arguments| {
        arguments.remove("reports");
        for tool in commands::measuring().map(|command| &command.tool) {
            let text = format!("To ask about {}: its `{}`, or {{}} for the defaults.", tool.name, tool.argument);
            arguments.insert(tool.dry_run_argument.into(), json!({ "type": "object", "description": text }));
        }
    });
    let text = "Check a plan against the policy and say how long its list of loads would take, or else the one command whose terms are given. Starts nothing.";
    Tool::new("reliability_dry_run", text, input)
        .with_output_schema::<DryRun>()
        .annotate(ToolAnnotations::new().read_only(true))
}
