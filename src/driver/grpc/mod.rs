//! Unary gRPC, with messages read from the plan's .proto files and written as JSON.

mod any;
mod imports;
mod protos;
#[cfg(test)]
mod tests;

use super::built_in::{BuiltIn, DriverContext};
use super::http::request::Defaults;
use super::http::streams::{ALPN, Head, Reply, Streams, describe};
use super::parsing::{decimal, not_the_protocol};
use super::settings::awaits_setup;
use super::transport::Dialer;
use super::{Connection, Driver, Effect, Endpoint, Failure, Placeholders, Scope, Settings, Template};
use crate::placeholder::text::Text;
use bytes::Bytes;
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor, SerializeOptions};
use protos::PREFIX_BYTES;
use serde_json::{Value, json};

/// Each status by its number, and whether a call that ends with it may still have changed something.
const STATUSES: [(&str, Effect); 17] = [
    ("OK", Effect::Unknown),
    ("CANCELLED", Effect::Unknown),
    ("UNKNOWN", Effect::Unknown),
    ("INVALID_ARGUMENT", Effect::None),
    ("DEADLINE_EXCEEDED", Effect::Unknown),
    ("NOT_FOUND", Effect::None),
    ("ALREADY_EXISTS", Effect::None),
    ("PERMISSION_DENIED", Effect::None),
    // Also what a server says when its finished reply is too large to send.
    ("RESOURCE_EXHAUSTED", Effect::Unknown),
    ("FAILED_PRECONDITION", Effect::None),
    ("ABORTED", Effect::None),
    ("OUT_OF_RANGE", Effect::None),
    ("UNIMPLEMENTED", Effect::None),
    ("INTERNAL", Effect::Unknown),
    ("UNAVAILABLE", Effect::Unknown),
    ("DATA_LOSS", Effect::Unknown),
    ("UNAUTHENTICATED", Effect::None),
];

/// One unary gRPC call.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GrpcCall {
    /// `package.Service/Method`.
    pub method: String,
    /// The request in protobuf's JSON mapping; empty by default.
    pub json: Option<Value>,
    /// Metadata, sent after `connection.headers`.
    #[serde(default)]
    pub headers: IndexMap<String, Text>,
}

pub(crate) struct Grpc {
    dialer: Dialer,
    defaults: Defaults,
    /// `None` while a plan is checked whose setup writes them.
    protos: Option<DescriptorPool>,
}

pub(crate) struct Request {
    head: Head,
    message: Message,
    output: Option<MessageDescriptor>,
    discards_after: Option<usize>,
}

enum Message {
    /// With the JSON that it was made from.
    Encoded(Bytes, Template),
    Changing(Template, MessageDescriptor),
}

pub(crate) struct GrpcConnection {
    streams: Streams,
    rendered: Vec<u8>,
    output: Option<MessageDescriptor>,
}

impl BuiltIn for Grpc {
    fn new(settings: &Settings, placeholders: &Placeholders, _: &DriverContext) -> Result<Self, String> {
        if settings.protos.is_empty() {
            return Err("gRPC needs `connection.protos`: a list of .proto files or descriptor sets".into());
        }
        let can_load = !settings.protos.iter().any(|path| awaits_setup(path, placeholders));
        Ok(Self {
            dialer: Dialer::new(settings, placeholders, Some(ALPN))?,
            defaults: Defaults::new(settings)?,
            protos: can_load.then(|| protos::load(&settings.protos)).transpose()?,
        })
    }

    fn describe(request: &Request, scope: &mut Scope) -> Result<String, Failure> {
        let head = request.head.render(scope, &mut Vec::new())?;
        let (Message::Encoded(_, template) | Message::Changing(template, _)) = &request.message;
        let json = template.render_string(scope)?;
        if let Message::Changing(_, input) = &request.message {
            protos::encode(input, json.as_bytes()).map_err(super::BadValue)?;
        }
        Ok(describe(&head, &json))
    }

    fn discard_after(request: &mut Request, most: Option<usize>) {
        request.discards_after = most;
    }
}

impl Driver for Grpc {
    type Call = GrpcCall;
    type Request = Request;
    type Connection = GrpcConnection;

