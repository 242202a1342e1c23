//! Spikes and soaks on a simulated queue, whose recovery and whose leaks are known.

use super::simulated::{Queue, simulate};
use super::{config, file_server};
use crate::analysis::{BurstResponse, Recovery, Resource, Soak, Spike, Stability, soak, spike};
use crate::experiment::strategy::LongTrial;
use crate::record::*;
use crate::{Find, ScheduledTrial};
use rand::{RngExt as _, SeedableRng as _};
use rand_chacha::ChaCha8Rng;

const MIB: f64 = 1024.0 * 1024.0;

/// The queue as a fluid, with a stall of the machine in one step of forty.
pub(super) fn timeline(queue: Queue, scheduled: &ScheduledTrial, random: &mut ChaCha8Rng) -> Option<Timeline> {
    let (shape, mut waiting) = (scheduled.shape, 0.0_f64);
    let (length, steady) = (shape.step?, shape.rate?);
    let mut step = |at: u32| {
        let burst =
            shape.burst.filter(|burst| (burst.after..burst.after + burst.length).contains(&(length * at + length / 2)));
        let due = (burst.map_or(steady, |burst| burst.rate) * length.as_secs_f64()).round();
        let completed = (waiting + due).min(queue.capacity * length.as_secs_f64()).round();
        waiting += due - completed;
        let stall = if random.random_bool(0.025) { 20.0 } else { 0.0 };
        let ms = queue.latency_ms * random.random_range(0.9..1.2) + stall + waiting * 1e3 / queue.capacity;
        let (due, completed, in_time) = (due as u64, completed as u64, if ms < 100.0 { due as u64 } else { 0 });
        let [p50_ms, p90_ms, p99_ms] = [1.0, 1.3, 2.0].map(|factor| Some(ms * factor));
        LoadStep {
            due,
            completed,
            finished: completed,
            in_time,
            p50_ms,
            p90_ms,
            p99_ms,
            service_ms: p50_ms,
            ..LoadStep::default()
        }
    };
    let steps: Vec<LoadStep> = (0..shape.window.div_duration_f64(length).round() as u32).map(&mut step).collect();
    let held = Holdings {
        memory_bytes: 50 << 20,
        reserved_bytes: 60 << 20,
        descriptors: Some(20),
        threads: 4,
        ..Holdings::default()
    };
    let limits = Limits { memory_bytes: Some(4 << 30), descriptors: Some(100_000), ..Limits::default() };
    let server = ServerTimeline { steps: vec![held; steps.len()], limits, ..ServerTimeline::default() };
    let (step_ms, peak) = (length.as_secs_f64() * 1e3, shape.burst.map(|burst| burst.rate));
    Some(Timeline { step_ms, peak, generator_cores: vec![0.1; steps.len()], steps, servers: vec![server] })
}

fn run(course: SteadyLoad, seed: u64, change: impl FnOnce(&mut Timeline)) -> Run {
    let config = config(file_server(), |flags| (flags.course, flags.find) = (Some(course), Some(Find::default())));
    let mut run = simulate(&Config { seed, ..config }, &LongTrial(course), &[Queue::new(1_000.0, 2.0)]).runs.remove(0);
    change(run.trials.last_mut().unwrap().timeline.as_mut().unwrap());
    run
}

const BURST: SteadyLoad =
    SteadyLoad { rate: Some(600.0), peak: Some(2_000.0), steady_ms: 30e3, burst_ms: Some(5e3), most_rate: None };

/// `change` gets each step from the burst's start on.
fn spiked(course: SteadyLoad, change: impl Fn(&mut LoadStep)) -> Spike {
    spike(run(course, 1, |timeline| {
        timeline.steps.iter_mut().skip((course.steady_ms / timeline.step_ms) as usize).for_each(change)
    }))
}

pub(crate) fn spike_sample() -> Spike {
    spiked(SteadyLoad { rate: None, peak: None, ..BURST }, |_| {})
}

#[test]
fn a_queue_recovers_when_theory_says() {
    for seed in 0..100 {
        let answer = spike(run(BURST, seed, |_| {})).answer;
        // 5,000 operations too many, worked off at 400 a second.
        assert!((11.5..15.0).contains(&answer.recovery_seconds.unwrap()), "{seed}: {answer:?}");
        assert_eq!(answer.burst.unwrap().response, BurstResponse::Queued);
    }
}

#[test]
fn missing_rates_follow_from_a_search_within_what_was_booked() {
    let Spike { header, record, answer } = spike_sample();
    let limit = record.search.unwrap().bracket.lower.unwrap().0;
    let shares = [record.rate, record.timeline.peak].map(|rate| (rate.unwrap() / limit * 10.0).round() / 10.0);
    assert_eq!((shares, answer.verdict), ([0.6, 2.0], Recovery::Recovered));
    assert!(header.units.used <= header.units.reserved && header.units.reserved == 187.0, "{:?}", header.units);
    let capped = SteadyLoad { peak: None, most_rate: Some(1_500.0), ..BURST };
    assert_eq!(spiked(capped, |_| {}).record.timeline.peak, Some(1_500.0));
}

