//! A caller under load: when it connects, which operation it makes, and when it logs in again.

use super::caller::{Caller, TrialIdentity};
use super::connection::ServerConnection;
use super::retry::Retrier;
use super::saved_logins::{LOGIN_TRIES, SavedLogins, is_refusal, is_server_error};
use super::scenario::Scenario;
use crate::load::{Attempt, CallError, Client, Timer};
use crate::record::Cause;
use crate::schedule::derive_seed;
use crate::trial::layout::Peer;
use crate::trial::replies::check::failed;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

/// When a worker opens its connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ConnectPolicy {
    BeforeGate,
    /// As part of the call that needs it, so that it is never silent.
    WithCall,
    /// When an open loop's pool is too small, and apart from any one operation.
    ForPool,
}

/// What the workers of one load share.
pub(crate) struct WorkerContext {
    pub size: u32,
    pub peer: Arc<Peer>,
    pub scenario: Arc<Scenario>,
    /// The workload's operations, as positions in the scenario's.
    pub operations: Vec<usize>,
    pub connect_policy: ConnectPolicy,
    pub thinks: bool,
    /// In an open loop, how many rows each operation has taken: a few workers may have to get through them all.
    pub rows_taken: Option<Vec<AtomicUsize>>,
    pub saved_logins: Option<SavedLogins>,
    /// A first login that meets a server error is tried again.
    pub retries_logins: bool,
    /// A service's fault may end the sessions. A worker that is turned away then logs in again, as a person would.
    pub may_lose_sessions: bool,
    pub logins_made: AtomicU32,
}

impl WorkerContext {
    fn ends_login(&self, cause: &Cause) -> bool {
        let statuses = self.scenario.renewal.as_ref().map_or(&[][..], |renewal| &renewal.statuses);
        matches!(cause, Cause::Status(status) if statuses.contains(status))
            || (self.may_lose_sessions && is_refusal(cause))
    }
}

/// A caller under load.
pub(crate) struct LoadWorker {
    caller: Caller,
    context: Arc<WorkerContext>,
    /// This worker's next value of `each`, for each of the workload's operations.
    next_variants: Vec<usize>,
    /// When its login has to be renewed.
    expires: u64,
    retrier: Retrier,
}

impl LoadWorker {
    pub fn new(number: u32, context: Arc<WorkerContext>, identity: &TrialIdentity) -> Self {
        let (connection, scenario) = (ServerConnection::new(context.peer.clone(), Some(number)), &context.scenario);
        let mut caller =
            Caller::new(connection, identity, &format!("w{number}"), number, context.size, &scenario.data_files);
        caller.thinks = context.thinks;
        let first_variant = |&position: &usize| number as usize % scenario.operations[position].variants();
        Self {
            caller,
            next_variants: context.operations.iter().map(first_variant).collect(),
            expires: u64::MAX,
            retrier: Retrier::new(derive_seed(identity.seed, &format!("backoff{number}"))),
            context,
        }
    }

    /// Takes up its login from an earlier trial, or else makes one.
    async fn begin_session(&mut self, timer: &impl Timer) -> Result<(), Box<CallError>> {
        let context = self.context.clone();
        if let Some(SavedLogins { logins, test, .. }) = &context.saved_logins
            && let Some(login) = logins.get(self.caller.scope.worker as usize)
            && self.caller.resume(login, &context.scenario.operations[*test], timer).await.is_ok()
        {
            return Ok(());
        }
        context.logins_made.fetch_add(1, Ordering::Relaxed);
        let mut tries = 1;
        loop {
            match self.log_in(timer).await {
                Err(error) if context.retries_logins && tries < LOGIN_TRIES && is_server_error(&error) => tries += 1,
                outcome => return outcome,
            }
        }
    }

