//! One trial's servers, each under a keeper of its own: set up and started in order, stopped in reverse.

use super::abort::AbortCheck;
use super::ports::{require_free, require_free_socket};
use crate::driver::DriverContext;
use crate::error::Context as _;
use crate::load::Lockstep;
use crate::plan::Resolved;
use crate::plan::preset::Engine;
use crate::plan::server::{Action, Launch, PreparationStep, TimedCommand};
use crate::process::{self, Finished, Keeper, RunDirectory};
use crate::record::GrowthMethod;
use crate::relay::Relay;
use crate::schedule::ServiceDelay;
use crate::trial::calls::caller::{Caller, TrialIdentity};
use crate::trial::calls::connection::ServerConnection;
use crate::trial::calls::scenario::Scenario;
use crate::trial::layout::{Peer, ServerLayout};
use crate::trial::relayed::ServiceRelay;
use crate::trial::runner::{TrialContext, TrialRunner};
use crate::{Cancel, Error, Result, humanize};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How many characters of a process's last output a message shows.
const OUTPUT_EXCERPT: usize = 2_000;
/// With fewer bytes of prepared data, a new copy is as quick as mending a used one.
const WORTH_REUSING: u64 = 16 << 20;

/// A server's processes, or why they are not observed.
pub(crate) type ObservedProcesses = Result<process::ServerProcesses, crate::record::NotObserved>;

pub(crate) struct Deployment<'a> {
    pub runner: &'a TrialRunner,
    pub resolved: &'a Resolved,
    pub layout: ServerLayout<'a>,
    pub abort: AbortCheck<'a>,
    pub identity: TrialIdentity,
    pub driver_context: DriverContext,
    /// In the order of the target's servers.
    pub keepers: Vec<Keeper>,
    /// In the same order, once they are booted.
    pub observed: Vec<ObservedProcesses>,
    /// Those of the servers that have been set up.
    pub peers: Vec<Option<Arc<Peer>>>,
    /// How many of the servers have been ready.
    pub ready: usize,
    /// The last server to get ready, which is the target, left the readiness call's connection open.
    pub keeps_connections: AtomicBool,
    /// Ties its load to that of the other servers of a pair, which are up at the same time.
    pub lockstep: Option<Lockstep>,
    pub directory: &'a RunDirectory,
    /// What probes add to a server's environment: its position, a variable that holds options, and one more option.
    pub added_options: Vec<(usize, &'static str, String)>,
    /// Each service gets a relay as it boots.
    pub wants_relays: bool,
    pub relays: Vec<ServiceRelay>,
    /// It begins once all servers have booted.
    pub delay: Option<ServiceDelay>,
    killed_service: Mutex<Option<usize>>,
    /// What probes could not clean up.
    pub leftovers: Vec<String>,
}

impl TrialRunner {
    /// Gives `work` a deployment that is not yet booted, and cleans up after it. Also tells whether that succeeded.
    pub(crate) fn with_deployment<T>(
        &mut self,
        context: &mut TrialContext<'_>,
        seed: u64,
        work: impl FnOnce(&mut Deployment<'_>) -> Result<T>,
    ) -> Result<(T, bool)> {
        let outcome = self.prepare(context.directory, context.cancel, &mut context.leftovers).and_then(|()| {
            let mut deployment = Deployment::open(self, context.directory, seed, context.cancel)?;
            deployment.lockstep.clone_from(&context.lockstep);
            let outcome = work(&mut deployment);
            let is_clean = deployment.close(&mut context.leftovers);
            Ok((outcome?, is_clean))
        });
        outcome.map_err(|error| self.resolved.secrets.hide_in(error))
    }
}

impl<'a> Deployment<'a> {
    /// Makes the directories and chooses the ports.
    pub fn open(runner: &'a TrialRunner, run: &'a RunDirectory, seed: u64, cancel: &'a Cancel) -> Result<Self> {
        let (resolved, cores) = (&runner.resolved, runner.cores());
        let keeper = |user: &Option<String>| {
            Keeper::start(run, user.as_deref(), cores.as_ref().map(|(servers, _)| servers.as_slice()))
        };
        let keepers: Vec<Keeper> =
            resolved.target.servers.iter().map(|server| keeper(&server.user)).collect::<Result<_>>()?;
        let dirs = keepers.iter().map(|keeper| keeper.dir().to_owned()).collect();
        Ok(Self {
            runner,
            resolved,
            layout: ServerLayout::new(resolved, dirs, &runner.addresses, process::free_port)?,
            abort: AbortCheck::new(cancel, run.path()),
            identity: TrialIdentity { seed, token: trial_token() },
            driver_context: DriverContext { custom: runner.custom.clone(), trace: None },
            keepers,
            observed: Vec::new(),
            peers: vec![None; resolved.target.servers.len()],
            ready: 0,
            keeps_connections: false.into(),
            lockstep: None,
            directory: run,
            added_options: Vec::new(),
            wants_relays: false,
            relays: Vec::new(),
            delay: None,
            killed_service: Mutex::new(None),
            leftovers: Vec::new(),
        })
    }

