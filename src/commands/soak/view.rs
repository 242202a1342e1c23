//! A soak, resource by resource.

use super::answer::{ResourceTrend, Soak, Stability};
use crate::commands::shared::long_trial::{charts::by_resource, resource::Resource, view};
use crate::humanize;
use crate::report::html::chart::Chart;
use crate::report::overview::{Overview, View, verdict_cell};
use crate::report::view::figures::{figure, rate};
use crate::report::view::{Block, Column, Note, Row, Table};

impl View for Soak {
    fn overview(&self) -> Overview<'_> {
        let Self { header, answer, record } = self;
        let title = format!("Soak of {}, {}", header.config.target, record.workload);
        let length = record.trial.as_ref().map(|trial| (trial.times.window_ms / 1e3).round());
        let case = |trend: &ResourceTrend| Note::new(verdict_cell(trend.verdict).tone, trend.subject(), &trend.note);
        Overview {
            figures: vec![("Load", figure(record.rate, rate)), ("Length", figure(length, humanize::length))],
            charts: charts(self),
            details: table(&answer.trends).into_iter().collect(),
            trouble: view::trouble(record),
            cases: answer.trends.iter().map(case).collect(),
            method: view::method(header, record),
            ..Overview::new(header, title, verdict_cell(answer.verdict))
        }
    }
}

/// What grew comes first, with the two figures of the sentence drawn in.
fn charts(soak: &Soak) -> Vec<Chart> {
    let mut all = Vec::new();
    for (resource, mut chart) in by_resource(&soak.header, &soak.record.timeline, None) {
        let has_grown = |trend: &&ResourceTrend| Some(trend.resource) == resource && trend.verdict != Stability::Stable;
        let grown: Vec<&ResourceTrend> = soak.answer.trends.iter().filter(has_grown).collect();
        for trend in &grown {
            chart.caption += &format!("{} {}. ", humanize::capitalised(trend.subject()), trend.note);
        }
        let worst = grown.iter().max_by_key(|trend| trend.verdict);
        if let Some(trend) = worst {
            let verdict = verdict_cell(trend.verdict);
            if trend.resource != Resource::Errors {
                chart.caption += "The dashed lines are its low points after the first fifth of the run, which is left to caches, and near the end.";
                for figure in [trend.start, trend.end].into_iter().flatten() {
                    let height = figure / trend.resource.chart_unit();
                    chart.horizontal_rule(verdict.tone.class(), height, trend.resource.amount(figure));
                }
            }
            chart.verdict = Some(verdict);
        }
        all.push((worst.map(|trend| trend.verdict), chart));
    }
    all.sort_by_key(|(verdict, _)| std::cmp::Reverse(*verdict));
    all.into_iter().map(|(_, chart)| chart).collect()
}

fn table(trends: &[ResourceTrend]) -> Option<Block> {
    let row = |trend: &ResourceTrend| {
        let amount = |figure: f64| trend.resource.amount(figure);
        // A figure for one operation would be too small to read.
        let growth = trend
            .per_operation
            .filter(|&growth| growth > 0.0 && (trend.verdict != Stability::Stable || trend.seconds_to_limit.is_some()));
        let reason = if trend.verdict == Stability::Stable {
            trend.note.split([',', ';', ':']).next().unwrap_or_default()
        } else {
            ""
        };
        let cells = vec![
            trend.subject().into(),
            figure(trend.start, amount),
            figure(trend.worst, amount),
            figure(trend.end, amount),
            figure(growth, |each| format!("+{}", amount(each * 1e3))),
            verdict_cell(trend.verdict).with_aside(reason),
        ];
        Row { cells, depth: 0, marked: trend.verdict == Stability::Degrading }
    };
    let columns = [
        Column::text("resource"),
        Column::figure("early"),
        Column::figure("at worst"),
        Column::figure("at the end"),
        Column::figure("in 1,000 operations"),
        Column::text("verdict").leading(),
    ];
    let table = Table::new(columns, trends.iter().map(row)).without_empty_columns();
    (!trends.is_empty()).then_some(Block::Table(table))
}
