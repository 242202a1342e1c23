//! HTTP/2, by prior knowledge in the clear and by ALPN over TLS.

use super::events::{Events, StreamKind};
use super::redirect::{self, Sent};
use super::request::{Defaults, HttpCall, RequestParts};
use super::session::{ALPN, Head, HeaderFields, Http2Session, describe};
use crate::driver::built_in::{BuiltIn, DriverContext, Message, Reply, Streaming};
use crate::driver::interface::{Connection, Driver, Endpoint, Failure, Placeholders, Scope, Settings, Template};
use crate::driver::transport::Dialer;
use bytes::Bytes;

pub(crate) struct Http2 {
    dialer: Dialer,
    defaults: Defaults,
}

pub(crate) struct Http2Request {
    head: Head,
    body: Option<Http2Body>,
    discards_after: Option<usize>,
    stream: Option<StreamKind>,
}

enum Http2Body {
    Constant(Bytes),
    Changing(Template),
}

pub(crate) struct Http2Connection {
    session: Box<Http2Session>,
    rendered: Vec<u8>,
    /// The last request's body, where a redirect may have to be made from it.
    sent_body: Option<Bytes>,
    /// While a reply is read as a stream.
    events: Option<Box<Events>>,
}

impl BuiltIn for Http2 {
    fn serves(settings: &Settings) -> bool {
        settings.http2
    }

    fn new(settings: &Settings, placeholders: &Placeholders, _: &DriverContext) -> Result<Self, String> {
        Ok(Self { defaults: Defaults::new(settings)?, dialer: Dialer::new(settings, placeholders, Some(ALPN))? })
    }

    fn describe(request: &Http2Request, scope: &mut Scope) -> Result<String, Failure> {
        let mut head = HeaderFields::default();
        let body = request.render(scope, &mut Vec::new(), &mut head)?;
        Ok(describe(&head, &String::from_utf8_lossy(&body)))
    }

    fn discard_after(request: &mut Http2Request, most: Option<usize>) {
        request.discards_after = most;
    }

    fn streaming(request: &Http2Request) -> Streaming {
        request.stream.map_or(Streaming::No, |_| Streaming::Many)
    }

    fn redirected(&self, request: &Http2Request, reply: &Http2Connection) -> Option<Result<Http2Request, Failure>> {
        let (location, head) = (redirect::location(reply)?, &reply.session.head);
        let sent = Sent {
            method: http::Method::from_bytes(head.get(":method")?).ok()?,
            path: str::from_utf8(head.get(":path")?).ok()?,
            headers: head.regular().chain([("host", head.get(":authority")?)]).collect(),
            body: request.body.as_ref().and(reply.sent_body.as_deref()),
            cookies: &request.head.cookies,
        };
        let next = sent.redirected(location, &self.defaults.server);
        let next = next.and_then(|next| self.build(next).map_err(Failure::protocol));
        Some(next.map(|next| Http2Request { discards_after: request.discards_after, stream: request.stream, ..next }))
    }
}

impl Http2 {
    fn build(&self, RequestParts { method, path, headers, body }: RequestParts) -> Result<Http2Request, String> {
        let body = body.map(|body| {
            body.constant().map(Bytes::copy_from_slice).map_or(Http2Body::Changing(body), Http2Body::Constant)
        });
        let head = Head::new(&self.defaults, method, path, headers)?;
        Ok(Http2Request { head, body, discards_after: None, stream: None })
    }
}

impl Driver for Http2 {
    type Call = HttpCall;
    type Request = Http2Request;
    type Connection = Http2Connection;

    fn compile(&self, call: HttpCall, placeholders: &Placeholders) -> Result<Http2Request, String> {
        Ok(Http2Request { stream: call.stream, ..self.build(self.defaults.parts(&call, placeholders)?)? })
    }

    fn ping(&self) -> Option<HttpCall> {
        Some(HttpCall::default())
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<Http2Connection, Failure> {
        Ok(Http2Connection {
            session: Box::pin(Http2Session::open(&self.dialer, endpoint)).await?,
            rendered: Vec::new(),
            sent_body: endpoint.settings.follow_redirects.then(Bytes::new),
            events: None,
        })
    }
}

impl Http2Request {
    /// Fills the head, and gives the body.
    fn render(&self, scope: &mut Scope, scratch: &mut Vec<u8>, head: &mut HeaderFields) -> Result<Bytes, Failure> {
        self.head.render(scope, scratch, head)?;
        let body = match &self.body {
            None => Bytes::new(),
            Some(Http2Body::Constant(bytes)) => bytes.clone(),
            Some(Http2Body::Changing(template)) => {
                scratch.clear();
                template.render(scope, scratch)?;
                Bytes::copy_from_slice(scratch)
            }
        };
        if self.body.is_some() {
            head.push(b"content-length", itoa::Buffer::new().format(body.len()).as_bytes());
        }
        Ok(body)
    }
}

impl Connection for Http2Connection {
    type Request = Http2Request;

    async fn call(&mut self, request: &Http2Request, scope: &mut Scope) -> Result<(), Failure> {
        let body = request.render(scope, &mut self.rendered, &mut self.session.head)?;
        if let Some(sent) = &mut self.sent_body {
            *sent = body.clone();
        }
        let Some(kind) = request.stream else {
            return self.session.exchange(body, request.discards_after, scope).await;
        };
        self.session.send(body, false, None)?;
        let is_success = |status: u16| status / 100 == 2;
        let has_ended = self.session.read_until(|reply| reply.status.is_some_and(is_success)).await?;
        self.session.keep_cookies(scope);
        if self.status().is_some_and(is_success) {
            self.events = Some(Events::new(kind, self.codings(), self.bytes(), has_ended)?);
        }
        Ok(())
    }

    fn bytes(&self) -> &[u8] {
        &self.session.reply().body
    }

    fn status(&self) -> Option<u16> {
        self.session.reply().status
    }

    fn header(&self, name: &str) -> Option<String> {
        self.session.reply().header(name)
    }

    fn is_open(&mut self) -> bool {
        self.session.is_open()
    }
}

impl Reply for Http2Connection {
    fn is_streaming(&self) -> bool {
        self.events.is_some()
    }

    async fn next_message(&mut self) -> Result<bool, Failure> {
        let Some(events) = &mut self.events else { return Ok(false) };
        loop {
            if let Some(has_message) = events.advance()? {
                return Ok(has_message);
            }
            self.session.body().clear();
            events.has_ended = self.session.read_until(|reply| !reply.body.is_empty()).await?;
            events.push(&self.session.reply().body)?;
        }
    }

    fn message(&self) -> Result<Message<'_>, Failure> {
        Ok(self.events.as_ref().map_or(Message::of(self.bytes()), |events| events.message()))
    }

    fn leave_stream(&mut self) {
        self.events = None;
        self.session.cancel();
    }

    fn codings(&self) -> Option<String> {
        self.header("content-encoding")
    }

    fn headers(&self) -> Vec<(String, String)> {
        self.session.reply().all_headers()
    }
}
