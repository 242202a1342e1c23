//! The one folder whose files a client may name. A plan names commands, so choosing a plan is running code.

use crate::error::Context as _;
use crate::{Error, Result, humanize};
use std::path::{Component, Path, PathBuf};

/// The longest path that Linux opens.
const MAX_PATH_BYTES: usize = 4096;

/// Absolute and free of links.
#[derive(Clone, Debug)]
pub(crate) struct Root(PathBuf);

impl Root {
    pub fn open(folder: &Path) -> Result<Self> {
        let real = folder.read_dir().and_then(|_| folder.canonicalize());
        real.map(Self).or_refuse(format_args!("--root: cannot open the folder {}", folder.display()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A path without the root's own, if it lies under it.
    pub fn shortened(&self, path: &str) -> String {
        Path::new(path).strip_prefix(&self.0).map_or(path.into(), |rest| rest.display().to_string())
    }

    /// The real path of a regular file. A pipe or a device could block the server or take its input.
    pub fn file(&self, given: &Path) -> Result<PathBuf> {
        let path = self.locate(given)?;
        if path.is_file() { Ok(path) } else { Err(self.refusal(given, "is not a file in")) }
    }

    /// The real path of a folder whose entries all stay under the root.
    pub fn folder(&self, given: &Path) -> Result<PathBuf> {
        let path = self.locate(given)?;
        let entries = path.read_dir().map_err(|_| self.refusal(given, "is not a folder in"))?;
        entries.flatten().try_for_each(|entry| self.locate(&entry.path()).map(drop))?;
        Ok(path)
    }

    /// Where a path leads, whether or not anything is there yet.
    pub fn locate(&self, given: &Path) -> Result<PathBuf> {
        let path = self.0.join(given);
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(self.refusal(given, "is too long for a path in"));
        }
        let split =
            path.ancestors().find_map(|above| Some((above.canonicalize().ok()?, path.strip_prefix(above).ok()?)));
        match split {
            Some((mut real, missing))
                if real.starts_with(&self.0)
                    && missing.components().all(|part| matches!(part, Component::Normal(_))) =>
            {
                real.extend(missing);
                Ok(real)
            }
            _ => Err(self.refusal(given, "leads outside")),
        }
    }

    fn refusal(&self, given: &Path, problem: &str) -> Error {
        Error::Refused(format!(
            "{} {problem} {}, the folder that this server was started for; give a path under it",
            humanize::cut(&given.to_string_lossy(), 200),
            self.0.display()
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::os::unix::fs::symlink;

    #[test]
    fn only_what_really_lies_under_the_root_is_served() {
        let temp = tempfile::tempdir().unwrap();
        let top = temp.path().canonicalize().unwrap();
        for folder in ["root/sub", "root-2"] {
            fs::create_dir_all(top.join(folder)).unwrap();
            fs::write(top.join(folder).join("plan.toml"), "").unwrap();
        }
        symlink("../root-2", top.join("root/out")).unwrap();
        symlink("sub", top.join("root/in")).unwrap();
        let root = Root::open(&top.join("root")).unwrap();

        let inside = top.join("root/sub/plan.toml");
        for given in ["sub/plan.toml", "in/plan.toml", "sub/../sub/plan.toml", inside.to_str().unwrap()] {
            assert_eq!(root.file(given.as_ref()).unwrap(), inside);
        }
        assert_eq!(root.locate("in/new/run.json".as_ref()).unwrap(), top.join("root/sub/new/run.json"));
        for given in ["../root-2/plan.toml", "out/plan.toml", "out/new.json", "new/../../run.json", "out/../run.json"] {
            assert!(root.locate(given.as_ref()).unwrap_err().to_string().contains("leads outside"), "{given}");
        }
        assert!(root.file("sub".as_ref()).unwrap_err().to_string().contains("is not a file"));
        assert!(root.folder("sub".as_ref()).is_ok());
        assert!(root.folder(".".as_ref()).unwrap_err().to_string().contains("out leads outside"));
        assert!(Root::open(&inside).is_err());
    }
}
