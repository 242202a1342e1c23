//! Which function is named for a slowdown whose parts are known.

use super::*;
use crate::analysis::profile::{Compared, Sides};

/// One build: the microseconds of an operation in each call stack, in the database, and asleep.
struct Costs<'a> {
    stacks: &'a [(&'a str, f64)],
    database_us: f64,
    asleep_us: f64,
}

const USUAL: [(&str, f64); 4] = [
    ("serve;app.view", 300.0),
    ("serve;app.view;app.render", 300.0),
    ("serve;app.view;app.render;deepcopy", 100.0),
    ("serve;parse", 300.0),
];
const BASE: Costs<'static> = Costs { stacks: &USUAL, database_us: 500.0, asleep_us: 0.0 };

/// One client, so that an operation's latency is the sum of its parts.
fn run_of(costs: &Costs<'_>, partner: usize) -> Run {
    let cpu_us: f64 = costs.stacks.iter().map(|(_, us)| us).sum();
    let all_us = cpu_us + costs.database_us + costs.asleep_us;
    let mut run = scheduled(Config { repeat: 4, ..ladder(&["head"], &[1.0]) }, |slot| {
        let mut trial = slot.shaped(1e6 / all_us, |_, _| all_us / 1e3);
        let seconds = |us: f64| Some(us * trial.counts.completed as f64 / 1e6);
        let database = ServerUsage { cpu_seconds: seconds(costs.database_us), ..ServerUsage::default() };
        trial.resources.server.cpu_seconds = seconds(cpu_us);
        trial.resources.services.insert("db".into(), database);
        trial.pair.partner = Some(partner);
        trial
    });
    let mut stacks = Stacks::default();
    for (stack, us) in costs.stacks {
        stacks.add(stack.split(';'), (us * 100.0) as u64);
    }
    stacks.application = stacks.names.iter().filter(|name| name.starts_with("app.")).cloned().collect();
    let captures = vec![Capture { stacks, ..Capture::default() }];
    run.profiled = run.trials.iter().map(|trial| Trial { captures: captures.clone(), ..trial.clone() }).collect();
    run
}

fn compared(added: &[(&str, f64)], database_us: f64, asleep_us: f64) -> Compared {
    let candidate = Costs { stacks: &[&USUAL[..], added].concat(), database_us, asleep_us };
    Sides { criteria: Criteria::default(), choose: |_, _| Some([0, 1]) }
        .compare(&mut [run_of(&BASE, 1), run_of(&candidate, 0)])
}

#[test]
fn a_function_that_explains_a_fiftieth_of_the_slowdown_is_not_blamed() {
    let copying = [("serve;app.view;app.render;deepcopy", 100.0)];
    let in_database = compared(&copying, 5_400.0, 0.0);
    assert_eq!(
        in_database.sentence(),
        " The CPU time of db grew from 500 µs to 5.40 ms for each operation, which explains 98% of the slowdown. In \
         the profiles, no function that clearly grew explains more than 2.0% of the slowdown."
    );
    let asleep = compared(&copying, 500.0, 4_900.0);
    assert_says(&asleep.sentence(), " In the profiles, no function that clearly grew explains more than 2.0%");
    assert_eq!((&*asleep.changes[0].name, asleep.changes[0].grew), ("deepcopy", true));
}

#[test]
fn the_applications_function_that_holds_the_growth_is_named_with_its_share() {
    let in_own_code = [("serve;app.view;app.render", 500.0)];
    let in_a_library =
        [("serve;app.view;app.render;deepcopy", 300.0), ("serve;app.view;app.render;deepcopy;id", 200.0)];
    let in_two_calls = [("serve;app.view;app.render;app.price", 250.0), ("serve;app.view;app.render;app.tax", 250.0)];
    let outside = [("serve;parse", 500.0)];
    for (added, words) in [
        (&in_own_code[..], "app.render grew from 300 µs to 800 µs"),
        (&in_a_library, "app.render with the libraries that it calls grew from 400 µs to 900 µs"),
        (&in_two_calls, "app.render with all that it calls grew from 400 µs to 900 µs"),
        (&outside, "parse grew from 300 µs to 800 µs"),
    ] {
        let expected = format!(" In the profiles, {words} of CPU time for each operation, which explains 100% of the");
        assert_says(&compared(added, 500.0, 0.0).sentence(), &expected);
    }
    assert_says(&compared(&in_own_code, 500.0, 500.0).sentence(), "which explains 50% of the slowdown.");
}

#[test]
fn a_server_that_waits_for_a_core_is_profiled_by_its_cpu_time_and_one_that_sleeps_by_the_clock() {
    let mode = |queued_seconds: f64| {
        let run = scheduled(Config { repeat: 1, ..short_ladder(&[1.0]) }, |slot| {
            let mut trial = slot.steady(200.0, 5.0).using(0.2, 0.2, 0.05);
            (trial.resources.server.run_queue_seconds, trial.times.warmup_ms) = (Some(queued_seconds), Some(0.0));
            trial
        });
        profile::Focus::of_run(&run)[0].request.mode
    };
    assert_eq!(
        [0.0, 0.04, 0.06, 0.6].map(mode),
        [ProfileMode::Wall, ProfileMode::Wall, ProfileMode::Cpu, ProfileMode::Cpu]
    );
}

#[test]
fn time_that_the_profiler_was_blind_to_is_not_shared_out_among_the_functions() {
    let mut run =
        scheduled(Config { repeat: 1, ..short_ladder(&[1.0]) }, |slot| slot.steady(1_000.0, 1.0).using(1.0, 1.0, 0.05));
    let mut stacks = Stacks::default();
    stacks.add(["serve", "parse"], 300);
    stacks.add(["serve", "render"], 200);
    stacks.add([Stacks::WITHOUT_GIL], 500);
    run.profiled = vec![Trial { captures: vec![Capture { stacks, ..Capture::default() }], ..run.trials[0].clone() }];
    let profile = analyse(run).profiles.remove(0);
    let times: Vec<_> = profile.functions.iter().map(|function| (&*function.name, function.self_us_per_op)).collect();
    assert_eq!(times, [(Stacks::WITHOUT_GIL, 500.0), ("parse", 300.0), ("render", 200.0), ("serve", 0.0)]);
    assert_says(&profile.notes[0], "50% of the time is in code that runs without Python's interpreter lock");
}
