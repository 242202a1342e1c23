//! `kneepoint check`: start the server once, make each call once, and keep what came back.

use super::hints::{self, UNREAD_BYTES};
use crate::driver::{Connection as _, Reply as _, json};
use crate::load::{CallError, Measured, Timer as _};
use crate::placeholder::cookie_jar::CookieJar;
use crate::plan::select::Select;
use crate::process::Contacts;
use crate::record::{CheckedCall, CountedOperation, Finding, FullCall, OperationRecord, Preflight};
use crate::trial::calls::caller::Caller;
use crate::trial::calls::scenario::{CallSequence, Scenario};
use crate::trial::invariants::Violation;
use crate::trial::replies::decoded::DecodedReply;
use crate::trial::runner::{TrialContext, TrialRunner};
use crate::trial::servers::abort::TokioTimer;
use crate::trial::servers::deployment::{Deployment, unless_interrupted};
use crate::trial::service_calls::tracer::CallTracer;
use crate::{Result, humanize};
use heck::AsSnakeCase;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A slower poller adds a call at most to a total.
const IDLE: Duration = Duration::from_millis(300);
const REPLY_EXCERPT: usize = 400;
const REQUEST_EXCERPT: usize = 1000;

/// Why a call is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum CallPurpose {
    WorkerSetup,
    Operation,
    Counter,
}

impl TrialRunner {
    pub fn check(&mut self, context: &mut TrialContext<'_>) -> Result<Preflight> {
        // A check that a relay breaks is made again without it, and must not write twice to data that stays.
        let target = &self.resolved.target;
        let keeps_data = target.services().iter().any(|service| !service.is_spawned());
        if !self.counts_calls || (keeps_data && target.main().is_spawned() && target.may_write()) {
            let seed = self.resolved.config.seed;
            return Ok(self.with_deployment(context, seed, |deployment| deployment.check())?.0);
        }
        let has_failed = |preflight: &Preflight| preflight.calls.iter().any(|call| call.error.is_some());
        self.with_relays(context, |deployment| deployment.check(), has_failed)
    }
}

fn finding(invariant: impl ToString, message: String) -> Finding {
    Finding { invariant: invariant.to_string(), message, ..Finding::default() }
}

