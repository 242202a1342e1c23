//! Whoever makes calls, a load worker or the harness: a connection, its placeholders' values, and its turn in the data.

use super::judge::{failed, is_gone, wrong_reply};
use super::link::{Link, Peer};
use super::script::{Routine, Script};
use crate::driver::{AnyConnection, Failure, Scope};
use crate::load::{Attempt, Client, Miss, Timer};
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
    pub link: Link,
    pub scope: Scope,
    /// The length of each step of the last flow.
    pub step_lengths: Vec<u64>,
    data_files: Vec<DataFile>,
    /// How often each routine has taken rows, by the number of its first exchange.
    turns: Vec<usize>,
    /// How many callers share the rows.
    stride: usize,
    /// The next routine's row, where that is not for this caller to count.
    dealt: Option<usize>,
}

/// Sees each reply of a routine after its judge: the step's position, the reply, and the verdict so far.
pub(super) trait Witness: FnMut(usize, &AnyConnection, Result<(), Box<Miss>>) -> Result<(), Box<Miss>> {}

impl<F: FnMut(usize, &AnyConnection, Result<(), Box<Miss>>) -> Result<(), Box<Miss>>> Witness for F {}

impl Caller {
    /// One of the harness's own. `role` must differ between any two of a trial.
    pub fn for_harness(peer: Arc<Peer>, identity: &Identity, role: &str, data_files: &[DataFile]) -> Self {
        let mut caller = Self::new(Link::new(peer, None), identity, role, 0, 1, data_files);
        caller.scope.cookies = Some(Vec::new());
        caller
    }

    fn new(link: Link, identity: &Identity, role: &str, number: u32, of: u32, data_files: &[DataFile]) -> Self {
        let mut scope = Scope::new(number, format!("{}{role}n", identity.token), derive_seed(identity.seed, role));
        scope.rows = data_files.iter().map(|file| number as usize % file.rows).collect();

        Self {
            link,
            scope,
            step_lengths: Vec::new(),
            data_files: data_files.to_vec(),
            turns: Vec::new(),
            stride: of as usize,
            dealt: None,
        }
    }

    /// Runs the steps of `worker_setup`. They are no operation, so `{{seq}}` does not count them.
    pub async fn log_in(&mut self, script: &Script, timer: &impl Timer) -> Result<(), Box<Miss>> {
        self.get_ready_for(script);
        let seq = self.scope.seq;
        self.link.holds_session = false;
        let (_, outcome) = self.run(&script.worker_setup, 0, timer.now(), timer, |_, _, verdict| verdict).await;
        (self.scope.seq, self.link.holds_session) = (seq, script.login_is_per_connection);
        if outcome.is_err() {
            self.link.discard();
        }
        outcome.map_err(|miss| Miss { details: format!("in worker_setup, {}", miss.details), ..*miss }.into())
    }

    /// Cookies cost every call a little, so they are kept only where there is a login.
    pub fn get_ready_for(&mut self, script: &Script) {
        self.scope.locals.resize(script.locals, String::new());
        self.scope.cookies = (!script.worker_setup.steps.is_empty()).then(Vec::new);
    }

    /// Begins a seed step, in which `{{seq}}` counts from 0.
    pub fn start_over(&mut self) {
        self.scope.seq = 0;
        // So that `count` can create the user that each worker will be.
        for file in self.data_files.iter_mut().filter(|file| file.order == Order::Worker) {
            file.order = Order::Sequential;
        }
    }

    /// Runs a routine with one value of its `each`, from the time `start`. Gives the time of its last reply.
    #[inline]
    pub async fn run(
        &mut self,
        routine: &Routine,
        variant: usize,
        start: u64,
        timer: &impl Timer,
        mut witness: impl Witness,
    ) -> (u64, Result<(), Box<Miss>>) {
        self.scope.each = variant;
        self.step_lengths.clear();
        let (mut end, mut outcome) = (start, self.draw_values(routine));
        for (position, step) in routine.steps.iter().enumerate() {
            if outcome.is_err() {
                break;
            }
            let step_start = if position == 0 { start } else { timer.now() };
            let reply;
            (end, reply) = self.link.call(step, &mut self.scope, routine.is_read, step_start, timer).await;
            outcome = match reply {
                Ok(()) => {
                    let (reply, secrets) = (self.link.reply(), &self.link.peer.secrets);
                    let mut verdict = step.judge.judge(reply, &mut self.scope, secrets);
                    if let Some(baselines) = routine.baselines.get().filter(|_| position + 1 == routine.steps.len()) {
                        verdict = verdict.and_then(|()| step.judge.compare(&baselines[variant], reply, secrets));
                    }
                    witness(position, reply, verdict)
                }
                Err(failure) => Err(failed(failure, &self.link.peer.secrets)),
            };
            self.link.release();
            if !routine.step_names.is_empty() {
                self.step_lengths.push(end - step_start);
            }
            if let Err(miss) = &mut outcome {
                self.explain(miss, routine, position);
            }
        }
        self.scope.seq += 1;
        self.scope.unique_count += 1;
        (end, outcome)
    }

    #[inline]
    fn draw_values(&mut self, routine: &Routine) -> Result<(), Box<Miss>> {
        if !routine.data_files.is_empty() {
            self.draw_rows(routine);
        }
        for (slot, template) in &routine.generate {
            let value = template.render_string(&mut self.scope);
            self.scope.locals[*slot] = value.map_err(|error| failed(Failure::from(error), &self.link.peer.secrets))?;
        }
        Ok(())
    }