    fn compile(&self, call: GrpcCall, placeholders: &Placeholders) -> Result<Request, String> {
        let name = placeholders.constant(&call.method)?;
        let name = name.trim_start_matches('/');
        let method = self.protos.as_ref().map(|pool| protos::unary_method(pool, name)).transpose()?;
        let json = call.json.unwrap_or_else(|| json!({}));
        let template = placeholders.json(&json)?;
        let input = method.as_ref().map(MethodDescriptor::input);
        input.iter().try_for_each(|input| protos::check(input, &json))?;
        // Stand-ins need not fit their fields, so nothing more can be told while the plan is checked.
        let message = match (input.filter(|_| !placeholders.checking), template.constant()) {
            (None, _) => Message::Encoded(Bytes::new(), template),
            (Some(input), Some(text)) => Message::Encoded(protos::encode(&input, text)?.into(), template),
            (Some(input), None) => Message::Changing(template, input),
        };
        let mut headers = self.defaults.headers(&call.headers, placeholders)?;
        headers.set_default("te", "trailers");
        headers.set_default("content-type", "application/grpc");
        let head = Head::new(&self.defaults, http::Method::POST, Template::literal(format!("/{name}")), headers)?;
        Ok(Request { head, message, output: method.as_ref().map(MethodDescriptor::output), discards_after: None })
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<GrpcConnection, Failure> {
        let streams = Box::pin(Streams::open(&self.dialer, endpoint)).await?;
        Ok(GrpcConnection { streams, rendered: Vec::new(), output: None })
    }
}

/// How the message is compressed, if its first byte says that it is.
fn coding(reply: &Reply) -> Option<String> {
    reply.body.starts_with(&[1]).then(|| reply.header("grpc-encoding"))?.filter(|name| name != "identity")
}

/// Succeeds on status OK with exactly one message.
fn check_status(reply: &Reply) -> Result<(), Failure> {
    // A call that fails at once has its trailers in the place of headers.
    let trailers = reply.trailers.as_ref().or(reply.body.is_empty().then_some(&reply.headers));
    let status = trailers.and_then(|trailers| trailers.get("grpc-status"));
    let Some(status) = status.map(http::HeaderValue::as_bytes) else {
        return Err(match reply.status {
            Some(200) | None => Failure::protocol("the reply has no grpc-status; is this a gRPC server?"),
            Some(status) => Failure::unknown(format!("status {status}"), "an HTTP error in the place of a gRPC reply"),
        });
    };
    if status != b"0" {
        let known =
            decimal(status).and_then(|number| STATUSES.get(usize::try_from(number).ok()?).filter(|_| number > 0));
        let (name, effect) = known.unwrap_or(&("UNKNOWN", Effect::Unknown));
        let message = reply.header("grpc-message").unwrap_or_else(|| "no message".into());
        let detail = percent_decode_str(&message).decode_utf8_lossy();
        return Err(Failure::rejected(format!("grpc {name}"), detail).with_effect(*effect));
    }
    match reply.body.split_first_chunk::<PREFIX_BYTES>() {
        Some((&[flag, length @ ..], _))
            if u64::from(u32::from_be_bytes(length)) + PREFIX_BYTES as u64 == reply.length
                && (flag == 0 || coding(reply).is_some()) =>
        {
            Ok(())
        }
        _ => Err(not_the_protocol("one gRPC message", &reply.body)),
    }
}

impl Connection for GrpcConnection {
    type Request = Request;

    async fn call(&mut self, request: &Request, scope: &mut Scope) -> Result<(), Failure> {
        let head = request.head.render(scope, &mut self.rendered)?;
        let message = match &request.message {
            Message::Encoded(bytes, _) => bytes.clone(),
            Message::Changing(template, input) => {
                self.rendered.clear();
                template.render(scope, &mut self.rendered)?;
                protos::encode(input, &self.rendered).map_err(super::BadValue)?.into()
            }
        };
        // A clone writes to a count that all load threads share, so it is made only for a change.
        if self.output != request.output {
            self.output.clone_from(&request.output);
        }
        self.streams.exchange(head, message, request.discards_after, scope).await?;
        check_status(&self.streams.reply)
    }

    fn bytes(&self) -> &[u8] {
        self.streams.reply.body.get(PREFIX_BYTES..).unwrap_or_default()
    }

    fn value(&self) -> Option<Result<Value, String>> {
        super::Reply::value_of(self, self.bytes())
    }

    fn header(&self, name: &str) -> Option<String> {
        self.streams.reply.header(name)
    }

    fn is_open(&mut self) -> bool {
        self.streams.is_open()
    }
}

impl super::Reply for GrpcConnection {
    fn value_of(&self, content: &[u8]) -> Option<Result<Value, String>> {
        let output = self.output.as_ref()?;
        let unreadable = |error: &dyn std::fmt::Display| format!("the reply is not a {}: {error}", output.full_name());
        let options = SerializeOptions::new().skip_default_fields(false).use_proto_field_name(true);
        Some(
            DynamicMessage::decode(output.clone(), content)
                .map_err(|error| unreadable(&error))
                .and_then(|message| any::to_json(message, &options).map_err(|error| unreadable(&error))),
        )
    }

    fn codings(&self) -> Option<String> {
        coding(&self.streams.reply)
    }

    fn headers(&self) -> Vec<(String, String)> {
        self.streams.reply.all_headers()
    }
}
