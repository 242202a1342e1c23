//! Every driver of the table behind one type. An enum, so that a built-in call allocates no future.

use super::built_in::{BuiltIn, DriverContext, Message, Reply, Streaming};
use super::custom::{FOREIGN_REQUEST, forward_accessors};
use super::forward::forward;
use super::interface::{Connection, Driver, Endpoint, Failure, Placeholders, Scope, Settings};
use super::protocols::{Protocol, with_protocols};
use super::transcript::Transcript;
use serde::Deserialize;
use serde_json::Value;
use std::sync::Mutex;

macro_rules! any_driver {
    ({} $($(#[$doc:meta])* $key:ident: $call:ty => $($driver:ident)|+ { $($facts:tt)* })*) => {
        any_driver!($($($key::$driver)+)*);
    };
    ($($key:ident::$driver:ident)*) => {
        $(use super::$key::$driver;)*

        pub(crate) enum AnyDriver {
            $($driver(Box<$driver>)),*
        }

        enum Compiled {
            $($driver(Box<<$driver as Driver>::Request>)),*
        }

        pub(crate) enum AnyConnection {
            $($driver(Box<<$driver as Driver>::Connection>),)*
            /// What is kept of a stream that has ended.
            Transcript(Box<Transcript>),
        }

        impl AnyDriver {
            pub fn new(
                protocol: &Protocol,
                settings: &Settings,
                placeholders: &Placeholders,
                context: &DriverContext,
            ) -> Result<Self, String> {
                settings.refuse_unused(protocol)?;
                $(if protocol.key == stringify!($key) && $driver::serves(settings) {
                    return Ok(Self::$driver(<$driver as BuiltIn>::new(settings, placeholders, context)?.into()));
                })*
                Err(format!("no driver of {} takes these settings", protocol.title))
            }

            pub fn compile(&self, call: &Value, placeholders: &Placeholders) -> Result<AnyRequest, String> {
                match self {
                    $(Self::$driver(driver) => {
                        let call = Deserialize::deserialize(call).map_err(|error| error.to_string())?;
                        Ok(Compiled::$driver(driver.compile(call, placeholders)?.into()).into())
                    })*
                }
            }

            pub fn ping(&self, placeholders: &Placeholders) -> Option<Result<AnyRequest, String>> {
                match self {
                    $(Self::$driver(driver) => {
                        Some(driver.compile(driver.ping()?, placeholders).map(|request| Compiled::$driver(request.into()).into()))
                    })*
                }
            }

            pub fn redirected(&self, request: &AnyRequest, reply: &AnyConnection) -> Option<Result<AnyRequest, Failure>> {
                match (self, &request.compiled, reply) {
                    $((Self::$driver(driver), Compiled::$driver(request), AnyConnection::$driver(reply)) => {
                        Some(driver.redirected(request, reply)?.map(|next| Compiled::$driver(next.into()).into()))
                    })*
                    _ => unreachable!("{FOREIGN_REQUEST}"),
                }
            }

            pub async fn connect(&self, endpoint: &Endpoint) -> Result<AnyConnection, Failure> {
                match self {
                    $(Self::$driver(driver) => Ok(AnyConnection::$driver(driver.connect(endpoint).await?.into()))),*
                }
            }
        }

        impl AnyRequest {
            pub fn discard_after(&mut self, most: Option<usize>) {
                match &mut self.compiled { $(Compiled::$driver(request) => $driver::discard_after(request, most)),* }
            }

            pub fn streaming(&self) -> Streaming {
                match &self.compiled { $(Compiled::$driver(request) => $driver::streaming(request)),* }
            }

            pub fn is_safe(&self) -> bool {
                match &self.compiled { $(Compiled::$driver(request) => $driver::is_safe(request)),* }
            }

            fn describe(&self, scope: &mut Scope) -> Result<String, Failure> {
                match &self.compiled { $(Compiled::$driver(request) => $driver::describe(request, scope)),* }
            }
        }

        macro_rules! to_variant {
            ($any:expr, $method:ident.await) => {
                match $any {
                    $(Self::$driver(connection) => connection.$method().await,)*
                    Self::Transcript(transcript) => transcript.$method().await,
                }
            };
            ($any:expr, $method:ident $arguments:tt) => {
                match $any {
                    $(Self::$driver(connection) => connection.$method $arguments,)*
                    Self::Transcript(transcript) => transcript.$method $arguments,
                }
            };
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

            forward_accessors!(to_variant);
        }
    };
}
with_protocols!(any_driver! {});

impl Reply for AnyConnection {
    forward!(to_variant {
        fn codings(self: &Self) -> Option<String>;
        fn value_of(self: &Self, content: &[u8]) -> Option<Result<Value, String>>;
        fn count_values(self: &Self, content: &[u8]) -> usize;
        fn byte_lengths(self: &Self) -> Option<Value>;
        fn is_nil(self: &Self) -> bool;
        fn is_list_of_messages(self: &Self) -> bool;
        fn is_streaming(self: &Self) -> bool;
        fn message(self: &Self) -> Result<Message<'_>, Failure>;
        fn sent(self: &Self) -> Option<&[u8]>;
        fn leave_stream(self: &mut Self);
        fn avoid_silent_close(self: &mut Self);
        fn headers(self: &Self) -> Vec<(String, String)>;
    });

    async fn next_message(&mut self) -> Result<bool, Failure> {
        to_variant!(self, next_message.await)
    }
}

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
        if let Ok(mut sent) = sent.lock() {
            // A request that cannot be filled in is not sent, and the call says why.
            *sent = self.describe(&mut scope.clone()).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::protocols::PROTOCOLS;

    fn driver(key: &str, settings: Settings) -> Result<AnyDriver, String> {
        let protocol = PROTOCOLS.iter().find(|protocol| protocol.key == key).unwrap();
        AnyDriver::new(protocol, &settings, &Placeholders::default(), &DriverContext::default())
    }

    #[test]
    fn a_row_chooses_its_driver_and_refuses_settings_that_it_does_not_list() {
        let http2 = || Settings { http2: true, ..Settings::default() };
        assert!(matches!(driver("http", Settings::default()), Ok(AnyDriver::Http1(_))));
        assert!(matches!(driver("http", http2()), Ok(AnyDriver::Http2(_))));
        assert!(matches!(driver("redis", Settings::default()), Ok(AnyDriver::Redis(_))));
        assert_eq!(driver("redis", http2()).err().unwrap(), "Redis does not use `connection.http2`; remove it");
        assert!(driver("custom", Settings::default()).err().unwrap().contains("Runner::driver"));
    }
}