    /// Each routine goes through a file by itself, so that two in a mix do not split its rows between them.
    fn draw_rows(&mut self, routine: &Routine) {
        let number = routine.steps[0].number;
        self.turns.resize(self.turns.len().max(number + 1), 0);
        let dealt = self.dealt.take().unwrap_or(self.scope.worker as usize + self.turns[number] * self.stride);
        self.turns[number] += 1;
        for &file in &routine.data_files {
            let DataFile { order, rows, .. } = self.data_files[file];
            self.scope.rows[file] = match order {
                Order::Sequential => dealt % rows,
                Order::Random => self.scope.random.random_range(0..rows as u64) as usize,
                Order::Worker => continue,
            };
        }
    }

    #[cold]
    fn explain(&mut self, miss: &mut Miss, routine: &Routine, position: usize) {
        let is_stable = routine.baselines.get().is_some() && position + 1 == routine.steps.len();
        let reads_back = position > 0 && !routine.is_read && routine.steps[position].judge.expects_content();
        if is_gone(miss) && is_stable {
            *miss = *wrong_reply("stable", format!("what was read after seeding is gone: {miss}"));
        } else if is_gone(miss) && reads_back {
            *miss = *wrong_reply("shape", format!("what the flow wrote is not there: {miss}"));
        } else if miss.breaks == Some("stable") && self.scope.worker > 0 && self.scope.cookies.is_some() {
            miss.details += &format!(" (the first was read as worker 0, and this as worker {})", self.scope.worker);
        }
        if let Some(values) = &routine.each {
            miss.details =
                format!("with each = {}, {}", crate::humanize::cut(&values[self.scope.each], 60), miss.details);
        }
        if let Some(name) = routine.step_names.get(position) {
            miss.details = format!("at {name}: {}", miss.details);
        }
        // The steps before this one were done, and may have left the session in a transaction.
        if position > 0 {
            miss.may_have_acted = true;
            self.link.discard();
        }
    }
}

/// When a worker opens its connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Connecting {
    BeforeGate,
    /// As part of the call that needs it, so that it is never silent.
    WithCall,
    /// When an open loop's pool is too small, and apart from any one operation.
    ForPool,
}

/// What the workers of one load share.
pub(super) struct Team {
    pub size: u32,
    pub peer: Arc<Peer>,
    pub script: Arc<Script>,
    /// The workload's operations, as positions in the script's.
    pub operations: Vec<usize>,
    pub connecting: Connecting,
    /// In an open loop, how many rows each operation has taken: a few workers may have to get through them all.
    pub rows_taken: Option<Vec<AtomicUsize>>,
}

/// A caller under load.
pub(super) struct Worker {
    caller: Caller,
    team: Arc<Team>,
    /// This worker's next value of `each`, for each of the workload's operations.
    next_variants: Vec<usize>,
}

impl Worker {
    pub fn new(number: u32, team: Arc<Team>, identity: &Identity) -> Self {
        let (link, script) = (Link::new(team.peer.clone(), Some(number)), &team.script);
        let caller = Caller::new(link, identity, &format!("w{number}"), number, team.size, &script.data_files);
        let first_variant = |&position: &usize| number as usize % script.operations[position].variants();
        Self { caller, next_variants: team.operations.iter().map(first_variant).collect(), team }
    }
}

impl Client for Worker {
    async fn join(&mut self, timer: &impl Timer) -> Result<(), Miss> {
        let Team { script, operations, connecting, .. } = &*self.team;
        let logged_in = self.caller.log_in(script, timer).await;
        logged_in.map_err(|miss| Miss { may_have_acted: false, ..*miss })?;
        let link = &mut self.caller.link;
        if *connecting == Connecting::WithCall {
            link.discard();
        } else {
            for step in operations.iter().flat_map(|&position| &script.operations[position].steps) {
                link.get_ready(Some(step), timer).await.map_err(|failure| *failed(failure, &link.peer.secrets))?;
            }
        }
        if *connecting != Connecting::ForPool {
            link.reconnects = 0;
        }
        Ok(())
    }

    #[inline]
    fn lacks_session(&mut self) -> bool {
        self.team.connecting == Connecting::ForPool && !self.is_connected()
    }

    #[inline]
    fn is_connected(&mut self) -> bool {
        self.caller.link.is_connected()
    }

    fn reconnects(&self) -> u32 {
        self.caller.link.reconnects
    }

    #[inline]
    async fn perform(&mut self, operation: usize, start: u64, timer: &impl Timer) -> Attempt<'_> {
        let lost = if self.caller.link.has_lost_session() {
            Box::pin(self.caller.log_in(&self.team.script, timer)).await.err()
        } else {
            None
        };
        if let Some(mut miss) = lost {
            miss.may_have_acted = false;
            return Attempt { end: timer.now(), miss: Some(miss), ..Attempt::default() };
        }
        let routine = &self.team.script.operations[self.team.operations[operation]];
        if let Some(taken) = self.team.rows_taken.as_ref().filter(|_| !routine.data_files.is_empty()) {
            self.caller.dealt = Some(taken[operation].fetch_add(1, Ordering::Relaxed));
        }
        let next_variant = &mut self.next_variants[operation];
        let variant = std::mem::replace(
            next_variant,
            if *next_variant + 1 == routine.variants() { 0 } else { *next_variant + 1 },
        );
        let mut is_nil = false;
        let witness = |step: usize, reply: &AnyConnection, verdict| {
            is_nil = routine.is_read && routine.steps[step].judge.is_unexpected_nil(reply);
            verdict
        };
        let (end, outcome) = self.caller.run(routine, variant, start, timer, witness).await;
        Attempt { end, miss: outcome.err(), step_lengths: &self.caller.step_lengths, is_nil }
    }
}
