//! A race between settings.

use super::answer::{Place, Ranked, Tuning, TuningAnswer};
use crate::humanize::{self, assignments};
use crate::report::Metric;
use crate::report::csv::{Record, Rows, bound, number, text};
use crate::report::html::axis::{Axis, compact, round_latency};
use crate::report::html::chart::{Chart, Dot, PointStyle};
use crate::report::overview::{Overview, View, verdict_cell};
use crate::report::view::figures::{self, figure};
use crate::report::view::{Block, Cell, Column, Note, Row, Table, Tone, names, notes};

pub fn place_cell(answer: &TuningAnswer, ranked: &Ranked) -> Cell {
    let (tone, words) = match ranked.place {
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

        let cells = vec![
            name(ranked).into(),
            figure(ranked.figure, |own| answer.metric.amount(own)),
            figures::change_cell(ranked.ratio, ranked.ratio_interval),
            beside(Metric::P99, ranked.p99_ms),
            beside(Metric::Cpu, ranked.cpu_ms_per_operation),
            beside(Metric::Memory, ranked.memory_bytes),
            ranked.trials.to_string().into(),
            place_cell(answer, ranked),
        ];
        Row { cells, depth: 0, marked: answer.recommended.as_ref() == Some(&ranked.vars) }
    };
    Block::Table(Table::new(columns, answer.ranking.iter().map(row)).without_empty_columns())
}

impl View for Tuning {
    fn overview(&self) -> Overview<'_> {
        let (Self { header, workload, answer }, mut figures) = (self, Vec::new());
        figures.extend(answer.recommended.as_ref().map(|vars| ("Use", assignments(vars).into())));
        figures.extend(answer.load.map(|load| ("Load", names::value(&header.config.parameter, load).into())));
        let reason =
            |ranked: &Ranked| Some(Note::new(place_cell(answer, ranked).tone, name(ranked), ranked.reason.as_ref()?));
        let method = format!(
            "In each round, every setting still in the race had a trial of {} on a fresh server, in a seeded order. Clear \
         losers dropped out, and the best ran new trials at the end. A difference counts from {}, and intervals are 95%.",
            humanize::length(header.config.duration_ms / 1e3),
            humanize::percent(answer.min_change),
        );
        // A setting that loses fails nothing.
        let case = |ranked: &Ranked| match &ranked.reason {
            Some(why) => Note::new(Tone::Doubt, name(ranked), why),
            None => Note::plain(name(ranked), place_cell(answer, ranked).text),
        };
        let title = format!("Settings of {}, {workload}", header.config.target);
        Overview {
            figures,
            charts: chart(answer).into_iter().collect(),
            details: [table(answer)].into_iter().chain(notes(answer.ranking.iter().filter_map(reason))).collect(),
            cases: answer.ranking.iter().map(case).collect(),
            method: vec![Note::plain("Method", method)],
            ..Overview::new(header, title, verdict_cell(answer.verdict))
        }
    }
}

fn chart(answer: &TuningAnswer) -> Option<Chart> {
    let rows: Vec<_> =
        answer.ranking.iter().filter_map(|ranked| Some((ranked, figures::known(ranked.figure)?))).collect();
    let (metric, scale) = (answer.metric, if answer.metric == Metric::Memory { 1024.0 * 1024.0 } else { 1.0 });
    let reach = rows.iter().map(|(ranked, own)| ranked.interval.map_or(*own, |[_, high]| high.min(1.5 * own)) / scale);
    let (label, unit): (fn(f64) -> String, _) = match metric {
        Metric::Throughput => (compact, "operations a second; more is better"),
        Metric::Memory => (compact, "MiB; less is better"),
        _ => (|ms| if ms > 0.0 { round_latency(ms) } else { "0".into() }, "less is better"),
    };
    let x = Axis::sparse(reach, label)?;
    let mut chart = Chart::of_rows(
        "ranking",
        format!("Ranking by {}", names::metric(metric)),
        unit,
        x,
        rows.iter().map(|row| name(row.0)),
    );
    for (row, (ranked, own)) in rows.into_iter().enumerate() {
        if answer.recommended.as_ref() == Some(&ranked.vars) {
            chart.star(row);
        }
        let (y, place) = (Chart::row(row), place_cell(answer, ranked));
        let bounds =
            ranked.interval.map(|bounds| format!(" ({})", figures::range(bounds, |bound| metric.amount(bound))));
        let tip = format!(
            "{}: {}{}, {}",
            humanize::cut(&name(ranked), 80),
            metric.amount(own),
            bounds.unwrap_or_default(),
            place.text
        );
        let shape = if ranked.reason.is_some() { PointStyle::Hollow } else { PointStyle::Solid };
        let bar = ranked.interval.map(|bounds| bounds.map(|bound| [bound / scale, y]));
        chart.dots(
            if ranked.place <= Place::Tied { "good" } else { "base" },
            [Dot { x: own / scale, y, bar, shape, joined: false, tip }],
        );
    }
    chart.key("good", "best, or as good");
    chart.shape_key(PointStyle::Hollow, "did not qualify");
    let choice = if answer.recommended.is_some() { "★ marks the one to use. " } else { "" };
    chart.caption = format!(
        "{choice}Bars are 95% intervals. They include the machine's drift, which the table's comparison within rounds lacks."
    );
    Some(chart)
}

pub fn rows(answer: &TuningAnswer) -> Rows {
    Rows::of(row(answer, &Ranked::default()), answer.ranking.iter().map(|ranked| row(answer, ranked)))
}

fn row(answer: &TuningAnswer, ranked: &Ranked) -> Record {
    vec![
        ("vars", text(&name(ranked))),
        ("standing", names::serialised(ranked.place)),
        ("recommended", (answer.recommended.as_ref() == Some(&ranked.vars)).to_string()),
        ("metric", names::serialised(answer.metric)),
        ("figure", number(ranked.figure)),
        ("figure_low", bound(ranked.interval, 0)),
        ("figure_high", bound(ranked.interval, 1)),
        ("ratio", number(ranked.ratio)),
        ("throughput", number(ranked.throughput)),
        ("p99_ms", number(ranked.p99_ms)),
        ("cpu_ms_per_operation", number(ranked.cpu_ms_per_operation)),
        ("memory_bytes", number(ranked.memory_bytes)),
        ("trials", ranked.trials.to_string()),
        ("reason", text(ranked.reason.as_deref().unwrap_or_default())),
    ]
}
