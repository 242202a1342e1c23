//! Counts each operation's calls, chooses a load, and tries each fault. A fault whose first trial was too short to settle
//! it gets a longer one, once every fault has had its first.

use super::answer::UntriedReason;
use super::cases::FaultCase;
use super::judgement::{Judge, JudgedFault};
use crate::commands::shared::long_trial::strategy::step_ms;
use crate::experiment::strategy::Strategy;
use crate::record::{Config, Fault, FaultTerms, Level, Purpose, Run, Trial};
use crate::schedule::{Disturbance, Shape, length};
use crate::{Schedule, ScheduledTrial};

/// Of what the first guess got done. It leaves room for the relays, and to work off a backlog.
pub const SHARE_OF_THROUGHPUT: f64 = 0.3;
const GUESS_MS: f64 = 3_000.0;
const GUESS_CONNECTIONS: u32 = 16;
const BEFORE_MS: f64 = 8_000.0;
/// How long the server is watched after the fault, in a first trial and in a second.
const AFTER_MS: [f64; 2] = [10_000.0, 30_000.0];
/// Under this rate, those stretches grow, so that they have as many operations.
const LOW_RATE: f64 = 10.0;
/// For a service to start again.
const RESTART_MS: f64 = 2_000.0;
/// Shorter steps would each have too few of a mix's operations.
const SHORTEST_STEP_MS: f64 = 250.0;
/// A short stretch still gets this many steps.
const STEPS_A_STRETCH: f64 = 16.0;

#[derive(Clone)]
pub struct FaultTrials {
    pub terms: FaultTerms,
    /// A trial's `repeat` is the place of its case, from 1.
    pub cases: Vec<FaultCase>,
    pub client_timeout_ms: f64,
    /// The plan has no `renew_login`, so only a fault makes a worker log in again.
    pub logs_in_once: bool,
    /// The operations that write, and that no counter counts.
    pub uncounted_writes: Vec<String>,
}

impl Strategy for FaultTrials {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let (run, config) = (&runs[0], &runs[0].config);
        let mut trials = self.wanted(run);
        let counting_ms = run.counts.as_ref().map_or(0.0, |counts| counts.sending_ms);
        let spent_ms = counting_ms + run.trials.iter().filter_map(|trial| trial.times.scheduled_ms).sum::<f64>();
        let booked_left = self.booked_seconds(config) - spent_ms / 1e3;
        self.keep_affordable(run, &mut trials, booked_left);
        let scheduled_seconds = if trials.is_empty() { 0.0 } else { booked_left };
        Schedule { trials, scheduled_seconds, ..Schedule::default() }
    }
}

impl FaultTrials {
    /// With no regard to the budget.
    fn wanted(&self, run: &Run) -> Vec<ScheduledTrial> {
        let (config, mut trials) = (&run.config, Vec::new());
        let open: Vec<usize> = (0..self.cases.len())
            .filter(|&case| self.trials_of(run, case).is_empty() && self.obstacle(run, case).is_none())
            .collect();
        match &run.counts {
            None => trials.push(ScheduledTrial::counting(config)),
            // No load mends a server that has never answered.
            Some(counts) if counts.operations.iter().all(|counted| counted.requests.is_empty()) => return trials,
            Some(_) => {}
        }
        let rate = if self.terms.picks_rate && run.trials.is_empty() && !open.is_empty() {
            trials.push(first_guess(config));
            // It holds the place until the guess has been made.
            Some(config.values[0].0)
        } else {
            self.rate(run)
        };
        let Some(rate) = rate else { return trials };
        trials.extend(open.into_iter().map(|case| self.trial(config, case, rate, AFTER_MS[0])));
        for case in 0..self.cases.len() {
            if let [first] = self.trials_of(run, case)[..]
                && self.terms.after_ms.is_none()
                && !self.judge(run, case, first).is_settled
            {
                trials.push(self.trial(config, case, rate, AFTER_MS[1]));
            }
        }
        trials
    }

    fn keep_affordable(&self, run: &Run, trials: &mut Vec<ScheduledTrial>, mut booked_left: f64) {
        let counting_ms = run.counts.as_ref().map_or(0.0, |counts| counts.elapsed_ms);
        let mut time_left =
            (self.terms.budget_ms - counting_ms - run.trials.iter().map(Trial::elapsed_ms).sum::<f64>()) / 1e3;
        let overhead = run.trials.last().map_or(0.0, |trial| trial.times.overhead_ms / 1e3);
        // A budget that was accepted buys one fault, however long the counting took.
        let mut has_a_fault = run.trials.iter().any(|trial| trial.purpose == Purpose::Fault);
        trials.retain(|trial| {
            let fits = trial.seconds <= booked_left + 1e-6 && (!has_a_fault || trial.seconds + overhead <= time_left);
            if fits {
                booked_left -= trial.seconds;
                time_left -= trial.seconds + overhead;
                has_a_fault |= trial.purpose == Purpose::Fault;
            }
            fits
        });
    }

