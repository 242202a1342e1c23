//! The store's tables. Files are only ever added, so the tree of a revision is a prefix of one list
//! of entries, and a page of it is one range that later history never touches.

use super::disk::{CurrentCommit, Disk};
use super::index::{self, Index, Recent};
use crate::store::config::ServerConfig;
use crate::store::protocol::{Hash, Landed, PAGE_ENTRIES, Refusal, RefusalReason, TreeEntry};
use crate::store::spans::phase;
use crate::{Error, Result};
use redb::{ReadableDatabase as _, ReadableTable as _, Table, TableDefinition, WriteTransaction};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use tracing::Span;

/// A workspace's current session, and the id and revision of its last submit.
type WorkspaceRow = (u64, Option<(u128, u64)>);

/// How many entries each revision's tree has.
const REVISIONS: TableDefinition<u64, u64> = TableDefinition::new("revisions");
/// Encoded entries, numbered in the order they were added.
const ENTRIES: TableDefinition<u64, &[u8]> = TableDefinition::new("entries");
/// Each distinct content, under the number of the first entry that has it.
const CONTENTS: TableDefinition<u64, &[u8]> = TableDefinition::new("contents");
const WORKSPACES: TableDefinition<u128, WorkspaceRow> = TableDefinition::new("workspaces");

pub(super) enum Mutation {
    Register { workspace: u128, session: u64 },
    Submit(Submit),
}

impl Mutation {
    pub fn is_submit(&self) -> bool {
        matches!(self, Self::Submit(_))
    }
}

pub(super) struct Submit {
    pub workspace: u128,
    pub session: u64,
    pub id: u128,
    pub files: Vec<StagedFile>,
}

pub(super) struct StagedFile {
    pub path: String,
    pub hash: Hash,
    pub content: Arc<[u8]>,
}

/// The workspace's last submit once the change is made, or why it was not made.
pub(super) type ChangeResult = Result<Option<Landed>, Refusal>;

/// The outer error is the storage's, the inner one the request's.
type StorageResult<T> = Result<Result<T, Refusal>, redb::Error>;

pub(super) struct Database {
    redb: redb::Database,
    /// The latest revision that is on disk.
    head: AtomicU64,
    commit: CurrentCommit,
    /// Only the committer locks it. A failed commit leaves it wrong, and stops the server.
    recent: Mutex<Recent>,
}

impl Database {
    pub fn open(config: &ServerConfig) -> Result<Self> {
        let disk = Disk::open(&config.data_dir, config.durability)?;
        Self::on(disk, config.cache_mib).map_err(|cause| {
            let dir = config.data_dir.display();
            Error::Refused(format!("cannot open the store in {dir}: {cause}; check the disk, or restore a backup"))
        })
    }

    fn on(disk: Disk, cache_mib: usize) -> Result<Self, redb::Error> {
        let commit = disk.commit.clone();
        let redb = redb::Builder::new().set_cache_size(cache_mib << 20).create_with_backend(disk)?;
        let database = Self { redb, head: AtomicU64::new(0), commit, recent: Mutex::default() };
        // An empty group makes the tables of a new store, and publishes the head of an old one.
        database.commit(&[], &Span::none())?;
        Ok(database)
    }

    pub fn head(&self) -> u64 {
        self.head.load(Ordering::Acquire)
    }

    /// Appends the page's entries to `out` and counts them. A page past the last is empty.
    pub fn page(&self, revision: Option<u64>, page: u64, out: &mut Vec<u8>) -> StorageResult<u64> {
        let head = self.head();
        let revision = revision.unwrap_or(head);
        if revision > head {
            return Ok(Err(
                RefusalReason::NotFound.because(format!("there is no revision {revision}; the latest is {head}"))
            ));
        }
        let snapshot = self.redb.begin_read()?;
        let tree_size = snapshot.open_table(REVISIONS)?.get(revision)?.map_or(0, |size| size.value());
        let first = page.saturating_mul(PAGE_ENTRIES).min(tree_size);
        let mut count = 0;
        for row in snapshot.open_table(ENTRIES)?.range(first..tree_size.min(first + PAGE_ENTRIES))? {
            out.extend_from_slice(row?.1.value());
            count += 1;
        }
        Ok(Ok(count))
    }

    pub fn fetch(&self, hash: &Hash, out: &mut Vec<u8>) -> StorageResult<()> {
        let snapshot = self.redb.begin_read()?;
        let contents = snapshot.open_table(CONTENTS)?;
        let number = index::find_hash(&snapshot, &snapshot.open_table(ENTRIES)?, hash)?;
        let content = number.map(|number| contents.get(number)).transpose()?.flatten();
        let found = content.map(|content| out.extend_from_slice(content.value()));
        Ok(found
            .ok_or_else(|| RefusalReason::NotFound.because(format!("no file has the SHA-256 {}", hex::encode(hash)))))
    }

