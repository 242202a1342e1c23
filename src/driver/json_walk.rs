//! Finds one value in a JSON text without building the rest, which for a plain path is most of a check's cost.

use serde::de::{Deserialize as _, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// One step of a path such as `$.items[0].id`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PathSegment {
    Member(String),
    Item(usize),
}

/// The steps of a JSONPath that has nothing but names after dots and numbers in brackets.
pub(crate) fn steps(path: &str) -> Option<Vec<PathSegment>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let (step, after) = rest.split_at(rest.get(1..)?.find(['.', '[']).map_or(rest.len(), |at| at + 1));
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        steps.push(match step.strip_prefix('.') {
            Some(name) => PathSegment::Member(is_name(name).then(|| name.into())?),
            None => PathSegment::Item(step.strip_prefix('[')?.strip_suffix(']')?.parse().ok()?),
        });
        rest = after;
    }
    Some(steps)
}

/// The text of the value at the end of the steps, if there is one. After an error, only the whole document can tell.
pub(crate) fn value_at<'a>(json: &'a str, steps: &[PathSegment]) -> serde_json::Result<Option<&'a str>> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let found = Walk(steps).deserialize(&mut reader)?;
    reader.end()?;
    Ok(found.map(RawValue::get))
}

#[derive(Clone, Copy)]
struct Walk<'a>(&'a [PathSegment]);

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = Option<&'de RawValue>;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Self::Value, D::Error> {
        if self.0.is_empty() { <&RawValue>::deserialize(reader).map(Some) } else { reader.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object or a list")
    }

    /// Of two members with one name, the last counts, as it does in a whole value.
    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        // A name with escapes cannot be borrowed, and so ends the walk with nothing.
        while let Some(name) = members.next_key::<&str>()? {
            match self.0 {
                [PathSegment::Member(wanted), rest @ ..] if wanted == name => {
                    found = members.next_value_seed(Walk(rest))?
                }
                _ => drop(members.next_value::<IgnoredAny>()?),
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        for at in 0.. {
            let has_item = match self.0 {
                [PathSegment::Item(wanted), rest @ ..] if *wanted == at => {
                    items.next_element_seed(Walk(rest))?.map(|value| found = value).is_some()
                }
                _ => items.next_element::<IgnoredAny>()?.is_some(),
            };
            if !has_item {
                break;
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::Value;

    #[test]
    fn only_a_plain_path_has_steps_and_only_valid_json_a_value() {
        assert_eq!(steps("$.a_1[20]"), Some(vec![PathSegment::Member("a_1".into()), PathSegment::Item(20)]));
        for path in ["$..a", "$.*", "$[-1]", "$[0,1]", "$['a']", "$[?@.a]", "$.é"] {
            assert_eq!(steps(path), None, "{path}");
        }
        let found = |json| value_at(json, &[PathSegment::Member("a".into())]).ok();
        assert_eq!(found(r#"{"a": 1.50, "b": []}"#), Some(Some("1.50")));
        assert_eq!(found(r#"{"b": []}"#), Some(None));
        for broken in [r#"{"a": 1, "b": [}"#, r#"{"a": 1} x"#] {
            assert_eq!(found(broken), None);
        }
    }

    fn documents() -> impl Strategy<Value = String> {
        "[0-9]|null".prop_recursive(3, 24, 4, |item| {
            let member = ("[ab]", item.clone()).prop_map(|(name, value)| format!(r#""{name}":{value}"#));
            prop_oneof![
                prop::collection::vec(item, 0..3).prop_map(|items| format!("[{}]", items.join(","))),
                prop::collection::vec(member, 0..3).prop_map(|members| format!("{{{}}}", members.join(","))),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(1000))]

        #[test]
        fn what_it_finds_is_what_jsonpath_finds(json in documents(), path in r"\$(\.[ab]|\[[01]\]){0,2}") {
            let whole: Value = serde_json::from_str(&json).unwrap();
            let expected = serde_json_path::JsonPath::parse(&path).unwrap().query(&whole).first();
            let walked = value_at(&json, &steps(&path).unwrap()).ok();
            let found = walked.map(|text| text.map(|text| serde_json::from_str::<Value>(text).unwrap()));
            // A number in the way, or in the place of a repeated name, ends the walk. Then the whole value is asked.
            let may_give_up = expected.is_none() || serde_json::to_string(&whole).unwrap() != json;
            prop_assert!(found == Some(expected.cloned()) || (found.is_none() && may_give_up), "{found:?} and {expected:?}");
        }
    }
}
