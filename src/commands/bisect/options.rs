//! The line of commits to search.

use super::analysis::bisection;
use super::narrowing::{around_the_loss, loss_of_the_culprit};
use super::strategy::Bisect;
use crate::analysis::profile::Sides;
use crate::analysis::regression::CauseSearch;
use crate::commands::shared::builds::commits::Commits;
use crate::commands::shared::builds::{Judging, check_metric, has_services, terms_in_words};
use crate::commands::shared::command::{Measure, Prepared, Requester};
use crate::commands::shared::preview::budgeted;
use crate::experiment::strategy::{EndsCounted, Profiled, WithCause};
use crate::record::Commit;
use crate::{Plan, Result, humanize};
use std::time::Duration;

const DEFAULT_BUDGET: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[command(mut_arg("budget", |budget| budget.help("The most time for the whole, builds included [default: 10m]")))]
#[command(mut_arg("min_change", |least| least.help("The smallest loss between the ends that counts [default: 5%]")))]
#[command(next_help_heading = "The commits")]
pub struct Options {
    /// A git branch, tag or commit from before the regression
    #[arg(long, value_name = "REF")]
    good: String,
    /// A later one that has it [default: HEAD]
    #[arg(long, value_name = "REF")]
    bad: Option<String>,
    #[command(flatten)]
    judging: Judging,
}

impl Measure for Options {
    fn prepare(self, plan: Plan, requester: &Requester<'_>) -> Result<Prepared> {
        let (commits, criteria) = (Commits::of(&plan, requester.runner)?, self.judging.criteria());
        let (good, bad) = (commits.repository.commit("--good", &self.good)?, self.bad.as_deref().unwrap_or("HEAD"));
        let line = commits.repository.line(good, &commits.repository.commit("--bad", bad)?)?;
        // The halvings, the two ends, and the commit against its parent.
        let terms = self.judging.terms(Some(DEFAULT_BUDGET), (line.len() - 1).next_power_of_two().ilog2() + 2);
        let shared = requester.runner.variant("", &plan, &|settings| settings.pairs(terms))?;
        check_metric(criteria.metric, &shared)?;
        let variant = |commit: &Commit| {
            let mut own = shared.clone();
            own.name = format!("{} ({})", commit.short(), humanize::cut(&commit.subject, 60));
            commits.at(own, commit, None)
        };
        let sides = Sides { criteria, choose: around_the_loss };
        let search = CauseSearch { sides, loss: loss_of_the_culprit };
        let inner =
            EndsCounted { inner: Bisect { criteria, commits: line.len() }, has_services: has_services(&shared) };
        let strategy =
            Profiled { inner: WithCause { inner, search, budget_includes_builds: true }, sides: Some(sides) };
        let experiment = requester.runner.admit(line.iter().map(variant).collect::<Result<_>>()?, strategy)?;
        let goal = format!("Bisecting {}", humanize::counted(line.len() as u64 - 1, "commit"));
        let short_names = line.iter().map(Commit::short).collect();
        let mut prepared = Prepared::new(experiment, move |mut runs| {
            let explanation = search.explain(&mut runs);
            Ok(bisection(&runs, &line, criteria, explanation))
        });
        (prepared.narration.goal, prepared.narration.sides) = (goal, short_names);
        prepared.preview = |experiment| {
            let title = format!("Bisection of {}", humanize::counted(experiment.variants.len() as u64 - 1, "commit"));
            budgeted(title, terms_in_words(experiment, ["Good", "Bad"]), experiment)
        };
        Ok(prepared)
    }
}
