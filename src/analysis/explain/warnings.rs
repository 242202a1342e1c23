//! Reasons to doubt a run's figures: at most one warning of each kind, however many points it concerns.

use super::phrases::per_second;
use crate::analysis::capacity::bracket::partial_shards;
use crate::analysis::capacity::knee::{KNEE_SAMPLES, has_rule};
use crate::analysis::diagnose::{
    stations::Stations,
    thresholds::{OTHER_WORK, STOLEN},
};
use crate::analysis::levels::level;
use crate::analysis::stats::drift::{self, Direction};
use crate::analysis::stats::pool::{PointContext, Pool, held_rate};
use crate::analysis::{Point, Reason, Series, Warning, WarningKind as Kind, ratio};
use crate::humanize::{bytes, counted, latency, latency_or_more, list, percent};
use crate::record::{Config, Host, NotObserved, Run, Trial, UnknownRoute};
use std::collections::BTreeSet;

const FIND_A_QUIET_MACHINE: &str = "Stop other work, or measure on a dedicated machine.";
const MOST_ROUTES: usize = 5;
const THROUGHPUT_SPREAD: f64 = 1.25;
const P99_SPREAD: f64 = 3.0;
/// Under this, timers and the scheduler alone move a latency by such factors.
const NOISE_FLOOR_MS: f64 = 1.0;

impl Warning {
    pub(crate) fn new(kind: Kind, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { kind, message: message.into(), advice: advice.into() }
    }

    /// For trials that belong to no point.
    pub(crate) fn of_noise(run: &Run, trials: Vec<&Trial>) -> Option<Self> {
        let (config, value, host_cores) = (&run.config, trials.first()?.value, run.host.cores);
        let context = PointContext { config, workload: "", value, host_cores, lighter_service_ms: None };
        let (_, seen) = noise(&Pool::new(context, trials))?;
        Some(Self::new(Kind::NoisyHost, format!("The machine was not quiet: {seen}."), FIND_A_QUIET_MACHINE))
    }

    pub(crate) fn of_unknown_routes<'a>(routes: impl IntoIterator<Item = &'a UnknownRoute>) -> Option<Self> {
        let routes: BTreeSet<&UnknownRoute> = routes.into_iter().collect();
        let more = if routes.len() > MOST_ROUTES { ", among others" } else { "" };
        let named = list(routes.iter().take(MOST_ROUTES));
        let message = format!("A stand-in answered 404, since it has no route for {named}{more}.");
        let advice = "The server may have done less work than it does after a real reply. Add them to `routes`.";
        (!routes.is_empty()).then(|| Self::new(Kind::UnknownRoute, message, advice))
    }
}

/// How bad something is at one point, and what was seen there.
type Sign = Option<(f64, String)>;

