//! What every result starts with.

use super::{BudgetVerdict, CallBudget};
use crate::record::{Config, Finding, Host, Status, Units};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The fields that every kind of result has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Header {
    /// The version of its kind's format.
    pub schema: u32,
    /// What it holds, such as `capacity` or `comparison`.
    pub kind: String,
    /// How the measuring ended.
    pub status: Status,
    /// Why it failed, if it did.
    pub error: Option<String>,
    /// What it comes to, which decides the exit code.
    pub result: Outcome,
    /// The answer in plain English; of several workloads, the first one's.
    pub sentence: String,
    /// When it began, in RFC 3339 and UTC.
    pub started_at: String,
    /// How long it took.
    pub elapsed_ms: f64,
    /// No invariant was broken. Slowness and errors do not clear this.
    pub gates_passed: bool,
    /// No process and no directory was left.
    pub cleanup_complete: bool,
    /// Every broken invariant; between two saved runs, the candidate's new ones.
    pub findings: Vec<Finding>,
    /// One for each operation whose objective limits its calls. Of several builds, they are the last one's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub call_budgets: Vec<CallBudget>,
    /// Reasons to doubt the figures.
    pub warnings: Vec<Warning>,
    /// What was asked. It is null in the JSON of a result that was made from saved runs.
    #[serde(with = "null_if_blank")]
    #[schemars(with = "Option<Config>")]
    pub config: Config,
    /// Where it ran; likewise null.
    #[serde(with = "null_if_blank")]
    #[schemars(with = "Option<Host>")]
    pub host: Host,
    /// What it cost.
    pub units: Units,
}

/// What a result comes to. Where several apply, the last counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// It is complete and correct, with no bad verdict.
    #[default]
    Passed,
    /// The measurements cannot say.
    Inconclusive,
    /// The verdict is bad, or a requirement was not met.
    FellShort,
    /// The measuring or its cleanup did not reach its end.
    CouldNotMeasure,
    /// An invariant was broken.
    Finding,
}

impl From<BudgetVerdict> for Outcome {
    fn from(verdict: BudgetVerdict) -> Self {
        match verdict {
            BudgetVerdict::Met => Self::Passed,
            BudgetVerdict::Unknown => Self::Inconclusive,
            BudgetVerdict::Over => Self::FellShort,
        }
    }
}

impl Header {
    /// For a result that is made from saved runs, and so has measured nothing.
    pub(crate) fn new(kind: &str) -> Self {
        Self { schema: 1, kind: kind.into(), gates_passed: true, cleanup_complete: true, ..Self::default() }
    }

    /// Whether the measuring and its cleanup reached their end.
    pub(crate) fn ending(&self) -> Outcome {
        if self.status == Status::Complete && self.cleanup_complete {
            Outcome::Passed
        } else {
            Outcome::CouldNotMeasure
        }
    }

    /// Takes the command's verdict as the result, unless something graver happened. The command's sentence must be
    /// there already, since that of a budget which is not met joins it.
    pub(crate) fn conclude(&mut self, verdict: Outcome) {
        let mut worst = verdict;
        for budget in self.call_budgets.iter().filter(|budget| budget.verdict != BudgetVerdict::Met) {
            let outcome = Outcome::from(budget.verdict);
            if !self.sentence.contains(&budget.sentence) {
                let stop = if self.sentence.is_empty() || self.sentence.ends_with('.') { "" } else { "." };
                let (own, added) = (format!("{}{stop}", self.sentence), &budget.sentence);
                // What decides the result comes first.
                let both = if outcome > worst { format!("{added} {own}") } else { format!("{own} {added}") };
                self.sentence = both.trim().into();
            }
            worst = worst.max(outcome);
        }
        self.result = if self.gates_passed { worst.max(self.ending()) } else { Outcome::Finding };
    }

    /// For a sentence that is about something else. A finding decides the result, so it comes first.
    pub(crate) fn lead_with_a_finding(&mut self) {
        if let Some(finding) = self.findings.first() {
            let broken = format!("the {} invariant broke", finding.invariant);
            let what = finding.fate_of_a_write().unwrap_or(&broken);
            self.sentence = format!("The server gave wrong answers: {what}. {}", self.sentence);
        }
    }

    pub(crate) fn withhold_verdicts(&mut self) {
        self.sentence = "The run is still under way, so there is no answer yet.".into();
        self.warnings.clear();
        self.call_budgets.clear();
    }
}

mod null_if_blank {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Serialize + Default + PartialEq, S: Serializer>(value: &T, to: S) -> Result<S::Ok, S::Error> {
        (*value != T::default()).then_some(value).serialize(to)
    }

    pub fn deserialize<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
        Option::deserialize(from).map(Option::unwrap_or_default)
    }
}

/// A reason to doubt a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Warning {
    /// What sort of doubt.
    pub kind: WarningKind,
    /// What was seen, and where.
    pub message: String,
    /// What to do about it.
    pub advice: String,
}

/// The sorts of [`Warning`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// Other work or the hypervisor took CPU.
    NoisyHost,
    /// Writes went to memory, where a sync costs nothing.
    Tmpfs,
    /// Repeats of one point differ widely.
    RepeatsDisagree,
    /// Latency was still moving through the window.
    Drifting,
    /// A point has too few samples for its figures.
    TooFewSamples,
    /// A debug build took part.
    DebugBuild,
    /// The server kept its state between trials.
    NotFresh,
    /// The resources of the server or of a service were not observed.
    NotObserved,
    /// The runs came from unlike machines.
    UnlikeHosts,
    /// Shards of the schedule are absent.
    MissingShards,
    /// Phase timings do not cover every call.
    IncompleteTimings,
    /// A saved report could not be read and was passed over.
    DamagedFile,
    /// Both runs of a comparison break the same invariant.
    SharedFinding,
    /// The runs of a comparison measured targets of different names or protocols.
    UnlikeTargets,
    /// The runs of a comparison gave the plan's variables different values.
    UnlikeVariables,
    /// A read got nothing but nil, so it measured a miss.
    OnlyNil,
    /// Clients tried failed calls again, and those are in no count of errors.
    Retried,
    /// A stand-in answered 404 to a request that it had no route for.
    UnknownRoute,
    /// Some calls to the services could not be compared between two builds.
    CallsNotCompared,
    /// The plan accepts a change of calls that the two builds do not show.
    UnusedAcceptance,
    /// Both sides of a comparison of commits may have run files of the user's own tree. Only older reports have it.
    SharedFiles,
}
