//! The two trials of a pair: with both servers up at once where that can be done, and else one after the other.

use crate::load::Lockstep;
use crate::record::{Pairing, Trial};
use crate::trial::runner::{TrialContext, TrialRunner};
use crate::{Error, Result, ScheduledTrial, humanize, process};
use std::time::Instant;

/// A second server may need this many times what the first does.
const MEMORY_MARGIN: f64 = 1.25;

/// What the pairs of one experiment have shown of its servers.
#[derive(Default)]
pub(crate) struct Pairs {
    /// Why two cannot be up together.
    why_in_turn: Option<String>,
    peak_bytes: u64,
}

/// The first to start, and then the second.
type StartOrder<'a> = [(&'a mut TrialRunner, &'a ScheduledTrial); 2];

impl Pairs {
    pub fn note_memory(&mut self, trial: &Trial) {
        let servers = std::iter::once(&trial.resources.server).chain(trial.resources.services.values());
        self.peak_bytes = self.peak_bytes.max(servers.filter_map(|usage| usage.peak_rss_bytes).sum());
    }

    /// Gives a trial for each side, except that none follows a side which could not be set up.
    pub fn measure(&mut self, mut sides: StartOrder<'_>, context: &mut TrialContext<'_>) -> Result<[Option<Trial>; 2]> {
        let (began, pairing) = (Instant::now(), sides[0].0.resolved.config.pairing.for_purpose(sides[0].1.purpose));
        let (mut trials, mut obstacle) = ([None, None], None);
        if pairing != Pairing::Trials && self.why_in_turn.is_none() {
            match self.at_once(&mut sides, pairing, context)? {
                Ok(measured) => trials = measured,
                Err(why) => obstacle = Some(why),
            }
        }
        if trials.iter().all(Option::is_none) {
            // Whether the second starts by itself tells a broken build from a clash of the two.
            for at in if obstacle.is_some() { [1, 0] } else { [0, 1] } {
                if trials[at].insert(sides[at].0.measure(sides[at].1, context)?).setup_failure().is_some() {
                    return Ok(trials);
                }
            }
            self.why_in_turn = self.why_in_turn.take().or(obstacle);
        }
        let share = if self.why_in_turn.is_none() && pairing == Pairing::Together { 0.5 } else { 1.0 };
        let load_ms = |(trial, (_, scheduled)): (&Option<Trial>, &(_, &ScheduledTrial))| {
            let warmup_ms = trial.as_ref()?.times.auto_warmup.map(|warmup| warmup.length_ms);
            let warmup_ms = warmup_ms.unwrap_or(scheduled.shape.warmup.as_secs_f64() * 1e3);
            trial.as_ref().map(|trial| share * (warmup_ms + trial.times.window_ms + trial.times.drain_ms))
        };
        let overhead_ms =
            began.elapsed().as_secs_f64() * 1e3 - trials.iter().zip(&sides).filter_map(load_ms).sum::<f64>();
        for trial in trials.iter_mut().flatten() {
            self.note_memory(trial);
            trial.pair.pairing = if self.why_in_turn.is_some() { Pairing::Trials } else { pairing };
            (trial.pair.why_in_turn, trial.times.overhead_ms) = (self.why_in_turn.clone(), overhead_ms.max(0.0) / 2.0);
        }
        Ok(trials)
    }

    /// The inner error says why the second was not up beside the first.
    fn at_once(
        &self,
        [first, second]: &mut StartOrder<'_>,
        pairing: Pairing,
        context: &mut TrialContext<'_>,
    ) -> Result<Result<[Option<Trial>; 2], String>> {
        let [leader, follower] = Lockstep::pair(pairing == Pairing::Slices, first.1.seed).map(LeaveOnDrop);
        let (directory, cancel, free_before) = (context.directory, context.cancel, process::available_memory());
        let beside = |side: &LeaveOnDrop| TrialContext {
            lockstep: Some(side.0.clone()),
            watcher: context.watcher.clone(),
            ..TrialContext::new(directory, cancel)
        };
        let (mut of_first, mut of_second) = (beside(&leader), beside(&follower));
        let (first, second) = std::thread::scope(|scope| {
            let second = scope.spawn(|| {
                let follower = follower;
                follower.0.meet(0, cancel).transpose().map(|met| {
                    match self.lack_of_memory(free_before, process::available_memory()) {
                        Some(lack) => Ok(Err(lack)),
                        None => met.and_then(|_| second.0.measure(second.1, &mut of_second)).map(Ok),
                    }
                })
            });
            let first = first.0.measure(first.1, &mut of_first);
            drop(leader);
            (first, second.join().unwrap_or_else(|_| Some(Err(Error::Failed("a trial panicked".into())))))
        });
        for mut own in [of_first, of_second] {
            context.leftovers.append(&mut own.leftovers);
            context.loose_findings.append(&mut own.loose_findings);
        }
        let first = first?;
        Ok(match second.transpose()? {
            Some(Ok(second)) if second.setup_failure().is_some() => {
                Err("the second server did not start beside the first, and did alone".into())
            }
            second => second.transpose().map(|second| [Some(first), second]),
        })
    }

    /// The two numbers are the memory that was free before the first servers started, and once they were ready.
    pub(super) fn lack_of_memory(&self, before: Option<u64>, after: Option<u64>) -> Option<String> {
        let (before, after) = before.zip(after)?;
        let one = self.peak_bytes.max(before.saturating_sub(after)) as f64;
        ((before as f64) < one * (1.0 + MEMORY_MARGIN)).then(|| {
            format!(
                "one server takes {}, and only {} of memory was free",
                humanize::bytes(one),
                humanize::bytes(before as f64)
            )
        })
    }
}

/// However a side's trial ends, the other must not go on waiting for it.
struct LeaveOnDrop(Lockstep);

impl Drop for LeaveOnDrop {
    fn drop(&mut self) {
        self.0.leave(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_servers_need_room_for_what_one_took_at_its_start_or_at_its_peak() {
        let lack = |peak: u64, after: u64| {
            Pairs { why_in_turn: None, peak_bytes: peak << 20 }.lack_of_memory(Some(1000 << 20), Some(after << 20))
        };
        assert_eq!([lack(0, 600), lack(400, 990)], [None, None]);
        assert_eq!(lack(0, 500).unwrap(), "one server takes 500 MiB, and only 1,000 MiB of memory was free");
        assert!(lack(450, 990).is_some());
    }
}
