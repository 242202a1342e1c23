//! Experiments on real servers: checked against the policy and the machine, conducted, and analysed.

use super::conduct::conduct;
use super::event::Event;
use super::executor::{RealServers, host_of, most_workers};
use super::strategy::{
    EachCallOnce, LimitSearch, Profiled, Strategy, Sweep, WithCounting, WithCrashChecks, WithSizing,
};
use crate::analysis::{Report, Requirement, analyse};
use crate::driver::{Custom, Driver};
use crate::plan::Configure;
use crate::process::{self, RunDirectory};
use crate::record::{BuildState, Config, Git, Host, Purpose, Run, Status};
use crate::trial::{OwnCodeCheck, Pairs, PreparedStore, TrialContext, TrialRunner, Watcher};
use crate::{Cancel, Error, Plan, Policy, Result, Schedule};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

type EventHandler = Arc<dyn Fn(&Event) + Send + Sync>;

/// Runs plans. The program must call [`run_keeper_if_asked`](crate::run_keeper_if_asked) first thing in `main`.
#[derive(Clone, Default)]
pub struct Runner {
    policy: Policy,
    cancel: Cancel,
    temp_dir: Option<PathBuf>,
    custom: Option<Custom>,
    observer: Option<EventHandler>,
    watcher: Option<Arc<dyn Watcher>>,
    /// Without one, each experiment has its own.
    prepared: Option<Arc<PreparedStore>>,
}

/// A resolved plan that an experiment measures.
#[derive(Clone)]
pub(crate) struct Variant {
    /// What tells it from the experiment's other variants, if there are any.
    pub name: String,
    pub trials: TrialRunner,
    /// The commit that it is built from, as far as that is known.
    pub git: CommitSource,
    allow_debug: bool,
}

/// Where a variant's commit is learnt.
#[derive(Clone)]
pub(crate) enum CommitSource {
    /// From the plan's folder.
    Plan,
    Known(Option<Git>),
}

impl Variant {
    fn blank_run(&self, host: &Host, started_at: &str) -> Run {
        let git = match &self.git {
            CommitSource::Plan => host.git.clone(),
            CommitSource::Known(git) => git.clone(),
        };
        Run {
            variant: self.name.clone(),
            config: self.config().clone(),
            host: Host { git, ..host.clone() },
            started_at: started_at.to_owned(),
            build: BuildState { is_pending: self.trials.needs_build(), ..BuildState::default() },
            ..Run::default()
        }
    }

    pub fn config(&self) -> &Config {
        &self.trials.resolved.config
    }
}

/// Variants and a strategy that the policy has admitted.
pub(crate) struct Experiment {
    pub variants: Vec<Variant>,
    strategy: Box<dyn Strategy>,
    /// What the strategy foresees before the first trial.
    pub schedule: Schedule,
}

impl Experiment {
    /// What is measured; of several variants, the first.
    pub fn config(&self) -> &Config {
        self.variants[0].config()
    }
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

    pub(crate) fn watched_by(self, watcher: Option<Arc<dyn Watcher>>) -> Self {
        Self { watcher, ..self }
    }

    /// Its experiments share their databases and what their steps marked `once` leave, wherever those are the same.
    /// That is removed with the last clone of it. The project's files must not change in between.
    pub(crate) fn keeping_prepared_data(self) -> Result<Self> {
        let store = PreparedStore::new(Some(RunDirectory::create(&self.temp_parent())?));
        Ok(Self { prepared: Some(Arc::new(store)), ..self })
    }

    /// A dry run: checks the plan and the policy, and makes no file and no process.
    pub fn schedule(&self, plan: &Plan) -> Result<Schedule> {
        Ok(self.experiment(plan, &[])?.schedule)
    }

    /// Runs a plan to its end. It blocks, so async code calls it through `spawn_blocking`.
    ///
    /// An error means that no trial began. After that there is always a report, whose `status` tells how the run ended.
    pub fn run(&self, plan: &Plan) -> Result<Report> {
        Ok(analyse(self.conduct(self.experiment(plan, &[])?)?.remove(0)))
    }

