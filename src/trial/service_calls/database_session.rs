//! Kneepoint's own connection to a service that is an SQL database. It never passes the relay.

use crate::driver::protocols::PROTOCOLS;
use crate::driver::{
    AnyConnection, AnyDriver, AnyRequest, Connection as _, DriverContext, Endpoint, Failure, Placeholders, Scope,
    Settings,
};
use crate::relay::ServiceProtocol;
use crate::trial::layout::RelayPlace;
use crate::trial::relayed::SeenLogin;
use crate::trial::servers::deployment::Deployment;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::timeout;

/// The database is told to give up after 2 seconds.
const TIMEOUT: Duration = Duration::from_secs(5);
/// MariaDB knows the first of the timeouts, and MySQL the second.
const MYSQL_TIMEOUTS: [&str; 3] = [
    "set session max_statement_time = 2",
    "set session max_execution_time = 2000",
    "set session lock_wait_timeout = 2",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SqlEngine {
    Postgres,
    Mysql,
}

/// Where a database is, and how to log in.
pub(crate) struct DatabaseAccess {
    pub engine: SqlEngine,
    endpoint: Endpoint,
}

pub(crate) struct DatabaseSession {
    pub engine: SqlEngine,
    driver: AnyDriver,
    /// `None` once a statement has had no answer in time.
    connection: Option<AnyConnection>,
    /// So that the database prepares each only once.
    requests: HashMap<String, AnyRequest>,
}

impl Deployment<'_> {
    /// `None` if the service is no SQL database. The login is the service's own `connection`, or else the server's.
    pub fn database_access(&self, position: usize, seen: &SeenLogin) -> Option<DatabaseAccess> {
        let engine = match seen.protocol {
            ServiceProtocol::Postgres => SqlEngine::Postgres,
            ServiceProtocol::Mysql => SqlEngine::Mysql,
            _ => return None,
        };
        let (service, address) = (self.layout.server(position), &self.layout.addresses[position]);
        let called = self.peers[position].as_ref().map(|peer| (*peer.endpoint.settings).clone()).unwrap_or_default();
        let written = |text: &Option<String>| self.layout.text(position, text.as_ref()?, &service.at).ok();
        let mut username = called.username.or_else(|| written(&service.connection.username));
        let mut password = called.password.or_else(|| written(&service.connection.password));
        if username.is_none() {
            username = seen.user.clone();
        }
        if password.is_none() {
            password = self.password_of_the_server(position, engine, username.as_deref());
        }
        let socket = match &self.layout.relay_places[position] {
            Some(RelayPlace::Socket { moved }) => Some(moved.clone()),
            _ => None,
        };
        let database = seen.database.clone().or(called.database);
        let settings =
            Settings { username, password, database, socket, tls: called.tls, ca: called.ca, ..Settings::default() };
        let endpoint = Endpoint {
            address: address.socket,
            host: address.host.clone(),
            settings: settings.into(),
            scratch_dir: self.keepers[position].harness_dir().into(),
            measured: false,
        };
        Some(DatabaseAccess { engine, endpoint })
    }

    /// The password that the plan gives the server for a service: in a URL with its port, or in the usual variable.
    fn password_of_the_server(&self, position: usize, engine: SqlEngine, user: Option<&str>) -> Option<String> {
        let (command, _) = self.layout.launch(self.resolved.target.main_position()).ok()??;
        let port = self.layout.address_for_others(position).socket.port();
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        for word in command.argv.iter().chain(command.env.iter().map(|(_, value)| value)) {
            let url = word.split_once("://").and_then(|(_, rest)| url::Url::parse(&format!("sql://{rest}")).ok());
            if let Some(url) = url
                && url.port() == Some(port)
                && user == Some(decoded(url.username()).as_str())
                && let Some(password) = url.password()
            {
                return Some(decoded(password));
            }
        }
        let variable = if engine == SqlEngine::Postgres { "PGPASSWORD" } else { "MYSQL_PWD" };
        command.env.into_iter().find(|(name, _)| name == variable).map(|(_, value)| value)
    }
}

impl DatabaseAccess {
    pub fn with_user(mut self, user: &str) -> Self {
        self.endpoint.settings = Settings { username: Some(user.into()), ..(*self.endpoint.settings).clone() }.into();
        self
    }

    /// The error says why there is no connection, and may hold secrets.
    pub async fn open(&self) -> Result<DatabaseSession, String> {
        let key = if self.engine == SqlEngine::Postgres { "postgres" } else { "mysql" };
        let protocol = PROTOCOLS.iter().find(|protocol| protocol.key == key).expect("both have a driver");
        let driver =
            AnyDriver::new(protocol, &self.endpoint.settings, &Placeholders::default(), &DriverContext::default())?;
        let connected = timeout(TIMEOUT, driver.connect(&self.endpoint)).await.map_err(|_| "it did not answer")?;
        let connection = Some(connected.map_err(|failure| failure.to_string())?);
        Ok(DatabaseSession { engine: self.engine, driver, connection, requests: HashMap::new() })
    }

    /// The same, for short reads.
    pub(super) async fn connect(&self) -> Result<DatabaseSession, String> {
        let mut session = self.open().await?;
        if self.engine == SqlEngine::Mysql {
            session.ask("set session transaction read only").await.ok_or("it gives no read-only session")?;
            for setting in MYSQL_TIMEOUTS {
                session.ask(setting).await;
            }
        }
        Ok(session)
    }
}

impl DatabaseSession {
    /// Gives a lone value, or else an object for each row. An error's text may hold the statement's values.
    pub async fn execute(&mut self, sql: &str) -> Result<Value, Failure> {
        if !self.requests.contains_key(sql) {
            let call = json!({ "sql": sql.replace("{{", r#"{{"{{"}}"#) });
            let request = self.driver.compile(&call, &Placeholders::default()).map_err(Failure::protocol)?;
            self.requests.insert(sql.into(), request);
        }
        let request = &self.requests[sql];
        let connection =
            self.connection.as_mut().ok_or_else(|| Failure::protocol("an earlier statement had no answer"))?;
        connection.prepare(request).await?;
        connection.call(request, &mut Scope::blank()).await?;
        connection.value().unwrap_or(Ok(Value::Null)).map_err(Failure::protocol)
    }

    /// The same within a few seconds, and with no word on an error.
    pub async fn ask(&mut self, sql: &str) -> Option<Value> {
        let outcome = timeout(TIMEOUT, self.execute(sql)).await;
        if outcome.is_err() {
            self.connection = None;
        }
        outcome.ok()?.ok()
    }

    /// For a statement with several columns.
    pub async fn rows(&mut self, sql: &str) -> Option<Vec<Value>> {
        match self.ask(sql).await? {
            Value::Array(rows) => Some(rows),
            _ => None,
        }
    }
}

/// A sum may come as text.
pub(crate) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}
