//! The page that makes a plan from a project's own files.

use super::layout::{PageLayout, Tab, address, plan_name, sentence};
use crate::console::app::{App, FormFields, HttpResult, read_body};
use crate::service::{InitRequest, ProjectPlan};
use askama::Template;
use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse as _;
use http::StatusCode;

const TITLE: &str = "Make a plan from your project";

#[derive(Default, Template)]
#[template(path = "console/init.html")]
struct InitPage {
    plan: String,
    refusal: Option<String>,
    made: Option<ProjectPlan>,
    /// The address of the page that starts a search, once the plan is written.
    search: Option<String>,
}

pub(super) async fn page(State(app): State<App>) -> HttpResult {
    let plan = app.root()?.free_plan_name();
    Ok(PageLayout::new(&app, Tab::Plans, TITLE).around(InitPage { plan, ..InitPage::default() }))
}

pub(super) async fn submit(State(app): State<App>, body: Body) -> HttpResult {
    let given = FormFields::of(&read_body(body).await?);
    app.blocking(move |app| {
        let mut page = InitPage { plan: plan_name(given.get("plan")), ..InitPage::default() };
        let request = InitRequest { plan: Some(page.plan.as_str().into()), dry_run: None };
        match app.service.init_under(app.root()?, &request) {
            Ok(made) => {
                page.search =
                    made.written.then(|| address("/new", [("plan", made.plan.as_str()), ("command", "find")]));
                page.made = Some(made);
            }
            Err(error) => page.refusal = Some(sentence(&error.to_string())),
        }
        let status = if page.search.is_some() { StatusCode::OK } else { StatusCode::BAD_REQUEST };
        Ok((status, PageLayout::new(app, Tab::Plans, TITLE).around(page)).into_response())
    })
    .await
}
