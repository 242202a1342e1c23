//! A library user's driver with its types erased, so that the engine is compiled once.

use super::forward::forward;
use super::interface::{Connection, Driver, Endpoint, Failure, Placeholders, Scope};
use serde_json::Value;
use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;

pub(super) const FOREIGN_REQUEST: &str = "a connection is given only its own driver's requests";

type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T, Failure>> + 'a>>;
type ErasedRequest = Box<dyn Any + Send + Sync>;

/// The driver that serves a plan's `custom` calls.
#[derive(Clone)]
pub(crate) struct Custom(Arc<dyn ErasedDriver>);

pub(crate) struct CustomConnection(Box<dyn ErasedConnection>);

trait ErasedDriver: Send + Sync {
    fn compile(&self, call: Option<Value>, placeholders: &Placeholders) -> Result<ErasedRequest, String>;
    fn has_ping(&self) -> bool;
    fn connect<'a>(&'a self, endpoint: &'a Endpoint) -> Pending<'a, CustomConnection>;
}

trait ErasedConnection {
    fn prepare<'a>(&'a mut self, request: &'a ErasedRequest) -> Pending<'a, ()>;
    fn call<'a>(&'a mut self, request: &'a ErasedRequest, scope: &'a mut Scope) -> Pending<'a, ()>;
    fn bytes(&self) -> &[u8];
    fn value(&self) -> Option<Result<Value, String>>;
    fn status(&self) -> Option<u16>;
    fn header(&self, name: &str) -> Option<String>;
    fn rows(&self) -> Option<u64>;
    fn is_open(&mut self) -> bool;
}

struct Erased<T>(T);

impl Custom {
    pub fn new(driver: impl Driver) -> Self {
        Self(Arc::new(Erased(driver)))
    }
}

impl Driver for Custom {
    /// `None` stands for the driver's own ping. TOML has no null, so no plan can write it.
    type Call = Option<Value>;
    type Request = ErasedRequest;
    type Connection = CustomConnection;

    fn compile(&self, call: Option<Value>, placeholders: &Placeholders) -> Result<ErasedRequest, String> {
        self.0.compile(call, placeholders)
    }

    fn ping(&self) -> Option<Option<Value>> {
        self.0.has_ping().then_some(None)
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<CustomConnection, Failure> {
        self.0.connect(endpoint).await
    }
}

impl<D: Driver> ErasedDriver for Erased<D> {
    fn compile(&self, call: Option<Value>, placeholders: &Placeholders) -> Result<ErasedRequest, String> {
        let call = match call {
            Some(call) => serde_json::from_value(call).map_err(|error| error.to_string())?,
            None => self.0.ping().ok_or("the driver has no ping")?,
        };
        Ok(Box::new(self.0.compile(call, placeholders)?))
    }

    fn has_ping(&self) -> bool {
        self.0.ping().is_some()
    }

    fn connect<'a>(&'a self, endpoint: &'a Endpoint) -> Pending<'a, CustomConnection> {
        Box::pin(async move { Ok(CustomConnection(Box::new(Erased(self.0.connect(endpoint).await?)))) })
    }
}

fn own<R: 'static>(request: &ErasedRequest) -> &R {
    request.downcast_ref().expect(FOREIGN_REQUEST)
}

/// Defines a connection's methods that do not wait, each by a call of the macro `$through`.
macro_rules! forward_accessors {
    ($through:ident) => {
        forward!($through {
            fn bytes(self: &Self) -> &[u8];
            fn value(self: &Self) -> Option<Result<Value, String>>;
            fn status(self: &Self) -> Option<u16>;
            fn header(self: &Self, name: &str) -> Option<String>;
            fn rows(self: &Self) -> Option<u64>;
            fn is_open(self: &mut Self) -> bool;
        });
    };
}
pub(super) use forward_accessors;

macro_rules! to_inner {
    ($outer:expr, $method:ident $arguments:tt) => { $outer.0.$method $arguments };
}

impl<C: Connection<Request: 'static>> ErasedConnection for Erased<C> {
    fn prepare<'a>(&'a mut self, request: &'a ErasedRequest) -> Pending<'a, ()> {
        Box::pin(self.0.prepare(own(request)))
    }

    fn call<'a>(&'a mut self, request: &'a ErasedRequest, scope: &'a mut Scope) -> Pending<'a, ()> {
        Box::pin(self.0.call(own(request), scope))
    }

    forward_accessors!(to_inner);
}

impl Connection for CustomConnection {
    type Request = ErasedRequest;

    async fn prepare(&mut self, request: &ErasedRequest) -> Result<(), Failure> {
        self.0.prepare(request).await
    }

    async fn call(&mut self, request: &ErasedRequest, scope: &mut Scope) -> Result<(), Failure> {
        self.0.call(request, scope).await
    }

    forward_accessors!(to_inner);
}
