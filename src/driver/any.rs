//! Every driver behind one type. An enum, so that a built-in call allocates no future.

use super::custom::Custom;
use super::grpc::Grpc;
use super::http::{Http1, Http2};
use super::postgres::Postgres;
use super::redis::Redis;
use super::store::Store;
use super::svn::Svn;
use super::{Connection, Driver, Endpoint, Failure, Placeholders, Scope, Settings};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::sync::Mutex;
use tracing::Dispatch;

const FOREIGN_REQUEST: &str = "a connection is given only its own driver's requests";

pub(super) fn decode<T: DeserializeOwned>(call: &Value) -> Result<T, String> {
    T::deserialize(call).map_err(|error| error.to_string())
}

macro_rules! any_of {
    ($($driver:ident),*) => {
        pub(crate) enum AnyDriver {
            $($driver(Box<$driver>)),*
        }

        enum Compiled {
            $($driver(Box<<$driver as Driver>::Request>)),*
        }

        pub(crate) enum AnyConnection {
            $($driver(Box<<$driver as Driver>::Connection>)),*
        }

        impl AnyDriver {
            pub fn compile(&self, call: &Value, placeholders: &Placeholders) -> Result<AnyRequest, String> {
                match self {
                    $(Self::$driver(driver) => Ok(Compiled::$driver(driver.compile(decode(call)?, placeholders)?.into()).into())),*
                }
            }

            pub fn ping(&self, placeholders: &Placeholders) -> Option<Result<AnyRequest, String>> {
                match self {
                    $(Self::$driver(driver) => {
                        Some(driver.compile(driver.ping()?, placeholders).map(|request| Compiled::$driver(request.into()).into()))
                    })*
                }
            }

            pub async fn connect(&self, endpoint: &Endpoint) -> Result<AnyConnection, Failure> {
                match self {
                    $(Self::$driver(driver) => Ok(AnyConnection::$driver(driver.connect(endpoint).await?.into()))),*
                }
            }
        }

        impl Connection for AnyConnection {
            type Request = AnyRequest;

            async fn prepare(&mut self, request: &AnyRequest) -> Result<(), Failure> {
                match (self, &request.compiled) {
                    $((Self::$driver(connection), Compiled::$driver(request)) => connection.prepare(request).await,)*
                    _ => unreachable!("{FOREIGN_REQUEST}"),
                }
            }

            #[inline]
            async fn call(&mut self, request: &AnyRequest, scope: &mut Scope) -> Result<(), Failure> {
                if let Some(sent) = &request.sent {
                    request.note(sent, scope);
                }
                match (self, &request.compiled) {
                    $((Self::$driver(connection), Compiled::$driver(request)) => connection.call(request, scope).await,)*
                    _ => unreachable!("{FOREIGN_REQUEST}"),
                }
            }

            fn bytes(&self) -> &[u8] {
                match self { $(Self::$driver(connection) => connection.bytes()),* }
            }

            fn value(&self) -> Option<Result<Value, String>> {
                match self { $(Self::$driver(connection) => connection.value()),* }
            }

            fn status(&self) -> Option<u16> {
                match self { $(Self::$driver(connection) => connection.status()),* }
            }

            fn header(&self, name: &str) -> Option<String> {
                match self { $(Self::$driver(connection) => connection.header(name)),* }
            }

            fn rows(&self) -> Option<u64> {
                match self { $(Self::$driver(connection) => connection.rows()),* }
            }

            fn is_open(&mut self) -> bool {
                match self { $(Self::$driver(connection) => connection.is_open()),* }
            }
        }
    };
}

any_of!(Http1, Http2, Grpc, Redis, Postgres, Svn, Store, Custom);

pub(crate) struct AnyRequest {
    compiled: Compiled,
    /// Once it is recorded, what its last call sent.
    sent: Option<Mutex<Option<String>>>,
}

impl From<Compiled> for AnyRequest {
    fn from(compiled: Compiled) -> Self {
        Self { compiled, sent: None }
    }
}

impl AnyRequest {
    /// Keeps a reply's whole body, or else, in a protocol that can, no more than its first `most` bytes.
    pub fn discard_after(&mut self, most: Option<usize>) {
        match &mut self.compiled {
            Compiled::Http1(request) => request.discards_after = most,
            Compiled::Http2(request) => request.discards_after = most,
            Compiled::Grpc(request) => request.discards_after = most,
            _ => {}
        }
    }

    pub fn record_sent(&mut self) {
        self.sent = Some(Mutex::default());
    }

    /// What a recorded request sent last, for a person to read, if it was sent since this was last asked.
    pub fn take_sent(&self) -> Option<String> {
        self.sent.as_ref()?.lock().ok()?.take()
    }

    /// A copy of the scope gives the values that the call is about to draw, random ones too.
    #[cold]
    fn note(&self, sent: &Mutex<Option<String>>, scope: &Scope) {
        let scope = &mut scope.clone();
        let described = match &self.compiled {
            Compiled::Http1(request) => request.describe(scope),
            Compiled::Http2(request) => request.describe(scope),
            Compiled::Grpc(request) => request.describe(scope),
            Compiled::Redis(request) => request.describe(scope),
            Compiled::Svn(request) => request.describe(scope),
            Compiled::Store(request) => request.describe(scope),
            Compiled::Postgres(request) => request.describe(scope),
            Compiled::Custom(_) => return,
        };
        if let Ok(mut sent) = sent.lock() {
            // A request that cannot be filled in is not sent, and the call says why.
            *sent = described.ok();
        }
    }
}

/// What some drivers need beyond the plan.
#[derive(Clone, Default)]
pub(crate) struct DriverContext {
    pub custom: Option<Custom>,
    /// Where the reference client's spans go.
    pub trace: Option<Dispatch>,
}

impl AnyDriver {
    /// `protocol` is the key of a call in the plan.
    pub fn new(
        protocol: &str,
        settings: &Settings,
        placeholders: &Placeholders,
        context: &DriverContext,
    ) -> Result<Self, String> {
        Ok(match protocol {
            "http" if settings.http2 => Self::Http2(Http2::new(settings, placeholders)?.into()),
            "http" => Self::Http1(Http1::new(settings, placeholders)?.into()),
            "grpc" => Self::Grpc(Grpc::new(settings, placeholders)?.into()),
            "redis" => Self::Redis(Redis::new(settings, placeholders)?.into()),
            "postgres" => Self::Postgres(Postgres::new(settings, placeholders)?.into()),
            "svn" => Self::Svn(Svn::new(settings, placeholders)?.into()),
            "store" => {
                settings.allow_only(protocol, &[])?;
                Self::Store(Store::new(context.trace.clone()).into())
            }
            _ => {
                settings.allow_only("a custom driver", &["username", "password", "database"])?;
                let missing = "`custom` calls need a program that gives its own driver to Runner::driver";
                Self::Custom(context.custom.clone().ok_or(missing)?.into())
            }
        })
    }
}
