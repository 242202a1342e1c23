//! WebSocket, beside the HTTP/1.1 calls that log in for it. A worker keeps one socket for each path.

mod metered_stream;
mod socket;
#[cfg(test)]
mod tests;

use super::built_in::{BuiltIn, DriverContext, Message, Reply, Streaming};
use super::http::v1::{self, Http1Connection};
use super::http::{Http1, HttpCall};
use super::interface::{Connection, Driver, Endpoint, Failure, Placeholders, Scope, Settings, Template};
use crate::placeholder::text::Text;
use base64::Engine as _;
use indexmap::IndexMap;
use serde_json::Value;
use socket::OpenSocket;
use std::sync::Arc;

/// Sends at most one message, and waits for the reply.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WebSocketCall {
    /// The path and query of the handshake; `/` by default.
    pub path: Option<String>,
    /// Sent with the handshake, after `connection.headers`.
    #[serde(default)]
    pub headers: IndexMap<String, Text>,
    /// Text, or a table or a list to send as JSON.
    pub send: Option<Value>,
    /// Bytes to send instead, in base64.
    pub send_base64: Option<String>,
    /// Send `send` as a binary message.
    #[serde(default)]
    pub binary: bool,
    /// What to wait for: the next message by default, a number of them, a text, or a table of select, equals,
    /// contains, messages and until. With `select` alone, the reply has the same value there as the message sent.
    #[schemars(extend("type" = ["integer", "string", "object", "null"]))]
    pub receive: Option<Value>,
}

#[derive(serde::Deserialize)]
#[serde(untagged)]
pub(crate) enum SocketOrHttpCall {
    Socket(Box<WebSocketCall>),
    Http(Box<HttpCall>),
}

pub(crate) struct WebSocket(Arc<Http1>);

pub(crate) struct Request {
    /// An HTTP call, or else the handshake without its key.
    http: v1::Http1Request,
    on_socket: Option<SocketCall>,
}

struct SocketCall {
    /// As the plan writes it. Calls with the same share a socket.
    path: String,
    message: Option<Template>,
    is_binary: bool,
}

pub(crate) struct WebSocketConnection {
    driver: Arc<Http1>,
    endpoint: Endpoint,
    /// For the next HTTP call or handshake, and with the reply to the last.
    http: Option<Http1Connection>,
    sockets: IndexMap<String, OpenSocket>,
    /// The socket of the last call, if it had one.
    current: Option<usize>,
    rendered: [Vec<u8>; 2],
    sent: Vec<u8>,
}

impl BuiltIn for WebSocket {
    fn new(settings: &Settings, placeholders: &Placeholders, context: &DriverContext) -> Result<Self, String> {
        Http1::new(settings, placeholders, context).map(|http| Self(http.into()))
    }

    fn describe(request: &Request, scope: &mut Scope) -> Result<String, Failure> {
        let (mut text, mut message) = (Http1::describe(&request.http, scope)?, Vec::new());
        if let Some(template) = request.on_socket.as_ref().and_then(|on_socket| on_socket.message.as_ref()) {
            template.render(scope, &mut message)?;
            text += &format!("\n\n{}", String::from_utf8_lossy(&message));
        }
        Ok(text)
    }

    fn discard_after(request: &mut Request, most: Option<usize>) {
        Http1::discard_after(&mut request.http, most);
    }

    fn streaming(request: &Request) -> Streaming {
        request.on_socket.as_ref().map_or(Http1::streaming(&request.http), |_| Streaming::Many)
    }

    fn is_safe(request: &Request) -> bool {
        request.on_socket.is_none() && Http1::is_safe(&request.http)
    }

    fn redirected(&self, request: &Request, reply: &WebSocketConnection) -> Option<Result<Request, Failure>> {
        let (None, Some(reply)) = (&request.on_socket, reply.http_reply()) else { return None };
        let next = self.0.redirected(&request.http, reply)?;
        Some(next.map(|http| Request { http, on_socket: None }))
    }
}

impl Driver for WebSocket {
    type Call = SocketOrHttpCall;
    type Request = Request;
    type Connection = WebSocketConnection;

    fn compile(&self, call: SocketOrHttpCall, placeholders: &Placeholders) -> Result<Request, String> {
        let WebSocketCall { path, mut headers, send, send_base64, binary, .. } = match call {
            SocketOrHttpCall::Http(call) => {
                return Ok(Request { http: self.0.compile(*call, placeholders)?, on_socket: None });
            }
            SocketOrHttpCall::Socket(call) => *call,
        };
        let message = match (&send, &send_base64) {
            (Some(_), Some(_)) => return Err("a call sends one message; keep `send` or `send_base64`".into()),
            (Some(Value::String(text)), _) => Some(placeholders.text(text)?),
            (Some(json), _) => Some(placeholders.json(json)?),
            (_, Some(encoded)) => {
                let bytes = base64::engine::general_purpose::STANDARD.decode(placeholders.constant(encoded)?);
                Some(Template::literal(bytes.map_err(|error| format!("`send_base64` is not base64: {error}"))?))
            }
            (None, None) => None,
        };
        let upgrade = [("Connection", "Upgrade"), ("Upgrade", "websocket"), ("Sec-WebSocket-Version", "13")];
        headers.extend(upgrade.map(|(name, value)| (name.into(), Text(value.into()))));
        let on_socket =
            SocketCall { path: path.clone().unwrap_or_default(), message, is_binary: binary || send_base64.is_some() };
        Ok(Request {
            http: self.0.compile(HttpCall { path, headers, ..HttpCall::default() }, placeholders)?,
            on_socket: Some(on_socket),
        })
    }

