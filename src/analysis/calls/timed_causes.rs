//! The causes that show in an operation's time: a pool, a lock, one slow call, or the server's own code.

use super::observed::{ObservedTrial, share};
use super::parts::{OperationDiagnosis, PartKind, TimePart, ms_of, total_ms};
use super::pools::{full_pool, held_ms, idle_ms};
use super::split::{reopened, served_ms};
use super::statements::{calls_within_transactions, typical, typical_request};
use super::words::short;
use crate::analysis::{CauseKind, Profile, SlownessCause, ratio};
use crate::humanize::{counted, cut, latency, percent};
use crate::record::calls::StatementTotals;
use crate::record::{CountedOperation, CountedRequest, LockWait};

/// Shares of an operation's time, its waits for a worker or a connection aside.
const MOST: f64 = 0.5;
const A_LOCK_MATTERS: f64 = 0.15;
/// A share of the whole latency.
const SMALL_BESIDE_A_QUEUE: f64 = 0.2;
/// With fewer sessions waiting on average, a lock holds nothing back, and a few samples decide its figure.
pub const FEWEST_WAITING: f64 = 0.25;
/// A connection that is idle for this share of the time that it is held could be given back sooner.
const MUCH_IDLE: f64 = 0.3;
/// Connections opened for an operation.
pub const OFTEN_REOPENED: f64 = 0.5;
/// With a smaller share of the CPU time, a function is not worth naming.
const A_HOT_FUNCTION: f64 = 0.1;

fn cause(kind: CauseKind, operation: &OperationDiagnosis, part: &TimePart, sentence: String) -> SlownessCause {
    let (service, statement) = (part.service.clone(), part.statement.clone());
    SlownessCause { kind, operation: operation.name.clone(), service, statement, sentence, ms_per_operation: part.ms }
}

fn largest(parts: &[TimePart], kind: PartKind) -> Option<&TimePart> {
    parts.iter().filter(|part| part.kind == kind).max_by(|a, b| a.ms.total_cmp(&b.ms))
}

/// The longest call to another service while a transaction is open, if it began after `from_ms` and took `least_ms`.
fn waited_for(service: &str, request: &CountedRequest, from_ms: f64, least_ms: f64) -> Option<String> {
    let call = calls_within_transactions(service, request).into_iter().find(|call| call.start_ms >= from_ms)?;
    (call.ms >= least_ms).then(|| format!("`{}` from {}", short(&call.statement.text), call.statement.service))
}

/// Every operation waits for a full pool. The cause is of the one that holds its connections the most.
pub fn pool(observed: &ObservedTrial<'_>, operations: &[OperationDiagnosis]) -> Option<SlownessCause> {
    let pool = full_pool(observed)?;
    let (service, totals) = (pool.service, pool.totals);
    let holding = |of: &CountedOperation| share(observed.trial, &of.name) * typical(of, |own| held_ms(own, service));
    let loaded = operations.iter().zip(&observed.counts.operations).filter(|(own, _)| !own.time.is_empty());
    let (operation, counted_operation) = loaded.max_by(|a, b| holding(a.1).total_cmp(&holding(b.1)))?;
    let own_part = |total_ms: f64, figure: fn(&CountedRequest, &str) -> f64| {
        let of_request = |request: &CountedRequest| figure(request, service);
        let weight = ratio(typical(counted_operation, of_request), observed.typical_over_the_mix(of_request));
        observed.per_operation(total_ms) * weight.unwrap_or(1.0)
    };
    let held = own_part(totals.taken_ms, held_ms);
    let idle = own_part(totals.idle_in_transaction_ms, idle_ms).min(held);
    let which = match pool.size {
        1 => "its one connection was".into(),
        size => format!("its {} were", counted(size as u64, "connection")),
    };
    let mut sentence = format!(
        "The pool to {service} ran out: {which} taken {} of the time, and {} holds one for {}.",
        percent(pool.utilisation),
        operation.name,
        latency(held)
    );
    // Each thread may have a connection of its own, and a process has a thread or two beside those.
    let processes = &observed.trial.resources.server.processes;
    let threads: usize = processes.iter().map(|process| process.threads as usize).sum();
    let larger = if threads > pool.size && threads <= pool.size + 2 * processes.len() {
        "make the pool larger (with more threads, if each has its own connection)"
    } else {
        "make the pool larger"
    };
    let mut statement = None;
    if idle >= MUCH_IDLE * held {
        let what = waited_for(service, typical_request(counted_operation)?, 0.0, idle / 2.0);
        sentence += &format!(
            " For {} of that it is idle in a transaction{}. End the transaction sooner, or {larger}.",
            latency(idle),
            what.map(|what| format!(", mostly while the server waits for {what}")).unwrap_or_default()
        );
    } else {
        let is_its_call =
            |part: &&TimePart| part.kind == PartKind::Statement && part.service.as_deref() == Some(service);
        let longest = operation.time.iter().filter(is_its_call).max_by(|a, b| a.ms.total_cmp(&b.ms));
        statement = longest.and_then(|part| part.statement.clone());
        let what = statement.as_ref().map_or("its calls".into(), |text| format!("`{}`", short(text)));
        sentence += &format!(" Make {what} faster, or {larger}.");
    }
    let wait = largest(&operation.time, PartKind::PoolWait)?;
    Some(SlownessCause { statement, ..cause(CauseKind::Pool, operation, wait, sentence) })
}

