//! Spikes on a simulated queue, whose recovery is known.

use super::analysis::spike;
use super::answer::{BurstResponse, Spike};
use crate::analysis::Outcome;
use crate::commands::shared::long_trial::recovery::Recovery;
use crate::commands::shared::long_trial::tests::{fail, run};
use crate::record::{LoadStep, ServerTimeline, SteadyLoad, StepUsage, WRITE_LOST};

const BURST: SteadyLoad =
    SteadyLoad { rate: Some(600.0), peak: Some(2_000.0), steady_ms: 30e3, burst_ms: Some(5e3), most_rate: None };

/// `change` gets each step from the burst's start on.
fn spiked(load: SteadyLoad, change: impl Fn(&mut LoadStep)) -> Spike {
    spike(run(load, 1, |timeline| {
        timeline.steps.iter_mut().skip((load.steady_ms / timeline.step_ms) as usize).for_each(change)
    }))
}

pub(crate) fn sample() -> Spike {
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
fn a_recovery_is_in_doubt_only_if_other_work_took_the_machine_during_it() {
    let is_in_doubt = |busy_seconds: std::ops::Range<f64>| {
        let spike = spike(run(BURST, 1, |timeline| {
            let share = |step: usize| f64::from(busy_seconds.contains(&(step as f64 * timeline.step_ms / 1e3))) * 0.6;
            timeline.other_work = (0..timeline.steps.len()).map(share).collect();
        }));
        spike.header.sentence.contains("on a quiet one it may recover sooner")
    };
    // The burst ends at 35 s, and its queue is gone some 13 s later.
    assert_eq!([0.0..30.0, 35.0..42.0, 45.5..50.0, 55.0..65.0].map(is_in_doubt), [false, true, true, false]);
}

#[test]
fn missing_rates_follow_from_a_search_within_what_was_booked() {
    let Spike { header, record, answer } = sample();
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

pub(crate) fn with_a_hidden_backlog() -> Spike {
    spike(run(BURST, 1, |timeline| {
        for step in timeline.steps.iter_mut().skip((35e3 / timeline.step_ms) as usize) {
            (step.p50_ms, step.p90_ms) = (Some(2.0), Some(2.5));
        }
    }))
}

pub(crate) fn with_a_lost_write() -> Spike {
    let mut broken = run(BURST, 1, |_| {});
    let finding = broken.trials[0].finding("counter", WRITE_LOST);
    broken.loose_findings.push(finding);
    spike(broken)
}

#[test]
fn a_server_that_takes_the_newest_operations_first_has_not_recovered_while_older_ones_wait() {
    let spike = with_a_hidden_backlog();
    assert!((11.5..15.0).contains(&spike.answer.recovery_seconds.unwrap()), "{}", spike.header.sentence);
}

#[test]
fn retries_are_blamed_only_where_the_server_is_seen_to_work_on_a_queue() {
    let sentence = |change: fn(&mut LoadStep), cores_after: f64| {
        let answer = spike(run(BURST, 1, |timeline| {
            let burst = (BURST.steady_ms / timeline.step_ms) as usize;
            for step in &mut timeline.steps[burst..] {
                change(step);
                step.retries = 2 * step.due;
            }
            let usage = |at| StepUsage { cores: if at < burst { 0.6 } else { cores_after }, ..StepUsage::default() };
            let steps = (0..timeline.steps.len()).map(usage).collect();
            timeline.servers = vec![ServerTimeline { steps, ..ServerTimeline::default() }];
        }));
        answer.header.sentence
    };
    let times_out = |step: &mut LoadStep| {
        *step = LoadStep { due: step.due, timed_out: step.due, finished: step.due, ..LoadStep::default() };
    };
    let answers_late = |step: &mut LoadStep| (step.timed_out, step.service_ms) = (step.due / 2, Some(900.0));
    let (blame, fact) = ("stays down under its clients' retries, which make 3.0", ". Its clients' retries make 3.0");
    for (sentence, words) in [
        (sentence(times_out, 1.0), blame),
        (sentence(answers_late, 0.6), blame),
        (sentence(times_out, 0.0), fact),
        (sentence(fail, 1.0), fact),
    ] {
        assert!(sentence.contains(words), "{sentence}");
    }
}

#[test]
fn a_server_whose_errors_only_retries_hide_has_not_recovered() {
    let one_in_four = |step: &mut LoadStep| (step.retries, step.retried_successes) = (step.due / 4, step.due / 4);
    let Spike { header, answer, .. } = mild_spike(30.0..1e3, one_in_four);
    assert_eq!(answer.verdict, Recovery::NotRecovered);
    assert!(header.sentence.contains("25% of the first tries"), "{}", header.sentence);
    assert_eq!(mild_spike(0.0..1e3, one_in_four).answer.verdict, Recovery::Recovered);
}

#[test]
fn its_verdict_decides_the_result_unless_an_invariant_broke() {
    let unrecovered = spiked(BURST, |step| step.refused = step.due);
    let unsure = spiked(SteadyLoad { steady_ms: 8e3, ..BURST }, |_| {});
    let results = [sample(), unsure, unrecovered, with_a_lost_write()].map(|spike| spike.header.result);
    assert_eq!(results, [Outcome::Passed, Outcome::Inconclusive, Outcome::FellShort, Outcome::Finding]);
}
