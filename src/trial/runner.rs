//! What all trials of one plan share, and the checks that are made before any of them.

use super::calls::saved_logins::LoginStore;
use super::calls::scenario::{CallSequence, Scenario};
use super::grown::GrownData;
use super::layout::{Address, ServerLayout};
use super::prepared::{PreparedData, PreparedStore};
use super::relayed::KnownConnections;
use crate::driver::{Custom, DriverContext};
use crate::git::Checkout;
use crate::load::Lockstep;
use crate::plan::Resolved;
use crate::plan::preset::Engine;
use crate::plan::server::{Action, Launch, Server};
use crate::process::{self, ProcessCommand, RunDirectory};
use crate::record::{self, Activity, Finding, Pairing, Second};
use crate::{Cancel, Result, ScheduledTrial};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

/// Stands for a trial's directory while the plan is checked.
const CHECKING_DIR: &str = "/kneepoint-trial";

/// Runs a private database when Kneepoint runs as root.
const DATABASE_USER: &str = "nobody";

/// A plan that has been checked as far as it can be without starting anything.
#[derive(Clone)]
pub(crate) struct TrialRunner {
    pub resolved: Resolved,
    pub checkout: Option<Checkout>,
    /// The servers' programs, once [`inspect_machine`](Self::inspect_machine) has found them.
    pub programs: Vec<PathBuf>,
    pub(super) custom: Option<Custom>,
    /// Those that the plan fixes, by server.
    pub(super) addresses: Vec<Option<Address>>,
    /// Set by the first trial.
    pub(super) prepared: Option<PreparedData>,
    /// Set by the build, if the data is to be multiplied.
    pub(super) grown: Option<GrownData>,
    pub(super) store: Arc<PreparedStore>,
    /// The user's own folder, even if the commands run in a checkout.
    pub(super) plan_dir: PathBuf,
    pub(super) logins: LoginStore,
    pub(super) known_connections: KnownConnections,
    /// A profile that cannot be made is no reason to refuse or to warn.
    pub(super) profile_is_optional: bool,
    /// A preflight also counts the calls to the services.
    pub counts_calls: bool,
    /// Commands whose programs must exist already, each with the position of the server that it starts, if any.
    pub(super) commands: Vec<(ProcessCommand, Option<usize>)>,
}

/// Where trials run, and what they hand back even when they end in an error.
pub(crate) struct TrialContext<'a> {
    pub directory: &'a RunDirectory,
    pub cancel: &'a Cancel,
    /// What could not be cleaned up.
    pub leftovers: Vec<String>,
    /// The findings of a trial that did not get to its end.
    pub loose_findings: Vec<Finding>,
    /// For a trial whose servers are up beside those of its pair.
    pub lockstep: Option<Lockstep>,
    pub watcher: Option<Arc<dyn Watcher>>,
}

impl<'a> TrialContext<'a> {
    pub fn new(directory: &'a RunDirectory, cancel: &'a Cancel) -> Self {
        Self { directory, cancel, leftovers: Vec::new(), loose_findings: Vec::new(), lockstep: None, watcher: None }
    }
}

/// Follows a run more closely than its events do. It is called on the runner's threads, and must not wait.
pub(crate) trait Watcher: Send + Sync {
    fn activity(&self, activity: Activity);

    fn second(&self, trial: &ScheduledTrial, second: Second);

    /// Each variant's record so far. No server is up, so work done here disturbs no figure.
    fn recorded(&self, runs: &[record::Run]);
}

impl TrialRunner {
    /// Compiles every command and call against made-up values, so that no mistake waits for its trial.
    pub fn new(resolved: Resolved, custom: Option<Custom>) -> Result<Self> {
        let addresses =
            resolved.target.servers.iter().map(|server| fixed_address(server, &resolved)).collect::<Result<_>>()?;
        let mut runner = Self {
            store: Arc::new(PreparedStore::new(None)),
            plan_dir: resolved.command_dir.clone(),
            resolved,
            checkout: None,
            programs: Vec::new(),
            custom,
            addresses,
            prepared: None,
            grown: None,
            logins: LoginStore::default(),
            known_connections: KnownConnections::default(),
            profile_is_optional: false,
            counts_calls: false,
            commands: Vec::new(),
        };
        runner.choose_database_users()?;
        runner.compile().map(|()| runner)
    }

    /// Takes prepared data from `store` and adds its own, with the databases' password that goes with it.
    pub fn share(&mut self, store: &Arc<PreparedStore>) {
        self.store = store.clone();
        for server in self.resolved.target.servers.iter().filter(|server| server.database().is_some()) {
            let placeholder = format!("password.{}", server.name);
            self.resolved.secrets.add(&placeholder, &store.password);
            self.resolved.placeholders.fixed.insert(placeholder, store.password.clone());
        }
    }

    /// Only Redis agrees to run as root, and does so if the other user cannot reach its program.
    fn choose_database_users(&mut self) -> Result<()> {
        for position in 0..self.addresses.len() {
            let server = &self.resolved.target.servers[position];
            if server.database().is_none() || server.user.is_some() {
                continue;
            }
            self.resolved.target.servers[position].user = Some(DATABASE_USER.into());
            let found = self.checking_layout()?.database(position);
            if let Ok(Some(instance)) = found
                && instance.engine == Engine::Redis
                && !process::can_reach(Some(DATABASE_USER), &instance.installation.server)
            {
                self.resolved.target.servers[position].user = None;
            }
        }
        Ok(())
    }

