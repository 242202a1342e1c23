//! One private copy of the ignored files, from which every checkout is filled.
//!
//! The checkouts share its dependencies through hard links, so that another checkout costs no more space and little time.

use super::ignored::{EntryKind, Ignored, has_ending, is_named};
use super::relocation::Relocation;
use crate::error::Context as _;
use crate::{Cancel, Result};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt as _, MetadataExt as _, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

/// A larger file is not searched for paths.
const LARGEST_SETTINGS: u64 = 1 << 20;
/// With more than this, the kernel's writing it out would disturb the first trials.
const UNSYNCED_BYTES: u64 = 32 << 20;

pub(super) struct Snapshot {
    entries: Vec<UntrackedFile>,
}

struct UntrackedFile {
    original: PathBuf,
    copy: PathBuf,
    placing: Placing,
}

enum Placing {
    Folder,
    SymbolicLink(PathBuf),
    /// With the time of the last change, by which a write through any of the links shows.
    HardLink(SystemTime),
    Copy,
    /// Text that names the user's folders.
    Relocated(String),
}

impl Snapshot {
    /// `relocation` is that of any checkout.
    pub fn take(ignored: &Ignored, folder: &Path, relocation: &Relocation, cancel: &Cancel) -> Result<Self> {
        // Its names are easy to guess, and a `.env` may owe its privacy to the folder around the repository.
        let created = fs::DirBuilder::new().mode(0o700).create(folder);
        created.or_fail("cannot make a folder for the ignored files")?;
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for (number, (original, kind)) in ignored.entries.iter().enumerate() {
            cancel.check()?;
            let copy = folder.join(number.to_string());
            let placing = match kind {
                EntryKind::Folder => Placing::Folder,
                EntryKind::Link(target) => Placing::SymbolicLink(target.clone()),
                EntryKind::Dependency | EntryKind::Data => match copy_file(original, &copy) {
                    Ok(length) => {
                        bytes += length;
                        placing_of(original, &copy, kind, relocation).or_fail(cannot_copy(original))?
                    }
                    // The server could not have read it either.
                    Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => continue,
                    Err(cause) => return Err(cause).or_fail(cannot_copy(original)),
                },
            };
            entries.push(UntrackedFile { original: original.clone(), copy, placing });
        }
        write_out(folder, bytes);
        Ok(Self { entries })
    }

    /// What the checkout has already stays as it is.
    pub fn fill(&self, root: &Path, relocation: &Relocation, cancel: &Cancel) -> Result<()> {
        let (mut taken, mut bytes): (Vec<&Path>, u64) = (Vec::new(), 0);
        for entry in &self.entries {
            cancel.check()?;
            if taken.iter().any(|folder| entry.original.starts_with(folder)) {
                continue;
            }
            let to = relocation.path(&entry.original);
            match to.symlink_metadata() {
                Err(_) => bytes += entry.place(&to, relocation).or_fail(cannot_copy(&entry.original))?,
                Ok(found) if !found.is_dir() && matches!(entry.placing, Placing::Folder) => taken.push(&entry.original),
                Ok(_) => {}
            }
        }
        write_out(root, bytes);
        Ok(())
    }

    /// Leaves each shared file that was written to with `writer`, and gives the other checkouts the user's again.
    pub fn unshare_written(&mut self, writer: &Relocation, others: &[&Relocation]) -> Result<()> {
        for entry in &mut self.entries {
            let Placing::HardLink(modified) = entry.placing else { continue };
            let written = entry.copy.metadata().or_fail(cannot_copy(&entry.original))?;
            if written.modified().is_ok_and(|now| now == modified) {
                continue;
            }
            let own = writer.path(&entry.original);
            let copies = others.iter().map(|other| other.path(&entry.original)).chain([entry.copy.clone()]);
            for copy in copies.filter(|copy| *copy != own) {
                if copy.symlink_metadata().is_ok_and(|found| found.ino() == written.ino()) {
                    let restored = fs::remove_file(&copy).and_then(|()| copy_file(&entry.original, &copy));
                    restored.or_fail(cannot_copy(&entry.original))?;
                }
            }
            entry.placing = Placing::Copy;
        }
        Ok(())
    }
}

impl UntrackedFile {
    /// Gives the bytes that it wrote.
    fn place(&self, to: &Path, relocation: &Relocation) -> io::Result<u64> {
        match &self.placing {
            Placing::Folder => {
                let mode = self.original.metadata().map_or(0, |found| found.mode());
                fs::DirBuilder::new().recursive(true).mode(mode | 0o700).create(to)?;
            }
            Placing::SymbolicLink(target) => symlink(self.link_target(target, relocation), to)?,
            Placing::HardLink(_) if fs::hard_link(&self.copy, to).is_ok() => {}
            Placing::HardLink(_) | Placing::Copy => return copy_file(&self.copy, to),
            Placing::Relocated(text) => {
                fs::write(to, relocation.text(text))?;
                fs::set_permissions(to, self.copy.metadata()?.permissions())?;
            }
        }
        Ok(0)
    }

    /// A link leads to the checkout's counterpart of its target, or else to the target itself.
    fn link_target(&self, target: &Path, relocation: &Relocation) -> PathBuf {
        let absolute = without_dots(&self.original.with_file_name("").join(target));
        let relocated = relocation.path(&absolute);
        if absolute == self.original {
            absolute
        } else if relocated == without_dots(&relocation.path(&self.original).with_file_name("").join(target)) {
            target.into()
        } else {
            relocated
        }
    }
}

/// Without `.` and `..`, which it resolves with no look at the disk.
pub(super) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

fn placing_of(original: &Path, copy: &Path, kind: &EntryKind, relocation: &Relocation) -> io::Result<Placing> {
    let found = copy.metadata()?;
    if (*kind == EntryKind::Data || is_written_by_installer(original))
        && found.len() <= LARGEST_SETTINGS
        && let Ok(text) = fs::read_to_string(copy)
        // A database may be valid text, and its offsets must not move.
        && !text.contains('\0')
        && relocation.text(&text) != text
    {
        return Ok(Placing::Relocated(text));
    }
    Ok(if *kind == EntryKind::Data { Placing::Copy } else { Placing::HardLink(found.modified()?) })
}

/// Scripts, editable installs and records of them, which are where a package manager writes absolute paths.
fn is_written_by_installer(path: &Path) -> bool {
    path.parent().is_some_and(|folder| is_named(folder, "bin .bin site-packages node_modules .bundle"))
        || is_named(path, "pyvenv.cfg direct_url.json")
        || has_ending(path, "pth")
}

/// It keeps its age, so that a compiled Python file stays valid, and `make` finds every source newer.
fn copy_file(from: &Path, to: &Path) -> io::Result<u64> {
    let mut reader = File::open(from)?;
    let (found, mut writer) = (reader.metadata()?, File::create_new(to)?);
    writer.set_permissions(found.permissions())?;
    let length = io::copy(&mut reader, &mut writer)?;
    writer.set_modified(found.modified()?)?;
    Ok(length)
}

fn cannot_copy(original: &Path) -> impl std::fmt::Display {
    std::fmt::from_fn(move |out| write!(out, "cannot copy {} for a checkout", original.display()))
}

fn write_out(folder: &Path, bytes: u64) {
    #[cfg(target_os = "linux")]
    if bytes > UNSYNCED_BYTES
        && let Ok(folder) = File::open(folder)
    {
        // At worst the kernel writes it out later.
        let _ = rustix::fs::syncfs(folder);
    }
}