    /// The budget, or less if every trial that may be needed takes less.
    fn booked_seconds(&self, config: &Config) -> f64 {
        let budget = self.terms.budget_ms / 1e3;
        if self.terms.picks_rate && self.terms.after_ms.is_none() {
            return budget;
        }
        let rounds = if self.terms.after_ms.is_some() { &AFTER_MS[..1] } else { &AFTER_MS[..] };
        let mut trials = self.preparation(config);
        // The lower the rate that is chosen, the longer the stretch before the fault.
        let rate = if self.terms.picks_rate { f64::MIN_POSITIVE } else { config.values[0].0 };
        for case in 0..self.cases.len() {
            trials.extend(rounds.iter().map(|&after_ms| self.trial(config, case, rate, after_ms)));
        }
        Schedule::of(trials).scheduled_seconds.min(budget)
    }

    /// What the first fault takes.
    pub fn least_seconds(&self, config: &Config) -> f64 {
        let first = self.trial(config, 0, config.values[0].0, AFTER_MS[0]);
        Schedule::of(self.preparation(config)).scheduled_seconds + first.seconds
    }

    fn preparation(&self, config: &Config) -> Vec<ScheduledTrial> {
        let guess = self.terms.picks_rate.then(|| first_guess(config));
        [ScheduledTrial::counting(config)].into_iter().chain(guess).collect()
    }

    /// `None` until the first guess has got something done.
    pub fn rate(&self, run: &Run) -> Option<f64> {
        if !self.terms.picks_rate {
            return Some(run.config.values[0].0);
        }
        let guess = run.trials.first().filter(|trial| trial.counts.completed > 0)?;
        let rate = SHARE_OF_THROUGHPUT * guess.throughput().min(run.config.values[0].0);
        let unit = if rate < LOW_RATE { 10.0 } else { 1.0 };
        Some(((rate * unit).round() / unit).max(0.1))
    }

    fn trial(&self, config: &Config, case: usize, rate: f64, usual_after_ms: f64) -> ScheduledTrial {
        let (FaultCase { position, fault, .. }, terms) = (&self.cases[case], &self.terms);
        let slowness = (LOW_RATE / rate).clamp(1.0, 100.0).ceil();
        let after_ms = terms.after_ms.unwrap_or(usual_after_ms * slowness);
        let before_ms = after_ms.min(BEFORE_MS * slowness);
        let window_ms = before_ms + terms.fault_ms + after_ms + if *fault == Fault::Restart { RESTART_MS } else { 0.0 };
        let disturbance = Disturbance {
            service: *position,
            fault: *fault,
            delay: length(terms.delay_ms),
            after: length(before_ms),
            length: length(terms.fault_ms),
        };
        let shape = Shape {
            // The fault has a fixed place in time, so the warm-up has a fixed length.
            warms_until_steady: false,
            window: length(window_ms),
            step: Some(length(step_ms(window_ms, rate).max(SHORTEST_STEP_MS.min(before_ms / STEPS_A_STRETCH)))),
            disturbance: Some(disturbance),
            ..Shape::steady(config, Level(rate))
        };
        let trial = ScheduledTrial::new(config, workload(config), Level(rate), case as u32 + 1, shape);
        ScheduledTrial { purpose: Purpose::Fault, ..trial }
    }

    pub fn trials_of<'a>(&self, run: &'a Run, case: usize) -> Vec<&'a Trial> {
        run.trials.iter().filter(|trial| trial.purpose == Purpose::Fault && trial.repeat as usize == case + 1).collect()
    }

    pub fn judge(&self, run: &Run, case: usize, trial: &Trial) -> JudgedFault {
        let judge = Judge {
            case: &self.cases[case],
            terms: &self.terms,
            counts: run.counts.as_ref(),
            client_timeout_ms: self.client_timeout_ms,
            logs_in_once: self.logs_in_once,
        };
        judge.judge(trial)
    }

    /// Why a trial of it would test nothing, as far as the run has shown.
    pub fn obstacle(&self, run: &Run, case: usize) -> Option<(UntriedReason, String)> {
        let (case, counts) = (&self.cases[case], run.counts.as_ref()?);
        let service = &case.service;
        let got_no_call = |trial: &Trial| {
            let steps = trial.timeline.as_ref().and_then(|timeline| timeline.services.get(service));
            let is_whole = trial.checks.failure.is_none() && trial.counts.errors == 0;
            is_whole && steps.is_some_and(|steps| steps.iter().all(|step| step.sent == 0))
        };
        if run.trials.iter().any(got_no_call) {
            return Some((UntriedReason::NotCalled, format!("The server sent {service} no call in a whole trial.")));
        }
        case.obstacle(counts)
    }
}

fn workload(config: &Config) -> &str {
    config.workloads.keys().next().map_or("", String::as_str)
}

/// A few connections, with no relay, at the highest rate that could be of use.
fn first_guess(config: &Config) -> ScheduledTrial {
    let (highest, workers) = (config.values[0], GUESS_CONNECTIONS.min(config.max_in_flight));
    let shape = Shape { window: length(GUESS_MS), workers, thinks: false, ..Shape::steady(config, highest) };
    ScheduledTrial { purpose: Purpose::Estimate, ..ScheduledTrial::new(config, workload(config), highest, 1, shape) }
}
