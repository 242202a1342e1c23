//! The console's pages. They are made here from the report's templates; the script only keeps them fresh.

mod form;
mod import;
mod init;
mod layout;
mod live;
mod plans;
mod run;
mod runs;
mod start;

use super::app::App;
use super::guard::SIGN_IN;
use super::problem::Problem;
use crate::report::html;
use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse as _, Response};
use axum::routing::{get, post};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use layout::{PageLayout, Tab};

const STYLE: &str = include_str!("../../../templates/console/console.css");
const SCRIPT: &str = include_str!("../../../templates/console/console.js");

pub(super) fn routes(app: App) -> Router {
    let file =
        |media_type: &'static str, text: String| get(move || async move { ([(CONTENT_TYPE, media_type)], text) });
    let home = if app.is_one_run() { get(run::only) } else { get(plans::page) };
    Router::new()
        .route("/", home)
        .route("/new", get(start::page).post(start::submit))
        .route("/import", get(import::page).post(import::submit))
        .route("/init", get(init::page).post(init::submit))
        .route("/runs", get(runs::list))
        .route("/runs/{id}", get(run::page))
        .route("/runs/{id}/live", get(live::stream))
        .route("/runs/{id}/cancel", post(run::cancel))
        .route(SIGN_IN, get(async || "This browser is signed in to Kneepoint. Its first page is at /.\n"))
        .route("/compare", get(runs::compare))
        .route("/trend", get(runs::trend))
        .route("/console.css", file("text/css; charset=utf-8", [html::STYLE, STYLE].concat()))
        .route("/console.js", file("text/javascript; charset=utf-8", SCRIPT.into()))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no page at this address"))
        .layer(axum::middleware::map_response_with_state(app.clone(), explain))
        .with_state(app)
}

#[derive(Template)]
#[template(path = "console/problem.html")]
struct Explanation {
    title: &'static str,
    text: String,
}

/// Shows a person any problem as a page.
async fn explain(State(app): State<App>, mut response: Response) -> Response {
    let Some(Problem { status, error }) = response.extensions_mut().remove() else { return response };
    let title = if status == StatusCode::NOT_FOUND { "Not found" } else { "That did not work" };
    let page = PageLayout::new(&app, Tab::None, title).around(Explanation { title, text: layout::sentence(&error) });
    (status, page).into_response()
}
