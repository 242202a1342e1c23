//! The engine on a paused clock, against a simulated server whose answers are known in advance.

use super::clock::runtime::RuntimeClock;
use super::control::Control;
use super::worker_pool::{Ending, ThreadIndex};
use super::*;
use crate::record::{Cause, Objective, Trial};
use crate::schedule::Burst;
use std::ops::Range;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// A server with some slots of fixed service time. Times are in milliseconds after the gate.
#[derive(Clone)]
struct Server {
    slots: Rc<Semaphore>,
    service: u64,
    frozen: Range<u64>,
    /// Calls that start in this stretch fail.
    failing: Range<u64>,
    timeout: Duration,
    /// Calls in an operation.
    steps: u32,
    /// How long a session takes to open, if it has them.
    login: Option<u64>,
    /// A user's pause after each call.
    think: u64,
    /// A failed call succeeds at once at its second try, and 50 ms of its time count as the wait for that.
    retries: bool,
}

fn server(slots: usize, service: u64) -> Server {
    Server {
        slots: Rc::new(Semaphore::new(slots)),
        service,
        frozen: 0..0,
        failing: 0..0,
        timeout: ms(30_000),
        steps: 1,
        login: None,
        think: 0,
        retries: false,
    }
}

/// With the time of the gate, whether it is connected, and its failed tries.
struct Simulated(Server, Instant, bool, Vec<CallError>);

impl Client for Simulated {
    async fn set_up(&mut self, _: &impl Timer) -> Result<(), CallError> {
        if let Some(login) = self.0.login {
            // The one before the gate takes no time, since the gate is at 0.
            if Instant::now() > self.1 {
                sleep(ms(login)).await;
            }
            self.2 = true;
        }
        Ok(())
    }

    fn lacks_session(&mut self) -> bool {
        self.0.login.is_some() && !self.2
    }

    fn is_connected(&mut self) -> bool {
        self.2
    }

    fn reconnects(&self) -> u32 {
        0
    }

    async fn perform(&mut self, _: usize, start: u64, timer: &impl Timer) -> Attempt<'_> {
        self.2 = true;
        let Self(server, gate, ..) = &*self;
        let call = async || {
            let _slot = server.slots.acquire().await;
            if server.frozen.contains(&(timer.now() / 1_000_000)) {
                sleep_until(*gate + ms(server.frozen.end)).await;
            }
            if server.service > 0 {
                sleep(ms(server.service)).await;
            }
        };
        let mut cause = server.failing.contains(&(start / 1_000_000)).then_some(Cause::Reset);
        let think = server.think * 1_000_000;
        for step in 0..server.steps {
            if step > 0 {
                timer.think_until(timer.now() + think).await;
            }
            if timer.within(timer.now(), server.timeout, pin!(call())).await.is_none() {
                cause = Some(Cause::Timeout);
                break;
            }
        }
        if server.retries && cause.is_some() && timer.allows_retry_at(timer.now()) {
            timer.note_retry();
            self.3 =
                vec![CallError { cause: Cause::Reset, details: String::new(), may_have_acted: true, breaks: None }];
            let retry_wait = 50_000_000;
            return Attempt { end: timer.now(), failed_tries: &self.3, retry_wait, ..Attempt::default() };
        }
        let error = cause
            .map(|cause| Box::new(CallError { cause, details: String::new(), may_have_acted: true, breaks: None }));
        Attempt {
            end: timer.now(),
            error,
            unmeasured: u64::from(server.steps - 1) * think,
            think,
            ..Attempt::default()
        }
    }
}

fn spec(workers: u32, rate: Option<f64>, warmup: u64, window: u64) -> Spec {
    let operations = vec![OperationSpec {
        name: "op".into(),
        weight: 1,
        writes: true,
        objective: Objective { p95_ms: Some(100.0), ..Objective::default() },
        steps: Vec::new(),
    }];
    Spec { operations, workers, rate, warmup: ms(warmup), window: ms(window), stops_on_error: true, ..Spec::default() }
}

