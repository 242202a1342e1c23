//! The steps of a long trial on a simulated queue.

use super::simulated::Queue;
use crate::ScheduledTrial;
use crate::record::*;
use rand::RngExt as _;
use rand_chacha::ChaCha8Rng;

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
    let held = StepUsage {
        memory_bytes: 50 << 20,
        reserved_bytes: 60 << 20,
        descriptors: Some(20),
        threads: 4,
        ..StepUsage::default()
    };
    let limits = Limits { memory_bytes: Some(4 << 30), descriptors: Some(100_000), ..Limits::default() };
    let server = ServerTimeline { steps: vec![held; steps.len()], limits, ..ServerTimeline::default() };
    let (step_ms, peak) = (length.as_secs_f64() * 1e3, shape.burst.map(|burst| burst.rate));
    Some(Timeline {
        step_ms,
        peak,
        generator_cores: vec![0.1; steps.len()],
        steps,
        servers: vec![server],
        ..Timeline::default()
    })
}
