//! The next command that a report offers, from lines as people type them.

use crate::analysis::analyse;
use crate::analysis::tests::{single_sweep, synthetic::scheduled};
use crate::commands::named;
use crate::commands::shared::capacity::offer_a_search;
use crate::commands::shared::retyped::{same_subject, with_profile};
use crate::record::Config;
use crate::secrets::Literals;

/// As a report keeps it.
fn typed(line: &str) -> Config {
    let words: Vec<String> = ["kneepoint"].into_iter().chain(line.split(' ')).map(String::from).collect();
    Config { command: Literals::default().command(&words), fresh_server: true, ..Config::default() }
}

/// Also proves that the command takes the line.
#[track_caller]
fn line(words: Option<Vec<String>>) -> String {
    let words = words.unwrap();
    named(&words[1])
        .unwrap()
        .grammar()
        .try_get_matches_from(&words[1..])
        .unwrap_or_else(|why| panic!("{words:?}: {why}"));
    words[1..].join(" ")
}

#[test]
fn another_question_keeps_only_what_names_the_server() {
    for (asked, expected) in [
        ("run", "find"),
        ("run --quick --pin plan.toml --rates 5,9 --seed 1", "find plan.toml"),
        ("run --profile plan.toml --profile=perf", "find plan.toml"),
        ("run --var=a=1 --levels=2 --var b=x=y,z --target=api", "find --var a=1 --var b=x=y,z --target api"),
        ("run --workloads a,b --write-p95-ms 5 --policy p.toml", "find --mixes a,b --policy p.toml"),
        ("run --target old --target new", "find --target new"),
        ("run --target=-odd", "find --target=-odd"),
        ("ab plan.toml --base a=1 --candidate a=2 --var b=3", "find plan.toml --var b=3"),
        (
            "run --url=http://h/?a=1 --json -- ./s --seed 1 -- --var x",
            "find --url http://h/?a=1 -- ./s --seed 1 -- --var x",
        ),
    ] {
        assert_eq!(line(same_subject(&typed(asked), "find", &[])), expected);
    }
}

#[test]
fn a_profile_is_added_before_the_servers_words_and_all_else_stays_but_the_seed() {
    for (asked, expected) in [
        ("run --quick plan.toml --seed=4 --levels 1,2", "run --quick plan.toml --levels 1,2 --profile"),
        (
            "find --write-p95-ms=5 --require 1 --require a=2",
            "find --submit-p95-ms 5 --require 1 --require a=2 --profile",
        ),
        ("ab --base-ref main --min-change 10%", "ab --base-ref main --min-change 10% --profile"),
        ("find --url u --seed 4 -- ./s --seed 5", "find --url u --profile -- ./s --seed 5"),
    ] {
        assert_eq!(line(with_profile(&typed(asked))), expected);
    }
}

#[test]
fn a_hidden_secret_stays_hidden_and_loses_no_command() {
    let config =
        typed("run --var=password=hunter2secret --url http://h/?token=hunter2secret -- ./s --password hunter2secret");
    for offered in [line(same_subject(&config, "spike", &[])), line(with_profile(&config))] {
        assert_eq!((offered.matches("(hidden").count(), offered.contains("hunter2")), (3, false), "{offered}");
    }
}

#[test]
fn nothing_is_offered_that_could_not_be_run() {
    for config in [Config::default(), typed("retired plan.toml"), typed("run --retired")] {
        assert_eq!((same_subject(&config, "find", &[]), with_profile(&config)), (None, None));
    }
    assert_eq!(with_profile(&Config { fresh_server: false, ..typed("find --url u") }), None);
}

#[test]
fn a_sweep_that_missed_the_knee_offers_a_search_without_the_sweeps_terms() {
    let offered = |means: [f64; 3]| {
        let asked = typed("run --rates=100,200,300 --quick --repeat 1 --pin --url U -- server --quick --rates 1");
        let config = Config { command: asked.command, ..single_sweep(&[100.0, 200.0, 300.0]) };
        let mut report =
            analyse(scheduled(config, |slot| slot.steady(slot.value, means[slot.value as usize / 100 - 1])));
        offer_a_search(&mut report);
        report.series.remove(0).next_command
    };
    assert_eq!(line(offered([2.0, 2.5, 3.0])), "find --pin --url U --p99-ms 50 -- server --quick --rates 1");
    assert_eq!(offered([2.0, 2.0, 9.0]), None);
}
