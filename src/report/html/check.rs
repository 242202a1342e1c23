//! The page of a check.

use super::{Answer, Page, Part};
use crate::analysis::Check;
use crate::report::view::{Cell, check, figures};

pub fn page(result: &Check) -> Page {
    let answer = Answer {
        name: "Result".into(),
        section: None,
        figures: vec![("", Cell::toned(check::result(result).tone, if result.passed { "passed" } else { "failed" }))],
        sentence: format!("{}.", result.sentence),
    };
    let parts = vec![Part::Answers(vec![answer]), Part::Blocks(check::details(result))];
    Page { title: check::title(result), byline: vec![figures::time(&result.preflight.started_at)], parts }
}
