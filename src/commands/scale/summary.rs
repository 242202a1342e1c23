//! The answer in sentences.

use super::answer::{CostAtSize, CostCurve, DelayCost, GrowthClass, LimitAtDelay, OperationScaling, ScalingAnswer};
use super::blind_spots::stuck_tables;
use super::sizes::Dimension;
use super::source::{has_grown, is_worth_a_profile};
use crate::analysis::calls::words::short;
use crate::analysis::capacity::assessment::gist;
use crate::analysis::explain::phrases::per_second;
use crate::analysis::{BottleneckKind, Bracket, LimitedBy, Profile};
use crate::humanize::{counted, cut, grouped, latency, list, percent};
use crate::record::{DataGrowth, Status};

/// More operations than these are only counted in the opening sentence.
const MOST_DESCRIBED: usize = 3;
const MOST_NAMED: usize = 6;
/// A flat operation with a lower exponent gets faster.
const FALLING: f64 = -0.1;
/// Two limits within this factor are about the same.
const SAME_LIMIT: f64 = 1.1;

pub fn of_all(answer: &ScalingAnswer, data: Option<&DataGrowth>, status: Status, has_enough_rounds: bool) -> String {
    let measured: Vec<&OperationScaling> = answer.operations.iter().filter(|own| !own.costs.is_empty()).collect();
    let (plain, notable): (Vec<&OperationScaling>, Vec<&OperationScaling>) =
        measured.iter().partition(|own| is_plain(own));
    let mut sentences: Vec<String> = answer.not_measured.iter().map(|why| format!("{}.", first_line(why))).collect();
    // With a delay nearly everything grows, and in the same way.
    let broken = notable.iter().filter(|own| own.bracket.upper.is_some()).count();
    let most = if answer.over.delayed_service().is_some() { broken.clamp(1, MOST_DESCRIBED) } else { MOST_DESCRIBED };
    let (described, rest) = notable.split_at(most.min(notable.len()));
    sentences.extend(described.iter().map(|own| own.sentence.clone()));
    sentences.extend(in_brief(rest));
    if let Some(largest) = plain.first().and_then(|own| own.costs.last()) {
        let verb = if plain.len() == 1 { "stays" } else { "stay" };
        sentences.push(format!("{} {verb} flat up to {}.", names(&plain), answer.over.at(largest.size)));
    }
    sentences.extend(of_limits(answer));
    sentences.extend(data.and_then(left_alone));
    let is_cut_short = |own: &OperationScaling| own.bracket.limited_by == Some(LimitedBy::NotMeasured);
    let is_unsure = |own: &OperationScaling| {
        let is_unshaped =
            own.curve.growth == GrowthClass::Inconclusive && own.curve.jump.is_none() && !own.uses_ungrown_data();
        is_cut_short(own) || (is_unshaped && own.costs.iter().all(|cost| cost.samples > 0))
    };
    let lacks_limits = answer.over.delayed_service().is_some() && answer.limits.len() < 2;
    if status != Status::Complete {
        sentences.push("The run did not reach its end.".into());
    } else if answer.not_measured.is_none() && answer.operations.iter().any(is_unsure) {
        let rounds = counted(answer.rounds as u64, "round");
        let or_sizes = if answer.rounds > 2 { ", or add a larger size" } else { "" };
        sentences.push(if !has_enough_rounds {
            format!("There was time for {rounds}. To learn more, raise --budget{or_sizes}.")
        } else if answer.operations.iter().any(is_cut_short) {
            "To learn more, raise --budget.".into()
        } else {
            "To learn more, add a larger size, or lengthen the trials with --duration-secs.".into()
        });
    } else if lacks_limits {
        sentences.push("How the limit falls was not measured.".into());
    }
    sentences.join(" ")
}

/// One sentence for the operations that miss their objectives, one for those that grow, and one for the others.
fn in_brief(operations: &[&OperationScaling]) -> Vec<String> {
    let (mut missing, mut growing, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for &operation in operations {
        let CostCurve { growth, rise, jump, .. } = operation.curve;
        if operation.bracket.upper.is_some() {
            missing.push(operation);
        } else if rise.is_some() || jump.is_some() || growth == GrowthClass::Linear {
            growing.push(operation);
        } else {
            others.push(operation);
        }
    }
    let groups = [
        (missing, "The objective is also missed by"),
        (growing, "The cost also grows for"),
        (others, "The table has the figures of"),
    ];
    groups.iter().filter(|(own, _)| !own.is_empty()).map(|(own, lead)| format!("{lead} {}.", names(own))).collect()
}

pub fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default().trim_end_matches(" Its last output:").trim_end_matches(['.', ':'])
}

/// It is flat, and there is no more to say of it.
pub fn is_plain(operation: &OperationScaling) -> bool {
    operation.curve.growth == GrowthClass::Flat
        && operation.bracket.upper.is_none()
        && operation.bracket.lower == operation.costs.last().map(|cost| cost.size)
        && !gets_faster(operation)
}

