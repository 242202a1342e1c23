//! `kneepoint check`: start the server once, make each call once, and keep what came back.

use super::caller::Caller;
use super::control::PlainTimer;
use super::judge::selected;
use super::reading::Reading;
use super::script::{Routine, Script};
use super::site::{Site, unless_interrupted};
use super::{TrialContext, TrialRunner};
use crate::driver::{AnyConnection, Connection as _, Reply as _, json};
use crate::load::{Measured, Miss, Timer as _};
use crate::plan::call::Select;
use crate::record::OperationRecord;
use crate::{Result, humanize};
use serde::Serialize;
use std::sync::Arc;
use std::time::Instant;

const REPLY_EXCERPT: usize = 400;
const REQUEST_EXCERPT: usize = 1000;
/// How much can be shown of a body that the plan does not read.
const UNREAD_BYTES: usize = 32 << 20;

/// What one pass over a plan's calls showed.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Preflight {
    pub target: String,
    /// From the first setup step until the server was ready and seeded.
    pub ready_ms: f64,
    pub calls: Vec<CheckedCall>,
    pub findings: Vec<String>,
    pub cleanup_complete: bool,
}

/// One call. Its text has secrets hidden, and is otherwise the server's.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct CheckedCall {
    /// `worker_setup`, `operation`, `counter` or `verify`.
    pub role: &'static str,
    pub name: String,
    pub elapsed_ms: f64,
    /// `None` if nothing was sent.
    pub request: Option<String>,
    pub status: Option<u16>,
    pub reply: String,
    pub selected: Option<String>,
    pub error: Option<String>,
    /// What is odd about a call that succeeded.
    pub remark: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub full: Option<FullCall>,
}

/// A call with nothing cut short.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct FullCall {
    pub request: Option<String>,
    /// The reply's, each as a name and a value.
    pub headers: Vec<(String, String)>,
    pub reply: String,
}

impl TrialRunner {
    pub fn check(&mut self, context: &mut TrialContext<'_>) -> Result<Preflight> {
        let (preflight, _) = self.with_site(context, self.resolved.config.seed, |site| site.check())?;
        Ok(Preflight { cleanup_complete: context.leftovers.is_empty(), ..preflight })
    }
}