fn simulate_with(spec: &Spec, server: &Server, meanwhile: impl AsyncFnOnce(&Control)) -> Trial {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build_local(Default::default()).unwrap().block_on(async {
        let (clock, gate, control) = (RuntimeClock::new(), Instant::now(), Arc::new(Control::default()));
        let index = ThreadIndex { thread: 0, threads: 1 };
        let load = worker_pool::run(
            spec,
            index,
            clock,
            &control,
            |_| Simulated(server.clone(), gate, false, Vec::new()),
            async { Some(0) },
        );
        match tokio::join!(load, meanwhile(&control)).0.unwrap() {
            Ending::Measured(tally) => tally::merge(spec, &[*tally]).trial,
            _ => panic!("the load was cut short"),
        }
    })
}

fn simulate(spec: &Spec, server: &Server) -> Trial {
    simulate_with(spec, server, async |_| {})
}

#[track_caller]
fn assert_near(measured: Option<f64>, expected: f64) {
    let measured = measured.unwrap();
    assert!((measured - expected).abs() <= 0.015 * expected, "{measured} is not {expected}");
}

#[test]
fn five_thousand_users_think_outside_the_latency_and_do_not_arrive_together() {
    // Two calls of 1 ms, each with 4,999 ms of thought. All at once, they would queue for the two slots.
    let spec = Spec { arrival: ms(10_000), ..spec(5_000, None, 10_000, 20_000) };
    let trial = simulate(&spec, &Server { steps: 2, think: 4_999, ..server(2, 1) });
    assert_near(Some(trial.throughput()), 500.0);
    assert_near(trial.latency().quantile_ms(0.99), 2.0);
    assert!(trial.times.drain_ms <= 5_001.0, "{}", trial.times.drain_ms);
}

#[test]
fn a_rate_is_held_whatever_follows_an_operation() {
    let trial = simulate(&spec(64, Some(100.0), 1_000, 2_000), &Server { steps: 2, think: 500, ..server(8, 4) });
    assert_near(Some(trial.throughput()), 100.0);
    assert_near(trial.latency().quantile_ms(0.99), 8.0);
}

#[test]
fn a_watched_load_is_counted_second_by_second() {
    let spec = Spec { by_second: true, stops_on_error: false, ..spec(8, Some(100.0), 1_000, 1_500) };
    let mut seconds = Vec::new();
    let trial = simulate_with(&spec, &Server { failing: 1_200..1_300, ..server(8, 4) }, async |control| {
        sleep(ms(3_000)).await;
        seconds.extend(std::iter::from_fn(|| control.seconds.take(1)));
    });
    let figures: Vec<_> =
        seconds.iter().map(|second| (second.warmup, second.throughput.unwrap().round(), second.errors)).collect();
    assert_eq!(figures, [(true, 100.0, 0), (false, 90.0, 10), (false, 100.0, 0)]);
    assert_eq!(seconds.iter().map(|second| second.completed).sum::<u64>(), trial.counts.succeeded_total);
    assert_near(seconds[0].p99_ms, 4.0);
}

#[tokio::test(start_paused = true, flavor = "local")]
async fn the_time_before_the_gate_is_no_second_of_load() {
    let (spec, server) = (Spec { by_second: true, ..spec(1, None, 0, 1_000) }, server(1, 4));
    let (clock, start, control) = (RuntimeClock::new(), Instant::now(), Arc::new(Control::default()));
    let gate = async {
        sleep(ms(2_500)).await;
        Some(2_500_000_000)
    };
    let (index, client) =
        (ThreadIndex { thread: 0, threads: 1 }, |_| Simulated(server.clone(), start, false, Vec::new()));
    worker_pool::run(&spec, index, clock, &control, client, gate).await.unwrap();
    assert_near(control.seconds.take(1).unwrap().throughput, 250.0);
}