    /// Takes every server from an empty directory to seeded, and compiles the load for it.
    pub fn boot(&mut self) -> Result<Arc<Scenario>> {
        if let Some(prepared) = self.runner.logins.prepared.as_ref().or(self.runner.prepared.as_ref()) {
            self.layout.shared.fixed.extend(prepared.captured.clone());
            self.layout.shared.types.clone_from(&prepared.types);
            for (position, (keeper, dir)) in self.keepers.iter().zip(&prepared.dirs).enumerate() {
                if let Some(used) = self.runner.store.take_used_copy(&self.name_of_copy(position)) {
                    std::fs::rename(&used, keeper.dir()).or_fail("cannot take over an earlier trial's files")?;
                    // It is empty now, and goes with the run in any case.
                    let _ = std::fs::remove_dir(used.with_file_name(""));
                }
                keeper.copy_from(dir, self.abort.cancel)?;
            }
        }
        for position in 0..self.keepers.len() {
            self.boot_server(position).map_err(|error| self.with_unknown_routes(error))?;
            self.add_relay(position)?;
        }
        self.grow_for_trial()?;
        self.find_processes()?;
        self.locate_code()?;
        if let Some(ServiceDelay { service, round_trip }) = self.delay {
            self.required_relay(service)?.set_delay(round_trip).or_fail("the relay could not delay a service")?;
        }
        Scenario::compile(&self.layout, |position| self.peer(position)).map(Arc::new)
    }

    fn boot_server(&mut self, position: usize) -> Result<()> {
        let server = self.layout.server(position);
        // Data that was grown once holds what the steps of every trial add.
        let is_seeded = self.runner.grown.as_ref().is_some_and(|grown| grown.order.method == GrowthMethod::Once);
        let is_done = |step: &PreparationStep| step.once || (is_seeded && matches!(step.action, Action::Run(_)));
        self.set_up(position, server.setup.iter().filter(|step| !is_done(step)))?;
        self.start(position)?;
        if is_seeded { Ok(()) } else { self.seed(position, false) }
    }

    /// Lets the other servers of a pair start, if they are the second. False if they did not get ready.
    pub fn await_partner(&self) -> Result<bool> {
        let Some(lockstep) = &self.lockstep else { return Ok(true) };
        if lockstep.is_first() {
            lockstep.meet(0, self.abort.cancel)?;
        }
        Ok(lockstep.meet(0, self.abort.cancel)?.is_some())
    }

    pub fn set_up<'s>(&mut self, position: usize, steps: impl IntoIterator<Item = &'s PreparationStep>) -> Result<()> {
        for step in steps {
            match &step.action {
                Action::Run(run) => self.run_to_success(position, run)?,
                Action::Write { path, text } => {
                    let path = self.layout.file_inside(position, path, &step.at)?;
                    self.keepers[position].write_file(&path, self.layout.text(position, text, &step.at)?.as_bytes())?;
                }
                Action::Call { .. } => unreachable!("a setup step is never a call"),
            }
        }
        Ok(())
    }

