//! Faults, and what they did, as sentences name them.

use super::answer::{FaultAnswer, FaultEffect, OperationImpact, Reliance};
use crate::analysis::highest;
use crate::commands::shared::long_trial::record::rough_length;
use crate::humanize::{latency, length, list};
use crate::record::{Fault, FaultRecord, FaultTerms};

/// An operation that took this share of a call's wait has waited for it to its end.
const WAITED_FOR_IT: f64 = 0.75;
/// A wait of this many times the timeout was not under that timeout.
const LONGER_WAIT: f64 = 1.5;

/// As in `rates stalls for 5 s`.
pub fn title(service: &str, fault: Fault, terms: &FaultTerms) -> String {
    let what = match fault {
        Fault::Slow => format!("is {} s slower", terms.delay_ms / 1e3),
        Fault::Stall => "stalls".into(),
        Fault::Drop => "drops connections".into(),
        Fault::Restart => "is killed and down".into(),
        Fault::Errors => "answers 503".into(),
    };
    format!("{service} {what} for {}", length(terms.fault_ms / 1e3))
}

/// The spread first, then the other operations that were hit, and then what is left open.
pub fn operations(all: &[OperationImpact], fault: &FaultRecord) -> Vec<String> {
    let (service, mut sentences) = (&fault.service, Vec::new());
    let those = |is_meant: &dyn Fn(&OperationImpact) -> bool| -> Vec<&OperationImpact> {
        all.iter().filter(|operation| is_meant(operation)).collect()
    };
    let spread = those(&OperationImpact::shows_spread);
    for (effect, alike) in by_effect(&spread) {
        let (verb, pronoun) = if alike.len() == 1 { ("does", "it") } else { ("do", "they") };
        sentences.push(format!("{} {verb} not use {service}, yet {pronoun} {}.", names(&alike), what(effect, &alike)));
    }
    if let Some(threads) = fault.threads.filter(|threads| !spread.is_empty() && threads.waiting > 0) {
        sentences.push(match (threads.waiting, threads.all) {
            (1, 1) => format!("The server's only thread was waiting for {service}."),
            (waiting, all) if waiting == all => format!("All {all} threads were waiting for {service}."),
            (1, all) => format!("One of the server's {all} threads was waiting for {service}."),
            (waiting, all) => format!("Of the server's {all} threads, {waiting} were waiting for {service}."),
        });
    }

    let hit = those(&|operation| operation.effect.is_hit() && !operation.shows_spread());
    let unaffected = those(&|operation| operation.effect == FaultEffect::Unaffected);
    let groups = by_effect(&hit);
    let others_are_unaffected = !unaffected.is_empty() && unaffected.len() + hit.len() == all.len();
    match &groups[..] {
        [] if others_are_unaffected => sentences.push("No operation was affected.".into()),
        [] => {}
        [(effect, alike)] if others_are_unaffected => {
            let (verb, pronoun) = if alike.len() == 1 { ("was", "it") } else { ("were", "they") };
            sentences.push(format!("Only {} {verb} affected: {pronoun} {}.", names(alike), what(*effect, alike)));
        }
        _ => {
            let clauses = groups.iter().map(|(effect, alike)| format!("{} {}", names(alike), what(*effect, alike)));
            let opening = if spread.is_empty() { "Under the fault," } else { "Meanwhile" };
            sentences.push(format!("{opening} {}.", clauses.collect::<Vec<_>>().join("; ")));
            if others_are_unaffected {
                sentences.push("No other operation was affected.".into());
            }
        }
    }

    let may_call = those(&|operation| operation.effect.is_hit() && operation.calls_service == Reliance::Unknown);
    if !may_call.is_empty() {
        let names = names(&may_call);
        sentences.push(format!("Kneepoint saw no call to {service} from {names}, but cannot rule one out."));
    }
    let unknown = those(&|operation| operation.effect == FaultEffect::Unknown);
    if !unknown.is_empty() {
        sentences.push(format!("Kneepoint cannot tell whether the fault hit {}.", names(&unknown)));
    }
    sentences
}

fn names(operations: &[&OperationImpact]) -> String {
    list(operations.iter().map(|operation| &operation.name))
}

fn by_effect<'a>(operations: &[&'a OperationImpact]) -> Vec<(FaultEffect, Vec<&'a OperationImpact>)> {
    let mut groups = Vec::new();
    for effect in
        [FaultEffect::Hung, FaultEffect::Failed, FaultEffect::FailedAtOnce, FaultEffect::Retried, FaultEffect::Slowed]
    {
        let alike: Vec<_> = operations.iter().copied().filter(|operation| operation.effect == effect).collect();
        if !alike.is_empty() {
            groups.push((effect, alike));
        }
    }
    groups
}

fn what(effect: FaultEffect, alike: &[&OperationImpact]) -> String {
    let most = |figure: fn(&OperationImpact) -> Option<f64>| {
        latency(highest(alike.iter().filter_map(|operation| figure(operation))).unwrap_or_default())
    };
    match effect {
        FaultEffect::Slowed => format!("slowed to {}", most(|operation| operation.worst_ms)),
        FaultEffect::Failed => format!("failed after {}", most(|operation| operation.failed_after_ms)),
        FaultEffect::FailedAtOnce => "failed at once".into(),
        FaultEffect::Retried => "succeeded only on a retry".into(),
        _ => "hung".into(),
    }
}

/// The timeout that the server turned out to have, or that it had none.
pub fn timeout(answer: &FaultAnswer, fault: &FaultRecord) -> Option<String> {
    let (calls, logins) = (fault.calls, fault.logins);
    // In a protocol that is not read, a message that needs no reply looks like a call that began long before.
    let longest_ms = calls.longest_ms.max(logins.longest_ms).min(fault.ended_ms? - fault.began_ms);
    let longest = rough_length(longest_ms / 1e3);
    if let Some(seconds) = answer.timeout_seconds {
        let what = if calls.given_up > 0 { "a call" } else { "connecting" };
        let timeout = if seconds < 1.0 { length((seconds * 100.0).round() / 100.0) } else { rough_length(seconds) };
        let others = if longest_ms > LONGER_WAIT * seconds * 1e3 {
            format!(", but once waited for {longest}")
        } else {
            String::new()
        };
        return Some(format!("The server gave up on {what} after {timeout}{others}."));
    }
    if fault.fault != Fault::Stall || longest_ms < 100.0 {
        return None;
    }
    // A server may answer without closing the connection on which its call is still open.
    let has_waited = |operation: &OperationImpact| {
        operation.effect == FaultEffect::Hung || operation.worst_ms > Some(WAITED_FOR_IT * longest_ms)
    };
    Some(if answer.operations.iter().any(has_waited) {
        format!("The server set no timeout within {longest}.")
    } else {
        format!("The server kept a call open for {longest}.")
    })
}
