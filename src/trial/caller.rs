//! Whoever makes calls, a load worker or the harness: a connection, its placeholders' values, and its turn in the data.

use super::connection::Connection;
use super::layout::Peer;
use super::reply_check::{failed, is_gone, wrong_reply};
use super::scenario::{CallSequence, Scenario};
use crate::driver::{AnyConnection, Failure, Scope};
use crate::load::{Attempt, CallError, Client, Timer};
use crate::plan::DataFile;
use crate::plan::file::Order;
use crate::schedule::derive_seed;
use rand::RngExt as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// What keeps one trial's callers apart from each other and from those of other trials.
#[derive(Clone, Debug)]
pub(super) struct Identity {
    pub seed: u64,
    /// Starts every `{{unique}}`. Empty on a fresh server.
    pub token: String,
}

pub(super) struct Caller {
    pub connection: Connection,
    pub scope: Scope,
    /// The length of each step of the last flow.
    pub step_lengths: Vec<u64>,
    data_files: Vec<DataFile>,
    /// How often each sequence has taken rows, by the number of its first call.
    turns: Vec<usize>,
    /// How many callers share the rows.
    stride: usize,
    /// The next sequence's row, where that is not for this caller to count.
    dealt: Option<usize>,
}

/// Sees each reply of a sequence after its check: the step's position, the reply, and the outcome so far.
pub(super) trait ReplyObserver:
    FnMut(usize, &AnyConnection, Result<(), Box<CallError>>) -> Result<(), Box<CallError>>
{
}

impl<F: FnMut(usize, &AnyConnection, Result<(), Box<CallError>>) -> Result<(), Box<CallError>>> ReplyObserver for F {}

impl Caller {
    /// It is the caller `number` of `of` that share the rows of the data files.
    pub fn new(
        connection: Connection,
        identity: &Identity,
        role: &str,
        number: u32,
        of: u32,
        data_files: &[DataFile],
    ) -> Self {
        let mut scope = Scope::new(number, format!("{}{role}n", identity.token), derive_seed(identity.seed, role));
        scope.rows = data_files.iter().map(|file| number as usize % file.rows).collect();

        Self {
            connection,
            scope,
            step_lengths: Vec::new(),
            data_files: data_files.to_vec(),
            turns: Vec::new(),
            stride: of as usize,
            dealt: None,
        }
    }

    /// Runs the steps of `worker_setup`. They are no operation, so `{{seq}}` does not count them.
    pub async fn log_in(&mut self, scenario: &Scenario, timer: &impl Timer) -> Result<(), Box<CallError>> {
        self.get_ready_for(scenario);
        let seq = self.scope.seq;
        self.connection.holds_session = false;
        let outcome = self.run_now(&scenario.worker_setup, timer).await;
        (self.scope.seq, self.connection.holds_session) = (seq, scenario.login_is_per_connection);
        if outcome.is_err() {
            self.connection.discard();
        }
        outcome.map_err(|error| CallError { details: format!("in worker_setup, {}", error.details), ..*error }.into())
    }

    /// Cookies cost every call a little, so they are kept only where there is a login.
    pub fn get_ready_for(&mut self, scenario: &Scenario) {
        self.scope.locals.resize(scenario.locals, String::new());
        self.scope.cookies = (!scenario.worker_setup.steps.is_empty()).then(Vec::new);
    }

    /// Begins a seed step, in which `{{seq}}` counts from 0.
    pub fn start_over(&mut self) {
        self.scope.seq = 0;
        // So that `count` can create the user that each worker will be.
        for file in self.data_files.iter_mut().filter(|file| file.order == Order::Worker) {
            file.order = Order::Sequential;
        }
    }

    /// Runs a sequence that has no `each`, and only says whether it succeeded.
    pub async fn run_now(&mut self, sequence: &CallSequence, timer: &impl Timer) -> Result<(), Box<CallError>> {
        self.run(sequence, 0, timer.now(), timer, |_, _, checked| checked).await.1
    }

