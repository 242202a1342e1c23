//! Whether more cores would raise a capacity, and what stands in the way if not.

use super::noun;
use super::parallelism::{Parallelism, parallelism};
use crate::analysis::calls::words::short;
use crate::analysis::diagnose::thresholds::FULL;
use crate::analysis::{Bottleneck, BottleneckKind, Obstacle, Point, Series, Sizing};
use crate::humanize::counted;

/// A sizing with no figures yet. `why` ends its sentence.
fn found(obstacle: Obstacle, service: Option<&str>, more_cores_help: Option<bool>, why: &str) -> Sizing {
    let verdict = match more_cores_help {
        Some(true) => "More cores should help",
        Some(false) => "More cores alone would not help",
        None => "Kneepoint cannot tell whether more cores would help",
    };
    Sizing {
        obstacle,
        obstacle_service: service.map(str::to_owned),
        more_cores_help,
        sentence: format!("{verdict}: {why}."),
        ..Sizing::default()
    }
}

fn unknown(why: &str) -> Sizing {
    found(Obstacle::Unknown, None, None, why)
}

pub fn find(series: &Series, sizing: &Sizing) -> Sizing {
    let Some(point) = series.bottleneck_point() else { return unknown("no load was measured at a limit") };
    let first =
        in_a_service(series, &point.bottleneck).unwrap_or_else(|| at_the_limit(series, sizing, &point.bottleneck));
    if first.more_cores_help == Some(false) {
        return first;
    }
    // What has room today may still be unable to grow to the required load.
    for (service, need) in sizing.each() {
        if let Some(cores) = need.cores.filter(|&cores| cores > 1.0)
            && let Parallelism::OneThread { allowed_cores: 2.. } = parallelism(series, service)
        {
            let why =
                format!("one thread does nearly all the work of {}, and cannot use {cores:.2} cores", noun(service));
            return found(Obstacle::OneThread, service, Some(false), &why);
        }
    }
    first
}

/// A lock or a full pool that the relays saw.
fn in_a_service(series: &Series, bottleneck: &Bottleneck) -> Option<Sizing> {
    let lock = series.service_use.iter().find_map(|(name, seen)| {
        let why = format!("`{}` waits for a lock in {name}", short(seen.waits_for_lock.as_ref()?));
        Some((Obstacle::DatabaseLock, name, why))
    });
    let pool = series.service_use.iter().find_map(|(name, seen)| {
        let why = format!("the pool to {name} ran out, with {}", counted(seen.full_pool?.into(), "connection"));
        Some((Obstacle::Pool, name, why))
    });
    let (obstacle, name, why) = lock.or(pool)?;
    // The holder of a lock or a connection may itself be waiting for a core, or for the relay.
    if matches!(bottleneck.kind, BottleneckKind::ServerCpu | BottleneckKind::CpuQuota | BottleneckKind::HostCpu) {
        return Some(found(obstacle, Some(name), None, &format!("the CPU ran out, but also {why}")));
    }
    Some(found(obstacle, Some(name), Some(false), &why))
}

fn at_the_limit(series: &Series, sizing: &Sizing, bottleneck: &Bottleneck) -> Sizing {
    let service = bottleneck.service.as_deref();
    let no_help = |obstacle, why: &str| found(obstacle, service, Some(false), why);
    match bottleneck.kind {
        BottleneckKind::Disk => no_help(Obstacle::Disk, &format!("{} waits for the disk", noun(service))),
        BottleneckKind::Waiting => no_help(
            Obstacle::Waiting,
            "operations waited while cores were idle, as they do for a lock, a pool or a slow call",
        ),
        BottleneckKind::Workers => {
            found(Obstacle::Workers, None, Some(false), "the server's workers ran out, so it needs more of those too")
        }
        BottleneckKind::ServerOneCore => one_core(series, service),
        BottleneckKind::ServerCpu | BottleneckKind::CpuQuota => by_parallelism(series, service).unwrap_or_else(|| {
            unknown(&format!(
                "{} never had much more than one core, where a global lock costs nothing; measure it on more",
                noun(service)
            ))
        }),
        kind => {
            let costliest = sizing.each().max_by(|a, b| a.1.cores.unwrap_or(0.0).total_cmp(&b.1.cores.unwrap_or(0.0)));
            let all_passed = series.points.iter().all(Point::passed);
            let why = match kind {
                BottleneckKind::None if all_passed => "no load that was tried reached a limit of the server",
                BottleneckKind::Generator => "Kneepoint itself was the limit",
                BottleneckKind::HostCpu => "other work took the machine's cores",
                _ => "the run does not show what ran out",
            };
            let Some((service, need)) = costliest else { return unknown(why) };
            if let Parallelism::UsedSeveral(wanted) | Parallelism::WantedSeveral(wanted) = parallelism(series, service)
                && need.cores_available.is_none_or(|cores| wanted < FULL * cores)
            {
                return unknown(why);
            }
            by_parallelism(series, service).unwrap_or_else(|| unknown(why))
        }
    }
}

/// It stayed at one core beside idle ones.
fn one_core(series: &Series, service: Option<&str>) -> Sizing {
    let resources = series.bottleneck_point().map(|point| &point.resources);
    let own = resources.and_then(|all| service.map_or(Some(&all.server), |name| all.services.get(name)));
    if own.and_then(|own| own.busiest_thread) >= Some(FULL) {
        return found(
            Obstacle::OneThread,
            service,
            Some(false),
            &format!("one thread of {} was busy all the time", noun(service)),
        );
    }
    // A limit on latency can come before a server has enough to do for a second core.
    by_parallelism(series, service).unwrap_or_else(|| {
        let why = format!("{} stayed at one core while others were idle, as under a global lock", noun(service));
        found(Obstacle::GlobalLock, service, Some(false), &why)
    })
}

fn by_parallelism(series: &Series, service: Option<&str>) -> Option<Sizing> {
    let who = noun(service);
    let (obstacle, helps, why) = match parallelism(series, service) {
        Parallelism::UsedSeveral(cores) => {
            (Obstacle::Cores, Some(true), format!("{who} already kept {cores:.2} of them busy"))
        }
        Parallelism::WantedSeveral(ready) => {
            (Obstacle::Cores, Some(true), format!("{who} had {ready:.0} threads ready to run at a time"))
        }
        // Go, Tokio and nginx start a thread or a process for each core that they find.
        Parallelism::OneThread { allowed_cores: ..=1 } => (
            Obstacle::OneThread,
            None,
            format!(
                "one thread did nearly all the work of {who}, which had one core and may or may not start more threads on more"
            ),
        ),
        Parallelism::OneThread { .. } => {
            (Obstacle::OneThread, Some(false), format!("one thread does nearly all the work of {who}"))
        }
        Parallelism::TakesTurns { threads, ready } => (
            Obstacle::GlobalLock,
            Some(false),
            format!(
                "the threads of {who} take turns, as under a global lock or an interpreter's: of at least {threads:.0} \
                 with work to do, only {ready:.1} were ready to run at a time"
            ),
        ),
        Parallelism::Unknown => return None,
    };
    Some(found(obstacle, service, helps, &why))
}
