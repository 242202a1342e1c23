//! JUnit XML. A case fails for what fails the command, and for a server that died. A sweep is meant to go past
//! what the server can take, so a point that did not qualify is skipped with its reasons.

use super::view::{self, Note, Tone, names, one_line};
use super::{Finding, Header, Parameter, Status};
use crate::humanize;
pub use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

pub(super) fn render(suites: Vec<TestSuite>) -> String {
    let mut junit = quick_junit::Report::new("kneepoint");
    junit.add_test_suites(suites);
    let xml = junit.to_string().expect("the XML is text, and a vector takes any write");
    // The schema allows this count on each suite, and not on the element around them, which comes first.
    xml.replacen(&format!(r#" skipped="{}""#, junit.skipped), "", 1)
}

pub fn ending(status: Status, error: Option<&str>) -> TestCase {
    let outcome = match status {
        Status::Complete => TestCaseStatus::success(),
        _ => failed(NonSuccessKind::Error, error.unwrap_or(names::status(status).1)),
    };
    case("completion", outcome, "")
}

pub fn findings(findings: &[Finding], parameter: Option<&Parameter>) -> TestCase {
    let lines: Vec<String> = findings.iter().map(|finding| line(&view::run::finding(finding, parameter))).collect();
    let status =
        if lines.is_empty() { TestCaseStatus::success() } else { failed(NonSuccessKind::Failure, &lines.join("\n")) };
    case("correctness", status, "")
}

/// Every kind of result has this suite, if its plan limits an operation's calls.
pub(super) fn call_budgets(header: &Header) -> Option<TestSuite> {
    let cases = header.call_budgets.iter().map(|budget| noted(&budget.operation, &view::run::call_budget(budget)));
    (!header.call_budgets.is_empty()).then(|| suite("call budgets", "", cases))
}

pub fn noted(name: &str, note: &Note) -> TestCase {
    match note.tone {
        Tone::Bad => case(name, failed(NonSuccessKind::Failure, &note.text), ""),
        Tone::Doubt => case(name, skipped(&note.text), ""),
        _ => case(name, TestCaseStatus::success(), &note.text),
    }
}

pub fn warnings(warnings: &[super::Warning]) -> String {
    warnings.iter().map(|warning| format!("{} {}\n", warning.message, warning.advice)).collect()
}

pub fn line(note: &Note) -> String {
    format!("{}: {}", note.label, note.text)
}

pub fn case(name: &str, status: TestCaseStatus, output: &str) -> TestCase {
    let mut case = TestCase::new(one_line(name), status);
    if !output.is_empty() {
        case.set_system_out(humanize::printable(output));
    }
    case
}

pub fn suite(name: &str, output: &str, cases: impl IntoIterator<Item = TestCase>) -> TestSuite {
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

pub fn skipped(message: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(one_line(message).trim_end());
    status
}

pub fn failed(kind: NonSuccessKind, message: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status
        .set_message(one_line(message.lines().next().unwrap_or_default()))
        .set_description(humanize::printable(message));
    status
}
