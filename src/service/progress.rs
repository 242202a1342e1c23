//! Turns what a run tells of itself into its job's state and events.

use super::feed::Notice;
use super::job::{Job, JobState, Underway};
use crate::commands::shared::command::{Conclusion, Narration, Prepared};
use crate::record::{Activity, Config, Purpose, Run, Second, Trial};
use crate::report::view::progress::LiveSecond;
use crate::trial::Watcher;
use crate::{Build, Event, ScheduledTrial};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const MOST_READINGS: usize = 120;
/// An analysis that takes longer than this is followed by a rest of so many times its length.
const QUICK_ANALYSIS: Duration = Duration::from_millis(250);
const REST_AFTER_SLOW_ANALYSIS: u32 = 20;

pub(super) struct JobObserver {
    job: Job,
    config: Config,
    is_watched: bool,
    conclude: Conclusion,
    narration: Narration,
    /// The numbers and the variants of the last two trials to begin.
    trials: Mutex<[(usize, usize); 2]>,
    next_analysis: Mutex<Instant>,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn after(seconds: f64) -> Instant {
    Instant::now() + Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

impl JobObserver {
    pub fn new(job: Job, prepared: &Prepared, is_watched: bool) -> Self {
        let (conclude, narration) = (prepared.conclude.clone(), prepared.narration.clone());
        let (config, next_analysis) = (prepared.experiment.config().clone(), Instant::now().into());
        Self { job, config, is_watched, conclude, narration, trials: Mutex::default(), next_analysis }
    }

    /// Changes the state, and publishes the notice that the change gives.
    fn update(&self, change: impl FnOnce(&mut Underway) -> Option<Notice>) {
        self.job.live.send_if_modified(|live| {
            let JobState::Running(now) = &mut live.state else { return false };
            change(now).inspect(|notice| live.feed.push(notice)).is_some()
        });
    }

    pub fn follow(&self, event: &Event) {
        match event.clone() {
            Event::Started { schedule, .. } => self.begin(schedule.trials.len(), schedule.scheduled_seconds),
            Event::Building { name } => {
                self.update(|now| {
                    now.subject.clone_from(&name);
                    Some(Notice::Building { name })
                });
                self.activity(Activity::Building);
            }
            Event::Skipped { name, reason } => self.update(|_| Some(Notice::Skipped { name, reason })),
            Event::TrialStarted { number, of, trial, seconds_left } => {
                let activity = match trial.purpose {
                    Purpose::CrashCheck => Activity::CrashCheck,
                    Purpose::Preflight | Purpose::Count => Activity::Checking,
                    _ => Activity::Starting,
                };
                let mut trials = lock(&self.trials);
                *trials = [(number, trial.variant), trials[0]];
                self.update(|now| {
                    (now.trials, now.due, now.subject) =
                        (of, after(seconds_left), (self.narration.trial_name)(&trial, &self.config));
                    Some(Notice::TrialStarted { number, of, seconds_left, trial })
                });
                self.activity(activity);
            }
            Event::TrialFinished { trial } => {
                self.update(|now| {
                    now.trials_finished += 1;
                    now.findings.extend_from_slice(&trial.checks.findings);
                    Some(finished(&trial))
                });
                self.activity(Activity::Resting);
            }
            Event::CrashChecked { check } => self.update(|now| {
                now.trials_finished += 1;
                now.findings.extend_from_slice(&check.findings);
                Some(Notice::CrashChecked { finding_count: check.findings.len() })
            }),
            Event::PassStopped { workload, value, reason } => {
                self.update(|_| Some(Notice::PassStopped { workload, value, reason }));
            }
        }
    }

    fn begin(&self, trial_count: usize, scheduled_seconds: f64) {
        let now = Underway {
            trials_finished: 0,
            trials: trial_count,
            has_budget: self.config.has_budget(),
            findings: Vec::new(),
            began: Instant::now(),
            due: after(scheduled_seconds),
            activity: Activity::Starting,
            subject: String::new(),
            is_watched: self.is_watched,
            readings: Default::default(),
            so_far: None,
        };
        self.job.live.send_modify(|live| {
            live.feed.push(&Notice::Started { trial_count, scheduled_seconds });
            live.feed.push(&Notice::Phase { phase: now.activity });
            live.state = JobState::Running(now);
        });
    }
}

fn finished(trial: &Trial) -> Notice {
    Notice::TrialFinished {
        workload: trial.workload.clone(),
        value: trial.value,
        repeat: trial.repeat,
        samples: trial.counts.samples,
        errors: trial.counts.errors,
        throughput: (trial.counts.samples > 0).then(|| trial.throughput()),
        p99_ms: trial.latency().quantile_ms(0.99),
        lower_bound: trial.counts.unsent > 0,
        finding_count: trial.checks.findings.len(),
    }
}

impl Watcher for JobObserver {
    fn activity(&self, phase: Activity) {
        self.update(|now| (std::mem::replace(&mut now.activity, phase) != phase).then_some(Notice::Phase { phase }));
    }

    fn second(&self, trial: &ScheduledTrial, second: Second) {
        let [last, before] = *lock(&self.trials);
        let (number, _) = if last.1 == trial.variant { last } else { before };
        self.update(|now| {
            let at_seconds = now.began.elapsed().as_millis() as f64 / 1e3;
            // The trials that choose the load are no side of a pair, and run the base.
            let is_base = self.config.sampling().is_some() && trial.variant == 0;
            let build = trial.build.or(is_base.then_some(Build::Base));
            let reading = LiveSecond { at_seconds, trial: number, build, second };
            if now.readings.len() == MOST_READINGS {
                now.readings.pop_front();
            }
            now.readings.push_back(reading);
            Some(Notice::Second(reading))
        });
    }

    fn recorded(&self, runs: &[Run]) {
        let (began, mut next) = (Instant::now(), lock(&self.next_analysis));
        if began < *next {
            return;
        }
        let mut runs = runs.to_vec();
        // A repeat that is still to come is not missing.
        for run in runs.iter_mut().filter(|run| run.config.sampling().is_none()) {
            run.config.repeat = 1;
        }
        let Ok(mut document) = (self.conclude)(runs) else { return };
        document.withhold_verdicts();
        if began.elapsed() > QUICK_ANALYSIS {
            *next = Instant::now() + began.elapsed() * REST_AFTER_SLOW_ANALYSIS;
        }
        self.update(|now| {
            now.so_far = Some(document.into());
            Some(Notice::Results)
        });
    }
}
