//! Executors build a variant and run its trials. This one uses real servers; the tests have a simulated queue.

use crate::error::Context as _;
use crate::process;
use crate::record::{
    CallCounts, Config, CrashCheck, DataGrowth, Executable, Finding, Host, Pairing, Preflight, Purpose, Trial,
};
use crate::trial::{OwnCodeCheck, Pairs, TrialContext, TrialRunner};
use crate::{Error, Result, ScheduledTrial};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub(crate) trait Executor {
    /// Checks a variant out and builds it. Gives the time that this took, and the machine with the variant's programs.
    fn build(&mut self, variant: usize) -> (Duration, Result<Host>);

    /// What a variant's build made of its data, if that was to be multiplied.
    fn growth(&self, _variant: usize) -> Option<DataGrowth> {
        None
    }

    /// What goes wrong with the server is in the outcome, and an error is the harness's.
    /// A trial that ends in an error leaves what it had found in `findings`.
    fn execute(&mut self, trial: &ScheduledTrial, findings: &mut Vec<Finding>) -> Result<Executed>;

    /// Two trials under the same noise, the first started first. After one that could not be set up, the other is left out.
    fn execute_pair(&mut self, pair: [&ScheduledTrial; 2], findings: &mut Vec<Finding>) -> Result<[Option<Trial>; 2]>;

    /// Counts the calls of both sides of a comparison. A side that cannot be counted has the reason in its record.
    fn count_pair(&mut self, pair: [&ScheduledTrial; 2]) -> Result<[CallCounts; 2]>;

    /// Waits between two trials. False if the machine is unfit for another.
    fn rest(&mut self, pause: Duration) -> Result<bool>;
}

pub(crate) enum Executed {
    Measured(Box<Trial>),
    CrashChecked(CrashCheck),
    Called(Preflight),
    Counted(CallCounts),
}

/// Starts fresh servers for each trial.
pub(super) struct RealServers<'a> {
    pub variants: Vec<TrialRunner>,
    pub context: TrialContext<'a>,
    pub pairs: Pairs,
    /// The programs of the variants that have been built.
    pub programs: Vec<Executable>,
    pub own_code: OwnCodeCheck,
    pub has_load: bool,
}

/// The most connections that any of a plan's trials needs.
pub(super) fn most_workers(config: &Config) -> u32 {
    let sides = if config.pairing == Pairing::Trials { 1 } else { 2 };
    config.values.iter().map(|&value| config.workers_at(value)).max().unwrap_or(1).saturating_mul(sides)
}

pub(super) fn host_of(variant: &TrialRunner, directory: &Path) -> Host {
    let resolved = &variant.resolved;
    let programs: Vec<PathBuf> = std::env::current_exe().into_iter().chain(variant.programs.clone()).collect();
    let mut host = process::fingerprint(&resolved.placeholders.plan_dir, directory, &programs);
    for executable in &mut host.executables {
        executable.path = resolved.secrets.hide(&executable.path);
    }
    host
}

impl RealServers<'_> {
    fn build_and_inspect(&mut self, variant: usize) -> Result<Host> {
        let factors: Vec<u32> = self.variants.iter().filter_map(|variant| variant.resolved.config.grow).collect();
        let variant = &mut self.variants[variant];
        variant.build(&mut self.context)?;
        variant.inspect_machine(if self.has_load { most_workers(&variant.resolved.config) } else { 1 })?;
        variant.prepare_for_budget(&mut self.context)?;
        variant.grow_data(&factors, &mut self.context)?;
        let host = host_of(variant, self.context.directory.path());
        let replaces = |own: &&Executable| self.programs.iter().any(|other| other.path == own.path && other != *own);
        if let Some(Executable { path, .. }) = host.executables.iter().find(replaces) {
            let remedy = "Make [build] put the program inside its own checkout.";
            return Err(Error::Failed(format!("it replaced {path}, which the other side runs too. {remedy}")));
        }
        self.programs.extend_from_slice(&host.executables);
        Ok(host)
    }
}

impl Executor for RealServers<'_> {
    fn build(&mut self, variant: usize) -> (Duration, Result<Host>) {
        let began = Instant::now();
        let host = self.build_and_inspect(variant);
        (began.elapsed(), host)
    }

    fn growth(&self, variant: usize) -> Option<DataGrowth> {
        self.variants[variant].growth()
    }

    fn execute_pair(&mut self, pair: [&ScheduledTrial; 2], findings: &mut Vec<Finding>) -> Result<[Option<Trial>; 2]> {
        let watched = self.own_code.watch(&self.variants, &pair.map(|trial| trial.variant))?;
        let variants = self.variants.get_disjoint_mut(pair.map(|trial| trial.variant));
        let [first, second] = variants.or_fail("a pair needs two builds")?;
        let trials = self.pairs.measure([(first, pair[0]), (second, pair[1])], &mut self.context);
        findings.append(&mut self.context.loose_findings);
        let trials = trials?;
        self.own_code.after_trials(watched, &mut self.variants, &mut self.context).map(|()| trials)
    }

    fn count_pair(&mut self, pair: [&ScheduledTrial; 2]) -> Result<[CallCounts; 2]> {
        let watched = self.own_code.watch(&self.variants, &pair.map(|trial| trial.variant))?;
        let variants = self.variants.get_disjoint_mut(pair.map(|trial| trial.variant));
        let [first, second] = variants.or_fail("a pair needs two builds")?;
        let counts = self.pairs.count([(first, pair[0]), (second, pair[1])], &mut self.context)?;
        self.own_code.after_trials(watched, &mut self.variants, &mut self.context).map(|()| counts)
    }

    fn execute(&mut self, trial: &ScheduledTrial, findings: &mut Vec<Finding>) -> Result<Executed> {
        let watched = self.own_code.watch(&self.variants, &[trial.variant])?;
        let (variant, context) = (&mut self.variants[trial.variant], &mut self.context);
        let outcome = match trial.purpose {
            Purpose::Preflight => variant.check(context).map(Executed::Called),
            Purpose::Count => variant.count_calls(trial, context, &|| {}).map(Executed::Counted),
            Purpose::CrashCheck => variant.crash_check(trial, context).map(Executed::CrashChecked),
            _ => (variant.measure(trial, context).inspect(|trial| self.pairs.note_memory(trial)))
                .map(|trial| Executed::Measured(trial.into())),
        };
        findings.append(&mut context.loose_findings);
        let outcome = outcome?;
        self.own_code.after_trials(watched, &mut self.variants, &mut self.context).map(|()| outcome)
    }

    fn rest(&mut self, pause: Duration) -> Result<bool> {
        // Whatever was left behind would disturb the next trial.
        if self.context.leftovers.is_empty() { self.context.cancel.sleep(pause).map(|()| true) } else { Ok(false) }
    }
}
