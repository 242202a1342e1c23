//! Spans around the phases of a call. Each takes its subscriber from its parent and never from the
//! thread or the process, so a call without timings costs one branch a phase.

mod log;
mod record;

pub(crate) use log::SpanLog;
pub(crate) use record::{Closed, End, Line, MAX_LOG_BYTES};

/// The server's span log, in its log directory.
pub(crate) const SERVER_LOG: &str = "server.spans.jsonl";

/// The outermost span of a call, if `$trace` holds a dispatcher.
macro_rules! call_span {
    ($trace:expr, $name:literal, $($fields:tt)+) => {
        match $trace {
            Some(trace) => tracing::dispatcher::with_default(trace, || tracing::info_span!(parent: None, $name, $($fields)+)),
            None => tracing::Span::none(),
        }
    };
}

/// A span inside `$parent`, if that is being recorded.
macro_rules! phase {
    ($parent:expr, $name:literal $(, $($fields:tt)+)?) => {
        $parent
            .with_subscriber(|(parent, trace)| {
                tracing::dispatcher::with_default(trace, || tracing::info_span!(parent: parent, $name $(, $($fields)+)?))
            })
            .unwrap_or_else(tracing::Span::none)
    };
}

pub(crate) use {call_span, phase};
