//! The page that asks a question of a plan, and says what the answer would cost.

use super::form::{self, Field, VARIABLE};
use super::layout::{MistakeView, PageLayout, Tab, address, address_of};
use crate::commands::{self, Command};
use crate::console::app::{App, FormFields, HttpResult, read_body};
use crate::console::problem::Problem;
use crate::plan::DEFAULT_PLAN;
use crate::report::html;
use crate::report::view::Block;
use crate::service::{Root, Submission};
use crate::{Plan, humanize};
use askama::Template;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse as _, Redirect};
use http::{StatusCode, Uri};

const MOST_SCHEDULE_ROWS: usize = 200;

#[derive(Template)]
#[template(path = "console/start.html")]
struct StartPage {
    /// Empty for the reference server.
    plan: String,
    question: &'static Command,
    /// Each with its address.
    questions: Vec<(&'static Command, String)>,
    usual: Vec<Field>,
    others: Vec<Field>,
    preview: Result<Preview, MistakeView>,
    was_refused: bool,
}

impl StartPage {
    fn has_other_values(&self) -> bool {
        self.others.iter().any(|field| !field.value.is_empty())
    }
}

struct Preview {
    length: String,
    /// Markup.
    details: String,
    schedule: String,
    notes: Vec<String>,
    must_wait: bool,
    has_fresh_server: bool,
}

pub(super) async fn page(State(app): State<App>, uri: Uri) -> HttpResult {
    app.blocking(move |app| filled(app, FormFields::of_query(&uri), None)).await
}

pub(super) async fn submit(State(app): State<App>, body: Body) -> HttpResult {
    let given = FormFields::of(&read_body(body).await?);
    match app.start(form::submission(question(&given)?, &given)).await {
        Ok((job, _)) => Ok(Redirect::to(&address_of(&job.id)).into_response()),
        Err(problem) => app.blocking(move |app| filled(app, given, Some(problem))).await,
    }
}

fn question(given: &FormFields) -> HttpResult<&'static Command> {
    let asked = commands::measuring().find(|command| ["", command.name].contains(&given.get("command")));
    asked.ok_or(Problem::new(StatusCode::NOT_FOUND, "there is no such question"))
}

/// The form with what was `given`, and why it was refused if it was.
fn filled(app: &App, given: FormFields, refusal: Option<Problem>) -> HttpResult {
    let (root, question) = (app.root()?, question(&given)?);
    let plan = match given.get("plan") {
        "" if root.file(DEFAULT_PLAN.as_ref()).is_ok() => DEFAULT_PLAN.to_owned(),
        plan => plan.to_owned(),
    };
    let outline = if plan.is_empty() { Plan::reference()?.outline()? } else { root.plan(&plan).outline };
    let shown = without_secrets(&given, root, &plan);
    let [usual, others] = form::fields(question, &outline, &shown);
    // Another question is asked of the same server.
    let subject = shown.0.iter().filter(|(name, _)| name == "target" || name.starts_with(VARIABLE));
    let link = |other: &'static Command| {
        let own = [("plan", plan.as_str()), ("command", other.name)];
        let subject = subject.clone().map(|(name, value)| (name.as_str(), value.as_str()));
        (other, address("/new", own.into_iter().chain(subject).chain(other.preset.iter().copied())))
    };
    let was_refused = refusal.is_some();
    let status = refusal.as_ref().map_or(StatusCode::OK, |refusal| refusal.status);
    let preview = refusal.map_or_else(|| preview(app, &form::submission(question, &given)), Err);
    let preview = preview.map_err(|problem| MistakeView::of(root, &plan, &problem.error));
    let page = StartPage {
        questions: commands::measuring().map(link).collect(),
        question,
        usual,
        others,
        preview,
        plan,
        was_refused,
    };
    Ok((status, PageLayout::new(app, Tab::None, question.question).around(page)).into_response())
}

/// What was typed, as a page and its address may keep it. A marker is refused when it is sent again.
fn without_secrets(given: &FormFields, root: &Root, plan: &str) -> FormFields {
    let mut literals = root.file(plan.as_ref()).and_then(Plan::load).map(|plan| plan.literals()).unwrap_or_default();
    let mut hidden = given.clone();
    for (name, value) in &mut hidden.0 {
        *value = match name.strip_prefix(VARIABLE) {
            Some(variable) => literals.var(variable, value),
            None => value
                .split(' ')
                .map(|word| literals.flag_value(&format!("--{name}"), word))
                .collect::<Vec<_>>()
                .join(" "),
        };
    }
    hidden
}

fn preview(app: &App, submission: &Submission) -> HttpResult<Preview> {
    let (accepted, notes) = app.accept(submission)?;
    let (schedule, config) = (&accepted.prepared.experiment.schedule, accepted.prepared.experiment.config());
    let length = humanize::length(schedule.scheduled_seconds);
    let length = if !schedule.has_load() {
        "No load".into()
    } else if config.has_budget() || config.warmup_auto {
        format!("Up to {length}")
    } else {
        length
    };
    let (mut details, mut tables) = (Vec::new(), Vec::new());
    for block in app.service.preview(&accepted)? {
        match block {
            Block::Title(_) => {}
            Block::Table(mut table) => {
                let rest = table.rows.len().checked_sub(MOST_SCHEDULE_ROWS).filter(|&rest| rest > 0);
                table.rows.truncate(MOST_SCHEDULE_ROWS);
                tables.push(Block::Table(table));
                tables.extend(
                    rest.map(|rest| Block::SmallPrint(format!("{} more follow.", humanize::count(rest as u64)))),
                );
            }
            other => details.push(other),
        }
    }
    let must_wait = app.service.jobs.all().iter().any(|job| !job.is_over());
    Ok(Preview {
        length,
        details: html::blocks(details),
        schedule: html::blocks(tables),
        notes,
        must_wait,
        has_fresh_server: config.fresh_server,
    })
}
