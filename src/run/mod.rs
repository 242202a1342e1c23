//! Runs: a plan checked against the policy and the machine, its schedule walked, its record analysed.

mod event;
mod walk;

pub(crate) use crate::trial::{CheckedCall, Preflight};
pub use event::Event;

use crate::analysis::{Comparison, Metric, PairTerms, Report, analyse, compare_pairs};
use crate::driver::{Custom, Driver};
use crate::process::{self, RunDirectory};
use crate::record::{Config, Run, Status};
use crate::trial::{TrialContext, TrialRunner};
use crate::{Cancel, Error, Plan, Policy, Result, Schedule};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

const DEFAULT_PAIRS: u32 = 10;

type Observer = Arc<dyn Fn(&Event) + Send + Sync>;

/// Runs plans. The program must call [`run_keeper_if_asked`](crate::run_keeper_if_asked) first thing in `main`.
#[derive(Clone, Default)]
pub struct Runner {
    policy: Policy,
    cancel: Cancel,
    temp_dir: Option<PathBuf>,
    custom: Option<Custom>,
    observer: Option<Observer>,
}

/// Two builds to measure in alternating trials.
#[derive(Clone, Debug)]
pub(crate) struct Pairing {
    pub base: Plan,
    pub candidate: Plan,
    pub base_label: String,
    pub candidate_label: String,
    pub metric: Option<Metric>,
    /// The smallest change that counts, as a share.
    pub min_change: f64,
}

impl Runner {
    /// A runner with no ceilings, which loads only servers on loopback.
    pub fn new() -> Self {
        Self::default()
    }

