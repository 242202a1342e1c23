//! One HTTP/2 stream at a time on a connection, for HTTP and for gRPC.
//!
//! The connection is driven by the call that waits on it and not by a task of its own, which would
//! add two hand-overs to every latency.

use super::cookies::{self, CookieHeader};
use super::request::{Defaults, Headers};
use super::{MAX_HEAD_BYTES, header_text, joined, with_body};
use crate::driver::parsing::reply_too_large;
use crate::driver::transport::{Dialer, Stream};
use crate::driver::{Effect, Endpoint, Failure, MAX_REPLY_BYTES, MemoryReservation, Scope, Template, without_effect};
use crate::humanize;
use crate::record::cause;
use bytes::Bytes;
use h2::Reason;
use h2::client::{Connection, SendRequest};
use http::uri::Scheme;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use std::fmt::Display;
use std::future::poll_fn;
use std::io::{self, ErrorKind as Kind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

pub(in crate::driver) const ALPN: &str = "h2";

/// So wide that flow control never slows a reply, and so never passes for the server's slowness.
const WINDOW_BYTES: u32 = 1 << 30;

/// Common servers refuse no request whose headers are smaller.
const LARGE_HEAD_BYTES: usize = 4 << 10;

/// A request short of its body.
pub(in crate::driver) struct Head {
    method: Method,
    scheme: Scheme,
    host: Template,
    path: Template,
    constant_uri: Option<Uri>,
    constant_headers: HeaderMap,
    changing_headers: Vec<(HeaderName, Template)>,
    pub(super) cookies: CookieHeader,
}

fn bad_value(detail: impl Display) -> Failure {
    Failure::rejected("bad value", detail)
}

impl Head {
    pub fn new(defaults: &Defaults, method: Method, path: Template, mut headers: Headers) -> Result<Self, String> {
        let mut head = Self {
            cookies: defaults.cookie_header(&mut headers),
            method,
            scheme: if defaults.uses_tls { Scheme::HTTPS } else { Scheme::HTTP },
            host: headers.take("host").unwrap_or_default(),
            path,
            constant_uri: None,
            constant_headers: HeaderMap::new(),
            changing_headers: Vec::new(),
        };
        for (name, value) in headers.0 {
            let name = HeaderName::try_from(name).map_err(|error| error.to_string())?;
            if matches!(name.as_str(), "connection" | "keep-alive" | "proxy-connection" | "upgrade")
                || (name == http::header::TE && value.constant() != Some(b"trailers"))
            {
                return Err(format!("HTTP/2 has no `{name}` header of this kind; remove it"));
            }
            match value.constant().map(HeaderValue::from_bytes) {
                Some(value) => drop(head.constant_headers.insert(name, value.map_err(|error| error.to_string())?)),
                None => head.changing_headers.push((name, value)),
            }
        }
        if head.host.constant().is_some() && head.path.constant().is_some() {
            head.constant_uri = Some(head.uri(&mut Scope::blank(), &mut Vec::new()).map_err(|error| error.detail)?);
        }
        Ok(head)
    }

    pub fn render(&self, scope: &mut Scope, scratch: &mut Vec<u8>) -> Result<http::Request<()>, Failure> {
        let mut request = http::Request::new(());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.constant_uri.clone().map_or_else(|| self.uri(scope, scratch), Ok)?;
        let headers = request.headers_mut();
        headers.clone_from(&self.constant_headers);
        for (name, value) in &self.changing_headers {
            scratch.clear();
            value.render(scope, scratch)?;
            // HTTP/2 makes white space at either end an error, where HTTP/1.1 ignores it.
            headers.insert(name, HeaderValue::from_bytes(scratch.trim_ascii()).map_err(bad_value)?);
        }
        if self.cookies.planned.is_some() || cookies::are_kept(scope) {
            self.cookies.write(request.uri().path(), scope, scratch)?;
            if !scratch.is_empty() {
                request
                    .headers_mut()
                    .insert(http::header::COOKIE, HeaderValue::from_bytes(scratch).map_err(bad_value)?);
            }
        }
        Ok(request)
    }

    fn uri(&self, scope: &mut Scope, scratch: &mut Vec<u8>) -> Result<Uri, Failure> {
        scratch.clear();
        self.host.render(scope, scratch)?;
        let host_length = scratch.len();
        self.path.render(scope, scratch)?;
        let (host, path) = scratch.split_at(host_length);
        let uri = Uri::builder().scheme(self.scheme.clone()).authority(host).path_and_query(path).build();
        uri.map_err(|error| bad_value(format_args!("the host and path do not make a URL: {error}")))
    }
}

/// A request for a person to read.
pub(in crate::driver) fn describe(head: &http::Request<()>, body: &str) -> String {
    let line =
        |(name, value): (&HeaderName, &HeaderValue)| format!("\n{name}: {}", String::from_utf8_lossy(value.as_bytes()));
    let headers: String = head.headers().iter().map(line).collect();
    with_body(format!("{} {} HTTP/2{headers}", head.method(), head.uri()), body)
}

/// The last reply.
#[derive(Default)]
pub(in crate::driver) struct Reply {
    pub status: Option<u16>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// The body's length, with what was not kept.
    pub length: u64,
    reservation: MemoryReservation,
    pub trailers: Option<HeaderMap>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<String> {
        let sections = [&self.headers].into_iter().chain(&self.trailers);
        joined(sections.flat_map(|section| section.get_all(name)).map(HeaderValue::as_bytes))
    }

    pub fn all_headers(&self) -> Vec<(String, String)> {
        let sections = [&self.headers].into_iter().chain(&self.trailers);
        sections.flatten().map(|(name, value)| header_text(name.as_str(), value.as_bytes())).collect()
    }

    fn receive(&mut self, data: &[u8], discards_after: Option<usize>) -> Result<(), Failure> {
        self.length += data.len() as u64;
        let kept = discards_after.map_or(data, |most| &data[..data.len().min(most - self.body.len())]);
        if self.body.len() + kept.len() > MAX_REPLY_BYTES {
            return Err(reply_too_large());
        }
        self.reservation.reserve(&mut self.body, kept.len())?;
        self.body.extend_from_slice(kept);
        Ok(())
    }
}

/// A request's body. h2 does not say when it has sent one, but then it drops it.
struct OutgoingBody {
    body: Bytes,
    _in_flight: Arc<()>,
}

impl AsRef<[u8]> for OutgoingBody {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

/// A request that has been sent. Dropping it before its reply's end cancels the stream.
pub(in crate::driver) struct Exchange {
    response: h2::client::ResponseFuture,
    _outgoing: h2::SendStream<Bytes>,
    incoming: Option<h2::RecvStream>,
    head_bytes: usize,
}

pub(in crate::driver) struct Streams {
    sender: SendRequest<Bytes>,
    /// `None` once it has ended. Dropping it fails the stream that waits on it.
    connection: Option<Box<Connection<Stream, Bytes>>>,
    /// The GOAWAY that it ended with, if that named an error.
    complaint: Option<Box<h2::Error>>,
    /// Shared for as long as h2 holds a body.
    bodies_in_flight: Arc<()>,
    pub reply: Reply,
}

impl Streams {
    /// Returns once the server's settings have come, which shows that it speaks HTTP/2.
    pub async fn open(dialer: &Dialer, endpoint: &Endpoint) -> Result<Self, Failure> {
        let not_spoken = |why: &dyn Display| {
            let detail =
                format_args!("the server does not speak HTTP/2 here ({why}); check `http2`, `tls` and the port");
            Failure::rejected(cause::PROTOCOL, detail)
        };
        let failed = |error: h2::Error| if error.is_io() { without_effect(failure(error)) } else { not_spoken(&error) };
        let stream = dialer.open(endpoint).await?;
        if stream.declined(ALPN) {
            return Err(not_spoken(&"TLS did not settle on h2"));
        }
        let handshake = h2::client::Builder::new()
            .initial_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .enable_push(false)
            .initial_max_send_streams(0)
            .handshake(stream);
        let (sender, connection) = handshake.await.map_err(failed)?;
        let mut connection = Box::new(connection);
        poll_fn(|cx| match Pin::new(&mut *connection).poll(cx).map_err(failed)? {
            Poll::Ready(()) => {
                Poll::Ready(Err(Failure::rejected(cause::CLOSED, "the server hung up on the HTTP/2 handshake")))
            }
            Poll::Pending if connection.max_concurrent_send_streams() > 0 => Poll::Ready(Ok(())),
            Poll::Pending => Poll::Pending,
        })
        .await?;
        Ok(Self {
            sender,
            connection: Some(connection),
            complaint: None,
            bodies_in_flight: Arc::default(),
            reply: Reply::default(),
        })
    }

    /// Sends a request. `keeps_open` leaves our side of the stream open after the body.
    #[inline]
    pub fn send(&mut self, request: http::Request<()>, body: Bytes, keeps_open: bool) -> Result<Exchange, Failure> {
        (self.reply.status, self.reply.trailers, self.reply.length) = (None, None, 0);
        self.reply.body.clear();
        self.reply.reservation.give_back_if_short(&mut self.reply.body);
        let head_bytes = request.uri().path_and_query().map_or(0, |path| path.as_str().len())
            + request.headers().iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>();
        let (response, mut outgoing) =
            self.sender.send_request(request, body.is_empty() && !keeps_open).map_err(|error| {
                self.connection = None;
                unsent(error)
            })?;
        if !body.is_empty() {
            // h2 holds the body and lets it out as the server's windows allow.
            let body = Bytes::from_owner(OutgoingBody { body, _in_flight: self.bodies_in_flight.clone() });
            outgoing.send_data(body, !keeps_open).map_err(failure)?;
        }
        Ok(Exchange { response, _outgoing: outgoing, incoming: None, head_bytes })
    }

    /// Takes in whatever has come of the reply. Ready at its end.
    #[inline]
    fn poll_reply(
        &mut self,
        exchange: &mut Exchange,
        discards_after: Option<usize>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Failure>> {
        self.drive(cx);
        // Only driving the connection moves the stream on, so the stream need wake nobody.
        let cx = &mut Context::from_waker(Waker::noop());
        let incoming = match &mut exchange.incoming {
            Some(incoming) => incoming,
            None => {
                let (head, body) = ready!(Pin::new(&mut exchange.response).poll(cx)).map_err(unanswered)?.into_parts();
                (self.reply.status, self.reply.headers) = (Some(head.status.as_u16()), head.headers);
                exchange.incoming.insert(body)
            }
        };
        while let Some(data) = ready!(incoming.poll_data(cx)).transpose().map_err(failure)? {
            self.reply.receive(&data, discards_after)?;
            incoming.flow_control().release_capacity(data.len()).map_err(failure)?;
        }
        self.reply.trailers = ready!(incoming.poll_trailers(cx)).map_err(failure)?;
        Poll::Ready(Ok(()))
    }

    /// Reads on until the [`reply`](Self::reply) is enough, or to its end. True at the end.
    pub async fn read_until(
        &mut self,
        exchange: &mut Exchange,
        is_enough: impl Fn(&Reply) -> bool,
    ) -> Result<bool, Failure> {
        let outcome = poll_fn(|cx| match self.poll_reply(exchange, None, cx) {
            Poll::Pending if is_enough(&self.reply) => Poll::Ready(Ok(false)),
            progress => progress.map_ok(|()| true),
        });
        outcome.await.map_err(|failure| self.give_up(failure, exchange.head_bytes))
    }

    pub fn keep_cookies(&self, scope: &mut Scope) {
        if let Some(jar) = &mut scope.cookies {
            let set = self.reply.headers.get_all(http::header::SET_COOKIE);
            set.iter().for_each(|value| jar.keep(value.as_bytes()));
        }
    }

    /// Sends a request and reads its whole [`reply`](Self::reply).
    pub async fn exchange(
        &mut self,
        request: http::Request<()>,
        body: Bytes,
        discards_after: Option<usize>,
        scope: &mut Scope,
    ) -> Result<(), Failure> {
        let mut exchange = self.send(request, body, false)?;
        let outcome = poll_fn(|cx| self.poll_reply(&mut exchange, discards_after, cx)).await;
        outcome.map_err(|failure| self.give_up(failure, exchange.head_bytes))?;
        if self.is_sending() {
            self.finish_sending().await;
        }
        self.keep_cookies(scope);
        Ok(())
    }

    /// False after a GOAWAY, and when stream ids have run out.
    pub fn is_open(&mut self) -> bool {
        // h2 reads for as long as frames come, so only tokio's cooperative budget ends a flood of them.
        let cx = &mut Context::from_waker(Waker::noop());
        self.drive(cx);
        self.connection.is_some() && matches!(self.sender.poll_ready(cx), Poll::Ready(Ok(())))
    }

    fn is_sending(&self) -> bool {
        self.connection.is_some() && Arc::strong_count(&self.bodies_in_flight) > 1
    }

    /// A server may accept before it has read the body. One that refuses does not want the rest.
    async fn finish_sending(&mut self) {
        if self.reply.status >= Some(300) {
            self.connection = None;
        }
        poll_fn(|cx| {
            self.drive(cx);
            if self.is_sending() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    fn drive(&mut self, cx: &mut Context<'_>) {
        if let Some(connection) = &mut self.connection
            && let Poll::Ready(end) = Pin::new(&mut **connection).poll(cx)
        {
            self.complaint = end.err().filter(|error| error.is_remote() && !is_orderly(error)).map(Box::new);
            self.connection = None;
        }
    }

    #[cold]
    fn give_up(&mut self, seen: Failure, head_bytes: usize) -> Failure {
        if seen.effect != Effect::None {
            self.connection = None;
        }
        // To a stream that the server had taken on, a GOAWAY with an error looks like any other close.
        let complaint = self.complaint.take().filter(|_| seen.cause == cause::CLOSED);
        let mut named = complaint.map_or(seen, |complaint| failure(*complaint));
        // HTTP/2 has no code for headers that are too large, so servers use one of these.
        let codes = ["ENHANCE_YOUR_CALM", "COMPRESSION_ERROR", "PROTOCOL_ERROR", "FRAME_SIZE_ERROR"];
        if head_bytes > LARGE_HEAD_BYTES && codes.iter().any(|code| named.cause.ends_with(code)) {
            named.detail = format!(
                "the request's path and headers take {}, which may be over the server's limit; shorten them, or raise \
                 that limit ({})",
                humanize::bytes(head_bytes as f64),
                named.detail
            );
        }
        named
    }
}

fn is_orderly(error: &h2::Error) -> bool {
    error.is_go_away() && error.reason() == Some(Reason::NO_ERROR)
}

/// A request that h2 would not take.
#[cold]
fn unsent(error: h2::Error) -> Failure {
    match error.is_io() || error.is_go_away() {
        true => failure(error).with_effect(Effect::TurnedAway),
        false => bad_value(error),
    }
}

/// A stream's failure before any of its response.
#[cold]
fn unanswered(error: h2::Error) -> Failure {
    // h2 has the same errors for headers that are too large as for those that are malformed.
    let of_headers = [Reason::PROTOCOL_ERROR, Reason::COMPRESSION_ERROR, Reason::ENHANCE_YOUR_CALM];
    if error.is_library() && error.reason().is_some_and(|reason| of_headers.contains(&reason)) {
        let limit = humanize::bytes(MAX_HEAD_BYTES as f64);
        return Failure::protocol(format_args!(
            "the reply's headers are over the limit of {limit}, or are not valid HTTP/2; see what the server sends \
             with `curl -v` ({error})"
        ));
    }
    // An idle close is announced by a GOAWAY, so one without it is never taken for idle.
    let effect = match error.is_remote() {
        // h2 gives a GOAWAY only to the streams that it says were not processed.
        true if is_orderly(&error) => Effect::TurnedAway,
        // This is how a server sheds load, and sending again would hide that.
        true if error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM) => Effect::None,
        _ => Effect::Unknown,
    };
    failure(error).with_effect(effect)
}

#[cold]
fn failure(error: h2::Error) -> Failure {
    match (error.get_io().map(io::Error::kind), error.reason().filter(|_| error.is_remote())) {
        // These are h2's words for an end of the stream between frames and within one.
        (Some(Kind::BrokenPipe | Kind::Other), _) => Failure::unknown(cause::CLOSED, "the server ended the connection"),
        (Some(kind), _) => io::Error::new(kind, error).into(),
        (None, Some(_)) if is_orderly(&error) => Failure::unknown(cause::CLOSED, error),
        (None, Some(reason)) if u32::from(reason) <= Reason::HTTP_1_1_REQUIRED.into() => {
            Failure::unknown(format!("http2 {reason:?}"), error)
        }
        // Causes must stay few, and there are four billion codes.
        (None, Some(reason)) => Failure::unknown("http2 unknown error", format_args!("code {}", u32::from(reason))),
        (None, None) => Failure::protocol(error),
    }
}
