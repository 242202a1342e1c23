//! Everything that operations can queue at, and how full each was, after Brendan Gregg's USE method.

use super::thresholds::{AMPLE_CONNECTIONS, FULL, FULL_IN_SLICES, IO_WAIT_CREDIT, STARVED, THROTTLED};
use crate::analysis::ServerResources;
use crate::analysis::stats::pool::{PointContext, Pool};
use crate::humanize::list;
use crate::record::{Cause, Pairing, Run, Trial};

/// One thing that operations can queue at.
#[derive(Clone, Copy, Debug, Default)]
pub struct Station {
    /// How much of it there is, in cores or connections; 1 for a thread or a disk.
    pub size: f64,
    /// How much of it was in use, on average.
    pub used: f64,
    /// What had to wait for it. Each station says in what unit.
    pub saturation: f64,
    /// Attempts that failed for lack of it.
    pub errors: u64,
}

impl Station {
    fn new(size: f64, used: f64, saturation: f64) -> Self {
        Self { size, used, saturation, errors: 0 }
    }

    pub fn utilisation(self) -> f64 {
        (self.used / self.size).min(1.0)
    }
}

/// The stations of one point. What was not observed is absent.
pub struct Stations<'a> {
    pub pool: &'a Pool<'a>,
    /// The generator's busiest thread. Its saturation is the share of the time that it waited for a core.
    pub load_thread: Option<Station>,
    /// In use are those that the rate needs at the usual service time. Saturation is the p99 wait for one, in ms.
    pub connections: Station,
    /// The machine's cores; in slices, the least that was in use during this side's. Its saturation is the cores that the hypervisor took.
    pub host: Option<Station>,
    /// The target, and then its services.
    pub servers: Vec<ServerStations<'a>>,
    pub generator_cores: f64,
    /// The most cores that can have stood idle while some task waited for the disk.
    pub io_wait_cores: Option<f64>,
}

/// The stations of the target or of one service.
pub struct ServerStations<'a> {
    /// `None` for the target.
    pub service: Option<&'a str>,
    /// The cores that it may run on. Their saturation is its threads that were ready and had no core.
    pub cores: Station,
    /// Its busiest thread, with the same saturation.
    pub thread: Station,
    /// Its cgroup's CPU quota. The saturation is the share of periods in which the kernel stopped the group.
    pub quota: Option<Station>,
    /// In use while one of its threads is blocked on it.
    pub disk: Option<Station>,
    pub resources: ServerResources,
}

impl<'a> Stations<'a> {
    pub fn of(pool: &'a Pool<'a>) -> Self {
        let mut resources = pool.resources();
        let cores = f64::from(pool.context.host_cores.max(1));
        let waiting_cores = resources.host_io_wait.unwrap_or(0.0) * cores;
        let names = pool.trials.iter().flat_map(|trial| trial.resources.services.keys());
        let services = names.filter_map(|name| Some((Some(name.as_str()), resources.services.shift_remove(name)?)));
        let server_of = |(service, resources)| ServerStations::of(pool, service, resources, waiting_cores);
        let servers = [(None, resources.server)].into_iter().chain(services).filter_map(server_of).collect();
        let queued = pool.per_second(|trial| trial.resources.generator.run_queue_seconds).unwrap_or(0.0);
        let running = pool.per_second(|trial| trial.resources.generator.busiest_thread_cpu_seconds);
        // The machine is watched through the other side's slices too, and all of its idle time may have fallen in ours.
        let mut watched = 1.0;
        if is_in_slices(pool) {
            let watched_cores = pool.per_second(|trial| Some(trial.resources.host.as_ref()?.total_seconds));
            watched = (watched_cores.unwrap_or(cores) / cores).max(1.0);
        }
        let unused = resources.host_idle.zip(resources.host_io_wait).map(|(idle, io_wait)| (idle + io_wait) * watched);
        let stolen = resources.host_stolen.unwrap_or(0.0) * cores;
        Self {
            pool,
            load_thread: running.map(|running| Station::new(1.0, running, queued)),
            connections: connections(pool),
            host: unused.map(|unused| Station::new(cores, (1.0 - unused).clamp(0.0, 1.0) * cores, stolen)),
            servers,
            generator_cores: resources.generator_cores.unwrap_or(0.0),
            io_wait_cores: resources.host_io_wait.map(|_| waiting_cores * watched),
        }
    }

