//! Puts a deployment under load, and calls the probes meanwhile.

use crate::driver::protocols::SessionKind;
use crate::load::{self, CallError, Measured, Observer, OperationSpec, Spec};
use crate::record::{Logins, Second};
use crate::schedule::{Disturbance, ScheduledTrial, length};
use crate::trial::calls::scenario::Scenario;
use crate::trial::calls::worker::{ConnectPolicy, LoadWorker, WorkerContext};
use crate::trial::probes::probe::Probe;
use crate::trial::servers::deployment::Deployment;
use crate::{Error, Result, process};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

struct LoadObserver<'a> {
    deployment: &'a Deployment<'a>,
    probes: &'a mut [Box<dyn Probe>],
    /// When to kill the servers, in a crash check.
    kill_at: Option<Duration>,
    killed: bool,
    /// Tells the thread that makes a fault when the window opens.
    to_fault: mpsc::Sender<Instant>,
}

impl Observer for LoadObserver<'_> {
    fn window_opens(&mut self, load_threads: &[i32]) {
        let _ = self.to_fault.send(Instant::now());
        for probe in self.probes.iter_mut() {
            probe.window_opens(self.deployment, load_threads);
        }
    }

    fn window_closes(&mut self) {
        for probe in self.probes.iter_mut() {
            probe.window_closes(self.deployment);
        }
    }

    fn second(&mut self, second: Second) {
        for probe in self.probes.iter_mut() {
            probe.second(second);
        }
    }

    fn keep_going(&mut self, elapsed: Duration, has_turn: bool) -> Result<bool> {
        self.deployment.abort.check()?;
        if self.killed || self.deployment.death()?.is_some() {
            return Ok(false);
        }
        if self.kill_at.is_some_and(|moment| elapsed >= moment) {
            // Services first: a database that saw its client go would have a moment to tidy up.
            for keeper in &self.deployment.keepers {
                keeper.kill_server()?;
            }
            self.killed = true;
        }
        if has_turn {
            for probe in self.probes.iter_mut() {
                probe.sample();
            }
        }
        Ok(!self.killed)
    }
}

/// A load that got past the gate.
pub(crate) struct Loaded {
    pub measured: Measured,
    /// The servers were killed under it, as asked.
    pub killed: bool,
}

