//! HTTP/2, by prior knowledge in the clear and by ALPN over TLS.

use super::redirect::{self, Sent};
use super::request::{Blueprint, Defaults, HttpCall};
use super::streams::{ALPN, Head, Streams, describe};
use crate::driver::built_in::{BuiltIn, DriverContext, Reply};
use crate::driver::transport::Dialer;
use crate::driver::{Connection, Driver, Endpoint, Failure, Placeholders, Scope, Settings, Template};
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
        Some(next.map(|next| Request { discards_after: request.discards_after, ..next }))
    }
}

impl Http2 {
    fn build(&self, Blueprint { method, path, headers, body }: Blueprint) -> Result<Request, String> {
        let body =
            body.map(|body| body.constant().map(Bytes::copy_from_slice).map_or(Body::Changing(body), Body::Constant));
        let head = Head::new(&self.defaults, method, path, headers)?;
        Ok(Request { head, body, discards_after: None, follows_redirects: self.defaults.follows_redirects })
    }
}

impl Driver for Http2 {
    type Call = HttpCall;
    type Request = Request;
    type Connection = Http2Connection;

    fn compile(&self, call: HttpCall, placeholders: &Placeholders) -> Result<Request, String> {
        self.build(self.defaults.blueprint(&call, placeholders)?)
    }

    fn ping(&self) -> Option<HttpCall> {
        Some(HttpCall::default())
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<Http2Connection, Failure> {
        Ok(Http2Connection {
            streams: Box::pin(Streams::open(&self.dialer, endpoint)).await?,
            rendered: Vec::new(),
            sent: None,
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
        self.streams.exchange(head, body, request.discards_after, scope).await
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
    fn codings(&self) -> Option<String> {
        self.header("content-encoding")
    }

    fn headers(&self) -> Vec<(String, String)> {
        self.streams.reply.all_headers()
    }
}
