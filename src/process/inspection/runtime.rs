//! What kind of program a server is, which decides how it is profiled.

use crate::process::{procfs, tree};
use nix::unistd::Pid;
use procfs_core::process::{MMPermissions, MMapPath, MemoryMaps};
use std::fs::File;
use std::os::unix::fs::FileExt as _;
use std::path::{Path, PathBuf};

const ELF: &[u8] = b"\x7fELF";
/// Native programs that start some other program, or hold an interpreter.
const LAUNCHERS: [&str; 18] = [
    "sh", "bash", "dash", "zsh", "env", "nice", "taskset", "timeout", "setsid", "stdbuf", "sudo", "make", "cargo",
    "go", "uv", "uvx", "uwsgi", "docker",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Runtime {
    Native,
    Python,
    Node,
    Jvm,
}

impl Runtime {
    fn named(file: &str) -> Option<Self> {
        match file.rsplit('/').next()?.trim_start_matches("lib").split(['.', '-']).next()? {
            "python" | "python2" | "python3" => Some(Self::Python),
            "node" | "nodejs" => Some(Self::Node),
            "java" | "jvm" => Some(Self::Jvm),
            _ => None,
        }
    }

    /// By its executable, and else by the libraries that it has loaded.
    pub fn of_process(pid: Pid) -> Self {
        code_files(pid).iter().find_map(|file| Self::named(&file.to_string_lossy())).unwrap_or(Self::Native)
    }

    /// `None` where only the running server can tell, as behind a shell script.
    pub fn of_program(path: &Path) -> Option<Self> {
        let start = crate::input::first_bytes(File::open(path).ok()?, 256).ok()?;
        let name = path.file_name()?.to_str()?;
        let text = String::from_utf8_lossy(&start);
        let by_interpreter = || text.strip_prefix("#!")?.lines().next()?.split(' ').find_map(Self::named);
        let native = (start.starts_with(ELF) && !LAUNCHERS.contains(&name)).then_some(Self::Native);
        Self::named(name).or_else(by_interpreter).or(native)
    }
}

fn code_files(pid: Pid) -> Vec<PathBuf> {
    let maps = procfs::parsed::<MemoryMaps>(pid, "maps").into_iter().flatten();
    let code = maps.filter(|map| map.perms.contains(MMPermissions::EXECUTE));
    code.filter_map(|map| if let MMapPath::Path(file) = map.pathname { Some(file) } else { None }).collect()
}

/// The process that has the most sockets, and so does the serving. Of equals, the one that was started last.
pub(crate) fn serving(processes: &[Pid]) -> Option<Pid> {
    processes.iter().copied().max_by_key(|&pid| procfs::sockets(pid).map_or(0, |sockets| sockets.len()))
}

/// The compiled code that a process runs: a library that it has loaded from `own`, its `-jar`, or its executable.
pub(crate) fn program(pid: Pid, own: &Path) -> Option<PathBuf> {
    let library = code_files(pid).into_iter().find(|file| file.starts_with(own));
    let command_line = procfs::read(pid, "cmdline").unwrap_or_default();
    let jar = command_line.split('\0').skip_while(|word| *word != "-jar").nth(1);
    let file = jar.map_or("exe".into(), |jar| Path::new("cwd").join(jar));
    library.or_else(|| Path::new(&format!("/proc/{pid}")).join(file).canonicalize().ok())
}

/// A process's working directory and its command line.
pub(crate) fn command(pid: Pid) -> Option<(PathBuf, Vec<String>)> {
    let folder = procfs::as_owner(pid, || std::fs::read_link(format!("/proc/{pid}/cwd"))).ok()?;
    Some((folder, procfs::read(pid, "cmdline")?.split_terminator('\0').map(String::from).collect()))
}

/// Those of some processes, listed parents first, that are not under another of them.
pub(crate) fn outermost(processes: impl Iterator<Item = Pid>) -> impl Iterator<Item = Pid> {
    let mut covered = Vec::new();
    processes.filter(move |pid| {
        let is_new = !covered.contains(pid);
        covered.extend(if is_new { tree::descendants(*pid) } else { Vec::new() });
        is_new
    })
}

/// Whether a 64-bit ELF file lacks its symbol table.
pub(crate) fn is_stripped(path: &Path) -> bool {
    const SYMBOL_TABLE: u64 = 2;
    let lacks_table = || {
        let file = File::open(path).ok()?;
        let number = |at: u64, length: usize| {
            let mut bytes = [0; 8];
            file.read_exact_at(&mut bytes[..length], at).ok().map(|()| u64::from_le_bytes(bytes))
        };
        let is_little_endian_64 = number(4, 2)? == 0x0102;
        let (sections, size, count) = (number(0x28, 8)?, number(0x3a, 2)?, number(0x3c, 2)?);
        let kind = |section: u64| number(sections.checked_add(section * size + 4)?, 4);
        Some(is_little_endian_64 && (0..count).all(|section| kind(section) != Some(SYMBOL_TABLE)))
    };
    lacks_table().unwrap_or(false)
}

/// A kernel setting that keeps a program from looking into other processes, unless it runs with privileges.
pub(crate) fn restriction(program: &Path, setting: &str, highest_open: i32) -> Option<i32> {
    #[cfg(target_os = "linux")]
    if rustix::fs::getxattr(program, "security.capability", &mut [0_u8; 64]).is_ok() {
        return None;
    }
    let level = std::fs::read_to_string(Path::new("/proc/sys").join(setting.replace('.', "/"))).ok()?;
    level.trim().parse().ok().filter(|&level| level > highest_open && !nix::unistd::geteuid().is_root())
}
