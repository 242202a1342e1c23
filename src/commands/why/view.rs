//! A diagnosis: each operation's calls and time, and the causes.

use super::answer::Diagnosis;
use super::charts;
use super::charts::part_name;
use crate::analysis::calls::parts::{OperationDiagnosis, PartKind, TimePart, total_ms};
use crate::analysis::calls::statements::StatementUse;
use crate::analysis::calls::timed_causes::hottest;
use crate::analysis::calls::words::short;
use crate::commands::shared::retyped::same_subject;
use crate::humanize::{bytes, counted, grouped, latency, list};
use crate::report::csv::{Record, Rows, number, text};
use crate::report::overview::{Overview, View};
use crate::report::view::figures::{figure, rate};
use crate::report::view::{
    Block, Cell, Column, Note, Row, Table, Tone, first_notes, names, next, notes, profile, section,
};

const MOST_CAUSES: usize = 10;
const MOST_BACKGROUND: usize = 5;

impl View for Diagnosis {
    fn overview(&self) -> Overview<'_> {
        let (header, answer) = (&self.header, &self.answer);
        let verdict = answer
            .causes
            .first()
            .map_or("no cause found".into(), |cause| names::spaced(cause.kind).replace("cpu", "the server's own code"));
        let mut overview = Overview::new(header, format!("Diagnosis of {}", header.config.target), verdict.into());
        if let Some(search) = &self.search {
            overview
                .figures
                .push(("Takes", search.bracket.describe(|values| names::values(&search.parameter, values)).into()));
            overview.method.push(Note::plain(
                "The limit",
                format!("{} The calls were not watched in those trials.", search.sentence),
            ));
        }
        overview.charts = charts::all(self);
        for operation in &answer.operations {
            overview.details.extend(self.operation(operation));
        }
        let shown = self.profiles.iter().filter(|own| own.error.is_none()).cloned().collect::<Vec<_>>();
        overview.details.extend(
            shown
                .iter()
                .flat_map(|own| {
                    [Some(Block::Heading("The server's own code".into())), profile::functions(own, profile::FEW)]
                })
                .flatten(),
        );
        let cause =
            |cause: &crate::analysis::SlownessCause| Note::new(Tone::Doubt, names::spaced(cause.kind), &cause.sentence);
        overview.cases = answer
            .causes
            .iter()
            .map(|own| Note { label: format!("{} in {}", names::spaced(own.kind), own.operation), ..cause(own) })
            .collect();
        let further = answer.causes.iter().filter(|own| !header.sentence.contains(&own.sentence)).map(cause).collect();
        overview.details.extend(section("Further causes", first_notes(further, MOST_CAUSES, "cause")));
        overview.details.extend(section("Limits of this answer", self.not_seen()));
        overview.method.extend(self.method());
        if answer.load.is_none() && answer.operations.iter().any(|operation| operation.requests > 0) {
            overview.next = next(
                "This command also finds the limit, and the pool or the lock behind it.",
                same_subject(&header.config, "why", &[]),
            );
        }
        overview
    }
}

