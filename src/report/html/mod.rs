//! One self-contained page: charts are inline SVG, there is no script, and nothing is fetched.

pub mod axis;
pub mod chart;
pub mod curves;
mod flame;
pub mod live;
pub mod point;
pub mod profile;
pub mod provenance;
pub mod text;

use super::view::{Block, Cell, Note, Rank, Table, Tone};
use crate::humanize;
use askama::Template;
use chart::Chart;

/// On a phone, a column of longer texts would be a word wide and many lines high.
const LONGEST_BESIDE_FIGURES: usize = 36;

/// The styles of every page, for one that links to them.
pub(crate) const STYLE: &str =
    concat!(include_str!("../../../templates/report/page.css"), include_str!("../../../templates/report/chart.css"));

pub(crate) fn blocks(blocks: Vec<Block>) -> String {
    written(Part::Blocks(blocks))
}

/// The templates escape markup. What could steer a terminal or reorder a line can only be users' text.
pub(crate) fn written(template: impl Template) -> String {
    humanize::printable(&template.to_string())
}

#[derive(Template)]
#[template(path = "report/page.html")]
pub struct Page {
    pub title: String,
    /// When and where, under the title.
    pub byline: Vec<String>,
    pub parts: Vec<Part>,
}

/// The markup of some parts, for another page to hold.
pub fn markup(parts: Vec<Part>) -> String {
    parts.into_iter().map(written).collect()
}

/// A few large figures that claim no more than their sentence.
pub struct Headline {
    pub name: String,
    /// The id of the section with the details.
    pub section: Option<String>,
    pub figures: Vec<(&'static str, Cell)>,
    pub sentence: String,
}

/// A stretch of a page.
#[derive(Template)]
#[template(path = "report/part.html")]
pub enum Part {
    Blocks(Vec<Block>),
    /// Whether the result can be trusted, at a glance.
    Checks(Vec<Note>),
    Answers(Vec<Headline>),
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
    pub fn charts(charts: impl IntoIterator<Item = Option<Chart>>) -> Self {
        Self::Charts(charts.into_iter().flatten().collect())
    }

    pub fn section(id: &str, blocks: Vec<Block>) -> Option<Self> {
        (!blocks.is_empty()).then(|| Self::Section(id.into(), vec![Self::Blocks(blocks)]))
    }
}

impl Table {
    /// For each column, the attribute that gives its place on a phone.
    fn places_on_a_phone(&self) -> Vec<&'static str> {
        let mut places = Vec::new();
        for (index, column) in self.columns.iter().enumerate() {
            let mut cells = self.rows.iter().filter_map(|row| row.cells.get(index));
            let has_bad_figures = column.numeric && cells.clone().any(|cell| cell.tone == Tone::Bad);
            if index > 0 && !column.numeric && cells.any(|cell| cell.text.chars().count() > LONGEST_BESIDE_FIGURES) {
                places.push(" data-own-line");
            } else if column.rank == Rank::Leading || has_bad_figures {
                places.push(" data-leads");
            } else {
                places.push("");
            }
        }
        places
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
pub fn warnings_check(warnings: &[super::Warning]) -> Note {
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
