//! Results on standard output, and everything else on standard error.

use crate::error::Context as _;
use crate::report::terminal::Window;
use crate::report::view::Block;
use crate::secrets::Literals;
use crate::{Result, humanize, report};
use serde::Serialize;
use std::io::{self, ErrorKind, IsTerminal, Write as _};
use std::sync::atomic::{AtomicBool, Ordering};

static JSON_MESSAGES: AtomicBool = AtomicBool::new(false);

/// With `json`, each message from now on is a line of JSON, shaped like those of `serve`.
pub(super) fn use_log_format(format: Option<&str>) {
    JSON_MESSAGES.store(format == Some("json"), Ordering::Relaxed);
}

/// Whether standard error is watched by a person, and can be drawn on.
pub(super) fn is_interactive() -> bool {
    is_capable(&io::stderr()) && !JSON_MESSAGES.load(Ordering::Relaxed)
}

/// Whether results are to be coloured.
pub(super) fn colour() -> bool {
    takes_colour(&io::stdout())
}

pub(super) fn window() -> Window {
    let measured = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
    Window::new(measured.or_else(|| std::env::var("COLUMNS").ok()?.parse().ok()), colour())
}

fn is_capable(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

fn takes_colour(stream: &impl IsTerminal) -> bool {
    is_capable(stream) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// A reader that has gone away is no error: it has what it wanted.
pub(super) fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.or_fail("cannot write to standard output"),
    }
}

pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    print(&report::json(value))
}

pub(super) fn print_blocks(blocks: &[Block]) -> Result<()> {
    print(&report::terminal::render(blocks, window()))
}

pub(super) fn note(text: &str) {
    message("INFO", "", text);
}

/// An error may quote any word of the command line.
pub(super) fn error(text: &str) {
    let command: Vec<String> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let text = &Literals::of(&serde_json::Value::Null, &[], &command).secrets().hide(text);
    message("ERROR", if takes_colour(&io::stderr()) { "\x1b[1;31merror:\x1b[0m " } else { "error: " }, text);
}

fn message(level: &str, label: &str, text: &str) {
    let text = humanize::printable(text);
    let line = if JSON_MESSAGES.load(Ordering::Relaxed) {
        format!("{}\n", serde_json::json!({ "level": level, "fields": { "message": text } }))
    } else if takes_colour(&io::stderr()) {
        format!("{label}{}\n", report::terminal::with_code_coloured(&text))
    } else {
        format!("{label}{text}\n")
    };
    // With standard error gone there is nowhere to complain, and the run is still worth finishing.
    let _ = io::stderr().write_all(line.as_bytes());
}