#[test]
fn each_row_of_the_window_table_is_counted_as_it_says() {
    // 0-30 ends in the warm-up, 30-60 straddles its end, 60-120 is inside, 120-150 drains.
    let trial = simulate(&spec(1, None, 50, 90), &server(1, 30));
    assert_eq!(
        (trial.counts.succeeded_total, trial.counts.samples, trial.counts.completed, trial.counts.errors),
        (5, 4, 3, 0)
    );
    assert_eq!((trial.times.drain_ms, trial.workers[0].completed), (10.0, 3));
    let operation = &trial.operations["op"];
    assert_eq!((operation.latency.mean_ms(), operation.latency.max_ms()), (Some(30.0), Some(30.0)));
    assert_eq!(operation.blocks.iter().map(|block| block.count()).collect::<Vec<_>>(), [1, 1, 0, 0, 1, 0, 0, 1, 0, 0]);
}

#[test]
fn an_error_stops_its_worker_even_in_the_warm_up() {
    let trial = simulate(&spec(1, None, 50, 100), &Server { failing: 10..20, ..server(1, 10) });
    assert_eq!(
        (trial.counts.samples, trial.counts.errors, trial.counts.warmup_errors, trial.counts.ambiguous),
        (0, 0, 1, 1)
    );
    assert!(trial.workers[0].stopped);
    assert_eq!((trial.counts.error_causes[0].cause.as_str(), trial.counts.error_causes[0].count), ("reset", 1));
}

#[test]
fn failures_are_samples_and_never_throughput() {
    let spec = Spec { stops_on_error: false, ..spec(1, None, 0, 105) };
    let trial = simulate(&spec, &Server { failing: 20..50, ..server(1, 10) });
    assert_eq!(
        (
            trial.counts.samples,
            trial.counts.errors,
            trial.counts.completed,
            trial.counts.finished,
            trial.counts.ambiguous
        ),
        (11, 3, 7, 10, 3)
    );
    assert!(!trial.workers[0].stopped);
}

#[test]
fn a_hung_call_times_out_in_the_drain_with_its_whole_length() {
    let trial = simulate(&spec(2, None, 0, 100), &Server { timeout: ms(500), ..server(0, 1) });
    assert_eq!(
        (trial.counts.samples, trial.counts.errors, trial.counts.completed, trial.times.drain_ms),
        (2, 2, 0, 400.0)
    );
    assert_eq!(trial.operations["op"].latency.mean_ms(), Some(500.0));
}

#[test]
fn a_mix_keeps_its_weights() {
    let mut spec = spec(10, Some(1000.0), 0, 1000);
    spec.operations = [("a", 4), ("b", 4), ("c", 2)]
        .map(|(name, weight)| OperationSpec { name: name.into(), weight, ..OperationSpec::default() })
        .into();
    let samples = |spec: &Spec| {
        simulate(spec, &server(10, 5)).operations.values().map(|record| record.samples).collect::<Vec<_>>()
    };
    assert_eq!(samples(&spec), [400, 400, 200]);
    spec.rate = None;
    assert_eq!(samples(&spec), [800, 800, 400]);
}

#[test]
fn a_frozen_server_shows_in_latency_from_the_due_time() {
    let trial = simulate(&spec(128, Some(1000.0), 0, 10_000), &Server { frozen: 3000..4000, ..server(1000, 0) });
    let latency = &trial.operations["op"].latency;
    assert_near(latency.quantile_ms(0.95), 500.0);
    assert_near(latency.quantile_ms(0.99), 900.0);
    assert_eq!(
        (trial.counts.due, trial.counts.samples, trial.counts.completed, trial.counts.unsent),
        (Some(10_000), 10_000, 10_000, 0)
    );
    assert_eq!(trial.resources.generator.lateness_ms.unwrap().max, 0.0);
    assert_near(trial.counts.connection_wait.unwrap().max_ms(), 872.0);
}

