//! The requests that ask whether a server holds: through a burst, and over time.

use super::accepted::{Accepted, Conclusion, Work};
use super::options::{Caller, Subject, Trials};
use super::saving::{Reports, Saving};
use super::values;
use crate::analysis::{soak, spike};
use crate::experiment::strategy::LongTrial;
use crate::plan::duration::Length;
use crate::record::Course;
use crate::report::{Document, Parameter};
use crate::{Find, Result, Runner};
use std::sync::Arc;
use std::time::Duration;

const BURST: Duration = Duration::from_secs(5);
const AROUND_A_BURST: Duration = Duration::from_secs(30);
const SOAK: Duration = Duration::from_secs(600);
/// The search only has to be roughly right.
const SEARCH: (Duration, f64) = (Duration::from_secs(60), 0.1);

#[derive(Debug, clap::Args)]
#[command(mut_arg("duration", |length| length.help("The length of the steady load before the burst, and again after it [default: 30]")))]
#[command(next_help_heading = "The burst")]
pub(crate) struct SpikeRequest {
    /// The burst's operations a second [default: twice the server's limit]
    #[arg(long, value_name = "N", value_parser = values::number, allow_negative_numbers = true)]
    peak: Option<f64>,
    /// The burst's length [default: 5]
    #[arg(long, value_name = "S", value_parser = values::seconds, allow_negative_numbers = true)]
    spike_secs: Option<Length>,
    #[command(flatten)]
    steady: Steady,
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("duration", |length| length.help("The soak's length, up to a day [default: 600]")))]
pub(crate) struct SoakRequest {
    #[command(flatten)]
    steady: Steady,
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("max_in_flight", |most| most.help("The most connections [default: 1024]")))]
#[command(mut_arg("mixes", |one| one.help("The one workload to run [default: the one with the most operations]")))]
#[command(next_help_heading = "The steady load")]
struct Steady {
    /// Operations a second [default: 60% of the server's limit]
    #[arg(long, value_name = "N", value_parser = values::number, allow_negative_numbers = true)]
    rate: Option<f64>,
    /// The p99 latency that every operation must meet [default: the plan's objectives]
    #[arg(long, value_name = "MS", value_parser = values::number, allow_negative_numbers = true)]
    p99_ms: Option<f64>,
    /// The most time to search for the limit, if a rate is not given [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = values::length, allow_hyphen_values = true)]
    budget: Option<Length>,
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    trials: Trials,
    #[command(flatten)]
    reports: Reports,
}

fn ms(length: Duration) -> f64 {
    length.as_secs_f64() * 1e3
}

impl SpikeRequest {
    pub(super) fn accept(self, runner: &Runner, caller: &Caller<'_>) -> Result<Accepted> {
        let burst_ms = Some(ms(self.spike_secs.map_or(BURST, |length| length.0)));
        let usual = Course { steady_ms: ms(AROUND_A_BURST), burst_ms, peak: self.peak, ..Course::default() };
        self.steady.accept(usual, Arc::new(|mut runs| Document::Spike(spike(runs.remove(0)).into())), runner, caller)
    }
}

impl SoakRequest {
    pub(super) fn accept(self, runner: &Runner, caller: &Caller<'_>) -> Result<Accepted> {
        let usual = Course { steady_ms: ms(SOAK), ..Course::default() };
        self.steady.accept(usual, Arc::new(|mut runs| Document::Soak(soak(runs.remove(0)).into())), runner, caller)
    }
}

impl Steady {
    fn accept(self, usual: Course, conclude: Conclusion, runner: &Runner, caller: &Caller<'_>) -> Result<Accepted> {
        let mut plan = self.trials.apply(self.subject.plan(caller)?);
        let (flags, budget) = (&mut plan.overrides, Some(self.budget.map_or(SEARCH.0, |budget| budget.0)));
        flags.course =
            Some(Course { rate: self.rate, steady_ms: flags.duration.take().map_or(usual.steady_ms, ms), ..usual });
        flags.find = Some(Find {
            by: Some(Parameter::Rate),
            p99_ms: self.p99_ms,
            budget,
            precision: Some(SEARCH.1),
            ..Find::default()
        });
        let variant = runner.variant("", &plan)?;
        let course = variant.config().course.unwrap_or(usual);
        let (experiment, saving) =
            (runner.admit(vec![variant], LongTrial(course))?, Saving::check(&self.reports, None)?);
        Ok(Accepted { command: course.command(), experiment, work: Work::Trials(conclude), saving })
    }
}
