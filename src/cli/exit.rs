//! Exit codes, and which one a result earns.

use super::stdio;
use crate::Error;
use crate::analysis::{Bisection, Check, Choice, Header, Outcome, Recovery, Soak, Spike, Tuning, Wear};
use crate::report::{Comparison, Report, Status, Verdict};
use std::process::ExitCode;

/// Where several apply the greatest wins, so the order here is the order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exit {
    Success,
    Inconclusive,
    /// A regression, or a capacity under `--require`.
    FellShort,
    Refused,
    CouldNotMeasure,
    Finding,
    Signal(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::FellShort => 1,
            Exit::Refused => 2,
            Exit::Finding => 3,
            Exit::CouldNotMeasure => 4,
            Exit::Inconclusive => 5,
            Exit::Signal(number) => 128 + number,
        })
    }
}

impl Exit {
    /// Tells the user of an error, and gives its code.
    pub fn after(error: &Error) -> Self {
        stdio::error(&error.to_string());
        match error {
            Error::Refused(_) => Self::Refused,
            Error::Failed(_) | Error::Interrupted => Self::CouldNotMeasure,
        }
    }

    pub fn when(self, applies: bool) -> Self {
        if applies { self } else { Self::Success }
    }

    pub fn of_run(report: &Report) -> Self {
        let unfinished = report.status != Status::Complete || !report.cleanup_complete;
        let fell_short = Self::FellShort.when(report.requirements.iter().any(|result| !result.met));
        Self::Finding.when(!report.gates_passed).max(Self::CouldNotMeasure.when(unfinished)).max(fell_short)
    }

    pub fn of_check(check: &Check) -> Self {
        let failed = Self::CouldNotMeasure.when(!check.passed || !check.preflight.cleanup_complete);
        Self::Finding.when(!check.preflight.findings.is_empty()).max(failed)
    }

    pub fn of_bisection(bisection: &Bisection) -> Self {
        let outcome = match bisection.outcome {
            Outcome::Found => Self::FellShort,
            Outcome::NoRegression => Self::Success,
            Outcome::Range | Outcome::Gradual | Outcome::Inconclusive => Self::Inconclusive,
        };
        outcome.max(Self::CouldNotMeasure.when(bisection.status != Status::Complete || !bisection.cleanup_complete))
    }

    fn and_ending(self, header: &Header) -> Self {
        self.max(Self::CouldNotMeasure.when(header.status != Status::Complete || !header.cleanup_complete))
    }

    pub fn of_spike(Spike { header, answer, .. }: &Spike) -> Self {
        let verdict = match answer.verdict {
            Recovery::Recovered => Self::Success,
            Recovery::NotRecovered => Self::FellShort,
            Recovery::Inconclusive => Self::Inconclusive,
        };
        verdict.and_ending(header).max(Self::Finding.when(!header.gates_passed))
    }

    pub fn of_soak(Soak { header, answer, .. }: &Soak) -> Self {
        let verdict = match answer.verdict {
            Wear::Stable => Self::Success,
            Wear::Degrading => Self::FellShort,
            Wear::Inconclusive => Self::Inconclusive,
        };
        verdict.and_ending(header).max(Self::Finding.when(!header.gates_passed))
    }

    /// A setting that breaks an invariant only loses the race, as long as another one wins it.
    pub fn of_tuning(Tuning { header, answer }: &Tuning) -> Self {
        let verdict = match answer.verdict {
            Choice::Confirmed => Self::Success,
            Choice::NoneQualified => Self::FellShort.max(Self::Finding.when(!header.gates_passed)),
            Choice::Inconclusive => Self::Inconclusive,
        };
        verdict.and_ending(header)
    }

    pub fn of_comparison(comparison: &Comparison) -> Self {
        let verdict = match comparison.verdict {
            Verdict::Regression => Self::FellShort,
            Verdict::Inconclusive => Self::Inconclusive,
            Verdict::Improvement | Verdict::NoChange => Self::Success,
        };
        // Saved runs had their own exit codes; between them, a new finding is a regression.
        let Some(paired) = &comparison.paired else { return verdict };
        let unfinished = comparison.status != Status::Complete || !paired.cleanup_complete;
        verdict.max(Self::CouldNotMeasure.when(unfinished)).max(Self::Finding.when(!comparison.findings.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Finding, Paired};

    #[test]
    fn a_run_earns_its_gravest_code() {
        let good = Report { gates_passed: true, cleanup_complete: true, ..Report::default() };
        for (report, expected) in [
            (Report { status: Status::Failed, gates_passed: false, ..good.clone() }, Exit::Finding),
            (Report { status: Status::Interrupted, ..good.clone() }, Exit::CouldNotMeasure),
            (Report { cleanup_complete: false, ..good.clone() }, Exit::CouldNotMeasure),
            (good, Exit::Success),
        ] {
            assert_eq!(Exit::of_run(&report), expected);
        }
    }

    #[test]
    fn a_finding_is_a_regression_between_saved_runs_and_a_finding_in_pairs() {
        let saved =
            Comparison { verdict: Verdict::Regression, findings: vec![Finding::default()], ..Comparison::default() };
        assert_eq!(Exit::of_comparison(&saved), Exit::FellShort);
        let mut measured = Comparison { paired: Some(Paired::default()), ..saved };
        assert_eq!(Exit::of_comparison(&measured), Exit::Finding);
        measured.findings.clear();
        assert_eq!(Exit::of_comparison(&measured), Exit::CouldNotMeasure);
    }
}
