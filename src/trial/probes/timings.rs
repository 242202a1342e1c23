//! `--timings`: the phases of the reference server's calls, from the spans of its client and its server.

use super::probe::Probe;
use crate::Result;
use crate::plan::builtin::TIMINGS_DIR;
use crate::record::{Trial, TrialPhases};
use crate::timings::SpanCapture;
use crate::trial::servers::deployment::Deployment;

#[derive(Default)]
pub(super) struct PhaseTimings(Option<SpanCapture>);

impl Probe for PhaseTimings {
    fn start(&mut self, deployment: &mut Deployment<'_>) -> Result<()> {
        let logs = deployment.keepers[deployment.resolved.target.main_position()].dir().join(TIMINGS_DIR);
        deployment.driver_context.trace = Some(self.0.insert(SpanCapture::start(&logs)?).dispatch());
        Ok(())
    }

    fn finish(&mut self, deployment: &mut Deployment<'_>, trial: &mut Trial) -> Result<()> {
        let was_loaded = !trial.workers.is_empty();
        let (Some(capture), true) = (self.0.take(), was_loaded) else { return Ok(()) };
        let timings = capture.finish(deployment.abort.cancel);
        trial.phases =
            TrialPhases { timing_capture_complete: Some(timings.incomplete.is_empty()), timings: Some(timings) };
        deployment.abort.cancel.check()
    }
}
