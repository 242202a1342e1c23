//! The open loop: hands each operation to a free worker when it is due, and skips none.

use super::arrivals::{Due, DueTimes};
use super::client::Client;
use super::clock::{Alarm as _, Clock};
use super::worker_handle::{WorkerHandle, let_others_run};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use tokio::sync::Notify;

/// How often the pacer wakes while every worker is busy, only to notice its own stalls.
const BACKLOG_BEAT: u64 = 1_000_000;
const SHORTEST_STALL: u64 = 200_000;
const MOST_STALLS: usize = 4096;
const WOKEN_AT_ONCE: usize = 16;

pub(super) struct Pacer {
    queue: RefCell<Backlog>,
    idle: RefCell<IdleWorkers>,
    /// Operations whose workers had no session, with the time they were put back. Each goes to the first worker
    /// that is ready, so a slow login delays nothing that an open connection could carry.
    put_back: RefCell<VecDeque<(Due, u64)>>,
    backlogged: Cell<bool>,
    woken: Notify,
}

/// Parked workers. As in a client's pool, the most recently used goes first, and an open connection before a new one.
#[derive(Default)]
struct IdleWorkers {
    connected: Vec<Rc<WorkerHandle>>,
    unconnected: Vec<Rc<WorkerHandle>>,
    /// In the order of their numbers.
    unused: VecDeque<Rc<WorkerHandle>>,
}

impl IdleWorkers {
    fn pop(&mut self) -> Option<Rc<WorkerHandle>> {
        self.connected.pop().or_else(|| self.unconnected.pop()).or_else(|| self.unused.pop_front())
    }

    fn is_empty(&self) -> bool {
        self.connected.is_empty() && self.unconnected.is_empty() && self.unused.is_empty()
    }
}

/// The operations not yet sent. It is a position in a fixed sequence, so a backlog takes no memory.
struct Backlog {
    gate: u64,
    times: DueTimes,
    cycle: Arc<[usize]>,
    cycle_position: usize,
    next_time: u64,
    /// When the pacer should next be running.
    expected: u64,
    /// Stretches in which this thread should have been running and was not.
    stalls: VecDeque<Range<u64>>,
}

impl Backlog {
    fn notice_stall(&mut self, now: u64) {
        if now > self.expected.saturating_add(SHORTEST_STALL) && self.stalls.len() < MOST_STALLS {
            self.stalls.push_back(self.expected..now);
            self.expected = now;
        }
    }

    /// Takes the next operation for a worker that has been free since `free_since`.
    fn take(&mut self, free_since: u64) -> Due {
        let time = self.next_time;
        while self.stalls.pop_front_if(|stall| stall.end <= time).is_some() {}
        // What fell due in a stall could not have been sent before its end, whatever the server did.
        let noticed = self.stalls.front().filter(|stall| stall.contains(&time)).map_or(time, |stall| stall.end);
        let due = Due { operation: self.cycle[self.cycle_position], time, waited: free_since.saturating_sub(noticed) };
        self.cycle_position = (self.cycle_position + 1) % self.cycle.len();
        self.next_time = self.gate.saturating_add(self.times.advance());
        due
    }
}

impl Pacer {
    pub fn new(gate: u64, mut times: DueTimes, cycle: Arc<[usize]>, cycle_position: usize) -> Self {
        let next_time = gate.saturating_add(times.advance());
        let queue =
            Backlog { gate, times, cycle, cycle_position, next_time, expected: next_time, stalls: VecDeque::new() };
        Self {
            queue: RefCell::new(queue),
            idle: RefCell::default(),
            put_back: RefCell::default(),
            backlogged: Cell::new(false),
            woken: Notify::new(),
        }
    }

