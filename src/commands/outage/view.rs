//! Services by faults, each with its sentence and its timeline.

use super::answer::{FaultAnswer, FaultEffect, OperationImpact, Outage, OutageAnswer, UntriedReason};
use super::cases::FAULTS;
use super::words::title;
use crate::analysis::Outcome;
use crate::commands::shared::long_trial::record::{LongTrialRecord, rough_length};
use crate::commands::shared::long_trial::{charts::charts, recovery::Recovery, view};
use crate::humanize::{self, list, serialised, spaced};
use crate::record::{FaultTerms, Mode};
use crate::report::csv::{Rows, number, plain, text};
use crate::report::html::Part;
use crate::report::overview::{Overview, View, verdict_cell};
use crate::report::view::figures::{UNKNOWN, figure, rate};
use crate::report::view::{Block, Cell, Column, Note, Table, Tone, notes, point};
use indexmap::{IndexMap, IndexSet};

impl View for Outage {
    fn overview(&self) -> Overview<'_> {
        let Self { header, answer, trials } = self;
        let terms = if let Mode::Faults(terms) = &header.config.mode { terms.clone() } else { FaultTerms::default() };
        let name = |fault: &FaultAnswer| title(&fault.service, fault.fault, &terms);
        let note = |fault: &FaultAnswer| Note::new(verdict(fault).tone, name(fault), &fault.sentence);
        let workload = list(header.config.workloads.keys());
        let title = format!("Outages around {}, {workload}", header.config.target);
        let mut overview = Overview::new(header, title, overall(self));
        overview.figures.extend(answer.rate.map(|steady| ("Steady load", Cell::from(rate(steady)))));

        overview.details.extend([Block::Heading("The faults".into()), grid(answer)]);
        overview
            .details
            .extend(trials.iter().find(|record| record.death().is_some()).map(last_output).unwrap_or_default());
        overview.details.extend(notes(answer.unseen.iter().map(|unseen| Note::new(Tone::Doubt, "Not seen", unseen))));
        overview.cases = answer.faults.iter().map(note).chain(not_tried(answer)).collect();
        // The sentence itself tells of a single fault, and of a single reason for trying none.
        let is_told = if answer.faults.len() <= 1 { 1 } else { 0 };
        overview.answers = overview.cases.iter().skip(is_told).cloned().collect();

        for (number, (fault, record)) in answer.faults.iter().zip(trials).enumerate() {
            let parts = vec![
                Block::Text(fault.sentence.clone()).into(),
                Part::Charts(charts(header, &record.timeline, fault.recovery_seconds)),
                Part::Blocks(operations(fault).into_iter().chain(view::trouble(record)).collect()),
                Block::Notes(view::method(header, record)).into(),
            ];
            let section = Part::Section(section_id(number), parts);
            overview.folds.push(Part::Fold(vec![name(fault).into(), verdict(fault)], vec![section]));
        }
        let method = "Each had fresh servers, and a relay before every service. An operation's calls were counted beforehand, \
                      one request at a time.";
        overview.method.push(Note::plain("The faults", method));
        overview
    }
}

fn section_id(number: usize) -> String {
    format!("fault-{}", number + 1)
}

fn overall(outage: &Outage) -> Cell {
    let answer = &outage.answer;
    if outage.header.result == Outcome::Finding {
        verdict_cell(Outcome::Finding)
    } else if answer.verdict != Recovery::NotRecovered && answer.faults.iter().any(|fault| !fault.spread_to.is_empty())
    {
        Cell::toned(Tone::Bad, "a fault spread")
    } else if outage.header.result == Outcome::Inconclusive {
        verdict_cell(Recovery::Inconclusive)
    } else {
        verdict_cell(answer.verdict)
    }
}

fn verdict(fault: &FaultAnswer) -> Cell {
    let mut cell = verdict_cell(fault.verdict);
    if fault.result == Outcome::Finding {
        cell.text = "finding".into();
    } else if fault.verdict != Recovery::NotRecovered && !fault.spread_to.is_empty() {
        cell.text = "spread".into();
    } else if let Some(seconds) = fault.recovery_seconds.filter(|&seconds| seconds >= 0.05) {
        cell.aside = rough_length(seconds);
    }
    Cell { tone: verdict_cell(fault.result).tone, ..cell }
}

