//! The tracked files of a commit or of the working tree, as a repository of its own that borrows the user's objects.

use super::repository::{REDIRECTIONS, Repository, as_path, entries};
use crate::error::Context as _;
use crate::input::first_bytes;
use crate::process::{Keeper, ProcessCommand};
use crate::record::Git;
use crate::{Cancel, Error, Result};
use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

const LONGEST_CHECKOUT: Duration = Duration::from_secs(1_800);
/// The repository's settings that say where its missing objects are, how to log in there, and how files are written.
const LENT_SETTINGS: &str = r"^(remote|url|http|credential|lfs|filter\.lfs)\.|^core\.(autocrlf|eol|sshcommand)$";
const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// One state of a repository's files.
#[derive(Clone, Debug)]
pub(crate) struct Tree {
    pub repository: Repository,
    pub git: Git,
    /// It is the working tree: the commit, with all changes and new files that are not ignored.
    pub is_working: bool,
}

/// Each file of a tree with the id of its content, which one with uncommitted changes lacks.
pub(super) type Manifest = BTreeMap<PathBuf, Option<String>>;

/// A command for a checkout. Inside a git hook, it would otherwise act on the user's repository.
pub(crate) fn outside_hooks(argv: Vec<String>) -> Vec<String> {
    let unset: Vec<_> =
        REDIRECTIONS.iter().filter(|name| std::env::var_os(name).is_some()).flat_map(|name| ["-u", name]).collect();
    let prefix = (!unset.is_empty()).then_some("env").into_iter().chain(unset);
    prefix.map(String::from).chain(argv).collect()
}

impl Tree {
    /// Git runs under the keeper, so that it cannot go on writing after a kill.
    pub(super) fn check_out(&self, to: &Path, keeper: &Keeper, cancel: &Cancel) -> Result<Manifest> {
        self.check_out_commit(to, keeper, cancel)?;
        let (mut manifest, mut submodules) = (Manifest::new(), Vec::new());
        for entry in entries(&self.repository.ask(&["ls-tree", "-r", "-z", &self.git.commit])?) {
            let Some(tab) = entry.iter().position(|&byte| byte == b'\t') else { continue };
            let (description, path) = (String::from_utf8_lossy(&entry[..tab]), as_path(&entry[tab + 1..]));
            match description.strip_prefix("160000 commit ") {
                Some(id) => submodules.extend(self.submodule(path, id).map(|tree| (path.to_owned(), tree))),
                None => _ = manifest.insert(path.into(), Some(description.into())),
            }
        }
        if self.is_working {
            let status =
                ["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules"];
            for path in entries(&self.repository.ask(&status)?).filter_map(|entry| entry.get(3..)).map(as_path) {
                cancel.check()?;
                replace(&self.repository.root.join(path), &to.join(path))
                    .or_fail(format_args!("cannot copy {}", path.display()))?;
                manifest.insert(path.into(), None);
            }
        }
        for (folder, tree) in submodules {
            let files = tree.check_out(&to.join(&folder), keeper, cancel)?;
            manifest.extend(files.into_iter().map(|(path, id)| (folder.join(path), id)));
        }
        Ok(manifest)
    }

    fn check_out_commit(&self, to: &Path, keeper: &Keeper, cancel: &Cancel) -> Result<()> {
        let (repository, commit, env) = (&self.repository, self.git.commit.as_str(), self.git_environment()?);
        let git = |arguments: &[&str]| {
            let argv = outside_hooks(["git"].iter().chain(arguments).map(|word| word.to_string()).collect());
            keeper.run(&ProcessCommand { argv, env: env.clone(), cwd: to.into() }, LONGEST_CHECKOUT, cancel)
        };
        let failure = |output: &str| {
            Error::Failed(format!(
                "git cannot check out all of {commit} of {}. A partial clone and Git LFS need their remote to be within \
                 reach, and a submodule may need `git fetch`. It said:\n{}",
                repository.root.display(),
                output.trim_end()
            ))
        };
        let attempt = format!("cannot make a checkout in {}", to.display());
        fs::create_dir_all(to).or_fail(&attempt)?;
        let format = repository.text(&["rev-parse", "--show-object-format"])?;
        let created = git(&["init", "--quiet", "--template=", &format!("--object-format={format}")])?;
        if !created.success {
            return Err(failure(&created.output));
        }
        let [objects, shallow] = ["objects", "shallow"].map(|name| repository.path(&["rev-parse", "--git-path", name]));
        fs::write(to.join(".git/objects/info/alternates"), objects?.as_os_str().as_bytes()).or_fail(&attempt)?;
        replace(&shallow?, &to.join(".git/shallow")).or_fail(&attempt)?;
        let refs = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags"];
        fs::write(to.join(".git/packed-refs"), repository.ask(&refs)?).or_fail(&attempt)?;
        let checked_out = git(&["checkout", "--quiet", "--detach", commit])?;
        // Git exits with 0 even when it could not read a file's content.
        if !checked_out.success || !git(&["diff-files", "--quiet", "--diff-filter=D"])?.success {
            return Err(failure(&checked_out.output));
        }
        Ok(())
    }