pub fn warnings(run: &Run, series: &[Series]) -> Vec<Warning> {
    let config = &run.config;
    let at_points = |kind, what: &str, sign: &dyn Fn(&Point) -> Sign, advice: &str| {
        let all = || series.iter().flat_map(|series| series.points.iter().map(move |point| (series, point)));
        // A search's answer rests on its ends alone.
        let points = || all().filter(|(of, point)| config.search().is_none() || is_an_end(of, point));
        let signs: Vec<_> = points().filter_map(|(series, point)| Some((sign(point)?, series, point))).collect();
        let ((_, seen), of, point) = signs.iter().max_by(|a, b| a.0.0.total_cmp(&b.0.0))?;
        let place = format!("{} at {}", of.workload, level(&of.parameter, point.value));
        let ran = points().filter(|(_, point)| !point.trials.is_empty()).count();
        let message = match signs.len() {
            1 => format!("{what} in {place}: {seen}."),
            many if config.search().is_some() => {
                format!("{what} at {many} of the loads that the answer rests on, most of all in {place}: {seen}.")
            }
            many => format!("{what} at {many} of {ran} points, most of all in {place}: {seen}."),
        };
        Some(Warning::new(kind, message, advice))
    };
    let when = |applies: bool, kind, message: &str, advice: &str| applies.then(|| Warning::new(kind, message, advice));
    let in_memory = matches!(run.host.filesystem.as_deref(), Some("tmpfs" | "ramfs"));
    let longer = if config.has_budget() { "--budget" } else { "--duration-secs" };
    let trials = series.iter().flat_map(|series| &series.points).flat_map(|point| &point.trials).chain(&run.trials);
    let warnings = [
        when(
            config.debug_build,
            Kind::DebugBuild,
            "A debug build took part, which is many times slower than a release build.",
            "Build with --release before you rely on any figure.",
        ),
        partial_shards(config, &run.shards).map(|(held, count)| {
            let message = format!("This report holds {held} of {count} shards, so it claims no capacity.");
            Warning::new(Kind::MissingShards, message, "Join the reports of all shards with `kneepoint merge`.")
        }),
        run.shards.iter().find_map(|shard| {
            let first = run.shards.first()?;
            let differences = host_differences(&first.host, &shard.host)?;
            let message = format!("Shards {} and {} ran on unlike machines: {differences}.", first.index, shard.index);
            Some(Warning::new(Kind::UnlikeHosts, message, "Run every shard on the same kind of machine."))
        }),
        at_points(
            Kind::NoisyHost,
            "The machine was not quiet",
            &|point| noise(&pool_of(run, point)),
            FIND_A_QUIET_MACHINE,
        ),
        when(
            in_memory && config.fresh_server && config.workloads.keys().any(|workload| config.writes(workload)),
            Kind::Tmpfs,
            "The trials' directories were in memory, where a sync costs nothing, so writes look faster than they are.",
            "Point --temp-dir at the kind of disk that the server will use.",
        ),
        at_points(
            Kind::RepeatsDisagree,
            "Repeats disagreed",
            &|point| disagreement(point, config),
            "Use more repeats (--repeat), and `kneepoint ab` to decide between two builds.",
        ),
        // A rise is the worse news, since it makes the figures too good.
        at_points(
            Kind::Drifting,
            "Latency was still rising",
            &|point| drift(run, point, Direction::Rising),
            "A longer window will show a worse result. `kneepoint soak` shows whether it levels off.",
        )
        .or_else(|| {
            at_points(
                Kind::Drifting,
                "Latency was still falling",
                &|point| drift(run, point, Direction::Falling),
                "The server is faster once it is warm. Warm it up for longer (--warmup-secs, which also takes auto).",
            )
        })
        .or_else(|| {
            at_points(
                Kind::Drifting,
                "Latency had not settled",
                &|point| unsettled(run, point),
                "Give the warm-up a higher bound, as in --warmup-secs auto:120.",
            )
        }),
        super::retries::warning(trials.clone()),
        Warning::of_unknown_routes(trials.flat_map(|trial| &trial.unknown_routes)),
        at_points(
            Kind::OnlyNil,
            "A read found nothing",
            &|point| only_nil(point, config),
            "A miss is cheaper than a hit. Seed the keys that the read asks for, unless misses are what you measure.",
        ),
        at_points(
            Kind::TooFewSamples,
            "There were too few samples",
            &|point| thinness(point, has_rule(config)),
            &format!("Run longer ({longer}). Few samples are no sign of low capacity."),
        ),
        when(
            !config.fresh_server,
            Kind::NotFresh,
            "The server was already running and kept its state from trial to trial.",
            "Give the target a `command`, so that each trial starts from the same state.",
        ),
        not_observed(run, series),
        at_points(
            Kind::IncompleteTimings,
            "Phase timings are incomplete",
            &incomplete_timings,
            "Use a shorter window or fewer clients for a timing run.",
        ),
    ];
    warnings.into_iter().flatten().collect()
}

