//! A reply's JSON, with every number kept digit for digit.
//!
//! serde_json's `arbitrary_precision` would change how every crate of the program reads floats. So a number that a
//! [`Value`] would respell is kept as an object of one reserved key, which only this module looks into.

use super::interface::Failure;
use crate::humanize;
use crate::record::Cause;
use serde::de::{Error as _, IgnoredAny};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Number, Value};
use std::borrow::Cow;

const DIGITS: &str = "$kneepoint::digits";
/// The most values that are built of one reply. Two bytes of text can take hundreds as a [`Value`].
pub(crate) const MAX_VALUES: usize = 1_000_000;

/// Refuses a reply that has this many values.
pub(crate) fn check_count(values: usize) -> Result<(), Failure> {
    if values <= MAX_VALUES {
        return Ok(());
    }
    let limit = humanize::count(MAX_VALUES as u64);
    let detail = format_args!("reading the reply takes over the limit of {limit} values; ask for less");
    Err(Cause::ReplyTooLarge.failure(detail))
}

/// Refuses a list or an object of more than [`MAX_VALUES`], without building it.
pub(crate) fn check_size(text: &[u8]) -> Result<(), Failure> {
    if text.len() <= MAX_VALUES { Ok(()) } else { check_count(count_values(text)) }
}

/// How many values a text has, itself included. It stops once that is over [`MAX_VALUES`].
pub(crate) fn count_values(text: &[u8]) -> usize {
    let mut rest = text.trim_ascii_start();
    if !matches!(rest.first(), Some(b'[' | b'{')) {
        return 1;
    }
    let mut count = 1;
    while count <= MAX_VALUES
        && let Some((&byte, after)) = rest.split_first()
    {
        match byte {
            b',' => count += 1,
            b'[' | b'{' if !matches!(after.trim_ascii_start().first(), Some(b']' | b'}')) => count += 1,
            _ => {}
        }
        rest = if byte == b'"' { &rest[string_length(rest)..] } else { after };
    }
    count
}

/// About how many bytes of memory a value takes.
pub(crate) fn footprint(value: &Value) -> usize {
    let inside = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(footprint).sum(),
        Value::Object(members) => {
            members.iter().map(|(name, member)| size_of::<String>() + name.len() + footprint(member)).sum()
        }
        _ => 0,
    };
    size_of::<Value>() + inside
}

/// A text that [`check_size`] refuses is an error too.
pub(crate) fn parse(text: &[u8]) -> serde_json::Result<Value> {
    check_size(text).map_err(|failure| serde_json::Error::custom(failure.detail))?;
    let (mut rewritten, mut copied, mut position) = (Vec::new(), 0, 0);
    while let Some(&byte) = text.get(position) {
        let rest = &text[position..];
        position += match byte {
            b'"' => string_length(rest),
            b'-' | b'0'..=b'9' => {
                let is_part = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
                let token = &rest[..rest.iter().take_while(is_part).count()];
                if would_be_respelt(token) {
                    for piece in [&text[copied..position], b"{\"", DIGITS.as_bytes(), b"\":\"", token, b"\"}"] {
                        rewritten.extend_from_slice(piece);
                    }
                    copied = position + token.len();
                }
                token.len()
            }
            _ => 1,
        };
    }
    if copied == 0 {
        return serde_json::from_slice(text);
    }
    rewritten.extend_from_slice(&text[copied..]);
    // An error is to point into the server's own text.
    serde_json::from_slice(&rewritten)
        .map_err(|error| serde_json::from_slice::<IgnoredAny>(text).err().unwrap_or(error))
}

fn string_length(text: &[u8]) -> usize {
    let mut length = 1;
    while let Some(found) = text.get(length..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[length + found] == b'"' {
            return length + found + 1;
        }
        length += found + 2;
    }
    text.len()
}

fn would_be_respelt(token: &[u8]) -> bool {
    if token.len() < 19 && token.iter().all(u8::is_ascii_digit) {
        return false;
    }
    match serde_json::from_slice::<Number>(token) {
        Ok(number) => number.to_string().as_bytes() != token,
        // Out of a float's range, or no number at all.
        Err(_) => serde_json::from_slice::<IgnoredAny>(token).is_ok(),
    }
}

fn exact_digits(value: &Value) -> Option<&str> {
    value.as_object().filter(|members| members.len() == 1)?.get(DIGITS)?.as_str()
}

/// A number as the server spelt it.
pub(crate) fn digits(value: &Value) -> Option<Cow<'_, str>> {
    value.as_number().map(|number| number.to_string().into()).or_else(|| exact_digits(value).map(Cow::from))
}

