//! Runs for tests: simulated, seeded, and with the shape of real ones.

use crate::analysis::stats::interval::{Random, random_for};
use crate::record::*;
use rand::RngExt as _;
use std::ops::Range;

/// Beyond this many samples an operation's are repeated, which keeps large runs quick to make.
const MOST_DISTINCT: u64 = 1_500;

/// A closed-loop ladder over the named workloads of the reference server: 2 repeats of 10 s.
pub(crate) fn ladder(workloads: &[&str], levels: &[f64]) -> Config {
    let weights = |name: &str| match name {
        "mixed" => [("head".into(), 4), ("tree".into(), 4), ("submit".into(), 2)].into(),
        _ => [(name.to_owned(), 1)].into(),
    };
    let mut config = Config {
        target: "store".into(),
        protocol: "store".into(),
        values: levels.iter().copied().map(Level).collect(),
        workloads: workloads.iter().map(|name| (name.to_string(), weights(name))).collect(),
        repeat: 2,
        duration_ms: 10_000.0,
        warmup_ms: 2_000.0,
        clients: 16,
        max_in_flight: 128,
        min_samples: 100,
        knee: KneeRules { p99_ms: None, factor: None, floor_ms: 1.0 },
        seed: 7,
        threads: 1,
        fresh_server: true,
        socket: SocketOptions { no_delay: true, reuse: true, ..Default::default() },
        server: Some("durability = \"full\"\nlog_level = \"warn\"\n".into()),
        command: ["kneepoint", "run", "--seed", "7"].map(String::from).into(),
        ..Default::default()
    };
    for name in config.workloads.values().flat_map(|weights| weights.keys()) {
        let writes = name == "submit";
        let objective = Objective { p95_ms: Some(if writes { 1_000.0 } else { 100.0 }), ..Default::default() };
        config.operations.insert(
            name.clone(),
            OperationConfig { writes, stable: name == "tree", objective, ..OperationConfig::default() },
        );
    }
    config
}

/// An open-loop sweep of the workload `head`, with a p99 limit of 50 ms and the stop rule.
pub(crate) fn sweep(rates: &[f64]) -> Config {
    Config {
        parameter: Parameter::Rate,
        knee: KneeRules { p99_ms: Some(50.0), factor: Some(2.0), floor_ms: 1.0 },
        stop: Some(StopRule { error_rate: 0.05 }),
        ..ladder(&["head"], rates)
    }
}

/// A complete run of these trials on a machine with 2 cores.
pub(crate) fn run(config: Config, trials: Vec<Trial>) -> Run {
    let each = (config.warmup_ms + config.duration_ms + config.pause_ms) / 1e3;
    let reserved = each * (config.workloads.len() * config.values.len()) as f64 * f64::from(config.repeat);
    let used = each * trials.len() as f64;
    let host = Host {
        os: Some("Debian GNU/Linux 12".into()),
        kernel: Some("6.1.0".into()),
        arch: "x86_64".into(),
        cpu: Some("Simulated processor".into()),
        cores: 2,
        memory_bytes: 8 << 30,
        filesystem: Some("ext4".into()),
        rustc: Some("rustc 1.95.0".into()),
        kneepoint: "0.1.0".into(),
        git: Some(Git { commit: "0123456789".repeat(4), branch: Some("main".into()), dirty: false }),
        executables: vec![Executable { path: "/usr/local/bin/kneepoint".into(), sha256: "ab".repeat(32) }],
    };
    Run {
        started_at: "2026-01-05T09:00:00Z".into(),
        elapsed_ms: used * 1_030.0,
        cleanup_complete: true,
        units: Units { reserved, used, returned: reserved - used },
        config,
        host,
        trials,
        ..Default::default()
    }
}

/// Which trial of a run is being made.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub config: &'a Config,
    pub workload: &'a str,
    pub value: f64,
    pub repeat: u32,
}

