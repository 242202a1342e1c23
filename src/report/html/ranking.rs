//! The settings of a race, one under the other.

use super::axis::{Axis, compact, round_latency};
use super::chart::{Chart, Dot, Shape};
use crate::analysis::{Place, TuningAnswer};
use crate::humanize;
use crate::report::Metric;
use crate::report::view::{figures, names, tuning};

pub fn chart(answer: &TuningAnswer) -> Option<Chart> {
    let rows: Vec<_> =
        answer.ranking.iter().filter_map(|ranked| Some((ranked, figures::known(ranked.figure)?))).collect();
    let (metric, scale) = (answer.metric, if answer.metric == Metric::Memory { 1024.0 * 1024.0 } else { 1.0 });
    let reach = rows.iter().map(|(ranked, own)| ranked.interval.map_or(*own, |[_, high]| high.min(1.5 * own)) / scale);
    let (label, unit): (fn(f64) -> String, _) = match metric {
        Metric::Throughput => (compact, "operations a second; more is better"),
        Metric::Memory => (compact, "MiB; less is better"),
        _ => (|ms| if ms > 0.0 { round_latency(ms) } else { "0".into() }, "less is better"),
    };
    let x = Axis::sparse(reach, label)?;
    let mut chart = Chart::of_rows(
        "ranking",
        format!("Ranking by {}", names::metric(metric)),
        unit,
        x,
        rows.iter().map(|row| tuning::name(row.0)),
    );
    for (row, (ranked, own)) in rows.into_iter().enumerate() {
        let (y, standing) = (Chart::row(row), tuning::standing(answer, ranked));
        let bounds =
            ranked.interval.map(|bounds| format!(" ({})", figures::range(bounds, |bound| metric.amount(bound))));
        let tip = format!(
            "{}: {}{}, {}",
            humanize::cut(&tuning::name(ranked), 80),
            metric.amount(own),
            bounds.unwrap_or_default(),
            standing.text
        );
        let shape = if ranked.reason.is_some() { Shape::Hollow } else { Shape::Solid };
        let bar = ranked.interval.map(|bounds| bounds.map(|bound| [bound / scale, y]));
        chart.dots(
            if ranked.standing <= Place::Tied { "good" } else { "base" },
            [Dot { x: own / scale, y, bar, shape, joined: false, tip }],
        );
    }
    chart.key("good", "best, or as good");
    chart.shape_key(Shape::Hollow, "did not qualify");
    chart.caption =
        "Bars are 95% intervals. They include the machine's drift, which the table's comparison within rounds lacks."
            .into();
    Some(chart)
}
