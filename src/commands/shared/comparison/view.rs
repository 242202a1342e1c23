//! Two builds or two runs, figure by figure.

use super::calls;
use crate::analysis::min_changes;
use crate::commands::shared::retyped::with_profile;
use crate::humanize;
use crate::report::overview::verdict_cell;
use crate::report::view::figures::{self, figure};
use crate::report::view::{
    Block, Cell, Column, Note, Row, Summary, Table, Tone, first_notes, names, next, notes, point, profile, run, series,
};
use crate::report::{
    Change, Comparison, Life, Metric, Paired, Pairing, Parameter, Point, Report, Series, Side, Verdict,
};
use indexmap::IndexMap;

const MOST_NOTES: usize = 8;

pub fn summary(comparison: &Comparison) -> Summary {
    let mut opening = vec![Block::Title(headline(comparison))];
    opening.extend(deaths(comparison));
    opening.extend(run::ending(comparison.status, comparison.error.as_deref()));
    let mut details = vec![Block::Notes(sides(comparison))];
    for (workload, changes) in by_workload(comparison) {
        details.push(Block::Heading(workload.into()));
        details.extend(table(comparison, &changes));
        details.extend(bottlenecks(comparison, workload, &changes));
    }
    let (profiles, grown) = (&comparison.profiles, &comparison.profile_changes);
    details.extend(profile::changes(profiles, grown, parameter(comparison), profile::FEW));
    details.extend(run::findings(&comparison.findings, parameter(comparison)));
    details.extend(run::warnings(&comparison.warnings));
    let answer = calls::table(&comparison.call_changes).into_iter().chain(overview(comparison));
    let answer = answer.chain([Block::Text(comparison.sentence.clone())]).chain(calls::acceptances(comparison));
    let answer = answer.chain(next_question(comparison)).collect();
    Summary { opening, answer, details, method: method(comparison) }
}

/// For several workloads, each one's verdict and the largest change that has that verdict.
pub fn overview(comparison: &Comparison) -> Option<Block> {
    let workloads = Some(by_workload(comparison)).filter(|all| all.len() > 1)?;
    let row = |(name, changes): (&&str, &Vec<&Change>)| {
        let verdict = Verdict::of_all(changes.iter().filter_map(|change| change.verdict));
        let size = |change: &Change| figures::known(change.ratio).map_or(0.0, |ratio| ratio.ln().abs());
        let deciding = changes.iter().filter(|change| change.verdict == Some(verdict));
        let largest = deciding.max_by(|a, b| size(a).total_cmp(&size(b)));
        let cells = vec![
            (*name).into(),
            largest.map(|change| subject(change, parameter(comparison))).unwrap_or_default().into(),
            largest.map(|change| change_cell(change)).unwrap_or_default(),
            if changes.iter().any(|change| change.verdict.is_some()) || !has_accepted(comparison) {
                verdict_cell(verdict)
            } else {
                "accepted".into()
            },
        ];
        Row { cells, depth: 0, marked: verdict == Verdict::Regression }
    };
    let columns = [
        Column::text("workload"),
        Column::text("figure"),
        Column::figure("change").leading(),
        Column::text("verdict").leading(),
    ];
    Some(Block::Table(Table::new(columns, workloads.iter().map(row)).without_empty_columns()))
}

fn has_accepted(comparison: &Comparison) -> bool {
    comparison.call_changes.iter().any(|change| change.accepted)
}

pub fn change_cell(change: &Change) -> Cell {
    if change.difference.is_some() {
        let signed = |amount| change.metric.signed_amount(amount).replace('-', "−");
        let interval = change.difference_interval.map(|[low, high]| format!("{} to {}", signed(low), signed(high)));
        return figure(change.difference, signed).with_aside(interval.unwrap_or_default());
    }
    figures::change_cell(change.ratio, change.interval)
}

pub fn deaths(comparison: &Comparison) -> Vec<Block> {
    let of_side =
        |(name, side): (&str, &Side)| Some(run::deaths(side.report.as_ref()?, &format!(" ({})", name.to_lowercase())));
    named_sides(comparison).into_iter().filter_map(of_side).flatten().collect()
}

pub fn title(comparison: &Comparison) -> String {
    format!("{} against {}", comparison.candidate.label, comparison.base.label)
}

