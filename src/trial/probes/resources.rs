//! What the servers, the generator and the machine used during the window.

use super::probe::Probe;
use crate::Result;
use crate::process::{ResourceMonitor, Usage};
use crate::record::{Generator, NotObserved, ServerUsage, Trial};
use crate::trial::servers::deployment::Deployment;

#[derive(Default)]
pub(super) struct ResourceProbe {
    monitor: Option<ResourceMonitor>,
    usage: Usage,
}

impl Probe for ResourceProbe {
    fn window_opens(&mut self, deployment: &Deployment<'_>, load_threads: &[i32]) {
        let servers: Vec<_> = deployment.observed.iter().map(|observed| observed.as_ref().ok()).collect();
        self.monitor = Some(ResourceMonitor::start(&servers, load_threads));
    }

    fn sample(&mut self) {
        if let Some(monitor) = &mut self.monitor {
            monitor.sample();
        }
    }

    fn window_closes(&mut self, _: &Deployment<'_>) {
        self.usage = self.monitor.take().map(ResourceMonitor::finish).unwrap_or_default();
    }

    fn finish(&mut self, deployment: &mut Deployment<'_>, trial: &mut Trial) -> Result<()> {
        let Usage { mut servers, host, mut generator, load_threads_cpu_seconds } = std::mem::take(&mut self.usage);
        for (position, usage) in servers.iter_mut().enumerate() {
            if let Err(why) = &deployment.observed[position] {
                *usage = ServerUsage { not_observed: Some(why.clone()), ..ServerUsage::default() };
            } else if deployment.has_other_owner(position)? {
                *usage = ServerUsage { not_observed: Some(NotObserved::Replaced), ..ServerUsage::default() };
            }
        }
        let services = deployment.resolved.target.services().iter().map(|service| service.name.clone());
        let resources = &mut trial.resources;
        resources.server = servers.pop().unwrap_or_default();
        resources.services = services.zip(servers).collect();
        resources.host = host;
        if deployment.lockstep.is_some() {
            // The process's own time has the other side's load in it.
            generator.cpu_seconds = load_threads_cpu_seconds;
        }
        let Generator { threads, longest_stall_ms, lateness_ms, lateness, .. } =
            std::mem::take(&mut resources.generator);
        resources.generator = Generator { threads, longest_stall_ms, lateness_ms, lateness, ..generator };
        Ok(())
    }
}
