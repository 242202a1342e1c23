//! How the heartbeat and the pacer reach a worker on their load thread.

use super::arrivals::Due;
use super::client::Timer;
use super::clock::Clock;
use super::control::Deadline;
use super::streams::StreamEvent;
use super::tally::Tally;
use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

#[derive(Default)]
pub(super) struct WorkerHandle {
    waker: OnceCell<Waker>,
    /// A timer for each call would cost more than all the rest of its bookkeeping,
    /// so the heartbeat looks at these instead.
    deadline: Cell<Option<u64>>,
    /// Set by the pacer for a parked worker: its next operation, or none when the window is over.
    assigned: Cell<Option<Option<Due>>>,
    /// The trial's deadline has cut a wait short.
    pub given_up: Cell<bool>,
    is_thinking: Cell<bool>,
}

impl WorkerHandle {
    /// Called once, by the worker's own task.
    pub async fn register(&self) {
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        self.waker.get_or_init(|| waker);
    }

    pub fn expire_if_late(&self, now: u64) {
        if self.deadline.get().is_some_and(|deadline| now >= deadline) {
            self.deadline.set(None);
            self.wake();
        }
    }

    pub fn give_up(&self) {
        if self.deadline.take().is_some() {
            self.given_up.set(true);
            self.wake();
        }
    }

    pub fn stop_thinking(&self) {
        if self.is_thinking.take() {
            self.wake();
        }
    }

    pub fn assign(&self, due: Option<Due>) {
        self.assigned.set(Some(due));
        self.wake();
    }

    /// Calls `on_waking` whenever the worker is woken with no operation assigned.
    pub async fn wait_for_assignment(&self, mut on_waking: impl FnMut()) -> Option<Due> {
        let mut was_parked = false;
        poll_fn(|_| {
            let assigned = self.assigned.take();
            if std::mem::replace(&mut was_parked, true) && assigned.is_none() {
                on_waking();
            }
            assigned.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    pub fn wake(&self) {
        if let Some(waker) = self.waker.get() {
            waker.wake_by_ref();
        }
    }
}

/// A worker's [`Timer`].
pub(super) struct WorkerTimer<K> {
    pub clock: K,
    pub worker: Rc<WorkerHandle>,
    pub tally: Rc<RefCell<Tally>>,
    pub deadline: Rc<Deadline>,
    /// The operation under way, and how long after its due time it was sent.
    pub current: Cell<(usize, u64)>,
}

impl<K: Clock> Timer for WorkerTimer<K> {
    #[inline]
    fn now(&self) -> u64 {
        self.clock.now()
    }

    #[inline]
    fn is_past_deadline(&self, now: u64) -> bool {
        let has_passed = self.deadline.has_passed(now);
        self.worker.given_up.set(has_passed);
        has_passed
    }

    fn allows_retry_at(&self, time: u64) -> bool {
        !self.deadline.is_halted() && !self.deadline.has_passed(time)
    }

    fn note_retry(&self) {
        self.tally.borrow_mut().record_retry_sent(self.current.get().0, self.now());
    }

    fn note(&self, event: StreamEvent, at: u64) {
        self.tally.borrow_mut().record_stream(self.current.get(), event, at);
    }

    async fn think_until(&self, time: u64) {
        let Some(left) = time.checked_sub(self.now()).filter(|left| *left > 0) else { return };
        // Boxed, so that a timer's state is no part of a worker that never thinks.
        let (mut sleep, is_thinking) =
            (Box::pin(tokio::time::sleep(Duration::from_nanos(left))), &self.worker.is_thinking);
        is_thinking.set(true);
        poll_fn(|context| if is_thinking.get() { sleep.as_mut().poll(context) } else { Poll::Ready(()) }).await;
        is_thinking.set(false);
    }

    fn within<T>(
        &self,
        start: u64,
        limit: Duration,
        mut work: Pin<&mut impl Future<Output = T>>,
    ) -> impl Future<Output = Option<T>> {
        let deadline = &self.worker.deadline;
        deadline.set(Some(start + limit.as_nanos() as u64));
        poll_fn(move |context| match work.as_mut().poll(context) {
            Poll::Pending if deadline.get().is_some() => Poll::Pending,
            Poll::Pending => Poll::Ready(None),
            Poll::Ready(output) => {
                deadline.set(None);
                Poll::Ready(Some(output))
            }
        })
    }
}

/// Lets the tasks that are already runnable go first. tokio's `yield_now` would also poll for I/O.
pub(super) async fn let_others_run() {
    let mut yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