fn gets_faster(operation: &OperationScaling) -> bool {
    operation.curve.interval.is_some_and(|[_, high]| high < FALLING)
}

fn names(operations: &[&OperationScaling]) -> String {
    let mut names: Vec<String> = operations.iter().map(|own| own.name.clone()).collect();
    if names.len() > MOST_NAMED + 1 {
        let rest = names.split_off(MOST_NAMED).len();
        names.push(format!("{rest} more operations"));
    }
    list(names)
}

pub fn of_operation(operation: &OperationScaling, over: &Dimension, profile: Option<&Profile>) -> String {
    let name = &operation.name;
    let timed: Vec<&CostAtSize> = operation.costs.iter().filter(|cost| cost.samples > 0).collect();
    let missed = operation.costs.iter().find(|cost| cost.missed.is_some());
    let how = missed.and_then(|cost| cost.missed.as_deref()).map(gist).unwrap_or_default();
    let shape = shape(operation, over, &timed);
    let objective = match operation.bracket {
        Bracket { lower: Some(lower), upper: Some(upper), .. } => {
            format!("misses its objective {}, where {how}", over.between(lower, upper))
        }
        Bracket { upper: Some(upper), .. } => {
            format!("already misses its objective at {}, where {how}", over.at(upper))
        }
        Bracket { lower: Some(lower), .. } => format!("meets its objective up to {}", over.at(lower)),
        _ if timed.is_empty() => "was not measured".into(),
        _ => "may or may not meet its objective".into(),
    };
    let mut sentence = match shape {
        Some(shape) => format!("{name} {shape}, and {objective}."),
        None => format!("{name} {objective}."),
    };
    if let Some(last) =
        operation.costs.last().filter(|last| last.samples == 0 && Some(last.size) != operation.bracket.upper)
    {
        let what = match (&last.error, last.ms) {
            (None, Some(ms)) => format!("a request takes at least {}", latency(ms)),
            (error, _) => format!("it fails: {}", error.as_deref().unwrap_or("no reply")),
        };
        sentence += &format!(" At {} {what}.", over.at(last.size));
    }
    if !operation.ungrown_tables.is_empty() {
        sentence += &format!(" It reads {}, which did not grow.", list(&operation.ungrown_tables));
    }
    if !operation.ungrown_databases.is_empty() {
        sentence += &format!(" It calls {}, whose data did not grow.", list(&operation.ungrown_databases));
    }
    sentence + &source(operation, profile)
}

fn shape(operation: &OperationScaling, over: &Dimension, timed: &[&CostAtSize]) -> Option<String> {
    let [first, .., last] = timed else { return None };
    let (curve, subject) = (operation.curve, over.subject());
    if let Some(jump) = curve.jump {
        let ms = |size| timed.iter().find(|cost| cost.size == size).and_then(|cost| cost.ms).map(latency);
        return Some(format!("jumps from {} to {} {}", ms(jump.from)?, ms(jump.to)?, over.between(jump.from, jump.to)));
    }
    if let Some(delay) = operation.delay.filter(|_| curve.growth != GrowthClass::Flat) {
        return Some(delay_cost(delay, over.delayed_service()?, curve.growth));
    }
    let exponent = curve.exponent.zip(curve.interval);
    let exponent =
        exponent.map(|(own, [low, high])| format!(" (exponent {own:.2}, {low:.2} to {high:.2})")).unwrap_or_default();
    let ends = format!(
        "{} at {} and {} at {}",
        latency(first.ms?),
        over.at(first.size),
        latency(last.ms?),
        over.at(last.size)
    );
    Some(match curve.growth {
        GrowthClass::Flat if gets_faster(operation) => format!("gets faster with {subject}{exponent}"),
        GrowthClass::Flat => "stays flat".into(),
        GrowthClass::Sublinear => format!("grows more slowly than {subject}{exponent}"),
        GrowthClass::Linear if curve.interval.is_some_and(|[low, high]| low > 1.05 || high < 0.96) => {
            format!("grows roughly in proportion to {subject}{exponent}")
        }
        GrowthClass::Linear => format!("grows in proportion to {subject}{exponent}"),
        GrowthClass::Superlinear => format!("grows faster than {subject}{exponent}"),
        GrowthClass::Inconclusive if timed.len() < operation.costs.len() => format!("takes {ends}"),
        GrowthClass::Inconclusive if curve.rise.is_some() => format!("grows, though it is unclear how fast ({ends})"),
        GrowthClass::Inconclusive => format!("may or may not grow ({ends})"),
    })
}

