//! Whether a trial and a point qualify, why not, and when a pass should stop.

use super::rare_errors::{RareErrors, errors_are_rare};
use crate::analysis::diagnose::attribution::{Excess, Interference, Symptom};
use crate::analysis::diagnose::{stations::Stations, thresholds::MANY_ERRORS};
use crate::analysis::stats::drift::growing_queue;
use crate::analysis::stats::pool::{PointContext, Pool, held_rate};
use crate::analysis::{Assessment, Reason, ratio};
use crate::humanize::{count, counted, cut, latency, latency_or_more, list, percent};
use crate::record::{Config, Objective, OperationRecord, Parameter, Purpose, Stage, TimeMeasure, Trial};
use indexmap::IndexMap;
use std::collections::BTreeSet;

/// Why the stop rule ends a pass with this trial, if it does.
pub(crate) fn stop_reason(config: &Config, trial: &Trial) -> Option<Reason> {
    let rule = config.stop?;
    let breaks_objective = |(name, record): (&String, &OperationRecord)| {
        let set = config.operations.get(name).filter(|operation| operation.objective_set);
        set.is_some_and(|operation| missed(operation.objective, record, config.min_samples).next().is_some())
    };
    match trial.failed_at() {
        Some(Stage::Connection) => Some(Reason::Connection),
        Some(Stage::Load) => Some(Reason::ServerDied),
        Some(Stage::Deadline) => Some(Reason::Latency),
        _ if error_rate(trial).is_some_and(|rate| rate > rule.error_rate) => Some(Reason::Errors),
        _ if config.parameter == Parameter::MaxInFlight => None,
        _ if trial.operations.iter().any(breaks_objective) => Some(Reason::Latency),
        _ => (held_rate(trial) == Some(false)).then_some(Reason::RateNotHeld),
    }
}

pub fn error_rate(trial: &Trial) -> Option<f64> {
    ratio(trial.counts.errors as f64, trial.attempts() as f64)
}

fn attempts(record: &OperationRecord) -> u64 {
    record.samples.saturating_sub(record.unsent)
}

/// The limits of an objective that were missed. With too few samples, only a miss far beyond chance counts.
fn missed(
    objective: Objective,
    record: &OperationRecord,
    min_samples: u64,
) -> impl Iterator<Item = (TimeMeasure, Excess)> {
    objective.limits().filter_map(move |(measure, q, limit_ms)| {
        let samples = record.histogram(measure)?;
        let observed_ms = samples.quantile_ms(q)?;
        let expected = (1.0 - q) * samples.count() as f64;
        let by_chance = expected + 3.0 * (expected * q).sqrt() + 2.0;
        let is_sure = attempts(record) >= min_samples || samples.count_over(limit_ms) as f64 > by_chance;
        (observed_ms > limit_ms && is_sure).then_some((measure, Excess { q, observed_ms, limit_ms }))
    })
}

/// One way in which a trial did not qualify.
struct Shortcoming {
    reason: Reason,
    /// The operation that it concerns, if only one.
    operation: Option<String>,
    note: String,
    /// It would show the server at fault, had nothing interfered.
    is_fault: bool,
    interference: Option<Interference>,
}

impl Shortcoming {
    fn fault(reason: Reason, note: String, interference: Option<Interference>) -> Self {
        Self { reason, operation: None, note, is_fault: true, interference }
    }

    fn doubt(reason: Reason, note: String) -> Self {
        Self { is_fault: false, ..Self::fault(reason, note, None) }
    }

    fn of(self, operation: &str) -> Self {
        Self { operation: Some(operation.to_owned()), ..self }
    }

    fn fails(&self) -> bool {
        self.is_fault && self.interference.is_none()
    }
}

/// A message from elsewhere, short enough for a note. The trial keeps all of it.
pub fn gist(message: &str) -> String {
    let first_line = message.lines().next().unwrap_or_default();
    let text = cut(first_line.trim_end_matches(" Its last output:").trim_end_matches(['.', ':']), 200);
    // A sentence that does not fit is left out whole, where another comes before it.
    match text.rsplit_once(". ") {
        Some((whole_sentences, _)) if text.ends_with('…') => whole_sentences.into(),
        _ => text,
    }
}

