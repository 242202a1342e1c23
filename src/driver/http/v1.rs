//! HTTP/1.1: one request at a time on a connection, built ahead as far as the plan allows.

use super::framing::Response;
use super::request::{Blueprint, Defaults, HttpCall, literal};
use super::{cookies, joined, with_body};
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
    cookie: Option<Template>,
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
}

impl Driver for Http1 {
    type Call = HttpCall;
    type Request = Request;
    type Connection = Http1Connection;

    fn compile(&self, call: HttpCall, placeholders: &Placeholders) -> Result<Request, String> {
        let Blueprint { method, path, mut headers, body } = self.defaults.blueprint(&call, placeholders)?;
        if self.single_use {
            headers.set_default("Connection", "close");
        }
        let options = headers.get("connection").and_then(Template::constant).unwrap_or_default();
        let closes =
            options.split(|&byte| byte == b',').any(|option| option.trim_ascii().eq_ignore_ascii_case(b"close"));
        let cookie = headers.take("cookie");
        let mut start = literal(format!("{method} "));
        start.append(path);
        start.push_literal(" HTTP/1.1\r\n");
        for (name, value) in headers.0 {
            start.push_literal(format!("{name}: "));
            start.append(value);
            start.push_literal("\r\n");
        }
        let mut request = Request {
            start,
            cookie,
            body,
            whole: None,
            is_head: method == http::Method::HEAD,
            closes,
            discards_after: None,
        };
        if request.cookie.iter().chain(&request.body).chain([&request.start]).all(|part| part.constant().is_some()) {
            let whole = request.render(&mut Scope::blank(), &mut Default::default()).map(|parts| parts.concat());
            request.whole = Some(whole.map_err(|error| error.0)?);
        }
        Ok(request)
    }

    fn ping(&self) -> Option<HttpCall> {
        Some(HttpCall::default())
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<Http1Connection, Failure> {
        let wire = Wire::new(self.dialer.open(endpoint).await?);
        Ok(Http1Connection { wire, rendered: Default::default(), response: Response::default() })
    }
}

impl Request {
    /// The head and the body. A constant body is not copied, however large.
    fn render<'a>(&'a self, scope: &mut Scope, buffers: &'a mut [Vec<u8>; 2]) -> Result<[&'a [u8]; 2], BadValue> {
        let has_cookies = cookies::has_any(scope);
        if let (Some(whole), false) = (&self.whole, has_cookies) {
            return Ok([whole, &[]]);
        }
        let [head, changing_body] = buffers;
        head.clear();
        self.start.render(scope, head)?;
        if has_cookies || self.cookie.is_some() {
            head.extend_from_slice(b"Cookie: ");
            cookies::write(self.cookie.as_ref(), scope, head)?;
            head.extend_from_slice(b"\r\n");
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
            response
                .with_header(wire.input(), "set-cookie", |values| values.for_each(|value| cookies::keep(jar, value)));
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