/// For builds measured in pairs, the verdict and the size of the change come before their names.
fn headline(comparison: &Comparison) -> String {
    if comparison.paired.is_none() {
        return title(comparison);
    }
    if let Some(change) = comparison.call_changes.iter().find(|change| change.regression) {
        return format!("Regression, {}: {}", calls::name(change), title(comparison));
    } else if comparison.verdict == Verdict::NoChange && has_accepted(comparison) {
        return format!("No change but what the plan accepts: {}", title(comparison));
    }
    let deciding = comparison.changes.iter().chain(&comparison.operations);
    let sized = deciding.filter(|change| change.verdict == Some(comparison.verdict) && change.note.is_none());
    let is_main = |change: &Change| {
        change.life == Life::Short && comparison.paired.as_ref().is_some_and(|paired| paired.metric == change.metric)
    };
    // A whole workload says more than one of its operations, and a leak more than the peak that it raises.
    let rank = |change: &Change| {
        let is_leak = change.difference.is_some() && comparison.verdict == Verdict::Regression;
        (change.operation.is_none(), is_leak, is_main(change))
    };
    let size = |change: &Change| figures::known(change.ratio).map_or(0.0, |ratio| ratio.ln().abs());
    let largest = sized
        .filter(|change| figures::known(change.ratio.or(change.difference)).is_some())
        .max_by(|a, b| rank(a).cmp(&rank(b)).then(size(a).total_cmp(&size(b))));
    let size = largest.map(|change| format!(", {} {}", figure_name(change), change_cell(change).text));
    let word = humanize::capitalised(names::spaced(comparison.verdict));
    format!("{word}{}: {}", size.unwrap_or_default(), title(comparison))
}

/// `throughput`, or `p50 of login`.
pub fn figure_name(change: &Change) -> String {
    let operation = change.operation.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
    format!("{}{operation}", names::metric(change.metric))
}

pub fn parameter(comparison: &Comparison) -> Option<&Parameter> {
    comparison.base.report.as_ref().map(|report| &report.config.parameter)
}

pub fn named_sides(comparison: &Comparison) -> [(&'static str, &Side); 2] {
    [("Base", &comparison.base), ("Candidate", &comparison.candidate)]
}

pub fn series_of<'a>(side: &'a Side, workload: &str) -> Option<&'a Series> {
    side.report.as_ref()?.series.iter().find(|series| series.workload == workload)
}

pub fn sides(comparison: &Comparison) -> Vec<Note> {
    let describe = |side: &Side| {
        let checkout = side.git.as_ref().map(|git| format!(", at {}", names::checkout(git))).unwrap_or_default();
        format!("{}, measured {}{checkout}", side.label, figures::time(&side.started_at))
    };
    named_sides(comparison).map(|(name, side)| Note::plain(name, describe(side))).into()
}

pub fn by_workload(comparison: &Comparison) -> IndexMap<&str, Vec<&Change>> {
    let mut workloads: IndexMap<&str, Vec<&Change>> = IndexMap::new();
    for change in comparison.changes.iter().chain(&comparison.operations) {
        workloads.entry(&change.workload).or_default().push(change);
    }
    workloads
}

/// `p99 at 16 clients`, or `knee`.
pub fn subject(change: &Change, parameter: Option<&Parameter>) -> String {
    if change.life == Life::Long {
        return format!("{} in a long life", figure_name(change));
    }
    let place = change.value.map(|value| format!(" at {}", run::swept_value(parameter, value)));
    format!("{}{}", figure_name(change), place.unwrap_or_default())
}

/// Both sides' points at each value where either had errors.
fn with_errors<'a>(comparison: &'a Comparison, workload: &str) -> Vec<[&'a Point; 2]> {
    let [Some(base), Some(candidate)] = [&comparison.base, &comparison.candidate].map(|side| series_of(side, workload))
    else {
        return Vec::new();
    };
    let pairs = base.points.iter().filter_map(|point| Some([point, candidate.point(Some(point.value))?]));
    pairs.filter(|pair| pair.iter().any(|point| point.errors > 0)).collect()
}