fn shortcomings(context: PointContext<'_>, trial: &Trial, rare_errors: RareErrors) -> Vec<Shortcoming> {
    let pool = Pool::new(context, vec![trial]);
    let (stations, mut found) = (Stations::of(&pool), Vec::new());
    if let Some(finding) = trial.checks.findings.first() {
        let note = format!("The {} invariant was broken: {}.", finding.invariant, gist(&finding.message));
        found.push(Shortcoming::fault(Reason::Correctness, note, None));
    }
    if let Some(failure) = &trial.checks.failure {
        let note = |what: &str| format!("{what}: {}.", gist(&failure.message));
        found.push(match failure.stage {
            Stage::Setup => Shortcoming::fault(Reason::Setup, note("Nothing was measured"), None),
            Stage::Connection => Shortcoming::fault(
                Reason::Connection,
                note("Not every worker connected"),
                stations.interference(Symptom::Errors),
            ),
            Stage::Load => Shortcoming::fault(Reason::ServerDied, note("The trial was cut short"), None),
            Stage::Verify | Stage::CutShort => Shortcoming::doubt(Reason::Correctness, note("Correctness is unproven")),
            Stage::Deadline => Shortcoming::fault(Reason::Latency, note("The trial passed its deadline"), None),
        });
    }
    if trial.was_measured() {
        let is_excused = rare_errors == RareErrors::Excused && errors_are_rare(trial);
        found.extend(errors(&stations, trial).filter(|errors| !(is_excused && errors.fails())));
    }
    // Whatever else a dead server missed follows from its death.
    if trial.was_measured() && !trial.died() {
        found.extend(operations(&stations, trial));
        found.extend(idle_workers(&stations, trial));
        found.extend(unheld(&stations, trial).or_else(|| falling_behind(&stations, trial)));
    }
    found
}

fn errors(stations: &Stations<'_>, trial: &Trial) -> Option<Shortcoming> {
    let stopped = trial.workers.iter().filter(|worker| worker.stopped).count() as u64;
    let what = match (trial.counts.errors, stopped) {
        (0, 0) => return None,
        (0, _) => format!("An error stopped {} in the warm-up", counted(stopped, "worker")),
        (errors, _) => {
            format!("{} of {} failed", count(errors), counted(trial.attempts(), "attempt"))
        }
    };
    let commonest = trial.counts.error_causes.iter().max_by_key(|error| error.count);
    let mostly = if trial.counts.error_causes.len() > 1 { "mostly " } else { "" };
    let why = commonest.map(|error| format!(" ({mostly}{}: {})", error.operation, error.cause)).unwrap_or_default();
    Some(Shortcoming::fault(Reason::Errors, format!("{what}{why}."), stations.interference(Symptom::Errors)))
}

fn operations(stations: &Stations<'_>, trial: &Trial) -> Vec<Shortcoming> {
    let PointContext { config, workload, value, .. } = stations.pool.context;
    let absent = OperationRecord::default();
    let mut found = Vec::new();
    for name in config.weights_at(workload, value).keys() {
        let record = trial.operations.get(name).unwrap_or(&absent);
        let objective = config.operations.get(name).map(|operation| operation.objective).unwrap_or_default();
        for (measure, excess) in missed(objective, record, config.min_samples) {
            let is_bound = record.unsent > 0 && matches!(measure, TimeMeasure::Latency | TimeMeasure::FirstMessage);
            let (observed, limit) = (latency_or_more(excess.observed_ms, is_bound), latency(excess.limit_ms));
            let note =
                format!("The {} of {name} was {observed}, over its objective of {limit}.", measure.name(excess.q));
            found.push(
                Shortcoming::fault(Reason::Latency, note, stations.interference(Symptom::Latency(excess))).of(name),
            );
        }
        let unseen =
            objective.limits().find(|&(measure, ..)| record.histogram(measure).is_none_or(|of| of.count() == 0));
        if let Some((measure, q, _)) =
            unseen.filter(|(measure, ..)| *measure != TimeMeasure::Latency && record.completed > 0)
        {
            let note =
                format!("The objective of {name} limits the {}, and its replies had no such figure.", measure.name(q));
            found.push(Shortcoming::doubt(Reason::TooFewSamples, note).of(name));
        }
        let needed = config.min_samples.max(1);
        // Windows that Kneepoint itself keeps short are judged together, and not one by one.
        let is_short = matches!(trial.purpose, Purpose::Narrow | Purpose::Light)
            || config.sampling().is_some_and(|terms| terms.picks_window);
        if attempts(record) < needed && !is_short {
            let (had, needed) = (counted(attempts(record), "attempt"), count(needed));
            let advice = if trial.workers.iter().any(|worker| worker.stopped) {
                " An error stops its worker, unless the connection has on_error = \"continue\"."
            } else if stations.pool.timeout_rate() >= MANY_ERRORS {
                ""
            } else if config.search().is_some() {
                " A trial gets a quarter of the budget at most: raise --budget, or lower --min-samples."
            } else {
                " Run longer (--duration-secs)."
            };
            let note = format!("The trial made only {had} of {name}, and needs {needed}.{advice}");
            found.push(Shortcoming::doubt(Reason::TooFewSamples, note).of(name));
        }
    }
    found
}

fn idle_workers(stations: &Stations<'_>, trial: &Trial) -> Option<Shortcoming> {
    let idle = trial.workers.iter().filter(|worker| worker.completed == 0).count() as u64;
    let PointContext { config, workload, value, .. } = stations.pool.context;
    let may_only_think = 2.0 * config.think_time(workload, value).longest_ms > trial.times.window_ms;
    (idle > 0 && !config.is_open_loop() && !may_only_think).then(|| {
        let workers = counted(trial.workers.len() as u64, "worker");
        let note = format!("{} of {workers} completed nothing in the window.", count(idle));
        let only_stopped = trial.workers.iter().all(|worker| worker.completed > 0 || worker.errors > 0);
        let interference = stations
            .interference(Symptom::Errors)
            .filter(|_| only_stopped)
            .or_else(|| stations.interference(Symptom::IdleWorker));
        Shortcoming::fault(Reason::IdleWorker, note, interference)
    })
}

