//! Two builds or two runs, figure by figure.

use super::figures::{self, figure};
use super::{Block, Cell, Column, Note, Row, Table, Tone, first_notes, names, notes, profile, run};
use crate::humanize;
use crate::report::{Change, Comparison, Paired, Pairing, Parameter, Report, Series, Side, Verdict};
use indexmap::IndexMap;

pub fn summary(comparison: &Comparison) -> Vec<Block> {
    let mut blocks = vec![Block::Title(headline(comparison))];
    blocks.extend(deaths(comparison));
    blocks.extend(run::ending(comparison.status, comparison.error.as_deref()));
    blocks.push(Block::Notes(vec![verdict(comparison)]));
    blocks.push(Block::Notes(sides(comparison)));
    for (workload, changes) in by_workload(comparison) {
        blocks.push(Block::Heading(workload.into()));
        blocks.extend(table(&changes, parameter(comparison)));
        blocks.extend(bottlenecks(comparison, workload, &changes));
    }
    blocks.extend(profile::changes(
        &comparison.profiles,
        &comparison.profile_changes,
        parameter(comparison),
        profile::FEW,
    ));
    blocks.extend(run::findings(&comparison.findings, parameter(comparison)));
    blocks.extend(run::warnings(&comparison.warnings));
    blocks.extend([Block::Heading("How it was measured".into()), Block::Notes(method(comparison))]);
    blocks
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
    let deciding = comparison.changes.iter().chain(&comparison.operations);
    let sized = deciding.filter(|change| change.verdict == Some(comparison.verdict) && change.note.is_none());
    // A whole workload says more than one of its operations.
    let largest = sized.filter_map(|change| Some((change, figures::known(change.ratio)?))).max_by(|a, b| {
        (a.0.operation.is_none().cmp(&b.0.operation.is_none())).then(a.1.ln().abs().total_cmp(&b.1.ln().abs()))
    });
    let size = largest.map(|(change, ratio)| format!(", {} {}", figure_name(change), figures::change(ratio)));
    let word = names::verdict(comparison.verdict).1;
    format!("{}{}{}: {}", word[..1].to_uppercase(), &word[1..], size.unwrap_or_default(), title(comparison))
}

/// `throughput`, or `p50 of login`.
pub fn figure_name(change: &Change) -> String {
    let operation = change.operation.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
    format!("{}{operation}", names::metric(change.metric))
}

pub fn verdict(comparison: &Comparison) -> Note {
    Note::new(names::verdict(comparison.verdict).0, "Verdict", &comparison.sentence)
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
    let all = comparison.changes.iter().chain(&comparison.operations);
    all.for_each(|change| workloads.entry(&change.workload).or_default().push(change));
    workloads
}

/// `p99 at 16 clients`, or `knee`.
pub fn subject(change: &Change, parameter: Option<&Parameter>) -> String {
    let place = change.value.map(|value| format!(" at {}", run::swept_value(parameter, value)));
    format!("{}{}", figure_name(change), place.unwrap_or_default())
}

/// One workload's changes, and the notes on them.
pub fn table(changes: &[&Change], parameter: Option<&Parameter>) -> Vec<Block> {
    let has_intervals = changes.iter().any(|change| change.interval.is_some());
    let columns = [
        Column::text("figure"),
        Column::figure("base"),
        Column::figure("candidate"),
        Column::figure("change").with_aside(if has_intervals { "interval" } else { "" }),
        Column::figure("values moved"),
        Column::figure("pairs"),
        Column::text("verdict"),
    ];
    let row = |change: &&Change| {
        let interval = change.interval.map(|bounds| figures::range(bounds, figures::change));
        let verdict = change.verdict.map(names::verdict).map(|(tone, word)| Cell::toned(tone, word));
        let shift = |shift: i32| match shift {
            0 => "none".to_owned(),
            _ => format!("{} {}", shift.unsigned_abs(), if shift < 0 { "worse" } else { "better" }),
        };
        let cells = vec![
            subject(change, parameter).into(),
            figure(change.base, |number| change.metric.amount(number)),
            figure(change.candidate, |number| change.metric.amount(number)),
            figure(change.ratio, figures::change).with_aside(interval.unwrap_or_default()),
            change.shift.map(shift).unwrap_or_default().into(),
            change.pairs.map(|pairs| humanize::count(pairs.into())).unwrap_or_default().into(),
            verdict.unwrap_or_default(),
        ];
        Row { cells, depth: 0, marked: change.verdict == Some(Verdict::Regression) }
    };
    let remark = |change: &&Change| Some(Note::new(Tone::Plain, subject(change, parameter), change.note.as_ref()?));
    let table = Block::Table(Table::new(columns, changes.iter().map(row)).without_empty_columns());
    [table].into_iter().chain(notes(first_notes(changes.iter().filter_map(remark).collect(), 8, "note"))).collect()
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
        Some(Note::plain(label, format!("{}. {}", names::bottleneck(&point.bottleneck), point.bottleneck.evidence)))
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
                       counts. To decide a smaller change, measure both builds in alternation with kneepoint ab.";
        return vec![Note::plain("Method", caution)];
    };
    let mut all = vec![Note::plain("Method", terms(paired)), pairing(paired.pairing)];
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
        let [window, warmup] = [trial.window_ms, trial.warmup_ms?].map(|ms| humanize::length(ms / 1e3));
        Some(format!(" Each trial of {} had {warmup} of warm-up and a window of {window}.", series.workload))
    };
    let lengths = base.series.iter().filter(|_| base.config.sampling.is_some()).filter_map(of_series);
    Note::plain("Load", run::design(&base.config) + &lengths.collect::<String>())
}

fn terms(paired: &Paired) -> String {
    format!(
        "{}{} of trials a point, in balanced order. The verdict rests on {}, and a change counts from {}. The intervals of changes are {}%{}.",
        if paired.budget_ms.is_some() { "Up to " } else { "" },
        humanize::counted(paired.pairs.into(), "pair"),
        names::metric(paired.metric),
        humanize::percent(paired.min_change),
        (paired.confidence * 1e4).round() / 1e2,
        if paired.budget_ms.is_some() { " or more, since the pairs are looked at several times" } else { "" },
    )
}