/// Walks the schedule as the runner does, stop rule included.
pub(crate) fn scheduled(config: Config, mut make: impl FnMut(Slot<'_>) -> Trial) -> Run {
    let mut trials = Vec::new();
    for workload in config.workloads.keys() {
        let mut values = &config.values[..];
        for repeat in 1..=config.repeat {
            for (at, value) in values.iter().enumerate() {
                let trial = make(Slot { config: &config, workload, value: value.0, repeat });
                let stops = crate::analysis::stop_reason(&config, &trial).is_some();
                trials.push(trial);
                if stops {
                    values = &values[..=at];
                    break;
                }
            }
        }
    }
    run(config, trials)
}

/// A server of `slots` slots behind an open loop. Freezes are in milliseconds of the window.
#[derive(Clone, Default)]
pub(crate) struct Queue {
    pub slots: usize,
    pub service_ms: f64,
    pub server_frozen: Range<f64>,
    pub generator_frozen: Range<f64>,
}

impl Queue {
    pub fn new(slots: usize, service_ms: f64) -> Self {
        Self { slots, service_ms, ..Self::default() }
    }
}

impl Slot<'_> {
    fn random(self) -> Random {
        random_for(self.config.seed + u64::from(self.repeat), self.workload, Level(self.value), "simulation")
    }

    /// A trial with nothing measured yet, on an idle machine.
    pub fn blank(self) -> Trial {
        let (workload, value) = (self.workload.to_owned(), Level(self.value));
        let window_ms = self.config.duration_ms;
        let trial = Trial {
            workload,
            value,
            repeat: self.repeat,
            times: TrialTimes { window_ms, overhead_ms: 350.0, ..TrialTimes::default() },
            checks: TrialChecks { cleanup_complete: true, ..TrialChecks::default() },
            ..Default::default()
        };
        trial.using(0.1, 0.05, 0.05)
    }

    /// A trial that kept up `throughput`, with latency spread around `mean_ms`.
    pub fn steady(self, throughput: f64, mean_ms: f64) -> Trial {
        let mut random = self.random();
        self.shaped(throughput, |_, _| mean_ms * (0.7 - 0.3 * (1.0 - random.random::<f64>()).ln()))
    }

    /// A trial whose latency is a function of the operation and of how far the window has gone, from 0 to 1.
    pub fn shaped(self, throughput: f64, mut latency_ms: impl FnMut(&str, f64) -> f64) -> Trial {
        let weights = self.config.weights_at(self.workload, Level(self.value));
        let all = throughput * self.config.duration_ms / 1e3 / f64::from(weights.values().sum::<u32>());
        let mut trial = self.blank();
        for (name, weight) in weights {
            let count = (all * f64::from(weight)).round() as u64;
            let doublings = count.div_ceil(MOST_DISTINCT).next_power_of_two().ilog2();
            let distinct = count >> doublings;
            let mut blocks = vec![Vec::new(); BLOCKS];
            for at in (0..distinct).map(|index| index as f64 / distinct as f64) {
                blocks[(at * BLOCKS as f64) as usize].push(latency_ms(&name, at));
            }
            let repeated =
                |samples| (0..doublings).fold(Histogram::of_ms(samples), |half, _| Histogram::merged([&half, &half]));
            trial.operations.insert(name, operation(blocks.into_iter().map(repeated).collect()));
        }
        let mut trial = self.totalled(trial);
        if self.config.is_open_loop() {
            trial.counts.due = Some(trial.counts.samples);
            trial.counts.service = Some(trial.latency());
            trial.counts.connection_wait = Some(Histogram::of_ms([0.0]));
            trial.set_lateness(Histogram::of_ms([0.02, 0.03, 0.05]));
        }
        trial
    }

    /// An open-loop trial of a workload with one operation, simulated operation by operation.
    pub fn queued(self, queue: &Queue) -> Trial {
        let (config, mut random) = (self.config, self.random());
        let (window, gap) = (config.duration_ms, 1e3 / config.rate_at(Level(self.value)).unwrap());
        let mut connections = vec![f64::MIN; config.workers_at(Level(self.value)) as usize];
        let mut slots = vec![f64::MIN; queue.slots];
        let thawed = |time: f64, frozen: &Range<f64>| if frozen.contains(&time) { frozen.end } else { time };
        let (mut blocks, mut late, mut waits, mut services) = (vec![Vec::new(); BLOCKS], vec![], vec![], vec![]);
        let (mut due_in_window, mut finished, mut unsent, mut succeeded, mut last_end) = (0, 0, 0, 0, window);
        let dues = (0..).map(|index| index as f64 * gap - config.warmup_ms).take_while(|&due| due < window);
        for (index, due) in dues.enumerate() {
            let (connection, slot) = (index % connections.len(), index % slots.len());
            let block = &mut blocks[(due / window * BLOCKS as f64) as usize];
            let ready = thawed(due, &queue.generator_frozen) + 0.02 + 0.04 * random.random::<f64>();
            let sent = ready.max(connections[connection]);
            due_in_window += u64::from(due >= 0.0);
            if sent >= window {
                unsent += 1;
                block.push(window - due);
                continue;
            }
            let start = thawed(sent.max(slots[slot]), &queue.server_frozen);
            slots[slot] = start + queue.service_ms;
            let end = slots[slot] - 0.03 * queue.service_ms * (1.0 - random.random::<f64>()).ln();
            (connections[connection], last_end, succeeded) = (end, last_end.max(end), succeeded + 1);
            if end >= 0.0 {
                finished += u64::from(end < window);
                block.push(end - due);
                late.push(ready - due);
                waits.push(sent - ready);
                services.push(end - sent);
            }
        }
        let record = operation(blocks.into_iter().map(Histogram::of_ms).collect());
        let mut trial = self.blank();
        let record = OperationRecord { completed: finished, unsent, succeeded_total: succeeded, ..record };
        trial.operations.insert(self.workload.to_owned(), record);
        trial.set_lateness(Histogram::of_ms(late));
        trial.resources.generator.longest_stall_ms =
            queue.generator_frozen.end.min(window) - queue.generator_frozen.start;
        let mut trial = self.totalled(trial);
        trial.counts.due = Some(due_in_window);
        trial.counts.service = Some(Histogram::of_ms(services));
        trial.counts.connection_wait = Some(Histogram::of_ms(waits));
        trial.times.drain_ms = last_end - window;
        trial
    }

    fn totalled(self, trial: Trial) -> Trial {
        let sum = |count: fn(&OperationRecord) -> u64| trial.operations.values().map(count).sum::<u64>();
        let (completed, workers) = (sum(|of| of.completed), u64::from(self.config.workers_at(trial.value)));
        let worker = |index| Worker { completed: (completed + index) / workers, ..Default::default() };
        Trial {
            counts: TrialCounts {
                samples: sum(|of| of.samples),
                completed,
                finished: completed,
                unsent: sum(|of| of.unsent),
                succeeded_total: sum(|of| of.succeeded_total),
                ..trial.counts
            },
            workers: (0..workers).map(worker).collect(),
            ..trial
        }
    }
}

