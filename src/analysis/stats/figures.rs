//! A point's figures, from its pooled trials.

use super::interval::{latency, plain_latency, random_for};
use super::pool::{Pool, held_rate};
use crate::analysis::{Latency, OperationSummary, Point, StreamSummary, TokenSummary, total};
use crate::record::{ErrorCause, Histogram, OperationRecord, Spread, StreamRecord, TimeMeasure, Trial};
use indexmap::{IndexMap, IndexSet};

/// Everything of a point but its verdicts and its trials.
pub fn figures(pool: &Pool<'_>, trials: &[&Trial]) -> Point {
    let context = pool.context;
    let names: IndexSet<&String> = pool.trials.iter().flat_map(|trial| trial.operations.keys()).collect();
    let operations: IndexMap<String, OperationSummary> =
        names.into_iter().map(|name| (name.clone(), operation(pool, name))).collect();
    let latency_ms = match operations.first() {
        Some((_, only)) if operations.len() == 1 => only.latency_ms.clone(),
        _ => latency_of(pool, None),
    };
    let (samples, errors) = (pool.total(|trial| trial.counts.samples), pool.total(|trial| trial.counts.errors));
    let error_causes = error_causes(trials);
    Point {
        value: context.value,
        samples,
        errors: errors.max(total(error_causes.iter().map(|cause| cause.count))),
        error_rate: pool.error_rate(),
        connections: trials.iter().filter_map(|trial| trial.counts.connections).max(),
        renewals: total(trials.iter().map(|trial| trial.counts.renewals)),
        retries: pool.total(|trial| trial.counts.retries),
        retried_successes: pool.total(|trial| trial.counts.retried_successes),
        reconnects: total(trials.iter().map(|trial| trial.counts.reconnects)),
        throughput: pool.per_second(|trial| Some(trial.counts.completed as f64)),
        asked_rate: context.config.rate_at(context.value),
        held_rate: trials.iter().copied().filter_map(held_rate).min(),
        latency_ms,
        service_ms: Spread::of(&pool.service),
        connection_wait_ms: Spread::of(&pool.connection_wait),
        lateness_ms: Spread::of(&pool.lateness),
        error_causes,
        operations,
        resources: pool.resources(),
        ..Point::default()
    }
}

/// The latency of one operation, or of all together.
fn latency_of(pool: &Pool<'_>, only: Option<&str>) -> Latency {
    let repeats: Vec<Vec<&OperationRecord>> = (pool.trials.iter())
        .map(|trial| match only {
            Some(name) => trial.operations.get(name).into_iter().collect(),
            None => trial.operations.values().collect(),
        })
        .collect();
    if pool.latency.count() == 0 {
        return Latency::default();
    }
    let context = pool.context;
    latency(&repeats, &mut random_for(context.config.seed, context.workload, context.value, only.unwrap_or_default()))
}

fn operation(pool: &Pool<'_>, name: &str) -> OperationSummary {
    let records = || pool.trials.iter().filter_map(|trial| trial.operations.get(name));
    let steps: IndexSet<&String> = records().flat_map(|record| record.steps.keys()).collect();
    let step = |step: &String| plain_latency(&Histogram::merged(records().filter_map(|record| record.steps.get(step))));
    OperationSummary {
        samples: total(records().map(|record| record.samples)),
        errors: total(records().map(|record| record.errors)),
        retries: total(records().map(|record| record.retries)),
        throughput: pool.per_second(|trial| Some(trial.operations.get(name).map_or(0, |of| of.completed) as f64)),
        latency_ms: latency_of(pool, Some(name)),
        steps: steps.into_iter().map(|name| (name.clone(), step(name))).collect(),
        stream: stream(pool, name),
    }
}

fn stream(pool: &Pool<'_>, name: &str) -> Option<StreamSummary> {
    let records = || pool.trials.iter().filter_map(|trial| trial.operations.get(name));
    let streams = || records().filter_map(|record| record.stream.as_deref());
    let times = |measure| plain_latency(&Histogram::merged(records().filter_map(|record| record.histogram(measure))));
    let per_second = |count: &dyn Fn(&StreamRecord) -> Option<u64>| {
        pool.per_second(|trial| Some(trial.operations.get(name)?.stream.as_deref().and_then(count).unwrap_or(0) as f64))
    };
    let first_message_ms =
        Latency { lower_bound: records().any(|record| record.unsent > 0), ..times(TimeMeasure::FirstMessage) };
    let tokens = streams().any(|stream| stream.tokens.is_some()).then(|| TokenSummary {
        time_to_first_token_ms: first_message_ms.clone(),
        time_per_output_token_ms: times(TimeMeasure::TimePerToken),
        tokens_per_second: per_second(&|stream| Some(stream.tokens.as_ref()?.output)),
        goodput: per_second(&|stream| Some(stream.tokens.as_ref()?.good_replies)),
        chunks_were_counted: streams()
            .filter_map(|stream| stream.tokens.as_ref())
            .any(|of| of.replies_without_usage > 0),
    });
    let messages_per_second = per_second(&|stream| Some(stream.messages));
    streams().next().map(|_| StreamSummary {
        first_message_ms,
        gap_ms: times(TimeMeasure::Gap),
        messages_per_second,
        tokens,
    })
}

/// Of every trial, pooled or not, so that no error goes unseen. The commonest comes first.
fn error_causes(trials: &[&Trial]) -> Vec<ErrorCause> {
    let mut causes: IndexMap<(&str, &str), ErrorCause> = IndexMap::new();
    for error in trials.iter().flat_map(|trial| &trial.counts.error_causes) {
        let sum = causes.entry((&error.operation, &error.cause));
        sum.and_modify(|sum| sum.count = sum.count.saturating_add(error.count)).or_insert_with(|| error.clone());
    }
    causes.sort_by(|_, a, _, b| b.count.cmp(&a.count));
    causes.into_values().collect()
}
