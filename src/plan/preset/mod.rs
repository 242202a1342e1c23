//! `use = "postgres"` and the like: servers that Kneepoint knows how to make and start.

pub(crate) mod routes;

use super::duration::Length;
use super::file::{self, Dumps, Use};
use super::source::{At, Mistake};
use crate::driver::protocols::{PROTOCOLS, Protocol};
use crate::placeholder::text::Text;
use routes::Route;
use serde_json::json;
use std::time::Duration;

/// A server reads a large data set, or recovers from a crash check, before it is ready.
const READY_TIMEOUT: Duration = Duration::from_secs(300);
/// A database writes its buffers out as it stops.
const GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(crate) enum Preset {
    Database(DatabasePreset),
    StandIn(Vec<Route>),
}

/// A private database. Its text still holds placeholders.
#[derive(Clone, Debug)]
pub(crate) struct DatabasePreset {
    pub engine: Engine,
    pub contents: Vec<Contents>,
    pub settings: Vec<(String, String)>,
    /// The plan's `command` names the server's program.
    pub has_own_program: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    Postgres,
    Mysql,
    Redis,
}

/// What a database holds before any step has run.
#[derive(Clone, Debug)]
pub(crate) enum Contents {
    /// The path of a dump.
    Load(String),
    /// The URL of a running database.
    CopyOf(String),
}

impl Engine {
    /// Its value of `use`, its protocol's key and its URL's scheme.
    pub fn key(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Redis => "redis",
        }
    }

    /// The settings that would move the server or its files, open it to others, or tie it to another server.
    fn reserved_settings(self) -> &'static str {
        match self {
            Self::Postgres => "listen_addresses port data_directory config_file hba_file primary_conninfo",
            Self::Mysql => "bind_address port datadir socket user init_file skip_grant_tables skip_networking",
            Self::Redis => "bind port dir dbfilename appendfilename requirepass daemonize replicaof slaveof include",
        }
    }
}

impl Preset {
    pub(super) fn check(table: &file::TargetTable, at: &At) -> Result<Option<Self>, Mistake> {
        let of_databases = [
            ("load", table.load.is_some()),
            ("copy_of", table.copy_of.is_some()),
            ("settings", !table.settings.is_empty()),
        ];
        let of_stand_ins = [("routes", !table.routes.is_empty()), ("latency", table.latency.is_some())];
        let refuse = |keys: &[(&str, bool)], problem: &str| match keys.iter().find(|(_, is_given)| *is_given) {
            Some((key, _)) => Err(at.key(key).mistake(problem)),
            None => Ok(()),
        };
        if matches!(table.preset, None | Some(Use::StandIn)) {
            refuse(&of_databases, r#"needs use = "postgres", "mysql" or "redis"; add that, or remove this key"#)?;
        }
        if table.preset != Some(Use::StandIn) {
            refuse(&of_stand_ins, r#"needs use = "stand-in"; add that, or remove this key"#)?;
        }
        let Some(preset) = table.preset else { return Ok(None) };
        refuse(
            &[("address", table.address.is_some()), ("socket", table.socket.is_some()), ("detached", table.detached)],
            "cannot go with `use`, which starts a private server on a port of 127.0.0.1; remove one of them",
        )?;
        let engine = match preset {
            Use::Postgres => Engine::Postgres,
            Use::Mysql => Engine::Mysql,
            Use::Redis => Engine::Redis,
            Use::StandIn => {
                refuse(&[("command", table.command.is_some())], "a stand-in is a part of Kneepoint; remove this key")?;
                return Ok(Some(Self::StandIn(Route::check_all(table, at)?)));
            }
        };
        Ok(Some(Self::Database(DatabasePreset::check(engine, table, at)?)))
    }

    pub fn protocol(&self) -> &'static Protocol {
        let key = match self {
            Self::Database(database) => database.engine.key(),
            Self::StandIn(_) => "http",
        };
        PROTOCOLS.iter().find(|protocol| protocol.key == key).expect("every preset speaks a built-in protocol")
    }

    /// The table, with this preset's choices for the keys that it leaves out.
    pub(super) fn complete(&self, table: &file::TargetTable) -> file::TargetTable {
        let mut table = table.clone();
        // The trial looks the program up, and adds its arguments.
        table.command.get_or_insert_with(|| vec![Text(self.protocol().key.into())]);
        match self {
            Self::Database(database) => {
                table.ready_timeout.get_or_insert(Length(READY_TIMEOUT));
                table.stop.grace.get_or_insert(Length(GRACE));
                if database.engine == Engine::Postgres {
                    // TERM would wait for its clients.
                    table.stop.signal.get_or_insert_with(|| "INT".into());
                }
            }
            Self::StandIn(_) => {
                let ready = json!({ "http": { "path": crate::stand_in::READY_PATH } });
                table.ready.get_or_insert_with(|| serde_json::from_value(ready).expect("it is a call"));
            }
        }
        table
    }
}

impl DatabasePreset {
    fn check(engine: Engine, table: &file::TargetTable, at: &At) -> Result<Self, Mistake> {
        let contents = match (&table.load, &table.copy_of) {
            (Some(_), Some(_)) => return Err(at.key("copy_of").mistake("use `load` or `copy_of`, not both")),
            (Some(Dumps::One(path)), None) => vec![Contents::Load(path.clone())],
            (Some(Dumps::Several(paths)), None) => paths.iter().cloned().map(Contents::Load).collect(),
            (None, Some(url)) => vec![Contents::CopyOf(url.clone())],
            (None, None) => Vec::new(),
        };
        for name in table.settings.keys() {
            let at = at.key("settings").key(name);
            let is_legal = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
            if !name.starts_with(|first: char| first.is_ascii_alphabetic()) || !name.chars().all(is_legal) {
                return Err(at.mistake("is not the name of a setting; write it as the server's own manual does"));
            }
            if crate::word_list::is_among(&name.to_ascii_lowercase().replace('-', "_"), engine.reserved_settings()) {
                return Err(at.mistake(
                    "is Kneepoint's to set, since it keeps the server private; use the keys `port`, `user` and \
                     `connection`, or start the server with a `command` and no `use`",
                ));
            }
        }
        let settings = table.settings.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect();
        Ok(Self { engine, contents, settings, has_own_program: table.command.is_some() })
    }
}
