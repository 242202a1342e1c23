//! The chunks of an OpenAI-compatible model server: which of them hold tokens, and how many there were.

use crate::driver::{Failure, Message, json};
use crate::load::ModelReply;
use crate::record::Cause;
use serde_json::Value;

/// Where a choice has output, in the chat and the completion endpoints.
const OUTPUT: [&str; 6] = [
    "/delta/content",
    "/delta/reasoning_content",
    "/delta/reasoning",
    "/delta/refusal",
    "/delta/tool_calls/0",
    "/text",
];
/// Reasons for an end that say that the server gave up. Servers have many words for the ordinary ends.
const GAVE_UP: [&str; 8] =
    ["abort", "aborted", "canceled", "cancelled", "error", "failed", "insufficient_system_resource", "timeout"];
const ERROR_IN_STREAM: &str = "error in the stream";

#[derive(Default)]
pub(crate) struct ModelChunks {
    /// When the first token came, and the last chunk of any kind.
    first: Option<u64>,
    last: u64,
    with_tokens: u64,
    usage: Option<u64>,
    is_finished: bool,
}

impl ModelChunks {
    pub fn has_tokens(&mut self, message: &Message<'_>, at: u64) -> Result<bool, Failure> {
        let data = message.data.trim_ascii();
        if message.event == b"error" {
            return Err(Failure::unknown(ERROR_IN_STREAM, String::from_utf8_lossy(data)));
        }
        if data.is_empty() || data == b"[DONE]" {
            self.is_finished |= !data.is_empty();
            return Ok(false);
        }
        json::check_size(data)?;
        let not_a_chunk = |_| Failure::protocol(format_args!("a chunk is not JSON: {}", String::from_utf8_lossy(data)));
        let chunk: Value = serde_json::from_slice(data).map_err(not_a_chunk)?;
        if let Some(error) = [&chunk["error"], &chunk["response"]["error"]].into_iter().find(|error| !error.is_null()) {
            return Err(Failure::unknown(ERROR_IN_STREAM, error));
        }
        let kind = chunk["type"].as_str().unwrap_or_default();
        if chunk["object"] == "error" || matches!(kind, "error" | "response.error" | "response.failed") {
            return Err(Failure::unknown(ERROR_IN_STREAM, &chunk));
        }
        let has_tokens = match kind.strip_prefix("response.") {
            Some(event) => self.read_response_event(event, &chunk)?,
            None => self.read_choices(&chunk)?,
        };
        self.last = at;
        self.with_tokens += u64::from(has_tokens);
        self.first = self.first.or(has_tokens.then_some(at));
        Ok(has_tokens)
    }

    /// A chunk of the chat or the completion endpoint. True if it has output.
    fn read_choices(&mut self, chunk: &Value) -> Result<bool, Failure> {
        let mut has_tokens = false;
        for choice in chunk["choices"].as_array().into_iter().flatten() {
            check_ending("finish_reason", &choice["finish_reason"])?;
            self.is_finished |= choice["finish_reason"].as_str().is_some_and(|reason| !reason.is_empty());
            has_tokens |= OUTPUT.iter().filter_map(|part| choice.pointer(part)).any(is_output);
        }
        self.usage = chunk["usage"]["completion_tokens"].as_u64().or(self.usage);
        Ok(has_tokens)
    }

    /// An event of the Responses API. True if it has output. A reply that reaches its limit of tokens is `incomplete`.
    fn read_response_event(&mut self, event: &str, chunk: &Value) -> Result<bool, Failure> {
        if matches!(event, "completed" | "incomplete") {
            let response = &chunk["response"];
            check_ending("status", &response["status"])?;
            check_ending("reason", &response["incomplete_details"]["reason"])?;
            self.is_finished = true;
            self.usage = response["usage"]["output_tokens"].as_u64();
        }
        Ok(event.ends_with(".delta") && is_output(&chunk["delta"]))
    }

