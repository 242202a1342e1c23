//! Steps marked `once`: run before the first trial, with what they leave copied into every trial.

use super::deployment::Deployment;
use crate::error::Context as _;
use crate::plan::server::PreparationStep;
use crate::process::RunDirectory;
use crate::schedule::derive_seed;
use crate::trial::layout::Prepared;
use crate::trial::runner::TrialRunner;
use crate::{Cancel, Result};
use std::path::PathBuf;

impl TrialRunner {
    pub(crate) fn has_once_steps(&self) -> bool {
        let servers = self.resolved.target.servers.iter();
        servers.flat_map(|server| server.setup.iter().chain(&server.seed)).any(|step| step.once)
    }

    /// Does nothing if there are no such steps, or they have been run.
    pub(crate) fn prepare(&mut self, run: &RunDirectory, cancel: &Cancel, leftovers: &mut Vec<String>) -> Result<()> {
        if self.prepared.is_some() || !self.has_once_steps() {
            return Ok(());
        }
        let mut deployment = Deployment::open(self, run, derive_seed(self.resolved.config.seed, "once"), cancel)?;
        let prepared = deployment.run_once_steps().and_then(|()| deployment.set_aside(run));
        deployment.close(leftovers);
        self.prepared = Some(prepared?);
        self.unshare_written()
    }
}

impl Deployment<'_> {
    fn run_once_steps(&mut self) -> Result<()> {
        let servers = &self.resolved.target.servers;
        let is_once = |step: &PreparationStep| step.once;
        let seeded = servers.iter().rposition(|server| server.seed.iter().any(is_once)).map_or(0, |last| last + 1);
        for (position, server) in servers.iter().enumerate() {
            if position < seeded {
                self.set_up(position, &server.setup)?;
                self.start(position)?;
                self.seed(position, true)?;
            } else if let Some(last) = server.setup.iter().rposition(is_once) {
                self.set_up(position, &server.setup[..=last])?;
            }
        }
        self.stop()
    }

    /// Moved, so that a path to the original which a step wrote into a file fails in the trials,
    /// where it would otherwise let them all share one directory.
    pub fn set_aside(&self, run: &RunDirectory) -> Result<Prepared> {
        let attempt = "cannot keep what the steps marked `once` made";
        let folder = tempfile::Builder::new().prefix("once-").tempdir_in(run.path()).or_fail(attempt)?.keep();
        let dirs: Vec<PathBuf> = (0..self.keepers.len()).map(|position| folder.join(position.to_string())).collect();
        for (keeper, dir) in self.keepers.iter().zip(&dirs) {
            std::fs::rename(keeper.dir(), dir).or_fail(attempt)?;
        }
        let mut captured = self.layout.shared.fixed.clone();
        captured.retain(|name, _| name.starts_with("captured."));
        Ok(Prepared { dirs, captured, types: self.layout.shared.types.clone() })
    }
}
