//! HTTP/1.1: one request at a time on a connection, built ahead as far as the plan allows.

use super::cookies::{self, CookieHeader};
use super::events::{Events, StreamKind};
use super::framing::Response;
use super::headers::{joined, with_body};
use super::redirect::{self, Sent};
use super::request::{Defaults, HttpCall, RequestParts};
use crate::driver::built_in::{BuiltIn, DriverContext, Message, Reply, Streaming};
use crate::driver::interface::{
    BadValue, Connection, Driver, Endpoint, Failure, Placeholders, Scope, Settings, Template,
};
use crate::driver::limits::EXCERPT_BYTES;
use crate::driver::transport::{ByteStream, Dialer, Idle, Wire, poll_now};
use crate::record::Cause;
use std::task::{Context, Poll, ready};

/// Copying a body of this size costs less than a write in two parts.
const MOST_JOINED_BYTES: usize = 1024;

pub(crate) struct Http1 {
    dialer: Dialer,
    defaults: Defaults,
}

pub(crate) struct Http1Request {
    /// The request line and the headers, short of cookies, the length and the empty line.
    start: Template,
    cookies: CookieHeader,
    body: Option<Template>,
    /// Every byte of the request, if none of them changes between calls.
    whole: Option<Vec<u8>>,
    /// A redirect is made from the head as it was rendered.
    keeps_head: bool,
    is_head: bool,
    is_safe: bool,
    closes: bool,
    discards_after: Option<usize>,
    stream: Option<StreamKind>,
}

pub(crate) struct Http1Connection {
    wire: Wire,
    rendered: [Vec<u8>; 2],
    response: Response,
    /// While a reply is read as a stream.
    events: Option<Box<Events>>,
}

impl BuiltIn for Http1 {
    fn new(settings: &Settings, placeholders: &Placeholders, _: &DriverContext) -> Result<Self, String> {
        Ok(Self { defaults: Defaults::new(settings)?, dialer: Dialer::new(settings, placeholders, Some("http/1.1"))? })
    }

    fn describe(request: &Http1Request, scope: &mut Scope) -> Result<String, Failure> {
        let buffers = &mut Default::default();
        let bytes = request.render(scope, buffers)?.concat();
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").unwrap_or((&text, ""));
        Ok(with_body(head.replace("\r\n", "\n"), body))
    }

    fn discard_after(request: &mut Http1Request, most: Option<usize>) {
        request.discards_after = most;
    }

    fn streaming(request: &Http1Request) -> Streaming {
        request.stream.map_or(Streaming::No, |_| Streaming::Many)
    }

    fn is_safe(request: &Http1Request) -> bool {
        request.is_safe
    }

    fn redirected(&self, request: &Http1Request, reply: &Http1Connection) -> Option<Result<Http1Request, Failure>> {
        let location = redirect::location(reply)?;
        let [head, changing_body] = &reply.rendered;
        let mut lines = str::from_utf8(head).ok()?.lines();
        let mut words = lines.next()?.split(' ');
        let sent = Sent {
            method: words.next()?.parse().ok()?,
            path: words.next()?,
            headers: lines
                .filter_map(|line| line.split_once(": "))
                .map(|(name, value)| (name, value.as_bytes()))
                .collect(),
            body: request.body.as_ref().map(|body| body.constant().unwrap_or(changing_body)),
            cookies: &request.cookies,
        };
        let next = sent.redirected(location, &self.defaults.server).and_then(|next| Ok(self.build(next)?));
        Some(next.map(|next| Http1Request { discards_after: request.discards_after, stream: request.stream, ..next }))
    }
}

impl Driver for Http1 {
    type Call = HttpCall;
    type Request = Http1Request;
    type Connection = Http1Connection;

    fn compile(&self, call: HttpCall, placeholders: &Placeholders) -> Result<Http1Request, String> {
        let request = self.build(self.defaults.parts(&call, placeholders)?).map_err(|error| error.0)?;
        Ok(Http1Request { stream: call.stream, ..request })
    }

