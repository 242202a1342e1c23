//! What ran out at a point: an ordered table of rules over its stations. Without evidence the answer is `unknown`.

use super::attribution::{Interference, Symptom};
use super::stations::{ServerStations, Station, Stations};
use super::thresholds::*;
use crate::analysis::levels::level;
use crate::analysis::stats::drift::slow_start;
use crate::analysis::{Assessment, Attribution, Bottleneck, BottleneckKind as Kind, Point, ProcessResources, Reason};
use crate::humanize::{bytes, counted, latency, latency_or_more, percent};
use crate::record::{Pairing, Parameter};

/// Ends the evidence of a server that waits.
pub(crate) const WHAT_IT_WAITS_FOR: &str =
    " `kneepoint why` looks for the lock, the pool or the call that it waits for.";

/// The first that applies names the bottleneck.
const RULES: [fn(&Observations<'_>) -> Option<Bottleneck>; 10] = [
    unmeasured,
    interference,
    quota,
    all_cores,
    one_thread,
    shared_cores,
    other_work,
    disk,
    all_workers,
    one_core_between_threads,
];

struct Observations<'a> {
    stations: &'a Stations<'a>,
    point: &'a Point,
    /// The sign that operations queue somewhere, as the start of a sentence.
    strain: Option<String>,
    /// Clients always run as fast as something lets them; a rate, or users who think, only under strain.
    is_held_back: bool,
    interference: Option<Interference>,
}

/// `spoiled_by` is what took the point's verdict away, and `turned` says that a knee rule fired at it.
pub fn diagnose(
    stations: &Stations<'_>,
    spoiled_by: Option<Interference>,
    (points, at): (&[Point], usize),
    turned: bool,
) -> (Attribution, Bottleneck) {
    let (point, strain) = (&points[at], strain(stations, points, at, turned));
    let is_held_back = strain.is_some() || stations.pool.context.is_flat_out();
    let has_pace = is_held_back && point.samples > 0 && !point.reasons.contains(&Reason::ServerDied);
    let interference = spoiled_by.or_else(|| stations.interference(Symptom::Pace).filter(|_| has_pace));
    let attribution = interference.as_ref().map_or(Attribution::Server, Interference::attribution);
    let observed = Observations { stations, point, strain, is_held_back, interference };
    (attribution, RULES.iter().find_map(|rule| rule(&observed)).unwrap_or_else(|| nothing_full(&observed)))
}

fn found(kind: Kind, evidence: String) -> Bottleneck {
    Bottleneck { kind, service: None, evidence }
}

fn strain(stations: &Stations<'_>, points: &[Point], at: usize, turned: bool) -> Option<String> {
    let (pool, config, point) = (stations.pool, stations.pool.context.config, &points[at]);
    let mean = point.latency_ms.mean?;
    let shown = |ms| latency_or_more(ms, point.latency_ms.lower_bound);
    let means = points[..at].iter().filter_map(|lighter| Some((lighter.latency_ms.mean?, lighter.value)));
    let lightest = means.min_by(|a, b| a.0.total_cmp(&b.0));
    let grew = match config.parameter {
        Parameter::Clients | Parameter::Users if pool.context.is_flat_out() => {
            lightest.filter(|lightest| mean >= CLOSED_LOOP_GROWTH * lightest.0)
        }
        Parameter::Rate | Parameter::Users => {
            lightest.filter(|lightest| mean >= OPEN_LOOP_GROWTH * lightest.0 && mean > config.knee.floor_ms)
        }
        _ => None,
    };
    if let Some((before, value)) = grew {
        let from = level(&config.parameter, value);
        return Some(format!("Mean latency grew from {} at {from} to {}", latency(before), shown(mean)));
    }
    if point.held_rate == Some(false) && !pool.warmup_was_too_short() {
        return Some("The rate was not held".into());
    }
    // With no lighter level to go by, several clients are queueing unless more of them get more done.
    let scales = points[at + 1..].iter().any(|heavier| heavier.throughput > point.throughput.map(|own| SCALES * own));
    let clients = config.workers_at(point.value);
    let crowded = pool.context.is_flat_out() && lightest.is_none() && clients > 1 && !scales;
    // Nor are they while each has a core at work for it.
    let is_served_at_once = stations.server_cores() >= FULL * f64::from(clients);
    if crowded && !is_served_at_once && mean > config.knee.floor_ms {
        return Some(format!("Operations took {} on average", shown(mean)));
    }
    let p99 = point.latency_ms.p99?;
    (turned || point.reasons.contains(&Reason::Latency)).then(|| format!("Latency reached {} at p99", shown(p99)))
}

