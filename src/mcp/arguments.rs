//! The tools' arguments. An unknown one is an error, so that none is thought to have had effect.

use crate::report::view::names::serialised;
use crate::report::{Metric, Pairing};
use crate::service::Terms;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::PathBuf;

pub(super) type Vars = IndexMap<String, Scalar>;

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a variable's value is a string, a number or a boolean")]
#[schemars(inline)]
pub(super) enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Flag(bool),
}

impl Scalar {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Number(number) => number.to_string(),
            Self::Flag(flag) => flag.to_string(),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DryRunArgs {
    /// The path of a plan file, relative to the server's root folder.
    pub plan: PathBuf,
    /// Values for the plan's {{var.NAME}} placeholders.
    pub vars: Option<Vars>,
    /// To check a search instead of the plan's fixed list, its terms; {} for the defaults.
    pub search: Option<Terms>,
    /// To check a comparison of two builds instead, its terms.
    pub builds: Option<Builds>,
    /// To check a bisection instead, its terms.
    pub commits: Option<Commits>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RunArgs {
    /// The path of a plan file, relative to the server's root folder.
    pub plan: PathBuf,
    /// Values for the plan's {{var.NAME}} placeholders.
    pub vars: Option<Vars>,
    /// New files under the root folder to write at the end: .json (to compare with later), .html, .md, .xml or .csv.
    pub reports: Option<Vec<PathBuf>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FindArgs {
    /// The path of a plan file, relative to the server's root folder.
    pub plan: PathBuf,
    /// Values for the plan's {{var.NAME}} placeholders.
    pub vars: Option<Vars>,
    /// The terms of the search. Each has a default.
    pub search: Option<Terms>,
    /// New files under the root folder to write at the end: .json (to compare with later), .html, .md, .xml or .csv.
    pub reports: Option<Vec<PathBuf>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetArgs {
    pub run_id: String,
    /// Wait up to this long for the run to end before answering.
    #[schemars(range(min = 0, max = 50))]
    pub wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CancelArgs {
    pub run_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CompareArgs {
    /// The finished run to judge.
    pub run_id: Option<String>,
    /// Instead of run_id, a saved JSON report to judge.
    pub candidate: Option<PathBuf>,
    /// The saved JSON report to compare with.
    pub base: Option<PathBuf>,
    /// Instead of base, a folder of saved runs, whose last comparable run of the branch is the base.
    pub history: Option<PathBuf>,
    /// With history, that branch; main by default.
    pub branch: Option<String>,
    /// How far apart the brackets of two searches have to be, as a share; 0.05 by default.
    #[schemars(range(min = 0, max = 1))]
    pub min_change: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BuildsArgs {
    /// The path of a plan file, relative to the server's root folder.
    pub plan: PathBuf,
    /// Values for the plan's {{var.NAME}} placeholders.
    pub vars: Option<Vars>,
    pub builds: Builds,
    /// New files under the root folder to write at the end: .json, .html, .md, .xml or .csv.
    pub reports: Option<Vec<PathBuf>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BisectArgs {
    /// The path of a plan file, relative to the server's root folder.
    pub plan: PathBuf,
    /// Values for the plan's {{var.NAME}} placeholders.
    pub vars: Option<Vars>,
    pub commits: Commits,
    /// New files under the root folder to write at the end: .json, .html, .md, .xml or .csv.
    pub reports: Option<Vec<PathBuf>>,
}

/// Two builds: give base_ref, or base and candidate.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct Builds {
    /// The git branch, tag or commit to compare with, such as main or HEAD.
    base_ref: Option<String>,
    /// The one that is judged; by default the working tree as it is.
    candidate_ref: Option<String>,
    /// Plan variables that choose the base.
    base: Option<Vars>,
    /// Plan variables that choose the build that is judged.
    candidate: Option<Vars>,
    terms: Option<Judging>,
}

/// The two ends of a bisection.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct Commits {
    /// A git branch, tag or commit from before the regression.
    good: String,
    /// A later one that has it; HEAD by default.
    bad: Option<String>,
    terms: Option<Judging>,
}

/// How builds are judged. Each has a default.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct Judging {
    /// The most time, such as "90s": by default 2m for a comparison, builds aside, and 10m for a whole bisection.
    budget: Option<String>,
    /// The smallest change that counts, as a share; 0.05 by default.
    #[schemars(range(min = 0, max = 1))]
    min_change: Option<f64>,
    /// throughput, p50, p99, cpu or memory.
    metric: Option<Metric>,
    pairing: Option<Pairing>,
}

pub(super) fn assignments(vars: Option<Vars>) -> Vec<(String, String)> {
    vars.into_iter().flatten().map(|(name, value)| (name, value.into_text())).collect()
}

/// A flag with its value, in one word so that no value can pose as a flag.
fn flag(name: &str, value: Option<String>) -> Option<String> {
    value.map(|value| format!("--{name}={value}"))
}

impl Judging {
    fn flags(self) -> impl Iterator<Item = String> {
        let flags = [
            flag("budget", self.budget),
            flag("min-change", self.min_change.map(|share| format!("{}%", (share * 1e6).round() / 1e4))),
            flag("metric", self.metric.map(serialised)),
            flag("pairing", self.pairing.map(serialised)),
        ];
        flags.into_iter().flatten()
    }
}

impl Builds {
    /// The command and its flags. `locate` vouches for a folder whose program would be run.
    pub fn words(self, locate: impl Fn(&str) -> crate::Result<PathBuf>) -> crate::Result<Vec<String>> {
        let mut words = vec!["ab".to_owned()];
        words
            .extend([flag("base-ref", self.base_ref), flag("candidate-ref", self.candidate_ref)].into_iter().flatten());
        for (side, vars) in [("base", self.base), ("candidate", self.candidate)] {
            for (name, value) in assignments(vars) {
                let setting = format!("{name}={value}");
                let folder = setting.strip_prefix("bin_dir=").map(&locate).transpose()?;
                words
                    .extend(flag(side, Some(folder.map_or(setting, |folder| format!("bin_dir={}", folder.display())))));
            }
        }
        let mut terms = self.terms.unwrap_or_default();
        terms.budget.get_or_insert("2m".into());
        Ok(words.into_iter().chain(terms.flags()).collect())
    }
}

impl Commits {
    pub fn words(self) -> Vec<String> {
        let ends = [Some("bisect".into()), flag("good", Some(self.good)), flag("bad", self.bad)];
        ends.into_iter().flatten().chain(self.terms.unwrap_or_default().flags()).collect()
    }
}
