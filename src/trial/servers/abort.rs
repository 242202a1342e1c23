//! How the harness waits for its own calls: with plain timers, and an eye on the cancel flag and the disk.

use crate::error::Context as _;
use crate::load::Timer;
use crate::process::free_bytes;
use crate::{Cancel, Error, Result, humanize};
use std::path::Path;
use std::pin::Pin;
use std::time::{Duration, Instant};

/// Left free on the trial's filesystem, or a quarter of what was free if that is less.
const DISK_RESERVE: u64 = 256 << 20;

/// The reasons to abandon a trial wherever it is.
#[derive(Clone)]
pub(crate) struct AbortCheck<'a> {
    pub cancel: &'a Cancel,
    dir: &'a Path,
    reserve: u64,
}

pub(crate) struct TokioTimer(Instant);

impl<'a> AbortCheck<'a> {
    pub fn new(cancel: &'a Cancel, dir: &'a Path) -> Self {
        Self { cancel, dir, reserve: free_bytes(dir).map_or(0, |free| (free / 4).clamp(1 << 20, DISK_RESERVE)) }
    }

    pub fn check(&self) -> Result<()> {
        self.cancel.check()?;
        match free_bytes(self.dir).filter(|&free| free < self.reserve) {
            Some(free) => Err(Error::Failed(format!(
                "stopped before the disk fills: only {} is left for {}; shorten the trials, or give --temp-dir a \
                 filesystem with more room",
                humanize::bytes(free as f64),
                self.dir.display()
            ))),
            None => Ok(()),
        }
    }

    /// Runs some calls on this thread. Their connections are closed by the time it returns.
    pub fn block_on<T>(&self, work: impl AsyncFnOnce(&TokioTimer) -> Result<T>) -> Result<T> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default());
        runtime.or_fail("cannot start a runtime")?.block_on(async {
            let watch = async {
                loop {
                    self.check()?;
                    tokio::time::sleep(Cancel::POLL).await;
                }
            };
            let timer = TokioTimer(Instant::now());
            tokio::select! {
                biased;
                outcome = watch => outcome,
                outcome = Box::pin(work(&timer)) => outcome,
            }
        })
    }
}

impl Timer for TokioTimer {
    fn now(&self) -> u64 {
        self.0.elapsed().as_nanos() as u64
    }

    async fn within<T>(&self, start: u64, limit: Duration, work: Pin<&mut impl Future<Output = T>>) -> Option<T> {
        tokio::time::timeout_at((self.0 + Duration::from_nanos(start) + limit).into(), work).await.ok()
    }
}
