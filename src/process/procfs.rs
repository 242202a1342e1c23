//! What Linux tells about processes and the machine under /proc. Elsewhere every answer is empty.

use nix::sys::signal::Signal;
use nix::time::ClockId;
use nix::unistd::{Pid, SysconfVar, sysconf};
use procfs_core::process::{Io, MountInfo, Schedstat, SmapsRollup, Stat, StatFlags, Status};
use procfs_core::{ExplicitSystemInfo, FromRead, FromReadSI, KernelStats};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The parsers ask for it. Of what is read here, only addresses depend on it, by their byte order.
pub(super) const SYSTEM: ExplicitSystemInfo = ExplicitSystemInfo {
    boot_time_secs: 0,
    ticks_per_second: 100,
    page_size: 4096,
    is_little_endian: cfg!(target_endian = "little"),
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Thread {
    pub process: Pid,
    pub id: Pid,
}

/// A thread's life so far, in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ThreadTimes {
    pub running: f64,
    pub waiting_for_core: f64,
}

/// One process's memory in bytes, shared pages in full.
#[derive(Clone, Copy, Debug)]
pub(super) struct Resident {
    pub total: u64,
    pub peak: u64,
    pub anonymous: u64,
    pub files: u64,
    pub address_space: u64,
    /// The private memory that it may write to, used or not.
    pub reserved: u64,
    pub swapped: u64,
}

impl Resident {
    pub fn private(self) -> u64 {
        self.anonymous + self.swapped
    }

    /// `None` once it has ended.
    pub fn of(pid: Pid) -> Option<Self> {
        let status: Status = parsed(pid, "status")?;
        Some(Self {
            total: status.vmrss? * 1024,
            peak: status.vmhwm? * 1024,
            anonymous: status.rssanon? * 1024,
            files: status.rssfile? * 1024,
            address_space: status.vmsize? * 1024,
            reserved: status.vmdata.unwrap_or(0) * 1024,
            swapped: status.vmswap.unwrap_or(0) * 1024,
        })
    }
}

impl Thread {
    fn stat(self) -> Option<Stat> {
        parsed(self.process, &format!("task/{}/stat", self.id))
    }

    /// The newest comes last.
    fn children(self) -> Vec<Pid> {
        let list = read(self.process, &format!("task/{}/children", self.id)).unwrap_or_default();
        list.split_whitespace().filter_map(|id| id.parse().ok()).map(Pid::from_raw).collect()
    }

    /// Whether it is one in which HotSpot, Graal or OpenJ9 compiles. The kernel keeps 15 bytes of a name.
    pub fn is_compiler(self) -> bool {
        let names = ["C1 Compiler", "C2 Compiler", "JVMCI", "JIT Compilation"];
        self.stat().is_some_and(|stat| names.iter().any(|name| stat.comm.starts_with(name)))
    }

    pub fn times(self) -> Option<ThreadTimes> {
        let times: Schedstat = parsed(self.process, &format!("task/{}/schedstat", self.id))?;
        Some(ThreadTimes {
            running: times.sum_exec_runtime as f64 / 1e9,
            waiting_for_core: times.run_delay as f64 / 1e9,
        })
    }

    /// Whether it waits for the disk. That shows as uninterruptible sleep, and so does a wait inside `vfork`.
    pub fn is_blocked(self) -> bool {
        let is_uninterruptible = || self.stat().is_some_and(|stat| stat.state == 'D');
        // A `vfork` may have ended since the first look, so the state is read again.
        is_uninterruptible()
            && self.children().pop().is_none_or(|child| !borrows_parents_memory(child) && is_uninterruptible())
    }
}

/// Unlike `fs::read_to_string`, this asks for no size, which /proc does not know, and takes any process name.
pub(super) fn read(pid: Pid, file: &str) -> Option<String> {
    let text = as_owner(pid, || {
        let mut bytes = Vec::with_capacity(2048);
        File::open(format!("/proc/{pid}/{file}"))?.take(u64::MAX).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    });
    text.ok()
}

pub(super) fn parsed<T: FromRead>(pid: Pid, file: &str) -> Option<T> {
    T::from_read(read(pid, file)?.as_bytes()).ok()
}

pub(super) fn stat(pid: Pid) -> Option<Stat> {
    parsed(pid, "stat")
}

pub(super) fn ignores(stat: &Stat, signal: Signal) -> bool {
    stat.sigignore & (1 << (signal as i32 - 1)) != 0
}

/// Handling a hang-up that was ignored at the start would end a long run when its user logs out.
pub(crate) fn is_under_nohup() -> bool {
    stat(Pid::this()).is_some_and(|stat| ignores(&stat, Signal::SIGHUP))
}

fn numbered_entries(folder: &str) -> Vec<Pid> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw).collect()
}

pub(super) fn processes() -> Vec<Pid> {
    numbered_entries("/proc")
}

pub(super) fn threads(process: Pid) -> Vec<Thread> {
    numbered_entries(&format!("/proc/{process}/task")).into_iter().map(|id| Thread { process, id }).collect()
}

pub(super) fn children(parent: Pid) -> Vec<Pid> {
    threads(parent).into_iter().flat_map(Thread::children).collect()
}

pub(super) fn seconds(ticks: u64) -> f64 {
    ticks as f64 / sysconf(SysconfVar::CLK_TCK).ok().flatten().unwrap_or(100) as f64
}

pub(super) fn own_thread_cpu() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}

/// Its resident memory with each page divided among those that map it, and the part of that which is files.
pub(super) fn proportional_bytes(pid: Pid) -> Option<(u64, u64)> {
    let bytes = parsed::<SmapsRollup>(pid, "smaps_rollup")?.memory_map_rollup.0.pop()?.extension.map;
    Some((*bytes.get("Pss")?, *bytes.get("Pss_File")?))
}

