//! A server's peak memory, with each page counted once however many of its processes share it.

use crate::process::ServerProcesses;
use crate::process::procfs::{self, Resident};
use nix::unistd::Pid;
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Samples are spaced this many times their own cost apart, which holds them to 0.2% of a core.
const SPACING: u32 = 500;
/// A count walks the server's page tables, and can hold up its page faults. Each GiB to walk buys it this much rest.
const REST_PER_GIB: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(in crate::process) struct Memory {
    server: ServerProcesses,
    /// Each process's peak at the start, for a server whose life before that is no part of the trial.
    earlier_peaks: HashMap<Pid, u64>,
    peak: u64,
    /// The processes' anonymous memory, summed, at the last count or at the start.
    anonymous: u64,
    counted_at: Instant,
    next_sample: Instant,
}

pub(in crate::process) struct Peak {
    pub bytes: u64,
    pub shared_pages_count_once: bool,
}

impl Memory {
    pub fn new(server: ServerProcesses) -> Self {
        let (now, mut earlier_peaks) = (Instant::now(), HashMap::new());
        if !server.is_spawned() {
            earlier_peaks.extend(server.list().into_iter().filter_map(|pid| Some((pid, Resident::of(pid)?.peak))));
        }
        let mut memory = Self { server, earlier_peaks, peak: 0, anonymous: 0, counted_at: now, next_sample: now };
        memory.anonymous = memory.read_totals(now, 1).iter().map(|(_, resident)| resident.anonymous).sum();
        memory
    }

    /// Counts pages inside the window only when several processes have grown by a tenth, which may not last.
    pub fn sample(&mut self, now: Instant, sharers: u32) {
        if now < self.next_sample {
            return;
        }
        let processes = self.read_totals(now, sharers);
        let anonymous = processes.iter().map(|(_, resident)| resident.anonymous).sum();
        let to_walk: u64 = processes.iter().map(|(_, resident)| resident.total).sum();
        let is_rested = now - self.counted_at >= REST_PER_GIB.mul_f64(to_walk as f64 / f64::from(1 << 30));
        if processes.len() > 1 && anonymous > self.anonymous + self.anonymous / 10 && is_rested {
            self.peak = self.peak.max(count_pages(&processes).unwrap_or(0));
            (self.anonymous, self.counted_at) = (anonymous, now);
        }
    }

    pub fn finish(mut self) -> Option<Peak> {
        let processes = self.read_totals(Instant::now(), 1);
        let counted = match processes.len() {
            0 => return None,
            1 => Some(0),
            _ => count_pages(&processes),
        };
        let bytes = counted.unwrap_or_else(|| processes.iter().map(|(_, resident)| resident.peak).sum());
        Some(Peak { bytes: bytes.max(self.peak), shared_pages_count_once: counted.is_some() })
    }

    /// Reads the totals that the kernel keeps anyway. The server's peak is at least that of any one process.
    fn read_totals(&mut self, now: Instant, sharers: u32) -> Vec<(Pid, Resident)> {
        let cpu_before = procfs::own_thread_cpu();
        let mut processes: Vec<_> =
            self.server.list().into_iter().filter_map(|pid| Some((pid, Resident::of(pid)?))).collect();
        for (pid, resident) in &mut processes {
            if self.earlier_peaks.get(pid).is_some_and(|earlier| resident.peak <= *earlier) {
                resident.peak = resident.total;
            }
        }
        self.peak = processes.iter().map(|(_, resident)| resident.peak).fold(self.peak, u64::max);
        self.next_sample = now + procfs::own_thread_cpu().saturating_sub(cpu_before) * SPACING * sharers;
        processes
    }
}

/// `None` if we may not look into one of the processes.
fn count_pages(processes: &[(Pid, Resident)]) -> Option<u64> {
    let owners = processes.iter().map(|(pid, _)| *pid).filter(|pid| !procfs::borrows_parents_memory(*pid));
    let shares: Vec<_> = owners.map(|pid| (pid, procfs::proportional_bytes(pid))).collect();
    let (mut without_files, mut files) = (0, 0);
    // The share of one that has ended meanwhile went to those read after it.
    for (_, share) in shares.into_iter().filter(|(pid, _)| Resident::of(*pid).is_some()) {
        let (all, of_files) = share?;
        without_files += all.saturating_sub(of_files);
        files += of_files;
    }
    // Strangers that use the same libraries shrink our share of them, but not what one process has mapped.
    Some(without_files + processes.iter().map(|(_, resident)| resident.files).fold(files, u64::max))
}
