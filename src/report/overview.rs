//! A result with one verdict. Its command says what there is to show, and this lays it out for every format.

use super::document::Layout;
use super::html::chart::Chart;
use super::html::{self, Headline, Page, Part, provenance, warnings_check};
use super::junit::{self, TestSuite};
use super::view::{Block, Cell, Note, Summary, Tone, names, notes, profile, run};
use crate::analysis::{Header, Outcome, Profile, ProfileChange};
use crate::humanize;

pub(crate) trait View {
    fn overview(&self) -> Overview<'_>;
}

pub(crate) struct Overview<'a> {
    pub header: &'a Header,
    pub title: String,
    /// In a word or two. Its tone decides the JUnit case.
    pub verdict: Cell,
    /// The few large figures beside it on a page.
    pub figures: Vec<(&'static str, Cell)>,
    /// The answer for each of its parts, which the sentence sums up.
    pub answers: Vec<Note>,
    /// Errors and the server's output, which a page puts beside the findings.
    pub trouble: Vec<Block>,
    pub charts: Vec<Chart>,
    pub details: Vec<Block>,
    /// Further details, for a page alone.
    pub folds: Vec<Part>,
    /// Further JUnit cases.
    pub cases: Vec<Note>,
    /// Those of two builds, and the functions that differ.
    pub profiles: (&'a [Profile], &'a [ProfileChange]),
    pub method: Vec<Note>,
    pub next: Vec<Block>,
}

impl<'a> Overview<'a> {
    pub fn new(header: &'a Header, title: String, verdict: Cell) -> Self {
        let (figures, answers, trouble, charts, details, folds, cases, profiles, method, next) = Default::default();
        Self {
            header,
            title,
            verdict,
            figures,
            answers,
            trouble,
            charts,
            details,
            folds,
            cases,
            profiles,
            method,
            next,
        }
    }

    /// What went wrong, and the reasons to doubt it.
    fn cautions(&self) -> Vec<Block> {
        let Header { status, error, findings, config, warnings, .. } = self.header;
        let findings = run::findings(findings, Some(&config.parameter));
        [run::ending(*status, error.as_deref()), findings, run::warnings(warnings)].concat()
    }

    fn whole_method(&self) -> Vec<Note> {
        let time = Note::plain("Time", humanize::length((self.header.elapsed_ms / 1e3).round()));
        let common = vec![time, run::cleanup(self.header.cleanup_complete), run::units(self.header.units)];
        [self.method.clone(), common].concat()
    }
}

impl<T: View> Layout for T {
    fn summary(&self) -> Summary {
        let view = self.overview();
        let (cautions, method, (profiles, changes)) = (view.cautions(), view.whole_method(), view.profiles);
        let grown = profile::changes(profiles, changes, Some(&view.header.config.parameter), profile::FEW);
        Summary {
            opening: vec![Block::Title(view.title)],
            answer: [vec![Block::Text(view.header.sentence.clone())], Vec::from_iter(notes(view.answers)), view.next]
                .concat(),
            details: [view.details, view.trouble, grown, cautions].concat(),
            method,
        }
    }

    fn page(&self) -> Page {
        let view = self.overview();
        let header = view.header;
        let method = vec![
            Block::Heading("How it was measured".into()).into(),
            Part::Facts(view.whole_method()),
            Block::Subheading("Run it again".into()).into(),
            Block::Verbatim(humanize::command_line(&header.config.command)).into(),
            Part::Fold(vec!["Host".into()], vec![Part::Facts(provenance::host(&header.host))]),
        ];
        let figures = [verdict_figures(header, view.verdict), view.figures].concat();
        let headline = Headline { name: "Answer".into(), section: None, figures, sentence: header.sentence.clone() };
        let mut parts = vec![
            Part::Answers(vec![headline]),
            Part::Checks(checks(header, "Findings")),
            Part::Blocks(run::ending(header.status, header.error.as_deref())),
        ];
        parts.extend(Part::section("findings", run::findings(&header.findings, Some(&header.config.parameter))));
        let details = view.details.into_iter().chain(notes(view.answers)).chain(view.next).collect();
        parts.extend([Part::Blocks(view.trouble), Part::Charts(view.charts), Part::Blocks(details)]);
        parts.extend(view.folds);
        parts.extend(html::profile::compared(view.profiles.0, view.profiles.1, Some(&header.config.parameter)));
        parts.extend(Part::section("warnings", run::warnings(&header.warnings)));
        parts.push(Part::Section("provenance".into(), method));
        Page { title: view.title, byline: vec![provenance::byline(&header.started_at, &header.host)], parts }
    }

    fn test_suites(&self) -> Vec<TestSuite> {
        let Overview { header, verdict, cases: further, .. } = self.overview();
        let mut cases = vec![
            junit::noted("verdict", &Note::new(verdict.tone, "", &header.sentence)),
            junit::ending(header.status, header.error.as_deref()),
            junit::noted("cleanup", &run::cleanup(header.cleanup_complete)),
        ];
        // A finding that does not fail the command fails no case either.
        if header.gates_passed || header.result == Outcome::Finding {
            cases.push(junit::findings(&header.findings, Some(&header.config.parameter)));
        }
        cases.extend(further.iter().map(|note| junit::noted(&note.label, note)));
        vec![junit::suite(&header.kind, &junit::warnings(&header.warnings), cases)]
    }
}

/// No verdict is green on a page whose findings fail the command.
fn verdict_figures(header: &Header, mut verdict: Cell) -> Vec<(&'static str, Cell)> {
    if header.result != Outcome::Finding {
        return vec![("Verdict", verdict)];
    }
    if verdict.tone == Tone::Good {
        verdict.tone = Tone::Plain;
    }
    let findings = Cell::toned(Tone::Bad, humanize::counted(header.findings.len() as u64, "finding"));
    vec![("Wrong answers", Cell { section: Some("findings".into()), ..findings }), ("Verdict", verdict)]
}

/// Whether a result can be trusted, at a glance.
pub(crate) fn checks(header: &Header, findings_label: &str) -> Vec<Note> {
    let (tone, status) = names::status(header.status);
    let findings = match header.findings.len() as u64 {
        0 => Note::new(Tone::Good, findings_label, "none"),
        count => Note::new(Tone::Bad, findings_label, humanize::count(count)),
    };
    let cleanup = run::cleanup(header.cleanup_complete);
    let mut checks = vec![Note::new(tone, "Status", status), findings, cleanup, warnings_check(&header.warnings)];
    if let Some(worst) = header.call_budgets.iter().max_by_key(|budget| budget.verdict) {
        checks.push(Note::new(run::call_budget(worst).tone, "Call budgets", names::spaced(worst.verdict)));
    }
    checks
}

/// A verdict under its name in the JSON, in the tone of what it comes to.
pub(crate) fn verdict_cell(verdict: impl serde::Serialize + Copy + Into<Outcome>) -> Cell {
    let tone = match verdict.into() {
        Outcome::Passed => Tone::Good,
        Outcome::Inconclusive => Tone::Doubt,
        _ => Tone::Bad,
    };
    Cell::toned(tone, names::spaced(verdict))
}
