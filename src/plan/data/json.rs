//! Data files in JSON: an array of objects, or one object on each line. Numbers stay text, so no digit is lost.

use crate::humanize::did_you_mean;
use crate::placeholder::column::{Columns, DataColumn, DataProblem, MAX_COLUMNS};
use crate::placeholder::value::Type;
use indexmap::IndexMap;
use serde::Deserializer as _;
use serde::de::{Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;
use std::fmt;

const SHAPE: &str = "the file must be an array of objects, or have one whole object on each line";

pub(super) fn read(text: &str, wanted: &[&str]) -> Result<Columns, DataProblem> {
    let mut columns: Columns = wanted.iter().map(|name| ((*name).to_owned(), DataColumn::default())).collect();
    let mut add = |row: &str| {
        let line = || text[..row.as_ptr().addr() - text.as_ptr().addr()].matches('\n').count() + 1;
        add_row(row, &mut columns, line).map_err(|problem| (line(), problem))
    };
    if text.trim_start().starts_with('[') {
        let (mut json, mut problem) = (Deserializer::from_str(text), None);
        let items = Items(|row: &str| add(row).map_err(|found| problem = Some(found)).is_ok());
        json.deserialize_seq(items)
            .and_then(|()| json.end())
            .map_err(|error| problem.unwrap_or_else(|| (error.line(), format!("not valid JSON ({error}); {SHAPE}"))))?;
    } else {
        for row in text.lines().filter(|row| !row.trim().is_empty()) {
            add(row)?;
        }
    }
    Ok(columns)
}

fn add_row(row: &str, columns: &mut Columns, line: impl Fn() -> usize) -> Result<(), String> {
    let mut json = Deserializer::from_str(row);
    let members = json.deserialize_map(Members(columns)).and_then(|members| json.end().map(|()| members));
    let members = members.map_err(|error| {
        let cause = if error.is_data() { String::new() } else { format!(" (it breaks at column {})", error.column()) };
        format!("this row is not a JSON object{cause}; {SHAPE}")
    })?;
    for (name, column) in columns {
        match members.get(name).map(|value| value.get()) {
            None => {
                return Err(format!(
                    "this row has no `{name}`{}",
                    did_you_mean(name, members.keys().map(String::as_str))
                ));
            }
            Some(quoted) if quoted.starts_with('"') => column.push(
                &serde_json::from_str::<String>(quoted)
                    .map_err(|_| format!("`{name}` holds a `\\u` escape that is half a character; correct it"))?,
                Type::String,
            ),
            Some(other) => {
                column.first_null = column.first_null.or_else(|| (other == "null").then(&line));
                column.push(&compact(other), Type::Other);
            }
        }
    }
    Ok(())
}

/// Without the white space between its tokens, so that indenting a file changes no request.
fn compact(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let is_kept = |&character: &char| {
        in_string ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        in_string || !character.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}

/// Hands over an array's items one at a time, until one is turned down.
struct Items<F>(F);

impl<'de, F: FnMut(&str) -> bool> Visitor<'de> for Items<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<&RawValue>()? {
            if !self.0(item.get()) {
                return Err(A::Error::custom("a row was turned down"));
            }
        }
        Ok(())
    }
}

/// Keeps an object's wanted members, and enough of the others to suggest a name.
struct Members<'a>(&'a Columns);

impl<'de> Visitor<'de> for Members<'_> {
    type Value = IndexMap<String, &'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut members = IndexMap::new();
        while let Some((name, value)) = object.next_entry::<String, &RawValue>()? {
            if members.len() < MAX_COLUMNS || self.0.contains_key(&name) {
                members.insert(name, value);
            }
        }
        Ok(members)
    }
}
