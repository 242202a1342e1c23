//! A child's output, read as it comes and forgotten but for its end and a few unusual lines.
//! Unlike a log file, this cannot fill the disk, count as the server's writes, or lose the words "disk full".

use super::distinct_lines::DistinctLines;
use crate::humanize::LINES_LEFT_OUT;
use crate::process::account::Account;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};

const TAIL_BYTES: usize = 4096;
const TAIL_LINES: usize = 20;
/// The most that Linux grants an ordinary user by default.
const PIPE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 1 << 16;
const FEW_BYTES: usize = CHUNK_BYTES / 4;

pub(super) struct OutputPipe {
    /// `None` once every writer has closed it.
    pipe: Option<PipeReader>,
    end: Vec<u8>,
    was_cut: bool,
    distinct: DistinctLines,
}

/// How much a drain found.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum OutputRate {
    Idle,
    /// So little that even a pipe of the default size can be left alone for a moment.
    Low,
    High,
}

impl OutputPipe {
    pub fn new(account: Option<&Account>) -> io::Result<(Self, PipeWriter)> {
        let (pipe, sink) = io::pipe()?;
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        // Room for a burst while the keeper waits for a core. A smaller pipe still works.
        #[cfg(target_os = "linux")]
        let _ = fcntl(&pipe, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32));
        if let Some(account) = account {
            // Opening /dev/stderr, as many configurations do, takes the pipe's owner.
            let _ = std::os::unix::fs::fchown(&sink, Some(account.uid), Some(account.gid));
        }
        Ok((Self { pipe: Some(pipe), end: Vec::new(), was_cut: false, distinct: DistinctLines::default() }, sink))
    }

    pub fn source(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// Reads at most one pipeful, so that an endless writer cannot keep the keeper from its other work.
    pub fn drain(&mut self) -> OutputRate {
        let mut chunk = [0; CHUNK_BYTES];
        let mut total = 0;
        while total < PIPE_BYTES
            && let Some(pipe) = &mut self.pipe
        {
            match pipe.read(&mut chunk) {
                Ok(0) => self.pipe = None,
                Ok(length) => {
                    total += length;
                    self.keep(&chunk[..length]);
                }
                Err(_) => break,
            }
        }
        match total {
            0 => OutputRate::Idle,
            1..FEW_BYTES => OutputRate::Low,
            _ => OutputRate::High,
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.distinct.read(bytes);
        self.end.extend_from_slice(bytes);
        let excess = self.end.len().saturating_sub(TAIL_BYTES);
        self.was_cut |= excess > 0;
        self.end.drain(..excess);
    }

    /// The last whole lines written so far, after any earlier ones that are unlike them.
    pub fn tail(&mut self) -> String {
        self.drain();
        let text = String::from_utf8_lossy(&self.end);
        let lines: Vec<&str> = text.trim_end().lines().collect();
        let starts_mid_line = self.was_cut && lines.len() > 1;
        let last = &lines[lines.len().saturating_sub(TAIL_LINES).max(usize::from(starts_mid_line))..];
        let earlier = self.distinct.unlike(last);
        if earlier.is_empty() {
            last.join("\n")
        } else {
            format!("{}{LINES_LEFT_OUT}{}", earlier.join("\n"), last.join("\n"))
        }
    }
}
