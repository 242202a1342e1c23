//! Redis over RESP2. Beyond the login it sends only the plan's commands, so the server's counts match ours.

mod resp;
#[cfg(test)]
mod tests;

use super::built_in::{BuiltIn, DriverContext, Reply};
use super::framed_template::{FramedTemplate, push_framed};
use super::interface::{Connection, Driver, Effect, Endpoint, Failure, Placeholders, Scope, Settings, without_effect};
use super::transport::{Dialer, Idle, Wire};
use crate::placeholder::text::Text;
use crate::record::Cause;
use serde_json::Value;

/// After any of these, requests and replies no longer come in pairs.
const UNPAIRED: [&str; 16] = [
    "SUBSCRIBE",
    "PSUBSCRIBE",
    "SSUBSCRIBE",
    "UNSUBSCRIBE",
    "PUNSUBSCRIBE",
    "SUNSUBSCRIBE",
    "MONITOR",
    "SYNC",
    "PSYNC",
    "REPLCONF",
    "CLIENT REPLY",
    "SCRIPT DEBUG",
    "HELLO 3",
    "QUIT",
    "SHUTDOWN",
    "DEBUG SEGFAULT",
];

/// The common commands among those that Redis marks as read-only.
const READ_ONLY: &str = "BITCOUNT BITPOS DBSIZE DUMP ECHO EVALSHA_RO EVAL_RO EXISTS FCALL_RO GEODIST GEOHASH GEOPOS \
    GEOSEARCH GET GETBIT GETRANGE HEXISTS HGET HGETALL HKEYS HLEN HMGET HRANDFIELD HSCAN HSTRLEN HVALS KEYS LINDEX LLEN \
    LPOS LRANGE MGET PFCOUNT PING PTTL RANDOMKEY SCAN SCARD SDIFF SINTER SISMEMBER SMEMBERS SMISMEMBER SORT_RO \
    SRANDMEMBER SSCAN STRLEN SUNION TTL TYPE XLEN XRANGE XREAD XREVRANGE ZCARD ZCOUNT ZMSCORE ZRANGE ZRANGEBYLEX \
    ZRANGEBYSCORE ZRANK ZREVRANGE ZREVRANGEBYSCORE ZREVRANK ZSCAN ZSCORE";

/// One Redis command: its name and arguments.
pub(crate) type RedisCall = Vec<Text>;

pub(crate) struct Redis {
    dialer: Dialer,
    login: Vec<Vec<u8>>,
    single_use: bool,
}

pub(crate) struct RedisRequest {
    command: FramedTemplate,
    runs_script: bool,
    is_read_only: bool,
}

pub(crate) struct RedisConnection {
    wire: Wire,
    scanner: resp::RespScanner,
    rendered: Vec<u8>,
    reply_length: usize,
}

impl BuiltIn for Redis {
    fn new(settings: &Settings, placeholders: &Placeholders, _: &DriverContext) -> Result<Self, String> {
        let mut login = Vec::new();
        match (&settings.username, &settings.password) {
            (Some(username), Some(password)) => login.push(command(&["AUTH", username, password])),
            (None, Some(password)) => login.push(command(&["AUTH", password])),
            (Some(_), None) => return Err("Redis logs a user in by password; add `connection.password`".into()),
            (None, None) => {}
        }
        if let Some(database) = &settings.database {
            database.parse::<u32>().map_err(|_| "Redis numbers its databases; give `connection.database` a number")?;
            login.push(command(&["SELECT", database]));
        }
        Ok(Self { dialer: Dialer::new(settings, placeholders, None)?, login, single_use: settings.single_use })
    }

    fn is_safe(request: &RedisRequest) -> bool {
        request.is_read_only
    }

    fn describe(request: &RedisRequest, scope: &mut Scope) -> Result<String, Failure> {
        let command = resp::decode(&mut request.command.render(scope, &mut Vec::new())?);
        Ok(command.unwrap_or_default().to_string())
    }
}

fn command(words: &[&str]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words {
        push_framed(&mut bytes, word.as_bytes(), resp::bulk_string);
    }
    bytes
}

impl Driver for Redis {
    type Call = RedisCall;
    type Request = RedisRequest;
    type Connection = RedisConnection;

