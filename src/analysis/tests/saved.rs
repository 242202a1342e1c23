use super::*;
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
    assert_eq!((capacities, report.warnings), (vec![128.0, 64.0, 128.0, 128.0], Vec::new()));
    let mixed = &report.series[3].points[0];
    assert_eq!(mixed.operations.values().map(|operation| operation.samples).sum::<u64>(), mixed.samples);
    assert!(mixed.operations["head"].latency_ms.p99 < mixed.latency_ms.p99);
}

fn whole() -> Run {
    let config = Config { duration_ms: 1_000.0, ..ladder(&["head", "submit"], &[1.0, 4.0]) };
    scheduled(config, |slot| slot.steady(200.0, slot.value))
}

fn shard_of(whole: &Run, index: u32, count: u32) -> Report {
    let (shard, mut config) = (Shard { index, count }, whole.config.clone());
    let taken = |trial: &&Trial| {
        shard.takes(config.workloads.get_index_of(&trial.workload).unwrap(), trial.repeat, config.repeat)
    };
    let trials = whole.trials.iter().filter(taken).cloned().collect();
    config.command.extend(["--shard".into(), format!("{index}/{count}")]);
    (config.shard, config.threads, config.plan_file) = (Some(shard), index, Some(format!("/{index}/capacity.toml")));
    let mut run = run(config, trials);
    run.host.executables[0].path = format!("/{index}/kneepoint");
    analyse(run)
}

#[test]
fn merged_shards_give_the_analysis_of_the_whole() {
    let (whole, expected) = (whole(), analyse(whole()));
    let shard = |index| shard_of(&whole, index, 3);
    let part = merge(vec![shard(3), shard(1)]).unwrap();
    assert!(part.series.iter().all(|series| series.capacity.is_none()));
    assert_says(&part.warnings[0].message, "2 of 3 shards");
    assert_eq!(analyse(part.to_run()), part);
    let merged = merge(vec![shard(2), part]).unwrap();
    assert_eq!(merged, merge(vec![shard(1), shard(2), shard(3)]).unwrap());
    assert_eq!((&merged.series, &merged.warnings), (&expected.series, &expected.warnings));
    assert_eq!((&merged.config.command, merged.units.used), (&expected.config.command, expected.units.used));
}

#[test]
fn shards_that_do_not_belong_together_are_refused() {
    let whole = whole();
    let (first, second) = (shard_of(&whole, 1, 2), shard_of(&whole, 2, 2));
    let with = |change: fn(&mut Report)| {
        let mut second = second.clone();
        change(&mut second);
        merge(vec![first.clone(), second])
    };
    let refusal = |change| with(change).unwrap_err().to_string();
    assert_says(&refusal(|report| report.config.seed = 8), "differ in `seed`");
    assert_says(&refusal(|report| report.config.warmup_ms = 1.0), "differ in `warmup_ms`");
    assert_says(&refusal(|report| report.config.workloads.reverse()), "order of their workloads");
    assert_says(&refusal(|report| report.host.executables[0].sha256 = "0".into()), "other builds");
    assert_says(
        &refusal(|report| report.config.shard = Some(Shard { index: 1, count: 2 })),
        "shard 1/2 is there twice",
    );
    assert_says(
        &refusal(|report| report.config.shard = Some(Shard { index: 2, count: 3 })),
        "split in 2 and another in 3",
    );
    assert_says(&refusal(|report| report.config.shard = None), "report 2 is a whole run");
    assert_says(&refusal(|report| report.series.clear()), "damaged");
    assert_eq!(with(|report| report.host.cpu = None).unwrap().warnings[0].kind, WarningKind::UnlikeHosts);
    assert_eq!(with(|report| report.status = Status::Interrupted).unwrap().status, Status::Interrupted);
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
            (trial.samples, trial.completed, trial.finished, trial.errors) = (u64::MAX, u64::MAX, u64::MAX, u64::MAX);
        }
        let again = analyse(run);
        assert_finite(&again);
        assert_finite(&(compare(&sound, &damaged), compare(&damaged, &sound), merge(vec![damaged.clone()])));
        let mut required = damaged.clone();
        required.require(&[Requirement { workload: None, value: 2.0 }]);
        assert_finite(&required.requirements);
        assert_finite(&history(&[("a".into(), damaged), ("b".into(), sound.clone())], Vec::new()));
        assert_finite(&compare_pairs(sound, again, pair_terms()));
    }
}