impl Deployment<'_> {
    pub fn spec(&self, scheduled: &ScheduledTrial) -> Spec {
        let (resolved, value, shape) = (&self.resolved, scheduled.value, scheduled.shape);
        let config = &resolved.config;
        let turns = scheduled.turns.as_ref();
        let weights = match turns {
            Some(turns) => turns.operations.iter().map(|name| (name.clone(), 1)).collect(),
            None => config.weights_at(&scheduled.workload, value),
        };
        let operations = weights.into_iter().map(|(name, weight)| {
            let operation = &resolved.target.operations[&name];
            let objective = config.operations.get(&name).map(|of| of.objective).unwrap_or_default();
            OperationSpec { name, weight, objective, writes: operation.writes, steps: operation.step_names.clone() }
        });
        let peer = self.peer(resolved.target.main_position());
        let think = if shape.thinks { config.think_time(&scheduled.workload, value) } else { Default::default() };
        let rules = config.operations.values().filter_map(|operation| operation.retry.as_ref());
        let retrying = rules.map(|rule| (length(rule.backoff_ms[1]) + peer.call_timeout) * rule.times).max();
        let pauses = length(think.longest_between_steps_ms) + retrying.unwrap_or_default();
        let drain = peer.connect_timeout + peer.call_timeout + pauses;
        Spec {
            operations: operations.collect(),
            turn: turns.map_or(Duration::ZERO, |turns| turns.length),
            workers: shape.workers,
            most_threads: config.threads,
            rate: shape.rate,
            burst: shape.burst,
            step: shape.step,
            steps_by_operation: shape.disturbance.is_some(),
            queue_timeout: shape.step.map(|_| peer.call_timeout),
            arrivals: config.arrivals,
            warmup: shape.warmup,
            warms_until_steady: shape.warms_until_steady,
            window: shape.window,
            thinks: think.longest_ms > 0.0,
            arrival: length(if shape.rate.is_some() { 0.0 } else { think.mean_ms }),
            longest_drain: Some(turns.map_or(drain, |turns| turns.longest_drain.min(drain))),
            stops_on_error: turns.is_some() || !resolved.continues_after_error(),
            seed: scheduled.seed,
            lockstep: self.lockstep.clone(),
            by_second: false,
        }
    }

    pub fn connect_policy(&self, scenario: &Scenario, spec: &Spec) -> ConnectPolicy {
        let target = &self.resolved.target;
        let protocol = target.protocol();
        let has_sessions = scenario.login_is_per_connection || protocol.session == SessionKind::Always;
        if self.peer(target.main_position()).endpoint.settings.single_use {
            return ConnectPolicy::WithCall;
        }
        if spec.rate.is_some() {
            return if has_sessions { ConnectPolicy::ForPool } else { ConnectPolicy::WithCall };
        }
        let connects_on_arriving = spec.thinks && !has_sessions;
        // A server that closes after each reply often serves one connection at a time, and connections that
        // wait silently for the gate would block it and fill its listen queue.
        let closes = protocol.may_close_after_reply && !self.keeps_connections.load(Ordering::Relaxed);
        let with_call = !scenario.login_is_per_connection && (connects_on_arriving || closes);
        if with_call { ConnectPolicy::WithCall } else { ConnectPolicy::BeforeGate }
    }

    /// The inner error is that of a worker which could not connect or log in.
    pub fn load(
        &self,
        scenario: &Arc<Scenario>,
        spec: &Spec,
        connect_policy: ConnectPolicy,
        probes: &mut [Box<dyn Probe>],
        kill_at: Option<Duration>,
        disturbance: Option<Disturbance>,
    ) -> Result<Result<Loaded, CallError>> {
        let target = &self.resolved.target;
        let operations: Vec<usize> =
            spec.operations.iter().filter_map(|operation| target.operations.get_index_of(&operation.name)).collect();
        let context = Arc::new(WorkerContext {
            size: spec.workers,
            peer: self.peer(target.main_position()).clone(),
            scenario: scenario.clone(),
            rows_taken: spec.rate.map(|_| operations.iter().map(|_| AtomicUsize::new(0)).collect()),
            operations,
            connect_policy,
            thinks: spec.thinks,
            saved_logins: self.runner.logins.saved.clone(),
            retries_logins: self.resolved.config.search().is_some(),
            may_lose_sessions: disturbance.is_some() && !scenario.worker_setup.steps.is_empty(),
            logins_made: 0.into(),
        });
        let (identity, cores) = (&self.identity, self.runner.cores());
        let worker = |number| LoadWorker::new(number, context.clone(), identity);
        let enter = || {
            if let Some((_, generator)) = &cores {
                process::pin_this_thread(generator)?;
            }
            Ok(process::thread_id())
        };
        let began = Instant::now();
        let (outcome, killed, elapsed, fault) = std::thread::scope(|scope| {
            let (to_fault, window) = mpsc::channel();
            let making = disturbance.map(|disturbance| scope.spawn(move || self.disturb(disturbance, &window)));
            let mut observer = LoadObserver { deployment: self, probes, kill_at, killed: false, to_fault };
            let outcome = load::run(spec, worker, enter, &mut observer, self.abort.cancel);
            let (killed, elapsed) = (observer.killed, began.elapsed());
            // That ends a fault which is still under way.
            drop(observer);
            (outcome, killed, elapsed, making.map_or(Ok(Ok(None)), |thread| thread.join()))
        });
        let mut outcome = outcome?;
        let fault = fault.map_err(|_| Error::Failed("the thread that makes the fault panicked".into()))??;
        if let Ok(measured) = &mut outcome
            && let Some(timeline) = &mut measured.trial.timeline
        {
            timeline.fault = fault;
            measured.allow_for_fault();
        }
        // The two sides of a pair also wait for each other.
        let is_timed = !scenario.worker_setup.steps.is_empty() && spec.lockstep.is_none();
        if is_timed && let Ok(measured) = &mut outcome {
            let elapsed_ms = elapsed.saturating_sub(measured.length).as_secs_f64() * 1e3;
            measured.trial.logins =
                Some(Logins { made: context.logins_made.load(Ordering::Relaxed), saved: 0, elapsed_ms });
        }
        Ok(outcome.map(|measured| Loaded { measured, killed }))
    }
}
