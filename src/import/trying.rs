//! Makes a draft's calls on fresh servers, mends what it can, and comments out the rest.

use super::distinct::make_distinct;
use super::document::parse_json;
use super::draft::{Draft, DraftOperation, DraftStep, InputKind, Seed};
use super::json::id_path;
use super::secrets::{PASSWORD, Redactor, escaped};
use super::writer::PlanDestination;
use crate::humanize::{counted, cut, list};
use crate::plan::target::MAX_OPERATIONS;
use crate::record::{CheckedCall, Preflight};
use crate::{Error, Result};
use indexmap::IndexSet;
use serde_json::json;
use std::cell::RefCell;

const MOST_ROUNDS: usize = 12;
/// Of a log's paths.
const MOST_TRIED: usize = 1_024;

/// Starts the server of a plan, given as text, and makes each of its calls once.
pub(crate) struct Checker<'a> {
    pub to: &'a PlanDestination,
    pub check: &'a dyn Fn(&str) -> Result<Preflight>,
    /// The label of each write that has been sent, whatever became of it.
    pub sent_writes: RefCell<IndexSet<String>>,
}

/// The call at which an operation failed.
struct FailedCall {
    /// Its position among the enabled steps.
    step: usize,
    call: CheckedCall,
    worked_once: bool,
}

impl FailedCall {
    fn reason(&self) -> String {
        let (error, reply) = (self.call.error.as_deref().unwrap_or_default(), &self.call.reply);
        let is_quoted = error.contains(reply.chars().take(20).collect::<String>().trim());
        let whole = if is_quoted { error.into() } else { format!("{error}; the reply was {reply}") };
        let lead = if self.worked_once { "it worked once, and then gave" } else { "it gave" };
        format!(
            "{lead} {}",
            cut(&Redactor::default().hidden(&whole.split_whitespace().collect::<Vec<_>>().join(" ")), 300)
        )
    }
}