/// Of the target, or else of the first such service.
fn not_observed(run: &Run, series: &[Series]) -> Option<Warning> {
    let of_points = series.iter().flat_map(|series| &series.points).flat_map(|point| &point.trials);
    let trials: Vec<&Trial> = run.trials.iter().chain(of_points).collect();
    let services = trials.iter().flat_map(|trial| trial.resources.services.keys()).map(|name| Some(name.as_str()));
    let reasons = |service: Option<&str>| -> Vec<&NotObserved> {
        trials.iter().filter_map(|trial| trial.usage(service)?.not_observed.as_ref()).collect()
    };
    let found = [None].into_iter().chain(services).find_map(|service| Some((service, *reasons(service).first()?)));
    // Older reports say no more than that the server was detached.
    let lacks_figures = run.config.detached && trials.iter().all(|trial| trial.resources.server.cpu_seconds.is_none());
    let (service, why) = found.or((lacks_figures && !trials.is_empty()).then_some((None, &NotObserved::Detached)))?;
    let subject = service.map_or("the server".into(), |name| format!("the service {name}"));
    let (affected, all) = (reasons(service).len(), trials.len());
    let when = if (1..all).contains(&affected) { format!(" in {affected} of {all} trials") } else { String::new() };
    let message = format!("The CPU and memory of {subject} were not observed{when}, because {}.", why.reason());
    Some(Warning::new(Kind::NotObserved, message, why.remedy()))
}

fn is_an_end(series: &Series, point: &Point) -> bool {
    [series.bracket.lower, series.bottleneck_at].contains(&Some(point.value))
        || point.reasons == [Reason::TooFewSamples]
}

/// The ways in which two machines differ that bear on a result.
pub fn host_differences(a: &Host, b: &Host) -> Option<String> {
    let traits = |host: &Host| {
        let known = |text: &Option<String>| text.clone().unwrap_or("unknown".into());
        [
            ("architecture", host.arch.clone()),
            ("processor", known(&host.cpu)),
            ("cores", host.cores.to_string()),
            ("kernel", known(&host.kernel)),
            ("filesystem", known(&host.filesystem)),
        ]
    };
    let mut pairs: Vec<_> = traits(a).into_iter().zip(traits(b)).map(|((name, a), (_, b))| (name, a, b)).collect();
    // Like machines report slightly different amounts.
    if a.memory_bytes.abs_diff(b.memory_bytes) > a.memory_bytes / 10 {
        pairs.push(("memory", bytes(a.memory_bytes as f64), bytes(b.memory_bytes as f64)));
    }
    pairs.retain(|(_, a, b)| a != b);
    (!pairs.is_empty()).then(|| list(pairs.iter().map(|(name, a, b)| format!("{name} ({a} against {b})"))))
}

fn pool_of<'a>(run: &'a Run, point: &'a Point) -> Pool<'a> {
    let (config, host_cores) = (&run.config, run.host.cores);
    Pool::new(
        PointContext { config, workload: "", value: point.value, host_cores, lighter_service_ms: None },
        point.pooled_trials(),
    )
}

fn noise(pool: &Pool<'_>) -> Sign {
    let stations = Stations::of(pool);
    let host = stations.host?;
    let (stolen, other) = (host.saturation / host.size, stations.other_work().unwrap_or(0.0) / host.size);
    if other >= OTHER_WORK.max(stolen) {
        return Some((other, format!("other work took {} of the CPU", percent(other))));
    }
    (stolen >= STOLEN).then(|| (stolen, format!("the hypervisor took {} of the CPU", percent(stolen))))
}

/// The lowest and highest figure, without the outer tenths, so that many repeats do not disagree by number alone.
fn spread(point: &Point, figure: impl Fn(&Trial) -> Option<f64>) -> Option<(f64, f64, f64)> {
    let mut figures: Vec<f64> = point.trials.iter().filter(|trial| trial.was_measured()).filter_map(figure).collect();
    figures.sort_by(f64::total_cmp);
    let trimmed = figures.len() / 10;
    let (low, high) = (*figures.get(trimmed)?, figures[figures.len() - 1 - trimmed]);
    Some((ratio(high, low)?, low, high))
}

