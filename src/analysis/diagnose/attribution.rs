//! The one answer to "was it the generator, or the host?". The server answers only for what was neither.

use super::stations::{ServerStations, Stations, usual_service_ms};
use super::thresholds::*;
use crate::analysis::stats::pool::Pool;
use crate::analysis::{Attribution, Reason};
use crate::humanize::{counted, grouped, latency, latency_or_more, percent};
use crate::record::{Cause, Parameter};

/// Something about a point that may not be the server's doing.
#[derive(Clone, Copy)]
pub enum Symptom {
    Latency(Excess),
    /// Operations that were due did not finish.
    Backlog,
    Errors,
    IdleWorker,
    /// It went no faster.
    Pace,
}

/// A quantile of latency that is over what it may be.
#[derive(Clone, Copy)]
pub struct Excess {
    pub q: f64,
    pub observed_ms: f64,
    pub limit_ms: f64,
}

impl Excess {
    fn is_explained_by(self, delay_ms: f64) -> bool {
        delay_ms >= MOST_OF_LATENCY * self.observed_ms
            || (delay_ms >= PART_OF_LATENCY * self.observed_ms && self.observed_ms - delay_ms <= self.limit_ms)
    }
}

/// A limit of the generator or of the host that explains a symptom.
#[derive(Clone, Debug)]
pub struct Interference {
    pub reason: Reason,
    /// A sentence with the figures.
    pub evidence: String,
    advice: &'static str,
}

const QUIETER: &str = "Run on a quieter machine, or give the generator its own cores with --pin.";

impl Interference {
    fn generator(evidence: String, advice: &'static str) -> Self {
        Self { reason: Reason::GeneratorLimited, evidence, advice }
    }

    pub fn attribution(&self) -> Attribution {
        if self.reason == Reason::HostLimited { Attribution::Host } else { Attribution::Generator }
    }

    pub fn note(&self) -> String {
        format!("{} {}", self.evidence, self.advice)
    }
}

/// The generator's own delay at a quantile. Operations left unsent have no lateness sample, so a
/// stall that lasts to the end of the window shows only in the heartbeat.
pub fn own_delay_ms(pool: &Pool<'_>, q: f64) -> f64 {
    let window_ms: f64 = pool.trials.iter().map(|trial| trial.times.window_ms).sum();
    pool.lateness.quantile_ms(q).unwrap_or(0.0).max(pool.longest_stall_ms() - (1.0 - q) * window_ms.max(0.0))
}

