//! The statements that one connection has prepared, which it may run long afterwards.

use crate::relay::shape::{SqlShaper, SqlSyntax, may_explain};
use crate::relay::statements::StatementTable;
use foldhash::fast::RandomState;
use foldhash::quality::FixedState;
use std::collections::HashMap;
use std::hash::BuildHasher as _;
use std::sync::Arc;

const MOST_PREPARED: usize = 8_192;
const MOST_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct PreparedSql {
    pub statement: Arc<str>,
    /// Empty unless an example can be made of it.
    pub sql: Vec<u8>,
    pub parameters: usize,
    /// The protocol's number for the type of each parameter.
    pub types: Vec<u32>,
    literals_hash: u64,
    last_use: u64,
    counted_bytes: usize,
}

impl PreparedSql {
    /// Keeps the buffers, since many drivers prepare the same name again for every call.
    pub fn set_sql(&mut self, sql: &[u8], dialect: SqlSyntax, shaper: &mut SqlShaper, statements: &StatementTable) {
        let shape = shaper.shape(sql, dialect);
        self.statement = statements.shared(&shape.text);
        self.literals_hash = shape.literals_hash;
        self.parameters = shape.placeholders;
        self.types.clear();
        self.sql.clear();
        if may_explain(sql, dialect) {
            self.sql.extend_from_slice(sql);
        }
    }

    pub fn values_hash(&self, parameters: impl std::hash::Hash) -> u64 {
        FixedState::default().hash_one((self.literals_hash, parameters))
    }
}

/// A statement can also be dropped in SQL, which is not followed. So past a bound, those longest unused are forgotten.
#[derive(Default)]
pub(super) struct PreparedTable {
    by_key: HashMap<u64, PreparedSql, RandomState>,
    bytes: usize,
    uses: u64,
    /// The last one that was closed, for its buffers.
    spare: Option<PreparedSql>,
}

impl PreparedTable {
    pub fn get(&mut self, key: u64) -> Option<&mut PreparedSql> {
        let prepared = self.by_key.get_mut(&key)?;
        self.uses += 1;
        prepared.last_use = self.uses;
        Some(prepared)
    }

    pub fn close(&mut self, key: u64) {
        if let Some(prepared) = self.by_key.remove(&key) {
            self.bytes -= prepared.counted_bytes;
            self.spare = Some(prepared);
        }
    }

    /// One to fill and insert.
    pub fn blank(&mut self) -> PreparedSql {
        self.spare.take().unwrap_or_default()
    }

    pub fn insert(&mut self, key: u64, mut prepared: PreparedSql) {
        self.close(key);
        while self.by_key.len() >= MOST_PREPARED || self.bytes > MOST_BYTES {
            self.forget_older_half();
        }
        self.uses += 1;
        prepared.last_use = self.uses;
        prepared.counted_bytes = prepared.statement.len() + prepared.sql.capacity() + 4 * prepared.parameters;
        self.bytes += prepared.counted_bytes;
        self.by_key.insert(key, prepared);
    }

    fn forget_older_half(&mut self) {
        let mut uses: Vec<u64> = self.by_key.values().map(|prepared| prepared.last_use).collect();
        uses.sort_unstable();
        let median = uses[uses.len() / 2];
        self.by_key.retain(|_, prepared| prepared.last_use > median);
        self.bytes = self.by_key.values().map(|prepared| prepared.counted_bytes).sum();
    }
}
