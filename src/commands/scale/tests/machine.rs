//! Runs the strategy's trials request by request, on a clock of its own.

use crate::commands::scale::analysis::scaling;
use crate::commands::scale::answer::Scaling;
use crate::commands::scale::options::config;
use crate::commands::scale::sizes::Sizes;
use crate::commands::scale::strategy::EachSizeInRounds;
use crate::experiment::strategy::Strategy as _;
use crate::experiment::tests::configured;
use crate::record::calls::{ServiceProtocol, Totals};
use crate::record::*;
use crate::{Plan, ScheduledTrial};
use rand::{RngExt as _, SeedableRng as _};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use std::time::Duration;

pub const STATEMENT: &str = "SELECT id FROM orders WHERE lower(ref) = ?";
/// Starting and stopping a server.
const OVERHEAD_MS: f64 = 400.0;

#[derive(Clone, Copy)]
pub struct Route {
    pub name: &'static str,
    /// Its latency at a size. It fails at once where that is no number.
    pub ms: fn(f64) -> f64,
    /// The share of its latency that is in calls of one statement, and their number at a size.
    pub in_statement: f64,
    pub calls: fn(f64) -> f64,
    pub most_calls: Option<u32>,
    pub writes: bool,
    /// What a fifth of its requests take at every size, if not as long as the others.
    pub quickest_ms: Option<f64>,
}

impl Route {
    pub fn new(name: &'static str, ms: fn(f64) -> f64) -> Self {
        Self { name, ms, in_statement: 0.0, calls: |_| 1.0, most_calls: None, writes: false, quickest_ms: None }
    }
}

#[derive(Clone)]
pub struct Machine {
    pub routes: Vec<Route>,
    pub sizes: Sizes,
    pub budget_seconds: u64,
    /// The standard deviation of the logarithm of a trial's speed, and half of that for each operation in it.
    pub noise: f64,
    /// The share of trials that take up to three times as long.
    pub disturbed: f64,
    /// The share by which everything gets slower each minute.
    pub drift: f64,
    /// The connections to the database.
    pub pool: usize,
    /// The size whose data cannot be prepared.
    pub unprepared: Option<usize>,
    /// The numbers of the trials in which one request fails.
    pub mishaps: Vec<usize>,
    pub lacks_index: bool,
    /// The routes that call the database in their warm-up.
    pub cached: Vec<&'static str>,
    pub unseen: Vec<Unseen>,
    pub data: Option<DataGrowth>,
}

impl Machine {
    pub fn new(routes: Vec<Route>) -> Self {
        Self {
            routes,
            sizes: Sizes::of_factors(&[1, 10, 100, 1000]).unwrap(),
            budget_seconds: 180,
            noise: 0.02,
            disturbed: 0.0,
            drift: 0.0,
            pool: 4,
            unprepared: None,
            mishaps: Vec::new(),
            lacks_index: false,
            cached: Vec::new(),
            unseen: Vec::new(),
            data: None,
        }
    }

    pub fn scale(&self, seed: u64) -> Scaling {
        self.conduct(seed).0
    }