impl Stations<'_> {
    /// What explains a symptom, if the server does not. For each symptom the first rule that applies decides.
    pub fn interference(&self, symptom: Symptom) -> Option<Interference> {
        let (pool, config) = (self.pool, self.pool.context.config);
        // Whatever made a backlog also made the tail.
        let tail = || Some(Excess { q: 0.99, observed_ms: pool.latency.quantile_ms(0.99)?, limit_ms: 0.0 });
        match symptom {
            Symptom::Errors => self.own_errors(),
            Symptom::IdleWorker => {
                let stalls = |window_ms| pool.longest_stall_ms() >= MOST_OF_LATENCY * window_ms;
                let stalled = pool.trials.iter().any(|trial| stalls(trial.times.window_ms));
                stalled.then(|| self.stall()).or_else(|| self.busy_generator())
            }
            Symptom::Backlog => self.interference(Symptom::Latency(tail()?)),
            // A quota that both share stops both at once, and whoever used most of it answers for that.
            _ if self.any_server(|server| server.is_throttled() && server.cores.used >= self.generator_cores) => None,
            Symptom::Latency(excess) => (self.late_generator(excess).or_else(|| self.busy_generator()))
                // In a sweep of the connections, running out of them is the result.
                .or_else(|| self.too_few_connections(excess).filter(|_| config.parameter != Parameter::MaxInFlight))
                .or_else(|| self.crowded_host()),
            Symptom::Pace => {
                // When both ends are flat out, the busier one sets the pace.
                let own = self.load_thread.map_or(0.0, |thread| thread.used);
                let is_outdone = self.any_server(|server| server.is_cpu_bound() && server.thread.used >= own);
                (self.busy_generator().filter(|_| !is_outdone).or_else(|| self.too_few_connections(tail()?)))
                    .or_else(|| self.crowded_host())
            }
        }
    }

    fn any_server(&self, test: impl Fn(&ServerStations<'_>) -> bool) -> bool {
        self.servers.iter().any(test)
    }

    /// Every error has to be the generator's.
    fn own_errors(&self) -> Option<Interference> {
        let pool = self.pool;
        let was_frozen = pool.latency.max_ms().is_some_and(|max| pool.longest_stall_ms() >= MOST_OF_LATENCY * max);
        let timeouts = if was_frozen { pool.errors_by(&[Cause::Timeout]) } else { 0 };
        let all = pool.total(|trial| crate::analysis::total(trial.counts.error_causes.iter().map(|error| error.count)));
        let (lack, advice) = match self.connections.errors {
            own if all == 0 || own.saturating_add(timeouts) < all => return None,
            0 => return Some(self.stall()),
            _ if pool.errors_by(&[Cause::OutOfPorts]) > 0 => ("local ports", "Reuse connections, or lower the load."),
            _ => ("file descriptors", "Raise the limit (ulimit -n), or use fewer connections."),
        };
        Some(Interference::generator(format!("The generator ran out of {lack}."), advice))
    }

    fn stall(&self) -> Interference {
        let length = latency(self.pool.longest_stall_ms());
        Interference::generator(format!("The generator itself stood still for {length}."), QUIETER)
    }

    fn late_generator(&self, excess: Excess) -> Option<Interference> {
        let pool = self.pool;
        if !pool.context.config.is_open_loop() {
            // A stall of a closed loop lengthens one operation of each worker, so it explains only a thin tail.
            let allowed = (1.0 - excess.q) * pool.latency.count() as f64;
            let lengthened = pool.total(|trial| trial.workers.len() as u64) as f64;
            let is_thin = pool.latency.count_over(excess.limit_ms) as f64 <= allowed + lengthened;
            return (is_thin && excess.is_explained_by(pool.longest_stall_ms())).then(|| self.stall());
        }
        let delay_ms = Some(own_delay_ms(pool, excess.q)).filter(|&delay_ms| excess.is_explained_by(delay_ms))?;
        let is_bound = pool.total(|trial| trial.counts.unsent) > 0;
        let (late, observed) = (latency(delay_ms), latency_or_more(excess.observed_ms, is_bound));
        let evidence = format!("The generator itself was {late} late at p{:.0}, of {observed}.", excess.q * 100.0);
        Some(Interference::generator(evidence, QUIETER))
    }

    fn busy_generator(&self) -> Option<Interference> {
        let (thread, context) = (self.load_thread?, self.pool.context);
        let (running, queued) = (percent(thread.utilisation()), thread.saturation);
        if thread.used >= GENERATOR_FULL {
            let evidence = format!("A load thread of the generator used {running} of a core.");
            return Some(Interference::generator(evidence, "Give it more --threads, on a machine with more cores."));
        }
        // A server that fills the cores keeps the generator waiting too, and is still what ran out.
        let is_crowded_out = self.is_cpu_bound()
            || self.server_cores() >= SLACK * f64::from(context.host_cores.max(1))
            || (!context.config.pin && self.any_server(|server| server.cores.saturation >= CAUSES_CROWDING * queued));
        let is_starved = queued >= STARVED || (queued >= OFTEN_QUEUED && thread.used + queued >= GENERATOR_FULL);
        let queued = percent(queued.min(1.0));
        let evidence =
            format!("The generator was starved of CPU: it waited for a core {queued} of the time and ran {running}.");
        (is_starved && !is_crowded_out).then(|| Interference::generator(evidence, QUIETER))
    }

    /// A queue inside the server also ties up every connection, but it shows as a longer service time.
    /// A frozen server makes operations wait although the usual service time needs few connections.
    fn too_few_connections(&self, excess: Excess) -> Option<Interference> {
        let (pool, connections) = (self.pool, self.connections);
        let usual_ms = usual_service_ms(pool, connections.size)?;
        let is_limit = connections.saturation > 0.0
            && connections.utilisation() >= CONNECTIONS_BUSY
            && excess.is_explained_by(pool.connection_wait.quantile_ms(excess.q)?)
            && pool.error_rate() < Some(MANY_ERRORS)
            && pool.service.mean_ms()? <= FLAT * usual_ms
            && !self.is_cpu_bound();
        let evidence = format!(
            "Operations waited for the generator's {} while service time stayed near {}; this rate keeps about {} busy.",
            counted(connections.size as u64, "connection"),
            latency(usual_ms),
            grouped(connections.used.ceil()),
        );
        let advice = "Raise max_in_flight (--max-in-flight).";
        is_limit.then_some(Interference { reason: Reason::InFlightLimited, evidence, advice })
    }

    /// Strangers can fill the machine and hardly touch a server that mostly sleeps, or one that has a core to itself.
    fn crowded_host(&self) -> Option<Interference> {
        let host = self.host?;
        let is_starved = |server: &ServerStations<'_>| {
            let cores = server.cores;
            !server.is_cpu_bound() && cores.saturation >= OFTEN_QUEUED && cores.used + cores.saturation >= FULL
        };
        let is_crowded = host.utilisation() >= FULL && self.other_work()? + host.saturation >= OTHER_WORK * host.size;
        let advice = "Stop other work, or measure on a dedicated machine.";
        let evidence = self.use_of_host().filter(|_| is_crowded && self.any_server(is_starved))?;
        Some(Interference { reason: Reason::HostLimited, evidence, advice })
    }

    /// Who used the machine, in a sentence.
    pub fn use_of_host(&self) -> Option<String> {
        let (host, other) = (self.host?, self.least_other_work()?);
        let at_least = if self.is_alone() { "" } else { "at least " };
        let users = self.cores_by_user(Some(format!("other work {at_least}{other:.2}")));
        let (busy, cores) = (percent(host.utilisation()), counted(host.size as u64, "core"));
        let at_least = if host.utilisation() < 0.995 { at_least } else { "" };
        Some(format!("The machine was {at_least}{busy} busy: of {cores} {users}.{}", self.use_by_hypervisor()))
    }

    /// A sentence to follow another, if the hypervisor took anything.
    pub fn use_by_hypervisor(&self) -> String {
        match self.host {
            Some(host) if host.saturation >= 0.005 => format!(" The hypervisor took {:.2}.", host.saturation),
            _ => String::new(),
        }
    }
}