    /// Refuses what exceeds this policy.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Stops, cleans up and reports the finished trials once this flag is set.
    #[must_use]
    pub fn cancel_with(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Makes the run's private directory in this folder instead of the system's.
    #[must_use]
    pub fn temp_dir(self, parent: impl Into<PathBuf>) -> Self {
        Self { temp_dir: Some(parent.into()), ..self }
    }

    /// Serves the plan's `custom` calls with this driver.
    #[must_use]
    pub fn driver(self, driver: impl Driver) -> Self {
        Self { custom: Some(Custom::new(driver)), ..self }
    }

    /// Calls `observer` between trials, on the thread that runs the plan.
    #[must_use]
    pub fn on_event(self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// A dry run: checks the plan and the policy, and makes no file and no process.
    pub fn schedule(&self, plan: &Plan) -> Result<Schedule> {
        Ok(self.admit_one(plan)?.1)
    }

    /// Runs a plan to its end. It blocks, so async code calls it through `spawn_blocking`.
    ///
    /// An error means that no trial began. After that there is always a report, whose `status` tells how the run ended.
    pub fn run(&self, plan: &Plan) -> Result<Report> {
        let (rig, schedule) = self.admit_one(plan)?;
        let [report] = self.measure([rig], schedule, plan)?;
        Ok(report)
    }

    pub(crate) fn schedule_pairs(&self, pairing: &Pairing) -> Result<Schedule> {
        Ok(self.admit_pairs(pairing)?.1)
    }

    pub(crate) fn run_pairs(&self, pairing: &Pairing) -> Result<Comparison> {
        let (rigs, schedule) = self.admit_pairs(pairing)?;
        let [base, candidate] = self.measure(rigs, schedule, &pairing.base)?;
        let Pairing { base_label, candidate_label, metric, min_change, .. } = pairing.clone();
        let terms = PairTerms { base_label, candidate_label, metric, min_change, units: base.units };
        Ok(compare_pairs(base, candidate, terms))
    }

    /// Makes each call once. It measures nothing, so only the policy's hosts apply to it.
    pub(crate) fn check(&self, plan: &Plan) -> Result<Preflight> {
        let mut rig = self.rig(plan)?;
        self.admit(&rig, &Config::default(), 0.0)?;
        rig.inspect_machine(1)?;
        let directory = self.make_directory()?;
        let preflight = rig.check(&mut self.bench(&directory));
        let is_clean = directory.close().complete;
        match preflight {
            Ok(preflight) => Ok(Preflight { cleanup_complete: preflight.cleanup_complete && is_clean, ..preflight }),
            // The plan was accepted, so this is a step that failed.
            Err(Error::Refused(message)) => Err(Error::Failed(message)),
            Err(other) => Err(other),
        }
    }

    fn rig(&self, plan: &Plan) -> Result<TrialRunner> {
        TrialRunner::new(plan.resolve(process::allowed_cores().len())?, self.custom.clone())
    }

    fn admit(&self, rig: &TrialRunner, config: &Config, seconds: f64) -> Result<()> {
        self.policy.admit(config, seconds, &rig.remote_hosts()).map_err(|error| rig.resolved.secrets.hide_in(error))
    }

    fn admit_one(&self, plan: &Plan) -> Result<(TrialRunner, Schedule)> {
        let rig = self.rig(plan)?;
        let schedule = Schedule::of(&rig.resolved.config);
        self.admit(&rig, &rig.resolved.config, schedule.scheduled_seconds)?;
        Ok((rig, schedule))
    }

    fn admit_pairs(&self, pairing: &Pairing) -> Result<([TrialRunner; 2], Schedule)> {
        let (mut base, mut candidate) = (pairing.base.clone(), pairing.candidate.clone());
        base.overrides.repeat.get_or_insert(DEFAULT_PAIRS);
        let base_rig = self.rig(&base)?;
        let config = &base_rig.resolved.config;
        let unfit =
            [("--timings", config.timings), ("--crash-check", config.crash_check), ("--shard", config.shard.is_some())];
        if let Some((flag, _)) = unfit.iter().find(|(_, given)| *given) {
            return Err(Error::Refused(format!("{flag} does not apply to a comparison in pairs; leave it out")));
        }
        (candidate.overrides.repeat, candidate.overrides.seed) = (Some(config.repeat), Some(config.seed));
        let mut candidate_rig = self.rig(&candidate)?;
        candidate_rig.resolved.config.command.clone_from(&config.command);
        let schedule = Schedule::in_pairs(config);
        for rig in [&base_rig, &candidate_rig] {
            self.admit(rig, &rig.resolved.config, schedule.scheduled_seconds)?;
        }
        Ok(([base_rig, candidate_rig], schedule))
    }

    fn make_directory(&self) -> Result<RunDirectory> {
        RunDirectory::create(&self.temp_dir.clone().unwrap_or_else(std::env::temp_dir))
    }

    fn bench<'a>(&'a self, directory: &'a RunDirectory) -> TrialContext<'a> {
        TrialContext { directory, cancel: &self.cancel, leftovers: Vec::new(), loose_findings: Vec::new() }
    }

    fn emit(&self, event: impl FnOnce() -> Event) {
        self.observer.as_ref().inspect(|observer| observer(&event()));
    }

    /// One report for each build.
    fn measure<const N: usize>(
        &self,
        mut rigs: [TrialRunner; N],
        schedule: Schedule,
        plan: &Plan,
    ) -> Result<[Report; N]> {
        let (began, started_at) = (Instant::now(), humantime::format_rfc3339_seconds(SystemTime::now()).to_string());
        let refuse_debug = |is_debug: bool, which: &str| match is_debug && !plan.overrides.allow_debug {
            true => Err(Error::Refused(format!(
                "{which} is a debug build, whose figures would mislead; build with --release, or pass --allow-debug"
            ))),
            false => Ok(is_debug),
        };
        refuse_debug(cfg!(debug_assertions), "this")?;
        for rig in &mut rigs {
            let config = &rig.resolved.config;
            rig.inspect_machine(config.values.iter().map(|&value| config.workers_at(value)).max().unwrap_or(1))?;
        }
        let directory = self.make_directory()?;
        for rig in &mut rigs {
            rig.resolved.config.debug_build |= refuse_debug(
                rig.server_is_debug_build(&directory, &self.cancel)?,
                "the reference server in --bin-dir",
            )?;
        }
        let mut runs = rigs.each_ref().map(|rig| blank_run(rig, &directory, &started_at));
        let mut booking = self.policy.reserve(schedule.scheduled_seconds)?;
        self.emit(|| Event::Started { directory: directory.path().into(), schedule: schedule.clone() });
        let mut bench = self.bench(&directory);
        let walked = self.walk(schedule, &mut rigs, &mut runs, &mut bench, &mut booking);
        let mut leftovers = bench.leftovers;
        leftovers.extend(directory.close().problems);
        let units = booking.units();
        let settled = booking.settle().map(drop);
        let (status, error) = ending(walked.and(settled).and_then(|()| walk::require_proof(&runs)), &leftovers);
        let (elapsed_ms, cleanup_complete) = (began.elapsed().as_secs_f64() * 1e3, leftovers.is_empty());
        Ok(runs.map(|run| analyse(Run { status, error: error.clone(), elapsed_ms, cleanup_complete, units, ..run })))
    }
}

fn blank_run(rig: &TrialRunner, directory: &RunDirectory, started_at: &str) -> Run {
    let resolved = &rig.resolved;
    let programs: Vec<PathBuf> = std::env::current_exe().into_iter().chain(rig.programs.clone()).collect();
    let mut host = process::fingerprint(&resolved.placeholders.plan_dir, directory.path(), &programs);
    host.executables.iter_mut().for_each(|executable| executable.path = resolved.secrets.hide(&executable.path));
    Run { config: resolved.config.clone(), host, started_at: started_at.to_owned(), ..Run::default() }
}

fn ending(outcome: Result<()>, leftovers: &[String]) -> (Status, Option<String>) {
    let unclean = (!leftovers.is_empty()).then(|| format!("cleanup failed: {}", leftovers.join("; ")));
    match (outcome, unclean) {
        (Err(Error::Interrupted), unclean) => (Status::Interrupted, unclean),
        (Ok(()), None) => (Status::Complete, None),
        (Ok(()), unclean) => (Status::Failed, unclean),
        (Err(error), None) => (Status::Failed, Some(error.to_string())),
        (Err(error), Some(unclean)) => (Status::Failed, Some(format!("{error}\n{unclean}"))),
    }
}
