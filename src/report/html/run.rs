//! The page of a run: the answer first, then each workload, then where the figures came from.

use super::answer::{self, Answer};
use super::{Page, Part, curves, point, provenance, warnings_check};
use crate::report::view::{self, Block, Note, run, series};
use crate::report::{Report, Series};

/// Past this many points in a run, only each workload's telling point has charts of its own.
const MOST_POINTS_WITH_CHARTS: usize = 256;

const NOT_MEANT: [(&str, &str); 6] = [
    ("Not production capacity", "A short synthetic run on one machine certifies nothing about production."),
    ("Not an idle host", "The generator competes with the server for the same machine."),
    ("Not an overload test", "A closed loop slows down with its server. Only a rate sweep keeps pushing."),
    ("Clients are not users", "Users pause between requests. Only a plan with think time counts users."),
    ("Not one unit", "Operations of different kinds cost different amounts, so workloads do not compare."),
    ("Not a promise", run::CAUTIONS),
];

pub fn page(report: &Report) -> Page {
    let config = &report.config;
    let checks = [run::status(report), run::correctness(report), run::cleanup(report.cleanup_complete)];
    let mut parts = vec![
        Part::Blocks(run::deaths(report, "")),
        Part::Checks(checks.into_iter().chain([warnings_check(&report.warnings)]).collect()),
        Part::Blocks(run::ending(report.status, report.error.as_deref())),
    ];
    parts.extend(Part::section("findings", run::findings(&report.findings, Some(&config.parameter))));
    let linked = |(index, series)| Answer {
        section: was_run(series).then(|| section_id(index)),
        ..answer::of(series, config.search.is_some())
    };
    parts.push(Part::Answers(report.series.iter().enumerate().map(linked).collect()));
    parts.extend(view::notes(view::profile::answers(&report.profiles, &config.parameter)).map(Part::from));
    parts.push(Part::Blocks(view::next::after_run(report)));
    parts.extend(Part::section("requirements", run::requirements(report)));
    parts.extend(Part::section("crash-checks", run::crash_checks(report)));
    parts.extend(Part::section("warnings", run::warnings(&report.warnings)));

    let all_charts = report.series.iter().map(|series| series.points.len()).sum::<usize>() <= MOST_POINTS_WITH_CHARTS;
    for (index, series) in report.series.iter().enumerate().filter(|(_, series)| was_run(series)) {
        let searched_ms = config.search.and_then(|_| config.shared_objective(&series.workload)?.p99_ms);
        parts.push(Part::Section(section_id(index), workload(series, config.knee.p99_ms.or(searched_ms), all_charts)));
    }
    parts.extend(super::profile::of_run(&report.profiles, &config.parameter));
    parts.push(provenance::section(report));
    parts.push(not_meant());
    Page {
        title: run::title(report),
        byline: vec![provenance::byline(&report.started_at, &report.host), run::design(config)],
        parts,
    }
}

pub fn not_meant() -> Part {
    let heading = Block::Heading("What this result does not mean".into());
    Part::Section(
        "limits".into(),
        vec![heading.into(), Part::Facts(NOT_MEANT.map(|(label, text)| Note::plain(label, text)).into())],
    )
}

fn was_run(series: &Series) -> bool {
    series.points.iter().any(|point| point.was_run())
}

fn section_id(index: usize) -> String {
    format!("workload-{}", index + 1)
}

fn workload(series: &Series, limit_ms: Option<f64>, all_charts: bool) -> Vec<Part> {
    let mut blocks = series::figures_explained(series);
    blocks.extend(view::resources::tables(series));
    let mut parts = vec![
        Block::Heading(series.workload.clone()).into(),
        Part::charts(curves::of_series(series, limit_ms).into_iter().chain(curves::of_streams(series))),
        Part::Blocks(blocks),
    ];
    let telling = series.bottleneck_point().map(|point| point.value);
    let run = series.points.iter().filter(|point| point.was_run());
    parts.push(Block::Subheading("Each point in detail".into()).into());
    parts.extend(run.map(|each| point::fold(series, each, all_charts || telling == Some(each.value))));
    parts
}
