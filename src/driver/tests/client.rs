//! A driver used as the harness uses it, with calls and replies written as JSON.

use super::server::TIMEOUT;
use crate::driver::{Connection, Driver, DriverContext, Effect, Endpoint, Failure, Placeholders, Scope, Settings};
use serde_json::Value;
use std::fmt::Debug;
use std::rc::Rc;
use std::time::Duration;
use tokio::time::{sleep, timeout};

pub type Constructor<D> = fn(&Settings, &Placeholders, &DriverContext) -> Result<D, String>;

pub struct Target<D> {
    driver: Rc<D>,
    endpoint: Endpoint,
}

pub struct Client<D: Driver> {
    driver: Rc<D>,
    pub connection: D::Connection,
    pub scope: Scope,
}

pub fn account(username: &str, password: &str) -> Settings {
    Settings { username: Some(username.into()), password: Some(password.into()), ..Settings::default() }
}

/// Checks a failure's cause and effect, and gives its detail.
#[track_caller]
pub fn failed<T: Debug>(outcome: Result<T, Failure>, cause: &str, effect: Effect) -> String {
    let failure = outcome.unwrap_err();
    assert_eq!((&*failure.cause.to_string(), failure.effect), (cause, effect), "{}", failure.detail);
    failure.detail
}

impl<D: Driver> Target<D> {
    pub fn new(constructor: Constructor<D>, port: u16, settings: Settings) -> Self {
        let settings = Settings { authority: format!("127.0.0.1:{port}"), ..settings };
        let driver = Rc::new(constructor(&settings, &Placeholders::default(), &Default::default()).unwrap());
        let endpoint = Endpoint {
            address: ([127, 0, 0, 1], port).into(),
            host: "127.0.0.1".into(),
            settings: settings.into(),
            scratch_dir: Default::default(),
            measured: true,
        };
        Self { driver, endpoint }
    }

    /// Why the call does not compile.
    #[track_caller]
    pub fn refusal(&self, call: Value) -> String {
        let compiled = self.driver.compile(serde_json::from_value(call.clone()).unwrap(), &Placeholders::default());
        compiled.err().unwrap_or_else(|| panic!("{call} compiles"))
    }

    pub async fn connect(&self) -> Result<Client<D>, Failure> {
        let connection = timeout(TIMEOUT, self.driver.connect(&self.endpoint)).await.unwrap()?;
        Ok(Client { driver: self.driver.clone(), connection, scope: Scope::new(7, "u".into(), 1) })
    }

    /// The first connection that a starting server accepts.
    pub async fn connect_when_ready(&self) -> Client<D> {
        let began = std::time::Instant::now();
        loop {
            match self.connect().await {
                Ok(client) => return client,
                Err(failure) => assert!(began.elapsed() < TIMEOUT, "{failure}"),
            }
            sleep(Duration::from_millis(10)).await;
        }
    }
}

impl<D: Driver> Client<D> {
    pub async fn send(&mut self, call: Value) -> Result<(), Failure> {
        let request = self.driver.compile(serde_json::from_value(call).unwrap(), &Placeholders::default()).unwrap();
        timeout(TIMEOUT, self.connection.prepare(&request)).await.unwrap()?;
        timeout(TIMEOUT, self.connection.call(&request, &mut self.scope)).await.unwrap()
    }

    /// The reply's value, or else its text.
    pub async fn call(&mut self, call: Value) -> Result<Value, Failure> {
        self.send(call).await?;
        let text = || String::from_utf8_lossy(self.connection.bytes()).into();
        Ok(self.connection.value().map_or_else(text, Result::unwrap))
    }

    pub fn is_open(&mut self) -> bool {
        self.connection.is_open()
    }

    /// Fails unless the driver notices the server's close without making a call.
    pub async fn sees_the_close(&mut self) {
        let watch = async {
            while self.is_open() {
                sleep(Duration::from_millis(2)).await;
            }
        };
        timeout(TIMEOUT, watch).await.unwrap();
    }
}

impl<D: Driver> Debug for Client<D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a connection")
    }
}

impl<D: Driver<Connection: crate::driver::Reply>> Client<D> {
    /// The messages of the stream that the last call began, to its end or up to `most`.
    pub async fn messages(&mut self, most: usize) -> Result<Vec<String>, Failure> {
        use crate::driver::Reply as _;
        let mut all = Vec::new();
        while all.len() < most && timeout(TIMEOUT, self.connection.next_message()).await.unwrap()? {
            all.push(String::from_utf8_lossy(&self.connection.message()?.data).into());
        }
        self.connection.leave_stream();
        Ok(all)
    }
}