    pub fn target(&self) -> Option<&ServerStations<'a>> {
        self.servers.iter().find(|server| server.service.is_none())
    }

    /// The cores that the target and its services share. Their saturation is the threads of all that had no core.
    pub fn shared_cores(&self) -> Option<Station> {
        let queued = self.servers.iter().map(|server| server.cores.saturation).sum();
        Some(Station::new(self.servers.first()?.cores.size, self.server_cores(), queued))
    }

    /// The utilisation at which a server's CPU has nothing left to give.
    pub fn full(&self) -> f64 {
        if is_in_slices(self.pool) && self.pool.context.is_flat_out() { FULL_IN_SLICES } else { FULL }
    }

    /// Whether one server is out of CPU, or all of them are together.
    pub fn is_cpu_bound(&self) -> bool {
        self.servers.iter().any(ServerStations::is_cpu_bound)
            || self.shared_cores().is_some_and(|cores| cores.utilisation() >= self.full())
    }

    /// The target and its services, the one that used most CPU first.
    pub fn busiest_first(&self) -> Vec<&ServerStations<'a>> {
        let mut servers: Vec<&ServerStations<'a>> = self.servers.iter().collect();
        servers.sort_by(|a, b| b.cores.used.total_cmp(&a.cores.used));
        servers
    }

    /// `the service db used 1.60, the server 0.25 and the generator 0.02`, with any others at the end.
    pub fn cores_by_user(&self, others: Option<String>) -> String {
        let mut parts = Vec::new();
        for server in self.busiest_first() {
            let verb = if parts.is_empty() { " used" } else { "" };
            parts.push(format!("the {}{verb} {:.2}", server.noun(), server.cores.used));
        }
        parts.push(format!("the generator {:.2}", self.generator_cores));
        parts.extend(others);
        list(parts)
    }

    pub fn server_cores(&self) -> f64 {
        self.servers.iter().map(|server| server.cores.used).sum()
    }

    /// The cores that neither Kneepoint, the servers nor the hypervisor used. It needs the target to be observed.
    /// While both sides of a pair are up, the machine's figures have the other's work in them.
    pub fn other_work(&self) -> Option<f64> {
        if self.is_alone() { self.least_other_work() } else { None }
    }

    /// In slices, the other work that must have fallen in this side's.
    pub fn least_other_work(&self) -> Option<f64> {
        let host = self.target().and(self.host)?;
        Some((host.used - host.saturation - self.server_cores() - self.generator_cores).max(0.0))
    }

    pub fn is_alone(&self) -> bool {
        self.pool.trials.iter().all(|trial| trial.pair.pairing == Pairing::Trials)
    }
}

fn is_in_slices(pool: &Pool<'_>) -> bool {
    pool.trials.iter().any(|trial| trial.pair.pairing == Pairing::Slices)
}

/// Whether a server or a service wanted more CPU than it got in a trial.
pub(crate) fn is_cpu_bound(run: &Run, trial: &Trial) -> bool {
    let pool = Pool::new(PointContext::of(run, trial), vec![trial]);
    let stations = Stations::of(&pool);
    stations.is_cpu_bound() || stations.servers.iter().any(|server| server.cores.saturation >= STARVED)
}

fn connections(pool: &Pool<'_>) -> Station {
    let size = pool.trials.iter().map(|trial| trial.workers.len()).max().unwrap_or(0).max(1) as f64;
    let rate = pool.context.config.rate_at(pool.context.value);
    let thinking_ms = pool.context.config.think_time(pool.context.workload, pool.context.value).mean_between_steps_ms;
    // Little's law.
    let needed = rate.zip(usual_service_ms(pool, size)).map_or(0.0, |(rate, ms)| rate * (ms + thinking_ms) / 1e3);
    let errors = pool.errors_by(&[Cause::OutOfDescriptors, Cause::OutOfPorts]);
    Station { errors, ..Station::new(size, needed, pool.connection_wait.quantile_ms(0.99).unwrap_or(0.0)) }
}

/// The service time without a queue inside the server, as far as that is known.
pub fn usual_service_ms(pool: &Pool<'_>, connections: f64) -> Option<f64> {
    let own_median = || pool.service.quantile_ms(0.5).filter(|_| connections < AMPLE_CONNECTIONS);
    Some(pool.context.lighter_service_ms.or_else(own_median)?.min(pool.service.mean_ms()?))
}

impl<'a> ServerStations<'a> {
    fn of(pool: &Pool<'_>, service: Option<&'a str>, resources: ServerResources, waiting_cores: f64) -> Option<Self> {
        let allowed = pool.trials.iter().find_map(|trial| trial.usage(service)?.cores);
        let queued = pool.per_second(|trial| trial.usage(service)?.run_queue_seconds).unwrap_or(0.0);
        let cores = Station::new(allowed.unwrap_or(pool.context.host_cores).max(1).into(), resources.cores?, queued);
        // A short window has few looks at a server's threads. The machine's I/O wait is exact, and is taken
        // for that of a server which writes, as far as the looks bear it out: the rest may be a neighbour's.
        let io_wait = if resources.disk_write_bytes_per_second > Some(0.0) { waiting_cores.min(1.0) } else { 0.0 };
        Some(Self {
            service,
            cores,
            thread: Station::new(1.0, resources.busiest_thread.unwrap_or(0.0), queued),
            quota: resources.quota.map(|quota| Station::new(quota.cores, cores.used, quota.throttled_share)),
            disk: resources.disk_wait.map(|seen| Station::new(1.0, seen.max(io_wait.min(IO_WAIT_CREDIT * seen)), 0.0)),
            resources,
        })
    }

    pub fn is_throttled(&self) -> bool {
        self.quota.is_some_and(|quota| quota.saturation >= THROTTLED)
    }

    pub fn is_cpu_bound(&self) -> bool {
        self.thread.utilisation() >= FULL || self.cores.utilisation() >= FULL || self.is_throttled()
    }

    /// `server`, or `service db`.
    pub fn noun(&self) -> String {
        self.service.map_or("server".into(), |name| format!("service {name}"))
    }
}
