//! What the renderings say, apart from how they look: headings, notes and tables of plain text.
//! The terminal, Markdown and HTML each lay these out and do their own escaping.

pub mod bisection;
pub mod check;
pub mod comparison;
pub mod course;
pub mod figures;
pub mod history;
pub mod names;
pub mod point;
pub mod profile;
pub mod progress;
pub mod resources;
pub mod run;
pub mod series;
pub mod streams;
pub mod timings;
pub mod tuning;
pub mod verdict;

use crate::humanize;

/// What a piece of text means to the reader. Colour follows it, and the words never rely on colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Bad,
    Doubt,
    Muted,
}

#[derive(Clone, Debug)]
pub enum Block {
    Title(String),
    Heading(String),
    Subheading(String),
    Text(String),
    SmallPrint(String),
    /// A server's output or a command, with its lines kept.
    Verbatim(String),
    Notes(Vec<Note>),
    Table(Table),
}

/// A labelled remark.
#[derive(Clone, Debug)]
pub struct Note {
    pub tone: Tone,
    pub label: String,
    pub text: String,
}

impl Note {
    pub fn new(tone: Tone, label: impl Into<String>, text: impl Into<String>) -> Self {
        Self { tone, label: label.into(), text: text.into() }
    }

    pub fn plain(label: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(Tone::Plain, label, text)
    }
}

/// The notes as a block, or nothing if there are none.
pub fn notes(notes: impl IntoIterator<Item = Note>) -> Option<Block> {
    let notes: Vec<Note> = notes.into_iter().collect();
    (!notes.is_empty()).then_some(Block::Notes(notes))
}

/// The first few notes, and a count of the rest.
pub fn first_notes(mut all: Vec<Note>, most: usize, noun: &str) -> Vec<Note> {
    if all.len() > most + 1 {
        let rest = humanize::counted((all.len() - most) as u64, &format!("more {noun}"));
        all.truncate(most);
        all.push(Note::new(Tone::Muted, "Not shown", format!("{rest}, which the JSON report holds.")));
    }
    all
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub title: String,
    /// What the cells' asides are.
    pub aside: &'static str,
    /// Figures are set flush right.
    pub numeric: bool,
}

impl Column {
    pub fn text(title: impl Into<String>) -> Self {
        Self { title: title.into(), aside: "", numeric: false }
    }

    pub fn figure(title: impl Into<String>) -> Self {
        Self { numeric: true, ..Self::text(title) }
    }

    pub fn with_aside(self, aside: &'static str) -> Self {
        Self { aside, ..self }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    /// One for each column.
    pub cells: Vec<Cell>,
    /// How deep it lies in a tree.
    pub depth: usize,
    /// The row to look at first.
    pub marked: bool,
}

impl From<Vec<Cell>> for Row {
    fn from(cells: Vec<Cell>) -> Self {
        Self { cells, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub text: String,
    /// Set after the text and more quietly: an interval, or reasons.
    pub aside: String,
    pub tone: Tone,
}

impl Cell {
    pub fn toned(tone: Tone, text: impl Into<String>) -> Self {
        Self { text: text.into(), aside: String::new(), tone }
    }

    pub fn with_aside(self, aside: impl Into<String>) -> Self {
        Self { aside: aside.into(), ..self }
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::toned(if text == figures::UNKNOWN { Tone::Muted } else { Tone::Plain }, text)
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Table {
    pub fn new(columns: impl IntoIterator<Item = Column>, rows: impl IntoIterator<Item = impl Into<Row>>) -> Self {
        Self { columns: columns.into_iter().collect(), rows: rows.into_iter().map(Into::into).collect() }
    }

    /// Drops the columns that have nothing in any row, so that one definition serves every sort of run.
    pub fn without_empty_columns(mut self) -> Self {
        for index in (1..self.columns.len()).rev() {
            if self.rows.iter().all(|row| matches!(row.cells[index].text.as_str(), "" | figures::UNKNOWN)) {
                self.columns.remove(index);
                self.rows.iter_mut().for_each(|row| drop(row.cells.remove(index)));
            }
        }
        self
    }
}

/// Untrusted text for a place that holds one line.
pub fn one_line(text: &str) -> String {
    humanize::printable(text).replace(['\n', '\t', '\u{2028}', '\u{2029}'], " ")
}
