//! Lays a summary out for a terminal. The width is fixed, so that the text depends on the document alone.

use super::view::{Block, Cell, Column, Note, Table, Tone, one_line};
use crate::humanize;
use unicode_width::UnicodeWidthStr as _;

const WIDTH: usize = 120;
const GAP: &str = "  ";
/// One long name does not push a whole table off the screen.
const MOST_CELL_CHARACTERS: usize = 60;

pub(crate) fn render(blocks: &[Block], colour: bool) -> String {
    let mut screen = Screen { text: String::new(), colour };
    let mut previous: Option<&Block> = None;
    for block in blocks {
        let belongs_to_previous = matches!(
            (previous, block),
            (None | Some(Block::Heading(_) | Block::Subheading(_)), _)
                | (Some(Block::Title(_) | Block::Table(_)), Block::SmallPrint(_))
                | (_, Block::Verbatim(_))
        );
        if !belongs_to_previous {
            screen.text.push('\n');
        }
        screen.block(block);
        previous = Some(block);
    }
    screen.text
}

struct Screen {
    text: String,
    colour: bool,
}

/// The parameters of an ANSI style.
type Style = &'static str;
const BOLD: Style = "1";
const DIM: Style = "2";

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => "",
        Tone::Good => "32",
        Tone::Bad => "31",
        Tone::Doubt => "33",
        Tone::Muted => DIM,
    }
}

impl Screen {
    fn styled(&self, style: Style, text: &str) -> String {
        match self.colour && !style.is_empty() && !text.is_empty() {
            true => format!("\x1b[{style}m{text}\x1b[0m"),
            false => text.to_owned(),
        }
    }

    fn line(&mut self, line: &str) {
        self.text.push_str(line.trim_end());
        self.text.push('\n');
    }

    fn block(&mut self, block: &Block) {
        match block {
            Block::Title(text) | Block::Subheading(text) => self.paragraph(BOLD, text),
            Block::Heading(text) => {
                let text = one_line(text);
                let rule = "─".repeat(WIDTH.saturating_sub(text.width() + 1));
                self.line(&format!("{} {}", self.styled(BOLD, &text), self.styled(DIM, &rule)));
            }
            Block::Text(text) => self.paragraph("", text),
            Block::SmallPrint(text) => self.paragraph(DIM, text),
            Block::Verbatim(text) => {
                humanize::printable(text)
                    .lines()
                    .for_each(|line| self.line(&format!("  {} {line}", self.styled(DIM, "│"))));
            }
            Block::Notes(notes) => notes.iter().for_each(|note| self.note(note)),
            Block::Table(table) => self.table(table),
        }
    }

    fn paragraph(&mut self, style: Style, text: &str) {
        wrap(text, WIDTH, WIDTH).iter().for_each(|line| self.line(&self.styled(style, line)));
    }

    fn note(&mut self, note: &Note) {
        let label = one_line(&note.label) + ":";
        let lines = wrap(&note.text, WIDTH.saturating_sub(label.width() + 1), WIDTH - GAP.len());
        let label = self.styled(if note.tone == Tone::Plain { BOLD } else { style(note.tone) }, &label);
        self.line(&format!("{label} {}", lines[0]));
        lines[1..].iter().for_each(|line| self.line(&format!("{GAP}{line}")));
    }

    fn table(&mut self, table: &Table) {
        let title = |column: &Column| Cell::toned(Tone::Muted, &column.title).with_aside(column.aside);
        let header: Vec<Cell> = table.columns.iter().map(|column| fitted(&title(column), 0)).collect();
        let body = table.rows.iter().map(|row| {
            let indent = |index: usize| if index == 0 { row.depth } else { 0 };
            (row.cells.iter().enumerate().map(|(index, cell)| fitted(cell, indent(index))).collect(), row.marked)
        });
        let rows: Vec<(Vec<Cell>, bool)> = [(header, false)].into_iter().chain(body).collect();
        let widest =
            |index: usize, part: fn(&Cell) -> usize| rows.iter().map(|row| part(&row.0[index])).max().unwrap_or(0);
        let widths: Vec<[usize; 2]> = (0..table.columns.len())
            .map(|index| [widest(index, |cell| cell.text.width()), widest(index, |cell| cell.aside.width())])
            .collect();

        for (cells, marked) in &rows {
            let (mut line, mut used, mut overflow) = (String::new(), 0, None);
            for (index, cell) in cells.iter().enumerate() {
                let [text_width, aside_width] = widths[index];
                let text =
                    self.styled(if *marked && cell.tone == Tone::Plain { BOLD } else { style(cell.tone) }, &cell.text);
                let (aside, padding) = (self.styled(DIM, &cell.aside), " ".repeat(text_width - cell.text.width()));
                let aside_padding = " ".repeat(aside_width - cell.aside.width());
                // A closing parenthesis parts two columns well enough.
                let gap = if aside_width > 0 { " " } else { GAP };
                if table.columns[index].numeric {
                    line += &format!("{padding}{text}{aside}{aside_padding}{gap}");
                } else if index + 1 == cells.len()
                    && !aside.is_empty()
                    && used + cell.text.width() + cell.aside.width() > WIDTH
                {
                    // Long reasons go beneath their row, where a wrapping terminal would tear the table.
                    line += &text;
                    overflow = Some(
                        " ".repeat(used.min(WIDTH.saturating_sub(cell.aside.width()) + 1).saturating_sub(1)) + &aside,
                    );
                } else {
                    line += &format!("{text}{aside}{padding}{aside_padding}{gap}");
                }
                used += text_width + aside_width + gap.len();
            }
            self.line(&line);
            overflow.iter().for_each(|line| self.line(line));
        }
    }
}

/// The cell as it will be printed.
fn fitted(cell: &Cell, depth: usize) -> Cell {
    let text = GAP.repeat(depth) + &humanize::cut(&one_line(&cell.text), MOST_CELL_CHARACTERS);
    let aside = if cell.aside.is_empty() { String::new() } else { format!(" ({})", one_line(&cell.aside)) };
    Cell { text, aside, tone: cell.tone }
}

/// At least one line. A figure stays with its unit, and a word longer than a line is left whole.
fn wrap(text: &str, first_width: usize, width: usize) -> Vec<String> {
    let text = one_line(text);
    let mut pieces: Vec<String> = Vec::new();
    for word in text.split(' ').filter(|word| !word.is_empty()) {
        let is_unit = matches!(word.trim_end_matches(|c: char| c.is_ascii_punctuation()), "µs" | "ms" | "s");
        match pieces.last_mut() {
            Some(figure) if is_unit && figure.ends_with(|c: char| c.is_ascii_digit()) => *figure += &format!(" {word}"),
            _ => pieces.push(word.to_owned()),
        }
    }
    let (mut lines, mut line, mut room) = (Vec::new(), String::new(), first_width);
    for piece in pieces {
        if !line.is_empty() && line.width() + 1 + piece.width() > room {
            lines.push(std::mem::take(&mut line));
            room = width;
        }
        line += if line.is_empty() { "" } else { " " };
        line += &piece;
    }
    lines.push(line);
    lines
}