/// The record of an operation whose every sample succeeded in the window.
pub(crate) fn operation(blocks: Vec<Histogram>) -> OperationRecord {
    let latency = Histogram::merged(&blocks);
    let samples = latency.count();
    OperationRecord {
        samples,
        completed: samples,
        succeeded_total: samples * 6 / 5,
        latency,
        blocks,
        ..Default::default()
    }
}

impl Trial {
    /// Sets the cores that the server, its busiest thread and the generator used. The rest of the host is idle.
    pub(crate) fn using(mut self, server: f64, thread: f64, generator: f64) -> Self {
        let seconds = self.times.window_ms / 1e3;
        self.resources.server = ServerUsage {
            cpu_seconds: Some(server * seconds),
            busiest_thread_cpu_seconds: Some(thread * seconds),
            run_queue_seconds: Some(0.01 * seconds),
            disk_wait_share: Some(0.0),
            disk_write_bytes: Some(0),
            peak_rss_bytes: Some((24 << 20) + self.workers.len() as u64 * 90_000),
            cores: Some(2),
            ..Default::default()
        };
        self.resources.generator = Generator {
            cpu_seconds: Some(generator * seconds),
            busiest_thread_cpu_seconds: Some(generator * seconds),
            run_queue_seconds: Some(0.01 * seconds),
            peak_rss_bytes: Some(12 << 20),
            threads: 1,
            ..self.resources.generator
        };
        let idle_seconds = (1.98 - server - generator).max(0.0) * seconds;
        self.resources.host = Some(HostUsage { total_seconds: 2.0 * seconds, idle_seconds, ..Default::default() });
        self
    }

