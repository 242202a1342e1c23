//! A copy of a commit or of the working tree, as a repository of its own that borrows the user's objects.

use super::repository::{REDIRECTIONS, Repository};
use crate::error::Context as _;
use crate::process::{Command, Keeper};
use crate::record::Git;
use crate::{Cancel, Error, Result};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, io};

const LONGEST_CHECKOUT: Duration = Duration::from_secs(1_800);

/// One state of a repository's files.
#[derive(Clone, Debug)]
pub(crate) struct Tree {
    pub repository: Repository,
    pub git: Git,
    /// It is the working tree: the commit, with all changes and new files that are not ignored.
    pub is_working: bool,
}

/// The tree that a variant runs from, in place of the user's own.
#[derive(Clone)]
pub(crate) struct Checkout {
    pub tree: Tree,
    /// The plan's folder, counted from the tree's root, unless it lies outside the repository.
    pub plan_folder: Option<PathBuf>,
    /// For data that is not to come from the user's tree: the first checkout that is made gives it to all.
    pub data_root: Option<Arc<OnceLock<PathBuf>>>,
}

/// A command for a checkout. Inside a git hook, it would otherwise act on the user's repository.
pub(crate) fn outside_hooks(argv: Vec<String>) -> Vec<String> {
    let unset: Vec<_> =
        REDIRECTIONS.iter().filter(|name| std::env::var_os(name).is_some()).flat_map(|name| ["-u", name]).collect();
    let prefix = (!unset.is_empty()).then_some("env").into_iter().chain(unset);
    prefix.map(String::from).chain(argv).collect()
}

impl Tree {
    /// Git runs under the keeper, so that it cannot go on writing after a kill.
    pub fn check_out(&self, to: &Path, keeper: &Keeper, cancel: &Cancel) -> Result<()> {
        let (repository, commit) = (&self.repository, self.git.commit.as_str());
        let git = |arguments: &[&str]| {
            let words = ["git", "-c", "core.hooksPath=/dev/null"].iter().chain(arguments);
            let argv = outside_hooks(words.map(|word| word.to_string()).collect());
            let finished = keeper.run(&Command { argv, env: Vec::new(), cwd: to.into() }, LONGEST_CHECKOUT, cancel)?;
            let failure = format!(
                "git cannot check out {commit} of {}. A partial clone or a submodule may need `git fetch`. It said:\n{}",
                repository.root.display(),
                finished.output.trim_end()
            );
            if finished.success { Ok(()) } else { Err(Error::Failed(failure)) }
        };
        let attempt = format!("cannot make a checkout in {}", to.display());
        fs::create_dir_all(to).or_fail(&attempt)?;
        let format = repository.text(&["rev-parse", "--show-object-format"])?;
        git(&["init", "--quiet", "--template=", &format!("--object-format={format}")])?;
        let [objects, shallow] = ["objects", "shallow"].map(|name| repository.path(&["rev-parse", "--git-path", name]));
        fs::write(to.join(".git/objects/info/alternates"), objects?.as_os_str().as_bytes()).or_fail(&attempt)?;
        replace(&shallow?, &to.join(".git/shallow")).or_fail(&attempt)?;
        git(&["checkout", "--quiet", "--detach", commit])?;
        if self.is_working {
            let status =
                ["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules"];
            for path in entries(&repository.ask(&status)?).filter_map(|entry| entry.get(3..)).map(as_path) {
                cancel.check()?;
                replace(&repository.root.join(path), &to.join(path))
                    .or_fail(format_args!("cannot copy {}", path.display()))?;
            }
        }
        self.submodules()?.iter().try_for_each(|(path, tree)| tree.check_out(&to.join(path), keeper, cancel))
    }

    /// Those that the user has checked out.
    fn submodules(&self) -> Result<Vec<(PathBuf, Self)>> {
        let submodule = |entry: &[u8]| {
            let entry = entry.strip_prefix(b"160000 commit ")?;
            let (id, path) = entry.split_at(entry.iter().position(|&byte| byte == b'\t')?);
            let (path, id) = (as_path(&path[1..]), String::from_utf8_lossy(id).into_owned());
            let root = Some(self.repository.root.join(path)).filter(|root| root.join(".git").exists())?;
            let repository = Repository { root };
            let commit = if self.is_working { repository.text(&["rev-parse", "HEAD"]).ok()? } else { id };
            Some((path.into(), Self { repository, git: Git { commit, ..Git::default() }, is_working: self.is_working }))
        };
        Ok(entries(&self.repository.ask(&["ls-tree", "-r", "-z", &self.git.commit])?).filter_map(submodule).collect())
    }
}

fn entries(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|&byte| byte == 0)
}

fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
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
