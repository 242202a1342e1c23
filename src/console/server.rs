//! Listens on loopback, on a thread of its own.

use super::app::{Access, App};
use super::guard::{self, Guard};
use super::{api, pages};
use crate::error::Context as _;
use crate::service::Service;
use crate::{Error, Result};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// Connections take descriptors, which a run needs too. More wait in the kernel's queue.
const MOST_CONNECTIONS: usize = 96;
const SLOWEST_HEAD: Duration = Duration::from_secs(10);
const LARGEST_HEAD: usize = 64 << 10;
const BLOCKING_THREADS: usize = 4;
/// How long the last words to a page may take. Only a reader that has stopped reading needs all of it.
const FAREWELL: Duration = Duration::from_millis(200);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Serves until it is dropped.
pub(crate) struct ConsoleServer {
    guard: Arc<Guard>,
    stop: watch::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl ConsoleServer {
    /// Port 0 is a free one.
    pub fn start(service: Arc<Service>, scope: Access, port: u16) -> Result<Self> {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().max_blocking_threads(BLOCKING_THREADS).build().or_fail("cannot serve")?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, port))).map_err(|cause| {
            Error::Refused(format!(
                "cannot listen on 127.0.0.1:{port}: {cause}; give another --port, or none for a free one"
            ))
        })?;
        let guard = Arc::new(Guard::new(listener.local_addr().or_fail("cannot serve")?.port()));
        let app = App::new(service, scope);
        let routes = (pages::routes(app.clone()).nest(guard::API, api::routes(app, &guard)))
            .layer(axum::middleware::from_fn_with_state(guard.clone(), guard::protect));
        let (stop, stopped) = watch::channel(());
        let thread = std::thread::Builder::new().name("console".into()).spawn(move || {
            runtime.block_on(serve(listener, routes, stopped));
            runtime.shutdown_background();
        });
        Ok(Self { guard, stop, thread: Some(thread.or_fail("cannot serve")?) })
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.guard.port, self.guard.token)
    }
}

impl Drop for ConsoleServer {
    fn drop(&mut self) {
        self.stop.send_replace(());
        self.thread.take().map(JoinHandle::join);
    }
}

async fn serve(listener: TcpListener, routes: Router, mut stopped: watch::Receiver<()>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            _ = stopped.changed() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                Ok((stream, _)) => drop(connections.spawn(converse(stream, routes.clone(), stopped.clone()))),
                Err(_) => tokio::time::sleep(AFTER_FAILED_ACCEPT).await,
            },
        }
    }
    let _ = tokio::time::timeout(FAREWELL, async { while connections.join_next().await.is_some() {} }).await;
}

/// A connection's failure is its client's affair.
async fn converse(stream: TcpStream, routes: Router, mut stopped: watch::Receiver<()>) {
    let _ = stream.set_nodelay(true);
    let mut settings = http1::Builder::new();
    settings.timer(TokioTimer::new()).header_read_timeout(SLOWEST_HEAD).max_buf_size(LARGEST_HEAD);
    let mut connection =
        std::pin::pin!(settings.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)));
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = stopped.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
