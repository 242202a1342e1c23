//! Two searches of one workload: are their brackets apart?

use crate::analysis::compare::comparable::rules_out;
use crate::analysis::levels::levels;
use crate::analysis::{Change, Metric, Series, Verdict, ratio};
use crate::humanize::{percent, signed_percent};
use crate::record::Level;

/// Whether errors are over twice as common at the candidate's lower end as at the base's.
fn errs_more(before: &Series, after: &Series) -> bool {
    let [base, candidate] = [before, after].map(|of| of.point(of.bracket.lower).and_then(|point| point.error_rate));
    base.zip(candidate).is_some_and(|(base, candidate)| candidate > 2.0 * base)
}

/// The change in capacity, and a clause that gives its verdict's ground.
pub fn change(before: &Series, after: &Series, min_change: f64) -> (Change, String) {
    let (base, candidate) = (before.bracket, after.bracket);
    let over = |a: Option<Level>, b: Option<Level>| ratio(a?.0, b?.0);
    // The least and the most that the limit can have been multiplied by.
    let (least, most) = (over(candidate.lower, base.upper), over(candidate.upper, base.lower));
    let [from, to] = [before, after].map(|of| of.bracket.span(|values| levels(&of.parameter, values)));
    let subject = format!("the capacity of {}", before.workload);
    let both = format!("it was {from}, and is {to}");
    let (verdict, clause) = match (least, most) {
        (_, Some(most)) if most < 1.0 - min_change => {
            (Verdict::Regression, format!("{subject} fell by at least {} ({both})", percent(1.0 - most)))
        }
        // A search excuses rare errors, which a comparison must not.
        _ if errs_more(before, after) => (
            Verdict::Inconclusive,
            format!("{subject} now comes with errors that the base did not make as often ({both})"),
        ),
        (Some(least), _) if least > 1.0 + min_change => {
            (Verdict::Improvement, format!("{subject} rose by at least {} ({both})", percent(least - 1.0)))
        }
        (Some(least), Some(most)) if rules_out([least, most], min_change) => {
            (Verdict::NoChange, format!("{subject} moved by no more than {} ({both})", percent(min_change)))
        }
        (Some(least), Some(most)) => {
            let [least, most] = [least, most].map(signed_percent);
            (Verdict::Inconclusive, format!("{subject} changed by anything from {least} to {most} ({both})"))
        }
        _ => (Verdict::Inconclusive, format!("{subject} is not known closely enough ({both})")),
    };
    let change = Change {
        workload: before.workload.clone(),
        metric: Metric::Capacity,
        base: base.lower.map(Level::get),
        candidate: candidate.lower.map(Level::get),
        ratio: over(candidate.lower, base.lower).filter(|_| least.and(most).is_some()),
        interval: least.zip(most).map(Into::into),
        verdict: Some(verdict),
        note: base.limited_by.or(candidate.limited_by).map(|_| both),
        ..Change::default()
    };
    (change, clause)
}
