//! gRPC, with messages written as JSON, and described by the plan's .proto files or by the server itself.

mod any;
mod framing;
mod imports;
mod protos;
mod reflection;
mod size;
#[cfg(test)]
mod tests;

pub(crate) use framing::is_unavailable;

use super::built_in::{BuiltIn, DriverContext, Message, Reply, Streaming};
use super::compression::decompress;
use super::files::awaits_setup;
use super::http::request::Defaults;
use super::http::session::{ALPN, Head, HeaderFields, Http2Session, describe};
use super::interface::{BadValue, Connection, Driver, Endpoint, Failure, Placeholders, Scope, Settings, Template};
use super::json;
use super::transport::Dialer;
use crate::placeholder::text::Text;
use crate::record::Cause;
use bytes::Bytes;
use framing::PREFIX_BYTES;
use indexmap::IndexMap;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor, SerializeOptions};
use serde_json::{Value, json};
use std::ops::Range;
use std::sync::OnceLock;

/// One gRPC call.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GrpcCall {
    /// `package.Service/Method`.
    pub method: String,
    /// The request in protobuf's JSON mapping; empty by default. A method that takes a stream also takes a list.
    pub json: Option<Value>,
    /// Metadata, sent after `connection.headers`. Write a `-bin` value in base64.
    #[serde(default)]
    pub headers: IndexMap<String, Text>,
    /// The stream ends after this many messages.
    pub messages: Option<u64>,
    /// It ends at the message with this text, or at the one that { select, equals, contains } describes.
    #[schemars(extend("type" = ["string", "object", "null"]))]
    pub until: Option<Value>,
}

pub(crate) struct Grpc {
    dialer: Dialer,
    defaults: Defaults,
    /// `None` if the server is asked, and while a plan is checked whose setup writes them.
    protos: Option<DescriptorPool>,
}

pub(crate) struct GrpcRequest {
    head: Head,
    name: String,
    written: Value,
    json: Template,
    /// The plan ends the stream, so our side stays open until then.
    has_an_end: bool,
    /// From the plan's protos, or else from the server before the first call.
    method: OnceLock<Method>,
    reflection: Vec<Head>,
    discards_after: Option<usize>,
}

struct Method {
    descriptor: MethodDescriptor,
    output: MessageDescriptor,
    streaming: Streaming,
    /// The request's bytes, if they never change.
    encoded: Option<Bytes>,
}

pub(crate) struct GrpcConnection {
    session: Box<Http2Session>,
    rendered: Vec<u8>,
    output: Option<MessageDescriptor>,
    stream: Option<OpenStream>,
}

struct OpenStream {
    has_ended: bool,
    /// The last message in the reply's body, with its prefix.
    message: Range<usize>,
}

impl BuiltIn for Grpc {
    fn new(settings: &Settings, placeholders: &Placeholders, _: &DriverContext) -> Result<Self, String> {
        let can_load =
            !settings.protos.is_empty() && !settings.protos.iter().any(|path| awaits_setup(path, placeholders));
        Ok(Self {
            dialer: Dialer::new(settings, placeholders, Some(ALPN))?,
            defaults: Defaults::new(settings)?,
            protos: can_load.then(|| protos::load(&settings.protos)).transpose()?,
        })
    }

    fn describe(request: &GrpcRequest, scope: &mut Scope) -> Result<String, Failure> {
        let mut head = HeaderFields::default();
        request.head.render(scope, &mut Vec::new(), &mut head)?;
        let json = request.json.render_string(scope)?;
        if let Some(method) = request.method.get() {
            protos::encode_all(&method.descriptor, json.as_bytes()).map_err(BadValue)?;
        }
        Ok(describe(&head, &json))
    }

    fn discard_after(request: &mut GrpcRequest, most: Option<usize>) {
        request.discards_after = most;
    }

    fn streaming(request: &GrpcRequest) -> Streaming {
        request.method.get().map_or(Streaming::Unknown, |method| method.streaming)
    }
}

impl GrpcRequest {
    /// Stand-ins need not fit their fields, so nothing is encoded while the plan `is_checked`.
    fn resolve(&self, pool: &DescriptorPool, is_checked: bool) -> Result<(), String> {
        let descriptor = protos::method(pool, &self.name)?;
        if self.has_an_end && !descriptor.is_server_streaming() {
            return Err(format!("`{}` gives one reply; remove `messages` and `until`", self.name));
        }
        let streaming = match (descriptor.is_server_streaming(), descriptor.is_client_streaming()) {
            (true, _) => Streaming::Many,
            (false, true) => Streaming::One,
            (false, false) => Streaming::No,
        };
        protos::check(&descriptor, &self.written)?;
        let constant = if is_checked { None } else { self.json.constant() };
        let encoded = constant.map(|json| protos::encode_all(&descriptor, json)).transpose()?.map(Bytes::from);
        self.method.get_or_init(|| Method { output: descriptor.output(), descriptor, streaming, encoded });
        Ok(())
    }
}

impl Driver for Grpc {
    type Call = GrpcCall;
    type Request = GrpcRequest;
    type Connection = GrpcConnection;

