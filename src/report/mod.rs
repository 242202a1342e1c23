//! Results, and their renderings. Nothing here computes a verdict.

pub(crate) mod csv;
mod destination;
mod document;
pub(crate) mod export;
mod folded;
pub(crate) mod history_folder;
pub(crate) mod html;
pub(crate) mod junit;
pub(crate) mod load;
mod markdown;
mod old_formats;
pub(crate) mod overview;
mod public;
pub(crate) mod terminal;
#[cfg(test)]
mod tests;
pub(crate) mod view;

pub(crate) use destination::{Destination, rescue, unique_name, write_new};
pub use document::Format;
pub(crate) use document::{Document, Layout, first_few, json};

pub use crate::analysis::{
    Assessment, Attribution, Bottleneck, BottleneckKind, Bracket, BudgetVerdict, CallBudget, CallChange, Capacity,
    CauseKind, Change, Comparison, Death, Extent, FunctionTime, Header, Knee, KneeRule, KneeStatus, Latency, Life,
    LimitedBy, Metric, Obstacle, OperationSummary, Outcome, Paired, Point, ProcessResources, Profile, ProfileChange,
    Reason, Report, RequirementResult, Resources, Series, ServerNeed, ServerResources, ServiceUse, Side, Sizing,
    SlownessCause, Stopped, StreamSummary, TokenSummary, Verdict, Warning, WarningKind,
};
pub use crate::record::{
    Arrivals, AutoWarmup, CallChangeKind, Config, CpuQuota, CrashCheck, ErrorCause, Executable, Finding, Generator,
    Git, Histogram, Host, HostUsage, KneeRules, Level, Logins, MergedShard, Objective, OperationConfig,
    OperationRecord, Pairing, Parameter, Phase, PlaceInPair, ProcessUsage, ProfileMode, Profiler, Purpose, RetryRule,
    Sampling, Search, ServerUsage, Shard, SocketOptions, Spread, Stage, Status, StopRule, StreamRecord, ThinkTime,
    Timings, TokenRecord, Trial, TrialChecks, TrialCounts, TrialFailure, TrialPhases, TrialResources, TrialTimes,
    Units, UnknownRoute, Worker,
};
