//! Whether a server could use more cores than it had.
//!
//! On one core, every busy server uses just that one. But one that could use more has a thread ready to run for each
//! operation that waits, while under a global lock those threads sleep.

use crate::analysis::diagnose::thresholds::{FULL, MANY_RETRIES, ONE_CORE, SLACK};
use crate::analysis::{Series, ratio};
use crate::record::{ServerUsage, Trial};

/// The few threads that a lock wakes at a time are ready to run too, so fewer than this many show nothing.
const FEWEST_THREADS: f64 = 6.0;
/// Of the threads that had work, the shares that were ready to run. With 16 clients on one core, we measured 1.0
/// without a lock, 0.23 under a mutex and 0.37 under Python's interpreter lock.
const MOST_WERE_READY: f64 = 0.75;
const FEW_WERE_READY: f64 = 0.5;
/// One thread, process or server with this share of the CPU time does most of the work.
const MOST_OF_THE_WORK: f64 = 0.7;
/// Processes share no interpreter and no mutex, so it is enough that more than one wants a core.
const SEVERAL_READY: f64 = 1.5;
/// With fewer operations under way, even a server with many threads may give them all to one.
const FEWEST_IN_FLIGHT: f64 = 4.0;

pub enum Parallelism {
    /// It kept so many cores busy.
    UsedSeveral(f64),
    /// So many of its threads were running or ready to, on average.
    WantedSeveral(f64),
    OneThread {
        allowed_cores: u32,
    },
    /// Of the threads that had work, only a few were running or ready to.
    TakesTurns {
        threads: f64,
        ready: f64,
    },
    Unknown,
}

/// The operations that are known to be at the server, on average.
fn in_flight(trial: &Trial) -> f64 {
    // Any of them may be waiting to retry instead.
    if trial.counts.retries as f64 > MANY_RETRIES * trial.counts.completed as f64 {
        return 0.0;
    }
    trial.throughput() * trial.service_ms().unwrap_or(0.0) / 1e3
}

/// At least so many threads shared the work.
fn working_threads(usage: &ServerUsage) -> Option<f64> {
    ratio(usage.cpu_seconds?, usage.busiest_thread_cpu_seconds?)
}

/// Of the target or of a service, in the trial that gave work to the most threads, or else queued the most.
pub fn parallelism(series: &Series, service: Option<&str>) -> Parallelism {
    let worked = || series.trials().filter(|trial| trial.counts.completed > 0 && !trial.died());
    let quickest_ms = worked().filter_map(Trial::service_ms).reduce(f64::min).unwrap_or(0.0);
    let threads = |trial: &Trial| trial.usage(service).and_then(working_threads).unwrap_or(0.0).min(in_flight(trial));
    let crowded = worked()
        .filter(|trial| threads(trial) >= FEWEST_THREADS)
        .max_by(|a, b| threads(a).total_cmp(&threads(b)))
        .or_else(|| worked().max_by(|a, b| in_flight(a).total_cmp(&in_flight(b))));
    crowded.and_then(|trial| in_trial(trial, trial.usage(service)?, quickest_ms)).unwrap_or(Parallelism::Unknown)
}

fn in_trial(trial: &Trial, usage: &ServerUsage, quickest_ms: f64) -> Option<Parallelism> {
    let (cpu, window) = (usage.cpu_seconds?, trial.times.window_ms / 1e3);
    let (used, ready) = (ratio(cpu, window)?, ratio(cpu + usage.run_queue_seconds?, window)?);
    let busiest = usage.busiest_thread_cpu_seconds?;
    // A collector or a compiler can take a server with one busy thread past one core.
    let serving = used - usage.compiler_cpu_seconds.unwrap_or(0.0) / window;
    if serving > *ONE_CORE.end() && busiest < MOST_OF_THE_WORK * cpu {
        return Some(Parallelism::UsedSeveral(used));
    }
    if busiest >= FULL * cpu && in_flight(trial) >= FEWEST_IN_FLIGHT {
        // Of many workers with little to do, one may take nearly all.
        let has_no_other = matches!(&usage.processes[..], [only] if only.threads == 1);
        return (ready >= SLACK || has_no_other).then_some(Parallelism::OneThread { allowed_cores: usage.cores? });
    }
    let process = usage.processes.first()?;
    if process.cpu_seconds < MOST_OF_THE_WORK * cpu {
        return (ready >= SEVERAL_READY).then_some(Parallelism::WantedSeveral(ready));
    }

    let working = working_threads(usage)?;
    // The others would be under way at any load, and may only wait for a service.
    let queued = in_flight(trial) - trial.throughput() * quickest_ms / 1e3;
    let threads = working.min(queued);
    let with_work = if threads >= FEWEST_THREADS { threads } else { working.min(in_flight(trial)) };
    if with_work >= FEWEST_THREADS && ready >= MOST_WERE_READY * with_work {
        return Some(Parallelism::WantedSeveral(ready));
    }
    // A thread that has ended takes its wait for a core with it.
    let threads_lasted = working <= f64::from(process.threads);
    let all_cpu: f64 = trial.servers().filter_map(|server| server.cpu_seconds).sum();
    let is_the_busy_one = ready >= FULL && cpu >= MOST_OF_THE_WORK * all_cpu;
    let takes_turns = threads >= FEWEST_THREADS && ready <= FEW_WERE_READY * threads;
    (takes_turns && threads_lasted && is_the_busy_one).then_some(Parallelism::TakesTurns { threads, ready })
}
