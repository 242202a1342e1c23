//! Text and flags to a checked plan.

mod acceptance;
pub(crate) mod builtin;
pub(crate) mod call;
mod data;
pub(crate) mod duration;
pub(crate) mod file;
mod growth;
mod member_names;
mod outline;
mod overrides;
pub(crate) mod preset;
pub(crate) mod renewal;
mod resolve;
mod retry;
pub(crate) mod search;
pub(crate) mod secrets;
pub(crate) mod select;
pub(crate) mod server;
pub(crate) mod settings;
pub(crate) mod source;
pub(crate) mod stream;
pub(crate) mod target;
pub(crate) mod values;

pub use duration::Warmup;
pub(crate) use outline::Outline;
pub(crate) use overrides::Ceilings;
pub use overrides::{Find, Overrides};
pub(crate) use resolve::{Configure, DataFile, Resolved};

use crate::Result;
use crate::error::Context as _;
use file::PlanFile;
use source::{At, Mistake, Source};
use std::path::{Path, PathBuf};

/// The newest plan format that this build reads.
const SCHEMA: u32 = 1;
/// The plan that is written first, and that a command falls back on.
pub(crate) const DEFAULT_PLAN: &str = "capacity.toml";
const MAX_NAME_CHARS: usize = 128;

/// What to measure and how. Loading checks its keys; running it checks the rest before anything starts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// Settings that take the place of the plan's own, as flags do.
    pub overrides: Overrides,
    source: Source,
    file: PlanFile,
    path: Option<PathBuf>,
    dir: PathBuf,
}

impl Plan {
    /// Reads a plan file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let source = Source::read(path)?;
        if source.value().as_object().is_some_and(|keys| keys.is_empty()) {
            return Err(source
                .refuse(At::default().mistake("the plan is empty; `kneepoint init KIND` writes one to start from")));
        }
        let plan = Self::new(source, path.parent().unwrap_or(path))?;
        Ok(Self { path: Some(path.to_owned()), ..plan })
    }

    /// Reads a plan from TOML text. Its relative paths count from `dir`.
    pub fn parse(toml: &str, dir: impl AsRef<Path>) -> Result<Self> {
        Self::new(Source::parse("plan", toml)?, dir.as_ref())
    }

    /// The concurrency ladder on the reference server. A program other than `kneepoint` must
    /// set [`Overrides::bin_dir`] to run it.
    pub fn reference() -> Result<Self> {
        Self::parse("", "")
    }

    /// One HTTP GET of `url`. `command` starts the server, and both may hold `{{port}}`;
    /// with an empty command the server must already run.
    pub fn url(url: &str, command: &[String]) -> Result<Self> {
        let (tables, host) = builtin::url_plan(url, command)?;
        let mut plan = Self::new(Source::generated("--url", tables), Path::new(""))?;
        plan.file.targets[0].url_host = Some(host);
        Ok(plan)
    }

    fn new(source: Source, dir: &Path) -> Result<Self> {
        source.require_format("plan", SCHEMA)?;
        let dir = Path::new(".")
            .join(dir)
            .canonicalize()
            .or_refuse(format_args!("cannot open the folder {}", dir.display()))?;
        Ok(Self { overrides: Overrides::default(), file: source.decode()?, source, path: None, dir })
    }

    /// The folder that its relative paths count from, and its file's name there.
    pub(crate) fn location(&self) -> (&Path, Option<&Path>) {
        (&self.dir, self.path.as_ref().and_then(|path| Some(path.file_name()?.as_ref())))
    }

    /// The same file with another text, as another commit has it.
    pub(crate) fn with_text(&self, name: &str, toml: &str) -> Result<Self> {
        let (overrides, path) = (self.overrides.clone(), self.path.clone());
        Ok(Self { overrides, path, ..Self::new(Source::parse(name, toml)?, &self.dir)? })
    }

    /// Whether it has a placeholder anywhere.
    pub(crate) fn mentions(&self, placeholder: &str) -> bool {
        crate::placeholder::parser::mentioned(self.source.value()).contains(placeholder)
    }

    pub(crate) fn schema() -> schemars::Schema {
        schemars::schema_for!(PlanFile)
    }
}

/// A name has to fit a table's column and survive inside a placeholder.
fn check_name(name: &str, at: &At) -> Result<(), Mistake> {
    let fits = (1..=MAX_NAME_CHARS).contains(&name.chars().count());
    if fits && name.trim() == name && !name.contains("}}") {
        return Ok(());
    }
    Err(at.mistake(format_args!("a name has 1 to {MAX_NAME_CHARS} characters, no `}}}}`, and no space at either end")))
}

#[cfg(test)]
mod tests;
