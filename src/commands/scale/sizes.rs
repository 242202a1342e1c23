//! What differs between the variants: how it is typed, and how it reads.

use crate::analysis::levels::number;
use crate::plan::values;
use crate::record::Level;
use crate::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MOST_SIZES: usize = 12;
/// Two sizes cannot tell a fixed cost from one that grows.
pub const FEWEST_SIZES: usize = 3;
const LONGEST_DELAY_MS: f64 = 1_000.0;

/// What a size is a size of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Dimension {
    /// The rows of the private databases.
    #[default]
    Data,
    /// A variable of the plan. `unit` is what follows the digits of each value.
    Variable { name: String, unit: String },
    /// What each round trip to a service gains.
    Delay { service: String },
}

/// The variants of a run, the smallest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Sizes {
    pub over: Dimension,
    pub values: Vec<f64>,
}

impl Sizes {
    /// Too few factors are filled up with today's data, and with a factor half-way.
    pub fn of_factors(factors: &[u32]) -> Result<Self> {
        let refuse = |problem: String| Error::Refused(format!("--grow: {problem}"));
        let mut values = in_order(factors.iter().copied().map(f64::from).collect()).map_err(refuse)?;
        if values.contains(&0.0) {
            return Err(refuse("0 is no factor; 1 stands for today's data".into()));
        }
        if values.len() < FEWEST_SIZES && !values.contains(&1.0) {
            values.insert(0, 1.0);
        }
        if let [_, largest @ (3.0..)] = values[..] {
            values.insert(1, largest.sqrt().round());
        }
        if values.len() < FEWEST_SIZES {
            return Err(refuse(
                "it takes three sizes to tell a fixed cost from growth; give them as in 1,10,100".into(),
            ));
        }
        Ok(Self { over: Dimension::Data, values })
    }

    /// `rows` with `100,1000,10000`, or `delay.db` with `0ms,2ms`.
    pub fn of_values(name: &str, list: &str) -> Result<Self> {
        let written: Vec<&str> = list.split(',').map(str::trim).collect();
        let sizes = match name.strip_prefix("delay.") {
            Some(service) => Self::of_delays(service, &written),
            None => Self::of_variable(name, &written),
        };
        sizes.map_err(|problem| Error::Refused(format!("--over {name}: {problem}")))
    }

    fn of_delays(service: &str, written: &[&str]) -> Result<Self, String> {
        let mut delays = Vec::new();
        for text in written {
            let ms = values::length(text)?.0.as_nanos() as f64 / 1e6;
            if ms > LONGEST_DELAY_MS {
                return Err(format!("{text} is over the limit of 1 s; a database is usually 0.2 to 2 ms away"));
            }
            delays.push(ms);
        }
        let mut values = in_order(delays)?;
        match values[..] {
            [0.0] => return Err("give a delay above zero too, as in 0ms,0.5ms,2ms".into()),
            [_] => values.insert(0, 0.0),
            _ => {}
        }
        Ok(Self { over: Dimension::Delay { service: service.into() }, values })
    }

    fn of_variable(name: &str, written: &[&str]) -> Result<Self, String> {
        let (mut numbers, mut units) = (Vec::new(), Vec::new());
        for (position, text) in (1..).zip(written) {
            let digits = text.trim_end_matches(|character: char| character.is_ascii_alphabetic());
            // The variable may be a secret, so the message leaves the value out.
            let problem =
                |_| format!("value {position} is no number from 0 up; give sizes as in {name}=100,1000,10000");
            numbers.push(values::number(digits).map_err(problem)?);
            units.push(&text[digits.len()..]);
        }
        if units.iter().any(|unit| *unit != units[0]) {
            return Err("the values have different units; write all of them in one".into());
        }
        let values = in_order(numbers)?;
        if values.len() < FEWEST_SIZES {
            return Err(format!(
                "it takes three sizes to tell a fixed cost from growth; give them as in {name}=100,1000,10000"
            ));
        }
        Ok(Self { over: Dimension::Variable { name: name.into(), unit: units[0].into() }, values })
    }

    pub fn level(&self, size: usize) -> Level {
        Level(self.values[size])
    }

    /// With its unit, for the middle of a sentence.
    pub fn name(&self, size: usize) -> String {
        self.over.at(self.level(size))
    }
}

fn in_order(mut values: Vec<f64>) -> Result<Vec<f64>, String> {
    values.sort_by(f64::total_cmp);
    if let Some([twice, _]) = values.array_windows().find(|[a, b]| a == b) {
        return Err(format!("{twice} is listed twice; list it once"));
    }
    if values.len() > MOST_SIZES {
        return Err(format!(
            "{} sizes are over the limit of {MOST_SIZES}; a few that are far apart say more",
            values.len()
        ));
    }
    Ok(values)
}

impl Dimension {
    pub fn delayed_service(&self) -> Option<&str> {
        if let Self::Delay { service } = self { Some(service.as_str()) } else { None }
    }

    /// What a cost grows with.
    pub fn subject(&self) -> String {
        match self {
            Self::Data => "the data".into(),
            Self::Variable { name, .. } => name.clone(),
            Self::Delay { service } => format!("the delay to {service}"),
        }
    }

    /// For a column or an axis.
    pub fn label(&self, size: Level) -> String {
        match self {
            Self::Data => format!("{}×", number(size)),
            Self::Variable { unit, .. } => format!("{}{unit}", number(size)),
            Self::Delay { .. } => format!("{} ms", number(size)),
        }
    }

    /// To follow "at" or "up to".
    pub fn at(&self, size: Level) -> String {
        match self {
            Self::Data if size.0 == 1.0 => "today's data".into(),
            Self::Data => format!("{} times today's data", number(size)),
            Self::Variable { name, .. } => format!("{name}={}", self.label(size)),
            Self::Delay { .. } => format!("{} of delay", self.label(size)),
        }
    }

    pub fn between(&self, lower: Level, upper: Level) -> String {
        let first = match self {
            Self::Data => number(lower),
            Self::Variable { .. } => self.at(lower),
            Self::Delay { .. } => self.label(lower),
        };
        format!("between {first} and {}", self.at(upper))
    }
}
