//! Which program serves from a checkout, for the check that each side runs its own.

use super::probe::Probe;
use crate::process::runtime;
use crate::trial::servers::deployment::Deployment;

pub(super) struct ServingProgram;

impl Probe for ServingProgram {
    fn window_closes(&mut self, deployment: &Deployment<'_>) {
        let Some(made) = deployment.runner.checkout.as_ref().and_then(|checkout| checkout.made.as_ref()) else {
            return;
        };
        if made.serving_program.get().is_none() {
            let processes = deployment.keepers.last().map(|keeper| keeper.processes()).unwrap_or_default();
            let program = runtime::serving(&processes).and_then(|pid| runtime::program(pid, &made.root));
            made.serving_program.get_or_init(|| program.unwrap_or_default());
        }
    }
}
