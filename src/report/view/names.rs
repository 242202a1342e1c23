//! The words for the report's enumerations.

use super::Tone;
pub use crate::analysis::levels::level as value;
use crate::analysis::levels::{level_range, levels};
use crate::humanize::capitalised;
pub(crate) use crate::humanize::{serialised, spaced};
use crate::record::short_id;
use crate::report::{
    Assessment, Bottleneck, Git, KneeStatus, Level, Metric, Parameter, Purpose, Reason, Stage, Status, WarningKind,
};

/// The title of a column or an axis of swept values.
pub fn parameter(parameter: &Parameter) -> String {
    match parameter {
        Parameter::Clients => "clients".into(),
        Parameter::Users => "users".into(),
        Parameter::Rate => "asked/s".into(),
        Parameter::MaxInFlight => "in flight".into(),
        Parameter::Weight(operation) => format!("{operation} weight"),
    }
}

/// Swept values with their unit: `1 client`, `100 and 200/s`.
pub fn values(parameter: &Parameter, values: &[Level]) -> String {
    match *values {
        [first, _, _, _, .., last] => format!("{} values from {}", values.len(), level_range(parameter, [first, last])),
        _ => levels(parameter, values),
    }
}

pub fn assessment(assessment: Assessment) -> (Tone, String) {
    let tone = match assessment {
        Assessment::Passed => Tone::Good,
        Assessment::Failed => Tone::Bad,
        Assessment::Inconclusive => Tone::Doubt,
        Assessment::NotRun => Tone::Muted,
    };
    (tone, spaced(assessment))
}

pub fn reasons(reasons: &[Reason]) -> String {
    reasons.iter().map(spaced).collect::<Vec<_>>().join(", ")
}

pub fn bottleneck(bottleneck: &Bottleneck) -> String {
    let kind = spaced(bottleneck.kind).replace("cpu", "CPU").replace("server one", "one");
    match &bottleneck.service {
        Some(service) if bottleneck.kind == crate::report::BottleneckKind::Workers => format!("{kind}, on {service}"),
        Some(service) => format!("{service}: {}", kind.replace("server ", "")),
        None => kind,
    }
}

/// Why there is no knee to name: in a word or two, and then in plain words.
pub fn no_knee(status: KneeStatus) -> (&'static str, &'static str) {
    match status {
        KneeStatus::NotReached => ("not reached", "latency did not turn up at the loads tried"),
        KneeStatus::FailedFirst => ("not seen", "the server failed before its latency turned up"),
        KneeStatus::Found | KneeStatus::Undetermined => ("cannot tell", ""),
    }
}

pub fn purpose(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Narrow => "short",
        Purpose::Confirm => "long",
        Purpose::Light => "light",
        _ => "",
    }
}

pub fn stage(stage: Stage) -> &'static str {
    match stage {
        Stage::Setup => "Setup failed",
        Stage::Connection => "Connecting failed",
        Stage::Load => "The server died under load",
        Stage::Verify => "Verification could not be done",
        Stage::CutShort => "The trial was cut short",
        Stage::Deadline => "The trial passed its deadline",
    }
}

pub fn status(status: Status) -> (Tone, &'static str) {
    match status {
        Status::Complete => (Tone::Good, "complete"),
        Status::Interrupted => (Tone::Doubt, "interrupted"),
        Status::Failed => (Tone::Bad, "failed"),
    }
}

pub fn warning(kind: WarningKind) -> String {
    capitalised(match kind {
        WarningKind::Tmpfs => "writes to memory".into(),
        WarningKind::Drifting => "latency drifts".into(),
        WarningKind::NotFresh | WarningKind::NotObserved => format!("server {}", spaced(kind)),
        WarningKind::SharedFinding => "finding in both".into(),
        _ => spaced(kind),
    })
}

pub fn metric(metric: Metric) -> String {
    match metric {
        Metric::Cpu => "CPU/op".into(),
        Metric::MemoryGrowth => "memory growth/op".into(),
        _ => spaced(metric),
    }
}

/// `1a2b3c4d5e on main, with uncommitted changes`.
pub fn checkout(git: &Git) -> String {
    let branch = git.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
    format!("{}{branch}{}", short_id(&git.commit), if git.dirty { ", with uncommitted changes" } else { "" })
}
