//! Whoever makes calls, a load worker or the harness: a connection, its placeholders' values, and its turn in the data.

use super::connection::ServerConnection;
use super::scenario::{CallSequence, CompiledCall, Scenario};
use crate::driver::{Endpoint, Failure, Scope};
use crate::load::{CallError, ModelReply, StreamEvent, Timer};
use crate::placeholder::cookie_jar::CookieJar;
use crate::placeholder::value::Typed;
use crate::plan::DataFile;
use crate::plan::duration::Think;
use crate::plan::file::Order;
use crate::record::{Cause, Invariant};
use crate::schedule::derive_seed;
use crate::trial::replies::check::{failed, is_gone, wrong_reply};
use crate::trial::replies::login_page;
use crate::trial::replies::streaming::past_deadline;
use rand::RngExt as _;

/// What keeps one trial's callers apart from each other and from those of other trials.
#[derive(Clone, Debug)]
pub(crate) struct TrialIdentity {
    pub seed: u64,
    /// Starts every `{{unique}}`. It is new in every trial.
    pub token: String,
}

/// What `worker_setup` has left in a caller.
#[derive(Clone)]
pub(crate) struct Login {
    captured: Vec<Typed>,
    cookies: Option<CookieJar>,
}

pub(crate) struct Caller {
    pub connection: ServerConnection,
    pub scope: Scope,
    /// The length of each step of the last flow.
    pub step_lengths: Vec<u64>,
    /// It makes the pauses that the plan gives.
    pub thinks: bool,
    /// The time that the last flow spent in them.
    pub thought: u64,
    /// That of the step under way, until it has passed its checks.
    model_reply: Option<ModelReply>,
    /// It makes the calls of a `worker_setup`, so its replies may be its own.
    logs_in: bool,
    data_files: Vec<DataFile>,
    /// How often each sequence has taken rows, by the number of its first call.
    turns: Vec<usize>,
    /// How many callers share the rows.
    stride: usize,
    /// The next sequence's row, where that is not for this caller to count.
    pub dealt: Option<usize>,
}

/// Sees each reply of a sequence after its check: the step's position, its connection, and the outcome so far.
pub(crate) trait ReplyObserver:
    FnMut(usize, &ServerConnection, Result<(), Box<CallError>>) -> Result<(), Box<CallError>>
{
}

impl<F: FnMut(usize, &ServerConnection, Result<(), Box<CallError>>) -> Result<(), Box<CallError>>> ReplyObserver for F {}