fn grid(answer: &OutageAnswer) -> Block {
    let mut cells = IndexMap::new();
    for (number, fault) in answer.faults.iter().enumerate() {
        cells.insert((&fault.service, fault.fault), Cell { section: Some(section_id(number)), ..verdict(fault) });
    }
    for untried in &answer.not_tried {
        let is_a_gap = untried.reason != UntriedReason::DoesNotApply;
        let cell = if is_a_gap { Cell::toned(Tone::Doubt, "not tried") } else { UNKNOWN.into() };
        cells.insert((&untried.service, untried.fault), cell);
    }
    let services: IndexSet<&String> = cells.keys().map(|(service, _)| *service).collect();
    let mut rows = Vec::new();
    for service in services {
        let mut row = vec![Cell::from(service.as_str())];
        row.extend(FAULTS.map(|fault| cells.get(&(service, fault)).cloned().unwrap_or_else(|| UNKNOWN.into())));
        rows.push(row);
    }
    let columns = [Column::text("service")].into_iter().chain(FAULTS.map(|fault| Column::text(serialised(fault))));
    Block::Table(Table::new(columns, rows).without_empty_columns())
}

/// One note for each reason.
fn not_tried(answer: &OutageAnswer) -> Vec<Note> {
    let mut by_reason: IndexMap<&str, IndexMap<&str, Vec<String>>> = IndexMap::new();
    for untried in answer.not_tried.iter().filter(|untried| untried.reason != UntriedReason::DoesNotApply) {
        let services = by_reason.entry(&untried.sentence).or_default();
        services.entry(&untried.service).or_default().push(serialised(untried.fault));
    }
    let mut all = Vec::new();
    for (sentence, services) in by_reason {
        let names = list(services.iter().map(|(service, faults)| format!("{service} ({})", faults.join(", "))));
        all.push(Note::new(Tone::Doubt, "Not tried", format!("{names}. {sentence}")));
    }
    all
}

fn last_output(record: &LongTrialRecord) -> Vec<Block> {
    let output = record.trial.as_ref().and_then(|trial| trial.checks.server_output.as_deref());
    point::server_output("before it ended", output)
}

fn operations(fault: &FaultAnswer) -> Option<Block> {
    let row = |operation: &OperationImpact| {
        let tone = match operation.effect {
            _ if operation.shows_spread() => Tone::Bad,
            FaultEffect::Unknown => Tone::Doubt,
            _ => Tone::Plain,
        };
        vec![
            operation.name.as_str().into(),
            spaced(operation.calls_service).into(),
            Cell::toned(tone, spaced(operation.effect)),
            humanize::count(operation.requests).into(),
            point::errors(operation.failed),
            point::errors(operation.timed_out),
            figure(operation.usual_ms, humanize::latency),
            figure(operation.worst_ms, humanize::latency),
        ]
    };
    let names = ["operation".to_owned(), format!("calls {}", fault.service), "effect".into()].map(Column::text);
    let columns = names.into_iter().chain(["requests", "failed", "timed out", "usual", "worst"].map(Column::figure));
    (!fault.operations.is_empty()).then(|| Block::Table(Table::new(columns, fault.operations.iter().map(row))))
}

/// One for each operation under each fault.
pub fn rows(answer: &OutageAnswer) -> Rows {
    let row = |fault: &FaultAnswer, verdict: String, operation: Option<&OperationImpact>| {
        vec![
            ("service", text(&fault.service)),
            ("fault", serialised(fault.fault)),
            ("verdict", verdict),
            ("recovery_seconds", number(fault.recovery_seconds)),
            ("timeout_seconds", number(fault.timeout_seconds)),
            ("call_factor", number(fault.call_factor)),
            ("operation", plain(operation.map(|of| text(&of.name)))),
            ("calls_service", plain(operation.map(|of| serialised(of.calls_service)))),
            ("effect", plain(operation.map(|of| serialised(of.effect)))),
            ("requests", plain(operation.map(|of| of.requests))),
            ("failed", plain(operation.map(|of| of.failed))),
            ("timed_out", plain(operation.map(|of| of.timed_out))),
            ("usual_ms", number(operation.and_then(|of| of.usual_ms))),
            ("worst_ms", number(operation.and_then(|of| of.worst_ms))),
        ]
    };
    let mut records = Vec::new();
    for fault in &answer.faults {
        let verdict = serialised(fault.verdict);
        records.extend(fault.operations.iter().map(|operation| row(fault, verdict.clone(), Some(operation))));
        if fault.operations.is_empty() {
            records.push(row(fault, verdict, None));
        }
    }
    for untried in &answer.not_tried {
        let fault = FaultAnswer { service: untried.service.clone(), fault: untried.fault, ..FaultAnswer::default() };
        records.push(row(&fault, "not_tried".into(), None));
    }
    Rows::of(row(&FaultAnswer::default(), String::new(), None), records)
}
