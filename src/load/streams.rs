//! Window accounting for the messages of a streaming operation.

use crate::record::{Histogram, Objective, Recorder, StreamRecord, TimeMeasure, TokenRecord};
use std::ops::Range;

/// What a worker tells of a stream as it goes. Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum StreamEvent {
    /// An operation's first message, so long after the operation was sent.
    First { after: u64 },
    /// A later message. The first of a flow's later stream has no gap.
    Next { gap: Option<u64> },
    /// A model's reply has passed its checks.
    Reply(ModelReply),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ModelReply {
    /// From sending to the first token, and from there to the last chunk.
    pub first_token: u64,
    pub generation: u64,
    pub tokens: u64,
    pub has_usage: bool,
}

#[derive(Default)]
pub(super) struct StreamTally {
    pub first_message: Recorder,
    gaps: Recorder,
    messages: u64,
    /// Their histogram is filled from the recorder at the end.
    tokens: Option<(TokenRecord, Recorder)>,
}

impl StreamTally {
    /// `late` is how long after its due time the operation was sent.
    pub fn record(&mut self, event: StreamEvent, at: u64, late: u64, window: &Range<u64>, objective: Objective) {
        let (is_sample, is_in_window) = (at >= window.start, window.contains(&at));
        match event {
            StreamEvent::First { after } if is_sample => self.first_message.record(late + after),
            // The drain has less load than the window, so only a gap that began before it counts.
            StreamEvent::Next { gap: Some(gap) } if is_sample && at - gap < window.end => self.gaps.record(gap),
            StreamEvent::Reply(reply) => {
                let (counts, time_per_token) = self.tokens.get_or_insert_default();
                let each = reply.generation.checked_div(reply.tokens.saturating_sub(1));
                if is_sample && let Some(each) = each {
                    time_per_token.record(each);
                }
                let first = late + reply.first_token;
                let times = [
                    (TimeMeasure::FirstMessage, first),
                    (TimeMeasure::TimePerToken, each.unwrap_or(0)),
                    (TimeMeasure::Latency, first + reply.generation),
                ];
                let is_good = times
                    .iter()
                    .all(|&(measure, ns)| objective.loosest_ms(measure).is_none_or(|ms| ns as f64 <= ms * 1e6));
                counts.output = counts.output.saturating_add(if is_in_window { reply.tokens } else { 0 });
                counts.output_total = counts.output_total.saturating_add(reply.tokens);
                counts.good_replies += u64::from(is_good && is_in_window);
                counts.replies_without_usage += u64::from(!reply.has_usage);
                return;
            }
            _ => {}
        }
        self.messages += u64::from(is_in_window);
    }
}

pub(super) fn merge(threads: &[&StreamTally]) -> Option<Box<StreamRecord>> {
    let merged = |recorders: Vec<&Recorder>| {
        Histogram::merged(&recorders.into_iter().map(Recorder::snapshot).collect::<Vec<_>>())
    };
    let tokens: Vec<&(TokenRecord, Recorder)> = threads.iter().filter_map(|thread| thread.tokens.as_ref()).collect();
    let sum =
        |count: fn(&TokenRecord) -> u64| tokens.iter().map(|(counts, _)| count(counts)).fold(0, u64::saturating_add);
    let record = StreamRecord {
        first_message: merged(threads.iter().map(|thread| &thread.first_message).collect()),
        gaps: merged(threads.iter().map(|thread| &thread.gaps).collect()),
        messages: threads.iter().map(|thread| thread.messages).sum(),
        tokens: tokens.first().map(|_| TokenRecord {
            time_per_token: merged(tokens.iter().map(|(_, recorder)| recorder).collect()),
            output: sum(|counts| counts.output),
            good_replies: sum(|counts| counts.good_replies),
            output_total: sum(|counts| counts.output_total),
            replies_without_usage: sum(|counts| counts.replies_without_usage),
        }),
    };
    threads.first().map(|_| record.into())
}
