//! Two saved runs: did the knee or the capacity move?

use super::comparable::{broken_invariant, difference, new_findings, old_finding, shared_finding, side, unfit};
use super::position::{Position, capacity, knee, sufficient};
use super::searches;
use crate::analysis::capacity::knee::has_rule;
use crate::analysis::explain::phrases::per_second;
use crate::analysis::explain::warnings::host_differences;
use crate::analysis::levels::level;
use crate::analysis::{
    Attribution, Change, Comparison, Kind, Metric, Report, SCHEMA, Series, Verdict, Warning, WarningKind, ratio,
};
use crate::humanize::{assignments, counted, latency};
use crate::record::{Level, Parameter, Status};
use crate::{Error, Result};
use std::collections::HashMap;

/// Separate runs often differ by one swept value through noise alone.
const SHIFT_THAT_COUNTS: i32 = 2;
/// Separate runs of one build on a quiet machine do not differ by this factor.
const SURE_SWING: f64 = 1.5;
/// From this factor on, two lower bounds are no ground for `no_change`.
const DOUBTFUL_SWING: f64 = 1.25;

/// Judges whether the candidate's knee or capacity has moved from the base's. Two searches differ when their
/// brackets are more than 5% apart.
///
/// # Errors
///
/// [`Error::Refused`] for debug runs, timing runs and single shards, and for runs whose values,
/// workloads, windows or rules differ.
pub fn compare(base: &Report, candidate: &Report) -> Result<Comparison> {
    compare_by(base, candidate, None)
}

/// `min_change` is for searches.
pub(crate) fn compare_by(base: &Report, candidate: &Report, min_change: Option<f64>) -> Result<Comparison> {
    let sides = [("base", base), ("candidate", candidate)];
    if let Some((name, why)) = sides.iter().find_map(|(name, report)| Some((name, unfit(report)?))) {
        return Err(Error::Refused(format!("cannot compare: the {name} {why}")));
    }
    if let Some(difference) = difference(&base.config, &candidate.config) {
        return Err(Error::Refused(format!(
            "cannot compare these runs: {difference}; measure both with the same settings"
        )));
    }
    if min_change.is_some() && base.config.search.is_none() {
        let remedy = "leave it out, since a move of two swept values is what counts between these runs";
        return Err(Error::Refused(format!("--min-change applies to the reports of `kneepoint find`; {remedy}")));
    }
    let min_change = base.config.search.map(|_| min_change.unwrap_or(searches::MIN_CHANGE));
    let findings = new_findings(base, candidate);
    let unfinished = sides.iter().find(|(_, report)| report.status != Status::Complete);
    let mut grounds: Vec<(Verdict, String)> = Vec::new();
    // A base that was cut short may never have got to where it breaks the same invariant.
    if let Some(finding) = findings.first().filter(|_| base.status == Status::Complete) {
        grounds.push((Verdict::Regression, broken_invariant(finding)));
    }
    let candidates: HashMap<&String, &Series> =
        candidate.series.iter().map(|series| (&series.workload, series)).collect();
    let mut changes = Vec::new();
    for before in &base.series {
        let Some(after) = candidates.get(&before.workload) else {
            grounds.push((Verdict::Inconclusive, format!("the candidate has no results for {}", before.workload)));
            continue;
        };
        if let Some(death) = after.died.as_ref().filter(|_| before.died.is_none() && base.status == Status::Complete) {
            // A base that failed lower down was never put to that load.
            let base_lived = before.points.iter().any(|point| point.value >= death.value && point.samples > 0);
            let at = level(&after.parameter, death.value);
            let clause = format!("the candidate's server died in {} at {at}, and the base's did not", after.workload);
            grounds.splice(..0, base_lived.then_some((Verdict::Regression, clause)));
        }
        if let Some(min_change) = min_change {
            let (change, clause) = searches::change(before, after, min_change);
            let verdict = change.verdict.filter(|_| unfinished.is_none());
            grounds.extend(verdict.map(|verdict| (verdict, clause)));
            changes.push(Change { verdict, ..change });
            continue;
        }
        let moves = moves(base, before, after);
        for moved in &moves {
            let decides = unfinished.is_none() && moved.decides_among(&moves);
            changes.push(moved.change(decides));
            if decides {
                grounds.push((moved.verdict(), moved.clause().unwrap_or_default()));
            }
        }
        if let Some((change, clause)) = swing([base, candidate], [before, after]).filter(|_| unfinished.is_none()) {
            grounds.extend(change.verdict.map(|verdict| (verdict, clause)));
            changes.push(change);
        }
    }
    if let Some((name, report)) = unfinished {
        let how = if report.status == Status::Interrupted { "was interrupted" } else { "failed" };
        grounds.push((Verdict::Inconclusive, format!("the {name} run {how}, so its figures are incomplete")));
    }
    let verdict = Verdict::of_all(grounds.iter().map(|ground| ground.0));
    let mut sentences = vec![sentence(verdict, grounds, &changes, min_change.is_some())];
    sentences.extend(old_finding(base, candidate));
    Ok(Comparison {
        schema: SCHEMA,
        kind: Kind::Comparison,
        verdict,
        sentence: sentences.join(" "),
        base: side("base".into(), base),
        candidate: side("candidate".into(), candidate),
        changes,
        findings: findings.into_iter().cloned().collect(),
        warnings: warnings(base, candidate),
        min_change,
        ..Comparison::default()
    })
}