#[test]
fn each_way_of_not_coming_back_has_its_verdict() {
    let slower = |factor: f64| {
        move |step: &mut LoadStep| {
            (step.p50_ms, step.service_ms) = (step.p50_ms.map(|ms| ms * factor), step.p50_ms.map(|ms| ms * factor))
        }
    };
    for (Spike { header, answer, .. }, verdict, words) in [
        (spiked(BURST, slower(5.0)), Recovery::NotRecovered, "median latency was still"),
        (spiked(BURST, |step| step.refused = step.due), Recovery::NotRecovered, "100% of the operations still failed"),
        (spiked(BURST, slower(1.9)), Recovery::Inconclusive, "the machine's own noise"),
        (spiked(SteadyLoad { steady_ms: 8e3, ..BURST }, |_| {}), Recovery::Inconclusive, "still working off its queue"),
        (spiked(BURST, |step| step.service_ms = Some(2.0)), Recovery::Inconclusive, "raise --max-in-flight"),
        (spiked(SteadyLoad { rate: Some(1_200.0), ..BURST }, |_| {}), Recovery::Inconclusive, "even before the burst"),
        (spiked(SteadyLoad { peak: Some(900.0), ..BURST }, |_| {}), Recovery::Recovered, "without a queue"),
    ] {
        assert!(answer.verdict == verdict && header.sentence.contains(words), "{}", header.sentence);
    }
}

/// A minute at 500 a second. `change` gets the share of the run that has passed, and what the server holds then.
fn soaked(
    collector: Option<Collector>,
    writes: bool,
    mut change: impl FnMut(f64, &mut Holdings, &mut LoadStep),
) -> Soak {
    let mut run = run(SteadyLoad { rate: Some(500.0), steady_ms: 60e3, ..SteadyLoad::default() }, 1, |timeline| {
        timeline.servers[0].collector = collector;
        let steps = timeline.servers[0].steps.iter_mut().zip(&mut timeline.steps);
        steps.enumerate().for_each(|(at, (held, step))| change(at as f64 / 240.0, held, step));
    });
    run.config.operations[0].writes = writes;
    soak(run)
}

fn memory(mut mib: impl FnMut(f64) -> f64) -> impl FnMut(f64, &mut Holdings, &mut LoadStep) {
    move |at, held, _| {
        let more = (mib(at) * MIB) as u64;
        (held.memory_bytes, held.reserved_bytes) = (held.memory_bytes + more, held.reserved_bytes + more);
    }
}

pub(crate) fn soak_sample() -> Soak {
    soaked(None, false, memory(|at| at * 30_000.0 / 1024.0))
}

#[test]
fn a_leak_is_measured_with_the_time_to_its_limit() {
    let Soak { header, answer, .. } = soak_sample();
    let trend = &answer.trends[0];
    assert_eq!(
        (answer.verdict, trend.resource, trend.per_operation.unwrap().round()),
        (Stability::Degrading, Resource::Memory, 1024.0)
    );
    assert!(header.sentence.ends_with("use up the machine's free memory in about 2 hours."), "{}", header.sentence);
}

#[test]
fn only_what_keeps_growing_for_no_harmless_reason_is_wear() {
    let sawtooth = |at: f64| 40.0 * (at * 13.0).fract();
    let (node, jvm) = (Some(Collector::Node), Some(Collector::Jvm));
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for (what, soak, verdict) in [
        ("nothing", soaked(None, false, |_, _, _| {}), Stability::Stable),
        ("jitter", soaked(None, false, memory(|_| random.random_range(0.0..5.0))), Stability::Stable),
        ("a cache that fills", soaked(None, false, memory(|at| 100.0 * at.min(0.6))), Stability::Stable),
        ("one that fills late", soaked(None, false, memory(|at| 100.0 * at.min(0.8))), Stability::Inconclusive),
        (
            "one that fills ever more slowly",
            soaked(None, false, memory(|at| 100.0 * (1.0 - (-3.0 * at).exp()))),
            Stability::Inconclusive,
        ),
        ("a sawtooth", soaked(node, false, memory(sawtooth)), Stability::Stable),
        ("a slow sawtooth", soaked(node, false, memory(|at| sawtooth(at / 5.0))), Stability::Stable),
        ("a leak under a sawtooth", soaked(node, false, memory(|at| sawtooth(at) + 200.0 * at)), Stability::Degrading),
        ("a little garbage", soaked(node, false, memory(|at| 10.0 * at)), Stability::Inconclusive),
        (
            "a reserved heap",
            soaked(jvm, false, |at, held, _| held.memory_bytes += (at * 300.0 * MIB) as u64),
            Stability::Inconclusive,
        ),
        ("a store in memory", soaked(None, true, memory(|at| 100.0 * at)), Stability::Inconclusive),
        ("a store on disk", soaked(None, true, |at, held, _| held.disk_bytes = (at * 1e9) as u64), Stability::Stable),
        ("a log", soaked(None, false, |at, held, _| held.disk_bytes = (at * 1e9) as u64), Stability::Inconclusive),
        (
            "temporary files",
            soaked(None, false, |at, held, _| (held.disk_bytes, held.files) = ((at * 1e9) as u64, (at * 1e4) as u64)),
            Stability::Degrading,
        ),
        (
            "descriptors",
            soaked(None, false, |at, held, _| held.descriptors = Some((at * 300.0) as u64)),
            Stability::Degrading,
        ),
        (
            "descriptors at their limit",
            soaked(None, false, |_, held, _| held.descriptors = Some(100_000)),
            Stability::Degrading,
        ),
        ("threads", soaked(None, false, |at, held, _| held.threads += (at * 300.0) as u64), Stability::Degrading),
        ("latency", soaked(None, false, |at, _, step| step.p50_ms = Some(2.0 + 8.0 * at)), Stability::Degrading),
        (
            "late errors",
            soaked(None, false, |at, _, step| step.refused = if at > 0.8 { 20 } else { 0 }),
            Stability::Degrading,
        ),
        ("errors throughout", soaked(None, false, |_, _, step| step.refused = 20), Stability::Inconclusive),
    ] {
        assert_eq!(soak.answer.verdict, verdict, "{what}: {}", soak.header.sentence);
    }
}

