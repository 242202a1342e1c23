//! What the readers of data files give.

use super::value::Type;
use indexmap::IndexMap;

pub(crate) const MAX_COLUMNS: usize = 1024;

/// A file's values, by column name.
pub(crate) type Columns = IndexMap<String, DataColumn>;

/// A column's values end to end, since a string for each would take many times the file's size.
#[derive(Clone, Debug, Default)]
pub(crate) struct DataColumn {
    text: String,
    /// Each value's end, times four, plus its type.
    ends: Vec<u32>,
    /// The line of the first value that is null.
    pub first_null: Option<usize>,
}

impl DataColumn {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, row: usize) -> (&str, Type) {
        let (start, end) = (row.checked_sub(1).map_or(0, |previous| self.ends[previous]), self.ends[row]);
        let of = [Type::Unknown, Type::String, Type::Other][end as usize % 4];
        (&self.text[start as usize / 4..end as usize / 4], of)
    }

    pub(crate) fn push(&mut self, value: &str, of: Type) {
        self.text.push_str(value);
        // No column is longer than its file, which is far under a quarter of the range.
        self.ends.push(self.text.len() as u32 * 4 + of as u32);
    }
}

/// A line number and what is wrong there.
pub(crate) type DataProblem = (usize, String);