    fn compile(&self, call: GrpcCall, placeholders: &Placeholders) -> Result<GrpcRequest, String> {
        let name = placeholders.constant(&call.method)?.trim_start_matches('/').to_owned();
        let head = |path: &str| {
            let mut headers = self.defaults.headers(&call.headers, placeholders)?;
            // Reflection is asked once for all workers, so it has none of one worker's values.
            headers.0.retain(|(_, value)| value.constant().is_some() || !reflection::PATHS.contains(&path));
            headers.set_default("te", "trailers");
            headers.set_default("content-type", "application/grpc");
            Head::new(&self.defaults, http::Method::POST, Template::literal(path), headers)
        };
        let written = call.json.clone().unwrap_or_else(|| json!({}));
        let request = GrpcRequest {
            head: head(&format!("/{name}"))?,
            name,
            json: placeholders.json(&written)?,
            written,
            has_an_end: call.messages.is_some() || call.until.is_some(),
            method: OnceLock::new(),
            reflection: reflection::PATHS.into_iter().map(head).collect::<Result<_, _>>()?,
            discards_after: None,
        };
        if let Some(pool) = &self.protos {
            request.resolve(pool, placeholders.checking)?;
        }
        Ok(request)
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<GrpcConnection, Failure> {
        let session = Box::pin(Http2Session::open(&self.dialer, endpoint)).await?;
        Ok(GrpcConnection { session, rendered: Vec::new(), output: None, stream: None })
    }
}

impl Connection for GrpcConnection {
    type Request = GrpcRequest;

    async fn prepare(&mut self, request: &GrpcRequest) -> Result<(), Failure> {
        if request.method.get().is_none() {
            let service = request.name.split('/').next().unwrap_or_default();
            let pool = Box::pin(reflection::describe(&mut self.session, &request.reflection, service)).await?;
            request.resolve(&pool, false).map_err(BadValue)?;
        }
        Ok(())
    }

    async fn call(&mut self, request: &GrpcRequest, scope: &mut Scope) -> Result<(), Failure> {
        let method = request.method.get().ok_or_else(|| Failure::protocol("the call was not prepared"))?;
        request.head.render(scope, &mut self.rendered, &mut self.session.head)?;
        let body = match &method.encoded {
            Some(bytes) => bytes.clone(),
            None => {
                self.rendered.clear();
                request.json.render(scope, &mut self.rendered)?;
                protos::encode_all(&method.descriptor, &self.rendered).map_err(BadValue)?.into()
            }
        };
        // A clone writes to a count that all load threads share, so it is made only for a change.
        if self.output.as_ref() != Some(&method.output) {
            self.output = Some(method.output.clone());
        }
        if method.streaming != Streaming::No {
            self.session.send(body, request.has_an_end && method.descriptor.is_client_streaming(), None)?;
            // Until its headers have come, a GOAWAY may still turn it away.
            let has_ended = self.session.read_until(|reply| reply.status.is_some()).await?;
            self.stream = Some(OpenStream { has_ended, message: 0..0 });
            return Ok(());
        }
        self.session.exchange(body, request.discards_after, scope).await?;
        framing::check_status(self.session.reply()).and_then(|()| framing::check_one_message(self.session.reply()))
    }

    fn bytes(&self) -> &[u8] {
        self.session.reply().body.get(PREFIX_BYTES..).unwrap_or_default()
    }

    fn value(&self) -> Option<Result<Value, String>> {
        self.value_of(self.bytes())
    }

    fn header(&self, name: &str) -> Option<String> {
        self.session.reply().header(name)
    }

    fn is_open(&mut self) -> bool {
        self.session.is_open()
    }
}

impl Reply for GrpcConnection {
    fn value_of(&self, content: &[u8]) -> Option<Result<Value, String>> {
        let output = self.output.as_ref()?;
        let options = SerializeOptions::new().skip_default_fields(false).use_proto_field_name(true);
        let message = DynamicMessage::decode(output.clone(), content).map_err(|error| error.to_string());
        let json = message.and_then(|message| any::to_json(message, &options));
        Some(json.map_err(|error| format!("the reply is not a {}: {error}", output.full_name())))
    }

    fn count_values(&self, content: &[u8]) -> usize {
        self.output.as_ref().map_or(1, |output| size::count_values(output, content))
    }

    fn codings(&self) -> Option<String> {
        framing::coding(self.session.reply(), 0)
    }

    fn headers(&self) -> Vec<(String, String)> {
        self.session.reply().all_headers()
    }

    fn is_streaming(&self) -> bool {
        self.stream.is_some()
    }

    async fn next_message(&mut self) -> Result<bool, Failure> {
        let Some(stream) = &mut self.stream else { return Ok(false) };
        let whole = |bytes: &[u8]| framing::length(bytes).filter(|&length| length <= bytes.len());
        if !stream.has_ended && whole(&self.session.reply().body[stream.message.end..]).is_none() {
            self.session.body().drain(..std::mem::take(&mut stream.message).end);
            stream.has_ended = self.session.read_until(|reply| whole(&reply.body).is_some()).await?;
        }
        let (start, rest) = (stream.message.end, &self.session.reply().body[stream.message.end..]);
        if let Some(length) = whole(rest) {
            stream.message = start..start + length;
            return Ok(true);
        }
        framing::check_status(self.session.reply())?;
        if rest.is_empty() { Ok(false) } else { Err(Cause::StoppedShort.failure("the stream ended inside a message")) }
    }

    fn message(&self) -> Result<Message<'_>, Failure> {
        let (reply, at) = (self.session.reply(), self.stream.as_ref().map_or(0..0, |stream| stream.message.clone()));
        let bytes = reply.body.get(at.start + PREFIX_BYTES..at.end).unwrap_or_default();
        let content = framing::coding(reply, at.start).map_or(Ok(bytes.into()), |coding| decompress(&coding, bytes))?;
        json::check_count(self.count_values(&content))?;
        let value = self.value_of(&content).transpose().map_err(Failure::protocol)?.unwrap_or_default();
        Ok(Message::of(json::text(&value).into_bytes()))
    }

    fn leave_stream(&mut self) {
        self.stream = None;
        self.session.cancel();
    }
}
