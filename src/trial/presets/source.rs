//! The running database of `copy_of`, and the command that reads it.

use super::instance::{Instance, with_password};
use super::redis::CLIENTS;
use crate::Result;
use crate::plan::preset::Engine;
use crate::process::ProcessCommand;
use percent_encoding::percent_decode_str;
use std::path::Path;
use url::Url;

/// Frameworks add parameters of their own, such as Prisma's `schema`, which PostgreSQL's programs refuse.
const POSTGRES_PARAMETERS: &str = "host hostaddr port user dbname options passfile service connect_timeout sslmode \
                                   sslcert sslkey sslrootcert channel_binding target_session_attrs";

const MYSQL_DUMPERS: [&str; 2] = ["mariadb-dump", "mysqldump"];
/// Values of a parameter about TLS that do not ask for it.
const WITHOUT_TLS: &str = "false 0 no off disable disabled prefer preferred";

pub(crate) struct SourceDatabase {
    /// Without its password.
    url: Url,
    user: String,
    password: String,
    pub database: String,
}

impl SourceDatabase {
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
    pub fn dump_command(&self, instance: &Instance, file: &Path) -> Result<ProcessCommand> {
        let file = file.display().to_string();
        let (tool, variable, arguments): (&[&str], _, _) = match instance.engine {
            Engine::Postgres => (&["pg_dump"], "PGPASSWORD", self.for_pg_dump(&file)),
            Engine::Mysql => {
                let is_of_mariadb = instance.installation.tool(&MYSQL_DUMPERS)?.ends_with(MYSQL_DUMPERS[0]);
                (&MYSQL_DUMPERS, "MYSQL_PWD", self.for_mysqldump(&file, is_of_mariadb))
            }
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

    fn for_mysqldump(&self, file: &str, is_of_mariadb: bool) -> Vec<String> {
        let mut arguments = vec!["--no-defaults".to_owned(), format!("--result-file={file}")];
        let plain = ["--single-transaction", "--routines", "--no-tablespaces", "--hex-blob"];
        // Only MySQL's own program has these two, whose defaults need rights that a reader may lack.
        let of_mysql = ["--loose-set-gtid-purged=OFF", "--loose-column-statistics=0"];
        arguments.extend(plain.into_iter().chain(of_mysql).map(String::from));
        arguments.extend(self.way_to_mysql(is_of_mariadb));
        if !self.user.is_empty() {
            arguments.push(format!("--user={}", self.user));
        }
        arguments.push(self.database.clone());
        arguments
    }

    /// Each framework spells the socket and TLS in its own way. Where one asks for TLS, the server must prove who it is,
    /// unless the URL has MySQL's own mode for less and the client can keep to that.
    fn way_to_mysql(&self, is_of_mariadb: bool) -> Vec<String> {
        let (mut arguments, mut socket, mut mode) = (Vec::new(), None, None);
        let plain = |name: &str| name.to_ascii_lowercase().replace(['-', '_'], "");
        let has_key = self.url.query_pairs().any(|(name, _)| plain(&name) == "sslkey");
        for (name, value) in self.url.query_pairs() {
            let (name, choice) = (plain(&name), value.to_ascii_uppercase());
            let is_of_tls = name.contains("ssl") || name.contains("tls");
            match name.as_str() {
                "socket" | "socketpath" | "unixsocket" => socket = Some(value.trim_matches(['(', ')']).to_owned()),
                "sslmode" if ["REQUIRED", "VERIFY_CA"].contains(&choice.as_str()) => mode = Some(choice),
                _ if !is_of_tls || crate::word_list::is_among(&value.to_ascii_lowercase(), WITHOUT_TLS) => {}
                other => {
                    match other {
                        "sslkey" => arguments.push(format!("--ssl-key={value}")),
                        "sslcert" if has_key => arguments.push(format!("--ssl-cert={value}")),
                        // Prisma's `sslcert` is the authority's.
                        "sslca" | "sslcert" => arguments.push(format!("--ssl-ca={value}")),
                        _ => {}
                    }
                    mode.get_or_insert("VERIFY_IDENTITY".into());
                }
            }
        }
        match mode {
            // Without the proof it would go on in plain text.
            Some(_) if is_of_mariadb => arguments.extend(["--ssl", "--ssl-verify-server-cert"].map(String::from)),
            Some(mode) => arguments.push(format!("--ssl-mode={mode}")),
            None => {}
        }
        let (host, port) = (self.host(), self.url.port().unwrap_or(3306));
        match socket {
            Some(path) => {
                arguments.extend(["--protocol=socket".into(), "--host=localhost".into(), format!("--socket={path}")])
            }
            None => arguments.extend(["--protocol=tcp".into(), format!("--host={host}"), format!("--port={port}")]),
        }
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
        let source = SourceDatabase::parse(url, Engine::Postgres).unwrap();
        assert_eq!(source.password, "p@ss");
        assert_eq!(source.for_pg_dump("f").last().unwrap(), "postgresql://ann@db.invalid:5433/shop?sslmode=require");

        let source = SourceDatabase::parse("jdbc:mysql://[::1]/shop?user=ann&password=pass", Engine::Mysql).unwrap();
        assert_eq!(source.password, "pass");
        assert!(source.for_mysqldump("f", true).join(" ").ends_with("--host=::1 --port=3306 --user=ann shop"));
        let way = |query: &str| {
            SourceDatabase::parse(&format!("mysql://h/shop?{query}"), Engine::Mysql)
                .unwrap()
                .way_to_mysql(false)
                .join(" ")
        };
        assert_eq!(way("unix_socket=/run/a&useSSL=false"), "--protocol=socket --host=localhost --socket=/run/a");
        assert!(way("ssl_ca=/ca.pem").starts_with("--ssl-ca=/ca.pem --ssl-mode=VERIFY_IDENTITY --protocol=tcp"));
        assert!(SourceDatabase::parse(url, Engine::Redis).is_err_and(|problem| !problem.contains("ann")));
    }
}
