//! What this process may use of the machine: descriptors, cores, memory and disk space.

use crate::error::Context;
use crate::{Error, Result, humanize};
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;
use std::path::Path;
use std::sync::LazyLock;

/// Makes room for `needed` open descriptors, here and in every keeper started afterwards.
pub(crate) fn raise_descriptor_limit(needed: u64) -> Result<()> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).or_refuse("cannot read the limit on open files")?;
    // Servers inherit the limit, and may open a file and a connection of their own for each of ours.
    let roomy = needed.saturating_mul(4).min(hard).max(needed);
    let reach = |limit: u64| limit <= soft || setrlimit(Resource::RLIMIT_NOFILE, limit, hard.max(limit)).is_ok();
    if reach(roomy) || reach(needed) {
        // The kernel stalls every thread when it enlarges the table of descriptors, so that must not wait for a window.
        let highest = FcntlArg::F_DUPFD_CLOEXEC(i32::try_from(needed).unwrap_or(i32::MAX) - 1);
        let _ = fcntl(std::io::stderr(), highest).and_then(nix::unistd::close);
        return Ok(());
    }
    Err(Error::Refused(format!(
        "this run needs {} open files and the limit is {}; raise the hard limit (`ulimit -Hn {needed}` as root, or \
         nofile in /etc/security/limits.conf), or use fewer connections",
        humanize::count(needed),
        humanize::count(hard)
    )))
}

/// The space left for an ordinary user on the filesystem that holds `path`.
pub(crate) fn free_bytes(path: &Path) -> Option<u64> {
    let found = nix::sys::statvfs::statvfs(path).ok().filter(|found| found.blocks() > 0)?;
    u64::try_from(u128::from(found.blocks_available()) * u128::from(found.fragment_size())).ok()
}

/// The memory that new processes can have, within a container's limit too.
pub(crate) fn available_memory() -> Option<u64> {
    let ram = sysinfo::MemoryRefreshKind::nothing().with_ram();
    let system = sysinfo::System::new_with_specifics(sysinfo::RefreshKind::nothing().with_memory(ram)).ok()?;
    let in_group = system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    Some(system.available_memory().min(in_group.unwrap_or(u64::MAX)))
}

struct Cores {
    allowed: Vec<usize>,
    usable: usize,
}

/// Read once, before any thread is pinned.
static CORES: LazyLock<Cores> = LazyLock::new(|| {
    let usable = std::thread::available_parallelism().map_or(1, usize::from);
    Cores { allowed: affinity(Pid::from_raw(0)).unwrap_or_else(|| (0..usable).collect()), usable }
});

/// The cores that this process could run on when it started, ascending.
pub(crate) fn allowed_cores() -> Vec<usize> {
    CORES.allowed.clone()
}

/// How many of them it can keep busy, which a container's CPU quota makes fewer.
pub(in crate::process) fn usable_cores() -> usize {
    CORES.usable
}

/// The cores that a thread may run on. The id 0 is the calling thread's.
#[cfg(target_os = "linux")]
pub(in crate::process) fn affinity(thread: Pid) -> Option<Vec<usize>> {
    let set = nix::sched::sched_getaffinity(thread).ok()?;
    Some((0..nix::sched::CpuSet::count()).filter(|core| set.is_set(*core) == Ok(true)).collect())
}

#[cfg(not(target_os = "linux"))]
pub(in crate::process) fn affinity(_: Pid) -> Option<Vec<usize>> {
    None
}

/// Keeps the calling thread, and whatever it starts, on these cores.
#[cfg(target_os = "linux")]
pub(crate) fn pin_this_thread(cores: &[usize]) -> Result<()> {
    LazyLock::force(&CORES);
    let mut set = nix::sched::CpuSet::new();
    let chosen = cores.iter().try_for_each(|core| set.set(*core));
    chosen
        .and_then(|()| nix::sched::sched_setaffinity(Pid::from_raw(0), &set))
        .or_fail(format_args!("cannot pin to cores {cores:?}"))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn pin_this_thread(_: &[usize]) -> Result<()> {
    Err(Error::Refused("only Linux can pin to cores; leave out --pin".into()))
}

/// The kernel's id of the calling thread, for [`ResourceMonitor`](crate::process::ResourceMonitor).
#[cfg(target_os = "linux")]
pub(crate) fn thread_id() -> i32 {
    nix::unistd::gettid().as_raw()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn thread_id() -> i32 {
    0
}
