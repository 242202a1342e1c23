//! What ran out at a point: an ordered table of rules over its stations. Without evidence the answer is `unknown`.

use super::attribution::{Interference, Symptom};
use super::stations::{Server, Station, Stations};
use super::thresholds::*;
use crate::analysis::levels::level;
use crate::analysis::stats::{drift::slow_start, pool::Pool};
use crate::analysis::{Assessment, Attribution, Bottleneck, BottleneckKind as Kind, Point, ProcessResources, Reason};
use crate::humanize::{bytes, counted, latency, percent};
use crate::record::{Pairing, Parameter};

/// The first that applies names the bottleneck.
const RULES: [fn(&Evidence<'_>) -> Option<Bottleneck>; 9] =
    [unmeasured, interference, quota, all_cores, shared_cores, one_thread, whole_host, disk, one_core_between_threads];

struct Evidence<'a> {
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
    let (point, strain) = (&points[at], strain(stations.pool, points, at, turned));
    let is_held_back = strain.is_some() || stations.pool.context.is_flat_out();
    let has_pace = is_held_back && point.samples > 0 && !point.reasons.contains(&Reason::ServerDied);
    let interference = spoiled_by.or_else(|| stations.interference(Symptom::Pace).filter(|_| has_pace));
    let attribution = interference.as_ref().map_or(Attribution::Server, Interference::attribution);
    let evidence = Evidence { stations, point, strain, is_held_back, interference };
    (attribution, RULES.iter().find_map(|rule| rule(&evidence)).unwrap_or_else(|| nothing_busy(&evidence)))
}

fn found(kind: Kind, evidence: String) -> Bottleneck {
    Bottleneck { kind, service: None, evidence }
}

fn strain(pool: &Pool<'_>, points: &[Point], at: usize, turned: bool) -> Option<String> {
    let (config, point) = (pool.context.config, &points[at]);
    let mean = point.latency_ms.mean?;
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
        return Some(format!("Mean latency grew from {} at {from} to {}", latency(before), latency(mean)));
    }
    if point.held_rate == Some(false) && !pool.warmup_was_too_short() {
        return Some("The rate was not held".into());
    }
    // With no lighter level to go by, several clients are queueing unless more of them get more done.
    let scales = points[at + 1..].iter().any(|heavier| heavier.throughput > point.throughput.map(|own| SCALES * own));
    let crowded = pool.context.is_flat_out() && lightest.is_none() && config.workers_at(point.value) > 1 && !scales;
    if crowded && mean > config.knee.floor_ms {
        return Some(format!("Operations took {} on average", latency(mean)));
    }
    let p99 = point.latency_ms.p99?;
    (turned || point.reasons.contains(&Reason::Latency)).then(|| format!("Latency reached {} at p99", latency(p99)))
}

impl Server<'_> {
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
        Bottleneck { kind, service: self.service.map(str::to_owned), evidence: format!("{} {predicate}.", self.name()) }
    }
}

impl Evidence<'_> {
    /// The server whose station of one sort is the fullest.
    fn fullest(&self, station: fn(&Server<'_>) -> Option<Station>) -> Option<(&Server<'_>, Station)> {
        let all = self.stations.servers.iter().filter_map(|server| Some((server, station(server)?)));
        all.max_by(|a, b| a.1.utilisation().total_cmp(&b.1.utilisation()))
    }

    fn host_utilisation(&self) -> Option<f64> {
        self.stations.host.map(Station::utilisation)
    }
}

fn unmeasured(Evidence { stations, point, .. }: &Evidence<'_>) -> Option<Bottleneck> {
    let died = point.reasons.contains(&Reason::ServerDied);
    let died = died.then_some("The server died, so its use of the machine does not show what ran out.");
    let shared = stations.pool.trials.iter().any(|trial| trial.pairing == Pairing::Together);
    let shared = shared.then_some("Both builds ran at once, so their use of the machine does not show what ran out.");
    let why = (stations.pool.latency.count() == 0).then_some("Nothing was measured.").or(died).or(shared)?;
    Some(found(Kind::Unknown, why.into()))
}

fn interference(evidence: &Evidence<'_>) -> Option<Bottleneck> {
    let seen = evidence.interference.as_ref()?;
    Some(found(
        if seen.attribution() == Attribution::Host { Kind::HostCpu } else { Kind::Generator },
        seen.evidence.clone(),
    ))
}

