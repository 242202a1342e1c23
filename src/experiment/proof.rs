//! Whether an experiment that ran to its end has shown anything.

use crate::record::{Run, Stage};
use crate::{Error, Result};

/// Refuses to call a run complete when it has measured nothing, or a check that it was asked for could not be made.
pub(super) fn require_proof(runs: &[Run]) -> Result<()> {
    let has_no_load = runs.iter().all(|run| run.trials.is_empty());
    if !(has_no_load && runs.iter().any(|run| run.preflight.is_some() || run.counts.is_some())) {
        require_a_success(runs)?;
    }
    let mut checks = runs.iter().flat_map(|run| &run.crash_checks);
    if let Some((workload, why)) = checks.find_map(|check| Some((&check.workload, check.failure.as_ref()?))) {
        return Err(Error::Failed(format!("the crash check of `{workload}` proved nothing: {why}")));
    }
    // A server that the load has broken fails its point anyway, and that is a result.
    let healthy =
        runs.iter().flat_map(|run| &run.trials).filter(|trial| trial.counts.errors == 0 && trial.counts.ambiguous == 0);
    let unverified =
        healthy.filter_map(|trial| trial.checks.failure.as_ref()).find(|failure| failure.stage == Stage::Verify);
    unverified.map_or(Ok(()), |failure| Err(Error::Failed(format!("correctness is unproven: {}", failure.message))))
}

fn require_a_success(runs: &[Run]) -> Result<()> {
    let trials = || runs.iter().flat_map(|run| &run.trials);
    let has_a_success = trials().any(|trial| trial.counts.succeeded_total > 0);
    if has_a_success && trials().any(|trial| trial.counts.samples > 0) {
        return Ok(());
    }
    let what = if has_a_success { "no operation ran in any window" } else { "no operation succeeded in the whole run" };
    let failure = trials().find_map(|trial| Some(trial.checks.failure.as_ref()?.message.clone()));
    let error = trials().flat_map(|trial| &trial.counts.error_causes).next();
    let why =
        failure.or(error.map(|error| format!("`{}` failed with {}: {}", error.operation, error.cause, error.example)));
    Err(Error::Failed(format!("{what}: {}", why.unwrap_or("none was due; run longer or at a higher rate".into()))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Trial;
    use crate::record::{TrialChecks, TrialCounts};

    #[test]
    fn successes_in_the_warmup_alone_are_no_measurement() {
        let failure = Some(crate::record::TrialFailure { stage: Stage::Load, message: "exit status 9".into() });
        let died = Trial {
            counts: TrialCounts { succeeded_total: 50, ambiguous: 1, ..TrialCounts::default() },
            checks: TrialChecks { failure, ..TrialChecks::default() },
            ..Trial::default()
        };
        let proof = |trials| require_proof(&[Run { trials, ..Run::default() }]).map_err(|error| error.to_string());
        assert_eq!(proof(vec![died.clone()]), Err("no operation ran in any window: exit status 9".into()));
        assert_eq!(
            proof(vec![died.clone(), Trial { counts: TrialCounts { samples: 1, ..died.counts }, ..died }]),
            Ok(())
        );
    }
}
