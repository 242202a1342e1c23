//! A bisection that follows a change of calls. Counts are exact, so each commit is counted once.

use super::answer::CommitVerdict;
use super::step::ComparedCommits;
use crate::analysis::calls::budgets::call_budgets;
use crate::analysis::calls::changes::CallComparison;
use crate::analysis::{BudgetVerdict, CallChange};
use crate::record::Run;

pub(crate) struct CountedSearch {
    /// The latest commit without the change, and the earliest with it.
    pub between: [usize; 2],
    pub steps: Vec<ComparedCommits>,
    /// The commit to count next.
    pub need: Option<usize>,
}

pub(crate) fn calls_of_the_ends(runs: &[Run]) -> CallComparison {
    CallComparison::between([&runs[0], &runs[runs.len() - 1]], "the good end")
}

/// An operation that keeps to its budget of calls at the good end, and not at the bad one.
pub(crate) fn newly_over_budget(runs: &[Run]) -> Option<String> {
    let mut both = call_budgets(&runs[0]).into_iter().zip(call_budgets(&runs[runs.len() - 1]));
    let (_, bad) = both.find(|(good, bad)| good.verdict == BudgetVerdict::Met && bad.verdict == BudgetVerdict::Over)?;
    Some(bad.operation)
}

/// Whether the later of two commits has an operation over its budget.
pub(crate) fn against_the_budget(runs: &[Run], commits: [usize; 2], operation: &str) -> ComparedCommits {
    let (mut step, later) = (ComparedCommits::undecided(commits), &runs[commits[1]]);
    let budget = call_budgets(later).into_iter().find(|budget| budget.operation == operation);
    if let Some(why) = &later.build.failure {
        (step.reading, step.note) = (CommitVerdict::Skipped, Some(format!("It did not build or start: {why}")));
    } else if let Some(budget) = budget.filter(|_| later.counts.is_some()) {
        (step.reading, step.note) = match budget.verdict {
            BudgetVerdict::Met => (CommitVerdict::Good, None),
            BudgetVerdict::Unknown => (CommitVerdict::Skipped, Some(budget.sentence)),
            BudgetVerdict::Over => (CommitVerdict::Bad, Some(format!("{operation} went over its budget of calls"))),
        };
    }
    step
}

pub(crate) fn follow(runs: &[Run], followed: &CallChange) -> CountedSearch {
    halve(runs, |middle| compare(runs, [0, middle], followed, "the good end"))
}

pub(crate) fn halve(runs: &[Run], step_at: impl Fn(usize) -> ComparedCommits) -> CountedSearch {
    let mut search = CountedSearch { between: [0, runs.len() - 1], steps: Vec::new(), need: None };
    loop {
        let [low, high] = search.between;
        let is_new = |at: &usize| search.steps.iter().all(|step| step.commits[1] != *at);
        let Some(middle) = (low + 1..high).filter(is_new).min_by_key(|at| (2 * at).abs_diff(low + high)) else {
            return search;
        };
        let step = step_at(middle);
        match step.reading {
            CommitVerdict::Good => search.between[0] = middle,
            CommitVerdict::Bad => search.between[1] = middle,
            CommitVerdict::Skipped => {}
            CommitVerdict::Undecided => return CountedSearch { need: Some(middle), ..search },
        }
        search.steps.push(step);
    }
}

/// `earlier_name` is what its sentence calls the first of the two.
pub(crate) fn compare(runs: &[Run], commits: [usize; 2], followed: &CallChange, earlier_name: &str) -> ComparedCommits {
    let (mut step, later) = (ComparedCommits::undecided(commits), &runs[commits[1]]);
    if let Some(why) = &later.build.failure {
        (step.reading, step.note) = (CommitVerdict::Skipped, Some(format!("It did not build or start: {why}")));
        return step;
    } else if later.counts.is_none() {
        return step;
    }
    let calls = CallComparison::between(commits.map(|at| &runs[at]), earlier_name);
    let alike = calls.changes.iter().find(|change| change.is_like(followed));
    step.call_change =
        alike.or_else(|| under_an_earlier_name(&calls, [later, &runs[runs.len() - 1]], followed)).cloned();
    let is_seen = calls.has_compared(&followed.operation, &followed.service, followed.kind);
    if step.call_change.is_some() {
        step.reading = CommitVerdict::Bad;
    } else if is_seen {
        step.reading = CommitVerdict::Good;
    } else {
        let why = calls.warnings.into_iter().next().map(|warning| warning.message);
        (step.reading, step.note) = (CommitVerdict::Skipped, why.or(Some("Its calls could not be counted.".into())));
    }
    step
}

/// A regression of the same kind, to which the bad end adds none: its table or route has been renamed since.
fn under_an_earlier_name<'a>(
    calls: &'a CallComparison,
    commit_and_bad_end: [&Run; 2],
    followed: &CallChange,
) -> Option<&'a CallChange> {
    let own = calls.changes.iter().find(|own| {
        own.regression
            && (&own.operation, &own.service, own.kind) == (&followed.operation, &followed.service, followed.kind)
    })?;
    let since = CallComparison::between(commit_and_bad_end, "").changes;
    (followed.regression && !since.iter().any(|change| change.is_like(followed))).then_some(own)
}
