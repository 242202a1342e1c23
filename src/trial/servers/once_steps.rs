//! Steps marked `once`, and the making of private databases: done before the first trial, and copied into every trial.

use super::deployment::Deployment;
use crate::error::Context as _;
use crate::placeholder::parser::mentioned;
use crate::plan::preset::Contents;
use crate::plan::server::{Action, PreparationStep, Server};
use crate::process::{self, RunDirectory};
use crate::schedule::derive_seed;
use crate::trial::layout::ServerLayout;
use crate::trial::prepared::PreparedData;
use crate::trial::presets;
use crate::trial::runner::TrialRunner;
use crate::word_list::is_among;
use crate::{Cancel, Error, Result};
use std::path::{Path, PathBuf};

/// These change how fast a database is and never what it stores, so variants that differ in them share their data.
const SETTINGS_OF_SPEED: &str = "shared_buffers work_mem maintenance_work_mem effective_cache_size max_connections \
    synchronous_commit fsync commit_delay wal_buffers max_wal_size checkpoint_timeout random_page_cost jit \
    effective_io_concurrency max_parallel_workers_per_gather innodb_buffer_pool_size innodb_flush_log_at_trx_commit \
    innodb_flush_method innodb_io_capacity sync_binlog thread_cache_size table_open_cache appendfsync io_threads save";

/// What one server does while the steps marked `once` are run.
struct OnceWork<'a> {
    setup: Vec<&'a PreparationStep>,
    is_started: bool,
}

fn has_once(steps: &[PreparationStep]) -> bool {
    steps.iter().any(|step| step.once)
}

fn parts(servers: &[Server]) -> Vec<OnceWork<'_>> {
    let mut parts = Vec::new();
    for (position, server) in servers.iter().enumerate() {
        let is_seeded = servers[position..].iter().any(|server| has_once(&server.seed));
        let is_needed = servers[position + 1..].iter().any(|later| has_once(&later.setup));
        // A command of every trial, such as `initdb`, would fail on the files that it had made here.
        let can_start = server.is_spawned()
            && server.setup.iter().all(|step| step.once || matches!(step.action, Action::Write { .. }));
        let is_started = is_seeded || server.database().is_some() || (is_needed && can_start);
        let last_once = server.setup.iter().rposition(|step| step.once);
        let steps = if is_started { server.setup.len() } else { last_once.map_or(0, |last| last + 1) };
        parts.push(OnceWork { setup: server.setup[..steps].iter().collect(), is_started });
    }
    parts
}

impl TrialRunner {
    pub(crate) fn has_once_steps(&self) -> bool {
        let mut servers = self.resolved.target.servers.iter();
        servers.any(|server| server.database().is_some() || has_once(&server.setup) || has_once(&server.seed))
    }

    /// Does nothing if there are no such steps, or they have been run.
    pub(crate) fn prepare(&mut self, run: &RunDirectory, cancel: &Cancel, leftovers: &mut Vec<String>) -> Result<()> {
        if self.prepared.is_some() || !self.has_once_steps() {
            return Ok(());
        }
        let prepared = self.store.result(self.describe_once_steps()?, || {
            let mut deployment = Deployment::open(self, run, derive_seed(self.resolved.config.seed, "once"), cancel)?;
            deployment.layout.is_preparing = true;
            let ran = deployment.run_once_steps().map_err(|error| deployment.with_unknown_routes(error));
            let prepared = ran.and_then(|()| deployment.set_aside(run));
            deployment.close(leftovers);
            prepared
        });
        self.prepared = Some(prepared?);
        self.unshare_written()
    }

    /// All that the steps are given. Two variants with the same description would prepare the same.
    fn describe_once_steps(&self) -> Result<String> {
        let (resolved, mut layout) = (&self.resolved, self.checking_layout()?);
        for name in layout.shared.captured_before_gate.clone() {
            layout.shared.fixed.insert(name, "1".into());
        }
        let (mut lines, mut has_own_steps) = (Vec::new(), false);
        for (position, part) in parts(&resolved.target.servers).into_iter().enumerate() {
            let server = layout.server(position);
            lines.push(format!("{:?} {:?} {}", server.name, server.user, part.is_started));
            if let Some(mut instance) = layout.database(position)? {
                instance.settings.retain(|(name, _)| !is_among(&name.replace('-', "_"), SETTINGS_OF_SPEED));
                lines.push(format!("{instance:?} {:?}", self.contents(&layout, position)?));
            } else if part.is_started {
                lines.push(format!("{:?} {:?}", layout.launch(position)?, layout.preset_files(position)?));
            }
            for step in part.setup.into_iter().chain(server.seed.iter().filter(|step| step.once)) {
                has_own_steps = true;
                lines.push(describe_step(step, &layout, position)?);
            }
        }
        if has_own_steps {
            lines.push(resolved.command_dir.display().to_string());
            for step in &resolved.build {
                lines.push(format!("{:?}", resolved.build_argv(step)?));
            }
        }
        Ok(lines.join("\n"))
    }

