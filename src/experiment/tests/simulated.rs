//! An executor that simulates a queue, with seeded noise and drift, so that a whole experiment takes milliseconds.

use super::flaws::Flaws;
use crate::experiment::conduct::conduct;
use crate::experiment::executor::{Executed, Executor};
use crate::experiment::strategy::Strategy;
use crate::record::*;
use crate::schedule::derive_seed;
use crate::{Cancel, Error, Event, Policy, Result, ScheduledTrial};
use rand::{RngExt as _, SeedableRng as _};
use rand_chacha::ChaCha8Rng;
use rand_distr::StudentT;
use std::cell::RefCell;
use std::time::Duration;

/// Beyond this many operations in a trial, one simulated operation stands for several.
const MOST_SIMULATED: f64 = 300.0;
/// Starting, seeding and stopping a server.
const OVERHEAD_MS: f64 = 200.0;

/// A server with one stage that operations queue at.
#[derive(Clone, Copy)]
pub(crate) struct Queue {
    /// Operations a second that the stage takes.
    pub capacity: f64,
    /// An operation's time when it meets no queue.
    pub latency_ms: f64,
    /// A trial's capacity is within this share of the usual.
    pub noise: f64,
    /// The share of its capacity that the machine loses each minute.
    pub drift: f64,
    /// The share of trials in which something unseen takes a fifth to two thirds of the capacity.
    pub disturbed: f64,
    /// The stage is one thread's CPU; otherwise operations wait for it with the CPU idle.
    pub uses_cpu: bool,
    /// Operations a second at which the load thread is full.
    pub generator_capacity: f64,
    /// In a trial of more than this many seconds, the stage has only half of its capacity.
    pub tires_after: f64,
    /// The stage works in batches, and has its full capacity only with this many connections.
    pub batch: f64,
    /// Above this rate, the server gives a wrong answer.
    pub breaks_above: f64,
    /// The scale of the differences between two starts of it, which have heavy tails and which no pairing takes out.
    pub starts_differ: f64,
    /// It has half of its capacity for this many seconds after its start. Only counts-only trials show that.
    pub cold_seconds: f64,
    /// How long its build takes, if it has one. A negative time is a build that fails.
    pub build_seconds: f64,
    /// A closed loop's trial has counts and one latency for each tenth, which is quick to make and to judge.
    pub counts_only: bool,
    /// What counting finds, if not operations that make no calls.
    pub calls: Option<fn() -> CallCounts>,
    pub flaws: Flaws,
    pub quirks: super::quirks::Quirks,
}

impl Queue {
    pub fn new(capacity: f64, latency_ms: f64) -> Self {
        Self {
            capacity,
            latency_ms,
            noise: 0.0,
            drift: 0.0,
            disturbed: 0.0,
            uses_cpu: true,
            generator_capacity: 1e9,
            tires_after: 1e9,
            batch: 1.0,
            breaks_above: 1e9,
            starts_differ: 0.0,
            cold_seconds: 0.0,
            build_seconds: 0.0,
            counts_only: false,
            calls: None,
            flaws: Flaws::default(),
            quirks: Default::default(),
        }
    }

    /// On a machine that drifts and disturbs one trial in ten.
    pub fn unsteady(capacity: f64, starts_differ: f64) -> Self {
        let flaws = Flaws { noise: 0.05, ..Flaws::default() };
        Self {
            noise: 0.1,
            drift: 0.03,
            disturbed: 0.1,
            starts_differ,
            counts_only: true,
            flaws,
            ..Self::new(capacity, 0.1)
        }
    }
}

/// What a simulated experiment left behind.
pub(crate) struct Simulated {
    pub runs: Vec<Run>,
    pub events: Vec<Event>,
    pub ending: Result<()>,
    /// The simulated clock at the end.
    pub seconds: f64,
}

/// Runs a strategy through the real loop, with one queue for each variant.
pub(crate) fn simulate(config: &Config, strategy: &dyn Strategy, queues: &[Queue]) -> Simulated {
    simulate_until(config, strategy, queues, |_| false)
}