    /// The experiment that a plan describes by itself. A search makes sure to decide what is `required`.
    pub(crate) fn experiment(&self, plan: &Plan, required: &[Requirement]) -> Result<Experiment> {
        let variant = self.variant("", plan, &|settings| settings.list_or_search())?;
        let has_services = !variant.trials.resolved.target.services().is_empty();
        let sized = if has_services { required.to_vec() } else { Vec::new() };
        let most_rate = self.policy.ceilings().rate;
        if variant.config().search().is_some() {
            let inner = Profiled { inner: LimitSearch { required: required.into(), draws_curve: true }, sides: None };
            return self.admit(vec![variant], WithSizing { inner, required: sized, most_rate });
        }
        let inner = Profiled { inner: WithCrashChecks(Sweep::new(variant.config())), sides: None };
        self.admit(vec![variant], WithSizing { inner, required: sized, most_rate })
    }

    pub(crate) fn variant(&self, name: &str, plan: &Plan, configure: Configure<'_>) -> Result<Variant> {
        let resolved = plan.resolve_within(process::allowed_cores().len(), self.policy.ceilings(), configure)?;
        let name = resolved.label(name);
        let trials = TrialRunner::new(resolved, self.custom.clone())?;
        Ok(Variant { name, trials, git: CommitSource::Plan, allow_debug: plan.overrides.allow_debug })
    }

    /// Makes no file and no process.
    pub(crate) fn admit(&self, variants: Vec<Variant>, strategy: impl Strategy + 'static) -> Result<Experiment> {
        let blank = |variant: &Variant| variant.blank_run(&Host::default(), "");
        let blank: Vec<Run> = variants.iter().map(blank).collect();
        let uses_the_plans_loads = strategy.ahead(&blank).is_booked();
        let strategy = WithCounting::new(strategy, &blank, self.policy.ceilings().rate);
        let schedule = strategy.ahead(&blank);
        if let Some(counting) = schedule.trials.iter().find(|trial| trial.purpose == Purpose::Count) {
            self.policy.admit_counting(counting.shape.rate)?;
        }
        for variant in &variants {
            let config = if uses_the_plans_loads { variant.config() } else { &Config::default() };
            let admitted = self.policy.admit(config, schedule.scheduled_seconds, &variant.trials.remote_hosts());
            admitted.map_err(|error| variant.trials.resolved.secrets.hide_in(error))?;
        }
        Ok(Experiment { variants, strategy: Box::new(strategy), schedule })
    }

    /// Refuses now what would be refused when the experiment's turn came, as far as no other run can change that.
    pub(crate) fn foresee(&self, experiment: &Experiment) -> Result<()> {
        experiment.variants.iter().try_for_each(|variant| refuse_debug(cfg!(debug_assertions), variant, "this"))?;
        let find = |variant: &Variant| {
            if variant.trials.needs_build() { Ok(()) } else { variant.trials.find_programs().map(drop) }
        };
        skipped(&*experiment.strategy, experiment.variants.iter().map(find).collect()).map(drop)
    }

