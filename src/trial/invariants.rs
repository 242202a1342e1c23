//! Stable reads, counters and `verify` commands: recorded after seeding, checked after the drain.

use super::caller::{Caller, Witness};
use super::control::PlainTimer;
use super::judge::{EXCERPT, absent, is_gone, selected, wrong_reply};
use super::reading::{Reading, integer};
use super::script::{Routine, Script};
use super::site::Site;
use crate::humanize::{count, list};
use crate::load::{Measured, Miss, Timer as _};
use crate::plan::target::Counter;
use crate::record::cause;
use crate::{Error, Result};
use std::collections::hash_map::{Entry, HashMap};
use std::time::Duration;

/// A server may still be shedding the load that has just ended.
const PATIENCE: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];

/// A broken invariant, before it is given its place in the run.
pub(super) struct Breach {
    pub invariant: &'static str,
    pub message: String,
}

/// The counters' values after seeding, in the target's order.
pub(super) struct Seeded(pub Vec<i128>);

/// The harness's own reads in one phase of a trial.
struct Inspector<'a> {
    site: &'a Site<'a>,
    script: &'a Script,
    timer: &'a PlainTimer,
    role: &'static str,
    callers: HashMap<usize, Caller>,
    hung: HashMap<usize, Miss>,
}

impl Inspector<'_> {
    async fn read(
        &mut self,
        server: usize,
        routine: &Routine,
        variant: usize,
        mut witness: impl Witness,
    ) -> Result<(), Box<Miss>> {
        // Otherwise a server that hangs would cost a timeout for every invariant.
        if let Some(miss) = self.hung.get(&server) {
            return Err(miss.clone().into());
        }
        let mut pauses = PATIENCE.into_iter();
        loop {
            match (self.read_once(server, routine, variant, &mut witness).await, pauses.next()) {
                (Err(miss), _) if miss.cause == cause::TIMEOUT => {
                    self.hung.insert(server, *miss.clone());
                    return Err(miss);
                }
                (Err(miss), Some(pause)) if miss.breaks.is_none() && !is_gone(&miss) => tokio::time::sleep(pause).await,
                (outcome, _) => return outcome,
            }
        }
    }

    async fn read_once(
        &mut self,
        server: usize,
        routine: &Routine,
        variant: usize,
        witness: impl Witness,
    ) -> Result<(), Box<Miss>> {
        let caller = match self.callers.entry(server) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let role = format!("{}{server}", self.role);
                let mut caller = Caller::for_harness(
                    self.site.peer(server).clone(),
                    &self.site.identity,
                    &role,
                    &self.script.data_files,
                );
                if server == self.site.runner.resolved.target.main_position() {
                    caller.log_in(self.script, self.timer).await?;
                }
                entry.insert(caller)
            }
        };
        if caller.link.has_lost_session() {
            caller.log_in(self.script, self.timer).await?;
        }
        caller.run(routine, variant, self.timer.now(), self.timer, witness).await.1
    }

    /// Its value, and a remark if that is 0 only because the reply has none.
    async fn counter(&mut self, counter: &Counter, routine: &Routine) -> Result<(i128, String), Box<Miss>> {
        let (mut value, mut remark, secrets) = (0, String::new(), &self.site.runner.resolved.secrets);
        let select = &routine.steps[0].judge.select;
        self.read(counter.server, routine, 0, |_, reply, verdict| {
            verdict?;
            let reading = Reading::new(reply);
            let found = selected(&reading, select, secrets).map_err(|details| wrong_reply("shape", details))?;
            if found.is_none() {
                remark =
                    format!(". A missing value counts as 0, so check `select`: {}", absent(&reading, select, secrets));
            }
            let shown = || secrets.excerpt(&serde_json::Value::from(found.clone()).to_string(), EXCERPT);
            value = integer(found.as_ref())
                .ok_or_else(|| wrong_reply("shape", format!("expected {select} to be an integer, got {}", shown())))?;
            Ok(())
        })
        .await?;
        Ok((value, remark))
    }
}

