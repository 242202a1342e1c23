//! The machine owner's ceilings. What exceeds one is refused before anything starts, and never cut to fit.

mod booking;
mod ledger;
#[cfg(test)]
mod tests;

pub(crate) use booking::Booking;

use crate::error::Context;
use crate::plan::Ceilings;
use crate::plan::duration::Length;
use crate::plan::source::{At, Mistake, Source};
use crate::record::Config;
use crate::record::Mode;
use crate::{Error, Result, humanize};
use ledger::{Allowance, rounded};
use schemars::JsonSchema;
use serde::Deserialize;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The newest policy format that this build reads.
const SCHEMA: u32 = 1;

/// Limits on what any plan may ask of a machine.
///
/// The default has no ceilings and no ledger, and allows no host but loopback.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Policy {
    path: Option<PathBuf>,
    rules: Rules,
    allowance: Option<Allowance>,
}

/// A machine owner's ceilings on every Kneepoint run. A ceiling that is left out does not apply.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Kneepoint policy")]
struct Rules {
    /// The policy format's version; 1 by default.
    #[serde(rename = "schema")]
    _schema: Option<u32>,
    /// The highest rate, in operations a second, counting every try that `retry` allows. It does not slow clients that
    /// each wait for their reply.
    #[schemars(range(min = 0))]
    max_rate: Option<f64>,
    /// The most such clients.
    max_clients: Option<u32>,
    /// The most connections that carry a rate, including the default of 128.
    max_in_flight: Option<u32>,
    /// The longest schedule: warm-up, window and pause, summed over every trial. An automatic warm-up counts as its
    /// bound.
    max_duration: Option<Length>,
    /// The hosts other than loopback that a plan may address, written as in the plan, with no port or wildcard.
    #[serde(default)]
    allow_hosts: Vec<String>,
    /// A monthly allowance that all runs draw on.
    units: Option<UnitRules>,
}

/// One unit is one scheduled second.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UnitRules {
    /// Units for each calendar month, in UTC.
    #[schemars(range(min = 0))]
    monthly: f64,
    /// The file that keeps count. A relative path counts from the policy's folder.
    ledger: PathBuf,
}

