//! The running database of `copy_of`, and the command that reads it.

use super::instance::{Instance, with_password};
use super::redis::CLIENTS;
use crate::Result;
use crate::plan::preset::Engine;
use crate::process::Command;
use percent_encoding::percent_decode_str;
use std::path::Path;
use url::Url;

/// Frameworks add parameters of their own, such as Prisma's `schema`, which PostgreSQL's programs refuse.
const POSTGRES_PARAMETERS: &str = "host hostaddr port user dbname options passfile service connect_timeout sslmode \
                                   sslcert sslkey sslrootcert channel_binding target_session_attrs";

pub(crate) struct Source {
    /// Without its password.
    url: Url,
    user: String,
    password: String,
    pub database: String,
}

impl Source {
    /// The error never quotes the URL.
    pub fn parse(text: &str, engine: Engine) -> Result<Self, String> {
        let schemes: &[&str] = match engine {
            Engine::Postgres => &["postgres", "postgresql", "postgis"],
            Engine::Mysql => &["mysql", "mysql2", "mariadb", "trilogy"],
            Engine::Redis => &["redis", "rediss", "valkey"],
        };
        let shape = || format!("its URL must have the form {}://USER:PASSWORD@HOST:PORT/DATABASE", engine.key());
        let mut url = Url::parse(text.trim().trim_start_matches("jdbc:")).map_err(|_| shape())?;
        // SQLAlchemy names its driver after a plus.
        if !schemes.contains(&url.scheme().split('+').next().unwrap_or_default()) || url.cannot_be_a_base() {
            return Err(shape());
        }
        let part = |written: &str, parameter: &str| {
            let in_query = url.query_pairs().find(|(name, _)| name == parameter).map(|(_, value)| value);
            in_query.unwrap_or_else(|| percent_decode_str(written).decode_utf8_lossy()).into_owned()
        };
        let (user, password) = (part(url.username(), "user"), part(url.password().unwrap_or_default(), "password"));
        let mut database = part(url.path().trim_matches('/'), "db");
        match engine {
            Engine::Mysql if database.is_empty() || database.starts_with('-') => return Err(shape()),
            Engine::Redis if database.is_empty() => database = "0".into(),
            _ => {}
        }
        // It fails only where there is no host, and so no password.
        let _ = url.set_password(None);
        Ok(Self { url, user, password, database })
    }

    /// Each of these reads from one snapshot, and takes no lock that would stop a writer of rows.
    pub fn dump_command(&self, instance: &Instance, file: &Path) -> Result<Command> {
        let file = file.display().to_string();
        let (tool, variable, arguments): (&[&str], _, _) = match instance.engine {
            Engine::Postgres => (&["pg_dump"], "PGPASSWORD", self.for_pg_dump(&file)),
            Engine::Mysql => (&["mariadb-dump", "mysqldump"], "MYSQL_PWD", self.for_mysqldump(&file)),
            Engine::Redis => (&CLIENTS, "REDISCLI_AUTH", self.for_redis_cli(&file)),
        };
        let mut command = instance.tool(tool, &[])?;
        command.argv.extend(arguments);
        Ok(with_password(variable, &self.password, command))
    }

    fn host(&self) -> &str {
        self.url.host_str().map_or("127.0.0.1", |host| host.trim_matches(['[', ']']))
    }

    fn for_pg_dump(&self, file: &str) -> Vec<String> {
        let is_known =
            |pair: &&str| crate::word_list::is_among(pair.split('=').next().unwrap_or_default(), POSTGRES_PARAMETERS);
        let parameters: Vec<&str> = self.url.query().unwrap_or_default().split('&').filter(is_known).collect();
        let url = format!("postgresql://{}{}?{}", self.url.authority(), self.url.path(), parameters.join("&"));
        let plain = ["--no-password", "--no-owner", "--no-subscriptions", "--no-tablespaces", "--no-sync"];
        [&plain[..], &["--file", file, "--dbname", url.as_str()]].concat().into_iter().map(String::from).collect()
    }

    fn for_mysqldump(&self, file: &str) -> Vec<String> {
        let mut arguments = vec!["--no-defaults".to_owned(), format!("--result-file={file}")];
        let plain = ["--single-transaction", "--routines", "--no-tablespaces", "--hex-blob", "--protocol=tcp"];
        // Only MySQL's own program has these two, whose defaults need rights that a reader may lack.
        let of_mysql = ["--loose-set-gtid-purged=OFF", "--loose-column-statistics=0"];
        arguments.extend(plain.into_iter().chain(of_mysql).map(String::from));
        arguments.extend([format!("--host={}", self.host()), format!("--port={}", self.url.port().unwrap_or(3306))]);
        if !self.user.is_empty() {
            arguments.push(format!("--user={}", self.user));
        }
        arguments.push(self.database.clone());
        arguments
    }

    fn for_redis_cli(&self, file: &str) -> Vec<String> {
        let port = self.url.port().unwrap_or(6379).to_string();
        let mut arguments = vec!["-h", self.host(), "-p", port.as_str(), "--rdb", file];
        if !self.user.is_empty() {
            arguments.extend(["--user", self.user.as_str()]);
        }
        if self.url.scheme() == "rediss" {
            arguments.extend(["--tls", "--sni", self.host()]);
        }
        arguments.into_iter().map(String::from).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frameworks_url_is_read_and_its_password_stays_out_of_the_arguments() {
        let url = "postgresql+asyncpg://ann:p%40ss@db.invalid:5433/shop?schema=public&sslmode=require";
        let source = Source::parse(url, Engine::Postgres).unwrap();
        assert_eq!(source.password, "p@ss");
        assert_eq!(source.for_pg_dump("f").last().unwrap(), "postgresql://ann@db.invalid:5433/shop?sslmode=require");

        let source = Source::parse("jdbc:mysql://[::1]/shop?user=ann&password=pass", Engine::Mysql).unwrap();
        assert_eq!(source.password, "pass");
        assert!(source.for_mysqldump("f").join(" ").ends_with("--host=::1 --port=3306 --user=ann shop"));
        assert!(Source::parse(url, Engine::Redis).is_err_and(|problem| !problem.contains("ann")));
    }
}
