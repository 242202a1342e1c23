//! Whether two sides are served by one compiled program, although its source differs between them.

use super::variant::{made, may_alter_server, no_verdict};
use crate::git::{Made, has_ending, is_named};
use crate::trial::runner::TrialRunner;
use crate::{Result, humanize};
use std::fs;
use std::path::Path;

/// What the system's packages install was not built from the user's commits.
const SYSTEM_FOLDERS: [&str; 6] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/share"];
const INTERPRETERS: &str = "beam bun deno dotnet java lua luajit node nodejs perl php pypy python ruby uwsgi";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Language {
    Go,
    Rust,
    Jvm,
    C,
}

impl Language {
    fn of_source(file: &Path) -> Option<Self> {
        let all = [
            (Self::Go, "go", "go.mod"),
            (Self::Rust, "rs", "Cargo.toml Cargo.lock"),
            (Self::Jvm, "java kt scala clj groovy gradle kts sbt", "pom.xml"),
            (Self::C, "c cc cpp cxx h hh hpp zig", "CMakeLists.txt"),
        ];
        let known = all.into_iter().find(|(_, endings, names)| has_ending(file, endings) || is_named(file, names));
        known.map(|(language, ..)| language)
    }

    fn of_program(bytes: &[u8]) -> Self {
        if bytes.starts_with(b"PK") {
            Self::Jvm
        } else if contains(bytes, b"\xff Go buildinf:") {
            Self::Go
        } else if contains(bytes, b"RUST_BACKTRACE") {
            Self::Rust
        } else {
            Self::C
        }
    }
}

pub(super) fn require_own(variant: &TrialRunner, other: &TrialRunner) -> Result<()> {
    let (Some(own), Some(other)) = (made(variant), made(other)) else { return Ok(()) };
    let (Some(program), Some(others)) = (own.serving_program.get(), other.serving_program.get()) else { return Ok(()) };
    let changed = own.differences(other);
    // Two builds may well give the same bytes, as after a change to a comment. A committed program was not built.
    let committed =
        if own.tracks(program) && other.tracks(others) { program.strip_prefix(&own.root).ok() } else { None };
    let is_one = program == others || (committed.is_some() && fs::read(program).ok() == fs::read(others).ok());
    let mut sources =
        changed.iter().filter(|file| Language::of_source(file).is_some() && may_alter_server(file, variant));
    if !is_one || is_stock(program) || sources.clone().next().is_none() {
        return Ok(());
    }
    let Ok(bytes) = fs::read(program) else { return Ok(()) };
    let language = Language::of_program(&bytes);
    let is_its_source = |file: &Path| {
        Language::of_source(file) == Some(language)
            && go_module(file, own).is_none_or(|module| language != Language::Go || contains(&bytes, module.as_bytes()))
    };
    let Some(source) = sources.find(|file| is_its_source(file)) else { return Ok(()) };
    Err(no_verdict(humanize::printable(&variant.resolved.secrets.hide(&format!(
        "both sides ran the same program, {}, although {} differs between them. Have the plan's [build] make the \
         program inside the checkout, and start it by a relative path",
        committed.unwrap_or(program).display(),
        source.display()
    )))))
}

pub(in crate::trial) fn is_stock(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let plain_name = name.split(|part: char| part.is_ascii_digit() || part == '.').next().unwrap_or_default();
    SYSTEM_FOLDERS.iter().any(|folder| program.starts_with(folder))
        || (!has_ending(program, "jar war") && is_named(Path::new(plain_name.trim_end_matches("-fpm")), INTERPRETERS))
}

/// A Go program holds the name of every module that it was built from.
fn go_module(file: &Path, made: &Made) -> Option<String> {
    let text = file.ancestors().find_map(|folder| fs::read_to_string(made.root.join(folder).join("go.mod")).ok())?;
    Some(
        text.lines().find_map(|line| line.strip_prefix("module "))?.split_whitespace().next()?.trim_matches('"').into(),
    )
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(bytes, part).is_some()
}
