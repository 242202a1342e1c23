//! Lays a summary out for a terminal, within the width of its window.

use super::view::{Block, Cell, Column, Note, Rank, Table, Tone, code_spans, one_line, row_names};
use crate::humanize;
use unicode_width::UnicodeWidthStr as _;

const GAP: &str = "  ";
/// One long name does not push a whole table off the screen.
const MOST_CELL_CHARACTERS: usize = 60;
const FEWEST_CELL_CHARACTERS: usize = 14;

#[derive(Clone, Copy)]
pub(crate) struct Window {
    width: usize,
    colour: bool,
}

impl Window {
    /// For a file or a pipe. Wider lines are hard to read in any window.
    pub const PLAIN: Self = Self { width: 120, colour: false };

    pub fn new(width: Option<usize>, colour: bool) -> Self {
        Self { width: width.map_or(Self::PLAIN.width, |width| width.clamp(40, Self::PLAIN.width)), colour }
    }
}

pub(crate) fn render(blocks: &[Block], Window { width, colour }: Window) -> String {
    let mut screen = Screen { text: String::new(), width, colour };
    let mut previous: Option<&Block> = None;
    for block in blocks {
        let belongs_to_previous = matches!(
            (previous, block),
            (None | Some(Block::Heading(_) | Block::Subheading(_)), _)
                | (Some(Block::Title(_) | Block::Table(_)), Block::SmallPrint(_))
                | (_, Block::Verbatim(_) | Block::Command(_))
        );
        if !belongs_to_previous {
            screen.text.push('\n');
        }
        screen.block(block);
        previous = Some(block);
    }
    screen.text
}

/// Colour takes the place of a message's backticks. It ends with each line, and leaves other styles as they are.
pub(crate) fn with_code_coloured(message: &str) -> String {
    let piece = |(text, is_code): (&str, bool)| {
        if is_code { format!("\x1b[36m{}\x1b[39m", text.replace('\n', "\x1b[39m\n\x1b[36m")) } else { text.to_owned() }
    };
    code_spans(message).into_iter().map(piece).collect()
}

struct Screen {
    text: String,
    width: usize,
    colour: bool,
}

/// The parameters of an ANSI style.
type AnsiStyle = &'static str;
const BOLD: AnsiStyle = "1";
const DIM: AnsiStyle = "2";

fn style(tone: Tone) -> AnsiStyle {
    match tone {
        Tone::Plain => "",
        Tone::Good => "32",
        Tone::Bad => "31",
        Tone::Doubt => "33",
        Tone::Muted => DIM,
    }
}

impl Screen {
    fn styled(&self, style: AnsiStyle, text: &str) -> String {
        if self.colour && !style.is_empty() && !text.is_empty() {
            format!("\x1b[{style}m{text}\x1b[0m")
        } else {
            text.to_owned()
        }
    }

    fn line(&mut self, line: &str) {
        self.text.push_str(line.trim_end());
        self.text.push('\n');
    }

    fn lines(&mut self, indent: &str, style: AnsiStyle, lines: &[String]) {
        for line in lines {
            self.line(&format!("{indent}{}", self.styled(style, line)));
        }
    }

    fn block(&mut self, block: &Block) {
        match block {
            Block::Title(text) | Block::Subheading(text) => self.paragraph(BOLD, text),
            Block::Heading(text) => {
                let mut lines = wrap(text, self.width, self.width);
                let last = lines.pop().unwrap_or_default();
                self.lines("", BOLD, &lines);
                let rule = "─".repeat(self.width.saturating_sub(last.width() + 1));
                self.line(&format!("{} {}", self.styled(BOLD, &last), self.styled(DIM, &rule)));
            }
            Block::Text(text) => self.paragraph("", text),
            Block::SmallPrint(text) => self.paragraph(DIM, text),
            Block::Verbatim(text) => {
                for line in humanize::printable(text).lines() {
                    self.line(&format!("  {} {line}", self.styled(DIM, "│")));
                }
            }
            // In one piece, so that it can be copied.
            Block::Command(text) => self.line(&format!("{GAP}{}", self.styled(BOLD, &one_line(text)))),
            Block::Code(text) => {
                for line in humanize::printable(text).lines() {
                    self.line(&format!("{GAP}{line}"));
                }
            }
            Block::Notes(notes) => {
                for note in notes {
                    self.note(note);
                }
            }
            Block::Table(table) => self.table(table),
        }
    }

