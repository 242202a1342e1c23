//! Finds entries by path and by hash.
//!
//! Neighbours in these indexes are strangers in time, so keeping them current on disk would cost every submit
//! several scattered pages. Durability does not need that, since the entries hold the same facts: the newest
//! stay in memory, go to disk in batches, and are read again from the entries after a restart.

use crate::store::frame;
use crate::store::protocol::{Hash, TreeEntry};
use redb::{ReadTransaction, ReadableTable, ReadableTableMetadata as _, Table, TableDefinition, WriteTransaction};
use std::collections::BTreeMap;
use std::ops::Bound;

/// The number of each path's entry. It covers the first entries without a gap, so its length says how many.
const PATHS: TableDefinition<&[u8], u64> = TableDefinition::new("paths");
/// The number of the first entry with each hash.
const HASHES: TableDefinition<&Hash, u64> = TableDefinition::new("hashes");

/// Larger batches write fewer pages an entry, and hold up their group for longer.
const BATCH_ENTRIES: usize = 2048;

/// The part of the indexes that is not on disk yet.
#[derive(Default)]
pub(super) struct Recent {
    paths: BTreeMap<String, u64>,
    hashes: BTreeMap<Hash, u64>,
}

pub(super) struct Index<'t> {
    paths: Table<'t, &'static [u8], u64>,
    hashes: Table<'t, &'static Hash, u64>,
    recent: &'t mut Recent,
}

impl<'t> Index<'t> {
    pub fn open(
        transaction: &'t WriteTransaction,
        entries: &impl ReadableTable<u64, &'static [u8]>,
        recent: &'t mut Recent,
    ) -> Result<Self, redb::Error> {
        let mut index = Self { paths: transaction.open_table(PATHS)?, hashes: transaction.open_table(HASHES)?, recent };
        // Only the first transaction after a start finds any.
        for row in entries.range(index.paths.len()? + index.recent.paths.len() as u64..)? {
            let (number, encoded) = row?;
            index.add(&frame::decode(encoded.value())?, number.value())?;
        }
        Ok(index)
    }

    /// Says whether the entry is the first with its hash.
    pub fn add(&mut self, entry: &TreeEntry, number: u64) -> Result<bool, redb::Error> {
        self.recent.paths.insert(entry.path.into(), number);
        let is_first = !self.recent.hashes.contains_key(&entry.hash) && self.hashes.get(&entry.hash)?.is_none();
        if is_first {
            self.recent.hashes.insert(entry.hash, number);
        }
        Ok(is_first)
    }

    pub fn has_file(&self, path: &str) -> Result<bool, redb::Error> {
        Ok(self.recent.paths.contains_key(path) || self.paths.get(path.as_bytes())?.is_some())
    }

    pub fn has_folder(&self, path: &str) -> Result<bool, redb::Error> {
        let prefix = format!("{path}/");
        let recent = self.recent.paths.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded)).next();
        let stored = self.paths.range(prefix.as_bytes()..)?.next().transpose()?;
        Ok(recent.is_some_and(|(next, _)| next.starts_with(&prefix))
            || stored.is_some_and(|(next, _)| next.value().starts_with(prefix.as_bytes())))
    }

    pub fn batch_is_due(&self) -> bool {
        self.recent.paths.len() >= BATCH_ENTRIES
    }

    pub fn write_batch(&mut self) -> Result<(), redb::Error> {
        let Recent { paths, hashes } = std::mem::take(self.recent);
        for (path, number) in paths {
            self.paths.insert(path.as_bytes(), number)?;
        }
        for (hash, number) in hashes {
            self.hashes.insert(&hash, number)?;
        }
        Ok(())
    }
}

/// The first entry with this hash. A reader searches the recent entries itself, and so never waits for the writer.
pub(super) fn find_hash(
    snapshot: &ReadTransaction,
    entries: &impl ReadableTable<u64, &'static [u8]>,
    hash: &Hash,
) -> Result<Option<u64>, redb::Error> {
    if let Some(number) = snapshot.open_table(HASHES)?.get(hash)? {
        return Ok(Some(number.value()));
    }
    for row in entries.range(snapshot.open_table(PATHS)?.len()?..)? {
        let (number, encoded) = row?;
        if frame::decode::<TreeEntry>(encoded.value())?.hash == *hash {
            return Ok(Some(number.value()));
        }
    }
    Ok(None)
}
