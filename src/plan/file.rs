//! The plan file's tables, key for key. The doc comments are the published schema's descriptions.

use super::duration::{Length, Think, Warmup};
use crate::driver::protocols::{PROTOCOLS, Protocol, with_protocols};
use crate::placeholder::text::Text;
use crate::record::{Arrivals, Objective, Parameter, Profiler};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

/// A Kneepoint plan.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Plan")]
pub(crate) struct PlanFile {
    /// The version of the plan format; 1 by default.
    pub schema: Option<u32>,
    /// Defaults for `{{var.NAME}}`, which `--var` overrides.
    pub vars: IndexMap<String, Text>,
    /// How to build the server from its source.
    pub build: BuildTable,
    pub capacity: CapacityTable,
    /// The servers that the plan can measure.
    pub targets: IndexMap<String, TargetTable>,
    /// Deliberate changes of an operation's calls, which a comparison of builds then lets pass.
    pub accept: Vec<crate::record::Acceptance>,
}

/// Commands that run in the plan's folder before anything is measured, and once in each checkout of `ab` and `bisect`.
/// Whatever they leave running is stopped.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Build")]
pub(crate) struct BuildTable {
    /// One command's arguments, or a list of them.
    pub run: Option<Commands>,
    /// How long each may take; "1h" by default.
    pub timeout: Option<Length>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a command as in [\"make\", \"server\"], or a list of such commands")]
pub(crate) enum Commands {
    One(Vec<Text>),
    Several(Vec<Vec<Text>>),
}

/// What `run` sweeps, for how long, and how it is judged. Flags override these keys.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Capacity")]
pub(crate) struct CapacityTable {
    /// A key of `targets`, or "store" for the reference server. Optional with one target.
    pub target: Option<String>,
    /// What varies: "clients" (the default; "users" with think time), "rate", "max_in_flight" at a given `rate`, or
    /// "weight.OPERATION", which is that operation's weight in each mix that has it.
    #[schemars(with = "Option<String>")]
    pub parameter: Option<Parameter>,
    /// The parameter's values, ascending; for clients, 1, 2, 4 … 128 by default.
    pub values: Option<Vec<f64>>,
    /// The workloads to run; all by default.
    pub workloads: Option<Vec<String>>,
    /// Trials for each value; 2 by default.
    pub repeat: Option<u32>,
    /// The measured window; "10s" by default.
    pub point_duration: Option<Length>,
    /// Unmeasured load before it; "2s" by default. "auto" lasts until latency is steady, up to 30 s or as in "auto:2m".
    pub warmup: Option<Warmup>,
    /// Rest after each trial; none by default.
    pub pause: Option<Length>,
    /// The clients while a weight is swept; 16 by default.
    pub clients: Option<u32>,
    /// Operations a second while a weight or max_in_flight is swept.
    pub rate: Option<f64>,
    /// The most connections that carry a rate; 128 by default.
    pub max_in_flight: Option<u32>,
    /// How a rate's operations are spaced; evenly by default.
    pub arrivals: Option<Arrivals>,
    /// Attempts that each operation needs in a trial; 100 by default.
    pub min_samples: Option<u64>,
    /// The source of every random number; random by default. Quote it from 2^63 up.
    pub seed: Option<Text>,
    pub knee: Option<KneeTable>,
    pub stop: Option<StopRuleTable>,
}

/// The rules that find the knee.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Knee")]
pub(crate) struct KneeTable {
    /// The knee is where p99 goes over this.
    pub p99_ms: Option<f64>,
    /// Or where p99 grows this many times; 2 by default at a rate, and otherwise off.
    pub factor: Option<f64>,
    /// The factor rule ignores a p99 up to this; 1 by default.
    pub floor_ms: Option<f64>,
}

/// Keeps a sweep from going higher than the first trial that fails.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "StopRule")]
pub(crate) struct StopRuleTable {
    /// The share of failed attempts to tolerate; 0.05 by default.
    pub error_rate: Option<f64>,
}