pub fn lock(observed: &ObservedTrial<'_>, operation: &OperationDiagnosis) -> Option<SlownessCause> {
    let wait = largest(&operation.time, PartKind::LockWait)
        .filter(|wait| wait.ms >= A_LOCK_MATTERS * served_ms(Some(observed), operation))?;
    let (service, statement) = (wait.service.as_ref()?, wait.statement.as_ref()?);
    let seen =
        observed.calls.locks.iter().find(|lock| (&lock.waiting.service, &lock.waiting.text) == (service, statement))?;
    if seen.sessions < FEWEST_WAITING {
        return None;
    }
    let sentence = format!(
        "In {}, `{}` waits {} for a lock in {service}.{} Take the lock later or commit sooner, or spread the writes over \
         more rows.",
        operation.name,
        short(statement),
        latency(wait.ms),
        who_holds(observed, seen, wait.ms)
    );
    Some(cause(CauseKind::Lock, operation, wait, sentence))
}

/// Sentences on what the holder of a lock does, each after a space.
pub fn who_holds(observed: &ObservedTrial<'_>, seen: &LockWait, wait_ms: f64) -> String {
    let (service, statement) = (&seen.waiting.service, &seen.waiting.text);
    let last_ran = match &seen.holding {
        Some(holding) if holding == statement => " The transaction that holds it last ran the same statement.".into(),
        Some(holding) => format!(" The transaction that holds it last ran `{}`.", short(holding)),
        None => String::new(),
    };
    // The holder may be another operation. What it waits for before that statement need not be under the lock.
    let held_from = seen.holding.as_ref().unwrap_or(statement);
    let all = observed.counts.operations.iter().filter(|own| share(observed.trial, &own.name) > 0.0);
    let meanwhile = all.filter_map(|own| Some((own, typical_request(own)?))).find_map(|(holder, request)| {
        let from = request.calls.iter().find(|call| call.statement.text == *held_from)?;
        let what = waited_for(service, request, from.start_ms, wait_ms / (4.0 * seen.sessions.max(1.0)))?;
        Some(format!(" After that statement and before it commits, {} waits for {what}.", holder.name))
    });
    last_ran + &meanwhile.unwrap_or_default()
}

/// Counting, with one request at a time, does not show these.
pub fn reopened_connections(observed: &ObservedTrial<'_>, operation: &OperationDiagnosis) -> Option<SlownessCause> {
    let connecting = largest(&operation.time, PartKind::Connecting)?;
    let service = connecting.service.as_deref()?;
    let opened = reopened(observed, service);
    let sentence = format!(
        "Under load, the server opens {opened:.1} new connections to {service} for each operation, which takes {}. Let its \
         pool keep more idle connections.",
        latency(connecting.ms)
    );
    (opened >= OFTEN_REOPENED).then(|| cause(CauseKind::NewConnections, operation, connecting, sentence))
}

