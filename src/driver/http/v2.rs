//! HTTP/2, by prior knowledge in the clear and by ALPN over TLS.

use super::events::{Events, StreamKind};
use super::redirect::{self, Sent};
use super::request::{Blueprint, Defaults, HttpCall};
use super::streams::{ALPN, Exchange, Head, Streams, describe};
use crate::driver::built_in::{BuiltIn, DriverContext, Reply};
use crate::driver::transport::Dialer;
use crate::driver::{
    Connection, Driver, Endpoint, Failure, Message, Placeholders, Scope, Settings, Streaming, Template,
};
use bytes::Bytes;

pub(crate) struct Http2 {
    dialer: Dialer,
    defaults: Defaults,
}

pub(crate) struct Request {
    head: Head,
    body: Option<Body>,
    discards_after: Option<usize>,
    follows_redirects: bool,
    stream: Option<StreamKind>,
}

enum Body {
    Constant(Bytes),
    Changing(Template),
}

pub(crate) struct Http2Connection {
    streams: Streams,
    rendered: Vec<u8>,
    /// The last request, where a redirect may have to be made from it.
    sent: Option<Box<(http::Request<()>, Bytes)>>,
    /// While a reply is read as a stream.
    streaming: Option<(Box<Exchange>, Box<Events>)>,
}

impl BuiltIn for Http2 {
    fn serves(settings: &Settings) -> bool {
        settings.http2
    }

    fn new(settings: &Settings, placeholders: &Placeholders, _: &DriverContext) -> Result<Self, String> {
        Ok(Self { defaults: Defaults::new(settings)?, dialer: Dialer::new(settings, placeholders, Some(ALPN))? })
    }

    fn describe(request: &Request, scope: &mut Scope) -> Result<String, Failure> {
        let (head, body) = request.render(scope, &mut Vec::new())?;
        Ok(describe(&head, &String::from_utf8_lossy(&body)))
    }

    fn discard_after(request: &mut Request, most: Option<usize>) {
        request.discards_after = most;
    }

    fn streaming(request: &Request) -> Streaming {
        request.stream.map_or(Streaming::No, |_| Streaming::Many)
    }

    fn redirected(&self, request: &Request, reply: &Http2Connection) -> Option<Result<Request, Failure>> {
        let (location, (head, body)) = (redirect::location(reply)?, reply.sent.as_deref()?);
        let host = head.uri().authority().map(|host| ("host", host.as_str().as_bytes()));
        let sent = Sent {
            method: head.method().clone(),
            path: head.uri().path_and_query()?.as_str(),
            headers: head.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes())).chain(host).collect(),
            body: request.body.as_ref().map(|_| &body[..]),
            cookies: &request.head.cookies,
        };
        let next = sent.redirected(location, &self.defaults.server);
        let next = next.and_then(|next| self.build(next).map_err(Failure::protocol));
        Some(next.map(|next| Request { discards_after: request.discards_after, stream: request.stream, ..next }))
    }
}

impl Http2 {
    fn build(&self, Blueprint { method, path, headers, body }: Blueprint) -> Result<Request, String> {
        let body =
            body.map(|body| body.constant().map(Bytes::copy_from_slice).map_or(Body::Changing(body), Body::Constant));
        let head = Head::new(&self.defaults, method, path, headers)?;
        Ok(Request {
            head,
            body,
            discards_after: None,
            follows_redirects: self.defaults.follows_redirects,
            stream: None,
        })
    }
}

impl Driver for Http2 {
    type Call = HttpCall;
    type Request = Request;
    type Connection = Http2Connection;

    fn compile(&self, call: HttpCall, placeholders: &Placeholders) -> Result<Request, String> {
        Ok(Request { stream: call.stream, ..self.build(self.defaults.blueprint(&call, placeholders)?)? })
    }

    fn ping(&self) -> Option<HttpCall> {
        Some(HttpCall::default())
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<Http2Connection, Failure> {
        Ok(Http2Connection {
            streams: Box::pin(Streams::open(&self.dialer, endpoint)).await?,
            rendered: Vec::new(),
            sent: None,
            streaming: None,
        })
    }
}

impl Request {
    fn render(&self, scope: &mut Scope, scratch: &mut Vec<u8>) -> Result<(http::Request<()>, Bytes), Failure> {
        let mut head = self.head.render(scope, scratch)?;
        let body = match &self.body {
            None => Bytes::new(),
            Some(Body::Constant(bytes)) => bytes.clone(),
            Some(Body::Changing(template)) => {
                scratch.clear();
                template.render(scope, scratch)?;
                Bytes::copy_from_slice(scratch)
            }
        };
        if self.body.is_some() {
            head.headers_mut().insert(http::header::CONTENT_LENGTH, body.len().into());
        }
        Ok((head, body))
    }
}

impl Connection for Http2Connection {
    type Request = Request;

    async fn call(&mut self, request: &Request, scope: &mut Scope) -> Result<(), Failure> {
        let (head, body) = request.render(scope, &mut self.rendered)?;
        self.sent = request.follows_redirects.then(|| (head.clone(), body.clone()).into());
        let Some(kind) = request.stream else {
            return self.streams.exchange(head, body, request.discards_after, scope).await;
        };
        let (mut exchange, is_success) =
            (Box::new(self.streams.send(head, body, false)?), |status: u16| status / 100 == 2);
        let has_ended = self.streams.read_until(&mut exchange, |reply| reply.status.is_some_and(is_success)).await?;
        self.streams.keep_cookies(scope);
        if self.status().is_some_and(is_success) {
            let mut events = Events::new(kind, self.codings())?;
            events.push(self.bytes())?;
            events.has_ended = has_ended;
            self.streaming = Some((exchange, events));
        }
        Ok(())
    }

    fn bytes(&self) -> &[u8] {
        &self.streams.reply.body
    }

    fn status(&self) -> Option<u16> {
        self.streams.reply.status
    }

    fn header(&self, name: &str) -> Option<String> {
        self.streams.reply.header(name)
    }

    fn is_open(&mut self) -> bool {
        self.streams.is_open()
    }
}

impl Reply for Http2Connection {
    fn is_streaming(&self) -> bool {
        self.streaming.is_some()
    }

    async fn next_message(&mut self) -> Result<bool, Failure> {
        let Some((exchange, events)) = &mut self.streaming else { return Ok(false) };
        loop {
            if let Some(has_message) = events.advance()? {
                return Ok(has_message);
            }
            self.streams.reply.body.clear();
            events.has_ended = self.streams.read_until(exchange, |reply| !reply.body.is_empty()).await?;
            events.push(&self.streams.reply.body)?;
        }
    }

    fn message(&self) -> Result<Message<'_>, Failure> {
        Ok(self.streaming.as_ref().map_or(Message::of(self.bytes()), |(_, events)| events.message()))
    }

    fn leave_stream(&mut self) {
        self.streaming = None;
    }

    fn codings(&self) -> Option<String> {
        self.header("content-encoding")
    }

    fn headers(&self) -> Vec<(String, String)> {
        self.streams.reply.all_headers()
    }
}
