//! Reads options' values from text. Each setting's own bounds are the plan's business.

use super::duration::{Length, Warmup};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::de::DeserializeOwned;
use std::time::Duration;

/// Above every bound of a plan, and low enough to become a length of time.
const HUGE: f64 = 1e12;

pub(crate) fn number(text: &str) -> Result<f64, String> {
    match text.trim().parse::<f64>() {
        Ok(number) if number < 0.0 => Err("it cannot be negative".into()),
        Ok(number) if number > HUGE => Err("it is too large".into()),
        Ok(number) if !number.is_nan() => Ok(number.abs()),
        _ => Err("it is not a number; give digits with no unit, such as 2 or 0.5".into()),
    }
}

pub(crate) fn whole<T: TryFrom<u128>>(text: &str) -> Result<T, String> {
    match (text.trim().parse::<u128>(), text.trim().parse::<f64>()) {
        (Ok(whole), _) => T::try_from(whole).map_err(|_| "it is too large".into()),
        (_, Ok(near)) if !near.is_nan() => number(text).and(Err("give a whole number, in plain digits".into())),
        _ => Err("it is not a number; give a whole one, such as 4".into()),
    }
}

pub(crate) fn seconds(text: &str) -> Result<Duration, String> {
    number(text).map(Duration::from_secs_f64)
}

pub(crate) fn length(text: &str) -> Result<Length, String> {
    Length::try_from(serde_json::Value::from(text)).map_err(|why| why.replace("a string with", "it with"))
}

pub(crate) fn warmup(text: &str) -> Result<Warmup, String> {
    Warmup::parse(text, seconds).map_err(|why| format!("{why} (`auto` and `auto:SECONDS` are also accepted)"))
}

/// A share that is typed as `5` or `5%`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
pub(crate) struct Percent(pub f64);

pub(crate) fn percent(text: &str) -> Result<Percent, String> {
    match number(text.strip_suffix('%').unwrap_or(text))? {
        // 0.05 is far more often a share than a twentieth of a percent.
        percent if percent > 0.0 && percent < 1.0 && !text.ends_with('%') => {
            Err(format!("it is in percent; write 5 for five percent, or {text}% if you mean so little"))
        }
        percent if percent > 0.0 && percent < 100.0 => Ok(Percent(percent / 100.0)),
        _ => Err("give a percentage above 0 and under 100".into()),
    }
}

pub(crate) fn assignment(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("expected NAME=VALUE, where the plan uses {{var.NAME}}".into()),
    }
}

/// One of some names, as the JSON formats spell them.
pub(crate) fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_numbers_are_refused_with_their_cause() {
        for (text, cause) in [
            ("NaN", "not a number"),
            ("", "not a number"),
            ("2s", "not a number"),
            ("-1", "negative"),
            ("1e300", "large"),
        ] {
            assert!(seconds(text).unwrap_err().contains(cause), "{text}");
            assert!(whole::<u32>(text).unwrap_err().contains(cause), "{text}");
            assert!(percent(text).unwrap_err().contains(cause), "{text}");
        }
        assert!(whole::<u32>("4294967296").unwrap_err().contains("large"));
        assert!(whole::<u32>("1.5").unwrap_err().contains("whole"));
        assert_eq!(whole(&u64::MAX.to_string()), Ok(u64::MAX));
        assert_eq!(seconds("-0"), Ok(Duration::ZERO));
    }

    #[test]
    fn a_percentage_needs_its_sign_only_where_it_could_be_a_share() {
        assert_eq!(["5", "5%", "0.5%"].map(percent), [0.05, 0.05, 0.005].map(|share| Ok(Percent(share))));
        assert!(["0.05", "0", "100"].map(percent).iter().all(Result::is_err));
    }

    #[test]
    fn an_equals_sign_may_stand_in_a_value() {
        assert_eq!(assignment("flags=--a=b"), Ok(("flags".into(), "--a=b".into())));
    }
}
