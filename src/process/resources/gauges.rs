//! What a server holds at one moment: memory, descriptors, threads and disk.

use super::monitor::{own_cpu_seconds, tree_cpu_seconds};
use crate::process::inspection::runtime::{self, Runtime};
use crate::process::procfs::{self, Resident};
use crate::process::{Keeper, available_memory, free_bytes, tree};
use crate::record::{Collector, Holdings, Limits};
use nix::unistd::Pid;
use procfs_core::process::{Limit, LimitValue, Limits as ProcessLimits};
use std::os::unix::fs::MetadataExt as _;
use std::path::PathBuf;
use std::time::Instant;

/// A walk of a large directory is followed by a rest of this many times its length.
const REST_AFTER_A_WALK: u32 = 50;

/// Cores kept busy between two readings of a CPU clock.
pub(crate) struct CpuGauge {
    /// `None` for Kneepoint itself.
    keeper: Option<Pid>,
    last: (Instant, f64),
}

impl CpuGauge {
    fn of(keeper: Option<Pid>) -> Self {
        Self { keeper, last: (Instant::now(), keeper.map_or_else(own_cpu_seconds, tree_cpu_seconds).unwrap_or(0.0)) }
    }

    pub fn of_generator() -> Self {
        Self::of(None)
    }

    pub fn cores(&mut self) -> f64 {
        let (then, before) = std::mem::replace(self, Self::of(self.keeper)).last;
        ((self.last.1 - before) / (self.last.0 - then).as_secs_f64()).max(0.0)
    }
}

pub(crate) struct Gauge {
    keeper: Pid,
    folders: [PathBuf; 2],
    cpu: CpuGauge,
    next_walk: Instant,
    last: Holdings,
}

impl Gauge {
    /// `None` for a server whose processes cannot be observed.
    pub fn of(keeper: &Keeper) -> Option<Self> {
        let (root, folders) = (keeper.server_root()?, keeper.server_folders());
        Some(Self {
            keeper: root,
            folders,
            cpu: CpuGauge::of(Some(root)),
            next_walk: Instant::now(),
            last: Holdings::default(),
        })
    }

    pub fn collector(&self) -> Option<Collector> {
        match Runtime::of_process(runtime::serving(&tree::descendants(self.keeper))?) {
            Runtime::Node => Some(Collector::Node),
            Runtime::Jvm => Some(Collector::Jvm),
            _ => None,
        }
    }

    pub fn limits(&mut self) -> Limits {
        let (now, serving) = (self.read(), runtime::serving(&tree::descendants(self.keeper)));
        let limits = serving.and_then(|pid| procfs::parsed::<ProcessLimits>(pid, "limits"));
        let soft = |limit: Limit| if let LimitValue::Value(value) = limit.soft_limit { Some(value) } else { None };
        Limits {
            memory_bytes: available_memory().map(|free| free + now.memory_bytes),
            descriptors: limits.as_ref().and_then(|limits| soft(limits.max_open_files)),
            threads: limits.as_ref().and_then(|limits| soft(limits.max_processes)),
            disk_bytes: free_bytes(&self.folders[0]).map(|free| free + now.disk_bytes),
        }
    }

    pub fn read(&mut self) -> Holdings {
        let (processes, began) = (tree::descendants(self.keeper), Instant::now());
        if began >= self.next_walk {
            (self.last.disk_bytes, self.last.files) = disk_use(self.folders.to_vec());
            self.next_walk = began + began.elapsed() * REST_AFTER_A_WALK;
        }
        let memory: Vec<Resident> = processes.iter().copied().filter_map(Resident::of).collect();
        let descriptors: Option<Vec<u64>> = processes.iter().copied().map(procfs::descriptors).collect();
        Holdings {
            cores: self.cpu.cores(),
            memory_bytes: memory.iter().copied().map(Resident::private).sum(),
            reserved_bytes: memory.iter().map(|own| own.reserved).sum(),
            descriptors: descriptors.as_ref().map(|each| each.iter().sum()),
            most_descriptors: descriptors.and_then(|each| each.into_iter().max()),
            threads: processes.iter().copied().filter_map(procfs::stat).map(|stat| stat.num_threads as u64).sum(),
            ..self.last
        }
    }
}

/// The memory of all under a keeper, resident or swapped out, without files and shared segments.
pub(crate) struct MemoryGauge(Pid);

impl MemoryGauge {
    /// `None` for a server whose processes cannot be observed.
    pub fn of(keeper: &Keeper) -> Option<Self> {
        keeper.server_root().map(Self)
    }

    pub fn read(&self) -> u64 {
        tree::descendants(self.0).into_iter().filter_map(Resident::of).map(Resident::private).sum()
    }
}

/// The bytes and the number of all that is in some folders, without following links.
fn disk_use(mut folders: Vec<PathBuf>) -> (u64, u64) {
    let (mut bytes, mut files) = (0, 0);
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            (bytes, files) = (bytes + found.blocks() * 512, files + 1);
            folders.extend(found.is_dir().then(|| entry.path()));
        }
    }
    (bytes, files)
}
