//! The changes that are only listed, since timing judges them.

use super::sides::{ComparedOperation, CountedStatement, StatementPair};
use crate::analysis::CallChange;
use crate::analysis::calls::words::short;
use crate::humanize::{count, counted, grouped};
use crate::record::CallChangeKind;

/// Writes during the counting make the rows of two sides differ a little.
const MORE_ROWS: f64 = 2.0;
const FEWEST_ADDED_ROWS: f64 = 10.0;
/// What a smaller share of the requests sends comes and goes by chance.
const OFTEN: f64 = 0.25;

impl ComparedOperation<'_> {
    pub(super) fn ordinary_change(&self, pair: StatementPair<'_>) -> Option<CallChange> {
        let own = pair.candidate.or(pair.base)?;
        let (name, base, statement, service) = (self.name, self.base_name, own.short(), &own.usage.service);
        let ([before, now], [range_before, range_now]) = (pair.per_operation(), pair.ranges());
        let [times_before, times_now] = [range_before, range_now].map(times);
        let counts =
            format!("{name} sends `{statement}` to {service} {times_now}, where {base} sends it {times_before}.");
        let is_often_more = self.is_often_sent_more(pair);
        let (kind, sentence) = if pair.base.is_none() && (now > 0.0 || is_often_more) {
            let how_often = if range_now == [1, 1] { String::new() } else { format!(" {times_now}") };
            (CallChangeKind::NewCall, format!("{name} now sends `{statement}` to {service}{how_often}."))
        } else if pair.candidate.is_none() && before > 0.0 {
            (CallChangeKind::RemovedCall, format!("{name} no longer sends `{statement}` to {service}."))
        } else if range_now[0] > range_before[1] || (before == 0.0 && range_now[0] > 0) || is_often_more {
            (CallChangeKind::MoreCalls, counts)
        } else if range_now[1] < range_before[0] || (now == 0.0 && range_before[0] > 0) {
            (CallChangeKind::FewerCalls, counts)
        } else {
            self.with_as_many_calls(pair.both().filter(|_| now > 0.0)?)?
        };
        let is_more = matches!(kind, CallChangeKind::NewCall | CallChangeKind::MoreCalls);
        if is_more && let Some(sentence) = self.bypassed_cache(pair) {
            return Some(self.change(pair, CallChangeKind::CacheBypassed, sentence));
        }
        Some(self.change(pair, kind, sentence))
    }

    /// Whether a good part of the candidate's requests send it more often than any request of the base.
    fn is_often_sent_more(&self, pair: StatementPair<'_>) -> bool {
        let Some(own) = pair.candidate else { return false };
        let [[_, most_before], _] = pair.ranges();
        let over = own.calls.iter().filter(|calls| calls.len() as u64 > most_before).count();
        // The base's cache may only have filled sooner.
        let is_of_a_warm_up = most_before == 0 && self.was_in_the_warm_up(own);
        over > 1 && over as f64 >= OFTEN * own.calls.len() as f64 && !is_of_a_warm_up
    }

    fn was_in_the_warm_up(&self, own: &CountedStatement<'_>) -> bool {
        self.base.counts.warm_up_statements.get(self.name).is_some_and(|all| all.contains(&own.statement()))
    }

    fn with_as_many_calls(
        &self,
        (base, candidate): (&CountedStatement<'_>, &CountedStatement<'_>),
    ) -> Option<(CallChangeKind, String)> {
        let (name, statement) = (self.name, candidate.short());
        let [before, now] = [base, candidate].map(|own| own.usage.rows_per_operation.unwrap_or(0.0));
        let has_more_rows = now >= MORE_ROWS * before
            && now - before >= FEWEST_ADDED_ROWS
            && candidate.rows().min() > base.rows().max();
        if has_more_rows {
            let (now, before) = (counted(now as u64, "row"), grouped(before));
            let sentence = format!("{name} gets {now} from `{statement}`, where {} gets {before}.", self.base_name);
            return Some((CallChangeKind::MoreRows, sentence));
        } else if base.usage.statement == candidate.usage.statement {
            return None;
        }
        let sentence = match short(&base.usage.statement) {
            same if same == statement => format!("{name} words `{statement}` differently."),
            other => format!("{name} sends `{statement}` in place of `{other}`."),
        };
        Some((CallChangeKind::Reworded, sentence))
    }

    /// The base reads a cache instead, or sends the statement only until it is warm.
    fn bypassed_cache(&self, pair: StatementPair<'_>) -> Option<String> {
        let own = pair.candidate.filter(|own| own.usage.range[0] > 0 && !own.outline.is_of_a_cache)?;
        let (name, base, statement, service) = (self.name, self.base_name, own.short(), &own.usage.service);
        let every_time = format!("{name} sends `{statement}` to {service} every time");
        let is_gone = |other: &&StatementPair<'_>| other.per_operation()[0] > 0.0 && other.candidate.is_none();
        if let Some(read) =
            self.pairs.iter().filter(is_gone).filter_map(|gone| gone.base).find(|gone| gone.outline.reads_a_cache())
        {
            return Some(format!("{every_time}, where {base} reads `{}` from {}.", read.short(), read.usage.service));
        }
        // A new connection brings statements of its own, which a pool sends only as it fills.
        let is_of_a_connection = self.new_connections(service).is_some();
        let was_rare = pair.per_operation()[0] == 0.0 && (self.was_in_the_warm_up(own) || pair.base.is_some());
        (was_rare && !is_of_a_connection)
            .then(|| format!("{every_time}, where {base} seldom does once it is warm, as with a cache."))
    }
}

fn times(range: [u64; 2]) -> String {
    match range {
        [1, 1] => "once".into(),
        [fewest, most] if fewest == most => counted(most, "time"),
        [fewest, most] => format!("{} to {}", count(fewest), counted(most, "time")),
    }
}
