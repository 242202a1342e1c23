//! A conversation with svnserve: the greeting, the login, and commands with their responses.

use super::items::{Item, ItemScanner, is_space, string};
use crate::driver::framed_template::push_framed;
use crate::driver::interface::{Effect, Failure};
use crate::driver::parsing::not_the_protocol;
use crate::driver::transport::{Idle, Wire};
use hmac::{Hmac, KeyInit as _, Mac as _};
use std::fmt::Display;

pub(super) struct SvnSession {
    wire: Wire,
    /// The length of the last item, which starts the wire's input.
    length: usize,
    is_abandoned: bool,
}

fn login_refused(detail: impl Display) -> Failure {
    Failure::rejected("svn login", detail)
}

/// Once a call's first response has come, a lost connection is no longer an idle close.
pub(super) fn answered(failure: Failure) -> Failure {
    if failure.effect == Effect::Unanswered { failure.with_effect(Effect::Unknown) } else { failure }
}

fn around_string(before: &str, value: &str, after: &str) -> Vec<u8> {
    let mut bytes = before.as_bytes().to_vec();
    push_framed(&mut bytes, value.as_bytes(), string);
    bytes.extend_from_slice(after.as_bytes());
    bytes
}

impl SvnSession {
    pub async fn open(wire: Wire, url: &str, account: Option<&(String, String)>) -> Result<Self, Failure> {
        let mut session = Self { wire, length: 0, is_abandoned: false };
        let greeting = session.response(&[]).await?;
        if !matches!([0, 1].map(|bound| greeting.at(bound)?.number()), [Some(..=2), Some(2..)]) {
            return Err(not_the_protocol("version 2 of the svn:// protocol", greeting.0));
        }
        let hello = around_string("( 2 ( edit-pipeline ) ", url, "9:kneepoint ( ) ) ");
        let offered = session.response(&hello).await?.at(0).into_iter().flat_map(Item::items);
        let offered: Vec<Vec<u8>> = offered.filter_map(Item::word).map(Vec::from).collect();
        let offers = |mechanism: &[u8]| offered.iter().any(|offer| offer == mechanism);
        match account {
            _ if offered.is_empty() => {}
            Some((username, password)) if offers(b"CRAM-MD5") => {
                let challenge = session.login_step(b"( CRAM-MD5 ( ) ) ", b"step").await?;
                let mut digest = Hmac::<md5::Md5>::new_from_slice(password.as_bytes()).map_err(login_refused)?;
                digest.update(challenge);
                let proof = format!("{username} {}", hex::encode(digest.finalize().into_bytes()));
                session.login_step(&around_string("", &proof, ""), b"success").await?;
            }
            Some(_) => {
                return Err(login_refused(
                    "the server offers no CRAM-MD5; give it a `password-db`, or remove the account",
                ));
            }
            None if offers(b"ANONYMOUS") => drop(session.login_step(b"( ANONYMOUS ( 0: ) ) ", b"success").await?),
            None => return Err(needs_account()),
        }
        session.response(&[]).await?;
        Ok(session)
    }

    /// Sends a command, passes the check of access that follows each, and gives the response's parameters.
    pub async fn command(&mut self, command: &[u8]) -> Result<Item<'_>, Failure> {
        self.access_check(command).await?;
        self.response(&[]).await.map_err(answered)
    }

    /// The server asks for no login here unless the session's own falls short.
    pub async fn access_check(&mut self, request: &[u8]) -> Result<(), Failure> {
        if self.response(request).await?.at(0).and_then(|mechanisms| mechanisms.at(0)).is_some() {
            self.abandon();
            return Err(needs_account());
        }
        Ok(())
    }

    /// The parameters of a `success`, or the errors of a `failure`.
    pub async fn response(&mut self, request: &[u8]) -> Result<Item<'_>, Failure> {
        self.item(request).await?;
        let response = Item(&self.wire.input()[..self.length]);
        match (response.at(0).and_then(Item::word), response.at(1)) {
            (Some(b"success"), Some(parameters)) => Ok(parameters),
            (Some(b"failure"), Some(errors)) => Err(refusal(errors)),
            _ => {
                self.is_abandoned = true;
                Err(not_the_protocol("success or failure", response.0))
            }
        }
    }

    pub async fn item(&mut self, request: &[u8]) -> Result<Item<'_>, Failure> {
        let mut scanner = ItemScanner::default();
        self.length = 0;
        self.length = self.wire.exchange([request, &[]], |input| scanner.advance(input)).await?;
        self.wire.settle(self.length);
        Ok(self.last_item())
    }

    pub fn last_item(&self) -> Item<'_> {
        Item(&self.wire.input()[..self.length])
    }

    /// Gives the connection up, because the server is in the middle of something.
    pub fn abandon(&mut self) {
        self.is_abandoned = true;
    }

    pub fn is_open(&mut self) -> bool {
        match self.wire.idle() {
            Idle::Quiet => !self.is_abandoned,
            Idle::Spoke(unasked) => !self.is_abandoned && unasked.iter().all(is_space),
            Idle::Closed => false,
        }
    }

    /// The token that comes with the `expected` word.
    async fn login_step(&mut self, request: &[u8], expected: &[u8]) -> Result<&[u8], Failure> {
        let challenge = self.item(request).await?;
        let token = challenge.at(1).and_then(|tokens| tokens.at(0)?.string()).unwrap_or_default();
        match challenge.at(0).and_then(Item::word) {
            Some(word) if word == expected => Ok(token),
            Some(b"failure") => Err(login_refused(String::from_utf8_lossy(token))),
            _ => Err(not_the_protocol("a step of the login", challenge.0)),
        }
    }
}

fn needs_account() -> Failure {
    login_refused("the server asks for a login; set `connection.username` and `password`, or its `anon-access`")
}

#[cold]
fn refusal(errors: Item<'_>) -> Failure {
    let code = errors.at(0).and_then(|error| error.at(0)?.number()).unwrap_or(0);
    let messages = errors.items().filter_map(|error| error.at(1)?.string()).filter(|message| !message.is_empty());
    Failure::rejected(format!("svn E{code:06}"), messages.map(String::from_utf8_lossy).collect::<Vec<_>>().join("; "))
}