#[test]
fn a_frozen_generator_gives_the_same_latency_and_owns_it() {
    let trial = simulate_with(&spec(128, Some(1000.0), 0, 10_000), &server(1000, 0), async |_| {
        sleep(ms(3000)).await;
        tokio::time::advance(ms(1000)).await;
    });
    assert_near(trial.operations["op"].latency.quantile_ms(0.99), 900.0);
    assert_near(trial.resources.generator.lateness_ms.map(|lateness| lateness.p99), 900.0);
    assert_near(Some(trial.resources.generator.longest_stall_ms), 1000.0);
    assert_eq!(trial.counts.connection_wait.unwrap().max_ms(), Some(0.0));
}

#[test]
fn overload_is_counted_as_unsent_and_sampled_with_its_wait() {
    // Four slots of 10 ms serve 400 a second of the 500 asked.
    let trial = simulate(&spec(4, Some(500.0), 0, 2000), &server(4, 10));
    assert_eq!((trial.counts.due, trial.counts.samples, trial.counts.errors), (Some(1000), 1000, 0));
    assert_eq!((trial.counts.succeeded_total, trial.counts.unsent), (800, 200));
    assert_near(trial.operations["op"].latency.max_ms(), 408.0);
    assert_eq!(trial.counts.service.unwrap().max_ms(), Some(10.0));
}

#[test]
fn a_rate_under_one_a_second_is_paced() {
    let trial = simulate(&spec(2, Some(0.5), 1000, 10_000), &server(1, 5));
    assert_eq!((trial.counts.due, trial.counts.completed, trial.counts.succeeded_total), (Some(5), 5, 6));
}

#[test]
fn a_halted_open_loop_still_knows_what_was_due() {
    let trial = simulate_with(&spec(2, Some(100.0), 0, 10_000), &server(1, 1), async |control| {
        sleep(ms(995)).await;
        control.halt.store(true, Ordering::Relaxed);
    });
    assert_eq!((trial.counts.due, trial.counts.unsent), (Some(1000), 0));
    assert!((100..=101).contains(&trial.counts.completed));
}

#[test]
fn an_open_loop_uses_as_many_connections_as_are_busy_at_once() {
    let trial = simulate(&spec(128, Some(100.0), 0, 1000), &server(128, 25));
    assert_eq!((trial.counts.connections, trial.counts.succeeded_total), (Some(3), 100));
    assert_eq!(simulate(&spec(5, None, 0, 100), &server(1, 1)).counts.connections, Some(5));
}

#[test]
fn an_operation_takes_a_free_session_before_it_waits_out_a_login() {
    // The one session is busy from 100 to 116, so the operation of 110 has a second one opened.
    let trial =
        simulate(&spec(8, Some(100.0), 0, 1000), &Server { login: Some(500), frozen: 100..115, ..server(8, 1) });
    assert_eq!((trial.counts.connections, trial.counts.completed), (Some(2), 100));
    assert_eq!(trial.operations["op"].latency.max_ms(), Some(16.0));
    assert_eq!(trial.counts.connection_wait.unwrap().max_ms(), Some(6.0));
}

#[test]
fn operations_that_wait_for_sessions_are_all_accounted_for() {
    let trial = simulate(&spec(64, Some(100.0), 0, 1000), &Server { login: Some(800), ..server(64, 5000) });
    assert_eq!(
        (trial.counts.due, trial.counts.samples, trial.counts.succeeded_total + trial.counts.unsent),
        (Some(100), 100, 100)
    );
}

#[test]
fn a_flow_of_slow_steps_is_given_up_at_the_deadline() {
    let spec = Spec { longest_drain: Some(ms(600)), ..spec(2, None, 0, 100) };
    let trial = simulate(&spec, &Server { steps: 64, timeout: ms(500), ..server(2, 400) });
    assert_eq!((trial.counts.errors, trial.counts.ambiguous, trial.times.drain_ms), (2, 2, 600.0));
    assert_eq!(trial.counts.error_causes[0].cause, "deadline");
}