/// Cancels at the first event that `cancels` picks.
pub(crate) fn simulate_until(
    config: &Config,
    strategy: &dyn Strategy,
    queues: &[Queue],
    cancels: impl Fn(&Event) -> bool,
) -> Simulated {
    let host = Host { cores: 2, ..Host::default() };
    let mut runs = vec![Run { config: config.clone(), host, cleanup_complete: true, ..Run::default() }; queues.len()];
    runs.iter_mut().zip(queues).for_each(|(run, queue)| run.build.is_pending = queue.build_seconds != 0.0);
    let mut booking = Policy::default().reserve(strategy.ahead(&runs).scheduled_seconds).unwrap();
    let (events, cancel) = (RefCell::new(Vec::new()), Cancel::new());
    let emit = |event: Event| {
        if cancels(&event) {
            cancel.cancel();
        }
        events.borrow_mut().push(event);
    };
    let think_ms = config.most_think_ms(|think| think.mean_ms);
    let operations = config.operations.keys().cloned().collect();
    let mut executor = Simulator { queues, operations, pairing: config.pairing, think_ms, clock_ms: 0.0 };
    let ending = conduct(strategy, &mut executor, &mut runs, &mut booking, &cancel, &emit, &|_| {});
    runs.iter_mut().for_each(|run| (run.units, run.elapsed_ms) = (booking.units(), executor.clock_ms));
    Simulated { runs, events: events.into_inner(), ending, seconds: executor.clock_ms / 1e3 }
}

struct Simulator<'a> {
    queues: &'a [Queue],
    operations: Vec<String>,
    pairing: Pairing,
    think_ms: f64,
    clock_ms: f64,
}

impl Simulator<'_> {
    /// `moment` is the time whose noise the trial meets.
    fn measure(&mut self, scheduled: &ScheduledTrial, moment: f64) -> Trial {
        let mut random = ChaCha8Rng::seed_from_u64(derive_seed(scheduled.seed, &moment.to_string()));
        let usual = self.queues[scheduled.variant];
        let disturbance = if random.random_bool(usual.disturbed) { random.random_range(0.33..0.8) } else { 1.0 };
        let luck = 1.0 + usual.noise * (random.random::<f64>() - random.random::<f64>());
        let mut own = ChaCha8Rng::seed_from_u64(scheduled.seed ^ (self.clock_ms as u64));
        let start =
            f64::exp(usual.starts_differ * own.sample::<f64, _>(StudentT::new(3.0).unwrap()).clamp(-30.0, 30.0));
        let speed = luck * disturbance * start * (1.0 - usual.drift * moment / 60_000.0);
        let tiredness = if scheduled.seconds > usual.tires_after { 0.5 } else { 1.0 };
        let batching = (f64::from(scheduled.shape.workers) / usual.batch).min(1.0).sqrt();
        let capacity = usual.flaws.capacity(usual.capacity, scheduled, &mut own);
        let queue = Queue { capacity: capacity * speed * tiredness * batching, ..usual };
        let think_ms = if scheduled.shape.thinks { self.think_ms } else { 0.0 };
        let mut trial = if usual.counts_only {
            counts(queue, scheduled, &mut own)
        } else {
            trial(queue, scheduled, think_ms, &mut random)
        };
        usual.quirks.apply(&mut trial, scheduled, &mut random);
        trial.timeline = super::timeline::timeline(usual, scheduled, &mut own);
        trial.captures.extend(super::profiling::capture(usual, scheduled, &mut own));
        let (workload, value, repeat) = (scheduled.workload.clone(), scheduled.value, scheduled.repeat);
        let finding =
            Finding { invariant: "counter".into(), workload, value, repeat, message: "A write was lost.".into() };
        trial.checks.findings.extend((trial.throughput() > usual.breaks_above).then_some(finding));
        self.clock_ms += scheduled.shape.warmup.as_secs_f64() * 1e3
            + trial.times.window_ms
            + trial.times.drain_ms
            + trial.times.overhead_ms;
        trial
    }
}

