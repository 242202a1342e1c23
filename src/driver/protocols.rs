//! The one list of protocols, and the plain facts by which the rest of Kneepoint tells them apart.

use super::interface::Settings;

/// Calls the macro `$then` with `{ $arguments }` and the table. A row is a plan's key, which is also the name of the
/// protocol's folder, then the type of a call, the drivers in the order they are tried, and the [`Protocol`] facts.
macro_rules! with_protocols {
    ($then:ident! $arguments:tt) => {
        $then! {
            $arguments
            http: crate::driver::http::HttpCall => Http2 | Http1 {
                title: "HTTP",
                settings: &["username", "password", "tls", "ca", "http2", "headers", "cookies", "follow_redirects"],
                reply_parts: &[Status, Headers],
                session: SessionKind::Never,
                may_close_after_reply: true,
                has_streams: true,
            }
            websocket: crate::driver::websocket::WebSocketCall => WebSocket {
                title: "WebSocket",
                settings: &["username", "password", "tls", "ca", "headers", "cookies", "follow_redirects"],
                reply_parts: &[Status, Headers],
                session: SessionKind::AfterWorkerSetup,
                may_close_after_reply: true,
                has_streams: true,
                waits_for_one_message: true,
                also_speaks: Some("http"),
                is_pinged: true,
                descriptors_a_worker: 3,
            }
            grpc: crate::driver::grpc::GrpcCall => Grpc {
                title: "gRPC",
                settings: &["tls", "ca", "http2", "headers", "protos"],
                reply_parts: &[Headers],
                session: SessionKind::Never,
                is_always_http2: true,
                has_streams: true,
            }
            /// A Redis command and its arguments.
            redis: crate::driver::redis::RedisCall => Redis {
                title: "Redis",
                settings: &["username", "password", "database", "tls", "ca"],
            }
            postgres: crate::driver::postgres::PostgresCall => Postgres {
                title: "PostgreSQL",
                settings: &["username", "password", "database", "tls", "ca"],
                reply_parts: &[Rows],
            }
            mysql: crate::driver::mysql::MysqlCall => Mysql {
                title: "MySQL",
                settings: &["username", "password", "database", "tls", "ca"],
                reply_parts: &[Rows],
            }
            svn: crate::driver::svn::SvnCall => Svn {
                title: "svn://",
                settings: &["username", "password", "repository"],
                reply_parts: &[Rows],
            }
            store: crate::driver::store::StoreCall => Store {
                title: "store",
                reply_parts: &[Rows],
                has_unix_sockets: false,
                descriptors_a_worker: 3, // The socket, a journal and the file being added.
            }
            /// A call for a driver added through the library.
            custom: serde_json::Value => Custom {
                title: "a custom driver",
                settings: &["username", "password", "database"],
                reply_parts: &[Status, Headers, Rows],
                session: SessionKind::AfterWorkerSetup,
                has_unix_sockets: false,
            }
        }
    };
}
pub(crate) use with_protocols;

#[derive(Debug)]
pub(crate) struct Protocol {
    pub key: &'static str,
    /// Its name in a message.
    pub title: &'static str,
    /// The keys of `connection` that it reads, beyond those that apply to every protocol.
    pub settings: &'static [&'static str],
    pub reply_parts: &'static [ReplyPart],
    pub session: SessionKind,
    /// Its servers may close every connection after one reply.
    pub may_close_after_reply: bool,
    pub is_always_http2: bool,
    pub has_streams: bool,
    /// Its streams have no end of their own, so a call ends with the first message unless `receive` says otherwise.
    pub waits_for_one_message: bool,
    /// The key of a protocol whose calls its driver takes too.
    pub also_speaks: Option<&'static str>,
    /// Its servers ping idle connections, and close those that do not answer.
    pub is_pinged: bool,
    pub has_unix_sockets: bool,
    pub descriptors_a_worker: u64,
}

/// What a plan can ask of a reply besides its content.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ReplyPart {
    Status,
    Headers,
    Rows,
}

/// When a connection holds state that a new one would lack.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum SessionKind {
    /// A login travels with each call, in cookies and tokens.
    Never,
    AfterWorkerSetup,
    Always,
}

/// What a row leaves out.
const DEFAULTS: Protocol = Protocol {
    key: "",
    title: "",
    settings: &[],
    reply_parts: &[],
    session: SessionKind::Always,
    may_close_after_reply: false,
    is_always_http2: false,
    has_streams: false,
    waits_for_one_message: false,
    also_speaks: None,
    is_pinged: false,
    has_unix_sockets: true,
    descriptors_a_worker: 1,
};

macro_rules! facts {
    ({} $($(#[$doc:meta])* $key:ident: $call:ty => $($driver:ident)|+ { $($facts:tt)* })*) => {
        pub(crate) static PROTOCOLS: &[Protocol] = {
            use ReplyPart::{Headers, Rows, Status};
            &[$(Protocol { key: stringify!($key), $($facts)* ..DEFAULTS }),*]
        };
    };
}
with_protocols!(facts! {});

impl Settings {
    /// A setting that was silently ignored would make the report describe a run that never happened.
    pub(super) fn refuse_unused(&self, protocol: &Protocol) -> Result<(), String> {
        if self.socket.is_some() && !protocol.has_unix_sockets {
            return Err(format!("{} cannot use a `socket`; let the server listen on a port", protocol.title));
        }
        let given = [
            ("username", self.username.is_some()),
            ("password", self.password.is_some()),
            ("database", self.database.is_some()),
            ("tls", self.tls),
            ("ca", self.ca.is_some()),
            ("http2", self.http2),
            ("cookies", self.cookies.is_some()),
            ("follow_redirects", self.follow_redirects),
            ("headers", !self.headers.is_empty()),
            ("protos", !self.protos.is_empty()),
            ("repository", self.repository.is_some()),
        ];
        match given.iter().find(|(name, is_given)| *is_given && !protocol.settings.contains(name)) {
            Some((name, _)) => Err(format!("{} does not use `connection.{name}`; remove it", protocol.title)),
            None => Ok(()),
        }
    }
}
