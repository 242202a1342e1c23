//! Earlier runs: as a list, two against each other, and as a trend.

use super::layout::{PageLayout, ResultView, Tab, address, address_of, downloads, sentence};
use super::run::Heading;
use crate::commands::{self, Command};
use crate::console::api::download;
use crate::console::app::{App, FormFields, HttpResult};
use crate::report::view::{Cell, Tone, figures, names};
use crate::report::{Layout as _, Outcome, Report};
use crate::service::{Entry, Job, RunFilter, RunStatus};
use crate::{Error, humanize};
use askama::Template;
use axum::extract::State;
use http::Uri;

const ON_A_PAGE: usize = 25;
const STATUSES: [RunStatus; 5] =
    [RunStatus::Complete, RunStatus::Interrupted, RunStatus::Failed, RunStatus::Running, RunStatus::Queued];

#[derive(Template)]
#[template(path = "console/runs.html")]
struct List {
    filter: RunFilter,
    questions: Vec<&'static Command>,
    statuses: [String; 5],
    rows: Vec<RunRow>,
    /// Which of how many these are.
    extent: String,
    newer: Option<String>,
    older: Option<String>,
    trend: String,
    damaged: Vec<String>,
}

struct RunRow {
    id: String,
    address: String,
    subject: String,
    question: &'static str,
    when: String,
    status: String,
    tone: Tone,
    /// What a complete run came to, if that is not a pass.
    result: Option<Cell>,
    answer: String,
    can_compare: bool,
}

#[derive(Template)]
#[template(path = "console/trend.html")]
struct TrendView {
    search: String,
    /// None if there is no run to show.
    result: Option<ResultView>,
}

pub(super) async fn list(State(app): State<App>, uri: Uri) -> HttpResult {
    app.blocking(move |app| {
        let given = FormFields::of_query(&uri);
        let (filter, offset) = (given.filter(), given.whole("offset", 0, u32::MAX as usize)?);
        let (all, damaged) = app.service.runs(&filter)?;
        let offset = offset.min(all.len().saturating_sub(1) / ON_A_PAGE * ON_A_PAGE);
        let rows: Vec<RunRow> = all.iter().skip(offset).take(ON_A_PAGE).map(|entry| row(app, entry)).collect();
        let chosen = ["search", "command", "status"].map(|name| (name, given.get(name)));
        let page_at = |offset: usize| address("/runs", chosen.into_iter().chain([("offset", &*offset.to_string())]));
        let total = humanize::counted(all.len() as u64, "run");
        let list = List {
            extent: if all.len() > ON_A_PAGE {
                format!("{} to {} of {total}", offset + 1, offset + rows.len())
            } else {
                total
            },
            newer: (offset > 0).then(|| page_at(offset.saturating_sub(ON_A_PAGE))),
            older: (offset + ON_A_PAGE < all.len()).then(|| page_at(offset + ON_A_PAGE)),
            trend: address("/trend", chosen),
            questions: commands::measuring().collect(),
            statuses: STATUSES.map(names::serialised),
            damaged: damaged.iter().map(|why| sentence(why)).collect(),
            filter,
            rows,
        };
        Ok(PageLayout::new(app, Tab::Runs, "Runs").around(list))
    })
    .await
}

fn row(app: &App, Entry { run_id, status, about, sentence: answer, error, git, result, .. }: &Entry) -> RunRow {
    let Heading { question, subject } = Heading::of(app, about);
    let commit = git.as_ref().map(|git| format!(", {}", names::checkout(git))).unwrap_or_default();
    let cause = error
        .as_ref()
        .and_then(|error| error.lines().next())
        .map(|line| sentence(line.trim_end_matches(" Its last output:")));
    RunRow {
        id: run_id.clone(),
        address: address_of(run_id),
        subject,
        question,
        when: figures::time(&about.started_at) + &commit,
        status: names::serialised(status),
        tone: match status {
            RunStatus::Complete => Tone::Muted,
            RunStatus::Failed => Tone::Bad,
            RunStatus::Interrupted => Tone::Doubt,
            RunStatus::Queued | RunStatus::Running => Tone::Good,
        },
        result: match result {
            Some(Outcome::FellShort) => Some(Cell::toned(Tone::Bad, "fell short")),
            Some(Outcome::Finding) => Some(Cell::toned(Tone::Bad, "wrong answers")),
            Some(Outcome::Inconclusive) => Some(Cell::toned(Tone::Doubt, "inconclusive")),
            _ => None,
        },
        answer: cause.or(answer.clone()).unwrap_or_default(),
        can_compare: answer.is_some()
            && commands::named(about.command).is_some_and(|command| command.kind.reader.kind == Report::KIND),
    }
}

/// The list sends two as `run`, of which the earlier is the base.
pub(super) async fn compare(State(app): State<App>, uri: Uri) -> HttpResult {
    app.blocking(move |app| {
        let given = FormFields::of_query(&uri);
        let ticked: Vec<&str> = given.0.iter().filter(|(name, _)| name == "run").map(|(_, id)| id.as_str()).collect();
        let order = |job: &Job| (job.about.started_at.clone(), job.id.clone());
        let [base, candidate] = match (&ticked[..], [given.get("base"), given.get("candidate")]) {
            (&[first, second], _) if order(&app.known(first)?) <= order(&app.known(second)?) => [first, second],
            (&[first, second], _) => [second, first],
            ([], named) if !named.contains(&"") => named,
            _ => {
                return Err(Error::Refused(
                    "a comparison takes two runs; go back to the list and tick exactly two".into(),
                )
                .into());
            }
        };
        let jobs = [app.known(base)?, app.known(candidate)?];
        let mut comparison = app.service.compare(base, candidate, None)?;
        if !given.get("download").is_empty() {
            return download(given.get("download"), Ok(&comparison));
        }
        let mut labels = ["Earlier run", "Later run"];
        labels.rotate_left(usize::from(order(&jobs[0]) > order(&jobs[1])));
        for ((side, id), label) in
            [(&mut comparison.base, base), (&mut comparison.candidate, candidate)].into_iter().zip(labels)
        {
            // With the reports at hand, the page can draw one curve over the other.
            (side.label, side.report) = (label.into(), Some(app.service.report(id)?.into()));
        }
        let link = |base: &str, candidate: &str, file: &str| {
            address("/compare", [("base", base), ("candidate", candidate), ("download", file)])
        };
        let view = ResultView {
            page: comparison.page(),
            downloads: downloads("comparison", |file| link(base, candidate, file)),
            actions: vec![
                ("Open the base", address_of(base)),
                ("Open the candidate", address_of(candidate)),
                ("Swap them", link(candidate, base, "")),
            ],
            remarks: Vec::new(),
        };
        Ok(PageLayout::new(app, Tab::None, "Comparison").around(view))
    })
    .await
}

pub(super) async fn trend(State(app): State<App>, uri: Uri) -> HttpResult {
    app.blocking(move |app| {
        let given = FormFields::of_query(&uri);
        let document = app.service.trend(&given.filter())?;
        if !given.get("download").is_empty() {
            return download(given.get("download"), Ok(&document));
        }
        let chosen = ["search", "command", "status"].map(|name| (name, given.get(name)));
        let result = (!document.trends.is_empty()).then(|| ResultView {
            page: document.page(),
            downloads: downloads("trend", |file| address("/trend", chosen.into_iter().chain([("download", file)]))),
            actions: vec![("List these runs", address("/runs", chosen))],
            remarks: Vec::new(),
        });
        Ok(PageLayout::new(app, Tab::Trend, "Trend").around(TrendView { search: given.get("search").into(), result }))
    })
    .await
}
