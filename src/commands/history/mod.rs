//! `kneepoint history`: the limit over a folder of saved runs.

mod analysis;
mod answer;
mod export;
mod page;
mod shifts;
#[cfg(test)]
pub(super) mod tests;
mod view;

use super::shared::command::{Command, Derived, DocumentKind, Read, Topic};
use crate::Result;
use crate::report::csv::Rows;
use crate::report::html::Page;
use crate::report::junit::TestSuite;
use crate::report::view::Summary;
use crate::report::{Document, Header, Layout, history_folder};
pub(crate) use analysis::history;
pub(crate) use answer::History;

pub const COMMAND: Command = Command {
    name: "history",
    summary: "Show the limit over a folder of saved runs, and where it moved",
    topic: Topic::Change,
    examples: &[
        ("Add a run to a folder", "run --history runs"),
        ("Chart that folder", "history runs --report trend.html"),
    ],
    ..Command::reading::<Options>(DocumentKind::of::<History, ()>(answer::KIND))
};

#[derive(clap::Args)]
struct Options {
    /// A folder that `run --history` or `find --history` has added to
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: std::path::PathBuf,
}

impl Read for Options {
    fn read(self) -> Result<Derived> {
        let (runs, damaged) = history_folder::read(&self.dir)?;
        Ok((Box::new(history(&runs, damaged)), None))
    }
}

impl Document for History {
    fn header(&self) -> &Header {
        &self.header
    }

    fn command(&self) -> &'static str {
        COMMAND.name
    }

    fn rows(&self) -> Rows {
        export::rows(self)
    }
}

impl Layout for History {
    fn summary(&self) -> Summary {
        view::summary(self)
    }

    fn page(&self) -> Page {
        page::page(self)
    }

    fn test_suites(&self) -> Vec<TestSuite> {
        export::test_suites(self)
    }
}