impl Deployment<'_> {
    pub fn check(&mut self) -> Result<Preflight> {
        let began = Instant::now();
        let mut scenario = self.boot()?;
        Arc::get_mut(&mut scenario).expect("nothing shares a new script").record_calls(UNREAD_BYTES);
        let mut preflight = Preflight { ready_ms: began.elapsed().as_secs_f64() * 1e3, ..Preflight::default() };
        let sampler = self.runner.counts_calls.then(|| self.sample_contacts(Contacts::default())).transpose()?;
        // The calls are made even if the invariants cannot be read, since they will show why.
        let seeded = unless_interrupted(self.record_invariants(&scenario), self.runner)?;
        let mut tracer = CallTracer::new(&self.relays, self.runner);
        let measured = self
            .abort
            .block_on(async |timer| Ok(self.call_each(&scenario, &mut preflight, &mut tracer, timer).await))?;
        if let Some(sampler) = sampler {
            let operations = std::mem::take(&mut preflight.counts.operations);
            preflight.counts = self.call_counts(operations, &mut tracer, &sampler.finish());
        }
        let mut violations = Vec::new();
        let unverified = match seeded {
            Ok(seeded) => {
                unless_interrupted(self.verify(&scenario, &seeded, &measured, &mut violations), self.runner)?.err()
            }
            Err(why) => Some(why),
        };
        for Violation { invariant, message } in violations {
            preflight.findings.push(finding(invariant, message));
        }
        if let Some(error) = self.death()?.or(unverified) {
            preflight.calls.push(CheckedCall {
                role: "verify".into(),
                name: "invariants".into(),
                error: Some(error),
                ..CheckedCall::default()
            });
        }
        preflight.unknown_routes = self.unknown_routes();
        Ok(preflight)
    }

    async fn call_each(
        &self,
        scenario: &Scenario,
        preflight: &mut Preflight,
        tracer: &mut CallTracer<'_>,
        timer: &TokioTimer,
    ) -> Measured {
        let target = &self.resolved.target;
        let caller = |server: usize| self.caller(server, &format!("c{server}"));
        let (mut main, mut measured) = (caller(target.main_position()), Measured::default());
        main.get_ready_for(scenario);
        if self.show(&mut main, CallPurpose::WorkerSetup, &scenario.worker_setup, preflight, timer).await.is_err() {
            return measured;
        }
        tracer.listen_while_idle(IDLE).await;
        for sequence in &scenario.operations {
            let sent = Instant::now();
            let outcome = self.show(&mut main, CallPurpose::Operation, sequence, preflight, timer).await;
            let mut requests = vec![tracer.request(sent, sent.elapsed(), None).await];
            tracer.leave_out_background(&mut requests);
            preflight.counts.operations.push(CountedOperation { name: sequence.name.clone(), requests, error: None });
            let record = OperationRecord { succeeded_total: outcome.is_ok().into(), ..OperationRecord::default() };
            measured.trial.operations.insert(sequence.name.clone(), record);
            measured.unknown.insert(sequence.name.clone(), outcome.is_err_and(|error| error.may_have_acted).into());
        }
        for (counter, sequence) in target.counters.iter().zip(&scenario.counters) {
            let mut service = (counter.server != target.main_position()).then(|| caller(counter.server));
            // Its failure is in the preflight.
            let _ = self
                .show(service.as_mut().unwrap_or(&mut main), CallPurpose::Counter, sequence, preflight, timer)
                .await;
        }
        measured
    }

    async fn show(
        &self,
        caller: &mut Caller,
        role: CallPurpose,
        sequence: &CallSequence,
        preflight: &mut Preflight,
        timer: &TokioTimer,
    ) -> Result<(), Box<CallError>> {
        let secrets = &self.resolved.secrets;
        let blank = |step: usize| {
            let name = match sequence.step_names.get(step) {
                Some(step) if role == CallPurpose::WorkerSetup => step.clone(),
                Some(step) => format!("{}: {step}", sequence.name),
                None => sequence.name.clone(),
            };
            CheckedCall { role: AsSnakeCase(format!("{role:?}")).to_string(), name, ..CheckedCall::default() }
        };
        // The invariants were read with the same requests.
        for step in &sequence.steps {
            step.request.take_sent();
        }
        let (mut calls, mut last_was_wrong, start) = (Vec::new(), false, timer.now());
        let (end, outcome) = (caller.run(sequence, 0, start, timer, |step, connection, checked| {
            let reply = connection.reply();
            let (decoded, select) = (DecodedReply::new(reply, secrets), &sequence.steps[step].check.select);
            let part = (!matches!(select, Select::Whole)).then(|| decoded.select(select).ok()).flatten();
            let headers = reply
                .headers()
                .into_iter()
                .map(|(name, value)| (secrets.hide(&name), secrets.hide_header(&name, &value)));
            let may_hint = checked.is_ok() && role != CallPurpose::Counter;
            calls.push(CheckedCall {
                remark: if may_hint { hints::of_reply(sequence, step, connection) } else { None },
                full: Some(FullCall {
                    request: None,
                    headers: headers.collect(),
                    reply: secrets.hide(&decoded.shown_whole()),
                }),
                status: reply.status(),
                reply: secrets.excerpt(&decoded.shown(), REPLY_EXCERPT),
                selected: part.map(|part| {
                    part.map_or("nothing".into(), |value| secrets.excerpt(&json::text(&value), REPLY_EXCERPT))
                }),
                ..blank(step)
            });
            last_was_wrong = checked.is_err();
            checked
        }))
        .await;
        if let Err(error) = &outcome {
            let mut failed = calls.pop_if(|_| last_was_wrong).unwrap_or_else(|| blank(calls.len()));
            failed.error = Some(error.to_string());
            calls.push(failed);
            if let Some(invariant) = error.breaks {
                preflight
                    .findings
                    .push(finding(invariant, format!("`{}` gave a wrong reply: {}", sequence.name, error.details)));
            }
        }
        for (step, call) in calls.iter_mut().enumerate() {
            call.elapsed_ms = caller.step_lengths.get(step).copied().unwrap_or(end - start) as f64 / 1e6;
            let sent =
                sequence.steps.get(step).and_then(|step| step.request.take_sent()).map(|sent| secrets.hide(&sent));
            let of_request =
                sequence.steps.get(step).zip(sent.as_deref()).and_then(|(step, sent)| hints::of_request(step, sent));
            call.remark = of_request.or(call.remark.take());
            call.request = sent.as_deref().map(|sent| humanize::cut(sent, REQUEST_EXCERPT));
            call.full.get_or_insert_default().request = sent;
        }
        if let (Some(name), Some(last)) =
            (caller.scope.cookies.as_mut().and_then(CookieJar::take_foreign), calls.last_mut())
        {
            let hint = hints::of_foreign_cookie(&secrets.excerpt(&name, 60));
            last.remark = Some(last.remark.take().map_or(hint.clone(), |first| format!("{first} {hint}")));
        }
        preflight.calls.extend(calls);
        outcome
    }
}
