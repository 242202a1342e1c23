//! Soaks of a simulated server whose leaks are known.

use super::analysis::soak;
use super::answer::{Soak, Stability};
use crate::analysis::Outcome;
use crate::commands::shared::long_trial::resource::Resource;
use crate::commands::shared::long_trial::tests::{fail, run};
use crate::record::*;
use rand::{RngExt as _, SeedableRng as _};
use rand_chacha::ChaCha8Rng;

const MIB: f64 = 1024.0 * 1024.0;

/// A minute at 500 a second. `change` gets the share of the run that has passed, and what the server holds then.
fn soaked(
    collector: Option<Collector>,
    writes: bool,
    mut change: impl FnMut(f64, &mut StepUsage, &mut LoadStep),
) -> Soak {
    let mut run = run(SteadyLoad { rate: Some(500.0), steady_ms: 60e3, ..SteadyLoad::default() }, 1, |timeline| {
        timeline.servers[0].collector = collector;
        let steps = timeline.servers[0].steps.iter_mut().zip(&mut timeline.steps);
        steps.enumerate().for_each(|(at, (held, step))| change(at as f64 / 240.0, held, step));
    });
    run.config.operations[0].writes = writes;
    soak(run)
}

fn memory(mut mib: impl FnMut(f64) -> f64) -> impl FnMut(f64, &mut StepUsage, &mut LoadStep) {
    move |at, held, _| {
        let more = (mib(at) * MIB) as u64;
        (held.memory_bytes, held.reserved_bytes) = (held.memory_bytes + more, held.reserved_bytes + more);
    }
}

pub(crate) fn sample() -> Soak {
    soaked(None, false, memory(|at| at * 30_000.0 / 1024.0))
}

#[test]
fn a_leak_is_measured_with_the_time_to_its_limit() {
    let Soak { header, answer, .. } = sample();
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
        (
            "a store on disk",
            soaked(None, true, |at, held, _| held.disk_bytes = Some((at * 1e9) as u64)),
            Stability::Stable,
        ),
        (
            "a log",
            soaked(None, false, |at, held, _| held.disk_bytes = Some((at * 1e9) as u64)),
            Stability::Inconclusive,
        ),
        (
            "temporary files",
            soaked(None, false, |at, held, _| {
                (held.disk_bytes, held.files) = (Some((at * 1e9) as u64), (at * 1e4) as u64)
            }),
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

#[test]
fn a_descriptor_for_each_operation_is_counted_exactly_and_fails_the_command() {
    let Soak { header, answer, .. } =
        soaked(None, false, |at, held, _| held.descriptors = Some((at * 30_000.0).round() as u64));
    let leak = answer.trends.iter().find(|trend| trend.resource == Resource::Descriptors).unwrap();
    assert_eq!(
        (leak.verdict, leak.per_operation, header.result),
        (Stability::Degrading, Some(1.0), Outcome::FellShort)
    );
    assert_eq!(soaked(None, false, |_, _, _| {}).header.result, Outcome::Passed);
    assert_eq!(soaked(None, true, memory(|at| 100.0 * at)).header.result, Outcome::Inconclusive);
}
