//! Makes a fault at its time. It runs on a thread of its own, since starting a service again can take seconds.

use crate::error::Context as _;
use crate::process::{self, ListeningPlace};
use crate::record::{Fault, FaultRecord, WaitingThreads};
use crate::relay::{Relay, RelayInterference, Upstream};
use crate::schedule::Disturbance;
use crate::trial::servers::deployment::Deployment;
use crate::{Error, Result};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// How often the server's threads are looked at during a fault.
const LOOKS: u32 = 4;
pub(super) const CANNOT_DISTURB: &str = "the relay could not make the fault";

/// The time in a load's window.
struct WindowClock<'a> {
    opened: Instant,
    /// Its sender is dropped when the load is over.
    load: &'a Receiver<Instant>,
}

impl WindowClock<'_> {
    fn now_ms(&self) -> f64 {
        self.opened.elapsed().as_secs_f64() * 1e3
    }

    /// False if the load is over by then.
    fn wait_until(&self, time: Duration) -> bool {
        self.load.recv_timeout(time.saturating_sub(self.opened.elapsed())) == Err(RecvTimeoutError::Timeout)
    }
}

impl Deployment<'_> {
    /// For a deployment that is booted.
    pub fn require_possible(&self, disturbance: Disturbance) -> Result<()> {
        let service = self.layout.server(disturbance.service);
        if disturbance.fault != Fault::Restart {
            self.required_relay(disturbance.service).map(drop)
        } else if !service.is_spawned() || service.is_detached() {
            let name = self.name(disturbance.service);
            Err(Error::Failed(format!("{name} cannot be restarted, since its processes are not Kneepoint's own")))
        } else {
            Ok(())
        }
    }

    /// `load` tells when the window opens. Gives `None` if the load was over before the fault's time.
    pub fn disturb(&self, disturbance: Disturbance, load: &Receiver<Instant>) -> Result<Option<FaultRecord>> {
        let Disturbance { service, fault, delay, after, length } = disturbance;
        let Ok(opened) = load.recv() else { return Ok(None) };
        let clock = WindowClock { opened, load };
        if !clock.wait_until(after) {
            return Ok(None);
        }
        let name = self.layout.server(service).name.clone();
        let mut record = FaultRecord { service: name, fault, began_ms: clock.now_ms(), ..FaultRecord::default() };
        let mut has_ended = true;
        match fault {
            Fault::Slow => self.interfere(RelayInterference::Slow(delay), disturbance, &clock, &mut record)?,
            Fault::Stall => self.interfere(RelayInterference::Stall, disturbance, &clock, &mut record)?,
            Fault::Errors => self.interfere(RelayInterference::Errors, disturbance, &clock, &mut record)?,
            Fault::Drop => {
                let relay = self.required_relay(service)?;
                // In this order, so that a client which connects again at once is refused.
                relay.refuse_connections().and_then(|()| relay.reset_connections()).or_fail(CANNOT_DISTURB)?;
                clock.wait_until(after + length);
                relay.take_connections().or_fail(CANNOT_DISTURB)?;
            }
            Fault::Restart => {
                self.kill_service(service)?;
                has_ended = clock.wait_until(after + length) && self.start_again(service, &mut record);
            }
        }
        if has_ended && clock.wait_until(Duration::ZERO) {
            record.ended_ms = Some(clock.now_ms());
        }
        Ok(Some(record))
    }

    fn interfere(
        &self,
        interference: RelayInterference,
        Disturbance { service, after, length, .. }: Disturbance,
        clock: &WindowClock<'_>,
        record: &mut FaultRecord,
    ) -> Result<()> {
        let relay = self.required_relay(service)?;
        relay.interfere(interference).or_fail(CANNOT_DISTURB)?;
        for look in 1..=LOOKS {
            if interference != RelayInterference::Errors
                && clock.wait_until(after + length * look / (LOOKS + 1))
                && let Some(threads) = self.threads_waiting_for(relay)
                && record.threads.is_none_or(|most| threads.waiting > most.waiting)
            {
                record.threads = Some(threads);
            }
        }
        clock.wait_until(after + length);
        [record.calls, record.logins] = relay.stop_interfering().or_fail(CANNOT_DISTURB)?.summaries();
        Ok(())
    }

    fn threads_waiting_for(&self, relay: &Relay) -> Option<WaitingThreads> {
        let place = match &relay.front {
            Upstream::Tcp(address) => ListeningPlace::Port(address.port()),
            Upstream::Unix(path) => ListeningPlace::Path(path),
        };
        process::waiting_threads(&self.processes(self.resolved.target.main_position())?.list(), place)
    }
}
