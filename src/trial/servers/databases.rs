//! Making and filling the private databases, which happens with the steps marked `once`.

use super::deployment::Deployment;
use crate::Result;
use crate::process::ProcessCommand;
use crate::trial::presets;
use crate::trial::presets::instance::{Instance, Recipe};
use std::path::Path;
use std::time::Duration;

/// Loading takes as long as the dump is large, and the user can interrupt it.
pub(super) const NO_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

impl Deployment<'_> {
    /// Does nothing for a server that is no private database. `failure` says what then could not be done.
    pub(super) fn follow(&self, position: usize, recipe: fn(&Instance) -> Result<Recipe>, failure: &str) -> Result<()> {
        let Some(instance) = self.layout.database(position)? else { return Ok(()) };
        let Recipe { files, commands } = recipe(&instance)?;
        for (name, text) in files {
            self.keepers[position].write_file(Path::new(name), text.as_bytes())?;
        }
        for command in commands {
            self.run_tool(position, &command, "use", failure)?;
        }
        Ok(())
    }

    pub(super) fn gather_statistics(&self, position: usize) -> Result<()> {
        self.follow(position, presets::gather_statistics, "the database's statistics could not be gathered")
    }

    /// After its stop. Files that it had no time to write would be missing from every trial.
    pub fn finish_database(&self, position: usize) -> Result<()> {
        let (server, failure) = (self.layout.server(position), "the database did not stop cleanly");
        if server.database().is_some()
            && let Some(end) = self.keepers[position].exited()?.filter(|end| !end.success)
        {
            let problem = format!("{failure}, but with {}{}", end.status, self.output_suffix(&end.output));
            return Err(self.layout.error_at(&server.at.key("use"), problem));
        }
        self.follow(position, presets::finish, failure)
    }

    /// Runs one of a database's own programs. An error points at the service's `key`.
    pub(super) fn run_tool(&self, position: usize, command: &ProcessCommand, key: &str, failure: &str) -> Result<()> {
        let finished = self.keepers[position].run(command, NO_TIMEOUT, self.abort.cancel)?;
        if finished.success {
            return Ok(());
        }
        let at = self.layout.server(position).at.key(key);
        Err(self.layout.error_at(&at, format_args!("{failure}{}", self.output_suffix(&finished.output))))
    }
}
