//! The routes under `/api/v1`.

mod bodies;
mod events;
mod openapi;

use super::app::{App, FormFields, HttpResult, read_body};
use super::guard::{API, Guard};
use super::problem::{Problem, json};
use crate::plan::values;
use crate::report::{Document, Format};
use crate::service::summary::RunAnswer;
use crate::service::{About, Entry, ImportRequest, InitRequest, Job, Submission};
use crate::{Error, commands, humanize};
use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::{IntoResponse as _, Response};
use axum::routing::{get, post};
use base64::Engine as _;
use bodies::{ComparisonRequest, FORMATS, MOST_ON_A_PAGE, RunBody, RunList, RunRequest, RunStarted, USUAL_PAGE};
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, LOCATION};
use http::{StatusCode, Uri};
use serde::de::DeserializeOwned;
use sha2::{Digest as _, Sha256};
use std::time::Duration;

/// Clients commonly give up on a call after a minute.
const LONGEST_CLEANUP: Duration = Duration::from_secs(50);

pub(super) fn routes(app: App, guard: &Guard) -> Router {
    let port = guard.port;
    let refuse = |status, what: &'static str| {
        move || async move { Problem::new(status, format!("{what}; {API}/openapi.json lists the routes")) }
    };
    Router::new()
        .route("/openapi.json", get(move || async move { json(StatusCode::OK, &openapi::description(port)) }))
        .route("/plans", get(plans))
        .route("/imports", post(import))
        .route("/inits", post(init))
        .route("/runs", get(runs).post(start))
        .route("/runs/{id}", get(run).delete(cancel))
        .route("/runs/{id}/events", get(events::stream))
        .route("/runs/{id}/{file}", get(report))
        .route("/comparisons", post(compare))
        .fallback(refuse(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(refuse(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method"))
        .with_state(app)
}

async fn decode<T: DeserializeOwned>(body: Body) -> HttpResult<T> {
    let bytes = read_body(body).await?;
    let refusal = |cause: String| {
        let remedy = format!("{API}/openapi.json describes what it should hold");
        Problem::from(Error::Refused(format!("cannot read the body: {}; {remedy}", humanize::cut(&cause, 300))))
    };
    let value: serde_json::Value = serde_json::from_slice(crate::input::bytes_without_bom(&bytes))
        .map_err(|cause| refusal(format!("it is not JSON ({cause})")))?;
    // A list would be read as the fields in their order.
    let object =
        Some(value).filter(serde_json::Value::is_object).ok_or_else(|| refusal("it is no JSON object".into()))?;
    serde_path_to_error::deserialize(object).map_err(|cause| refusal(cause.to_string()))
}

async fn plans(State(app): State<App>) -> HttpResult {
    app.blocking(|app| Ok(json(StatusCode::OK, &app.root()?.plans()))).await
}

async fn import(State(app): State<App>, body: Body) -> HttpResult {
    let request: ImportRequest = decode(body).await?;
    app.blocking(move |app| Ok(json(StatusCode::OK, &request.answer(app.root()?)?))).await
}

async fn init(State(app): State<App>, body: Body) -> HttpResult {
    let request: InitRequest = decode(body).await?;
    app.blocking(move |app| Ok(json(StatusCode::OK, &app.service.init_under(app.root()?, &request)?))).await
}

async fn start(State(app): State<App>, body: Body) -> HttpResult {
    let RunRequest { command, plan, vars, options, dry_run } = decode(body).await?;
    let mut options = options.unwrap_or_default();
    // It is a flag on the command line, so it may stand among the options too.
    let as_option = options.shift_remove("dry_run").map(serde_json::from_value::<Option<bool>>).transpose();
    let as_option = as_option.map_err(|_| Error::Refused("the option `dry_run` takes true or false".into()))?.flatten();
    let submission = Submission {
        command: command.unwrap_or(commands::DEFAULT.into()),
        plan,
        vars: vars.unwrap_or_default(),
        options,
    };
    if dry_run == Some(true) || as_option == Some(true) {
        return app
            .blocking(move |app| Ok(json(StatusCode::OK, &app.accept(&submission)?.0.prepared.experiment.schedule)))
            .await;
    }
    let (job, notes) = app.start(submission).await?;
    let location = [(LOCATION, format!("{API}/runs/{}", job.id))];
    Ok((location, json(StatusCode::ACCEPTED, &RunStarted { run_id: job.id, notes })).into_response())
}

async fn runs(State(app): State<App>, uri: Uri) -> HttpResult {
    let query = FormFields::of_query(&uri);
    let (offset, limit) =
        (query.whole("offset", 0, u32::MAX as usize)?, query.whole("limit", USUAL_PAGE, MOST_ON_A_PAGE)?);
    app.blocking(move |app| {
        let (all, damaged) = app.service.runs(&query.filter())?;
        let (total, next) = (all.len(), offset + limit);
        let runs = all.into_iter().skip(offset).take(limit).map(|entry| shortened(app, entry)).collect();
        Ok(json(
            StatusCode::OK,
            &RunList { runs, total, next_offset: (next < total && limit > 0).then_some(next), damaged },
        ))
    })
    .await
}

fn shortened(app: &App, mut entry: Entry) -> Entry {
    entry.about.plan = entry.about.plan.map(|plan| app.shortened(&plan));
    entry
}

fn described(app: &App, job: &Job) -> Response {
    let about = About { plan: job.about.plan.as_ref().map(|plan| app.shortened(plan)), ..job.about.clone() };
    json(StatusCode::OK, &RunBody { answer: RunAnswer::of(job), about })
}

async fn run(State(app): State<App>, Path(id): Path<String>) -> HttpResult {
    Ok(described(&app, &app.job(id).await?))
}

async fn cancel(State(app): State<App>, Path(id): Path<String>) -> HttpResult {
    let job = app.job(id).await?;
    app.service.jobs.cancel(&job);
    job.wait(LONGEST_CLEANUP).await;
    Ok(described(&app, &job))
}

async fn report(State(app): State<App>, Path((id, file)): Path<(String, String)>) -> HttpResult {
    app.blocking(move |app| {
        let job = app.known(&id)?;
        let finished = job.result().map_err(|error| {
            if job.is_over() {
                Problem::new(StatusCode::NOT_FOUND, format!("run {id} gave no report: {error}"))
            } else {
                Problem::new(StatusCode::CONFLICT, format!("run {id} has no report yet; wait for it to end"))
            }
        });
        download(&file, finished.as_ref().map(|finished| &*finished.document).map_err(Problem::clone))
    })
    .await
}

/// `file` is `report.json` or the like.
pub(super) fn download(file: &str, document: HttpResult<&dyn Document>) -> HttpResult {
    let known = || humanize::list(FORMATS.map(|(name, ..)| name));
    let (_, format, media_type) = (FORMATS.into_iter().find(|(name, ..)| *name == file))
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, format!("there is no such file; there are {}", known())))?;
    let text = document?.render(format);
    // The saved page holds its styles, which the console's own policy would not let it use.
    let styles =
        text.split_once("<style>").and_then(|(_, rest)| rest.split_once("</style>")).filter(|_| format == Format::Html);
    let hash = base64::engine::general_purpose::STANDARD.encode(Sha256::digest(styles.unwrap_or_default().0));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{hash}'; style-src-attr 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
    );
    let charset = if format == Format::Json { "" } else { "; charset=utf-8" };
    Ok(([(CONTENT_TYPE, format!("{media_type}{charset}")), (CONTENT_SECURITY_POLICY, policy)], text).into_response())
}

async fn compare(State(app): State<App>, body: Body) -> HttpResult {
    let ComparisonRequest { base, candidate, min_change } = decode(body).await?;
    let min_change = min_change.map(|percent| values::percent(&percent.text()).map(|share| share.0)).transpose();
    let min_change = min_change.map_err(|why| Error::Refused(format!("min_change: {why}")))?;
    app.blocking(move |app| {
        app.known(&base).and(app.known(&candidate))?;
        Ok(json(StatusCode::OK, &app.service.compare(&base, &candidate, min_change)?))
    })
    .await
}
