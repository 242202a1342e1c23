//! Where results are written: checked before any trial, written whole or not at all, never over another file.

use super::{Document, Format};
use crate::{Error, Result, humanize};
use std::fmt::Display;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write as _};
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

/// The longest file name on the usual filesystems, in bytes.
const MAX_NAME: usize = 255;

/// A path that a report could be written to when it was checked.
#[derive(Clone, Debug)]
pub(crate) struct Destination {
    given: PathBuf,
    /// Absolute and free of links, so that two spellings of one path are equal.
    resolved: PathBuf,
    format: Format,
}

impl Destination {
    /// Leaves no file and no folder behind.
    pub fn check_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut checked: Vec<Self> = Vec::new();
        for path in paths {
            let next = Self::check(path)?;
            let clashes = |other: &&Self| {
                other.resolved.starts_with(&next.resolved) || next.resolved.starts_with(&other.resolved)
            };
            if let Some(other) = checked.iter().find(clashes) {
                let cause = format!("the report {} takes the same path", other.given.display());
                return Err(refusal(path, cause, "Give each report a path of its own"));
            }
            checked.push(next);
        }
        Ok(checked)
    }

    pub fn check(path: &Path) -> Result<Self> {
        let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let (Some(format), Some(name), Some(parent), false) =
            (Format::of_path(path), path.file_name(), path.parent(), is_folder)
        else {
            let remedy = "End the name in .json, .html, .md, .xml (JUnit), .csv or .folded";
            return Err(refusal(path, "its extension names no format", remedy));
        };
        let unwritable = |cause: io::Error| refusal(path, cause, "Choose a path in a folder that you can write to");
        let resolved = writable_folder(parent).map_err(unwritable)?.join(name);
        match fs::symlink_metadata(&resolved) {
            Ok(_) => Err(refusal(
                path,
                "it already exists",
                "Reports are never overwritten: remove it or choose another name",
            )),
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(unwritable(cause)),
            Err(_) if name.len() > MAX_NAME => Err(refusal(path, "its name is too long", "Choose a shorter one")),
            Err(_) => Ok(Self { given: path.to_owned(), resolved, format }),
        }
    }

    pub fn path(&self) -> &Path {
        &self.given
    }

    pub fn refuse_stacks(&self) -> Result<()> {
        match self.format {
            Format::Folded => {
                Err(refusal(&self.given, "only a profile has stacks", "Add --profile to a command that takes it"))
            }
            _ => Ok(()),
        }
    }

    pub fn write(&self, document: &dyn Document) -> Result<()> {
        if document.profiles().is_empty() {
            self.refuse_stacks()?;
        }
        write_new(&self.resolved, &document.render(self.format)).map_err(|cause| {
            let cause = match cause.kind() {
                ErrorKind::AlreadyExists => "a file has appeared there, and it is not overwritten".to_owned(),
                _ => cause.to_string(),
            };
            Error::Failed(humanize::printable(&format!("cannot write the report {}: {cause}", self.given.display())))
        })
    }
}

fn refusal(path: &Path, cause: impl Display, remedy: &str) -> Error {
    Error::Refused(humanize::printable(&format!("cannot write the report {}: {cause}. {remedy}", path.display())))
}

/// Saves the JSON under a new name in the current folder, or else in the system's temporary one.
pub(crate) fn rescue(document: &dyn Document) -> Result<PathBuf> {
    let folders: Vec<PathBuf> = std::env::current_dir().into_iter().chain([std::env::temp_dir()]).collect();
    rescue_in(document, &folders)
}

pub(super) fn rescue_in(document: &dyn Document, folders: &[PathBuf]) -> Result<PathBuf> {
    let json = document.render(Format::Json);
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let mut causes = Vec::new();
    for folder in folders {
        let path = folder.join(format!("kneepoint-{}", unique_name(&now)));
        match write_new(&path, &json) {
            Ok(()) => return Ok(path),
            Err(cause) => causes.push(format!("in {} ({cause})", folder.display())),
        }
    }
    Err(Error::Failed(format!("cannot save the results {}", causes.join(" or "))))
}

/// A JSON file's name that sorts by an RFC 3339 time and that no other run will draw.
pub(crate) fn unique_name(time: &str) -> String {
    let stamp: String = time.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    format!("{stamp}-{:012x}.json", rand::random::<u64>() >> 16)
}

/// Makes the file, and the folders above it. Readers see all of it or nothing.
pub(crate) fn write_new(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new()
        .prefix(".kneepoint-")
        .suffix(".tmp")
        // The umask narrows this, as for any other file.
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    file.as_file_mut().write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    Ok(())
}

/// The folder's real path, if it exists or can be made, and takes new files.
pub(super) fn writable_folder(folder: &Path) -> io::Result<PathBuf> {
    let about = |path: &Path, cause: &dyn Display| io::Error::other(format!("{}: {cause}", path.display()));
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(Path::new(".").join(folder))?.components() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        match fs::symlink_metadata(&resolved) {
            Ok(_) if resolved.is_dir() => resolved = resolved.canonicalize()?,
            Ok(_) => return Err(about(&resolved, &"it is not a folder")),
            Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(about(&resolved, &cause)),
            Err(_) if component.as_os_str().len() > MAX_NAME => return Err(about(&resolved, &"its name is too long")),
            Err(_) => {}
        }
    }
    // Permission bits say nothing about root, read-only mounts or quotas. An unnamed file does.
    let existing = resolved.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(&resolved);
    tempfile::tempfile_in(existing)
        .map_err(|cause| about(existing, &format_args!("no file can be made there ({})", cause.kind())))?;
    Ok(resolved)
}
