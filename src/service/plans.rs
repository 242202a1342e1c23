//! The plans under a root folder.

use super::root::Root;
use crate::input::read_text;
use crate::plan::DEFAULT_PLAN;
use crate::plan::Outline;
use crate::plan::source::Source;
use crate::secrets::Literals;
use crate::{Plan, Policy, Result};
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

const MOST_PLANS: usize = 200;
const MOST_NAMES: usize = 20_000;
const LINES_AROUND: usize = 2;
const LARGEST_PLAN: u64 = 1 << 20;
const OTHER_TOOLS_FOLDERS: [&str; 5] = ["target", "node_modules", "vendor", "venv", "__pycache__"];
const OTHER_TOOLS_FILES: [&str; 6] =
    ["Cargo.toml", "pyproject.toml", "rustfmt.toml", "clippy.toml", "rust-toolchain.toml", "deny.toml"];

#[derive(Serialize, JsonSchema)]
pub(crate) struct Plans {
    pub plans: Vec<PlanEntry>,
    /// The search stopped at 200 plans or 20,000 names. A plan that it missed can still be run by its path.
    pub truncated: bool,
}

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct PlanEntry {
    /// From the root folder.
    pub path: String,
    #[serde(flatten)]
    pub outline: Outline,
    /// What is wrong with it. A dry run finds further mistakes.
    pub error: Option<String>,
    /// The line of that mistake, from 1.
    pub line: Option<usize>,
    /// It has no `targets` and no `capacity`, so it is probably another program's file.
    pub foreign: bool,
}

impl Root {
    /// Shallow ones first. Links to folders are not followed, and hidden folders are left out.
    pub fn plans(&self) -> Plans {
        let (mut folders, mut plans, mut names) = (VecDeque::from([self.path().to_owned()]), Vec::new(), 0);
        while let Some(folder) = folders.pop_front() {
            let mut entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().take(MOST_NAMES + 1).collect();
            entries.sort_by_key(std::fs::DirEntry::file_name);
            for entry in entries {
                names += 1;
                if names > MOST_NAMES || plans.len() == MOST_PLANS {
                    return Plans { plans, truncated: true };
                }
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.starts_with('.') || [&OTHER_TOOLS_FOLDERS[..], &OTHER_TOOLS_FILES].concat().contains(&&*name) {
                    continue;
                }
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push_back(entry.path());
                } else if name.ends_with(".toml") && self.file(&entry.path()).is_ok_and(|file| !is_policy(&file)) {
                    plans.push(self.plan(&self.shortened(&entry.path().to_string_lossy())));
                }
            }
        }
        Plans { plans, truncated: false }
    }

    /// A name for a new plan that no file has yet.
    pub fn free_plan_name(&self) -> String {
        let names = [DEFAULT_PLAN.to_owned()].into_iter().chain((2..).map(|number| format!("capacity-{number}.toml")));
        names.take(MOST_PLANS).find(|name| self.path().join(name).symlink_metadata().is_err()).unwrap_or_default()
    }

    pub fn plan(&self, path: &str) -> PlanEntry {
        let entry = PlanEntry { path: path.into(), ..PlanEntry::default() };
        match self.file(path.as_ref()).and_then(|file| Plan::load(file)?.outline()) {
            Ok(outline) => PlanEntry { outline, ..entry },
            Err(error) => {
                let (error, text) = (error.to_string(), self.text(path).unwrap_or_default());
                let foreign =
                    !path.ends_with(DEFAULT_PLAN) && !["targets", "capacity"].iter().any(|key| text.contains(key));
                PlanEntry { line: self.line_of(path, &error), error: Some(error), foreign, ..entry }
            }
        }
    }

    fn text(&self, plan: &str) -> Result<String> {
        read_text(&self.file(plan.as_ref())?, LARGEST_PLAN)
    }

    /// The line of a plan that a refusal names.
    pub fn line_of(&self, plan: &str, refusal: &str) -> Option<usize> {
        let file: PathBuf = self.file(plan.as_ref()).ok()?;
        refusal.strip_prefix(&format!("{}:", file.display()))?.split(':').next()?.parse().ok()
    }

    /// That line and its neighbours, each with its number, and with secrets hidden.
    pub fn lines_around(&self, plan: &str, line: usize) -> Vec<(usize, String)> {
        let text = self.text(plan).unwrap_or_default();
        let near = (1_usize..).zip(text.lines()).filter(|(number, _)| number.abs_diff(line) <= LINES_AROUND);
        let source = Source::parse(plan, &text).unwrap_or_default();
        let mut literals = Literals::of(source.value(), &[], &[]);
        near.map(|(number, text)| (number, crate::humanize::cut(&literals.line(text), 200))).collect()
    }
}

/// An empty file reads as a policy, and is more likely a plan that is still to be written.
fn is_policy(file: &Path) -> bool {
    Policy::load(file).is_ok_and(|policy| policy.warning().is_none())
}
