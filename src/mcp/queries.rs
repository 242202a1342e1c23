//! A tool for each command that answers from saved runs.

use super::McpServer;
use super::answers::ToolError;
use crate::Result;
use crate::commands::{self, Query, SavedRuns};
use crate::report::Report;
use rmcp::handler::server::router::tool::{ToolRoute, ToolRouter};
use rmcp::handler::server::tool::{IntoCallToolResult as _, ToolCallContext};
use rmcp::handler::server::wrapper::Json;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::Schema;
use serde_json::Value;
use std::path::{Path, PathBuf};

pub(super) fn tools() -> ToolRouter<McpServer> {
    let mut router = ToolRouter::new();
    for command in commands::ALL {
        let Some(query) = &command.query else { continue };
        let tool = description(command.tool.name, query);
        router.add_route(ToolRoute::new_dyn(tool, move |call: ToolCallContext<'_, McpServer>| {
            Box::pin(async move {
                let answer = (query.ask)(Value::Object(call.arguments.unwrap_or_default()), call.service);
                answer.map(|document| Json(document.brief())).map_err(ToolError::from).into_call_tool_result()
            })
        }));
    }
    router
}

fn description(name: &'static str, query: &Query) -> Tool {
    let mut tool = Tool::new(name, query.description, members((query.arguments_schema)()));
    tool.output_schema = Some(members((query.answer_schema)()).into());
    tool.annotate(ToolAnnotations::new().read_only(true))
}

fn members(schema: Schema) -> JsonObject {
    let mut members = schema.as_object().cloned().unwrap_or_default();
    members.retain(|key, _| key != "title" && key != "description");
    members
}

impl SavedRuns for McpServer {
    fn by_id(&self, id: &str) -> Result<Report> {
        self.service.report(id)
    }

    fn file(&self, given: &Path) -> Result<PathBuf> {
        self.root.file(given)
    }

    fn folder(&self, given: &Path) -> Result<PathBuf> {
        self.root.folder(given)
    }
}
