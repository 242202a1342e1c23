//! Which files get opened: by anyone, which costs nothing to watch, or by the processes that some work starts.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;

/// A file under any of its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(|found| Self { device: found.dev(), inode: found.ino() })
    }
}

/// What was opened during [`trace_opens`].
#[derive(Debug, Default)]
pub(crate) struct Opens {
    pub by_children: HashSet<FileId>,
    pub by_this_process: HashSet<FileId>,
}

#[cfg(target_os = "linux")]
pub(crate) use linux::{OpenWatch, trace_opens};

#[cfg(not(target_os = "linux"))]
pub(crate) struct OpenWatch;

#[cfg(not(target_os = "linux"))]
impl OpenWatch {
    pub fn start(_: &[&Path]) -> Self {
        Self
    }

    pub fn finish(self) -> Vec<Option<bool>> {
        Vec::new()
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn trace_opens<T: Send>(work: impl FnOnce() -> T + Send) -> (T, Option<Opens>) {
    (work(), None)
}

#[cfg(target_os = "linux")]
mod linux {
    use super::{FileId, Opens};
    use crate::process::procfs;
    use nix::poll::{PollFd, PollFlags, poll};
    use nix::unistd::Pid;
    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use std::collections::HashSet;
    use std::ffi::{CStr, OsStr};
    use std::fs::File;
    use std::io;
    use std::mem::MaybeUninit;
    use std::os::fd::{AsFd as _, AsRawFd as _, FromRawFd as _, OwnedFd};
    use std::os::unix::ffi::OsStrExt as _;
    use std::os::unix::fs::FileExt as _;
    use std::path::Path;

    /// Learns whether files are opened, and not by whom.
    pub(crate) struct OpenWatch {
        inotify: Option<OwnedFd>,
        watches: Vec<Option<i32>>,
    }

    impl OpenWatch {
        pub fn start(files: &[&Path]) -> Self {
            let create = || inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok();
            let inotify = if files.is_empty() { None } else { create() };
            let watch = |file: &&Path| {
                inotify::add_watch(inotify.as_ref()?, *file, WatchFlags::OPEN | WatchFlags::ONESHOT).ok()
            };
            Self { watches: files.iter().map(watch).collect(), inotify }
        }

        /// For each file, unless it could not be watched.
        pub fn finish(self) -> Vec<Option<bool>> {
            let (mut opened, mut has_lost_some) = (HashSet::new(), false);
            if let Some(inotify) = &self.inotify {
                let mut buffer = [MaybeUninit::uninit(); 4096];
                let mut events = inotify::Reader::new(inotify, &mut buffer);
                while let Ok(event) = events.next() {
                    has_lost_some |= event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                    if event.events().contains(ReadFlags::OPEN) {
                        opened.insert(event.wd());
                    }
                }
            }
            let was_opened = |watch: &Option<i32>| match opened.contains(watch.as_ref()?) {
                false if has_lost_some => None,
                seen => Some(seen),
            };
            self.watches.iter().map(was_opened).collect()
        }
    }

    /// Runs `work` on a thread whose every `open`, and that of all it starts, waits until it has been noted here. That is
    /// too slow to measure under. It needs no privilege, and gives no list where the kernel lacks seccomp's notifications.
    pub(crate) fn trace_opens<T: Send>(work: impl FnOnce() -> T + Send) -> (T, Option<Opens>) {
        let (sender, receiver) = std::sync::mpsc::channel();
        std::thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let _ = sender.send(filter_this_thread());
                work()
            });
            let listener = receiver.recv().ok().and_then(Result::ok);
            let opens = listener.and_then(|listener| note_opens(&listener, || worker.is_finished()).ok());
            (worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), opens)
        })
    }

    /// Those whose first argument is the path. The others have a folder's descriptor before it.
    #[cfg(target_arch = "x86_64")]
    const PATH_FIRST: &[libc::c_long] = &[libc::SYS_execve, libc::SYS_open];
    #[cfg(not(target_arch = "x86_64"))]
    const PATH_FIRST: &[libc::c_long] = &[libc::SYS_execve];

    #[expect(unsafe_code)]
    fn filter_this_thread() -> io::Result<OwnedFd> {
        let instruction = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let noted = PATH_FIRST.iter().chain(&[libc::SYS_openat, libc::SYS_openat2]);
        let noted = noted.map(|&call| (call, libc::SECCOMP_RET_USER_NOTIF));
        // What io_uring opens would not be seen. Those who use it do without when it is missing.
        let refused = (libc::SYS_io_uring_setup, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
        let mut filter = vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
        for (call, action) in noted.chain([refused]) {
            filter.push(instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, call as u32, 1));
            filter.push(instruction(libc::BPF_RET | libc::BPF_K, action, 0));
        }
        filter.push(instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0));
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        nix::sys::prctl::set_no_new_privs()?;
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: `program` and the vector that it points to outlive the call.
        let listener = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
        let listener = nix::errno::Errno::result(listener)?;
        // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
    }

    #[expect(unsafe_code)]
    fn note_opens(listener: &OwnedFd, is_over: impl Fn() -> bool) -> io::Result<Opens> {
        let (mut opens, mut refusal) = (Opens::default(), None);
        while !is_over() {
            let mut waiting = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
            let _ = poll(&mut waiting, 20_u8);
            if !waiting[0].revents().is_some_and(|events| events.contains(PollFlags::POLLIN)) {
                continue;
            }
            // SAFETY: it is made of integers, and the kernel wants them to be zero.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: the request writes one value of this type.
            if unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } != 0 {
                continue;
            }
            let is_own = Path::new(&format!("/proc/self/task/{}", call.pid)).exists();
            match file_of(&call) {
                Ok(file) if is_own => opens.by_this_process.extend(file),
                Ok(file) => opens.by_children.extend(file),
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => refusal = Some(cause),
                Err(_) => {}
            }
            let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
            let mut answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
            // SAFETY: the request reads one value of this type.
            let sent = unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer) };
            // Any other error means that the caller has been interrupted or killed.
            if sent != 0 && nix::errno::Errno::last() == nix::errno::Errno::EINVAL {
                return Err(io::Error::last_os_error());
            }
        }
        refusal.map_or(Ok(opens), Err)
    }

    fn file_of(call: &libc::seccomp_notif) -> io::Result<Option<FileId>> {
        let (pid, arguments) = (Pid::from_raw(call.pid as i32), call.data.args);
        let (folder, address) = if PATH_FIRST.contains(&call.data.nr.into()) {
            (libc::AT_FDCWD, arguments[0])
        } else {
            (arguments[0] as i32, arguments[1])
        };
        let mut bytes = [0; libc::PATH_MAX as usize];
        procfs::as_owner(pid, || File::open(format!("/proc/{pid}/mem")))?.read_at(&mut bytes, address)?;
        let Ok(path) = CStr::from_bytes_until_nul(&bytes) else { return Ok(None) };
        let folder = if folder == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{folder}") };
        Ok(FileId::of(&Path::new(&format!("/proc/{pid}/{folder}")).join(OsStr::from_bytes(path.to_bytes()))))
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;

    #[test]
    fn a_watch_sees_every_reader_and_a_trace_tells_whose_they_are() {
        let folder = tempfile::tempdir().unwrap();
        let files = ["child", "own", "unread"].map(|name| folder.path().join(name));
        for file in &files {
            std::fs::write(file, "").unwrap();
        }
        let watch = OpenWatch::start(&files.each_ref().map(|file| file.as_path()));
        let (status, opens) = trace_opens(|| {
            std::fs::read(&files[1]).unwrap();
            std::process::Command::new("sh").args(["-c", "cat ./child"]).current_dir(&folder).status().unwrap()
        });
        assert!(status.success());
        assert_eq!(watch.finish(), [Some(true), Some(true), Some(false)]);
        let (opens, ids) = (opens.unwrap(), files.map(|file| FileId::of(&file).unwrap()));
        assert_eq!(ids.map(|id| opens.by_children.contains(&id)), [true, false, false]);
        assert_eq!(ids.map(|id| opens.by_this_process.contains(&id)), [false, true, false]);
    }
}
