//! Whether a shortfall is the generator's doing. The server answers only for what is not.

use crate::analysis::Reason;
use crate::analysis::stats::pool::{MANY_ERRORS, Pool};
use crate::humanize::{counted, latency, percent};
use crate::record::{Histogram, Parameter, Trial, cause};

/// A load thread that runs, or is ready to, for this share of the window sets the pace itself.
const GENERATOR_FULL: f64 = 0.9;
/// Service time up to this multiple of that under lighter load counts as flat.
const FLAT: f64 = 1.5;
/// With this many connections busy and nothing to compare with, a queue inside the server is the likelier cause.
const AMPLE_CONNECTIONS: u32 = 128;

/// A limit of the generator that explains a shortfall.
#[derive(Clone, Debug)]
pub struct Excuse {
    pub reason: Reason,
    /// A sentence with the figures.
    pub evidence: String,
    pub advice: &'static str,
}

impl Excuse {
    fn generator(evidence: String, advice: &'static str) -> Self {
        Self { reason: Reason::GeneratorLimited, evidence, advice }
    }

    pub fn note(&self) -> String {
        format!("{} {}", self.evidence, self.advice)
    }
}

const QUIETER: &str = "Run on a quieter machine, or give the generator its own cores with --pin.";

/// A quantile of latency that is over what it may be.
#[derive(Clone, Copy)]
pub struct Excess {
    pub q: f64,
    pub observed_ms: f64,
    pub limit_ms: f64,
}

impl Excess {
    /// A delay explains the excess if it is half the latency, or a fifth and all that is over the limit.
    /// Half is enough because the burst that follows a delay queues at the server too.
    fn is_explained_by(self, delay_ms: f64) -> bool {
        delay_ms >= 0.5 * self.observed_ms
            || (delay_ms >= 0.2 * self.observed_ms && self.observed_ms - delay_ms <= self.limit_ms)
    }
}

/// How many samples are over a limit.
pub fn count_over(histogram: &Histogram, limit_ms: f64) -> u64 {
    histogram.buckets_ms().filter(|bucket| bucket.0 > limit_ms).map(|bucket| bucket.1).sum()
}

