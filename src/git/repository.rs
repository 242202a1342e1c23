//! Questions to git about a repository.

use crate::error::Context as _;
use crate::record::Commit;
use crate::{Error, Result, humanize};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Inside a git hook these name the hook's repository, whatever the folder.
pub(super) const REDIRECTIONS: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];
const MOST_COMMITS: usize = 4_096;
const UNSHALLOW: &str = "Run `git fetch --unshallow`; in GitHub Actions, give actions/checkout `fetch-depth: 0`";

#[derive(Clone, Debug)]
pub(crate) struct Repository {
    /// The top of its working tree.
    pub root: PathBuf,
}

impl Repository {
    /// The repository whose working tree holds a folder.
    pub fn around(folder: &Path) -> Result<Self> {
        let root = Self { root: folder.into() }.path(&["rev-parse", "--show-toplevel"]);
        root.map(|root| Self { root }).map_err(|cause| {
            Error::Refused(format!(
                "{cause}. To compare commits, run this in the git repository of the server's source"
            ))
        })
    }

    pub(super) fn ask(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let mut git = Command::new("git");
        for name in REDIRECTIONS {
            git.env_remove(name);
        }
        git.arg("--no-optional-locks").args(arguments).current_dir(&self.root).stdin(Stdio::null());
        let answer = git.output().or_refuse("cannot run git, which has to be installed")?;
        let cause =
            || format!("git says of {}: {}", self.root.display(), String::from_utf8_lossy(&answer.stderr).trim());
        if answer.status.success() { Ok(answer.stdout) } else { Err(Error::Refused(cause())) }
    }

    pub(super) fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.ask(arguments)?).trim_end().into())
    }

    pub(super) fn path(&self, arguments: &[&str]) -> Result<PathBuf> {
        Ok(self.root.join(OsStr::from_bytes(self.ask(arguments)?.trim_ascii_end())))
    }

    /// Unless the user has not checked it out.
    pub(super) fn submodule(&self, path: &Path) -> Option<Self> {
        let root = self.root.join(path);
        root.join(".git").exists().then_some(Self { root })
    }

    /// The ignored files and folders, those of submodules too. A folder stands for all that is in it.
    pub(super) fn ignored(&self) -> Result<Vec<PathBuf>> {
        let status = [
            "status",
            "--porcelain",
            "-z",
            "--ignored",
            "--untracked-files=normal",
            "--no-renames",
            "--ignore-submodules",
        ];
        let mut paths = Vec::new();
        for path in entries(&self.ask(&status)?).filter_map(|entry| entry.strip_prefix(b"!! ")) {
            paths.push(self.root.join(as_path(path)).components().collect());
        }
        let tracked = self.ask(&["ls-files", "-z", "--stage"])?;
        for entry in entries(&tracked).filter(|entry| entry.starts_with(b"160000 ")) {
            let path = entry.splitn(2, |&byte| byte == b'\t').last().unwrap_or_default();
            if let Some(submodule) = self.submodule(as_path(path)) {
                paths.extend(submodule.ignored()?);
            }
        }
        Ok(paths)
    }

    fn is_shallow(&self) -> bool {
        self.text(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
    }

    fn id(&self, name: &str) -> Option<String> {
        let object = self.text(&["rev-parse", "--verify", "--end-of-options", name]).ok()?;
        self.text(&["rev-parse", "--verify", &format!("{object}^{{commit}}")]).ok().filter(|id| !id.starts_with('^'))
    }

    /// The commit that a ref names. `flag` is where the user gave it.
    pub fn commit(&self, flag: &str, name: &str) -> Result<Commit> {
        if let Some(id) = self.id(name) {
            return Ok(self.log(&["--max-count=1", &id])?.remove(0).0);
        }
        let remedy = match self.id(&format!("origin/{name}")) {
            Some(_) => format!(". There is `origin/{name}`; give that"),
            None if self.is_shallow() => format!(", which is a shallow clone. {UNSHALLOW}"),
            None => ". Check its spelling with `git branch --all`, or get it with `git fetch`".into(),
        };
        let (name, root) = (humanize::cut(name, 100), self.root.display());
        Err(Error::Refused(format!("{flag}: there is no commit `{name}` in {root}{remedy}")))
    }

    /// The branch that a ref names, if it names one.
    pub fn branch(&self, name: &str) -> Option<String> {
        let full = self.text(&["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", name]).ok()?;
        ["refs/heads/", "refs/remotes/"].iter().find_map(|kind| full.strip_prefix(kind)).map(String::from)
    }

    /// A file's text as a commit has it. `path` counts from the root.
    pub fn file(&self, commit: &Commit, path: &Path) -> Option<String> {
        String::from_utf8(self.ask(&["cat-file", "blob", &format!("{}:{}", commit.commit, path.display())]).ok()?).ok()
    }

    /// Commits, each with its parents.
    fn log(&self, selection: &[&str]) -> Result<Vec<(Commit, Vec<String>)>> {
        let text =
            self.text(&[&["log", "--no-show-signature", "-z", "--format=%H%n%P%n%s"], selection, &["--"]].concat())?;
        let entry = |entry: &str| {
            let mut lines = entry.splitn(3, '\n').map(String::from);
            let (commit, parents, subject) = (lines.next()?, lines.next()?, lines.next()?);
            Some((Commit { commit, subject }, parents.split(' ').map(String::from).collect()))
        };
        Ok(text.split('\0').filter_map(entry).collect())
    }

    /// From `good` to `bad`, both included, each a parent of the next. At a merge it keeps to the first parent if it can.
    pub fn line(&self, good: Commit, bad: &Commit) -> Result<Vec<Commit>> {
        let between = self.log(&["--ancestry-path", &format!("{}..{}", good.commit, bad.commit)])?;
        let by_id: HashMap<&str, _> = between.iter().map(|entry| (entry.0.commit.as_str(), entry)).collect();
        let parent = |(_, parents): &&(Commit, Vec<String>)| {
            by_id
                .get(parents.iter().find(|id| **id == good.commit || by_id.contains_key(id.as_str()))?.as_str())
                .copied()
        };
        let newest_first = std::iter::successors(by_id.get(bad.commit.as_str()).copied(), parent);
        let mut line: Vec<Commit> = newest_first.map(|(commit, _)| commit.clone()).collect();
        let problem = match line.len() {
            0 if good == *bad => "--good and --bad are the same commit; give --good an earlier one".into(),
            0 if self.is_shallow() => format!("this shallow clone lacks the commits from --good to --bad. {UNSHALLOW}"),
            0 => {
                "--good is not an ancestor of --bad. Swap them, or give --good the commit that `git merge-base` prints \
                  for the two"
                    .into()
            }
            many if many > MOST_COMMITS => {
                format!("{many} commits are over the limit of {MOST_COMMITS}; give --good a later one")
            }
            _ => {
                line.push(good);
                return Ok(line.into_iter().rev().collect());
            }
        };
        Err(Error::Refused(problem))
    }
}

/// Of an answer to `-z`.
pub(super) fn entries(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split(|&byte| byte == 0)
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}
