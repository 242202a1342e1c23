//! Hands a result over: to the requested files first, since standard output may be gone or slow.

use super::exit::Exit;
use super::{console, signals};
use crate::Result;
use crate::analysis::Requirement;
use crate::report::{Destination, Document, Format, Report, history_folder, rescue};
use clap::ValueHint;
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputArgs {
    /// Also write a new .html, .json, .md, .xml (JUnit) or .csv file; repeatable
    #[arg(long = "report", value_name = "PATH", value_hint = ValueHint::FilePath)]
    reports: Vec<PathBuf>,
    /// Print JSON, and nothing else, on standard output
    #[arg(long)]
    json: bool,
}

/// Places that were found writable before the work began.
pub(super) struct Output {
    pub json: bool,
    destinations: Vec<Destination>,
    history: Option<PathBuf>,
}

impl OutputArgs {
    pub fn check(self, history: Option<PathBuf>) -> Result<Output> {
        signals::outlive_file_size_limit()?;
        history.as_deref().map(history_folder::check).transpose()?;
        Ok(Output { json: self.json, destinations: Destination::check_all(&self.reports)?, history })
    }
}

impl Output {
    /// For a result that can be made again from its inputs.
    pub fn deliver(&self, document: &Document) -> Exit {
        let saved = self.save(document);
        let printed = self.print(document);
        announce(saved).max(printed)
    }

    /// For a result that exists nowhere else, and so must outlive a failed write.
    pub fn deliver_measured(&self, document: &Document) -> Exit {
        let mut saved = self.save(document);
        let printed = self.print(document);
        // The JSON goes to a program or a file, so whoever reads the log would not learn what went wrong.
        if let Some(error) = document.error().filter(|_| self.json) {
            console::error(error);
        }
        if printed != Exit::Success {
            console::note(document.terminal(false).trim_end());
        }
        let json_is_lost = self.json && printed != Exit::Success;
        if json_is_lost || saved.iter().any(Result::is_err) {
            saved.push(rescue(document).map(|path| format!("The results are saved in {} instead", path.display())));
        }
        announce(saved).max(printed)
    }

    /// Tries every place, and gives what to say of each.
    fn save(&self, document: &Document) -> Vec<Result<String>> {
        let write = |to: &Destination| to.write(document).map(|()| format!("Wrote {}", to.path().display()));
        let mut saved: Vec<_> = self.destinations.iter().map(write).collect();
        if let (Some(dir), Document::Capacity(report)) = (&self.history, document) {
            saved.push(history_folder::add(dir, report).map(|path| format!("Added {}", path.display())));
        }
        saved
    }

    fn print(&self, document: &Document) -> Exit {
        let text = if self.json { document.render(Format::Json) } else { document.terminal(console::colour()) };
        console::print(&text).map_or_else(|error| Exit::after(&error), |()| Exit::Success)
    }
}

fn announce(saved: Vec<Result<String>>) -> Exit {
    let mut exit = Exit::Success;
    for outcome in saved {
        match outcome {
            Ok(news) => console::note(&news),
            Err(error) => exit = Exit::after(&error),
        }
    }
    if signals::met_file_size_limit() {
        console::note("A file reached the limit on file size. Raise that limit with `ulimit -f`.");
    }
    exit
}

/// What a run's exit code rests on, kept until its report has been shown.
pub(super) struct Judgement {
    exit: Exit,
    shortfalls: Vec<String>,
}

impl Judgement {
    pub fn of(report: &mut Report, requirements: &[Requirement]) -> Self {
        report.require(requirements);
        let unmet = report.requirements.iter().filter(|result| !result.met);
        Self { exit: Exit::of_run(report), shortfalls: unmet.map(|result| result.sentence.clone()).collect() }
    }

    pub fn pronounce(self) -> Exit {
        self.shortfalls.iter().for_each(|shortfall| console::error(shortfall));
        self.exit.max(Exit::FellShort.when(!self.shortfalls.is_empty()))
    }
}
