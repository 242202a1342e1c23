//! The frame around every page, and the pieces that several share.

use crate::console::app::App;
use crate::placeholder::escaping::in_url;
use crate::report::html;
use crate::service::{Job, Root};
use askama::Template;
use axum::response::{Html, IntoResponse as _, Response};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    None,
    Plans,
    Runs,
    Trend,
}

#[derive(Template)]
#[template(path = "console/layout.html")]
pub(super) struct PageLayout {
    title: String,
    /// Each one's address and name, and whether it is the current one.
    tabs: Vec<(&'static str, &'static str, bool)>,
    /// The address of the run under way.
    busy: Option<String>,
    body: String,
}

impl PageLayout {
    pub fn new(app: &App, current: Tab, title: &str) -> Self {
        let all = [("/", "Plans", Tab::Plans), ("/runs", "Runs", Tab::Runs), ("/trend", "Trend", Tab::Trend)];
        let tabs = all.into_iter().filter(|_| !app.is_one_run()).map(|(to, name, tab)| (to, name, tab == current));
        let busy = app.service.jobs.all().into_iter().find(|job| !job.is_over()).filter(|_| !app.is_one_run());
        Self {
            title: title.into(),
            tabs: tabs.collect(),
            busy: busy.map(|job| address_of(&job.id)),
            body: String::new(),
        }
    }

    /// A run's own page does not lead to itself, nor to the one that it has seen end.
    pub fn of_run(app: &App, job: &Job, title: &str) -> Self {
        let layout = Self::new(app, Tab::None, title);
        Self { busy: layout.busy.filter(|_| job.is_over()), ..layout }
    }

    pub fn around(self, body: impl Template) -> Response {
        Html(html::written(Self { body: body.to_string(), ..self })).into_response()
    }
}

pub(super) fn address_of(run_id: &str) -> String {
    format!("/runs/{}", in_url(run_id))
}

/// Leaves out the fields that are empty.
pub(super) fn address<'a>(path: &str, fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = fields.into_iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

/// A message as it stands by itself. One that begins with a name keeps that name's case.
pub(super) fn sentence(message: &str) -> String {
    let first_word = message.split(' ').next().unwrap_or_default();
    let mut text = message.trim_end().to_owned();
    if let Some(first) = text.get_mut(..1).filter(|_| first_word.chars().all(|c| c.is_ascii_lowercase())) {
        first.make_ascii_uppercase();
    }
    if !text.ends_with(['.', '?']) && !text.contains('\n') { text + "." } else { text }
}

/// A refusal, with the plan's lines around the one that it names.
#[derive(Template)]
#[template(path = "console/mistake.html")]
pub(super) struct MistakeView {
    text: String,
    /// Each one's number and text, and whether it is the one.
    lines: Vec<(usize, String, bool)>,
}

impl MistakeView {
    pub fn of(root: &Root, plan: &str, refusal: &str) -> Self {
        let around =
            |line| root.lines_around(plan, line).into_iter().map(move |(number, text)| (number, text, number == line));
        let lines = root.line_of(plan, refusal).into_iter().flat_map(around).collect();
        let folder = format!("{}/", root.path().display());
        Self { text: sentence(refusal.strip_prefix(&folder).unwrap_or(refusal)), lines }
    }
}

/// The links that save a result. Each has its name, its address and the file's name.
pub(super) fn downloads(stem: &str, address: impl Fn(&str) -> String) -> Vec<(&'static str, String, String)> {
    let formats = [("HTML", "html"), ("JSON", "json"), ("Markdown", "md"), ("JUnit", "xml"), ("CSV", "csv")];
    formats.map(|(name, end)| (name, address(&format!("report.{end}")), format!("{stem}.{end}"))).into()
}

/// A finished result, as the HTML report has it.
#[derive(Template)]
#[template(path = "console/result.html")]
pub(super) struct ResultView {
    pub page: html::Page,
    pub downloads: Vec<(&'static str, String, String)>,
    /// Each one's name and address.
    pub actions: Vec<(&'static str, String)>,
    pub remarks: Vec<String>,
}

/// Only a file that ends in `.toml` is listed as a plan.
pub(super) fn plan_name(typed: &str) -> String {
    let typed = typed.trim();
    if typed.is_empty() || typed.ends_with(".toml") { typed.to_owned() } else { format!("{typed}.toml") }
}