    /// What a database is filled from, with a dump's whole path.
    pub(crate) fn contents(&self, layout: &ServerLayout<'_>, position: usize) -> Result<Vec<Contents>> {
        let (server, mut filled) = (layout.server(position), Vec::new());
        for contents in server.database().iter().flat_map(|database| &database.contents) {
            filled.push(match contents {
                Contents::CopyOf(url) => Contents::CopyOf(layout.text(position, url, &server.at.key("copy_of"))?),
                Contents::Load(path) => {
                    let path = layout.text(position, path, &server.at.key("load"))?;
                    // A commit has its own schema, but a dump that git ignores is only in the user's folder.
                    let of_commit = self.resolved.command_dir.join(&path);
                    let found = if of_commit.exists() { of_commit } else { self.plan_dir.join(&path) };
                    Contents::Load(found.display().to_string())
                }
            });
        }
        // A migration that another commit adds is no part of this one. Only a commit with no file at all gets the others'.
        let is_own = |contents: &Contents| matches!(contents, Contents::Load(path) if Path::new(path).starts_with(&self.resolved.command_dir));
        if filled.iter().any(is_own) {
            filled.retain(
                |contents| !matches!(contents, Contents::Load(path) if self.is_of_another_commit(Path::new(path))),
            );
        }
        Ok(filled)
    }

    fn is_of_another_commit(&self, file: &Path) -> bool {
        let Some(checkout) = &self.checkout else { return false };
        let (Ok(root), Ok(file)) = (checkout.tree.repository.root.canonicalize(), file.canonicalize()) else {
            return false;
        };
        file.strip_prefix(root).is_ok_and(|inside| checkout.all.differing().contains(inside))
    }
}

fn describe_step(step: &PreparationStep, layout: &ServerLayout<'_>, position: usize) -> Result<String> {
    Ok(match &step.action {
        Action::Run(run) => format!("{:?}", layout.command(position, run)?),
        Action::Write { path, text } => {
            format!("{:?}", [layout.text(position, path, &step.at)?, layout.text(position, text, &step.at)?])
        }
        Action::Call { call, server, count } => {
            let (resolved, connection) = (layout.resolved, &layout.server(*server).connection);
            let mut names = mentioned(&call.request);
            names.extend(mentioned(&format!("{connection:?}").into()));
            let values: Vec<_> = names.iter().map(|name| layout.shared.fixed.get(name)).collect();
            let data: Vec<_> = resolved.target.data.values().map(|data| layout.shared.path(&data.file)).collect();
            format!("{call:?} {server} {count} {connection:?} {values:?} {data:?} {}", resolved.config.seed)
        }
    })
}

impl Deployment<'_> {
    fn run_once_steps(&mut self) -> Result<()> {
        let parts = parts(&self.resolved.target.servers);
        for (position, part) in parts.iter().enumerate() {
            self.follow(position, presets::create, "the database could not be made")?;
            let set_up = self.set_up(position, part.setup.iter().copied());
            set_up.map_err(|error| self.with_absent_service(error, &parts[..position]))?;
            if part.is_started {
                self.start_and_load(position)?;
                self.seed(position, true)?;
            }
        }
        for position in 0..parts.len() {
            self.gather_statistics(position)?;
            self.follow(position, presets::limit_user, "the database's user could not be put under its policies")?;
        }
        if let Some(death) = self.death()? {
            return Err(Error::Failed(format!("during the steps marked `once`, {death}")));
        }
        self.stop()?;
        for position in 0..parts.len() {
            self.finish_database(position)?;
        }
        Ok(())
    }

    /// Adds to a step's failure that it ran without one of the `earlier` servers, if it did.
    fn with_absent_service(&self, error: Error, earlier: &[OnceWork<'_>]) -> Error {
        let is_absent = |position: &usize| !earlier[*position].is_started && self.layout.server(*position).is_spawned();
        match (error, (0..earlier.len()).find(is_absent)) {
            (Error::Refused(message), Some(absent)) => Error::Refused(format!(
                "{message}\nThis step ran without {}, whose `setup` has a command of every trial. If the step needs \
                 it, mark that command once = true.",
                self.name(absent)
            )),
            (error, _) => error,
        }
    }

    /// Moved, so that a path to the original which a step wrote into a file fails in the trials,
    /// where it would otherwise let them all share one directory.
    pub fn set_aside(&self, run: &RunDirectory) -> Result<PreparedData> {
        let folder = self.runner.store.new_folder(run)?;
        let dirs: Vec<PathBuf> = (0..self.keepers.len()).map(|position| folder.join(position.to_string())).collect();
        let mut bytes = Vec::new();
        for (keeper, dir) in self.keepers.iter().zip(&dirs) {
            std::fs::rename(keeper.dir(), dir).or_fail("cannot keep what the steps marked `once` made")?;
            // The kernel would otherwise write it out during a trial's window.
            bytes.push(process::sync_tree(dir, self.abort.cancel)?);
        }
        let mut captured = self.layout.shared.fixed.clone();
        captured.retain(|name, _| name.starts_with("captured."));
        Ok(PreparedData { dirs, bytes, captured, types: self.layout.shared.types.clone() })
    }
}
