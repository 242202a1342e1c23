//! Takes out of a relay's statement what only the plan and the server's code show to be a value.

use crate::Result;
use crate::plan::preset::Preset;
use crate::plan::server::Launch;
use crate::process::{ServerProcesses, runtime};
use crate::relay::{ServiceProtocol, StatementTotals};
use crate::trial::own_code::is_stock;
use crate::trial::runner::TrialRunner;
use crate::trial::servers::deployment::Deployment;
use crate::trial::value_masks::{ServerCode, ValueMasks};
use std::path::PathBuf;

impl TrialRunner {
    /// Every statement passes through this before it is kept.
    pub(crate) fn without_values(&self, protocol: ServiceProtocol, statement: &str) -> String {
        let has_words = matches!(protocol, ServiceProtocol::Http | ServiceProtocol::Redis);
        if !has_words || statement == StatementTotals::UNREAD {
            return self.resolved.secrets.hide(statement);
        }
        let masks = self.known_connections.masks.get_or_init(ValueMasks::default);
        self.resolved.secrets.hide(&masks.apply(statement))
    }
}

impl Deployment<'_> {
    /// For a server that is booted, and only then do its processes show what it runs.
    pub fn locate_code(&self) -> Result<()> {
        let masks = &self.runner.known_connections.masks;
        if !self.relays.is_empty() && masks.get().is_none() {
            let code = self.server_code()?;
            masks.get_or_init(|| ValueMasks::new(code));
        }
        Ok(())
    }

    fn server_code(&self) -> Result<ServerCode> {
        let (position, mut code) = (self.resolved.target.main_position(), ServerCode::default());
        for service in self.resolved.target.services() {
            if let Some(Preset::StandIn(routes)) = &service.preset {
                code.routes.extend(routes.iter().map(|route| route.path.clone()));
            }
        }
        let mut folders = vec![self.resolved.command_dir.clone()];
        let mut commands: Vec<(PathBuf, Vec<String>)> = Vec::new();
        if let Launch::Spawn { command, .. } = &self.layout.server(position).launch {
            code.arguments.clone_from(&command.argv);
            let filled = self.layout.command(position, command)?;
            let modules = filled.variable("PYTHONPATH").unwrap_or_default();
            folders.extend(std::env::split_paths(&modules).map(|folder| filled.cwd.join(folder)));
            commands.push((filled.cwd, filled.argv));
        }
        for process in self.processes(position).map(ServerProcesses::list).unwrap_or_default() {
            commands.extend(runtime::command(process));
            let program = runtime::program(process, &self.resolved.command_dir);
            code.programs.extend(program.filter(|program| !is_stock(program)));
        }
        for (folder, words) in commands {
            code.named_files.extend(words.iter().filter_map(|word| folder.join(word).canonicalize().ok()));
            folders.push(folder);
        }
        code.folders = folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        Ok(code)
    }
}
