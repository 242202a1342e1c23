//! Hands a result over. It is saved first, since standard output may be gone or slow.

use super::exit::Exit;
use super::{signals, stdio};
use crate::Result;
use crate::commands::shared::options::Output;
use crate::report::terminal::Window;
use crate::report::{Document, Format, Report};
use crate::service::{FinishedJob, Saved, Saving};
use std::path::PathBuf;

/// For a result that can be made again from its inputs.
pub(super) fn deliver_derived(document: &dyn Document, to: &Output, history: Option<PathBuf>) -> Result<Exit> {
    signals::outlive_file_size_limit()?;
    let saved = Saving::check(&to.reports, history)?.save(document);
    Ok(print(document, to.json).max(announce(&saved.places)))
}

pub(super) fn deliver_measured(FinishedJob { document, saved }: &FinishedJob, json: bool) -> Exit {
    let document = &**document;
    let printed = print(document, json);
    // The JSON goes to a program or a file, so whoever reads the log would not learn what went wrong.
    if json && let Some(error) = &document.header().error {
        stdio::error(error);
    }
    if printed != Exit::Success {
        stdio::note(document.terminal(Window::PLAIN).trim_end());
    }
    let rescue = saved.rescue.clone().or_else(|| (json && printed != Exit::Success).then(|| Saved::rescue(document)));
    printed.max(announce(saved.places.iter().chain(&rescue))).max(judge(document))
}

/// The exit code that a result earns. It also tells of each requirement that was not met.
pub(super) fn judge(document: &dyn Document) -> Exit {
    let requirements = document.downcast::<Report>().into_iter().flat_map(|report| &report.requirements);
    for unmet in requirements.filter(|result| !result.met) {
        stdio::error(&unmet.sentence);
    }
    document.header().result.into()
}

fn print(document: &dyn Document, json: bool) -> Exit {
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