    /// Also gives the trials that were run.
    pub fn conduct(&self, seed: u64) -> (Scaling, Vec<ScheduledTrial>) {
        let delayed = self.sizes.over.delayed_service().map(|_| 0);
        let strategy = EachSizeInRounds { sizes: self.sizes.clone(), delayed, has_services: true };
        let blank =
            Run { config: self.config(seed), cleanup_complete: true, growth: self.data.clone(), ..Run::default() };
        let (mut runs, mut done) = (vec![blank; self.sizes.values.len()], Vec::new());
        let (mut random, mut clock_ms) = (ChaCha8Rng::seed_from_u64(seed), 0.0);
        while let Some(scheduled) = strategy.ahead(&runs).trials.pop() {
            let (run, size) = (&mut runs[scheduled.variant], self.sizes.values[scheduled.variant]);
            if self.unprepared == Some(scheduled.variant) {
                assert!(run.build.failure.replace("the disk is too small".into()).is_none());
                continue;
            }
            if scheduled.purpose == Purpose::Count {
                clock_ms += run.counts.insert(self.count(&scheduled, size)).elapsed_ms;
            } else {
                let disturbance = if random.random_bool(self.disturbed) { random.random_range(1.0..3.0) } else { 1.0 };
                let slowness = disturbance * luck(self.noise, &mut random) * (1.0 + self.drift * clock_ms / 60e3);
                let mut trial = match scheduled.purpose {
                    Purpose::Observe => self.load(&scheduled, size),
                    _ => self.take_turns(&scheduled, size, slowness, self.mishaps.contains(&done.len()), &mut random),
                };
                (trial.workload, trial.value) = (scheduled.workload.clone(), scheduled.value);
                (trial.purpose, trial.repeat) = (scheduled.purpose, scheduled.repeat);
                trial.times.window_ms = scheduled.shape.window.as_secs_f64() * 1e3;
                (trial.times.scheduled_ms, trial.times.overhead_ms) = (Some(scheduled.seconds * 1e3), OVERHEAD_MS);
                clock_ms += run.trials.push_mut(trial).elapsed_ms();
            }
            done.push(scheduled);
        }
        let booked: f64 = done.iter().map(|trial| trial.seconds).sum();
        assert!(booked <= self.budget_seconds as f64, "{booked}");
        runs[0].elapsed_ms = clock_ms;
        (scaling(&runs, &strategy), done)
    }

    fn config(&self, seed: u64) -> Config {
        let mut text = String::from("[targets.shop]\ncommand = ['shop', '{{port}}']\n");
        for route in &self.routes {
            text += &format!("operations.{0}.http = {{ path = '/{0}' }}\n", route.name);
        }
        let weights: Vec<String> = self.routes.iter().map(|route| format!("{} = 1", route.name)).collect();
        text += &format!("workloads.mix = {{ {} }}\n", weights.join(", "));
        let budget = Some(Duration::from_secs(self.budget_seconds));
        let mut config =
            configured(Plan::parse(&text, "").unwrap(), |_| (), &|settings| config(settings, &self.sizes, budget));
        for route in &self.routes {
            config.operations[route.name].objective.calls = route.most_calls;
            config.operations[route.name].writes = route.writes;
        }
        Config { seed, ..config }
    }

    fn sent(&self, scheduled: &ScheduledTrial) -> Vec<Route> {
        let route = |name: &String| *self.routes.iter().find(|route| route.name == name).unwrap();
        scheduled.turns.as_ref().unwrap().operations.iter().map(route).collect()
    }

    fn take_turns(
        &self,
        scheduled: &ScheduledTrial,
        size: f64,
        slowness: f64,
        has_mishap: bool,
        random: &mut ChaCha8Rng,
    ) -> Trial {
        let turns = scheduled.turns.as_ref().unwrap();
        let lengths = [scheduled.shape.warmup, scheduled.shape.window, turns.length, turns.longest_drain];
        let [warmup, window, turn, drain] = lengths.map(|length| length.as_secs_f64() * 1e3);
        let with_latency = |route: Route| (route.name, (route.ms)(size) * slowness * luck(self.noise / 2.0, random));
        let sent: Vec<(&str, f64)> = self.sent(scheduled).into_iter().map(with_latency).collect();
        let (mut trial, mut now) = (Trial::default(), -warmup);
        for &(name, ms) in sent.iter().cycle() {
            let record = trial.operations.entry(name.into()).or_default();
            let cause = if ms.is_nan() || (has_mishap && now > 0.0) {
                Cause::Status(500)
            } else if now + ms > window + drain {
                (record.latency, now) = (Histogram::of_weighted_ms(&[window + drain - now], 1), window + drain);
                Cause::Deadline
            } else {
                let requests = (turn.min(window - now) / ms).ceil();
                now += requests * ms;
                record.succeeded_total += requests as u64;
                if now > 0.0 {
                    let route = self.routes.iter().find(|route| route.name == name).unwrap();
                    let samples = [ms, ms, ms, ms, route.quickest_ms.unwrap_or(ms)];
                    let added = Histogram::of_weighted_ms(&samples, (requests as u64).div_ceil(5));
                    record.latency = Histogram::merged([&record.latency, &added]);
                }
                if now < window { continue } else { break }
            };
            let error =
                ErrorCause { operation: name.into(), cause: cause.to_string(), count: 1, example: String::new() };
            trial.counts.error_causes.push(error);
            break;
        }
        trial.times.drain_ms = (now - window).max(0.0);
        trial
    }