impl ServerStations<'_> {
    /// The processes that have the busiest one's name, less one if that is an idle parent.
    fn workers(&self) -> impl Iterator<Item = &ProcessResources> {
        let alike =
            || self.resources.processes.iter().filter(|process| process.name == self.resources.processes[0].name);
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
        Bottleneck {
            kind,
            service: self.service.map(str::to_owned),
            evidence: format!("The {} {predicate}.", self.noun()),
        }
    }
}

impl Observations<'_> {
    /// The server whose station of one sort is the fullest.
    fn fullest(&self, station: fn(&ServerStations<'_>) -> Option<Station>) -> Option<(&ServerStations<'_>, Station)> {
        let all = self.stations.servers.iter().filter_map(|server| Some((server, station(server)?)));
        all.max_by(|a, b| a.1.utilisation().total_cmp(&b.1.utilisation()))
    }

    fn host_utilisation(&self) -> Option<f64> {
        self.stations.host.map(Station::utilisation)
    }

    /// Whether other work and the hypervisor together took a large part of the machine.
    fn is_disturbed(&self) -> bool {
        let Some(host) = self.stations.host else { return false };
        self.stations.least_other_work().unwrap_or(0.0) + host.saturation >= OTHER_WORK * host.size
    }

    /// Whether the target and its services had all the CPU that they could get, with little of it gone to strangers.
    fn servers_fill_their_cores(&self) -> bool {
        let stations = self.stations;
        let Some(cores) = stations.shared_cores() else { return false };
        if cores.utilisation() >= stations.full() {
            return true;
        }
        if stations.pool.context.config.pin || !self.is_held_back || self.is_disturbed() {
            return false;
        }
        let with_generator = (cores.used + stations.generator_cores) / cores.size;
        let is_machine_full = with_generator >= stations.full() || self.host_utilisation() >= Some(FULL);
        // Threads that take turns leave a core idle at one moment, and queue for one at the next.
        let would_fill_it = with_generator + cores.saturation / cores.size >= 1.0;
        let wants_a_core = cores.used + cores.saturation >= FULL;
        wants_a_core && with_generator >= SLACK && (is_machine_full || would_fill_it)
    }

    /// The finding about all the servers together, under the name of the one that used most.
    fn ran_out_together(&self, kind: Kind, evidence: String) -> Option<Bottleneck> {
        let service = self.stations.busiest_first().first()?.service.map(str::to_owned);
        Some(Bottleneck { kind, service, evidence })
    }
}

fn unmeasured(Observations { stations, point, .. }: &Observations<'_>) -> Option<Bottleneck> {
    let died = point.reasons.contains(&Reason::ServerDied);
    let died = died.then_some("The server died, so its use of the machine does not show what ran out.");
    let shared = stations.pool.trials.iter().any(|trial| trial.pair.pairing == Pairing::Together);
    let shared = shared.then_some("Both builds ran at once, so their use of the machine does not show what ran out.");
    let why = (stations.pool.latency.count() == 0).then_some("Nothing was measured.").or(died).or(shared)?;
    Some(found(Kind::Unknown, why.into()))
}

fn interference(observed: &Observations<'_>) -> Option<Bottleneck> {
    let seen = observed.interference.as_ref()?;
    Some(found(
        if seen.attribution() == Attribution::Host { Kind::HostCpu } else { Kind::Generator },
        seen.evidence.clone(),
    ))
}

fn quota(Observations { stations, .. }: &Observations<'_>) -> Option<Bottleneck> {
    let server = stations.servers.iter().find(|server| server.is_throttled())?;
    let Station { size, used, saturation, .. } = server.quota?;
    let shared = server.resources.quota?.includes_generator;
    let sharer = shared.then(|| format!(", which it shares with the generator ({:.2})", stations.generator_cores));
    let predicate = format!(
        "used {used:.2} cores of its cgroup's CPU quota of {size:.2}{}, and the kernel stopped the group in {} of its periods",
        sharer.unwrap_or_default(),
        percent(saturation)
    );
    Some(server.ran_out(Kind::CpuQuota, predicate))
}

fn all_cores(observed: &Observations<'_>) -> Option<Bottleneck> {
    let enough = if observed.host_utilisation() >= Some(HOST_FULL) { FULL_BESIDE_GENERATOR } else { FULL };
    let (server, cores) =
        observed.fullest(|server| Some(server.cores)).filter(|most| most.1.utilisation() >= enough)?;
    let (share, allowed) = (percent(cores.utilisation()), counted(cores.size as u64, "core"));
    Some(server.ran_out(Kind::ServerCpu, format!("used {share} of the {allowed} it could run on")))
}

