//! A capacity report as text.

use crate::commands::shared::retyped::{retyped, same_subject};
use crate::report::view::run::{
    CAUTIONS, call_budget, cleanup, correctness, crash_checks, deaths, design, ending, findings, requirement, status,
    title, units, warnings,
};
use crate::report::view::{Block, Note, Summary, Tone, next, notes, profile, series};
use crate::report::{Report, Status};

pub fn summary(report: &Report) -> Summary {
    let heading = vec![Block::Title(title(report)), Block::SmallPrint(design(&report.config))];
    let profiled = profile::answers(&report.profiles, &report.config.parameter);
    let answers =
        report.series.iter().map(series::answer).chain(profiled).chain(report.requirements.iter().map(requirement));
    let details = [
        report.series.iter().flat_map(series::summary).collect(),
        profile::summary(&report.profiles, &report.config.parameter),
        findings(&report.findings, Some(&report.config.parameter)),
        crash_checks(report),
        warnings(&report.warnings),
    ];
    Summary {
        opening: [heading, deaths(report, ""), ending(report.status, report.error.as_deref())].concat(),
        answer: notes(answers.chain(report.call_budgets.iter().map(call_budget)))
            .into_iter()
            .chain(next_question(report))
            .collect(),
        details: details.concat(),
        method: vec![
            status(report),
            correctness(report),
            cleanup(report.cleanup_complete),
            units(report.units),
            Note::new(Tone::Muted, "Caution", CAUTIONS),
        ],
    }
}

/// After a sweep of rates that missed the knee, gives its series the search that would find it.
pub fn offer_a_search(report: &mut Report) {
    let (config, status) = (&report.header.config, report.header.status);
    // `find` lacks these, or they would tie it to the sweep's terms.
    let dropped = ["rates", "repeat", "duration", "seed", "require", "history", "quick", "crash_check"];
    let limit = config.knee.p99_ms.map(|ms| ms.to_string());
    let added = limit.as_deref().map_or(Vec::new(), |ms| vec!["--p99-ms", ms]);
    for series in report.series.iter_mut().filter(|series| series.missed_the_knee(config, status)) {
        series.next_command = retyped(config, "find", |id| !dropped.contains(&id), &added);
    }
}

pub fn next_question(report: &Report) -> Vec<Block> {
    let config = &report.config;
    if let Some(search) = report.series.iter().find_map(|series| series.next_command.clone()) {
        return next("This command searches for the limit, with no list of rates to guess.", Some(search));
    }
    let is_sound = report.status == Status::Complete && report.gates_passed && config.shard.is_none();
    let has_died = report.series.iter().any(|series| series.died.is_some());
    if !is_sound || has_died || !report.series.iter().any(|series| series.bracket.lower.is_some()) {
        Vec::new()
    } else if config.server.is_some() {
        let init = ["kneepoint", "init"].map(String::from).into();
        next("That was the built-in server. In a project's folder, this command writes a plan for yours.", Some(init))
    } else if config.search().is_none() {
        next("This command searches for the highest rate that the server takes.", same_subject(config, "find", &[]))
    } else if report.profiles.is_empty() {
        next(
            "This command names the query, the pool, the lock or the code behind that limit.",
            same_subject(config, "why", &[]),
        )
    } else if report.series.len() == 1 {
        next("This command shows whether the server comes back after a burst.", same_subject(config, "spike", &[]))
    } else {
        Vec::new()
    }
}
