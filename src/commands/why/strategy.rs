//! Counts each operation's calls, searches for the limit with no relay, and then watches that load through relays.

use crate::analysis::Series;
use crate::analysis::calls::statements::typical;
use crate::analysis::series::series;
use crate::experiment::strategy::{LimitSearch, Strategy};
use crate::record::{CallCounts, Config, Level, Mode, Purpose, Run, Status, Trial};
use crate::schedule::{ProfileRequest, Shape, length};
use crate::{Schedule, ScheduledTrial};

/// This many times the clients that the limit keeps busy are sure to fill whatever runs out.
const SATURATING: f64 = 2.0;
/// In a mix, a few clients are seldom all at the one operation that runs out. So there are at least as many as the server
/// answers in a second, within these bounds.
const FEWEST_CLIENTS: [f64; 2] = [4.0, 16.0];
/// A profiler needs a moment to attach.
pub const PROFILE_WINDOW_MS: f64 = 2_500.0;
/// With less of a core than this, the server's own code is not worth a profile.
const WORTH_A_PROFILE: f64 = 0.3;

/// As a share of the search's budget. Counting that takes longer shortens the search, by up to a half.
const SET_ASIDE_FOR_COUNTING: f64 = 0.1;

pub struct Diagnose {
    /// Of the observed trial. There is none with `--calls`.
    pub window_ms: Option<f64>,
    pub budget_seconds: f64,
    pub most_clients: u32,
}

impl Strategy for Diagnose {
    fn ahead(&self, runs: &[Run]) -> Schedule {
        let (run, config) = (&runs[0], &runs[0].config);
        let count = ScheduledTrial::counting(config);
        let trials = match (&run.counts, self.window_ms) {
            (None, None) => return Schedule::of(vec![count]),
            (Some(_), None) => return Schedule::default(),
            // No load mends a server that has never answered.
            (Some(counts), _) if counts.operations.iter().all(|counted| counted.requests.is_empty()) => {
                return Schedule::default();
            }
            // Until the counts have chosen the load, its lowest bound holds the place.
            (None, Some(_)) => {
                let first = config.values[0];
                let observed = ScheduledTrial::new(config, "", first, 1, Shape::steady(config, first));
                vec![count, ScheduledTrial { purpose: Purpose::Observe, seconds: 0.0, ..observed }]
            }
            (Some(_), Some(window_ms)) => self.next_load(&focused(run), window_ms).into_iter().collect(),
        };
        let counting_ms = run.counts.as_ref().map_or(0.0, |counts| counts.sending_ms);
        let spent_seconds =
            (counting_ms + run.trials.iter().filter_map(|trial| trial.times.scheduled_ms).sum::<f64>()) / 1e3;
        let scheduled_seconds = if trials.is_empty() { 0.0 } else { (self.budget_seconds - spent_seconds).max(0.0) };
        Schedule { trials, scheduled_seconds, search: config.search(), sampling: None }
    }
}

impl Diagnose {
    fn next_load(&self, run: &Run, window_ms: f64) -> Option<ScheduledTrial> {
        let (config, workload) = (&run.config, run.config.workloads.keys().next()?);
        let observed = run.trials.iter().find(|trial| trial.purpose == Purpose::Observe);
        let search = || LimitSearch::LIMIT_ALONE.ahead(std::slice::from_ref(run)).trials.into_iter().next();
        if observed.is_none()
            && let Some(trial) = search()
        {
            return Some(trial);
        }
        let (value, shape) = self.load(run, workload)?;
        let Some(observed) = observed else {
            let trial = ScheduledTrial::new(config, workload, value, 1, Shape { window: length(window_ms), ..shape });
            return Some(ScheduledTrial { purpose: Purpose::Observe, ..trial });
        };
        let is_busy = observed.resources.server.cpu_seconds? * 1e3 >= WORTH_A_PROFILE * observed.times.window_ms;
        let has_no_services = observed.calls.as_ref().is_none_or(|calls| calls.services.is_empty());
        let trial =
            ScheduledTrial::new(config, workload, value, 1, Shape { window: length(PROFILE_WINDOW_MS), ..shape });
        let is_wanted = config.profile.is_some() && run.profiled.is_empty() && (is_busy || has_no_services);
        is_wanted.then(|| ScheduledTrial {
            purpose: Purpose::Profile,
            profile: Some(ProfileRequest::default()),
            ..trial
        })
    }

