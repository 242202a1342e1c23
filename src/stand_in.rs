//! The server of `use = "stand-in"`: this binary re-executed to play an HTTP API with fixed replies.

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode};
use hyper::body::{Body as _, Incoming};
use hyper_util::rt::TokioIo;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rand::SeedableRng as _;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution as _, StandardNormal};
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::error::Error;
use std::fs::File;
use std::io::Write as _;
use std::net::Ipv4Addr;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;
use tokio::net::TcpSocket;
use tokio::time::Instant;

pub(crate) const ARGUMENT: &str = "--kneepoint-stand-in";
/// Answered at once, whatever the routes.
pub(crate) const READY_PATH: &str = "/.kneepoint-ready";
/// In its working directory: the [`Script`] that it reads.
pub(crate) const SCRIPT_FILE: &str = "stand-in.json";
/// In the same place: a line for each request that no route matched.
pub(crate) const UNKNOWN_ROUTES_FILE: &str = "unknown-routes.txt";

const MOST_UNKNOWN_ROUTES: usize = 10;
/// The 99th percentile of the standard normal distribution.
const Z_99: f64 = 2.326_347_874;
const LONGEST_DELAY: Duration = Duration::from_secs(24 * 3600);
/// The kernel lowers it to its own limit.
const BACKLOG: u32 = 65_535;
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(10);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Script {
    pub port: u16,
    pub routes: Vec<FixedReply>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct FixedReply {
    pub method: Option<String>,
    pub path: String,
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub delay: Delay,
}

/// A log-normal time, which is constant if the two are equal.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Delay {
    pub p50: Duration,
    pub p99: Duration,
}

impl Delay {
    fn draw(self, random: &mut ChaCha8Rng) -> Duration {
        if self.p50 == self.p99 {
            return self.p50;
        }
        let normal: f64 = StandardNormal.sample(random);
        let seconds = self.p50.as_secs_f64() * self.p99.div_duration_f64(self.p50).powf(normal / Z_99);
        Duration::from_secs_f64(seconds.min(LONGEST_DELAY.as_secs_f64()))
    }
}

struct CompiledRoute {
    method: Option<String>,
    path: Regex,
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
    delay: Delay,
}

/// The routes, with the most specific one first.
struct Router(Vec<CompiledRoute>);

impl Router {
    fn new(mut replies: Vec<FixedReply>) -> Result<Self, Box<dyn Error>> {
        replies.sort_by_key(|reply| {
            (reply.path.contains('*'), std::cmp::Reverse(reply.path.replace('*', "").len()), reply.method.is_none())
        });
        let mut routes = Vec::new();
        for reply in replies {
            let literals: Vec<String> = reply.path.split('*').map(regex::escape).collect();
            let mut headers = HeaderMap::new();
            for (name, value) in &reply.headers {
                headers.insert(name.parse::<http::HeaderName>()?, value.parse()?);
            }
            routes.push(CompiledRoute {
                method: reply.method,
                path: Regex::new(&format!("^{}$", literals.join(".*")))?,
                status: StatusCode::from_u16(reply.status)?,
                headers,
                body: reply.body.into(),
                delay: reply.delay,
            });
        }
        Ok(Self(routes))
    }

    fn find(&self, method: &str, path: &str) -> Option<&CompiledRoute> {
        self.0.iter().find(|route| route.method.as_deref().is_none_or(|own| own == method) && route.path.is_match(path))
    }
}

struct StandIn {
    router: Router,
    /// Seeded alike in every trial, so that both sides of a comparison meet the same delays.
    random: RefCell<ChaCha8Rng>,
    unknown_routes: RefCell<BTreeSet<String>>,
    unknown_routes_file: File,
}

