//! Writing and removing inside a private directory, without ever following a link out of it.

use super::account::{Account, give};
use super::procfs;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path};

/// With fewer files, threads gain nothing. With more, their paths would take too much memory.
const REMOVED_IN_PARALLEL: std::ops::Range<usize> = 500..250_000;
const REMOVING_THREADS: usize = 16;

/// `root` must be free of links.
pub(super) fn write_inside(root: &Path, relative: &Path, bytes: &[u8], owner: Option<&Account>) -> io::Result<()> {
    let outside =
        || io::Error::other("it leads outside the server's directory; give a path inside, such as conf/app.conf");
    let mut path = root.to_owned();
    let mut parts = relative.components().filter(|part| *part != Component::CurDir).peekable();
    while let Some(part) = parts.next() {
        let Component::Normal(name) = part else { return Err(outside()) };
        path.push(name);
        if path.is_symlink() {
            path = path.canonicalize().ok().filter(|target| target.starts_with(root)).ok_or_else(outside)?;
        } else if parts.peek().is_some() && !path.exists() {
            fs::create_dir(&path)?;
            give(&path, owner)?;
        }
    }
    fs::write(&path, bytes)?;
    give(&path, owner)
}

/// Asks ext4 to place each directory made in this one in a part of the disk of its own, as `chattr +T` does.
/// Without a journal, ext4 steps over every recently freed inode nearby for each file that it creates, so
/// removing one trial's files would slow down the next trial's.
#[cfg(target_os = "linux")]
pub(super) fn spread_children(directory: &Path) -> io::Result<()> {
    use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};
    let directory = File::open(directory)?;
    Ok(ioctl_setflags(&directory, ioctl_getflags(&directory)? | IFlags::TOPDIR)?)
}

/// Removes a directory if it is there, and says why if it is still there afterwards.
pub(crate) fn remove_tree(root: &Path) -> Result<(), String> {
    let is_gone = || root.symlink_metadata().is_err_and(|cause| cause.kind() == ErrorKind::NotFound);
    if is_gone() {
        return Ok(());
    }
    // What is mounted inside belongs to someone else.
    if let Some(mount) = procfs::mounts().iter().find(|mount| mount.mount_point.starts_with(root)) {
        return Err(format!(
            "{} was left because {} is mounted in it; unmount that first",
            root.display(),
            mount.mount_point.display()
        ));
    }
    remove_many_files(root);
    let removed = fs::remove_dir_all(root).or_else(|_| {
        unlock_directories(root);
        fs::remove_dir_all(root)
    });
    if is_gone() {
        return Ok(());
    }
    match removed {
        Ok(()) => Err(format!("{} came back after it was removed; something still writes there", root.display())),
        Err(cause) => Err(format!("cannot remove {}: {cause}", root.display())),
    }
}

/// Where freeing a file's blocks waits for the disk, removing a `node_modules` one file at a time takes minutes.
fn remove_many_files(root: &Path) {
    // In a directory that another user can write to, a link could be swapped in after this look.
    let is_ours =
        |found: Metadata| found.is_dir() && found.uid() == nix::unistd::geteuid().as_raw() && found.mode() & 0o002 == 0;
    let (mut pending, mut files, mut of_others) = (vec![root.to_owned()], Vec::new(), Vec::new());
    while let Some(directory) = pending.pop() {
        if !directory.symlink_metadata().is_ok_and(is_ours) {
            of_others.push(directory);
            continue;
        }
        let room = REMOVED_IN_PARALLEL.end - files.len();
        for entry in fs::read_dir(directory).into_iter().flatten().flatten().take(room) {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            } else {
                files.push(entry.path());
            }
        }
    }
    if files.len() < REMOVED_IN_PARALLEL.start && of_others.len() < 2 {
        return;
    }
    // A checkout's hard links lie together, and only the last link to a file is slow, so each thread takes from everywhere.
    std::thread::scope(|scope| {
        for first in 0..REMOVING_THREADS {
            let share = files.iter().skip(first).step_by(REMOVING_THREADS);
            // Those are databases, mostly. Each goes as a whole, by the call that follows no link.
            let trees = of_others.iter().skip(first).step_by(REMOVING_THREADS);
            // Whatever stays is left to the caller.
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                for file in share {
                    let _ = fs::remove_file(file);
                }
                for tree in trees {
                    let _ = fs::remove_dir_all(tree);
                }
            });
        }
    });
}

/// Nothing can be removed from a read-only directory, and module caches are made of them.
fn unlock_directories(root: &Path) {
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let _ = fs::set_permissions(&path, Permissions::from_mode(0o700));
            pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn many_files_go_at_once_and_what_a_link_leads_to_stays() {
        let [root, outside] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        fs::write(outside.path().join("kept"), "").unwrap();
        fs::create_dir(root.path().join("many")).unwrap();
        symlink(outside.path(), root.path().join("many/link")).unwrap();
        for number in 0..REMOVED_IN_PARALLEL.start {
            fs::write(root.path().join(format!("many/{number}")), "").unwrap();
        }
        remove_many_files(root.path());
        assert_eq!(fs::read_dir(root.path().join("many")).unwrap().count(), 0);
        assert!(outside.path().join("kept").exists());
    }
}
