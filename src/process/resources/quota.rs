//! The tightest CPU quota among a server's cgroups, and how often it stopped them.

use crate::process::procfs;
use crate::record::CpuQuota;
use indexmap::IndexSet;
use nix::unistd::Pid;
use procfs_core::ProcessCGroups;
use procfs_core::process::MountInfo;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

/// A group with a quota, and its counters when it was found.
#[derive(Debug)]
pub(super) struct Quota {
    folder: PathBuf,
    cores: f64,
    period: Duration,
    includes_generator: bool,
    found_at: Instant,
    periods: u64,
    throttled: u64,
}

impl Quota {
    pub fn of(processes: impl Iterator<Item = Pid>) -> Option<Self> {
        let memberships: Vec<_> = processes.filter_map(|pid| procfs::parsed(pid, "cgroup")).collect();
        Self::tightest(&procfs::mounts(), &memberships, &procfs::parsed(Pid::this(), "cgroup")?)
    }

    fn tightest(mounts: &[MountInfo], memberships: &[ProcessCGroups], own_membership: &ProcessCGroups) -> Option<Self> {
        let own = groups(mounts, own_membership);
        let folders: IndexSet<_> = memberships.iter().flat_map(|membership| groups(mounts, membership)).collect();
        let limited = folders.into_iter().filter_map(|folder| {
            let (allowance, period) = limit(&folder)?;
            let (periods, throttled) = counters(&folder)?;
            Some(Self {
                cores: allowance as f64 / period as f64,
                period: Duration::from_micros(period),
                includes_generator: own.contains(&folder),
                found_at: Instant::now(),
                folder,
                periods,
                throttled,
            })
        });
        limited.min_by(|one, other| one.cores.total_cmp(&other.cores))
    }

    pub fn usage(&self, now: Instant) -> Option<CpuQuota> {
        let (periods, throttled) = counters(&self.folder)?;
        // The kernel counts no periods while the group is idle, which would make one burst look like the rule.
        let elapsed = (now - self.found_at).div_duration_f64(self.period) as u64;
        let periods = periods.saturating_sub(self.periods).max(elapsed).max(1);
        let throttled_share = throttled.saturating_sub(self.throttled) as f64 / periods as f64;
        Some(CpuQuota { cores: self.cores, throttled_share, includes_generator: self.includes_generator })
    }
}

/// The folders of a process's CPU group and of its visible ancestors, from its `cgroup` file and our `mountinfo`.
fn groups(mounts: &[MountInfo], membership: &ProcessCGroups) -> Vec<PathBuf> {
    // A controller that version 1 has is absent from version 2.
    let version_1 = membership.0.iter().find(|group| group.controllers.iter().any(|name| name == "cpu"));
    let Some(group) = version_1.or_else(|| membership.0.iter().find(|group| group.controllers.is_empty())) else {
        return Vec::new();
    };
    let mut folders = Vec::new();
    for mount in mounts {
        let fits = match version_1 {
            Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key("cpu"),
            None => mount.fs_type == "cgroup2",
        };
        // A container may have only its own part mounted, and a group outside our namespace starts with `..`.
        let Ok(below) = Path::new(&group.pathname).strip_prefix(&mount.root) else { continue };
        if fits && below.components().all(|part| part != Component::ParentDir) {
            folders.extend(below.ancestors().map(|ancestor| mount.mount_point.join(ancestor)));
        }
    }
    folders
}

/// Microseconds of CPU time allowed in each period, and the period's. No limit is `max` or -1.
fn limit(folder: &Path) -> Option<(u64, u64)> {
    let text: String = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"]
        .iter()
        .filter_map(|name| fs::read_to_string(folder.join(name)).ok())
        .collect();
    let mut numbers = text.split_whitespace().map(|word| word.parse().ok().filter(|number| *number > 0));
    numbers.next()?.zip(numbers.next()?)
}