    fn prose(&self, text: &str, first_width: usize, width: usize) -> Vec<String> {
        let lines = wrap(text, first_width, width);
        if self.colour { with_code_coloured(&lines.join("\n")).split('\n').map(String::from).collect() } else { lines }
    }

    fn paragraph(&mut self, style: AnsiStyle, text: &str) {
        self.lines("", style, &self.prose(text, self.width, self.width));
    }

    fn note(&mut self, note: &Note) {
        let label_style = if note.tone == Tone::Plain { BOLD } else { style(note.tone) };
        let mut labels = wrap(&format!("{}:", note.label), self.width, self.width);
        let label = labels.pop().unwrap_or_default();
        self.lines("", label_style, &labels);
        let lines = self.prose(&note.text, self.width.saturating_sub(label.width() + 1), self.width - GAP.len());
        self.line(&format!("{} {}", self.styled(label_style, &label), lines[0]));
        self.lines(GAP, "", &lines[1..]);
    }

    /// Gives up the least telling columns until the rest fit, and says which.
    fn table(&mut self, table: &Table) {
        let (mut table, mut longest, mut left_out) = (table.clone(), MOST_CELL_CHARACTERS, Vec::new());
        while Grid::of(&table, longest).width() > self.width {
            let last = |test: &dyn Fn(&Column) -> bool| table.columns.iter().rposition(test).filter(|at| *at > 0);
            let has_interval = |column: &Column| !column.aside.is_empty();
            let interval = last(&|column| has_interval(column) && column.rank < Rank::Leading);
            let column = last(&|column| column.rank == Rank::Minor)
                .or_else(|| last(&|column| column.rank == Rank::Usual).filter(|_| interval.is_none()));
            if longest > self.width / 2 {
                longest -= 1;
            } else if let Some(index) = column {
                left_out.push(table.remove_column(index).title);
            } else if let Some(index) = interval.or_else(|| last(&has_interval)) {
                let column = &mut table.columns[index];
                left_out.push(format!("the {} of {}", std::mem::take(&mut column.aside), column.title));
                for row in &mut table.rows {
                    row.cells[index].aside.clear();
                }
            } else if longest > FEWEST_CELL_CHARACTERS {
                longest -= 1;
            } else {
                break;
            }
        }
        keep_names_apart(&mut table, longest);
        self.grid(&table, &Grid::of(&table, longest));
        if !left_out.is_empty() {
            self.paragraph(DIM, &format!("Left out for lack of room: {}.", humanize::list(left_out.iter().rev())));
        }
    }

    fn grid(&mut self, table: &Table, Grid { rows, widths, .. }: &Grid) {
        for (cells, marked) in rows {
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
                    && used + cell.text.width() + cell.aside.width() > self.width
                {
                    // Long reasons go beneath their row, where a wrapping terminal would tear the table.
                    line += &text;
                    let indent = used.min(self.width.saturating_sub(cell.aside.width()) + 1).saturating_sub(1);
                    overflow = Some((" ".repeat(indent), &cell.aside));
                } else {
                    line += &format!("{text}{aside}{padding}{aside_padding}{gap}");
                }
                used += text_width + aside_width + gap.len();
            }
            self.line(&line);
            if let Some((indent, aside)) = overflow {
                self.lines(&(indent + " "), DIM, &wrap(aside, self.width - 1, self.width - 1));
            }
        }
    }
}

