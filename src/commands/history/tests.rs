//! The levels of a history, on runs whose true level is known.

use super::answer::{History, KIND, Trend, TrendRun};
use super::shifts::find_levels;
use crate::analysis::stats::interval::random_for;
use crate::analysis::tests::assert_says;
use crate::analysis::{Bracket, Capacity, Header, KneeStatus};
use crate::record::{Config, Git, Level, Status};
use rand_distr::{Distribution as _, StandardNormal};

/// Twelve daily runs, of which the sixth was interrupted and the last three are slower.
pub(crate) fn sample() -> History {
    let run = |day: u32| {
        let knee = if day > 9 { 400.0 } else { 500.0 };
        TrendRun {
            file: format!("run-{day}.json"),
            started_at: format!("2026-01-{day:02}T09:00:00Z"),
            git: Some(Git {
                commit: format!("{:x}", u64::from(day).wrapping_mul(0x9e37_79b9_7f4a_7c15)),
                branch: Some("main".into()),
                dirty: day == 3,
            }),
            status: if day == 6 { Status::Interrupted } else { Status::Complete },
            gates_passed: true,
            knee_status: KneeStatus::Found,
            knee: Some(Level(knee)),
            capacity: Some(Capacity { value: Some(Level(knee - 100.0)), ceiling_not_reached: false }),
            bracket: Bracket { lower: Some(Level(knee - 100.0)), upper: Some(Level(knee)), limited_by: None },
            died: false,
            throughput: Some(knee - 80.0 + f64::from(day % 4) * 5.0),
        }
    };
    let mut trend = Trend {
        target: "store".into(),
        vars: [("pool".to_owned(), "4".to_owned())].into(),
        workload: "head".into(),
        parameter: "rate".into(),
        values: [100.0, 200.0, 300.0, 400.0, 500.0].map(Level).into(),
        searched: None,
        runs: (1..=12).map(run).collect(),
        knee_range: Some([400.0, 500.0]),
        capacity_range: Some([300.0, 400.0]),
        throughput_range: Some([320.0, 435.0]),
        ..Trend::default()
    };
    let command = ["kneepoint", "run", "plan.toml"].map(String::from).into();
    find_levels(&mut trend, &Config { command, ..Config::default() });
    History { header: Header::new(KIND), trends: vec![trend] }
}

/// Each run is of a commit that is its position ten times over.
fn trend(throughputs: impl IntoIterator<Item = f64>, command: &str) -> Trend {
    let run = |(at, throughput): (usize, f64)| TrendRun {
        git: Some(Git { commit: at.to_string().repeat(10), ..Git::default() }),
        throughput: Some(throughput),
        ..TrendRun::default()
    };
    let mut trend = Trend { runs: throughputs.into_iter().enumerate().map(run).collect(), ..Trend::default() };
    find_levels(&mut trend, &Config { command: command.split(' ').map(String::from).collect(), ..Config::default() });
    trend
}

#[test]
fn a_fall_of_a_third_is_a_change_of_level_with_its_commits_and_no_spread() {
    let command = "kneepoint run bench/plan.toml --quick --rates 5,9 --var=a=1 --target api --history runs --seed 1";
    let trend = trend([900.0, 920.0, 890.0, 910.0, 600.0, 610.0, 590.0], command);
    let [shift] = &trend.shifts[..] else { panic!("{:?}", trend.shifts) };
    assert_eq!(
        shift.sentence,
        "The throughput fell from 905 to 600 (-33.7%) between commits 3333333333 and 4444444444."
    );
    assert_eq!(
        shift.bisect_command.as_ref().unwrap().join(" "),
        "kneepoint bisect bench/plan.toml --var a=1 --target api --good 3333333333 --bad 4444444444"
    );
    let bands: Vec<_> = trend.levels.iter().map(|level| level.band.map(f64::round)).collect();
    assert_eq!(bands, [[890.0, 920.0], [590.0, 610.0]]);
}

#[test]
fn the_command_keeps_the_server_of_a_url_and_a_gain_has_none() {
    let trend = trend(
        [9.0, 9.0, 9.0, 6.0, 6.0, 6.0, 12.0, 12.0, 12.0],
        "kneepoint find --p99-ms 5 --url u -- ./server --pin 1",
    );
    let commands: Vec<_> =
        trend.shifts.iter().map(|shift| shift.bisect_command.as_ref().map(|words| words.join(" "))).collect();
    assert_eq!(
        commands,
        [Some("kneepoint bisect --url u --good 2222222222 --bad 3333333333 -- ./server --pin 1".into()), None]
    );
}

#[test]
fn one_odd_run_is_no_level_and_is_pointed_out_only_when_it_is_the_newest() {
    let inside = trend([900.0, 910.0, 905.0, 500.0, 895.0, 900.0, 910.0], "kneepoint run");
    assert_eq!((inside.shifts.len(), inside.levels[0].band.map(f64::round), inside.note), (0, [895.0, 910.0], None));
    let newest = trend([900.0, 910.0, 895.0, 900.0, 600.0], "kneepoint run");
    assert!(newest.shifts.is_empty() && newest.note.unwrap().contains("by -33.3%"));
}

#[test]
fn noise_is_seldom_a_change_and_a_fifth_is_nearly_always_found_where_it_happened() {
    let shifts = |seed: u64, fall: f64| {
        let mut random = random_for(seed, "", Level(0.0), "");
        let noisy = |at: usize| {
            let luck: f64 = StandardNormal.sample(&mut random);
            f64::exp(0.04 * luck) * if at < 17 { 1_000.0 } else { 1_000.0 * fall }
        };
        trend((0..30).map(noisy), "kneepoint run").shifts.iter().map(|shift| shift.after).collect::<Vec<_>>()
    };
    let alarms = (0..300).filter(|&seed| !shifts(seed, 1.0).is_empty()).count();
    let found = (0..300).filter(|&seed| shifts(seed, 0.8) == [17]).count();
    assert!(alarms <= 9 && found >= 270, "{alarms} {found}");
}

#[test]
fn no_commit_is_blamed_for_changes_that_were_not_committed() {
    let shift = |dirty: &[usize]| {
        let mut runs = trend([900.0, 920.0, 890.0, 600.0, 610.0, 590.0], "").runs;
        for &at in dirty {
            runs[at].git.as_mut().unwrap().dirty = true;
        }
        let mut trend = Trend { runs, ..Trend::default() };
        find_levels(&mut trend, &Config { command: vec!["kneepoint".into(), "run".into()], ..Config::default() });
        trend.shifts.remove(0)
    };
    for unproven in [shift(&[3, 4, 5]), shift(&[0, 1, 2])] {
        assert_says(&unproven.sentence, "Changes that were not committed took part, so no commit can be named.");
        assert_eq!((unproven.bisect_command, unproven.to_commit), (None, None));
    }
    assert_eq!(shift(&[2, 3]).bisect_command.unwrap().join(" "), "kneepoint bisect --good 1111111111 --bad 4444444444");
}
