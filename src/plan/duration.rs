//! Lengths of time as plans and policies write them.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::time::Duration;

/// A duration with its unit, such as "500ms", "30s", "2m" or "1h 30m".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(extend("type" = "string"))]
pub(crate) struct Length(pub Duration);

impl TryFrom<Value> for Length {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        const REMEDY: &str = r#"write a string with a unit, such as "500ms", "30s", "2m" or "1h""#;
        match value.as_str() {
            Some(text) if text.contains('M') => {
                Err(format!("{value} is ambiguous, since a capital M means months; {REMEDY}"))
            }
            Some(text) if let Ok(length) = humantime::parse_duration(text) => Ok(Self(length)),
            _ => Err(format!("{value} is not a duration; {REMEDY}")),
        }
    }
}

/// A duration; or "auto", which lasts until latency is steady and at most 30 s; or "auto:2m" for another bound.
/// Unmeasured load before the window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(extend("type" = "string"))]
pub struct Warmup {
    /// It ends once latency is steady.
    pub auto: bool,
    /// Its length; with `auto`, its bound.
    pub length: Option<Duration>,
}

impl Warmup {
    /// Reads `LENGTH`, `auto` or `auto:LENGTH`.
    pub(crate) fn parse(text: &str, length: impl Fn(&str) -> Result<Duration, String>) -> Result<Self, String> {
        Ok(match text.strip_prefix("auto:") {
            Some(bound) => Self { auto: true, length: Some(length(bound.trim())?) },
            None if text == "auto" => Self { auto: true, length: None },
            None => Self { auto: false, length: Some(length(text)?) },
        })
    }
}

impl TryFrom<Value> for Warmup {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let length = |value: Value| Length::try_from(value).map(|length| length.0);
        match value.as_str() {
            Some(text) => Self::parse(text, |text| length(text.into())),
            None => length(value).map(|length| Self { auto: false, length: Some(length) }),
        }
        .map_err(|problem| format!(r#"{problem}; or write "auto", or "auto:2m" to set its bound"#))
    }
}

/// A pause: a duration, or the shortest and the longest, as in ["500ms", "2s"].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(extend("type" = ["string", "array"]))]
pub(crate) struct Think {
    pub shortest: Duration,
    pub longest: Duration,
}

impl Think {
    const LONGEST: Duration = Duration::from_secs(600);

    pub fn mean(self) -> Duration {
        (self.shortest + self.longest) / 2
    }
}

impl TryFrom<Value> for Think {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let [shortest, longest] = match value {
            Value::Array(ends) => {
                <[Value; 2]>::try_from(ends).map_err(|_| r#"a range has two ends, as in ["500ms", "2s"]"#)?
            }
            one => [one.clone(), one],
        };
        match (Length::try_from(shortest)?.0, Length::try_from(longest)?.0) {
            (shortest, longest) if shortest > longest => Err("put the shorter pause first".into()),
            (_, longest) if longest > Self::LONGEST => Err("a pause can be 10m at most; shorten it".into()),
            (shortest, longest) => Ok(Self { shortest, longest }),
        }
    }
}
