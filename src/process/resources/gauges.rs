//! What a server holds at one moment: memory, descriptors, threads and disk.

use super::monitor::{own_cpu_seconds, tree_cpu_seconds};
use crate::process::inspection::runtime::{self, Runtime};
use crate::process::procfs::{self, Resident};
use crate::process::{ServerProcesses, allowed_cores, available_memory, free_bytes};
use crate::record::{Collector, Limits, StepUsage};
use procfs_core::process::{Limit, LimitValue, Limits as ProcessLimits};
use std::os::unix::fs::MetadataExt as _;
use std::path::PathBuf;
use std::time::Instant;

/// A walk of a large directory is followed by a rest of this many times its length.
const REST_AFTER_A_WALK: u32 = 50;

/// Cores kept busy between two readings of a CPU clock.
pub(crate) struct CpuGauge {
    /// `None` for Kneepoint itself.
    server: Option<ServerProcesses>,
    last: (Instant, f64),
}

impl CpuGauge {
    fn of(server: Option<ServerProcesses>) -> Self {
        let last = (Instant::now(), server.as_ref().map_or_else(own_cpu_seconds, tree_cpu_seconds).unwrap_or(0.0));
        Self { server, last }
    }

    pub fn of_generator() -> Self {
        Self::of(None)
    }

    pub fn cores(&mut self) -> f64 {
        let (then, before) = std::mem::replace(self, Self::of(self.server.clone())).last;
        ((self.last.1 - before) / (self.last.0 - then).as_secs_f64()).max(0.0)
    }
}

/// The cores that Kneepoint may use, and how many of them anything kept busy between two readings.
pub(crate) struct HostGauge {
    cores: Vec<usize>,
    last: (Instant, Option<[u64; 3]>),
}

impl HostGauge {
    pub fn new() -> Self {
        let cores = allowed_cores();
        Self { last: (Instant::now(), procfs::core_ticks(&cores)), cores }
    }

    /// The share of those cores that was busy or stolen, beyond `own_cores`.
    pub fn other_work(&mut self, own_cores: f64) -> f64 {
        let (then, before) = std::mem::replace(&mut self.last, (Instant::now(), procfs::core_ticks(&self.cores)));
        let (Some([idle, io_wait, _]), Some(after)) = (before, self.last.1) else { return 0.0 };
        let unused = procfs::seconds((after[0] + after[1]).saturating_sub(idle + io_wait));
        let taken = unused / (self.last.0 - then).as_secs_f64() + own_cores;
        (1.0 - taken / self.cores.len() as f64).max(0.0)
    }
}

pub(crate) struct Gauge {
    server: ServerProcesses,
    cpu: CpuGauge,
    next_walk: Instant,
    last: StepUsage,
}

impl Gauge {
    pub fn of(server: &ServerProcesses) -> Self {
        let cpu = CpuGauge::of(Some(server.clone()));
        Self { server: server.clone(), cpu, next_walk: Instant::now(), last: StepUsage::default() }
    }

    pub fn collector(&self) -> Option<Collector> {
        match Runtime::of_process(runtime::serving(&self.server.list())?) {
            Runtime::Node => Some(Collector::Node),
            Runtime::Jvm => Some(Collector::Jvm),
            _ => None,
        }
    }

    pub fn limits(&mut self) -> Limits {
        let (now, serving) = (self.read(), runtime::serving(&self.server.list()));
        let limits = serving.and_then(|pid| procfs::parsed::<ProcessLimits>(pid, "limits"));
        let soft = |limit: Limit| if let LimitValue::Value(value) = limit.soft_limit { Some(value) } else { None };
        Limits {
            memory_bytes: available_memory().map(|free| free + now.memory_bytes),
            descriptors: limits.as_ref().and_then(|limits| soft(limits.max_open_files)),
            threads: limits.as_ref().and_then(|limits| soft(limits.max_processes)),
            disk_bytes: self.server.folders().and_then(|folders| Some(free_bytes(&folders[0])? + now.disk_bytes?)),
        }
    }

    pub fn read(&mut self) -> StepUsage {
        let (processes, began) = (self.server.list(), Instant::now());
        if began >= self.next_walk
            && let Some(folders) = self.server.folders()
        {
            let (bytes, files) = disk_use(folders.to_vec());
            (self.last.disk_bytes, self.last.files) = (Some(bytes), files);
            self.next_walk = began + began.elapsed() * REST_AFTER_A_WALK;
        }
        let memory: Vec<Resident> = processes.iter().copied().filter_map(Resident::of).collect();
        let descriptors: Option<Vec<u64>> = processes.iter().copied().map(procfs::descriptors).collect();
        StepUsage {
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

/// A server's memory, resident or swapped out, without files and shared segments.
pub(crate) struct MemoryGauge(ServerProcesses);

impl MemoryGauge {
    pub fn of(server: &ServerProcesses) -> Self {
        Self(server.clone())
    }

    pub fn read(&self) -> u64 {
        self.0.list().into_iter().filter_map(Resident::of).map(Resident::private).sum()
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
