//! What the steps marked `once` left, kept for every variant and every experiment that has the same steps.

use super::grown::{GrownData, GrowthOrder};
use crate::placeholder::value::Type;
use crate::process::RunDirectory;
use crate::{Error, Result};
use indexmap::IndexMap;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Clone)]
pub(crate) struct PreparedData {
    /// For each server.
    pub dirs: Vec<PathBuf>,
    /// The size of each.
    pub bytes: Vec<u64>,
    pub captured: IndexMap<String, String>,
    pub types: IndexMap<String, Type>,
}

/// The directories are kept only if the data is grown once.
pub(crate) type GrownFiles = (GrownData, Option<PreparedData>);

pub(crate) struct PreparedStore {
    /// The password of the private databases.
    pub password: String,
    /// Holds its files, if it outlasts one experiment's directory.
    directory: Option<RunDirectory>,
    /// By a description of all that went into them.
    results: Mutex<HashMap<String, PreparedData>>,
    /// By a description of the plan. One that has failed is not made again for the next size.
    rehearsals: Mutex<HashMap<String, Result<GrowthOrder>>>,
    /// By the same, and the factor.
    grown: Mutex<HashMap<String, GrownFiles>>,
    /// The dumps of running databases, by URL.
    dumps: Mutex<HashMap<String, PathBuf>>,
    /// Directories that trials have used, by the server's name. Undoing a trial's writes costs less than a new copy.
    used_copies: Mutex<HashMap<String, Vec<PathBuf>>>,
}

impl PreparedStore {
    pub fn new(directory: Option<RunDirectory>) -> Self {
        Self {
            password: hex::encode(rand::random::<[u8; 16]>()),
            directory,
            results: Mutex::default(),
            rehearsals: Mutex::default(),
            grown: Mutex::default(),
            dumps: Mutex::default(),
            used_copies: Mutex::default(),
        }
    }

    /// A new private folder that lasts as long as the store does.
    pub fn new_folder(&self, run: &RunDirectory) -> Result<PathBuf> {
        self.directory.as_ref().unwrap_or(run).new_folder()
    }

    /// The other side of a pair waits here, and so never does the same work again.
    pub fn result(&self, description: String, prepare: impl FnOnce() -> Result<PreparedData>) -> Result<PreparedData> {
        get_or_make(&self.results, description, prepare)
    }

    pub fn rehearsal(
        &self,
        description: String,
        rehearse: impl FnOnce() -> Result<GrowthOrder>,
    ) -> Result<GrowthOrder> {
        get_or_make(&self.rehearsals, description, || Ok(rehearse()))?
    }

    pub fn grown(&self, description: String, grow: impl FnOnce() -> Result<GrownFiles>) -> Result<GrownFiles> {
        get_or_make(&self.grown, description, grow)
    }

    pub fn dump(&self, url: &str, read: impl FnOnce() -> Result<PathBuf>) -> Result<PathBuf> {
        get_or_make(&self.dumps, url.to_owned(), read)
    }

    pub fn take_used_copy(&self, server: &str) -> Option<PathBuf> {
        lock(&self.used_copies).get_mut(server)?.pop()
    }

    pub fn keep_used_copy(&self, server: &str, dir: &Path, run: &RunDirectory) -> Result<()> {
        let kept = self.new_folder(run)?.join("used");
        std::fs::rename(dir, &kept).map_err(|cause| Error::Failed(cause.to_string()))?;
        lock(&self.used_copies).entry(server.to_owned()).or_default().push(kept);
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn get_or_make<T: Clone>(made: &Mutex<HashMap<String, T>>, key: String, make: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut made = lock(made);
    if let Some(known) = made.get(&key) {
        return Ok(known.clone());
    }
    let new = make()?;
    made.insert(key, new.clone());
    Ok(new)
}