impl Executor for Simulator<'_> {
    fn build(&mut self, variant: usize) -> (Duration, Result<Host>) {
        let seconds = self.queues[variant].build_seconds;
        self.clock_ms += seconds.abs() * 1e3;
        let built =
            if seconds > 0.0 { Ok(Host { cores: 2, ..Host::default() }) } else { Err(Error::Failed("no".into())) };
        (Duration::from_secs_f64(seconds.abs()), built)
    }

    fn execute(&mut self, scheduled: &ScheduledTrial, _: &mut Vec<Finding>) -> Result<Executed> {
        let (workload, value) = (scheduled.workload.clone(), scheduled.value);
        if scheduled.purpose == Purpose::CrashCheck {
            return Ok(Executed::CrashChecked(CrashCheck {
                workload,
                value,
                acknowledged: 1,
                ..CrashCheck::default()
            }));
        }
        if let (Purpose::Count, Some(calls)) = (scheduled.purpose, self.queues[scheduled.variant].calls) {
            let counts = calls();
            self.clock_ms += counts.elapsed_ms;
            return Ok(Executed::Counted(counts));
        }
        if scheduled.purpose == Purpose::Count {
            let request = CountedRequest { latency_ms: self.queues[0].latency_ms, ..CountedRequest::default() };
            let counted =
                |name: &String| CountedOperation { name: name.clone(), requests: vec![request.clone()], error: None };
            let operations = self.operations.iter().map(counted).collect();
            return Ok(Executed::Counted(CallCounts { operations, ..CallCounts::default() }));
        }
        Ok(Executed::Measured(self.measure(scheduled, self.clock_ms).into()))
    }

    fn execute_pair(&mut self, pair: [&ScheduledTrial; 2], _: &mut Vec<Finding>) -> Result<[Option<Trial>; 2]> {
        let (pairing, began) = (self.pairing.for_purpose(pair[0].purpose), self.clock_ms);
        let trials = pair.map(|scheduled| {
            let moment = if pairing == Pairing::Trials { self.clock_ms } else { began };
            let mut trial = self.measure(scheduled, moment);
            trial.pair.pairing = pairing;
            Some(trial)
        });
        if pairing == Pairing::Together {
            self.clock_ms -= (pair[0].shape.warmup + pair[0].shape.window).as_secs_f64() * 1e3;
        }
        Ok(trials)
    }

    fn count_pair(&mut self, pair: [&ScheduledTrial; 2]) -> Result<[CallCounts; 2]> {
        let counts = pair.map(|trial| self.queues[trial.variant].calls.map(|calls| calls()).unwrap_or_default());
        self.clock_ms += counts[0].elapsed_ms;
        Ok(counts)
    }

    fn rest(&mut self, pause: Duration) -> Result<bool> {
        self.clock_ms += pause.as_secs_f64() * 1e3;
        Ok(true)
    }
}

fn counts(queue: Queue, scheduled: &ScheduledTrial, random: &mut ChaCha8Rng) -> Trial {
    let shape = scheduled.shape;
    let (warmup, seconds, workers) = (shape.warmup.as_secs_f64(), shape.window.as_secs_f64(), f64::from(shape.workers));
    let warm = queue.capacity.min(shape.rate.unwrap_or(workers * 1e3 / queue.latency_ms));
    let rate = |block: usize| {
        if warmup + seconds * block as f64 / (BLOCKS as f64) < queue.cold_seconds { warm / 2.0 } else { warm }
    };
    let completed = ((0..BLOCKS).map(rate).sum::<f64>() * seconds / BLOCKS as f64) as u64;
    let block = |at| Histogram::of_weighted_ms(&[workers * 1e3 / rate(at)], 1);
    let blocks = if scheduled.purpose == Purpose::Pilot { (0..BLOCKS).map(block).collect() } else { Vec::new() };
    let record = OperationRecord { samples: completed, completed, blocks, ..OperationRecord::default() };
    let cpu_seconds = Some(seconds * warm / queue.capacity * if queue.uses_cpu { 1.0 } else { 0.01 });
    let mut trial = Trial {
        workload: scheduled.workload.clone(),
        value: scheduled.value,
        repeat: scheduled.repeat,
        times: TrialTimes { window_ms: seconds * 1e3, overhead_ms: OVERHEAD_MS, ..TrialTimes::default() },
        counts: TrialCounts {
            samples: completed,
            completed,
            finished: completed,
            succeeded_total: completed + (warmup * warm) as u64,
            due: shape.rate.map(|rate| (rate * seconds) as u64),
            ..TrialCounts::default()
        },
        operations: [(scheduled.workload.clone(), record)].into(),
        resources: TrialResources {
            server: ServerUsage { cpu_seconds, busiest_thread_cpu_seconds: cpu_seconds, ..ServerUsage::default() },
            ..TrialResources::default()
        },
        checks: TrialChecks { cleanup_complete: true, ..TrialChecks::default() },
        ..Trial::default()
    };
    let usual_ms = if shape.rate.is_some() { queue.latency_ms.max(1e3 / queue.capacity) } else { workers * 1e3 / warm };
    queue.flaws.add_to(&mut trial, usual_ms, scheduled, random);
    trial
}

