//! Strings and numbers within a schema's bounds.

use super::schema::Schema;
use crate::import::json::{self, whole_number};
use crate::import::secrets::escaped;
use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::Value;

const USUAL_LENGTH: u64 = 12;
const LONGEST: usize = 4_096;

pub(super) fn string(name: &str, schema: &Schema<'_>) -> String {
    let (least, most) =
        (whole_number(schema.get("minLength")).unwrap_or(0), whole_number(schema.get("maxLength")).unwrap_or(u64::MAX));
    let by_name = if name.to_lowercase().ends_with("email") { "email" } else { "" };
    let known = match schema.get("format").as_str().unwrap_or(by_name) {
        "email" => "{{random.text 12}}@example.com",
        "uuid" | "uuid4" => "{{uuid}}",
        "date-time" => "{{now}}",
        "date" => "2030-01-01",
        "time" => "12:00:00",
        "duration" => "PT1H",
        "uri" | "url" | "uri-reference" => "https://example.com/",
        "hostname" => "example.com",
        "ipv4" => "192.0.2.1",
        "ipv6" => "2001:db8::1",
        "decimal" => "1.5",
        _ => "",
    };
    if !known.is_empty() {
        return known.into();
    }
    let pattern = schema
        .get("pattern")
        .as_str()
        .filter(|pattern| pattern.len() <= LONGEST)
        .and_then(|pattern| regex_syntax::parse(pattern).ok());
    match (pattern, USUAL_LENGTH.max(least).min(most).min(1 << 20)) {
        (Some(pattern), _) => {
            let mut text = String::new();
            spell(&pattern, least.clamp(1, LONGEST as u64) as u32, &mut text);
            escaped(&text)
        }
        (None, 0) => String::new(),
        (None, length) => format!("{{{{random.text {length}}}}}"),
    }
}

/// Adds a short match. What may repeat does so until the text has `length` characters.
fn spell(pattern: &Hir, length: u32, text: &mut String) {
    match pattern.kind() {
        HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(class)) => {
            let holds = |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
            text.extend(['a', 'A', '1'].into_iter().find(holds).or(class.iter().map(|range| range.start()).next()));
        }
        HirKind::Repetition(repetition) => {
            for done in 0..repetition.max.unwrap_or(u32::MAX) {
                let before = text.len();
                if before >= LONGEST || (done >= repetition.min && before >= length as usize) {
                    break;
                }
                spell(&repetition.sub, 0, text);
                if text.len() == before {
                    break;
                }
            }
        }
        HirKind::Capture(group) => spell(&group.sub, length, text),
        HirKind::Concat(parts) => {
            for part in parts {
                spell(part, length, text);
            }
        }
        HirKind::Alternation(choices) => spell(&choices[0], length, text),
        _ => {}
    }
}

pub(super) fn number(schema: &Schema<'_>, is_whole: bool) -> Value {
    // OpenAPI 3.0 marks a bound as exclusive, and 3.1 gives it under that name.
    let bound = |key: &str, exclusive: &str| match json::number(schema.get(exclusive)) {
        Some(bound) => Some((bound, true)),
        None => json::number(schema.get(key)).map(|bound| (bound, *schema.get(exclusive) == true)),
    };
    let (low, high) = (bound("minimum", "exclusiveMinimum"), bound("maximum", "exclusiveMaximum"));
    let is_allowed = |value: &f64| {
        low.is_none_or(|(low, is_open)| *value > low || (*value == low && !is_open))
            && high.is_none_or(|(high, is_open)| *value < high || (*value == high && !is_open))
    };
    let step = json::number(schema.get("multipleOf")).filter(|step| *step > 1.0).unwrap_or(1.0);
    let [low, high] = [low, high].map(|bound| bound.map_or(0.0, |(bound, _)| bound));
    let (up, down) = ((low / step).ceil() * step, (high / step).floor() * step);
    let value = [step, up, up + step, down, down - step].into_iter().find(is_allowed).unwrap_or((low + high) / 2.0);
    if is_whole || value.fract() == 0.0 { (value as i64).into() } else { value.into() }
}
