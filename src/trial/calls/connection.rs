//! One caller's connection to a server over time: timeouts, reconnecting, and the few safe resends.

use super::scenario::{CompiledCall, Resend};
use crate::driver::{AnyConnection, AnyRequest, Connection as _, Effect, Endpoint, Failure, Reply as _, Scope};
use crate::humanize;
use crate::load::{ModelReply, Timer};
use crate::record::Cause;
use crate::trial::layout::Peer;
use crate::trial::replies::streaming::{StreamContext, StreamRules};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

/// A close that crosses a request counts as an idle close only after this long a silence.
/// Sooner, the server has dropped a busy connection, and that is its error. No stock server waits under a second,
/// but its count starts before ours.
const SHORTEST_IDLE: u64 = 900_000_000;

/// As many as browsers follow.
const MOST_REDIRECTS: usize = 20;

pub(crate) struct ServerConnection {
    pub peer: Arc<Peer>,
    /// Connections replaced without an error, since this was last reset.
    pub reconnects: u32,
    /// The connection has state that a new one would lack, so only its caller may replace it.
    pub holds_session: bool,
    /// The `Location` of each redirect that the last call followed.
    pub redirects: Vec<String>,
    /// A stream has had a message that counts, since this was last reset.
    pub has_had_message: bool,
    endpoint: Endpoint,
    current: Option<AnyConnection>,
    /// What is kept of the last call's stream, until the reply is released.
    transcript: Option<AnyConnection>,
    /// Which calls this connection is ready for, by their numbers.
    prepared: Vec<bool>,
    last_active: u64,
    /// The last reply was a stream. llama.cpp closes the connection after each, and does not say so.
    follows_stream: bool,
    /// The last connection ended with no error.
    closed_quietly: bool,
}

impl ServerConnection {
    /// `worker` is `None` for the harness's own calls.
    pub fn new(peer: Arc<Peer>, worker: Option<u32>) -> Self {
        let scratch_dir =
            peer.endpoint.scratch_dir.join(worker.map_or("harness".into(), |number| format!("worker-{number}")));
        let endpoint = Endpoint { scratch_dir, measured: worker.is_some(), ..peer.endpoint.clone() };
        Self {
            peer,
            reconnects: 0,
            holds_session: false,
            redirects: Vec::new(),
            has_had_message: false,
            endpoint,
            current: None,
            transcript: None,
            prepared: Vec::new(),
            last_active: 0,
            follows_stream: false,
            closed_quietly: false,
        }
    }

    /// Connects if need be, and prepares the call. A failure means that no call was sent.
    pub async fn get_ready(&mut self, step: Option<&CompiledCall>, timer: &impl Timer) -> Result<(), Failure> {
        self.notice_close();
        let outcome = self.connect_and_prepare(step, timer).await;
        self.last_active = timer.now();
        outcome.map_err(|failure| {
            self.discard();
            failure.with_effect(Effect::None)
        })
    }

    async fn connect_and_prepare(&mut self, step: Option<&CompiledCall>, timer: &impl Timer) -> Result<(), Failure> {
        let Peer { driver, connect_timeout, call_timeout, .. } = &*self.peer;
        let connection = match &mut self.current {
            Some(connection) => connection,
            empty => {
                let connecting = pin!(driver.connect(&self.endpoint));
                let connected = timer.within(timer.now(), *connect_timeout, connecting).await;
                self.prepared.clear();
                self.follows_stream = false;
                let replaces = std::mem::take(&mut self.closed_quietly);
                let connection = connected.ok_or_else(|| timed_out("no connection", *connect_timeout))??;
                self.reconnects += u32::from(replaces);
                empty.insert(connection)
            }
        };
        if let Some(step) = step.filter(|step| self.prepared.get(step.number) != Some(&true)) {
            let preparing = pin!(connection.prepare(&step.request));
            let prepared = timer.within(timer.now(), *call_timeout, preparing).await;
            prepared.ok_or_else(|| timed_out("no reply", *call_timeout))??;
            self.prepared.resize(self.prepared.len().max(step.number + 1), false);
            self.prepared[step.number] = true;
        }
        Ok(())
    }

    #[inline]
    pub fn follows_redirects(&self) -> bool {
        self.endpoint.settings.follow_redirects
    }

    /// Goes on with a call that has had its first reply, until one is no redirect or has an expected status.
    pub async fn follow_redirects(
        &mut self,
        step: &CompiledCall,
        scope: &mut Scope,
        resend: Resend,
        start: u64,
        timer: &impl Timer,
    ) -> (u64, Result<(), Failure>) {
        self.redirects.clear();
        let mut last = None;
        while !step.check.expects_status(self.reply().status())
            && let Some(next) = self.peer.driver.redirected(last.as_ref().unwrap_or(&step.request), self.reply())
        {
            let location = self.reply().header("location").unwrap_or_default();
            let next = match next {
                Ok(next) if self.redirects.len() < MOST_REDIRECTS => last.insert(next),
                Ok(_) => return (self.last_active, Err(too_many_redirects(&location))),
                Err(failure) => return (self.last_active, Err(failure)),
            };
            self.redirects.push(location);
            self.release();
            if let (end, Err(failure)) = self.call(step, next, scope, resend, start, timer).await {
                return (end, Err(failure));
            }
        }
        (self.last_active, Ok(()))
    }