/// Between `vfork` and `exec` a child shows its parent's pages as wholly its own. One made by `fork` maps fewer files.
pub(super) fn borrows_parents_memory(pid: Pid) -> bool {
    let layout = |pid| Resident::of(pid).map(|resident| (resident.address_space, resident.files));
    stat(pid).is_some_and(|stat| {
        stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0 && layout(pid) == layout(Pid::from_raw(stat.ppid))
    })
}

/// By the process and by the children that it has waited for, less what was deleted before it reached the disk.
/// That is charged to whoever deletes, so one process's figure can be negative.
pub(super) fn written_bytes(pid: Pid) -> Option<i64> {
    let io: Io = parsed(pid, "io")?;
    io.write_bytes.checked_signed_diff(io.cancelled_write_bytes)
}

/// How many a process has open, or `None` if we may not look.
pub(super) fn descriptors(pid: Pid) -> Option<u64> {
    let count = as_owner(pid, || Ok(fs::read_dir(format!("/proc/{pid}/fd"))?.count() as u64));
    count.ok().or_else(|| has_ended(pid).then_some(0))
}

/// The inodes of a process's sockets, or `None` if we may not look.
pub(super) fn sockets(pid: Pid) -> Option<Vec<u64>> {
    Some(descriptor_targets(pid)?.iter().filter_map(|target| socket_inode(target)).collect())
}

/// What each of a process's descriptors leads to, or `None` if we may not look.
pub(super) fn descriptor_targets(pid: Pid) -> Option<Vec<PathBuf>> {
    let list = || {
        let mut targets = Vec::new();
        for entry in fs::read_dir(format!("/proc/{pid}/fd"))? {
            match fs::read_link(entry?.path()) {
                Ok(target) => targets.push(target),
                Err(cause) if cause.kind() == ErrorKind::PermissionDenied => return Err(cause),
                Err(_closed_meanwhile) => {}
            }
        }
        Ok(targets)
    };
    match as_owner(pid, list) {
        Ok(targets) => Some(targets),
        Err(_) if has_ended(pid) => Some(Vec::new()),
        Err(_) => None,
    }
}

pub(super) fn has_ended(pid: Pid) -> bool {
    stat(pid).is_none_or(|stat| matches!(stat.state, 'Z' | 'X'))
}

pub(super) fn socket_inode(target: &Path) -> Option<u64> {
    target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

/// Root in a container may not look into another user's process, but may do so as that user.
#[cfg(target_os = "linux")]
pub(super) fn as_owner<T>(pid: Pid, sample: impl Fn() -> io::Result<T>) -> io::Result<T> {
    use nix::unistd::{geteuid, setfsgid, setfsuid};
    use std::os::unix::fs::MetadataExt;
    match sample() {
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied && geteuid().is_root() => {
            let owner = fs::metadata(format!("/proc/{pid}"))?;
            // These two apply to this thread alone.
            let (group, user) = (setfsgid(owner.gid().into()), setfsuid(owner.uid().into()));
            let seen = sample();
            setfsuid(user);
            setfsgid(group);
            seen
        }
        seen => seen,
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn as_owner<T>(_: Pid, sample: impl Fn() -> io::Result<T>) -> io::Result<T> {
    sample()
}

/// Idle, I/O wait and stolen ticks since boot, summed over some cores.
/// [`KernelStats`] loses the cores' numbers, which have gaps where one is offline.
pub(super) fn core_ticks(cores: &[usize]) -> Option<[u64; 3]> {
    let text = fs::read_to_string("/proc/stat").ok()?;
    cores.iter().try_fold([0; 3], |[idle, io_wait, stolen], core| {
        let label = format!("cpu{core} ");
        let line = text.lines().find_map(|line| line.strip_prefix(&label))?;
        let ticks: Vec<u64> = line.split(' ').map_while(|field| field.parse().ok()).collect();
        Some([idle + ticks.get(3)?, io_wait + ticks.get(4)?, stolen + ticks.get(7)?])
    })
}

pub(super) fn kernel_stats() -> Option<KernelStats> {
    KernelStats::from_file("/proc/stat", &SYSTEM).ok()
}

/// A later one hides an earlier one at the same place.
pub(super) fn mounts() -> Vec<MountInfo> {
    read(Pid::this(), "mountinfo").unwrap_or_default().lines().filter_map(mount).collect()
}

/// The parser leaves the escapes in a path.
pub(super) fn mount(line: &str) -> Option<MountInfo> {
    let unescape = |path: &str| path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\134", r"\");
    let mount = MountInfo::from_line(line).ok()?;
    Some(MountInfo { root: unescape(&mount.root), mount_point: unescape(mount.mount_point.to_str()?).into(), ..mount })
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;

    #[test]
    fn a_process_of_any_name_is_read() {
        let folder = tempfile::tempdir().unwrap();
        // The kernel keeps 15 bytes of it, which end inside a character.
        let program = folder.path().join("a) R 1 (b:éééé");
        std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
        let mut command = std::process::Command::new(program);
        command
            .args(["-c", "echo; read line"])
            .stdin(std::process::Stdio::piped())
            .stdout(std::process::Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let pid = Pid::from_raw(child.id() as i32);
        let (stat, resident) = (stat(pid), Resident::of(pid));
        child.wait().unwrap();
        assert_eq!(
            stat.map(|stat| (stat.comm, stat.ppid)),
            Some(("a) R 1 (b:éé\u{fffd}".into(), Pid::this().as_raw()))
        );
        assert!(resident.unwrap().total > 0);
    }
}
