//! Two sweeps of one workload over the same values: how far did each figure move?

use super::position::{Position, capacity, knee, sufficient};
use crate::analysis::capacity::knee::has_rule;
use crate::analysis::compare::comparable::rules_out;
use crate::analysis::explain::phrases::per_second;
use crate::analysis::explain::warnings::host_differences;
use crate::analysis::{Attribution, Change, Metric, Point, Report, Series, Verdict, WarningKind, ratio};
use crate::humanize::{counted, latency, percent};
use crate::record::{Level, Parameter};

/// Separate runs often differ by one swept value through noise alone.
const SHIFT_THAT_COUNTS: i32 = 2;
/// Separate runs of one build on a quiet machine do not differ by this factor.
const SURE_SWING: f64 = 1.5;

/// Each figure's change, and a clause that gives the ground of its verdict. One that did not move has no clause.
pub fn changes(reports: [&Report; 2], series: [&Series; 2], min_change: f64) -> Vec<(Change, String)> {
    let moves = moves(reports[0], series, min_change);
    let mut changes: Vec<(Change, String)> =
        moves.iter().map(|moved| (moved.change(moved.decides_among(&moves)), moved.clause())).collect();
    changes.extend(throughput(reports, series, min_change));
    changes.extend(median_latency(reports, series));
    // A smaller gain in another figure is no reason to doubt an improvement.
    if changes.iter().any(|(change, _)| change.verdict == Some(Verdict::Improvement)) {
        for (change, _) in &mut changes {
            let is_gain = change.shift > Some(0) || (change.metric == Metric::Throughput && change.ratio > Some(1.0));
            if is_gain && change.verdict == Some(Verdict::Inconclusive) {
                change.verdict = None;
            }
        }
    }
    changes
}

fn swing(workload: &str, metric: Metric, [base, candidate]: [f64; 2], verdict: Verdict) -> Change {
    let (ratio, base, candidate) = (ratio(candidate, base), Some(base), Some(candidate));
    Change { workload: workload.into(), metric, base, candidate, ratio, verdict: Some(verdict), ..Change::default() }
}

/// A server can get far slower while the same values qualify. That shows in the most that it got done, wherever it
/// was given more than it could do.
fn throughput(reports: [&Report; 2], series: [&Series; 2], min_change: f64) -> Option<(Change, String)> {
    let workload = &series[0].workload;
    let is_ladder = reports[0].config.is_flat_out(workload);
    let [from, to] = series.map(|series| if is_ladder { series.point(series.peak) } else { first_overload(series) });
    let (from, to) = (from?, to?);
    let [base, candidate] = [from.throughput?, to.throughput?];
    let factor = ratio(candidate, base).filter(|&factor| !rules_out([factor; 2], min_change))?;
    let slower = if factor < 1.0 { 1 } else { 0 };
    let is_the_servers = [from, to][slower].attribution == Attribution::Server
        && reports[slower].warnings.iter().all(|warning| warning.kind != WarningKind::NoisyHost)
        && host_differences(&reports[0].host, &reports[1].host).is_none();
    // What an overloaded server gets done depends on the overload, so only a ladder's figure is sure.
    let is_sure = is_ladder && is_the_servers;
    let (verdict, doubt) = if is_sure && factor <= 1.0 / SURE_SWING {
        (Verdict::Regression, "")
    } else if is_sure && factor >= SURE_SWING {
        (Verdict::Improvement, "")
    } else {
        (Verdict::Inconclusive, ", which separate runs cannot tell from noise")
    };
    let name = if is_ladder { "best throughput" } else { "throughput in overload" };
    let clause = format!("the {name} of {workload} went from {} to {}{doubt}", per_second(base), per_second(candidate));
    Some((swing(workload, Metric::Throughput, [base, candidate], verdict), clause))
}

fn first_overload(series: &Series) -> Option<&Point> {
    series.points.iter().find(|point| point.held_rate == Some(false))
}

