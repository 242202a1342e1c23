//! Why a request was not served.

use crate::{Error, report};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Serialize, JsonSchema)]
pub(super) struct Problem {
    #[serde(skip)]
    pub status: StatusCode,
    /// The cause and the remedy. For a refused run, the command line's message.
    pub error: String,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl ToString) -> Self {
        Self { status, error: error.to_string() }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let is_refusal = matches!(error, Error::Refused(_));
        Self::new(if is_refusal { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR }, error)
    }
}

impl IntoResponse for Problem {
    /// It travels with its response, so that one for a person can be made into a page.
    fn into_response(self) -> Response {
        let mut response = json(self.status, &self);
        response.extensions_mut().insert(self);
        response
    }
}

pub(super) fn json(status: StatusCode, value: &impl Serialize) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], report::json(value)).into_response()
}
