//! Whether a server wore out under a steady load.

use super::answer::{KIND, ResourceTrend, Soak, SoakAnswer, Stability};
use super::growth::{FEWEST_STEPS, Growth};
use crate::analysis::explain::phrases::per_second;
use crate::analysis::{Header, highest, ratio};
use crate::commands::shared::long_trial::record::{LongTrialRecord, MANY_ERRORS, error_share, keeps_up, read, typical};
use crate::commands::shared::long_trial::resource::Resource;
use crate::humanize::{counted, latency, length, list, percent};
use crate::record::{Collector, LoadStep, Run, ServerTimeline, StepUsage};

const MIB: f64 = 1024.0 * 1024.0;
/// Less growth than this many descriptors or threads is no trend.
const FEWEST_HANDLES: f64 = 8.0;
/// A collector lets at least this much garbage pile up, or half of what the server had.
const GARBAGE: f64 = 32.0 * MIB;
/// The factor by which median latency has to rise steadily, the one that needs no steadiness, and the least milliseconds.
const SLOWER: (f64, f64, f64) = (1.5, 4.0, 0.25);
/// A step's median latency shows a stall from this multiple of the usual one, and from this many milliseconds.
const STALL: (f64, f64) = (10.0, 500.0);
/// From this share of a step's operations on, failures are an outage.
const OUTAGE: f64 = 0.5;

impl ResourceTrend {
    pub(crate) fn subject(&self) -> String {
        self.service.as_ref().map_or(self.resource.name().into(), |name| format!("{} of {name}", self.resource.name()))
    }
}

struct TrendFinder<'a> {
    record: &'a LongTrialRecord,
    writes: bool,
    /// The operations completed by the end of each step.
    operations: Vec<f64>,
}

pub(crate) fn soak(run: Run) -> Soak {
    let (mut header, record) = read(KIND, run);
    let sums = record.timeline.steps.iter().scan(0.0, |sum, step| {
        *sum += step.completed as f64;
        Some(*sum)
    });
    let reader =
        TrendFinder { record: &record, writes: header.config.writes(&record.workload), operations: sums.collect() };
    let held =
        record.timeline.servers.iter().flat_map(|server| Resource::HELD.map(|resource| reader.held(server, resource)));
    let trends: Vec<ResourceTrend> = held.chain([reader.latency(), reader.errors()]).flatten().collect();
    let (verdict, clause) = judge(&header, &record, &trends);
    header.sentence = format!("{verdict:?}: {clause}");
    header.lead_with_a_finding();
    header.conclude(verdict.into());
    Soak { header, answer: SoakAnswer { verdict, trends }, record }
}