/// A server to measure, or one of its services. A service takes the keys from `use` to `profile`, and `connection`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Target")]
pub(crate) struct TargetTable {
    /// A private server that Kneepoint makes and starts. Others reach it at `{{url.NAME}}`. It takes no `address`,
    /// `socket` or `detached`.
    #[serde(rename = "use")]
    pub preset: Option<Use>,
    /// A dump that fills that database, or a list of them in their order.
    pub load: Option<Dumps>,
    /// The URL of a running database that fills it. That one is read once, and never written.
    pub copy_of: Option<String>,
    /// That database's own settings, by the names in its manual.
    pub settings: IndexMap<String, Text>,
    /// A stand-in's replies, by method and path, as in "GET /users/*".
    pub routes: IndexMap<String, RouteEntry>,
    /// How long a stand-in takes to reply; no time by default.
    pub latency: Option<RouteLatency>,
    /// The server's arguments, never run through a shell. It must listen on 127.0.0.1 or ::1 at `{{port}}`. With `use`,
    /// it names the database's program, if that is not in a usual place.
    pub command: Option<Vec<Text>>,
    /// "HOST:PORT" of a server that already runs, in place of `command`, `port`, `stop` and `detached`.
    pub address: Option<String>,
    /// The port of a server that cannot be told to use `{{port}}`.
    pub port: Option<u16>,
    /// The Unix socket that the server listens on in place of a port, such as "{{dir}}/app.sock". Without `command`,
    /// the server must already run.
    pub socket: Option<String>,
    /// Added to the environment of the server and of every `run`.
    pub env: IndexMap<String, Text>,
    /// The working directory; the plan's folder by default.
    pub cwd: Option<String>,
    /// Who runs the server and owns `{{dir}}`, when Kneepoint is run as root.
    pub user: Option<String>,
    /// Steps before the server starts.
    pub setup: Vec<SetupStep>,
    /// Tried until it succeeds. By default it is `GET /` with any status under 500, `PING`, `select 1`, svn's `head`,
    /// or just connecting.
    pub ready: Option<Ready>,
    /// How long to try; "30s" by default.
    pub ready_timeout: Option<Length>,
    /// Steps once the server is ready.
    pub seed: Vec<SeedStep>,
    /// Commands run after the load; a failure is a finding.
    pub verify: Vec<VerifyStep>,
    pub stop: StopTable,
    /// The server lives outside the spawned tree, as in a container. Needs `stop.run`.
    pub detached: bool,
    /// Names the processes of an `address` or a `detached` server, where its port's owner is only a forwarder.
    pub pid: Option<PidCommand>,
    /// How `--profile` profiles it: "auto", "perf", "py-spy", "v8", "async-profiler" or a command. A service that has
    /// this key is always profiled.
    pub profile: Option<ProfilerChoice>,
    pub connection: ConnectionTable,
    /// Servers that the target needs, started in this order before it.
    pub services: IndexMap<String, TargetTable>,
    /// Files whose columns fill `{{data.NAME.COLUMN}}`.
    pub data: IndexMap<String, Data>,
    /// Calls that each worker makes before the clock starts, keeping their captures and cookies.
    pub worker_setup: Vec<FlowStep>,
    /// When a worker makes those calls again, because its login has expired.
    pub renew_login: Option<RenewLogin>,
    /// What the load does. Each is also a workload by itself.
    pub operations: IndexMap<String, Operation>,
    /// Mixes of operations, by weight.
    pub workloads: IndexMap<String, IndexMap<String, u32>>,
    /// Integers that must grow by one for each acknowledged operation.
    pub counters: IndexMap<String, Counter>,
    /// For the target that `--url` makes, the URL's host without brackets. It is no key of a plan.
    #[serde(skip)]
    pub url_host: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Use {
    /// PostgreSQL.
    Postgres,
    /// MySQL or MariaDB.
    Mysql,
    /// Redis or Valkey.
    Redis,
    /// Plays a third party's HTTP API.
    StandIn,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a file's path, or a list of them")]
pub(crate) enum Dumps {
    One(String),
    Several(Vec<String>),
}

/// A stand-in's fixed reply.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Route")]
pub(crate) struct RouteEntry {
    /// The status; 200 by default.
    pub status: Option<u16>,
    /// The body, sent as JSON.
    pub json: Option<Value>,
    /// The body, as text.
    pub body: Option<String>,
    /// The reply's headers.
    pub headers: IndexMap<String, Text>,
    /// In place of the stand-in's.
    pub latency: Option<RouteLatency>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a duration such as \"40ms\", or { p50 = \"40ms\", p99 = \"200ms\" }")]
#[schemars(rename = "Latency")]
pub(crate) enum RouteLatency {
    Constant(String),
    Spread { p50: String, p99: String },
}

/// Give one key or both. Renewing is counted in `renewals`, and is no part of any latency.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RenewLogin {
    /// The age that a login must not reach.
    pub after: Option<Length>,
    /// The HTTP status, or a list of them, that says it has expired. The operation is then made again.
    #[schemars(extend("type" = ["integer", "array"]))]
    pub status: Option<Value>,
}

