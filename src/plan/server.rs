//! The life of one server, the target or a service: setup, start, readiness, seeding, stop.

use super::call::Call;
use super::duration::Length;
use super::file::{self, CallKeys};
use super::preset::{DatabasePreset, Preset};
use super::source::{At, Mistake};
use crate::driver::protocols::Protocol;
use crate::placeholder::text::Text;
use crate::record::Profiler;
use nix::sys::signal::Signal;
use serde_json::Value;
use std::time::Duration;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(600);
const BUILD_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_SEED_COUNT: u64 = 100_000_000;
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

/// A checked server. Its text still holds placeholders.
#[derive(Clone, Debug)]
pub(crate) struct Server {
    pub name: String,
    pub at: At,
    pub launch: Launch,
    /// What its `use` stands for.
    pub preset: Option<Preset>,
    /// The plan passes `{{port}}` to it somewhere, or fixes its port.
    pub can_know_port: bool,
    /// The other services whose address its command, its variables or its files are given.
    pub uses: Vec<String>,
    /// The Unix socket that it listens on, in place of a port.
    pub socket: Option<String>,
    /// The host of `--url`, if that is where the server comes from.
    pub url_host: Option<String>,
    /// The protocol that it speaks: that of its `use`, or else of its calls, if it is called at all.
    pub protocol: Option<&'static Protocol>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<String>,
    pub user: Option<String>,
    pub setup: Vec<PreparationStep>,
    pub ready: Option<Action>,
    pub ready_timeout: Duration,
    /// The plan sets that time, so the server gets all of it.
    pub has_ready_timeout: bool,
    pub seed: Vec<PreparationStep>,
    pub verify: Vec<TimedCommand>,
    /// Prints the ids of its root processes.
    pub pid: Option<TimedCommand>,
    pub profiler: Option<Profiler>,
    pub profile_command: Option<TimedCommand>,
    pub connection: file::ConnectionTable,
    pub connect_timeout: Duration,
    pub call_timeout: Duration,
}

/// Where a server comes from.
#[derive(Clone, Debug)]
pub(crate) enum Launch {
    Spawn { command: TimedCommand, port: Option<u16>, stop: StopSettings },
    Address(String),
}

#[derive(Clone, Debug)]
pub(crate) struct StopSettings {
    pub signal: Signal,
    pub grace: Duration,
    pub run: Option<TimedCommand>,
    pub detached: bool,
}

/// A command and the time it may take.
#[derive(Clone, Debug)]
pub(crate) struct TimedCommand {
    pub at: At,
    pub argv: Vec<String>,
    pub timeout: Duration,
}

/// A step of setup or seeding.
#[derive(Clone, Debug)]
pub(crate) struct PreparationStep {
    pub at: At,
    pub action: Action,
    pub once: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Run(TimedCommand),
    Write {
        path: String,
        text: String,
    },
    /// `server` is a position in the target's list of servers.
    Call {
        call: Box<Call>,
        server: usize,
        count: u64,
    },
}

/// Finds the server that a `service` key names.
pub(super) type FindServer<'a> = &'a dyn Fn(Option<&str>, &At) -> Result<usize, Mistake>;

