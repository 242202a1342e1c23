//! What a simulated server does wrong besides being slow: stalls, pauses, memory, leaks and a slow way to warm up.

use crate::ScheduledTrial;
use crate::record::{BLOCKS, Histogram, Purpose, Trial};
use rand::RngExt as _;
use rand_chacha::ChaCha8Rng;
use rand_distr::StudentT;

const MIB: f64 = 1024.0 * 1024.0;

#[derive(Clone, Copy)]
pub(crate) struct Flaws {
    /// Its memory at the start.
    pub mebibytes: f64,
    /// What each operation adds to that for good.
    pub leaked_bytes: f64,
    /// This share of the operations takes 200 ms longer, and holds up no other.
    pub stalled: f64,
    /// It stops for 300 ms each time that so many seconds have passed.
    pub pauses_every: f64,
    /// In this share of its starts it has a third of its capacity.
    pub slow_starts: f64,
    /// It runs on a JVM, which compiles for so many seconds, and until then has `cold_capacity`.
    pub compiles_for: Option<f64>,
    pub cold_capacity: f64,
    /// The scale of the noise in a trial's p99, which has heavy tails. Its memory has a tenth of it.
    pub noise: f64,
}

impl Default for Flaws {
    fn default() -> Self {
        Self {
            mebibytes: 60.0,
            leaked_bytes: 0.0,
            stalled: 0.0,
            pauses_every: f64::INFINITY,
            slow_starts: 0.0,
            compiles_for: None,
            cold_capacity: 0.0,
            noise: 0.0,
        }
    }
}

impl Flaws {
    fn is_compiling(self, scheduled: &ScheduledTrial) -> Option<bool> {
        self.compiles_for.map(|seconds| scheduled.shape.warmup.as_secs_f64() < seconds)
    }

    /// What is left of a capacity in one trial.
    pub fn capacity(self, usual: f64, scheduled: &ScheduledTrial, random: &mut ChaCha8Rng) -> f64 {
        if self.is_compiling(scheduled) == Some(true) {
            self.cold_capacity
        } else if self.slow_starts > 0.0 && random.random_bool(self.slow_starts) {
            usual / 3.0
        } else {
            usual
        }
    }

    /// Gives a trial that has only counts its latency and its memory. `usual_ms` is that of an operation.
    pub fn add_to(self, trial: &mut Trial, usual_ms: f64, scheduled: &ScheduledTrial, random: &mut ChaCha8Rng) {
        let mut noise =
            |scale: f64| f64::exp(scale * random.sample::<f64, _>(StudentT::new(3.0).unwrap()).clamp(-30.0, 30.0));
        let (warmup, window) = (scheduled.shape.warmup.as_secs_f64(), scheduled.shape.window.as_secs_f64());
        // A closed loop sends nothing during a pause, so only a fixed rate has many operations wait in it.
        let meets_pauses = scheduled.shape.rate.is_some() && warmup + window > self.pauses_every;
        let is_slow = self.stalled >= 0.01 || (meets_pauses && 0.3 / self.pauses_every >= 0.02);
        let tail_ms = if is_slow { 200.0 + usual_ms } else { 2.0 * usual_ms } * noise(self.noise);
        let [most, few] = [(usual_ms, 98), (tail_ms, 2)].map(|(ms, weight)| Histogram::of_weighted_ms(&[ms], weight));
        trial.operations[0].latency = Histogram::merged([&most, &few]);

        let start = self.mebibytes * MIB * noise(self.noise / 10.0);
        let leaked = self.leaked_bytes * trial.throughput();
        let held = |seconds: f64| (start + leaked * seconds) as u64;
        trial.resources.server.peak_rss_bytes = Some(held(warmup + window));
        if scheduled.purpose == Purpose::LongLife {
            let floor = |block| held(warmup + window * block as f64 / BLOCKS as f64) as f64 * noise(self.noise / 10.0);
            trial.resources.memory_floors = (0..BLOCKS).map(floor).map(|bytes| bytes as u64).collect();
        }
        let compiling = self.is_compiling(scheduled).map(|is_compiling| if is_compiling { 0.5 } else { 0.01 });
        trial.resources.server.compiler_cpu_seconds =
            compiling.zip(trial.resources.server.cpu_seconds).map(|(share, all)| share * all);
    }
}
