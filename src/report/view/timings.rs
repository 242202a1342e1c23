//! Phase timings as a tree, with the cost of each phase side by side across the swept values.

use super::figures::{self, figure};
use super::{Block, Cell, Column, Note, Row, Table, Tone, first_notes, names, notes};
use crate::humanize;
use crate::report::{Phase, Point, Series, Timings, Trial};
use indexmap::{IndexMap, IndexSet};

const SUBMIT: &str = "client.submit";
/// The readers keep this many phases a process, so more is a damaged report.
const MOST_PHASES: usize = 1024;
const MOST_DEPTH: usize = 12;

/// The server's RPC that a phase belongs to, or `None` for the client's phases.
type Group<'a> = Option<&'a str>;
/// Each phase's parent.
type Parents<'a> = IndexMap<&'a str, Option<&'a str>>;

/// The trials of one point that have timings: the complete captures, if there are any.
struct TimedPoint<'a> {
    point: &'a Point,
    trials: Vec<&'a Timings>,
    complete: bool,
}

impl<'a> TimedPoint<'a> {
    fn of(point: &'a Point) -> Option<Self> {
        let is_complete = |trial: &Trial| trial.phases.timing_capture_complete == Some(true);
        let complete = point.trials.iter().any(is_complete);
        let kept = point.trials.iter().filter(|trial| is_complete(trial) == complete);
        let trials: Vec<_> = kept.filter_map(|trial| trial.phases.timings.as_ref()).collect();
        (!trials.is_empty()).then_some(Self { point, trials, complete })
    }

    /// How many of the client's calls of one sort were seen, if any.
    fn calls(&self, call: &str) -> Option<f64> {
        let phases = self.trials.iter().filter_map(|timings| timings.client.get(call));
        phases.map(|phase| phase.count as f64).reduce(|sum, count| sum + count)
    }

    /// `None` if no such span was seen: a missing record is not a cost of zero.
    fn total_ms(&self, group: Group, name: &str) -> Option<f64> {
        let phases = self.trials.iter().filter_map(|timings| match group {
            None => timings.client.get(name),
            Some(rpc) => timings.server.get(rpc)?.get(name),
        });
        phases.map(|phase| phase.total_ms).reduce(|sum, ms| sum + ms)
    }
}

pub fn profile(series: &Series) -> Vec<Block> {
    let captures: Vec<TimedPoint> = series.points.iter().filter_map(TimedPoint::of).collect();
    if captures.is_empty() {
        return Vec::new();
    }
    let groups = groups(&captures);
    let client = groups.get(&None).into_iter().flatten();
    let calls: IndexSet<&str> = client.filter(|(_, parent)| parent.is_none()).map(|(name, _)| *name).collect();
    let unit = if calls.iter().all(|call| *call == SUBMIT) { "submit" } else { "call" };
    // A read is one span at the client and the RPC of the same name. Everything else is part of a submit.
    let call_of = |group: Group, name: &str| {
        let own = group.map_or_else(|| name.to_owned(), |rpc| format!("client.{rpc}"));
        calls.get(own.as_str()).copied().unwrap_or(SUBMIT)
    };
    let title = |capture: &TimedPoint| {
        format!("{}{}", names::value(&series.parameter, capture.point.value), if capture.complete { "" } else { "*" })
    };
    let columns = [Column::text("phase")].into_iter().chain(captures.iter().map(title).map(Column::figure));
    let row = |name: Cell, depth: usize, cell: &dyn Fn(&TimedPoint) -> Cell| Row {
        cells: [name].into_iter().chain(captures.iter().map(cell)).collect(),
        depth,
        marked: false,
    };

    let mut rows = Vec::new();
    for (group, parents) in &groups {
        let heading = group.map_or_else(|| "in the client".to_owned(), |rpc| format!("in the server, for {rpc}"));
        rows.push(row(Cell::toned(Tone::Muted, heading), 0, &|_| Cell::default()));
        for (name, depth) in tree(parents) {
            let call = call_of(*group, name);
            let cost = |capture: &TimedPoint| Some(capture.total_ms(*group, name)? / capture.calls(call)?);
            rows.push(row(name.into(), depth + 1, &|capture| figure(cost(capture), humanize::latency)));
        }
    }
    for call in &calls {
        let counted =
            |capture: &TimedPoint| Cell::toned(Tone::Muted, figures::shown(capture.calls(call), humanize::grouped));
        rows.push(row(Cell::toned(Tone::Muted, format!("count of {call}")), 0, &counted));
    }

    let mut blocks =
        vec![Block::Subheading(format!("Time per {unit}, by phase")), Block::Table(Table::new(columns, rows))];
    blocks.push(Block::SmallPrint(format!(
        "The rows do not add up: a phase includes the phases beneath it, the client's time includes the server's, and \
         phases run side by side. Each figure is a phase's total time over the count of the {unit}s that it serves, \
         warm-up and drain included, so work that a group shares is spread over its members."
    )));
    blocks.extend(notes(first_notes(gaps(series, &captures), 4, "gap")));
    blocks
}

fn gaps(series: &Series, captures: &[TimedPoint]) -> Vec<Note> {
    let gap = |capture: &TimedPoint| {
        let timings = capture.point.trials.iter().filter_map(|trial| trial.phases.timings.as_ref());
        let reasons: IndexSet<&str> = timings.flat_map(|timings| &timings.incomplete).map(String::as_str).collect();
        let label = if capture.complete { "Incomplete repeats left out" } else { "* Incomplete" };
        let label = format!("{label} at {}", names::value(&series.parameter, capture.point.value));
        let text = reasons.into_iter().collect::<Vec<_>>().join("; ");
        (!capture.complete || !text.is_empty()).then(|| Note::new(Tone::Doubt, label, text))
    };
    captures.iter().filter_map(gap).collect()
}

/// Every phase that any capture saw, the client's first.
fn groups<'a>(captures: &[TimedPoint<'a>]) -> IndexMap<Group<'a>, Parents<'a>> {
    let mut seen: IndexMap<(Group, &str), &Phase> = IndexMap::new();
    for timings in captures.iter().flat_map(|capture| &capture.trials) {
        let server = timings.server.iter().map(|(rpc, phases)| (Some(rpc.as_str()), phases));
        for (group, phases) in [(None, &timings.client)].into_iter().chain(server) {
            seen.extend(phases.iter().map(|(name, phase)| ((group, name.as_str()), phase)));
        }
    }
    let mut groups: IndexMap<Group, Parents> = IndexMap::new();
    for ((group, name), phase) in seen.into_iter().take(MOST_PHASES) {
        groups.entry(group).or_default().insert(name, phase.parent.as_deref());
    }
    groups.sort_by_cached_key(|group, _| group.is_some());
    groups
}

/// The phases depth first, each once. One whose parent is missing, or is its own descendant, becomes a root.
fn tree<'a>(parents: &Parents<'a>) -> IndexMap<&'a str, usize> {
    let roots = parents.iter().filter(|(_, parent)| parent.is_none_or(|parent| !parents.contains_key(parent)));
    let mut order = IndexMap::new();
    for root in roots.map(|(name, _)| name).chain(parents.keys()) {
        let mut pending = vec![(*root, 0)];
        while let Some((name, depth)) = pending.pop() {
            if !order.contains_key(name) {
                order.insert(name, MOST_DEPTH.min(depth));
                let children = parents.iter().rev().filter(|(_, parent)| **parent == Some(name));
                pending.extend(children.map(|(child, _)| (*child, depth + 1)));
            }
        }
    }
    order
}