impl Caller {
    /// It is the caller `number` of `of` that share the rows of the data files.
    pub fn new(
        connection: ServerConnection,
        identity: &TrialIdentity,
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
            thinks: false,
            thought: 0,
            model_reply: None,
            logs_in: false,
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

    pub fn login(&self) -> Login {
        Login { captured: self.scope.locals.clone(), cookies: self.scope.cookies.clone() }
    }

    pub fn take_up(&mut self, login: &Login) {
        (self.scope.locals, self.scope.cookies, self.logs_in) = (login.captured.clone(), login.cookies.clone(), true);
    }

    /// Takes up an earlier login, and makes a read to see that it still works. That read is no operation either.
    pub async fn resume(
        &mut self,
        login: &Login,
        test: &CallSequence,
        timer: &impl Timer,
    ) -> Result<(), Box<CallError>> {
        self.take_up(login);
        let thinks = std::mem::take(&mut self.thinks);
        let outcome = self.run_now(test, timer).await;
        (self.scope.seq, self.thinks) = (0, thinks);
        self.turns.clear();
        if outcome.is_err() {
            self.scope.locals.clear();
            self.connection.discard();
        }
        outcome
    }

    pub fn get_ready_for(&mut self, scenario: &Scenario) {
        self.scope.locals.resize(scenario.locals, Typed::default());
        self.logs_in = !scenario.worker_setup.steps.is_empty();
        self.empty_cookie_jar();
    }

    pub fn empty_cookie_jar(&mut self) {
        let Endpoint { address, settings, .. } = &self.connection.peer.endpoint;
        let peer_is_secure = settings.tls || settings.socket.is_some() || address.ip().to_canonical().is_loopback();
        self.scope.cookies = settings.cookies.unwrap_or(true).then(|| CookieJar::new(peer_is_secure));
    }

    /// The length of all of a sequence's pauses from that after the step `first` on.
    pub fn draw_from(&mut self, sequence: &CallSequence, first: usize) -> u64 {
        let pauses = sequence.steps[first..].iter().map(|step| step.think).chain([sequence.think]);
        pauses.flatten().map(|pause| self.draw(pause)).sum()
    }

    /// A seeded length for a pause.
    fn draw(&mut self, think: Think) -> u64 {
        let [shortest, longest] = [think.shortest, think.longest].map(|length| length.as_nanos() as u64);
        if self.thinks && longest > 0 { self.scope.random.random_range(shortest..=longest) } else { 0 }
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
        let (mut end, mut outcome) = (start, self.begin(sequence, variant));
        for position in 0..sequence.steps.len() {
            if outcome.is_err() {
                break;
            }
            let step_start =
                if position == 0 { start } else { self.think_after(sequence, position - 1, end, timer).await };
            (end, outcome) = self.run_step(sequence, position, start, step_start, timer, &mut on_reply).await;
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

    /// Draws the values that all steps of one run of a sequence share.
    #[inline]
    pub(super) fn begin(&mut self, sequence: &CallSequence, variant: usize) -> Result<(), Box<CallError>> {
        self.scope.each = variant;
        self.step_lengths.clear();
        self.thought = 0;
        if sequence.new_session {
            self.empty_cookie_jar();
        }
        self.draw_values(sequence)
    }

    /// Makes the pause after a step that ended at `end`, if it has one. Gives the time at which the next starts.
    #[inline]
    pub(super) async fn think_after(
        &mut self,
        sequence: &CallSequence,
        position: usize,
        end: u64,
        timer: &impl Timer,
    ) -> u64 {
        let Some(think) = sequence.steps[position].think else { return timer.now() };
        let until = end + self.draw(think);
        Box::pin(self.connection.think_until(until, timer)).await;
        let now = timer.now();
        self.thought += now - end;
        now
    }

    /// Makes one call of a sequence that began at `start`, and checks its reply. Gives the time of that reply.
    #[inline]
    pub(super) async fn run_step(
        &mut self,
        sequence: &CallSequence,
        position: usize,
        start: u64,
        step_start: u64,
        timer: &impl Timer,
        on_reply: &mut impl ReplyObserver,
    ) -> (u64, Result<(), Box<CallError>>) {
        let (step, variant) = (&sequence.steps[position], self.scope.each);
        let (connection, scope, resend) = (&mut self.connection, &mut self.scope, sequence.resend);
        let (mut end, mut reply) = connection.call(step, &step.request, scope, resend, step_start, timer).await;
        if connection.follows_redirects() && reply.is_ok() {
            (end, reply) = Box::pin(connection.follow_redirects(step, scope, resend, step_start, timer)).await;
        } else {
            connection.redirects.clear();
        }
        if step.stream.is_some() && reply.is_ok() {
            (end, reply) = Box::pin(self.read_stream(sequence, position, start, timer)).await;
        }
        // The end time is taken already, since checking a reply is not the server's time.
        let outcome = match reply {
            // Reading a reply can take seconds, and each of this thread's workers may have one waiting.
            Ok(()) if step.is_decoded() && timer.is_past_deadline(end) => {
                Err(failed(past_deadline(), &self.connection.peer.secrets))
            }
            Ok(()) => {
                let (reply, secrets) = (self.connection.reply(), &self.connection.peer.secrets);
                let mut checked = step.check.apply(reply, &mut self.scope, secrets);
                if step.refuses_login_page
                    && let Some(location) = self.connection.redirects.last()
                {
                    checked = checked.and_then(|()| login_page::refuse(location, reply, secrets));
                }
                if let Some(baselines) = sequence.baselines.get()
                    && position + 1 == sequence.steps.len()
                {
                    checked = checked.and_then(|()| step.check.compare(&baselines[variant], reply, secrets));
                }
                on_reply(position, &self.connection, checked)
            }
            Err(failure) => Err(failed(failure, &self.connection.peer.secrets)),
        };
        self.connection.release();
        if step.stream.is_some()
            && let Some(reply) = self.model_reply.take()
            && outcome.is_ok()
        {
            timer.note(StreamEvent::Reply(reply), end);
        }
        (end, outcome)
    }

    /// An operation has one first message, however many of its steps stream.
    async fn read_stream(
        &mut self,
        sequence: &CallSequence,
        position: usize,
        start: u64,
        timer: &impl Timer,
    ) -> (u64, Result<(), Failure>) {
        let step = &sequence.steps[position];
        let Some(rules) = &step.stream else { return (timer.now(), Ok(())) };
        let is_first = !sequence.steps[..position].iter().any(CompiledCall::has_messages);
        let (origin, call) = (is_first.then_some(start + self.thought), (&step.request, &**rules));
        let (end, outcome) = self.connection.read_stream(call, origin, &mut self.scope, timer).await;
        (end, outcome.map(|reply| self.model_reply = reply))
    }

    #[inline]
    fn draw_values(&mut self, sequence: &CallSequence) -> Result<(), Box<CallError>> {
        if !sequence.data_files.is_empty() {
            self.draw_rows(sequence);
        }
        for (slot, template) in &sequence.generate {
            let value = template.render_string(&mut self.scope);
            self.scope.locals[*slot] =
                value.map_err(|error| failed(Failure::from(error), &self.connection.peer.secrets))?.into();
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
    pub(super) fn explain(&mut self, error: &mut CallError, sequence: &CallSequence, position: usize) {
        let is_stable = sequence.baselines.get().is_some() && position + 1 == sequence.steps.len();
        let reads_back = position > 0 && !sequence.is_read && sequence.steps[position].check.expects_content();
        if is_gone(error) && is_stable {
            *error = *wrong_reply(Invariant::Stable, format!("what was read after seeding is gone: {error}"));
        } else if is_gone(error) && reads_back {
            *error = *wrong_reply(Invariant::Shape, format!("what the flow wrote is not there: {error}"));
        } else if error.breaks == Some(Invariant::Stable) && self.scope.worker > 0 && self.logs_in {
            error.details += &format!(" (the first was read as worker 0, and this as worker {})", self.scope.worker);
        }
        if let Some(location) = self.connection.redirects.last()
            && error.cause != Cause::Redirect
        {
            let location = self.connection.peer.secrets.excerpt(location, 100);
            (error.details, error.may_have_acted) =
                (format!("after a redirect to `{location}`, {}", error.details), true);
        }
        if let Some(values) = &sequence.each {
            let value = self.connection.peer.secrets.excerpt(&values[self.scope.each], 60);
            error.details = format!("with each = {value}, {}", error.details);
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