    /// Makes the changes in order, in one transaction, and returns once that is on disk.
    pub fn commit(&self, changes: &[Mutation], span: &Span) -> Result<Vec<ChangeResult>, redb::Error> {
        let transaction = phase!(span, "metadata.begin_write").in_scope(|| self.redb.begin_write())?;
        let (outcomes, head) = {
            let prepare = phase!(span, "server.submit.prepare_group").entered();
            let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
            let mut tables = Tables::open(&transaction, &mut recent)?;
            let outcomes = changes.iter().map(|change| tables.apply(change)).collect::<Result<_, _>>()?;
            if tables.index.batch_is_due() {
                phase!(prepare, "metadata.index").in_scope(|| tables.index.write_batch())?;
            }
            (outcomes, tables.head)
        };
        let commit = phase!(span, "metadata.commit");
        *self.commit.span() = commit.clone();
        let committed = commit.in_scope(|| transaction.commit());
        *self.commit.span() = Span::none();
        drop(commit);
        committed?;
        phase!(span, "server.submit.publish_head").in_scope(|| self.head.store(head, Ordering::Release));
        Ok(outcomes)
    }
}

struct Tables<'t> {
    revisions: Table<'t, u64, u64>,
    entries: Table<'t, u64, &'static [u8]>,
    index: Index<'t>,
    contents: Table<'t, u64, &'static [u8]>,
    workspaces: Table<'t, u128, WorkspaceRow>,
    head: u64,
    tree_size: u64,
}

impl<'t> Tables<'t> {
    fn open(transaction: &'t WriteTransaction, recent: &'t mut Recent) -> Result<Self, redb::Error> {
        let revisions = transaction.open_table(REVISIONS)?;
        let (head, tree_size) = revisions.last()?.map_or((0, 0), |(head, size)| (head.value(), size.value()));
        let entries = transaction.open_table(ENTRIES)?;
        Ok(Self {
            revisions,
            index: Index::open(transaction, &entries, recent)?,
            entries,
            contents: transaction.open_table(CONTENTS)?,
            workspaces: transaction.open_table(WORKSPACES)?,
            head,
            tree_size,
        })
    }

    fn apply(&mut self, change: &Mutation) -> Result<ChangeResult, redb::Error> {
        match change {
            &Mutation::Register { workspace, session } => {
                let last = self.workspaces.get(workspace)?.and_then(|row| row.value().1);
                self.workspaces.insert(workspace, (session, last))?;
                Ok(Ok(last.map(|(id, revision)| Landed { id, revision })))
            }
            Mutation::Submit(submit) => match self.objection(submit)? {
                Some(refusal) => Ok(Err(refusal)),
                None => self.add_revision(submit).map(|landed| Ok(Some(landed))),
            },
        }
    }

    /// Everything is checked before anything is written, so a refusal needs no rollback of its group.
    fn objection(&self, submit: &Submit) -> Result<Option<Refusal>, redb::Error> {
        // Otherwise a submit could land after its reopened workspace was told that it had not.
        if self.workspaces.get(submit.workspace)?.map(|row| row.value().0) != Some(submit.session) {
            return Ok(Some(
                RefusalReason::StaleSession.because("the workspace was opened again on another connection"),
            ));
        }
        let own: BTreeSet<&str> = submit.files.iter().map(|file| file.path.as_str()).collect();
        if own.len() < submit.files.len() {
            return Ok(Some(RefusalReason::Conflict.because("the submit names one path twice")));
        }
        for &path in &own {
            if folders_of(path).any(|folder| own.contains(folder)) || self.is_taken(path)? {
                let detail = format!("{path:?} exists already, as a file or a folder, or lies under a file");
                return Ok(Some(RefusalReason::Conflict.because(detail)));
            }
        }
        Ok(None)
    }

    fn is_taken(&self, path: &str) -> Result<bool, redb::Error> {
        for file in folders_of(path).chain([path]) {
            if self.index.has_file(file)? {
                return Ok(true);
            }
        }
        self.index.has_folder(path)
    }

    fn add_revision(&mut self, submit: &Submit) -> Result<Landed, redb::Error> {
        self.head += 1;
        let revision = self.head;
        for StagedFile { path, hash, content } in &submit.files {
            let entry = TreeEntry { path, hash: *hash, size: content.len() as u64, revision };
            let encoded = postcard::to_stdvec(&entry).expect("a vector takes any write");
            self.entries.insert(self.tree_size, encoded.as_slice())?;
            if self.index.add(&entry, self.tree_size)? {
                self.contents.insert(self.tree_size, &**content)?;
            }
            self.tree_size += 1;
        }
        self.revisions.insert(revision, self.tree_size)?;
        self.workspaces.insert(submit.workspace, (submit.session, Some((submit.id, revision))))?;
        Ok(Landed { id: submit.id, revision })
    }
}

fn folders_of(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}