/// One workload's changes and errors, and the notes on them.
pub fn table(comparison: &Comparison, changes: &[&Change]) -> Vec<Block> {
    let parameter = parameter(comparison);
    let failing = changes.first().map(|first| with_errors(comparison, &first.workload)).unwrap_or_default();
    let is_left_out = |change: &Change| {
        let has_errors = failing.iter().any(|[base, _]| Some(base.value) == change.value);
        change.pairs == Some(0) && (has_errors || change.verdict.is_none())
    };
    let has_intervals = changes.iter().any(|change| change.interval.is_some());
    let columns = [
        Column::text("figure"),
        Column::figure("base"),
        Column::figure("candidate"),
        Column::figure("change").with_aside(if has_intervals { "interval" } else { "" }).leading(),
        Column::figure("values moved"),
        Column::figure("pairs").minor(),
        Column::text("verdict").leading(),
    ];
    let row = |change: &&Change| {
        let verdict = match (change.verdict, change.life) {
            (Some(Verdict::NoChange), Life::Long) => Cell::toned(Tone::Good, "no large change"),
            (verdict, _) => verdict.map(verdict_cell).unwrap_or_default(),
        };
        let shift = |shift: i32| match shift {
            0 => "none".to_owned(),
            _ => format!("{} {}", shift.unsigned_abs(), if shift < 0 { "worse" } else { "better" }),
        };
        let cells = vec![
            subject(change, parameter).into(),
            figure(change.base, |number| change.metric.amount(number)),
            figure(change.candidate, |number| change.metric.amount(number)),
            change_cell(change),
            change.shift.map(shift).unwrap_or_default().into(),
            change.pairs.map(|pairs| humanize::count(pairs.into())).unwrap_or_default().into(),
            verdict,
        ];
        Row { cells, depth: 0, marked: change.verdict == Some(Verdict::Regression) }
    };
    let mut rows: Vec<Row> = Vec::new();
    let mut remarks: Vec<Note> = Vec::new();
    for pair @ [base, _] in &failing {
        let at = run::swept_value(parameter, base.value);
        let unmeasured = changes.iter().find(|change| change.value == Some(base.value) && change.pairs == Some(0));
        let verdicts = changes.iter().filter(|change| change.value == Some(base.value) && is_left_out(change));
        let verdict = verdicts.filter_map(|change| change.verdict).next();
        let mut cells = vec![format!("errors at {at}").into()];
        cells.extend(pair.map(|point| figure(point.error_rate, humanize::percent)));
        // A phone shows the change, and neither side.
        cells.push(format!("{} to {}", cells[1].text, cells[2].text).into());
        cells.resize(columns.len() - 1, Cell::default());
        cells.push(verdict.map(verdict_cell).unwrap_or_default());
        rows.push(Row { cells, depth: 0, marked: verdict == Some(Verdict::Regression) });
        for (side, point) in ["base", "candidate"].into_iter().zip(pair) {
            let place = format!(", in the {side} at {at}");
            remarks.extend(point.error_causes.iter().take(2).map(|cause| point::error_cause(cause, &place)));
        }
        remarks.extend(unmeasured.map(|_| {
            Note::plain(format!("Speed at {at}"), "It is not compared, since a side that fails can look fast.")
        }));
    }
    rows.extend(changes.iter().filter(|change| !is_left_out(change)).map(row));
    let remark = |change: &&Change| Some(Note::new(Tone::Plain, subject(change, parameter), change.note.as_ref()?));
    remarks.extend(changes.iter().filter_map(remark));
    let table = (!rows.is_empty()).then(|| Block::Table(Table::new(columns, rows).without_empty_columns()));
    let candidate = changes.first().and_then(|first| series_of(&comparison.candidate, &first.workload));
    let output = candidate.map(|own| series::server_output(own, "in the candidate ")).unwrap_or_default();
    table.into_iter().chain(notes(first_notes(remarks, MOST_NOTES, "note"))).chain(output).collect()
}

/// What ran out on each side: at the first value that regressed, or else where each says most.
pub fn bottlenecks(comparison: &Comparison, workload: &str, changes: &[&Change]) -> Option<Block> {
    let regressed =
        changes.iter().filter(|change| change.verdict == Some(Verdict::Regression)).find_map(|change| change.value);
    notes(named_sides(comparison).into_iter().filter_map(|(name, side)| {
        let series = series_of(side, workload)?;
        let at_regression = series.points.iter().find(|point| Some(point.value) == regressed);
        let point = at_regression.or_else(|| series.bottleneck_point())?;
        let label = format!("{name}'s bottleneck at {}", names::value(&series.parameter, point.value));
        let mut text = format!("{}. {}", names::bottleneck(&point.bottleneck), point.bottleneck.evidence);
        text.extend(crate::analysis::cpu_with_services(&point.resources).map(|sentence| format!(" {sentence}")));
        Some(Note::plain(label, text))
    }))
}

