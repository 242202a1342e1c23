//! The ways in which OpenAPI writes a list or an object into a URL, a header or a form. Values are plan text.

use crate::import::draft::in_path;
use crate::import::json::text;
use crate::import::secrets::escaped;
use serde_json::Value;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum StyleKind {
    #[default]
    Simple,
    Label,
    Matrix,
    Form,
    Delimited(&'static str),
    DeepObject,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Style {
    kind: StyleKind,
    /// Each item or member stands by itself.
    explodes: bool,
}

impl Style {
    /// `holder` is a parameter, or the encoding of a form's field.
    pub fn of(holder: &Value) -> Self {
        let kind = match text(&holder["style"]) {
            "label" => StyleKind::Label,
            "matrix" => StyleKind::Matrix,
            "spaceDelimited" => StyleKind::Delimited(" "),
            "pipeDelimited" => StyleKind::Delimited("|"),
            // Only Swagger has it.
            "tabDelimited" => StyleKind::Delimited("\t"),
            "deepObject" => StyleKind::DeepObject,
            "simple" => StyleKind::Simple,
            _ => match text(&holder["in"]) {
                "path" | "header" => StyleKind::Simple,
                _ => StyleKind::Form,
            },
        };
        Self { kind, explodes: holder["explode"].as_bool().unwrap_or(kind == StyleKind::Form) }
    }

    fn delimiter(self) -> &'static str {
        if let StyleKind::Delimited(delimiter) = self.kind { delimiter } else { "," }
    }

    /// The names and values of a query or a form.
    pub fn fields(self, name: &str, value: &Value) -> Vec<(String, Value)> {
        match value {
            Value::Object(members) if self.kind == StyleKind::DeepObject => {
                members.iter().flat_map(|(key, member)| self.fields(&format!("{name}[{key}]"), member)).collect()
            }
            Value::Array(items) if self.kind == StyleKind::DeepObject => {
                items.iter().enumerate().flat_map(|(at, item)| self.fields(&format!("{name}[{at}]"), item)).collect()
            }
            Value::Object(members) if self.explodes => {
                members.iter().map(|(key, member)| (key.clone(), field(member))).collect()
            }
            Value::Array(_) | Value::Object(_) if !self.explodes => {
                vec![(name.into(), self.pieces(value, flat).join(self.delimiter()).into())]
            }
            _ => vec![(name.into(), field(value))],
        }
    }

    pub fn in_header(self, value: &Value) -> String {
        self.pieces(value, flat).join(self.delimiter())
    }

    pub fn in_path(self, name: &str, value: &Value) -> String {
        let (name, pieces) = (in_path(&escaped(name).into()), self.pieces(value, |piece| in_path(&flat(piece).into())));
        match (self.kind, self.explodes) {
            (StyleKind::Label, true) => format!(".{}", pieces.join(".")),
            (StyleKind::Label, false) => format!(".{}", pieces.join(",")),
            (StyleKind::Matrix, true) if value.is_object() => format!(";{}", pieces.join(";")),
            (StyleKind::Matrix, true) => pieces.iter().map(|piece| format!(";{name}={piece}")).collect(),
            (StyleKind::Matrix, false) => format!(";{name}={}", pieces.join(",")),
            _ => pieces.join(self.delimiter()),
        }
    }

    /// What stands between the delimiters.
    fn pieces(self, value: &Value, spell: impl Fn(&Value) -> String) -> Vec<String> {
        match value {
            Value::Array(items) => items.iter().map(spell).collect(),
            Value::Object(members) => {
                let pairs = members.iter().map(|(key, member)| [spell(&key.as_str().into()), spell(member)]);
                if self.explodes { pairs.map(|pair| pair.join("=")).collect() } else { pairs.flatten().collect() }
            }
            _ => vec![spell(value)],
        }
    }
}

/// A value as a form or a query can hold it.
pub(super) fn field(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(flat).collect(),
        Value::Number(number) if number.is_i64() => value.clone(),
        Value::Bool(_) => value.clone(),
        _ => flat(value).into(),
    }
}

/// A string as it is, and anything else as JSON.
pub(super) fn flat(value: &Value) -> String {
    match value {
        Value::String(text) if text == "{{null}}" => String::new(),
        Value::String(text) => text.clone(),
        _ => value.to_string().replace(r#""{{null}}""#, "null").replace(r#"{{\"{{\"}}"#, &escaped("{{")),
    }
}
