//! The runner's side of a load: starts the load threads, opens the gate and watches the window.

use super::client::{CallError, Client};
use super::clock::{Clock, SystemClock};
use super::control::Control;
use super::lockstep::PairTiming;
use super::spec::Spec;
use super::tally::{self, Measured};
use super::warmup::WarmupDetector;
use super::worker_pool::{self, Ending, ThreadIndex};
use crate::error::Context as _;
use crate::record::{AutoWarmup, Second};
use crate::{Cancel, Error, Result};
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use tokio::sync::watch;

/// Follows a load from the runner's thread, where it may block.
pub(crate) trait Observer {
    fn window_opens(&mut self, load_threads: &[i32]);

    fn window_closes(&mut self);

    /// Called only if the load was asked to count [`by_second`](Spec::by_second).
    fn second(&mut self, second: Second);

    /// Called every few milliseconds with the load's own time since the gate, and whether it is sending.
    /// False halts the load and lets it drain; an error abandons it.
    fn keep_going(&mut self, elapsed: Duration, has_turn: bool) -> Result<bool>;
}

/// What a load thread tells the runner.
enum ThreadEvent {
    AtGate { thread_id: i32 },
    Ended(Result<Ending>),
}

/// Runs a load to the end of its drain. The inner error is that of a worker which could not connect or log in.
/// `enter` runs first on each load thread, and gives the id by which the observer knows it.
pub(crate) fn run<C: Client>(
    spec: &Spec,
    client: impl Fn(u32) -> C + Sync,
    enter: impl Fn() -> Result<i32> + Sync,
    observer: &mut impl Observer,
    cancel: &Cancel,
) -> Result<Result<Measured, CallError>> {
    let (control, clock, threads) = (Arc::new(Control::default()), SystemClock::new(), spec.threads());
    std::thread::scope(|scope| {
        let (sender, messages) = mpsc::channel();
        let (gate, gate_time) = watch::channel(None);
        let (control, client, enter) = (&control, &client, &enter);
        let spawn = |thread| {
            let (sender, mut gate_time) = (sender.clone(), gate_time.clone());
            let body = move || {
                let started = enter().and_then(|thread_id| {
                    let runtime =
                        tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default());
                    Ok((thread_id, runtime.or_fail("cannot start a load thread's runtime")?))
                });
                let (thread_id, runtime) = match started {
                    Ok(started) => started,
                    Err(error) => return drop(sender.send(ThreadEvent::Ended(Err(error)))),
                };
                let gate = async {
                    sender.send(ThreadEvent::AtGate { thread_id }).ok()?;
                    *gate_time.wait_for(Option::is_some).await.ok()?
                };
                let index = ThreadIndex { thread, threads };
                let ending = runtime.block_on(worker_pool::run(spec, index, clock, control, client, gate));
                drop(sender.send(ThreadEvent::Ended(ending.or_fail("a load thread failed"))));
                // The thread's CPU time can be read only while it lives.
                runtime.block_on(async { while gate_time.changed().await.is_ok() {} });
                // A driver's blocking work gets a moment to leave the trial's directory.
                runtime.shutdown_timeout(Duration::from_secs(1));
            };
            let thread = std::thread::Builder::new().name(format!("load-{thread}")).spawn_scoped(scope, body);
            thread.or_fail("cannot start a load thread")
        };
        let spawned: Result<Vec<_>> = (0..threads).map(spawn).collect();
        drop(sender);
        let outcome =
            spawned.map(drop).and_then(|()| coordinate(spec, clock, control, &messages, &gate, observer, cancel));
        control.abort.store(true, Ordering::Relaxed);
        if let Some(lockstep) = &spec.lockstep
            && !matches!(outcome, Ok(Ok(_)))
        {
            lockstep.leave(clock.now());
        }
        outcome
    })
}

/// Time for the load threads to wake and park their workers before the first operation is due.
fn gate_delay(spec: &Spec) -> u64 {
    spec.rate.map_or(0, |_| 500_000 + 2_000 * u64::from(spec.workers))
}

/// The later of two loads' times, once both have come as far. `None` for a load that is alone.
fn meet(spec: &Spec, time: u64, cancel: &Cancel) -> Result<Option<u64>> {
    spec.lockstep.as_ref().map_or(Ok(None), |lockstep| lockstep.meet(time, cancel))
}