    // It has no ping: a server that speaks only WebSocket may never answer a plain request.
    async fn connect(&self, endpoint: &Endpoint) -> Result<WebSocketConnection, Failure> {
        Ok(WebSocketConnection {
            http: Some(self.0.connect(endpoint).await?),
            driver: self.0.clone(),
            endpoint: endpoint.clone(),
            sockets: IndexMap::new(),
            current: None,
            rendered: Default::default(),
            sent: Vec::new(),
        })
    }
}

impl WebSocketConnection {
    fn http_reply(&self) -> Option<&Http1Connection> {
        if self.current.is_none() { self.http.as_ref() } else { None }
    }

    async fn take_http(&mut self) -> Result<Http1Connection, Failure> {
        match self.http.take_if(|http| http.is_open()) {
            Some(http) => Ok(http),
            None => self.driver.connect(&self.endpoint).await,
        }
    }

    /// Opens the call's socket, unless it is open at the same address.
    async fn choose_socket(
        &mut self,
        handshake: &v1::Http1Request,
        path: &str,
        scope: &mut Scope,
    ) -> Result<usize, Failure> {
        let [head, _] = handshake.render(scope, &mut self.rendered)?;
        let line = head.split(|&byte| byte == b'\r').next().unwrap_or_default();
        if let Some((position, ..)) = self.sockets.get_full(path).filter(|(.., socket)| socket.request_line == line) {
            return Ok(position);
        }
        let (head, request_line) = (head.to_vec(), line.to_vec());
        let socket = Box::pin(OpenSocket::open(self.take_http().await?, &head, request_line, scope)).await?;
        Ok(self.sockets.insert_full(path.into(), socket).0)
    }
}

impl Connection for WebSocketConnection {
    type Request = Request;

    async fn call(&mut self, request: &Request, scope: &mut Scope) -> Result<(), Failure> {
        self.current = None;
        let Some(on_socket) = &request.on_socket else {
            let http = Box::pin(self.take_http()).await?;
            return Box::pin(self.http.insert(http).call(&request.http, scope)).await;
        };
        let position = Box::pin(self.choose_socket(&request.http, &on_socket.path, scope)).await?;
        self.sent.clear();
        self.current = Some(position);
        let Some(message) = &on_socket.message else { return Ok(()) };
        message.render(scope, &mut self.sent)?;
        self.sockets[position].send(&self.sent, on_socket.is_binary).await
    }

    fn bytes(&self) -> &[u8] {
        self.http_reply().map_or(&[], Connection::bytes)
    }

    fn status(&self) -> Option<u16> {
        self.http_reply()?.status()
    }

    fn header(&self, name: &str) -> Option<String> {
        self.http_reply()?.header(name)
    }

    /// Also answers the pings that have come.
    fn is_open(&mut self) -> bool {
        self.http.take_if(|http| !http.is_open());
        self.sockets.values_mut().all(OpenSocket::answer_pings) && (self.http.is_some() || !self.sockets.is_empty())
    }
}

impl Reply for WebSocketConnection {
    fn codings(&self) -> Option<String> {
        self.http_reply()?.codings()
    }

    fn headers(&self) -> Vec<(String, String)> {
        self.http_reply().map(Reply::headers).unwrap_or_default()
    }

    fn is_streaming(&self) -> bool {
        self.current.is_some() || self.http_reply().is_some_and(Reply::is_streaming)
    }

    async fn next_message(&mut self) -> Result<bool, Failure> {
        match (self.current, &mut self.http) {
            (Some(position), _) => self.sockets[position].receive().await.map(|()| true),
            (None, Some(http)) => http.next_message().await,
            (None, None) => Ok(false),
        }
    }

    fn message(&self) -> Result<Message<'_>, Failure> {
        match self.current {
            Some(position) => Ok(Message::of(&self.sockets[position].last[..])),
            None => self.http_reply().map_or(Ok(Message::of(self.bytes())), Reply::message),
        }
    }

    fn sent(&self) -> Option<&[u8]> {
        self.current.map(|_| &self.sent[..])
    }

    /// A WebSocket's close is announced, and the open ones are kept.
    fn avoid_silent_close(&mut self) {
        self.http = None;
    }

    fn leave_stream(&mut self) {
        if let Some(http) = &mut self.http {
            http.leave_stream();
        }
    }
}
