//! A plan with its overrides applied and its inputs read: all that a run needs.

use super::builtin::{self, STORE};
use super::file::{self, OnError, Order};
use super::overrides::Ceilings;
use super::secrets::{Secrets, hide_in_config};
use super::server::{Server, TimedCommand};
use super::settings::RunSettings;
use super::source::{At, Mistake, Source};
use super::target::Target;
use super::{Plan, data, growth};
use crate::error::Context as _;
use crate::git::Relocation;
use crate::humanize::did_you_mean;
use crate::placeholder::parser::{Placeholders, mentioned};
use crate::record::{Config, SocketOptions};
use crate::{Error, Result, humanize};
use indexmap::IndexMap;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const MAX_THREADS: u32 = 256;
/// Shown for a password that the plan writes out.
const HIDDEN: &str = "(hidden)";

/// Chooses a run's mode, loads and lengths.
pub(crate) type Configure<'a> = &'a dyn Fn(&RunSettings<'_>) -> Result<Config>;

#[derive(Clone, Debug)]
pub(crate) struct Resolved {
    pub config: Config,
    pub target: Target,
    /// The placeholders that are the same in every trial.
    pub placeholders: Placeholders,
    pub data_files: Vec<DataFile>,
    pub build: Vec<TimedCommand>,
    /// Where commands run: the plan's folder, or its copy in a checkout.
    pub command_dir: PathBuf,
    /// Keeps the commands of a checkout away from the user's own tree.
    pub relocation: Relocation,
    pub secrets: Secrets,
    /// The executable that is the reference server, when that is the target.
    pub reference_server: Option<PathBuf>,
    pub source: Source,
}

#[derive(Clone, Debug)]
pub(crate) struct DataFile {
    /// What its placeholders start with: `data.NAME.`.
    pub prefix: String,
    pub order: Order,
    pub rows: usize,
}

impl Resolved {
    /// Whether a closed loop's worker goes on after an error.
    pub fn continues_after_error(&self) -> bool {
        let by_default = self.config.stop.is_some() || self.config.has_budget();
        self.target.main().connection.on_error.map_or(by_default, |choice| choice == OnError::Continue)
    }

    pub fn refuse(&self, mistake: Mistake) -> Error {
        self.secrets.hide_in(self.source.refuse(mistake))
    }

    pub fn build_argv(&self, step: &TimedCommand) -> Result<Vec<String>> {
        let fill = |(at, word): (usize, &String)| {
            self.placeholders.constant(word).map_err(|problem| self.refuse(step.at.index(at).mistake(problem)))
        };
        step.argv.iter().enumerate().map(fill).collect()
    }

    /// `source` is the root of the checkout that holds `dir`.
    pub fn run_commands_in(&mut self, dir: &Path, source: &Path) {
        self.command_dir = dir.into();
        let folders = [("plan_dir", dir), ("source", source)];
        self.placeholders.fixed.extend(folders.map(|(name, path)| (name.into(), path.display().to_string())));
    }

    pub fn read_data_from(&mut self, dir: &Path, source: &Path) -> Result<()> {
        self.run_commands_in(dir, source);
        self.placeholders.plan_dir = dir.into();
        self.data_files.clear();
        self.read_data().map_err(|mistake| self.refuse(mistake))
    }

    fn read_data(&mut self) -> Result<(), Mistake> {
        for (name, file) in &self.target.data {
            let at = self.target.main().at.key("data").key(name);
            let prefix = format!("data.{name}.");
            let wanted: Vec<&str> =
                self.target.mentions.iter().filter_map(|mention| mention.strip_prefix(&prefix)).collect();
            if wanted.is_empty() {
                return Err(
                    at.mistake(format_args!("is never used; put {{{{{prefix}COLUMN}}}} in a call, or remove it"))
                );
            }
            let columns =
                self.placeholders.path(&file.file).and_then(|path| data::read(&path, file.delimiter, &wanted));
            let columns = columns.map_err(|problem| at.key("file").mistake(problem))?;
            let rows = columns[0].len();
            for (column, values) in columns {
                self.placeholders.data.insert(format!("{prefix}{column}"), (self.data_files.len(), values.into()));
            }
            self.data_files.push(DataFile { prefix, order: file.order, rows });
        }
        Ok(())
    }
}

impl Plan {
    #[cfg(test)]
    pub(crate) fn resolve(&self, cores: usize) -> Result<Resolved> {
        self.resolve_within(cores, Ceilings::default(), &|settings| settings.list_or_search())
    }

    /// `cores` is how many the run may use. A search takes the bounds that it was not given from `ceilings`.
    pub(crate) fn resolve_within(
        &self,
        cores: usize,
        ceilings: Ceilings,
        configure: Configure<'_>,
    ) -> Result<Resolved> {
        self.refuse_markers()?;
        let name = self.target_name()?;
        let reference_server = self.reference_server(name)?;
        let (target, written) = self.target(name, reference_server.as_ref())?;
        let (source, table, flags) = (&self.source, &self.file.capacity, &self.overrides);
        let ceilings = ceilings.with_room_for(target.most_tries());
        let swept = configure(&RunSettings { ceilings, source, table, flags, target: &target, thinks: true })?;
        let main = target.main();
        let mut config = Config {
            target: name.to_owned(),
            protocol: target.protocol().key.to_owned(),
            timings: flags.timings,
            debug_build: cfg!(debug_assertions),
            crash_check: flags.crash_check,
            profile: flags.profile,
            threads: self.threads(cores)?,
            pin: flags.pin,
            shard: flags.shard,
            fresh_server: target.servers.iter().all(Server::is_spawned),
            detached: main.is_detached(),
            socket: SocketOptions {
                no_delay: true,
                quick_ack: main.connection.quick_ack,
                reuse: main.connection.reuse.unwrap_or(true),
                tls: main.connection.tls,
                http2: main.connection.http2 || target.protocol().is_always_http2,
            },
            vars: self.vars()?,
            acceptances: super::acceptance::checked(&self.file).map_err(|mistake| self.source.refuse(mistake))?,
            grow: flags.grow,
            plan_file: self.path.as_ref().map(|path| path.display().to_string()),
            targets: json!({ name: written }),
            plan_in_repository: self.path_in_repository(),
            server: reference_server.as_ref().map(|_| builtin::store_config()),
            command: self.command(swept.seed),
            ..swept
        };
        check_extras(&config, &target)?;
        if let Some(factor) = config.grow {
            growth::check(factor, &target)?;
        }
        let mut placeholders = Placeholders::default();
        placeholders.fixed.extend(config.vars.iter().map(|(name, value)| (format!("var.{name}"), value.clone())));
        let mut literals = self.literals();
        hide_in_config(&mut config, &mut literals);
        let mut secrets = literals.secrets().clone();
        placeholders.fixed.insert("checkout".into(), "working-tree".into());
        // A program that uses the library has none of Kneepoint's commands.
        let own = std::env::current_exe().ok().filter(|program| program.ends_with("kneepoint"));
        placeholders.fixed.insert("kneepoint".into(), own.map_or("kneepoint".into(), |own| own.display().to_string()));
        for mention in target.mentions.iter().chain(&mentioned(&self.source.value()["build"])) {
            if let Some(Ok(value)) = mention.strip_prefix("env.").map(std::env::var) {
                secrets.add(mention, &value);
                placeholders.fixed.insert(mention.clone(), value);
            }
        }
        for connection in target.servers.iter().map(|server| &server.connection) {
            let [username, password] =
                [&connection.username, &connection.password].map(|text| text.as_deref().unwrap_or(""));
            if let [Ok(username), Ok(filled)] = [username, password].map(|text| placeholders.constant(text)) {
                secrets.add_login(
                    &username,
                    &filled,
                    if password.starts_with("{{env.") && password.ends_with("}}") { password } else { HIDDEN },
                );
            }
        }
        let build = TimedCommand::of_build(&self.file.build).map_err(|mistake| self.source.refuse(mistake))?;
        let mut resolved = Resolved {
            config,
            target,
            placeholders,
            data_files: Vec::new(),
            build: if reference_server.is_some() { Vec::new() } else { build },
            command_dir: PathBuf::new(),
            relocation: Relocation::default(),
            secrets,
            reference_server,
            source: self.source.clone(),
        };
        let checkout = self.dir.ancestors().find(|folder| folder.join(".git").exists());
        resolved.read_data_from(&self.dir, checkout.unwrap_or(&self.dir))?;
        for (name, (_, column)) in &resolved.placeholders.data {
            literals.learn_column(name, (0..column.len()).map(|row| column.get(row).0), &mut resolved.secrets);
        }
        resolved.build.iter().try_for_each(|step| resolved.build_argv(step).map(drop))?;
        Ok(resolved)
    }

    fn path_in_repository(&self) -> Option<String> {
        let root = self.dir.ancestors().find(|folder| folder.join(".git").exists())?;
        Some(self.dir.strip_prefix(root).ok()?.join(self.path.as_ref()?.file_name()?).display().to_string())
    }

    pub(crate) fn is_of_reference_server(&self) -> Result<bool> {
        Ok(!self.file.targets.contains_key(self.target_name()?))
    }

    fn target_name(&self) -> Result<&str> {
        let targets = &self.file.targets;
        let names = || targets.keys().map(String::as_str).chain((!targets.contains_key(STORE)).then_some(STORE));
        let problem = match self.overrides.target.as_deref().or(self.file.capacity.target.as_deref()) {
            Some(name) if names().any(|known| known == name) => return Ok(name),
            Some(name) => format!(
                "there is no target `{name}`{} (there are {})",
                did_you_mean(name, names()),
                humanize::list(names())
            ),
            None if targets.len() <= 1 => return Ok(names().next().unwrap_or(STORE)),
            None => format!("choose among {} with this key or --target", humanize::list(targets.keys())),
        };
        Err(match self.overrides.target {
            Some(_) => Error::Refused(format!("--target: {problem}")),
            None => self.source.refuse(At::default().key("capacity").key("target").mistake(problem)),
        })
    }

    fn reference_server(&self, target: &str) -> Result<Option<PathBuf>> {
        let flags = &self.overrides;
        if !self.file.targets.contains_key(target) {
            let program = flags
                .bin_dir
                .as_ref()
                .map_or_else(std::env::current_exe, |dir| std::path::absolute(dir.join("kneepoint")));
            return program.map(Some).or_refuse("cannot locate the reference server; pass --bin-dir DIR");
        }
        let given =
            [("--files", flags.files.is_some()), ("--bin-dir", flags.bin_dir.is_some()), ("--timings", flags.timings)];
        match given.iter().find(|(_, given)| *given) {
            Some((flag, _)) => Err(Error::Refused(format!(
                "{flag} applies to the reference server, and the target is `{target}`; leave it out"
            ))),
            None => Ok(None),
        }
    }

    /// The checked target, and its table as written.
    pub(super) fn target(&self, name: &str, reference_server: Option<&PathBuf>) -> Result<(Target, Value)> {
        let flags = &self.overrides;
        let Some(program) = reference_server else {
            let written = self.source.value()["targets"][name].clone();
            let target = Target::check(name, &self.file.targets[name], &written);
            return Ok((target.map_err(|mistake| self.source.refuse(mistake))?, written));
        };
        let files = flags.files.unwrap_or(1024);
        if !(256..=8192).contains(&files) {
            return Err(Error::Refused(format!("--files: {files} is out of bounds; give a value from 256 to 8192")));
        }
        let mut written = builtin::store_target(program, files, flags.timings, flags.log_format.as_deref());
        let source = Source::generated("the reference server", written.clone());
        let target = Target::check(name, &source.decode::<file::TargetTable>()?, &written);
        // Its path differs from one machine to the next; the host's executables give its hash.
        written["command"][0] = json!("kneepoint");
        Ok((target.map_err(|mistake| source.refuse(mistake))?, written))
    }

    fn vars(&self) -> Result<IndexMap<String, String>> {
        let mut vars: IndexMap<String, String> =
            self.file.vars.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect();
        let mentions: Vec<String> =
            ["targets", "build"].iter().flat_map(|key| mentioned(&self.source.value()[key])).collect();
        let used = || mentions.iter().filter_map(|mention| mention.strip_prefix("var."));
        for (name, value) in &self.overrides.vars {
            // A misspelt name would otherwise measure the default build and say nothing.
            if !used().any(|known| known == name) {
                return Err(Error::Refused(format!(
                    "the variable `{name}` would change nothing, since no target uses {{{{var.{name}}}}}{}",
                    did_you_mean(name, used())
                )));
            }
            vars.insert(name.clone(), value.clone());
        }
        Ok(vars)
    }

    fn threads(&self, cores: usize) -> Result<u32> {
        let threads = self.overrides.threads.unwrap_or((cores as u32 / 4).clamp(1, 8));
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::Refused(format!(
                "--threads: {threads} is out of bounds; give a value from 1 to {MAX_THREADS}"
            )));
        }
        if self.overrides.pin && threads as usize >= cores {
            let (threads, cores) =
                (humanize::counted(threads.into(), "load thread"), humanize::counted(cores as u64, "core"));
            return Err(Error::Refused(format!(
                "--pin: {threads} on {cores} would leave none for the server; lower --threads or leave out --pin"
            )));
        }
        Ok(threads)
    }

    fn command(&self, seed: u64) -> Vec<String> {
        let mut command = self.overrides.command.clone();
        if !command.is_empty() && self.overrides.seed.is_none() {
            let end_of_flags = command.iter().position(|word| word == "--").unwrap_or(command.len());
            command.splice(end_of_flags..end_of_flags, ["--seed".to_owned(), seed.to_string()]);
        }
        command
    }
}