fn open_gate(spec: &Spec, clock: impl Clock, cancel: &Cancel) -> Result<u64> {
    let (delay, own) = (gate_delay(spec), clock.now() + gate_delay(spec));
    let gate = meet(spec, own, cancel)?.unwrap_or(own);
    let (length, is_open_loop) = (spec.window_after(0).end, spec.rate.is_some());
    if let Some(slices) = spec.slices() {
        slices.open(PairTiming { gate, length, threads: spec.threads(), is_open_loop, delay });
    }
    Ok(gate)
}

fn coordinate(
    spec: &Spec,
    clock: impl Clock,
    control: &Control,
    messages: &mpsc::Receiver<ThreadEvent>,
    gate: &watch::Sender<Option<u64>>,
    observer: &mut impl Observer,
    cancel: &Cancel,
) -> Result<Result<Measured, CallError>> {
    let threads = spec.threads() as usize;
    let (mut thread_ids, mut tallies) = (Vec::new(), Vec::new());
    let (mut opened_at, mut warmup, mut cut_short) = (None, WarmupDetector::default(), None);
    let (mut window_opened, mut window_closed) = (false, false);
    let own_time = || spec.slices().map_or((clock.now(), true), |slices| slices.own_time(clock.now()));
    let now = || own_time().0;
    while tallies.len() < threads {
        if opened_at.is_none() {
            cancel.check()?;
        }
        if opened_at.is_none() && thread_ids.len() == threads {
            meet(spec, 0, cancel)?;
            if spec.warmup.is_zero() {
                observer.window_opens(&thread_ids);
                window_opened = true;
            }
            opened_at = Some(open_gate(spec, clock, cancel)?);
            gate.send_replace(opened_at);
        }
        let mut wait = Cancel::POLL;
        if let Some(opened_at) = opened_at {
            let mut window = spec.window_after(opened_at);
            if spec.warms_until_steady {
                warmup.sample(&control.warmup, clock.now(), opened_at..window.start);
                window = control.warmup.end().map_or(window, |start| spec.window_from(start));
            }
            if now() >= window.start && !std::mem::replace(&mut window_opened, true) {
                observer.window_opens(&thread_ids);
            }
            if now() >= window.end && !std::mem::replace(&mut window_closed, true) {
                observer.window_closes();
            }
            while let Some(second) = control.seconds.take(threads) {
                observer.second(second);
            }
            let elapsed = Duration::from_nanos(now().saturating_sub(opened_at));
            match cancel.check().and_then(|()| observer.keep_going(elapsed, own_time().1)) {
                Ok(true) => {}
                Ok(false) => control.halt.store(true, Ordering::Relaxed),
                Err(error) if spec.step.is_some() && window_opened => {
                    control.halt.store(true, Ordering::Relaxed);
                    control.cut_short.store(true, Ordering::Relaxed);
                    cut_short.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
            if !window_closed {
                let next_edge = if window_opened { window.end } else { window.start };
                wait = wait.min(Duration::from_nanos(next_edge.saturating_sub(now())));
            }
        }
        match messages.recv_timeout(wait) {
            Ok(ThreadEvent::AtGate { thread_id }) => thread_ids.push(thread_id),
            Ok(ThreadEvent::Ended(ending)) => match ending? {
                Ending::Measured(tally) => tallies.push(*tally),
                Ending::SetupFailed(error) => return Ok(Err(error)),
                Ending::Aborted => return Err(Error::Interrupted),
            },
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(mpsc::RecvTimeoutError::Disconnected) => return Err(Error::Failed("the load threads panicked".into())),
        }
    }
    if window_opened && !window_closed {
        observer.window_closes();
    }
    while let Some(second) = control.seconds.take(1) {
        observer.second(second);
    }
    let length = Duration::from_nanos(opened_at.map_or(0, |opened_at| now().saturating_sub(opened_at)));
    let mut measured = Measured { length, cut_short, ..tally::merge(spec, &tallies) };
    measured.trial.pair.slices = spec.slices().map(|slices| slices.slices());
    if let Some(gate) = opened_at
        && spec.warms_until_steady
        && window_opened
    {
        let length_ms = (tallies[0].window.start - gate) as f64 / 1e6;
        measured.trial.times.auto_warmup = Some(AutoWarmup { length_ms, steady: control.warmup.end().is_some() });
    }
    // What follows a load is work that the other must not meet.
    meet(spec, 0, cancel)?;
    Ok(Ok(measured))
}
