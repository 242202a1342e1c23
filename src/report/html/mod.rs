//! One self-contained page: charts are inline SVG, there is no script, and nothing is fetched.

mod answer;
mod axis;
mod bisection;
mod chart;
mod check;
mod comparison;
mod curves;
mod flame;
mod history;
pub(crate) mod live;
mod point;
mod profile;
mod provenance;
mod ranking;
mod run;
pub(crate) mod text;
mod timeline;
mod verdict;

use super::document::{Document, Subject};
use super::view::{self, Block, Cell, Note, Rank, Tone};
use crate::humanize;
use answer::Answer;
use askama::Template;
use chart::Chart;

/// The styles of every page, for one that links to them.
pub(crate) const STYLE: &str =
    concat!(include_str!("../../../templates/report/page.css"), include_str!("../../../templates/report/chart.css"));

pub(super) fn render(subject: Subject) -> String {
    written(page(subject))
}

/// A result's page in pieces, for another page to hold.
pub(crate) struct Embedded {
    pub title: String,
    pub byline: Vec<String>,
    /// Markup.
    pub body: String,
}

pub(crate) fn embedded(document: &Document) -> Embedded {
    let Page { title, byline, parts } = page(document.subject());
    Embedded { title, byline, body: parts.into_iter().map(written).collect() }
}

pub(crate) fn blocks(blocks: Vec<Block>) -> String {
    written(Part::Blocks(blocks))
}

fn page(subject: Subject) -> Page {
    match subject {
        Subject::Capacity(report) => run::page(report),
        Subject::Comparison(comparison) => comparison::page(comparison),
        Subject::History(history) => history::page(history),
        Subject::Bisection(bisection) => bisection::page(bisection),
        Subject::Check(check) => check::page(check),
        Subject::Spike(of) => verdict::page(
            view::course::of_spike(of),
            timeline::charts(&of.header, &of.record.timeline, of.answer.recovery_seconds),
        ),
        Subject::Soak(of) => {
            verdict::page(view::course::of_soak(of), timeline::charts(&of.header, &of.record.timeline, None))
        }
        Subject::Tuning(of) => verdict::page(view::tuning::of(of), Vec::from_iter(ranking::chart(&of.answer))),
    }
}

/// The templates escape markup. What could steer a terminal or reorder a line can only be users' text.
pub(crate) fn written(template: impl Template) -> String {
    humanize::printable(&template.to_string())
}

#[derive(Template)]
#[template(path = "report/page.html")]
struct Page {
    title: String,
    /// When and where, under the title.
    byline: Vec<String>,
    parts: Vec<Part>,
}

/// A stretch of a page.
#[derive(Template)]
#[template(path = "report/part.html")]
enum Part {
    Blocks(Vec<Block>),
    /// Whether the result can be trusted, at a glance.
    Checks(Vec<Note>),
    Answers(Vec<Answer>),
    Charts(Vec<Chart>),
    Flame(flame::Flame),
    /// Names and values in two columns.
    Facts(Vec<Note>),
    /// Closed until the reader opens it.
    Fold(Vec<Cell>, Vec<Part>),
    /// With an id to link to.
    Section(String, Vec<Part>),
}

impl From<Block> for Part {
    fn from(block: Block) -> Self {
        Self::Blocks(vec![block])
    }
}

impl Part {
    /// The charts that have something to show.
    fn charts(charts: impl IntoIterator<Item = Option<Chart>>) -> Self {
        Self::Charts(charts.into_iter().flatten().collect())
    }

    fn section(id: &str, blocks: Vec<Block>) -> Option<Self> {
        (!blocks.is_empty()).then(|| Self::Section(id.into(), vec![Self::Blocks(blocks)]))
    }
}

impl Tone {
    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Doubt => "doubt",
            Self::Muted => "muted",
        }
    }
}

/// How many warnings there are, and of what sorts.
fn warnings_check(warnings: &[super::Warning]) -> Note {
    let kinds: indexmap::IndexSet<String> =
        warnings.iter().map(|warning| super::view::names::warning(warning.kind).to_lowercase()).collect();
    match warnings.len() as u64 {
        0 => Note::new(Tone::Good, "Warnings", "none"),
        count => Note::new(Tone::Doubt, "Warnings", format!("{}; {}", humanize::count(count), humanize::list(kinds))),
    }
}

impl Note {
    /// A check reads `verdict; detail`.
    fn verdict_and_detail(&self) -> (&str, &str) {
        self.text.split_once("; ").unwrap_or((&self.text, ""))
    }
}