    /// Turns `count` successes of the first operation into errors.
    pub(crate) fn failing(mut self, count: u64, cause: &str) -> Self {
        let (operation, record) = self.operations.first_mut().unwrap();
        (record.errors, record.completed) = (record.errors + count, record.completed - count);
        let example = format!("the server answered with {cause}");
        self.counts.error_causes.push(ErrorCause { operation: operation.clone(), cause: cause.into(), count, example });
        (self.counts.errors, self.counts.completed) = (self.counts.errors + count, self.counts.completed - count);
        self.workers[0].errors += count;
        self
    }

    /// A broken invariant at this trial's place.
    pub(crate) fn finding(&self, invariant: &str, message: &str) -> Finding {
        let (workload, value, repeat) = (self.workload.clone(), self.value, self.repeat);
        Finding { invariant: invariant.into(), workload, value, repeat, message: message.into() }
    }

    pub(crate) fn set_lateness(&mut self, lateness: Histogram) {
        self.resources.generator.lateness_ms = Spread::of(&lateness);
        self.resources.generator.lateness = Some(lateness);
    }
}

/// A closed-loop trial of a server like the reference one: reads fill a core, and writes wait for the disk.
fn store_trial(slot: Slot<'_>) -> Trial {
    let (alone, peak) = match slot.workload {
        "head" => (24_000.0, 92_000.0),
        "tree" => (700.0, 1_150.0),
        "submit" => (420.0, 2_600.0),
        _ => (900.0, 2_400.0),
    };
    let mut random = slot.random();
    let throughput = (alone * slot.value).powi(-2).mul_add(peak * peak, 1.0).sqrt().recip() * peak;
    let throughput = throughput * random.random_range(0.98..1.02);
    let (mean_ms, load) = (slot.value / throughput * 1e3, (throughput / peak).min(1.0));
    let trial = slot.shaped(throughput, |operation, _| {
        let share = match (slot.workload, operation) {
            ("mixed", "head") => 0.2,
            ("mixed", "submit") => 2.6,
            _ => 1.0,
        };
        mean_ms * share * (0.7 - 0.3 * (1.0 - random.random::<f64>()).ln())
    });
    if !slot.config.writes(slot.workload) {
        return trial.using(1.05 * load, 0.98 * load, 0.6 * load);
    }
    let mut trial = trial.using(0.6 * load, 0.4 * load, 0.5 * load);
    trial.resources.server.disk_wait_share = Some(0.45 + 0.4 * load);
    trial.resources.server.disk_write_bytes = Some(trial.counts.completed * 20_000);
    trial
}

/// 4 workloads, 8 levels and 2 repeats. `tree` misses its objective at the top; the others qualify throughout.
pub(crate) fn default_ladder() -> Run {
    let levels = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0];
    scheduled(ladder(&["head", "tree", "submit", "mixed"], &levels), store_trial)
}

/// 100 to 700 a second against a server of 421: the knee is at 500, which is not held, and the rest is not run.
pub(crate) fn sweep_with_knee() -> Run {
    let config = sweep(&[100.0, 200.0, 300.0, 400.0, 500.0, 600.0, 700.0]);
    scheduled(config, |slot| slot.queued(&Queue::new(4, 9.5)))
}

/// A ladder of `submit` that has errors and loses a write at 16 clients.
pub(crate) fn with_finding() -> Run {
    scheduled(ladder(&["submit"], &[1.0, 4.0, 16.0]), |slot| {
        let mut trial = store_trial(slot);
        if (slot.value, slot.repeat) == (16.0, 2) {
            trial = trial.failing(3, "reset");
            trial
                .checks
                .findings
                .push(trial.finding("counter", "the head is 31,207, and 31,208 writes were acknowledged"));
        }
        trial
    })
}

/// A ladder of two workloads, cut off in the second pass of the first.
pub(crate) fn interrupted() -> Run {
    let Run { config, mut trials, .. } = scheduled(ladder(&["head", "submit"], &[1.0, 4.0, 16.0, 64.0]), store_trial);
    trials.truncate(6);
    Run { status: Status::Interrupted, ..run(config, trials) }
}
