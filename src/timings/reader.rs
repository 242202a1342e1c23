//! Reads one span log within bounds, and finds whatever shows that it is not whole.

use crate::store::spans::{Closed, End, Line};
use crate::{Cancel, humanize};
use std::io::{self, BufRead as _, BufReader, Read};

/// Names end up in reports, and no real one comes near this.
const MAX_NAME_BYTES: usize = 128;

/// Where reading stops, so that a log of any size takes bounded time and memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub log_bytes: u64,
    pub line_bytes: u64,
    pub requests: usize,
    pub phases: usize,
}

/// Why reading ended before the log did.
#[derive(Debug)]
pub(super) enum EarlyEnd {
    Bound(String),
    Unreadable(io::Error),
    Interrupted,
}

#[derive(Debug, Default)]
pub(super) struct LogScan {
    spans: u64,
    malformed: u64,
    first_malformed: Option<u64>,
    pub end: Option<End>,
    pub stop: Option<EarlyEnd>,
}

impl LogScan {
    pub fn of(
        log: io::Result<impl Read>,
        bounds: Bounds,
        cancel: &Cancel,
        take: impl FnMut(&Closed) -> Result<(), EarlyEnd>,
    ) -> Self {
        let mut scan = Self::default();
        scan.stop = log.map_err(EarlyEnd::Unreadable).and_then(|log| scan.read(log, bounds, cancel, take)).err();
        scan
    }

    fn read(
        &mut self,
        log: impl Read,
        bounds: Bounds,
        cancel: &Cancel,
        mut take: impl FnMut(&Closed) -> Result<(), EarlyEnd>,
    ) -> Result<(), EarlyEnd> {
        let mut log = BufReader::with_capacity(64 << 10, log.take(bounds.log_bytes + 1));
        let (mut line, mut bytes) = (Vec::new(), 0);
        for number in 1.. {
            cancel.check().map_err(|_| EarlyEnd::Interrupted)?;
            line.clear();
            let length =
                (&mut log).take(bounds.line_bytes + 1).read_until(b'\n', &mut line).map_err(EarlyEnd::Unreadable)?;
            bytes += length as u64;
            if bytes > bounds.log_bytes {
                return Err(EarlyEnd::Bound(format!("{} a log", humanize::bytes(bounds.log_bytes as f64))));
            }
            if length as u64 > bounds.line_bytes {
                return Err(EarlyEnd::Bound(format!("{} a line", humanize::bytes(bounds.line_bytes as f64))));
            }
            if line.last() != Some(&b'\n') {
                // Half a line is where the log was cut, whatever came before it.
                self.end.take_if(|_| length > 0);
                break;
            }
            match serde_json::from_slice(&line) {
                Ok(Line::Close(span)) if self.end.is_none() && has_short_names(&span) => {
                    take(&span)?;
                    self.spans += 1;
                }
                Ok(Line::End(end)) if self.end.is_none() => self.end = Some(end),
                _ => {
                    self.malformed += 1;
                    self.first_malformed.get_or_insert(number);
                }
            }
        }
        Ok(())
    }

    /// Empty for a whole log. `side` is `client` or `server`.
    pub fn problems(&self, side: &str) -> Vec<String> {
        let mut problems = Vec::new();
        if let Some(first) = self.first_malformed {
            let lines = humanize::counted(self.malformed, "malformed line");
            problems.push(format!("the {side}'s log has {lines}, the first at line {first}"));
        }
        match &self.end {
            Some(End { sink_error: Some(error), .. }) => {
                let error = humanize::printable(&humanize::cut(error, 200));
                problems.push(format!("the {side} could not write its log: {error}; check the disk"));
            }
            Some(End { dropped: dropped @ 1.., .. }) => {
                problems.push(format!(
                    "the {side} dropped {}; use fewer clients or a shorter run",
                    humanize::counted(*dropped, "span")
                ));
            }
            _ => {}
        }
        problems.extend(match (&self.stop, &self.end) {
            (Some(EarlyEnd::Bound(bound)), _) => {
                Some(format!("reading the {side}'s log stopped at the limit of {bound}; use a shorter run"))
            }
            (Some(EarlyEnd::Unreadable(error)), _) => Some(format!("the {side}'s log cannot be read: {error}")),
            (Some(EarlyEnd::Interrupted), _) => Some(format!("reading the {side}'s log was interrupted")),
            (None, None) => {
                Some(format!("the {side}'s log is truncated: the {side} was killed, or could not write it"))
            }
            (None, Some(end)) => (end.written != self.spans).then(|| {
                let (written, read) = (humanize::counted(end.written, "span"), humanize::count(self.spans));
                format!("the {side} wrote {written}, and its log holds {read}")
            }),
        });
        problems
    }
}

fn has_short_names(span: &Closed) -> bool {
    [Some(&span.span), span.parent.as_ref(), span.rpc.as_ref()]
        .into_iter()
        .flatten()
        .all(|name| name.len() <= MAX_NAME_BYTES)
}
