//! Where a profile says most.

use crate::analysis::compare::paired::criteria::Criteria;
use crate::analysis::compare::paired::point::{Figure, PairedPoint, paired_points};
use crate::analysis::{BottleneckKind, Metric, Point, Reason, Series, series};
use crate::record::{Config, Level, Parameter, ProfileMode, Run, Trial, trials_between};
use crate::schedule::ProfileRequest;

/// The light load of a search, as a share of what the server takes.
const LIGHT: f64 = 0.25;
/// Servers that want less of a core than this while they are driven flat out are mostly waiting.
const NEARLY_IDLE: f64 = 0.25;

/// A load to profile, in the terms of the trials that measured it.
pub(crate) struct Focus {
    pub workload: String,
    pub value: Level,
    pub workers: u32,
    pub warmup_ms: f64,
    pub request: ProfileRequest,
}

impl Focus {
    pub fn unmeasured(config: &Config, workload: &str, value: Level) -> Self {
        let (workers, warmup_ms) = (config.workers_at(value), config.warmup_ms);
        Self { workload: workload.into(), value, workers, warmup_ms, request: ProfileRequest::default() }
    }

    fn of_point(config: &Config, workload: &str, point: &Point) -> Option<Self> {
        let (trial, resources) = (point.trials.iter().rfind(|trial| trial.counts.completed > 0)?, &point.resources);
        let cores: Option<f64> = resources.services.values().chain([&resources.server]).map(|of| of.cores).sum();
        // A server that waits for a core has work to do.
        let usages = trial.resources.services.values().chain([&trial.resources.server]);
        let queued = usages.filter_map(|usage| usage.run_queue_seconds).sum::<f64>() * 1e3 / trial.times.window_ms;
        let waits = match point.bottleneck.kind {
            BottleneckKind::Waiting | BottleneckKind::Disk => true,
            BottleneckKind::None | BottleneckKind::Unknown => {
                config.is_flat_out(workload) && cores.is_some_and(|cores| cores + queued < NEARLY_IDLE)
            }
            _ => false,
        };
        let mode = if waits { ProfileMode::Wall } else { ProfileMode::Cpu };
        Some(Self {
            // A search chooses its connections trial by trial.
            workers: if config.is_open_loop() { trial.workers.len() as u32 } else { config.workers_at(point.value) },
            warmup_ms: trial.times.auto_warmup.map(|auto| auto.length_ms).or(trial.times.warmup_ms)?,
            request: ProfileRequest { mode, service: point.bottleneck.service.clone() },
            ..Self::unmeasured(config, workload, point.value)
        })
    }

    /// For each workload, the load at which something ran out, and a light one.
    pub fn of_run(run: &Run) -> Vec<Self> {
        let config = &run.config;
        let of_workload = |workload: &String| {
            let series = series_of(run, workload, run.trials.iter());
            let lived = series.points.iter().filter(|point| !point.reasons.contains(&Reason::ServerDied));
            let of_point = |point| Self::of_point(config, workload, point);
            let heavy =
                lived.clone().filter(|point| Some(point.value) <= series.bottleneck_at).rev().find_map(of_point)?;
            let value = match config.search() {
                Some(search) => light_load(config, series.bracket.lower.unwrap_or(heavy.value), search.from),
                None => lived.clone().find_map(of_point)?.value,
            };
            let workers = if config.search().is_some() && config.is_open_loop() {
                heavy.workers
            } else {
                config.workers_at(value)
            };
            // Both have the same mode, so that they can be read side by side.
            let light = Self { workload: workload.clone(), value, workers, request: heavy.request.clone(), ..heavy };
            Some([Some(light).filter(|light| light.value < heavy.value), Some(heavy)].into_iter().rev().flatten())
        };
        config.workloads.keys().filter_map(of_workload).flatten().collect()
    }
}

fn light_load(config: &Config, taken: Level, lowest: Level) -> Level {
    let load = if config.parameter == Parameter::Clients { 1.0 } else { (LIGHT * taken.0).round() };
    Level(load.max(lowest.0))
}

fn series_of<'a>(run: &Run, workload: &str, trials: impl Iterator<Item = &'a Trial>) -> Series {
    series::series(run, workload, trials.filter(|trial| trial.workload == workload).cloned().collect(), &[])
}

/// The two variants of an experiment that are profiled against each other.
#[derive(Clone, Copy)]
pub(crate) struct Sides {
    pub criteria: Criteria,
    /// Of the variants that were paired, the two that a loss lies between.
    pub choose: fn(&[Run], Criteria) -> Option<[usize; 2]>,
}

impl Sides {
    /// The two variants, and the trials in which they were paired.
    pub(crate) fn pairs(self, runs: &[Run]) -> Option<([usize; 2], [Vec<&Trial>; 2])> {
        let variants = (self.choose)(runs, self.criteria)?;
        Some((variants, trials_between(runs, variants)))
    }

    /// The point with the largest loss.
    pub fn focus(self, runs: &[Run]) -> Option<([usize; 2], Focus)> {
        let (config, (variants, trials)) = (&runs[0].config, self.pairs(runs)?);
        let metric = self.criteria.metric(config);
        let points = paired_points(config, runs[0].host.cores, &trials);
        let with_loss = |point| Some((point, PairedPoint::loss(point, Figure::whole(metric))?.centre));
        let (worst, _) = points.iter().filter_map(with_loss).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let (workload, value) = (worst.context.workload, worst.context.value);
        let series = series_of(&runs[variants[1]], workload, trials[1].iter().copied());
        let mut focus = Focus::of_point(config, workload, series.point(Some(value))?)?;
        if metric == Metric::Cpu {
            focus.request.mode = ProfileMode::Cpu;
        }
        Some((variants, focus))
    }
}