    /// `was_left` says that the plan ended the stream before the server did.
    pub fn finish(self, sent: u64, was_left: bool) -> Result<ModelReply, Failure> {
        let (Some(first), true) = (self.first, self.is_finished || was_left) else {
            return Err(
                Cause::StoppedShort.failure("the reply ended with no finish_reason, [DONE] or response.completed")
            );
        };
        let tokens = self.usage.unwrap_or(self.with_tokens);
        Ok(ModelReply {
            first_token: first - sent,
            generation: self.last - first,
            tokens,
            has_usage: self.usage.is_some(),
        })
    }
}

fn is_output(part: &Value) -> bool {
    !part.is_null() && part != ""
}

fn check_ending(name: &str, value: &Value) -> Result<(), Failure> {
    if GAVE_UP.iter().any(|word| value == word) {
        return Err(Failure::unknown(ERROR_IN_STREAM, format_args!("the reply ended with the {name} {value}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROLE: &str = r#"{"choices": [{"delta": {"role": "assistant", "content": ""}}]}"#;
    const WORDS: &str = r#"{"choices": [{"delta": {"content": "two tokens"}, "finish_reason": null}], "usage": null}"#;
    const USAGE: &str = r#"{"choices": [], "usage": {"completion_tokens": 5}}"#;

    /// One chunk comes every 10 ns.
    fn read(chunks: &[&str]) -> Result<ModelReply, String> {
        let mut model = ModelChunks::default();
        let mut timed = chunks.iter().zip((10..).step_by(10));
        let read = timed.try_for_each(|(chunk, at)| {
            model.has_tokens(&Message { data: chunk.as_bytes().into(), event: b"" }, at).map(drop)
        });
        read.and_then(|()| model.finish(0, false)).map_err(|failure| failure.cause.to_string())
    }

    #[test]
    fn the_role_is_no_token_and_the_count_comes_from_usage() {
        let reply = |generation, tokens, has_usage| Ok(ModelReply { first_token: 20, generation, tokens, has_usage });
        assert_eq!(read(&[ROLE, WORDS, WORDS, USAGE, "[DONE]"]), reply(20, 5, true));
        assert_eq!(read(&[ROLE, WORDS, WORDS, "[DONE]"]), reply(10, 2, false));
    }

    #[test]
    fn a_reply_that_breaks_off_is_no_success() {
        assert_eq!(read(&[ROLE, WORDS]), Err("stream stopped short".into()));
        for failure in [
            r#"{"error": {"message": "overloaded"}}"#,
            r#"{"object": "error", "message": "overloaded"}"#,
            r#"{"choices": [{"delta": {}, "finish_reason": "abort"}]}"#,
            r#"{"choices": [{"finish_reason": "stop"}, {"finish_reason": "error"}]}"#,
            r#"{"type": "error", "code": "server_error"}"#,
            r#"{"type": "response.failed", "response": {"error": null}}"#,
            r#"{"type": "response.completed", "response": {"status": "cancelled"}}"#,
        ] {
            assert_eq!(read(&[WORDS, failure, "[DONE]"]), Err(ERROR_IN_STREAM.into()), "{failure}");
        }
        let named = Message { data: b"no slot is free".into(), event: b"error" };
        assert_eq!(ModelChunks::default().has_tokens(&named, 0).unwrap_err().cause.to_string(), ERROR_IN_STREAM);
    }

    #[test]
    fn the_responses_api_is_counted_as_the_chat_api_is() {
        let created = r#"{"type": "response.created", "response": {"status": "in_progress", "error": null}}"#;
        let thought = r#"{"type": "response.reasoning_text.delta", "delta": "Hm"}"#;
        let words = r#"{"type": "response.output_text.delta", "delta": "two tokens"}"#;
        let repeated = r#"{"type": "response.output_text.done", "text": "two tokens"}"#;
        let completed = r#"{"type": "response.completed", "response": {"usage": {"output_tokens": 5}}}"#;
        let at_limit =
            r#"{"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}}"#;
        let reply = |tokens, has_usage| Ok(ModelReply { first_token: 20, generation: 30, tokens, has_usage });
        assert_eq!(read(&[created, thought, words, repeated, completed]), reply(5, true));
        assert_eq!(read(&[created, thought, words, repeated, at_limit]), reply(2, false));
        assert_eq!(read(&[created, words, repeated]), Err("stream stopped short".into()));
    }
}
