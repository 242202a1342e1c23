//! Why a point's pairs may not show what the candidate does, however narrow their interval.

use super::errors::Pair;
use super::point::{Figure, PairedPoint, is_cold};
use crate::analysis::diagnose::attribution::{Symptom, own_delay_ms};
use crate::analysis::diagnose::stations::Stations;
use crate::analysis::diagnose::thresholds::{GENERATOR_FULL, MOST_OF_LATENCY};
use crate::analysis::stats::estimate::{Estimate, TRIM};
use crate::analysis::stats::pool::Pool;
use crate::analysis::{Metric, Reason};
use crate::humanize::{bytes, length, percent, signed_percent};
use crate::record::{Pairing, Stage, Trial};

/// The CPU time of a server that uses fewer cores than this counts for less, in proportion.
pub(crate) const BUSY_CORES: f64 = 0.25;
/// How sure it has to be that no extra CPU time was put off until the other side's slices.
const SURE_OF_CPU: f64 = 0.8;
/// CPU time that moves against a change, by this share of it, may be what caused it.
const AGAINST: f64 = 0.25;
/// Bytes a second from which writes can keep the disk from the other side, and the share more that counts.
const MANY_BYTES: f64 = 1_048_576.0;
const MORE_BYTES: f64 = 0.1;
/// The share of a server's CPU time outside its busiest thread from which it counts as running several.
const OTHER_THREADS: f64 = 0.2;
/// The share of the time on the disk from which two servers wait for each other there.
const ON_THE_DISK: f64 = 0.1;
/// An operation that takes this many medians is a straggler, and clients that are busy for under this share of the other side's
/// time were held back for them.
const STRAGGLERS: f64 = 5.0;
const HELD_BACK: f64 = 0.8;

/// Whether the generator or the host, and not the server, set a trial's figure.
fn hides_change(side: &Pool<'_>, metric: Metric) -> bool {
    let is_own_delay =
        |q| side.latency.quantile_ms(q).is_some_and(|all| own_delay_ms(side, q) >= MOST_OF_LATENCY * all);
    let is_open = side.context.config.is_open_loop();
    match metric {
        Metric::Cpu | Metric::Memory => false,
        Metric::P50 if is_open && is_own_delay(0.5) => true,
        Metric::P99 if is_open && is_own_delay(0.99) => true,
        _ => {
            let stations = Stations::of(side);
            // Both sides of a shared stretch of time meet the same crowd, and their CPU time is checked besides.
            let counts = |reason| {
                side.trials[0].pair.pairing == Pairing::Trials
                    || reason == Reason::InFlightLimited
                    || stations.load_thread.is_some_and(|thread| thread.used >= GENERATOR_FULL)
            };
            stations.interference(Symptom::Pace).is_some_and(|seen| counts(seen.reason))
                || stations.interference(Symptom::Errors).is_some()
        }
    }
}

fn per_second(trial: &Trial, amount: Option<f64>) -> Option<f64> {
    Some(amount? * 1e3 / trial.times.window_ms).filter(|rate| rate.is_finite())
}

fn cores(trial: &Trial) -> Option<f64> {
    per_second(trial, trial.servers().map(|usage| usage.cpu_seconds).sum())
}

fn written(trial: &Trial) -> Option<f64> {
    trial.servers().map(|usage| Some(usage.disk_write_bytes? as f64)).sum()
}