fn has_exact_digits(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_exact_digits),
        Value::Object(members) => exact_digits(value).is_some() || members.values().any(has_exact_digits),
        _ => false,
    }
}

/// The value as compact JSON.
pub(crate) fn text(value: &Value) -> String {
    serde_json::to_string(&AsWritten(value)).expect("a value's keys are strings")
}

struct AsWritten<'a>(&'a Value);

impl Serialize for AsWritten<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match (exact_digits(self.0).and_then(|digits| serde_json::from_str::<&RawValue>(digits).ok()), self.0) {
            (Some(number), _) => number.serialize(out),
            (_, Value::Array(items)) => out.collect_seq(items.iter().map(AsWritten)),
            (_, Value::Object(members)) => out.collect_map(members.iter().map(|(name, own)| (name, AsWritten(own)))),
            (_, other) => other.serialize(out),
        }
    }
}

/// The value with the nearest float for each number that was kept, for a JSONPath to compare. `None` if it has none.
pub(crate) fn rounded(value: &Value) -> Option<Value> {
    fn round(value: &Value) -> Value {
        match (exact_digits(value), value) {
            (Some(digits), _) => digits.parse().ok().map(|float: f64| float.clamp(f64::MIN, f64::MAX)).into(),
            (_, Value::Array(items)) => items.iter().map(round).collect(),
            (_, Value::Object(members)) => members.iter().map(|(key, member)| (key.clone(), round(member))).collect(),
            _ => value.clone(),
        }
    }
    has_exact_digits(value).then(|| round(value))
}

/// A number's exact value, the same however it is spelt.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Decimal {
    is_negative: bool,
    /// With no zero at either end.
    digits: String,
    exponent: i128,
}

impl Decimal {
    /// `None` for what is no number, and for an exponent past 64 bits.
    pub fn of(value: &Value) -> Option<Self> {
        let text = digits(value)?;
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((&text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole.trim_start_matches('-'), fraction].concat();
        let trailing_zeros = all.len() - all.trim_end_matches('0').len();
        let exponent = i128::from(exponent.parse::<i64>().ok()?) + trailing_zeros as i128 - fraction.len() as i128;
        Some(match all.trim_matches('0') {
            "" => Self::default(),
            digits => Self { is_negative: whole.starts_with('-'), digits: digits.to_owned(), exponent },
        })
    }

    /// How many digits it has, if it is a whole number.
    pub fn whole_digits(&self) -> Option<i128> {
        (self.exponent >= 0).then_some(self.digits.len() as i128 + self.exponent)
    }

    pub fn integer(&self) -> Option<i128> {
        let digits: i128 = if self.digits.is_empty() { 0 } else { self.digits.parse().ok()? };
        let size = digits.checked_mul(10_i128.checked_pow(self.exponent.try_into().ok()?)?)?;
        Some(if self.is_negative { -size } else { size })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::tests::damaged;
    use proptest::prelude::*;

    fn documents() -> impl Strategy<Value = String> {
        let number = r"-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,3})?";
        prop_oneof![number, r#""([0-9e.é]|\\\\|\\"){0,30}""#, "true|false|null"].prop_recursive(3, 12, 4, |item| {
            prop_oneof![
                prop::collection::vec(item.clone(), 0..4).prop_map(|items| format!("[{}]", items.join(","))),
                item.prop_map(|item| format!(r#"{{"1.10":{item}}}"#)),
            ]
        })
    }

    #[test]
    fn values_are_counted_and_one_too_many_is_refused() {
        assert_eq!(count_values(br#" {"a,[": [ ], "b": [1, {}, "\",{"], "c": {"d": null}}"#), 8);
        assert_eq!(count_values(b"plain, text, [with] commas"), 1);
        let list = |items: usize| format!("[{}0]", "0,".repeat(items - 1));
        assert!(check_size(list(MAX_VALUES - 1).as_bytes()).is_ok());
        assert!(parse(list(MAX_VALUES).as_bytes()).unwrap_err().to_string().contains("limit of 1,000,000 values"));
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(400))]

        #[test]
        fn a_document_keeps_every_digit(document in documents()) {
            prop_assert_eq!(text(&parse(document.as_bytes()).unwrap()), document);
        }

        #[test]
        fn what_is_json_stays_so_and_nothing_else_becomes_it(bytes in damaged(documents())) {
            let is_json = str::from_utf8(&bytes).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
            prop_assert_eq!(parse(&bytes).is_ok(), is_json);
        }
    }
}
