//! Rendering is a pure function of the result, so a saved report gives the same bytes as the run that wrote it.

use super::document::{Document, Format, Subject};
use super::terminal::Window;
use super::view::{self, Summary};
use super::{csv, folded, html, junit, markdown, terminal};
use crate::humanize;
use serde::Serialize;

impl Document {
    pub fn render(&self, format: Format) -> String {
        self.subject().render(format)
    }

    pub fn terminal(&self, window: Window) -> String {
        terminal::render(&self.subject().summary().answer_last(), window)
    }
}

impl Subject<'_> {
    pub fn render(self, format: Format) -> String {
        match format {
            Format::Json => json(&self),
            Format::Html => html::render(self),
            Format::Markdown => markdown::render(&self.summary().answer_first()),
            Format::Junit => junit::render(self),
            Format::Csv => csv::render(self),
            Format::Folded => folded::render(self.profiles()),
        }
    }

    pub fn summary(self) -> Summary {
        match self {
            Self::Capacity(report) => view::run::summary(report),
            Self::Comparison(comparison) => view::comparison::summary(comparison),
            Self::History(history) => view::history::summary(history),
            Self::Bisection(bisection) => view::bisection::summary(bisection),
            Self::Check(check) => view::check::summary(check),
            Self::Spike(spike) => view::course::of_spike(spike).summary(),
            Self::Soak(soak) => view::course::of_soak(soak).summary(),
            Self::Tuning(tuning) => view::tuning::of(tuning).summary(),
        }
    }
}

pub(crate) fn json(value: &impl Serialize) -> String {
    let mut json = serde_json::to_string_pretty(value).expect("every key is a string") + "\n";
    // JSON lets some characters that steer a terminal stand unescaped, and `--json` goes to one.
    let unusual: std::collections::BTreeSet<char> = json.chars().filter(|&c| c > '~').collect();
    for character in unusual {
        let plain = character.to_string();
        if humanize::printable(&plain) != plain {
            json = json.replace(character, &format!("\\u{:04x}", character as u32));
        }
    }
    json
}
