//! How much time each operation lost, and whose CPU time grew, by the pairs that had no relay.

use crate::analysis::calls::observed::share;
use crate::analysis::compare::paired::point::Figure;
use crate::analysis::profile::MeasuredPairs;
use crate::analysis::{CauseKind, Metric, SlownessCause, highest, is_cpu_bound, ratio};
use crate::humanize::latency;
use crate::record::{Level, Run, Trial, trials_between};

/// How sure it has to be that a figure grew at all, and the least share by which it has to.
const SURE: f64 = 0.95;
const LEAST_GROWTH: f64 = 0.05;
/// A server that wants this many cores sets the pace of clients that wait for it.
const BUSY_CORES: f64 = 0.7;
/// The CPU time of a busy server has to grow by this share of the factor by which latency did.
const KEEPS_PACE: f64 = 0.6;
/// The share of the lost time that more CPU time has to make up.
const A_GOOD_PART: f64 = 0.3;

pub(super) struct MeasuredLoss<'a> {
    candidate: &'a Run,
    pairs: MeasuredPairs<'a>,
    /// The candidate's last.
    pub trial: &'a Trial,
}

/// A figure of the base in milliseconds, and the share by which it grew.
#[derive(Clone, Copy)]
struct GrownTime {
    base_ms: f64,
    by: f64,
}

impl GrownTime {
    fn ms(self) -> f64 {
        self.base_ms * self.by
    }
}

impl<'a> MeasuredLoss<'a> {
    pub fn new(runs: &'a [Run], variants: [usize; 2], workload: &str, value: Level) -> Option<Self> {
        let trials = trials_between(runs, variants);
        let is_here = |trial: &&Trial| trial.is_measurement_at(workload, value) && trial.counts.completed > 0;
        let trial = trials[1].iter().copied().rfind(is_here)?;
        Some(Self {
            candidate: &runs[variants[1]],
            pairs: MeasuredPairs::new(&runs[variants[0]], trials, trial),
            trial,
        })
    }

    fn surely_grown(&self, figure: impl Fn(&Trial) -> Option<f64>) -> Option<GrownTime> {
        let (base_ms, loss) = self.pairs.compare(figure)?;
        let grown = GrownTime { base_ms, by: loss.centre.exp_m1() };
        (loss.interval(SURE)?[0] > 0.0 && grown.by >= LEAST_GROWTH).then_some(grown)
    }

    fn slower(&self, operation: &str) -> Option<GrownTime> {
        self.surely_grown(|trial| Figure { operation: Some(operation), ..Figure::whole(Metric::P50) }.of(trial))
    }

    pub fn operations(&self) -> impl Iterator<Item = &'a str> {
        self.trial.operations.keys().map(String::as_str)
    }

    /// The time that one such operation lost, if it is among those that lost most. `alone_ms` is its latency in the base
    /// with no load. A queue only multiplies what was lost elsewhere, so that is left out.
    pub fn lost_ms(&self, operation: &str, alone_ms: f64) -> Option<f64> {
        let most = highest(self.operations().filter_map(|name| Some(self.slower(name)?.by.ln_1p()))).unwrap_or(0.0);
        let slower = self.slower(operation).filter(|grown| grown.by.ln_1p() >= most / 2.0);
        let by_latency = slower.map(|grown| grown.ms().min(alone_ms * grown.by));
        let of_all = self.explaining_cpu(|trial| Figure::whole(Metric::Cpu).of(trial));
        let by_cpu = of_all.and_then(|grown| ratio(grown.ms(), share(self.trial, operation)));
        by_latency.into_iter().chain(by_cpu).reduce(f64::min)
    }

    /// Some CPU time for an operation, if its growth accounts for that of latency.
    fn explaining_cpu(&self, cpu_ms: impl Fn(&Trial) -> Option<f64>) -> Option<GrownTime> {
        let cpu = self.surely_grown(cpu_ms)?;
        let (base_ms, loss) = self.pairs.compare(|trial| trial.latency().mean_ms())?;
        let latency = GrownTime { base_ms, by: loss.centre.exp_m1() };
        let (all_cpu_ms, _) = self.pairs.compare(|trial| Figure::whole(Metric::Cpu).of(trial))?;
        let (wanted_cores, _) = self.pairs.compare(wanted_cores)?;
        let is_queued = if self.candidate.config.is_flat_out(&self.trial.workload) {
            self.trial.workers.len() > 1
                && wanted_cores * (1.0 + cpu.by) / (1.0 + latency.by) >= BUSY_CORES
                && cpu.by >= KEEPS_PACE * latency.by
                && cpu.ms() >= A_GOOD_PART * all_cpu_ms * latency.by
        } else {
            is_cpu_bound(self.candidate, self.trial)
        };
        let matters = cpu.ms() >= LEAST_GROWTH / 2.0 * all_cpu_ms;
        (matters && (is_queued || cpu.ms() >= A_GOOD_PART * latency.ms())).then_some(cpu)
    }

    /// Of the server, or of one of its services.
    pub fn grown_cpu(&self, service: Option<&str>) -> Option<SlownessCause> {
        let cpu = self
            .explaining_cpu(|trial| ratio(trial.usage(service)?.cpu_seconds? * 1e3, trial.counts.completed as f64))?;
        let loss = |name: &&str| self.slower(name).map_or(0.0, |grown| grown.by);
        let operation = self.operations().max_by(|a, b| loss(a).total_cmp(&loss(b)))?;
        let sentence = format!(
            "{} takes {} of CPU time for {}, where it took {}.",
            service.unwrap_or("The server's own code"),
            latency(cpu.base_ms + cpu.ms()),
            if self.operations().count() > 1 { "an operation of the mix" } else { "each operation" },
            latency(cpu.base_ms),
        );
        Some(SlownessCause {
            kind: CauseKind::Cpu,
            operation: operation.into(),
            service: service.map(Into::into),
            statement: None,
            sentence,
            ms_per_operation: cpu.ms(),
        })
    }
}

/// Those that its servers used or waited for.
fn wanted_cores(trial: &Trial) -> Option<f64> {
    let seconds = trial.servers().flat_map(|usage| [usage.cpu_seconds, usage.run_queue_seconds]).flatten().sum::<f64>();
    ratio(seconds * 1e3, trial.times.window_ms)
}