#[test]
fn the_window_follows_a_warm_up_that_ends_when_latency_is_steady() {
    for rate in [None, Some(100.0)] {
        let spec = Spec { warms_until_steady: true, ..spec(1, rate, 60_000, 1000) };
        let trial = simulate_with(&spec, &server(1, 10), async |control| {
            let (mut warmup, gate) = (warmup::WarmupDetector::default(), Instant::now());
            while control.warmup.end().is_none() {
                sleep(ms(5)).await;
                warmup.sample(&control.warmup, gate.elapsed().as_nanos() as u64, 0..60_000_000_000);
            }
        });
        assert_eq!((trial.counts.completed, trial.counts.succeeded_total), (100, 605));
    }
}

#[test]
fn threads_share_an_open_loop_evenly() {
    let threads = |workers, rate| Spec { most_threads: 4, ..spec(workers, rate, 0, 1) }.threads();
    assert_eq!([threads(1, None), threads(6, None), threads(6, Some(1.0)), threads(7, Some(1.0))], [1, 4, 3, 1]);
}

/// Two loads in slices, each on a server of its own. Gives their trials, and the milliseconds that both took.
fn in_slices(spec: &Spec, servers: [Server; 2]) -> ([Trial; 2], u64) {
    in_slices_under(spec, servers, &Default::default())
}

fn in_slices_under(spec: &Spec, servers: [Server; 2], controls: &[Arc<Control>; 2]) -> ([Trial; 2], u64) {
    let sides = Lockstep::pair(true, 1).map(|lockstep| Spec { lockstep: Some(lockstep), ..spec.clone() });
    let timing = lockstep::PairTiming {
        gate: 0,
        length: spec.window_after(0).end,
        threads: 1,
        is_open_loop: spec.rate.is_some(),
        delay: 0,
    };
    sides[0].slices().unwrap().open(timing);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build_local(Default::default()).unwrap().block_on(async {
        let (clock, gate) = (RuntimeClock::new(), Instant::now());
        let load = async |side: usize| {
            let (spec, control, index) = (&sides[side], &controls[side], ThreadIndex { thread: 0, threads: 1 });
            let client = |_| Simulated(servers[side].clone(), gate, false, Vec::new());
            let Ok(Ending::Measured(tally)) =
                worker_pool::run(spec, index, clock, control, client, async { Some(0) }).await
            else {
                panic!("the load was cut short")
            };
            let mut trial = tally::merge(spec, &[*tally]).trial;
            trial.pair.slices = spec.slices().map(Lockstep::slices);
            trial
        };
        (tokio::join!(load(0), load(1)).into(), gate.elapsed().as_millis() as u64)
    })
}

#[test]
fn slices_give_each_side_its_own_throughput_and_never_load_both() {
    let ([fast, slow], elapsed) = in_slices(&spec(4, None, 100, 2_000), [server(1, 2), server(1, 3)]);
    assert_near(Some(fast.throughput()), 500.0);
    assert_near(Some(slow.throughput()), 333.0);
    assert!(
        (4_200..4_250).contains(&elapsed) && fast.pair.slices > Some(50),
        "{elapsed} ms, {:?} slices",
        fast.pair.slices
    );
    assert_near(fast.latency().quantile_ms(0.5), 8.0);
}

#[test]
fn a_slice_grows_to_be_long_beside_an_operation_and_its_queue() {
    let ([trial, _], _) = in_slices(&spec(4, None, 0, 10_000), [server(1, 50), server(1, 50)]);
    assert!(trial.pair.slices < Some(20), "{:?}", trial.pair.slices);
    assert_near(Some(trial.throughput()), 20.0);
}

