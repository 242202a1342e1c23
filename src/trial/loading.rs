//! Puts a site under load, and watches its servers and the machine meanwhile.

use super::caller::{Caller, Connecting, Team, Worker};
use super::script::{Exchange, Routine, Script};
use super::site::Site;
use crate::Result;
use crate::load::{self, Measured, Miss, OperationSpec, Overseer, Spec, Timer as _};
use crate::plan::server::Action;
use crate::process::{self, Usage, Watch};
use crate::record::Generator;
use crate::schedule::ScheduledTrial;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

struct Oversight<'a> {
    site: &'a Site<'a>,
    watch: Option<Watch>,
    usage: Usage,
    /// When to kill the servers, in a crash check.
    kill_at: Option<Duration>,
    killed: bool,
}

impl Overseer for Oversight<'_> {
    fn window_opens(&mut self, load_threads: &[i32]) {
        self.watch = Some(Watch::start(&self.site.keepers.iter().collect::<Vec<_>>(), load_threads));
    }

    fn window_closes(&mut self) {
        self.usage = self.watch.take().map(Watch::finish).unwrap_or_default();
    }

    fn carry_on(&mut self, elapsed: Duration) -> Result<bool> {
        self.site.guard.check()?;
        if self.killed || self.site.death()?.is_some() {
            return Ok(false);
        }
        if self.kill_at.is_some_and(|moment| elapsed >= moment) {
            // Services first: a database that saw its client go would have a moment to tidy up.
            self.site.keepers.iter().try_for_each(|keeper| keeper.kill_server())?;
            self.killed = true;
        }
        self.watch.iter_mut().for_each(Watch::look);
        Ok(!self.killed)
    }
}

/// A load that got past the gate.
pub(super) struct Loaded {
    pub measured: Measured,
    /// The servers were killed under it, as asked.
    pub killed: bool,
}

impl Site<'_> {
    pub fn spec(&self, scheduled: &ScheduledTrial) -> Spec {
        let (resolved, value) = (&self.runner.resolved, scheduled.value);
        let config = &resolved.config;
        let operations = config.weights_at(&scheduled.workload, value).into_iter().map(|(name, weight)| {
            let operation = &resolved.target.operations[&name];
            OperationSpec { name, weight, writes: operation.writes, steps: operation.step_names.clone() }
        });
        let length = |ms: f64| Duration::from_nanos((ms * 1e6).round() as u64);
        let peer = self.peer(resolved.target.main_position());
        Spec {
            operations: operations.collect(),
            workers: config.workers_at(value),
            most_threads: config.threads,
            rate: config.rate_at(value),
            arrivals: config.arrivals,
            warmup: length(config.warmup_ms),
            warms_until_steady: config.warmup_auto,
            window: length(config.duration_ms),
            longest_drain: Some(peer.connect_timeout + peer.call_timeout),
            stops_on_error: !resolved.continues_after_error(),
            seed: scheduled.seed,
        }
    }

    /// It may call the server, so it comes before the counters are read.
    pub fn connecting(&self, script: &Script, spec: &Spec) -> Result<Connecting> {
        let target = &self.runner.resolved.target;
        let protocol = target.main().protocol;
        let has_sessions =
            script.login_is_per_connection || matches!(protocol, Some("postgres" | "redis" | "svn" | "store"));
        Ok(match spec.rate {
            _ if self.peer(target.main_position()).endpoint.settings.single_use => Connecting::WithCall,
            Some(_) if has_sessions => Connecting::ForPool,
            Some(_) => Connecting::WithCall,
            None if protocol == Some("http") && !self.is_seen_to_keep_connections()? => Connecting::WithCall,
            None => Connecting::BeforeGate,
        })
    }

    /// Repeats the readiness call. A server that closes after each reply often serves one connection at a time,
    /// and connections that wait silently for the gate would block it and fill its listen queue.
    fn is_seen_to_keep_connections(&self) -> Result<bool> {
        let position = self.runner.resolved.target.main_position();
        let (server, peer) = (self.layout.server(position), self.peer(position));
        if matches!(server.ready, Some(Action::Run(_))) {
            return Ok(false);
        }
        let steps = Exchange::readiness(server.ready_call(), position, peer, &self.layout)?.into_iter().collect();
        let routine = Routine { steps, is_read: true, ..Routine::default() };
        let mut caller = Caller::for_harness(peer.clone(), &self.identity, "k", &self.runner.resolved.data_files);
        self.guard.block_on(async |timer| {
            // Only the connection's fate matters here.
            let _ = caller.run(&routine, 0, timer.now(), timer, |_, _, verdict| verdict).await;
            Ok({ caller }.link.is_connected())
        })
    }

    /// The inner error is that of a worker which could not connect or log in.
    pub fn load(
        &self,
        script: &Arc<Script>,
        spec: &Spec,
        connecting: Connecting,
        kill_at: Option<Duration>,
    ) -> Result<Result<Loaded, Miss>> {
        let target = &self.runner.resolved.target;
        let operations: Vec<usize> =
            spec.operations.iter().filter_map(|operation| target.operations.get_index_of(&operation.name)).collect();
        let team = Arc::new(Team {
            size: spec.workers,
            peer: self.peer(target.main_position()).clone(),
            script: script.clone(),
            rows_taken: spec.rate.map(|_| operations.iter().map(|_| AtomicUsize::new(0)).collect()),
            operations,
            connecting,
        });
        let (identity, cores) = (&self.identity, self.runner.cores());
        let worker = |number| Worker::new(number, team.clone(), identity);
        let enter = || {
            cores.iter().try_for_each(|(_, generator)| process::pin_this_thread(generator))?;
            Ok(process::thread_id())
        };
        let mut oversight = Oversight { site: self, watch: None, usage: Usage::default(), kill_at, killed: false };
        let outcome = load::run(spec, worker, enter, &mut oversight, self.guard.cancel)?;
        Ok(outcome.map(|mut measured| {
            let (trial, Usage { mut servers, host, generator }) = (&mut measured.trial, oversight.usage);
            trial.server = servers.pop().unwrap_or_default();
            trial.services = target.services().iter().map(|service| service.name.clone()).zip(servers).collect();
            trial.host = host;
            let Generator { threads, longest_stall_ms, lateness_ms, lateness, .. } =
                std::mem::take(&mut trial.generator);
            trial.generator = Generator { threads, longest_stall_ms, lateness_ms, lateness, ..generator };
            Loaded { measured, killed: oversight.killed }
        }))
    }
}
