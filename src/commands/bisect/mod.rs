//! `kneepoint bisect`: the commit behind a regression.

mod analysis;
mod answer;
mod counted;
mod narrowing;
mod options;
mod step;
mod strategy;
#[cfg(test)]
pub(super) mod tests;
mod view;

use super::shared::builds::{DURATION, LEVELS, QUICK, WARMUP};
use super::shared::command::{Command, DocumentKind, Tool, Topic};
use super::shared::options::{LIST_OF_LOADS, PROFILE, TRIALS};
use crate::report::csv::Rows;
use crate::report::html::Part;
use crate::report::view::Block;
use crate::report::{Document, Header, Profile, ProfileChange, first_few};
use answer::{Bisection, BisectionAnswer, BisectionVerdict};

pub const COMMAND: Command = Command {
    name: "bisect",
    summary: "Find the commit that made a server slower",
    topic: Topic::Change,
    examples: &[
        ("Find the commit since a release that made the server slower", "bisect --good v1.4"),
        ("Allow for slow builds", "bisect plan.toml --good v1.4 --bad main --budget 30m"),
    ],
    takes: &[TRIALS, LIST_OF_LOADS, PROFILE],
    helps: &[QUICK, LEVELS, DURATION, WARMUP, ("repeat", "The most pairs of the two ends at each value")],
    question: "Which commit made it slower?",
    form: &[
        ("good", "A commit that was fast"),
        ("bad", "A later one that is slow"),
        ("min_change", "Smallest change that counts"),
        ("budget", "Time to spend"),
    ],
    preset: &[("good", "HEAD~1")],
    tool: Tool { argument: "commits", leading: &["good", "bad"], ..Tool::new("reliability_bisect", "commits") },
    ..Command::measuring::<options::Options>(DocumentKind::of::<Bisection, BisectionAnswer>(answer::KIND))
};

impl Document for Bisection {
    fn header(&self) -> &Header {
        &self.header
    }

    fn command(&self) -> &'static str {
        COMMAND.name
    }

    fn brief(&self) -> serde_json::Value {
        let (sentence, culprit, steps) = (self.header.sentence.clone(), self.culprit.clone(), self.steps.clone());
        serde_json::json!(BisectionAnswer {
            outcome: self.outcome,
            sentence,
            call_changes: first_few(&self.call_changes),
            culprit,
            causes: self.causes.clone(),
            suspects: first_few(&self.suspects),
            steps
        })
    }

    fn withhold_verdicts(&mut self) {
        self.header.withhold_verdicts();
        (self.outcome, self.culprit, self.suspects, self.causes) = Default::default();
    }

    fn advice(&self) -> &'static str {
        match self.outcome {
            BisectionVerdict::Found => "Read the change that bisection.culprit made.",
            _ => "No single commit was found. bisection.sentence says why.",
        }
    }

    fn rows(&self) -> Rows {
        view::rows(self)
    }

    fn figures_so_far(&self) -> Vec<Part> {
        let steps = view::steps(self).into_iter().filter(|block| matches!(block, Block::Table(_)));
        [Part::charts([view::chart(self)])].into_iter().chain(steps.map(Part::from)).collect()
    }

    fn profiles(&self) -> &[Profile] {
        &self.profiles
    }

    fn profile_changes(&self) -> &[ProfileChange] {
        &self.profile_changes
    }
}
