//! Profiled trials: where they run, that they change no figure, and which function they name.

use super::simulated::{Queue, simulate};
use super::{budgeted, config, file_server};
use crate::analysis::profile::{Compared, Sides};
use crate::analysis::{Criteria, Report, analyse};
use crate::experiment::strategy::{LimitSearch, Profiled, Sampled, Strategy as _, Sweep};
use crate::record::*;
use crate::{Find, ScheduledTrial};
use rand::RngExt as _;
use rand_chacha::ChaCha8Rng;
use rand_distr::Poisson;

/// Twenty functions share a queue's usual time, and whatever it lacks of 1,000 a second goes to `planted`.
pub(super) fn capture(queue: Queue, scheduled: &ScheduledTrial, random: &mut ChaCha8Rng) -> Option<Capture> {
    let (mode, mut stacks) = (scheduled.profile.as_ref()?.mode, Stacks::default());
    let planted = 50.0 + (1e6 / queue.capacity - 1_000.0).max(0.0);
    let times = (1..20).map(|number| (format!("usual_{number}"), 50.0)).chain([("planted".into(), planted)]);
    for (name, us) in times {
        let expected = us * random.random_range(0.85..1.15) * queue.capacity / 1_000.0;
        stacks.add(["main", "serve", "serve", &name], random.sample(Poisson::new(expected).unwrap()) as u64);
    }
    Some(Capture { profiler: Profiler::PySpy, mode, wanted: mode, stacks, threads: 4.0, ..Capture::default() })
}

fn swept(profile: Option<Profiler>, queue: Queue) -> Report {
    let config = config(file_server(), |flags| {
        (flags.rates, flags.repeat, flags.profile) = (Some(vec![100.0, 500.0, 2_000.0, 4_000.0]), Some(1), profile);
    });
    analyse(simulate(&config, &Profiled { inner: Sweep::new(&config), sides: None }, &[queue]).runs.remove(0))
}

pub(crate) fn sample() -> Report {
    swept(Some(Profiler::Auto), Queue::new(1_000.0, 2.0))
}

#[test]
fn a_sweep_is_profiled_at_its_knee_and_its_lightest_load_and_keeps_its_figures() {
    let (plain, profiled) = (swept(None, Queue::new(1_000.0, 2.0)), sample());
    assert_eq!((&plain.series, plain.profiles.len()), (&profiled.series, 0));
    let places: Vec<_> = profiled.profiles.iter().map(|profile| (profile.value.0, profile.mode)).collect();
    assert_eq!(places, [(2_000.0, ProfileMode::Cpu), (100.0, ProfileMode::Cpu)]);
    assert_eq!((profiled.units.reserved - plain.units.reserved, profiled.units.used - plain.units.used), (15.0, 15.0));
    let functions = &profiled.profiles[0].functions;
    let total = |name: &str| functions.iter().find(|function| function.name == name).unwrap().total_us_per_op.round();
    let own: f64 = functions.iter().map(|function| function.self_us_per_op).sum();
    assert_eq!((own.round(), total("main"), total("serve")), (1_000.0, 1_000.0, 1_000.0));
}

#[test]
fn a_server_that_waits_is_profiled_by_the_wall_clock() {
    let report = swept(Some(Profiler::Auto), Queue { uses_cpu: false, ..Queue::new(1_000.0, 2.0) });
    let profile = &report.profiles[0];
    assert_eq!((profile.mode, (profile.us_per_op.unwrap() / 100.0).round()), (ProfileMode::Wall, 40.0));
}

#[test]
fn a_search_is_profiled_at_its_upper_end_within_what_it_booked() {
    let config =
        config(file_server(), |flags| (flags.find, flags.profile) = (Some(Find::default()), Some(Profiler::Auto)));
    let strategy = Profiled { inner: LimitSearch::LIMIT_ALONE, sides: None };
    assert_eq!(strategy.ahead(&[Run { config: config.clone(), ..Run::default() }]).scheduled_seconds, 135.0);
    let report = analyse(simulate(&config, &strategy, &[Queue::new(1_000.0, 2.0)]).runs.remove(0));
    let (bracket, loads) = (report.series[0].bracket, Vec::from_iter(report.profiles.iter().map(|of| of.value.0)));
    assert_eq!(loads, [bracket.upper.unwrap().0, (bracket.lower.unwrap().0 / 4.0).round()]);
}

pub(crate) fn compared(seed: u64, candidate: f64) -> Compared {
    let config = Config { seed, ..budgeted(60, Pairing::Slices, |flags| flags.profile = Some(Profiler::Auto)) };
    let criteria = Criteria::default();
    let sides = Sides { criteria, choose: |_, _| Some([0, 1]) };
    let queues = [1_000.0, candidate].map(|capacity| Queue::unsteady(capacity, 0.005));
    sides.compare(&mut simulate(&config, &Profiled { inner: Sampled { criteria }, sides: Some(sides) }, &queues).runs)
}

#[test]
fn a_planted_tenth_is_named_and_nothing_else_is() {
    let named = |compared: &Compared| compared.sentence().contains("grew from");
    let is_right = |seed: &u64| {
        let compared = compared(*seed, 1_000.0 / 1.1);
        let (first, all) = (&compared.changes[0], compared.profiles[0].us_per_op.unwrap());
        first.name == "planted" && named(&compared) && (0.07..0.13).contains(&(first.growth() / all))
    };
    assert!((0..100).filter(is_right).count() >= 90);
    assert!((0..100).filter(|&seed| named(&compared(seed, 1_000.0))).count() <= 2);
}
