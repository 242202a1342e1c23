//! How much time an operation lost between two builds, by the measured trials. A function's growth is a share of that.

use crate::analysis::stats::estimate::Estimate;
use crate::analysis::{is_cpu_bound, ratio};
use crate::record::{ProfileMode, Run, Trial};
use std::collections::HashMap;

/// Latency is noisier than CPU time, so only as much of its growth counts as is this sure.
const SURE: f64 = 0.95;

/// The pairs that were measured at the profiled load.
pub(crate) struct MeasuredPairs<'a> {
    run: &'a Run,
    sides: [Vec<&'a Trial>; 2],
    is_flat_out: bool,
}

fn us_per_operation(trial: &Trial, cpu_seconds: f64) -> Option<f64> {
    ratio(cpu_seconds * 1e6, trial.counts.completed as f64)
}

impl<'a> MeasuredPairs<'a> {
    pub fn new(run: &'a Run, mut sides: [Vec<&'a Trial>; 2], at: &Trial) -> Self {
        for trials in &mut sides {
            trials.retain(|trial| trial.is_measurement_at(&at.workload, at.value));
        }
        Self { run, sides, is_flat_out: run.config.is_flat_out(&at.workload) }
    }

    /// A figure of the base, and the logarithm of its ratio within pairs, which the machine's drift does not reach.
    pub fn compare(&self, figure: impl Fn(&Trial) -> Option<f64>) -> Option<(f64, Estimate)> {
        let logarithm = |trial: &&Trial| Some((trial.repeat, figure(trial).filter(|&figure| figure > 0.0)?.ln()));
        let [base, candidate] =
            self.sides.each_ref().map(|trials| trials.iter().filter_map(logarithm).collect::<HashMap<u32, f64>>());
        let losses = base.iter().filter_map(|(repeat, own)| Some(candidate.get(repeat)? - own)).collect();
        Some((Estimate::of(base.into_values().collect(), 0.0)?.centre.exp(), Estimate::of(losses, 0.0)?))
    }

    fn on_each_side(&self, figure: impl Fn(&Trial) -> Option<f64>) -> Option<[f64; 2]> {
        self.compare(figure).map(|(base, loss)| [base, base * loss.centre.exp()])
    }

    /// One server's CPU time for an operation, on each side.
    pub fn cpu_us(&self, service: Option<&str>) -> Option<[f64; 2]> {
        self.on_each_side(|trial| us_per_operation(trial, trial.usage(service)?.cpu_seconds?))
    }

    /// The base's mean latency, and the least share by which it grew.
    fn latency_growth(&self) -> Option<(f64, f64)> {
        let (base_ms, loss) = self.compare(|trial| trial.latency().mean_ms())?;
        Some((base_ms * 1e3, loss.interval(SURE).map_or(loss.centre, |[least, _]| least).exp() - 1.0))
    }

    /// The microseconds that an operation lost, in the terms of a profile whose functions share `profiled_us`.
    /// Time in a queue is left out where that can be done, since it only multiplies what was lost elsewhere.
    pub fn slowdown_us(&self, mode: ProfileMode, profiled_us: [f64; 2]) -> f64 {
        let (latency_us, growth) = self.latency_growth().unwrap_or_default();
        if mode == ProfileMode::Wall {
            // Threads that wait for work add to the profile's time, and operations that wait for a thread to latency.
            let most = if self.is_flat_out { profiled_us[1] - profiled_us[0] } else { f64::INFINITY };
            return (latency_us * growth).min(most);
        }
        let of_all =
            |trial: &Trial| us_per_operation(trial, trial.servers().filter_map(|usage| usage.cpu_seconds).sum());
        let [base_us, candidate_us] = self.on_each_side(of_all).unwrap_or(profiled_us);
        // A new wait slows operations down and costs no CPU time.
        let by_latency = if self.is_flat_out {
            base_us * growth
        } else if self.sides[1].iter().any(|trial| is_cpu_bound(self.run, trial)) {
            0.0
        } else {
            latency_us * growth
        };
        (candidate_us - base_us).max(by_latency)
    }
}