/// How the verdict was reached.
pub fn method(comparison: &Comparison) -> Vec<Note> {
    if let Some(min_change) = comparison.min_change.map(humanize::percent) {
        let method = format!(
            "Each search gives a load that the server takes and one that it does not. They differ when these brackets \
             are more than {min_change} apart, and the interval is the range of change that they allow. The searches \
             ran at different times; to decide a smaller change, use kneepoint ab."
        );
        return vec![Note::plain("Method", method)];
    }
    let Some(paired) = &comparison.paired else {
        let caution = "The two runs were measured at different times, so only a move of two or more swept values \
                       is sure. To decide a smaller change, measure both builds in alternation with kneepoint ab.";
        return vec![Note::new(Tone::Doubt, "Method", caution)];
    };
    let mut all = Vec::new();
    if !comparison.counted_operations.is_empty() {
        let operations = humanize::list(&comparison.counted_operations);
        all.push(Note::plain(
            "Calls",
            format!("Those of {operations} were counted on both sides, one request at a time."),
        ));
    }
    if paired.pairs == 0 && !all.is_empty() {
        return [all, vec![run::cleanup(paired.cleanup_complete), run::units(paired.units)]].concat();
    }
    all.extend([Note::plain("Method", terms(comparison, paired)), pairing(paired.pairing)]);
    all.extend(paired.long_life_ms.map(|ms| long_lives(comparison, ms)));
    all.extend(comparison.base.report.as_deref().map(load));
    all.extend(paired.budget_ms.zip(paired.measured_ms).map(|(budget, measured)| {
        let [measured, budget] = [(measured / 1e3).round(), budget / 1e3].map(humanize::length);
        Note::plain("Time", format!("{measured} of a budget of {budget}"))
    }));
    all.extend([run::cleanup(paired.cleanup_complete), run::units(paired.units)]);
    all
}

pub fn pairing(pairing: Pairing) -> Note {
    let how = match pairing {
        Pairing::Trials => "the two fresh servers of a pair were measured one after the other",
        Pairing::Slices => {
            "the two fresh servers of a pair were both up, and the load alternated between them in short slices"
        }
        Pairing::Together => {
            "the two fresh servers of a pair were loaded at once on one core, so each shows about half its speed"
        }
    };
    Note::plain("Pairing", format!("{}; {how}.", names::serialised(pairing)))
}

/// With a budget, the lengths are the trials' own.
fn load(base: &Report) -> Note {
    let of_series = |series: &Series| {
        let trial = series.points.iter().flat_map(|point| &point.trials).next()?;
        let [window, warmup] = [trial.times.window_ms, trial.times.warmup_ms?].map(|ms| humanize::length(ms / 1e3));
        Some(format!(" Each trial of {} had {warmup} of warm-up and a window of {window}.", series.workload))
    };
    let lengths = base.series.iter().filter(|_| base.config.sampling().is_some()).filter_map(of_series);
    Note::plain("Load", run::design(&base.config) + &lengths.collect::<String>())
}

/// The smallest change that counts of each figure that decides, in short or in long lives.
fn bars(comparison: &Comparison, life: Life) -> Vec<String> {
    let in_words = |(metric, bar): (Metric, f64)| {
        let size = if metric == Metric::MemoryGrowth { metric.amount(bar) } else { humanize::percent(bar) };
        format!("{size} in {}", names::metric(metric))
    };
    min_changes(&comparison.changes, life).into_iter().map(in_words).collect()
}

fn long_lives(comparison: &Comparison, life_ms: f64) -> Note {
    let life = humanize::length((life_ms / 1e3).round());
    let mut text = format!("Both sides also ran for {life} under the same steady load, to show pauses and leaks.");
    let bars = bars(comparison, Life::Long);
    if !bars.is_empty() {
        text += &format!(" There a change counts from {}.", humanize::list(bars));
    }
    Note::plain("Long lives", text)
}

fn terms(comparison: &Comparison, paired: &Paired) -> String {
    let mut bars = bars(comparison, Life::Short);
    if bars.is_empty() {
        bars.push(format!("{} in {}", humanize::percent(paired.min_change), names::metric(paired.metric)));
    }
    format!(
        "{}{} of trials a point, in balanced order. A change counts from {}. The intervals of changes are {}%{}.",
        if paired.budget_ms.is_some() { "Up to " } else { "" },
        humanize::counted(paired.pairs.into(), "pair"),
        humanize::list(bars),
        (paired.confidence * 1e4).round() / 1e2,
        if paired.budget_ms.is_some() { " or more, since the pairs are looked at several times" } else { "" },
    )
}

fn next_question(comparison: &Comparison) -> Vec<Block> {
    let has_a_ratio = |change: &Change| change.verdict == Some(Verdict::Regression) && change.ratio.is_some();
    let is_counted = comparison.call_changes.iter().any(|change| change.regression);
    let is_unexplained = !is_counted && comparison.profiles.is_empty() && comparison.changes.iter().any(has_a_ratio);
    if comparison.verdict != Verdict::Regression || comparison.paired.is_none() || !is_unexplained {
        return Vec::new();
    }
    next("This command looks for the function that grew.", with_profile(&comparison.config))
}