fn counters(folder: &Path) -> Option<(u64, u64)> {
    let text = fs::read_to_string(folder.join("cpu.stat")).ok()?;
    let counter = |label: &str| text.lines().find_map(|line| line.strip_prefix(label)?.parse().ok());
    counter("nr_periods ").zip(counter("nr_throttled "))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Hierarchy(tempfile::TempDir);

    impl Hierarchy {
        fn with(files: &[(&str, &str)]) -> Self {
            let hierarchy = Self(tempfile::Builder::new().prefix("a b").tempdir().unwrap());
            for (name, text) in files {
                let path = hierarchy.0.path().join(name);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(&path, format!("{text}\n")).unwrap();
                fs::write(path.with_file_name("cpu.stat"), "nr_periods 100\nnr_throttled 7\n").unwrap();
            }
            hierarchy
        }

        fn quota(&self, root: &str, kind: &str, server: &str, own: &str) -> Option<Quota> {
            let point = self.0.path().to_str().unwrap().replace(' ', r"\040");
            let mounts = format!("1 0 8:1 / / rw - ext4 /dev/vda rw\n2 1 0:33 {root} {point} rw shared:9 - {kind}\n");
            let mounts: Vec<_> = mounts.lines().map(|line| procfs::mount(line).unwrap()).collect();
            let membership = |text: &str| procfs_core::FromRead::from_read(text.as_bytes()).unwrap();
            Quota::tightest(&mounts, &[membership(server)], &membership(own))
        }
    }

    fn facts(quota: Option<Quota>) -> Option<(f64, bool)> {
        quota.map(|quota| (quota.cores, quota.includes_generator))
    }

    #[test]
    fn version_2_gives_the_tightest_along_the_ancestors() {
        let hierarchy = Hierarchy::with(&[
            ("ci/cpu.max", "150000 100000"),
            ("ci/loose/cpu.max", "400000 100000"),
            ("ci/tight/cpu.max", "25000 50000"),
            ("free/cpu.max", "max 100000"),
        ]);
        let quota = |server| facts(hierarchy.quota("/", "cgroup2 cgroup2 rw", server, "0::/ci/runner\n"));
        assert_eq!(quota("0::/ci/loose\n"), Some((1.5, true)));
        assert_eq!(quota("0::/ci/tight/a:b\n"), Some((0.5, false)));
        assert_eq!(quota("0::/free\n"), None);
    }

    #[test]
    fn a_container_finds_its_quota_at_the_top_of_its_mount() {
        let namespace = Hierarchy::with(&[("cpu.max", "200000 100000")]);
        let quota = |server| facts(namespace.quota("/", "cgroup2 cgroup2 rw", server, "0::/\n"));
        assert_eq!((quota("0::/\n"), quota("0::/../other\n")), (Some((2.0, true)), None));

        let version_1 = Hierarchy::with(&[
            ("cpu.cfs_quota_us", "50000"),
            ("cpu.cfs_period_us", "100000"),
            ("app/cpu.cfs_quota_us", "-1"),
            ("app/cpu.cfs_period_us", "100000"),
        ]);
        let server = "3:cpuset:/\n2:cpu,cpuacct:/docker/1f/app\n0::/\n";
        let quota = |kind| facts(version_1.quota("/docker/1f", kind, server, "2:cpu,cpuacct:/docker/1f\n"));
        assert_eq!(quota("cgroup cgroup rw,cpu,cpuacct"), Some((0.5, true)));
        assert_eq!(quota("cgroup cgroup rw,cpuset"), None);
    }

    #[test]
    fn throttling_is_a_share_of_the_whole_window() {
        let hierarchy = Hierarchy::with(&[("cpu.max", "50000 100000")]);
        let quota = hierarchy.quota("/", "cgroup2 cgroup2 rw", "0::/", "0::/").unwrap();
        fs::write(hierarchy.0.path().join("cpu.stat"), "usage_usec 5\nnr_periods 110\nnr_throttled 15\n").unwrap();
        let share_after = |seconds| quota.usage(quota.found_at + Duration::from_secs(seconds)).unwrap().throttled_share;
        assert_eq!((share_after(1), share_after(4)), (0.8, 0.2));
    }
}