#[test]
fn an_open_loop_in_slices_counts_no_rest_as_latency() {
    let (trials, _) = in_slices(&spec(8, Some(200.0), 100, 2_000), [server(4, 2), server(4, 4)]);
    for (trial, service) in trials.iter().zip([2.0, 4.0]) {
        assert_eq!((trial.counts.due, trial.counts.unsent), (Some(400), 0));
        assert_near(trial.latency().max_ms(), service);
    }
}

#[test]
fn a_second_of_a_load_in_slices_is_one_of_its_own_time() {
    let (spec, controls) = (Spec { by_second: true, ..spec(4, None, 0, 2_000) }, Default::default());
    in_slices_under(&spec, [server(1, 2), server(1, 4)], &controls);
    for (control, rate) in controls.iter().zip([500.0, 250.0]) {
        (0..2).for_each(|_| assert_near(control.seconds.take(1).unwrap().throughput, rate));
    }
}

/// 50 a second for 2 s, 200 a second for 1 s, and 50 a second for 3 s.
fn spiked(queue_timeout: u64) -> Spec {
    let burst = Some(Burst { after: ms(2_000), length: ms(1_000), rate: 200.0 });
    Spec { burst, step: Some(ms(1_000)), queue_timeout: Some(ms(queue_timeout)), ..spec(4, Some(50.0), 1_000, 6_000) }
}

#[test]
fn a_burst_falls_due_in_its_own_step_and_its_queue_drains_as_theory_says() {
    let steps = simulate(&spiked(30_000), &server(1, 10)).timeline.unwrap().steps;
    assert_eq!(Vec::from_iter(steps.iter().map(|step| step.due)), [50, 50, 200, 50, 50, 50]);
    // 100 operations too many, worked off at 50 a second.
    assert_eq!(Vec::from_iter(steps.iter().map(|step| step.completed / 10)), [5, 5, 9, 10, 10, 5]);
    assert_eq!(Vec::from_iter(steps.iter().map(|step| step.in_time)), [50, 50, 19, 0, 9, 50]);
}

#[test]
fn an_operation_that_waits_past_its_timeout_is_given_up_and_counted() {
    let trial = simulate(&spiked(300), &server(1, 10));
    let burst = trial.timeline.unwrap().steps[2];
    assert_eq!(
        (burst.due, burst.given_up / 10, burst.given_up, trial.counts.ambiguous),
        (200, 6, trial.counts.errors, 0)
    );
    assert!(burst.p99_ms < Some(370.0));
}

#[test]
fn retries_count_in_the_step_that_sent_them_and_are_no_errors() {
    let spec = Spec { step: Some(ms(1_000)), ..spec(4, Some(10.0), 1_000, 3_000) };
    let trial = simulate(&spec, &Server { failing: 450..1_950, retries: true, ..server(4, 150) });
    let steps = trial.timeline.unwrap().steps;
    assert_eq!(Vec::from_iter(steps.iter().map(|step| step.retries)), [10, 1, 0]);
    assert_eq!(Vec::from_iter(steps.iter().map(|step| step.retried_successes)), [10, 0, 0]);
    assert_eq!([0, 2].map(|at| steps[at].service_ms.map(f64::round)), [Some(100.0), Some(150.0)]);
    let counts = trial.counts;
    assert_eq!((counts.errors, counts.retries, counts.retried_successes, counts.ambiguous), (0, 11, 11, 15));
}

#[test]
fn a_load_in_steps_keeps_them_when_it_is_cut_short() {
    let spec = Spec { step: Some(ms(1_000)), ..spec(4, Some(50.0), 0, 240_000) };
    let trial = simulate_with(&spec, &Server { frozen: 3_400..99_000, ..server(1, 10) }, async |control| {
        sleep(ms(3_505)).await;
        [&control.halt, &control.cut_short].iter().for_each(|flag| flag.store(true, Ordering::Relaxed));
    });
    assert_eq!((trial.times.window_ms, trial.counts.errors, trial.timeline.unwrap().steps.len()), (3_510.0, 0, 3));
}
