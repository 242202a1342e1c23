//! Hands a result over. It is saved first, since standard output may be gone or slow.

use super::exit::Exit;
use super::{signals, stdio};
use crate::Result;
use crate::report::terminal::Window;
use crate::report::{Document, Format};
use crate::service::{Finished, Reports, Saved, Saving};
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(super) struct OutputArgs {
    #[command(flatten)]
    reports: Reports,
    /// Print JSON, and nothing else, on standard output
    #[arg(long)]
    json: bool,
}

impl OutputArgs {
    /// Checks the places, and gives what delivers to them a result that can be made again from its inputs.
    pub fn check(self, history: Option<PathBuf>) -> Result<impl Fn(&Document) -> Exit> {
        signals::outlive_file_size_limit()?;
        let saving = Saving::check(&self.reports, history)?;
        Ok(move |document: &Document| {
            let saved = saving.save(document);
            print(document, self.json).max(announce(&saved.places))
        })
    }
}

pub(super) fn deliver_measured(Finished { document, saved }: &Finished, json: bool) -> Exit {
    let printed = print(document, json);
    // The JSON goes to a program or a file, so whoever reads the log would not learn what went wrong.
    if let Some(error) = document.error().filter(|_| json) {
        stdio::error(error);
    }
    if printed != Exit::Success {
        stdio::note(document.terminal(Window::PLAIN).trim_end());
    }
    let rescue = saved.rescue.clone().or_else(|| (json && printed != Exit::Success).then(|| Saved::rescue(document)));
    printed.max(announce(saved.places.iter().chain(&rescue))).max(judge(document))
}

/// The exit code that a result earns. It also tells of each requirement that was not met.
pub(super) fn judge(document: &Document) -> Exit {
    match document {
        Document::Capacity(report) => {
            report.requirements.iter().filter(|result| !result.met).for_each(|result| stdio::error(&result.sentence));
            Exit::of_run(report)
        }
        Document::Comparison(comparison) => Exit::of_comparison(comparison),
        Document::Bisection(bisection) => Exit::of_bisection(bisection),
        Document::Check(check) => Exit::of_check(check),
        Document::Spike(spike) => Exit::of_spike(spike),
        Document::Soak(soak) => Exit::of_soak(soak),
        Document::Tuning(tuning) => Exit::of_tuning(tuning),
        Document::History(_) => Exit::Success,
    }
}

fn print(document: &Document, json: bool) -> Exit {
    let text = if json { document.render(Format::Json) } else { document.terminal(stdio::window()) };
    stdio::print(&text).map_or_else(|error| Exit::after(&error), |()| Exit::Success)
}

fn announce<'a>(places: impl IntoIterator<Item = &'a Result<String>>) -> Exit {
    let mut exit = Exit::Success;
    for outcome in places {
        match outcome {
            Ok(news) => stdio::note(news),
            Err(error) => exit = Exit::after(error),
        }
    }
    if signals::met_file_size_limit() {
        stdio::note("A file reached the limit on file size. Raise that limit with `ulimit -f`.");
    }
    exit
}
