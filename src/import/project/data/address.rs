//! The ways to spell where a database is: reading one, writing a private one alike, and telling that one is private.

use super::store::StoreKind;
use crate::word_list::is_among;
use regex::regex;
use std::path::PathBuf;

/// The port of a plan at which nothing listens.
pub(in crate::import::project) const CLOSED_PORT: &str = "{{port.closed}}";
/// No resolver knows a name under `.invalid`.
pub(in crate::import::project) const NO_HOST: &str = "closed.invalid";
/// The options of a URL that an app may need, and that hold neither a secret nor an address.
const KEPT_OPTIONS: &str = "parseTime multiStatements loc charset collation schema currentSchema serverTimezone mode";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum AddressSyntax {
    /// With its scheme, such as `postgresql+asyncpg` or `jdbc:mysql`.
    Url(String),
    /// `user:password@tcp(host:port)/name`, as Go's driver for MySQL takes it.
    Tcp,
    /// `host=… dbname=…`, as libpq takes it.
    Keywords,
    /// With what stands before the path, and the name of the file.
    File {
        prefix: String,
        name: String,
    },
    InMemory,
}

/// A value that names a store as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct StoreAddress {
    pub store: StoreKind,
    pub spelling: AddressSyntax,
    pub options: Vec<String>,
}

/// The directory and the ports of one trial's servers.
pub(crate) struct PrivatePlaces {
    pub dir: PathBuf,
    pub ports: Vec<u16>,
}

pub(super) fn scheme_of(value: &str) -> Option<&str> {
    Some(regex!(r"^([a-z][a-z0-9+:_-]{0,40})://").captures(value)?.get(1)?.as_str())
}

impl StoreAddress {
    pub fn new(store: StoreKind, spelling: AddressSyntax) -> Self {
        Self { store, spelling, options: Vec::new() }
    }

    pub fn parse(value: &str) -> Option<Self> {
        let (place, query) = value.split_once('?').unwrap_or((value, ""));
        let is_kept = |option: &&str| {
            let found = regex!(r"^(\w+)=[\w%-]+$").captures(option);
            found.is_some_and(|found| is_among(&found[1], KEPT_OPTIONS))
        };
        let options = query.split('&').filter(is_kept).map(str::to_owned).collect();
        let (store, spelling) = if let Some(spelling) = file_spelling(place) {
            (StoreKind::File, spelling)
        } else if let Some(scheme) = scheme_of(place) {
            // A private server speaks no TLS.
            let plain = scheme.replace("rediss", "redis").replace("valkeys", "valkey").replace("+srv", "");
            (StoreKind::named_in(scheme)?, AddressSyntax::Url(plain))
        } else if value.contains("@tcp(") || value.contains("@unix(") {
            (StoreKind::MySql, AddressSyntax::Tcp)
        } else if regex!(r"(^|\s)dbname=").is_match(value) {
            (StoreKind::Postgres, AddressSyntax::Keywords)
        } else {
            return None;
        };
        Some(Self { store, spelling, options })
    }

    /// As plan text, for this service. Without one, it leads to a closed port.
    pub fn private(&self, service: Option<&str>) -> String {
        let of = |part: &str| service.map_or("none".to_owned(), |service| format!("{{{{{part}.{service}}}}}"));
        let (user, password, database) = (of("user"), of("password"), of("database"));
        let (host, port) = match service {
            Some(_) => (of("host"), of("port")),
            None => ("127.0.0.1".to_owned(), CLOSED_PORT.to_owned()),
        };
        let mut options = self.options.clone();
        let place = match &self.spelling {
            AddressSyntax::Url(scheme) if service.is_some() && scheme == self.store.scheme() => of("url"),
            AddressSyntax::Url(scheme) if service.is_none() || self.store == StoreKind::Redis => {
                format!("{scheme}://{host}:{port}/")
            }
            AddressSyntax::Url(scheme) if scheme.starts_with("jdbc:") => {
                options.extend([format!("user={user}"), format!("password={password}")]);
                format!("{scheme}://{host}:{port}/{database}")
            }
            AddressSyntax::Url(scheme) => format!("{scheme}://{user}:{password}@{host}:{port}/{database}"),
            AddressSyntax::Tcp => format!("{user}:{password}@tcp({host}:{port})/{database}"),
            AddressSyntax::Keywords => {
                return format!(
                    "host={host} port={port} user={user} password={password} dbname={database} sslmode=disable"
                );
            }
            AddressSyntax::File { prefix, name } => format!("{prefix}{{{{dir}}}}/{name}"),
            AddressSyntax::InMemory => "sqlite://".to_owned(),
        };
        if options.is_empty() { place } else { format!("{place}?{}", options.join("&")) }
    }
}

fn file_spelling(place: &str) -> Option<AddressSyntax> {
    let with_scheme = regex!(r"^((?:jdbc:)?(?:sqlite3?|spatialite|h2)(?:\+\w+)?:(?:file:)?|file:)(/*)(.*)$");
    let has_ending = regex!(r"[\w-]\.(db|sqlite3?)$").is_match(place);
    let (prefix, path) = match with_scheme.captures(place) {
        Some(found) if has_ending || &found[1] != "file:" => {
            // Three slashes end the scheme, and a fourth starts an absolute path.
            (format!("{}{}", &found[1], if found[2].len() > 1 { "///" } else { "" }), found.get(3)?.as_str())
        }
        None if has_ending && !place.contains("://") => (String::new(), place),
        _ => return None,
    };
    if path.is_empty() || path.contains(":memory:") || path.starts_with("mem:") {
        return Some(AddressSyntax::InMemory);
    }
    let name =
        regex!(r"[\w.-]*$").find(path).map(|name| name.as_str()).filter(|name| name.contains(char::is_alphanumeric));
    Some(AddressSyntax::File { prefix, name: name.unwrap_or("app.sqlite3").to_owned() })
}

impl PrivatePlaces {
    pub(in crate::import::project) fn has_port(&self, port: &str) -> bool {
        port.parse().is_ok_and(|port| self.ports.contains(&port))
    }

    /// Whether a URL, a `host:port` or a file's path leads to this trial's own.
    pub(in crate::import::project) fn holds(&self, value: &str) -> bool {
        let spelling = StoreAddress::parse(value).map(|address| address.spelling);
        let on_loopback = match spelling {
            Some(AddressSyntax::InMemory) => return true,
            Some(AddressSyntax::File { .. }) => return value.contains(&format!("{}/", self.dir.display())),
            Some(AddressSyntax::Keywords) => regex!(r"^host=(?:127\.0\.0\.1|localhost) port=(\d+)\b"),
            _ => regex!(r"^(?:[\w+:.-]+://)?(?:[^/?@]*@)?(?:tcp\()?(?:127\.0\.0\.1|localhost):(\d+)(?:[/?)]|$)"),
        };
        let Some(found) = on_loopback.captures(value) else { return false };
        let names_another = regex!(r"\b(host|hostaddr|port|service|socket|unix_socket)=");
        self.has_port(&found[1]) && !names_another.is_match(&value[found.get_match().end()..])
    }
}
