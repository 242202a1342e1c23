//! Makes the names in a body differ from one operation to the next, as a server may demand.

use super::draft::DraftStep;
use super::json::ends_with_word;

const NAMES: [&str; 8] = ["name", "title", "slug", "email", "username", "sku", "code", "login"];
/// These name a part of the request, and nothing that the server keeps.
const NOT_NAMES: [&str; 2] = ["operationName", "__typename"];

pub(super) struct ChangedField {
    pub field: String,
    pub old: String,
    pub new: String,
}

pub(super) fn make_distinct(step: &mut DraftStep) -> Vec<ChangedField> {
    let mut changes = Vec::new();
    step.change_body(|field, text| {
        let is_a_name = ends_with_word(field, &NAMES) && !NOT_NAMES.contains(&field);
        if !is_a_name || text.is_empty() || text.contains("{{") {
            return text.into();
        }
        let (own, domain) = text.split_at(text.find('@').unwrap_or(text.len()));
        let new = format!("{own}{{{{unique}}}}{domain}");
        changes.push(ChangedField { field: field.into(), old: text.into(), new: new.clone() });
        new.into()
    });
    changes
}
