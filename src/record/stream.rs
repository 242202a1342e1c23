//! What is measured of an operation whose reply is a stream of messages.

use super::Histogram;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A length of time that an operation has, and that an objective can limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TimeMeasure {
    Latency,
    FirstMessage,
    Gap,
    TimePerToken,
}

impl TimeMeasure {
    /// `p95`, or `first message p95`.
    pub fn name(self, q: f64) -> String {
        let what = match self {
            Self::Latency => "",
            Self::FirstMessage => "first message ",
            Self::Gap => "gap ",
            Self::TimePerToken => "time per token ",
        };
        format!("{what}p{:.0}", q * 100.0)
    }
}

/// One streaming operation's share of a trial.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct StreamRecord {
    /// From when an operation was due until its first message, or a model's first token.
    pub first_message: Histogram,
    /// From each message to the next.
    pub gaps: Histogram,
    /// Messages that arrived in the window.
    pub messages: u64,
    /// With `stream = "openai"`.
    pub tokens: Option<TokenRecord>,
}

/// What a model server wrote in a trial.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TokenRecord {
    /// For each reply, its time after the first token, over its other tokens.
    pub time_per_token: Histogram,
    /// Output tokens of the replies that ended in the window.
    pub output: u64,
    /// Those replies, if they met every objective.
    pub good_replies: u64,
    /// Output tokens of warm-up, window and drain.
    pub output_total: u64,
    /// Replies of any phase that had no `usage`, and whose chunks were counted instead.
    pub replies_without_usage: u64,
}

impl super::OperationRecord {
    pub(crate) fn histogram(&self, measure: TimeMeasure) -> Option<&Histogram> {
        match measure {
            TimeMeasure::Latency => Some(&self.latency),
            TimeMeasure::FirstMessage => Some(&self.stream.as_ref()?.first_message),
            TimeMeasure::Gap => Some(&self.stream.as_ref()?.gaps),
            TimeMeasure::TimePerToken => Some(&self.stream.as_ref()?.tokens.as_ref()?.time_per_token),
        }
    }
}
