//! A subscriber that times spans and writes them through a bounded, lossy queue, and that knows what it lost.
//! tracing-subscriber's registry is not used: it closes spans through the thread's default subscriber.

use super::record::{Closed, End, Line, MAX_LOG_BYTES};
use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Metadata, Subscriber};

const QUEUE_SPANS: usize = 1 << 16;
/// The writer looks for work, so that closing a span never has to wake it.
const WRITE_EVERY: Duration = Duration::from_millis(10);

pub(crate) struct SpanLog {
    dispatch: Dispatch,
    /// Dropping it stops the writer.
    running: mpsc::Sender<()>,
    writer: JoinHandle<End>,
}

impl SpanLog {
    pub fn start(sink: impl Write + Send + 'static) -> io::Result<Self> {
        Self::with_limits(sink, QUEUE_SPANS, MAX_LOG_BYTES)
    }

    pub fn with_limits(sink: impl Write + Send + 'static, queue_spans: usize, log_bytes: u64) -> io::Result<Self> {
        let timer = Arc::new(SpanTimer { began: Instant::now(), queue_spans, state: Mutex::default() });
        let dispatch = Dispatch::new(timer.clone());
        let (running, stopped) = mpsc::channel();
        let writer = std::thread::Builder::new()
            .name("span log".into())
            .spawn(move || write_until_stopped(&timer, sink, log_bytes, &stopped))?;
        Ok(Self { dispatch, running, writer })
    }

    pub fn dispatch(&self) -> Dispatch {
        self.dispatch.clone()
    }

    /// Writes what is queued and the last line, and gives that line.
    pub fn finish(self) -> End {
        drop(self.running);
        self.writer.join().unwrap_or_else(|_| End { sink_error: Some("the writer panicked".into()), ..End::default() })
    }
}

fn write_until_stopped(timer: &SpanTimer, mut sink: impl Write, mut room: u64, stopped: &mpsc::Receiver<()>) -> End {
    let mut end = End::default();
    let (mut batch, mut text) = (Vec::new(), Vec::new());
    let mut last_round = false;
    while !last_round {
        last_round = stopped.recv_timeout(WRITE_EVERY) != Err(RecvTimeoutError::Timeout);
        std::mem::swap(&mut batch, &mut timer.state().queue);
        let spans = batch.len() as u64;
        if room == 0 || end.sink_error.is_some() {
            batch.clear();
            end.dropped += spans;
            continue;
        }
        text.clear();
        for closed in batch.drain(..) {
            push_line(&Line::Close(closed), &mut text);
        }
        room = room.saturating_sub(text.len() as u64);
        match sink.write_all(&text) {
            Ok(()) => end.written += spans,
            Err(error) => {
                end.dropped += spans;
                end.sink_error = Some(error.to_string());
            }
        }
    }
    let state = timer.state();
    end.dropped += state.dropped + (state.open.len() + state.queue.len()) as u64;
    drop(state);
    // A failed write may have left half a line.
    let mut text = if end.sink_error.is_some() { vec![b'\n'] } else { Vec::new() };
    push_line(&Line::End(end.clone()), &mut text);
    if let Err(error) = sink.write_all(&text).and_then(|()| sink.flush()) {
        end.sink_error.get_or_insert(error.to_string());
    }
    end
}

fn push_line(line: &Line, text: &mut Vec<u8>) {
    serde_json::to_writer(&mut *text, line).expect("a vector takes any write");
    text.push(b'\n');
}

struct SpanTimer {
    began: Instant,
    queue_spans: usize,
    state: Mutex<LogState>,
}

#[derive(Default)]
struct LogState {
    last_id: u64,
    open: HashMap<u64, Open>,
    queue: Vec<Closed<'static>>,
    dropped: u64,
}

struct Open {
    record: Closed<'static>,
    handles: u32,
    entered_ns: u64,
}

impl SpanTimer {
    fn state(&self) -> MutexGuard<'_, LogState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now_ns(&self) -> u64 {
        self.began.elapsed().as_nanos() as u64
    }

    fn update(&self, id: &Id, change: impl FnOnce(&mut Open)) {
        self.state().open.get_mut(&id.into_u64()).map(change);
    }
}

impl Subscriber for SpanTimer {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_span()
    }

    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        let mut record = Closed { span: attributes.metadata().name().into(), ..Closed::default() };
        let mut state = self.state();
        if let Some(Open { record: parent, .. }) = attributes.parent().and_then(|id| state.open.get(&id.into_u64())) {
            record = Closed { span: record.span, parent: Some(parent.span.clone()), busy_ns: 0, ..parent.clone() };
        }
        attributes.record(&mut record);
        record.start_ns = self.now_ns();
        state.last_id += 1;
        let id = state.last_id;
        state.open.insert(id, Open { record, handles: 1, entered_ns: 0 });
        Id::from_u64(id)
    }

    fn enter(&self, id: &Id) {
        self.update(id, |open| open.entered_ns = self.now_ns());
    }

    fn exit(&self, id: &Id) {
        self.update(id, |open| open.record.busy_ns += self.now_ns().saturating_sub(open.entered_ns));
    }

    fn clone_span(&self, id: &Id) -> Id {
        self.update(id, |open| open.handles += 1);
        id.clone()
    }

    fn try_close(&self, id: Id) -> bool {
        let mut state = self.state();
        let LogState { open, queue, dropped, .. } = &mut *state;
        let std::collections::hash_map::Entry::Occupied(mut span) = open.entry(id.into_u64()) else { return false };
        span.get_mut().handles -= 1;
        if span.get().handles > 0 {
            return false;
        }
        let mut record = span.remove().record;
        record.idle_ns = self.now_ns().saturating_sub(record.start_ns + record.busy_ns);
        if queue.len() < self.queue_spans {
            queue.push(record);
        } else {
            *dropped += 1;
        }
        true
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, _: &Event<'_>) {}
}

impl Visit for Closed<'static> {
    fn record_u64(&mut self, field: &Field, value: u64) {
        match field.name() {
            "session" => self.session = value,
            "request" => self.request = value,
            _ => {}
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "rpc" {
            self.rpc = Some(Cow::Owned(value.to_owned()));
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
}
