//! The page of a bisection: the answer, and each commit that was measured against the good end.

use super::axis::{Axis, signed};
use super::chart::{Chart, Dot};
use super::{Answer, Page, Part, provenance, warnings_check};
use crate::analysis::{Bisection, Reading, Step};
use crate::humanize;
use crate::report::view::{Block, Cell, Note, bisection, figures, names, run};

pub fn page(result: &Bisection) -> Page {
    let (tone, status) = names::status(result.status);
    let headline = result.culprit.as_ref().map_or(names::spaced(result.outcome), |culprit| culprit.commit.short());
    let answer = Answer {
        name: if result.culprit.is_some() { "The commit" } else { "Answer" }.into(),
        section: None,
        figures: vec![("", Cell::toned(bisection::answer(result).tone, headline))],
        sentence: result.sentence.clone(),
    };
    let checks = vec![
        Note::new(tone, "Status", status),
        run::cleanup(result.cleanup_complete),
        warnings_check(&result.warnings),
    ];
    let mut parts = vec![
        Part::Answers(vec![answer]),
        Part::Checks(checks),
        Part::Blocks(run::ending(result.status, result.error.as_deref())),
    ];
    parts.extend(Part::section("warnings", run::warnings(&result.warnings)));
    let mut steps: Vec<Part> = bisection::steps(result).into_iter().map(Part::from).collect();
    steps.insert(steps.len().min(1), Part::charts([chart(result)]));
    let method = vec![
        Block::Heading("How it was measured".into()).into(),
        Part::Facts(bisection::method(result)),
        Block::Subheading("Run it again".into()).into(),
        Block::Verbatim(humanize::command_line(&result.config.command)).into(),
        Part::Fold(vec!["Host".into()], vec![Part::Facts(provenance::host(&result.host))]),
    ];
    parts.push(Part::Section("steps".into(), steps));
    parts.extend(super::profile::compared(&result.profiles, &result.profile_changes, Some(&result.config.parameter)));
    parts.push(Part::Section("provenance".into(), method));
    Page { title: bisection::title(result), byline: vec![figures::time(&result.started_at)], parts }
}

pub fn chart(result: &Bisection) -> Option<Chart> {
    let as_percent = |ratio: f64| (ratio - 1.0) * 100.0;
    let dot = |step: &Step| {
        let change = step.change.as_ref().filter(|_| step.against == result.good)?;
        let ratio = figures::known(change.ratio)?;
        let bounds = change.interval.map(|bounds| format!(" ({})", figures::range(bounds, figures::change)));
        let (commit, subject) = (step.commit.short(), humanize::cut(&step.commit.subject, 80));
        let tip = format!(
            "{commit} {subject}\n{}{}, {}",
            figures::change(ratio),
            bounds.unwrap_or_default(),
            names::spaced(step.reading)
        );
        let dot = Dot { x: step.position as f64, y: as_percent(ratio), tip, ..Dot::default() };
        Some((step.reading, dot.with_interval(change.interval.map(|bounds| bounds.map(as_percent)))))
    };
    let dots: Vec<(Reading, Dot)> = result.steps.iter().filter_map(dot).collect();
    let y = Axis::linear(dots.iter().flat_map(|(_, dot)| dot.heights()), signed)?;
    let mut positions: Vec<f64> = dots.iter().map(|(_, dot)| dot.x).chain([0.0]).collect();
    positions.sort_by(f64::total_cmp);
    let labels = positions.into_iter().map(|position| (position, position.to_string()));
    let x = Axis::spanning(0.0, result.commits as f64).with_margin(0.05).labelled(labels).thinned();
    let mut chart = Chart::new("commits", "Change against the good end", "commits after the good end", x, y);
    for (class, reading) in [("good", Reading::Good), ("bad", Reading::Bad), ("doubt", Reading::Undecided)] {
        let own: Vec<Dot> = dots.iter().filter(|(own, _)| *own == reading).map(|(_, dot)| dot.clone()).collect();
        if !own.is_empty() {
            chart.key(class, names::spaced(reading));
            chart.dots(class, own);
        }
    }
    Some(chart)
}