fn quota(Evidence { stations, .. }: &Evidence<'_>) -> Option<Bottleneck> {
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

fn all_cores(evidence: &Evidence<'_>) -> Option<Bottleneck> {
    let enough = if evidence.host_utilisation() >= Some(HOST_FULL) { FULL_BESIDE_GENERATOR } else { FULL };
    let (server, cores) =
        evidence.fullest(|server| Some(server.cores)).filter(|most| most.1.utilisation() >= enough)?;
    let (share, allowed) = (percent(cores.utilisation()), counted(cores.size as u64, "core"));
    Some(server.ran_out(Kind::ServerCpu, format!("used {share} of the {allowed} it could run on")))
}

/// Under `--pin`, a server and its services have the same few cores, and can fill them between them.
fn shared_cores(Evidence { stations, .. }: &Evidence<'_>) -> Option<Bottleneck> {
    let size = stations.servers.first().filter(|_| stations.pool.context.config.pin)?.cores.size;
    let used = Some(stations.server_cores() / size).filter(|&used| used >= FULL)?;
    let (share, allowed) = (percent(used.min(1.0)), counted(size as u64, "core"));
    Some(found(
        Kind::ServerCpu,
        format!("The server and its services together used {share} of the {allowed} they could run on."),
    ))
}

fn one_thread(evidence: &Evidence<'_>) -> Option<Bottleneck> {
    let (server, thread) =
        evidence.fullest(|server| Some(server.thread)).filter(|most| most.1.utilisation() >= FULL)?;
    let (share, Station { size, used, .. }) = (percent(thread.utilisation()), server.cores);
    let predicate = format!("had one thread at {share} of a core, and used {used:.2} of {size} cores in all");
    Some(server.ran_out(Kind::ServerOneCore, predicate + &server.unevenness().unwrap_or_default()))
}

fn whole_host(Evidence { stations, is_held_back, .. }: &Evidence<'_>) -> Option<Bottleneck> {
    let host = stations.host.filter(|host| host.utilisation() >= FULL && *is_held_back)?;
    let wanted: f64 = stations.servers.iter().map(|server| server.cores.used + server.cores.saturation).sum();
    let is_ours = wanted >= FULL || stations.server_cores() + stations.generator_cores >= SLACK * host.size;
    Some(found(Kind::HostCpu, stations.use_of_host().filter(|_| is_ours)?))
}

fn disk(evidence: &Evidence<'_>) -> Option<Bottleneck> {
    let (server, Station { used: blocked, .. }) = evidence.fullest(|server| server.disk)?;
    // On a fast disk, a sync costs about as much CPU time as waiting.
    let cores = server.cores.used;
    let syncs_fast = evidence.strain.is_some() && blocked + cores >= SLACK && 2.0 * blocked >= cores;
    if !syncs_fast && blocked < if evidence.is_held_back { DISK_BOUND } else { FULL } {
        return None;
    }
    let basis = if Some(blocked) > server.resources.disk_wait { ", going by the machine's I/O wait" } else { "" };
    let (blocked, written) = (percent(blocked), bytes(server.resources.disk_write_bytes_per_second.unwrap_or(0.0)));
    let predicate = format!("was blocked on the disk {blocked} of the time{basis}, writing {written} a second");
    Some(server.ran_out(Kind::Disk, predicate))
}

/// Threads that take turns under one lock use one core between them, and none looks busy.
fn one_core_between_threads(evidence: &Evidence<'_>) -> Option<Bottleneck> {
    evidence.strain.as_ref().and(evidence.host_utilisation()).filter(|&busy| busy < FULL)?;
    let is_stuck = |server: &&Server<'_>| ONE_CORE.contains(&server.cores.used) && server.cores.size > 1.0;
    let server = evidence.stations.servers.iter().find(is_stuck)?;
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

fn nothing_busy(evidence: &Evidence<'_>) -> Bottleneck {
    let Evidence { stations, point, strain, .. } = evidence;
    let (pool, is_calm) = (stations.pool, strain.is_none() && point.assessment != Assessment::Failed);
    if !stations.servers.iter().any(|server| server.service.is_none()) {
        return match is_calm && point.held_rate == Some(true) {
            true => found(Kind::None, "The rate was held and latency did not grow.".into()),
            false => found(Kind::Unknown, "The server's use of CPU and disk was not observed.".into()),
        };
    }
    let stolen = stations.host.map_or(0.0, |host| host.saturation);
    let cores = counted(pool.context.host_cores.into(), "core");
    let (whose, servers, generator) = (stations.whose(), stations.server_cores(), stations.generator_cores);
    let mut usage = format!("{whose} used {servers:.2} of {cores} and the generator {generator:.2}");
    let disk = evidence.fullest(|server| server.disk).filter(|(_, disk)| disk.used >= WORTH_MENTIONING);
    usage.extend(disk.map(|(_, disk)| format!(", with {} of the time on the disk", percent(disk.used))));
    usage.extend((stolen >= WORTH_MENTIONING).then(|| format!("; the hypervisor took {stolen:.2}")));
    // A thread whose core is shared or stolen is busier than its CPU time says. One that hardly runs is not.
    let is_slack = |thread: Station| thread.used + (thread.saturation + stolen).min(thread.used) < SLACK;
    let has_slack = |Server { cores, thread, disk, resources, .. }: &Server<'_>| {
        let writes = resources.disk_write_bytes_per_second > Some(0.0);
        let spares_disk = disk.map_or(!writes, |disk| disk.used < DISK_BOUND / 2.0);
        let may_take_turns =
            (SLACK..*ONE_CORE.start()).contains(&cores.used) && cores.used + stolen >= *ONE_CORE.start();
        is_slack(*thread) && cores.utilisation() < SLACK && spares_disk && !may_take_turns
    };
    // Refusals and a cold start leave a server idle too, and neither is a lock.
    let refused = point.error_rate.unwrap_or(0.0) - pool.timeout_rate();
    let has_stopped_workers = pool.trials.iter().flat_map(|trial| &trial.workers).any(|worker| worker.stopped);
    let unknown = |what: &str| found(Kind::Unknown, format!("{what}: {usage}."));
    match strain {
        _ if refused >= MANY_ERRORS || (has_stopped_workers && pool.timeout_rate() == 0.0) => {
            unknown("Operations failed while nothing was at its limit")
        }
        Some(_) if slow_start(pool).is_some() => unknown("The window began slowly, and nothing was at its limit"),
        None if is_calm && stations.load_thread.is_some_and(|thread| thread.used >= FULL) => {
            found(Kind::None, format!("The server was not at its limit: {usage}."))
        }
        None if is_calm => found(Kind::None, format!("Nothing was at its limit: {usage}.")),
        None => unknown("The point failed with nothing at its limit"),
        Some(strain) if stations.load_thread.is_none_or(is_slack) && stations.servers.iter().all(has_slack) => found(
            Kind::Waiting,
            format!("{strain} while nothing was busy: {usage}. Look for a lock, a pool or a slow call."),
        ),
        Some(strain) => unknown(&format!("{strain}, but nothing was clearly at its limit")),
    }
}