fn warnings(base: &Report, candidate: &Report) -> Vec<Warning> {
    let shared = shared_finding(base, candidate).map(|finding| {
        let message = format!("The {} invariant is broken in {} in both runs.", finding.invariant, finding.workload);
        Warning::new(WarningKind::SharedFinding, message, "Mend it first: wrong answers can be quick ones.")
    });
    let [before, after] = [base, candidate].map(|of| format!("{} ({})", of.config.target, of.config.protocol));
    let targets = (before != after).then(|| {
        let message = format!("The base measured {before}, and the candidate {after}.");
        Warning::new(WarningKind::UnlikeTargets, message, "Check that these are the runs you meant.")
    });
    let vars = (base.config.vars != candidate.config.vars).then(|| {
        let [before, after] = [base, candidate].map(|of| assignments(&of.config.vars));
        let message = format!("The base ran with {before}, and the candidate with {after}.");
        Warning::new(WarningKind::UnlikeVariables, message, "Check that this is the change you meant to judge.")
    });
    let hosts = host_differences(&base.host, &candidate.host).map(|differences| {
        let message = format!("The runs come from unlike machines: {differences}.");
        Warning::new(WarningKind::UnlikeHosts, message, "Measure both on one machine, best with `kneepoint ab`.")
    });
    let noisy = [("base", base), ("candidate", candidate)].into_iter().flat_map(|(name, report)| {
        let own = report.warnings.iter().filter(|warning| warning.kind == WarningKind::NoisyHost);
        own.map(move |warning| Warning { message: format!("In the {name}: {}", warning.message), ..warning.clone() })
    });
    [shared, targets, vars, hosts].into_iter().flatten().chain(noisy).collect()
}

/// A server can get far slower while every value still qualifies. A ladder shows that in its best throughput,
/// and a sweep that found no limit in its median latency at the top.
fn swing(reports: [&Report; 2], series: [&Series; 2]) -> Option<(Change, String)> {
    let are_bounds = series.iter().all(|series| series.bracket.lower.is_some() && series.bracket.upper.is_none());
    let is_ladder = reports[0].config.is_flat_out(&series[0].workload);
    let [from, to] = series.map(|series| match is_ladder {
        true => series.point(series.peak),
        false => series.points.last().filter(|_| are_bounds && series.knee.is_none()),
    });
    let (from, to) = (from?, to?);
    let (metric, write, [base, candidate]): (_, fn(f64) -> String, _) = match is_ladder {
        true => (Metric::Throughput, per_second, [from.throughput?, to.throughput?]),
        false => (Metric::P50, latency, [from.latency_ms.p50?, to.latency_ms.p50?]),
    };
    let slowdown = if is_ladder { ratio(base, candidate) } else { ratio(candidate, base) }?;
    let slower = if slowdown > 1.0 { 1 } else { 0 };
    let is_the_servers = [from, to][slower].attribution == Attribution::Server
        && reports[slower].warnings.iter().all(|warning| warning.kind != WarningKind::NoisyHost)
        && host_differences(&reports[0].host, &reports[1].host).is_none();
    let verdict = match slowdown {
        _ if !is_ladder && (slowdown < SURE_SWING || candidate <= reports[1].config.knee.floor_ms) => return None,
        SURE_SWING.. if is_ladder && is_the_servers => Verdict::Regression,
        SURE_SWING.. => Verdict::Inconclusive,
        DOUBTFUL_SWING.. if are_bounds => Verdict::Inconclusive,
        _ if 1.0 / slowdown >= SURE_SWING && is_the_servers => Verdict::Improvement,
        _ => return None,
    };
    let (workload, name) = (series[0].workload.clone(), if is_ladder { "best throughput" } else { "median latency" });
    let doubt = if verdict == Verdict::Inconclusive { ", which only `kneepoint ab` can tell from noise" } else { "" };
    let clause = format!("the {name} of {workload} went from {} to {}{doubt}", write(base), write(candidate));
    let (ratio, base, candidate) = (ratio(candidate, base), Some(base), Some(candidate));
    Some((Change { workload, metric, base, candidate, ratio, verdict: Some(verdict), ..Change::default() }, clause))
}