impl StandIn {
    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>, hyper::Error> {
        let (head, mut body) = request.into_parts();
        while let Some(frame) = std::future::poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {
            frame?;
        }
        let (method, path) = (head.method.as_str(), head.uri.path());
        let mut response = Response::new(Body::empty());
        if path == READY_PATH {
            return Ok(response);
        }
        let Some(route) = self.router.find(method, path) else {
            let route = format!("{method} {path}");
            *response.status_mut() = StatusCode::NOT_FOUND;
            *response.body_mut() = format!("Kneepoint's stand-in has no route for {route}\n").into();
            self.note_unknown(route);
            return Ok(response);
        };
        let delay = route.delay.draw(&mut self.random.borrow_mut());
        if !delay.is_zero() {
            tokio::time::sleep_until(Instant::now() + delay).await;
        }
        *response.status_mut() = route.status;
        *response.headers_mut() = route.headers.clone();
        *response.body_mut() = route.body.clone().into();
        Ok(response)
    }

    fn note_unknown(&self, route: String) {
        let mut known = self.unknown_routes.borrow_mut();
        if known.len() < MOST_UNKNOWN_ROUTES && known.insert(route.clone()) {
            // A full disk ends the trial anyway.
            let _ = writeln!(&self.unknown_routes_file, "{route}");
        }
    }
}

/// Serves until it is signalled. Gives why it could not.
pub(crate) fn serve() -> Result<(), Box<dyn Error>> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_name(c"stand-in")?;
    let (_, most_descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    // Some systems refuse their own hard limit, and the soft one still serves.
    let _ = setrlimit(Resource::RLIMIT_NOFILE, most_descriptors, most_descriptors);
    let script: Script = serde_json::from_slice(&std::fs::read(SCRIPT_FILE)?)?;
    let stand_in = Rc::new(StandIn {
        router: Router::new(script.routes)?,
        random: ChaCha8Rng::seed_from_u64(0).into(),
        unknown_routes: RefCell::default(),
        unknown_routes_file: File::options().create(true).append(true).open(UNKNOWN_ROUTES_FILE)?,
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default())?;
    Ok(runtime.block_on(accept(script.port, stand_in))?)
}

async fn accept(port: u16, stand_in: Rc<StandIn>) -> std::io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    let listener = socket.listen(BACKLOG)?;
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
            continue;
        };
        let stand_in = stand_in.clone();
        tokio::task::spawn_local(async move {
            // Whatever goes wrong with one connection is its client's to see.
            let _ = stream.set_nodelay(true);
            let service = hyper::service::service_fn(|request| stand_in.answer(request));
            let _ = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_have_the_percentiles_that_were_asked_for() {
        let delay = Delay { p50: Duration::from_millis(40), p99: Duration::from_millis(200) };
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut drawn: Vec<Duration> = (0..50_000).map(|_| delay.draw(&mut random)).collect();
        drawn.sort();
        assert!((39..=40).contains(&drawn[25_000].as_millis()), "{:?}", drawn[25_000]);
        assert!((190..=210).contains(&drawn[49_500].as_millis()), "{:?}", drawn[49_500]);
        assert_eq!(Delay { p99: delay.p50, ..delay }.draw(&mut random), delay.p50);
    }

    #[test]
    fn the_most_specific_route_answers_whatever_the_order() {
        let routes = [(None, "/users/*"), (None, "/users/*/cards"), (None, "/users/me"), (Some("PUT"), "/users/me")];
        let replies = routes.iter().zip(200..).map(|((method, path), status)| FixedReply {
            method: method.map(String::from),
            path: path.to_string(),
            status,
            ..FixedReply::default()
        });
        let router = Router::new(replies.collect()).unwrap();
        let status = |method, path| router.find(method, path).map(|route| route.status.as_u16());
        assert_eq!(status("GET", "/users/7/orders"), Some(200));
        assert_eq!(status("GET", "/users/7/cards"), Some(201));
        assert_eq!(status("GET", "/users/me"), Some(202));
        assert_eq!(status("PUT", "/users/me"), Some(203));
        assert_eq!(status("GET", "/users"), None);
        assert_eq!(status("GET", "/v1/users/7"), None);
    }
}