    /// Gives one record for each variant. An error means that no trial began.
    pub(crate) fn conduct(&self, experiment: Experiment) -> Result<Vec<Run>> {
        let Experiment { mut variants, strategy, schedule } = experiment;
        let (began, started_at) = (Instant::now(), now());
        variants.iter().try_for_each(|variant| refuse_debug(cfg!(debug_assertions), variant, "this"))?;
        let has_load = schedule.has_load();
        let inspect = |variant: &mut Variant| {
            let workers = if has_load { most_workers(variant.config()) } else { 1 };
            if variant.trials.needs_build() {
                variant.trials.inspect_before_build(workers)
            } else {
                variant.trials.inspect_machine(workers)
            }
        };
        let unfit = skipped(&*strategy, variants.iter_mut().map(inspect).collect())?;
        let directory = RunDirectory::create(&self.temp_parent())?;
        let store = self.prepared.clone().unwrap_or_else(|| Arc::new(PreparedStore::new(None)));
        for variant in &mut variants {
            variant.trials.share(&store);
            let is_debug = variant.trials.server_is_debug_build(&directory, &self.cancel)?;
            refuse_debug(is_debug, variant, "the reference server in --bin-dir")?;
            variant.trials.resolved.config.debug_build |= is_debug;
        }
        let shared = host_of(&variants[0].trials, directory.path());
        let mut runs = Vec::new();
        for (variant, why_unfit) in variants.iter().zip(unfit) {
            let has_own_programs = !runs.is_empty() && !variant.trials.needs_build();
            let host = if has_own_programs { &host_of(&variant.trials, directory.path()) } else { &shared };
            runs.push_mut(variant.blank_run(host, &started_at)).build.failure = why_unfit;
        }
        let variants: Vec<TrialRunner> = variants.into_iter().map(|variant| variant.trials).collect();
        let policy = if schedule.is_booked() { &self.policy } else { &Policy::default() };
        let mut booking = policy.reserve(schedule.scheduled_seconds)?;
        let emit = |event: Event| {
            if let Some(observer) = &self.observer {
                observer(&event);
            }
        };
        let recorded = |runs: &[Run]| {
            if let Some(watcher) = &self.watcher {
                watcher.recorded(runs);
            }
        };
        emit(Event::Started { directory: directory.path().into(), schedule });
        let mut servers = RealServers {
            variants,
            context: TrialContext { watcher: self.watcher.clone(), ..TrialContext::new(&directory, &self.cancel) },
            pairs: Pairs::default(),
            programs: Vec::new(),
            has_load,
            own_code: OwnCodeCheck::new(runs.iter().map(|run| run.variant.clone()).collect()),
        };
        let conducted = conduct(&*strategy, &mut servers, &mut runs, &mut booking, &self.cancel, &emit, &recorded);
        let mut leftovers = servers.context.leftovers;
        leftovers.extend(directory.close().problems);
        let units = booking.units();
        let (status, error) = ending(conducted.and(booking.settle().map(drop)), &leftovers);
        let (elapsed_ms, cleanup_complete) = (began.elapsed().as_secs_f64() * 1e3, leftovers.is_empty());
        let ended = |run| Run { status, error: error.clone(), elapsed_ms, cleanup_complete, units, ..run };
        Ok(runs.into_iter().map(ended).collect())
    }

    /// The experiment that makes each call once. It measures nothing, so any build may run it.
    pub(crate) fn admit_preflight(&self, plan: &Plan) -> Result<Experiment> {
        let variant = self.variant("", plan, &|settings| settings.list_or_search())?;
        self.admit(vec![Variant { allow_debug: true, ..variant }], EachCallOnce)
    }

    /// The units that the policy's ledger has left this month, if it keeps one.
    pub(crate) fn units_left(&self) -> Result<Option<f64>> {
        self.policy.units_left()
    }

    /// The folder that a run's private directory is made in.
    pub(crate) fn temp_parent(&self) -> PathBuf {
        self.temp_dir.clone().unwrap_or_else(process::default_temp_parent)
    }
}

/// Why each variant cannot run on this machine. That is a refusal unless the strategy can go on with the others.
fn skipped(strategy: &dyn Strategy, inspected: Vec<Result<()>>) -> Result<Vec<Option<String>>> {
    let has_a_fit_one = inspected.iter().any(Result::is_ok);
    let reason = |(variant, outcome): (usize, Result<()>)| match outcome {
        Err(error) if !(has_a_fit_one && strategy.can_skip(variant)) => Err(error),
        outcome => Ok(outcome.err().map(|error| error.to_string())),
    };
    inspected.into_iter().enumerate().map(reason).collect()
}

/// In RFC 3339 and UTC.
pub(crate) fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

fn refuse_debug(is_debug: bool, variant: &Variant, which: &str) -> Result<()> {
    if !is_debug || variant.allow_debug {
        return Ok(());
    }
    let remedy = "build with --release, or pass --allow-debug";
    Err(Error::Refused(format!("{which} is a debug build, whose figures would mislead; {remedy}")))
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
