//! CPU time that outlives its process. The kernel discards that of a child whose parent ignores SIGCHLD,
//! but a performance counter is inherited by each child, and gets the child's count back when it ends.

use crate::process::procfs::Thread;
use std::fs::File;
use std::io::{self, Read as _};
use std::time::Duration;

/// Each takes a descriptor, which the load's connections need more.
const MAX_THREADS: usize = 256;

#[derive(Debug)]
pub(in crate::process) struct TaskClock(Vec<File>);

impl TaskClock {
    /// Counts these threads and all that they start from now on. `None` where the system forbids it.
    pub fn start(threads: &[Thread]) -> Option<Self> {
        if threads.len() > MAX_THREADS {
            return None;
        }
        let has_ended =
            |opened: &io::Result<File>| matches!(opened, Err(cause) if cause.raw_os_error() == Some(libc::ESRCH));
        threads.iter().map(open).filter(|opened| !has_ended(opened)).collect::<io::Result<_>>().ok().map(Self)
    }

    pub fn seconds(&self) -> Option<f64> {
        let read = |mut counter: &File| {
            let mut nanoseconds = [0; 8];
            counter.read_exact(&mut nanoseconds).ok()?;
            Some(Duration::from_nanos(u64::from_ne_bytes(nanoseconds)).as_secs_f64())
        };
        self.0.iter().map(read).sum()
    }
}

#[cfg(all(target_os = "linux", target_endian = "little"))]
#[expect(unsafe_code)]
fn open(thread: &Thread) -> io::Result<File> {
    use std::os::fd::FromRawFd as _;
    const SOFTWARE: u64 = 1;
    const TASK_CLOCK: u64 = 1;
    const INHERIT: u64 = 1 << 1;
    /// Asked of ordinary users. It bears on sampling alone: the count still includes system time.
    const EXCLUDE_KERNEL: u64 = 1 << 5;
    const CLOSE_ON_EXEC: libc::c_ulong = 1 << 3;
    // The first, 64-byte version of `perf_event_attr`: its type and size, the event, and the flags.
    let attributes: [u64; 8] = [SOFTWARE | 64 << 32, TASK_CLOCK, 0, 0, 0, INHERIT | EXCLUDE_KERNEL, 0, 0];
    let (any_core, no_group) = (-1, -1);
    // SAFETY: the pointer is to as many live bytes as the size says.
    let descriptor = nix::errno::Errno::result(unsafe {
        libc::syscall(
            libc::SYS_perf_event_open,
            &raw const attributes,
            thread.id.as_raw(),
            any_core,
            no_group,
            CLOSE_ON_EXEC,
        )
    })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor as i32) })
}

#[cfg(not(all(target_os = "linux", target_endian = "little")))]
fn open(_: &Thread) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}
