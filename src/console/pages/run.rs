//! A run's page: its progress while it lasts, and then its result.

use super::form;
use super::layout::{PageLayout, ResultView, address, address_of, downloads, sentence};
use crate::console::app::{App, HttpResult};
use crate::console::guard::API;
use crate::console::problem::Problem;
use crate::report::html::{self, live};
use crate::report::view::progress::{activity, time_left};
use crate::report::view::{self, Block};
use crate::service::{About, FinishedJob, Job, JobState, Underway};
use crate::{Error, commands, humanize};
use askama::Template;
use axum::extract::{self, Path};
use axum::response::{IntoResponse as _, Redirect, Response};
use http::StatusCode;

#[derive(Template)]
#[template(path = "console/run.html")]
struct RunPage {
    address: String,
    heading: Heading,
    /// Markup, as are the next three. Once there is one, it is all that is shown.
    ending: Option<String>,
    status: String,
    seconds: String,
    results: String,
    is_one_run: bool,
}

pub(super) struct Heading {
    pub question: &'static str,
    pub subject: String,
}

#[derive(Default, Template)]
#[template(path = "console/status.html")]
struct StatusView {
    phase: String,
    detail: String,
    time_left: String,
    /// In thousandths.
    done: u32,
    findings: usize,
}

#[derive(Template)]
#[template(path = "console/aborted.html")]
struct Aborted {
    heading: Heading,
    /// None if it was cancelled.
    error: Option<String>,
    again: Option<String>,
}

pub(super) async fn page(extract::State(app): extract::State<App>, Path(id): Path<String>) -> HttpResult {
    app.blocking(move |app| Ok(shown(app, &app.known(&id)?))).await
}

/// The run of a command with `--watch`.
pub(super) async fn only(extract::State(app): extract::State<App>) -> HttpResult {
    let job = app.service.jobs.all().pop().ok_or(Problem::new(StatusCode::NOT_FOUND, "the run has not begun"))?;
    app.blocking(move |app| Ok(shown(app, &job))).await
}

pub(super) async fn cancel(extract::State(app): extract::State<App>, Path(id): Path<String>) -> HttpResult {
    app.service.jobs.cancel(&app.job(id.clone()).await?);
    Ok(Redirect::to(&address_of(&id)).into_response())
}

fn shown(app: &App, job: &Job) -> Response {
    let (state, heading) = (job.state(), Heading::of(app, &job.about));
    let layout = PageLayout::of_run(app, job, &heading.subject);
    layout.around(RunPage {
        address: address_of(&job.id),
        heading,
        ending: ending(app, job, &state),
        status: status(app, job, &state),
        seconds: seconds(&state),
        results: results(&state),
        is_one_run: app.is_one_run(),
    })
}

impl Heading {
    pub fn of(app: &App, about: &About) -> Self {
        let plan = about.plan.as_ref().map(|plan| format!(" in {}", app.shortened(plan))).unwrap_or_default();
        let question = commands::named(about.command).map_or(about.command, |command| command.question);
        let mut subject = format!("{}{plan}", about.target);
        for (field, value) in form::fields_of(&about.words) {
            subject.extend(
                field.strip_prefix(form::VARIABLE).map(|name| format!(", {name}={}", humanize::cut(&value, 40))),
            );
        }
        Self { question, subject }
    }
}

pub(super) fn status(app: &App, job: &Job, state: &JobState) -> String {
    let mut status = match state {
        JobState::Running(now) => underway(now),
        JobState::Queued => {
            let earlier = app
                .service
                .jobs
                .all()
                .iter()
                .take_while(|other| other.id != job.id)
                .filter(|other| !other.is_over())
                .count();
            let detail = format!(
                "It waits for {}, since two at once would spoil both.",
                humanize::counted(earlier as u64, "other run")
            );
            StatusView { phase: "Queued".into(), detail, ..StatusView::default() }
        }
        _ => StatusView { phase: "Getting ready".into(), ..StatusView::default() },
    };
    if job.is_cancelled() {
        (status.phase, status.time_left) = ("Cancelled: cleaning up".into(), String::new());
    }
    html::written(status)
}