/// Names that would read alike with their ends cut off lose something else.
fn keep_names_apart(table: &mut Table, longest: usize) {
    for index in (0..table.columns.len()).filter(|&index| !table.columns[index].numeric) {
        let names: Vec<String> = table.rows.iter().map(|row| row.cells[index].text.clone()).collect();
        for (row, name) in table.rows.iter_mut().zip(&names) {
            if let Some(text) = row_names::kept_apart(name, &names, longest) {
                row.cells[index].text = text;
            }
        }
    }
}

/// A table's cells as they will be printed, its titles first.
struct Grid {
    rows: Vec<(Vec<Cell>, bool)>,
    /// Of each column's texts, and of its asides.
    widths: Vec<[usize; 2]>,
    /// The asides of a last column of text can go beneath their rows.
    ends_in_text: bool,
}

impl Grid {
    fn of(table: &Table, longest: usize) -> Self {
        let title = |column: &Column| Cell::toned(Tone::Muted, &column.title).with_aside(column.aside);
        let header: Vec<Cell> = table.columns.iter().map(|column| fitted(&title(column), 0, longest)).collect();
        let body = table.rows.iter().map(|row| {
            // A figure that is cut short would be a wrong one.
            let cell = |(index, cell): (usize, &Cell)| {
                let longest = if table.columns[index].numeric { usize::MAX } else { longest };
                fitted(cell, if index == 0 { row.depth } else { 0 }, longest)
            };
            (row.cells.iter().enumerate().map(cell).collect(), row.marked)
        });
        let rows: Vec<(Vec<Cell>, bool)> = [(header, false)].into_iter().chain(body).collect();
        let widest =
            |index: usize, part: fn(&Cell) -> usize| rows.iter().map(|row| part(&row.0[index])).max().unwrap_or(0);
        let widths = (0..table.columns.len())
            .map(|index| [widest(index, |cell| cell.text.width()), widest(index, |cell| cell.aside.width())])
            .collect();
        Self { rows, widths, ends_in_text: table.columns.last().is_some_and(|column| !column.numeric) }
    }

    fn width(&self) -> usize {
        let Some(([text, aside], others)) = self.widths.split_last() else { return 0 };
        let with_gap = |[text, aside]: &[usize; 2]| text + aside + if *aside > 0 { 1 } else { GAP.len() };
        others.iter().map(with_gap).sum::<usize>() + text + if self.ends_in_text { 0 } else { *aside }
    }
}

fn fitted(cell: &Cell, depth: usize, longest: usize) -> Cell {
    let text = GAP.repeat(depth) + &humanize::cut(&one_line(&cell.text), longest);
    let aside = if cell.aside.is_empty() { String::new() } else { format!(" ({})", one_line(&cell.aside)) };
    Cell::toned(cell.tone, text).with_aside(aside)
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
        if line.width() + usize::from(!line.is_empty()) + piece.width() > room && (!line.is_empty() || room < width) {
            lines.push(std::mem::take(&mut line));
            room = width;
        }
        line += if line.is_empty() { "" } else { " " };
        line += &piece;
    }
    lines.push(line);
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_that_are_cut_short_still_differ() {
        let row =
            |end: &str| vec![Cell::from(format!("select email from orders join customers on id = customer_id {end}"))];
        let table = Table::new([Column::text("call")], [row("limit ?"), row("where id = ?")]);
        let text = render(&[Block::Table(table)], Window::new(Some(60), false));
        assert!(text.contains("limit ?\n") && text.contains("where id = ?\n") && text.contains('…'), "{text}");
    }

    #[test]
    fn a_terminal_shows_code_in_colour_and_a_file_keeps_its_backticks() {
        let text = [Block::Text("Give the orders table an index for `SELECT id FROM t`, or not.".into())];
        let coloured =
            "Give the orders table an index for \x1b[36mSELECT\x1b[39m\n\x1b[36mid FROM t\x1b[39m, or not.\n";
        assert_eq!(render(&text, Window::new(Some(43), true)), coloured);
        assert!(render(&text, Window::PLAIN).contains("`SELECT id FROM t`"));
    }
}
