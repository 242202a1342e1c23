//! A run's events as data, numbered so that a reader can go on where it stopped.

use crate::ScheduledTrial;
use crate::record::{Activity, Level};
use crate::report::view::progress::LiveSecond;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::VecDeque;
use std::sync::Arc;

/// About an hour of load.
const MOST_KEPT: usize = 4096;

/// How a run stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunStatus {
    Queued,
    #[default]
    Running,
    Complete,
    Interrupted,
    Failed,
}

/// Something that happened in a run.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schemars(rename = "RunEvent")]
#[expect(clippy::large_enum_variant, reason = "a trial has only a few events")]
pub(crate) enum Notice {
    /// It waits for another run.
    Queued,
    Started {
        trial_count: usize,
        scheduled_seconds: f64,
    },
    Building {
        name: String,
    },
    /// A commit or a setting is passed over.
    Skipped {
        name: String,
        reason: String,
    },
    TrialStarted {
        number: usize,
        of: usize,
        seconds_left: f64,
        trial: ScheduledTrial,
    },
    Phase {
        phase: Activity,
    },
    Second(LiveSecond),
    TrialFinished {
        workload: String,
        value: Level,
        repeat: u32,
        samples: u64,
        errors: u64,
        throughput: Option<f64>,
        p99_ms: Option<f64>,
        /// Some operations were never sent, so the true p99 is at least that.
        lower_bound: bool,
        finding_count: usize,
    },
    CrashChecked {
        finding_count: usize,
    },
    /// The stop rule keeps a workload from going higher.
    PassStopped {
        workload: String,
        value: Level,
        reason: String,
    },
    /// The results so far have changed.
    Results,
    /// Always the last.
    Ended {
        status: RunStatus,
        error: Option<String>,
    },
    /// So many events before the next are no longer kept. It has no id.
    Gap {
        missed: u64,
    },
}

/// A notice as it is sent.
#[derive(Clone)]
pub(crate) struct SentNotice {
    pub id: Option<u64>,
    pub name: Arc<str>,
    pub json: Arc<str>,
}

impl Notice {
    fn sent(&self, id: Option<u64>) -> SentNotice {
        let json = serde_json::to_value(self).expect("every key is a string");
        SentNotice { id, name: json["type"].as_str().unwrap_or_default().into(), json: json.to_string().into() }
    }
}

#[derive(Default)]
pub(crate) struct Feed {
    kept: VecDeque<SentNotice>,
    last_id: u64,
}

impl Feed {
    pub(super) fn push(&mut self, notice: &Notice) {
        if self.kept.len() == MOST_KEPT {
            self.kept.pop_front();
        }
        self.last_id += 1;
        self.kept.push_back(notice.sent(Some(self.last_id)));
    }

    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    /// What a reader gets next who has seen `seen`, and what it has seen then.
    pub fn after(&self, seen: u64) -> Option<(SentNotice, u64)> {
        let dropped = self.last_id - self.kept.len() as u64;
        match seen.checked_sub(dropped) {
            Some(position) => Some((self.kept.get(usize::try_from(position).ok()?)?.clone(), seen + 1)),
            None => Some((Notice::Gap { missed: dropped - seen }.sent(None), dropped)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_fell_behind_is_told_how_much_it_missed() {
        let mut feed = Feed::default();
        (0..MOST_KEPT + 10).for_each(|_| feed.push(&Notice::Results));
        let (gap, seen) = feed.after(3).unwrap();
        assert_eq!((gap.id, &*gap.json, seen), (None, r#"{"type":"gap","missed":7}"#, 10));
        assert_eq!(feed.after(seen).unwrap().0.id, Some(11));
        assert_eq!((feed.kept.len(), feed.after(feed.last_id()).is_none()), (MOST_KEPT, true));
    }
}