fn one_thread(observed: &Observations<'_>) -> Option<Bottleneck> {
    let (server, thread) = observed.fullest(|server| Some(server.thread))?;
    // A server that spreads over several cores, and has no more to spread to, does not depend on one thread.
    let lacks_cores = server.cores.used > *ONE_CORE.end() && observed.servers_fill_their_cores();
    if thread.utilisation() < observed.stations.full() || lacks_cores {
        return None;
    }
    let (share, Station { size, used, .. }) = (percent(thread.utilisation()), server.cores);
    let predicate = format!("had one thread at {share} of a core, and used {used:.2} of {size} cores in all");
    Some(server.ran_out(Kind::ServerOneCore, predicate + &server.unevenness().unwrap_or_default()))
}

/// A server, its services and the generator can fill the cores between them while none does so alone.
fn shared_cores(observed: &Observations<'_>) -> Option<Bottleneck> {
    let stations = observed.stations;
    let cores = stations.shared_cores().filter(|_| observed.servers_fill_their_cores())?;
    let allowed = counted(cores.size as u64, "core");
    let mut text = if stations.pool.context.config.pin {
        format!("The CPU ran out on the {allowed} that --pin left: {}.", stations.cores_by_user(None))
    } else {
        format!("The CPU ran out: of {allowed}, {}.", stations.cores_by_user(None))
    };
    if cores.utilisation() < FULL && cores.saturation >= OFTEN_QUEUED {
        text += &format!(" On average, {:.2} threads were waiting for a core.", cores.saturation);
    }
    observed.ran_out_together(Kind::ServerCpu, text + &stations.use_by_hypervisor())
}

fn other_work(observed: &Observations<'_>) -> Option<Bottleneck> {
    let stations = observed.stations;
    let (host, cores) = (stations.host?, stations.shared_cores()?);
    let wanted_cpu =
        cores.used + cores.saturation >= FULL || cores.used + stations.generator_cores >= SLACK * host.size;
    if host.utilisation() >= FULL && observed.is_disturbed() && observed.is_held_back && wanted_cpu {
        return Some(found(Kind::HostCpu, stations.use_of_host()?));
    }
    None
}

fn disk(observed: &Observations<'_>) -> Option<Bottleneck> {
    let (server, Station { used: blocked, .. }) = observed.fullest(|server| server.disk)?;
    // On a fast disk, a sync costs about as much CPU time as waiting.
    let cores = server.cores.used;
    let syncs_fast = observed.strain.is_some() && blocked + cores >= SLACK && 2.0 * blocked >= cores;
    if !syncs_fast && blocked < if observed.is_held_back { DISK_BOUND } else { FULL } {
        return None;
    }
    let basis = if Some(blocked) > server.resources.disk_wait { ", going by the machine's I/O wait" } else { "" };
    let (blocked, written) = (percent(blocked), bytes(server.resources.disk_write_bytes_per_second.unwrap_or(0.0)));
    let predicate = format!("was blocked on the disk {blocked} of the time{basis}, writing {written} a second");
    Some(server.ran_out(Kind::Disk, predicate))
}

/// A worker that waits for its database keeps one core busy between the two, and neither looks busy.
fn all_workers(observed: &Observations<'_>) -> Option<Bottleneck> {
    let stations = observed.stations;
    let (target, cores) = (stations.target()?, stations.shared_cores()?);
    let workers = target.workers().count();
    let name = &target.resources.processes.first()?.name;
    let mut processes = stations.pool.trials.iter().flat_map(|trial| &trial.resources.server.processes);
    let have_one_thread = processes.all(|process| process.name != *name || process.threads == 1);
    let (used, queued) = (cores.used / workers as f64, cores.saturation / workers as f64);
    let are_occupied = (SLACK..=CORES_OF_A_WORKER).contains(&used) && used + queued >= stations.full();
    let services_take_part = cores.used - target.cores.used >= WORTH_MENTIONING * cores.used;
    if observed.strain.is_none() || !have_one_thread || !are_occupied || !services_take_part {
        return None;
    }
    let text = format!(
        "The server has {} with one thread, and with its services it kept about that many cores busy, as when a \
         worker is always either running or waiting for a service: of {}, {}.",
        counted(workers as u64, "worker"),
        counted(cores.size as u64, "core"),
        stations.cores_by_user(None),
    );
    observed.ran_out_together(Kind::Workers, text)
}

