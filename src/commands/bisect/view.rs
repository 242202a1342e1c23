//! The search for a commit, step by step.

use super::answer::{Bisection, BisectionStep, CommitVerdict};
use crate::commands::shared::comparison::{calls, view as comparison};
use crate::humanize;
use crate::report::csv::{Record, Rows, bound, number, plain, text};
use crate::report::html::axis::{Axis, signed};
use crate::report::html::chart::{Chart, Dot, EVERYWHERE};
use crate::report::overview::{Overview, View, verdict_cell};
use crate::report::view::{Block, Cell, Column, Note, Row, Table, Tone, figures, first_notes, names, notes, section};

const MOST_SUSPECTS: usize = 10;

impl View for Bisection {
    fn overview(&self) -> Overview<'_> {
        let commits = humanize::counted(self.commits as u64, "commit");
        let title = format!("Bisection of {commits}, from {} to {}", self.good.short(), self.bad.short());
        let budget = humanize::length(self.header.config.sampling().unwrap_or_default().budget_ms / 1e3);
        let mut method = if self.steps.first().is_some_and(is_counted) {
            let counted = "The calls of the two ends are counted first. A commit between them is bad if its calls have the \
                           same change, or break the same budget.";
            vec![Note::plain("Method", counted)]
        } else {
            let timed = "The two ends are compared first. A commit between them is bad if it has more than half of their \
                         difference, and the cause has to be worse than its parent too.";
            vec![Note::plain("Method", timed), comparison::pairing(self.pairing)]
        };
        method.push(Note::plain("Budget", budget));
        let mut figures = Vec::from_iter(self.culprit.as_ref().map(|own| ("The commit", own.commit.short().into())));
        if !self.suspects.is_empty() {
            figures.push(("Suspects", humanize::counted(self.suspects.len() as u64, "commit").into()));
        }
        let suspects = self.suspects.iter().map(|own| Note::plain(own.short(), humanize::cut(&own.subject, 80)));
        let suspects = section("Suspects, oldest first", first_notes(suspects.collect(), MOST_SUSPECTS, "commit"));
        Overview {
            figures,
            charts: chart(self).into_iter().collect(),
            details: [suspects, changed_calls(self), steps(self)].concat(),
            profiles: (&self.profiles, &self.profile_changes),
            method,
            ..Overview::new(&self.header, title, verdict_cell(self.outcome))
        }
    }
}

/// Whether the calls of the two ends decided, so that no time was taken.
fn is_counted(ends: &BisectionStep) -> bool {
    ends.reading == CommitVerdict::Bad && ends.change.is_none()
}

fn reading(reading: CommitVerdict) -> Cell {
    let tone = match reading {
        CommitVerdict::Good => Tone::Good,
        CommitVerdict::Bad => Tone::Bad,
        CommitVerdict::Skipped | CommitVerdict::Undecided => Tone::Doubt,
    };
    Cell::toned(tone, names::spaced(reading))
}

fn changed_calls(bisection: &Bisection) -> Vec<Block> {
    if bisection.call_changes.is_empty() {
        return Vec::new();
    }
    [vec![Block::Heading("Changed calls, from the good end to the bad".into())], calls::table(&bisection.call_changes)]
        .concat()
}

/// What every step compares.
pub fn subject(bisection: &Bisection) -> Option<String> {
    let ends = bisection.steps.first()?;
    let Some(change) = &ends.change else {
        let sought = ends.call_change.as_ref().map_or("broken budget of calls".into(), calls::name);
        return is_counted(ends).then(|| format!("The search for the {sought}"));
    };
    Some(format!("{}: {}", change.workload, comparison::subject(change, Some(&bisection.header.config.parameter))))
}

pub fn steps(bisection: &Bisection) -> Vec<Block> {
    let Some(subject) = subject(bisection) else { return Vec::new() };
    let columns = [
        Column::text("commit"),
        Column::text("against"),
        Column::figure("change").with_aside("interval").leading(),
        Column::figure("pairs").minor(),
        Column::text("calls"),
        Column::text("reading").leading(),
        Column::text("subject"),
    ];
    let row = |(at, step): (usize, &BisectionStep)| {
        let change = step.change.clone().unwrap_or_default();
        let cells = vec![
            step.commit.short().into(),
            step.against.short().into(),
            comparison::change_cell(&change),
            change.pairs.map(|pairs| pairs.to_string()).unwrap_or_default().into(),
            step.call_change.as_ref().map(|change| names::spaced(change.kind)).unwrap_or_default().into(),
            reading(step.reading),
            humanize::cut(&step.commit.subject, 40).into(),
        ];
        Row { cells, depth: 0, marked: bisection.culprit.is_some() && at + 1 == bisection.steps.len() }
    };
    let remark = |step: &BisectionStep| {
        let first_line = step.note.as_ref()?.lines().next()?.trim_end_matches(" Its last output:");
        Some(Note::plain(step.commit.short(), first_line))
    };
    let table = Block::Table(Table::new(columns, bisection.steps.iter().enumerate().map(row)).without_empty_columns());
    [Block::Heading(subject), table].into_iter().chain(notes(bisection.steps.iter().filter_map(remark))).collect()
}

