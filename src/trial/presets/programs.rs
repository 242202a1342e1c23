//! Finds a database's programs where Debian, Fedora and conda put them.

use crate::plan::preset::Engine;
use crate::process::{self, ProcessCommand};
use crate::{Error, Result};
use std::path::{Path, PathBuf};

/// Debian keeps servers off an ordinary user's `PATH`, and Fedora keeps MySQL's off everyone's.
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/local/bin", "/usr/bin", "/usr/sbin", "/usr/libexec"];
/// Folders that hold a folder for each version of PostgreSQL, and how the names of those start.
const VERSIONED_FOLDERS: [(&str, &str); 2] = [("/usr/lib/postgresql", ""), ("/usr", "pgsql-")];

#[derive(Clone, Debug)]
pub(crate) struct Installation {
    engine: Engine,
    pub server: PathBuf,
    /// Where its other programs are looked for, best first.
    folders: Vec<PathBuf>,
}

impl Installation {
    /// `command` gives the `PATH`, and if `has_own_program` also the server. `user` is who will run it.
    pub fn find(engine: Engine, command: &ProcessCommand, has_own_program: bool, user: Option<&str>) -> Result<Self> {
        let path = command.variable("PATH").unwrap_or_default();
        let mut folders: Vec<PathBuf> = std::env::split_paths(&path).map(|folder| command.cwd.join(folder)).collect();
        folders.extend(SYSTEM_FOLDERS.map(PathBuf::from));
        if engine == Engine::Postgres {
            folders.extend(versioned_folders());
        }
        if has_own_program {
            folders.insert(0, process::find_program(command)?.with_file_name(""));
        }
        Self::among(engine, &folders, user)
    }

    fn among(engine: Engine, folders: &[PathBuf], user: Option<&str>) -> Result<Self> {
        let names: &[&str] = match engine {
            Engine::Postgres => &["postgres"],
            Engine::Mysql => &["mariadbd", "mysqld"],
            Engine::Redis => &["redis-server", "valkey-server"],
        };
        let found: Vec<PathBuf> = files_named(names, folders).collect();
        let Some(first) = found.first() else { return Err(not_installed(engine, names[0])) };
        // Root's `PATH` often starts inside root's home, which the server's user may not enter.
        let server = found.iter().find(|server| process::can_reach(user, server)).unwrap_or(first).clone();
        // A link leads to the programs of the same version, and a server in sbin or libexec has its clients in bin.
        let beside = server.canonicalize().unwrap_or(server.clone()).with_file_name("");
        let own = [beside.clone(), beside.with_file_name("bin")];
        Ok(Self { engine, server, folders: own.into_iter().chain(folders.iter().cloned()).collect() })
    }

    pub fn tool(&self, names: &[&str]) -> Result<PathBuf> {
        files_named(names, &self.folders).next().ok_or_else(|| not_installed(self.engine, names[0]))
    }
}

fn files_named<'a>(names: &'a [&str], folders: &'a [PathBuf]) -> impl Iterator<Item = PathBuf> {
    folders.iter().flat_map(move |folder| names.iter().map(move |name| folder.join(name))).filter(|path| path.is_file())
}

/// The newest version first.
fn versioned_folders() -> Vec<PathBuf> {
    let mut versions: Vec<(u32, PathBuf)> = Vec::new();
    for (parent, prefix) in VERSIONED_FOLDERS {
        for entry in Path::new(parent).read_dir().into_iter().flatten().flatten() {
            if let Some(Ok(version)) = entry.file_name().to_string_lossy().strip_prefix(prefix).map(str::parse) {
                versions.push((version, entry.path().join("bin")));
            }
        }
    }
    versions.sort();
    versions.into_iter().rev().map(|(_, folder)| folder).collect()
}

fn not_installed(engine: Engine, program: &str) -> Error {
    let [debian, fedora, conda] = match engine {
        Engine::Postgres => ["postgresql", "postgresql-server postgresql-contrib", "postgresql"],
        Engine::Mysql => ["mariadb-server", "mariadb-server", "mysql-server mysql-client"],
        Engine::Redis => ["redis-server", "valkey", "redis-server"],
    };
    Error::Refused(format!(
        "use = \"{}\" needs the program `{program}`, which was not found; install it with `apt install {debian}`, \
         `dnf install {fedora}` or `conda install -c conda-forge {conda}`, or put its folder on the PATH",
        engine.key()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_used_with_the_programs_of_its_own_installation() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        for file in ["other/mysql", "fedora/libexec/mariadbd", "fedora/bin/mariadb", "other/initdb", "16/bin/initdb"] {
            std::fs::create_dir_all(root.join(file).with_file_name("")).unwrap();
            std::fs::write(root.join(file), "").unwrap();
        }
        std::fs::write(root.join("16/bin/postgres"), "").unwrap();
        std::os::unix::fs::symlink(root.join("16/bin/postgres"), root.join("other/postgres")).unwrap();
        let find = |engine| Installation::among(engine, &[root.join("other"), root.join("fedora/libexec")], None);

        let mysql = find(Engine::Mysql).unwrap();
        assert_eq!(mysql.tool(&["mariadb", "mysql"]).unwrap(), root.join("fedora/bin/mariadb"));
        assert_eq!(find(Engine::Postgres).unwrap().tool(&["initdb"]).unwrap(), root.join("16/bin/initdb"));
        assert!(find(Engine::Redis).unwrap_err().to_string().contains("`apt install redis-server`"));
    }
}