impl Site<'_> {
    fn check(&mut self) -> Result<Preflight> {
        let began = Instant::now();
        let mut script = self.boot()?;
        Arc::get_mut(&mut script).expect("nothing shares a new script").watch(UNREAD_BYTES);
        let (target, ready_ms) = (self.runner.resolved.config.target.clone(), began.elapsed().as_secs_f64() * 1e3);
        let mut preflight = Preflight { target, ready_ms, ..Preflight::default() };
        // The calls are made even if the invariants cannot be read, since they will show why.
        let seeded = unless_interrupted(self.record_invariants(&script), self.runner)?;
        let measured = self.guard.block_on(async |timer| Ok(self.call_each(&script, &mut preflight, timer).await))?;
        let mut breaches = Vec::new();
        let unverified = match seeded {
            Ok(seeded) => {
                unless_interrupted(self.verify(&script, &seeded, &measured, &mut breaches), self.runner)?.err()
            }
            Err(why) => Some(why),
        };
        preflight
            .findings
            .extend(breaches.into_iter().map(|breach| format!("{}: {}", breach.invariant, breach.message)));
        if let Some(error) = self.death()?.or(unverified) {
            preflight.calls.push(CheckedCall {
                role: "verify",
                name: "invariants".into(),
                error: Some(error),
                ..CheckedCall::default()
            });
        }
        Ok(preflight)
    }

    async fn call_each(&self, script: &Script, preflight: &mut Preflight, timer: &PlainTimer) -> Measured {
        let target = &self.runner.resolved.target;
        let caller = |server: usize| {
            Caller::for_harness(self.peer(server).clone(), &self.identity, &format!("c{server}"), &script.data_files)
        };
        let (mut main, mut measured) = (caller(target.main_position()), Measured::default());
        main.get_ready_for(script);
        if self.show(&mut main, "worker_setup", &script.worker_setup, preflight, timer).await.is_err() {
            return measured;
        }
        for routine in &script.operations {
            let outcome = self.show(&mut main, "operation", routine, preflight, timer).await;
            let record = OperationRecord { succeeded_total: outcome.is_ok().into(), ..OperationRecord::default() };
            measured.trial.operations.insert(routine.name.clone(), record);
            measured.unknown.insert(routine.name.clone(), outcome.is_err_and(|miss| miss.may_have_acted).into());
        }
        for (counter, routine) in target.counters.iter().zip(&script.counters) {
            let mut service = (counter.server != target.main_position()).then(|| caller(counter.server));
            // Its failure is in the preflight.
            let _ = self.show(service.as_mut().unwrap_or(&mut main), "counter", routine, preflight, timer).await;
        }
        measured
    }

    async fn show(
        &self,
        caller: &mut Caller,
        role: &'static str,
        routine: &Routine,
        preflight: &mut Preflight,
        timer: &PlainTimer,
    ) -> Result<(), Box<Miss>> {
        let secrets = &self.runner.resolved.secrets;
        let blank = |step: usize| {
            let name = match routine.step_names.get(step) {
                Some(step) if role == "worker_setup" => step.clone(),
                Some(step) => format!("{}: {step}", routine.name),
                None => routine.name.clone(),
            };
            CheckedCall { role, name, ..CheckedCall::default() }
        };
        // The invariants were read with the same requests.
        routine.steps.iter().for_each(|step| drop(step.request.take_sent()));
        let (mut calls, mut last_was_judged_wrong, start) = (Vec::new(), false, timer.now());
        let (end, outcome) = (caller.run(routine, 0, start, timer, |step, reply, verdict| {
            let (reading, select) = (Reading::new(reply), &routine.steps[step].judge.select);
            let part = (!matches!(select, Select::Whole)).then(|| selected(&reading, select, secrets).ok()).flatten();
            let headers = reply.headers().into_iter().map(|(name, value)| (secrets.hide(&name), secrets.hide(&value)));
            calls.push(CheckedCall {
                remark: remark(routine, step, reply).filter(|_| verdict.is_ok() && role != "counter"),
                full: Some(FullCall {
                    request: None,
                    headers: headers.collect(),
                    reply: secrets.hide(&reading.shown_whole()),
                }),
                status: reply.status(),
                reply: secrets.excerpt(&reading.shown(), REPLY_EXCERPT),
                selected: part.map(|part| {
                    part.map_or("nothing".into(), |value| secrets.excerpt(&json::text(&value), REPLY_EXCERPT))
                }),
                ..blank(step)
            });
            last_was_judged_wrong = verdict.is_err();
            verdict
        }))
        .await;
        if let Err(miss) = &outcome {
            let mut failed = calls.pop_if(|_| last_was_judged_wrong).unwrap_or_else(|| blank(calls.len()));
            failed.error = Some(miss.to_string());
            calls.push(failed);
            preflight.findings.extend(
                miss.breaks
                    .map(|invariant| format!("{invariant}: `{}` gave a wrong reply: {}", routine.name, miss.details)),
            );
        }
        for (step, call) in calls.iter_mut().enumerate() {
            call.elapsed_ms = caller.step_lengths.get(step).copied().unwrap_or(end - start) as f64 / 1e6;
            let sent =
                routine.steps.get(step).and_then(|step| step.request.take_sent()).map(|sent| secrets.hide(&sent));
            call.request = sent.as_deref().map(|sent| humanize::cut(sent, REQUEST_EXCERPT));
            call.full.get_or_insert_default().request = sent;
        }
        preflight.calls.extend(calls);
        outcome
    }
}

fn remark(routine: &Routine, step: usize, reply: &AnyConnection) -> Option<String> {
    if routine.is_read && routine.steps[step].judge.is_unexpected_nil(reply) {
        let nil = "The reply is nil, so this call found nothing. Seed the key, or set `expect.present = false` if a miss is meant.";
        return Some(nil.into());
    }
    let limit = humanize::bytes(UNREAD_BYTES as f64);
    (reply.bytes().len() == UNREAD_BYTES).then(|| format!("Only the first {limit} of the body can be shown."))
}
