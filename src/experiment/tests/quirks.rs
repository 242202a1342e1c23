//! What a simulated server does beside queueing: errors, slow logins and a cold start.

use crate::ScheduledTrial;
use crate::record::{BLOCKS, ErrorCause, Histogram, Logins, Purpose, Trial};
use rand::RngExt as _;
use rand_chacha::ChaCha8Rng;
use rand_distr::Binomial;

#[derive(Clone, Copy, Default)]
pub(crate) struct Quirks {
    /// The chance that an operation fails.
    pub error_rate: f64,
    /// It makes no errors up to this throughput.
    pub errors_above: f64,
    /// What each worker's login takes, in every trial.
    pub login_ms: f64,
    /// What the steps marked `once` add to a search's first trial.
    pub once_ms: f64,
    /// For this many seconds after the load starts, an operation takes `cold_factor` times as long.
    pub cold_seconds: f64,
    pub cold_factor: f64,
}

impl Quirks {
    pub fn apply(self, trial: &mut Trial, scheduled: &ScheduledTrial, random: &mut ChaCha8Rng) {
        if self.error_rate > 0.0 && trial.throughput() > self.errors_above {
            fail(trial, random.sample(Binomial::new(trial.counts.completed, self.error_rate).unwrap()));
        }
        if self.login_ms > 0.0 {
            let made = scheduled.shape.workers;
            let elapsed_ms = self.login_ms * f64::from(made);
            trial.logins = Some(Logins { made, saved: 0, elapsed_ms });
            trial.times.overhead_ms += elapsed_ms;
        }
        if scheduled.purpose == Purpose::Estimate {
            trial.times.overhead_ms += self.once_ms;
        }
        let cold_ms = (self.cold_seconds - scheduled.shape.warmup.as_secs_f64()) * 1e3;
        if cold_ms > 0.0 {
            let (tenths, record) = ((cold_ms / trial.times.window_ms * BLOCKS as f64).ceil(), &mut trial.operations[0]);
            for block in record.blocks.iter_mut().take(tenths as usize) {
                let slower = |(ms, count)| Histogram::of_weighted_ms(&[ms * self.cold_factor], count);
                *block = Histogram::merged(&Vec::from_iter(block.buckets_ms().map(slower)));
            }
            record.latency = Histogram::merged(&record.blocks);
        }
    }
}

fn fail(trial: &mut Trial, count: u64) {
    if count == 0 {
        return;
    }
    let record = &mut trial.operations[0];
    (record.errors, record.completed) = (count, record.completed - count);
    (trial.counts.errors, trial.counts.completed) = (count, trial.counts.completed - count);
    let (operation, cause) = (trial.workload.clone(), "status 500".into());
    trial.counts.error_causes.push(ErrorCause { operation, cause, count, example: String::new() });
}
