//! A run's events as a stream. Each reader takes them at its own pace from the run's backlog.

use crate::console::app::{App, HttpResult};
use crate::console::problem::Problem;
use axum::extract::{Path, State};
use axum::response::IntoResponse as _;
use axum::response::sse::{Event, KeepAlive, Sse};
use http::{HeaderMap, StatusCode};
use std::convert::Infallible;

pub(super) async fn stream(State(app): State<App>, Path(id): Path<String>, headers: HeaderMap) -> HttpResult {
    let (job, permit) = (app.job(id).await?, app.stream_permit()?);
    let given = headers.get("last-event-id").filter(|id| !id.is_empty());
    let seen = given.map_or(Some(0), |id| id.to_str().ok()?.parse::<u64>().ok());
    let seen =
        seen.ok_or(Problem::new(StatusCode::BAD_REQUEST, "Last-Event-ID is not a number; send an event's id"))?;
    let live = job.follow();
    let (is_over, last) = (job.is_over(), live.borrow().feed.last_id());
    if is_over && seen == last {
        // This is what makes a browser stop asking again.
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    // An id from before a restart means nothing now, and its reader must still learn of the end.
    let seen = if seen > last { last.saturating_sub(1) } else { seen };
    let events = futures_util::stream::unfold((live, seen, permit), |(mut live, seen, permit)| async move {
        let has_news = live.wait_for(|live| live.feed.last_id() > seen || live.state.is_over()).await;
        let (sent, seen) = has_news.ok().and_then(|live| live.feed.after(seen))?;
        let event = sent.id.map_or(Event::default(), |id| Event::default().id(id.to_string()));
        Some((Ok::<_, Infallible>(event.event(sent.name).data(sent.json)), (live, seen, permit)))
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}
