//! What `ab` and `bisect` share: how two builds are measured against each other.

pub mod commits;
mod config;

use crate::analysis::Criteria;
use crate::experiment::{Experiment, Variant};
use crate::plan::duration::Length;
use crate::plan::values::{self, Percent, one_of};
use crate::report::view::{Note, names};
use crate::report::{Metric, Pairing};
use crate::{Error, Result, humanize};
pub use config::PairTerms;
use std::time::Duration;

pub const QUICK: (&str, &str) = ("quick", "Four levels and 2 s windows");
pub const LEVELS: (&str, &str) = ("levels", "Compare at these numbers of clients [default: near saturation]");
pub const DURATION: (&str, &str) = ("duration", "Each short trial's measured window [default: chosen by Kneepoint]");
pub const WARMUP: (&str, &str) =
    ("warmup", "Unmeasured load before the window, or `auto` [default: chosen by Kneepoint]");

#[derive(clap::Args)]
#[command(next_help_heading = "The comparison")]
pub struct Judging {
    /// The only figure that decides, beside the counted calls [default: throughput, p99, CPU, memory and its growth all do]
    #[arg(long, value_parser = one_of::<Metric>(&Metric::NAMES))]
    metric: Option<Metric>,
    /// The smallest change that counts in throughput, in p99 at a fixed rate, or in --metric; no other figure counts from less [default: 5%, and 30% for that p99]
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, allow_hyphen_values = true)]
    min_change: Option<Percent>,
    /// How the two servers of a pair share the time [default: slices]
    #[arg(long, value_parser = one_of::<Pairing>(&["trials", "slices", "together"]))]
    pairing: Option<Pairing>,
    /// Measure until there is a verdict or this time is spent, builds and profiles aside [default: 2m; without --base-ref, more if the other flags need it]
    #[arg(long, value_name = "TIME", value_parser = values::length, allow_hyphen_values = true)]
    budget: Option<Length>,
}

impl Judging {
    pub fn criteria(&self) -> Criteria {
        Criteria { metric: self.metric, min_change: self.min_change.map(|share| share.0) }
    }

    /// `budget` applies if none was given.
    pub fn terms(&self, budget: Option<Duration>, comparisons: u32) -> PairTerms {
        PairTerms { pairing: self.pairing, budget: self.budget.map(|given| given.0).or(budget), comparisons }
    }
}

/// A metric that no trial would have should not take a whole run to show.
pub fn check_metric(metric: Option<Metric>, variant: &Variant) -> Result<()> {
    let (resolved, Some(metric)) = (&variant.trials.resolved, metric.filter(|metric| metric.is_of_streams())) else {
        return Ok(());
    };
    let mut calls = resolved.config.operations.keys().flat_map(|name| &resolved.target.operations[name].calls);
    if calls.any(|call| call.stream.is_declared || call.protocol.is_always_http2) {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "--metric: no operation's reply is a stream, so none has a {}; choose another",
        metric.name()
    )))
}

/// Whether there are calls to count. A server that already runs cannot be given a relay.
pub fn has_services(variant: &Variant) -> bool {
    let target = &variant.trials.resolved.target;
    !target.services().is_empty() && target.main().is_spawned()
}

/// For a dry run. The first and the last variant are called by `labels`.
pub fn terms_in_words(experiment: &Experiment, labels: [&str; 2]) -> Vec<Note> {
    let (variants, config) = (&experiment.variants, experiment.config());
    let terms = config.sampling().unwrap_or_default();
    let length = |is_chosen: bool, ms: f64| {
        if is_chosen { "chosen from a few trials of the base".into() } else { humanize::length(ms / 1e3) }
    };
    let load = if terms.picks_load {
        let most = names::values(&config.parameter, &config.values[config.values.len() - 1..]);
        let how = if terms.drops_think_time { ", without the plan's think time" } else { "" };
        format!("near saturation, and at most {most}{how}")
    } else {
        names::values(&config.parameter, &config.values)
    };
    let because = config.why_in_turn.as_ref().map(|why| format!(", because {why}")).unwrap_or_default();
    let mut notes =
        vec![Note::plain(labels[0], &variants[0].name), Note::plain(labels[1], &variants[variants.len() - 1].name)];
    if has_services(&variants[0]) {
        let services =
            humanize::list(variants[0].trials.resolved.target.services().iter().map(|service| &service.name));
        let operations = humanize::list(config.operations.keys());
        let counting =
            format!("the calls of {operations} to {services} are counted on both sides, which may decide in seconds");
        notes.push(Note::plain("First", counting));
    }
    for accepted in &config.acceptances {
        notes.push(Note::plain("Accepted", format!("{} in {}", names::spaced(accepted.kind), accepted.operation)));
    }
    notes.extend([
        Note::plain("Workloads", humanize::list(config.workloads.keys())),
        Note::plain("Load", load),
        Note::plain("Warm-up", length(terms.picks_warmup, config.warmup_ms)),
        Note::plain("Window", length(terms.picks_window, config.duration_ms)),
        Note::plain("Long lives", format!("a window of {} at a steady rate", length(false, terms.long_window_ms))),
        Note::plain("Pairing", names::serialised(config.pairing) + &because),
    ]);
    notes
}
