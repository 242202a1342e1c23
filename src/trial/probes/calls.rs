//! The calls to each service during the window, and the waits for locks in its databases.

use super::probe::Probe;
use crate::Result;
use crate::record::{CallsUnderLoad, Trial, Unseen};
use crate::relay::{StatementTotals, Totals};
use crate::trial::servers::deployment::Deployment;
use crate::trial::service_calls::locks::LockSampler;
use indexmap::IndexMap;

#[derive(Default)]
pub(super) struct CallsProbe {
    /// These two are in the order of the relays.
    samplers: Vec<Option<LockSampler>>,
    totals: Vec<Totals>,
}

impl Probe for CallsProbe {
    fn start(&mut self, deployment: &mut Deployment<'_>) -> Result<()> {
        deployment.wants_relays = true;
        Ok(())
    }

    fn window_opens(&mut self, deployment: &Deployment<'_>, _: &[i32]) {
        for relayed in &deployment.relays {
            relayed.relay.take_totals();
            // Where counting read no statement, a wait could not be tied to one.
            let seen = deployment.runner.known_connections.logins.get(&relayed.position);
            self.samplers.push(seen.and_then(|seen| {
                Some(LockSampler::start(deployment.database_access(relayed.position, seen)?, seen.protocol))
            }));
        }
    }

    fn window_closes(&mut self, deployment: &Deployment<'_>) {
        self.totals = deployment.relays.iter().map(|relayed| relayed.relay.take_totals()).collect();
        for sampler in self.samplers.iter_mut().flatten() {
            sampler.stop();
        }
    }

    fn finish(&mut self, deployment: &mut Deployment<'_>, trial: &mut Trial) -> Result<()> {
        let (mut calls, secrets) = (CallsUnderLoad::default(), &deployment.resolved.secrets);
        for ((relayed, mut totals), sampler) in
            deployment.relays.iter().zip(self.totals.drain(..)).zip(self.samplers.drain(..))
        {
            let mut merged: IndexMap<String, StatementTotals> = IndexMap::new();
            for own in totals.statements {
                let statement = deployment.runner.without_values(totals.protocol, &own.statement);
                let sums = merged.entry(statement.clone()).or_default();
                *sums = StatementTotals {
                    statement,
                    calls: sums.calls + own.calls,
                    rows: sums.rows.saturating_add(own.rows),
                    bytes: sums.bytes + own.bytes,
                    ms: sums.ms + own.ms,
                    round_trips: sums.round_trips + own.round_trips,
                    failed: sums.failed + own.failed,
                };
            }
            totals.statements = merged.into_values().collect();
            match sampler.map(|sampler| sampler.finish(&relayed.service, &totals, secrets)) {
                Some(Ok(waits)) => calls.locks.extend(waits),
                Some(Err(reason)) => calls.unseen.push(Unseen::NoLocks { service: relayed.service.clone(), reason }),
                None => {}
            }
            calls.services.insert(relayed.service.clone(), totals);
        }
        trial.calls = Some(calls);
        Ok(())
    }
}
