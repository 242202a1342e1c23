//! Fills a private database from a dump, or from a dump of a running database.

use super::abort::AbortCheck;
use super::databases::NO_TIMEOUT;
use super::deployment::Deployment;
use crate::plan::preset::{Contents, Engine};
use crate::process::{Keeper, ProcessCommand};
use crate::trial::dumps::file::{DumpFormat, open};
use crate::trial::dumps::{self, SqlServer, TargetDatabase};
use crate::trial::presets::instance::Instance;
use crate::trial::presets::source::SourceDatabase;
use crate::trial::presets::{self, mysql, redis};
use crate::{Error, Result, humanize};
use indexmap::IndexSet;
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

/// One dump's loading.
struct Loading<'a> {
    deployment: &'a Deployment<'a>,
    position: usize,
    instance: &'a Instance,
    /// The plan's key, and what its errors open with.
    key: &'static str,
    failure: String,
    /// Runs what reads the user's own files or server, and so runs as the user.
    reader: &'a Keeper,
    is_first: bool,
    /// The file in the server's directory that its client is given.
    script: String,
    /// Those in which the dumps so far have made tables.
    databases: &'a RefCell<IndexSet<String>>,
}

impl Deployment<'_> {
    /// Starts a server for the steps marked `once`, and fills it if it has `load` or `copy_of`.
    pub(super) fn start_and_load(&mut self, position: usize) -> Result<()> {
        let contents = self.runner.contents(&self.layout, position)?;
        let Some(instance) = self.layout.database(position)?.filter(|_| !contents.is_empty()) else {
            return self.start(position);
        };
        let (reader, databases) = (Keeper::start(self.directory, None, None)?, RefCell::default());
        let write = |(number, contents): (usize, &Contents)| -> Result<_> {
            let (key, failure) = match contents {
                Contents::Load(path) => ("load", format!("{path} could not be loaded")),
                Contents::CopyOf(_) => ("copy_of", "that database could not be copied".to_owned()),
            };
            let loading = Loading {
                deployment: self,
                position,
                instance: &instance,
                key,
                failure,
                reader: &reader,
                is_first: number == 0,
                script: format!("dump-{}", number + 1),
                databases: &databases,
            };
            Ok((loading.write_files(contents)?, key, loading.failure, loading.script))
        };
        let written: Result<Vec<_>> = contents.iter().enumerate().map(write).collect();
        self.leftovers.extend(reader.close().problems);
        let written = written?;
        self.start(position)?;
        for (commands, key, failure, script) in written {
            for command in commands {
                self.run_tool(position, &command, key, &failure)?;
            }
            // There is none after a snapshot.
            let _ = std::fs::remove_file(instance.dir.join(script));
        }
        self.gather_statistics(position)
    }
}

