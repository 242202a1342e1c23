//! Makes one directory equal to another, and leaves nothing for the kernel to write out later.
//!
//! The target may be an earlier copy that a trial has used. Its bytes are then compared, and only those that differ
//! are written, which takes no time of the disk and leaves the files as warm in the page cache as a new copy does.

use super::account::{Account, give};
use super::files::remove_tree;
use super::host::limits::available_memory;
use crate::error::Context as _;
use crate::{Cancel, Result};
use std::collections::HashMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt as _, MetadataExt as _, PermissionsExt as _, lchown, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// One thread's share of a large file. It is synced by itself, so that the disk works while the others copy.
const STRETCH: u64 = 32 << 20;
/// Two of these fit in a core's cache.
const BUFFER: usize = 128 << 10;
const PAGE: usize = 4096;
/// Most of them wait for the disk, which takes their syncs together.
const THREADS: usize = 16;

/// `target` must exist, and no process may be using it. Sockets and pipes are left out.
pub(super) fn copy_tree(source: &Path, target: &Path, owner: Option<&Account>, cancel: &Cancel) -> Result<()> {
    let mut copy = TreeCopy { source, target, owner, cancel, files: Vec::new(), directories: Vec::new() };
    let copied = copy.run();
    cancel.check()?;
    copied.or_fail(format_args!("cannot copy {} to {}", source.display(), target.display()))
}

/// Waits until the disk has every file of a tree. Gives their size in bytes.
pub(crate) fn sync_tree(root: &Path, cancel: &Cancel) -> Result<u64> {
    let (mut pending, mut files) = (vec![root.to_owned()], Vec::new());
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => pending.push(entry.path()),
                Ok(kind) if kind.is_file() => files.push(entry.path()),
                _ => {}
            }
        }
    }
    let synced = in_parallel(&files, cancel, |file| File::open(file)?.sync_data());
    cancel.check()?;
    synced.or_fail(format_args!("cannot write {} to the disk", root.display()))?;
    Ok(files.iter().filter_map(|file| file.metadata().ok()).map(|found| found.len()).sum())
}

struct TreeCopy<'a> {
    source: &'a Path,
    target: &'a Path,
    owner: Option<&'a Account>,
    cancel: &'a Cancel,
    files: Vec<FileCopy>,
    /// Children first.
    directories: Vec<(PathBuf, Permissions)>,
}

struct FileCopy {
    from: PathBuf,
    to: PathBuf,
    original: Metadata,
    /// What an earlier copy left in its place.
    earlier: Option<Metadata>,
    /// It shares the original's blocks.
    is_cloned: bool,
    was_written: AtomicBool,
}

impl TreeCopy<'_> {
    fn run(&mut self) -> io::Result<()> {
        self.directory(self.source, self.target, &self.source.metadata()?)?;
        let bytes: u64 = self.files.iter().map(|file| file.original.len()).sum();
        // Where the original and the copy cannot both stay in memory, reading them would warm nothing.
        let can_be_warm = available_memory().is_none_or(|available| bytes < available / 2);
        let mut stretches = Vec::new();
        for file in &mut self.files {
            self.cancel.check().map_err(io::Error::other)?;
            file.make(can_be_warm)?;
        }
        for file in self.files.iter().filter(|file| can_be_warm || !file.is_cloned) {
            let length = file.original.len();
            stretches.extend((0..length).step_by(STRETCH as usize).map(|at| (file, at..length.min(at + STRETCH))));
        }
        in_parallel(&stretches, self.cancel, |(file, stretch)| file.fill(stretch.clone()))?;
        in_parallel(&self.files, self.cancel, |file| file.finish(self.owner))?;
        for (directory, permissions) in &self.directories {
            fs::set_permissions(directory, permissions.clone())?;
            give(directory, self.owner)?;
        }
        Ok(())
    }

    /// Makes its directories and links, removes what the original lacks, and lists its files.
    fn directory(&mut self, from: &Path, to: &Path, original: &Metadata) -> io::Result<()> {
        // Until the end, no other process of the server's user can swap a link in.
        lchown(to, Some(nix::unistd::geteuid().as_raw()), None)?;
        fs::set_permissions(to, Permissions::from_mode(0o700))?;
        let mut present = HashMap::new();
        for entry in fs::read_dir(to)? {
            let entry = entry?;
            present.insert(entry.file_name(), entry.metadata()?);
        }
        for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
            self.cancel.check().map_err(io::Error::other)?;
            let (from, to, found) = (entry.path(), to.join(entry.file_name()), entry.metadata()?);
            let mut earlier = present.remove(&entry.file_name());
            // A second name may lead out of the directory.
            let can_stay = |earlier: &Metadata| {
                (found.is_dir() && earlier.is_dir())
                    || (found.is_file() && earlier.is_file() && earlier.nlink() == 1 && earlier.mode() & 0o600 == 0o600)
            };
            if let Some(unfit) = earlier.take_if(|earlier| !can_stay(earlier)) {
                remove(&to, &unfit)?;
            }
            if found.is_dir() {
                if earlier.is_none() {
                    fs::create_dir(&to)?;
                }
                self.directory(&from, &to, &found)?;
            } else if found.is_file() {
                let was_written = false.into();
                self.files.push(FileCopy { from, to, original: found, earlier, is_cloned: false, was_written });
            } else if found.is_symlink() {
                // A link into the prepared tree would let one trial write where the next one copies from.
                let link = fs::read_link(&from)?;
                symlink(link.strip_prefix(self.source).map_or(link.clone(), |inner| self.target.join(inner)), &to)?;
                give(&to, self.owner)?;
            }
        }
        for (name, extra) in present {
            remove(&to.join(name), &extra)?;
        }
        self.directories.push((to.to_owned(), original.permissions()));
        Ok(())
    }
}