/// The client tries a call again after a timeout, a refused or lost connection, or one of some statuses.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { times = 2, backoff = \"100ms\" }")]
#[schemars(rename = "Retry")]
pub(crate) struct RetryTable {
    /// The most retries of one operation, from 1 to 10.
    pub times: u32,
    /// The wait before each, or a range such as ["50ms", "150ms"]; "100ms" by default, and at most "1m".
    pub backoff: Option<Think>,
    /// The HTTP status, or a list of them, that is retried; 502, 503 and 504 by default, and `[]` for none.
    #[schemars(extend("type" = ["integer", "array"]))]
    pub status: Option<Value>,
}

/// A command to run or a file to write.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SetupStep {
    /// A command's arguments.
    pub run: Option<Vec<Text>>,
    /// A file to write inside `{{dir}}`.
    pub write: Option<String>,
    /// That file's content.
    pub text: Option<String>,
    /// Run the command once for the whole run, and copy `{{dir}}` into each trial.
    pub once: bool,
    /// How long the command may take; "10m" by default.
    pub timeout: Option<Length>,
}

/// A command that must succeed after the load.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct VerifyStep {
    /// The command's arguments.
    pub run: Vec<Text>,
    /// How long it may take; "10m" by default.
    pub timeout: Option<Length>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected \"auto\", \"perf\", \"py-spy\", \"v8\", \"async-profiler\" or { run = [...] }")]
pub(crate) enum ProfilerChoice {
    Named(Profiler),
    Command {
        /// A command that samples `{{pid}}`, or all of `{{pids}}`, for `{{seconds}}`, and prints folded stacks.
        run: Vec<Text>,
    },
}

/// Where the processes to observe are.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "{ run = [...] } with a command that prints a process id")]
pub(crate) struct PidCommand {
    /// A command that prints the id of the server's root process, once the server is ready.
    pub run: Vec<Text>,
}

/// How the server is stopped.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Stop")]
pub(crate) struct StopTable {
    /// The signal that it gets; "TERM" by default.
    pub signal: Option<String>,
    /// How long until it is killed; "5s" by default.
    pub grace: Option<Length>,
    /// A command that stops it.
    pub run: Option<Vec<Text>>,
}

/// How to talk to the server.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Connection")]
pub(crate) struct ConnectionTable {
    /// `false` opens a connection for every call.
    pub reuse: Option<bool>,
    /// For connecting and logging in; "5s" by default.
    pub connect_timeout: Option<Length>,
    /// For one call, to the end of its reply, or in a stream for each message; "30s" by default.
    pub timeout: Option<Length>,
    /// Set TCP_QUICKACK before each read.
    pub quick_ack: bool,
    /// What a client does after an error; "continue" under the stop rule, and otherwise "stop".
    pub on_error: Option<OnError>,
    /// Connect with TLS.
    pub tls: bool,
    /// A PEM file of certificates to trust, in place of the system's.
    pub ca: Option<String>,
    /// Speak HTTP/2.
    pub http2: bool,
    /// Each worker keeps cookies as a browser does, unless this is false. `{{cookie.NAME}}` reads them.
    pub cookies: Option<bool>,
    /// Follow redirects within the target, as part of the same call.
    pub follow_redirects: bool,
    /// Sent with every HTTP, WebSocket or gRPC call.
    pub headers: IndexMap<String, Text>,
    /// The user to log in as; "postgres" in PostgreSQL and "root" in MySQL by default. HTTP uses Basic authentication.
    pub username: Option<String>,
    /// Their password, best given as `{{env.NAME}}`.
    pub password: Option<String>,
    /// The PostgreSQL, MySQL or Redis database; in PostgreSQL, the user's name by default.
    pub database: Option<Text>,
    /// .proto files or descriptor sets, for gRPC.
    pub protos: Vec<String>,
    /// The Subversion repository's path.
    pub repository: Option<String>,
}

/// What a closed loop's worker does after an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnError {
    /// It ends its part in the trial.
    Stop,
    /// It goes on.
    Continue,
}

/// A CSV or JSON file.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Data {
    /// Ending in .json, .jsonl or .ndjson for an array of objects or JSON Lines; anything else is CSV with a header row.
    pub file: String,
    /// How rows are chosen; "sequential" by default.
    #[serde(default)]
    pub order: Order,
    /// The CSV's separator, when its header does not show it.
    pub delimiter: Option<char>,
}

/// How rows are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    /// The next row for each operation, dealt out among the workers, starting over at the end.
    #[default]
    Sequential,
    /// A seeded random row for each operation.
    Random,
    /// One row for each worker, for the whole trial.
    Worker,
}

