//! Cost against size, with the objective's line.

use super::answer::{CostAtSize, GrowthClass, OperationScaling, Scaling, ScalingAnswer};
use super::sizes::Dimension;
use super::summary::{is_plain, ran_out};
use crate::humanize::{cut, latency, latency_or_more};
use crate::record::{Objective, TimeMeasure};
use crate::report::html::axis::{Axis, compact, round_latency};
use crate::report::html::chart::{Chart, Dot, EVERYWHERE, PointStyle};
use crate::report::view::figures::rate;

const MOST_CHARTS: usize = 8;
const COLOURS: [&str; 5] = ["first", "second", "third", "fourth", "fifth"];

/// One for each operation that has something to show, and one for each few flat ones that share an objective.
pub fn all(scaling: &Scaling) -> Vec<Chart> {
    let answer = &scaling.answer;
    let objective =
        |own: &OperationScaling| scaling.header.config.operations.get(&own.name).map(|config| config.objective);
    let mut groups: Vec<Vec<&OperationScaling>> = Vec::new();
    for operation in &answer.operations {
        let has_room = |group: &&mut Vec<&OperationScaling>| {
            is_plain(group[0]) && group.len() < COLOURS.len() && objective(group[0]) == objective(operation)
        };
        match groups.iter_mut().find(has_room).filter(|_| is_plain(operation)) {
            Some(group) => group.push(operation),
            None => groups.push(vec![operation]),
        }
    }
    let charts = groups
        .iter()
        .take(MOST_CHARTS)
        .filter_map(|group| costs(answer, group, objective(group[0]).unwrap_or_default()));
    charts.chain(limits(answer)).collect()
}

/// A log axis has no place for a size of zero.
fn size_axis(answer: &ScalingAnswer) -> Option<Axis> {
    let (smallest, largest) = (answer.sizes.first()?.0, answer.sizes.last()?.0);
    let axis = if smallest > 0.0 { Axis::log_spanning(smallest, largest) } else { Axis::spanning(smallest, largest) };
    Some(axis.with_margin(0.05).labelled(answer.sizes.iter().map(|&size| (size.0, answer.over.label(size)))).thinned())
}

fn size_title(over: &Dimension) -> String {
    if *over == Dimension::Data { "times today's data".into() } else { cut(&over.subject(), 40) }
}

fn costs(answer: &ScalingAnswer, operations: &[&OperationScaling], objective: Objective) -> Option<Chart> {
    let limit = objective.limits().filter(|(measure, ..)| *measure == TimeMeasure::Latency).last();
    let all = operations.iter().flat_map(|own| &own.costs);
    let mut heights: Vec<f64> = all.flat_map(|cost| [cost.ms, cost.percentile_ms]).flatten().collect();
    if heights.is_empty() {
        return None;
    }
    heights.extend(limit.map(|(.., ms)| ms));
    let x = size_axis(answer)?;
    let y = if x.is_logarithmic() {
        Axis::logarithmic(heights, round_latency)?
    } else {
        Axis::linear(heights, |ms| if ms > 0.0 { round_latency(ms) } else { "0".into() })?
    };
    let title = if let [only] = operations {
        format!("Latency of {}", cut(&only.name, 40))
    } else {
        "Latency of flat operations".into()
    };
    let mut chart = Chart::new("latency", title, size_title(&answer.over), x, y);
    for (operation, colour) in operations.iter().zip(COLOURS) {
        chart.dots(colour, operation.costs.iter().filter_map(|cost| dot(operation, cost, &answer.over)));
        chart.key(colour, if operations.len() > 1 { cut(&operation.name, 30) } else { "median".into() });
    }
    if let [only] = operations {
        if let Some((measure, q, _)) = limit.filter(|(_, q, _)| *q > 0.5) {
            let percentile = |cost: &CostAtSize| {
                let y = cost.percentile_ms?;
                let tip = format!("{} at {}: {}", measure.name(q), answer.over.at(cost.size), latency(y));
                Some(Dot { x: cost.size.0, y, shape: PointStyle::Hollow, tip, ..Dot::default() })
            };
            chart.dots("base", only.costs.iter().filter_map(percentile));
            chart.shape_key(PointStyle::Hollow, &measure.name(q));
        }
        if let Some((lower, upper)) = only.bracket.lower.zip(only.bracket.upper) {
            chart.area("knee", [lower.0, upper.0], EVERYWHERE);
            chart.key("band", "the objective breaks");
        }
        chart.shape_key(PointStyle::Triangle, "at least");
        if only.curve.jump.is_some() {
            chart.caption = "The line has a gap where the cost jumps.".into();
        } else if only.curve.growth == GrowthClass::Linear && answer.sizes[0].0 > 0.0 {
            chart.caption = "Any fixed cost flattens the start of the line, and is left out of the exponent.".into();
        }
    }
    if let Some((measure, q, ms)) = limit {
        chart.horizontal_rule("limit", ms, format!("objective: {} ≤ {}", measure.name(q), round_latency(ms)));
    }
    Some(chart)
}

fn dot(operation: &OperationScaling, cost: &CostAtSize, over: &Dimension) -> Option<Dot> {
    let y = cost.ms?;
    let dot = Dot {
        x: cost.size.0,
        y,
        shape: if cost.lower_bound { PointStyle::Triangle } else { PointStyle::Solid },
        joined: !cost.lower_bound && operation.curve.jump.is_none_or(|jump| jump.to != cost.size),
        tip: format!(
            "{} at {}: {}",
            cut(&operation.name, 40),
            over.at(cost.size),
            latency_or_more(y, cost.lower_bound)
        ),
        bar: None,
    };
    Some(dot.with_interval(cost.interval))
}

fn limits(answer: &ScalingAnswer) -> Option<Chart> {
    let y = Axis::linear(answer.limits.iter().map(|limit| limit.throughput), compact)?;
    let title = "The most operations a second";
    let mut chart = Chart::new("throughput", title, size_title(&answer.over), size_axis(answer)?, y);
    let dots = answer.limits.iter().map(|limit| {
        let why = ran_out(limit).map(|what| format!("\nWhat runs out: {what}")).unwrap_or_default();
        let shape = if limit.lower_bound { PointStyle::Triangle } else { PointStyle::Solid };
        let tip = format!("{} at {}{why}", rate(limit.throughput), answer.over.at(limit.size));
        Dot { x: limit.size.0, y: limit.throughput, shape, joined: true, tip, bar: None }
    });
    chart.dots("first", dots);
    chart.shape_key(PointStyle::Triangle, "at least");
    Some(chart)
}