    /// Starts a server, or starts it again, and waits until it is ready.
    pub fn start(&mut self, position: usize) -> Result<()> {
        if self.peers[position].is_none() {
            let scratch = self.keepers[position].harness_dir().to_owned();
            self.peers[position] = self.layout.peer(position, &self.driver_context, scratch)?;
        }
        for (name, text) in self.layout.preset_files(position)? {
            self.keepers[position].write_file(name.as_ref(), text.as_bytes())?;
        }
        if self.layout.server(position).is_spawned() {
            match self.layout.socket(position)? {
                Some(path) => require_free_socket(&path)?,
                None => require_free(self.layout.addresses[position].socket.port())?,
            }
        }
        self.spawn(position)?;
        let began = std::time::Instant::now();
        while let Some(address) = self.wait_until_ready(position, began)? {
            self.layout.addresses[position] = address;
            self.peers[position] =
                self.layout.peer(position, &self.driver_context, self.keepers[position].harness_dir().into())?;
        }
        self.ready = position + 1;
        Ok(())
    }

    /// Starts a server's processes, unless it is an `address`.
    pub fn spawn(&self, position: usize) -> Result<()> {
        let Some((mut command, stop)) = self.layout.launch(position)? else { return Ok(()) };
        for (_, variable, option) in self.added_options.iter().filter(|(of, ..)| *of == position) {
            let options = command.variable(variable).unwrap_or_default();
            command.env.push((variable.to_string(), format!("{} {option}", options.display())));
        }
        self.keepers[position].spawn(&command, stop)
    }

    pub fn relay_of(&self, position: usize) -> Option<&Relay> {
        self.relays.iter().find(|relayed| relayed.position == position).map(|relayed| &relayed.relay)
    }

    /// The relay through which the server reaches a service. One that already ran was never told of it.
    pub fn required_relay(&self, position: usize) -> Result<&Relay> {
        self.relay_of(position).filter(|_| self.resolved.target.main().is_spawned()).ok_or_else(|| {
            Error::Failed(format!(
                "{} cannot be delayed or disturbed, since Kneepoint cannot put a relay between it and the server",
                self.name(position)
            ))
        })
    }

    /// The position of a service that was killed on purpose and is not ready again. It does not count as dead.
    pub fn killed_service(&self) -> MutexGuard<'_, Option<usize>> {
        self.killed_service.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn peer(&self, position: usize) -> &Arc<Peer> {
        self.peers[position].as_ref().expect("a server that is called has a protocol")
    }

    /// A caller of the harness's own. `role` must differ between any two of a trial.
    pub fn caller(&self, position: usize, role: &str) -> Caller {
        let connection = ServerConnection::new(self.peer(position).clone(), None);
        let mut caller = Caller::new(connection, &self.identity, role, 0, 1, &self.resolved.data_files);
        caller.empty_cookie_jar();
        caller
    }

    /// Runs a command. The inner error says how it failed.
    pub fn run(&self, position: usize, run: &TimedCommand, timeout: Duration) -> Result<Result<(), String>> {
        let command = self.layout.command(position, run)?;
        let finished = self.keepers[position].run(&command, timeout, self.abort.cancel)?;
        let shown = humanize::cut(&self.resolved.secrets.command_line(&command.argv), 200);
        Ok(if finished.success { Ok(()) } else { Err(format!("`{shown}` ended with {}", self.ending(&finished))) })
    }

    pub fn run_to_success(&self, position: usize, run: &TimedCommand) -> Result<()> {
        self.run(position, run, run.timeout)?.map_err(|problem| self.layout.error_at(&run.at, problem))
    }

    /// How a server is named in a message.
    pub fn name(&self, position: usize) -> String {
        if position + 1 == self.keepers.len() {
            "the server".into()
        } else {
            format!("the service `{}`", self.layout.server(position).name)
        }
    }

    /// The position of a server that has ended by itself, and its end.
    pub fn dead(&self) -> Result<Option<(usize, Finished)>> {
        // Held to the end, so that no kill falls between the two looks.
        let killed = self.killed_service();
        for (position, keeper) in self.keepers.iter().enumerate() {
            if *killed != Some(position)
                && let Some(finished) = keeper.exited()?
            {
                return Ok(Some((position, finished)));
            }
        }
        Ok(None)
    }

    /// Which server has ended by itself, how, and with what last output.
    pub fn death(&self) -> Result<Option<String>> {
        Ok(self.dead()?.map(|(position, end)| self.describe_death(position, &end)))
    }

    pub fn describe_death(&self, position: usize, end: &Finished) -> String {
        format!("{} ended with {}", self.name(position), self.ending(end))
    }

