//! The requests, declared as their command lines. Each becomes an experiment with a conclusion.

use super::ab::AbRequest;
use super::accepted::Accepted;
use super::bisect::BisectRequest;
use super::capacity::{FindRequest, RunRequest};
use super::check::CheckRequest;
use super::course::{SoakRequest, SpikeRequest};
use super::options::Caller;
use super::tune::TuneRequest;
use crate::{Error, Result, Runner};

/// A question that takes a measurement to answer.
#[derive(Debug, clap::Parser)]
pub(crate) enum Request {
    Find(FindRequest),
    Run(RunRequest),
    Ab(AbRequest),
    Bisect(BisectRequest),
    Spike(SpikeRequest),
    Soak(SoakRequest),
    Tune(TuneRequest),
    Check(CheckRequest),
}

impl Request {
    /// The request that a command line makes.
    pub(super) fn of_command(words: &[String]) -> Result<Self> {
        clap::Parser::try_parse_from(words).map_err(|error: clap::Error| {
            Error::Refused(error.to_string().trim_start_matches("error: ").split("\n\n").take(1).collect())
        })
    }

    pub(super) fn accept(self, runner: &Runner, caller: &Caller<'_>) -> Result<Accepted> {
        let accepted = match self {
            Self::Run(request) => request.accept(runner, caller),
            Self::Find(request) => request.accept(runner, caller),
            Self::Ab(request) => request.accept(runner, caller),
            Self::Bisect(request) => request.accept(runner, caller),
            Self::Spike(request) => request.accept(runner, caller),
            Self::Soak(request) => request.accept(runner, caller),
            Self::Tune(request) => request.accept(runner, caller),
            Self::Check(request) => request.accept(runner, caller),
        }?;
        if accepted.config().profile.is_none() {
            accepted.saving.refuse_stacks()?;
        }
        let last = accepted.experiment.variants.last();
        last.iter().flat_map(|variant| variant.trials.profile_advice()).for_each(|advice| (caller.note)(&advice));
        Ok(accepted)
    }
}
