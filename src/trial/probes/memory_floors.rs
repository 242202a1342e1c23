//! The least memory that the servers held in each tenth of a long life. A collector's garbage comes and goes above it.

use super::probe::Probe;
use crate::Result;
use crate::process::MemoryGauge;
use crate::record::{BLOCKS, Trial};
use crate::trial::servers::deployment::Deployment;
use std::time::{Duration, Instant};

const READINGS_A_BLOCK: u32 = 8;

pub(super) struct MemoryFloors {
    block: Duration,
    /// While the window is open, when it opened and a gauge for each server.
    watched: Option<(Instant, Vec<MemoryGauge>)>,
    next_reading: Duration,
    floors: [Option<u64>; BLOCKS],
}

impl MemoryFloors {
    pub fn new(window: Duration) -> Self {
        Self { block: window / BLOCKS as u32, watched: None, next_reading: Duration::ZERO, floors: [None; BLOCKS] }
    }
}

impl Probe for MemoryFloors {
    fn window_opens(&mut self, deployment: &Deployment<'_>, _: &[i32]) {
        let gauges: Option<Vec<MemoryGauge>> =
            deployment.observed.iter().map(|observed| observed.as_ref().ok().map(MemoryGauge::of)).collect();
        self.watched = gauges.map(|gauges| (Instant::now(), gauges));
    }

    fn sample(&mut self) {
        let Some((opened, gauges)) = &self.watched else { return };
        let elapsed = opened.elapsed();
        if elapsed >= self.next_reading
            && let Some(floor) = self.floors.get_mut(elapsed.div_duration_f64(self.block) as usize)
        {
            let bytes = gauges.iter().map(MemoryGauge::read).sum();
            *floor = Some(floor.unwrap_or(u64::MAX).min(bytes));
            self.next_reading = elapsed + self.block / READINGS_A_BLOCK;
        }
    }

    fn window_closes(&mut self, _: &Deployment<'_>) {
        self.watched = None;
    }

    fn finish(&mut self, _: &mut Deployment<'_>, trial: &mut Trial) -> Result<()> {
        trial.resources.memory_floors = self.floors.into_iter().collect::<Option<_>>().unwrap_or_default();
        Ok(())
    }
}
