//! One load thread: its workers from the gate to the end of the drain, and its heartbeat.

use super::arrivals::{self, Due, DueTimes};
use super::client::{Attempt, CallError, Client, Timer as _};
use super::clock::{Alarm as _, Clock};
use super::control::{Control, Deadline};
use super::lockstep::{Lockstep, Turn};
use super::meter::Meter;
use super::pacer::Pacer;
use super::slice_barrier::SliceBarrier;
use super::spec::Spec;
use super::tally::Tally;
use super::warmup::Slice;
use super::worker_handle::{WorkerHandle, WorkerTimer, let_others_run};
use crate::record::Cause;
use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;

/// The grain of timeouts, of the runner's control flags, and of stall detection in a closed loop.
const HEARTBEAT: u64 = 10_000_000;
/// More at once would overflow the short listen queues that many servers have.
const CONNECTING_AT_ONCE: usize = 4;

/// How a load thread ended.
pub(super) enum Ending {
    Measured(Box<Tally>),
    /// A worker failed before the gate.
    SetupFailed(CallError),
    Aborted,
}

/// Which of the load threads this is.
#[derive(Clone, Copy)]
pub(super) struct ThreadIndex {
    pub thread: u32,
    pub threads: u32,
}

struct WorkerPool {
    tally: Rc<RefCell<Tally>>,
    cycle: Arc<[usize]>,
    turn: u64,
    /// Set at the gate of an open loop.
    pacer: OnceCell<Pacer>,
    deadline: Rc<Deadline>,
    barrier: SliceBarrier,
    stops_on_error: bool,
    queue_timeout: u64,
    connecting: Semaphore,
    control: Arc<Control>,
    /// The warm-up may yet end early.
    is_warming: Cell<bool>,
    /// Its latencies since the last heartbeat.
    slice: RefCell<Slice>,
    meter: OnceCell<RefCell<Meter>>,
}

/// Runs this thread's workers. `gate` is awaited once all are set up, and gives the time the load starts.
pub(super) async fn run<C: Client, K: Clock>(
    spec: &Spec,
    index: ThreadIndex,
    clock: K,
    control: &Arc<Control>,
    client: impl Fn(u32) -> C,
    gate: impl Future<Output = Option<u64>>,
) -> io::Result<Ending> {
    let numbers = || (index.thread..spec.workers).step_by(index.threads as usize);
    let weights: Vec<u32> = spec.operations.iter().map(|operation| operation.weight).collect();
    let pool = Rc::new(WorkerPool {
        tally: RefCell::new(Tally::new(spec, numbers())).into(),
        cycle: arrivals::cycle(&weights).into(),
        turn: spec.turn.as_nanos() as u64,
        pacer: OnceCell::new(),
        deadline: Deadline::new(spec, control.clone()).into(),
        barrier: SliceBarrier::new(numbers().count(), spec.slices().is_some()),
        stops_on_error: spec.stops_on_error && spec.rate.is_none(),
        queue_timeout: spec.queue_timeout.map_or(u64::MAX, |length| length.as_nanos() as u64),
        connecting: Semaphore::new(CONNECTING_AT_ONCE),
        control: control.clone(),
        is_warming: Cell::new(spec.warms_until_steady),
        slice: RefCell::default(),
        meter: OnceCell::new(),
    });
    let workers: Vec<Rc<WorkerHandle>> = numbers().map(|_| Rc::default()).collect();
    let (set_up_sender, mut set_up) = mpsc::unbounded_channel();
    let (opener, opened) = watch::channel(());
    let mut tasks = JoinSet::new();
    for (position, number) in numbers().enumerate() {
        let timer = WorkerTimer {
            clock,
            worker: workers[position].clone(),
            tally: pool.tally.clone(),
            deadline: pool.deadline.clone(),
            current: Cell::default(),
        };
        let cycle_position = arrivals::starting_position(number, spec.workers, pool.cycle.len());
        let arrival = spec.arrival.mul_f64(f64::from(number) / f64::from(spec.workers)).as_nanos() as u64;
        let (pool, mut client, set_up, mut opened) =
            (pool.clone(), client(number), set_up_sender.clone(), opened.clone());
        tasks.spawn_local(async move {
            timer.worker.register().await;
            let turn = pool.connecting.acquire().await;
            // An open loop starts with one session, which shows that a login works, and opens others as it needs them.
            // Boxed, so that a handshake's state does not make every worker's task larger for good.
            let outcome =
                if position > 0 && client.lacks_session() { Ok(()) } else { Box::pin(client.set_up(&timer)).await };
            drop(turn);
            if set_up.send(outcome).is_ok() && opened.changed().await.is_ok() {
                if arrival > 0 {
                    Box::pin(pool.think_until(timer.now() + arrival, &mut client, &timer)).await;
                }
                pool.work(position, cycle_position, &mut client, &timer).await;
            }
        });
    }
    let (heartbeat_alarm, mut pacer_alarm) = (clock.alarm()?, clock.alarm()?);
    let load = async {
        for _ in &workers {
            tokio::select! {
                Some(outcome) = set_up.recv() => if let Err(error) = outcome { return Ok(Some(Ending::SetupFailed(error))) },
                Some(Err(panic)) = tasks.join_next() => return Err(io::Error::other(panic)),
            }
        }
        let Some(gate) = gate.await else { return Ok(Some(Ending::Aborted)) };
        pool.open(spec, index, gate);
        opener.send_replace(());
        let (paced, slices) = (pool.clone(), spec.slices().cloned());
        tasks.spawn_local(async move {
            match slices {
                Some(lockstep) => paced.take_turns(&lockstep, clock, &mut pacer_alarm).await,
                None => paced.pace(clock, &mut pacer_alarm).await,
            }
        });
        while let Some(finished) = tasks.join_next().await {
            finished.map_err(io::Error::other)?;
        }
        Ok(None)
    };
    let cut_short = tokio::select! {
        ending = load => ending?,
        () = pool.heartbeat(clock, heartbeat_alarm, &workers) => Some(Ending::Aborted),
    };
    Ok(cut_short.unwrap_or_else(|| pool.close(clock.now(), spec.step.is_some())))
}

