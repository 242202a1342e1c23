//! Trials taken together: their merged histograms, and what they used of the machine.

use super::interval::{BUCKET_WIDTH, tenth};
use crate::analysis::{Point, ProcessResources, Reason, Resources, ServerResources, highest, ratio, total};
use crate::record::{BLOCKS, Cause, Config, CpuQuota, Histogram, HostUsage, Level, Run, Trial};
use indexmap::IndexSet;

/// The share of what was due that has to finish in the window.
pub const HELD: f64 = 0.98;

/// Whether an open-loop trial finished enough of what was due, give or take two operations.
pub fn held_rate(trial: &Trial) -> Option<bool> {
    trial.counts.due.filter(|_| trial.was_measured()).map(|due| trial.counts.finished as f64 + 2.0 >= HELD * due as f64)
}

impl Point {
    /// Its trials, but for those that a search set aside.
    pub(crate) fn counted_trials(&self) -> Vec<&Trial> {
        self.trials.iter().filter(|trial| !self.set_aside.contains(&trial.repeat)).collect()
    }

    /// The trials behind the figures: held and unheld ones are never pooled.
    pub(crate) fn pooled_trials(&self) -> Vec<&Trial> {
        pooled(&self.counted_trials())
    }

    /// Whether the intervals of the two points' p99 are clear of each other.
    pub(crate) fn differs_from(&self, other: &Self) -> Option<bool> {
        let (a, b) = (self.latency_ms.p99_interval?, other.latency_ms.p99_interval?);
        // Two bounds in one bucket can differ, because neither is ever above its own histogram's maximum.
        Some(a[1] * (1.0 + BUCKET_WIDTH) < b[0] || b[1] * (1.0 + BUCKET_WIDTH) < a[0])
    }

    /// A window in which the server died is partly empty, so its throughput is no figure of the server's.
    pub(crate) fn steady_throughput(&self) -> Option<f64> {
        self.throughput.filter(|_| !self.reasons.contains(&Reason::ServerDied))
    }
}

/// The trials that a point's figures come from: its unheld ones, if it has any.
pub fn pooled<'a>(trials: &[&'a Trial]) -> Vec<&'a Trial> {
    let unheld: Vec<&Trial> = trials.iter().copied().filter(|trial| held_rate(trial) == Some(false)).collect();
    if unheld.is_empty() { trials.iter().copied().filter(|trial| trial.was_measured()).collect() } else { unheld }
}

/// The circumstances of one point.
#[derive(Clone, Copy)]
pub struct PointContext<'a> {
    pub config: &'a Config,
    pub workload: &'a str,
    pub value: Level,
    pub host_cores: u32,
    /// The lowest mean service time at any value before this one.
    pub lighter_service_ms: Option<f64>,
}

impl<'a> PointContext<'a> {
    /// Those of a trial by itself, with no lighter load to go by.
    pub fn of(run: &'a Run, trial: &'a Trial) -> Self {
        let (config, host_cores) = (&run.config, run.host.cores);
        Self { config, workload: &trial.workload, value: trial.value, host_cores, lighter_service_ms: None }
    }

    pub fn is_flat_out(self) -> bool {
        self.config.is_flat_out(self.workload)
    }
}

/// One or more measured trials of a point.
pub struct Pool<'a> {
    pub context: PointContext<'a>,
    pub trials: Vec<&'a Trial>,
    pub latency: Histogram,
    pub service: Histogram,
    pub connection_wait: Histogram,
    pub lateness: Histogram,
}

impl<'a> Pool<'a> {
    pub fn new(context: PointContext<'a>, trials: Vec<&'a Trial>) -> Self {
        let merged =
            |part: fn(&Trial) -> Option<&Histogram>| Histogram::merged(trials.iter().copied().filter_map(part));
        Self {
            context,
            latency: Histogram::merged(trials.iter().flat_map(|trial| trial.operations.values()).map(|of| &of.latency)),
            service: merged(|trial| trial.counts.service.as_ref()),
            connection_wait: merged(|trial| trial.counts.connection_wait.as_ref()),
            lateness: merged(|trial| trial.resources.generator.lateness.as_ref()),
            trials,
        }
    }

    pub fn total(&self, count: impl Fn(&Trial) -> u64) -> u64 {
        total(self.trials.iter().map(|trial| count(trial)))
    }

    /// The share of the attempts that failed.
    pub fn error_rate(&self) -> Option<f64> {
        self.quotient(|trial| Some((trial.counts.errors as f64, trial.attempts() as f64)))
    }

    pub fn errors_by(&self, causes: &[Cause]) -> u64 {
        let all = self.trials.iter().flat_map(|trial| &trial.counts.error_causes);
        total(
            all.filter(|error| error.cause.parse().is_ok_and(|cause| causes.contains(&cause))).map(|error| error.count),
        )
    }

