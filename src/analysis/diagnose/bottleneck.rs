//! What ran out at a point. Each kind needs its own evidence; without it the answer is `unknown`.

use super::attribution::Excuse;
use crate::analysis::explain::phrases::level;
use crate::analysis::stats::drift::slow_start;
use crate::analysis::stats::pool::{FULL, MANY_ERRORS, Pool, Server};
use crate::analysis::{Assessment, Bottleneck, BottleneckKind as Kind, Point, ProcessResources, Reason};
use crate::humanize::{bytes, counted, latency, percent};
use crate::record::Parameter;
use std::ops::RangeInclusive;

/// Under this share of its limit, a resource is not what operations wait for.
const SLACK: f64 = 0.6;
/// The share of the time blocked on the disk from which it holds a strained server back.
const DISK_BOUND: f64 = 0.4;
/// A worker process with this share of the busiest one's CPU is short of work.
const UNEVEN: f64 = 0.5;
/// Under this many cores, a process only supervises.
const IDLE_PARENT: f64 = 0.01;
/// The cores used by threads that take turns.
const ONE_CORE: RangeInclusive<f64> = 0.9..=1.15;

/// `turned` says that a knee rule fired at this point.
pub fn diagnose(pool: &Pool<'_>, excuse: Option<&Excuse>, points: &[Point], at: usize, turned: bool) -> Bottleneck {
    let point = &points[at];
    if pool.latency.count() == 0 {
        return found(Kind::Unknown, "Nothing was measured.".into());
    }
    if point.reasons.contains(&Reason::ServerDied) {
        return found(Kind::Unknown, "The server died, so its use of the machine does not show what ran out.".into());
    }
    if let Some(excuse) = excuse {
        return found(Kind::Generator, excuse.evidence.clone());
    }
    let case = Case { pool, point, servers: pool.servers(), strain: strain(pool, points, at, turned) };
    (case.quota().or_else(|| case.generator()).or_else(|| case.server_cpu()).or_else(|| case.host_cpu()))
        .or_else(|| case.disk())
        .or_else(|| case.one_core_between_threads())
        .unwrap_or_else(|| case.nothing_busy())
}

fn found(kind: Kind, evidence: String) -> Bottleneck {
    Bottleneck { kind, service: None, evidence }
}

/// The sign that operations queue somewhere, as the start of a sentence.
fn strain(pool: &Pool<'_>, points: &[Point], at: usize, turned: bool) -> Option<String> {
    let (config, point) = (pool.setting.config, &points[at]);
    let mean = point.latency_ms.mean?;
    let means = points[..at].iter().filter_map(|lighter| Some((lighter.latency_ms.mean?, lighter.value)));
    let lightest = means.min_by(|a, b| a.0.total_cmp(&b.0));
    let grew = match config.parameter {
        Parameter::Clients => lightest.filter(|lightest| mean >= 1.5 * lightest.0),
        Parameter::Rate => lightest.filter(|lightest| mean >= 2.0 * lightest.0 && mean > config.knee.floor_ms),
        _ => None,
    };
    if let Some((before, value)) = grew {
        let from = level(&config.parameter, value);
        return Some(format!("Mean latency grew from {} at {from} to {}", latency(before), latency(mean)));
    }
    if point.held_rate == Some(false) && !pool.warmup_was_too_short() {
        return Some("The rate was not held".into());
    }
    // With no lighter level to go by, several clients are queueing unless more of them get more done.
    let scales = points[at + 1..].iter().any(|heavier| heavier.throughput > point.throughput.map(|own| 1.2 * own));
    let crowded = !config.is_open_loop() && lightest.is_none() && config.workers_at(point.value) > 1 && !scales;
    if crowded && mean > 1.0 {
        return Some(format!("Operations took {} on average", latency(mean)));
    }
    let p99 = point.latency_ms.p99?;
    (turned || point.reasons.contains(&Reason::Latency)).then(|| format!("Latency reached {} at p99", latency(p99)))
}

struct Case<'a> {
    pool: &'a Pool<'a>,
    point: &'a Point,
    servers: Vec<Server<'a>>,
    strain: Option<String>,
}

impl Server<'_> {
    fn name(&self) -> String {
        self.service.map_or("The server".into(), |name| format!("The service {name}"))
    }

    /// The processes that have the busiest one's name, less one if that is an idle parent.
    fn workers(&self) -> impl Iterator<Item = &ProcessResources> {
        let alike = || self.processes.iter().filter(|process| process.name == self.processes[0].name);
        let has_parent = alike().count() > 1 && alike().next_back().is_some_and(|last| last.cores < IDLE_PARENT);
        alike().take(alike().count() - usize::from(has_parent))
    }

    /// The end of a sentence, if one of several like processes does most of the work.
    fn unevenness(&self) -> Option<String> {
        let cores: Vec<f64> = self.workers().map(|process| process.cores).collect();
        let (busiest, next) = (*cores.first()?, *cores.get(1)?);
        (next <= UNEVEN * busiest).then(|| {
            format!(
                ". Its {} worker processes were unevenly loaded: the busiest used {busiest:.2} cores and the next {next:.2}",
                cores.len()
            )
        })
    }

    fn ran_out(&self, kind: Kind, predicate: String) -> Bottleneck {
        Bottleneck { kind, service: self.service.map(str::to_owned), evidence: format!("{} {predicate}.", self.name()) }
    }
}

