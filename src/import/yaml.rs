//! A YAML document as JSON values, within the limits of a JSON document.
//!
//! Only a schema can tell whether `01867` or `1.10` is a number or a string. So a number that JSON would spell in
//! another way is kept as it was written, and [`unquoted`] gives that text.

use super::document::{MAX_BYTES, check_limits, list, object};
use crate::humanize::cut;
use granit_parser::{Event, Parser, ScalarStyle, Span};
use serde_json::{Map, Number, Value, json};
use std::collections::HashMap;

const UNQUOTED: &str = "$kneepoint::unquoted";
const MERGE_KEY: &str = "<<";

/// The text of a number whose spelling may matter.
pub(super) fn unquoted(value: &Value) -> Option<&str> {
    value.get(UNQUOTED)?.as_str()
}

pub(crate) fn parse(text: &str) -> Result<Value, String> {
    let mut builder = Builder::default();
    for event in events(text) {
        let (event, span) = event?;
        builder.add(event, span.start.line())?;
    }
    Ok(builder.root)
}

fn events(text: &str) -> impl Iterator<Item = Result<(Event<'_>, Span), String>> {
    Parser::new_from_str(text).map(|event| {
        event.map_err(|error| {
            // The parser reads ahead, so it can meet its own, wider limit on nesting first.
            if error.info().contains("recursion limit") {
                return check_limits(0, usize::MAX).err().unwrap_or_default();
            }
            format!("cannot be read as YAML: line {}: {}; correct it", error.marker().line(), error.info())
        })
    })
}

/// What a node takes once its aliases are written out.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

enum Collection {
    List(Vec<Value>),
    /// With the key whose value comes next.
    Mapping(Map<String, Value>, Option<String>),
}

/// A list or a mapping whose end is still to come.
struct OpenCollection {
    collection: Collection,
    anchor: usize,
    size: Size,
}

#[derive(Default)]
struct Builder {
    open: Vec<OpenCollection>,
    anchored: HashMap<usize, (Value, Size)>,
    total: Size,
    root: Value,
}

impl Builder {
    fn add(&mut self, event: Event<'_>, line: usize) -> Result<(), String> {
        let malformed = |problem: &str| format!("cannot be read as YAML: line {line} {problem}");
        let (value, size, anchor) = match event {
            Event::SequenceStart { anchor_id, .. } => return self.start(Collection::List(Vec::new()), anchor_id),
            Event::MappingStart { anchor_id, .. } => {
                return self.start(Collection::Mapping(Map::new(), None), anchor_id);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(OpenCollection { collection, anchor, size }) = self.open.pop() else { return Ok(()) };
                match collection {
                    Collection::List(items) => (list(items), size, anchor),
                    Collection::Mapping(members, _) => (merged(members), size, anchor),
                }
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_key =
                    self.open.last().is_some_and(|open| matches!(open.collection, Collection::Mapping(_, None)));
                let is_text = !matches!(style, ScalarStyle::Plain { .. })
                    || tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let size = Size { values: usize::from(!is_key), bytes: value.len(), depth: 0 };
                self.count(size)?;
                (if is_key || is_text { Value::from(value.as_ref()) } else { plain(&value) }, size, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let Some(&(_, size)) = self.anchored.get(&anchor_id) else {
                    return Err(malformed("has an alias within its own anchor; use `$ref`"));
                };
                self.count(size)?;
                (self.anchored[&anchor_id].0.clone(), size, 0)
            }
            _ => return Ok(()),
        };
        if anchor != 0 {
            let copy = Size { values: size.values.max(1), ..size };
            self.count(copy)?;
            self.anchored.insert(anchor, (value.clone(), copy));
        }
        if let Some(OpenCollection { size: outer, .. }) = self.open.last_mut() {
            outer.values += size.values;
            outer.bytes += size.bytes;
            outer.depth = outer.depth.max(size.depth + 1);
        }
        self.place(value).map_err(|problem| malformed(&problem))
    }

    fn start(&mut self, collection: Collection, anchor: usize) -> Result<(), String> {
        let size = Size { values: 1, bytes: 0, depth: 1 };
        self.count(size)?;
        self.open.push(OpenCollection { collection, anchor, size });
        Ok(())
    }

    /// Comes before a node is built, so that a few lines of aliases cannot fill the memory.
    fn count(&mut self, size: Size) -> Result<(), String> {
        self.total.values += size.values;
        self.total.bytes += size.bytes;
        if self.total.bytes > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            return Err(format!("is over the limit of {limit} MiB with its aliases written out; use `$ref` for them"));
        }
        check_limits(self.total.values, self.open.len() + size.depth)
    }

    fn place(&mut self, value: Value) -> Result<(), String> {
        match self.open.last_mut().map(|open| &mut open.collection) {
            Some(Collection::List(items)) => items.push(value),
            Some(Collection::Mapping(members, waiting)) => {
                if let Some(key) = waiting.take() {
                    members.insert(key, value);
                    return Ok(());
                }
                let key = match value {
                    Value::String(key) => key,
                    other => other.to_string(),
                };
                if members.contains_key(&key) {
                    return Err(format!("has the key `{}` a second time; keep one", cut(&key, 60)));
                }
                *waiting = Some(key);
            }
            None if self.root.is_null() => self.root = value,
            None if value.is_null() => {}
            None => return Err("ends a second document; keep one".into()),
        }
        Ok(())
    }
}

/// A mapping's own keys come before those that `<<` gives it.
fn merged(mut members: Map<String, Value>) -> Value {
    let sources = match members.shift_remove(MERGE_KEY) {
        Some(Value::Array(sources)) => sources,
        other => other.into_iter().collect(),
    };
    for source in sources {
        let Value::Object(source) = source else { continue };
        for (key, value) in source {
            members.entry(key).or_insert(value);
        }
    }
    object(members.into_iter().collect())
}

fn plain(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Value::Null,
        "true" | "True" | "TRUE" => return true.into(),
        "false" | "False" | "FALSE" => return false.into(),
        _ => {}
    }
    if !text.parse::<f64>().is_ok_and(f64::is_finite) {
        return text.into();
    }
    match text.parse::<Number>() {
        Ok(number) if number.to_string() == text => number.into(),
        _ => json!({ UNQUOTED: text }),
    }
}