fn unheld(stations: &Stations<'_>, trial: &Trial) -> Option<Shortcoming> {
    let due = trial.counts.due.filter(|_| held_rate(trial) == Some(false))?;
    let share = percent(ratio(trial.counts.finished as f64, due as f64)?);
    let mut note =
        format!("Only {} of the {} operations due finished ({share}).", count(trial.counts.finished), count(due));
    if stations.pool.warmup_was_too_short() {
        note += " Latency was steady, but longer than the warm-up. Warm up for longer (--warmup-secs).";
        return Some(Shortcoming::doubt(Reason::RateNotHeld, note));
    }
    let interference = stations.interference(Symptom::Backlog);
    Some(Shortcoming::fault(Reason::RateNotHeld, note, interference))
}

/// A search's short trial is over before a slow queue has cost it many operations.
fn falling_behind(stations: &Stations<'_>, trial: &Trial) -> Option<Shortcoming> {
    let rise_ms = trial.counts.due.filter(|_| trial.purpose == Purpose::Narrow).and_then(|_| growing_queue(trial))?;
    let rise = latency_or_more(rise_ms, trial.counts.unsent > 0);
    let note = format!("Latency rose by {rise} through a short window, so the server was falling behind.");
    Some(Shortcoming::fault(Reason::RateNotHeld, note, stations.interference(Symptom::Backlog)))
}

/// What a point's trials add up to.
#[derive(Default)]
pub struct Qualification {
    pub assessment: Assessment,
    pub reasons: Vec<Reason>,
    pub notes: Vec<String>,
    /// What left the point inconclusive.
    pub interference: Option<Interference>,
}

impl Qualification {
    /// Takes the verdict from a point that the generator or the host spoiled. A failure of the server stands.
    pub fn spoil(&mut self, interference: Interference) {
        if self.interference.is_some() {
            return;
        }
        self.notes.push(interference.note());
        if self.assessment != Assessment::Failed {
            self.assessment = Assessment::Inconclusive;
            self.reasons.push(interference.reason);
            self.reasons.sort();
            self.interference = Some(interference);
        }
    }
}

pub fn judge(context: PointContext<'_>, trials: &[&Trial]) -> Qualification {
    judge_with(context, trials, RareErrors::Fail)
}

pub fn judge_with(context: PointContext<'_>, trials: &[&Trial], rare_errors: RareErrors) -> Qualification {
    if trials.is_empty() {
        return Qualification::default();
    }
    let mut found: Vec<(u32, Shortcoming)> = Vec::new();
    for trial in trials {
        found.extend(shortcomings(context, trial, rare_errors).into_iter().map(|found| (trial.repeat, found)));
    }
    found.sort_by_key(|(_, shortcoming)| (shortcoming.reason, !shortcoming.fails()));
    let asked = context.config.repeat;
    let mut reasons: Vec<Reason> = found.iter().map(|(_, shortcoming)| shortcoming.reason).collect();
    let mut notes = notes(&found, asked);
    let ran: BTreeSet<u32> = trials.iter().map(|trial| trial.repeat).filter(|at| (1..=asked).contains(at)).collect();
    if ran.len() < asked.max(1) as usize && !context.config.has_budget() {
        reasons.push(Reason::MissingRepeat);
        notes.push(format!("Only {} of {} ran.", ran.len(), counted(asked.into(), "repeat")));
    }
    reasons.dedup();
    let assessment = if found.iter().any(|(_, shortcoming)| shortcoming.fails()) {
        Assessment::Failed
    } else if reasons.is_empty() {
        Assessment::Passed
    } else {
        Assessment::Inconclusive
    };
    reasons.sort_by_key(|&reason| reason != Reason::ServerDied);
    let mut judgement = Qualification { assessment, reasons, notes, interference: None };
    if let Some(interference) = found.into_iter().find_map(|(_, shortcoming)| shortcoming.interference) {
        judgement.spoil(interference);
    }
    judgement
}

/// One note for each reason and operation, with the figures of the first repeat that showed it.
fn notes(found: &[(u32, Shortcoming)], repeats: u32) -> Vec<String> {
    let mut grouped: IndexMap<_, (u32, &str, BTreeSet<u32>)> = IndexMap::new();
    for (repeat, shortcoming) in found {
        let key = (shortcoming.reason as u8, &shortcoming.operation);
        grouped.entry(key).or_insert((*repeat, &shortcoming.note, BTreeSet::new())).2.insert(*repeat);
    }
    let note = |(first, note, mut others): (u32, &str, BTreeSet<u32>)| {
        others.remove(&first);
        match others.len() {
            _ if repeats <= 1 => note.to_owned(),
            0 => format!("Repeat {first}: {note}"),
            1..=3 => format!("Repeat {first}, and likewise {}: {note}", list(others)),
            more => format!("Repeat {first}, and {more} others likewise: {note}"),
        }
    };
    grouped.into_values().map(note).collect()
}
