//! A capacity report as JUnit cases and as rows.

use crate::analysis::explain::retries::retries;
use crate::humanize;
use crate::report::csv::{Record, Rows, bound, number, plain, text};
use crate::report::junit::{
    NonSuccessKind, TestCase, TestCaseStatus, TestSuite, case, ending, failed, findings, line, noted, skipped, suite,
    warnings,
};
use crate::report::view::{self, figures, names};
use crate::report::{Assessment, Parameter, Point, Report, Series, ServerNeed, Stage, TrialFailure};

pub fn test_suites(report: &Report) -> Vec<TestSuite> {
    let parameter = &report.config.parameter;
    let mut checks = vec![ending(report.status, report.error.as_deref())];
    checks.push(if report.findings.is_empty() {
        noted("correctness", &view::run::correctness(report))
    } else {
        findings(&report.findings, Some(parameter))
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
        let death =
            series.estimate.as_ref().filter(|trial| trial.died()).and_then(|trial| trial.checks.failure.as_ref());
        let estimate = death.map(|death| case("first guess", died(death), ""));
        suite(&series.workload, &series.sentence, estimate.into_iter().chain(cases))
    });
    [suite("run", &warnings(&report.warnings), checks)].into_iter().chain(workloads).collect()
}

fn point(parameter: &Parameter, point: &Point) -> TestCase {
    let result = view::series::result(point);
    let death = point
        .trials
        .iter()
        .filter_map(|trial| trial.checks.failure.as_ref())
        .find(|failure| failure.stage == Stage::Load);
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
    lines.extend((point.retries > 0).then(|| format!("Clients made {}.", retries(point.retries))));
    lines.extend(point.error_causes.iter().map(|cause| line(&view::point::error_cause(cause, ""))));
    lines.extend(point.trials.iter().filter_map(|trial| Some(trial.checks.failure.as_ref()?.message.clone())));
    let spoke = point
        .trials
        .iter()
        .filter(|trial| trial.checks.failure.is_none())
        .find_map(|trial| trial.checks.server_output.as_ref());
    lines.extend(spoke.map(|output| format!("The server's last output:\n{output}")));
    case(&names::value(parameter, point.value), status, &lines.join("\n"))
}

fn died(death: &TrialFailure) -> TestCaseStatus {
    failed(NonSuccessKind::Failure, &format!("The server died: {}", death.message))
}

pub fn rows(report: &Report) -> Rows {
    let rows = report.series.iter().flat_map(|series| series.points.iter().map(|point| row(report, series, point)));
    Rows::of(row(report, &Series::default(), &Point::default()), rows)
}

fn row(report: &Report, series: &Series, point: &Point) -> Record {
    let (latency, server) = (&point.latency_ms, &point.resources.server);
    let was_run = point.was_run();
    // One row has no room for the streams of several operations.
    let streams: Vec<_> = point.operations.values().filter_map(|operation| operation.stream.as_ref()).collect();
    let stream = streams.first().filter(|_| streams.len() == 1);
    let required = report.required_of(series);
    let sizing = required.and_then(|required| required.sizing.as_ref());
    let of_services = |figure: fn(&ServerNeed) -> Option<f64>| {
        let services = sizing.into_iter().flat_map(|sizing| &sizing.services);
        let figures: Vec<String> =
            services.filter_map(|(name, need)| Some(format!("{name}={}", figure(need)?))).collect();
        text(&figures.join(" "))
    };
    vec![
        ("workload", text(&series.workload)),
        ("parameter", text(&series.parameter.to_string())),
        ("value", point.value.to_string()),
        ("assessment", names::serialised(point.assessment)),
        ("reasons", point.reasons.iter().map(names::serialised).collect::<Vec<_>>().join(" ")),
        ("knee", view::series::is_knee(series, point).to_string()),
        ("asked_rate", number(point.asked_rate)),
        ("held_rate", plain(point.held_rate)),
        ("throughput", number(point.throughput)),
        ("samples", point.samples.to_string()),
        ("errors", point.errors.to_string()),
        ("p50_ms", number(latency.p50)),
        ("p50_low_ms", bound(latency.p50_interval, 0)),
        ("p50_high_ms", bound(latency.p50_interval, 1)),
        ("p95_ms", number(latency.p95)),
        ("p99_ms", number(latency.p99)),
        ("p99_low_ms", bound(latency.p99_interval, 0)),
        ("p99_high_ms", bound(latency.p99_interval, 1)),
        ("max_ms", number(latency.max)),
        ("mean_ms", number(latency.mean)),
        ("lower_bound", latency.lower_bound.to_string()),
        ("server_cores", number(server.cores)),
        ("server_cpu_ms_per_operation", number(server.cpu_ms_per_operation)),
        ("server_peak_rss_bytes", plain(server.peak_rss_bytes)),
        ("bottleneck", plain(was_run.then(|| names::serialised(point.bottleneck.kind)))),
        ("bottleneck_service", text(point.bottleneck.service.as_deref().unwrap_or_default())),
        ("run_status", names::serialised(report.status)),
        ("gates_passed", report.gates_passed.to_string()),
        ("connections", plain(point.connections)),
        ("reconnects", point.reconnects.to_string()),
        ("capacity_lower", plain(series.bracket.lower)),
        ("capacity_upper", plain(series.bracket.upper)),
        ("limited_by", plain(series.bracket.limited_by.map(names::serialised))),
        ("attribution", plain(was_run.then(|| names::serialised(point.attribution)))),
        ("renewals", point.renewals.to_string()),
        ("first_message_p50_ms", number(stream.and_then(|of| of.first_message_ms.p50))),
        ("first_message_p95_ms", number(stream.and_then(|of| of.first_message_ms.p95))),
        ("gap_p50_ms", number(stream.and_then(|of| of.gap_ms.p50))),
        ("gap_p99_ms", number(stream.and_then(|of| of.gap_ms.p99))),
        ("messages_per_second", number(stream.and_then(|of| of.messages_per_second))),
        (
            "time_per_output_token_p50_ms",
            number(stream.and_then(|of| of.tokens.as_ref()?.time_per_output_token_ms.p50)),
        ),
        ("tokens_per_second", number(stream.and_then(|of| of.tokens.as_ref()?.tokens_per_second))),
        ("goodput", number(stream.and_then(|of| of.tokens.as_ref()?.goodput))),
        ("services_cpu_ms_per_operation", text(&view::resources::cpu_of_services(&point.resources))),
        ("total_cpu_ms_per_operation", number(point.resources.total_cpu_ms_per_operation)),
        ("retries", point.retries.to_string()),
        ("required", plain(required.map(|required| required.value))),
        ("server_cores_needed", number(sizing.and_then(|sizing| sizing.server.cores))),
        ("services_cores_needed", of_services(|need| need.cores)),
        ("connections_needed", of_services(|need| need.connections.map(|count| count as f64))),
        ("more_cores_help", plain(sizing.and_then(|sizing| sizing.more_cores_help))),
    ]
}