    /// Sends a step's request, or one that a redirect has made of it, from the time `start`. Gives the time it ended.
    #[inline]
    pub async fn call(
        &mut self,
        step: &CompiledCall,
        request: &AnyRequest,
        scope: &mut Scope,
        resend: Resend,
        mut start: u64,
        timer: &impl Timer,
    ) -> (u64, Result<(), Failure>) {
        if self.follows_stream || start.saturating_sub(self.last_active) >= SHORTEST_IDLE {
            self.avoid_crossing_a_close(request, resend);
        }
        let mut is_first_try = true;
        loop {
            self.notice_close();
            if self.holds_session && self.current.is_none() {
                let failure = Cause::Closed.rejection("the server closed the connection between two calls");
                return (timer.now(), Err(failure));
            }
            if self.current.is_none() || self.prepared.get(step.number) != Some(&true) {
                // Boxed, so that a handshake's state is no part of every call's.
                if let Err(failure) = Box::pin(self.get_ready(Some(step), timer)).await {
                    return (self.last_active, Err(failure));
                }
                start = self.last_active;
            }
            let was_idle = start.saturating_sub(self.last_active) >= SHORTEST_IDLE;
            let follows_stream = std::mem::take(&mut self.follows_stream);
            let (connection, limit) = (self.current.as_mut().expect("it was just made"), self.peer.call_timeout);
            let outcome = timer.within(start, limit, pin!(connection.call(request, scope))).await;
            self.last_active = timer.now();
            let failure = match outcome {
                Some(Ok(())) => return (self.last_active, Ok(())),
                Some(Err(failure)) => failure,
                None => timed_out("no whole reply", limit),
            };
            let crossed_a_close =
                (was_idle && failure.effect == Effect::Unanswered) || (follows_stream && failure.is_silent_close);
            let may_resend = failure.effect == Effect::TurnedAway || (crossed_a_close && resend.allows(request));
            if may_resend && !self.holds_session && std::mem::take(&mut is_first_try) {
                self.close_quietly();
                continue;
            }
            // A server that has only said no leaves the connection in step.
            if failure.effect != Effect::None {
                self.discard();
            }
            return (self.last_active, Err(failure));
        }
    }

    /// A close that crosses a call looks just like a server that acted on it and then failed. So a call that cannot
    /// be sent again does not take that risk.
    #[cold]
    fn avoid_crossing_a_close(&mut self, request: &AnyRequest, resend: Resend) {
        if let Some(connection) = &mut self.current
            && (self.holds_session || !resend.allows(request))
        {
            connection.avoid_silent_close();
        }
    }

    /// Reads on in a reply that has begun, if it is a stream. Gives the time it ended.
    pub async fn read_stream(
        &mut self,
        (request, rules): (&AnyRequest, &StreamRules),
        origin: Option<u64>,
        scope: &mut Scope,
        timer: &impl Timer,
    ) -> (u64, Result<Option<ModelReply>, Failure>) {
        let Some(connection) = self.current.as_mut().filter(|own| own.is_streaming()) else {
            return (self.last_active, Ok(None));
        };
        let Peer { connect_timeout, call_timeout: timeout, secrets, .. } = &*self.peer;
        let longest = (*connect_timeout + *timeout).as_nanos() as u64;
        let deadline = if self.endpoint.measured && rules.is_counted { u64::MAX } else { self.last_active + longest };
        let context = StreamContext { streaming: request.streaming(), origin, timeout: *timeout, deadline, secrets };
        let outcome = rules.read(connection, context, scope, &mut self.has_had_message, timer).await;
        self.last_active = outcome.as_ref().map_or(timer.now(), |whole| whole.end);
        // Only HTTP's streams have a status, and the others' servers announce a close.
        self.follows_stream = connection.status().is_some();
        match &outcome {
            Ok(_) => connection.leave_stream(),
            Err(_) => self.discard(),
        }
        let outcome = outcome.map(|whole| {
            self.transcript = Some(AnyConnection::Transcript(whole.transcript.into()));
            whole.model_reply
        });
        (self.last_active, outcome)
    }

    /// A user's pause between two calls.
    pub async fn think_until(&mut self, time: u64, timer: &impl Timer) {
        timer.pause(|| time, || self.answer_pings()).await;
    }

    /// Answers the pings that have come. True if more may come.
    pub fn answer_pings(&mut self) -> bool {
        self.peer.is_pinged && self.is_connected()
    }

    /// The reply to a call that has just succeeded.
    #[inline]
    pub fn reply(&self) -> &AnyConnection {
        self.transcript.as_ref().or(self.current.as_ref()).expect("a call that succeeds leaves its connection")
    }

    /// Called once a reply has been read. A server that has announced a close may serve nobody until we close too.
    #[inline]
    pub fn release(&mut self) {
        if self.transcript.is_some() {
            self.transcript = None;
        }
        if self.endpoint.settings.single_use && self.current.is_some() {
            self.close_quietly();
        }
        self.notice_close();
    }

    #[inline]
    pub fn is_connected(&mut self) -> bool {
        self.notice_close();
        self.current.is_some()
    }

    #[inline]
    pub fn has_lost_session(&mut self) -> bool {
        self.holds_session && !self.is_connected()
    }

    /// Drops the connection, so that the next one is no reconnect.
    pub fn discard(&mut self) {
        (self.current, self.closed_quietly) = (None, false);
    }

    #[inline]
    fn notice_close(&mut self) {
        if self.current.as_mut().is_some_and(|connection| !connection.is_open()) {
            self.close_quietly();
        }
    }

    fn close_quietly(&mut self) {
        self.current = None;
        self.closed_quietly = true;
    }
}

#[cold]
fn timed_out(what: &str, limit: Duration) -> Failure {
    Cause::Timeout.failure(format_args!("{what} within {}", humanize::length(limit.as_secs_f64())))
}

#[cold]
fn too_many_redirects(location: &str) -> Failure {
    let hint = "a loop often lacks a cookie or a login";
    Cause::Redirect.failure(format_args!("there were over {MOST_REDIRECTS} in a row, the last to `{location}`; {hint}"))
}
