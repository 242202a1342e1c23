//! `--timings`: collects the span logs of a trial's client and server, and sums them up by phase.

mod reader;
mod sums;
#[cfg(test)]
mod tests;

use crate::error::Context as _;
use crate::record::Timings;
use crate::store::spans::{MAX_LOG_BYTES, SERVER_LOG, SpanLog};
use crate::{Cancel, Result};
use reader::Bounds;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use sums::PhaseSums;
use tracing::Dispatch;

const CLIENT_LOG: &str = "client.spans.jsonl";

const BOUNDS: Bounds = Bounds { log_bytes: MAX_LOG_BYTES, line_bytes: 256 << 10, requests: 100_000, phases: 512 };

/// One trial's span logs. They stay in their directory, and go when the trial's does.
pub(crate) struct SpanCapture {
    dir: PathBuf,
    log: SpanLog,
}

impl SpanCapture {
    /// Makes `dir`, which the server is to be given as its `--log-dir`.
    pub fn start(dir: &Path) -> Result<Self> {
        let file = fs::create_dir_all(dir).and_then(|()| File::create(dir.join(CLIENT_LOG)));
        let log =
            file.and_then(SpanLog::start).or_fail(format_args!("cannot write a span log in {}", dir.display()))?;
        Ok(Self { dir: dir.into(), log })
    }

    /// Where the client's spans go.
    pub fn dispatch(&self) -> Dispatch {
        self.log.dispatch()
    }

    /// Reads both logs. The server must have stopped, since it ends its log as it does.
    pub fn finish(self, cancel: &Cancel) -> Timings {
        let client_end = self.log.finish();
        let mut sums = PhaseSums::new(BOUNDS, cancel);
        sums.read_client(File::open(self.dir.join(CLIENT_LOG)), Some(client_end));
        sums.read_server(File::open(self.dir.join(SERVER_LOG)));
        sums.into_timings()
    }
}