fn underway(now: &Underway) -> StatusView {
    let (spent, left) = (now.began.elapsed().as_secs_f64(), now.seconds_left());
    let place = match now.trials {
        0 => String::new(),
        _ if now.has_budget => format!("{} finished.", humanize::counted(now.trials_finished as u64, "trial")),
        trials => format!("{} of {} finished.", now.trials_finished, humanize::counted(trials as u64, "trial")),
    };
    let subject = if now.subject.is_empty() { String::new() } else { format!("{}. ", now.subject) };
    StatusView {
        phase: activity(now.activity).into(),
        detail: subject + &place,
        // A build's length is not known.
        time_left: if left > 0.0 && now.activity != crate::record::Activity::Building {
            time_left(left, now.has_budget)
        } else {
            String::new()
        },
        done: if now.trials == 0 { 0 } else { (1e3 * spent / (spent + left.max(1.0))) as u32 },
        findings: now.findings.len(),
    }
}

pub(super) fn seconds(state: &JobState) -> String {
    let readings: Vec<_> =
        if let JobState::Running(now) = state { now.readings.iter().copied().collect() } else { Vec::new() };
    or_note(live::seconds(&readings), "There has been no load yet.")
}

pub(super) fn results(state: &JobState) -> String {
    let so_far = if let JobState::Running(now) = state { now.so_far.as_deref() } else { None };
    or_note(
        so_far.map(|document| html::markup(document.figures_so_far())).unwrap_or_default(),
        "There are no figures yet. They come as trials finish.",
    )
}

fn or_note(markup: String, note: &str) -> String {
    if markup.trim().is_empty() { html::blocks(vec![Block::SmallPrint(view::one_line(note))]) } else { markup }
}

pub(super) fn ending(app: &App, job: &Job, state: &JobState) -> Option<String> {
    let plan = job.about.plan.as_deref().map(|plan| app.shortened(plan));
    let can_run = |plan: &String| app.root().is_ok_and(|root| root.file(plan.as_ref()).is_ok());
    let fields = form::fields_of(&job.about.words);
    let again = plan.filter(can_run).map(|plan| {
        let mut pairs = vec![("plan", plan.as_str()), ("command", job.about.command)];
        pairs.extend(fields.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        address("/new", pairs)
    });
    match state {
        JobState::Ended(finished) => Some(html::written(result(app, job, finished, again))),
        JobState::Aborted(error) => {
            let error = (!matches!(error, Error::Interrupted)).then(|| sentence(&error.to_string()));
            Some(html::written(Aborted { heading: Heading::of(app, &job.about), error, again }))
        }
        _ => None,
    }
}

fn result(app: &App, job: &Job, FinishedJob { document, saved }: &FinishedJob, again: Option<String>) -> ResultView {
    let mut remarks: Vec<String> = saved.troubles().iter().map(|trouble| sentence(trouble)).collect();
    let mut downloads = downloads(&job.id, |file| format!("{API}{}/{file}", address_of(&job.id)));
    if app.is_one_run() {
        downloads.clear();
        remarks.push(
            "The command has ended, so this page cannot be loaded again. To keep a report, run it with --report."
                .into(),
        );
    } else if !document.profiles().is_empty() {
        let address = format!("{API}{}/report.folded", address_of(&job.id));
        downloads.push(("Folded stacks", address, format!("{}.folded", job.id)));
    }
    let actions = again.map(|address| ("Measure this plan again", address)).into_iter().collect();
    ResultView { page: document.page(), downloads, actions, remarks }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Activity;
    use std::time::{Duration, Instant};

    #[test]
    fn the_time_left_shows_until_the_run_is_overdue() {
        let shown = |left: Duration| {
            let now = Underway {
                trials_finished: 2,
                trials: 3,
                has_budget: false,
                findings: Vec::new(),
                began: Instant::now(),
                due: Instant::now() + left,
                activity: Activity::Starting,
                subject: String::new(),
                is_watched: true,
                readings: Default::default(),
                so_far: None,
            };
            html::written(underway(&now)).contains(" left")
        };
        assert_eq!([Duration::from_secs(86_400), Duration::ZERO].map(shown), [true, false]);
    }
}