impl Server {
    pub(super) fn check(name: &str, table: &file::TargetTable, at: At, find: FindServer<'_>) -> Result<Self, Mistake> {
        let preset = Preset::check(table, &at)?;
        let completed = preset.as_ref().map(|preset| preset.complete(table));
        let table = completed.as_ref().unwrap_or(table);
        let connection = &table.connection;
        let ready = table.ready.as_ref().map(|ready| {
            let at = at.key("ready");
            match &ready.run {
                Some(argv) => TimedCommand::instead_of_call(argv, None, &ready.call_keys(), &at),
                None => Ok(Action::Call {
                    call: Box::new(Call::check(ready.call_keys(), None, &at)?),
                    server: find(None, &at)?,
                    count: 1,
                }),
            }
        });
        // Under 500, as for a ping: a mistyped path is then a 404 in the report at once, and not a long wait.
        let ask_url = || {
            let mut call = Call::check(table.operations[0].call_keys(), None, &at.key("operations").key("get"))?;
            call.statuses = (100..500).collect();
            Ok(Action::Call { call: Box::new(call), server: find(None, &at)?, count: 1 })
        };
        let ready = ready.or_else(|| table.url_host.is_some().then(ask_url));
        if let Some(name) = table.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(at.key("env").key(name).mistake("is not a name that a variable can have"));
        }
        let (profiler, profile_command) = match &table.profile {
            None => (None, None),
            Some(file::ProfilerChoice::Named(Profiler::Command)) => {
                return Err(at.key("profile").mistake("give the command itself, as in { run = [...] }"));
            }
            Some(file::ProfilerChoice::Named(profiler)) => (Some(*profiler), None),
            Some(file::ProfilerChoice::Command { run }) => {
                (Some(Profiler::Command), Some(TimedCommand::check(run, None, at.key("profile").key("run"))?))
            }
        };
        if table.pid.is_some() && table.command.is_some() && !table.detached {
            return Err(at.key("pid").mistake(
                "applies to an `address` or a `detached` server, since Kneepoint knows the processes that it starts; remove it",
            ));
        }
        Ok(Self {
            pid: table
                .pid
                .as_ref()
                .map(|pid| TimedCommand::check(&pid.run, None, at.key("pid").key("run")))
                .transpose()?,
            profiler,
            profile_command,
            name: name.to_owned(),
            launch: Launch::check(table, &at)?,
            socket: table.socket.clone(),
            url_host: table.url_host.clone(),
            protocol: preset.as_ref().map(Preset::protocol),
            can_know_port: preset.is_some() || table.port.is_some(),
            uses: Vec::new(),
            preset,
            env: table.env.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect(),
            cwd: table.cwd.clone(),
            user: table.user.clone(),
            setup: each(&table.setup, &at.key("setup"), PreparationStep::setup)?,
            ready: ready.transpose()?,
            has_ready_timeout: table.ready_timeout.is_some(),
            ready_timeout: wait(table.ready_timeout, Duration::from_secs(30), &at.key("ready_timeout"))?,
            seed: each(&table.seed, &at.key("seed"), |step, at| PreparationStep::seed(step, at, find))?,
            verify: each(&table.verify, &at.key("verify"), |step, at| {
                TimedCommand::check(&step.run, step.timeout, at.key("run"))
            })?,
            connection: connection.clone(),
            connect_timeout: wait(
                connection.connect_timeout,
                Duration::from_secs(5),
                &at.key("connection").key("connect_timeout"),
            )?,
            call_timeout: wait(connection.timeout, Duration::from_secs(30), &at.key("connection").key("timeout"))?,
            at,
        })
    }

    pub fn database(&self) -> Option<&DatabasePreset> {
        match &self.preset {
            Some(Preset::Database(database)) => Some(database),
            _ => None,
        }
    }

    pub fn is_spawned(&self) -> bool {
        matches!(self.launch, Launch::Spawn { .. })
    }

    pub fn is_detached(&self) -> bool {
        matches!(&self.launch, Launch::Spawn { stop, .. } if stop.detached)
    }
}

pub(super) fn each<T, U>(
    items: &[T],
    at: &At,
    check: impl Fn(&T, At) -> Result<U, Mistake>,
) -> Result<Vec<U>, Mistake> {
    items.iter().enumerate().map(|(position, item)| check(item, at.index(position))).collect()
}

fn wait(length: Option<Length>, default: Duration, at: &At) -> Result<Duration, Mistake> {
    match length.map_or(default, |length| length.0) {
        length if length.is_zero() || length > LONGEST_WAIT => Err(at.mistake("must be more than 0 and at most 24h")),
        length => Ok(length),
    }
}

impl Launch {
    fn check(table: &file::TargetTable, at: &At) -> Result<Self, Mistake> {
        if table.socket.is_some() && (table.address.is_some() || table.port.is_some()) {
            return Err(at.key("socket").mistake("takes the place of `address` and `port`; remove one of them"));
        }
        // A running server's socket is on this machine, and has no port to speak of.
        let local = (table.socket.is_some() && table.command.is_none()).then(|| "localhost:80".to_owned());
        match (&table.command, table.address.as_ref().or(local.as_ref())) {
            (Some(_), _) if table.port == Some(0) => {
                Err(at.key("port").mistake("must be from 1 to 65535; leave it out to get a free one"))
            }
            (Some(argv), None) => Ok(Self::Spawn {
                command: TimedCommand::check(argv, None, at.key("command"))?,
                port: table.port,
                stop: StopSettings::check(table, at)?,
            }),
            (None, Some(address)) => {
                let stop = &table.stop;
                let stops = stop.run.is_some() || stop.signal.is_some() || stop.grace.is_some();
                let for_commands = [("port", table.port.is_some()), ("detached", table.detached), ("stop", stops)];
                match for_commands.iter().find(|(_, present)| *present) {
                    Some((key, _)) => Err(at.key(key).mistake(
                        "applies to a `command`, and Kneepoint does not start or stop an `address`; remove it",
                    )),
                    None => Ok(Self::Address(address.clone())),
                }
            }
            (Some(_), Some(_)) => Err(at
                .key("address")
                .mistake("use `command` to start a server or `address` for one that runs, not both")),
            (None, None) => {
                Err(at.mistake("needs a `command` that starts the server, or the `address` of one that runs"))
            }
        }
    }
}