impl PairedPoint<'_> {
    /// Why these pairs cannot clear the candidate. `used` of them gave the figure.
    pub(crate) fn blind_spot(&self, metric: Metric, used: usize) -> Option<String> {
        let all = self.pairs.len();
        let unverified =
            self.count(|[_, side]| matches!(side.trials[0].failed_at(), Some(Stage::Verify | Stage::Deadline)));
        let hidden = self.count(|pair| pair.iter().any(|side| hides_change(side, metric)));
        let cold = self.count(|pair| pair.iter().any(|side| is_cold(side.trials[0])));
        if all == 0 {
            Some("only one side ran".into())
        } else if cold > all / TRIM {
            let warmup = length(self.pairs[0][0].trials[0].times.warmup_ms.unwrap_or(0.0) / 1e3);
            let picks_warmup = self.context.config.sampling().is_some_and(|terms| terms.picks_warmup);
            let remedy = if picks_warmup { "--budget" } else { "--warmup-secs" };
            Some(format!("the JVM was not yet warm after {warmup} of load {}; raise {remedy}", self.in_pairs(cold)))
        } else if all - used > all / TRIM {
            Some(format!("a side failed or gave no {} {}", metric.name(), self.in_pairs(all - used)))
        } else if unverified > 0 {
            Some(format!("the candidate's correctness is unproven {}", self.in_pairs(unverified)))
        } else {
            (hidden > all / TRIM).then(|| {
                let limit = format!("the generator or the host was the limit {}", self.in_pairs(hidden));
                format!("{limit}, which would hide a change (--metric cpu does not depend on that)")
            })
        }
    }

    /// How sharing the time may have made a result. `moved` is the loss that was found, if one was, and `bar` the
    /// least that counts; both are logarithms.
    pub(crate) fn sharing_doubt(&self, metric: Metric, moved: Option<f64>, bar: f64) -> Option<String> {
        if self.pairing() == Pairing::Trials || matches!(metric, Metric::Cpu | Metric::Memory) {
            return None;
        }
        let together = || self.unfair_together(moved, bar).filter(|_| self.pairing() == Pairing::Together);
        let is_paced = self.pairing() == Pairing::Slices && self.context.config.is_open_loop();
        let forgiven = (is_paced && metric == Metric::Throughput && moved.is_none())
            .then(|| "a queue empties between slices, which hides a small overload".to_owned());
        let doubt = forgiven
            .or_else(|| self.deferred_cpu(moved, bar))
            .or_else(|| self.deferred_writes(moved))
            .or_else(|| self.held_back(metric, moved?))
            .or_else(together)?;
        Some(format!("{doubt} (--pairing trials keeps the two apart)"))
    }

    fn typical(&self, of: impl Fn(&Pair<'_>) -> Option<f64>) -> Option<f64> {
        Some(Estimate::of(self.pairs.iter().filter_map(of).collect(), 0.0)?.centre)
    }

    /// The cores that the busier side's servers used.
    pub(crate) fn busiest_cores(&self) -> Option<f64> {
        self.typical(|[a, b]| Some(cores(a.trials[0])?.max(cores(b.trials[0])?)))
    }

    /// A side that did more operations may hold more for that reason alone, though at most in proportion.
    pub(crate) fn is_explained_by_work(&self, metric: Metric, loss: f64) -> bool {
        let explains = |throughput: Estimate| -throughput.centre / loss >= 1.0;
        metric == Metric::Memory && self.loss(Figure::whole(Metric::Throughput)).is_some_and(explains)
    }

    /// A slice ends only when its slowest operation has, and the other clients wait meanwhile. One stall then costs
    /// much more throughput than it would in a steady load.
    fn held_back(&self, metric: Metric, loss: f64) -> Option<String> {
        if metric != Metric::Throughput || self.pairing() != Pairing::Slices {
            return None;
        }
        let slower = usize::from(loss > 0.0);
        let busy = |side: &Pool<'_>| Some(side.latency.mean_ms()? * side.trials[0].throughput());
        let share = self.typical(|pair| Some(busy(&pair[slower])? / busy(&pair[1 - slower])?))?;
        let tail =
            self.typical(|pair| Some(pair[slower].latency.max_ms()? / pair[slower].latency.quantile_ms(0.5)?))?;
        (share < HELD_BACK && tail >= STRAGGLERS).then(|| {
            "that overstates it, since the slices held the other clients back for a few slow operations".into()
        })
    }

    /// Work that a server puts off is free in its own time, and slows the other. Its CPU time still shows it.
    fn deferred_cpu(&self, moved: Option<f64>, bar: f64) -> Option<String> {
        let extra = self.loss(Figure::whole(Metric::Cpu))?;
        let weight = (self.busiest_cores()? / BUSY_CORES).min(1.0);
        let is_doubt = match moved {
            Some(loss) => -loss.signum() * weight * extra.centre >= bar.max(AGAINST * loss.abs()),
            None => weight * extra.interval(SURE_OF_CPU)?[1] >= bar,
        };
        let [by, up_to] = [extra.centre, extra.interval(SURE_OF_CPU)?[1]].map(|log| signed_percent(log.exp()));
        let size = if moved.is_none() && weight * extra.centre < bar { format!("up to {up_to}") } else { by };
        is_doubt.then(|| {
            format!("CPU time for each operation changed by {size}, and one side's work may fall in the other's time")
        })
    }

    /// The kernel writes to the disk later, at either side's cost.
    fn deferred_writes(&self, moved: Option<f64>) -> Option<String> {
        // The doubt falls on the side that looks no worse.
        let (side, name) = if moved > Some(0.0) { (0, "base") } else { (1, "candidate") };
        let each = |trial: &Trial| Some(written(trial)? / trial.counts.completed.max(1) as f64);
        let [own, other] = [side, 1 - side].map(|side| self.typical(|pair| each(pair[side].trials[0])));
        let rate = self.typical(|pair| per_second(pair[side].trials[0], written(pair[side].trials[0])))?;
        let (own, other) =
            own.zip(other).filter(|(own, other)| rate >= MANY_BYTES && *own >= (1.0 + MORE_BYTES) * other)?;
        let (own, other) = (bytes(own), bytes(other));
        Some(format!("the {name} wrote {own} for each operation against {other}, and both share the disk"))
    }

    /// On one core, the scheduler shares out by thread, and gives back time to a thread that has slept.
    fn unfair_together(&self, moved: Option<f64>, bar: f64) -> Option<String> {
        let of_both =
            |of: &dyn Fn(&Trial) -> Option<f64>| [0, 1].map(|side| self.typical(|pair| of(pair[side].trials[0])));
        let others = |trial: &Trial| {
            Some(1.0 - per_second(trial, trial.resources.server.busiest_thread_cpu_seconds)? / cores(trial)?)
        };
        if of_both(&others).into_iter().flatten().any(|share| share >= OTHER_THREADS) {
            return Some("a side ran several threads on the shared core, which goes to whichever has more".into());
        }
        if of_both(&|trial| trial.resources.server.disk_wait_share).iter().all(|&share| share >= Some(ON_THE_DISK)) {
            return Some("both sides waited for the disk, which they share".into());
        }
        let awake = |trial: &Trial| Some(cores(trial)? + per_second(trial, trial.resources.server.run_queue_seconds)?);
        let asleep = self.typical(|[base, candidate]| Some(awake(base.trials[0])? - awake(candidate.trials[0])?))?;
        (asleep >= bar && moved <= Some(0.0)).then(|| {
            format!("the candidate waited for {} more of the time, which a shared core hides", percent(asleep))
        })
    }
}