fn delay_cost(delay: DelayCost, service: &str, growth: GrowthClass) -> String {
    let interval = delay.interval.map(|[low, high]| format!("{low:.1} to {high:.1}"));
    let trips = delay.round_trips.map(|trips| {
        format!("it makes {}{}", counted(trips as u64, "round trip"), if trips >= 2.0 { " in a row" } else { "" })
    });
    let details: Vec<String> = interval.into_iter().chain(trips).collect();
    let details = if details.is_empty() { String::new() } else { format!(" ({})", details.join("; ")) };
    let verb = if growth == GrowthClass::Inconclusive { "may take" } else { "takes" };
    format!("{verb} {:.1} ms longer for each millisecond that {service} is away{details}", delay.ms_per_ms.max(0.0))
}

fn source(operation: &OperationScaling, profile: Option<&Profile>) -> String {
    let mut text = String::new();
    let is_in_own_code = operation.function.is_some() || operation.own_code_share.is_some_and(is_worth_a_profile);
    if let Some(statement) = &operation.statement {
        let shown = short(&statement.text);
        text += &if is_in_own_code {
            format!(" Of its calls, `{shown}` grows most.")
        } else if statement.share >= 0.7 {
            format!(" The growth is in `{shown}`.")
        } else {
            format!(" Of the growth, {} is in `{shown}`.", percent(statement.share))
        };
        let ([calls, more_calls], [rows, more_rows]) = (statement.calls.map(grouped), statement.rows.map(grouped));
        if has_grown(statement.calls) {
            text += &format!(" Its calls in one request go from {calls} to {more_calls}.");
        } else if has_grown(statement.rows) {
            text += &format!(" The rows that it returns go from {rows} to {more_rows}.");
        } else if statement.lacks_index {
            text += " No index can serve its filter.";
        }
    }
    if is_in_own_code {
        let lead = if operation.statement.is_some() { "Most of the growth" } else { "The growth" };
        text += &match &operation.function {
            Some(function) => {
                let of_a_library = profile.filter(|profile| !profile.stacks.application.contains(function));
                let caller = of_a_library.map(|profile| profile.caller_of(function)).unwrap_or_default();
                format!(" {lead} is in the server's own code, above all in {}.{caller}", cut(function, 120))
            }
            None => format!(" {lead} is in the server itself."),
        };
    }
    text
}

fn of_limits(answer: &ScalingAnswer) -> Option<String> {
    let [first, .., last] = &answer.limits[..] else { return None };
    let is_a_limit = |limit: &LimitAtDelay| {
        let is_of_the_server = !matches!(limit.bottleneck.kind, BottleneckKind::Generator | BottleneckKind::HostCpu);
        !limit.lower_bound && (is_of_the_server || limit.pool.is_some())
    };
    let rate = |limit: &LimitAtDelay| {
        let at_least = if is_a_limit(limit) { "" } else { "at least " };
        format!("{at_least}{} at {}", per_second(limit.throughput), answer.over.at(limit.size))
    };
    let (workload, before, after) = (&first.workload, rate(first), rate(last));
    let mut sentence = if is_a_limit(last) && first.throughput > SAME_LIMIT * last.throughput {
        format!("The most that the server takes of {workload} falls from {before} to {after}.")
    } else {
        format!("Of {workload}, the server took {before} and {after}.")
    };
    if let Some(pool) = &last.pool {
        sentence += &format!(
            " The pool to {} then runs out first: it has {}, and an operation holds one for {}.",
            pool.service,
            counted(pool.connections as u64, "connection"),
            latency(pool.held_ms)
        );
    } else if let Some(what) = ran_out(last) {
        sentence += &format!(" What then runs out is {what}.");
    }
    Some(sentence)
}

pub fn ran_out(limit: &LimitAtDelay) -> Option<String> {
    if let Some(pool) = &limit.pool {
        return Some(format!("the pool to {} ({})", pool.service, counted(pool.connections as u64, "connection")));
    }
    let whose = limit.bottleneck.service.as_deref().unwrap_or("the server");
    match (limit.bottleneck.kind, limit.busy_workers) {
        _ if limit.lower_bound => None,
        (BottleneckKind::ServerCpu | BottleneckKind::ServerOneCore | BottleneckKind::CpuQuota, _) => {
            Some(format!("the CPU of {whose}"))
        }
        (BottleneckKind::Generator | BottleneckKind::HostCpu, _) => {
            Some("this machine's CPU, and not the server".into())
        }
        (_, Some(workers)) => Some(format!("the server's workers, of which it has {workers}")),
        (BottleneckKind::Disk, _) => Some(format!("the disk of {whose}")),
        _ => None,
    }
}

/// An operation on such a table is flat here, and may not be in production.
fn left_alone(data: &DataGrowth) -> Option<String> {
    let names: Vec<&str> = stuck_tables(data).collect();
    let which = if names.len() > MOST_NAMED { format!("{} tables", names.len()) } else { list(&names) };
    (!names.is_empty()).then(|| format!("The rows of {which} could not be multiplied, so their effect is unknown."))
}