    async fn log_in(&mut self, timer: &impl Timer) -> Result<(), Box<CallError>> {
        let (scenario, began) = (&self.context.scenario, timer.now());
        self.caller.log_in(scenario, timer).await.map_err(|error| CallError { may_have_acted: false, ..*error })?;
        // Workers log in together, and would otherwise all renew together.
        let is_first = self.expires == u64::MAX;
        let early =
            if is_first { f64::from(self.caller.scope.worker) / f64::from(self.context.size) / 2.0 } else { 0.0 };
        let age = scenario.renewal.as_ref().and_then(|renewal| renewal.after).map(|age| age.mul_f64(1.0 - early));
        self.expires = age.map_or(u64::MAX - 1, |age| began + age.as_nanos() as u64);
        Ok(())
    }

    /// A login that an operation needs is retried as the operation is.
    async fn log_in_for(&mut self, operation: usize, timer: &impl Timer) -> Result<(), Box<CallError>> {
        loop {
            let Err(error) = self.log_in(timer).await else { return Ok(()) };
            if !self.backs_off(operation, &error, timer).await {
                return Err(error);
            }
        }
    }

    async fn backs_off(&mut self, operation: usize, error: &CallError, timer: &impl Timer) -> bool {
        let sequence = &self.context.scenario.operations[self.context.operations[operation]];
        self.retrier.backs_off(&mut self.caller, sequence, error.clone(), timer).await
    }

    /// Takes an operation's next rows, and gives its next value of `each`.
    #[inline]
    fn take_turn(&mut self, operation: usize) -> usize {
        let sequence = &self.context.scenario.operations[self.context.operations[operation]];
        if let Some(taken) = &self.context.rows_taken
            && !sequence.data_files.is_empty()
        {
            self.caller.dealt = Some(taken[operation].fetch_add(1, Ordering::Relaxed));
        }
        let variant = self.next_variants[operation];
        self.next_variants[operation] = if variant + 1 == sequence.variants() { 0 } else { variant + 1 };
        variant
    }

    #[inline]
    fn with_details(&self, attempt: Attempt<'static>) -> Attempt<'_> {
        let Retrier { failed_tries, waited, .. } = &self.retrier;
        Attempt {
            step_lengths: &self.caller.step_lengths,
            failed_tries: failed_tries.as_slice(),
            retry_wait: *waited,
            ..attempt
        }
    }

    /// Makes the operation with one login. The attempt has no step lengths and no failed tries yet.
    /// The constant gives operations that are never repeated a copy with one caller, which is inlined.
    #[inline]
    async fn attempt<const MAY_REPEAT: bool>(
        &mut self,
        operation: usize,
        variant: usize,
        start: u64,
        timer: &impl Timer,
    ) -> Attempt<'static> {
        let sequence = &self.context.scenario.operations[self.context.operations[operation]];
        let mut is_nil = false;
        let on_reply = |step: usize, connection: &ServerConnection, checked| {
            is_nil = sequence.is_read && sequence.steps[step].check.is_unexpected_nil(connection.reply());
            checked
        };
        let (end, outcome) = if MAY_REPEAT && sequence.retry.is_some() {
            let calls = (&*self.context.scenario, sequence);
            Box::pin(self.retrier.run(&mut self.caller, calls, variant, start, timer, on_reply)).await
        } else {
            self.caller.run(sequence, variant, start, timer, on_reply).await
        };
        let mut think = 0;
        if self.caller.thinks {
            // After an error it also makes the pauses that it did not reach, or a failing server would get more load.
            think = self.caller.draw_from(sequence, self.caller.step_lengths.len().saturating_sub(1));
        }
        Attempt { end, error: outcome.err(), is_nil, unmeasured: self.caller.thought, think, ..Attempt::default() }
    }

