//! The causes that show in an operation's time: a pool, a lock, one slow call, or the server's own code.

use super::answer::{OperationDiagnosis, PartKind, TimePart};
use super::split::{Observed, ms_of, total_ms};
use crate::analysis::Profile;
use crate::analysis::calls::causes::{CauseKind, SlownessCause};
use crate::analysis::calls::statements::{calls_within_transactions, typical_request};
use crate::analysis::calls::words::short;
use crate::humanize::{counted, cut, latency, percent};
use crate::record::CountedOperation;

/// Shares of an operation's time, its waits for a worker or a connection aside.
const MOST: f64 = 0.5;
const A_LOCK_MATTERS: f64 = 0.15;
/// A connection that is idle for this share of the time that it is held could be given back sooner.
const MUCH_IDLE: f64 = 0.3;

fn cause(kind: CauseKind, operation: &OperationDiagnosis, part: &TimePart, sentence: String) -> SlownessCause {
    let (service, statement) = (part.service.clone(), part.statement.clone());
    SlownessCause { kind, operation: operation.name.clone(), service, statement, sentence, ms_per_operation: part.ms }
}

fn largest(parts: &[TimePart], kind: PartKind) -> Option<&TimePart> {
    parts.iter().filter(|part| part.kind == kind).max_by(|a, b| a.ms.total_cmp(&b.ms))
}

/// The time in which something is done for it, or it holds up a transaction.
fn served_ms(parts: &[TimePart]) -> f64 {
    total_ms(parts) - ms_of(parts, PartKind::Queue) - ms_of(parts, PartKind::PoolWait)
}

/// What an operation's transactions on a service wait for, as the end of a sentence.
fn waited_for(service: &str, counted: &CountedOperation, least_ms: f64) -> Option<String> {
    let call = *calls_within_transactions(service, typical_request(counted)?).first()?;
    (call.ms >= least_ms)
        .then(|| format!("the server waited for `{}` from {}", short(&call.statement.text), call.statement.service))
}

pub fn pool(
    observed: &Observed<'_>,
    operation: &OperationDiagnosis,
    counted_operation: &CountedOperation,
) -> Option<SlownessCause> {
    let (pool, wait) = (observed.full_pool()?, largest(&operation.time, PartKind::PoolWait)?);
    let [held_ms, idle_ms] =
        [pool.totals.taken_ms, pool.totals.idle_in_transaction_ms].map(|ms| ms / pool.totals.holds.max(1) as f64);
    let which = if pool.size == 1 {
        "its one connection was".into()
    } else {
        format!("all {} were", counted(pool.size as u64, "connection"))
    };
    let mut sentence = format!(
        "The pool to {} ran out: {which} taken {} of the time, for {} at a time.",
        pool.service,
        percent(pool.full_share),
        latency(held_ms)
    );
    let on_the_service = operation.time.iter().filter(|part| part.service.as_deref() == Some(pool.service));
    let longest = on_the_service.filter(|part| part.kind == PartKind::Statement).max_by(|a, b| a.ms.total_cmp(&b.ms));
    let mut statement = None;
    if idle_ms >= MUCH_IDLE * held_ms {
        let reason =
            waited_for(pool.service, counted_operation, idle_ms / 2.0).map(|what| format!(", mostly while {what}"));
        sentence += &format!(
            " For {} of that a connection was idle in a transaction{}. End the transaction sooner, or make the pool larger.",
            latency(idle_ms),
            reason.unwrap_or_default()
        );
    } else {
        statement = longest.and_then(|part| part.statement.clone());
        let remedy = statement.as_ref().map(|text| format!(", or `{}` faster", short(text)));
        sentence += &format!(" Make the pool larger{}.", remedy.unwrap_or_default());
    }
    Some(SlownessCause { statement, ..cause(CauseKind::Pool, operation, wait, sentence) })
}

pub fn lock(
    observed: &Observed<'_>,
    operation: &OperationDiagnosis,
    counted_operation: &CountedOperation,
) -> Option<SlownessCause> {
    let wait = largest(&operation.time, PartKind::LockWait)
        .filter(|wait| wait.ms >= A_LOCK_MATTERS * served_ms(&operation.time))?;
    let (service, statement) = (wait.service.as_ref()?, wait.statement.as_ref()?);
    let seen =
        observed.calls.locks.iter().find(|lock| (&lock.waiting.service, &lock.waiting.text) == (service, statement))?;
    let holder = match &seen.holding {
        Some(holding) if holding == statement => "a transaction that last ran the same statement".into(),
        Some(holding) => format!("a transaction that last ran `{}`", short(holding)),
        None => "another transaction".to_owned(),
    };
    let meanwhile = waited_for(service, counted_operation, wait.ms / (4.0 * seen.sessions.max(1.0)));
    let sentence = format!(
        "In {}, `{}` waits {} for a lock in {service}, which {holder} holds.{} Take the lock later or commit sooner, or spread \
         the writes over more rows.",
        operation.name,
        short(statement),
        latency(wait.ms),
        meanwhile.map(|what| format!(" With its transaction open, {what}.")).unwrap_or_default(),
    );
    Some(cause(CauseKind::Lock, operation, wait, sentence))
}

/// `parts` are those under load, or with no load those of the operation alone.
pub fn slow_call(
    observed: Option<&Observed<'_>>,
    operation: &OperationDiagnosis,
    parts: &[TimePart],
) -> Option<SlownessCause> {
    let slowest = largest(parts, PartKind::Statement).filter(|part| part.ms > MOST * served_ms(parts))?;
    // A server with no CPU left is late in reading every reply.
    if observed.is_some_and(|observed| observed.is_out_of_cpu(None)) {
        return None;
    }
    let service = slowest.service.as_deref()?;
    let is_out_of_cpu = observed.is_some_and(|observed| observed.is_out_of_cpu(Some(service)));
    let sentence = format!(
        "{} spends {} of its {} on `{}`{}. Make that call cheaper, cache its result, or make it outside the request.",
        operation.name,
        latency(slowest.ms),
        latency(served_ms(parts)),
        short(slowest.statement.as_ref()?),
        if is_out_of_cpu { format!(", and {service} ran out of CPU") } else { format!(" from {service}") },
    );
    Some(cause(CauseKind::SlowCall, operation, slowest, sentence))
}

pub fn cpu(
    observed: &Observed<'_>,
    operation: &OperationDiagnosis,
    profile: Option<&Profile>,
) -> Option<SlownessCause> {
    let own = largest(&operation.time, PartKind::OwnCode)?;
    if !observed.is_out_of_cpu(None) && own.ms <= MOST * served_ms(&operation.time) {
        return None;
    }
    let lead = if observed.is_out_of_cpu(None) {
        "The server ran out of CPU: its own code takes"
    } else {
        "The server's own code takes"
    };
    let remedy = match profile.and_then(hottest) {
        Some(function) => format!("The largest part of it is in {function}. Make that cheaper"),
        None => "Make that code cheaper".into(),
    };
    let sentence = format!(
        "{lead} {} of CPU time for each {}. {remedy}, or run more workers on more cores.",
        latency(own.ms),
        operation.name
    );
    Some(cause(CauseKind::Cpu, operation, own, sentence))
}

/// The function with the most time of its own, and its share.
pub fn hottest(profile: &Profile) -> Option<String> {
    let (all, top) = (profile.us_per_op.filter(|&us| us > 0.0)?, profile.functions.first()?);
    Some(format!("{} ({})", cut(&top.name, 80), percent(top.self_us_per_op / all)))
}
