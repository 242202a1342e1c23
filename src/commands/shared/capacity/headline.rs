//! A workload's result as the first screen gives it: a few large figures that claim no more than its sentence.

use crate::humanize;
use crate::report::html::Headline;
use crate::report::view::{Cell, Tone, figures, names, series};
use crate::report::{Assessment, BottleneckKind, KneeStatus, Level, Parameter, Series};

pub fn of(series: &Series, is_search: bool) -> Headline {
    let mut figures = match (&series.parameter, series.knee_status, series.saturation) {
        _ if is_search => vec![("Takes", capacity(series)), ("Fails at", upper_end(series))],
        (Parameter::MaxInFlight, ..) => vec![("Sufficient", sufficient(series))],
        // A ladder has no knee rule unless the plan sets one, and its saturation says more.
        (Parameter::Clients, KneeStatus::Undetermined | KneeStatus::FailedFirst, Some(value)) => {
            vec![("Capacity", capacity(series)), saturation(series, value)]
        }
        _ => vec![("Capacity", capacity(series)), ("Latency turns up (the knee)", knee(series))],
    };
    figures.extend([("Best throughput", best_throughput(series)), ("What ran out", what_ran_out(series))]);
    figures.extend(memory(series).map(|cell| ("Peak memory", cell)));
    Headline { name: series.workload.clone(), section: None, figures, sentence: series.sentence.clone() }
}

fn at(series: &Series, value: Level) -> String {
    format!("at {}", names::value(&series.parameter, value))
}

fn sufficient(series: &Series) -> Cell {
    let all_failed = series.points.iter().all(|point| point.assessment == Assessment::Failed);
    let otherwise = Cell::toned(Tone::Doubt, if all_failed { "none qualified" } else { "unknown" });
    series.sufficient.map_or(otherwise, |value| names::value(&series.parameter, value).into())
}

fn capacity(series: &Series) -> Cell {
    let text = series.bracket.describe(|values| names::values(&series.parameter, values));
    Cell::toned(if series.bracket.lower.is_some() { Tone::Plain } else { Tone::Doubt }, text)
}

fn upper_end(series: &Series) -> Cell {
    let unknown = Cell::toned(Tone::Muted, "not found");
    series.bracket.upper.map_or(unknown, |upper| names::value(&series.parameter, upper).into())
}

fn saturation(series: &Series, value: Level) -> (&'static str, Cell) {
    let is_top = series.points.iter().rfind(|point| point.throughput.is_some()).is_some_and(|top| top.value == value);
    let (label, aside) =
        if is_top { ("Most throughput at", "the highest tested") } else { ("Throughput stops rising at", "") };
    (label, Cell::from(names::value(&series.parameter, value)).with_aside(aside))
}

fn knee(series: &Series) -> Cell {
    match series.knee_status {
        KneeStatus::Found => series.knee_bracket.span(|values| names::values(&series.parameter, values)).into(),
        status => Cell::toned(Tone::Muted, names::no_knee(status).0).with_aside(names::no_knee(status).1),
    }
}

fn best_throughput(series: &Series) -> Cell {
    let best = figures::figure(series.best_throughput(), figures::rate);
    best.with_aside(series.peak.map(|value| at(series, value)).unwrap_or_default())
}

fn what_ran_out(series: &Series) -> Cell {
    let Some(point) = series.bottleneck_point() else { return figures::UNKNOWN.into() };
    let (tone, words) = match point.bottleneck.kind {
        BottleneckKind::None => (Tone::Muted, "nothing"),
        BottleneckKind::Unknown => (Tone::Muted, "cannot tell"),
        BottleneckKind::ServerCpu => (Tone::Plain, "the server's CPU"),
        BottleneckKind::ServerOneCore => (Tone::Plain, "one CPU core"),
        BottleneckKind::CpuQuota => (Tone::Plain, "the CPU quota"),
        BottleneckKind::Workers => (Tone::Plain, "the server's workers"),
        BottleneckKind::Disk => (Tone::Plain, "the disk"),
        BottleneckKind::Waiting => (Tone::Plain, "perhaps a lock or a pool"),
        BottleneckKind::HostCpu => (Tone::Plain, "the machine's CPU"),
        BottleneckKind::Generator => (Tone::Doubt, "Kneepoint's own CPU"),
    };
    let whose = point.bottleneck.service.as_ref().map(|name| format!(", in {name}")).unwrap_or_default();
    let why = match point.bottleneck.kind {
        BottleneckKind::Workers if !whose.is_empty() => ", which they waited for",
        BottleneckKind::Waiting => "; operations waited while nothing was busy",
        BottleneckKind::Generator => "; the server may do more",
        _ => "",
    };
    Cell::toned(tone, words).with_aside(format!("{}{whose}{why}", at(series, point.value)))
}

fn memory(series: &Series) -> Option<Cell> {
    let point = series::cost_point(series)?;
    let peak = humanize::bytes(point.resources.server.peak_rss_bytes? as f64);
    let services = if point.resources.services.is_empty() { "" } else { ", without its services" };
    Some(Cell::from(peak).with_aside(at(series, point.value) + services))
}

#[cfg(test)]
mod tests {
    use crate::analysis::{analyse, tests::synthetic};

    fn headlines(run: crate::record::Run) -> Vec<[String; 2]> {
        let first_two = |answer: super::Headline| [0, 1].map(|index| answer.figures[index].1.text.clone());
        analyse(run).series.iter().map(|series| super::of(series, false)).map(first_two).collect()
    }

    #[test]
    fn a_headline_claims_no_more_than_was_measured() {
        assert_eq!(
            headlines(synthetic::interrupted()),
            [["at least 4 clients", "16 clients"], ["unknown", "cannot tell"]]
        );
        assert_eq!(headlines(synthetic::with_finding()), [["4 clients", "16 clients"]]);
        assert_eq!(headlines(synthetic::sweep_with_knee()), [["400/s", "between 400 and 500/s"]]);
    }
}