#[cold]
fn given_up() -> Box<CallError> {
    let details = "it had waited for a free connection for longer than its timeout".into();
    Box::new(CallError { cause: Cause::GivenUp, details, may_have_acted: false, breaks: None })
}

impl WorkerPool {
    #[inline]
    fn end(&self) -> u64 {
        self.deadline.sending_ends.get()
    }

    fn open(&self, spec: &Spec, index: ThreadIndex, gate: u64) {
        let window = spec.window_after(gate);
        self.deadline.sending_ends.set(if spec.slices().is_some() { 0 } else { window.end });
        self.tally.borrow_mut().window = window;
        if spec.by_second {
            self.meter.get_or_init(RefCell::default).borrow_mut().start = gate;
        }
        if let Some(rate) = spec.rate {
            let times = DueTimes::new(rate, spec.arrivals, spec.seed, index.thread, index.threads).with_burst(spec);
            let cycle_position = arrivals::starting_position(index.thread, index.threads, self.cycle.len());
            self.pacer.get_or_init(|| Pacer::new(gate, times, self.cycle.clone(), cycle_position));
        }
    }

    async fn pace<K: Clock>(&self, clock: K, alarm: &mut K::Alarm) {
        if let Some(pacer) = self.pacer.get() {
            pacer.run(clock, alarm, &self.deadline.sending_ends).await;
        }
    }

    /// Lets the workers send in this side's slices, and moves the window and the due times by each pause between them.
    async fn take_turns<K: Clock>(&self, lockstep: &Lockstep, clock: K, alarm: &mut K::Alarm) {
        let mut last = Turn::default();
        self.barrier.until_quiet().await;
        while let Some(turn) = lockstep.next_turn(last.number).await {
            if !self.barrier.is_over() {
                let (by, window) = (turn.paused.saturating_sub(last.paused), &mut self.tally.borrow_mut().window);
                *window = window.start + by..window.end + by;
                if let Some(pacer) = self.pacer.get() {
                    pacer.postpone(by);
                }
                if let Some(meter) = self.meter.get() {
                    meter.borrow_mut().start += by;
                }
                self.deadline.sending_ends.set(turn.end);
                self.barrier.has_turn.set(true);
                self.barrier.resume();
            }
            let_others_run().await;
            self.pace(clock, alarm).await;
            self.barrier.until_quiet().await;
            self.barrier.has_turn.set(false);
            lockstep.drained(turn, clock.now());
            last = turn;
        }
        self.barrier.finish();
    }