impl Loading<'_> {
    /// Gives the commands that load those files once the server is up.
    fn write_files(&self, contents: &Contents) -> Result<Vec<ProcessCommand>> {
        let url = match contents {
            Contents::Load(path) => return self.write_files_from(Path::new(path)),
            Contents::CopyOf(url) => url,
        };
        let source = SourceDatabase::parse(url, self.instance.engine).map_err(|problem| self.error(problem))?;
        let store = &self.deployment.runner.store;
        let dump = store.dump(url, || {
            let dump = store.new_folder(self.deployment.directory)?.join("dump");
            self.read_with(source.dump_command(self.instance, &dump)?)?;
            crate::process::sync_tree(&dump.with_file_name(""), self.deployment.abort.cancel)?;
            Ok(dump)
        })?;
        let mut commands = self.write_files_from(&dump)?;
        if self.instance.engine == Engine::Redis && source.database != self.instance.login.database {
            let swap = ["-e", "SWAPDB", &source.database, &self.instance.login.database];
            commands.push(redis::client(self.instance, &swap)?);
        }
        Ok(commands)
    }

    fn write_files_from(&self, dump: &Path) -> Result<Vec<ProcessCommand>> {
        let format = if dump.is_dir() { DumpFormat::PostgresArchive } else { self.checked(open(dump))?.0 };
        match (self.instance.engine, format) {
            (Engine::Redis, DumpFormat::RedisSnapshot) if !self.is_first => {
                return Err(self.error("a snapshot replaces all data, so only the first file can be one"));
            }
            (Engine::Redis, DumpFormat::RedisSnapshot) => {
                self.write(redis::SNAPSHOT_FILE, |output| io::copy(&mut open(dump)?.1, output))?;
                return Ok(Vec::new());
            }
            (Engine::Redis, DumpFormat::Text) => {
                self.write(&self.script, |output| dumps::adapt_redis_commands(open(dump)?.1, output))?;
            }
            (Engine::Postgres, DumpFormat::PostgresArchive) => self.write_sql(&self.sql_of_archive(dump)?)?,
            (_, DumpFormat::Text) => self.write_sql(dump)?,
            (_, DumpFormat::PostgresArchive) => {
                return Err(self.error(r#"it is a folder or an archive of pg_dump, which needs use = "postgres""#));
            }
            (_, DumpFormat::RedisSnapshot) => return Err(self.error(r#"it is a snapshot that needs use = "redis""#)),
        }
        Ok(vec![presets::run_script(self.instance, &self.script)?])
    }

    /// Given no database, pg_restore only writes the statements out.
    fn sql_of_archive(&self, dump: &Path) -> Result<PathBuf> {
        let (mut archive, sql) = (dump.to_owned(), self.reader.dir().join("dump.sql"));
        if !dump.is_dir() {
            archive = self.reader.dir().join("archive");
            self.checked(self.write_at(&archive, |output| io::copy(&mut open(dump)?.1, output)))?;
        }
        let arguments = ["--no-owner", "--file", &sql.to_string_lossy(), &archive.to_string_lossy()];
        self.read_with(self.instance.tool(&["pg_restore"], &arguments)?)?;
        Ok(sql)
    }

    fn write_sql(&self, dump: &Path) -> Result<()> {
        let server = match self.instance.engine {
            Engine::Mysql if mysql::is_mariadb(self.instance) => SqlServer::MariaDb,
            Engine::Mysql => SqlServer::Mysql,
            _ => SqlServer::Postgres,
        };
        let database = self.instance.login.database.as_str();
        let earlier = self.databases.take();
        let adapt = |picks_by_name| {
            let to = TargetDatabase { server, database, picks_by_name, is_empty: self.is_first, earlier: &earlier };
            self.write(&self.script, |output| dumps::adapt_sql(open(dump)?.1, output, to))
        };
        let databases = &earlier | &adapt(false)?;
        if databases.len() <= 1 {
            self.databases.replace(databases);
            return Ok(());
        }
        if databases.contains(database) && earlier.iter().all(|name| name == database) {
            self.databases.replace(IndexSet::from([database.to_owned()]));
            return adapt(true).map(drop);
        }
        Err(self.error(format_args!(
            "there are tables in the databases {}; choose one, as in connection.database = \"{}\"",
            humanize::list(&databases),
            databases[0]
        )))
    }

    fn read_with(&self, command: ProcessCommand) -> Result<()> {
        let command = ProcessCommand { cwd: self.reader.dir().into(), ..command };
        let finished = self.reader.run(&command, NO_TIMEOUT, self.deployment.abort.cancel)?;
        if finished.success {
            return Ok(());
        }
        let program = Path::new(&command.argv[0]).file_name().unwrap_or_default().display().to_string();
        let output = self.deployment.output_suffix(&finished.output);
        Err(self.error(format_args!("{program} ended with {}{output}", finished.status)))
    }

    /// Writes a file of the server's own user in its directory.
    fn write<T>(&self, name: &str, fill: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> Result<T> {
        self.deployment.keepers[self.position].write_file(Path::new(name), b"")?;
        self.checked(self.write_at(&self.instance.dir.join(name), fill))
    }

    fn write_at<T>(&self, path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> io::Result<T> {
        let file = AbortableFile { file: File::create(path)?, abort: &self.deployment.abort };
        let mut output = BufWriter::with_capacity(1 << 20, file);
        let outcome = fill(&mut output)?;
        output.flush().map(|()| outcome)
    }

    fn checked<T>(&self, outcome: io::Result<T>) -> Result<T> {
        self.deployment.abort.check()?;
        outcome.map_err(|cause| self.error(cause))
    }

    fn error(&self, cause: impl std::fmt::Display) -> Error {
        let layout = &self.deployment.layout;
        layout.error_at(&layout.server(self.position).at.key(self.key), format_args!("{}: {cause}", self.failure))
    }
}

/// Fails once the run is cancelled or the disk is nearly full.
struct AbortableFile<'a> {
    file: File,
    abort: &'a AbortCheck<'a>,
}

impl Write for AbortableFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.abort.check().map_err(io::Error::other)?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
