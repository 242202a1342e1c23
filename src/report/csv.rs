//! A result as rows of unrounded figures, under the JSON report's names.

use super::view::{Block, figures, one_line};

/// Each column's name and value.
pub type Record = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct Rows {
    names: Vec<String>,
    values: Vec<Vec<String>>,
}

impl Rows {
    /// The names come from a `blank` record, so that a result with no rows has them too.
    pub fn of(blank: Record, records: impl IntoIterator<Item = Record>) -> Self {
        let values = records.into_iter().map(|record| record.into_iter().map(|field| field.1).collect());
        Self { names: blank.into_iter().map(|field| field.0.into()).collect(), values: values.collect() }
    }

    pub(super) fn of_first_table(blocks: &[Block]) -> Self {
        let Some(Block::Table(table)) = blocks.iter().find(|block| matches!(block, Block::Table(_))) else {
            return Self::default();
        };
        let values = table.rows.iter().map(|row| row.cells.iter().map(|cell| text(&cell.text)).collect());
        Self { names: table.columns.iter().map(|column| text(&column.title)).collect(), values: values.collect() }
    }

    pub(super) fn render(&self) -> String {
        let write = || -> Result<String, Box<dyn std::error::Error>> {
            let mut writer = csv::Writer::from_writer(Vec::new());
            writer.write_record(&self.names)?;
            self.values.iter().try_for_each(|row| writer.write_record(row))?;
            Ok(String::from_utf8(writer.into_inner()?)?)
        };
        write().expect("the rows are text, of one length, and a vector takes any write")
    }
}

/// A leading apostrophe keeps a spreadsheet from running the text as a formula.
pub fn text(text: &str) -> String {
    let text = one_line(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

/// The unknown is an empty field.
pub fn plain(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn number(number: Option<f64>) -> String {
    plain(figures::known(number))
}

pub fn bound(interval: Option<[f64; 2]>, end: usize) -> String {
    number(interval.map(|bounds| bounds[end]))
}
