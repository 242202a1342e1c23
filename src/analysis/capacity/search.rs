//! What a search's trials show so far. The strategy and the report read the same evidence, in any order of trials.

use super::assessment::error_rate;
use super::rare_errors::{RareErrors, caused_above, errors_are_rare};
use super::tried::Tried;
use super::warming::search_warmup_ms;
use crate::analysis::stats::pool::PointContext;
use crate::analysis::{Assessment, Bracket, LimitedBy, Point, Reason, ratio, with_digits};
use crate::humanize::{counted, list};
use crate::record::{Config, Level, Parameter, Purpose, Run, Search, Status, Trial};

/// With fewer completions than this, latency tells the throughput better than their count does.
const ENOUGH_TO_COUNT: u64 = 100;
/// Once short trials have passed at this many loads that long ones fail at, only long ones are used.
const TIMES_MISLED: usize = 3;
/// A server is erratic once this many trials have failed at least this factor under a load that passed.
const ERRATIC_FAILURES: usize = 5;
const WELL_UNDER: f64 = 1.06;
/// Its lower end keeps this factor under those failures.
const MARGIN: f64 = 1.2;

/// One workload's trials, by load.
pub(crate) struct Evidence<'a> {
    pub config: &'a Config,
    pub terms: Search,
    pub workload: &'a str,
    /// The lowest mean service time of any trial.
    pub service_ms: Option<f64>,
    /// The plan's, unless the trials have shown that the server needs longer.
    pub warmup_ms: f64,
    pub estimate: Option<&'a Trial>,
    /// The trials that drew the curve under the limit. They are no evidence of where it is.
    pub light: Vec<&'a Trial>,
    /// Ascending.
    pub(in crate::analysis) loads: Vec<Tried<'a>>,
}

impl<'a> Evidence<'a> {
    /// `None` unless the run is a search.
    pub fn of(run: &'a Run, workload: &'a str, trials: &'a [Trial]) -> Option<Self> {
        let (config, terms) = (&run.config, run.config.search()?);
        let all = trials.iter().filter(|trial| trial.workload == workload);
        let (light, searching): (Vec<_>, Vec<_>) = all.partition(|trial| trial.purpose == Purpose::Light);
        let own = || searching.iter().copied();
        // A refusal is quicker than any real answer.
        let service_ms = own().filter(|trial| errors_are_rare(trial)).filter_map(Trial::service_ms).reduce(f64::min);
        let (estimates, mut rest): (Vec<_>, Vec<_>) = own().partition(|trial| trial.purpose == Purpose::Estimate);
        rest.sort_by(|a, b| a.value.0.total_cmp(&b.value.0).then(a.repeat.cmp(&b.repeat)));
        let warmup_ms = search_warmup_ms(config, &searching);
        let lengthened_ms = if warmup_ms > config.warmup_ms { warmup_ms } else { 0.0 };
        let tried = |trials: &[&'a Trial]| {
            let (value, host_cores) = (trials[0].value, run.host.cores);
            let context = PointContext { config, workload, value, host_cores, lighter_service_ms: service_ms };
            Tried::new(context, trials, RareErrors::Excused, lengthened_ms)
        };
        let loads = rest.chunk_by(|a, b| a.value == b.value).map(tried).collect();
        let estimate = estimates.first().copied();
        let mut evidence = Self { config, terms, workload, service_ms, warmup_ms, estimate, light, loads };
        evidence.blame_load_for_errors();
        Some(evidence)
    }

    /// Rare errors are excused, unless lighter loads have shown that the server can do without them.
    fn blame_load_for_errors(&mut self) {
        let counts: Vec<_> = self.loads.iter().map(|tried| (tried.value, tried.excused_errors())).collect();
        let Some(highest_sound) = caused_above(&counts) else { return };
        for tried in self.loads.iter_mut().filter(|tried| tried.value > highest_sound) {
            tried.blame_for_errors();
        }
    }

    pub fn loads(&self) -> &[Tried<'a>] {
        &self.loads
    }

    pub fn highest_pass(&self) -> Option<Level> {
        self.loads.iter().rfind(|tried| tried.passes().next().is_some()).map(|tried| tried.value)
    }

