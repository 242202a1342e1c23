//! The sums for each statement, in bounded memory.

use super::trace::TracedCall;
use crate::record::calls::StatementTotals;
use foldhash::fast::RandomState;
use std::collections::HashMap;
use std::sync::Arc;

pub(super) const MOST_STATEMENTS: usize = 2_000;
const MOST_TEXT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct StatementTable {
    /// The text is only in the keys until the sums are taken.
    sums: HashMap<Arc<str>, StatementTotals, RandomState>,
    text_bytes: usize,
}

impl StatementTable {
    /// Allocates only for a statement that the table does not hold.
    pub fn shared(&self, statement: &str) -> Arc<str> {
        match self.sums.get_key_value(statement) {
            Some((known, _)) => known.clone(),
            None => statement.into(),
        }
    }

    pub fn add(&mut self, call: &TracedCall, begins_round_trip: bool) {
        self.update(&call.statement, |sums| {
            sums.calls += 1;
            sums.rows = sums.rows.saturating_add(call.rows.unwrap_or(0));
            sums.bytes += call.bytes_sent + call.bytes_received;
            sums.round_trips += u64::from(begins_round_trip);
            sums.failed += u64::from(call.failed);
            if !call.blocking {
                sums.ms += (call.ended - call.began).as_secs_f64() * 1e3;
            }
        });
    }

    pub fn add_unread_bytes(&mut self, bytes: u64) {
        self.update(&self.shared(StatementTotals::UNREAD), |sums| sums.bytes += bytes);
    }

    fn update(&mut self, statement: &Arc<str>, change: impl FnOnce(&mut StatementTotals)) {
        if let Some(sums) = self.sums.get_mut(statement) {
            return change(sums);
        }
        let key = if self.sums.len() < MOST_STATEMENTS && self.text_bytes + statement.len() <= MOST_TEXT_BYTES {
            self.text_bytes += statement.len();
            statement.clone()
        } else {
            self.shared(StatementTotals::OTHER)
        };
        change(self.sums.entry(key).or_default());
    }

    /// The costliest first. The table is then empty, so that a migration's statements leave room for the load's.
    pub fn take(&mut self) -> Vec<StatementTotals> {
        self.text_bytes = 0;
        let mut all: Vec<_> =
            self.sums.drain().map(|(text, sums)| StatementTotals { statement: text.to_string(), ..sums }).collect();
        all.sort_by(|a, b| b.ms.total_cmp(&a.ms).then_with(|| a.statement.cmp(&b.statement)));
        all
    }
}