/// A sweep of rates that found no limit shows a slower server only in its median latency at the top.
fn median_latency(reports: [&Report; 2], series: [&Series; 2]) -> Option<(Change, String)> {
    let workload = &series[0].workload;
    let has_no_limit = |of: &&Series| of.bracket.lower.is_some() && of.bracket.upper.is_none() && of.knee.is_none();
    if reports[0].config.is_flat_out(workload) || !series.iter().all(has_no_limit) {
        return None;
    }
    let [base, candidate] = [series[0].points.last()?.latency_ms.p50?, series[1].points.last()?.latency_ms.p50?];
    if ratio(candidate, base)? < SURE_SWING || candidate <= reports[1].config.knee.floor_ms {
        return None;
    }
    let clause = format!(
        "the median latency of {workload} went from {} to {}, which separate runs cannot tell from noise",
        latency(base),
        latency(candidate)
    );
    Some((swing(workload, Metric::P50, [base, candidate], Verdict::Inconclusive), clause))
}

/// One figure of one workload in both runs.
struct Move<'a> {
    workload: &'a str,
    metric: Metric,
    from: Position,
    to: Position,
    min_change: f64,
}

fn moves<'a>(base: &Report, [before, after]: [&'a Series; 2], min_change: f64) -> Vec<Move<'a>> {
    let moved = |metric, place: fn(&Series) -> Position| Move {
        workload: &before.workload,
        metric,
        from: place(before),
        to: place(after),
        min_change,
    };
    match base.config.parameter {
        Parameter::MaxInFlight => vec![moved(Metric::Sufficient, sufficient)],
        _ if has_rule(&base.config) => vec![moved(Metric::Knee, knee), moved(Metric::Capacity, capacity)],
        _ => vec![moved(Metric::Capacity, capacity)],
    }
}

impl Move<'_> {
    /// Whether the workload's verdict rests on this figure. One that cannot be compared yields to one that can.
    fn decides_among(&self, moves: &[Self]) -> bool {
        let is_open = |moved: &Self| moved.verdict() == Verdict::Inconclusive && moved.shift() == 0;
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

    /// Whether the values lie so close together that it cannot have moved by the smallest change.
    fn is_too_small_to_count(&self) -> bool {
        let Some((from, to)) = self.from.between.zip(self.to.between) else { return false };
        rules_out([to[0] / from[1], to[1] / from[0]], self.min_change)
    }

    fn verdict(&self) -> Verdict {
        let is_known = self.from.value.is_some() && self.to.value.is_some();
        if self.shift() <= -SHIFT_THAT_COUNTS {
            Verdict::Regression
        } else if self.shift() >= SHIFT_THAT_COUNTS {
            Verdict::Improvement
        } else if (is_known && self.shifts() == [0, 0]) || self.is_too_small_to_count() {
            Verdict::NoChange
        } else {
            Verdict::Inconclusive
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
    fn clause(&self) -> String {
        let (subject, shift) = (format!("the {} of {}", self.metric.name(), self.workload), self.shift());
        let is_open = self.verdict() == Verdict::Inconclusive;
        if is_open && (shift == 0 || self.to.is_off_scale) {
            let why = self.note().unwrap_or("the values below it were not measured well enough".into());
            return format!("{subject} cannot be compared ({why})");
        }
        if shift == 0 {
            return String::new();
        }
        let verb = if (shift < 0) == (self.metric == Metric::Sufficient) { "rose" } else { "fell" };
        let by = counted(shift.unsigned_abs().into(), "value");
        let reading = match self.verdict() {
            Verdict::Inconclusive => ", which noise alone can cause".into(),
            Verdict::NoChange => format!(", which is within {}", percent(self.min_change)),
            _ => String::new(),
        };
        format!("{subject} {verb} by {by}, from {} to {}{reading}", self.from.words, self.to.words)
    }

    fn change(&self, is_judged: bool) -> Change {
        let (base, candidate) = (self.from.value.map(Level::get), self.to.value.map(Level::get));
        let verdict = is_judged.then(|| self.verdict());
        // Two bounds have no ratio.
        let are_bounds = self.from.is_lower_bound && self.to.is_lower_bound;
        Change {
            workload: self.workload.to_owned(),
            metric: self.metric,
            base,
            candidate,
            ratio: base.zip(candidate).and_then(|(base, candidate)| ratio(candidate, base)).filter(|_| !are_bounds),
            shift: verdict
                .filter(|&verdict| verdict != Verdict::Inconclusive || self.shift() != 0)
                .map(|_| self.shift()),
            verdict,
            note: self.note(),
            ..Change::default()
        }
    }
}
