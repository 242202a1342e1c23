//! The page of a comparison: the verdict, each change with its interval, and both curves overlaid.

use super::calls;
use super::view::{self as comparison, named_sides, parameter, series_of};
use crate::report::html::axis::Axis;
use crate::report::html::chart::{Chart, Dot, PointStyle};
use crate::report::html::{self, Headline, Page, Part, curves, provenance};
use crate::report::view::{Block, Cell, Note, Tone, figures, names, run, series};
use crate::report::{Change, Comparison, Life, Verdict, overview};

/// With more changes than this, the plot shows only those that the verdict rests on.
const MOST_ROWS_OF_EVERY_METRIC: usize = 15;

pub fn page(comparison: &Comparison) -> Page {
    let answer = Headline {
        name: "Verdict".into(),
        section: None,
        figures: vec![("", overview::verdict_cell(comparison.verdict))],
        sentence: comparison.sentence.clone(),
    };
    let mut parts = vec![
        Part::Blocks(comparison::deaths(comparison)),
        Part::Answers(vec![answer]),
        Part::Blocks(comparison::overview(comparison).into_iter().collect()),
        Part::Checks(checks(comparison)),
        Part::Blocks(run::ending(comparison.status, comparison.error.as_deref())),
    ];
    parts.extend(Part::section("findings", run::findings(&comparison.findings, parameter(comparison))));
    if !comparison.call_changes.is_empty() {
        let heading = vec![Block::Heading("Changed calls".into())];
        let mut blocks = [heading, calls::table(&comparison.call_changes)].concat();
        let acceptances = calls::acceptances(comparison);
        if !acceptances.is_empty() {
            blocks.push(Block::Subheading("Accepting a change".into()));
            blocks.extend(acceptances);
        }
        parts.push(Part::Section("calls".into(), vec![Part::Blocks(blocks)]));
    }
    parts.extend(Part::section("warnings", run::warnings(&comparison.warnings)));
    for (index, (name, changes)) in comparison::by_workload(comparison).into_iter().enumerate() {
        parts.push(Part::Section(format!("workload-{}", index + 1), workload(comparison, name, &changes)));
    }
    parts.extend(html::profile::compared(&comparison.profiles, &comparison.profile_changes, parameter(comparison)));
    let mut method =
        vec![Block::Heading("How it was measured".into()).into(), Part::Facts(comparison::method(comparison))];
    for (name, side) in named_sides(comparison) {
        let details = side.report.as_deref().map(provenance::details);
        method.extend(
            details.map(|details| Part::Fold(vec![name.into(), Cell::toned(Tone::Muted, &side.label)], details)),
        );
    }
    parts.extend([Part::Section("provenance".into(), method), provenance::not_meant()]);
    let byline = comparison::sides(comparison).into_iter().map(|side| format!("{}: {}", side.label, side.text));
    Page { title: comparison::title(comparison), byline: byline.collect(), parts }
}

fn checks(comparison: &Comparison) -> Vec<Note> {
    if comparison.paired.is_some() {
        return overview::checks(comparison, "Findings");
    }
    overview::checks(comparison, "New findings").into_iter().filter(|check| check.label != "Cleanup").collect()
}

fn workload(comparison: &Comparison, name: &str, changes: &[&Change]) -> Vec<Part> {
    let mut parts = vec![Block::Heading(name.into()).into(), Part::charts([intervals(comparison, changes)])];
    if let (Some(base), Some(candidate)) = (series_of(&comparison.base, name), series_of(&comparison.candidate, name))
        && base.points.len() > 1
    {
        let limit_ms = comparison.candidate.report.as_ref().and_then(|report| report.config.knee.p99_ms);
        parts.push(Part::charts(curves::overlaid(base, candidate, limit_ms)));
    }
    parts.push(Part::Blocks(comparison::table(comparison, changes)));
    parts.extend(comparison::bottlenecks(comparison, name, changes).map(Part::from));
    for (title, side) in named_sides(comparison) {
        let fold = |series| {
            Part::Fold(vec![format!("{title} by itself").into()], vec![Part::Blocks(series::figures_explained(series))])
        };
        parts.extend(series_of(side, name).map(fold));
    }
    parts
}

/// A row for each change: its estimate and interval, against no change and against the smallest that counts.
fn intervals(comparison: &Comparison, changes: &[&Change]) -> Option<Chart> {
    // The long lives have few pairs and bars of their own, and would dwarf the rest.
    let short =
        changes.iter().filter(|change| change.life == Life::Short || change.verdict == Some(Verdict::Regression));
    let estimated = short.filter_map(|change| Some((*change, figures::known(change.ratio)?, change.interval?)));
    let mut rows: Vec<(&Change, f64, [f64; 2])> = estimated.collect();
    if rows.len() > MOST_ROWS_OF_EVERY_METRIC {
        rows.retain(|(change, ..)| change.verdict.is_some());
    }
    rows.first()?;
    let main_bar = comparison.paired.as_ref()?.min_change;
    // Older reports have one bar for all their figures.
    let bar = |change: &Change| change.verdict.map(|_| change.min_change.unwrap_or(main_bar).min(0.9));
    let least = rows.iter().filter_map(|(change, ..)| bar(change)).fold(main_bar, f64::max).min(0.75);
    // One wild interval of a figure that decides nothing must not flatten the rest.
    let reach = rows.iter().flat_map(|(change, ratio, bounds)| {
        let widest = if change.verdict.is_some() { 11.0 } else { 2.0 };
        [*ratio, bounds[0].min(widest), bounds[1].min(widest)]
    });
    let x = Axis::of_ratios(reach.chain([1.0 - 1.2 * least, 1.0 + 1.2 * least]))?;
    let names = rows.iter().map(|(change, ..)| comparison::subject(change, parameter(comparison)));
    let mut chart = Chart::of_rows("changes", "Change from base to candidate", "candidate against base", x, names);
    for (row, least) in rows.iter().enumerate().filter_map(|(row, (change, ..))| Some((row, bar(change)?))) {
        chart.area("unrun", [1.0 - least, 1.0 + least], [Chart::row(row) - 0.3, Chart::row(row) + 0.3]);
    }
    chart.key("unrun", "too small to count");
    chart.vertical_rule("ink", 1.0, "");
    for (row, (change, ratio, bounds)) in rows.into_iter().enumerate() {
        let class = match change.verdict {
            Some(Verdict::NoChange) => "first",
            Some(verdict) => overview::verdict_cell(verdict).tone.class(),
            None => "base",
        };
        let subject = comparison::subject(change, parameter(comparison));
        let [base, candidate] =
            [change.base, change.candidate].map(|side| figures::shown(side, |own| change.metric.amount(own)));
        let dot = Dot {
            x: ratio,
            y: Chart::row(row),
            bar: Some(bounds.map(|bound| [bound, Chart::row(row)])),
            shape: if change.verdict.is_some() { PointStyle::Solid } else { PointStyle::Hollow },
            joined: false,
            tip: format!(
                "{subject}: {} ({}){}\nfrom {base} to {candidate}",
                figures::change(ratio),
                figures::range(bounds, figures::change),
                change.verdict.map(|verdict| format!(", {}", names::spaced(verdict))).unwrap_or_default(),
            ),
        };
        chart.dots(class, [dot]);
    }
    chart.shape_key(PointStyle::Solid, "decides the verdict");
    chart.shape_key(PointStyle::Hollow, "for information");
    chart.caption =
        "More throughput is better; more of anything else is worse. A bar that reaches the edge may go on beyond it."
            .into();
    Some(chart)
}
