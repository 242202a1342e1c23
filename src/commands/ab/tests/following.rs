//! Where the pairs go among several points, and the trials that follow a regression.

use crate::analysis::profile::Sides;
use crate::analysis::regression::CauseSearch;
use crate::analysis::{CauseKind, Criteria, Metric};
use crate::commands::ab::analysis::proven_loss;
use crate::experiment::strategy::{Sampled, WithCause};
use crate::experiment::tests::budgeted;
use crate::experiment::tests::simulated::{Queue, Simulated, simulate};
use crate::record::{Config, Pairing, Purpose};

const CRITERIA: Criteria = Criteria { metric: Some(Metric::Throughput), min_change: None };
const SEARCH: CauseSearch =
    CauseSearch { sides: Sides { criteria: CRITERIA, choose: |_, _| Some([0, 1]) }, loss: proven_loss };

fn compared(config: &Config, queues: [Queue; 2]) -> Simulated {
    let strategy = WithCause { inner: Sampled { criteria: CRITERIA }, search: SEARCH, budget_includes_builds: false };
    simulate(config, &strategy, &queues)
}

#[test]
fn the_point_that_looks_worse_gets_the_pairs_and_its_regression_ends_them() {
    // Only 64 clients fill the stage.
    let config = budgeted(120, Pairing::Slices, |flags| flags.levels = Some(vec![1, 2, 4, 64]));
    let queue = |capacity| Queue { noise: 0.02, counts_only: true, ..Queue::new(capacity, 2.0) };
    let queues = [1e4, 5e3].map(|capacity| Queue { uses_cpu: false, ..queue(capacity) });
    let runs = compared(&config, queues).runs;
    let pairs = |clients: f64| {
        runs[1].trials.iter().filter(|trial| trial.value.0 == clients && trial.purpose == Purpose::Measure).count()
    };
    assert_eq!([1.0, 2.0, 4.0, 64.0].map(pairs), [1, 1, 1, 6]);
    assert!(proven_loss(&runs, CRITERIA).is_some());
}

#[test]
fn the_function_that_grew_is_named_with_no_flag_if_the_budget_has_room() {
    let queues = [1_000.0, 700.0].map(|capacity| Queue::unsteady(capacity, 0.005));
    for (budget, ending) in [(60, "planted grew from"), (15, "With --profile")] {
        let mut simulated = compared(&budgeted(budget, Pairing::Slices, |_| ()), queues);
        assert!(simulated.seconds <= budget as f64, "{}", simulated.seconds);
        let explanation = SEARCH.explain(&mut simulated.runs);
        assert!(explanation.sentence.contains(ending), "{}", explanation.sentence);
        assert_eq!(explanation.causes[0].kind, CauseKind::Cpu);
    }
}

#[test]
fn equal_sides_get_no_further_trial() {
    let mut runs = compared(&budgeted(60, Pairing::Slices, |_| ()), [Queue::unsteady(1_000.0, 0.005); 2]).runs;
    assert!(runs.iter().all(|run| run.profiled.is_empty()));
    assert_eq!(SEARCH.explain(&mut runs).sentence, "");
}