    /// Runs a sequence with one value of its `each`, from the time `start`. Gives the time of its last reply.
    #[inline]
    pub async fn run(
        &mut self,
        sequence: &CallSequence,
        variant: usize,
        start: u64,
        timer: &impl Timer,
        mut on_reply: impl ReplyObserver,
    ) -> (u64, Result<(), Box<CallError>>) {
        self.scope.each = variant;
        self.step_lengths.clear();
        let (mut end, mut outcome) = (start, self.draw_values(sequence));
        for (position, step) in sequence.steps.iter().enumerate() {
            if outcome.is_err() {
                break;
            }
            let step_start = if position == 0 { start } else { timer.now() };
            let reply;
            (end, reply) = self.connection.call(step, &mut self.scope, sequence.is_read, step_start, timer).await;
            outcome = match reply {
                Ok(()) => {
                    let (reply, secrets) = (self.connection.reply(), &self.connection.peer.secrets);
                    let mut checked = step.check.apply(reply, &mut self.scope, secrets);
                    if let Some(baselines) = sequence.baselines.get().filter(|_| position + 1 == sequence.steps.len()) {
                        checked = checked.and_then(|()| step.check.compare(&baselines[variant], reply, secrets));
                    }
                    on_reply(position, reply, checked)
                }
                Err(failure) => Err(failed(failure, &self.connection.peer.secrets)),
            };
            self.connection.release();
            if !sequence.step_names.is_empty() {
                self.step_lengths.push(end - step_start);
            }
            if let Err(error) = &mut outcome {
                self.explain(error, sequence, position);
            }
        }
        self.scope.seq += 1;
        self.scope.unique_count += 1;
        (end, outcome)
    }

    #[inline]
    fn draw_values(&mut self, sequence: &CallSequence) -> Result<(), Box<CallError>> {
        if !sequence.data_files.is_empty() {
            self.draw_rows(sequence);
        }
        for (slot, template) in &sequence.generate {
            let value = template.render_string(&mut self.scope);
            self.scope.locals[*slot] =
                value.map_err(|error| failed(Failure::from(error), &self.connection.peer.secrets))?;
        }
        Ok(())
    }

    /// Each sequence goes through a file by itself, so that two in a mix do not split its rows between them.
    fn draw_rows(&mut self, sequence: &CallSequence) {
        let number = sequence.steps[0].number;
        self.turns.resize(self.turns.len().max(number + 1), 0);
        let dealt = self.dealt.take().unwrap_or(self.scope.worker as usize + self.turns[number] * self.stride);
        self.turns[number] += 1;
        for &file in &sequence.data_files {
            let DataFile { order, rows, .. } = self.data_files[file];
            self.scope.rows[file] = match order {
                Order::Sequential => dealt % rows,
                Order::Random => self.scope.random.random_range(0..rows as u64) as usize,
                Order::Worker => continue,
            };
        }
    }

    #[cold]
    fn explain(&mut self, error: &mut CallError, sequence: &CallSequence, position: usize) {
        let is_stable = sequence.baselines.get().is_some() && position + 1 == sequence.steps.len();
        let reads_back = position > 0 && !sequence.is_read && sequence.steps[position].check.expects_content();
        if is_gone(error) && is_stable {
            *error = *wrong_reply("stable", format!("what was read after seeding is gone: {error}"));
        } else if is_gone(error) && reads_back {
            *error = *wrong_reply("shape", format!("what the flow wrote is not there: {error}"));
        } else if error.breaks == Some("stable") && self.scope.worker > 0 && self.scope.cookies.is_some() {
            error.details += &format!(" (the first was read as worker 0, and this as worker {})", self.scope.worker);
        }
        if let Some(values) = &sequence.each {
            error.details =
                format!("with each = {}, {}", crate::humanize::cut(&values[self.scope.each], 60), error.details);
        }
        if let Some(name) = sequence.step_names.get(position) {
            error.details = format!("at {name}: {}", error.details);
        }
        // The steps before this one were done, and may have left the session in a transaction.
        if position > 0 {
            error.may_have_acted = true;
            self.connection.discard();
        }
    }
}