impl Checker<'_> {
    /// Gives the variables whose absence keeps it from trying anything.
    pub fn try_out(&self, draft: &mut Draft) -> Result<Vec<String>> {
        let unset: Vec<String> =
            draft.variables().into_iter().filter(|name| std::env::var_os(name).is_none()).collect();
        let mut rest = draft.clone();
        for step in rest.steps_mut() {
            let needed: Vec<String> = step.uses("env.").into_iter().filter(|name| unset.contains(name)).collect();
            if !needed.is_empty() {
                step.disabled.get_or_insert(format!("it needs {} in the environment", list(needed)));
            }
        }
        rest.disable_dependents();
        // A visit without its login is another visit.
        let is_spoilt = rest.operation_count() == 0 || draft.kind == InputKind::Har;
        if !unset.is_empty() && (is_spoilt || rest.variables().iter().any(|name| unset.contains(name))) {
            return Ok(unset);
        }
        *draft = rest;
        self.until_settled(draft, Self::try_seeds)?;
        // A server that keeps its data may refuse to create the same thing after its next start.
        if draft.seeds.iter().any(|seed| seed.step.disabled.is_none() && seed.step.writes()) {
            self.until_settled(draft, Self::try_seeds)?;
        }
        self.try_paths(draft)?;
        self.until_settled(draft, Self::try_operations).map(|()| Vec::new())
    }

    /// `round` says whether it changed the draft.
    fn until_settled(&self, draft: &mut Draft, round: impl Fn(&Self, &mut Draft) -> Result<bool>) -> Result<()> {
        for _ in 0..MOST_ROUNDS {
            if !round(self, draft)? {
                return Ok(());
            }
        }
        Err(Error::Failed(format!("calls still failed after {MOST_ROUNDS} rounds of commenting out")))
    }

    /// A failed seed step would end the check, so each is tried as a flow after the steps that it needs.
    fn try_seeds(&self, draft: &mut Draft) -> Result<bool> {
        draft.disable_dependents();
        let enabled: Vec<usize> =
            (0..draft.seeds.len()).filter(|&at| draft.seeds[at].step.disabled.is_none()).collect();
        let flows: Vec<DraftOperation> = enabled.iter().map(|&at| flow_of(&draft.seeds[..=at])).collect();
        let (failures, mut changed) =
            (self.failures(&Draft { seeds: Vec::new(), ..draft.clone() }, &flows, false)?, false);
        for ((at, flow), failure) in enabled.into_iter().zip(&flows).zip(failures) {
            let Some(failure) = failure.filter(|failure| failure.step + 1 == flow.steps.len()) else { continue };
            let seed = &mut draft.seeds[at];
            if !learn_id(seed, &failure.call) && (logs_in(&seed.step) || make_distinct(&mut seed.step).is_empty()) {
                seed.step.disabled = Some(failure.reason());
            }
            changed = true;
        }
        Ok(changed)
    }

    /// A fresh server may lack what a logged path names.
    fn try_paths(&self, draft: &mut Draft) -> Result<()> {
        let share = MOST_TRIED / draft.operations.len();
        let tried: Vec<Vec<String>> = (draft.operations.iter())
            .map(|operation| operation.paths.iter().cloned().collect::<IndexSet<_>>().into_iter().take(share).collect())
            .collect();
        let call = |path: &String| DraftStep::new(String::new(), json!({ "path": escaped(path) }));
        let calls: Vec<DraftOperation> = tried.iter().flatten().map(|path| DraftOperation::of(call(path))).collect();
        let mut failures = self.failures(draft, &calls, false)?.into_iter();
        for (at, tried) in tried.iter().enumerate() {
            let (good, bad): (Vec<_>, Vec<_>) =
                tried.iter().zip(failures.by_ref().take(tried.len())).partition(|(_, failure)| failure.is_none());
            let Some((example, Some(failure))) = bad.first() else { continue };
            let operation = &mut draft.operations[at];
            operation.paths.retain(|path| good.iter().any(|(good, _)| *good == path));
            let label = operation.steps[0].label.clone();
            match good.first() {
                Some((path, _)) => {
                    operation.steps[0].keys = call(path).keys;
                    let what = format!("{} of {label} and those not tried", counted(bad.len() as u64, "path"));
                    draft.leave_out(&what, &format!("at {}, {}", cut(example, 60), failure.reason()));
                }
                None => operation.steps[0].disabled = Some(failure.reason()),
            }
        }
        Ok(())
    }

    fn try_operations(&self, draft: &mut Draft) -> Result<bool> {
        let enabled = draft.operations.iter().filter(|operation| operation.is_enabled());
        let failures = self.failures(draft, &enabled.cloned().collect::<Vec<_>>(), true)?;
        let (changed, is_a_visit) = (failures.iter().any(Option::is_some), draft.kind == InputKind::Har);
        let mut lacks_login = false;
        for (operation, failure) in draft.operations.iter_mut().filter(|operation| operation.is_enabled()).zip(failures)
        {
            let Some(failure) = failure else { continue };
            let Some(step) = operation.steps.iter_mut().filter(|step| step.disabled.is_none()).nth(failure.step) else {
                continue;
            };
            let passwords: Vec<String> =
                step.uses("env.").into_iter().filter(|name| name.starts_with(PASSWORD)).collect();
            if is_a_visit && !passwords.is_empty() {
                let remedy = format!("see that {} is right, and that a fresh server has that user", list(passwords));
                return Err(Error::Failed(format!(
                    "the login at {} failed, so {remedy}: {}",
                    step.label,
                    failure.reason()
                )));
            }
            lacks_login |= matches!(failure.call.status, Some(302 | 303 | 401 | 403 | 419));
            let mut distinct = step.clone();
            if (failure.worked_once || failure.call.status == Some(409)) && !make_distinct(&mut distinct).is_empty() {
                *step = distinct;
            } else {
                step.disabled = Some(failure.reason());
            }
        }
        draft.disable_dependents();
        if lacks_login {
            draft.advise_on_login();
        }
        Ok(changed)
    }

    /// What became of each operation. Load repeats a write, so with `repeats` each is made twice.
    fn failures(&self, draft: &Draft, operations: &[DraftOperation], repeats: bool) -> Result<Vec<Option<FailedCall>>> {
        let mut failures = Vec::new();
        for chunk in operations.chunks(MAX_OPERATIONS / if repeats { 2 } else { 1 }) {
            let mut probe = Draft { operations: Vec::new(), left_out: Default::default(), ..draft.clone() };
            probe.connection.insert("timeout".into(), "10s".into());
            for (at, operation) in chunk.iter().enumerate() {
                let tries = if repeats && operation.enabled_steps().any(DraftStep::writes) { 2 } else { 1 };
                let copy =
                    |number| DraftOperation { name: format!("{at}-{number}"), paths: Vec::new(), ..operation.clone() };
                probe.operations.extend((0..tries).map(copy));
            }
            let calls = (self.check)(&probe.text(self.to))?.calls;
            self.note_writes(&probe, &calls);
            if let Some(death) = calls.iter().find(|call| call.role == "verify").and_then(|call| call.error.as_ref()) {
                let last = calls
                    .iter()
                    .rfind(|call| call.status.is_some())
                    .and_then(|call| call.request.as_ref()?.lines().next());
                return Err(Error::Failed(last.map_or(death.clone(), |last| format!("after `{last}`, {death}"))));
            }
            let failure = |at: usize, number: usize| {
                let own = calls.iter().filter(|call| call.name.split(':').next() == Some(&format!("{at}-{number}")));
                let (step, call) = own.enumerate().find(|(_, call)| call.error.is_some())?;
                Some(FailedCall { step, call: call.clone(), worked_once: number > 0 })
            };
            failures.extend((0..chunk.len()).map(|at| failure(at, 0).or_else(|| failure(at, 1))));
        }
        Ok(failures)
    }

    fn note_writes(&self, probe: &Draft, calls: &[CheckedCall]) {
        let mut sent: Vec<&DraftStep> =
            probe.seeds.iter().map(|seed| &seed.step).filter(|step| step.disabled.is_none()).collect();
        for operation in &probe.operations {
            let own = calls.iter().filter(|call| call.name.split(':').next() == Some(&operation.name));
            sent.extend(
                own.zip(operation.enabled_steps()).filter(|(call, _)| call.request.is_some()).map(|(_, step)| step),
            );
        }
        self.sent_writes.borrow_mut().extend(sent.iter().filter(|step| step.writes()).map(|step| step.label.clone()));
    }
}