/// A search retests by itself, and counts only trials that agree.
fn disagreement(point: &Point, config: &Config) -> Sign {
    if config.search().is_some() {
        return None;
    }
    let held = point.trials.iter().filter(|trial| held_rate(trial) == Some(true)).count();
    if held > 0 && point.held_rate == Some(false) {
        return Some((
            P99_SPREAD,
            format!("the rate was held in {held} of {}", counted(point.trials.len() as u64, "repeat")),
        ));
    }
    let throughput = |trial: &Trial| {
        ratio(trial.counts.completed as f64, trial.times.window_ms / 1e3).filter(|_| trial.counts.completed >= 100)
    };
    if let Some((factor, low, high)) = spread(point, throughput).filter(|spread| spread.0 > THROUGHPUT_SPREAD) {
        let seen = format!("throughput ranged from {} to {}", per_second(low), per_second(high));
        return Some((factor / THROUGHPUT_SPREAD, seen));
    }
    let p99 = |trial: &Trial| {
        let all = trial.latency();
        all.quantile_ms(0.99).filter(|_| all.count() >= KNEE_SAMPLES)
    };
    let (factor, low, high) = spread(point, p99).filter(|spread| spread.0 > P99_SPREAD && spread.2 > NOISE_FLOOR_MS)?;
    let [low, high] = [low, high].map(|ms| {
        latency_or_more(ms, point.trials.iter().any(|trial| trial.counts.unsent > 0 && p99(trial) == Some(ms)))
    });
    Some((factor / P99_SPREAD, format!("p99 ranged from {low} to {high}")))
}

/// A backlog always drifts, and a death ends every trend; each says so itself.
fn may_drift(run: &Run, point: &Point) -> bool {
    let is_past_the_limit = run.config.search().is_some() && !point.passed();
    !is_past_the_limit && point.held_rate != Some(false) && !point.reasons.contains(&Reason::ServerDied)
}

fn drift(run: &Run, point: &Point, direction: Direction) -> Sign {
    let pool = may_drift(run, point).then(|| pool_of(run, point))?;
    let drift = drift::drift(&pool).filter(|drift| drift.direction == direction)?;
    // In a single trial, other work on the machine explains it as well, and has a warning of its own.
    (pool.trials.len() > 1 || noise(&pool).is_none()).then_some((drift.factor, drift.words))
}

fn unsettled(run: &Run, point: &Point) -> Sign {
    let trials = may_drift(run, point).then(|| point.pooled_trials())?;
    let warmup = trials.iter().find_map(|trial| trial.times.auto_warmup.filter(|warmup| !warmup.steady))?;
    Some((1.0, format!("it was not steady after {} of warm-up", latency(warmup.length_ms))))
}

fn only_nil(point: &Point, config: &Config) -> Sign {
    let reads = config.operations.iter().filter(|(_, operation)| !operation.writes).map(|(name, _)| name);
    let all_nil = |name: &&String| {
        let records = || point.trials.iter().filter_map(|trial| trial.operations.get(*name));
        records().any(|record| record.nil_replies > 0)
            && records().all(|record| record.nil_replies >= record.succeeded_total)
    };
    let names: Vec<&String> = reads.filter(all_nil).collect();
    (!names.is_empty()).then(|| (0.0, format!("every reply to {} was nil", list(names))))
}

fn thinness(point: &Point, looks_for_knee: bool) -> Sign {
    let samples = counted(point.samples, "sample");
    // Running longer mends neither.
    let seen = if point.reasons.iter().any(|reason| matches!(reason, Reason::Errors | Reason::ServerDied)) {
        return None;
    } else if point.reasons.contains(&Reason::TooFewSamples) {
        format!("it had {samples}, with an operation under min_samples")
    } else if looks_for_knee && (1..KNEE_SAMPLES).contains(&point.samples) {
        format!("it had {samples}, and the knee rules need {}", crate::humanize::count(KNEE_SAMPLES))
    } else {
        return None;
    };
    Some((-(point.samples as f64), seen))
}

fn incomplete_timings(point: &Point) -> Sign {
    let trial = point.trials.iter().find(|trial| trial.phases.timing_capture_complete == Some(false))?;
    let why = trial.phases.timings.as_ref().and_then(|timings| timings.incomplete.first());
    Some((0.0, why.map_or("not every call was captured", |why| why.trim_end_matches('.')).to_owned()))
}
