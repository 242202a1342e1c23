//! The chunks of an OpenAI-compatible model server: which of them hold tokens, and how many there were.

use crate::driver::Failure;
use crate::load::ModelReply;
use crate::record::cause;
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

#[derive(Default)]
pub(super) struct ModelChunks {
    /// When the first token came, and the last chunk of any kind.
    first: Option<u64>,
    last: u64,
    with_tokens: u64,
    usage: Option<u64>,
    is_finished: bool,
}

impl ModelChunks {
    pub fn has_tokens(&mut self, data: &[u8], at: u64) -> Result<bool, Failure> {
        if data.trim_ascii() == b"[DONE]" {
            self.is_finished = true;
            return Ok(false);
        }
        let not_a_chunk = |_| Failure::protocol(format_args!("a chunk is not JSON: {}", String::from_utf8_lossy(data)));
        let chunk: Value = serde_json::from_slice(data).map_err(not_a_chunk)?;
        if !chunk["error"].is_null() {
            return Err(Failure::unknown("error in the stream", &chunk["error"]));
        }
        let choices = chunk["choices"].as_array().map(Vec::as_slice).unwrap_or_default();
        let has_output = |choice: &Value| {
            OUTPUT.iter().filter_map(|part| choice.pointer(part)).any(|part| !part.is_null() && part != "")
        };
        self.is_finished |= choices.iter().any(|choice| choice["finish_reason"].is_string());
        (self.last, self.usage) = (at, chunk["usage"]["completion_tokens"].as_u64().or(self.usage));
        let has_tokens = choices.iter().any(has_output);
        self.with_tokens += u64::from(has_tokens);
        self.first = self.first.or(has_tokens.then_some(at));
        Ok(has_tokens)
    }

    /// `was_left` says that the plan ended the stream before the server did.
    pub fn finish(self, sent: u64, was_left: bool) -> Result<ModelReply, Failure> {
        let unfinished =
            || Failure::unknown(cause::STOPPED_SHORT, "the reply ended with neither a finish_reason nor [DONE]");
        let first = self.first.filter(|_| self.is_finished || was_left).ok_or_else(unfinished)?;
        let tokens = self.usage.unwrap_or(self.with_tokens);
        Ok(ModelReply { first_token: first - sent, rest: self.last - first, tokens, has_usage: self.usage.is_some() })
    }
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
        let read = timed.try_for_each(|(chunk, at)| model.has_tokens(chunk.as_bytes(), at).map(drop));
        read.and_then(|()| model.finish(0, false)).map_err(|failure| failure.cause.into())
    }

    #[test]
    fn the_role_is_no_token_and_the_count_comes_from_usage() {
        let reply = |rest, tokens, has_usage| Ok(ModelReply { first_token: 20, rest, tokens, has_usage });
        assert_eq!(read(&[ROLE, WORDS, WORDS, USAGE, "[DONE]"]), reply(20, 5, true));
        assert_eq!(read(&[ROLE, WORDS, WORDS, "[DONE]"]), reply(10, 2, false));
    }

    #[test]
    fn a_reply_that_breaks_off_is_no_success() {
        assert_eq!(read(&[ROLE, WORDS]), Err(cause::STOPPED_SHORT.into()));
        assert_eq!(
            read(&[WORDS, r#"{"error": {"message": "overloaded"}}"#, "[DONE]"]),
            Err("error in the stream".into())
        );
    }
}