    /// A layout with made-up ports and directories, which are the same every time.
    pub(super) fn checking_layout(&self) -> Result<ServerLayout<'_>> {
        let dirs = vec![CHECKING_DIR.into(); self.addresses.len()];
        let mut layout =
            ServerLayout::new(&self.resolved, dirs, &self.addresses, |taken| Ok(10_000 + taken.len() as u16))?;
        layout.shared.checking = true;
        Ok(layout)
    }

    pub(super) fn compile(&mut self) -> Result<()> {
        let servers = &self.resolved.target.servers;
        let mut layout = self.checking_layout()?;
        let driver_context = DriverContext { custom: self.custom.clone(), trace: None };
        let (mut peers, mut commands) = (Vec::new(), CommandList::default());
        for (position, server) in servers.iter().enumerate() {
            for step in &server.setup {
                match &step.action {
                    Action::Write { path, text } => {
                        layout.file_inside(position, path, &step.at)?;
                        layout.text(position, text, &step.at.key("text"))?;
                    }
                    action => commands.add_action(action, position, &layout)?,
                }
            }
            if server.database().is_some() {
                // That its programs are missing is for `find_programs` to say, since a dry run needs none.
                layout.database_settings(position)?;
            } else if server.preset.is_some() {
                layout.preset_files(position)?;
            } else if let Some((command, stop)) = layout.launch(position)? {
                commands.add(command, Some(position));
                if let Some(command) = stop.run {
                    commands.add(command, None);
                }
            }
            peers.push(layout.peer(position, &driver_context, PathBuf::new())?);
            if let Some(action) = &server.ready {
                commands.add_action(action, position, &layout)?;
            }
            if let Some(peer) = &peers[position] {
                CallSequence::readiness(position, peer, &layout)?;
            }
            for step in &server.seed {
                commands.add_action(&step.action, position, &layout)?;
                if let Action::Call { call, server, .. } = &step.action {
                    let peer = peers[*server].as_deref().expect("a server that is called has a protocol");
                    let mut placeholders = layout.placeholders(position);
                    CallSequence::of_calls("", std::slice::from_ref(call), peer, &mut placeholders, &layout)?;
                    layout.shared.fixed.extend(call.captures.iter().map(|(name, _)| (name.clone(), "1".into())));
                }
            }
        }
        for (position, server) in servers.iter().enumerate() {
            for run in server.verify.iter().chain(&server.pid) {
                commands.add(layout.command(position, run)?, None);
            }
            let profiler = layout.profile_command(position, ["1"; 3].map(String::from))?;
            if let (Some(own), Some(_), false) = (profiler, self.resolved.config.profile, self.profile_is_optional) {
                commands.add(own, None);
            }
        }
        Scenario::compile(&layout, |position| {
            peers[position].as_deref().expect("a server that is called has a protocol")
        })?;
        self.commands = commands.checkable;
        Ok(())
    }

    /// The hosts of `address` servers that are not this machine's loopback.
    pub fn remote_hosts(&self) -> Vec<String> {
        let is_loopback = |host: &str| {
            host.eq_ignore_ascii_case("localhost")
                || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
        };
        self.addresses.iter().flatten().map(|address| address.host.clone()).filter(|host| !is_loopback(host)).collect()
    }

    /// The cores of the servers and of the load threads, if they have their own.
    pub(super) fn cores(&self) -> Option<(Vec<usize>, Vec<usize>)> {
        let (config, mut cores) = (&self.resolved.config, process::allowed_cores());
        let for_servers = match config.pairing {
            Pairing::Together if cores.len() > 1 => 1,
            // Cores differ in speed from moment to moment. With both sides' load threads on the same ones, the
            // scheduler gives both servers the same too.
            Pairing::Slices if !config.pin => {
                let generator =
                    cores[cores.len().checked_sub(config.threads as usize).filter(|&rest| rest > 0)?..].into();
                return Some((cores, generator));
            }
            _ => config.pin.then(|| cores.len() - config.threads as usize)?,
        };
        let generator = cores.split_off(for_servers);
        Some((cores, generator))
    }
}

/// A plan's commands in the order they run.
#[derive(Default)]
struct CommandList {
    checkable: Vec<(ProcessCommand, Option<usize>)>,
    any_ran: bool,
}

impl CommandList {
    fn add(&mut self, command: ProcessCommand, server: Option<usize>) {
        let (program, in_trial) = (&command.argv[0], command.cwd.join(&command.argv[0]).starts_with(CHECKING_DIR));
        // An earlier step may be what builds it.
        let may_come_later =
            program.contains('/') && (in_trial || (self.any_ran && !command.cwd.join(program).exists()));
        self.any_ran |= server.is_none();
        self.checkable.extend((!may_come_later).then_some((command, server)));
    }

    fn add_action(&mut self, action: &Action, position: usize, layout: &ServerLayout<'_>) -> Result<()> {
        if let Action::Run(run) = action {
            self.add(layout.command(position, run)?, None);
        }
        Ok(())
    }
}

/// A name is left for `look_up`; until then its socket has only the right port.
fn fixed_address(server: &Server, resolved: &Resolved) -> Result<Option<Address>> {
    let written = match &server.launch {
        Launch::Spawn { port, .. } => return Ok(port.map(|port| Address::loopback(server, port))),
        Launch::Address(written) => written,
    };
    let refuse = |problem: String| resolved.refuse(server.at.key("address").mistake(problem));
    let text = resolved.placeholders.constant(written).map_err(refuse)?;
    match text.rsplit_once(':').map(|(host, port)| (host.trim_matches(['[', ']']), port.parse())) {
        Some((host, Ok(port @ 1..))) if !host.is_empty() && !host.contains(['/', '@', ' ']) => {
            Ok(Some(Address { host: host.to_owned(), ..Address::loopback(server, port) }))
        }
        _ => Err(refuse(format!("`{text}` is not HOST:PORT; write it as in 127.0.0.1:8080"))),
    }
}