impl StopSettings {
    fn check(table: &file::TargetTable, server_at: &At) -> Result<Self, Mistake> {
        let at = server_at.key("stop");
        if table.detached && table.stop.run.is_none() {
            return Err(server_at
                .key("detached")
                .mistake("a detached server cannot be signalled; add stop = { run = [...] }"));
        }
        let name = table.stop.signal.as_deref().unwrap_or("TERM").to_ascii_uppercase();
        let signal = format!("SIG{}", name.trim_start_matches("SIG")).parse();
        let grace = table.stop.grace.map_or(Duration::from_secs(5), |grace| grace.0);
        if grace > LONGEST_WAIT {
            return Err(at.key("grace").mistake("must be at most 24h"));
        }
        Ok(Self {
            signal: signal.map_err(|_| {
                at.key("signal").mistake(format_args!("`{name}` is not a signal; use one such as TERM, INT or QUIT"))
            })?,
            grace,
            run: table.stop.run.as_ref().map(|argv| TimedCommand::check(argv, None, at.key("run"))).transpose()?,
            detached: table.detached,
        })
    }
}

impl TimedCommand {
    fn check(argv: &[Text], timeout: Option<Length>, at: At) -> Result<Self, Mistake> {
        if argv.first().is_none_or(|program| program.0.is_empty()) {
            return Err(
                at.mistake(r#"is empty; give the program and its arguments, as in ["server", "--port", "{{port}}"]"#)
            );
        }
        Ok(Self {
            argv: argv.iter().map(|word| word.0.clone()).collect(),
            timeout: wait(timeout, COMMAND_TIMEOUT, &at)?,
            at,
        })
    }

    pub(super) fn of_build(build: &file::BuildTable) -> Result<Vec<Self>, Mistake> {
        let (at, timeout) = (At::default().key("build").key("run"), build.timeout.or(Some(Length(BUILD_TIMEOUT))));
        match &build.run {
            None => Ok(Vec::new()),
            Some(file::Commands::One(argv)) => Ok(vec![Self::check(argv, timeout, at)?]),
            Some(file::Commands::Several(all)) => each(all, &at, |argv, at| Self::check(argv, timeout, at)),
        }
    }

    fn instead_of_call(
        argv: &[Text],
        timeout: Option<Length>,
        keys: &CallKeys<'_>,
        at: &At,
    ) -> Result<Action, Mistake> {
        if !keys.requests.is_empty() || keys.reads_reply() {
            return Err(at
                .key("run")
                .mistake("a step is a `run` or a call with its `select` and `expect`; make them two steps"));
        }
        Self::check(argv, timeout, at.key("run")).map(Action::Run)
    }
}

impl PreparationStep {
    fn setup(step: &file::SetupStep, at: At) -> Result<Self, Mistake> {
        let action = match (&step.run, &step.write, &step.text) {
            (Some(argv), None, None) => Action::Run(TimedCommand::check(argv, step.timeout, at.key("run"))?),
            (None, Some(_), Some(_)) if step.once || step.timeout.is_some() => {
                return Err(at.mistake("`once` and `timeout` apply to a `run`; files are written in every trial, since ports and directories change"));
            }
            (None, Some(path), Some(text)) => Action::Write { path: path.clone(), text: text.clone() },
            _ => return Err(at.mistake(r#"a setup step is { run = [...] } or { write = "FILE", text = "..." }"#)),
        };
        Ok(Self { at, action, once: step.once })
    }

    fn seed(step: &file::SeedStep, at: At, find: FindServer<'_>) -> Result<Self, Mistake> {
        let capture: Option<&Value> = step.capture.as_ref();
        let action = match (&step.run, step.count.unwrap_or(1)) {
            (Some(_), _) if step.count.is_some() || capture.is_some() || step.service.is_some() => {
                return Err(at.mistake("`count`, `capture` and `service` apply to a call, not to a `run`"));
            }
            (Some(argv), _) => TimedCommand::instead_of_call(argv, step.timeout, &step.call_keys(), &at)?,
            (None, _) if step.timeout.is_some() => {
                return Err(at.key("timeout").mistake("applies to a `run`; calls use connection.timeout"));
            }
            (None, count @ 1..=MAX_SEED_COUNT) => {
                let call = Box::new(Call::check(step.call_keys(), capture, &at)?);
                Action::Call { call, server: find(step.service.as_deref(), &at)?, count }
            }
            (None, _) => return Err(at.key("count").mistake(format_args!("must be from 1 to {MAX_SEED_COUNT}"))),
        };
        Ok(Self { at, action, once: step.once })
    }
}
