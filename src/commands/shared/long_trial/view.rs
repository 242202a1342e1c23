//! What the results of one long trial show alike.

use super::record::LongTrialRecord;
use crate::analysis::Header;
use crate::humanize;
use crate::record::{LoadStep, Timeline};
use crate::report::csv::{Rows, number, plain};
use crate::report::view::{Block, Note, figures, first_notes, names, notes, point};

const MOST_CAUSES: usize = 5;

/// The long trial's errors, and its failure.
pub fn trouble(record: &LongTrialRecord) -> Vec<Block> {
    let Some(trial) = &record.trial else { return Vec::new() };
    let causes = trial.counts.error_causes.iter().map(|cause| point::error_cause(cause, "")).collect();
    let ending = match trial.checks.failure.as_ref().filter(|_| trial.cut_short().is_none()) {
        Some(failure) => point::problem(names::stage(failure.stage).into(), &failure.message),
        None => point::server_output("in the trial", trial.checks.server_output.as_deref()),
    };
    notes(first_notes(causes, MOST_CAUSES, "cause")).into_iter().chain(ending).collect()
}

pub fn method(header: &Header, record: &LongTrialRecord) -> Vec<Note> {
    let mut all = Vec::from_iter(record.search.as_ref().map(|search| Note::plain("The limit", &search.sentence)));
    all.extend(record.trial.as_ref().map(|trial| {
        let text = format!(
            "One {} got it over {} of at most {}. Latency counts from when an operation was due, in steps of {}.",
            if header.config.fresh_server { "fresh server" } else { "running server" },
            humanize::counted(trial.counts.connections.unwrap_or(0).into(), "connection"),
            humanize::count(header.config.max_in_flight.into()),
            figures::shown(Some(record.timeline.step_ms / 1e3), humanize::length),
        );
        Note::plain("The load", text)
    }));
    all
}

pub fn rows(timeline: &Timeline, verdict: &str) -> Rows {
    let row = |(at, step): (usize, &LoadStep)| {
        let held =
            timeline.servers.iter().find(|server| server.service.is_none()).and_then(|server| server.steps.get(at));
        vec![
            ("start_seconds", number(Some(at as f64 * timeline.step_ms / 1e3))),
            ("due", step.due.to_string()),
            ("completed", step.completed.to_string()),
            ("in_time", step.in_time.to_string()),
            ("refused", step.refused.to_string()),
            ("timed_out", step.timed_out.to_string()),
            ("given_up", step.given_up.to_string()),
            ("p50_ms", number(step.p50_ms)),
            ("p99_ms", number(step.p99_ms)),
            ("server_cores", number(held.map(|held| held.cores))),
            ("memory_bytes", plain(held.map(|held| held.memory_bytes))),
            ("descriptors", plain(held.and_then(|held| held.descriptors))),
            ("threads", plain(held.map(|held| held.threads))),
            ("disk_bytes", plain(held.and_then(|held| held.disk_bytes))),
            ("verdict", verdict.into()),
            ("retries", step.retries.to_string()),
        ]
    };
    Rows::of(row((0, &LoadStep::default())), timeline.steps.iter().enumerate().map(row))
}
