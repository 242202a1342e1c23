//! What the renderings say, apart from how they look: headings, notes and tables of plain text.
//! The terminal, Markdown and HTML each lay these out and do their own escaping.

pub mod figures;
pub mod names;
pub mod point;
pub mod profile;
pub mod progress;
pub mod resources;
pub mod row_names;
pub mod run;
pub mod series;
pub mod streams;
pub mod timings;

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
    /// A server's output, with its lines kept.
    Verbatim(String),
    /// One to copy and run.
    Command(String),
    /// Lines to copy into a file.
    Code(String),
    Notes(Vec<Note>),
    Table(Table),
}

/// A result in its parts, which a page and a terminal put in different orders.
#[derive(Default)]
pub struct Summary {
    /// The title, and what has to be known before any figure.
    pub opening: Vec<Block>,
    pub answer: Vec<Block>,
    pub details: Vec<Block>,
    /// How it was measured, and whether all was well.
    pub method: Vec<Note>,
}

impl Summary {
    /// A page is read from its top.
    pub fn answer_first(self) -> Vec<Block> {
        [self.opening, self.answer, self.details, section("How it was measured", self.method)].concat()
    }

    /// In a terminal the eye rests at the end. Of the method, only what went wrong is worth a line.
    pub fn answer_last(mut self) -> Vec<Block> {
        self.method.retain(|note| matches!(note.tone, Tone::Bad | Tone::Doubt));
        let rule = (!self.answer.is_empty()).then(|| Block::Heading("Answer".into()));
        [self.opening, self.details, Vec::from_iter(notes(self.method)), Vec::from_iter(rule), self.answer].concat()
    }
}

/// The question that follows from an answer, with the command that asks it.
pub fn next(purpose: &str, command: Option<Vec<String>>) -> Vec<Block> {
    let Some(command) = command else { return Vec::new() };
    vec![Block::Notes(vec![Note::plain("Next", purpose)]), Block::Command(humanize::command_line(&command))]
}

/// The notes under a heading, or nothing if there are none.
pub fn section(heading: &str, all: Vec<Note>) -> Vec<Block> {
    notes(all).map(|notes| vec![Block::Heading(heading.into()), notes]).unwrap_or_default()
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
    pub rank: Rank,
}

/// What a column's fate is where there is no room for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// The first to go.
    Minor,
    Usual,
    /// Stays in view beside the row's name.
    Leading,
}

impl Column {
    pub fn text(title: impl Into<String>) -> Self {
        Self { title: title.into(), aside: "", numeric: false, rank: Rank::Usual }
    }

    pub fn figure(title: impl Into<String>) -> Self {
        Self { numeric: true, ..Self::text(title) }
    }

    pub fn with_aside(self, aside: &'static str) -> Self {
        Self { aside, ..self }
    }

    pub fn leading(self) -> Self {
        Self { rank: Rank::Leading, ..self }
    }

    pub fn minor(self) -> Self {
        Self { rank: Rank::Minor, ..self }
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
    /// On a page, the id of the section that it leads to.
    pub section: Option<String>,
}

impl Cell {
    pub fn toned(tone: Tone, text: impl Into<String>) -> Self {
        Self { text: text.into(), tone, ..Self::default() }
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
                self.remove_column(index);
            }
        }
        self
    }

    pub fn without_column_if_blank(mut self, title: &str) -> Self {
        if let Some(index) = self.columns.iter().position(|column| column.title == title)
            && self.rows.iter().all(|row| row.cells[index].text.is_empty())
        {
            self.remove_column(index);
        }
        self
    }

    pub fn remove_column(&mut self, index: usize) -> Column {
        for row in &mut self.rows {
            row.cells.remove(index);
        }
        self.columns.remove(index)
    }
}

/// Untrusted text for a place that holds one line.
pub fn one_line(text: &str) -> String {
    humanize::printable(text).replace(['\n', '\t', '\u{2028}', '\u{2029}'], " ")
}

/// A message in pieces, each with whether it is a name or a command that the message has put in backticks.
/// Backticks that stand in any other way are a user's text, and stay.
pub fn code_spans(mut text: &str) -> Vec<(&str, bool)> {
    let (mut pieces, mut from) = (Vec::new(), 0);
    while let Some(open) = text[from..].find('`').map(|at| from + at) {
        from = open + 1;
        let Some((code, after)) = text[from..].split_once('`') else { break };
        let before = &text[..open];
        let stands_alone = (before.is_empty() || before.ends_with([' ', '(', '\n']))
            && (after.is_empty() || after.starts_with([' ', '\n', ')', '.', ',', ';', ':', '?']));
        if stands_alone && !code.is_empty() && code == code.trim() {
            pieces.extend([(before, false), (code, true)]);
            (text, from) = (after, 0);
        }
    }
    pieces.push((text, false));
    pieces
}
