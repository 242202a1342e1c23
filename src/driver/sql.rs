//! What the drivers of SQL databases share: how a statement is shown, and the shape of its rows as JSON.

use super::framed_template::FramedTemplate;
use super::interface::Placeholders;
use serde_json::{Map, Value};
use std::collections::HashSet;

/// The statement's text, which must hold no placeholder. `markers` is how the database writes a value's place.
pub(super) fn constant(sql: &str, markers: &str) -> Result<String, String> {
    // With no names defined, only text that has no placeholder at all is constant.
    Placeholders::default().constant(sql).map_err(|_| {
        let braces = r#"{{"{{"}} is two literal braces"#;
        format!("`sql` takes no placeholders; write {markers} there and put the values in `params` ({braces})")
    })
}

/// The statement, and then a line for each value, which begins with `marker` and its number.
pub(super) fn description<'a>(
    sql: &str,
    marker: char,
    params: impl Iterator<Item = &'a str>,
    placeholders: &Placeholders,
) -> Result<FramedTemplate, String> {
    let mut description = FramedTemplate::default();
    description.push(sql.trim());
    for (number, param) in (1..).zip(params) {
        description.push(format!("\n{marker}{number} = ")).push_value(placeholders.text(param)?, |_, _| ());
    }
    Ok(description)
}

/// The names of a result's columns so far.
#[derive(Default)]
pub(super) struct ColumnNames(HashSet<String>);

impl ColumnNames {
    /// A repeated name gets its column's number, so that no value hides another.
    pub fn add(&mut self, name: &[u8]) -> String {
        let mut name = String::from_utf8_lossy(name).into_owned();
        let number = self.0.len() + 1;
        while !self.0.insert(name.clone()) {
            name = format!("{name}_{number}");
        }
        name
    }
}

/// A lone value is that value; anything else is an array with an object for each row.
pub(super) fn value_of(mut rows: Vec<Map<String, Value>>) -> Value {
    if let [only] = rows.as_mut_slice()
        && only.len() == 1
        && let Some(value) = only.values_mut().next()
    {
        return value.take();
    }
    rows.into()
}

pub(super) fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}
