//! Trials taken together: their merged histograms, and what they used of the machine.

use super::interval::BUCKET_WIDTH;
use crate::analysis::{ProcessResources, Resources, ServerResources, highest, ratio, total};
use crate::record::{BLOCKS, Config, CpuQuota, Histogram, HostUsage, Level, ServerUsage, Stage, Trial, cause};
use indexmap::IndexSet;

/// A thread or a set of cores that is busy for this share of the time has nothing left to give.
pub const FULL: f64 = 0.85;
/// A group that is stopped in this share of the kernel's periods is held back by its quota.
const THROTTLED: f64 = 0.2;
/// From this share of failed attempts on, the failures shape the figures.
pub const MANY_ERRORS: f64 = 0.05;
/// The share of what was due that has to finish in the window.
const HELD: f64 = 0.98;

/// Whether the trial got as far as its window.
pub fn was_measured(trial: &Trial) -> bool {
    !trial.failure.as_ref().is_some_and(|failure| matches!(failure.stage, Stage::Setup | Stage::Connection))
}

/// Whether the server or a service ended by itself.
pub fn died(trial: &Trial) -> bool {
    trial.failure.as_ref().is_some_and(|failure| failure.stage == Stage::Load)
}

/// Whether an open-loop trial finished enough of what was due, give or take two operations.
pub fn held_rate(trial: &Trial) -> Option<bool> {
    trial.due.filter(|_| was_measured(trial)).map(|due| trial.finished as f64 + 2.0 >= HELD * due as f64)
}

/// The trials that a point's figures come from: its unheld ones, if it has any.
pub fn pooled(trials: &[Trial]) -> Vec<&Trial> {
    let unheld: Vec<&Trial> = trials.iter().filter(|trial| held_rate(trial) == Some(false)).collect();
    if unheld.is_empty() { trials.iter().filter(|trial| was_measured(trial)).collect() } else { unheld }
}

/// The circumstances of one point.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub config: &'a Config,
    pub workload: &'a str,
    pub value: Level,
    pub host_cores: u32,
    /// The lowest mean service time at any value before this one.
    pub lighter_service_ms: Option<f64>,
}

/// One or more measured trials of a point.
pub struct Pool<'a> {
    pub setting: Setting<'a>,
    pub trials: Vec<&'a Trial>,
    pub latency: Histogram,
    pub service: Histogram,
    pub connection_wait: Histogram,
    pub lateness: Histogram,
}

impl<'a> Pool<'a> {
    pub fn new(setting: Setting<'a>, trials: Vec<&'a Trial>) -> Self {
        let merged =
            |part: fn(&Trial) -> Option<&Histogram>| Histogram::merged(trials.iter().copied().filter_map(part));
        Self {
            setting,
            latency: Histogram::merged(trials.iter().flat_map(|trial| trial.operations.values()).map(|of| &of.latency)),
            service: merged(|trial| trial.service.as_ref()),
            connection_wait: merged(|trial| trial.connection_wait.as_ref()),
            lateness: merged(|trial| trial.generator.lateness.as_ref()),
            trials,
        }
    }

    pub fn total(&self, count: impl Fn(&Trial) -> u64) -> u64 {
        total(self.trials.iter().map(|trial| count(trial)))
    }

    /// The share of the attempts that failed.
    pub fn error_rate(&self) -> Option<f64> {
        self.quotient(|trial| Some((trial.errors as f64, trial.samples.saturating_sub(trial.unsent) as f64)))
    }

    /// The share of the attempts that timed out.
    pub fn timeout_rate(&self) -> f64 {
        let timeouts = |trial: &Trial| {
            total(trial.error_causes.iter().filter(|error| error.cause == cause::TIMEOUT).map(|error| error.count))
        };
        self.quotient(|trial| Some((timeouts(trial) as f64, trial.samples.saturating_sub(trial.unsent) as f64)))
            .unwrap_or(0.0)
    }