/// When a worker opens its connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ConnectPolicy {
    BeforeGate,
    /// As part of the call that needs it, so that it is never silent.
    WithCall,
    /// When an open loop's pool is too small, and apart from any one operation.
    ForPool,
}

/// What the workers of one load share.
pub(super) struct WorkerContext {
    pub size: u32,
    pub peer: Arc<Peer>,
    pub scenario: Arc<Scenario>,
    /// The workload's operations, as positions in the scenario's.
    pub operations: Vec<usize>,
    pub connect_policy: ConnectPolicy,
    /// In an open loop, how many rows each operation has taken: a few workers may have to get through them all.
    pub rows_taken: Option<Vec<AtomicUsize>>,
}

/// A caller under load.
pub(super) struct Worker {
    caller: Caller,
    context: Arc<WorkerContext>,
    /// This worker's next value of `each`, for each of the workload's operations.
    next_variants: Vec<usize>,
}

impl Worker {
    pub fn new(number: u32, context: Arc<WorkerContext>, identity: &Identity) -> Self {
        let (connection, scenario) = (Connection::new(context.peer.clone(), Some(number)), &context.scenario);
        let caller =
            Caller::new(connection, identity, &format!("w{number}"), number, context.size, &scenario.data_files);
        let first_variant = |&position: &usize| number as usize % scenario.operations[position].variants();
        Self { caller, next_variants: context.operations.iter().map(first_variant).collect(), context }
    }
}

impl Client for Worker {
    async fn set_up(&mut self, timer: &impl Timer) -> Result<(), CallError> {
        let WorkerContext { scenario, operations, connect_policy, .. } = &*self.context;
        let logged_in = self.caller.log_in(scenario, timer).await;
        logged_in.map_err(|error| CallError { may_have_acted: false, ..*error })?;
        let connection = &mut self.caller.connection;
        if *connect_policy == ConnectPolicy::WithCall {
            connection.discard();
        } else {
            for step in operations.iter().flat_map(|&position| &scenario.operations[position].steps) {
                connection
                    .get_ready(Some(step), timer)
                    .await
                    .map_err(|failure| *failed(failure, &connection.peer.secrets))?;
            }
        }
        if *connect_policy != ConnectPolicy::ForPool {
            connection.reconnects = 0;
        }
        Ok(())
    }

    #[inline]
    fn lacks_session(&mut self) -> bool {
        self.context.connect_policy == ConnectPolicy::ForPool && !self.is_connected()
    }

    #[inline]
    fn is_connected(&mut self) -> bool {
        self.caller.connection.is_connected()
    }

    fn reconnects(&self) -> u32 {
        self.caller.connection.reconnects
    }

    #[inline]
    async fn perform(&mut self, operation: usize, start: u64, timer: &impl Timer) -> Attempt<'_> {
        let lost = if self.caller.connection.has_lost_session() {
            Box::pin(self.caller.log_in(&self.context.scenario, timer)).await.err()
        } else {
            None
        };
        if let Some(mut error) = lost {
            error.may_have_acted = false;
            return Attempt { end: timer.now(), error: Some(error), ..Attempt::default() };
        }
        let sequence = &self.context.scenario.operations[self.context.operations[operation]];
        if let Some(taken) = self.context.rows_taken.as_ref().filter(|_| !sequence.data_files.is_empty()) {
            self.caller.dealt = Some(taken[operation].fetch_add(1, Ordering::Relaxed));
        }
        let next_variant = &mut self.next_variants[operation];
        let variant = std::mem::replace(
            next_variant,
            if *next_variant + 1 == sequence.variants() { 0 } else { *next_variant + 1 },
        );
        let mut is_nil = false;
        let on_reply = |step: usize, reply: &AnyConnection, checked| {
            is_nil = sequence.is_read && sequence.steps[step].check.is_unexpected_nil(reply);
            checked
        };
        let (end, outcome) = self.caller.run(sequence, variant, start, timer, on_reply).await;
        Attempt { end, error: outcome.err(), step_lengths: &self.caller.step_lengths, is_nil }
    }
}