pub fn chart(result: &Bisection) -> Option<Chart> {
    let as_percent = |ratio: f64| (ratio - 1.0) * 100.0;
    let dot = |step: &BisectionStep| {
        let change = step.change.as_ref().filter(|_| step.against == result.good)?;
        let ratio = figures::known(change.ratio)?;
        let bounds = change.interval.map(|bounds| format!(" ({})", figures::range(bounds, figures::change)));
        let (commit, subject) = (step.commit.short(), humanize::cut(&step.commit.subject, 80));
        let tip = format!(
            "{commit} {subject}\n{}{}, {}",
            figures::change(ratio),
            bounds.unwrap_or_default(),
            names::spaced(step.reading)
        );
        let dot = Dot { x: step.position as f64, y: as_percent(ratio), tip, ..Dot::default() };
        Some((step.reading, dot.with_interval(change.interval.map(|bounds| bounds.map(as_percent)))))
    };
    let dots: Vec<(CommitVerdict, Dot)> = result.steps.iter().filter_map(dot).collect();
    let y = Axis::linear(dots.iter().flat_map(|(_, dot)| dot.heights()), signed)?;
    let mut positions: Vec<f64> = dots.iter().map(|(_, dot)| dot.x).chain([0.0]).collect();
    positions.sort_by(f64::total_cmp);
    let labels = positions.into_iter().map(|position| (position, position.to_string()));
    let x = Axis::spanning(0.0, result.commits as f64).with_margin(0.05).labelled(labels).thinned();
    let mut chart = Chart::new("commits", "Change against the good end", "commits after the good end", x, y);
    let is_culprit = |step: &&BisectionStep| result.culprit.as_ref().is_some_and(|own| own.commit == step.commit);
    if let Some(step) = result.steps.iter().find(is_culprit) {
        chart.vertical_rule("bad", step.position as f64, &step.commit.short());
    }
    if let Some(last) = result.steps.iter().find(|step| result.suspects.last() == Some(&step.commit)) {
        let end = last.position as f64 + 0.5;
        chart.area("knee", [end - result.suspects.len() as f64, end], EVERYWHERE);
        chart.key("band", "the suspects");
    }
    for (class, reading) in
        [("good", CommitVerdict::Good), ("bad", CommitVerdict::Bad), ("doubt", CommitVerdict::Undecided)]
    {
        let own: Vec<Dot> = dots.iter().filter(|(own, _)| *own == reading).map(|(_, dot)| dot.clone()).collect();
        if !own.is_empty() {
            chart.key(class, names::spaced(reading));
            chart.dots(class, own);
        }
    }
    Some(chart)
}

pub fn rows(bisection: &Bisection) -> Rows {
    Rows::of(row(bisection, &BisectionStep::default()), bisection.steps.iter().map(|step| row(bisection, step)))
}

fn row(bisection: &Bisection, step: &BisectionStep) -> Record {
    let change = step.change.clone().unwrap_or_default();
    vec![
        ("commit", text(&step.commit.commit)),
        ("subject", text(&step.commit.subject)),
        ("against", text(&step.against.commit)),
        ("reading", names::serialised(step.reading)),
        ("workload", text(&change.workload)),
        ("operation", text(change.operation.as_deref().unwrap_or_default())),
        ("metric", plain(step.change.as_ref().map(|change| names::serialised(change.metric)))),
        ("ratio", number(change.ratio)),
        ("ratio_low", bound(change.interval, 0)),
        ("ratio_high", bound(change.interval, 1)),
        ("pairs", plain(change.pairs)),
        ("note", text(step.note.as_deref().unwrap_or_default())),
        ("outcome", names::serialised(bisection.outcome)),
        ("call_change", text(step.call_change.as_ref().map_or("", |change| &change.sentence))),
    ]
}
