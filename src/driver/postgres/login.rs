//! From an open socket to a PostgreSQL session: TLS, the startup message and the password.

use super::messages::{BackendMessage, BatchResult};
use crate::driver::interface::{Endpoint, Failure, Settings};
use crate::driver::parsing::not_the_protocol;
use crate::driver::transport::{Dialer, Wire};
use bytes::BytesMut;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use std::fmt::Display;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};

const AUTHENTICATED: u32 = 0;
const CLEARTEXT: u32 = 3;
const MD5: u32 = 5;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

pub(super) struct PostgresAuthenticator {
    username: String,
    password: Option<String>,
    startup: BytesMut,
}

fn refused(detail: impl Display) -> Failure {
    Failure::rejected("postgres login", detail)
}

impl PostgresAuthenticator {
    pub fn new(settings: &Settings) -> Result<Self, String> {
        let username = settings.username.clone().unwrap_or_else(|| "postgres".into());
        let database = settings.database.as_deref().unwrap_or(&username);
        let parameters = [
            ("user", &*username),
            ("database", database),
            ("client_encoding", "UTF8"),
            ("application_name", "kneepoint"),
        ];
        let mut startup = BytesMut::new();
        frontend::startup_message(parameters, &mut startup)
            .map_err(|_| "`connection.username` or `database` holds a NUL character; remove it")?;
        Ok(Self { username, password: settings.password.clone(), startup })
    }

    /// The wire's input is then the end of the login, with the session's process id.
    pub async fn open(&self, dialer: &Dialer, endpoint: &Endpoint) -> Result<Wire, Failure> {
        let mut socket = dialer.open_socket(endpoint).await?;
        if endpoint.settings.tls {
            let mut request = BytesMut::new();
            frontend::ssl_request(&mut request);
            socket.write_all(&request).await?;
            match socket.read_u8().await? {
                b'S' => {}
                b'N' => return Err(refused("the server has TLS off; turn `ssl` on there, or remove `connection.tls`")),
                other => return Err(not_the_protocol("PostgreSQL's yes or no to TLS", &[other])),
            }
        }
        let mut wire = Wire::new(dialer.secure(socket, endpoint).await?);
        self.authenticate(&mut wire).await?;
        Ok(wire)
    }

    async fn authenticate(&self, wire: &mut Wire) -> Result<(), Failure> {
        let mut out = self.startup.clone();
        let mut scram: Option<ScramSha256> = None;
        loop {
            let length = wire.exchange([&out, &[]], |input| first_message(input)).await?;
            wire.settle(length);
            out.clear();
            let Some(message) = BackendMessage::all(wire.input()).next().filter(|message| message.kind == b'R') else {
                continue;
            };
            let (step, data) = message.body.split_first_chunk().ok_or_else(|| message.unexpected())?;
            match (u32::from_be_bytes(*step), &mut scram) {
                (AUTHENTICATED, None) => break,
                (CLEARTEXT, None) => frontend::password_message(self.password()?, &mut out)?,
                (MD5, None) => {
                    let salt = data.try_into().map_err(|_| message.unexpected())?;
                    let hash = md5_hash(self.username.as_bytes(), self.password()?, salt);
                    frontend::password_message(hash.as_bytes(), &mut out)?;
                }
                (SASL, None) if data.split(|&byte| byte == 0).any(|name| name == SCRAM_SHA_256.as_bytes()) => {
                    let started = scram.insert(ScramSha256::new(self.password()?, ChannelBinding::unsupported()));
                    frontend::sasl_initial_response(SCRAM_SHA_256, started.message(), &mut out)?;
                }
                (SASL_CONTINUE, Some(started)) => {
                    started.update(data).map_err(refused)?;
                    frontend::sasl_response(started.message(), &mut out)?;
                }
                (SASL_FINAL, Some(started)) => {
                    started.finish(data).map_err(refused)?;
                    scram = None;
                }
                (_, Some(_)) => return Err(message.unexpected()),
                (_, None) => {
                    return Err(refused(
                        "the server asks for a login other than trust, password, md5 or scram-sha-256",
                    ));
                }
            }
        }
        let mut answer = BatchResult::default();
        wire.exchange([&[], &[]], |input| answer.advance(input)).await?;
        wire.settle(answer.read);
        answer.error.map_or(Ok(()), |error| Err(*error))
    }

    fn password(&self) -> Result<&[u8], Failure> {
        let password = self.password.as_deref().map(str::as_bytes);
        password.ok_or_else(|| refused("the server asks for a password; set `connection.password`"))
    }
}

/// The length of the next message of a login.
fn first_message(input: &[u8]) -> Result<Option<usize>, Failure> {
    match BackendMessage::first(input)? {
        Some(message) if message.kind == b'E' => Err(message.failure()),
        Some(message) if message.kind != b'R' && !message.is_asynchronous() => Err(message.unexpected()),
        message => Ok(message.map(|message| message.length())),
    }
}