    /// The same, for when calls have failed: they fail a moment before a keeper can tell of a death.
    pub fn death_behind_errors(&self) -> Result<Option<String>> {
        for _ in 0..10 {
            if let Some(death) = self.death()? {
                return Ok(Some(death));
            }
            self.abort.cancel.sleep(Duration::from_millis(10))?;
        }
        self.death()
    }

    fn ending(&self, finished: &Finished) -> String {
        format!("{}{}", finished.status, self.output_suffix(&finished.output))
    }

    /// The end of a process's output, to close a message with.
    pub fn output_suffix(&self, output: &str) -> String {
        self.excerpt(output).map_or(String::new(), |excerpt| format!(". Its last output:\n{excerpt}"))
    }

    /// The end of a process's output with secrets hidden, unless it is empty.
    pub fn excerpt(&self, output: &str) -> Option<String> {
        let output = self.resolved.secrets.hide(output.trim_end());
        let end_of =
            |part: &str| part[part.char_indices().nth_back(OUTPUT_EXCERPT).map_or(0, |(start, _)| start)..].to_owned();
        let parts: Vec<String> = output.splitn(2, crate::humanize::LINES_LEFT_OUT).map(end_of).collect();
        (!output.is_empty()).then(|| parts.join(crate::humanize::LINES_LEFT_OUT))
    }

    /// Stops every server, even after one has failed to stop.
    pub fn stop(&self) -> Result<()> {
        self.keepers.iter().rev().map(Keeper::stop_server).fold(Ok(()), Result::and)
    }

    /// The same, when no one will read their files. A private Redis would first write all its data out.
    pub fn stop_for_good(&self) -> Result<()> {
        let mut outcome = Ok(());
        for (server, keeper) in self.resolved.target.servers.iter().zip(&self.keepers).rev() {
            let is_redis = server.database().is_some_and(|database| database.engine == Engine::Redis);
            let has_command = matches!(&server.launch, Launch::Spawn { stop, .. } if stop.run.is_some());
            outcome = outcome.and(if is_redis && !has_command { keeper.kill_server() } else { keeper.stop_server() });
        }
        outcome
    }

    /// A used copy of data of another size would have to be written anew.
    fn name_of_copy(&self, position: usize) -> String {
        let grown = self.runner.grown.as_ref().filter(|grown| grown.order.method == GrowthMethod::Once);
        format!("{} {}", self.layout.server(position).name, grown.map_or(1, |grown| grown.record.factor))
    }

    fn keep_used_copies(&self) {
        let Some(prepared) = &self.runner.prepared else { return };
        for (position, keeper) in self.keepers.iter().enumerate() {
            if prepared.bytes[position] >= WORTH_REUSING {
                // If it cannot be kept it is removed, and the next trial makes a new copy.
                let _ = self.runner.store.keep_used_copy(&self.name_of_copy(position), keeper.dir(), self.directory);
            }
        }
    }

    /// Stops everything and removes the directories. Adds whatever is left behind to `leftovers`.
    pub fn close(self, leftovers: &mut Vec<String>) -> bool {
        let before = leftovers.len();
        if !self.layout.is_preparing && self.ready == self.keepers.len() && self.stop_for_good().is_ok() {
            self.keep_used_copies();
        }
        leftovers.extend(self.leftovers);
        leftovers.extend(self.keepers.into_iter().rev().flat_map(|keeper| keeper.close().problems));
        leftovers.len() == before
    }
}

/// Any server may keep data where the next trial finds it. The seed would not do: a pair's two sides share it, as do
/// two runs with one `--seed`. Lower case keeps tokens apart in a database that ignores case.
fn trial_token() -> String {
    let digit = |_| char::from_digit(rand::random_range(0..36), 36).expect("it is under the radix");
    std::iter::once('t').chain((0..8).map(digit)).collect()
}

/// Separates what went wrong with a trial from the interruption of the run.
pub(crate) fn unless_interrupted<T>(outcome: Result<T>, runner: &TrialRunner) -> Result<Result<T, String>> {
    match outcome {
        Err(Error::Interrupted) => Err(Error::Interrupted),
        other => Ok(other.map_err(|error| runner.resolved.secrets.hide(&error.to_string()))),
    }
}
