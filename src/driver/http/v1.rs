//! HTTP/1.1: one request at a time on a connection, built ahead as far as the plan allows.

use super::cookies::{self, CookieHeader};
use super::framing::Response;
use super::redirect::{self, Sent};
use super::request::{Blueprint, Defaults, HttpCall};
use super::{joined, with_body};
use crate::driver::built_in::{BuiltIn, DriverContext, Reply};
use crate::driver::transport::{Dialer, Idle, Wire};
use crate::driver::{BadValue, Connection, Driver, Endpoint, Failure, Placeholders, Scope, Settings, Template};

pub(crate) struct Http1 {
    dialer: Dialer,
    defaults: Defaults,
    single_use: bool,
}

pub(crate) struct Request {
    /// The request line and the headers, short of cookies, the length and the empty line.
    start: Template,
    cookies: CookieHeader,
    body: Option<Template>,
    /// Every byte of the request, if none of them changes between calls.
    whole: Option<Vec<u8>>,
    is_head: bool,
    closes: bool,
    discards_after: Option<usize>,
}

pub(crate) struct Http1Connection {
    wire: Wire,
    rendered: [Vec<u8>; 2],
    response: Response,
}

impl BuiltIn for Http1 {
    fn new(settings: &Settings, placeholders: &Placeholders, _: &DriverContext) -> Result<Self, String> {
        let defaults = Defaults::new(settings)?;
        let dialer = Dialer::new(settings, placeholders, Some("http/1.1"))?;
        Ok(Self { dialer, defaults, single_use: settings.single_use })
    }

    fn describe(request: &Request, scope: &mut Scope) -> Result<String, Failure> {
        let buffers = &mut Default::default();
        let bytes = request.render(scope, buffers)?.concat();
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").unwrap_or((&text, ""));
        Ok(with_body(head.replace("\r\n", "\n"), body))
    }

    fn discard_after(request: &mut Request, most: Option<usize>) {
        request.discards_after = most;
    }

    fn redirected(&self, request: &Request, reply: &Http1Connection) -> Option<Result<Request, Failure>> {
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
        Some(next.map(|next| Request { discards_after: request.discards_after, ..next }))
    }
}

impl Driver for Http1 {
    type Call = HttpCall;
    type Request = Request;
    type Connection = Http1Connection;

    fn compile(&self, call: HttpCall, placeholders: &Placeholders) -> Result<Request, String> {
        self.build(self.defaults.blueprint(&call, placeholders)?).map_err(|error| error.0)
    }

    fn ping(&self) -> Option<HttpCall> {
        Some(HttpCall::default())
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<Http1Connection, Failure> {
        let wire = Wire::new(self.dialer.open(endpoint).await?);
        Ok(Http1Connection { wire, rendered: Default::default(), response: Response::default() })
    }
}

impl Http1 {
    fn build(&self, Blueprint { method, path, mut headers, body }: Blueprint) -> Result<Request, BadValue> {
        if self.single_use {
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
        let mut request = Request {
            start,
            cookies,
            body,
            whole: None,
            is_head: method == http::Method::HEAD,
            closes,
            discards_after: None,
        };
        let parts = || request.cookies.planned.iter().chain(&request.body).chain([&request.start]);
        // A redirect is made from the head that was rendered.
        if parts().all(|part| part.constant().is_some()) && !self.defaults.follows_redirects {
            request.whole = Some(request.render(&mut Scope::blank(), &mut Default::default())?.concat());
        }
        Ok(request)
    }
}

impl Request {
    /// The head and the body. A constant body is not copied, however large.
    fn render<'a>(&'a self, scope: &mut Scope, buffers: &'a mut [Vec<u8>; 2]) -> Result<[&'a [u8]; 2], BadValue> {
        let has_cookies = cookies::are_kept(scope);
        if let (Some(whole), false) = (&self.whole, has_cookies) {
            return Ok([whole, &[]]);
        }
        let [head, changing_body] = buffers;
        head.clear();
        self.start.render(scope, head)?;
        if has_cookies || self.cookies.planned.is_some() {
            let path = head.split(|&byte| byte == b' ').nth(1).and_then(|path| str::from_utf8(path).ok());
            let cookies = &mut *changing_body;
            self.cookies.write(path.unwrap_or("/"), scope, cookies)?;
            if !cookies.is_empty() || self.cookies.planned.is_some() {
                [b"Cookie: ", &cookies[..], b"\r\n"].iter().for_each(|piece| head.extend_from_slice(piece));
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
        Ok([head, body])
    }
}

impl Connection for Http1Connection {
    type Request = Request;

    async fn call(&mut self, request: &Request, scope: &mut Scope) -> Result<(), Failure> {
        let Self { wire, rendered, response } = self;
        *response = Response::new(request.is_head, request.discards_after);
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
        if let (true, Some(jar)) = (response.sets_cookies, &mut scope.cookies) {
            response.with_header(wire.input(), "set-cookie", |values| values.for_each(|value| jar.keep(value)));
        }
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

impl Reply for Http1Connection {
    fn codings(&self) -> Option<String> {
        let names = ["content-encoding", "transfer-encoding"];
        self.response.is_coded.then(|| names.iter().filter_map(|name| self.header(name)).collect::<Vec<_>>().join(", "))
    }

    fn headers(&self) -> Vec<(String, String)> {
        self.response.headers(self.wire.input())
    }
}
