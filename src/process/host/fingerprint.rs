//! The machine, the checkout and the executables of a run, so that two reports can be told comparable or not.

use super::limits;
use crate::process::procfs;
use crate::record::{Executable, Git, Host};
use sha2::{Digest, Sha256};
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use sysinfo::{CpuRefreshKind, DiskRefreshKind, Disks, MemoryRefreshKind, RefreshKind, System};

/// CI systems check out a bare commit, and name its branch in one of these.
const BRANCH_VARIABLES: [&str; 3] = ["GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME"];

/// What cannot be read is left out.
pub(crate) fn fingerprint(plan_dir: &Path, temp_dir: &Path, executables: &[PathBuf]) -> Host {
    let wanted =
        RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()).with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(wanted).ok();
    let brand = system.as_ref().and_then(|system| system.cpus().first()).map(|cpu| cpu.brand().trim().to_owned());
    Host {
        os: System::long_os_version().ok(),
        kernel: System::kernel_version().ok(),
        arch: std::env::consts::ARCH.into(),
        cpu: brand.filter(|brand| !brand.is_empty()),
        cores: limits::usable_cores() as u32,
        memory_bytes: system.as_ref().map_or(0, System::total_memory),
        filesystem: filesystem(temp_dir),
        rustc: option_env!("KNEEPOINT_RUSTC").map(String::from),
        kneepoint: env!("CARGO_PKG_VERSION").into(),
        git: git_of(plan_dir),
        executables: hash_executables(executables),
    }
}

pub(super) fn filesystem(path: &Path) -> Option<String> {
    // On Linux sysinfo leaves out tmpfs, the one that matters most.
    let mounts: Vec<(PathBuf, String)> = if cfg!(target_os = "linux") {
        procfs::mounts().into_iter().map(|mount| (mount.mount_point, mount.fs_type)).collect()
    } else {
        let disks = Disks::new_with_refreshed_list_specifics(DiskRefreshKind::nothing()).ok()?;
        disks.iter().map(|disk| (disk.mount_point().into(), disk.file_system().to_string_lossy().into())).collect()
    };
    let path = path.canonicalize().ok()?;
    let holders = mounts.into_iter().filter(|(mount, _)| path.starts_with(mount));
    holders.max_by_key(|(mount, _)| mount.as_os_str().len()).map(|(_, kind)| kind)
}

/// The state of the checkout that holds a folder.
pub(crate) fn git_of(folder: &Path) -> Option<Git> {
    git_state(folder, |name| std::env::var(name).ok())
}

fn git_state(folder: &Path, variable: impl Fn(&str) -> Option<String>) -> Option<Git> {
    let mut git = Command::new("git");
    git.args([
        "--no-optional-locks",
        "status",
        "--porcelain=v2",
        "--branch",
        "--no-ahead-behind",
        "--untracked-files=no",
    ]);
    // Inside a git hook these name the hook's repository, whatever the folder.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let answer = git.current_dir(Path::new(".").join(folder)).stdin(Stdio::null()).output().ok()?;
    let status = String::from_utf8_lossy(&answer.stdout);
    let header = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(String::from);
    let named_by_ci = || BRANCH_VARIABLES.into_iter().filter_map(&variable).find(|branch| !branch.is_empty());
    Some(Git {
        commit: header("# branch.oid ").filter(|commit| answer.status.success() && commit != "(initial)")?,
        branch: header("# branch.head ").filter(|branch| branch != "(detached)").or_else(named_by_ci),
        dirty: status.lines().any(|line| !line.starts_with('#')),
    })
}

fn hash_executables(others: &[PathBuf]) -> Vec<Executable> {
    // The link in /proc leads to the running image, even after a rebuild has replaced the file.
    let image = |path: &PathBuf| if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { path.clone() };
    let own = std::env::current_exe().ok().map(|path| (image(&path), path));
    let all = own.into_iter().chain(others.iter().map(|path| (path.clone(), path.clone())));
    let mut seen = HashSet::new();
    all.filter(|(_, path)| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())))
        .filter_map(|(file, path)| Some(Executable { path: path.display().to_string(), sha256: sha256(&file).ok()? }))
        .collect()
}

fn sha256(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher, mut chunk) = (File::open(path)?, Sha256::new(), vec![0; 64 << 10]);
    loop {
        match file.read(&mut chunk)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&chunk[..length]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_executable_is_hashed_once_and_ours_first() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link, missing] = ["file", "link", "missing"].map(|name| folder.path().join(name));
        std::fs::write(&file, "abc").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        let own = std::env::current_exe().unwrap();
        let host = fingerprint(folder.path(), folder.path(), &[file.clone(), own.clone(), link, missing]);
        let paths: Vec<_> = host.executables.iter().map(|executable| Path::new(&executable.path)).collect();
        assert_eq!(paths, [&own, &file]);
        assert_eq!(host.executables[1].sha256, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
        assert!(host.rustc.unwrap().starts_with("rustc 1."));
        assert!(host.memory_bytes > 0 && host.cores > 0 && host.os.is_some() && host.filesystem.is_some());
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn the_innermost_mount_names_the_filesystem() {
        assert_eq!(filesystem(Path::new("/proc/self")).as_deref(), Some("proc"));
    }

    #[test]
    fn a_checkout_gives_its_commit_branch_and_changes() {
        let folder = tempfile::tempdir().unwrap();
        let git = |arguments: &str| {
            let mut git = Command::new("git");
            git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&folder);
            git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"]).args(arguments.split(' '));
            let answer = git.output().expect("git is missing; run scripts/test.sh");
            assert!(answer.status.success(), "{answer:?}");
            String::from_utf8(answer.stdout).unwrap().trim().to_owned()
        };
        let in_ci = |name: &str| Some(if name == "GITHUB_REF_NAME" { "from-ci" } else { "" }.to_owned());
        git("init -b trunk");
        assert_eq!(git_state(folder.path(), in_ci), None);

        std::fs::write(folder.path().join("plan"), "1").unwrap();
        git("add plan");
        git("commit -m first");
        std::fs::write(folder.path().join("untracked"), "").unwrap();
        let commit = git("rev-parse HEAD");
        let clean = Git { commit: commit.clone(), branch: Some("trunk".into()), dirty: false };
        assert_eq!(git_state(folder.path(), in_ci), Some(clean));

        git("checkout --detach");
        std::fs::write(folder.path().join("plan"), "22").unwrap();
        assert_eq!(git_state(folder.path(), in_ci), Some(Git { commit, branch: Some("from-ci".into()), dirty: true }));
        assert_eq!(git_state(folder.path(), |_| None).unwrap().branch, None);
    }
}
