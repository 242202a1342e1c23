//! Keeps a run's page fresh: a stream of the pieces that have changed. A slow reader gets fewer, and the latest.

use super::run;
use crate::console::app::{App, HttpResult};
use crate::report::Document;
use crate::service::{Job, JobState, Live};
use axum::extract::{self, Path};
use axum::response::IntoResponse as _;
use axum::response::sse::{Event, Sse};
use serde_json::{Map, Value};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::timeout;

/// Drawing takes CPU from the measurement, here and in the browser.
const LEAST_GAP: Duration = Duration::from_millis(500);
/// With the least gap, a little over the time between two readings. The page takes a long silence for a lost connection.
const LONGEST_QUIET: Duration = Duration::from_millis(600);
const RECONNECT: Duration = Duration::from_secs(1);

/// The time of the last reading, and the results so far.
type LastSent = (Option<f64>, Option<Arc<dyn Document>>);

struct LiveClient {
    app: App,
    job: Job,
    live: watch::Receiver<Live>,
    has: Option<LastSent>,
    has_ending: bool,
    _permit: OwnedSemaphorePermit,
}

pub(super) async fn stream(extract::State(app): extract::State<App>, Path(id): Path<String>) -> HttpResult {
    let (job, _permit) = (app.job(id).await?, app.stream_permit()?);
    let reader = LiveClient { live: job.follow(), app, job, has: None, has_ending: false, _permit };
    let events = futures_util::stream::unfold(reader, |mut reader| async move {
        let pieces = Value::Object(reader.next().await?).to_string();
        Some((Ok::<_, Infallible>(Event::default().retry(RECONNECT).data(pieces)), reader))
    });
    Ok(Sse::new(events).into_response())
}

impl LiveClient {
    /// Each piece's markup by the id of its element.
    async fn next(&mut self) -> Option<Map<String, Value>> {
        if self.has_ending {
            return None;
        }
        if self.has.is_some() && !self.job.wait(LEAST_GAP).await.is_over() {
            let _ = timeout(LONGEST_QUIET, self.live.changed()).await;
        }
        let state = self.live.borrow_and_update().state.clone();
        if let Some(ending) = run::ending(&self.app, &self.job, &state) {
            self.has_ending = true;
            return Some(Map::from_iter([("run".into(), ending.into())]));
        }
        let now = match &state {
            JobState::Running(now) => (now.readings.back().map(|reading| reading.at_seconds), now.so_far.clone()),
            _ => (None, None),
        };
        let address = |document: &Arc<dyn Document>| Arc::as_ptr(document).addr();
        let had = self.has.replace(now.clone());
        let mut pieces = Map::from_iter([("status".into(), run::status(&self.app, &self.job, &state).into())]);
        if had.as_ref().is_none_or(|had| had.0 != now.0) {
            pieces.insert("seconds".into(), run::seconds(&state).into());
        }
        if had.is_none_or(|had| had.1.as_ref().map(address) != now.1.as_ref().map(address)) {
            pieces.insert("results".into(), run::results(&state).into());
        }
        Some(pieces)
    }
}