impl TrendFinder<'_> {
    fn growth(&self, figures: impl Iterator<Item = Option<f64>>) -> Option<Growth> {
        let steps = self.operations.iter().zip(figures).filter_map(|(&operations, figure)| Some((operations, figure?)));
        Growth::of(&steps.collect::<Vec<_>>())
    }

    fn of_server(&self, server: &ServerTimeline, figure: impl Fn(&StepUsage) -> Option<u64>) -> Option<Growth> {
        self.growth(server.steps.iter().map(|usage| figure(usage).map(|amount| amount as f64)))
    }

    fn held(&self, server: &ServerTimeline, resource: Resource) -> Option<ResourceTrend> {
        let growth = self.of_server(server, |usage| resource.held(usage))?;
        let (least, limit) = match resource {
            Resource::Memory => (MIB.max(growth.start() / 100.0), server.limits.memory_bytes),
            Resource::Disk => (MIB, server.limits.disk_bytes),
            Resource::Descriptors => (FEWEST_HANDLES, server.limits.descriptors),
            _ => (FEWEST_HANDLES, server.limits.threads),
        };
        let fullest =
            self.of_server(server, |usage| usage.most_descriptors).filter(|_| resource == Resource::Descriptors);
        let (limited, is_steady) = (fullest.as_ref().unwrap_or(&growth), growth.is_steady(least));
        let room = limit.map(|limit| (limit as f64 - limited.end()).max(0.0));
        let seconds_to_limit =
            room.filter(|_| is_steady).and_then(|room| ratio(room, limited.slope() * self.record.rate?));
        // A stall makes Kneepoint open more connections, and each may hold a descriptor or a thread.
        let connections = self.record.trial.as_ref().and_then(|trial| trial.counts.connections).unwrap_or(0);
        let is_of_connections = least == FEWEST_HANDLES && growth.amount() <= f64::from(connections);
        let (verdict, note) = if is_steady {
            self.steady(server, resource, &growth, seconds_to_limit)
        } else if resource == Resource::Descriptors && room.is_some_and(|room| room < FEWEST_HANDLES) {
            (Stability::Degrading, format!("reached the limit of {}", resource.amount(limit? as f64)))
        } else if growth.amount() <= least {
            (Stability::Stable, "did not grow".into())
        } else if growth.has_levelled_off(least) {
            (Stability::Stable, "levelled off".into())
        } else if is_of_connections {
            (Stability::Stable, "grew with Kneepoint's connections".into())
        } else if resource == Resource::Disk && self.writes {
            (Stability::Stable, "grew as the workload wrote".into())
        } else {
            let amount = resource.amount(growth.amount());
            (
                Stability::Inconclusive,
                format!("grew by {amount}, unevenly or ever more slowly, so it may yet level off"),
            )
        };
        let slope = if is_steady { growth.slope() } else { growth.late_slope() };
        Some(ResourceTrend {
            service: server.service.clone(),
            seconds_to_limit,
            worst: server.steps.iter().filter_map(|usage| resource.held(usage)).max().map(|most| most as f64),
            ..trend(resource, &growth, slope, verdict, note)
        })
    }

    /// Whether steady growth is a leak, or has a harmless cause that it cannot be told from.
    fn steady(
        &self,
        server: &ServerTimeline,
        resource: Resource,
        growth: &Growth,
        to_limit: Option<f64>,
    ) -> (Stability, String) {
        let of = |figure: fn(&StepUsage) -> u64| self.of_server(server, |usage| Some(figure(usage)));
        let asks_for_more = of(|usage| usage.reserved_bytes).is_some_and(|reserved| {
            reserved.amount() >= growth.amount() / 4.0
                && (server.collector != Some(Collector::Jvm) || reserved.rises() >= 3)
        });
        let (verdict, caveat) = match resource {
            Resource::Disk if self.writes => (Stability::Stable, ", as the workload wrote"),
            Resource::Disk if !of(|usage| usage.files).is_some_and(|files| files.is_steady(FEWEST_HANDLES)) => {
                (Stability::Inconclusive, ", in files such as logs, which does no harm if something rotates them")
            }
            Resource::Memory if self.writes => {
                (Stability::Inconclusive, ", which may be a leak or the data that the workload writes")
            }
            Resource::Memory if !asks_for_more => {
                (Stability::Inconclusive, ", inside a heap that it had already reserved, which may be garbage")
            }
            Resource::Memory if server.collector.is_some() && growth.amount() < GARBAGE.max(growth.start() / 2.0) => {
                (Stability::Inconclusive, ", which may be garbage that is yet to be collected")
            }
            _ => (Stability::Degrading, ""),
        };
        let what = match resource {
            Resource::Memory => "use up the machine's free memory",
            Resource::Disk => "fill the disk",
            _ => "reach the limit",
        };
        let outlook = to_limit.map(|seconds| format!("; at that pace it would {what} in about {}", roughly(seconds)));
        let [each, start, end] = [growth.slope(), growth.start(), growth.end()].map(|figure| resource.amount(figure));
        (
            verdict,
            format!(
                "grew steadily by {each} an operation, from {start} a fifth of the way through to {end} near the end{caveat}{}",
                outlook.unwrap_or_default()
            ),
        )
    }

    fn latency(&self) -> Option<ResourceTrend> {
        let growth = self.growth(self.record.timeline.steps.iter().map(|step| step.p50_ms))?;
        let (start, end, (steady, sudden, least_ms)) = (growth.start(), growth.end(), SLOWER);
        let rose = |how: &str| format!("rose{how} from {} to {}", latency(start), latency(end));
        let (verdict, note) = match end / start {
            factor if factor < steady || end - start < least_ms => (
                Stability::Stable,
                stall(self.record).map_or("kept its level".into(), |stall| format!("came back, after it {stall}")),
            ),
            _ if self.record.hypervisor_took_much() => {
                (Stability::Inconclusive, rose("") + ", while the hypervisor took much of the machine")
            }
            _ if growth.is_steady(least_ms) => (Stability::Degrading, rose(" steadily")),
            factor if factor >= sudden => (Stability::Degrading, rose("")),
            _ => (Stability::Inconclusive, rose(" unevenly") + ", which other work on the machine may explain"),
        };
        let worst = highest(self.record.timeline.steps.iter().filter_map(|step| step.p50_ms));
        Some(ResourceTrend { worst, ..trend(Resource::Latency, &growth, growth.slope(), verdict, note) })
    }

    fn errors(&self) -> Option<ResourceTrend> {
        let steps = Some(&self.record.timeline.steps).filter(|steps| steps.len() >= FEWEST_STEPS)?;
        let [start, end] = [&steps[..steps.len() / 5], &steps[steps.len() * 9 / 10..]].map(error_share);
        let (verdict, note) = match error_share(steps) {
            _ if end > MANY_ERRORS && end > 5.0 * start => {
                (Stability::Degrading, format!("rose from {} to {} of the operations", percent(start), percent(end)))
            }
            0.0 => (Stability::Stable, "did not occur".into()),
            all => {
                let (when, stretch) = self.record.when(|step| step.errors() > 0)?;
                let mut note = format!("hit {} of the operations", percent(all));
                if stretch.len() < steps.len() * 4 / 5 {
                    note += &format!(": {} of those {when}, and none at other times", percent(error_share(stretch)));
                }
                // A server that stopped answering is not stable, however long the rest of the run was.
                let had_outage = steps.iter().any(|step| step.errors() > 1 && step_error_share(step) >= OUTAGE);
                (if all > MANY_ERRORS || had_outage { Stability::Inconclusive } else { Stability::Stable }, note)
            }
        };
        Some(ResourceTrend {
            resource: Resource::Errors,
            start: Some(start),
            end: Some(end),
            worst: highest(steps.iter().map(step_error_share)),
            verdict,
            note,
            ..ResourceTrend::default()
        })
    }
}