    /// Settings go through the environment, since they may hold a token, which no file is to keep.
    fn git_environment(&self) -> Result<Vec<(String, String)>> {
        // Git exits with 1 when nothing matches.
        let lent = self.repository.text(&["config", "--local", "--includes", "-z", "--get-regexp", LENT_SETTINGS]);
        let lent = lent.unwrap_or_default();
        let lent = lent.split_terminator('\0').map(|setting| setting.split_once('\n').unwrap_or((setting, "true")));
        let mut count: usize = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|text| text.parse().ok()).unwrap_or(0);
        let mut env = vec![("GIT_DEFAULT_REF_FORMAT".to_owned(), "files".to_owned())];
        for (key, value) in lent.chain([("core.hooksPath", "/dev/null"), ("maintenance.auto", "false")]) {
            let is_relative_remote = key.ends_with(".url") && value.starts_with('.');
            let value = if is_relative_remote { self.repository.root.join(value) } else { value.into() };
            env.push((format!("GIT_CONFIG_KEY_{count}"), key.into()));
            env.push((format!("GIT_CONFIG_VALUE_{count}"), value.display().to_string()));
            count += 1;
        }
        env.push(("GIT_CONFIG_COUNT".into(), count.to_string()));
        if self.has_only_lfs_pointers()? {
            env.push(("GIT_LFS_SKIP_SMUDGE".into(), "1".into()));
        }
        Ok(env)
    }

    /// As after actions/checkout, which by default downloads nothing from Git LFS.
    fn has_only_lfs_pointers(&self) -> Result<bool> {
        let is_pointer = |path: &[u8]| {
            let file = fs::File::open(self.repository.root.join(as_path(path))).ok()?;
            let start = first_bytes(file, LFS_POINTER.len() as u64).ok().filter(|start| !start.is_empty())?;
            Some(start == LFS_POINTER)
        };
        let listing = self.repository.ask(&["ls-files", "-z", ":(attr:filter=lfs)"])?;
        let mut files = entries(&listing).filter_map(is_pointer).peekable();
        Ok(files.peek().is_some() && files.all(|is_pointer| is_pointer))
    }

    /// Unless the user has not checked it out.
    fn submodule(&self, path: &Path, id: &str) -> Option<Self> {
        let repository = self.repository.submodule(path)?;
        let commit = if self.is_working { repository.text(&["rev-parse", "HEAD"]).ok()? } else { id.into() };
        Some(Self { repository, git: Git { commit, ..Git::default() }, is_working: self.is_working })
    }
}

/// Makes `to` what `from` is: a file, a link or nothing.
fn replace(from: &Path, to: &Path) -> io::Result<()> {
    match to.symlink_metadata() {
        Ok(old) if old.is_dir() && !from.is_dir() => fs::remove_dir_all(to)?,
        Ok(old) if !old.is_dir() => fs::remove_file(to)?,
        _ => {}
    }
    let Some(new) = from.symlink_metadata().ok().filter(|new| new.is_file() || new.is_symlink()) else { return Ok(()) };
    to.parent().map(fs::create_dir_all).transpose()?;
    if new.is_symlink() { std::os::unix::fs::symlink(fs::read_link(from)?, to) } else { fs::copy(from, to).map(drop) }
}
