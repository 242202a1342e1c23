//! Reads a reply that is a stream, in any protocol: which messages count, when each came, and whether it was whole.

use super::decoded::{DecodedReply, Rejection, same, text_of};
use super::model::ModelChunks;
use crate::driver::{
    AnyConnection, Failure, Message, Placeholders, Reply as _, Scope, Streaming, Template, Transcript, json,
};
use crate::humanize::{counted, length};
use crate::load::{ModelReply, StreamEvent, Timer};
use crate::plan::secrets::Secrets;
use crate::plan::select::Select;
use crate::plan::stream::{Match, Stream};
use crate::record::Cause;
use serde_json::Value;
use std::pin::pin;
use std::time::Duration;
use tokio::task::coop::consume_budget;

/// A stream's rules, compiled.
pub(crate) struct StreamRules {
    is_of_a_model: bool,
    only: Option<MessageFilter>,
    pub messages: Option<u64>,
    until: Option<MessageFilter>,
    /// Something reads the messages afterwards.
    pub keeps: bool,
    /// False in a login, which is no operation.
    pub is_counted: bool,
}

struct MessageFilter {
    rule: Match,
    equals: Option<Template>,
    contains: Option<Template>,
}

/// A filter with this call's values in it.
struct FilledFilter<'a> {
    rule: &'a Match,
    equals: Option<Value>,
    contains: Option<String>,
}

/// The circumstances of one stream. Times are the timer's.
pub(crate) struct StreamContext<'a> {
    pub streaming: Streaming,
    /// When its operation was sent, moved on by any think time since. `None` if it has had a first message already.
    pub origin: Option<u64>,
    /// The longest silence.
    pub timeout: Duration,
    /// Outside a load's operations, no trial's deadline would end a stream that has no end.
    pub deadline: u64,
    pub secrets: &'a Secrets,
}

pub(crate) struct FinishedStream {
    pub end: u64,
    pub transcript: Transcript,
    pub model_reply: Option<ModelReply>,
}

#[cold]
pub(crate) fn past_deadline() -> Failure {
    Cause::Timeout.failure("the trial is over")
}

impl MessageFilter {
    fn compile(rule: &Match, placeholders: &Placeholders) -> Result<Self, String> {
        let equals = rule.equals.as_ref().map(|value| placeholders.json(value)).transpose()?;
        Ok(Self {
            equals,
            contains: rule.contains.as_ref().map(|text| placeholders.text(text)).transpose()?,
            rule: rule.clone(),
        })
    }

    /// A bare `select` asks for the value that the message `sent` has there, if it has one.
    fn fill(&self, scope: &mut Scope, sent: Option<&[u8]>, secrets: &Secrets) -> Result<FilledFilter<'_>, Failure> {
        let mut filled =
            |template: &Option<Template>| template.as_ref().map(|own| own.render_string(scope)).transpose();
        let equals =
            filled(&self.equals)?.map(|text| json::parse(text.as_bytes())).transpose().map_err(Failure::protocol)?;
        let contains = filled(&self.contains)?;
        let is_bare = contains.is_none() && !matches!(self.rule.select, Select::Whole);
        let as_sent = || if is_bare { selected(sent?, &self.rule.select, secrets).ok()? } else { None };
        Ok(FilledFilter { rule: &self.rule, equals: equals.or_else(as_sent), contains })
    }
}

/// A message of another shape has no such part.
fn selected(message: &[u8], select: &Select, secrets: &Secrets) -> Result<Option<Value>, Failure> {
    match DecodedReply::new(&Transcript::of_one(message), secrets).select(select) {
        Ok(found) => Ok(found.filter(|value| !value.is_null())),
        Err(Rejection::Wrong(_)) => Ok(None),
        Err(Rejection::Unreadable(failure)) => Err(failure),
    }
}

impl FilledFilter<'_> {
    fn admits(&self, message: &Message<'_>, secrets: &Secrets) -> Result<bool, Failure> {
        if self.rule.or_event.as_ref().is_some_and(|name| name.as_bytes() == message.event) {
            return Ok(true);
        }
        let event = if message.event.is_empty() { b"message" } else { message.event };
        if self.rule.event.as_ref().is_some_and(|name| name.as_bytes() != event) {
            return Ok(false);
        }
        let Some(found) = selected(&message.data, &self.rule.select, secrets)? else { return Ok(false) };
        Ok(self.equals.as_ref().is_none_or(|wanted| same(wanted, &found))
            && self.contains.as_ref().is_none_or(|wanted| text_of(&found).contains(wanted)))
    }
}

