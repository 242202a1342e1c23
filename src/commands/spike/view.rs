//! A spike, stretch by stretch.

use super::answer::Spike;
use crate::analysis::{Header, total};
use crate::commands::shared::long_trial::record::{LongTrialRecord, rough_length};
use crate::commands::shared::long_trial::{charts::charts, recovery::Recovery, view};
use crate::commands::shared::retyped::same_subject;
use crate::humanize;
use crate::record::{LoadStep, Status};
use crate::report::overview::{Overview, View, verdict_cell};
use crate::report::view::figures::{figure, rate};
use crate::report::view::{Block, Column, Table, names, next, point};

impl View for Spike {
    fn overview(&self) -> Overview<'_> {
        let Self { header, answer, record } = self;
        let title = format!("Spike of {}, {}", header.config.target, record.workload);
        let mut overview = Overview {
            charts: charts(header, &record.timeline, answer.recovery_seconds),
            details: stretches(header, record).into_iter().collect(),
            trouble: view::trouble(record),
            method: view::method(header, record),
            ..Overview::new(header, title, verdict_cell(answer.verdict))
        };
        if let Some(seconds) = answer.recovery_seconds {
            overview.figures.push(("Recovery took", rough_length(seconds).into()));
        }
        if let Some(burst) = &answer.burst {
            overview.figures.push(("The burst was", names::spaced(burst.response).into()));
            overview.figures.push(("In time during it", humanize::percent(burst.met_objective).into()));
        }
        if answer.verdict == Recovery::Recovered && header.status == Status::Complete {
            let soak = same_subject(&header.config, "soak", &[]);
            overview.next = next("This command shows whether the server wears out under a steady load.", soak);
        }
        overview
    }
}

/// The stretch before the burst, the burst, and the two halves of what follows.
fn stretches(header: &Header, LongTrialRecord { timeline, rate: steady, .. }: &LongTrialRecord) -> Option<Block> {
    let load = header.config.steady_load().filter(|_| !timeline.steps.is_empty())?;
    let end = load.steady_ms + load.burst_ms?;
    let edges = [0.0, load.steady_ms, end, end + load.steady_ms / 2.0, load.window_ms()];
    let parts = [
        ("before", *steady),
        ("burst", timeline.peak),
        ("after, first half", *steady),
        ("after, second half", *steady),
    ];
    let row = |((name, asked), &[from, to]): ((&str, Option<f64>), &[f64; 2])| {
        let [from, to] = [from, to].map(|ms| ((ms / timeline.step_ms).round() as usize).min(timeline.steps.len()));
        let steps = timeline.steps.get(from..to).filter(|steps| !steps.is_empty())?;
        let sum = |count: fn(&LoadStep) -> u64| total(steps.iter().map(count));
        let worst =
            |of: fn(&LoadStep) -> Option<f64>| figure(steps.iter().filter_map(of).reduce(f64::max), humanize::latency);
        Some(vec![
            name.into(),
            figure(asked, rate),
            figure(Some(sum(|step| step.completed) as f64 * 1e3 / (steps.len() as f64 * timeline.step_ms)), rate),
            worst(|step| step.p50_ms),
            worst(|step| step.p99_ms),
            point::errors(sum(LoadStep::errors)),
            point::retries(sum(|step| step.retries)),
            figure(Some(sum(|step| step.in_time) as f64 / sum(|step| step.due) as f64), humanize::percent),
        ])
    };
    let [asked, achieved, p50, p99, errors, retries, in_time] =
        ["asked", "achieved", "worst p50", "worst p99", "errors", "retries", "in time"].map(Column::figure);
    let columns = [asked, achieved, p50.minor(), p99.leading(), errors, retries, in_time.leading()];
    let rows = parts.into_iter().zip(edges.array_windows()).filter_map(row);
    let table = Table::new([Column::text("stretch")].into_iter().chain(columns), rows);
    Some(Block::Table(table.without_column_if_blank("retries")))
}
