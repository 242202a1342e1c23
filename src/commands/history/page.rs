//! The page of a history: each workload's knee, capacity and throughput from run to run.

use super::answer::{History, Trend, TrendRun};
use super::view as history;
use crate::humanize;
use crate::report::html::axis::{Axis, compact};
use crate::report::html::chart::{Chart, Dot, PointStyle};
use crate::report::html::{Page, Part};
use crate::report::view::{Block, figures, names, run};
use crate::report::{Metric, Status};

/// Earlier runs than these are folded away.
const MOST_OPEN_ROWS: usize = 20;

pub fn page(history: &History) -> Page {
    let section = |(index, each): (usize, &Trend)| Part::Section(format!("trend-{}", index + 1), trend(each));
    let mut parts: Vec<Part> = history.trends.iter().enumerate().map(section).collect();
    if parts.is_empty() {
        parts.push(Block::Text(history::EMPTY.into()).into());
    }
    parts.extend(Part::section("warnings", run::warnings(&history.header.warnings)));
    Page { title: history::TITLE.into(), byline: vec![history::CAUTION.into()], parts }
}

fn trend(trend: &Trend) -> Vec<Part> {
    let charts = [
        chart(trend, "knee", format!("Knee, {}", trend.parameter), Metric::Knee),
        chart(trend, "capacity", format!("Capacity, {}", trend.parameter), Metric::Capacity),
        chart(trend, "best", "Best operations a second".into(), Metric::Throughput),
    ];
    let (earlier, latest) = trend.runs.split_at(trend.runs.len().saturating_sub(MOST_OPEN_ROWS));
    let mut parts = vec![
        Part::Blocks(vec![Block::Heading(history::heading(trend)), Block::SmallPrint(history::sweep(trend))]),
        Part::Blocks(history::levels(trend)),
        Part::charts(charts),
    ];
    if !earlier.is_empty() {
        let summary = humanize::counted(earlier.len() as u64, "earlier run");
        parts.push(Part::Fold(vec![summary.into()], vec![Block::Table(history::table(trend, earlier)).into()]));
    }
    parts.push(Block::Table(history::table(trend, latest)).into());
    parts
}

fn chart(trend: &Trend, kind: &'static str, title: String, metric: Metric) -> Option<Chart> {
    let is_sound = |run: &TrendRun| run.status == Status::Complete && run.gates_passed;
    let dot = |(index, run): (usize, &TrendRun)| {
        let (y, lower_bound) = (run.figure(metric)?, metric == Metric::Capacity && run.bracket.limited_by.is_some());
        let shape = match (is_sound(run), lower_bound) {
            (false, _) => PointStyle::Hollow,
            (true, true) => PointStyle::Triangle,
            (true, false) => PointStyle::Solid,
        };
        let before = index.checked_sub(1).map(|before| &trend.runs[before]);
        let joined = is_sound(run) && before.is_some_and(|before| is_sound(before) && before.figure(metric).is_some());
        let checkout = run.git.as_ref().map(|git| format!(", {}", names::checkout(git))).unwrap_or_default();
        let figure = match metric {
            Metric::Knee => history::knee(run),
            Metric::Capacity => history::capacity(run),
            _ => humanize::significant(y),
        };
        let doubt = if is_sound(run) { "" } else { ", incomplete or incorrect" };
        let tip = format!("{}{checkout}\n{figure}{doubt}", figures::time(&run.started_at));
        Some(Dot { x: index as f64, y, bar: None, shape, joined, tip })
    };
    let dots: Vec<Dot> = trend.runs.iter().enumerate().filter_map(dot).collect();
    let y = Axis::linear(dots.iter().map(|dot| dot.y * 1.05), compact)?;
    let commits: Option<Vec<String>> =
        trend.runs.iter().map(|run| Some(run.git.as_ref()?.commit.chars().take(7).collect())).collect();
    let x_title = if commits.is_some() { "runs in order, by commit" } else { "runs in order, by month and day" };
    let days = || trend.runs.iter().map(|run| run.started_at.get(5..10).unwrap_or_default().to_owned()).collect();
    let mut labels: Vec<(f64, String)> = (0..).map(f64::from).zip(commits.unwrap_or_else(days)).collect();
    labels.dedup_by(|next, kept| next.1 == kept.1);
    let x = Axis::spanning(0.0, trend.runs.len() as f64 - 1.0).with_margin(0.05).labelled(labels).thinned();
    let mut chart = Chart::new(kind, title, x_title, x, y);
    let levels: Vec<_> = trend.levels.iter().filter(|level| level.metric == metric).collect();
    for level in &levels {
        chart.area("spread", [level.first_run as f64 - 0.25, level.last_run as f64 + 0.25], level.band);
    }
    if !levels.is_empty() {
        chart.key("spread", "noise within a level");
    }
    for shift in trend.shifts.iter().filter(|shift| shift.metric == metric) {
        let commit: String = shift.to_commit.iter().flat_map(|commit| commit.chars().take(7)).collect();
        chart.vertical_rule(if shift.ratio < 1.0 { "bad" } else { "good" }, shift.after as f64, &commit);
    }
    chart.dots("first", dots);
    chart.shape_key(PointStyle::Triangle, "lower bound");
    chart.shape_key(PointStyle::Hollow, "incomplete or incorrect");
    Some(chart)
}