fn check_extras(config: &Config, target: &Target) -> Result<()> {
    let passes = config.workloads.len() * config.repeat as usize;
    let writing = || config.workloads.iter().filter(|(name, _)| config.writes(name));
    let counted = |operation: &String| {
        config.operations[operation].writes && target.counters.iter().any(|counter| counter.counts.contains(operation))
    };
    let has_verify = target.servers.iter().any(|server| !server.verify.is_empty());
    let problem = if config.shard.is_some_and(|shard| shard.count as usize > passes) {
        format!(
            "--shard: the run has only {} (workloads times repeats) to share; use fewer shards or more repeats",
            if passes == 1 { "1 pass".into() } else { format!("{passes} passes") }
        )
    } else if !config.crash_check {
        return Ok(());
    } else if target.servers.iter().any(|server| !server.is_spawned() || server.is_detached()) {
        "--crash-check: only servers in the spawned tree can be killed, and this target has an `address` or `detached` one".into()
    } else if writing().next().is_none() {
        "--crash-check: no chosen workload writes; mark writing operations with writes = true".into()
    } else if let Some((name, _)) = writing().find(|(_, weights)| !has_verify && !weights.keys().any(counted)) {
        format!("--crash-check: nothing would show a lost write of `{name}`; add a counter that counts it")
    } else {
        return Ok(());
    };
    Err(Error::Refused(problem))
}
