//! How often a server is blocked on the disk, from looks at its threads that cost the generator next to nothing.

use super::procfs::{self, Thread};
use super::tree;
use nix::unistd::Pid;
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// Looks are spaced this many times their own cost apart, which holds them to 0.2% of a core.
const SPACING: u32 = 500;
/// With more threads than this, looks at them begin only once anyone at all has been seen waiting for I/O.
const FEW_THREADS: usize = 8;
/// Looks between two searches for new threads.
const LOOKS_A_LISTING: u32 = 32;
/// A share of fewer looks says nothing.
const FEWEST_LOOKS: u32 = 4;

#[derive(Debug)]
pub(super) struct DiskWait {
    keeper: Pid,
    threads: Vec<Thread>,
    /// Asking the machine at every look would miss the syncs that end before their thread is found.
    has_seen_io: bool,
    looks: u32,
    blocked: u32,
    cost: Duration,
    next_look: Instant,
}

impl DiskWait {
    pub fn new(keeper: Pid, threads: Vec<Thread>) -> Self {
        Self {
            keeper,
            threads,
            has_seen_io: false,
            looks: 0,
            blocked: 0,
            cost: Duration::ZERO,
            next_look: Instant::now(),
        }
    }

    /// Looks if it is time to. `sharers` servers split the allowance.
    pub fn look(&mut self, now: Instant, sharers: u32) {
        if now < self.next_look {
            return;
        }
        let cpu_before = procfs::own_thread_cpu();
        self.looks += 1;
        let may_be_blocked = self.may_be_blocked();
        if self.looks.is_multiple_of(LOOKS_A_LISTING) && may_be_blocked {
            self.list_threads();
        }
        if may_be_blocked && let Some(position) = self.threads.iter().position(|thread| thread.is_blocked()) {
            // The thread that syncs is likely to be the one next time too.
            self.threads[..=position].rotate_right(1);
            self.blocked += 1;
        }
        self.cost += procfs::own_thread_cpu().saturating_sub(cpu_before);
        // The mean cost, because a gap that depended on what this look saw would bias the share.
        self.next_look = now + self.cost / self.looks * SPACING * sharers;
    }

    /// Drops the threads that have ended and appends new ones, keeping the order of the rest.
    fn list_threads(&mut self) {
        let mut alive: HashSet<Thread> = tree::descendants(self.keeper).into_iter().flat_map(procfs::threads).collect();
        self.threads.retain(|thread| alive.remove(thread));
        self.threads.extend(alive);
    }

    fn may_be_blocked(&mut self) -> bool {
        self.has_seen_io =
            self.has_seen_io || self.threads.len() <= FEW_THREADS || procfs::threads_waiting_for_io() != Some(0);
        self.has_seen_io
    }

    pub fn share(&self) -> Option<f64> {
        (self.looks >= FEWEST_LOOKS && !self.threads.is_empty())
            .then(|| f64::from(self.blocked) / f64::from(self.looks))
    }
}