impl Pool<'_> {
    pub fn excuse_for_latency(&self, excess: Excess) -> Option<Excuse> {
        // A quota that both share stops both at once, and whoever used most of it answers for that.
        let own_cores = self.per_second(|trial| trial.generator.cpu_seconds).unwrap_or(0.0);
        if self.servers().iter().any(|server| server.exhausted_quota().is_some() && server.cores >= own_cores) {
            return None;
        }
        if !self.setting.config.is_open_loop() {
            return self.stall_behind(excess).or_else(|| self.generator_out_of_cpu());
        }
        // In a sweep of the connections, running out of them is the result and no excuse.
        let swept = self.setting.config.parameter == Parameter::MaxInFlight;
        (self.lateness_behind(excess).or_else(|| self.generator_out_of_cpu()))
            .or_else(|| self.connections_behind(excess).filter(|_| !swept))
    }

    /// What was not finished is a backlog, and whatever made the backlog also made the tail.
    pub fn backlog(&self) -> Option<Excess> {
        Some(Excess { q: 0.99, observed_ms: self.latency.quantile_ms(0.99)?, limit_ms: 0.0 })
    }

    pub fn excuse_for_idleness(&self) -> Option<Excuse> {
        let stalled = self.trials.iter().any(|trial| trial.generator.longest_stall_ms >= 0.5 * trial.window_ms);
        stalled.then(|| self.stall()).or_else(|| self.generator_out_of_cpu())
    }

    pub fn excuse_for_errors(&self, trial: &Trial) -> Option<Excuse> {
        let frozen = self.latency.max_ms().is_some_and(|max| self.longest_stall_ms() >= 0.5 * max);
        let excuse = |cause: &str| match cause {
            cause::OUT_OF_DESCRIPTORS => Some(Excuse::generator(
                "The generator ran out of file descriptors.".into(),
                "Raise the limit (ulimit -n), or use fewer connections.",
            )),
            cause::OUT_OF_PORTS => Some(Excuse::generator(
                "The generator ran out of local ports.".into(),
                "Reuse connections, or lower the load.",
            )),
            cause::TIMEOUT if frozen => Some(self.stall()),
            _ => None,
        };
        trial.error_causes.iter().map(|error| excuse(&error.cause)).collect::<Option<Vec<_>>>()?.pop()
    }

    fn stall(&self) -> Excuse {
        Excuse::generator(
            format!("The generator itself stood still for {}.", latency(self.longest_stall_ms())),
            QUIETER,
        )
    }

    /// The generator's own delay at a quantile. Operations left unsent have no lateness sample, so a
    /// stall that lasts to the end of the window shows only in the heartbeat.
    pub fn own_delay_ms(&self, q: f64) -> f64 {
        let window_ms: f64 = self.trials.iter().map(|trial| trial.window_ms).sum();
        self.lateness.quantile_ms(q).unwrap_or(0.0).max(self.longest_stall_ms() - (1.0 - q) * window_ms.max(0.0))
    }

    fn lateness_behind(&self, excess: Excess) -> Option<Excuse> {
        let delay_ms = self.own_delay_ms(excess.q);
        excess.is_explained_by(delay_ms).then(|| {
            let (late, observed) = (latency(delay_ms), latency(excess.observed_ms));
            let evidence = format!("The generator itself was {late} late at p{:.0}, of {observed}.", excess.q * 100.0);
            Excuse::generator(evidence, QUIETER)
        })
    }

    /// A stall of a closed loop lengthens one operation of each worker, so it explains only a thin tail.
    fn stall_behind(&self, excess: Excess) -> Option<Excuse> {
        let lengthened = self.total(|trial| trial.workers.len() as u64) as f64;
        let allowed = (1.0 - excess.q) * self.latency.count() as f64;
        let is_thin = count_over(&self.latency, excess.limit_ms) as f64 <= allowed + lengthened;
        (is_thin && excess.is_explained_by(self.longest_stall_ms())).then(|| self.stall())
    }

    /// The share of the window that the busiest load thread ran.
    pub fn generator_thread(&self) -> Option<f64> {
        self.per_second(|trial| trial.generator.busiest_thread_cpu_seconds)
    }

    /// When both ends are flat out, the busier one sets the pace.
    pub fn generator_sets_pace(&self) -> Option<Excuse> {
        let own = self.generator_thread()?;
        let outdone = self.servers().iter().any(|server| server.is_cpu_bound() && server.thread >= own);
        self.generator_out_of_cpu().filter(|_| !outdone)
    }

    fn generator_out_of_cpu(&self) -> Option<Excuse> {
        let running = self.generator_thread()?;
        if running >= GENERATOR_FULL {
            let evidence = format!("A load thread of the generator used {} of a core.", percent(running.min(1.0)));
            return Some(Excuse::generator(evidence, "Give it more --threads, on a machine with more cores."));
        }
        let queued = self.per_second(|trial| trial.generator.run_queue_seconds)?;
        // A server that fills the cores keeps the generator waiting too, and is still what ran out.
        let servers = self.servers();
        let crowded_out = servers.iter().any(|server| server.is_cpu_bound())
            || servers.iter().map(|server| server.cores).sum::<f64>()
                >= 0.6 * f64::from(self.setting.host_cores.max(1))
            || (!self.setting.config.pin && servers.iter().any(|server| server.queued >= 2.0 * queued));
        let is_starved = queued >= 0.5 || (queued >= 0.25 && running + queued >= GENERATOR_FULL);
        (is_starved && !crowded_out).then(|| {
            let (queued, running) = (percent(queued.min(1.0)), percent(running));
            let evidence = format!(
                "The generator was starved of CPU: it waited for a core {queued} of the time and ran {running}."
            );
            Excuse::generator(evidence, QUIETER)
        })
    }

    /// Whether waiting for a free connection makes up the excess.
    fn waited_for_connections(&self, excess: Excess) -> bool {
        self.connection_wait.quantile_ms(excess.q).is_some_and(|wait_ms| excess.is_explained_by(wait_ms))
    }

    /// A queue inside the server also ties up every connection, but it shows as a longer service time.
    pub fn connections_behind(&self, excess: Excess) -> Option<Excuse> {
        let setting = self.setting;
        let connections = setting.config.workers_at(setting.value);
        let mean_ms = self.service.mean_ms()?;
        let own_median = || self.service.quantile_ms(0.5).filter(|_| connections < AMPLE_CONNECTIONS);
        let usual_ms = setting.lighter_service_ms.or_else(own_median)?;
        // Little's law. A frozen server makes operations wait although the usual service time needs few connections.
        let needed = setting.config.rate_at(setting.value)? * usual_ms.min(mean_ms) / 1e3;
        let limited = self.waited_for_connections(excess)
            && self.error_rate() < Some(MANY_ERRORS)
            && mean_ms <= FLAT * usual_ms
            && needed >= 0.5 * f64::from(connections)
            && !self.servers().iter().any(|server| server.is_cpu_bound());
        limited.then(|| Excuse {
            reason: Reason::InFlightLimited,
            evidence: format!(
                "Operations waited for the generator's {} while service time stayed near {}; this rate keeps about {} busy.",
                counted(connections.into(), "connection"),
                latency(usual_ms.min(mean_ms)),
                crate::humanize::grouped(needed.ceil()),
            ),
            advice: "Raise max_in_flight (--max-in-flight).",
        })
    }
}