/// What a reply must be.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Expect {
    /// The HTTP status, or a list of them; any 2xx by default.
    #[schemars(extend("type" = ["integer", "array"]))]
    pub status: Option<Value>,
    /// The selected value. A number equals the string that spells it.
    pub equals: Option<Value>,
    /// Text within the selected value.
    pub contains: Option<Text>,
    /// Whether there is a selected value that is not null.
    pub present: Option<bool>,
    /// The selected value's items or characters; for a whole HTTP body or a Redis string, its bytes.
    pub length: Option<u64>,
    /// Rows returned or affected, in SQL or svn.
    pub rows: Option<u64>,
}

/// The keys that every table with a call shares.
pub(crate) struct CallKeys<'a> {
    /// Each protocol whose key is present, with its value.
    pub requests: Vec<(&'static Protocol, Value)>,
    /// `select`, and `select_header` in the same form.
    pub selects: Vec<Value>,
    pub expect: Option<&'a Expect>,
}

impl CallKeys<'_> {
    pub fn reads_reply(&self) -> bool {
        !self.selects.is_empty() || self.expect.is_some()
    }
}

/// Declares a table that holds a call. `#[serde(flatten)]` would lose an error's key and line.
macro_rules! call_table {
    (
        { $(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty,)* } }
        $($(#[$key_doc:meta])* $key:ident: $call:ty => $($driver:ident)|+ { $($facts:tt)* })*
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct $name {
            $($(#[$key_doc])* $key: Option<$call>,)*
            /// A JSONPath into the reply, or a table: { css, attribute }, { header } or { regex }.
            #[schemars(extend("type" = ["string", "object", "null"]))]
            select: Option<Value>,
            /// Short for select = { header = "NAME" }.
            select_header: Option<String>,
            expect: Option<Expect>,
            $($(#[$field_doc])* pub $field: $kind,)*
        }

        impl $name {
            pub fn call_keys(&self) -> CallKeys<'_> {
                let requests = PROTOCOLS.iter().zip([$(json!(self.$key)),*]);
                let header = self.select_header.as_ref().map(|name| json!({ "header": name }));
                CallKeys {
                    requests: requests.filter(|(_, request)| !request.is_null()).collect(),
                    selects: self.select.iter().cloned().chain(header).collect(),
                    expect: self.expect.as_ref(),
                }
            }
        }
    };
}

with_protocols!(call_table! {
    /// A call, or a command, whose success shows that the server is ready.
    Ready {
        /// A command's arguments, in place of a call.
        run: Option<Vec<Text>>,
    }
});

with_protocols!(call_table! {
    /// A call or a command that fills the server before the load.
    SeedStep {
        /// A command's arguments, in place of a call.
        run: Option<Vec<Text>>,
        /// How long the command may take; "10m" by default.
        timeout: Option<Length>,
        /// How many times to make the call, with `{{seq}}` counting from 0.
        count: Option<u64>,
        /// The name under which to keep the selected value, or a table of names and what `select` takes.
        #[schemars(extend("type" = ["string", "object"]))]
        capture: Option<Value>,
        /// The service to call, in its own protocol.
        service: Option<String>,
        /// Do this once for the whole run, and copy the stopped servers' directories into each trial.
        once: bool,
    }
});

with_protocols!(call_table! {
    /// One call of a flow or of a worker's setup.
    FlowStep {
        /// Its name in reports.
        name: Option<String>,
        /// A user's pause after this step.
        think: Option<Think>,
        /// The name under which to keep the selected value, or a table of names and what `select` takes.
        #[schemars(extend("type" = ["string", "object"]))]
        capture: Option<Value>,
    }
});

with_protocols!(call_table! {
    /// One call, or a flow of several, timed as a whole.
    Operation {
        /// The calls of a flow, in place of one call.
        steps: Vec<FlowStep>,
        /// Values for `{{generated.NAME}}`, made once for each operation.
        generate: IndexMap<String, Text>,
        /// It changes the server's state, so only `retry` sends it twice. `false` lets even a POST be sent again.
        writes: Option<bool>,
        /// Its selected value must always be the one read after seeding, for each value of `each`. Not with `writes`,
        /// data files, `{{worker}}`, `{{seq}}` or `{{random.int}}`.
        stable: bool,
        /// Values for `{{each}}`, taken in turn. They may hold variables and seed captures.
        each: Option<Vec<Text>>,
        objective: Option<Objective>,
        /// A user's pause after the operation, such as "1s" or ["500ms", "2s"].
        think: Option<Think>,
        /// It starts with no cookies, as a new visitor does. Not with `worker_setup`.
        new_session: bool,
        retry: Option<RetryTable>,
    }
});

with_protocols!(call_table! {
    /// A call that gives an integer.
    Counter {
        /// The operations that each add one to it.
        counts: Vec<String>,
        /// The service to call, in its own protocol.
        service: Option<String>,
    }
});
