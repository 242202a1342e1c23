//! One run's units: booked whole at the start, spent trial by trial, and the rest returned.

use super::ledger::{Allowance, Lock, Locked, Reservation, month_of, rounded};
use crate::record::Units;
use crate::{Error, Result};
use std::time::SystemTime;

/// Dropping it settles it.
#[derive(Debug)]
pub(crate) struct Booking {
    entry: Reservation,
    /// Rounded only as a whole, so that the trials add up to what was reserved.
    spent: f64,
    /// The ledger and this run's sign of life. `None` without `[units]`, and once settled.
    shared: Option<(Allowance, Lock)>,
}

impl Booking {
    pub(super) fn without_ledger(seconds: f64, now: SystemTime) -> Self {
        let entry = Reservation { id: rand::random(), month: month_of(now), reserved: rounded(seconds), used: 0.0 };
        Self { entry, spent: 0.0, shared: None }
    }

    pub(super) fn enter(mut locked: Locked<'_>, seconds: f64, now: SystemTime) -> Result<Self> {
        let mut booking = Self::without_ledger(seconds, now);
        let allowance = locked.allowance;
        let sign_path = allowance.sign_of_life(booking.entry.id);
        let sign_of_life = Lock::take(&sign_path).map_err(|cause| allowance.unwritable(cause))?;
        locked.ledger.bookings.push(booking.entry.clone());
        locked.save().inspect_err(|_| drop(std::fs::remove_file(&sign_path)))?;
        booking.shared = Some((allowance.clone(), sign_of_life));
        Ok(booking)
    }

    /// Charges a trial as it begins, so that a killed run has paid for all that it started.
    pub fn spend(&mut self, seconds: f64) -> Result<()> {
        let spent = self.spent + seconds;
        let entry = Reservation { used: rounded(spent), ..self.entry.clone() };
        if let Some((allowance, _)) = &self.shared {
            self.rewrite(allowance, |locked| locked.ledger.bookings.push(entry.clone()))?;
        }
        (self.spent, self.entry) = (spent, entry);
        Ok(())
    }

    /// Takes back what a trial was charged for and did not need.
    pub fn refund(&mut self, seconds: f64) -> Result<()> {
        self.spend(-seconds.clamp(0.0, self.spent))
    }

    /// What settling now would give. It stays true if settling fails: the next run then returns the rest.
    pub fn units(&self) -> Units {
        let Reservation { reserved, used, .. } = self.entry;
        Units { reserved, used, returned: rounded((reserved - used).max(0.0)) }
    }

    pub fn settle(mut self) -> Result<Units> {
        self.close().map(|()| self.units())
    }

    fn close(&mut self) -> Result<()> {
        let Some((allowance, _sign_of_life)) = self.shared.take() else { return Ok(()) };
        let settled = self.rewrite(&allowance, |locked| locked.ledger.charge(&self.entry));
        let _ = std::fs::remove_file(allowance.sign_of_life(self.entry.id));
        settled
    }

    /// Takes this run's entry out of the ledger, and lets `change` put in what replaces it.
    fn rewrite(&self, allowance: &Allowance, change: impl FnOnce(&mut Locked<'_>)) -> Result<()> {
        let saved = allowance.lock().and_then(|mut locked| {
            locked.ledger.bookings.retain(|entry| entry.id != self.entry.id);
            change(&mut locked);
            locked.save()
        });
        // The run has begun, so this is no refusal any more.
        saved.map_err(|error| Error::Failed(error.to_string()))
    }
}

impl Drop for Booking {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
