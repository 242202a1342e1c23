//! The file in which runs keep count of their units, and the locks that let them share it.
//!
//! `LEDGER.lock` is held for each change. `LEDGER.ID.lock` is held for as long as a run lives: the kernel
//! lets go of it when the run is killed, which no reused process id or other container can confuse.

use crate::error::Context;
use crate::input::read_text;
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

const VERSION: u64 = 1;
const MAX_BYTES: u64 = 1 << 20;
/// A change takes milliseconds, so a lock held this long belongs to a suspended process.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Ledger {
    version: u64,
    /// Units of the runs that have ended, by month.
    pub used: BTreeMap<String, f64>,
    /// Runs under way, and killed ones that no later run has found yet.
    pub bookings: Vec<Reservation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reservation {
    pub id: u32,
    /// When the run began. All of it is charged to that month.
    pub month: String,
    pub reserved: f64,
    pub used: f64,
}

impl Ledger {
    pub fn charge(&mut self, entry: &Reservation) {
        let used = self.used.entry(entry.month.clone()).or_default();
        *used = rounded(*used + entry.used);
    }

    fn parse(text: &str) -> Result<Self, String> {
        let damaged = |cause: &dyn std::fmt::Display| {
            format!("is damaged ({cause}); repair it, or move it away to start the count again")
        };
        let value: serde_json::Value = serde_json::from_str(text).map_err(|cause| damaged(&cause))?;
        if let Some(version) = value["version"].as_u64().filter(|version| *version > VERSION) {
            return Err(format!(
                "has version {version}, and this Kneepoint reads version {VERSION}; upgrade Kneepoint"
            ));
        }
        let ledger: Self = serde_json::from_str(text).map_err(|cause| damaged(&cause))?;
        let booked = ledger.bookings.iter().flat_map(|entry| [&entry.reserved, &entry.used]);
        if ledger.used.values().chain(booked).any(|units| *units < 0.0) {
            return Err(damaged(&"it holds a negative number of units"));
        }
        Ok(ledger)
    }
}

/// `2026-01`, in UTC.
pub(super) fn month_of(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time.max(UNIX_EPOCH)).to_string().chars().take(7).collect()
}

/// A number of units a month, and where they are counted.
#[derive(Clone, Debug)]
pub(super) struct Allowance {
    monthly: f64,
    path: PathBuf,
}

impl Allowance {
    pub fn new(monthly: f64, path: PathBuf) -> Self {
        // Saving replaces the file, which must not be a link to the shared one.
        Self { monthly, path: path.canonicalize().unwrap_or(path) }
    }

    /// Needs no lock, since the file is only ever replaced whole.
    pub fn read(&self) -> Result<Ledger> {
        if self.path.symlink_metadata().is_err_and(|cause| cause.kind() == ErrorKind::NotFound) {
            return Ok(Ledger { version: VERSION, used: BTreeMap::new(), bookings: Vec::new() });
        }
        Ledger::parse(&read_text(&self.path, MAX_BYTES)?)
            .map_err(|fault| Error::Refused(format!("the ledger {} {fault}", self.path.display())))
    }

    /// A month's units that are left, used, and booked by runs under way.
    pub fn balance(&self, ledger: &Ledger, now: SystemTime) -> [f64; 3] {
        let month = month_of(now);
        let (mut used, mut held) = (ledger.used.get(&month).copied().unwrap_or_default(), 0.0);
        for entry in ledger.bookings.iter().filter(|entry| entry.month == month) {
            if self.is_running(entry) {
                held += entry.reserved.max(entry.used);
            } else {
                used += entry.used;
            }
        }
        [(self.monthly - used - held).max(0.0), used, held].map(rounded)
    }

    /// Why `units` more do not fit this month, if they do not.
    pub fn shortfall(&self, ledger: &Ledger, units: f64, now: SystemTime) -> Option<String> {
        let (month, units, [left, used, held]) = (month_of(now), rounded(units), self.balance(ledger, now));
        (units > left).then(|| {
            format!(
                "the run needs {units} units, and {left} of units.monthly = {} are left for {month} ({used} used, \
                 {held} booked by runs under way)",
                self.monthly
            )
        })
    }

    /// When in doubt, a run counts as alive and keeps its booking.
    fn is_running(&self, entry: &Reservation) -> bool {
        match File::open(self.sign_of_life(entry.id)) {
            Ok(sign) => sign.try_lock_shared().is_err(),
            Err(cause) => cause.kind() != ErrorKind::NotFound,
        }
    }

    pub fn sign_of_life(&self, id: u32) -> PathBuf {
        self.path.with_added_extension(format!("{id}.lock"))
    }

    /// Reads the ledger for a change, with the bookings of killed runs closed.
    pub fn lock(&self) -> Result<Locked<'_>> {
        let lock = Lock::take(&self.path.with_added_extension("lock")).map_err(|cause| self.unwritable(cause))?;
        let mut ledger = self.read()?;
        let killed: Vec<Reservation> = ledger.bookings.extract_if(.., |entry| !self.is_running(entry)).collect();
        for entry in &killed {
            ledger.charge(entry);
            let _ = fs::remove_file(self.sign_of_life(entry.id));
        }
        Ok(Locked { allowance: self, ledger, _lock: lock })
    }

    pub fn unwritable(&self, cause: io::Error) -> Error {
        let remedy = "every user of a ledger must be able to write to its folder";
        let remedy = if cause.kind() == ErrorKind::PermissionDenied { format!("; {remedy}") } else { String::new() };
        Error::Refused(format!("cannot update the ledger {}: {cause}{remedy}", self.path.display()))
    }
}

/// The ledger while nobody else can change it.
pub(super) struct Locked<'a> {
    pub allowance: &'a Allowance,
    pub ledger: Ledger,
    _lock: Lock,
}

impl Locked<'_> {
    pub fn save(self) -> Result<()> {
        let text = serde_json::to_string_pretty(&self.ledger).or_fail("cannot encode the ledger")? + "\n";
        replace(&self.allowance.path, &text).map_err(|cause| self.allowance.unwritable(cause))
    }
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    // One name will do under the lock, and the draft of a killed run is swept up by the next.
    let draft_path = path.with_added_extension("new");
    let _ = fs::remove_file(&draft_path);
    let mut draft = File::create_new(&draft_path)?;
    if let Ok(old) = path.metadata() {
        draft.set_permissions(old.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.sync_all()?;
    fs::rename(draft_path, path)
}

#[derive(Debug)]
pub(super) struct Lock(File);

impl Lock {
    pub fn take(path: &Path) -> io::Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        // Another user's lock file may be read-only, which is enough to lock it.
        let file =
            File::options().append(true).create(true).open(path).or_else(|cause| File::open(path).or(Err(cause)))?;
        let began = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(cause)) => return Err(cause),
                Err(TryLockError::WouldBlock) if began.elapsed() > LOCK_PATIENCE => {
                    return Err(io::Error::other(format!("another run holds {}; resume or end it", path.display())));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing alone would leave it locked while a child that another thread just forked has a copy.
        let _ = self.0.unlock();
    }
}

/// To the microsecond, so that three trials of 0.1 s fit a ceiling of 0.3 s.
pub(super) fn rounded(seconds: f64) -> f64 {
    // Adding zero turns a negative zero into the plain one.
    (seconds * 1e6).round() / 1e6 + 0.0
}