    fn ping(&self) -> Option<HttpCall> {
        Some(HttpCall::default())
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<Http1Connection, Failure> {
        let wire = Wire::new(self.dialer.open(endpoint).await?);
        Ok(Http1Connection { wire, rendered: Default::default(), response: Response::default(), events: None })
    }
}

impl Http1 {
    fn build(&self, RequestParts { method, path, mut headers, body }: RequestParts) -> Result<Http1Request, BadValue> {
        if self.defaults.settings.single_use {
            headers.set_default("Connection", "close");
        }
        let options = headers.get("connection").and_then(Template::constant).unwrap_or_default();
        let closes =
            options.split(|&byte| byte == b',').any(|option| option.trim_ascii().eq_ignore_ascii_case(b"close"));
        let cookies = self.defaults.cookie_header(&mut headers);
        let mut start = Template::literal(format!("{method} "));
        start.append(path);
        start.push_literal(" HTTP/1.1\r\n");
        for (name, value) in headers.0 {
            start.push_literal(format!("{name}: "));
            start.append(value);
            start.push_literal("\r\n");
        }
        let mut request = Http1Request {
            start,
            cookies,
            body,
            whole: None,
            keeps_head: self.defaults.settings.follow_redirects,
            is_head: method == http::Method::HEAD,
            is_safe: method.is_safe(),
            closes,
            discards_after: None,
            stream: None,
        };
        let parts = || request.cookies.planned.iter().chain(&request.body).chain([&request.start]);
        if parts().all(|part| part.constant().is_some()) && !request.keeps_head {
            request.whole = Some(request.render(&mut Scope::blank(), &mut Default::default())?.concat());
        }
        Ok(request)
    }
}

impl Http1Request {
    /// The head and the body. A large constant body is not copied.
    pub(in crate::driver) fn render<'a>(
        &'a self,
        scope: &mut Scope,
        buffers: &'a mut [Vec<u8>; 2],
    ) -> Result<[&'a [u8]; 2], BadValue> {
        let has_cookies = cookies::are_kept(scope);
        if let (Some(whole), false) = (&self.whole, has_cookies) {
            return Ok([whole, &[]]);
        }
        let [head, changing_body] = buffers;
        head.clear();
        self.start.render(scope, head)?;
        if has_cookies || self.cookies.planned.is_some() {
            let cookies = &mut *changing_body;
            self.cookies.write(cookies::target_of_head(head), scope, cookies)?;
            if !cookies.is_empty() || self.cookies.planned.is_some() {
                for piece in [b"Cookie: ", &cookies[..], b"\r\n"] {
                    head.extend_from_slice(piece);
                }
            }
        }
        let mut body: &[u8] = &[];
        if let Some(template) = &self.body {
            body = match template.constant() {
                Some(constant) => constant,
                None => {
                    changing_body.clear();
                    template.render(scope, changing_body)?;
                    changing_body
                }
            };
            for piece in ["Content-Length: ", itoa::Buffer::new().format(body.len()), "\r\n"] {
                head.extend_from_slice(piece.as_bytes());
            }
        }
        head.extend_from_slice(b"\r\n");
        if body.len() <= MOST_JOINED_BYTES && !self.keeps_head {
            head.extend_from_slice(std::mem::take(&mut body));
        }
        Ok([head, body])
    }
}

impl Connection for Http1Connection {
    type Request = Http1Request;

    async fn call(&mut self, request: &Http1Request, scope: &mut Scope) -> Result<(), Failure> {
        if let Some(kind) = request.stream {
            return Box::pin(self.begin_stream(request, kind, scope)).await;
        }
        let Self { wire, rendered, response, .. } = self;
        response.await_next(request.is_head, request.discards_after);
        let bytes = request.render(scope, rendered)?;
        let outcome = wire.exchange(bytes, |input| Ok(response.advance(input)?.then_some(()))).await;
        if !(response.ends_at_close() && wire.has_ended()) {
            outcome?;
        }
        if response.keep_alive && !request.closes {
            // A server may accept before it has read the body. One that refuses does not want the rest.
            if wire.is_sending() && response.status < 300 {
                wire.finish_sending(bytes).await;
            }
            wire.settle(response.read);
        }
        self.keep_cookies(request.whole.as_deref(), scope);
        Ok(())
    }

    fn bytes(&self) -> &[u8] {
        &self.wire.input()[self.response.body.clone()]
    }

    fn status(&self) -> Option<u16> {
        Some(self.response.status)
    }

    fn header(&self, name: &str) -> Option<String> {
        self.response.with_header(self.wire.input(), name, |values| joined(values))
    }

    /// Bytes that nobody asked for, such as a 408 before an idle close, must not pass for the next reply.
    fn is_open(&mut self) -> bool {
        matches!(self.wire.idle(), Idle::Quiet)
    }
}

