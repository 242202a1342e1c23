//! `--profile`: the call stacks of the target, and of some of its services, during the window.

use super::probe::Probe;
use crate::Result;
use crate::record::Trial;
use crate::schedule::ProfileRequest;
use crate::trial::profilers::Recording;
use crate::trial::profilers::choice::is_profiled;
use crate::trial::servers::deployment::Deployment;
use std::time::Duration;

pub(super) struct ProfileProbe {
    pub request: ProfileRequest,
    pub window: Duration,
    pub recordings: Vec<Recording>,
}

impl Probe for ProfileProbe {
    fn start(&mut self, deployment: &mut Deployment<'_>) -> Result<()> {
        for (position, server) in deployment.resolved.target.servers.iter().enumerate().rev() {
            // A trial may be profiled although the run is not.
            let is_wanted = position == deployment.resolved.target.main_position()
                || Some(&server.name) == self.request.service.as_ref();
            if is_wanted || is_profiled(deployment.resolved, position) {
                self.recordings.push(Recording::prepare(deployment, position, self.request.mode)?);
            }
        }
        Ok(())
    }

    fn window_opens(&mut self, deployment: &Deployment<'_>, _: &[i32]) {
        for recording in &mut self.recordings {
            recording.start(deployment, self.window);
        }
    }

    fn sample(&mut self) {
        for recording in &mut self.recordings {
            recording.note_start();
        }
    }

    fn window_closes(&mut self, deployment: &Deployment<'_>) {
        for recording in &mut self.recordings {
            recording.stop(deployment);
        }
    }

    fn finish(&mut self, deployment: &mut Deployment<'_>, trial: &mut Trial) -> Result<()> {
        for recording in self.recordings.drain(..) {
            let (capture, leftovers) = recording.finish(deployment, trial);
            trial.captures.push(capture);
            deployment.leftovers.extend(leftovers);
        }
        deployment.abort.cancel.check()
    }
}
