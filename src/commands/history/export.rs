//! A history as JUnit cases and as rows.

use super::answer::{History, Trend, TrendRun};
use super::view;
use crate::report::csv::{Record, Rows, number, plain, text};
use crate::report::junit::{NonSuccessKind, TestCaseStatus, TestSuite, case, failed, skipped, suite};
use crate::report::view::names;
use crate::report::{Level, Status};

pub fn test_suites(history: &History) -> Vec<TestSuite> {
    let saved = |run: &TrendRun| {
        let status = match (run.gates_passed, run.status) {
            _ if run.died => failed(NonSuccessKind::Failure, "the server died under load"),
            (false, _) => failed(NonSuccessKind::Failure, "the run had findings"),
            (true, Status::Complete) => TestCaseStatus::success(),
            (true, status) => skipped(names::status(status).1),
        };
        let capacity = view::capacity(run);
        case(&run.file, status, &format!("knee {}, capacity {capacity}", view::knee(run)))
    };
    let of_trend = |trend: &Trend| {
        let shifts = trend.shifts.iter().map(|shift| format!("\n{}", shift.sentence));
        let output = view::sweep(trend) + &shifts.collect::<String>();
        suite(&view::heading(trend), &output, trend.runs.iter().map(saved))
    };
    history.trends.iter().map(of_trend).collect()
}

pub fn rows(history: &History) -> Rows {
    let rows = history.trends.iter().flat_map(|trend| trend.runs.iter().map(|run| row(trend, run)));
    Rows::of(row(&Trend::default(), &TrendRun::default()), rows)
}

fn row(trend: &Trend, run: &TrendRun) -> Record {
    let git = run.git.as_ref();
    vec![
        ("target", text(&trend.target)),
        ("workload", text(&trend.workload)),
        ("parameter", text(&trend.parameter)),
        ("file", text(&run.file)),
        ("started_at", text(&run.started_at)),
        ("commit", text(git.map_or("", |git| &git.commit))),
        ("branch", text(git.and_then(|git| git.branch.as_deref()).unwrap_or_default())),
        ("dirty", plain(git.map(|git| git.dirty))),
        ("run_status", names::serialised(run.status)),
        ("gates_passed", run.gates_passed.to_string()),
        ("knee_status", names::serialised(run.knee_status)),
        ("knee", plain(run.knee)),
        ("capacity", number(run.capacity.and_then(|capacity| capacity.value).map(Level::get))),
        ("ceiling_not_reached", plain(run.capacity.map(|capacity| capacity.ceiling_not_reached))),
        ("throughput", number(run.throughput)),
        ("capacity_upper", plain(run.bracket.upper)),
        ("limited_by", plain(run.bracket.limited_by.map(names::serialised))),
        ("vars", text(&trend.vars.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "))),
    ]
}
