//! A workspace's record of the submit under way.
//!
//! The first block holds the format and the workspace's id. Checksummed records follow, and each submit starts
//! over at the first of them: the file neither grows nor changes its blocks, so a sync writes no metadata.

use crate::store::frame;
use crate::store::protocol::{JOURNAL_NAME, NewFile, hash_of};
use serde::{Deserialize, Serialize};
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt as _;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const MAGIC: &[u8; 16] = b"kneepoint jrnl\0\0";
const FORMAT: u32 = 1;
/// Records start in a block of their own, so that a torn write cannot reach the header.
const BLOCK: usize = 4096;
const CHECKSUM_BYTES: usize = 8;
/// Above the records of the largest submit.
const MAX_BYTES: u64 = 2 << 20;
/// A connection that was given up may hold the journal until its last write returns.
const LOCK_TIMEOUT: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 3 });

#[derive(Debug, Serialize, Deserialize)]
enum JournalRecord {
    Intent {
        id: u128,
        files: Vec<NewFile>,
    },
    /// From here on the server may have the submit.
    Candidate {
        id: u128,
    },
    Settled {
        id: u128,
        revision: Option<u64>,
    },
}

/// A submit that may have been sent, and whose answer was never recorded.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Unanswered {
    pub id: u128,
    pub files: Vec<NewFile>,
}

pub(super) struct Journal {
    file: File,
    pub workspace_id: u128,
    end: u64,
    /// The workspace, until the journal's name in it has been synced. One that only reads never pays for that.
    unsynced_dir: Option<PathBuf>,
}

impl Journal {
    pub fn open(dir: &Path) -> io::Result<(Self, Option<Unanswered>)> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(dir.join(JOURNAL_NAME))?;
        lock(&file)?;
        let mut bytes = crate::input::first_bytes(&file, MAX_BYTES)?;
        // Zeros are what a crash leaves of a journal that was never synced, and so never sent a submit.
        if bytes.iter().take(BLOCK).all(|&byte| byte == 0) {
            bytes = [MAGIC, &FORMAT.to_le_bytes()[..], &rand::random::<u128>().to_le_bytes()].concat();
            bytes.resize(2 * BLOCK, 0);
            file.write_all_at(&bytes, 0)?;
        }
        let workspace_id = parse_header(&bytes).map_err(io::Error::other)?;
        let (unanswered, length) = replay(bytes.get(BLOCK..).unwrap_or_default());
        Ok((Self { file, workspace_id, end: (BLOCK + length) as u64, unsynced_dir: Some(dir.into()) }, unanswered))
    }

    /// Not synced: an upload changes nothing that lasts, and the candidate's sync covers this record too.
    pub fn intent(&mut self, id: u128, files: &[NewFile]) -> io::Result<()> {
        self.end = BLOCK as u64;
        self.append(&JournalRecord::Intent { id, files: files.to_vec() })
    }

    pub fn candidate(&mut self, id: u128) -> io::Result<()> {
        self.append(&JournalRecord::Candidate { id })?;
        self.file.sync_data()?;
        if let Some(dir) = &self.unsynced_dir {
            File::open(dir)?.sync_all()?;
            File::open(dir.join(".."))?.sync_all()?;
            self.unsynced_dir = None;
        }
        Ok(())
    }

    /// Not synced: if this record is lost, the server is asked again.
    pub fn settle(&mut self, id: u128, revision: Option<u64>) -> io::Result<()> {
        self.append(&JournalRecord::Settled { id, revision })
    }

    fn append(&mut self, record: &JournalRecord) -> io::Result<()> {
        let body = postcard::to_stdvec(record).map_err(io::Error::other)?;
        let bytes = [&(body.len() as u32).to_le_bytes(), &hash_of(&body)[..CHECKSUM_BYTES], &body].concat();
        self.file.write_all_at(&bytes, self.end)?;
        self.end += bytes.len() as u64;
        Ok(())
    }
}

fn lock(file: &File) -> io::Result<()> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(2)),
            Err(TryLockError::WouldBlock) => {
                return Err(io::Error::other("another client has it open; close that first"));
            }
            locked => return Ok(locked?),
        }
    }
}

fn parse_header(bytes: &[u8]) -> Result<u128, String> {
    let fields = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
    match fields.map(|(format, rest)| (u32::from_le_bytes(*format), rest.first_chunk())) {
        Some((FORMAT, Some(id))) => Ok(u128::from_le_bytes(*id)),
        Some((newer, _)) if newer > FORMAT => {
            Err(format!("its journal has format {newer}, and this release reads up to {FORMAT}; upgrade Kneepoint"))
        }
        _ => Err(format!("its {JOURNAL_NAME} is damaged or not Kneepoint's; move that file away to start afresh")),
    }
}

/// Reads the last submit's records, up to one that is torn or left over from an earlier submit, and gives their length.
fn replay(records: &[u8]) -> (Option<Unanswered>, usize) {
    let Some((JournalRecord::Intent { id, files }, rest)) = next_record(records) else { return (None, 0) };
    match next_record(rest) {
        Some((JournalRecord::Candidate { id: candidate }, rest)) if candidate == id => match next_record(rest) {
            Some((JournalRecord::Settled { id: settled, .. }, _)) if settled == id => (None, 0),
            _ => (Some(Unanswered { id, files }), records.len() - rest.len()),
        },
        _ => (None, 0),
    }
}

fn next_record(bytes: &[u8]) -> Option<(JournalRecord, &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (checksum, rest) = rest.split_at_checked(CHECKSUM_BYTES)?;
    let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    hash_of(body).starts_with(checksum).then(|| Some((frame::decode(body).ok()?, rest)))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_torn_at_any_byte_leaves_the_state_before_it() {
        let dir = tempfile::tempdir().unwrap();
        let (mut journal, _) = Journal::open(dir.path()).unwrap();
        let files = vec![NewFile { path: "a".into(), hash: [7; 32] }];
        let records = || std::fs::read(dir.path().join(JOURNAL_NAME)).unwrap().split_off(BLOCK);
        let mut before = (records(), None);
        // The second submit overwrites the first, whose leftovers must not count.
        for (id, step) in [1, 2].into_iter().flat_map(|id| (0..3).map(move |step| (id, step))) {
            match step {
                0 => journal.intent(id, &files).unwrap(),
                1 => journal.candidate(id).unwrap(),
                _ => journal.settle(id, Some(9)).unwrap(),
            }
            let after = (records(), (step == 1).then(|| Unanswered { id, files: files.clone() }));
            assert_eq!(replay(&after.0).0, after.1);
            for cut in 0..journal.end as usize - BLOCK {
                let torn = [&after.0[..cut], &before.0[cut..]].concat();
                assert_eq!(&replay(&torn).0, if torn == after.0 { &after.1 } else { &before.1 }, "{id} {step} {cut}");
            }
            before = after;
        }
    }

    #[test]
    fn a_newer_or_foreign_journal_is_refused_and_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join(JOURNAL_NAME);
        for (bytes, message) in
            [([MAGIC, &[2, 0, 0, 0][..]].concat(), "format 2"), (b"notes".to_vec(), "not Kneepoint's")]
        {
            std::fs::write(&path, &bytes).unwrap();
            let error = Journal::open(dir.path()).err().unwrap().to_string();
            assert!(error.contains(message), "{error}");
            assert_eq!(std::fs::read(&path).unwrap(), bytes);
        }
    }
}