impl Http1Connection {
    /// `head` is that of the request, unless it was rendered into this connection's buffer.
    #[inline]
    fn keep_cookies(&self, head: Option<&[u8]>, scope: &mut Scope) {
        if let (true, Some(jar)) = (self.response.sets_cookies, &mut scope.cookies) {
            let target = cookies::target_of_head(head.unwrap_or(&self.rendered[0]));
            self.response.with_header(self.wire.input(), "set-cookie", |values| {
                for value in values {
                    jar.keep(target, value);
                }
            });
        }
    }

    /// Sends a handshake, and reads the reply to its end or to the change of protocol.
    pub(in crate::driver) async fn ask_to_switch(
        &mut self,
        head: [&[u8]; 2],
        scope: &mut Scope,
    ) -> Result<(), Failure> {
        self.response.await_next(false, Some(EXCERPT_BYTES));
        self.wire.exchange(head, |input| Ok(self.response.advance(input)?.then_some(()))).await?;
        self.keep_cookies(Some(head[0]), scope);
        Ok(())
    }

    pub(in crate::driver) fn into_switched(self) -> (ByteStream, Vec<u8>) {
        self.wire.into_rest(self.response.read)
    }

    /// Returns at the head of a success, and at the end of any other reply.
    async fn begin_stream(
        &mut self,
        request: &Http1Request,
        kind: StreamKind,
        scope: &mut Scope,
    ) -> Result<(), Failure> {
        let Self { wire, rendered, response, .. } = self;
        // The body is taken away as it comes, so it may have any length.
        response.await_next(request.is_head, Some(usize::MAX));
        let (bytes, is_success) =
            (request.render(scope, rendered)?, |of: &Response| of.has_head() && of.status / 100 == 2);
        let read = |input: &mut Vec<u8>| {
            let is_whole = response.advance(input)?;
            Ok((is_whole || is_success(response)).then_some(is_whole))
        };
        let outcome = wire.exchange(bytes, read).await;
        let is_whole = (response.ends_at_close() && wire.has_ended()) || outcome?;
        response.keep_alive &= !request.closes;
        if is_success(response) {
            wire.finish_sending(bytes).await;
            self.events = Some(Events::new(kind, self.codings(), self.bytes(), is_whole)?);
        }
        if is_whole && self.response.keep_alive {
            self.wire.settle(self.response.read);
        }
        self.keep_cookies(request.whole.as_deref(), scope);
        Ok(())
    }

    fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, Failure>> {
        while let Some(events) = &mut self.events {
            if let Some(has_message) = events.advance()? {
                return Poll::Ready(Ok(has_message));
            }
            ready!(self.poll_events(cx))?;
        }
        Poll::Ready(Ok(false))
    }

    /// Reads once, and passes on what that adds to the body.
    fn poll_events(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        let Self { wire, response, events: Some(events), .. } = self else { return Poll::Ready(Ok(())) };
        response.forget_body(wire.input_mut());
        events.has_ended = match ready!(wire.poll_more(cx))? {
            Some(input) => {
                let is_whole = response.advance(input)?;
                events.push(&input[response.body.clone()])?;
                is_whole
            }
            None if response.ends_at_close() => true,
            None => {
                let detail = "the server ended the connection before the end of the body";
                return Poll::Ready(Err(Cause::StoppedShort.failure(detail)));
            }
        };
        if events.has_ended && response.keep_alive {
            wire.settle(response.read);
        }
        Poll::Ready(Ok(()))
    }
}

impl Reply for Http1Connection {
    fn is_streaming(&self) -> bool {
        self.events.is_some()
    }

    async fn next_message(&mut self) -> Result<bool, Failure> {
        std::future::poll_fn(|cx| self.poll_message(cx)).await
    }

    fn message(&self) -> Result<Message<'_>, Failure> {
        Ok(self.events.as_ref().map_or(Message::of(self.bytes()), |events| events.message()))
    }

    /// The connection serves again only if the body's end is here already.
    fn leave_stream(&mut self) {
        // Two reads at most, since a server may send comments faster than they are read.
        for _ in 0..2 {
            if self.events.as_ref().is_some_and(|events| !events.has_ended) {
                let _ = poll_now(|cx| self.poll_events(cx));
            }
        }
        self.events = None;
    }

    fn avoid_silent_close(&mut self) {
        self.wire.retire();
    }

    fn codings(&self) -> Option<String> {
        let names = ["content-encoding", "transfer-encoding"];
        self.response.is_coded.then(|| names.iter().filter_map(|name| self.header(name)).collect::<Vec<_>>().join(", "))
    }

    fn headers(&self) -> Vec<(String, String)> {
        self.response.headers(self.wire.input())
    }
}