    /// The one worker loop. The two kinds of load differ only in where the due time comes from.
    async fn work<K: Clock>(
        &self,
        worker: usize,
        mut cycle_position: usize,
        client: &mut impl Client,
        timer: &WorkerTimer<K>,
    ) {
        let (mut is_used, mut operation, mut turn_ends) = (false, 0, 0);
        loop {
            let now = timer.now();
            let (due, sent, obstacle) = if let Some(pacer) = self.pacer.get() {
                let Some((due, no_session)) = self.next_due(pacer, client, &mut is_used, now, timer).await else {
                    if self.barrier.until_resumed().await { continue } else { break }
                };
                let sent = timer.now();
                (due, sent, no_session.or_else(|| (sent.saturating_sub(due.time) > self.queue_timeout).then(given_up)))
            } else if now < self.end() {
                if now >= turn_ends {
                    (operation, turn_ends) = (self.cycle[cycle_position], now + self.turn);
                    cycle_position = if cycle_position + 1 == self.cycle.len() { 0 } else { cycle_position + 1 };
                }
                (Due { operation, time: now, waited: 0 }, now, None)
            } else if self.barrier.until_resumed().await {
                continue;
            } else {
                break;
            };
            is_used = true;
            timer.current.set((due.operation, sent.saturating_sub(due.time)));
            let mut attempt = match obstacle {
                None => client.perform(due.operation, sent, timer).await,
                Some(no_session) if sent.saturating_sub(due.time) <= self.queue_timeout => {
                    Box::pin(client.perform_after(no_session, due.operation, sent, timer)).await
                }
                error => Attempt { end: sent, error, ..Attempt::default() },
            };
            // The operation counts as one that began that much later.
            let (due, sent) = (Due { time: due.time + attempt.unmeasured, ..due }, sent + attempt.unmeasured);
            if self.is_warming.get() {
                self.warm(attempt.error.is_none().then_some(attempt.end - due.time));
            }
            if let Some(error) = attempt.error.as_mut().filter(|error| error.cause == Cause::Timeout)
                && timer.worker.given_up.take()
            {
                if self.control.cut_short.load(Ordering::Relaxed) || self.control.abort.load(Ordering::Relaxed) {
                    break;
                }
                (error.cause, error.details) =
                    (Cause::Deadline, "it was still under way at the trial's deadline".into());
                self.tally.borrow_mut().given_up += 1;
            }
            self.tally.borrow_mut().record(worker, due, sent, &attempt, self.stops_on_error);
            if let Some(mut meter) = self.meter.get().map(RefCell::borrow_mut) {
                meter.advance(attempt.end, self.tally.borrow().window.start, &self.control.seconds);
                meter.record(attempt.end - due.time, attempt.error.is_some());
            }
            if attempt.error.is_some() {
                if self.stops_on_error {
                    break;
                }
                // A call can fail without ever waiting, and would then starve the thread.
                tokio::task::yield_now().await;
            }
            if attempt.think > 0 && self.pacer.get().is_none() {
                let until = attempt.end + attempt.think;
                Box::pin(self.think_until(until, client, timer)).await;
            }
        }
        self.barrier.worker_ended();
        let mut tally = self.tally.borrow_mut();
        tally.connections += u32::from(is_used);
        tally.reconnects += u64::from(client.reconnects());
    }

    /// A pause between operations, which need not outlast the load.
    async fn think_until<K: Clock>(&self, time: u64, client: &mut impl Client, timer: &WorkerTimer<K>) {
        // The end of a warm-up of open length moves the window's end.
        timer.pause(|| time.min(self.end()), || client.answer_pings() || self.is_warming.get()).await;
    }

