//! How often a server is blocked on the disk, from samples of its threads that cost the generator next to nothing.

use crate::process::ServerProcesses;
use crate::process::procfs::{self, Thread};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// Samples are spaced this many times their own cost apart, which holds them to 0.2% of a core.
const SPACING: u32 = 500;
/// With more threads than this, samples of them begin only once anyone at all has been seen waiting for I/O.
const FEW_THREADS: usize = 8;
/// Samples between two searches for new threads.
const SAMPLES_A_LISTING: u32 = 32;
/// A share of fewer samples says nothing.
const FEWEST_SAMPLES: u32 = 4;

#[derive(Debug)]
pub(in crate::process) struct DiskWait {
    server: ServerProcesses,
    threads: Vec<Thread>,
    /// Asking the machine at every sample would miss the syncs that end before their thread is found.
    has_seen_io: bool,
    samples: u32,
    blocked: u32,
    cost: Duration,
    next_sample: Instant,
}

impl DiskWait {
    pub fn new(server: ServerProcesses, threads: Vec<Thread>) -> Self {
        Self {
            server,
            threads,
            has_seen_io: false,
            samples: 0,
            blocked: 0,
            cost: Duration::ZERO,
            next_sample: Instant::now(),
        }
    }

    /// Samples if it is time to. `sharers` servers split the time that sampling may take.
    pub fn sample(&mut self, now: Instant, sharers: u32) {
        if now < self.next_sample {
            return;
        }
        let cpu_before = procfs::own_thread_cpu();
        self.samples += 1;
        let may_be_blocked = self.may_be_blocked();
        if self.samples.is_multiple_of(SAMPLES_A_LISTING) && may_be_blocked {
            self.list_threads();
        }
        if may_be_blocked && let Some(position) = self.threads.iter().position(|thread| thread.is_blocked()) {
            // The thread that syncs is likely to be the one next time too.
            self.threads[..=position].rotate_right(1);
            self.blocked += 1;
        }
        self.cost += procfs::own_thread_cpu().saturating_sub(cpu_before);
        // The mean cost, because a gap that depended on what this sample saw would bias the share.
        self.next_sample = now + self.cost / self.samples * SPACING * sharers;
    }

    /// Drops the threads that have ended and appends new ones, keeping the order of the rest.
    fn list_threads(&mut self) {
        let mut alive: HashSet<Thread> = self.server.list().into_iter().flat_map(procfs::threads).collect();
        self.threads.retain(|thread| alive.remove(thread));
        self.threads.extend(alive);
    }

    fn may_be_blocked(&mut self) -> bool {
        let is_anyone_blocked = || procfs::kernel_stats().and_then(|stats| stats.procs_blocked) != Some(0);
        self.has_seen_io = self.has_seen_io || self.threads.len() <= FEW_THREADS || is_anyone_blocked();
        self.has_seen_io
    }

    pub fn share(&self) -> Option<f64> {
        (self.samples >= FEWEST_SAMPLES && !self.threads.is_empty())
            .then(|| f64::from(self.blocked) / f64::from(self.samples))
    }
}