    /// The next operation for a worker that is free `now`, or `None` once the window is over.
    pub async fn next_for(
        &self,
        worker: &Rc<WorkerHandle>,
        client: &mut impl Client,
        is_used: bool,
        now: u64,
    ) -> Option<Due> {
        let is_connected = client.is_connected();
        {
            let (mut queue, mut idle) = (self.queue.borrow_mut(), self.idle.borrow_mut());
            // At the gate every worker parks first, so that one with a session is chosen before any without.
            if queue.next_time <= now && (is_connected || (is_used && idle.connected.is_empty())) {
                queue.notice_stall(now);
                // With another worker idle it waited for the pacer, not for a connection.
                return Some(queue.take(if idle.is_empty() { now } else { 0 }));
            }
            match (is_connected, is_used) {
                (true, _) => idle.connected.push(worker.clone()),
                (false, true) => idle.unconnected.push(worker.clone()),
                (false, false) => idle.unused.push_back(worker.clone()),
            }
        }
        if self.backlogged.take() {
            self.wake();
        }
        worker.wait_for_assignment(|| _ = client.is_connected()).await
    }

    pub fn put_back(&self, due: Due, now: u64) {
        self.put_back.borrow_mut().push_back((due, now));
    }

    pub fn has_put_back(&self) -> bool {
        !self.put_back.borrow().is_empty()
    }

    pub fn take_put_back(&self, now: u64) -> Option<Due> {
        let (due, since) = self.put_back.borrow_mut().pop_front()?;
        Some(Due { waited: due.waited + now.saturating_sub(since), ..due })
    }

    /// Has a few idle workers look at their connections, so that one which the server has closed does not linger.
    pub fn wake_some_idle(&self, round: usize) {
        let idle = self.idle.borrow();
        let rounds = idle.connected.len().div_ceil(WOKEN_AT_ONCE).max(1);
        for worker in idle.connected.iter().skip(round % rounds).step_by(rounds) {
            worker.wake();
        }
    }

    /// Paces until `end`, which an early halt may move.
    pub async fn run<K: Clock>(&self, clock: K, alarm: &mut K::Alarm, end: &Cell<u64>) {
        loop {
            // Rearming the timer takes microseconds, so the workers just woken send first.
            if self.assign_due(clock.now(), end.get()) {
                let_others_run().await;
            }
            let now = clock.now();
            let next_time = self.queue.borrow().next_time;
            if next_time <= now && next_time < end.get() && !self.idle.borrow().is_empty() {
                continue;
            }
            if now >= end.get() {
                while let Some(worker) = self.idle.borrow_mut().pop() {
                    worker.assign(None);
                }
                return;
            }
            self.backlogged.set(next_time <= now);
            let wake_at = if next_time <= now { now + BACKLOG_BEAT } else { next_time }.min(end.get());
            self.queue.borrow_mut().expected = wake_at;
            tokio::select! {
                biased;
                () = alarm.until(wake_at) => {}
                () = self.woken.notified() => {}
            }
        }
    }

    /// Makes everything that is not yet sent fall due later.
    pub fn postpone(&self, by: u64) {
        let mut queue = self.queue.borrow_mut();
        queue.gate += by;
        queue.next_time = queue.next_time.saturating_add(by);
        queue.expected = queue.expected.saturating_add(by);
        for stall in &mut queue.stalls {
            *stall = stall.start + by..stall.end + by;
        }
        for (due, since) in self.put_back.borrow_mut().iter_mut() {
            (due.time, *since) = (due.time + by, *since + by);
        }
    }

    /// Makes [`run`](Self::run) look at its queue and its end again.
    pub fn wake(&self) {
        self.woken.notify_one();
    }

    fn assign_due(&self, now: u64, end: u64) -> bool {
        let (mut queue, mut idle) = (self.queue.borrow_mut(), self.idle.borrow_mut());
        queue.notice_stall(now);
        let mut has_assigned = false;
        while queue.next_time <= now
            && queue.next_time < end
            && let Some(worker) = idle.pop()
        {
            worker.assign(Some(queue.take(0)));
            has_assigned = true;
        }
        has_assigned
    }

    /// Takes the next operation that was due before `time` and never sent.
    pub fn take_unsent(&self, time: u64) -> Option<Due> {
        let mut queue = self.queue.borrow_mut();
        self.take_put_back(time).or_else(|| (queue.next_time < time).then(|| queue.take(time)))
    }
}