impl Policy {
    /// Reads a policy file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let source = Source::read(path)?;
        source.require_format("policy", SCHEMA)?;
        let rules: Rules = source.decode()?;
        rules.check().map_err(|mistake| source.refuse(mistake))?;
        // Through a link too, everyone who uses one policy must find one ledger.
        let file = path.canonicalize().or_else(|_| std::path::absolute(path));
        let file = file.or_refuse(format_args!("cannot locate {}", path.display()))?;
        let folder = file.parent().unwrap_or(&file);
        let allowance = rules.units.as_ref().map(|units| Allowance::new(units.monthly, folder.join(&units.ledger)));
        Ok(Self { path: Some(path.into()), rules, allowance })
    }

    pub(crate) fn schema() -> schemars::Schema {
        schemars::schema_for!(Rules)
    }

    /// An emptied or commented-out file looks like a guard, and is none.
    pub(crate) fn warning(&self) -> Option<String> {
        let Rules { _schema, max_rate, max_clients, max_in_flight, max_duration, allow_hosts: _, units } = &self.rules;
        let has_ceiling =
            max_rate.is_some() || max_clients.or(*max_in_flight).is_some() || max_duration.is_some() || units.is_some();
        let path = self.path.as_ref().filter(|_| !has_ceiling)?.display();
        Some(format!(
            "The policy {path} sets no ceiling, so it allows any load for any length of time. To set one, add \
             max_rate, max_clients, max_in_flight, max_duration or [units]."
        ))
    }

    pub(crate) fn ceilings(&self) -> Ceilings {
        let Rules { max_rate: rate, max_clients: clients, max_in_flight: in_flight, .. } = self.rules;
        Ceilings {
            rate,
            clients,
            in_flight,
            limits_time: self.rules.max_duration.is_some() || self.allowance.is_some(),
        }
    }

    /// Refuses a run that breaks any rule, naming every one that it breaks. Makes and changes no file.
    pub(crate) fn admit(&self, config: &Config, scheduled_seconds: f64, remote_hosts: &[String]) -> Result<()> {
        let mut breaches = self.rules.breaches(config, scheduled_seconds, remote_hosts);
        if let Some(allowance) = &self.allowance {
            breaches.extend(allowance.shortfall(&allowance.read()?, scheduled_seconds, SystemTime::now()));
        }
        if breaches.is_empty() { Ok(()) } else { Err(self.refusal(&breaches)) }
    }

    /// Counting has one client, which keeps under `rate` if there is one.
    pub(crate) fn admit_counting(&self, rate: Option<f64>) -> Result<()> {
        if self.rules.max_clients == Some(0) {
            return Err(self.refusal(&["counting the calls takes 1 client, which is over max_clients = 0".into()]));
        }
        match rate.zip(self.rules.max_rate) {
            Some((rate, most)) if rate > most => {
                Err(self
                    .refusal(&[format!("counting the calls takes a rate of {rate}, which is over max_rate = {most}")]))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn units_left(&self) -> Result<Option<f64>> {
        let left = |allowance: &Allowance| Ok(allowance.balance(&allowance.read()?, SystemTime::now())[0]);
        self.allowance.as_ref().map(left).transpose()
    }

    /// Books a run's whole length. The balance is checked again, since another run may have drawn on it.
    pub(crate) fn reserve(&self, seconds: f64) -> Result<Booking> {
        self.reserve_at(seconds, SystemTime::now())
    }

    fn reserve_at(&self, seconds: f64, now: SystemTime) -> Result<Booking> {
        let Some(allowance) = &self.allowance else { return Ok(Booking::without_ledger(seconds, now)) };
        let locked = allowance.lock()?;
        match allowance.shortfall(&locked.ledger, seconds, now) {
            Some(shortfall) => Err(self.refusal(&[shortfall])),
            None => Booking::enter(locked, seconds, now),
        }
    }

    fn refusal(&self, breaches: &[String]) -> Error {
        let breaches = breaches.join("; ");
        Error::Refused(match &self.path {
            Some(path) => format!(
                "the policy {} refuses this run: {breaches}. Nothing is cut to fit: change the run, or ask the \
                 machine's owner to change the policy",
                path.display()
            ),
            None => format!("{breaches}. List it under `allow_hosts` in a policy file, and pass that with --policy"),
        })
    }
}

impl Rules {
    fn check(&self) -> Result<(), Mistake> {
        let at = |key: &str| At::default().key(key);
        let monthly = self.units.as_ref().map(|units| units.monthly);
        for (place, ceiling) in [(at("max_rate"), self.max_rate), (at("units").key("monthly"), monthly)] {
            if ceiling.is_some_and(|ceiling| ceiling < 0.0) {
                return Err(place.mistake("a ceiling cannot be negative; leave it out to have none"));
            }
        }
        if self.units.as_ref().is_some_and(|units| units.ledger.file_name().is_none()) {
            return Err(at("units").key("ledger").mistake(r#"name a file, such as "units.json""#));
        }
        let is_name = |host: &str| !host.is_empty() && host.chars().all(|c| c.is_alphanumeric() || "-._".contains(c));
        match self.allow_hosts.iter().position(|host| address(host).is_none() && !is_name(host)) {
            Some(position) => Err(at("allow_hosts")
                .index(position)
                .mistake("give one host's name or address, with no port, scheme, range or wildcard")),
            None => Ok(()),
        }
    }

    fn over_with_retries(&self, config: &Config) -> Option<String> {
        let (ceiling, rate, tries) = (self.max_rate?, config.highest_rate()?, config.most_tries());
        let most = rounded(rate * f64::from(tries));
        (tries > 1 && most > ceiling).then(|| {
            format!("rate {rate} comes to {most} if every operation takes its {tries} tries, which is over max_rate = {ceiling}")
        })
    }

    fn breaches(&self, config: &Config, scheduled_seconds: f64, remote_hosts: &[String]) -> Vec<String> {
        let over = |key: &str, ceiling: Option<f64>, highest: Option<f64>| {
            let (ceiling, highest) = ceiling.zip(highest).filter(|(ceiling, highest)| highest > ceiling)?;
            Some(format!("{key} {highest} is over max_{key} = {ceiling}"))
        };
        let workers = config.values.iter().map(|&value| config.workers_at(value)).max().map(f64::from);
        let too_many = if config.is_open_loop() {
            over("in_flight", self.max_in_flight.map(f64::from), workers)
        } else {
            over("clients", self.max_clients.map(f64::from), workers)
        };
        let too_long = self.max_duration.filter(|most| rounded(scheduled_seconds) > rounded(most.0.as_secs_f64()));
        let too_long = too_long.map(|Length(most)| {
            let (length, most) = (humanize::length(scheduled_seconds), humantime::format_duration(most));
            let exactly =
                if scheduled_seconds < 60.0 { String::new() } else { format!(" ({} s)", rounded(scheduled_seconds)) };
            let what = match config.mode {
                Mode::Rounds(_) => "the --budget is",
                _ if config.profile.is_some() => "with its profiled trials, the run takes up to",
                _ if config.limits_calls() => "with the counting of its calls, the run takes up to",
                Mode::LongTrial(_, Some(_)) => "with its search, the run takes up to",
                Mode::Faults(_) => "within its --budget, the run takes up to",
                Mode::Search(_) => "the search's --budget comes to",
                Mode::Pairs(_) | Mode::Race(_) => "the --budget is",
                Mode::List | Mode::LongTrial(_, None) => "the schedule takes",
            };
            format!("{what} {length}{exactly}, which is over max_duration = \"{most}\"")
        });
        let unlisted =
            remote_hosts.iter().filter(|host| !self.allow_hosts.iter().any(|listed| is_same_host(listed, host)));
        let unlisted = unlisted.map(|host| format!("the host {host:?} is not loopback and is not in allow_hosts"));
        let too_fast = over("rate", self.max_rate, config.highest_rate()).or_else(|| self.over_with_retries(config));
        [too_fast, too_many, too_long].into_iter().flatten().chain(unlisted).collect()
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

/// Names are compared as written and never looked up, so that no DNS answer can widen the list.
fn is_same_host(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other) || address(one).is_some_and(|one| Some(one) == address(other))
}
