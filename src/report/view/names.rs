//! The words for the report's enumerations.

use super::{Tone, figures};
use crate::humanize;
use crate::report::{
    Assessment, Bottleneck, BottleneckKind, Git, KneeStatus, Level, Metric, Parameter, Reason, Stage, Status, Verdict,
    WarningKind,
};

/// The title of a column or an axis of swept values.
pub fn parameter(parameter: &Parameter) -> String {
    match parameter {
        Parameter::Clients => "clients".into(),
        Parameter::Rate => "asked/s".into(),
        Parameter::MaxInFlight => "in flight".into(),
        Parameter::Weight(operation) => format!("{operation} weight"),
    }
}

/// Swept values with their unit: `1 client`, `100 and 200/s`.
pub fn values(parameter: &Parameter, values: &[Level]) -> String {
    let listed = match values {
        [first, _, _, _, .., last] => {
            format!("{} values from {} to {}", values.len(), figures::level(*first), figures::level(*last))
        }
        few => humanize::list(few.iter().copied().map(figures::level)),
    };
    match parameter {
        Parameter::Clients if listed == "1" => "1 client".into(),
        Parameter::Clients => format!("{listed} clients"),
        Parameter::Rate => format!("{listed}/s"),
        Parameter::MaxInFlight => format!("{listed} in flight"),
        Parameter::Weight(operation) => format!("{operation} weight {listed}"),
    }
}

pub fn value(parameter: &Parameter, value: Level) -> String {
    values(parameter, &[value])
}

pub fn knee_status(status: KneeStatus) -> &'static str {
    match status {
        KneeStatus::Found => "found",
        KneeStatus::NotReached => "not reached",
        KneeStatus::FailedFirst => "failed first",
        KneeStatus::Undetermined => "undetermined",
    }
}

pub fn assessment(assessment: Assessment) -> (Tone, &'static str) {
    match assessment {
        Assessment::Passed => (Tone::Good, "passed"),
        Assessment::Failed => (Tone::Bad, "failed"),
        Assessment::Inconclusive => (Tone::Doubt, "inconclusive"),
        Assessment::NotRun => (Tone::Muted, "not run"),
    }
}

pub fn reason(reason: Reason) -> &'static str {
    match reason {
        Reason::Latency => "latency",
        Reason::Errors => "errors",
        Reason::TooFewSamples => "too few samples",
        Reason::IdleWorker => "idle worker",
        Reason::Connection => "connection",
        Reason::Setup => "setup",
        Reason::Correctness => "correctness",
        Reason::RateNotHeld => "rate not held",
        Reason::GeneratorLimited => "generator limited",
        Reason::InFlightLimited => "in-flight limited",
        Reason::MissingRepeat => "missing repeat",
        Reason::ServerDied => "server died",
    }
}

pub fn reasons(reasons: &[Reason]) -> String {
    reasons.iter().copied().map(reason).collect::<Vec<_>>().join(", ")
}

pub fn bottleneck(bottleneck: &Bottleneck) -> String {
    let kind = match bottleneck.kind {
        BottleneckKind::None => "none",
        BottleneckKind::ServerCpu if bottleneck.service.is_some() => "CPU",
        BottleneckKind::ServerCpu => "server CPU",
        BottleneckKind::ServerOneCore => "one core",
        BottleneckKind::CpuQuota => "CPU quota",
        BottleneckKind::Disk => "disk",
        BottleneckKind::Waiting => "waiting",
        BottleneckKind::HostCpu => "host CPU",
        BottleneckKind::Generator => "generator",
        BottleneckKind::Unknown => "unknown",
    };
    bottleneck.service.as_ref().map_or_else(|| kind.into(), |service| format!("{service}: {kind}"))
}

pub fn stage(stage: Stage) -> &'static str {
    match stage {
        Stage::Setup => "Setup failed",
        Stage::Connection => "Connecting failed",
        Stage::Load => "The server died under load",
        Stage::Verify => "Verification could not be done",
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

pub fn warning(kind: WarningKind) -> &'static str {
    match kind {
        WarningKind::NoisyHost => "Noisy host",
        WarningKind::Tmpfs => "Writes to memory",
        WarningKind::RepeatsDisagree => "Repeats disagree",
        WarningKind::Drifting => "Latency drifts",
        WarningKind::TooFewSamples => "Too few samples",
        WarningKind::DebugBuild => "Debug build",
        WarningKind::NotFresh => "Server not fresh",
        WarningKind::NotObserved => "Server not observed",
        WarningKind::UnlikeHosts => "Unlike hosts",
        WarningKind::MissingShards => "Missing shards",
        WarningKind::IncompleteTimings => "Incomplete timings",
        WarningKind::DamagedFile => "Damaged file",
        WarningKind::SharedFinding => "Finding in both",
        WarningKind::UnlikeTargets => "Unlike targets",
        WarningKind::UnlikeVariables => "Unlike variables",
        WarningKind::OnlyNil => "Only nil",
    }
}

pub fn verdict(verdict: Verdict) -> (Tone, &'static str) {
    match verdict {
        Verdict::Regression => (Tone::Bad, "regression"),
        Verdict::Improvement => (Tone::Good, "improvement"),
        Verdict::NoChange => (Tone::Good, "no change"),
        Verdict::Inconclusive => (Tone::Doubt, "inconclusive"),
    }
}

pub fn metric(metric: Metric) -> &'static str {
    match metric {
        Metric::Throughput => "throughput",
        Metric::P50 => "p50",
        Metric::P99 => "p99",
        Metric::Cpu => "CPU/op",
        Metric::Memory => "memory",
        Metric::Knee => "knee",
        Metric::Capacity => "capacity",
        Metric::Sufficient => "sufficient",
    }
}

/// `1a2b3c4d5e on main, with uncommitted changes`.
pub fn checkout(git: &Git) -> String {
    let branch = git.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
    format!("{}{branch}{}", commit(git), if git.dirty { ", with uncommitted changes" } else { "" })
}

pub fn commit(git: &Git) -> String {
    git.commit.chars().take(10).collect()
}

/// The name as the JSON report spells it.
pub fn serialised(variant: impl serde::Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}
