//! From an open socket to a MySQL session: the server's greeting, TLS and the password.

use super::answer::StatusFlags;
use super::packets::{self, EOF, ERROR, HEADER_BYTES, OK, ServerError, framed, malformed};
use super::password::{self, Nonce, Plugin, terminated};
use crate::driver::interface::{Endpoint, Failure, Settings};
use crate::driver::parsing::not_the_protocol;
use crate::driver::sql::take;
use crate::driver::transport::{Dialer, Wire};
use std::fmt::Display;
use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWriteExt as _};

const LONG_PASSWORD: u32 = 1;
/// An UPDATE counts the rows that it matched, changed or not, as it does in other databases.
const FOUND_ROWS: u32 = 1 << 1;
const LONG_FLAG: u32 = 1 << 2;
const CONNECT_WITH_DB: u32 = 1 << 3;
const PROTOCOL_41: u32 = 1 << 9;
const TLS: u32 = 1 << 11;
const TRANSACTIONS: u32 = 1 << 13;
const SECURE_CONNECTION: u32 = 1 << 15;
const MULTI_RESULTS: u32 = 1 << 17;
const PREPARED_MULTI_RESULTS: u32 = 1 << 18;
const PLUGIN_AUTH: u32 = 1 << 19;
const LONG_PROOF: u32 = 1 << 21;
const REQUIRED: u32 = PROTOCOL_41 | SECURE_CONNECTION | PLUGIN_AUTH;
const WANTED: u32 = LONG_PASSWORD | FOUND_ROWS | LONG_FLAG | TRANSACTIONS | MULTI_RESULTS | PREPARED_MULTI_RESULTS;

const UTF8MB4: u8 = 45;
const LARGEST_PACKET_BYTES: u32 = 1 << 30;
const LONGEST_GREETING_BYTES: usize = 4096;
/// A switch of plugin, a call for the whole password, a key and the verdict take four.
const MOST_TURNS: usize = 8;

const MORE_DATA: u8 = 1;
const PROOF_ACCEPTED: u8 = 3;
const PASSWORD_NEEDED: u8 = 4;
const CACHING_SHA2_KEY_REQUEST: u8 = 2;
const SHA256_KEY_REQUEST: u8 = 1;

pub(super) struct MysqlAuthenticator {
    username: String,
    password: String,
    database: Option<String>,
    has_tls: bool,
    has_unix_socket: bool,
}

struct Greeting {
    capabilities: u32,
    challenge: Challenge,
}

struct Challenge {
    plugin: Plugin,
    nonce: Nonce,
}

fn refused(detail: impl Display) -> Failure {
    Failure::rejected("mysql login", detail)
}

impl MysqlAuthenticator {
    pub fn new(settings: &Settings) -> Result<Self, String> {
        if [&settings.username, &settings.password, &settings.database]
            .into_iter()
            .flatten()
            .any(|it| it.contains('\0'))
        {
            return Err("`connection.username`, `password` or `database` holds a NUL character; remove it".into());
        }
        Ok(Self {
            username: settings.username.clone().unwrap_or_else(|| "root".into()),
            password: settings.password.clone().unwrap_or_default(),
            database: settings.database.clone(),
            has_tls: settings.tls,
            has_unix_socket: settings.socket.is_some(),
        })
    }

    pub async fn open(&self, dialer: &Dialer, endpoint: &Endpoint) -> Result<(Wire, StatusFlags), Failure> {
        let mut socket = dialer.open_socket(endpoint).await?;
        let greeting = Greeting::receive(&mut socket).await?;
        let mut capabilities = REQUIRED | WANTED | LONG_PROOF;
        if self.database.is_some() {
            capabilities |= CONNECT_WITH_DB;
        }
        let mut sequence = 1;
        if endpoint.settings.tls {
            if greeting.capabilities & TLS == 0 {
                return Err(refused("the server has TLS off; give it a certificate, or remove `connection.tls`"));
            }
            capabilities |= TLS;
            let request;
            (request, sequence) = framed(&response_head(capabilities), sequence);
            socket.write_all(&request).await?;
        }
        let mut wire = Wire::new(dialer.secure(socket, endpoint).await?);
        let response = self.response(capabilities, &greeting.challenge);
        let status = self.authenticate(&mut wire, framed(&response, sequence), greeting.challenge).await?;
        Ok((wire, status))
    }

    fn response(&self, capabilities: u32, challenge: &Challenge) -> Vec<u8> {
        let mut response = response_head(capabilities);
        response.extend(terminated(self.username.as_bytes()));
        let start = response.len();
        response.extend(self.proof(challenge));
        packets::length_prefixed(&mut response, start);
        if let Some(database) = &self.database {
            response.extend(terminated(database.as_bytes()));
        }
        response.extend(terminated(challenge.plugin.name().as_bytes()));
        response
    }

