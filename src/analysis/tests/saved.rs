use super::*;
use crate::commands::{history::history, tests::judge_pairs};
use crate::{compare, merge};
use proptest::prelude::*;
use serde_json::Value;
use std::sync::LazyLock;

#[test]
fn a_saved_report_is_reproduced_whatever_the_order_of_its_trials() {
    for run in [sweep_with_knee(), with_finding(), interrupted()] {
        let report = analyse(run);
        let mut again = serde_json::from_str::<Report>(&serde_json::to_string(&report).unwrap()).unwrap().to_run();
        again.trials.reverse();
        assert_eq!(analyse(again), report);
    }
}

#[test]
fn the_default_ladder_has_a_capacity_for_each_workload() {
    let report = analyse(default_ladder());
    let capacities: Vec<_> = report.series.iter().map(|series| series.capacity.unwrap().value.unwrap().0).collect();
    assert_eq!((capacities, report.warnings.len()), (vec![128.0, 64.0, 128.0, 128.0], 0));
    let mixed = &report.series[3].points[0];
    assert_eq!(mixed.operations.values().map(|operation| operation.samples).sum::<u64>(), mixed.samples);
    assert!(mixed.operations["head"].latency_ms.p99 < mixed.latency_ms.p99);
}

/// Replaces about one number in `every` with an extreme one, and shortens some lists.
fn damage(json: &mut Value, every: u32, random: &mut interval::Random) {
    use rand::RngExt as _;
    let hit = random.random_range(0..every) == 0;
    match json {
        Value::Number(number) if hit && number.is_f64() => {
            *json = [0.0, -1.0, 1e-308, f64::MAX, f64::MIN][random.random_range(0..5)].into()
        }
        Value::Number(_) if hit => *json = [0, 1, u32::MAX][random.random_range(0..3)].into(),
        Value::Array(items) if hit && items.len() != 2 => items.truncate(items.len() / 2),
        Value::Array(items) => items.iter_mut().for_each(|item| damage(item, every, random)),
        Value::Object(fields) if !fields.contains_key("hdr") => {
            fields.values_mut().for_each(|field| damage(field, every, random))
        }
        _ => {}
    }
}

static SOUND: LazyLock<[(Report, Value); 2]> = LazyLock::new(|| {
    let config = Config {
        duration_ms: 1_000.0,
        repeat: 3,
        shard: Some(Shard { index: 1, count: 1 }),
        ..sweep(&[1_000.0, 2_000.0])
    };
    let swept = scheduled(config, |slot| slot.shaped(slot.value, |_, _| slot.value / 15.0));
    [swept, scheduled(short_ladder(&[1.0, 2.0]), |slot| slot.shaped(200.0, |_, _| slot.value))].map(|run| {
        let report = analyse(run);
        let json = serde_json::json!(report);
        (report, json)
    })
});

#[track_caller]
fn assert_finite(result: &impl std::fmt::Debug) {
    let shown = format!("{result:?}");
    let at = shown.split(|c: char| !c.is_alphanumeric()).position(|word| word == "NaN" || word == "inf");
    let words = shown.split(|c: char| !c.is_alphanumeric());
    assert!(at.is_none(), "{:?}", words.skip(at.unwrap().saturating_sub(20)).take(30).collect::<Vec<_>>().join(" "));
}

proptest! {
    #![proptest_config(crate::seeded_cases(12))]

    #[test]
    fn damaged_records_give_no_panic_and_no_infinity(seed: u64, every in 3..30_u32, which in 0..2_usize, huge: bool) {
        let (sound, mut json) = SOUND[which].clone();
        damage(&mut json, every, &mut interval::random_for(seed, "", Level(0.0), ""));
        let damaged: Report = serde_json::from_value(json).unwrap();
        let mut run = damaged.to_run();
        for trial in run.trials.iter_mut().filter(|_| huge) {
            (trial.counts.samples, trial.counts.completed, trial.counts.finished, trial.counts.errors) = (u64::MAX, u64::MAX, u64::MAX, u64::MAX);
        }
        let again = analyse(run);
        assert_finite(&again);
        assert_finite(&(compare(&sound, &damaged), compare(&damaged, &sound), merge(vec![damaged.clone()])));
        let mut required = damaged.clone();
        required.require(&[Requirement { workload: None, value: 2.0 }]);
        assert_finite(&required.requirements);
        assert_finite(&history(&[("a".into(), damaged), ("b".into(), sound.clone())], Vec::new()));
        assert_finite(&judge_pairs(sound, again, Criteria::default()));
    }
}