impl Case<'_> {
    fn most(&self, figure: impl Fn(&Server<'_>) -> f64) -> Option<&Server<'_>> {
        self.servers.iter().max_by(|a, b| figure(a).total_cmp(&figure(b)))
    }

    fn server_cores(&self) -> f64 {
        self.servers.iter().map(|server| server.cores).sum()
    }

    fn host_busy(&self) -> Option<f64> {
        let resources = &self.point.resources;
        Some((1.0 - resources.host_idle? - resources.host_io_wait?).clamp(0.0, 1.0))
    }

    fn stolen_cores(&self) -> f64 {
        self.point.resources.host_stolen.unwrap_or(0.0) * f64::from(self.pool.setting.host_cores)
    }

    /// A closed loop always runs as fast as something lets it; an open one only under strain.
    fn is_held_back(&self) -> bool {
        self.strain.is_some() || !self.pool.setting.config.is_open_loop()
    }

    fn generator(&self) -> Option<Bottleneck> {
        let pool = self.pool;
        let connections = || pool.connections_behind(pool.backlog()?).filter(|_| self.strain.is_some());
        let excuse = pool.generator_sets_pace().filter(|_| self.is_held_back()).or_else(connections)?;
        Some(found(Kind::Generator, excuse.evidence))
    }

    fn quota(&self) -> Option<Bottleneck> {
        let (server, quota) = self.servers.iter().find_map(|server| Some((server, server.exhausted_quota()?)))?;
        let generator = self.point.resources.generator_cores.filter(|_| quota.includes_generator);
        let sharer = generator.map(|cores| format!(", which it shares with the generator ({cores:.2})"));
        let predicate = format!(
            "used {:.2} cores of its cgroup's CPU quota of {:.2}{}, and the kernel stopped the group in {} of its periods",
            server.cores,
            quota.cores,
            sharer.unwrap_or_default(),
            percent(quota.throttled_share)
        );
        Some(server.ran_out(Kind::CpuQuota, predicate))
    }

    fn server_cpu(&self) -> Option<Bottleneck> {
        let widest = self.most(|server| server.cores / server.allowed)?;
        // On shared cores the generator takes its part, so the server can never have them all.
        let enough = if self.host_busy() >= Some(0.95) { 0.75 } else { FULL };
        if widest.cores >= enough * widest.allowed {
            let allowed = counted(widest.allowed as u64, "core");
            let share = percent((widest.cores / widest.allowed).min(1.0));
            return Some(widest.ran_out(Kind::ServerCpu, format!("used {share} of the {allowed} it could run on")));
        }
        let hottest = self.most(|server| server.thread).filter(|server| server.thread >= FULL)?;
        let (thread, cores, allowed) = (percent(hottest.thread.min(1.0)), hottest.cores, hottest.allowed);
        let predicate = format!("had one thread at {thread} of a core, and used {cores:.2} of {allowed} cores in all");
        Some(hottest.ran_out(Kind::ServerOneCore, predicate + &hottest.unevenness().unwrap_or_default()))
    }

    fn host_cpu(&self) -> Option<Bottleneck> {
        let busy = self.host_busy().filter(|&busy| busy >= FULL && self.is_held_back())?;
        let cores = f64::from(self.pool.setting.host_cores);
        let (servers, generator) = (self.server_cores(), self.point.resources.generator_cores.unwrap_or(0.0));
        // Other work can fill the machine and hardly touch a server that mostly sleeps.
        let wanted_cpu = self.servers.iter().map(|server| server.cores + server.queued).sum::<f64>() >= FULL;
        if self.servers.is_empty() || !(wanted_cpu || servers + generator >= SLACK * cores) {
            return None;
        }
        let stolen = self.stolen_cores();
        let other = (busy * cores - servers - generator - stolen).max(0.0);
        let hypervisor = if stolen >= 0.005 { format!(" The hypervisor took {stolen:.2}.") } else { String::new() };
        let whose = if self.servers.len() > 1 { "the server and its services" } else { "the server" };
        let evidence = format!(
            "The machine was {} busy: of {cores} cores {whose} used {servers:.2}, the generator {generator:.2} and other work {other:.2}.{hypervisor}",
            percent(busy)
        );
        Some(found(Kind::HostCpu, evidence))
    }

    /// A short window has few looks at a server's threads. The machine's I/O wait is exact, and is taken
    /// for that of a server which writes, as far as the looks bear it out: the rest may be a neighbour's.
    fn blocked(&self, server: &Server<'_>) -> Option<f64> {
        let seen = server.disk_wait?;
        let io_wait = self.point.resources.host_io_wait.filter(|_| seen > 0.0 && server.disk_bytes > 0.0);
        let waiting_cores = io_wait.unwrap_or(0.0) * f64::from(self.pool.setting.host_cores);
        Some(seen.max(waiting_cores.min(4.0 * seen).min(1.0)))
    }

    fn disk(&self) -> Option<Bottleneck> {
        let server = self.most(|server| server.disk_wait.unwrap_or(0.0))?;
        let blocked = self.blocked(server)?;
        // On a fast disk, a sync costs about as much CPU time as waiting.
        let syncs_fast = self.strain.is_some() && blocked + server.cores >= SLACK && 2.0 * blocked >= server.cores;
        if !syncs_fast && blocked < if self.is_held_back() { DISK_BOUND } else { FULL } {
            return None;
        }
        let basis = if Some(blocked) > server.disk_wait { ", going by the machine's I/O wait" } else { "" };
        let (blocked, written) = (percent(blocked), bytes(server.disk_bytes));
        let predicate = format!("was blocked on the disk {blocked} of the time{basis}, writing {written} a second");
        Some(server.ran_out(Kind::Disk, predicate))
    }

    /// Threads that take turns under one lock use one core between them, and none looks busy.
    fn one_core_between_threads(&self) -> Option<Bottleneck> {
        self.strain.as_ref()?;
        let stuck = |server: &&Server<'_>| ONE_CORE.contains(&server.cores) && server.allowed > 1.0;
        let server = self.servers.iter().find(stuck).filter(|_| self.host_busy().is_some_and(|busy| busy < FULL))?;
        let (cores, allowed) = (server.cores, server.allowed);
        let why = match (server.unevenness(), server.workers().count()) {
            (Some(uneven), _) => uneven,
            (None, 0 | 1) => ", as threads do that take turns under one lock".into(),
            (None, workers) => format!(", spread over {workers} processes, which may take turns under one lock"),
        };
        let predicate = format!("stayed at {cores:.2} of {allowed} cores while operations queued{why}");
        Some(server.ran_out(Kind::ServerOneCore, predicate))
    }

    fn nothing_busy(&self) -> Bottleneck {
        let is_calm = self.strain.is_none() && self.point.assessment != Assessment::Failed;
        if !self.servers.iter().any(|server| server.service.is_none()) {
            return match is_calm && self.point.held_rate == Some(true) {
                true => found(Kind::None, "The rate was held and latency did not grow.".into()),
                false => found(Kind::Unknown, "The server's use of CPU and disk was not observed.".into()),
            };
        }
        let generator = self.pool.generator_thread().unwrap_or(0.0);
        let whose = if self.servers.len() > 1 { "the server and its services" } else { "the server" };
        let blocked = crate::analysis::highest(self.servers.iter().filter_map(|server| self.blocked(server)));
        let mut usage = format!(
            "{whose} used {:.2} of {} and the generator {:.2}{}",
            self.server_cores(),
            counted(self.pool.setting.host_cores.into(), "core"),
            self.point.resources.generator_cores.unwrap_or(generator),
            blocked
                .filter(|&share| share >= 0.05)
                .map(|share| format!(", with {} of the time on the disk", percent(share)))
                .unwrap_or_default(),
        );
        let stolen = self.stolen_cores();
        if stolen >= 0.1 {
            usage += &format!("; the hypervisor took {stolen:.2}");
        }
        // A thread whose core is shared or stolen is busier than its CPU time says. One that hardly runs is not.
        let wanted = |running: f64, queued: f64| running + (queued + stolen).min(running);
        let generator_queued = self.pool.per_second(|trial| trial.generator.run_queue_seconds).unwrap_or(0.0);
        let has_slack = |server: &Server<'_>| {
            let spares_disk = self.blocked(server).map_or(server.disk_bytes == 0.0, |share| share < DISK_BOUND / 2.0);
            let may_take_turns =
                (SLACK..*ONE_CORE.start()).contains(&server.cores) && server.cores + stolen >= *ONE_CORE.start();
            wanted(server.thread, server.queued) < SLACK
                && server.cores < SLACK * server.allowed
                && spares_disk
                && !may_take_turns
        };
        // Refusals and a cold start leave a server idle too, and neither is a lock.
        let refused = self.point.error_rate.unwrap_or(0.0) - self.pool.timeout_rate();
        let has_stopped_workers = self.pool.trials.iter().flat_map(|trial| &trial.workers).any(|worker| worker.stopped);
        match &self.strain {
            _ if refused >= MANY_ERRORS || (has_stopped_workers && self.pool.timeout_rate() == 0.0) => {
                found(Kind::Unknown, format!("Operations failed while nothing was at its limit: {usage}."))
            }
            Some(_) if slow_start(self.pool).is_some() => {
                found(Kind::Unknown, format!("The window began slowly, and nothing was at its limit: {usage}."))
            }
            None if is_calm => found(Kind::None, format!("Nothing was at its limit: {usage}.")),
            None => found(Kind::Unknown, format!("The point failed with nothing at its limit: {usage}.")),
            Some(strain) if wanted(generator, generator_queued) < SLACK && self.servers.iter().all(has_slack) => found(
                Kind::Waiting,
                format!("{strain} while nothing was busy: {usage}. Look for a lock, a pool or a slow call."),
            ),
            Some(strain) => found(Kind::Unknown, format!("{strain}, but nothing was clearly at its limit: {usage}.")),
        }
    }
}