/// Threads that take turns under one lock use one core between them, and none looks busy.
fn one_core_between_threads(observed: &Observations<'_>) -> Option<Bottleneck> {
    observed.strain.as_ref().and(observed.host_utilisation()).filter(|&busy| busy < FULL)?;
    let is_stuck = |server: &&ServerStations<'_>| ONE_CORE.contains(&server.cores.used) && server.cores.size > 1.0;
    let server = observed.stations.servers.iter().find(is_stuck)?;
    let why = match (server.unevenness(), server.workers().count()) {
        (Some(uneven), _) => uneven,
        (None, 0 | 1) => ", as one busy thread does, or several that take turns under one lock".into(),
        (None, workers) => format!(", spread over {workers} processes, which may take turns under one lock"),
    };
    let Station { size, used, .. } = server.cores;
    Some(
        server
            .ran_out(Kind::ServerOneCore, format!("stayed at {used:.2} of {size} cores while operations queued{why}")),
    )
}

/// Whether every station was far from full, so that operations can only have been waiting.
fn all_have_slack(stations: &Stations<'_>) -> bool {
    let stolen = stations.host.map_or(0.0, |host| host.saturation);
    // A thread whose core is shared or stolen is busier than its CPU time says. One that hardly runs is not.
    let is_slack = |thread: Station| thread.used + (thread.saturation + stolen).min(thread.used) < SLACK;
    let has_slack = |ServerStations { cores, thread, disk, resources, .. }: &ServerStations<'_>| {
        // A short window can have too few looks at a server's threads. The machine's I/O wait still bounds their wait.
        let unseen = if resources.disk_write_bytes_per_second > Some(0.0) { stations.io_wait_cores } else { Some(0.0) };
        let spares_disk = disk.map(|disk| disk.used).or(unseen).is_some_and(|blocked| blocked < DISK_BOUND / 2.0);
        let may_take_turns =
            (SLACK..*ONE_CORE.start()).contains(&cores.used) && cores.used + stolen >= *ONE_CORE.start();
        is_slack(*thread) && spares_disk && !may_take_turns
    };
    stations.load_thread.is_none_or(is_slack)
        && stations.shared_cores().is_none_or(|cores| cores.utilisation() < SLACK)
        && stations.servers.iter().all(has_slack)
}

fn nothing_full(observed: &Observations<'_>) -> Bottleneck {
    let Observations { stations, point, strain, .. } = observed;
    let (pool, is_calm) = (stations.pool, strain.is_none() && point.assessment != Assessment::Failed);
    if stations.target().is_none() {
        return if is_calm && point.held_rate == Some(true) {
            found(Kind::None, "The rate was held and latency did not grow.".into())
        } else {
            found(Kind::Unknown, "The server's use of CPU and disk was not observed.".into())
        };
    }
    let stolen = stations.host.map_or(0.0, |host| host.saturation);
    let mut usage = format!("of {}, {}", counted(pool.context.host_cores.into(), "core"), stations.cores_by_user(None));
    let disk = observed.fullest(|server| server.disk).filter(|(_, disk)| disk.used >= WORTH_MENTIONING);
    usage.extend(disk.map(|(_, disk)| format!(", with {} of the time on the disk", percent(disk.used))));
    usage.extend((stolen >= WORTH_MENTIONING).then(|| format!("; the hypervisor took {stolen:.2}")));
    let has_slack = all_have_slack(stations);
    let nothing = if has_slack { "nothing was at its limit" } else { "nothing was clearly at its limit" };
    let unknown = |what: String| found(Kind::Unknown, format!("{what}: {usage}."));
    // Refusals and a cold start leave a server idle too, and neither is a lock.
    let refused = point.error_rate.unwrap_or(0.0) - pool.timeout_rate();
    let has_stopped_workers = pool.trials.iter().flat_map(|trial| &trial.workers).any(|worker| worker.stopped);
    if refused >= MANY_ERRORS || (has_stopped_workers && pool.timeout_rate() == 0.0) {
        return unknown(format!("Operations failed while {nothing}"));
    }
    let Some(strain) = strain else {
        return if !is_calm {
            unknown(format!("The point failed while {nothing}"))
        } else if stations.load_thread.is_some_and(|thread| thread.used >= FULL) {
            found(Kind::None, format!("The server was not at its limit: {usage}."))
        } else {
            found(Kind::None, format!("Nothing was at its limit: {usage}."))
        };
    };
    if point.retries as f64 >= MANY_RETRIES * point.samples as f64 {
        unknown(format!("{strain} while clients waited to retry, and {nothing}"))
    } else if slow_start(pool).is_some() {
        unknown(format!("The window began slowly, and {nothing}"))
    } else if has_slack {
        found(Kind::Waiting, format!("{strain} while nothing was busy: {usage}.{WHAT_IT_WAITS_FOR}"))
    } else {
        unknown(format!("{strain}, but {nothing}"))
    }
}
