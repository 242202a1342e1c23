//! The page of a run: the answer first, then each workload, then where the figures came from.

use super::headline;
use crate::report::html::curves::LatencyLimit;
use crate::report::html::{self, Headline, Page, Part, curves, point, provenance, warnings_check};
use crate::report::view::{self, Block, run, series};
use crate::report::{Report, Series};

/// Past this many points in a run, only each workload's telling point has charts of its own.
const MOST_POINTS_WITH_CHARTS: usize = 256;

pub fn page(report: &Report) -> Page {
    let config = &report.config;
    let checks = [run::status(report), run::correctness(report), run::cleanup(report.cleanup_complete)];
    let mut parts = vec![
        Part::Blocks(run::deaths(report, "")),
        Part::Checks(checks.into_iter().chain([warnings_check(&report.warnings)]).collect()),
        Part::Blocks(run::ending(report.status, report.error.as_deref())),
    ];
    parts.extend(Part::section("findings", run::findings(&report.findings, Some(&config.parameter))));
    let linked = |(index, series): (usize, &Series)| Headline {
        section: series.was_run().then(|| section_id(index)),
        ..headline::of(series, config.search().is_some())
    };
    parts.push(Part::Answers(report.series.iter().enumerate().map(linked).collect()));
    parts.extend(view::notes(report.call_budgets.iter().map(run::call_budget)).map(Part::from));
    parts.extend(view::notes(view::profile::answers(&report.profiles, &config.parameter)).map(Part::from));
    parts.push(Part::Blocks(super::view::next_question(report)));
    parts.extend(Part::section("requirements", run::requirements(report)));
    parts.extend(Part::section("crash-checks", run::crash_checks(report)));
    parts.extend(Part::section("warnings", run::warnings(&report.warnings)));

    let all_charts = report.series.iter().map(|series| series.points.len()).sum::<usize>() <= MOST_POINTS_WITH_CHARTS;
    for (index, series) in report.series.iter().enumerate().filter(|(_, series)| series.was_run()) {
        let searched = config.search().and_then(|_| LatencyLimit::of_workload(config, &series.workload));
        let limit = config.knee.p99_ms.map(LatencyLimit::on_p99).or(searched);
        parts.push(Part::Section(section_id(index), workload(series, limit, all_charts)));
    }
    parts.extend(html::profile::of_run(&report.profiles, &config.parameter));
    parts.push(provenance::section(report));
    parts.push(provenance::not_meant());
    Page {
        title: run::title(report),
        byline: vec![provenance::byline(&report.started_at, &report.host), run::design(config)],
        parts,
    }
}

fn section_id(index: usize) -> String {
    format!("workload-{}", index + 1)
}

fn workload(series: &Series, limit: Option<LatencyLimit>, all_charts: bool) -> Vec<Part> {
    let mut blocks = series::figures_explained(series);
    blocks.extend(view::resources::tables(series));
    let mut parts = vec![
        Block::Heading(series.workload.clone()).into(),
        Part::charts(curves::of_series(series, limit).into_iter().chain(curves::of_streams(series))),
        Part::Blocks(blocks),
    ];
    let telling = series.bottleneck_point().map(|point| point.value);
    let run = series.points.iter().filter(|point| point.was_run());
    parts.push(Block::Subheading("Each point in detail".into()).into());
    parts.extend(run.map(|each| point::fold(series, each, all_charts || telling == Some(each.value))));
    parts
}
