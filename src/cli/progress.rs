//! A run's events on standard error: a line for each trial, and on a terminal a bar beneath them.

use super::stdio;
use crate::commands::{Narration, Prepared};
use crate::error::Context as _;
use crate::report::view::progress::{build_name, outcome, time_left};
use crate::report::view::{self, names};
use crate::report::{Config, Purpose};
use crate::{Event, Result, ScheduledTrial, humanize};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Drawing takes CPU from the measurement, so it is seldom.
const REDRAW: Duration = Duration::from_millis(500);

pub(super) struct ProgressDisplay {
    pub bar: ProgressBar,
    narration: Narration,
    config: Config,
    has_build_steps: bool,
    /// The trials under way, in the order that they will finish.
    current: Arc<Mutex<Vec<Current>>>,
}

#[derive(Clone)]
struct Current {
    number: usize,
    of: usize,
    trial: ScheduledTrial,
    seconds_left: f64,
    since: Instant,
    outcome: Option<String>,
}

impl Current {
    /// A trial that overruns takes nothing off those after it.
    fn seconds_left(&self) -> f64 {
        (self.seconds_left - self.since.elapsed().as_secs_f64().min(self.trial.seconds)).max(0.0)
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ProgressDisplay {
    pub fn new(prepared: &Prepared) -> Result<Self> {
        let (config, current): (_, Arc<Mutex<Vec<Current>>>) = (prepared.experiment.config(), Arc::default());
        let (drawn, has_budget) = (current.clone(), config.has_budget());
        let countdown = move |_: &ProgressState, line: &mut dyn std::fmt::Write| {
            let left = lock(&drawn).first().map(|now| time_left(now.seconds_left(), has_budget));
            let _ = line.write_str(&left.unwrap_or_default());
        };
        let template =
            if has_budget { "{spinner} {countdown}  {wide_msg}" } else { "{bar:24} {countdown}  {wide_msg}" };
        let style = ProgressStyle::with_template(template).or_fail("cannot draw progress")?;
        Ok(Self {
            bar: ProgressBar::hidden().with_style(style.with_key("countdown", countdown)),
            narration: prepared.narration.clone(),
            config: config.clone(),
            has_build_steps: prepared.experiment.variants.iter().any(|own| !own.trials.resolved.build.is_empty()),
            current,
        })
    }

    pub fn show(&self, event: &Event) {
        match event {
            Event::Started { schedule, .. } if !schedule.has_load() => {}
            Event::Started { directory, schedule } => {
                let trials = humanize::counted(schedule.trials.len() as u64, "trial");
                let length = humanize::length(schedule.scheduled_seconds);
                self.say(&if self.config.has_budget() {
                    format!("{}, for up to {length}", self.narration.goal)
                } else {
                    format!("Measuring {}: {trials}, {length} scheduled", self.config.target)
                });
                self.say(&format!("Private directory: {}", directory.display()));
                if stdio::is_interactive() {
                    self.bar.set_length(schedule.trials.len() as u64);
                    self.bar.set_draw_target(ProgressDrawTarget::stderr());
                    self.bar.enable_steady_tick(REDRAW);
                }
            }
            Event::Building { name } => {
                let verb = if self.has_build_steps { "Building" } else { "Preparing" };
                let line = format!("{verb} {}", if name.is_empty() { &self.config.target } else { name });
                self.bar.set_message(view::one_line(&line));
                self.say(&line);
            }
            Event::Skipped { name, reason } => {
                lock(&self.current).clear();
                let gist = reason.lines().next().unwrap_or_default().trim_end_matches(" Its last output:");
                self.say(&format!("Skipping {name}: {gist}"));
            }
            Event::TrialStarted { number, of, trial, seconds_left } => {
                let (number, of, seconds_left, since) = (*number, *of, *seconds_left, Instant::now());
                let mut current = lock(&self.current);
                // Counting has no outcome to wait for.
                current.retain(|earlier| earlier.outcome.is_none() && earlier.trial.purpose != Purpose::Count);
                current.push(Current { number, of, trial: trial.clone(), seconds_left, since, outcome: None });
                drop(current);
                if let (Purpose::Count, Some(build)) = (trial.purpose, trial.build) {
                    let side = self.narration.sides.get(trial.variant).cloned();
                    self.say(&format!(
                        "Counting the calls of {}",
                        side.unwrap_or(format!("the {}", build_name(build)))
                    ));
                } else if trial.purpose == Purpose::Count && of > 1 {
                    self.say(&(self.narration.trial_name)(trial, &self.config));
                }
                self.bar.set_length(of as u64);
                self.bar.set_position(number.saturating_sub(1) as u64);
                self.bar.set_message(view::one_line(&(self.narration.trial_name)(trial, &self.config)));
            }
            Event::TrialFinished { trial } => self.finish_trial(&outcome(trial)),
            Event::CrashChecked { check } => {
                self.finish_trial(view::run::crash_check(check, &self.config.parameter).text.trim_end_matches('.'));
            }
            Event::PassStopped { workload, value, reason } => {
                self.say(&format!(
                    "{workload} goes no higher than {}: {reason}",
                    names::value(&self.config.parameter, *value)
                ));
            }
        }
    }

    fn finish_trial(&self, outcome: &str) {
        let all = {
            let mut current = lock(&self.current);
            let Some(next) = current.iter_mut().find(|trial| trial.outcome.is_none()) else { return };
            next.outcome = Some(outcome.into());
            // Copied, because drawing the bar takes this lock too.
            current.clone()
        };
        let Some(last) = all.iter().rfind(|trial| trial.outcome.is_some()) else { return };
        let (number, of, width) = (last.number, last.of, last.of.to_string().len());
        let (name, left) =
            ((self.narration.trial_name)(&last.trial, &self.config), time_left(last.seconds_left(), false));
        if self.config.has_budget()
            && let [first, second] = &all[..]
        {
            self.finish_pair(&name, [first, second]);
        } else if matches!(last.trial.purpose, Purpose::Pilot | Purpose::Profile) {
            self.say(&format!("{name}: {outcome}"));
        } else if self.config.has_budget() {
            self.say(&format!("[{number:>2}] {name}: {outcome}"));
        } else if stdio::is_interactive() || number == of {
            self.say(&format!("[{number:>width$}/{of}] {name}: {outcome}"));
        } else {
            self.say(&format!("[{number:>width$}/{of}] {name}: {outcome} ({left})"));
        }
    }

    /// There may be hundreds of pairs, so each gets one line.
    fn finish_pair(&self, name: &str, mut pair: [&Current; 2]) {
        pair.sort_by_key(|side| side.trial.variant);
        let side = |Current { trial, outcome, .. }: &Current| {
            let who = self.narration.sides.get(trial.variant).map(String::as_str).or(trial.build.map(build_name))?;
            Some(format!("{who} {}", outcome.as_ref()?))
        };
        if let [Some(base), Some(candidate)] = pair.map(side) {
            self.say(&format!("{name}: {base}; {candidate}"));
        }
    }

    fn say(&self, line: &str) {
        self.bar.suspend(|| stdio::note(&view::one_line(line)));
    }
}
