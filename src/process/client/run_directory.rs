//! The private directory of one run, which a keeper of its own removes however the runner ends.

use super::keeper_process::KeeperProcess;
use crate::error::Context;
use crate::process::channel::KeeperTask;
use crate::process::{Cleanup, files};
use crate::{Error, Result};
use std::fs::Permissions;
use std::io::PipeWriter;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug)]
pub(crate) struct RunDirectory {
    path: PathBuf,
    keeper: KeeperProcess,
    /// Every keeper inside holds a copy. The directory's own keeper removes nothing until the last one is closed.
    liveness_pipe: Option<Arc<PipeWriter>>,
}

impl RunDirectory {
    pub fn create(parent: &Path) -> Result<Self> {
        let unusable = |cause: String| {
            Error::Refused(format!(
                "cannot make the run's directory in {}: {cause}; give --temp-dir a folder that exists and that you \
                 can write to",
                parent.display()
            ))
        };
        let parent = parent.canonicalize().map_err(|cause| unusable(cause.to_string()))?;
        let (watched, liveness_pipe) = std::io::pipe().or_fail("cannot start a keeper process")?;
        match KeeperProcess::start(&KeeperTask::GuardRun { parent }, watched.into()) {
            Ok((keeper, path)) => Ok(Self { path, keeper, liveness_pipe: Some(Arc::new(liveness_pipe)) }),
            Err(Error::Failed(cause)) => Err(unusable(cause)),
            Err(other) => Err(other),
        }
    }

    /// Absolute, and free of links.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A new folder in it, which only Kneepoint's own user may enter.
    pub fn new_folder(&self) -> Result<PathBuf> {
        let made = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(&self.path);
        Ok(made.or_fail(format_args!("cannot make a folder in {}", self.path.display()))?.keep())
    }

    pub(super) fn liveness_pipe(&self) -> Result<Arc<PipeWriter>> {
        self.liveness_pipe.clone().ok_or_else(|| Error::Failed("the run's directory is closed".into()))
    }

    pub fn close(mut self) -> Cleanup {
        Cleanup::with(self.remove())
    }

    fn remove(&mut self) -> Vec<String> {
        let Some(liveness_pipe) = self.liveness_pipe.take() else { return Vec::new() };
        if Arc::into_inner(liveness_pipe).is_none() {
            return vec![format!("{} is still in use, and will go when its servers have stopped", self.path.display())];
        }
        // Whatever became of the keeper, only the directory counts, and that is looked at next.
        let _ = self.keeper.close();
        self.keeper.reap();
        files::remove_tree(&self.path).err().into_iter().collect()
    }
}

impl Drop for RunDirectory {
    fn drop(&mut self) {
        self.remove();
    }
}