fn sentence(verdict: Verdict, grounds: Vec<(Verdict, String)>, changes: &[Change], are_searches: bool) -> String {
    let mut clauses: Vec<String> = grounds
        .into_iter()
        .filter(|ground| ground.0 == verdict && !ground.1.is_empty())
        .map(|ground| ground.1)
        .collect();
    if verdict != Verdict::NoChange || are_searches {
        return verdict.because(&clauses);
    }
    if !clauses.is_empty() {
        return format!(
            "{} A shift of one value does not count, since noise alone can cause it.",
            verdict.because(&clauses)
        );
    }
    let compared = [Metric::Knee, Metric::Capacity, Metric::Sufficient].into_iter().filter(|&metric| {
        changes.iter().any(|change| change.metric == metric && change.verdict == Some(Verdict::NoChange))
    });
    clauses.push(format!(
        "{} did not move",
        crate::humanize::list(compared.map(|metric| format!("the {}", metric.name())))
    ));
    let beyond = changes.iter().any(|change| change.verdict.is_some() && change.note.is_some());
    let caveat = if beyond { " A change beyond the values tested would not show." } else { "" };
    format!("{}{caveat}", verdict.because(&clauses))
}

/// One figure of one workload in both runs.
struct Move<'a> {
    workload: &'a str,
    metric: Metric,
    from: Position,
    to: Position,
}

fn moves<'a>(base: &Report, before: &'a Series, after: &Series) -> Vec<Move<'a>> {
    let moved = |metric, place: fn(&Series) -> Position| Move {
        workload: &before.workload,
        metric,
        from: place(before),
        to: place(after),
    };
    match base.config.parameter {
        Parameter::MaxInFlight => vec![moved(Metric::Sufficient, sufficient)],
        _ if has_rule(&base.config) => vec![moved(Metric::Knee, knee), moved(Metric::Capacity, capacity)],
        _ => vec![moved(Metric::Capacity, capacity)],
    }
}

impl Move<'_> {
    /// Whether the workload's verdict rests on this figure. One that is open yields to one that is decided.
    fn decides_among(&self, moves: &[Self]) -> bool {
        let is_open = |moved: &Self| moved.verdict() == Verdict::Inconclusive;
        !is_open(self) || self.to.is_off_scale || moves.iter().all(is_open)
    }

    /// The least and the most that it can have moved.
    fn shifts(&self) -> [i32; 2] {
        [self.to.bounds[0] - self.from.bounds[1], self.to.bounds[1] - self.from.bounds[0]]
    }

    /// The move that is certain.
    fn shift(&self) -> i32 {
        let [least, most] = self.shifts();
        least.max(0) + most.min(0)
    }

    fn verdict(&self) -> Verdict {
        let is_narrow = self.shifts().iter().all(|shift| shift.abs() < SHIFT_THAT_COUNTS);
        let is_known = self.from.value.is_some() || self.from.is_off_scale;
        match self.shift() {
            shift if shift <= -SHIFT_THAT_COUNTS => Verdict::Regression,
            SHIFT_THAT_COUNTS.. => Verdict::Improvement,
            _ if is_narrow && is_known && self.to.value.is_some() => Verdict::NoChange,
            _ => Verdict::Inconclusive,
        }
    }

    fn note(&self) -> Option<String> {
        match (&self.from.note, &self.to.note) {
            (None, None) => None,
            (Some(from), Some(to)) if from == to => Some(format!("in both, {from}")),
            (from, to) => {
                let notes = [("base", from), ("candidate", to)].into_iter();
                let notes: Vec<_> =
                    notes.filter_map(|(side, note)| Some(format!("in the {side}, {}", note.as_ref()?))).collect();
                Some(notes.join("; "))
            }
        }
    }

    /// What happened, unless it stayed where it was.
    fn clause(&self) -> Option<String> {
        let subject = format!("the {} of {}", self.metric.name(), self.workload);
        if self.verdict() == Verdict::Inconclusive {
            let why = self.note().unwrap_or("the values below it were not measured well enough".into());
            return Some(format!("{subject} cannot be compared ({why})"));
        }
        let shift = Some(self.shift()).filter(|&shift| shift != 0)?;
        let verb = if (shift < 0) == (self.metric == Metric::Sufficient) { "rose" } else { "fell" };
        let by = counted(shift.unsigned_abs().into(), "value");
        Some(format!("{subject} {verb} by {by}, from {} to {}", self.from.words, self.to.words))
    }

    fn change(&self, is_judged: bool) -> Change {
        let (base, candidate) = (self.from.value.map(Level::get), self.to.value.map(Level::get));
        let verdict = Some(self.verdict()).filter(|_| is_judged);
        // Two bounds have no ratio.
        let are_bounds = self.from.is_lower_bound && self.to.is_lower_bound;
        Change {
            workload: self.workload.to_owned(),
            metric: self.metric,
            base,
            candidate,
            ratio: base.zip(candidate).and_then(|(base, candidate)| ratio(candidate, base)).filter(|_| !are_bounds),
            shift: verdict.filter(|&verdict| verdict != Verdict::Inconclusive).map(|_| self.shift()),
            verdict,
            note: self.note(),
            ..Change::default()
        }
    }
}
