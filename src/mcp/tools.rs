//! The tools that are no command's, and the server's description of itself.

use super::answers::{Advised, LONGEST_WAIT, PlanSchema, StarterAnswer, ToolError};
use super::arguments::*;
use super::{McpServer, advice, measuring, queries};
use crate::plan::DEFAULT_PLAN;
use crate::service::starters::{Files, Kind};
use crate::service::summary::RunAnswer;
use crate::service::{ImportRequest, Imported, InitRequest, Plans, ProjectPlan};
use crate::{Plan, Result, commands, humanize};
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::model::{Implementation, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use std::sync::LazyLock;
use std::time::Duration;

// A tool gets its output schema only if its return type spells out `Json`, with no alias.
#[tool_router]
impl McpServer {
    /// List the plans under the root folder, each with its targets, workloads and variables, or its mistake.
    #[tool(annotations(read_only_hint = true))]
    fn reliability_list_plans(&self, Parameters(NoArgs {}): Parameters<NoArgs>) -> Json<Advised<Plans>> {
        Json(self.root.plans().into())
    }

    /// Make a plan from a web project's own files: its start command, private databases, migrations and operations.
    /// Unless dry_run is set, it builds and starts the server to check the plan, which can take a minute, and writes it.
    #[tool(annotations(destructive_hint = false))]
    async fn reliability_init_plan(
        &self,
        Parameters(request): Parameters<InitRequest>,
    ) -> Result<Json<Advised<ProjectPlan>>, ToolError> {
        let server = self.clone();
        let answer = tokio::task::spawn_blocking(move || server.service.init_under(&server.root, &request)).await??;
        Ok(Json(Advised { next: advice::after_init(&answer), answer }))
    }

    /// Give a short, commented plan that runs as it is, to edit for your own server. It can also write it.
    #[tool(annotations(destructive_hint = false))]
    fn reliability_starter_plan(
        &self,
        Parameters(args): Parameters<StarterArgs>,
    ) -> Result<Json<Advised<StarterAnswer>>, ToolError> {
        let path = args.write_to.as_deref().map(|path| self.root.locate(path)).transpose()?;
        let starter = Files::of(args.kind.unwrap_or(Kind::Http), path.as_deref().unwrap_or(DEFAULT_PLAN.as_ref()));
        if path.is_some() {
            starter.write()?;
        }
        let files = starter.files.into_iter().map(|(path, text)| (self.root.shortened(&path.to_string_lossy()), text));
        let answer = StarterAnswer { files: files.collect(), written: path.is_some(), packages: starter.packages };
        Ok(Json(Advised { answer, next: advice::EDIT }))
    }

    /// Make a plan from an OpenAPI or Swagger document, a Postman collection, a browser's HAR file, curl commands or
    /// an access log. It can also write it. It starts nothing, and secrets become {{env.NAME}}.
    #[tool(annotations(destructive_hint = false))]
    async fn reliability_import_plan(
        &self,
        Parameters(request): Parameters<ImportRequest>,
    ) -> Result<Json<Advised<Imported>>, ToolError> {
        let root = self.root.clone();
        let answer = tokio::task::spawn_blocking(move || request.answer(&root)).await??;
        Ok(Json(Advised { answer, next: advice::IMPORTED }))
    }

    /// Give the JSON Schema of a plan file, which explains every key. A starter plan is the quicker way in.
    #[tool(annotations(read_only_hint = true))]
    fn reliability_plan_schema(
        &self,
        Parameters(args): Parameters<PlanSchemaArgs>,
    ) -> Result<Json<Advised<PlanSchema>>, ToolError> {
        let whole = Plan::schema().to_value();
        let part = args.definition.as_ref().map_or(&whole, |name| &whole["$defs"][name]);
        let known = || humanize::list(whole["$defs"].as_object().into_iter().flat_map(|all| all.keys()));
        let schema =
            part.as_object().cloned().ok_or_else(|| format!("give one of these as definition: {}", known()))?;
        Ok(Json(Advised { answer: PlanSchema { schema }, next: advice::WRITE }))
    }

    /// Give a run's progress, and once it has ended each workload's sentence, capacity, knee and points,
    /// with the correctness findings.
    #[tool(annotations(read_only_hint = true))]
    async fn reliability_get_run(
        &self,
        Parameters(args): Parameters<GetArgs>,
    ) -> Result<Json<Advised<RunAnswer>>, ToolError> {
        let wait =
            Duration::try_from_secs_f64(args.wait_seconds.unwrap_or(0.0)).ok().filter(|wait| *wait <= LONGEST_WAIT);
        let wait =
            wait.ok_or_else(|| format!("give wait_seconds from 0 to {}, and call again", LONGEST_WAIT.as_secs()))?;
        let job = self.service.run(&args.run_id)?;
        job.wait(wait).await;
        Ok(Json(Advised::run(&job)?))
    }

    /// Stop a run, wait for its cleanup, and give the results of the trials that finished.
    #[tool(annotations(destructive_hint = false, idempotent_hint = true))]
    async fn reliability_cancel_run(
        &self,
        Parameters(args): Parameters<CancelArgs>,
    ) -> Result<Json<Advised<RunAnswer>>, ToolError> {
        let job = self.service.run(&args.run_id)?;
        self.service.jobs.cancel(&job);
        job.wait(LONGEST_WAIT).await;
        Ok(Json(Advised::run(&job)?))
    }
}

static TOOLS: LazyLock<ToolRouter<McpServer>> =
    LazyLock::new(|| McpServer::tool_router() + measuring::tools() + queries::tools());

#[tool_handler(router = TOOLS)]
impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        let questions: String =
            commands::measuring().map(|command| format!("{} {}. ", command.question, command.tool.name)).collect();
        let instructions = format!(
            "Kneepoint measures how much load a server takes before it degrades, and whether a change moved that point. \
             A plan is a TOML file under the root folder, usually capacity.toml. Find one with reliability_list_plans, or \
             make one with reliability_init_plan, reliability_starter_plan or reliability_import_plan. Each question then has its tool. {questions}\
             Follow a run with reliability_get_run. Read an answer's sentence first; its `next` says what to do then."
        );
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("kneepoint", env!("CARGO_PKG_VERSION")))
            .with_instructions(instructions)
    }
}
