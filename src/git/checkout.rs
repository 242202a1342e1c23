//! The checkouts of one experiment: each a tree's files, with the ignored ones and an environment that leads into it.

use super::environment::GitSettings;
use super::ignored::{CheckoutNeeds, Ignored, has_ending};
use super::relocation::Relocation;
use super::snapshot::Snapshot;
use super::tree::{Manifest, Tree};
use crate::error::Context as _;
use crate::process::Keeper;
use crate::{Cancel, Result};
use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

const MOST_OUTPUT_FILES: usize = 1_000;

/// The tree that a variant runs from, in place of the user's own.
#[derive(Clone)]
pub(crate) struct Checkout {
    pub tree: Tree,
    /// The plan's folder, counted from the tree's root, unless it lies outside the repository.
    pub plan_folder: Option<PathBuf>,
    /// For data that is not to come from the user's tree: the first checkout that is made gives it to all.
    pub data_root: Option<Arc<OnceLock<PathBuf>>>,
    pub all: Checkouts,
    /// Set by [`make`](Self::make).
    pub made: Option<Arc<Made>>,
}

/// A checkout on the disk.
pub(crate) struct Made {
    pub root: PathBuf,
    pub relocation: Relocation,
    /// The `site-packages` folders of its own virtual environments.
    pub site_packages: Vec<PathBuf>,
    /// The `node_modules` folders that it got from the user's tree, at any depth.
    pub node_modules: Vec<PathBuf>,
    /// What served in its first trial under load. It is empty where that cannot be seen.
    pub serving_program: OnceLock<PathBuf>,
    manifest: Manifest,
}

/// What the checkouts of one experiment share.
#[derive(Clone, Default)]
pub(crate) struct Checkouts(Arc<Mutex<SharedCheckouts>>);

#[derive(Default)]
struct SharedCheckouts {
    /// Read from the user's tree for the first checkout.
    untracked: Option<Untracked>,
    made: Vec<Arc<Made>>,
    differing: BTreeSet<PathBuf>,
}

struct Untracked {
    ignored: Ignored,
    environment: GitSettings,
    snapshot: Option<Snapshot>,
}

impl Checkout {
    pub fn make(&mut self, run: &Path, needs: &CheckoutNeeds, keeper: &Keeper, cancel: &Cancel) -> Result<Arc<Made>> {
        // The names are equally long, since the length of a path can move a program's speed.
        let id = format!("{:08x}", rand::random::<u32>());
        // With a parent of its own, even what a build writes to `..` is not shared.
        let own = run.join(&id);
        let root = own.join(format!("source-{id}"));
        let manifest = self.tree.check_out(&root, keeper, cancel)?;
        let shared = &mut *self.all.lock();
        let untracked = match &mut shared.untracked {
            Some(untracked) => untracked,
            unread => unread.insert(self.read_untracked(&manifest, needs, cancel)?),
        };
        let relocation =
            untracked.environment.relocation(&root, &own, needs).or_fail("cannot prepare a checkout's environment")?;
        let snapshot = match &mut untracked.snapshot {
            Some(snapshot) => snapshot,
            none => none.insert(Snapshot::take(&untracked.ignored, &run.join("ignored"), &relocation, cancel)?),
        };
        snapshot.fill(&root, &relocation, cancel)?;
        let [site_packages, node_modules] = ["site-packages", "node_modules"].map(|name| {
            let folders = untracked.ignored.entries.iter().filter(|(path, _)| path.ends_with(name));
            folders.map(|(path, _)| relocation.path(path)).collect::<Vec<_>>()
        });
        let serving_program = OnceLock::new();
        let made = Arc::new(Made { root, relocation, site_packages, node_modules, serving_program, manifest });
        if let Some(first) = shared.made.first() {
            shared.differing.extend(made.differences(first));
        }
        shared.made.push(made.clone());
        Ok(self.made.insert(made).clone())
    }

    fn read_untracked(&self, manifest: &Manifest, needs: &CheckoutNeeds, cancel: &Cancel) -> Result<Untracked> {
        let mut ignored = Ignored::of(&self.tree.repository, needs, cancel)?;
        let has_python = manifest.keys().any(|path| has_ending(path, "py"));
        let environment = GitSettings::of(&self.tree.repository.root, &ignored, has_python, needs);
        for venv in &environment.venvs {
            ignored.add_dependencies(venv);
        }
        Ok(Untracked { ignored, environment, snapshot: None })
    }

    /// To be called after its commands have run, so that what they wrote into a dependency reaches no other checkout.
    pub fn unshare_written(&self) -> Result<()> {
        let shared = &mut *self.all.lock();
        let snapshot = shared.untracked.as_mut().and_then(|untracked| untracked.snapshot.as_mut());
        let (Some(own), Some(snapshot)) = (&self.made, snapshot) else { return Ok(()) };
        let all: Vec<&Relocation> = shared.made.iter().map(|made| &made.relocation).collect();
        snapshot.unshare_written(&own.relocation, &all)
    }

    /// The first of the files that its build has made where the user's tree has build output too.
    pub fn build_output(&self) -> Vec<PathBuf> {
        let shared = self.all.lock();
        let (Some(own), Some(untracked)) = (&self.made, &shared.untracked) else { return Vec::new() };
        let left_out = untracked.ignored.left_out.iter().map(|(path, _)| own.relocation.path(path));
        let (mut pending, mut files) = (left_out.collect::<VecDeque<_>>(), Vec::new());
        while let Some(path) = pending.pop_front() {
            if files.len() == MOST_OUTPUT_FILES {
                break;
            } else if path.is_file() {
                files.push(path);
            } else if !path.is_symlink() && !path.ends_with("__pycache__") {
                pending.extend(fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()));
            }
        }
        files
    }

    /// Adds why the checkout lacks an ignored file, if a failure's message names one.
    pub fn explain(&self, message: &str) -> String {
        let shared = self.all.lock();
        let (Some(own), Some(untracked)) = (&self.made, &shared.untracked) else { return message.into() };
        let words: Vec<&str> = message.split(|part: char| !part.is_alphanumeric() && !"_-".contains(part)).collect();
        for (path, reason) in &untracked.ignored.left_out {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let is_named = !has_ending(path, "pyc") && words.contains(&stem.trim_start_matches('.'));
            if is_named && !own.relocation.path(path).exists() {
                return format!("{message}\nThe ignored {} is not in the checkout, because {reason}.", path.display());
            }
        }
        message.into()
    }
}

impl Checkouts {
    fn lock(&self) -> MutexGuard<'_, SharedCheckouts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The files, counted from the root, that are not the same in all checkouts so far.
    pub fn differing(&self) -> BTreeSet<PathBuf> {
        self.lock().differing.clone()
    }
}

impl Made {
    /// Whether a file in it came from git, and not from a build.
    pub fn tracks(&self, path: &Path) -> bool {
        path.strip_prefix(&self.root).is_ok_and(|inside| self.manifest.contains_key(inside))
    }

    /// The files, counted from the root, that the two do not have alike.
    pub fn differences(&self, other: &Self) -> BTreeSet<PathBuf> {
        let differs = |path: &&PathBuf| match (self.manifest.get(*path), other.manifest.get(*path)) {
            (Some(Some(own)), Some(Some(others))) => own != others,
            (Some(_), Some(_)) => fs::read(self.root.join(path)).ok() != fs::read(other.root.join(path)).ok(),
            _ => true,
        };
        self.manifest.keys().chain(other.manifest.keys()).filter(differs).cloned().collect()
    }
}
