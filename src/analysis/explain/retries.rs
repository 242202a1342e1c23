//! What clients' retries hid: they are in no count of errors.

use crate::analysis::levels::level;
use crate::analysis::{Point, Series, Warning, WarningKind, total};
use crate::humanize::{count, counted};
use crate::record::Trial;

/// `1 retry`, `2 retries`.
pub fn retries(number: u64) -> String {
    format!("{} {}", count(number), if number == 1 { "retry" } else { "retries" })
}

/// The point at a series' capacity, if it would have had errors but for retries.
pub fn capacity_with_retries(series: &Series) -> Option<&Point> {
    series.point(series.bracket.lower).filter(|point| point.retried_successes > 0)
}

pub fn capacity_clause(series: &Series) -> Option<String> {
    let point = capacity_with_retries(series)?;
    Some(format!(
        "It takes {} only thanks to retries: there, {} of {} failed at first.",
        level(&series.parameter, point.value),
        count(point.retried_successes),
        counted(point.samples, "operation")
    ))
}

pub fn warning<'a>(trials: impl Iterator<Item = &'a Trial> + Clone) -> Option<Warning> {
    let sum = |of: fn(&Trial) -> u64| total(trials.clone().map(of));
    let causes = trials.clone().flat_map(|trial| &trial.counts.retry_causes);
    let commonest = causes.clone().max_by_key(|cause| cause.count)?;
    let is_only = causes.clone().all(|of| (&of.operation, &of.cause) == (&commonest.operation, &commonest.cause));
    let hidden = match sum(|trial| trial.counts.retried_successes) {
        0 => "and those operations still failed".into(),
        errors => format!("which hid {}", counted(errors, "error")),
    };
    let message = format!(
        "Clients made {} in {} ({}{}: {}), {hidden}.",
        retries(sum(|trial| trial.counts.retries)),
        counted(sum(Trial::attempts), "operation"),
        if is_only { "" } else { "such as " },
        commonest.operation,
        commonest.cause,
    );
    let advice = "A try that was made again is no error, but it adds to the load and to the latency. \
                  Remove `retry` to count it as one.";
    Some(Warning::new(WarningKind::Retried, message, advice))
}