impl Diagnosis {
    fn operation(&self, operation: &OperationDiagnosis) -> Vec<Block> {
        let mut blocks = vec![Block::Heading(operation.name.clone())];
        blocks.extend(notes(operation.error.iter().map(|error| Note::new(Tone::Bad, "A request failed", error))));
        if operation.requests == 0 {
            return blocks;
        }
        let loaded = self.answer.load.as_ref().map(|load| format!("at {}", rate(load.throughput))).unwrap_or_default();
        let [calls, rows, size, trips, alone, loaded] =
            ["calls", "rows", "bytes", "round trips", "time alone", &loaded].map(Column::figure);
        let columns = [
            Column::text("in one operation"),
            calls.leading(),
            rows,
            size.minor(),
            trips.minor(),
            if operation.time.is_empty() { alone.leading() } else { alone },
            loaded.leading(),
        ];
        let times = |is_meant: &dyn Fn(&TimePart) -> bool| {
            [&operation.time_alone, &operation.time].map(|parts| {
                let own: Vec<TimePart> = parts.iter().filter(|part| is_meant(part)).cloned().collect();
                if own.is_empty() { Cell::default() } else { latency(total_ms(&own)).into() }
            })
        };
        let of_kind = |kind: PartKind| {
            let part = operation.time.iter().chain(&operation.time_alone).find(|part| part.kind == kind)?;
            let name = Cell::from(part_name(part));
            Some(Row::from([vec![name], vec![Cell::default(); 4], times(&|part| part.kind == kind).into()].concat()))
        };
        let of_call = |call: &StatementUse| {
            let is_own = |part: &TimePart| {
                part.kind == PartKind::Statement
                    && part.service.as_ref() == Some(&call.service)
                    && part.statement.as_ref() == Some(&call.statement)
            };
            let is_a_cause =
                self.answer.causes.iter().any(|cause| {
                    cause.operation == operation.name && cause.statement.as_ref() == Some(&call.statement)
                });
            let varies = if call.range[0] == call.range[1] {
                String::new()
            } else {
                format!("{}–{}", call.range[0], call.range[1])
            };
            let figures = vec![
                format!(
                    "{}: {}{}",
                    call.service,
                    if call.deferred { "after the reply, " } else { "" },
                    short(&call.statement)
                )
                .into(),
                Cell::from(grouped(call.per_operation)).with_aside(varies),
                call.rows_per_operation.map(grouped).unwrap_or_default().into(),
                figure(Some(call.bytes_per_operation), bytes),
                grouped(call.round_trips_per_operation).into(),
            ];
            Row { cells: [figures, times(&is_own).into()].concat(), depth: 0, marked: is_a_cause }
        };
        let before = [PartKind::Queue, PartKind::PoolWait, PartKind::Connecting].into_iter().filter_map(of_kind);
        let after = [PartKind::LockWait, PartKind::OwnCode, PartKind::Unexplained].into_iter().filter_map(of_kind);
        let sum = |figure: fn(&StatementUse) -> f64| Cell::from(grouped(operation.calls.iter().map(figure).sum()));
        let counts =
            vec!["in all".into(), sum(|call| call.per_operation), Cell::default(), Cell::default(), Cell::default()];
        let total = Row::from([counts, times(&|_| true).into()].concat());
        let rows = before.chain(operation.calls.iter().map(of_call)).chain(after).chain([total]);
        blocks.push(Block::Table(Table::new(columns, rows).without_empty_columns()));
        blocks
    }

    fn not_seen(&self) -> Vec<Note> {
        let mut all: Vec<Note> =
            self.answer.unseen.iter().map(|sentence| Note::new(Tone::Doubt, "Not seen", sentence)).collect();
        let is_of_own_code =
            self.answer.causes.iter().any(|cause| cause.statement.is_none() && cause.service.is_none());
        if is_of_own_code && self.profiles.iter().all(|own| hottest(own).is_none()) {
            let why = self.profiles.iter().find_map(|own| own.error.as_deref()?.lines().next());
            all.extend(why.map(|why| Note::new(Tone::Doubt, "Functions", format!("There is no profile: {why}"))));
        }
        all
    }

    fn method(&self) -> Vec<Note> {
        let most = self.answer.operations.iter().map(|operation| operation.requests).max().unwrap_or(0);
        let counting = format!(
            "Each operation was sent alone up to {} after a warm-up. The figures are medians, and the server's own code is all the time outside calls.",
            counted(most as u64, "time")
        );
        let mut all = vec![Note::plain("Counting", counting)];
        all.extend(self.answer.load.as_ref().map(|load| {
            let clients = load.clients.map(|clients| format!(" from {}", counted(clients.into(), "client"))).unwrap_or_default();
            let errors = if load.errors > 0 { format!(" It had {}.", counted(load.errors, "error")) } else { String::new() };
            let text = format!(
                "One fresh server got {} at {}{clients}.{errors} A statement's part is its mean time there, times its counted calls, and \
                 the server's own code is its CPU time. {}",
                load.workload,
                rate(load.throughput),
                load.bottleneck.evidence
            );
            Note::new(if load.errors > 0 { Tone::Doubt } else { Tone::Plain }, "The load", text.trim_end())
        }));
        if !self.answer.background.is_empty() {
            let statements = list(self.answer.background.iter().take(MOST_BACKGROUND));
            all.push(Note::plain(
                "Background",
                format!("These came while nothing was sent, and are left out: {statements}."),
            ));
        }
        all
    }
}

pub fn rows(diagnosis: &Diagnosis) -> Rows {
    let operations = diagnosis.answer.operations.iter();
    let rows = operations.flat_map(|operation| operation.calls.iter().map(|call| row(&operation.name, call)));
    Rows::of(row("", &StatementUse::default()), rows)
}

fn row(operation: &str, call: &StatementUse) -> Record {
    vec![
        ("operation", text(operation)),
        ("service", text(&call.service)),
        ("statement", text(&call.statement)),
        ("per_operation", number(Some(call.per_operation))),
        ("rows_per_operation", number(call.rows_per_operation)),
        ("bytes_per_operation", number(Some(call.bytes_per_operation))),
        ("round_trips_per_operation", number(Some(call.round_trips_per_operation))),
        ("ms_per_operation", number(Some(call.ms_per_operation))),
        ("deferred", call.deferred.to_string()),
    ]
}