fn trial(queue: Queue, scheduled: &ScheduledTrial, think_ms: f64, random: &mut ChaCha8Rng) -> Trial {
    let shape = scheduled.shape;
    let [warmup, window] = [shape.warmup, shape.window].map(|length| length.as_secs_f64() * 1e3);
    // By Little's law, the workers allow no more than this, and an operation is at the server for no longer than that.
    let most = queue.capacity.min(f64::from(shape.workers) * 1e3 / (queue.latency_ms + think_ms));
    let longest_service = f64::from(shape.workers) * 1e3 / most - think_ms;
    let rate = shape.rate.unwrap_or(most.min(queue.generator_capacity));
    let weight = (rate * (warmup + window) / 1e3 / MOST_SIMULATED).ceil();
    let (mut blocks, mut services, mut waits, mut late) = (vec![Vec::new(); BLOCKS], vec![], vec![], vec![]);
    let (mut free_at, mut last_end, mut due_count, mut finished, mut unsent) = (f64::MIN, window, 0, 0, 0);
    for due in (0..).map(|at| f64::from(at) * weight * 1e3 / rate - warmup).take_while(|&due| due < window) {
        let lateness = 0.01 + (due + warmup) * (rate / queue.generator_capacity - 1.0).max(0.0);
        let start = free_at.max(due + lateness);
        let wobble = 0.5 * (random.random::<f64>() - 0.5) / weight.sqrt();
        free_at = start + weight * 1e3 / most * (1.0 + wobble);
        let own = queue.latency_ms * (0.9 - 0.1 * (1.0 - random.random::<f64>()).ln());
        let end = if shape.rate.is_some() { start + own } else { due + longest_service * own / queue.latency_ms };
        let service = (end - due - lateness).min(longest_service * own / queue.latency_ms).max(0.0);
        let block = &mut blocks[(due.max(0.0) / window * BLOCKS as f64) as usize];
        due_count += u64::from(due >= 0.0);
        if end - service >= window && shape.rate.is_some() {
            unsent += 1;
            block.push(window - due);
        } else if end >= 0.0 {
            (finished, last_end) = (finished + u64::from(end < window), last_end.max(end));
            block.push(end - due);
            services.push(service);
            waits.push((end - due - lateness - service).max(0.0));
            late.push(lateness);
        }
    }
    let histogram = |samples: &Vec<f64>| Histogram::of_weighted_ms(samples, weight as u64);
    let of_open_loop = |samples| shape.rate.map(|_| histogram(samples));
    let [due, completed, unsent] = [due_count, finished, unsent].map(|count| count * weight as u64);
    let blocks: Vec<Histogram> = blocks.iter().map(histogram).collect();
    let latency = Histogram::merged(&blocks);
    let (samples, seconds) = (latency.count(), window / 1e3);
    let record = OperationRecord {
        samples,
        completed,
        succeeded_total: completed,
        unsent,
        latency,
        blocks,
        ..Default::default()
    };
    let server_seconds = (completed as f64 / queue.capacity).min(seconds) * if queue.uses_cpu { 1.0 } else { 0.05 };
    let generator_seconds = (completed as f64 / queue.generator_capacity).min(seconds);
    let idle_seconds = 2.0 * seconds - server_seconds - generator_seconds;
    Trial {
        workload: scheduled.workload.clone(),
        value: scheduled.value,
        repeat: scheduled.repeat,
        times: TrialTimes {
            window_ms: window,
            drain_ms: last_end - window,
            overhead_ms: OVERHEAD_MS,
            ..TrialTimes::default()
        },
        counts: TrialCounts {
            samples,
            completed,
            finished: completed,
            succeeded_total: completed,
            due: shape.rate.map(|_| due),
            unsent,
            service: of_open_loop(&services),
            connection_wait: of_open_loop(&waits),
            ..TrialCounts::default()
        },
        workers: vec![
            Worker { completed: completed.div_ceil(shape.workers.into()), ..Worker::default() };
            shape.workers as usize
        ],
        operations: [(scheduled.workload.clone(), record)].into(),
        resources: TrialResources {
            generator: Generator {
                cpu_seconds: Some(generator_seconds),
                busiest_thread_cpu_seconds: Some(generator_seconds),
                run_queue_seconds: Some(0.0),
                lateness: of_open_loop(&late),
                threads: 1,
                ..Generator::default()
            },
            server: ServerUsage {
                cpu_seconds: Some(server_seconds),
                busiest_thread_cpu_seconds: Some(server_seconds),
                disk_wait_share: Some(0.0),
                cores: Some(2),
                ..ServerUsage::default()
            },
            host: Some(HostUsage { total_seconds: 2.0 * seconds, idle_seconds, ..HostUsage::default() }),
            ..TrialResources::default()
        },
        checks: TrialChecks { cleanup_complete: true, ..TrialChecks::default() },
        ..Trial::default()
    }
}
