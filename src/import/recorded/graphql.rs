//! Recognises GraphQL, whose servers report a failure in `errors` and still answer 200.

use super::{MAX_BODY_BYTES, RecordedBody, RecordedRequest, header};
use crate::import::json::{items, one_or_many, text};
use regex::regex;
use serde_json::Value;

pub(in crate::import) struct GraphqlCall {
    /// Several operations in a list, which get a list of replies.
    is_batch: bool,
    /// It is known to change nothing.
    pub is_query: bool,
}

impl GraphqlCall {
    pub fn of(request: &RecordedRequest) -> Option<Self> {
        let document = regex!(r"^(?:\s|#.*)*(?:(?:query|mutation|fragment)\b[^{]*)?\{\s*[A-Za-z_.#]");
        let mutation = regex!(r"\bmutation\b");
        let RecordedBody::Bytes(bytes) = &request.body else {
            let has_query = |(name, value): (_, std::borrow::Cow<'_, str>)| {
                (name == "query" && document.is_match(&value))
                    || (name == "extensions" && value.contains("persistedQuery"))
            };
            let is_graphql = request.url.query_pairs().any(has_query) && request.url.path().contains("graph")
                || (matches!(request.body, RecordedBody::File(_)) && request.url.path().ends_with("/graphql"));
            return is_graphql.then_some(Self { is_batch: false, is_query: request.method == "GET" });
        };
        let body = str::from_utf8(bytes).ok().filter(|body| body.len() <= MAX_BODY_BYTES)?;
        if header(&request.headers, "content-type") == Some("application/graphql") {
            return Some(Self { is_batch: false, is_query: !mutation.is_match(body) });
        }
        let Ok(body) = serde_json::from_str::<Value>(body) else {
            // A variable that stands outside quotes makes it no JSON until it is filled in.
            let is_graphql = request.url.path().ends_with("/graphql") && body.starts_with('{');
            return is_graphql.then_some(Self { is_batch: false, is_query: false });
        };
        let operations = one_or_many(&body);
        let is_spelt_out = |operation: &Value| document.is_match(text(&operation["query"]));
        let is_graphql =
            |operation: &Value| is_spelt_out(operation) || operation["extensions"]["persistedQuery"].is_object();
        let is_query = |operation: &Value| is_spelt_out(operation) && !mutation.is_match(text(&operation["query"]));
        (!operations.is_empty() && operations.iter().all(is_graphql))
            .then(|| Self { is_batch: body.is_array(), is_query: operations.iter().all(is_query) })
    }

    /// The JSONPath that finds nothing in a good reply.
    pub fn first_error(&self) -> &'static str {
        if self.is_batch { "$[*].errors[0]" } else { "$.errors[0]" }
    }
}

pub(in crate::import) fn has_errors(reply: &Value) -> bool {
    items(reply).iter().chain([reply]).any(|reply| !items(&reply["errors"]).is_empty())
}