    /// The loads at which a trial failed although one passed there or higher up, ascending.
    pub fn mixed(&self) -> impl Iterator<Item = &Tried<'a>> {
        let highest_pass = self.highest_pass();
        self.loads.iter().filter(move |tried| Some(tried.value) <= highest_pass && tried.failures() > 0)
    }

    /// If trials pass and fail by turns over a wide range, the highest load at which a few passes are more than luck.
    pub fn safe_load(&self) -> Option<Level> {
        let highest_pass = self.highest_pass()?;
        let well_under = self.loads.iter().filter(|tried| WELL_UNDER * tried.value.0 <= highest_pass.0);
        let highest_long_pass = self.loads.iter().rfind(|tried| tried.long_passes() > 0).map(|tried| tried.value);
        let mut failures = Vec::new();
        for tried in well_under {
            // A server that passes short trials and fails long ones tires, and is steady in that.
            let consistent = if Some(tried.value) > highest_long_pass { tried.long_failures() } else { 0 };
            failures.extend(std::iter::repeat_n(tried.value, tried.failures() - consistent));
        }
        // The lowest may be a disturbance.
        (failures.len() >= ERRATIC_FAILURES).then(|| self.load_under(failures[1], MARGIN))
    }

    /// A load that is lower by this factor, as far as the search may go.
    pub fn load_under(&self, load: Level, factor: f64) -> Level {
        let lower = self.rounded(load.0 / factor);
        let lower = if self.config.parameter == Parameter::Rate { lower } else { lower.min(load.0 - 1.0) };
        Level(lower.max(self.terms.from.0))
    }

    pub fn trials(&self) -> impl Iterator<Item = &'a Trial> {
        self.estimate.into_iter().chain(self.loads.iter().flat_map(Tried::trials)).chain(self.light.iter().copied())
    }

    pub fn at(&self, value: Level) -> Option<&Tried<'a>> {
        self.loads.iter().find(|tried| tried.value == value)
    }

    /// Whether a first trial at full speed tells roughly where the limit is.
    pub fn is_estimated(&self) -> bool {
        !self.config.is_flat_out(self.workload)
    }

    /// Where the search starts from.
    pub fn first_guess(&self) -> f64 {
        self.estimate.map_or(self.terms.first_clients.into(), |trial| estimated_load(self.config, trial))
    }

    /// The service time under a paced load, which has no queue of a closed loop's making in it.
    pub fn unqueued_service_ms(&self) -> Option<f64> {
        self.loads.iter().flat_map(Tried::trials).filter_map(Trial::service_ms).reduce(f64::min)
    }

    /// What a closed loop can be expected to get done, going by the nearest load that was tried.
    pub fn throughput_near(&self, value: Level) -> Option<f64> {
        let think_ms = self.config.think_time(self.workload, value).mean_ms;
        if think_ms > 0.0 {
            let asked = value.0 * 1e3 / (think_ms + self.service_ms.unwrap_or(0.0));
            return Some(self.estimate.map_or(asked, |trial| asked.min(estimated_rate(trial))));
        }
        let distance = |tried: &&Tried<'_>| (tried.value.0 / value.0).ln().abs();
        let nearest = self.loads.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        Some(nearest.trials().map(estimated_rate).reduce(f64::min)? * (value.0 / nearest.value.0).min(1.0))
    }

    pub fn connections_that_passed(&self) -> u32 {
        self.loads.iter().flat_map(Tried::passes).map(|trial| trial.workers.len() as u32).max().unwrap_or(0)
    }

    pub fn short_trials_mislead(&self) -> bool {
        self.loads.iter().filter(|tried| tried.misled()).count() >= TIMES_MISLED
    }

    /// The highest load that is known to be taken, and the loads above it. Nothing counts above one that is too much.
    fn confirmed(&self) -> (Option<&Tried<'a>>, &[Tried<'a>]) {
        let sound = self.loads.iter().position(Tried::is_too_much).unwrap_or(self.loads.len());
        let (loads, safe) = (&self.loads[..sound], self.safe_load());
        let is_safe = |tried: &Tried<'_>| tried.is_taken() && safe.is_none_or(|safe| tried.value <= safe);
        let at = loads.iter().rposition(is_safe).or_else(|| loads.iter().position(Tried::is_taken));
        (at.map(|at| &self.loads[at]), &self.loads[at.map_or(0, |at| at + 1)..])
    }

    pub fn lower_end(&self) -> Option<&Tried<'a>> {
        self.confirmed().0
    }

    pub fn is_settled_above(&self) -> bool {
        self.settled_above().is_some()
    }

    /// Whether some load up to this one has had a long trial.
    pub fn has_long_trial_up_to(&self, value: f64) -> bool {
        self.trials().any(|trial| trial.purpose == Purpose::Confirm && trial.value.0 <= value)
    }

    /// The loads that the limit seems to lie between, confirmed or not. `gives_up` picks loads that look good, and
    /// are to count as failed all the same.
    pub fn range(&self, gives_up: impl Fn(&Tried<'a>) -> bool) -> (Option<&Tried<'a>>, Option<&Tried<'a>>) {
        let ((floor, above), trusts_short_trials) = (self.confirmed(), !self.short_trials_mislead());
        let first_bad = above.iter().position(|tried| tried.looks_bad() || gives_up(tried));
        let (under, rest) = above.split_at(first_bad.unwrap_or(above.len()));
        (under.iter().rfind(|tried| tried.looks_good(trusts_short_trials)).or(floor), rest.first())
    }

    /// Whether two loads are as close as the search was asked to bring them.
    pub fn are_close(&self, low: Level, high: Level) -> bool {
        let is_whole = self.config.parameter != Parameter::Rate;
        high.0 <= low.0 * (1.0 + self.terms.precision) * (1.0 + f64::EPSILON) || (is_whole && high.0 - low.0 <= 1.0)
    }

    /// A load that reads well, and is still exact enough for the precision.
    pub fn rounded(&self, load: f64) -> f64 {
        match self.config.parameter {
            Parameter::Rate => with_digits(load, if self.terms.precision < 0.03 { 4 } else { 3 }),
            _ => load.round(),
        }
    }

    fn settled_above(&self) -> Option<&Tried<'a>> {
        self.confirmed().1.iter().find(|tried| tried.is_too_much() || tried.obstacle().is_some())
    }

    /// The load that says what ran out: the upper end, or what stands in its place.
    pub(in crate::analysis) fn telling_load(&self) -> Option<Level> {
        self.settled_above().or(self.confirmed().0).map(|tried| tried.value)
    }

    /// The confirmed ends. A load that was spoiled is no upper end, and hides any above it.
    pub(crate) fn bracket(&self, status: Status) -> Bracket {
        let ((floor, above), settled) = (self.confirmed(), self.settled_above());
        let lower = floor.map(|floor| floor.value);
        let upper = settled.filter(|tried| tried.is_too_much()).map(|tried| tried.value);
        let limited_by = match (lower, upper) {
            _ if let Some(obstacle) = settled.and_then(Tried::obstacle) => Some(obstacle),
            (Some(lower), Some(upper)) if self.are_close(lower, upper) => None,
            (Some(lower), None) if lower >= self.terms.to => Some(LimitedBy::HighestValue),
            (None, Some(upper)) if upper <= self.terms.from => Some(LimitedBy::LowestValue),
            _ if status != Status::Complete => Some(LimitedBy::NotMeasured),
            (Some(lower), _) if Some(lower) <= self.safe_load() => Some(LimitedBy::Erratic),
            _ if above.iter().any(Tried::was_thin) => Some(LimitedBy::TooFewSamples),
            _ => Some(LimitedBy::Budget),
        };
        Bracket { lower, upper, limited_by }
    }

    /// Says which trials a point's figures leave out, and takes back a verdict that the search has not confirmed.
    pub(in crate::analysis) fn qualify(&self, point: &mut Point, bracket: Bracket) {
        let Some(tried) = self.at(point.value) else { return };
        let deciding: Vec<u32> = tried.deciding().iter().map(|trial| trial.repeat).collect();
        point.set_aside = tried.trials().map(|trial| trial.repeat).filter(|at| !deciding.contains(at)).collect();
        let is_open = Some(point.value) > bracket.lower && bracket.upper.is_none_or(|upper| point.value < upper);
        if ((is_open || tried.is_unknown()) && point.failed_under_load())
            || (point.passed() && Some(point.value) > bracket.lower)
        {
            point.assessment = Assessment::Inconclusive;
            point.reasons.push(Reason::Unconfirmed);
        }
        let passes: Vec<u32> = tried.passes().map(|trial| trial.repeat).collect();
        let outvoted: Vec<&u32> = point.set_aside.iter().filter(|at| !passes.contains(at)).collect();
        if tried.looks_good(true) && !outvoted.is_empty() {
            point.outvoted = outvoted.len() as u32;
            let (some, all) = (outvoted.len(), counted(tried.trials().count() as u64, "trial"));
            point.notes.push(format!(
                "Of its {all}, {some} did not pass (repeat {}). The figures come from the trials that did.",
                list(outvoted)
            ));
        } else if tried.looks_bad() && tried.long_passes() > 0 {
            let (passed, all) = (passes.len(), counted(tried.trials().count() as u64, "trial"));
            point.notes.push(format!("Of its {all}, {passed} passed, which is too few to rely on."));
        }
    }
}

