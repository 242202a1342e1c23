//! A race between settings.

use super::figures::{self, figure};
use super::verdict::Verdict;
use super::{Block, Cell, Column, Note, Row, Table, Tone, names, notes};
use crate::analysis::{Choice, Place, Ranked, Tuning, TuningAnswer};
use crate::humanize::{self, assignments};
use crate::report::Metric;

pub fn standing(answer: &TuningAnswer, ranked: &Ranked) -> Cell {
    let (tone, words) = match ranked.standing {
        Place::Best => (Tone::Good, "best"),
        Place::Tied => (Tone::Good, "as good"),
        Place::Unsure => (Tone::Plain, "probably worse"),
        Place::Worse => (Tone::Plain, "worse"),
        Place::NotMeasured => (Tone::Muted, "not measured"),
        Place::MissedObjectives => (Tone::Doubt, "missed the objectives"),
        Place::Failed => (Tone::Bad, "failed"),
    };
    Cell::toned(tone, words).with_aside(if answer.recommended.as_ref() == Some(&ranked.vars) { "use this" } else { "" })
}

pub fn name(ranked: &Ranked) -> String {
    ranked.vars.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

pub fn table(answer: &TuningAnswer) -> Block {
    let columns = [
        Column::text("setting"),
        Column::figure(names::metric(answer.metric)).leading(),
        Column::figure("against the best").with_aside("interval"),
        Column::figure("p99"),
        Column::figure("CPU/op"),
        Column::figure("memory"),
        Column::figure("trials").minor(),
        Column::text("standing").leading(),
    ];
    let row = |ranked: &Ranked| {
        let beside = |metric: Metric, own: Option<f64>| {
            figure(own.filter(|_| metric != answer.metric), |own| metric.amount(own))
        };
        let interval = ranked.ratio_interval.map(|bounds| figures::range(bounds, figures::change));
        let cells = vec![
            name(ranked).into(),
            figure(ranked.figure, |own| answer.metric.amount(own)),
            figure(ranked.ratio, figures::change).with_aside(interval.unwrap_or_default()),
            beside(Metric::P99, ranked.p99_ms),
            beside(Metric::Cpu, ranked.cpu_ms_per_operation),
            beside(Metric::Memory, ranked.memory_bytes),
            ranked.trials.to_string().into(),
            standing(answer, ranked),
        ];
        Row { cells, depth: 0, marked: answer.recommended.as_ref() == Some(&ranked.vars) }
    };
    Block::Table(Table::new(columns, answer.ranking.iter().map(row)).without_empty_columns())
}

pub fn of(Tuning { header, answer }: &Tuning) -> Verdict<'_> {
    let tone = match answer.verdict {
        Choice::Confirmed => Tone::Good,
        Choice::NoneQualified => Tone::Bad,
        Choice::Inconclusive => Tone::Doubt,
    };
    let mut figures = vec![("Verdict", Cell::toned(tone, names::spaced(answer.verdict)))];
    figures.extend(answer.recommended.as_ref().map(|vars| ("Use", assignments(vars).into())));
    figures.extend(answer.load.map(|load| ("Load", names::value(&header.config.parameter, load).into())));
    let reason =
        |ranked: &Ranked| Some(Note::new(standing(answer, ranked).tone, name(ranked), ranked.reason.as_ref()?));
    let method = format!(
        "In each round, every setting still in the race had a trial of {} on a fresh server, in a seeded order. Clear \
         losers dropped out, and the best ran new trials at the end. A difference counts from {}, and intervals are 95%.",
        humanize::length(header.config.duration_ms / 1e3),
        humanize::percent(answer.min_change),
    );
    Verdict {
        header,
        title: format!("Settings of {}, {}", header.config.target, header.workload),
        tone,
        figures,
        details: [table(answer)].into_iter().chain(notes(answer.ranking.iter().filter_map(reason))).collect(),
        method: vec![Note::plain("Method", method)],
        next: Vec::new(),
    }
}
