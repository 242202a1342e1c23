//! Lays a summary out as GitHub-flavoured Markdown, for a pull request.

use super::view::{Block, Cell, Note, Table, code_spans, one_line};
use crate::humanize;

pub(super) fn render(blocks: &[Block]) -> String {
    blocks.iter().map(block).collect::<Vec<_>>().join("\n\n") + "\n"
}

fn block(block: &Block) -> String {
    match block {
        Block::Title(text) => format!("## {}", escaped(text)),
        Block::Heading(text) => format!("### {}", escaped(text)),
        Block::Subheading(text) => format!("#### {}", escaped(text)),
        Block::Text(text) => paragraph(text),
        Block::SmallPrint(text) => format!("<sub>{}</sub>", prose(text)),
        Block::Verbatim(text) | Block::Command(text) | Block::Code(text) => {
            let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat(longest_run.max(2) + 1);
            format!("{fence}text\n{}\n{fence}", humanize::printable(text))
        }
        Block::Notes(notes) => notes.iter().map(note).collect::<Vec<_>>().join("\n"),
        Block::Table(rows) => table(rows),
    }
}

fn note(note: &Note) -> String {
    format!("- **{}:** {}", escaped(&note.label), prose(&note.text))
}

/// Nothing in a code span is markup.
fn prose(text: &str) -> String {
    let piece = |(text, is_code)| if is_code { format!("`{text}`") } else { without_markup(text) };
    code_spans(one_line(text).trim()).into_iter().map(piece).collect()
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let titles =
        table.columns.iter().map(|column| cell(&Cell::from(column.title.as_str()).with_aside(column.aside), false));
    let rules = table.columns.iter().map(|column| if column.numeric { "--:" } else { ":--" }.to_owned());
    let rows = table.rows.iter().map(|row| {
        let mut cells: Vec<String> = row.cells.iter().map(|each| cell(each, row.marked)).collect();
        cells[0].insert_str(0, &"&emsp;".repeat(row.depth));
        line(cells)
    });
    [line(titles.collect()), line(rules.collect())].into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}

fn cell(cell: &Cell, marked: bool) -> String {
    let text = escaped(&cell.text);
    let text = if marked && !text.is_empty() { format!("**{text}**") } else { text };
    if cell.aside.is_empty() { text } else { format!("{text} ({})", escaped(&cell.aside)) }
}

/// At the start of a line, more characters have a meaning: `- `, `1. `, `===`.
fn paragraph(text: &str) -> String {
    let mut text = prose(text);
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let rest = &text[digits..];
    if (digits == 0 && rest.starts_with(['-', '+', '='])) || rest.starts_with(". ") || rest.starts_with(") ") {
        text.insert(digits, '\\');
    }
    text
}

fn escaped(text: &str) -> String {
    without_markup(one_line(text).trim())
}

/// Text that makes no markup and no link, and mentions nobody.
fn without_markup(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '<' => shown.push_str("&lt;"),
            '>' => shown.push_str("&gt;"),
            '&' => shown.push_str("&amp;"),
            // GitHub looks for mentions after unescaping; a word joiner parts the name from its sign.
            '@' => shown.push_str("@&#8288;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => shown.extend(['\\', character]),
            other => shown.push(other),
        }
    }
    shown.replace("://", "\\://").replace("www.", "www\\.")
}