/// Another name would be another user, and not a new one.
fn logs_in(step: &DraftStep) -> bool {
    let label = step.label.to_lowercase().replace(['-', '_'], "");
    ["login", "signin", "token", "authenticate"].iter().any(|word| label.contains(word))
}

/// The last seed step after those that it needs.
fn flow_of(seeds: &[Seed]) -> DraftOperation {
    let mut steps: Vec<DraftStep> = Vec::new();
    for seed in seeds.iter().rev() {
        let gives = seed.gives();
        let needs_it =
            |step: &DraftStep| step.uses("captured.").iter().chain(&step.own_ids).any(|name| gives.contains(name));
        if steps.is_empty() || steps.iter().any(needs_it) {
            steps.insert(0, seed.step.clone());
        }
    }
    DraftOperation { steps, weight: 1, ..DraftOperation::default() }
}

/// Takes the id from where the real reply has it. Says whether that is another place.
fn learn_id(seed: &mut Seed, call: &CheckedCall) -> bool {
    let (Some(full), Some(..300), Some(id)) = (&call.full, call.status, &seed.id) else { return false };
    let in_body = parse_json(&full.reply).ok().and_then(|reply| id_path(&reply, &id.parameter, id.created.as_deref()));
    let is_located = full.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("location"));
    let select = in_body.map(Into::into).or(is_located.then(|| json!({ "header": "Location", "regex": "([^/]+)/?$" })));
    let Some(select) = select.filter(|select| seed.step.keys["capture"][&id.capture] != *select) else {
        return false;
    };
    seed.step.keys["capture"][&id.capture] = select;
    true
}