fn step_error_share(step: &LoadStep) -> f64 {
    error_share(std::slice::from_ref(step))
}

/// A rise of latency that the low points pass over, as the end of a sentence about it.
fn stall(record: &LongTrialRecord) -> Option<String> {
    let usual_ms = typical(&record.timeline.steps, |step| step.p50_ms)?;
    let (when, stretch) = record.when(|step| step.p50_ms >= Some((STALL.0 * usual_ms).max(STALL.1)))?;
    Some(format!("reached {} {when}", latency(highest(stretch.iter().filter_map(|step| step.p50_ms))?)))
}

fn trend(resource: Resource, growth: &Growth, slope: f64, verdict: Stability, note: String) -> ResourceTrend {
    let (start, end) = (Some(growth.start()), Some(growth.end()));
    ResourceTrend { resource, per_operation: Some(slope), verdict, start, end, note, ..ResourceTrend::default() }
}

/// A forecast deserves one unit.
fn roughly(seconds: f64) -> String {
    let units = [(86_400.0, "day"), (3_600.0, "hour"), (60.0, "minute")];
    let (length, noun) = units.into_iter().find(|(length, _)| seconds >= 2.0 * length).unwrap_or((1.0, "second"));
    counted((seconds / length).round() as u64, noun)
}

fn judge(header: &Header, record: &LongTrialRecord, trends: &[ResourceTrend]) -> (Stability, String) {
    if let Some(why) = record.why_unmeasured(header.status) {
        return (Stability::Inconclusive, why);
    }
    let (steps, trial) = (&record.timeline.steps, record.trial.clone().unwrap_or_default());
    let span = format!("{} at {}", length((trial.times.window_ms / 1e3).round()), per_second(trial.value.0));
    let said = |verdict: Stability| {
        let clauses =
            trends.iter().filter(|trend| trend.verdict == verdict).map(|of| format!("{} {}", of.subject(), of.note));
        clauses.collect::<Vec<_>>().join(". Also, ")
    };
    let worst = trends.iter().map(|trend| trend.verdict).max();
    if let Some(death) = record.death() {
        let cause =
            (worst == Some(Stability::Degrading)).then(|| format!(" Until then, {}.", said(Stability::Degrading)));
        return (Stability::Degrading, format!("{death} after {span}.{}", cause.unwrap_or_default()));
    }
    let stopped = trial.cut_short().map_or("", |_| " The soak was stopped before its end.");
    let is_observed = trial.resources.server.not_observed.is_none()
        && record.timeline.servers.iter().any(|server| server.service.is_none());
    let (verdict, clause) = match worst {
        None => (Stability::Inconclusive, format!("{span} is too short to show a trend. Raise --duration-secs.")),
        // Trouble that passed is no sign of too high a rate.
        Some(_) if !keeps_up(&steps[..steps.len() / 5]) && !keeps_up(&steps[steps.len() * 4 / 5..]) => (
            Stability::Inconclusive,
            format!("from the start, {span} brought errors or a growing queue. Lower --rate."),
        ),
        Some(Stability::Stable) if !is_observed => (
            Stability::Inconclusive,
            format!(
                "over {span}, latency and errors did not keep rising, but the server's processes were not observed throughout, so a leak would not show."
            ),
        ),
        Some(Stability::Stable) => {
            let mut followed: Vec<Resource> = Resource::HELD.into_iter().chain([Resource::Latency]).collect();
            followed.retain(|&resource| trends.iter().any(|trend| trend.resource == resource));
            (
                Stability::Stable,
                format!("over {span}, no wear showed in {}.", list(followed.into_iter().map(Resource::name))),
            )
        }
        Some(verdict) => (verdict, format!("over {span}, {}.", said(verdict))),
    };
    let is_unsaid =
        trends.iter().any(|trend| trend.resource == Resource::Latency && trend.verdict == Stability::Stable);
    let stalled = stall(record).filter(|_| is_unsaid).map(|stall| format!(" Median latency {stall}, and came back."));
    (verdict, clause + &stalled.unwrap_or_default() + stopped)
}