    async fn authenticate(
        &self,
        wire: &mut Wire,
        (mut out, mut sequence): (Vec<u8>, u8),
        mut challenge: Challenge,
    ) -> Result<StatusFlags, Failure> {
        for _ in 0..MOST_TURNS {
            let body =
                wire.exchange([&out, &[]], |input| Ok(packets::first(input, sequence)?.map(<[u8]>::to_vec))).await?;
            wire.settle(HEADER_BYTES + body.len());
            sequence = sequence.wrapping_add(1);
            let reply = match (body.as_slice(), challenge.plugin) {
                ([OK, ..], _) => return Ok(StatusFlags::of_ok(&body).ok_or_else(|| malformed("the server's OK"))?.1),
                ([ERROR, ..], _) => return Err(ServerError::read(&body)?.failure),
                ([EOF, request @ ..], _) => {
                    challenge = Challenge::of_switch(request)?;
                    self.proof(&challenge)
                }
                ([MORE_DATA, PROOF_ACCEPTED], Plugin::CachingSha2) => {
                    out.clear();
                    continue;
                }
                // The server has not seen this user's password since it started.
                ([MORE_DATA, PASSWORD_NEEDED], Plugin::CachingSha2) if self.has_tls || self.has_unix_socket => {
                    terminated(self.password.as_bytes())
                }
                ([MORE_DATA, PASSWORD_NEEDED], Plugin::CachingSha2) => vec![CACHING_SHA2_KEY_REQUEST],
                ([MORE_DATA, key @ ..], Plugin::CachingSha2 | Plugin::Sha256) => {
                    password::encrypted(self.password.as_bytes(), &challenge.nonce, key)?
                }
                _ => return Err(not_the_protocol("the next step of a MySQL login", &body)),
            };
            (out, sequence) = framed(&reply, sequence);
        }
        Err(Failure::protocol(format_args!("the login did not end within {MOST_TURNS} turns")))
    }

    fn proof(&self, Challenge { plugin, nonce }: &Challenge) -> Vec<u8> {
        let password = self.password.as_bytes();
        match plugin {
            // Unlike its successor, it does not trust a Unix socket.
            Plugin::Sha256 if password.is_empty() || self.has_tls => terminated(password),
            Plugin::Sha256 => vec![SHA256_KEY_REQUEST],
            _ if password.is_empty() => Vec::new(),
            Plugin::Native => password::native_proof(password, nonce),
            Plugin::CachingSha2 => password::caching_sha2_proof(password, nonce),
        }
    }
}

/// Alone, it asks for TLS.
fn response_head(capabilities: u32) -> Vec<u8> {
    [&capabilities.to_le_bytes()[..], &LARGEST_PACKET_BYTES.to_le_bytes(), &[UTF8MB4], &[0; 23]].concat()
}

fn take_terminated<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let text = input.split_off(..memchr::memchr(0, input)?)?;
    input.split_off_first();
    Some(text)
}

impl Greeting {
    /// Reads no further than the greeting, since TLS may take over after it.
    async fn receive(socket: &mut (impl AsyncRead + Unpin)) -> Result<Self, Failure> {
        let mut header = [0; HEADER_BYTES];
        socket.read_exact(&mut header).await?;
        let Some((length @ 1..LONGEST_GREETING_BYTES, 0)) = packets::header(&header) else {
            return Err(not_the_protocol("MySQL's greeting", &header));
        };
        let mut body = vec![0; length];
        socket.read_exact(&mut body).await?;
        if body[0] == ERROR {
            return Err(ServerError::read(&body)?.failure);
        }
        Self::read(&body).ok_or_else(|| not_the_protocol("the greeting of MySQL 5.5 or later", &body))
    }

    fn read(body: &[u8]) -> Option<Self> {
        let mut rest = body.strip_prefix(&[10])?;
        let _version = take_terminated(&mut rest)?;
        let _connection_id = take::<4>(&mut rest)?;
        let nonce_start = take::<8>(&mut rest)?;
        let [_filler, a, b, _character_set, _, _, c, d, nonce_length] = take(&mut rest)?;
        let capabilities = u32::from_le_bytes([a, b, c, d]);
        let _reserved = take::<10>(&mut rest)?;
        let nonce_end = rest.split_off(..usize::from(nonce_length).saturating_sub(8).max(13))?;
        let nonce = [&nonce_start[..], &nonce_end[..12]].concat().try_into().ok()?;
        // The server names its default. It switches if the user's is another.
        let plugin = Plugin::named(rest.strip_suffix(&[0]).unwrap_or(rest)).unwrap_or(Plugin::Native);
        (capabilities & REQUIRED == REQUIRED).then_some(Self { capabilities, challenge: Challenge { plugin, nonce } })
    }
}

impl Challenge {
    fn of_switch(mut request: &[u8]) -> Result<Self, Failure> {
        let name = take_terminated(&mut request).unwrap_or(b"mysql_old_password");
        let plugin = Plugin::named(name).ok_or_else(|| {
            refused(format_args!(
                "the server asks for the login method `{}`, which Kneepoint lacks; use an account with \
                 mysql_native_password or caching_sha2_password",
                name.escape_ascii()
            ))
        })?;
        Ok(Self { plugin, nonce: take(&mut request).ok_or_else(|| malformed("the server's challenge"))? })
    }
}