    /// The load that was given, or else one that holds the server at its limit.
    fn load(&self, run: &Run, workload: &str) -> Option<(Level, Shape)> {
        let config = &run.config;
        let steady = |value| (value, Shape { warms_until_steady: false, ..Shape::steady(config, value) });
        let Some((terms, searched)) = config.search().zip(searched(run)) else { return Some(steady(config.values[0])) };
        let Series { bracket, points, .. } = &searched;
        let best = points
            .iter()
            .filter_map(|point| point.throughput)
            .chain(searched.estimate.as_ref().map(Trial::throughput))
            .reduce(f64::max);
        let best = best.filter(|&throughput| throughput > 0.0)?;
        if !config.is_open_loop() || terms.first_is_paced {
            // Under the limit nothing has run out yet.
            let upper = bracket.upper.filter(|_| searched.died.is_none());
            let (value, shape) = steady(upper.or(bracket.lower).unwrap_or(terms.from));
            let workers = searched
                .point(Some(value))
                .and_then(|point| point.trials.last())
                .map(|trial| trial.workers.len() as u32);
            return Some((value, Shape { workers: workers.unwrap_or(shape.workers), ..shape }));
        }
        // At a rate so near the limit, a relay's small cost would build a backlog without end. Clients that wait cannot.
        let busy = best * alone_ms(config, run.counts.as_ref()?, workload) / 1e3;
        let fewest = best.clamp(FEWEST_CLIENTS[0], FEWEST_CLIENTS[1]);
        let clients = ((SATURATING * busy).max(fewest).ceil() as u32).min(self.most_clients).min(config.max_in_flight);
        let (value, shape) = steady(Level(clients.into()));
        Some((value, Shape { workers: clients, rate: None, ..shape }))
    }
}

/// A workload's mean latency with one request at a time. An operation that never worked counts as nothing.
fn alone_ms(config: &Config, counts: &CallCounts, workload: &str) -> f64 {
    let weights = &config.workloads[workload];
    let worked = counts.operations.iter().filter(|operation| !operation.requests.is_empty());
    let weighted = worked.filter_map(|operation| {
        Some(f64::from(*weights.get(&operation.name)?) * typical(operation, |request| request.latency_ms))
    });
    weighted.sum::<f64>() / weights.values().copied().map(f64::from).sum::<f64>()
}

/// The run with only the workload that gets the load: the one with the most operations, and of those the slowest.
pub fn focused(run: &Run) -> Run {
    let (mut focused, config) = (run.clone(), &run.config);
    let alone = |workload: &str| run.counts.as_ref().map_or(0.0, |counts| alone_ms(config, counts, workload));
    focused
        .config
        .workloads
        .sort_by(|a, of_a, b, of_b| of_b.len().cmp(&of_a.len()).then(alone(b).total_cmp(&alone(a))));
    focused.config.workloads.truncate(1);
    if let (Mode::Search(search), Some(counts)) = (&mut focused.config.mode, &run.counts) {
        let overrun_ms = counts.elapsed_ms - SET_ASIDE_FOR_COUNTING * search.budget_ms;
        search.budget_ms -= overrun_ms.clamp(0.0, search.budget_ms / 2.0);
    }
    focused
}

/// The search of a focused run, once it has a trial.
pub fn searched(run: &Run) -> Option<Series> {
    let trials: Vec<Trial> = run.trials.iter().filter(|trial| trial.purpose != Purpose::Observe).cloned().collect();
    let status = if trials.len() < run.trials.len() { Status::Complete } else { run.status };
    let search = Run { status, trials: trials.clone(), ..run.clone() };
    let workload = run.config.workloads.keys().next()?;
    (!trials.is_empty()).then(|| series(&search, workload, trials, &[]))
}
