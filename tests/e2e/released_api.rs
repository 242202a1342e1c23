//! Every public item of release 0.1.0, as another crate sees it. This file stops compiling when one is lost or changed.

#![allow(dead_code, clippy::type_complexity, reason = "compiling is the test")]

use indexmap::IndexMap;
use kneepoint::driver::*;
use kneepoint::report::*;
use kneepoint::*;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::borrow::Cow;
use std::fmt::{Debug, Display};
use std::marker::PhantomData;
use std::net::SocketAddr;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

/// A reference could be coerced to another type, and this cannot.
fn type_of<T>(_: &T) -> PhantomData<T> {
    PhantomData
}

macro_rules! fields {
    ($($of:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(const _: fn(&$of) = |item| { $(let _: PhantomData<$type> = type_of(&item.$field);)* };)*
    };
}

macro_rules! variants {
    ($($of:ident { $($variant:ident),* $(,)? })*) => { $($(const _: $of = $of::$variant;)*)* };
}

macro_rules! implemented {
    ($($trait:path { $($type:ty),* $(,)? })*) => {
        $(const _: () = {
            const fn implements<T: $trait>() {}
            $(implements::<$type>();)*
        };)*
    };
}

macro_rules! functions {
    ($($function:path: $signature:ty;)*) => { $(const _: $signature = $function;)* };
}

trait Plain: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Plain for T {}

trait Saved: Plain + Clone + PartialEq + Serialize + DeserializeOwned + JsonSchema {}
impl<T: Plain + Clone + PartialEq + Serialize + DeserializeOwned + JsonSchema> Saved for T {}

functions! {
    compare: fn(&Report, &Report) -> Result<Comparison>;
    merge: fn(Vec<Report>) -> Result<Report>;
    run_command_line: fn() -> ExitCode;
    run_keeper_if_asked: fn();
    Cancel::new: fn() -> Cancel;
    Cancel::cancel: fn(&Cancel);
    Cancel::is_cancelled: fn(&Cancel) -> bool;
    Comparison::render: fn(&Comparison, Format) -> String;
    Error::Failed: fn(String) -> Error;
    Error::Refused: fn(String) -> Error;
    Histogram::count: fn(&Histogram) -> u64;
    Histogram::max_ms: fn(&Histogram) -> Option<f64>;
    Histogram::mean_ms: fn(&Histogram) -> Option<f64>;
    Histogram::quantile_ms: fn(&Histogram, f64) -> Option<f64>;
    Level::get: fn(Level) -> f64;
    Parameter::Weight: fn(String) -> Parameter;
    Parameter::try_from: fn(String) -> Result<Parameter, String>;
    Placeholders::json: fn(&Placeholders, &Value) -> Result<Template, String>;
    Placeholders::text: fn(&Placeholders, &str) -> Result<Template, String>;
    Plan::reference: fn() -> std::result::Result<Plan, Error>;
    Plan::url: fn(&str, &[String]) -> Result<Plan>;
    Report::render: fn(&Report, Format) -> String;
    Runner::cancel_with: fn(Runner, Cancel) -> Runner;
    Runner::new: fn() -> Runner;
    Runner::policy: fn(Runner, Policy) -> Runner;
    Runner::run: fn(&Runner, &Plan) -> Result<Report>;
    Runner::schedule: fn(&Runner, &Plan) -> Result<Schedule>;
    ScheduledTrial::is_crash_check: fn(&ScheduledTrial) -> bool;
    Shard::from_str: fn(&str) -> Result<Shard, String>;
    Template::constant: fn(&Template) -> Option<&[u8]>;
    Template::render: fn(&Template, &mut Scope, &mut Vec<u8>) -> Result<(), BadValue>;
}

/// Each parameter has the released bound and no other, so a stricter one does not compile.
fn generic_functions<P, F, C, M, D, E>()
where
    P: AsRef<Path>,
    F: Into<PathBuf>,
    C: Into<Cow<'static, str>>,
    M: Display,
    D: Driver,
    E: Fn(&Event) + Send + Sync + 'static,
{
    let _: fn(P) -> Result<Comparison> = Comparison::load;
    let _: fn(&Comparison, P) -> Result<()> = Comparison::save;
    let _: fn(M) -> Failure = Failure::protocol;
    let _: fn(C, M) -> Failure = Failure::rejected;
    let _: fn(C, M) -> Failure = Failure::unknown;
    let _: fn(P) -> Result<Plan> = Plan::load;
    let _: fn(&str, P) -> Result<Plan> = Plan::parse;
    let _: fn(P) -> Result<Policy> = Policy::load;
    let _: fn(P) -> Result<Report> = Report::load;
    let _: fn(&Report, P) -> Result<()> = Report::save;
    let _: fn(Runner, D) -> Runner = Runner::driver;
    let _: fn(Runner, E) -> Runner = Runner::on_event;
    let _: fn(Runner, F) -> Runner = Runner::temp_dir;
}

macro_rules! events {
    ($($variant:ident { $($field:ident: $type:ty),* })*) => {
        $(const _: fn(&Event) = |event| if let Event::$variant { $($field,)* .. } = event {
            $(let _: PhantomData<$type> = type_of($field);)*
        };)*
    };
}

events! {
    Started { directory: PathBuf, schedule: Schedule }
    TrialStarted { number: usize, of: usize, trial: ScheduledTrial, seconds_left: f64 }
    TrialFinished { trial: Box<Trial> }
    CrashChecked { check: CrashCheck }
    PassStopped { workload: String, value: Level, reason: String }
}

/// A protocol with only the required items, and with types that meet only the released bounds.
struct Minimal;
struct Request;
struct MinimalConnection(std::rc::Rc<()>);
#[derive(serde::Deserialize)]
struct Call;

impl Driver for Minimal {
    type Call = Call;
    type Request = Request;
    type Connection = MinimalConnection;

    fn compile(&self, _: Call, _: &Placeholders) -> Result<Request, String> {
        Ok(Request)
    }

    async fn connect(&self, _: &Endpoint) -> Result<MinimalConnection, Failure> {
        let not_send = std::rc::Rc::new(());
        std::future::ready(()).await;
        Ok(MinimalConnection(not_send))
    }
}

impl Connection for MinimalConnection {
    type Request = Request;

    async fn call(&mut self, _: &Request, _: &mut Scope) -> Result<(), Failure> {
        Ok(())
    }

    fn bytes(&self) -> &[u8] {
        &[]
    }
}

functions! {
    Minimal::ping: fn(&Minimal) -> Option<Call>;
    MinimalConnection::header: fn(&MinimalConnection, &str) -> Option<String>;
    MinimalConnection::is_open: fn(&mut MinimalConnection) -> bool;
    MinimalConnection::rows: fn(&MinimalConnection) -> Option<u64>;
    MinimalConnection::status: fn(&MinimalConnection) -> Option<u16>;
    MinimalConnection::value: fn(&MinimalConnection) -> Option<Result<Value, String>>;
}

async fn prepare<C: Connection>(connection: &mut C, request: &C::Request) -> Result<(), Failure> {
    connection.prepare(request).await
}

fields! {
    Endpoint { address: SocketAddr, host: String, settings: Arc<Settings>, scratch_dir: PathBuf }
    Settings { username: Option<String>, password: Option<String>, database: Option<String> }
    Bottleneck { kind: BottleneckKind, service: Option<String>, evidence: String }
    Capacity { value: Option<Level>, ceiling_not_reached: bool }
    Change {
        workload: String, value: Option<Level>, metric: Metric, base: Option<f64>, candidate: Option<f64>,
        ratio: Option<f64>, interval: Option<[f64; 2]>, shift: Option<i32>, pairs: Option<u32>,
        verdict: Option<Verdict>, note: Option<String>,
    }
    Comparison {
        schema: u32, kind: Kind, status: Status, error: Option<String>, verdict: Verdict, sentence: String, base: Side,
        candidate: Side, changes: Vec<Change>, findings: Vec<Finding>, warnings: Vec<Warning>, paired: Option<Paired>,
    }
    Knee { value: Level, previous: Option<Level>, rule: KneeRule }
    Latency {
        p50: Option<f64>, p95: Option<f64>, p99: Option<f64>, max: Option<f64>, mean: Option<f64>,
        p50_interval: Option<[f64; 2]>, p99_interval: Option<[f64; 2]>, p50_sample_interval: Option<[f64; 2]>,
        p99_sample_interval: Option<[f64; 2]>, p99_range: Option<[f64; 2]>, lower_bound: bool,
    }
    MergedShard { index: u32, count: u32, host: Host }
    OperationSummary {
        samples: u64, errors: u64, throughput: Option<f64>, latency_ms: Latency, steps: IndexMap<String, Latency>,
    }
    Paired {
        metric: Metric, min_change: f64, pairs: u32, confidence: f64, pairs_needed: Option<u32>, units: Units,
        cleanup_complete: bool,
    }
    Point {
        value: Level, assessment: Assessment, reasons: Vec<Reason>, notes: Vec<String>, samples: u64, errors: u64,
        error_rate: Option<f64>, throughput: Option<f64>, asked_rate: Option<f64>, held_rate: Option<bool>,
        latency_ms: Latency, service_ms: Option<Spread>, connection_wait_ms: Option<Spread>,
        lateness_ms: Option<Spread>, differs_from_previous: Option<bool>, error_causes: Vec<ErrorCause>,
        operations: IndexMap<String, OperationSummary>, resources: Resources, bottleneck: Bottleneck,
        trials: Vec<Trial>,
    }
    Report {
        schema: u32, kind: Kind, status: Status, error: Option<String>, started_at: String, elapsed_ms: f64,
        gates_passed: bool, cleanup_complete: bool, findings: Vec<Finding>, warnings: Vec<Warning>, config: Config,
        host: Host, units: Units, series: Vec<Series>, crash_checks: Vec<CrashCheck>, shards: Vec<MergedShard>,
    }
    Resources {
        server: ServerResources, services: IndexMap<String, ServerResources>, generator_cores: Option<f64>,
        host_idle: Option<f64>, host_io_wait: Option<f64>, host_stolen: Option<f64>,
    }
    Series {
        workload: String, parameter: Parameter, sentence: String, capacity: Option<Capacity>, saturation: Option<Level>,
        sufficient: Option<Level>, knee_status: KneeStatus, knee: Option<Knee>, stopped: Option<Stopped>,
        points: Vec<Point>,
    }
    ServerResources {
        cores: Option<f64>, busiest_thread: Option<f64>, cpu_ms_per_operation: Option<f64>, peak_rss_bytes: Option<u64>,
        disk_write_bytes_per_second: Option<f64>, disk_wait: Option<f64>,
    }
    Side { label: String, started_at: String, git: Option<Git>, report: Option<Box<Report>> }
    Stopped { value: Level, reason: Reason }
    Warning { kind: WarningKind, message: String, advice: String }
    Config {
        target: String, protocol: String, parameter: Parameter, values: Vec<Level>,
        workloads: IndexMap<String, IndexMap<String, u32>>, operations: IndexMap<String, OperationConfig>, repeat: u32,
        duration_ms: f64, warmup_ms: f64, pause_ms: f64, clients: u32, rate: Option<f64>, max_in_flight: u32,
        arrivals: Arrivals, min_samples: u64, knee: KneeRules, stop: Option<StopRule>, seed: u64, timings: bool,
        debug_build: bool, crash_check: bool, threads: u32, pin: bool, shard: Option<Shard>, fresh_server: bool,
        detached: bool, socket: SocketOptions, vars: IndexMap<String, String>, plan_file: Option<String>,
        targets: Value, server: Option<String>, command: Vec<String>,
    }
    CrashCheck {
        workload: String, value: Level, acknowledged: u64, ambiguous: u64, recovery_ms: Option<f64>,
        findings: Vec<Finding>, failure: Option<String>,
    }
    ErrorCause { operation: String, cause: String, count: u64, example: String }
    Executable { path: String, sha256: String }
    Finding { invariant: String, workload: String, value: Level, repeat: u32, message: String }
    Generator {
        cpu_seconds: Option<f64>, busiest_thread_cpu_seconds: Option<f64>, run_queue_seconds: Option<f64>,
        peak_rss_bytes: Option<u64>, threads: u32, longest_stall_ms: f64, lateness_ms: Option<Spread>,
        lateness: Option<Histogram>,
    }
    Git { commit: String, branch: Option<String>, dirty: bool }
    Host {
        os: Option<String>, kernel: Option<String>, arch: String, cpu: Option<String>, cores: u32, memory_bytes: u64,
        filesystem: Option<String>, rustc: Option<String>, kneepoint: String, git: Option<Git>,
        executables: Vec<Executable>,
    }
    HostUsage { total_seconds: f64, idle_seconds: f64, io_wait_seconds: f64, stolen_seconds: f64 }
    KneeRules { p99_ms: Option<f64>, factor: Option<f64>, floor_ms: f64 }
    Objective { p50_ms: Option<f64>, p95_ms: Option<f64>, p99_ms: Option<f64> }
    OperationConfig { writes: bool, stable: bool, objective: Objective, objective_set: bool }
    OperationRecord {
        samples: u64, completed: u64, errors: u64, succeeded_total: u64, ambiguous: u64, unsent: u64,
        latency: Histogram, blocks: Vec<Histogram>, steps: IndexMap<String, Histogram>,
    }
    Phase {
        parent: Option<String>, count: u64, total_ms: f64, busy_ms: f64, idle_ms: f64, mean_ms: f64, p95_ms: f64,
        max_ms: f64,
    }
    ServerUsage {
        cpu_seconds: Option<f64>, busiest_thread_cpu_seconds: Option<f64>, run_queue_seconds: Option<f64>,
        disk_wait_share: Option<f64>, disk_write_bytes: Option<u64>, peak_rss_bytes: Option<u64>, cores: Option<u32>,
    }
    Shard { index: u32, count: u32 }
    SocketOptions { no_delay: bool, quick_ack: bool, reuse: bool, tls: bool, http2: bool }
    Spread { p50: f64, p99: f64, max: f64 }
    StopRule { error_rate: f64 }
    Timings {
        client: IndexMap<String, Phase>, server: IndexMap<String, IndexMap<String, Phase>>, incomplete: Vec<String>,
    }
    Trial {
        workload: String, value: Level, repeat: u32, window_ms: f64, samples: u64, completed: u64, finished: u64,
        errors: u64, warmup_errors: u64, succeeded_total: u64, ambiguous: u64, due: Option<u64>, unsent: u64,
        reconnects: u64, drain_ms: f64, workers: Vec<Worker>, operations: IndexMap<String, OperationRecord>,
        service: Option<Histogram>, connection_wait: Option<Histogram>, error_causes: Vec<ErrorCause>,
        findings: Vec<Finding>, failure: Option<TrialFailure>, generator: Generator, server: ServerUsage,
        services: IndexMap<String, ServerUsage>, host: Option<HostUsage>, timings: Option<Timings>,
        timing_capture_complete: Option<bool>, overhead_ms: f64, cleanup_complete: bool,
    }
    TrialFailure { stage: Stage, message: String }
    Units { reserved: f64, used: f64, returned: f64 }
    Worker { completed: u64, errors: u64, stopped: bool }
    Overrides {
        target: Option<String>, levels: Option<Vec<u32>>, rates: Option<Vec<f64>>, max_in_flight: Option<u32>,
        workloads: Option<Vec<String>>, duration: Option<Duration>, warmup: Option<Duration>, pause: Option<Duration>,
        repeat: Option<u32>, quick: bool, read_p95_ms: Option<f64>, write_p95_ms: Option<f64>, min_samples: Option<u64>,
        vars: Vec<(String, String)>, seed: Option<u64>, threads: Option<u32>, pin: bool, allow_debug: bool,
        crash_check: bool, shard: Option<Shard>, files: Option<u32>, bin_dir: Option<PathBuf>, timings: bool,
    }
    Plan { overrides: Overrides }
    Schedule { trials: Vec<ScheduledTrial>, scheduled_seconds: f64 }
    ScheduledTrial { workload: String, value: Level, repeat: u32, seconds: f64, build: Option<Build> }
}

variants! {
    Format { Json, Html, Markdown, Junit, Csv }
    Assessment { Passed, Failed, Inconclusive, NotRun }
    BottleneckKind { None, ServerCpu, ServerOneCore, Disk, Waiting, HostCpu, Generator, Unknown }
    Kind { Capacity, Comparison, History }
    KneeRule { Limit, Factor }
    KneeStatus { Found, NotReached, FailedFirst, Undetermined }
    Metric { Throughput, P50, P99, Cpu, Memory, Knee, Capacity, Sufficient }
    Reason {
        Latency, Errors, TooFewSamples, IdleWorker, Connection, Setup, Correctness, RateNotHeld, GeneratorLimited,
        InFlightLimited, MissingRepeat,
    }
    Verdict { Regression, Improvement, NoChange, Inconclusive }
    WarningKind {
        NoisyHost, Tmpfs, RepeatsDisagree, Drifting, TooFewSamples, DebugBuild, NotFresh, NotObserved, UnlikeHosts,
        MissingShards, IncompleteTimings, DamagedFile, SharedFinding, UnlikeTargets,
    }
    Arrivals { Uniform, Poisson }
    Parameter { Clients, Rate, MaxInFlight }
    Stage { Setup, Connection, Load, Verify }
    Status { Complete, Interrupted, Failed }
    Error { Interrupted }
    Build { Base, Candidate }
}

implemented! {
    Plain {
        Placeholders, Scope, BadValue, Template, Failure, Endpoint, Settings, Format, Parameter, Cancel, Error,
        Overrides, Plan, Policy, Event, Build, Schedule, ScheduledTrial,
    }
    Clone {
        Placeholders, Scope, BadValue, Template, Failure, Endpoint, Settings, Format, Parameter, Cancel, Overrides,
        Plan, Policy, Event, Runner, Build, Schedule, ScheduledTrial,
    }
    Default {
        Placeholders, Template, Settings, Assessment, Bottleneck, BottleneckKind, Capacity, Change, Comparison, Kind,
        KneeStatus, Latency, MergedShard, Metric, OperationSummary, Paired, Point, Report, Resources, Series,
        ServerResources, Side, Verdict, Arrivals, Config, CrashCheck, ErrorCause, Executable, Finding, Generator, Git,
        Histogram, Host, HostUsage, KneeRules, Level, Objective, OperationConfig, OperationRecord, Parameter, Phase,
        ServerUsage, SocketOptions, Spread, Status, StopRule, Timings, Trial, Units, Worker, Cancel, Overrides, Policy,
        Runner, Schedule,
    }
    PartialEq { BadValue, Failure, Format, Parameter, Build, Schedule, ScheduledTrial }
    Eq {
        BadValue, Failure, Format, Assessment, Bottleneck, BottleneckKind, Kind, KneeRule, KneeStatus, Metric, Reason,
        Verdict, Warning, WarningKind, Arrivals, ErrorCause, Executable, Git, Histogram, Parameter, Shard,
        SocketOptions, Stage, Status, TrialFailure, Worker, Build,
    }
    std::error::Error { BadValue, Failure, Error }
    Display { BadValue, Failure, Comparison, Report, Level, Parameter, Error }
    From<std::io::Error> { Failure }
    From<BadValue> { Failure }
    Copy {
        Format, Assessment, BottleneckKind, Capacity, Kind, Knee, KneeRule, KneeStatus, Metric, Reason, Stopped,
        Verdict, WarningKind, Arrivals, KneeRules, Level, Objective, Shard, SocketOptions, Spread, Stage, Status,
        StopRule, Units, Worker, Build,
    }
    Saved {
        Assessment, Bottleneck, BottleneckKind, Capacity, Change, Comparison, Kind, Knee, KneeRule, KneeStatus, Latency,
        MergedShard, Metric, OperationSummary, Paired, Point, Reason, Report, Resources, Series, ServerResources, Side,
        Stopped, Verdict, Warning, WarningKind, Arrivals, Config, CrashCheck, ErrorCause, Executable, Finding,
        Generator, Git, Histogram, Host, HostUsage, KneeRules, Level, Objective, OperationConfig, OperationRecord,
        Phase, ServerUsage, Shard, SocketOptions, Spread, Stage, Status, StopRule, Timings, Trial, TrialFailure, Units,
        Worker,
    }
    PartialOrd { Reason, Level }
    Ord { Reason }
    Serialize { Parameter, Build, Schedule, ScheduledTrial }
    DeserializeOwned { Parameter }
    TryFrom<String> { Parameter }
    FromStr { Shard }
    Send { Runner }
    Sync { Runner }
    Unpin { Runner }
    From<Parameter> { String }
}
