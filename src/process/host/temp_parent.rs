//! Where a run's directory goes when the user names no place.

use super::fingerprint::filesystem;
use super::limits::free_bytes;
use nix::sys::statvfs::statvfs;
use nix::unistd::{AccessFlags, access};
use std::path::{Path, PathBuf};

/// A sync costs nothing there, and files count as nobody's memory.
const IN_MEMORY: [&str; 2] = ["tmpfs", "ramfs"];
/// A sync there would time a network or a host's file sharing.
const NOT_LOCAL: [&str; 6] = ["nfs", "cifs", "smb", "9p", "fuse", "virtiofs"];
const LEAST_ROOM: u64 = 1 << 30;

/// The system's folder for temporary files, unless that is in memory and another usual one is on a disk.
pub(crate) fn default_temp_parent() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    choose(std::env::temp_dir(), ["/var/tmp".into(), "/tmp".into()].into_iter().chain(cache))
}

pub(crate) fn is_in_memory(folder: &Path) -> bool {
    filesystem(folder).is_some_and(|kind| IN_MEMORY.contains(&kind.as_str()))
}

fn choose(temporary: PathBuf, others: impl IntoIterator<Item = PathBuf>) -> PathBuf {
    if !is_in_memory(&temporary) {
        return temporary;
    }
    others.into_iter().find(|folder| is_usable_disk(folder)).unwrap_or(temporary)
}

fn is_usable_disk(folder: &Path) -> bool {
    let is_disk = |kind: String| !IN_MEMORY.iter().chain(&NOT_LOCAL).any(|other| kind.starts_with(other));
    filesystem(folder).is_some_and(is_disk)
        && access(folder, AccessFlags::W_OK | AccessFlags::X_OK).is_ok()
        && free_bytes(folder).is_some_and(|free| free >= LEAST_ROOM)
        && runs_programs(folder)
}

/// Checkouts are built and run there.
#[cfg(target_os = "linux")]
fn runs_programs(folder: &Path) -> bool {
    statvfs(folder).is_ok_and(|mount| !mount.flags().contains(nix::sys::statvfs::FsFlags::ST_NOEXEC))
}

#[cfg(not(target_os = "linux"))]
fn runs_programs(folder: &Path) -> bool {
    statvfs(folder).is_ok()
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;

    #[test]
    fn a_folder_in_memory_gives_way_to_the_first_usable_disk() {
        let (memory, absent) = (PathBuf::from("/dev/shm"), PathBuf::from("/absent"));
        let disk = std::env::current_exe().unwrap().parent().unwrap().to_owned();
        assert_eq!(choose(memory.clone(), [absent.clone(), memory.clone(), disk.clone()]), disk);
        assert_eq!(choose(memory.clone(), [absent]), memory);
        assert_eq!(choose(disk.clone(), ["/var/tmp".into()]), disk);
    }
}