    /// The share of the attempts that timed out.
    pub fn timeout_rate(&self) -> f64 {
        let attempts = self.total(Trial::attempts);
        ratio(self.errors_by(&[Cause::Timeout]) as f64, attempts as f64).unwrap_or(0.0)
    }

    /// One sum over another, from the trials that observed both.
    fn quotient(&self, parts: impl Fn(&'a Trial) -> Option<(f64, f64)>) -> Option<f64> {
        let (over, under) = self.trials.iter().copied().filter_map(parts).reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
        ratio(over, under)
    }

    /// An amount for each second of window. Of CPU seconds, that is cores.
    pub fn per_second(&self, amount: impl Fn(&'a Trial) -> Option<f64>) -> Option<f64> {
        self.quotient(|trial| Some((amount(trial)?, trial.times.window_ms / 1e3)))
    }

    /// Whether a rate was lost only because the first replies took longer than the warm-up. A server that falls
    /// behind also gets slower through the window, and this one did not.
    pub fn warmup_was_too_short(&self) -> bool {
        let explains = |trial: &Trial| {
            let block = |at| tenth(trial.operations.values(), at..at + 1);
            let (first, last, due) = (block(0), block(BLOCKS - 1), trial.counts.due? as f64);
            let given_ms = trial.times.warmup_ms.unwrap_or(self.context.config.warmup_ms);
            let warmup_ms = trial.times.auto_warmup.map_or(given_ms, |warmup| warmup.length_ms);
            let silent = ratio(first.quantile_ms(0.95)? - warmup_ms, trial.times.window_ms)?;
            let growth_ms = last.quantile_ms(0.5)? - first.quantile_ms(0.5)? * (1.0 + BUCKET_WIDTH);
            let is_steady = trial.counts.unsent == 0 && growth_ms <= (1.0 - HELD) * trial.times.window_ms;
            Some(is_steady && trial.counts.finished as f64 + 2.0 >= (HELD - silent) * due)
        };
        self.trials.iter().all(|trial| held_rate(trial) == Some(false) && explains(trial) == Some(true))
    }

    pub fn longest_stall_ms(&self) -> f64 {
        highest(self.trials.iter().map(|trial| trial.resources.generator.longest_stall_ms)).unwrap_or(0.0)
    }

    pub fn resources(&self) -> Resources {
        let host = |part: fn(&HostUsage) -> f64| {
            self.quotient(|trial| trial.resources.host.as_ref().map(|host| (part(host), host.total_seconds)))
        };
        let services: IndexSet<&String> =
            self.trials.iter().flat_map(|trial| trial.resources.services.keys()).collect();
        let each = Resources {
            total_cpu_ms_per_operation: None,
            server: self.server_resources(None),
            services: services.into_iter().map(|name| (name.to_owned(), self.server_resources(Some(name)))).collect(),
            generator_cores: self.per_second(|trial| trial.resources.generator.cpu_seconds),
            host_idle: host(|host| host.idle_seconds),
            host_io_wait: host(|host| host.io_wait_seconds),
            host_stolen: host(|host| host.stolen_seconds),
        };
        Resources { total_cpu_ms_per_operation: each.total(|server| server.cpu_ms_per_operation), ..each }
    }

    fn server_resources(&self, service: Option<&str>) -> ServerResources {
        let of = |trial: &'a Trial| trial.usage(service);
        ServerResources {
            cores: self.per_second(|trial| of(trial)?.cpu_seconds),
            busiest_thread: self.per_second(|trial| of(trial)?.busiest_thread_cpu_seconds),
            cpu_ms_per_operation: self
                .quotient(|trial| Some((of(trial)?.cpu_seconds? * 1e3, trial.counts.completed as f64))),
            peak_rss_bytes: self.trials.iter().filter_map(|trial| of(trial)?.peak_rss_bytes).max(),
            disk_write_bytes_per_second: self.per_second(|trial| Some(of(trial)?.disk_write_bytes? as f64)),
            disk_wait: self.quotient(|trial| Some((of(trial)?.disk_wait_share?, 1.0))),
            quota: self.trials.iter().find_map(|trial| of(trial)?.quota).map(|quota| CpuQuota {
                throttled_share: self.quotient(|trial| Some((of(trial)?.quota?.throttled_share, 1.0))).unwrap_or(0.0),
                ..quota
            }),
            processes: (0..)
                .map_while(|rank| {
                    // Each trial has processes of its own, so they are matched by how busy they were.
                    let process = |trial| of(trial)?.processes.get(rank);
                    let name = self.trials.iter().find_map(|trial| process(trial))?.name.clone();
                    Some(ProcessResources { name, cores: self.per_second(|trial| Some(process(trial)?.cpu_seconds))? })
                })
                .collect(),
        }
    }
}
