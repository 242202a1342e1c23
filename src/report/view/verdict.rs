//! What the results of `spike`, `soak` and `tune` have in common: one verdict, its details, and how it was reached.

use super::{Block, Cell, Note, Summary, Tone, run};
use crate::analysis::Header;
use crate::humanize;

pub struct Verdict<'a> {
    pub header: &'a Header,
    pub title: String,
    pub tone: Tone,
    /// The few large figures of a page.
    pub figures: Vec<(&'static str, Cell)>,
    pub details: Vec<Block>,
    pub method: Vec<Note>,
    pub next: Vec<Block>,
}

impl Verdict<'_> {
    pub fn answer(&self) -> Note {
        Note::new(self.tone, "Verdict", &self.header.sentence)
    }

    /// What went wrong, and the reasons to doubt it.
    pub fn cautions(&self) -> Vec<Block> {
        let Header { status, error, findings, config, warnings, .. } = self.header;
        [
            run::ending(*status, error.as_deref()),
            run::findings(findings, Some(&config.parameter)),
            run::warnings(warnings),
        ]
        .concat()
    }

    pub fn whole_method(&self) -> Vec<Note> {
        let time = Note::plain("Time", humanize::length((self.header.elapsed_ms / 1e3).round()));
        [self.method.clone(), vec![time, run::cleanup(self.header.cleanup_complete), run::units(self.header.units)]]
            .concat()
    }

    pub fn summary(self) -> Summary {
        Summary {
            opening: vec![Block::Title(self.title.clone())],
            answer: [vec![Block::Text(self.header.sentence.clone())], self.next.clone()].concat(),
            details: [self.details.clone(), self.cautions()].concat(),
            method: self.whole_method(),
        }
    }
}
