//! `--require`: whether each workload reached the capacity asked of it.

use super::capacity::bracket::no_claim;
use super::explain::phrases::shortfall;
use super::explain::retries::capacity_with_retries;
use super::levels::{level, levels};
use super::sizing::sizing;
use super::{Outcome, Report, RequirementResult, Series, highest};
use crate::humanize::counted;
use crate::record::Level;

/// A capacity that one workload, or every one, has to reach.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Requirement {
    pub workload: Option<String>,
    pub value: f64,
}

impl Requirement {
    /// The most that is required of a workload.
    pub fn of(requirements: &[Self], workload: &str) -> Option<Level> {
        let applying = requirements.iter().filter(|of| of.workload.as_ref().is_none_or(|name| name == workload));
        highest(applying.map(|requirement| requirement.value)).map(Level)
    }
}

impl Report {
    pub(crate) fn required_of(&self, series: &Series) -> Option<&RequirementResult> {
        self.requirements.iter().find(|result| result.workload == series.workload)
    }

    /// Judges each series by the most that is required of it, in place of any earlier requirement.
    pub(crate) fn require(&mut self, requirements: &[Requirement]) {
        let result = |series: &Series| Some(judge(self, series, Requirement::of(requirements, &series.workload)?));
        self.requirements = self.series.iter().filter_map(result).collect();
        let all_met = self.requirements.iter().all(|result| result.met);
        self.header.conclude(if all_met { Outcome::Passed } else { Outcome::FellShort });
    }
}

fn judge(report: &Report, series: &Series, value: Level) -> RequirementResult {
    let (parameter, bracket) = (&series.parameter, series.bracket);
    let is_reached = bracket.lower >= Some(value);
    // A search answers in spite of rare errors, and a gate must not pass in spite of them.
    let erring = series.point(bracket.lower).filter(|point| is_reached && point.errors > 0);
    let met = is_reached && erring.is_none();
    let capacity = bracket.describe(|values| levels(parameter, values));
    let why = match series.points.iter().find(|point| Some(point.value) > bracket.lower) {
        _ if met && capacity_with_retries(series).is_some() => ", which it reaches only thanks to retries".into(),
        _ if met => String::new(),
        _ if let Some(point) = erring => format!(", but {} failed there", counted(point.errors, "operation")),
        _ if series.capacity.is_none() => {
            format!(
                ": {}",
                no_claim(&report.config, &report.shards).unwrap_or("a sweep of max_in_flight has none".into())
            )
        }
        Some(next) => format!(": {}", shortfall(parameter, next)),
        None => ": no higher value was tested".into(),
    };
    let (workload, required) = (series.workload.clone(), level(parameter, value));
    let mut sentence =
        format!("A capacity of {required} is required of {workload}, and its capacity is {capacity}{why}.");
    let sizing = sizing(&report.config, series, value);
    if let Some(sizing) = &sizing {
        sentence = format!("{sentence} {}", sizing.sentence);
    }
    RequirementResult { workload, value, met, sizing, sentence }
}
