//! Where one load thread's workers wait between its slices.

use std::cell::Cell;
use tokio::sync::Notify;

#[derive(Default)]
pub(super) struct SliceBarrier {
    workers: Cell<usize>,
    waiting: Cell<usize>,
    /// No slice will follow.
    is_over: Cell<bool>,
    /// A slice is under way, or the load is not cut into any.
    pub has_turn: Cell<bool>,
    quiet: Notify,
    resumed: Notify,
}

impl SliceBarrier {
    pub fn new(workers: usize, in_slices: bool) -> Self {
        let whole = Cell::new(!in_slices);
        Self { workers: workers.into(), is_over: whole.clone(), has_turn: whole, ..Self::default() }
    }

    /// For a worker at the end of a slice. False if there is no other.
    pub async fn until_resumed(&self) -> bool {
        if !self.is_over.get() {
            self.waiting.update(|waiting| waiting + 1);
            self.quiet.notify_one();
            self.resumed.notified().await;
        }
        !self.is_over.get()
    }

    pub fn worker_ended(&self) {
        self.workers.update(|workers| workers - 1);
        self.quiet.notify_one();
    }

    /// Waits until no operation is under way.
    pub async fn until_quiet(&self) {
        while self.waiting.get() < self.workers.get() {
            self.quiet.notified().await;
        }
    }

    pub fn resume(&self) {
        self.waiting.set(0);
        self.resumed.notify_waiters();
    }

    pub fn finish(&self) {
        self.is_over.set(true);
        self.resume();
    }

    pub fn is_over(&self) -> bool {
        self.is_over.get()
    }
}