#[test]
fn a_day_has_no_more_steps_than_a_minute() {
    let steps = |steady_ms| {
        soak(run(SteadyLoad { rate: Some(500.0), steady_ms, ..SteadyLoad::default() }, 1, |_| {}))
            .record
            .timeline
            .steps
            .len()
    };
    assert_eq!([steps(60e3), steps(86_400e3)], [240, 240]);
}

/// Every operation of a step fails.
fn fail(step: &mut LoadStep) {
    *step = LoadStep { due: step.due, refused: step.due, finished: step.due, ..LoadStep::default() };
}

#[test]
fn an_outage_in_a_soak_is_placed_in_time_and_shows_in_its_row() {
    let with_outage = |seconds: std::ops::Range<f64>| {
        soaked(None, false, |at, _, step| {
            if seconds.contains(&(at * 60.0 + 0.01)) {
                fail(step);
            }
        })
    };
    let Soak { header, answer, .. } = with_outage(20.0..28.0);
    assert_eq!(
        header.sentence,
        "Inconclusive: over 1 min at 500/s, errors hit 13% of the operations: 100% of those between 20 s and 28 s \
         into the run, and none at other times."
    );
    let errors = answer.trends.last().unwrap();
    assert_eq!([errors.start, errors.worst, errors.end], [Some(0.0), Some(1.0), Some(0.0)]);
    for (seconds, words) in [(2.0..10.0, "between 2 s and 10 s"), (30.0..30.5, "hit 0.8% of the operations")] {
        let Soak { header, answer, .. } = with_outage(seconds);
        assert!(answer.verdict == Stability::Inconclusive && header.sentence.contains(words), "{}", header.sentence);
    }
}

#[test]
fn a_stall_in_a_soak_is_not_called_a_level_that_was_kept() {
    let Soak { header, answer, .. } =
        soaked(None, false, |at, _, step| step.p50_ms = Some(if (0.5..0.55).contains(&at) { 3_000.0 } else { 2.0 }));
    assert!(
        header.sentence.ends_with("Median latency reached 3.00 s between 30 s and 33 s into the run, and came back.")
    );
    let latency = answer.trends.iter().find(|trend| trend.resource == Resource::Latency).unwrap();
    assert!(latency.worst == Some(3_000.0) && latency.note.starts_with("came back"), "{latency:?}");
}

/// A burst that the server can take, with a change to the steps of some seconds of the run.
fn mild_spike(seconds: std::ops::Range<f64>, change: fn(&mut LoadStep)) -> Spike {
    spike(run(SteadyLoad { peak: Some(900.0), ..BURST }, 1, |timeline| {
        for (at, step) in timeline.steps.iter_mut().enumerate() {
            step.p50_ms = Some(2.0);
            step.p90_ms = Some(2.5);
            if seconds.contains(&(at as f64 * timeline.step_ms / 1e3)) {
                change(step);
            }
        }
    }))
}

#[test]
fn a_spikes_sentence_leaves_out_no_trouble_that_its_table_shows() {
    let slow = |step: &mut LoadStep| (step.p50_ms, step.service_ms) = (Some(900.0), Some(900.0));
    let outage = mild_spike(45.0..48.0, fail);
    assert!((12.5..13.5).contains(&outage.answer.recovery_seconds.unwrap()), "{}", outage.header.sentence);
    for (spike, words) in [
        (outage, "and stayed there."),
        (mild_spike(45.0..48.0, slow), "stayed there but for "),
        (mild_spike(33.0..35.0, slow), "The burst was queued, up to a median latency of 900 ms"),
    ] {
        assert!(spike.header.sentence.contains(words), "{}", spike.header.sentence);
    }
}
