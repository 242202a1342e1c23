//! Observers of a trial, which add facts to its record.

use crate::Result;
use crate::record::{Second, Trial};
use crate::trial::servers::deployment::Deployment;

/// The hooks are called in this order, on the runner's thread. A trial that ends before its window skips the two
/// that mark it, and one that ends in an error drops its probes wherever they are.
pub(crate) trait Probe {
    /// The servers' directories exist, and nothing has run in them.
    fn start(&mut self, _deployment: &mut Deployment<'_>) -> Result<()> {
        Ok(())
    }

    /// `load_threads` are the kernel's ids of the generator's threads.
    fn window_opens(&mut self, _deployment: &Deployment<'_>, _load_threads: &[i32]) {}

    /// Called every 20 ms or so from the gate to the end of the drain. Time spent here delays the window's edges.
    fn sample(&mut self) {}

    /// Called for each second of the load, in a run that is watched.
    fn second(&mut self, _second: Second) {}

    fn window_closes(&mut self, _deployment: &Deployment<'_>) {}

    /// The servers have stopped, and their directories are still there.
    fn finish(&mut self, _deployment: &mut Deployment<'_>, _trial: &mut Trial) -> Result<()> {
        Ok(())
    }
}
