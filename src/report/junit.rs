//! JUnit XML. A case fails for what fails the command, and for a server that died. A sweep is meant to go past
//! what the server can take, so a point that did not qualify is skipped with its reasons.

use super::document::Subject;
use super::view::{self, Note, Tone, figures, names, one_line};
use super::{
    Assessment, Comparison, Finding, Parameter, Point, Report, Stage, Status, TrialFailure, Verdict, WarningKind,
};
use crate::analysis::{Bisection, Check, History, Trend, TrendRun};
use crate::humanize;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

pub(super) fn render(subject: Subject) -> String {
    let mut junit = quick_junit::Report::new("kneepoint");
    junit.add_test_suites(match subject {
        Subject::Capacity(report) => run(report),
        Subject::Comparison(comparison) => changes(comparison),
        Subject::History(history) => trends(history),
        Subject::Bisection(bisection) => commits(bisection),
        Subject::Check(check) => calls(check),
        Subject::Spike(spike) => with_verdict(view::course::of_spike(spike), []),
        Subject::Soak(soak) => with_verdict(
            view::course::of_soak(soak),
            soak.answer
                .trends
                .iter()
                .map(|trend| Note::new(view::course::wear(trend.verdict).tone, trend.subject(), &trend.note)),
        ),
        // A setting that loses fails nothing.
        Subject::Tuning(of) => with_verdict(
            view::tuning::of(of),
            of.answer.ranking.iter().map(|ranked| match &ranked.reason {
                Some(why) => Note::new(Tone::Doubt, view::tuning::name(ranked), why),
                None => Note::plain(view::tuning::name(ranked), view::tuning::standing(&of.answer, ranked).text),
            }),
        ),
    });
    let xml = junit.to_string().expect("the XML is text, and a vector takes any write");
    // The schema allows this count on each suite, and not on the element around them, which comes first.
    xml.replacen(&format!(r#" skipped="{}""#, junit.skipped), "", 1)
}

fn run(report: &Report) -> Vec<TestSuite> {
    let parameter = &report.config.parameter;
    let mut checks = vec![ending(report.status, report.error.as_deref())];
    checks.push(match report.findings.is_empty() {
        true => noted("correctness", &view::run::correctness(report)),
        false => findings(&report.findings, Some(parameter)),
    });
    checks.push(noted("cleanup", &view::run::cleanup(report.cleanup_complete)));
    for result in &report.requirements {
        checks.push(noted(&format!("required capacity of {}", result.workload), &view::run::requirement(result)));
    }
    for check in &report.crash_checks {
        let note = view::run::crash_check(check, parameter);
        checks.push(noted(&format!("crash check of {}", note.label), &note));
    }
    let workloads = report.series.iter().map(|series| {
        let cases = series.points.iter().map(|each| point(&series.parameter, each));
        let death = series.estimate.as_ref().filter(|trial| trial.died()).and_then(|trial| trial.failure.as_ref());
        let estimate = death.map(|death| case("first guess", died(death), ""));
        suite(&series.workload, &series.sentence, estimate.into_iter().chain(cases))
    });
    [suite("run", &warnings(&report.warnings), checks)].into_iter().chain(workloads).collect()
}

fn point(parameter: &Parameter, point: &Point) -> TestCase {
    let result = view::series::result(point);
    let death =
        point.trials.iter().filter_map(|trial| trial.failure.as_ref()).find(|failure| failure.stage == Stage::Load);
    let status = match point.assessment {
        _ if let Some(death) = death => died(death),
        Assessment::Passed => TestCaseStatus::success(),
        Assessment::NotRun => skipped("not run"),
        _ => skipped(&format!("{} ({}). {}", result.text, result.aside, point.notes.join(" "))),
    };
    let [p50, p95, p99, max] = view::point::quantiles(&point.latency_ms).map(|cell| cell.text);
    let mut lines = vec![format!(
        "{} ops/s, {}, {}; p50 {p50}, p95 {p95}, p99 {p99}, max {max}",
        figures::shown(point.throughput, humanize::significant),
        humanize::counted(point.samples, "sample"),
        humanize::counted(point.errors, "error"),
    )];
    lines.extend(point.error_causes.iter().map(|cause| line(&view::point::error_cause(cause, ""))));
    lines.extend(point.trials.iter().filter_map(|trial| Some(trial.failure.as_ref()?.message.clone())));
    let spoke =
        point.trials.iter().filter(|trial| trial.failure.is_none()).find_map(|trial| trial.server_output.as_ref());
    lines.extend(spoke.map(|output| format!("The server's last output:\n{output}")));
    case(&names::value(parameter, point.value), status, &lines.join("\n"))
}

fn died(death: &TrialFailure) -> TestCaseStatus {
    failed(NonSuccessKind::Failure, &format!("The server died: {}", death.message))
}

fn changes(comparison: &Comparison) -> Vec<TestSuite> {
    let parameter = view::comparison::parameter(comparison);
    let shared = comparison.warnings.iter().find(|warning| warning.kind == WarningKind::SharedFinding);
    let mut checks = vec![
        judged("verdict", comparison.verdict, &comparison.sentence),
        ending(comparison.status, comparison.error.as_deref()),
        match shared.filter(|_| comparison.findings.is_empty()) {
            Some(warning) => case("correctness", skipped(&warning.message), ""),
            None => findings(&comparison.findings, parameter),
        },
    ];
    checks.extend(
        comparison.paired.as_ref().map(|paired| noted("cleanup", &view::run::cleanup(paired.cleanup_complete))),
    );
    let workloads = view::comparison::by_workload(comparison).into_iter().map(|(workload, changes)| {
        let cases = changes.into_iter().filter_map(|change| {
            let [base, candidate] = [change.base, change.candidate]
                .map(|number| figures::shown(number, |number| change.metric.amount(number)));
            let interval = change.interval.map(|bounds| format!(" ({})", figures::range(bounds, figures::change)));
            let (interval, note) = (interval.unwrap_or_default(), change.note.as_deref().unwrap_or_default());
            let text = format!("from {base} to {candidate}{interval}. {note}");
            Some(judged(&view::comparison::subject(change, parameter), change.verdict?, text.trim_end()))
        });
        suite(workload, "", cases)
    });
    [suite("comparison", &warnings(&comparison.warnings), checks)].into_iter().chain(workloads).collect()
}

fn trends(history: &History) -> Vec<TestSuite> {
    let saved = |run: &TrendRun| {
        let status = match (run.gates_passed, run.status) {
            _ if run.died => failed(NonSuccessKind::Failure, "the server died under load"),
            (false, _) => failed(NonSuccessKind::Failure, "the run had findings"),
            (true, Status::Complete) => TestCaseStatus::success(),
            (true, status) => skipped(names::status(status).1),
        };
        let capacity = view::history::capacity(run);
        case(&run.file, status, &format!("knee {}, capacity {capacity}", view::history::knee(run)))
    };
    let of_trend = |trend: &Trend| {
        let shifts = trend.shifts.iter().map(|shift| format!("\n{}", shift.sentence));
        let output = view::history::sweep(trend) + &shifts.collect::<String>();
        suite(&view::history::heading(trend), &output, trend.runs.iter().map(saved))
    };
    history.trends.iter().map(of_trend).collect()
}

fn commits(bisection: &Bisection) -> Vec<TestSuite> {
    let checks = [
        noted("answer", &view::bisection::answer(bisection)),
        ending(bisection.status, bisection.error.as_deref()),
        noted("cleanup", &view::run::cleanup(bisection.cleanup_complete)),
    ];
    vec![suite("bisection", &warnings(&bisection.warnings), checks)]
}

fn with_verdict(verdict: view::verdict::Verdict<'_>, parts: impl IntoIterator<Item = Note>) -> Vec<TestSuite> {
    let header = verdict.header;
    let mut cases = vec![
        noted("verdict", &verdict.answer()),
        ending(header.status, header.error.as_deref()),
        noted("cleanup", &view::run::cleanup(header.cleanup_complete)),
    ];
    cases.extend(header.config.race.is_none().then(|| findings(&header.findings, Some(&header.config.parameter))));
    cases.extend(parts.into_iter().map(|note| noted(&note.label, &note)));
    vec![suite(&names::serialised(header.kind), &warnings(&header.warnings), cases)]
}

fn calls(check: &Check) -> Vec<TestSuite> {
    let calls = check.preflight.calls.iter().map(view::check::outcome).map(|note| noted(&note.label, &note));
    let findings = check.preflight.findings.iter().map(|text| noted("correctness", &Note::new(Tone::Bad, "", text)));
    let cleanup = noted("cleanup", &view::run::cleanup(check.preflight.cleanup_complete));
    vec![suite("check", &check.sentence, calls.chain(findings).chain([cleanup]))]
}

fn ending(status: Status, error: Option<&str>) -> TestCase {
    let outcome = match status {
        Status::Complete => TestCaseStatus::success(),
        _ => failed(NonSuccessKind::Error, error.unwrap_or(names::status(status).1)),
    };
    case("completion", outcome, "")
}

fn findings(findings: &[Finding], parameter: Option<&Parameter>) -> TestCase {
    let lines: Vec<String> = findings.iter().map(|finding| line(&view::run::finding(finding, parameter))).collect();
    let status = match lines.is_empty() {
        true => TestCaseStatus::success(),
        false => failed(NonSuccessKind::Failure, &lines.join("\n")),
    };
    case("correctness", status, "")
}

fn judged(name: &str, verdict: Verdict, text: &str) -> TestCase {
    let (tone, word) = names::verdict(verdict);
    noted(name, &Note::new(tone, "", format!("{word}: {text}")))
}

fn noted(name: &str, note: &Note) -> TestCase {
    match note.tone {
        Tone::Bad => case(name, failed(NonSuccessKind::Failure, &note.text), ""),
        Tone::Doubt => case(name, skipped(&note.text), ""),
        _ => case(name, TestCaseStatus::success(), &note.text),
    }
}

fn warnings(warnings: &[super::Warning]) -> String {
    warnings.iter().map(|warning| format!("{} {}\n", warning.message, warning.advice)).collect()
}

fn line(note: &Note) -> String {
    format!("{}: {}", note.label, note.text)
}

fn case(name: &str, status: TestCaseStatus, output: &str) -> TestCase {
    let mut case = TestCase::new(one_line(name), status);
    if !output.is_empty() {
        case.set_system_out(humanize::printable(output));
    }
    case
}

fn suite(name: &str, output: &str, cases: impl IntoIterator<Item = TestCase>) -> TestSuite {
    let mut suite = TestSuite::new(one_line(name));
    for mut case in cases {
        case.set_classname(format!("kneepoint.{}", one_line(name)));
        suite.add_test_case(case);
    }
    if !output.is_empty() {
        suite.set_system_out(humanize::printable(output));
    }
    suite
}

fn skipped(message: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(one_line(message).trim_end());
    status
}

fn failed(kind: NonSuccessKind, message: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status
        .set_message(one_line(message.lines().next().unwrap_or_default()))
        .set_description(humanize::printable(message));
    status
}
