//! Knee and capacity over saved runs.

use super::answer::{History, Trend, TrendRun};
use crate::humanize;
use crate::record::short_id;
use crate::report::view::figures::{self, figure};
use crate::report::view::{Block, Cell, Column, Note, Summary, Table, Tone, names, notes, run};
use crate::report::{Level, Metric};

pub const TITLE: &str = "Capacity over time";
pub const EMPTY: &str = "There is no saved run to show.";
pub const CAUTION: &str = "A level changes when two or more runs in a row lie well outside the noise of the others. \
                           To decide a small change between two builds, use kneepoint ab.";
/// A summary gives the latest runs of each trend.
const MOST_RUNS: usize = 40;

pub fn summary(history: &History) -> Summary {
    let mut blocks = Vec::new();
    if history.trends.is_empty() {
        blocks.push(Block::Text(EMPTY.into()));
    }
    for trend in &history.trends {
        let earlier = trend.runs.len().saturating_sub(MOST_RUNS);
        blocks.extend([
            Block::Heading(heading(trend)),
            Block::SmallPrint(sweep(trend)),
            Block::Table(table(trend, &trend.runs[earlier..])),
        ]);
        if earlier > 0 {
            let earlier = humanize::counted(earlier as u64, "earlier run");
            blocks.push(Block::SmallPrint(format!("Not shown: {earlier}, which the HTML, CSV and JSON reports hold.")));
        }
        blocks.extend(levels(trend));
    }
    blocks.extend(run::warnings(&history.header.warnings));
    let opening = vec![Block::Title(TITLE.into()), Block::SmallPrint(CAUTION.into())];
    Summary { opening, details: blocks, ..Summary::default() }
}

pub fn heading(trend: &Trend) -> String {
    let vars =
        if trend.vars.is_empty() { String::new() } else { format!(" with {}", humanize::assignments(&trend.vars)) };
    let apart = trend.set_apart_by.as_ref().map(|terms| format!(" ({})", humanize::cut(terms, 80))).unwrap_or_default();
    format!("{} on {}{vars}{apart}", trend.workload, trend.target)
}

pub fn sweep(trend: &Trend) -> String {
    if let Some(terms) = &trend.searched {
        let runs = humanize::counted(trend.runs.len() as u64, "run");
        return format!("{runs} of a search by {} for the highest load {terms}.", trend.parameter);
    }
    let values = numbers(&trend.values);
    format!("{} with {} at {values}.", humanize::counted(trend.runs.len() as u64, "run"), trend.parameter)
}

pub fn knee(run: &TrendRun) -> String {
    run.knee.map_or_else(
        || names::no_knee(run.knee_status).0.into(),
        |knee| format!("at or below {}", figures::level(knee)),
    )
}

pub fn capacity(run: &TrendRun) -> String {
    run.bracket.describe(numbers)
}

fn numbers(values: &[Level]) -> String {
    humanize::list(values.iter().copied().map(figures::level))
}

pub fn table(trend: &Trend, runs: &[TrendRun]) -> Table {
    let columns = [
        Column::text("started"),
        Column::text("commit"),
        Column::text("branch").minor(),
        Column::figure("knee"),
        Column::figure("capacity").leading(),
        Column::figure("best ops/s"),
        Column::text("run"),
    ];
    let row = |run: &TrendRun| {
        let commit = run
            .git
            .as_ref()
            .map(|git| Cell::from(short_id(&git.commit)).with_aside(if git.dirty { "dirty" } else { "" }));
        let (tone, status) = match run {
            TrendRun { died: true, .. } => (Tone::Bad, "server died"),
            TrendRun { gates_passed: false, .. } => (Tone::Bad, "findings"),
            _ => names::status(run.status),
        };
        vec![
            figures::time(&run.started_at).into(),
            commit.unwrap_or_default(),
            run.git.as_ref().and_then(|git| git.branch.as_deref()).unwrap_or_default().into(),
            if trend.searched.is_some() { Cell::default() } else { knee(run).into() },
            if trend.searched.is_some() { run.bracket.span(numbers) } else { capacity(run) }.into(),
            figure(run.throughput, humanize::significant),
            Cell::toned(tone, status),
        ]
    };
    Table::new(columns, runs.iter().map(row)).without_empty_columns()
}

/// Where the figures changed, with the command that finds the commit, and where they stand now.
pub fn levels(trend: &Trend) -> Vec<Block> {
    let mut blocks = Vec::new();
    for shift in &trend.shifts {
        let (tone, label) = if shift.ratio < 1.0 { (Tone::Bad, "Loss") } else { (Tone::Good, "Gain") };
        let lead = if shift.bisect_command.is_some() { " To find the commit:" } else { "" };
        blocks.push(Block::Notes(vec![Note::new(tone, label, format!("{}{lead}", shift.sentence))]));
        blocks.extend(shift.bisect_command.as_deref().map(|command| Block::Command(humanize::command_line(command))));
    }
    let now = [Metric::Knee, Metric::Capacity, Metric::Throughput].into_iter().filter_map(|metric| {
        let band = trend.levels.iter().rfind(|level| level.metric == metric)?.band;
        Some(match metric {
            Metric::Throughput => format!("best throughput {}/s", figures::range(band, humanize::significant)),
            _ => format!("{} {}", names::metric(metric), figures::range(band, |number| figures::level(Level(number)))),
        })
    });
    let now = Some(now.collect::<Vec<_>>().join("; ")).filter(|text| !text.is_empty());
    let doubt = trend.note.as_ref().map(|note| Note::new(Tone::Doubt, "Newest run", note));
    blocks
        .extend(notes(now.map(|text| Note::plain("Noise at the present level", text + ".")).into_iter().chain(doubt)));
    blocks
}