    /// An open loop's next operation for a worker that is free `now`, and the reason if it could get no session for it.
    async fn next_due<K: Clock>(
        &self,
        pacer: &Pacer,
        client: &mut impl Client,
        is_used: &mut bool,
        mut now: u64,
        timer: &WorkerTimer<K>,
    ) -> Option<(Due, Option<Box<CallError>>)> {
        loop {
            if pacer.has_put_back() && !client.lacks_session() {
                return Some((pacer.take_put_back(now)?, None));
            }
            if now >= self.end() {
                return None;
            }
            let due = pacer.next_for(&timer.worker, client, *is_used, now).await?;
            if !client.lacks_session() {
                return Some((due, None));
            }
            pacer.put_back(due, timer.now());
            let _turn = self.connecting.acquire().await;
            if pacer.has_put_back() && timer.now() < self.end() {
                let failure = Box::pin(client.set_up(timer)).await.err();
                *is_used |= failure.is_none();
                if let Some(due) = pacer.take_put_back(timer.now()) {
                    return Some((due, failure.map(Box::new)));
                }
            }
            now = timer.now();
        }
    }

    /// In a warm-up of open length: notes a success's latency, and moves the window once the runner has placed it.
    #[cold]
    fn warm(&self, latency: Option<u64>) {
        if let Some(start) = self.control.warmup.end() {
            let mut tally = self.tally.borrow_mut();
            tally.window = start..start + (tally.window.end - tally.window.start);
            self.is_warming.set(false);
            self.end_by(tally.window.end);
        } else if let Some(latency) = latency {
            self.slice.borrow_mut().add(latency);
        }
    }

    fn end_by(&self, time: u64) {
        if time < self.end() {
            self.deadline.sending_ends.set(time);
            if let Some(pacer) = self.pacer.get() {
                pacer.wake();
            }
        }
    }

    /// Enforces timeouts and the deadline, and passes on the runner's control flags. Returns only to abort.
    async fn heartbeat<K: Clock>(&self, clock: K, mut alarm: K::Alarm, workers: &[Rc<WorkerHandle>]) {
        for round in (0..).take_while(|_| !self.control.abort.load(Ordering::Relaxed)) {
            let expected = clock.now() + HEARTBEAT;
            alarm.until(expected).await;
            let now = clock.now();
            if self.is_warming.get() {
                self.control.warmup.add(self.slice.take());
                self.warm(None);
            }
            let mut tally = self.tally.borrow_mut();
            let stall_in_window = now.min(tally.window.end).saturating_sub(expected.max(tally.window.start));
            if self.barrier.has_turn.get() {
                tally.longest_stall = tally.longest_stall.max(stall_in_window);
                if let Some(meter) = self.meter.get() {
                    meter.borrow_mut().advance(now, tally.window.start, &self.control.seconds);
                }
                // A server that takes one connection at a time answers the others only once the idle ones have closed.
                if now >= tally.window.end && !self.barrier.is_over() {
                    self.deadline.sending_ends.set(tally.window.end);
                    self.barrier.finish();
                }
            }
            // After a stall of our own, replies may be waiting unread: they get one beat to be seen.
            for worker in workers {
                worker.expire_if_late(expected);
            }
            if self.deadline.has_passed(expected) {
                for worker in workers {
                    worker.give_up();
                }
            }
            if let Some(pacer) = self.pacer.get() {
                pacer.wake_some_idle(round);
            }
            if self.control.halt.load(Ordering::Relaxed) {
                self.end_by(now);
                for worker in workers {
                    worker.stop_thinking();
                }
                self.barrier.finish();
            }
        }
    }

    fn close(&self, now: u64, may_end_early: bool) -> Ending {
        let mut tally = self.tally.take();
        if may_end_early {
            tally.window.end = self.end().clamp(tally.window.start + 1, tally.window.end);
        }
        if let Some(meter) = self.meter.get() {
            let end = tally.last_end.max(tally.window.end.min(now));
            meter.borrow_mut().close(end, tally.window.start, &self.control.seconds);
        }
        while let Some(due) = self.pacer.get().and_then(|pacer| pacer.take_unsent(tally.window.end)) {
            // At millions a second the backlog takes a while to count.
            if self.control.abort.load(Ordering::Relaxed) {
                return Ending::Aborted;
            }
            tally.record_unsent(due, self.end());
        }
        Ending::Measured(Box::new(tally))
    }
}