    fn count(&self, scheduled: &ScheduledTrial, size: f64) -> CallCounts {
        let counted = |route: Route| {
            let (latency_ms, calls) =
                ((route.ms)(size), if route.in_statement > 0.0 { (route.calls)(size) } else { 0.0 });
            let each_ms = route.in_statement * latency_ms / calls;
            let call = |number: u64| ServiceCall {
                statement: Statement { service: "db".into(), text: STATEMENT.into() },
                start_ms: number as f64 * each_ms,
                ms: 0.99 * each_ms,
                round_trip: number,
                ..ServiceCall::default()
            };
            let request =
                CountedRequest { latency_ms, calls: (0..calls as u64).map(call).collect(), ..Default::default() };
            CountedOperation { name: route.name.into(), requests: vec![request; 3], error: None }
        };
        let operations = self.sent(scheduled).into_iter().map(counted).collect();
        let statement = Statement { service: "db".into(), text: STATEMENT.into() };
        let scan = self.lacks_index.then(|| Unindexed { statement, table: "orders".into(), ..Unindexed::default() });
        let scans = scan
            .iter()
            .map(|scan| (scan.statement.clone(), vec![TableScan { table: scan.table.clone(), has_filter: true }]));
        CallCounts {
            scans: scans.collect(),
            ever_called: self.cached.iter().map(|&name| (name.into(), ["db".to_owned()].into())).collect(),
            unindexed: scan.into_iter().collect(),
            unseen: self.unseen.clone(),
            services: vec!["db".into(), "pooler".into()],
            operations,
            elapsed_ms: scheduled.seconds * 1e3,
            ..CallCounts::default()
        }
    }

    /// Only the pool holds the clients back.
    fn load(&self, scheduled: &ScheduledTrial, size: f64) -> Trial {
        let mean = |ms: &dyn Fn(&Route) -> f64| self.routes.iter().map(ms).sum::<f64>() / self.routes.len() as f64;
        let (alone_ms, held_ms) =
            (mean(&|route| (route.ms)(size)), mean(&|route| route.in_statement * (route.ms)(size)));
        let (clients, window_ms) = (f64::from(scheduled.shape.workers), scheduled.shape.window.as_secs_f64() * 1e3);
        let per_ms = (clients / alone_ms).min(self.pool as f64 / held_ms);
        let each = (per_ms * window_ms) as u64 / self.routes.len() as u64;
        let latency = Histogram::of_weighted_ms(&[clients / per_ms], each);
        let record = OperationRecord { samples: each, completed: each, latency, ..OperationRecord::default() };
        let all = each * self.routes.len() as u64;
        let totals = Totals {
            protocol: ServiceProtocol::Postgres,
            elapsed_ms: window_ms,
            most_open: self.pool as u32,
            taken_ms_by_count: vec![0.0; self.pool + 1],
            taken_ms: all as f64 * held_ms,
            ..Totals::default()
        };
        Trial {
            counts: TrialCounts { samples: all, completed: all, finished: all, ..TrialCounts::default() },
            workers: vec![Worker { completed: 1, ..Worker::default() }; clients as usize],
            operations: self.routes.iter().map(|route| (route.name.into(), record.clone())).collect(),
            calls: Some(CallsUnderLoad { services: [("db".to_owned(), totals)].into(), ..CallsUnderLoad::default() }),
            ..Trial::default()
        }
    }
}

fn luck(deviation: f64, random: &mut ChaCha8Rng) -> f64 {
    (deviation * random.sample::<f64, _>(StandardNormal)).exp()
}