/// The successes a second that a trial's workers got done.
fn estimated_rate(trial: &Trial) -> f64 {
    let by_littles_law = || {
        let failed = error_rate(trial)?;
        let most = ratio(trial.workers.len() as f64 * 1e3, trial.service_ms()?)?;
        Some(trial.counts.due.map_or(most, |_| most.min(trial.value.0)) * (1.0 - failed))
    };
    if trial.counts.unsent == 0 && trial.counts.errors == 0 && trial.counts.due.is_some() {
        trial.value.0
    } else if trial.counts.completed >= ENOUGH_TO_COUNT {
        trial.throughput()
    } else {
        by_littles_law().unwrap_or(0.0)
    }
}

/// The rate that the estimate reached, or the users who would make it.
fn estimated_load(config: &Config, trial: &Trial) -> f64 {
    if config.is_open_loop() {
        estimated_rate(trial)
    } else {
        (estimated_rate(trial) * config.think_time(&trial.workload, trial.value).mean_ms / 1e3).ceil()
    }
}

/// The estimate has no load of its own, so its findings and its death are given the one that it reached.
pub fn label_estimate(config: &Config, trial: &mut Trial) {
    if trial.purpose == Purpose::Estimate {
        trial.value = Level(with_digits(estimated_load(config, trial), 3));
        for finding in &mut trial.checks.findings {
            finding.value = trial.value;
        }
    }
}
