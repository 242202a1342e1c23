//! What the servers hold at the end of each step of a long trial, and what passed their relays in it.

use super::probe::Probe;
use crate::Result;
use crate::process::{CpuGauge, Gauge, HostGauge};
use crate::record::{ServerTimeline, ServiceStep, Trial};
use crate::relay::StepReader;
use crate::trial::servers::deployment::Deployment;
use std::time::{Duration, Instant};

pub(super) struct TimelineProbe {
    step: Duration,
    /// While the window is open, when it opened.
    opened: Option<(Instant, CpuGauge, HostGauge)>,
    generator_cores: Vec<f64>,
    other_work: Vec<f64>,
    servers: Vec<(Gauge, ServerTimeline)>,
    services: Vec<(String, StepReader, Vec<ServiceStep>)>,
}

impl TimelineProbe {
    pub fn new(step: Duration) -> Self {
        Self {
            step,
            opened: None,
            generator_cores: Vec::new(),
            other_work: Vec::new(),
            servers: Vec::new(),
            services: Vec::new(),
        }
    }

    /// One reading stands for every step that has ended since the last, counting `early` ahead.
    fn read(&mut self, early: Duration) {
        let Some((opened, generator, host)) = &mut self.opened else { return };
        let steps = (opened.elapsed() + early).div_duration_f64(self.step) as usize;
        if steps > self.generator_cores.len() {
            for (_, reader, earlier) in &mut self.services {
                share_out(reader.take(), steps, earlier);
            }
            let mut own_cores = generator.cores();
            self.generator_cores.resize(steps, own_cores);
            for (gauge, timeline) in &mut self.servers {
                let usage = gauge.read();
                own_cores += usage.cores;
                timeline.steps.resize(steps, usage);
            }
            self.other_work.resize(steps, host.other_work(own_cores));
        }
    }
}

/// Fills `steps` up to `count` with equal shares of a reading, so that a late one shows no burst.
fn share_out(mut left: ServiceStep, count: usize, steps: &mut Vec<ServiceStep>) {
    while steps.len() < count {
        let sharers = (count - steps.len()) as u64;
        let share = |total: &mut u64| {
            let own = *total / sharers;
            *total -= own;
            own
        };
        steps.push(ServiceStep {
            sent: share(&mut left.sent),
            failed: share(&mut left.failed),
            connections_tried: share(&mut left.connections_tried),
            connections_opened: share(&mut left.connections_opened),
            connections_closed: share(&mut left.connections_closed),
            ..left
        });
    }
}

impl Probe for TimelineProbe {
    fn window_opens(&mut self, deployment: &Deployment<'_>, _: &[i32]) {
        let target = &deployment.resolved.target;
        self.opened = Some((Instant::now(), CpuGauge::of_generator(), HostGauge::new()));
        for relayed in &deployment.relays {
            let reader = relayed.relay.step_reader();
            reader.take();
            self.services.push((relayed.service.clone(), reader, Vec::new()));
        }
        for position in (0..deployment.observed.len()).rev() {
            let Some(mut gauge) = deployment.processes(position).map(Gauge::of) else { continue };
            let service = target.services().get(position).map(|service| service.name.clone());
            let timeline =
                ServerTimeline { service, collector: gauge.collector(), limits: gauge.limits(), steps: Vec::new() };
            self.servers.push((gauge, timeline));
        }
    }

    fn sample(&mut self) {
        self.read(Duration::ZERO);
    }

    fn window_closes(&mut self, _: &Deployment<'_>) {
        self.read(self.step / 2);
        self.opened = None;
    }

    fn finish(&mut self, deployment: &mut Deployment<'_>, trial: &mut Trial) -> Result<()> {
        let Some(timeline) = &mut trial.timeline else { return Ok(()) };
        self.generator_cores.truncate(timeline.steps.len());
        timeline.generator_cores = std::mem::take(&mut self.generator_cores);
        let is_target_observed = deployment.observed.last().is_some_and(Result::is_ok);
        // The work of a server that cannot be observed would pass for another's.
        if is_target_observed && deployment.observed.iter().all(Result::is_ok) {
            timeline.other_work = self.other_work.drain(..).take(timeline.steps.len()).collect();
        }
        self.servers.retain(|(_, server)| server.service.is_some() || is_target_observed);
        for (_, mut server) in self.servers.drain(..) {
            server.steps.truncate(timeline.steps.len());
            // A dead server holds nothing, which is no trend. One that was started again keeps its place in time.
            while server.steps.pop_if(|step| step.threads == 0).is_some() {}
            timeline.servers.push(server);
        }
        for (service, _, mut steps) in self.services.drain(..) {
            steps.truncate(timeline.steps.len());
            timeline.services.insert(service, steps);
        }
        Ok(())
    }
}
