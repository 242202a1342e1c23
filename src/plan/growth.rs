//! Whether a plan has data that can be multiplied.

use super::preset::Engine;
use super::server::{Launch, Server};
use super::target::Target;
use crate::word_list::is_among;
use crate::{Error, Result, humanize};

const LARGEST_FACTOR: u32 = 1_000_000;

impl Server {
    /// The SQL database that it seems to be, going by its calls or else by its command.
    pub fn sql_engine(&self) -> Option<Engine> {
        if let Some(protocol) = self.protocol {
            return [Engine::Postgres, Engine::Mysql].into_iter().find(|engine| engine.key() == protocol.key);
        }
        let Launch::Spawn { command, .. } = &self.launch else { return None };
        for word in command.argv.iter().flat_map(|argument| argument.split_whitespace()) {
            let program = word.rsplit('/').next().unwrap_or(word);
            if is_among(program, "postgres postmaster pg_ctl") {
                return Some(Engine::Postgres);
            }
            if is_among(program, "mysqld mysqld_safe mariadbd mariadbd-safe") {
                return Some(Engine::Mysql);
            }
        }
        None
    }

    /// Where its files really are is seen only once it runs.
    pub fn may_grow(&self) -> bool {
        self.sql_engine().is_some() && self.is_spawned() && !self.is_detached()
    }
}

pub(super) fn check(factor: u32, target: &Target) -> Result<()> {
    let remedy = r#"add services.db = { use = "postgres", load = "dump.sql" }, or "mysql", or `copy_of` for `load`"#;
    let problem = if !(1..=LARGEST_FACTOR).contains(&factor) {
        format!("{factor} is out of bounds; give a factor from 1 to {}", humanize::count(LARGEST_FACTOR.into()))
    } else if target.servers.iter().any(Server::may_grow) {
        return Ok(());
    } else if let Some(other) = target.servers.iter().find(|server| server.sql_engine().is_some()) {
        format!(
            "`{}` has an `address` or is `detached`, and Kneepoint adds rows only to a private database that it runs \
             itself; in its place, {remedy}",
            other.name
        )
    } else {
        format!("the plan has no PostgreSQL or MySQL that Kneepoint starts, so there are no rows to copy; {remedy}")
    };
    Err(Error::Refused(format!("--grow: {problem}")))
}
