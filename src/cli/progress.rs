//! A run's events on standard error: a line for each trial, and on a terminal a bar beneath them.

use super::console;
use crate::error::Context as _;
use crate::report::view::{self, names};
use crate::report::{Config, Parameter, Purpose, Trial};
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
    /// A search knows only its budget, and not how many trials it will take.
    is_search: bool,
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

fn time_left(seconds: f64, is_search: bool) -> String {
    format!("{}{} left", if is_search { "up to " } else { "" }, humanize::length(seconds.ceil()))
}

impl Progress {
    pub fn new(config: &Config) -> Result<Self> {
        let current: Arc<Mutex<Option<Current>>> = Arc::default();
        let (drawn, is_search) = (current.clone(), config.search.is_some());
        let countdown = move |_: &ProgressState, line: &mut dyn std::fmt::Write| {
            let left = lock(&drawn).as_ref().map(|now| time_left(now.seconds_left(), is_search));
            let _ = line.write_str(&left.unwrap_or_default());
        };
        let template = if is_search { "{spinner} {countdown}  {wide_msg}" } else { "{bar:24} {countdown}  {wide_msg}" };
        let style = ProgressStyle::with_template(template).or_fail("cannot draw progress")?;
        let bar = ProgressBar::hidden().with_style(style.with_key("countdown", countdown));
        Ok(Self { bar, target: config.target.clone(), parameter: config.parameter.clone(), is_search, current })
    }

    pub fn show(&self, event: &Event) {
        match event {
            Event::Started { directory, schedule } => {
                let trials = humanize::counted(schedule.trials.len() as u64, "trial");
                let length = humanize::length(schedule.scheduled_seconds);
                self.say(&match self.is_search {
                    true => format!("Searching for the limit of {}, for up to {length}", self.target),
                    false => format!("Measuring {}: {trials}, {length} scheduled", self.target),
                });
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
        let which = match (trial.purpose, trial.build) {
            (Purpose::Estimate, _) => return format!("{}, for a first guess", trial.workload),
            (Purpose::CrashCheck, _) => "crash check".into(),
            (Purpose::Narrow | Purpose::Confirm, _) => format!("{} trial", names::purpose(trial.purpose)),
            (_, Some(build)) => format!("pair {}, {}", trial.repeat, build_name(build)),
            (_, None) => format!("repeat {}", trial.repeat),
        };
        format!("{} at {}, {which}", trial.workload, names::value(&self.parameter, trial.value))
    }

    fn finish_trial(&self, outcome: &str) {
        // Copied, because drawing the bar takes this lock too.
        let Some(current) = lock(&self.current).clone() else { return };
        let (number, of, width) = (current.number, current.of, current.of.to_string().len());
        let count = if self.is_search { format!("{number:>2}") } else { format!("{number:>width$}/{of}") };
        let mut line = format!("[{count}] {}: {outcome}", self.name(&current.trial));
        if !console::is_interactive() && number < of {
            line += &format!(" ({})", time_left(current.seconds_left(), false));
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
    parts.extend((latency.count() > 0).then(|| format!("{}/s", humanize::significant(trial.throughput()))));
    // The estimate is meant to queue, so its latency and its backlog say nothing.
    let is_judged = trial.purpose != Purpose::Estimate;
    if let Some(p99) = latency.quantile_ms(0.99).filter(|_| is_judged) {
        let at_least = if trial.unsent > 0 { "≥" } else { "" };
        parts.push(format!("p99 {at_least}{}", humanize::latency(p99)));
    }
    let counts = [
        (trial.errors, "error"),
        (trial.warmup_errors, "warm-up error"),
        (if is_judged { trial.unsent } else { 0 }, "unsent operation"),
        (trial.findings.len() as u64, "finding"),
    ];
    parts.extend(counts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| humanize::counted(*count, noun)));
    parts.extend(trial.failure.as_ref().map(|failure| names::stage(failure.stage).to_lowercase()));
    if parts.is_empty() { "no samples".into() } else { parts.join(", ") }
}
