//! The statement or the function in which an operation grows, from its calls at two sizes and a profile at the larger.

use super::answer::GrowingStatement;
use super::curve;
use super::observations::OperationTrials;
use crate::analysis::calls::statements::{StatementUse, statements, typical};
use crate::analysis::{Profile, ratio};
use crate::record::{Level, Unseen};

/// Counting sends an operation five times at least, so it prefers a size at which that takes no longer than this each.
const QUICK_TO_COUNT_MS: f64 = 1_000.0;
/// At so many times its first cost, most of an operation is growth.
const MOSTLY_GROWTH: f64 = 3.0;
/// A statement is named if it has this share of the growth, or if its calls or its rows grew by this factor.
const LARGE_SHARE: f64 = 0.3;
const MORE_WORK: f64 = 2.0;
/// A function is named if it takes this share of the time.
const HOT_FUNCTION: f64 = 0.1;

/// The size to set against the smallest, if the operation grows.
pub fn size_to_explain(operation: OperationTrials<'_>, sizes: &[f64]) -> Option<usize> {
    let curve = curve::of_operation(operation, sizes);
    if let Some(jump) = curve.jump {
        return sizes.iter().position(|&size| size == jump.to.0);
    }
    let (first_ms, measured) = (operation.typical_ms(0).filter(|_| curve.rise.is_some())?, operation.measured_sizes());
    let suits = |&size: &usize| {
        operation.typical_ms(size).is_some_and(|ms| ms <= QUICK_TO_COUNT_MS && ms >= MOSTLY_GROWTH * first_ms)
    };
    (1..measured).rfind(suits).or(Some(measured - 1))
}

/// The statements before the reply at the smallest size and at this one, and the latency that was added between them.
fn calls_at_both(operation: OperationTrials<'_>, size: usize) -> Option<([Vec<StatementUse>; 2], f64)> {
    let both = [operation.counted(0)?, operation.counted(size)?];
    let [before_ms, after_ms] = both.map(|own| typical(own, |request| request.latency_ms));
    let calls = both.map(|own| statements(own).into_iter().filter(|call| !call.deferred).collect());
    (after_ms > before_ms).then_some((calls, after_ms - before_ms))
}

/// Unknown if some of the server's calls were not seen.
pub fn own_code_share(operation: OperationTrials<'_>, size: usize) -> Option<f64> {
    let hides_calls = |what: &Unseen| {
        matches!(
            what,
            Unseen::Bypassed { .. }
                | Unseen::NoRelay { .. }
                | Unseen::OutsideAddress { .. }
                | Unseen::TooManyCalls { .. }
        )
    };
    if operation.runs[size].counts.as_ref()?.unseen.iter().any(hides_calls) {
        return None;
    }
    let (calls, added_ms) = calls_at_both(operation, size)?;
    let [before_ms, after_ms] = calls.map(|calls| calls.iter().map(|call| call.ms_per_operation).sum::<f64>());
    Some((1.0 - ratio(after_ms - before_ms, added_ms)?).clamp(0.0, 1.0))
}

pub fn is_worth_a_profile(own_code_share: f64) -> bool {
    own_code_share >= 0.5
}

pub fn statement(operation: OperationTrials<'_>, size: usize, sizes: &[f64]) -> Option<GrowingStatement> {
    let ([before, after], added_ms) = calls_at_both(operation, size)?;
    let unindexed = &operation.runs[size].counts.as_ref()?.unindexed;
    let absent = StatementUse::default();
    let growing = |now: &StatementUse| {
        let then = before.iter().find(|then| then.service == now.service && then.statement == now.statement);
        let both = [then.unwrap_or(&absent), now];
        let ms = both.map(|call| call.ms_per_operation);
        GrowingStatement {
            service: now.service.clone(),
            text: now.statement.clone(),
            sizes: [Level(sizes[0]), Level(sizes[size])],
            calls: both.map(|call| call.per_operation),
            rows: both.map(|call| call.rows_per_operation.unwrap_or(0.0)),
            ms,
            share: ((ms[1] - ms[0]) / added_ms).clamp(0.0, 1.0),
            lacks_index: unindexed.iter().any(|own| now.is(&own.statement)),
        }
    };
    let matters = |own: &GrowingStatement| own.share >= LARGE_SHARE || has_grown(own.calls) || has_grown(own.rows);
    after.iter().map(growing).filter(matters).max_by(|a, b| a.share.total_cmp(&b.share))
}

/// Of a count of calls or rows.
pub fn has_grown([before, after]: [f64; 2]) -> bool {
    after >= MORE_WORK * before.max(1.0)
}

/// A function must have grown if it now takes longer than the whole operation did at the smallest size.
pub fn function(operation: OperationTrials<'_>, size: usize, profile: &Profile) -> Option<String> {
    let top = profile.functions.first()?;
    let share = ratio(top.self_us_per_op, profile.us_per_op?)?;
    // A profiler slows the server down, so its time is bounded by what was measured without one.
    let ms = share * operation.typical_ms(size)?.min(profile.us_per_op? / 1e3);
    (share >= HOT_FUNCTION && ms > operation.typical_ms(0)?).then(|| top.name.clone())
}
