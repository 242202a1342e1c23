//! The two builds that are compared.

use super::analysis::{compare_pairs, proven_loss};
use super::strategy::UntilAVerdict;
use crate::analysis::analyse;
use crate::analysis::calls::changes::CallComparison;
use crate::analysis::profile::Sides;
use crate::analysis::regression::CauseSearch;
use crate::commands::shared::builds::commits::{Commits, of_variables};
use crate::commands::shared::builds::{Judging, PairTerms, check_metric, has_services, terms_in_words};
use crate::commands::shared::command::{Measure, Prepared, Requester};
use crate::commands::shared::preview::budgeted;
use crate::experiment::Variant;
use crate::experiment::strategy::{EndsCounted, Profiled, WithCause};
use crate::plan::values;
use crate::{Error, Plan, Result, Runner};
use std::time::Duration;

/// With `--base-ref`.
const DEFAULT_BUDGET: Duration = Duration::from_secs(120);
/// Stands for `--bin-dir` on one side, where the target is the reference server.
const BIN_DIR: &str = "bin_dir";

#[derive(clap::Args)]
#[command(next_help_heading = "The two builds")]
pub struct Options {
    /// The git branch, tag or commit to compare with
    #[arg(long, value_name = "REF")]
    base_ref: Option<String>,
    /// The one that is judged [default: the working tree as it is]
    #[arg(long, value_name = "REF")]
    candidate_ref: Option<String>,
    /// A plan variable that chooses the base, or bin_dir=DIR for the reference server; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::assignment)]
    base: Vec<(String, String)>,
    /// The same for the build that is judged
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::assignment)]
    candidate: Vec<(String, String)>,
    #[command(flatten)]
    judging: Judging,
}

/// What chooses one side.
struct BuildChoice {
    git_ref: Option<String>,
    settings: Vec<(String, String)>,
}

impl Measure for Options {
    fn prepare(self, plan: Plan, requester: &Requester<'_>) -> Result<Prepared> {
        if self.base_ref.is_none()
            && (self.base.is_empty() || self.candidate.is_empty() || self.candidate_ref.is_some())
        {
            let remedy = "give --base-ref REF, or both --base NAME=VALUE and --candidate NAME=VALUE";
            return Err(Error::Refused(format!("ab needs two builds; {remedy}")));
        }
        let (criteria, terms) =
            (self.judging.criteria(), self.judging.terms(self.base_ref.as_ref().map(|_| DEFAULT_BUDGET), 1));
        let base = BuildChoice { git_ref: self.base_ref, settings: self.base };
        let candidate = BuildChoice { git_ref: self.candidate_ref, settings: self.candidate };
        let [base, candidate] = variants(plan, [&base, &candidate], terms, requester.runner)?;
        check_metric(criteria.metric, &base)?;
        let (labels, goal) =
            ([base.name.clone(), candidate.name.clone()], format!("Comparing {} with {}", candidate.name, base.name));
        let sides = Sides { criteria, choose: |_, _| Some([0, 1]) };
        let search = CauseSearch { sides, loss: proven_loss };
        let inner = EndsCounted { inner: UntilAVerdict { criteria }, has_services: has_services(&base) };
        let strategy =
            Profiled { inner: WithCause { inner, search, budget_includes_builds: false }, sides: Some(sides) };
        let mut prepared = Prepared::new(requester.runner.admit(vec![base, candidate], strategy)?, move |mut runs| {
            let explanation = search.explain(&mut runs);
            let calls = CallComparison::between([&runs[0], &runs[1]], &labels[0]);
            let (base, candidate) = (analyse(runs.remove(0)), analyse(runs.remove(0)));
            Ok(compare_pairs(base, candidate, labels.clone(), criteria, calls, explanation))
        });
        prepared.narration.goal = goal;
        prepared.preview = |experiment| {
            let title = format!("Comparison of {}", experiment.config().target);
            budgeted(title, terms_in_words(experiment, ["Base", "Candidate"]), experiment)
        };
        Ok(prepared)
    }
}

fn variants(
    plan: Plan,
    [base, candidate]: [&BuildChoice; 2],
    terms: PairTerms,
    runner: &Runner,
) -> Result<[Variant; 2]> {
    let both = |mut plan: Plan, unnamed: Option<&str>| -> Result<[Variant; 2]> {
        let first = runner.variant(&base.label(None), &base.apply(&plan)?, &|settings| settings.pairs(terms))?;
        plan.overrides.seed = Some(first.config().seed);
        let mut second =
            runner.variant(&candidate.label(unnamed), &candidate.apply(&plan)?, &|settings| settings.pairs(terms))?;
        second.trials.resolved.config.command.clone_from(&first.config().command);
        Ok([first, second])
    };
    let Some(base_ref) = &base.git_ref else {
        let sources = of_variables(&plan, [&base.settings, &candidate.settings]);
        let mut variants = both(plan, None)?;
        for (variant, source) in variants.iter_mut().zip(sources) {
            variant.git = source;
        }
        return Ok(variants);
    };
    let mut commits = Commits::of(&plan, runner)?;
    let old = commits.repository.commit("--base-ref", base_ref)?;
    let new = candidate.git_ref.as_ref().map(|name| commits.repository.commit("--candidate-ref", name)).transpose()?;
    let plan = if let Some(new) = &new { commits.plan_at(plan, new)? } else { plan };
    let [first, second] = both(plan, Some("the working tree"))?;
    let second = match &new {
        Some(new) => commits.at(second, new, candidate.git_ref.as_deref()),
        None => commits.working_tree(second),
    };
    Ok([commits.at(first, &old, Some(base_ref))?, second?])
}

impl BuildChoice {
    fn apply(&self, shared: &Plan) -> Result<Plan> {
        let mut plan = shared.clone();
        for (name, value) in &self.settings {
            if name == BIN_DIR && shared.is_of_reference_server()? {
                plan.overrides.bin_dir = Some(value.into());
            } else {
                plan.overrides.vars.push((name.clone(), value.clone()));
            }
        }
        Ok(plan)
    }

    fn label(&self, unnamed: Option<&str>) -> String {
        let tree = self.git_ref.as_deref().or(unnamed).map(str::to_owned);
        let settings = self.settings.iter().map(|(name, value)| format!("{name}={value}"));
        tree.into_iter().chain(settings).collect::<Vec<_>>().join(" ")
    }
}