impl StreamRules {
    pub fn compile(stream: &Stream, placeholders: &Placeholders) -> Result<Self, String> {
        let filter =
            |rule: &Option<Match>| rule.as_ref().map(|rule| MessageFilter::compile(rule, placeholders)).transpose();
        let &Stream { is_of_a_model, messages, .. } = stream;
        Ok(Self {
            is_of_a_model,
            only: filter(&stream.only)?,
            messages,
            until: filter(&stream.until)?,
            keeps: false,
            is_counted: true,
        })
    }

    /// Reads the stream that the connection's last call has begun.
    pub async fn read(
        &self,
        connection: &mut AnyConnection,
        context: StreamContext<'_>,
        scope: &mut Scope,
        has_had_message: &mut bool,
        timer: &impl Timer,
    ) -> Result<FinishedStream, Failure> {
        let StreamContext { origin, timeout, secrets, .. } = context;
        let only = self.only.as_ref().map(|filter| filter.fill(scope, connection.sent(), secrets)).transpose()?;
        let until = self.until.as_ref().map(|filter| filter.fill(scope, None, secrets)).transpose()?;
        let mut transcript = Transcript::new(context.streaming == Streaming::Many && self.messages != Some(1));
        let mut model = self.is_of_a_model.then(ModelChunks::default);
        let looks_inside = self.keeps || only.is_some() || until.is_some() || model.is_some();
        let began = timer.now();
        let (mut count, mut last, mut end, mut has_ended) = (0, None, began, self.messages == Some(0));
        let mut has_passed_over = false;
        // A call that only opens a socket which is open already never waits.
        consume_budget().await;
        while !has_ended {
            let silent_since = last.unwrap_or(began);
            let came = timer.within(silent_since, timeout, pin!(connection.next_message())).await;
            end = timer.now();
            if timer.is_past_deadline(end) {
                return Err(past_deadline());
            }
            // One read can hold thousands of messages, and the thread's other workers need their turns.
            consume_budget().await;
            if end > context.deadline {
                return Err(Cause::Timeout
                    .failure("the stream had no end; give it `messages` or `until`, or raise `connection.timeout`"));
            }
            // Messages that do not count must not keep the wait alive.
            if came.is_none() || (has_passed_over && end - silent_since > timeout.as_nanos() as u64) {
                let what = if only.is_some() { "matching message" } else { "message" };
                let detail = format_args!(
                    "no {what} for {}, after {}",
                    length(timeout.as_secs_f64()),
                    counted(count, "message")
                );
                return Err(Cause::Timeout.failure(detail));
            }
            if came.transpose()? != Some(true) {
                break;
            }
            has_passed_over = true;
            if looks_inside {
                let message = connection.message()?;
                if !only.as_ref().map_or(Ok(true), |only| only.admits(&message, secrets))? {
                    continue;
                }
                has_ended = until.as_ref().map_or(Ok(false), |until| until.admits(&message, secrets))?;
                if self.keeps {
                    transcript.add(&message.data)?;
                }
                if !model.as_mut().map_or(Ok(true), |model| model.has_tokens(&message, end))? {
                    continue;
                }
            }
            let event = match (last.replace(end), origin) {
                (None, Some(origin)) => StreamEvent::First { after: end - origin },
                (before, _) => StreamEvent::Next { gap: before.map(|before| end - before) },
            };
            if self.is_counted {
                timer.note(event, end);
            }
            (count, has_passed_over, *has_had_message) = (count + 1, false, true);
            has_ended |= self.messages == Some(count);
        }
        if !has_ended && (count == 0 || self.messages.is_some() || until.is_some()) {
            let wanted = if count == 0 { "" } else { ", before the end that the plan gives" };
            return Err(Cause::StoppedShort
                .failure(format_args!("the stream ended after {}{wanted}", counted(count, "message"))));
        }
        let model_reply = model.map(|model| model.finish(origin.unwrap_or(began), has_ended)).transpose()?;
        let model_reply = if self.is_counted { model_reply } else { None };
        Ok(FinishedStream { end, transcript: transcript.with_head_of(connection), model_reply })
    }
}