impl Site<'_> {
    fn inspect<T>(
        &self,
        script: &Script,
        role: &'static str,
        work: impl AsyncFnOnce(&mut Inspector<'_>) -> Result<T>,
    ) -> Result<T> {
        self.guard.block_on(async |timer| {
            work(&mut Inspector { site: self, script, timer, role, callers: HashMap::new(), hung: HashMap::new() })
                .await
        })
    }

    /// Gives the stable reads their baselines, and reads the counters.
    pub fn record_invariants(&self, script: &Script) -> Result<Seeded> {
        let (target, secrets) = (&self.runner.resolved.target, &self.runner.resolved.secrets);
        let unreadable =
            |at, miss: Box<Miss>| self.layout.blame(at, format_args!("could not be read after seeding: {miss}"));
        self.inspect(script, "b", async |inspector| {
            for (operation, routine) in
                target.operations.values().zip(&script.operations).filter(|(operation, _)| operation.stable)
            {
                let mut baselines = Vec::new();
                for variant in 0..routine.variants() {
                    let read = inspector.read(target.main_position(), routine, variant, |step, reply, verdict| {
                        verdict?;
                        if step + 1 == routine.steps.len() {
                            baselines.push(routine.steps[step].judge.baseline(reply, secrets)?);
                        }
                        Ok(())
                    });
                    read.await.map_err(|miss| unreadable(&operation.at, miss))?;
                }
                routine.baselines.get_or_init(|| baselines);
            }
            let mut values = Vec::new();
            for (counter, routine) in target.counters.iter().zip(&script.counters) {
                values.push(
                    inspector.counter(counter, routine).await.map_err(|miss| unreadable(&counter.call.at, miss))?.0,
                );
            }
            Ok(Seeded(values))
        })
    }

    /// Adds each broken invariant to `breaches`. An error means that some could not be checked.
    pub fn verify(
        &self,
        script: &Script,
        seeded: &Seeded,
        measured: &Measured,
        breaches: &mut Vec<Breach>,
    ) -> Result<()> {
        let target = &self.runner.resolved.target;
        let mut unread = None;
        self.inspect(script, "v", async |inspector| {
            let mut misses = Vec::new();
            // Counters first, since one may count the reads of a stable page.
            for ((counter, routine), &start) in target.counters.iter().zip(&script.counters).zip(&seeded.0) {
                match inspector.counter(counter, routine).await {
                    Ok((end, remark)) => breaches.extend(
                        miscount(counter, start, end, measured)
                            .map(|message| Breach { invariant: "counter", message: message + &remark }),
                    ),
                    Err(miss) => misses.push((format!("the counter `{}`", counter.name), miss)),
                }
            }
            for routine in script.operations.iter().filter(|routine| routine.baselines.get().is_some()) {
                for variant in 0..routine.variants() {
                    if let Err(miss) =
                        inspector.read(target.main_position(), routine, variant, |_, _, verdict| verdict).await
                    {
                        misses.push((format!("`{}`", routine.name), miss));
                        break;
                    }
                }
            }
            for (subject, miss) in misses {
                match miss.breaks {
                    Some(invariant) => breaches
                        .push(Breach { invariant, message: format!("{subject}, after the load: {}", miss.details) }),
                    None => {
                        unread = unread.take().or(Some(format!("{subject} could not be read after the load: {miss}")))
                    }
                }
            }
            Ok(())
        })?;
        for (position, server) in target.servers.iter().enumerate() {
            for run in &server.verify {
                breaches.extend(
                    self.run(position, run, run.timeout)?.err().map(|message| Breach { invariant: "verify", message }),
                );
            }
        }
        unread.map_or(Ok(()), |why| Err(Error::Failed(why)))
    }
}

/// The replies under load that broke an invariant, one breach for each operation and kind.
pub(super) fn broken_under_load(measured: &Measured) -> impl Iterator<Item = Breach> {
    measured.broken.iter().map(|((operation, invariant), seen)| {
        let how_often = if seen.count == 1 { "once".into() } else { format!("{} times, first", count(seen.count)) };
        Breach { invariant, message: format!("`{operation}` gave a wrong reply {how_often}: {}", seen.first) }
    })
}

fn miscount(counter: &Counter, start: i128, end: i128, measured: &Measured) -> Option<String> {
    let counted_here = || measured.trial.operations.iter().filter(|(name, _)| counter.counts.contains(name));
    let acknowledged: u64 = counted_here().map(|(_, record)| record.succeeded_total).sum();
    let unknown: u64 = counted_here().map(|(name, _)| measured.unknown[name]).sum();
    let lowest = start + i128::from(acknowledged);
    let highest = lowest + i128::from(unknown);
    let gap = match end {
        end if end < lowest => format!("{} too few", lowest - end),
        end if end > highest => format!("{} too many", end - highest),
        _ => return None,
    };
    let (range, slack) = match unknown {
        0 => (lowest.to_string(), String::new()),
        _ => (format!("{lowest} to {highest}"), format!(", and {unknown} of unknown outcome")),
    };
    Some(format!(
        "the counter `{}` is {end}, which is {gap}: expected {range}, from {start} after seeding and {acknowledged} acknowledged {}{slack}",
        counter.name,
        list(counter.counts.iter().map(|name| format!("`{name}`"))),
    ))
}