    /// Only what follows a renewal is timed.
    async fn attempt_renewing(
        &mut self,
        operation: usize,
        variant: usize,
        start: u64,
        timer: &impl Timer,
    ) -> Attempt<'static> {
        let (mut is_repeated, dealt, tries_first) = (false, self.caller.dealt, start < self.expires);
        if tries_first {
            let first = self.attempt::<true>(operation, variant, start, timer).await;
            let Some(refusal) = first.error.as_ref().filter(|error| self.context.ends_login(&error.cause)) else {
                return first;
            };
            self.expires = 0;
            // It may be no login page, and a second try must not hide it.
            if matches!(refusal.cause, Cause::WrongReply) {
                return first;
            }
            is_repeated = self.caller.step_lengths.len() > 1;
        }
        let earlier = self.context.scenario.renewal.is_none().then(|| self.caller.login());
        let (renewed, again) = (self.log_in_for(operation, timer).await, timer.now());
        self.caller.dealt = dealt;
        // The fault may also stop the login, which must not fail operations that never need that service.
        if let (Err(_), Some(login)) = (&renewed, earlier) {
            self.caller.take_up(&login);
            self.expires = u64::MAX - 1;
            if !tries_first {
                let last = self.attempt::<true>(operation, variant, again, timer).await;
                return Attempt { unmeasured: last.unmeasured + (again - start), ..last };
            }
        }
        match renewed {
            Ok(()) => {
                self.retrier.waited = 0;
                let last = self.attempt::<true>(operation, variant, again, timer).await;
                Attempt { unmeasured: last.unmeasured + (again - start), renewed: true, is_repeated, ..last }
            }
            Err(error) => Attempt { is_repeated, ..self.without_login(error, operation, timer) },
        }
    }

    #[cold]
    fn without_login(&mut self, error: Box<CallError>, operation: usize, timer: &impl Timer) -> Attempt<'static> {
        let sequence = &self.context.scenario.operations[self.context.operations[operation]];
        let think = self.caller.draw_from(sequence, 0);
        self.caller.step_lengths.clear();
        Attempt { end: timer.now(), error: Some(error), think, ..Attempt::default() }
    }
}

impl Client for LoadWorker {
    async fn set_up(&mut self, timer: &impl Timer) -> Result<(), CallError> {
        self.begin_session(timer).await.map_err(|error| *error)?;
        let WorkerContext { scenario, operations, connect_policy, .. } = &*self.context;
        let connection = &mut self.caller.connection;
        if *connect_policy == ConnectPolicy::WithCall {
            connection.discard();
        } else {
            for step in operations.iter().flat_map(|&position| &scenario.operations[position].steps) {
                let ready = connection.get_ready(Some(step), timer).await;
                ready.map_err(|failure| *failed(failure, &connection.peer.secrets))?;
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

    fn answer_pings(&mut self) -> bool {
        self.caller.connection.answer_pings()
    }

    fn reconnects(&self) -> u32 {
        self.caller.connection.reconnects
    }

    #[inline]
    async fn perform(&mut self, operation: usize, start: u64, timer: &impl Timer) -> Attempt<'_> {
        self.retrier.begin_operation();
        if self.caller.connection.has_lost_session()
            && let Err(error) = Box::pin(self.log_in_for(operation, timer)).await
        {
            let attempt = self.without_login(error, operation, timer);
            return self.with_details(attempt);
        }
        let variant = self.take_turn(operation);
        let WorkerContext { scenario, operations, may_lose_sessions, .. } = &*self.context;
        let may_renew = *may_lose_sessions || scenario.renewal.is_some();
        let attempt = if may_renew || scenario.operations[operations[operation]].retry.is_some() {
            Box::pin(self.attempt_renewing(operation, variant, start, timer)).await
        } else {
            self.attempt::<false>(operation, variant, start, timer).await
        };
        self.with_details(attempt)
    }

    /// The time until it has a session is a wait for a connection, as it is without retries.
    async fn perform_after(
        &mut self,
        mut error: Box<CallError>,
        operation: usize,
        start: u64,
        timer: &impl Timer,
    ) -> Attempt<'_> {
        self.retrier.begin_operation();
        let mut end = start;
        while self.backs_off(operation, &error, timer).await {
            let outcome = self.set_up(timer).await;
            end = timer.now();
            self.retrier.waited = end - start;
            match outcome {
                Ok(()) => {
                    let variant = self.take_turn(operation);
                    let attempt = self.attempt_renewing(operation, variant, start, timer).await;
                    return self.with_details(attempt);
                }
                Err(next) => *error = next,
            }
        }
        self.caller.step_lengths.clear();
        self.with_details(Attempt { end, error: Some(error), ..Attempt::default() })
    }
}