pub fn slow_call(observed: Option<&ObservedTrial<'_>>, operation: &OperationDiagnosis) -> Option<SlownessCause> {
    let parts = if observed.is_some() { &operation.time } else { &operation.time_alone };
    let slowest = largest(parts, PartKind::Statement).filter(|part| part.ms > MOST * served_ms(observed, operation))?;
    let (service, statement) = (slowest.service.as_deref()?, slowest.statement.as_deref()?);
    // A server with no CPU left is late in reading every reply.
    let is_slow_alone = operation
        .time_alone
        .iter()
        .any(|alone| alone.statement == slowest.statement && alone.ms > MOST * total_ms(&operation.time_alone));
    let is_small = slowest.ms < SMALL_BESIDE_A_QUEUE * total_ms(parts);
    let is_from_lack_of_cpu =
        |observed: &ObservedTrial<'_>| observed.is_out_of_cpu(None) || (observed.is_short_of_cpu() && is_small);
    if !is_slow_alone && observed.is_some_and(is_from_lack_of_cpu) {
        return None;
    }
    let (what, remedy) = if [StatementTotals::OTHER, StatementTotals::UNREAD].contains(&statement) {
        (format!("calls to {service}"), "Make fewer or cheaper calls")
    } else if statement.eq_ignore_ascii_case("COMMIT") {
        (format!("`{statement}` in {service}"), "A commit waits for the disk, so commit less often or use a faster one")
    } else {
        let remedy = "Make that call cheaper, cache its result, or make it outside the request";
        (format!("`{}` from {service}", short(statement)), remedy)
    };
    let is_out_of_cpu = observed.is_some_and(|observed| observed.is_out_of_cpu(Some(service)));
    let sentence = format!(
        "{} spends {} of its {} on {what}{}. {remedy}.",
        operation.name,
        latency(slowest.ms),
        latency(total_ms(parts)),
        if is_out_of_cpu { ", which ran out of CPU" } else { "" },
    );
    Some(cause(CauseKind::SlowCall, operation, slowest, sentence))
}

/// CPU time is measured for the whole mix. The cause is of the operation that seems to take the most of it.
pub fn cpu(
    observed: &ObservedTrial<'_>,
    operations: &[OperationDiagnosis],
    profile: Option<&Profile>,
) -> Option<SlownessCause> {
    let own_ms = |operation: &OperationDiagnosis| ms_of(&operation.time, PartKind::OwnCode);
    let cost = |operation: &OperationDiagnosis| share(observed.trial, &operation.name) * own_ms(operation);
    let computes = |operation: &&OperationDiagnosis| {
        let least_ms =
            (MOST * served_ms(Some(observed), operation)).max(SMALL_BESIDE_A_QUEUE * total_ms(&operation.time));
        observed.is_short_of_cpu() || own_ms(operation) > least_ms
    };
    let operation = operations.iter().filter(computes).max_by(|a, b| cost(a).total_cmp(&cost(b)))?;
    let mut own = largest(&operation.time, PartKind::OwnCode)?.clone();
    let figure = if observed.is_a_mix() {
        format!("{} of CPU time for an operation of the mix, on average", latency(observed.cpu_ms()?))
    } else {
        format!("{} of CPU time for each operation", latency(own.ms))
    };
    let lead = if observed.is_out_of_cpu(None) {
        own.ms += ms_of(&operation.time, PartKind::Queue);
        "The server ran out of CPU: its own code takes"
    } else if observed.is_short_of_cpu() {
        "The server had to wait for CPU: its own code takes"
    } else {
        "The server's own code takes"
    };
    let remedy = code_remedy(profile.and_then(hottest));
    let sentence = format!("{lead} {figure}. {remedy}, or run more workers on more cores.");
    Some(cause(CauseKind::Cpu, operation, &own, sentence))
}

/// The function with the most time of its own, and its share.
pub fn hottest(profile: &Profile) -> Option<(&str, f64)> {
    let (all, top) = (profile.us_per_op.filter(|&us| us > 0.0)?, profile.functions.first()?);
    Some((&top.name, top.self_us_per_op / all))
}

fn code_remedy(hottest: Option<(&str, f64)>) -> String {
    match hottest {
        Some((name, share)) if share >= A_HOT_FUNCTION => {
            format!("The largest part of it is in {} ({}). Make that cheaper", cut(name, 80), percent(share))
        }
        Some(_) => "No one function takes much of it. Do less work for an operation".into(),
        None => "Make that code cheaper".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::code_remedy;

    #[test]
    fn a_function_is_named_only_if_it_takes_a_good_part_of_the_time() {
        assert_eq!(code_remedy(Some(("render", 0.6))), "The largest part of it is in render (60%). Make that cheaper");
        assert!(code_remedy(Some(("render", 0.05))).starts_with("No one function"));
    }
}
