//! Shards of a run whose whole is known.

use super::merge;
use crate::analysis::tests::assert_says;
use crate::analysis::tests::synthetic::*;
use crate::analysis::{Report, WarningKind, analyse};
use crate::record::*;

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