    /// One sum over another, from the trials that observed both.
    fn quotient(&self, parts: impl Fn(&'a Trial) -> Option<(f64, f64)>) -> Option<f64> {
        let (over, under) = self.trials.iter().copied().filter_map(parts).reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
        ratio(over, under)
    }

    /// An amount for each second of window. Of CPU seconds, that is cores.
    pub fn per_second(&self, amount: impl Fn(&'a Trial) -> Option<f64>) -> Option<f64> {
        self.quotient(|trial| Some((amount(trial)?, trial.window_ms / 1e3)))
    }

    /// Whether a rate was lost only because the first replies took longer than the warm-up. A server that falls
    /// behind also gets slower through the window, and this one did not.
    pub fn warmup_was_too_short(&self) -> bool {
        let explains = |trial: &Trial| {
            let block = |at| Histogram::merged(trial.operations.values().filter_map(|of| of.blocks.get(at)));
            let (first, last, due) = (block(0), block(BLOCKS - 1), trial.due? as f64);
            let warmup_ms = trial.auto_warmup.map_or(self.setting.config.warmup_ms, |warmup| warmup.length_ms);
            let silent = ratio(first.quantile_ms(0.95)? - warmup_ms, trial.window_ms)?;
            let growth_ms = last.quantile_ms(0.5)? - first.quantile_ms(0.5)? * (1.0 + BUCKET_WIDTH);
            let is_steady = trial.unsent == 0 && growth_ms <= (1.0 - HELD) * trial.window_ms;
            Some(is_steady && trial.finished as f64 + 2.0 >= (HELD - silent) * due)
        };
        self.trials.iter().all(|trial| held_rate(trial) == Some(false) && explains(trial) == Some(true))
    }

    pub fn longest_stall_ms(&self) -> f64 {
        highest(self.trials.iter().map(|trial| trial.generator.longest_stall_ms)).unwrap_or(0.0)
    }

    pub fn resources(&self) -> Resources {
        let host = |part: fn(&HostUsage) -> f64| {
            self.quotient(|trial| trial.host.as_ref().map(|host| (part(host), host.total_seconds)))
        };
        let services = self.service_names().into_iter();
        Resources {
            server: self.server_resources(None),
            services: services.map(|name| (name.to_owned(), self.server_resources(Some(name)))).collect(),
            generator_cores: self.per_second(|trial| trial.generator.cpu_seconds),
            host_idle: host(|host| host.idle_seconds),
            host_io_wait: host(|host| host.io_wait_seconds),
            host_stolen: host(|host| host.stolen_seconds),
        }
    }

    fn service_names(&self) -> IndexSet<&'a str> {
        self.trials.iter().flat_map(|trial| trial.services.keys()).map(String::as_str).collect()
    }

    fn server_resources(&self, service: Option<&str>) -> ServerResources {
        let of = |trial| usage(trial, service);
        ServerResources {
            cores: self.per_second(|trial| of(trial)?.cpu_seconds),
            busiest_thread: self.per_second(|trial| of(trial)?.busiest_thread_cpu_seconds),
            cpu_ms_per_operation: self.quotient(|trial| Some((of(trial)?.cpu_seconds? * 1e3, trial.completed as f64))),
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

    /// The target and then its services, as far as their CPU was observed.
    pub fn servers(&self) -> Vec<Server<'a>> {
        let server = |service: Option<&'a str>| {
            let resources = self.server_resources(service);
            let allowed = self.trials.iter().find_map(|trial| usage(trial, service)?.cores);
            Some(Server {
                service,
                cores: resources.cores?,
                allowed: f64::from(allowed.unwrap_or(self.setting.host_cores).max(1)),
                thread: resources.busiest_thread.unwrap_or(0.0),
                queued: self.per_second(|trial| usage(trial, service)?.run_queue_seconds).unwrap_or(0.0),
                disk_wait: resources.disk_wait,
                disk_bytes: resources.disk_write_bytes_per_second.unwrap_or(0.0),
                quota: resources.quota,
                processes: resources.processes,
            })
        };
        std::iter::once(None).chain(self.service_names().into_iter().map(Some)).filter_map(server).collect()
    }
}

fn usage<'a>(trial: &'a Trial, service: Option<&str>) -> Option<&'a ServerUsage> {
    service.map_or(Some(&trial.server), |name| trial.services.get(name))
}

/// How busy the target or one service was, in cores or shares of the window.
pub struct Server<'a> {
    /// `None` for the target.
    pub service: Option<&'a str>,
    pub cores: f64,
    pub allowed: f64,
    /// Its busiest thread.
    pub thread: f64,
    /// Threads that were ready to run and had no core.
    pub queued: f64,
    pub disk_wait: Option<f64>,
    /// Written each second.
    pub disk_bytes: f64,
    pub quota: Option<CpuQuota>,
    pub processes: Vec<ProcessResources>,
}

impl Server<'_> {
    pub fn is_cpu_bound(&self) -> bool {
        self.thread >= FULL || self.cores >= FULL * self.allowed || self.exhausted_quota().is_some()
    }

    /// Its quota, if the kernel often stopped its group for being over it.
    pub fn exhausted_quota(&self) -> Option<CpuQuota> {
        self.quota.filter(|quota| quota.throttled_share >= THROTTLED)
    }
}
