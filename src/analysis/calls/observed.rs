//! The trial that had relays, as figures for one operation of its mix.

use super::parts::{PartKind, alone, ms_of};
use super::statements::{statements, typical};
use crate::analysis::series::series;
use crate::analysis::{BottleneckKind, Point, Series, ratio};
use crate::record::{
    CallCounts, CallsUnderLoad, Config, CountedOperation, CountedRequest, Mode, Parameter, Purpose, Run, ServerUsage,
    Trial,
};
use std::sync::LazyLock;

/// A server is short of CPU if it wants the first of these, in cores, and waits for the second.
const WANTS_A_CORE: f64 = 0.9;
const WAITS_FOR_A_CORE: f64 = 0.25;
/// The share of their time that busy workers are seen to spend on the CPU and on calls.
const BUSY_WORKERS: std::ops::RangeInclusive<f64> = 0.75..=1.25;

pub struct ObservedTrial<'a> {
    pub trial: &'a Trial,
    pub point: &'a Point,
    pub calls: &'a CallsUnderLoad,
    pub counts: &'a CallCounts,
    /// The mean time outside calls of the workload's operations, when each is sent alone.
    pub own_ms_alone: f64,
}

/// An operation's share of those that the trial completed.
pub fn share(trial: &Trial, operation: &str) -> f64 {
    let completed = trial.operations.get(operation).map_or(0, |own| own.completed);
    ratio(completed as f64, trial.counts.completed as f64).unwrap_or(0.0)
}

/// Unlike a median, it has what only some of the requests do.
pub fn mean(operation: &CountedOperation, figure: impl Fn(&CountedRequest) -> f64) -> f64 {
    ratio(operation.requests.iter().map(figure).sum(), operation.requests.len() as f64).unwrap_or(0.0)
}

/// The observed trial as a run of its one load, for its resources and its bottleneck.
pub fn as_a_series(run: &Run, trial: &Trial) -> Series {
    let parameter = if trial.counts.due.is_none() && run.config.is_open_loop() {
        Parameter::Clients
    } else {
        run.config.parameter.clone()
    };
    let config = Config { parameter, values: vec![trial.value], mode: Mode::List, ..run.config.clone() };
    let trials = vec![Trial { purpose: Purpose::Measure, ..trial.clone() }];
    series(&Run { config, trials: trials.clone(), ..run.clone() }, &trial.workload, trials, &[])
}

impl<'a> ObservedTrial<'a> {
    /// `point` is the only one of [`as_a_series`].
    pub fn new(trial: &'a Trial, point: &'a Point, counts: &'a CallCounts) -> Self {
        static NO_CALLS: LazyLock<CallsUnderLoad> = LazyLock::new(CallsUnderLoad::default);
        let calls = trial.calls.as_ref().unwrap_or(&*NO_CALLS);
        let observed = Self { trial, point, calls, counts, own_ms_alone: 0.0 };
        let own_ms_alone = observed.over_the_mix(|operation| {
            ms_of(&alone(&counts.services, operation, &statements(operation)), PartKind::OwnCode)
        });
        Self { own_ms_alone, ..observed }
    }

    /// The mean over the mix of a figure of each operation, when it was sent alone.
    pub fn over_the_mix(&self, figure: impl Fn(&CountedOperation) -> f64) -> f64 {
        let worked = self.counts.operations.iter().filter(|operation| !operation.requests.is_empty());
        worked.map(|operation| share(self.trial, &operation.name) * figure(operation)).sum()
    }

    pub fn typical_over_the_mix(&self, figure: impl Fn(&CountedRequest) -> f64) -> f64 {
        self.over_the_mix(|operation| typical(operation, &figure))
    }

    pub fn per_operation(&self, total: f64) -> f64 {
        ratio(total, self.trial.counts.finished as f64).unwrap_or(0.0)
    }

    pub fn is_a_mix(&self) -> bool {
        self.trial.operations.values().filter(|operation| operation.completed > 0).count() > 1
    }

    /// The operations at the server, on average.
    pub fn in_flight(&self) -> f64 {
        self.trial.throughput() * self.trial.service_ms().unwrap_or(0.0) / 1e3
    }

    fn server(&self) -> &ServerUsage {
        &self.trial.resources.server
    }

    /// The server's CPU time for an operation, but for that in which a JVM compiles.
    pub fn cpu_ms(&self) -> Option<f64> {
        let compiling = ratio(self.server().compiler_cpu_seconds.unwrap_or(0.0), self.server().cpu_seconds?);
        Some(self.point.resources.server.cpu_ms_per_operation? * (1.0 - compiling.unwrap_or(0.0)).max(0.0))
    }

    /// The time for which the server's threads waited for a core, for an operation.
    pub fn core_wait_ms(&self) -> f64 {
        self.per_operation(self.server().run_queue_seconds.unwrap_or(0.0) * 1e3)
    }

    /// Of the server, or of one of its services.
    pub fn is_out_of_cpu(&self, service: Option<&str>) -> bool {
        let bottleneck = &self.point.bottleneck;
        let is_cpu = matches!(
            bottleneck.kind,
            BottleneckKind::ServerCpu | BottleneckKind::ServerOneCore | BottleneckKind::CpuQuota
        );
        is_cpu && bottleneck.service.as_deref() == service
    }

    /// Also where other work or Kneepoint has taken the cores, so that it uses much less than it would.
    pub fn is_short_of_cpu(&self) -> bool {
        let [used, waited] = [self.server().cpu_seconds, self.server().run_queue_seconds]
            .map(|seconds| seconds.unwrap_or(0.0) * 1e3 / self.trial.times.window_ms);
        let is_of_a_service = self.point.bottleneck.service.is_some();
        self.is_out_of_cpu(None) || (!is_of_a_service && used + waited >= WANTS_A_CORE && waited >= WAITS_FOR_A_CORE)
    }

    /// How many processes with one thread each a parent has forked, as gunicorn and PHP-FPM do.
    pub fn forked_workers(&self) -> Option<usize> {
        let processes = &self.server().processes;
        let name = &processes.first()?.name;
        let alike = || processes.iter().filter(|process| process.name == *name);
        (alike().count() > 1 && alike().all(|process| process.threads == 1)).then(|| alike().count() - 1)
    }

    /// Those workers, if each was always working or waiting for a call while more operations waited for them.
    pub fn busy_workers(&self) -> Option<usize> {
        let workers = self.forked_workers()?;
        let mut busy_ms = (self.server().cpu_seconds? + self.server().run_queue_seconds.unwrap_or(0.0)) * 1e3;
        for totals in self.calls.services.values() {
            busy_ms += totals.connecting_ms + totals.statements.iter().map(|statement| statement.ms).sum::<f64>();
        }
        let utilisation = ratio(busy_ms, workers as f64 * self.trial.times.window_ms)?;
        (BUSY_WORKERS.contains(&utilisation) && self.in_flight() > workers as f64 + 0.5).then_some(workers)
    }
}