impl FileCopy {
    /// Gives the copy its length, and if a clone is the best way, its content.
    fn make(&mut self, can_be_warm: bool) -> io::Result<()> {
        let length = self.original.len();
        if can_be_warm && self.earlier.as_ref().is_some_and(|earlier| earlier.len() == length) {
            return Ok(());
        }
        let copy = File::options().write(true).create(true).truncate(false).open(&self.to)?;
        copy.set_len(length)?;
        if self.earlier.is_none() || !can_be_warm {
            self.is_cloned = clone(&File::open(&self.from)?, &copy);
        }
        Ok(())
    }

    fn fill(&self, stretch: Range<u64>) -> io::Result<()> {
        let (original, copy) = (File::open(&self.from)?, File::options().read(true).write(true).open(&self.to)?);
        // Past this the copy is a hole. Its zeros are written too, since a log that was laid out ahead syncs faster.
        let filled = self.earlier.as_ref().map_or(0, Metadata::len);
        let size = BUFFER.min((stretch.end - stretch.start) as usize);
        let (mut wanted, mut present, mut was_written) = (vec![0; size], vec![0; size], false);
        for at in stretch.clone().step_by(BUFFER) {
            let length = BUFFER.min((stretch.end - at) as usize);
            let (wanted, present) = (&mut wanted[..length], &mut present[..length]);
            if self.is_cloned {
                // A clone shares no page cache, and a trial that starts cold would measure the disk.
                copy.read_exact_at(present, at)?;
                continue;
            }
            original.read_exact_at(wanted, at)?;
            let mut differing = 0..length;
            if at + length as u64 <= filled {
                copy.read_exact_at(present, at)?;
                differing = differing_pages(wanted, present);
            }
            if !differing.is_empty() {
                copy.write_all_at(&wanted[differing.clone()], at + differing.start as u64)?;
                was_written = true;
            }
        }
        if was_written {
            self.was_written.store(true, Ordering::Relaxed);
            if self.original.len() > STRETCH {
                copy.sync_data()?;
            }
        }
        Ok(())
    }

    fn finish(&self, owner: Option<&Account>) -> io::Result<()> {
        let is_untouched = |earlier: &Metadata| {
            let facts = |of: &Metadata| (of.len(), of.mode(), of.mtime(), of.mtime_nsec());
            facts(earlier) == facts(&self.original) && owner.is_none_or(|owner| owner.uid == earlier.uid())
        };
        if !self.is_cloned
            && !self.was_written.load(Ordering::Relaxed)
            && self.earlier.as_ref().is_some_and(is_untouched)
        {
            return Ok(());
        }
        let copy = File::options().write(true).open(&self.to)?;
        copy.set_modified(self.original.modified()?)?;
        give(&self.to, owner)?;
        copy.set_permissions(self.original.permissions())?;
        // Otherwise the kernel writes it out during the window, and the server's syncs wait for that.
        copy.sync_data()
    }
}

/// From the first page that differs to the last.
fn differing_pages(wanted: &[u8], present: &[u8]) -> Range<usize> {
    let pages = || wanted.chunks(PAGE).zip(present.chunks(PAGE));
    let Some(first) = pages().position(|(wanted, present)| wanted != present) else { return 0..0 };
    let last = pages().rposition(|(wanted, present)| wanted != present).unwrap_or(first);
    first * PAGE..wanted.len().min((last + 1) * PAGE)
}

/// False where the filesystem has no reflinks.
#[cfg(target_os = "linux")]
fn clone(original: &File, copy: &File) -> bool {
    rustix::fs::ioctl_ficlone(copy, original).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn clone(_: &File, _: &File) -> bool {
    false
}

fn remove(path: &Path, found: &Metadata) -> io::Result<()> {
    if found.is_dir() { remove_tree(path).map_err(io::Error::other) } else { fs::remove_file(path) }
}

fn in_parallel<T: Sync>(items: &[T], cancel: &Cancel, work: impl Fn(&T) -> io::Result<()> + Sync) -> io::Result<()> {
    let next = AtomicUsize::new(0);
    let take_turns = || -> io::Result<()> {
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
            cancel.check().map_err(io::Error::other)?;
            work(item)?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        // If no thread can be started, this one does it all.
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, take_turns).ok();
        let others: Vec<_> = (1..THREADS.min(items.len())).filter_map(start).collect();
        let mut outcome = take_turns();
        for other in others {
            outcome = outcome.and(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        outcome
    })
}