    fn compile(&self, call: RedisCall, placeholders: &Placeholders) -> Result<RedisRequest, String> {
        let name = call.first().map_or(Ok(String::new()), |name| placeholders.constant(&name.0))?.to_ascii_uppercase();
        if name.is_empty() || name.contains(char::is_whitespace) {
            return Err(r#"a command is a list of its name and each argument, as in ["GET", "key"]"#.into());
        }
        let argument = call.get(1).and_then(|argument| placeholders.constant(&argument.0).ok()).unwrap_or_default();
        let with_argument = format!("{name} {}", argument.to_ascii_uppercase());
        if let Some(unpaired) = UNPAIRED.iter().find(|&&unpaired| unpaired == name || unpaired == with_argument) {
            return Err(format!(
                "after {unpaired} the server no longer gives one RESP2 reply to each request; use another command"
            ));
        }
        if self.single_use && (name == "MULTI" || name == "WATCH") {
            return Err("a transaction ends with its connection; remove `connection.reuse = false`".into());
        }
        let mut command = FramedTemplate::default();
        command.push(format!("*{}\r\n", call.len()));
        for word in &call {
            command.push_value(placeholders.text(&word.0)?, resp::bulk_string);
        }
        Ok(RedisRequest {
            command,
            runs_script: ["EVAL", "EVALSHA", "FCALL"].contains(&name.as_str()),
            is_read_only: READ_ONLY.split(' ').any(|listed| listed == name),
        })
    }

    fn ping(&self) -> Option<RedisCall> {
        Some(vec![Text("PING".into())])
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<RedisConnection, Failure> {
        let mut wire = Wire::new(self.dialer.open(endpoint).await?);
        let mut scanner = resp::RespScanner::default();
        for command in &self.login {
            scanner.restart();
            let length = wire.exchange([command, &[]], |input| scanner.advance(input)).await.map_err(without_effect)?;
            accept(&mut wire, length, false).map_err(without_effect)?;
        }
        Ok(RedisConnection { wire, scanner, rendered: Vec::new(), reply_length: 0 })
    }
}

/// Checks a whole reply, and keeps the connection if it can go on.
fn accept(wire: &mut Wire, length: usize, runs_script: bool) -> Result<(), Failure> {
    if wire.input().len() > length {
        return Err(Failure::protocol("the server sent more than one reply to one command"));
    }
    let refusal = wire.input().strip_prefix(b"-").map(|line| refusal(line, runs_script));
    if refusal.as_ref().is_none_or(|refusal| refusal.cause != Cause::TooManyClients) {
        wire.settle(length);
    }
    refusal.map_or(Ok(()), Err)
}

/// `EXEC` gives no error of its own when the transaction was dropped, or when one of its commands failed.
fn accept_transaction(mut reply: &[u8]) -> Result<(), Failure> {
    if reply == b"*-1\r\n" {
        return Err(Failure::rejected("redis aborted", "a key under WATCH changed, so the transaction was not made"));
    }
    if memchr::memmem::find(reply, b"\r\n-").is_none() {
        return Ok(());
    }
    let results = resp::decode(&mut reply).unwrap_or_default();
    match results.as_array().into_iter().flatten().find_map(|result| result["error"].as_str()) {
        // Its other commands have been carried out.
        Some(error) => Err(refusal(error.as_bytes(), false).with_effect(Effect::Unknown)),
        None => Ok(()),
    }
}

#[cold]
fn refusal(line: &[u8], runs_script: bool) -> Failure {
    let message = String::from_utf8_lossy(line.trim_ascii_end());
    if message.starts_with("ERR max number of clients") {
        return Cause::TooManyClients.rejection(message);
    }
    // A script can start its error with anything, and causes must stay few.
    let is_code = |word: &&str| (1..=20).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_uppercase());
    let code = message.split(' ').next().filter(is_code).unwrap_or("ERR");
    let effect = match code {
        // MIGRATE lost touch with the other server, which may have the key by now.
        "IOERR" => Effect::Unknown,
        // These come before a script starts.
        "NOSCRIPT" | "BUSY" | "LOADING" | "NOAUTH" => Effect::None,
        // Redis does not undo what a script wrote before it failed, and a script can fail with any code.
        _ => {
            if runs_script {
                Effect::Unknown
            } else {
                Effect::None
            }
        }
    };
    Failure::rejected(format!("redis {code}"), &message).with_effect(effect)
}

impl Connection for RedisConnection {
    type Request = RedisRequest;

    async fn call(&mut self, request: &RedisRequest, scope: &mut Scope) -> Result<(), Failure> {
        let Self { wire, scanner, rendered, reply_length } = self;
        *reply_length = 0;
        scanner.restart();
        let command = request.command.render(scope, rendered)?;
        *reply_length = wire.exchange([command, &[]], |input| scanner.advance(input)).await?;
        accept(wire, *reply_length, request.runs_script)?;
        if command.eq_ignore_ascii_case(b"*1\r\n$4\r\nEXEC\r\n") {
            return accept_transaction(&wire.input()[..*reply_length]);
        }
        Ok(())
    }

    fn bytes(&self) -> &[u8] {
        &self.wire.input()[..self.reply_length]
    }

    fn value(&self) -> Option<Result<Value, String>> {
        Some(resp::decode(&mut self.bytes()).ok_or_else(|| "there is no whole reply".into()))
    }

    /// A full server says so unasked and hangs up. The next call is to report that, not a quiet reconnect.
    fn is_open(&mut self) -> bool {
        matches!(self.wire.idle(), Idle::Quiet | Idle::Spoke([b'-', ..]))
    }
}

impl Reply for RedisConnection {
    fn count_values(&self, content: &[u8]) -> usize {
        resp::count_values(content)
    }

    fn byte_lengths(&self) -> Option<Value> {
        resp::decode_with(&mut self.bytes(), |string| string.len().into())
    }

    fn is_nil(&self) -> bool {
        matches!(self.bytes(), b"$-1\r\n" | b"*-1\r\n")
    }
}
