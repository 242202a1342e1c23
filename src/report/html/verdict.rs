//! The page of a spike, a soak or a race: the verdict, its charts, and its details.

use super::chart::Chart;
use super::{Answer, Page, Part, provenance, warnings_check};
use crate::humanize;
use crate::report::view::verdict::Verdict;
use crate::report::view::{Block, Note, Tone, names, run};

pub fn page(verdict: Verdict<'_>, charts: Vec<Chart>) -> Page {
    let header = verdict.header;
    let (tone, status) = names::status(header.status);
    let findings = match header.findings.len() as u64 {
        0 => Note::new(Tone::Good, "Findings", "none"),
        count => Note::new(Tone::Bad, "Findings", humanize::count(count)),
    };
    let checks = vec![
        Note::new(tone, "Status", status),
        findings,
        run::cleanup(header.cleanup_complete),
        warnings_check(&header.warnings),
    ];
    let method = vec![
        Block::Heading("How it was measured".into()).into(),
        Part::Facts(verdict.whole_method()),
        Block::Subheading("Run it again".into()).into(),
        Block::Verbatim(humanize::command_line(&header.config.command)).into(),
        Part::Fold(vec!["Host".into()], vec![Part::Facts(provenance::host(&header.host))]),
    ];
    let cautions = Part::section("cautions", verdict.cautions());
    let answer =
        Answer { name: "Answer".into(), section: None, figures: verdict.figures, sentence: header.sentence.clone() };
    let mut parts =
        vec![Part::Answers(vec![answer]), Part::Checks(checks), Part::Charts(charts), Part::Blocks(verdict.details)];
    parts.extend(cautions.into_iter().chain([Part::Section("provenance".into(), method)]));
    Page { title: verdict.title, byline: vec![provenance::byline(&header.started_at, &header.host)], parts }
}
