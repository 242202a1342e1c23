//! Sums spans by phase. The client's spans select the calls; ids, not clocks, find the server's spans for them.

use super::reader::{Bounds, EarlyEnd, LogScan};
use crate::record::{Phase, Recorder, Timings};
use crate::store::spans::{Closed, End};
use crate::{Cancel, humanize};
use indexmap::IndexMap;
use std::collections::HashMap;
use std::io::{self, Read};

const NS_PER_MS: f64 = 1e6;

pub(super) struct PhaseSums<'a> {
    bounds: Bounds,
    cancel: &'a Cancel,
    /// By session and request id: the RPCs that the client made, less those that the server served.
    unmatched: HashMap<(u64, u64), i64>,
    client: Phases,
    server: IndexMap<String, Phases>,
    phases_left: usize,
    /// Counts are bound to differ once reading has stopped early, which says nothing new.
    stopped_early: bool,
    incomplete: Vec<String>,
}

impl<'a> PhaseSums<'a> {
    pub fn new(bounds: Bounds, cancel: &'a Cancel) -> Self {
        Self {
            bounds,
            cancel,
            unmatched: HashMap::new(),
            client: Phases::default(),
            server: IndexMap::new(),
            phases_left: bounds.phases,
            stopped_early: false,
            incomplete: Vec::new(),
        }
    }

    /// `end` is the writer's own account, which survives a sink that could not take it.
    pub fn read_client(&mut self, log: io::Result<impl Read>, end: Option<End>) {
        let mut scan = LogScan::of(log, self.bounds, self.cancel, |span| {
            let call = (span.session, span.request);
            if self.unmatched.len() == self.bounds.requests && !self.unmatched.contains_key(&call) {
                return Err(EarlyEnd::Bound(humanize::counted(self.bounds.requests as u64, "request")));
            }
            *self.unmatched.entry(call).or_default() += i64::from(span.rpc.is_some());
            self.client.add(span, &mut self.phases_left, self.bounds)
        });
        scan.end = end.or(scan.end);
        self.note("client", &scan);
    }

    /// Comes after the client's log.
    pub fn read_server(&mut self, log: io::Result<impl Read>) {
        let scan = LogScan::of(log, self.bounds, self.cancel, |span| {
            let (Some(unmatched), Some(rpc)) = (self.unmatched.get_mut(&(span.session, span.request)), &span.rpc)
            else {
                return Ok(());
            };
            *unmatched -= i64::from(span.parent.is_none());
            named(&mut self.server, rpc).add(span, &mut self.phases_left, self.bounds)
        });
        self.note("server", &scan);
    }

    fn note(&mut self, side: &str, scan: &LogScan) {
        self.stopped_early |= scan.stop.is_some();
        self.incomplete.extend(scan.problems(side));
    }

    fn disagreements(&self) -> Vec<String> {
        let mut found = Vec::new();
        if self.unmatched.is_empty() {
            found.push("the client recorded no call".into());
        }
        let unmatched = self.unmatched.values().filter(|&&balance| balance != 0).count() as u64;
        if unmatched > 0 {
            let all = humanize::counted(self.unmatched.len() as u64, "request");
            found.push(format!("client and server disagree on {} of {all}", humanize::count(unmatched)));
        }
        let made = self.client.count("client.submit");
        let served = self.server.get("submit").map_or(0, |phases| phases.count("server.request"));
        if made != served {
            found.push(format!(
                "the client recorded {} and the server {}",
                humanize::counted(made, "submit"),
                humanize::count(served)
            ));
        }
        found
    }

    pub fn into_timings(mut self) -> Timings {
        if !self.stopped_early {
            self.incomplete.extend(self.disagreements());
        }
        self.server.retain(|_, phases| !phases.0.is_empty());
        self.server.sort_by_cached_key(|_, phases| phases.0.values().map(|tally| tally.first_start_ns).min());
        Timings {
            client: self.client.summary(),
            server: self.server.into_iter().map(|(rpc, phases)| (rpc, phases.summary())).collect(),
            incomplete: self.incomplete,
        }
    }
}

/// Like `entry().or_default()`, without copying the name for every span.
fn named<'m, T: Default>(map: &'m mut IndexMap<String, T>, name: &str) -> &'m mut T {
    let index = map.get_index_of(name).unwrap_or_else(|| map.insert_full(name.into(), T::default()).0);
    &mut map[index]
}

#[derive(Default)]
struct Phases(IndexMap<String, SpanTally>);

#[derive(Default)]
struct SpanTally {
    parent: Option<String>,
    first_start_ns: u64,
    count: u64,
    busy_ns: u128,
    idle_ns: u128,
    lengths: Recorder,
}

impl Phases {
    fn add(&mut self, span: &Closed, phases_left: &mut usize, bounds: Bounds) -> Result<(), EarlyEnd> {
        if !self.0.contains_key(&*span.span) {
            let too_many = || EarlyEnd::Bound(humanize::counted(bounds.phases as u64, "phase"));
            *phases_left = phases_left.checked_sub(1).ok_or_else(too_many)?;
        }
        let tally = named(&mut self.0, &span.span);
        if tally.count == 0 || span.start_ns < tally.first_start_ns {
            tally.first_start_ns = span.start_ns;
            tally.parent = span.parent.as_deref().map(str::to_owned);
        }
        tally.count += 1;
        tally.busy_ns += u128::from(span.busy_ns);
        tally.idle_ns += u128::from(span.idle_ns);
        tally.lengths.record(span.busy_ns.saturating_add(span.idle_ns));
        Ok(())
    }

    fn count(&self, name: &str) -> u64 {
        self.0.get(name).map_or(0, |tally| tally.count)
    }

    fn summary(mut self) -> IndexMap<String, Phase> {
        self.0.sort_by_key(|_, tally| tally.first_start_ns);
        self.0.into_iter().filter_map(|(name, tally)| Some((name, tally.into_phase()?))).collect()
    }
}

impl SpanTally {
    fn into_phase(self) -> Option<Phase> {
        let lengths = self.lengths.snapshot();
        Some(Phase {
            parent: self.parent,
            count: self.count,
            total_ms: (self.busy_ns + self.idle_ns) as f64 / NS_PER_MS,
            busy_ms: self.busy_ns as f64 / NS_PER_MS,
            idle_ms: self.idle_ns as f64 / NS_PER_MS,
            mean_ms: lengths.mean_ms()?,
            p95_ms: lengths.quantile_ms(0.95)?,
            max_ms: lengths.max_ms()?,
        })
    }
}
