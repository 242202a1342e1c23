//! The comparison, which `ab` and `compare` give.

pub mod calls;
mod export;
mod page;
pub mod view;

use super::command::DocumentKind;
use crate::report::csv::Rows;
use crate::report::html::{Page, Part};
use crate::report::junit::TestSuite;
use crate::report::view::{Block, Summary};
use crate::report::{
    CallChange, Change, Comparison, Document, Finding, Header, Layout, Paired, Profile, ProfileChange, SlownessCause,
    Verdict, Warning, first_few,
};
use schemars::JsonSchema;
use serde::Serialize;

pub const KIND: DocumentKind = DocumentKind::of::<Comparison, ComparisonAnswer>(Comparison::KIND);

#[derive(Serialize, JsonSchema)]
pub(crate) struct ComparisonAnswer {
    verdict: Verdict,
    /// The verdict in plain English.
    sentence: String,
    /// The file or the build that was compared against.
    base: String,
    /// Between builds, the first 20 differences in the calls to the services, the regressions first.
    call_changes: Vec<CallChange>,
    /// After a regression that timing found, what explains it.
    causes: Vec<SlownessCause>,
    changes: Vec<Change>,
    /// Between builds, each operation of a mix.
    operations: Vec<Change>,
    /// Between builds, how they were measured.
    paired: Option<Paired>,
    /// The first 20 findings that the base does not have.
    findings: Vec<Finding>,
    warnings: Vec<Warning>,
}

impl From<&Comparison> for ComparisonAnswer {
    fn from(comparison: &Comparison) -> Self {
        Self {
            verdict: comparison.verdict,
            sentence: comparison.sentence.clone(),
            base: comparison.base.label.clone(),
            call_changes: first_few(&comparison.call_changes),
            causes: comparison.causes.clone(),
            changes: comparison.changes.clone(),
            operations: comparison.operations.clone(),
            paired: comparison.paired.clone(),
            findings: first_few(&comparison.findings),
            warnings: comparison.warnings.clone(),
        }
    }
}

impl Document for Comparison {
    fn header(&self) -> &Header {
        &self.header
    }

    fn command(&self) -> &'static str {
        if self.paired.is_some() { "ab" } else { "compare" }
    }

    fn brief(&self) -> serde_json::Value {
        serde_json::json!(ComparisonAnswer::from(self))
    }

    fn withhold_verdicts(&mut self) {
        self.header.withhold_verdicts();
        (self.verdict, self.paired, self.causes) = Default::default();
        for changes in [&mut self.changes, &mut self.operations] {
            changes.retain(|change| change.ratio.or(change.difference).is_some());
            for change in changes {
                (change.verdict, change.note) = (None, None);
            }
        }
    }

    fn advice(&self) -> &'static str {
        match self.verdict {
            Verdict::Regression if self.call_changes.iter().any(|change| change.regression) => {
                "Each of comparison.call_changes whose regression is true names an operation and its statement. Correct \
                 those and compare again. Only if the user says that one is deliberate, add an [[accept]] to the plan \
                 with its operation, kind, service and statement."
            }
            Verdict::Regression => {
                "Read comparison.sentence for what got worse, and comparison.causes for why. Correct it and \
                 compare again; if several commits lie between the builds, reliability_bisect finds the one."
            }
            Verdict::Inconclusive => {
                "This is no verdict either way. comparison.sentence says why; a longer terms.budget often settles it."
            }
            Verdict::NoChange | Verdict::Improvement => {
                "No regression was found. Report comparison.sentence and the warnings."
            }
        }
    }

    fn rows(&self) -> Rows {
        export::rows(self)
    }

    fn figures_so_far(&self) -> Vec<Part> {
        let table = |(name, changes): (&str, Vec<_>)| {
            [vec![Block::Subheading(name.into())], view::table(self, &changes)].concat()
        };
        let changed_calls = Some(calls::table(&self.call_changes)).filter(|blocks| !blocks.is_empty());
        changed_calls.into_iter().chain(view::by_workload(self).into_iter().map(table)).map(Part::Blocks).collect()
    }

    fn profiles(&self) -> &[Profile] {
        &self.profiles
    }

    fn profile_changes(&self) -> &[ProfileChange] {
        &self.profile_changes
    }
}

impl Layout for Comparison {
    fn summary(&self) -> Summary {
        view::summary(self)
    }

    fn page(&self) -> Page {
        page::page(self)
    }

    fn test_suites(&self) -> Vec<TestSuite> {
        export::test_suites(self)
    }
}
