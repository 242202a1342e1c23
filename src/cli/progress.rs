//! A run's events on standard error: a line for each trial, and on a terminal a bar beneath them.

use super::console;
use crate::error::Context as _;
use crate::report::view::{self, names};
use crate::report::{Config, Parameter, Trial};
use crate::{Build, Event, Result, ScheduledTrial, humanize};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Drawing takes CPU from the measurement, so it is seldom.
const REDRAW: Duration = Duration::from_millis(500);

pub(super) struct Progress {
    pub bar: ProgressBar,
    target: String,
    parameter: Parameter,
    current: Arc<Mutex<Option<Current>>>,
}

/// The trial under way.
#[derive(Clone)]
struct Current {
    number: usize,
    of: usize,
    trial: ScheduledTrial,
    seconds_left: f64,
    since: Instant,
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

fn time_left(seconds: f64) -> String {
    format!("{} left", humanize::length(seconds.ceil()))
}

impl Progress {
    pub fn new(config: &Config) -> Result<Self> {
        let current: Arc<Mutex<Option<Current>>> = Arc::default();
        let drawn = current.clone();
        let countdown = move |_: &ProgressState, line: &mut dyn std::fmt::Write| {
            let _ = line.write_str(&lock(&drawn).as_ref().map(|now| time_left(now.seconds_left())).unwrap_or_default());
        };
        let style = ProgressStyle::with_template("{bar:24} {countdown}  {wide_msg}").or_fail("cannot draw progress")?;
        let bar = ProgressBar::hidden().with_style(style.with_key("countdown", countdown));
        Ok(Self { bar, target: config.target.clone(), parameter: config.parameter.clone(), current })
    }

    pub fn show(&self, event: &Event) {
        match event {
            Event::Started { directory, schedule } => {
                let trials = humanize::counted(schedule.trials.len() as u64, "trial");
                let length = humanize::length(schedule.scheduled_seconds);
                self.say(&format!("Measuring {}: {trials}, {length} scheduled", self.target));
                self.say(&format!("Private directory: {}", directory.display()));
                if console::is_interactive() {
                    self.bar.set_length(schedule.trials.len() as u64);
                    self.bar.set_draw_target(ProgressDrawTarget::stderr());
                    self.bar.enable_steady_tick(REDRAW);
                }
            }
            Event::TrialStarted { number, of, trial, seconds_left } => {
                let (number, of, seconds_left) = (*number, *of, *seconds_left);
                let current = Current { number, of, trial: trial.clone(), seconds_left, since: Instant::now() };
                *lock(&self.current) = Some(current);
                self.bar.set_length(of as u64);
                self.bar.set_position(number.saturating_sub(1) as u64);
                self.bar.set_message(view::one_line(&self.name(trial)));
            }
            Event::TrialFinished { trial } => self.finish_trial(&outcome(trial)),
            Event::CrashChecked { check } => {
                self.finish_trial(view::run::crash_check(check, &self.parameter).text.trim_end_matches('.'));
            }
            Event::PassStopped { workload, value, reason } => {
                self.say(&format!(
                    "{workload} goes no higher than {}: {reason}",
                    names::value(&self.parameter, *value)
                ));
            }
        }
    }

    fn name(&self, trial: &ScheduledTrial) -> String {
        let which = match trial.build {
            _ if trial.is_crash_check() => "crash check".into(),
            Some(build) => format!("pair {}, {}", trial.repeat, build_name(build)),
            None => format!("repeat {}", trial.repeat),
        };
        format!("{} at {}, {which}", trial.workload, names::value(&self.parameter, trial.value))
    }

    fn finish_trial(&self, outcome: &str) {
        // Copied, because drawing the bar takes this lock too.
        let Some(current) = lock(&self.current).clone() else { return };
        let (number, of, width) = (current.number, current.of, current.of.to_string().len());
        let mut line = format!("[{number:>width$}/{of}] {}: {outcome}", self.name(&current.trial));
        if !console::is_interactive() && number < of {
            line += &format!(" ({})", time_left(current.seconds_left()));
        }
        self.say(&line);
    }

    fn say(&self, line: &str) {
        self.bar.suspend(|| console::note(&view::one_line(line)));
    }
}

pub(super) fn build_name(build: Build) -> &'static str {
    match build {
        Build::Base => "base",
        Build::Candidate => "candidate",
    }
}

fn outcome(trial: &Trial) -> String {
    let latency = trial.latency();
    let mut parts = Vec::new();
    if let Some(p99) = latency.quantile_ms(0.99) {
        let at_least = if trial.unsent > 0 { "≥" } else { "" };
        parts.push(format!("{}/s", humanize::significant(trial.throughput())));
        parts.push(format!("p99 {at_least}{}", humanize::latency(p99)));
    }
    let counts = [
        (trial.errors, "error"),
        (trial.warmup_errors, "warm-up error"),
        (trial.unsent, "unsent operation"),
        (trial.findings.len() as u64, "finding"),
    ];
    parts.extend(counts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| humanize::counted(*count, noun)));
    parts.extend(trial.failure.as_ref().map(|failure| names::stage(failure.stage).to_lowercase()));
    if parts.is_empty() { "no samples".into() } else { parts.join(", ") }
}
