//! The page that makes a plan from a description of requests.

use super::layout::{PageLayout, Tab, address, plan_name, sentence};
use crate::console::app::{App, FormFields, HttpResult, read_body};
use crate::service::{ImportRequest, Imported};
use askama::Template;
use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse as _;
use http::StatusCode;

const TITLE: &str = "Import a plan";

#[derive(Default, Template)]
#[template(path = "console/import.html")]
struct ImportPage {
    file: String,
    environment: String,
    plan: String,
    refusal: Option<String>,
    /// With the address of the plan's own page.
    done: Option<(Imported, String)>,
}

pub(super) async fn page(State(app): State<App>) -> HttpResult {
    let plan = app.root()?.free_plan_name();
    Ok(PageLayout::new(&app, Tab::Plans, TITLE).around(ImportPage { plan, ..ImportPage::default() }))
}

pub(super) async fn submit(State(app): State<App>, body: Body) -> HttpResult {
    let given = FormFields::of(&read_body(body).await?);
    app.blocking(move |app| {
        let [file, environment] = ["file", "environment"].map(|name| given.get(name).to_owned());
        let plan = plan_name(given.get("plan"));
        let request = ImportRequest {
            file: file.as_str().into(),
            environment: (!environment.is_empty()).then(|| environment.as_str().into()),
            write_to: Some(plan.as_str().into()),
        };
        let mut page = ImportPage { file, environment, plan, ..ImportPage::default() };
        match request.answer(app.root()?) {
            Ok(imported) => {
                page.done = Some((imported, address("/new", [("plan", page.plan.as_str()), ("command", "check")])))
            }
            Err(error) => page.refusal = Some(sentence(&error.to_string())),
        }
        let status = if page.done.is_some() { StatusCode::OK } else { StatusCode::BAD_REQUEST };
        Ok((status, PageLayout::new(app, Tab::Plans, TITLE).around(page)).into_response())
    })
    .await
}
