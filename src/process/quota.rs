//! The tightest CPU quota among a server's cgroups, and how often it stopped them.

use super::procfs::{self, labelled};
use crate::record::CpuQuota;
use nix::unistd::Pid;
use std::collections::BTreeSet;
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
        let memberships = processes.filter_map(procfs::cgroups).collect();
        Self::tightest(&procfs::mount_table()?, &memberships, &procfs::cgroups(Pid::this())?)
    }

    fn tightest(mounts: &str, memberships: &BTreeSet<String>, own_membership: &str) -> Option<Self> {
        let own = groups(mounts, own_membership);
        let limited = memberships.iter().flat_map(|membership| groups(mounts, membership)).filter_map(|folder| {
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
fn groups(mounts: &str, membership: &str) -> Vec<PathBuf> {
    let has_cpu = |list: &str| list.split(',').any(|name| name == "cpu");
    let hierarchies = || membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    // A controller that version 1 has is absent from version 2.
    let version_1 = hierarchies().find(|(controllers, _)| has_cpu(controllers));
    let Some((_, group)) = version_1.or_else(|| hierarchies().find(|(controllers, _)| controllers.is_empty())) else {
        return Vec::new();
    };
    let through = |mount: &str| {
        let (place, kind) = mount.split_once(" - ")?;
        let (mut place, mut kind) = (place.split(' ').skip(3).map(procfs::unescape), kind.split(' '));
        let (root, point) = (place.next()?, PathBuf::from(place.next()?));
        let fits = match kind.next()? {
            "cgroup" => version_1.is_some() && has_cpu(kind.nth(1)?),
            name => version_1.is_none() && name == "cgroup2",
        };
        // A container may have only its own part mounted, and a group outside our namespace starts with `..`.
        let below = Path::new(group).strip_prefix(root).ok()?;
        let is_visible = below.components().all(|part| part != Component::ParentDir);
        (fits && is_visible).then(|| below.ancestors().map(|ancestor| point.join(ancestor)).collect::<Vec<_>>())
    };
    mounts.lines().filter_map(through).flatten().collect()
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
    labelled(&text, "nr_periods ").zip(labelled(&text, "nr_throttled "))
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
            Quota::tightest(&mounts, &[server.to_owned()].into(), own)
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
