//! Which variables name a store, and the value that points each at the private one.

use super::address::{AddressSyntax, CLOSED_PORT, NO_HOST, PrivatePlaces, StoreAddress, scheme_of};
use super::compose::Compose;
use super::store::StoreKind;
use super::variables::{Mention, MentionKind, Variables};
use crate::word_list::is_among;
use indexmap::IndexMap;
use regex::regex;

const DATABASE_WORDS: &str = "db database datasource sql sqlalchemy jdbc r2dbc rds typeorm flyway liquibase goose";
const CACHE_WORDS: &str = "cache broker celery queue";
const SCHEMES_WITHOUT_A_SERVER: &str = "locmem locmemcache dummycache dbcache filecache memory rpc file";
const UNKNOWN_DATABASE: StoreKind = StoreKind::Other("a database of unknown kind");
const UNKNOWN_CACHE: StoreKind = StoreKind::Other("a cache or a broker of unknown kind");

/// What a variable says about its store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::import::project) enum AddressPart {
    /// A URL, or a file's path.
    Whole,
    HostAndPort,
    Host,
    Port,
    User,
    Password,
    Database,
    Socket,
    TlsMode,
    Tls,
}

pub(in crate::import::project) struct Redirect {
    pub name: String,
    pub store: StoreKind,
    pub part: AddressPart,
    /// Plan text.
    pub value: String,
    /// Where it was first met.
    pub file: String,
    pub is_only_inherited: bool,
}

/// How a language's drivers want a URL of which the project shows no example.
pub(in crate::import::project) struct DriverDefaults {
    /// The database that a name such as `DB_HOST` means.
    pub main: Option<StoreKind>,
    pub postgres_scheme: &'static str,
    /// None for the spelling of Go's driver.
    pub mysql_scheme: Option<&'static str>,
    pub file_prefix: &'static str,
    /// Go's `lib/pq` insists on TLS unless it is told not to.
    pub insists_on_tls: bool,
    pub uses_redis: bool,
}

/// The stores that a plan starts, with their names there.
pub(in crate::import::project) type Services = IndexMap<StoreKind, &'static str>;

impl AddressPart {
    pub fn locates(self) -> bool {
        matches!(self, Self::Whole | Self::HostAndPort | Self::Host | Self::Port)
    }
}

impl Redirect {
    /// Whether this value of the variable keeps the server from every store but the trial's own.
    pub fn is_met_by(&self, value: &str, private: &PrivatePlaces) -> bool {
        match self.part {
            AddressPart::Whole | AddressPart::HostAndPort => private.holds(value),
            AddressPart::Host => value == NO_HOST || (self.value != NO_HOST && is_among(value, "127.0.0.1 localhost")),
            AddressPart::Port => private.has_port(value),
            AddressPart::Socket => value.is_empty(),
            _ => true,
        }
    }
}

/// `PGHOST` has two words.
fn words(name: &str) -> Vec<String> {
    let joined = regex!(r"(^|_)(pg|mysql|redis|db)(host|hostaddr|port|user|password|database|sslmode|url|string)$");
    joined.replace(&name.to_ascii_lowercase(), "${1}${2}_${3}").split('_').map(str::to_owned).collect()
}

fn part_named(words: &[String]) -> Option<AddressPart> {
    let (last, before) = words.split_last()?;
    let follows_the_store = before.last().is_some_and(|word| {
        StoreKind::named_in(word).is_some() || is_among(word, DATABASE_WORDS) || is_among(word, "root admin ssl")
    });
    match last.as_str() {
        "url" | "uri" | "dsn" | "string" | "conn" | "urls" | "uris" => Some(AddressPart::Whole),
        "addr" | "address" | "addresses" | "hosts" | "servers" | "bootstrapservers" | "brokers" | "nodes"
        | "endpoint" => Some(AddressPart::HostAndPort),
        "host" | "hostname" | "hostaddr" | "server" => Some(AddressPart::Host),
        "port" => Some(AddressPart::Port),
        "socket" => Some(AddressPart::Socket),
        "user" | "username" if follows_the_store => Some(AddressPart::User),
        "password" | "pass" | "pwd" | "passwd" if follows_the_store => Some(AddressPart::Password),
        "name" | "database" | "db" | "dbname" if follows_the_store => Some(AddressPart::Database),
        "sslmode" => Some(AddressPart::TlsMode),
        "mode" if before.last().is_some_and(|word| word == "ssl") => Some(AddressPart::TlsMode),
        "ssl" | "tls" if follows_the_store => Some(AddressPart::Tls),
        // As in `DB_HOST_REPLICA`.
        _ if is_among(last, "replica read reader write writer primary prod production dev test local unpooled 1 2") => {
            part_named(before)
        }
        _ => None,
    }
}

/// The value that shows best how the project spells an address. Kneepoint's own environment says least.
fn address_among(mentions: &[Mention]) -> Option<(StoreAddress, MentionKind)> {
    let addresses = mentions.iter().filter_map(|mention| Some((StoreAddress::parse(&mention.value)?, mention.origin)));
    addresses.min_by_key(|(address, origin)| {
        (
            *origin == MentionKind::Inherited,
            address.spelling == AddressSyntax::InMemory,
            address.store == StoreKind::File,
        )
    })
}

/// The SQL database that the project's files name, or else a database in a file that one of them sets.
pub(in crate::import::project) fn named_database(variables: &Variables) -> Option<(StoreKind, String)> {
    let mut named = Vec::new();
    for (name, mentions) in &variables.all {
        let words = words(name);
        let is_of_a_database = words.iter().any(|word| is_among(word, DATABASE_WORDS));
        for mention in mentions.iter().filter(|mention| mention.origin != MentionKind::Inherited) {
            let store = match words.last().map_or("", String::as_str) {
                "engine" | "dialect" | "connection" | "client" | "type" | "driver" if is_of_a_database => {
                    StoreKind::named_in(&mention.value)
                }
                "port" if is_of_a_database => StoreKind::usually_at(&mention.value),
                _ => StoreAddress::parse(&mention.value).map(|address| address.store),
            };
            let is_set_file = store == Some(StoreKind::File) && mention.origin != MentionKind::Source;
            if let Some(store) = store.filter(|store| store.is_sql_server() || (is_of_a_database && is_set_file)) {
                named.push((store, mention.file.clone(), is_of_a_database));
            }
        }
    }
    let best =
        named.into_iter().min_by_key(|(store, _, is_of_a_database)| (*store == StoreKind::File, !is_of_a_database));
    best.map(|(store, file, _)| (store, file))
}

struct Classifier<'a> {
    variables: &'a Variables,
    compose: &'a Compose,
    habits: &'a DriverDefaults,
}

impl Classifier<'_> {
    /// The address is there if the variable holds a whole one.
    fn classify(&self, name: &str, mentions: &[Mention]) -> Option<(StoreKind, AddressPart, Option<StoreAddress>)> {
        let words = words(name);
        if let Some((address, origin)) = address_among(mentions) {
            let is_a_path = matches!(&address.spelling, AddressSyntax::File { prefix, .. } if prefix.is_empty());
            let is_a_url = part_named(&words) == Some(AddressPart::Whole) && !is_a_path;
            let own = self.store_named(&words, mentions).filter(|store| store.is_sql_server() && is_a_url);
            return match (address.store, own) {
                // A file is the default for development, and the project has a server for production.
                (StoreKind::File, Some(store)) => Some((store, AddressPart::Whole, Some(self.usual_address(store)))),
                _ if address.spelling == AddressSyntax::InMemory => None,
                // Some other program's.
                _ if is_a_path && origin == MentionKind::Inherited && mentions.len() == 1 => None,
                (store, _) => Some((store, AddressPart::Whole, Some(address))),
            };
        }
        let store = self.store_named(&words, mentions)?;
        if store == StoreKind::File && words.last().is_some_and(|last| is_among(last, "path file filename storage")) {
            let spelling = AddressSyntax::File { prefix: String::new(), name: "app.sqlite3".into() };
            return Some((store, AddressPart::Whole, Some(StoreAddress::new(store, spelling))));
        }
        let values = || mentions.iter().map(|mention| mention.value.as_str());
        let scheme = values().find_map(scheme_of);
        match (part_named(&words)?, scheme) {
            (_, Some(_)) if values().filter_map(scheme_of).all(|own| is_among(own, SCHEMES_WITHOUT_A_SERVER)) => None,
            (AddressPart::Whole | AddressPart::HostAndPort | AddressPart::Host, Some(scheme)) => {
                let store = if matches!(store, StoreKind::Other(_)) { store } else { UNKNOWN_DATABASE };
                Some((store, AddressPart::Whole, Some(StoreAddress::new(store, AddressSyntax::Url(scheme.into())))))
            }
            (AddressPart::Whole | AddressPart::Host, None)
                if values().any(|value| regex!(r"^[\w.-]+:\d+$").is_match(value)) =>
            {
                Some((store, AddressPart::HostAndPort, None))
            }
            (AddressPart::Whole, None) => Some((store, AddressPart::Whole, Some(self.usual_address(store)))),
            (part, _) => Some((store, part, None)),
        }
    }

    fn store_named(&self, words: &[String], mentions: &[Mention]) -> Option<StoreKind> {
        let by_port = || {
            let sibling = format!("{}_port", words[..words.len() - 1].join("_")).to_ascii_uppercase();
            self.variables.all.get(&sibling)?.iter().find_map(|mention| StoreKind::usually_at(&mention.value))
        };
        let by_container = || {
            let is_its_host = |name: &str| mentions.iter().any(|mention| mention.value == name);
            let container = self.compose.containers.iter().find(|container| is_its_host(&container.name));
            container.map(|container| container.store).filter(|_| part_named(words) == Some(AddressPart::Host))
        };
        if let Some(store) = StoreKind::named_in(&words.join("_")).or_else(by_port).or_else(by_container) {
            Some(store)
        } else if words == ["dsn"] || words.iter().any(|word| is_among(word, DATABASE_WORDS)) {
            Some(self.habits.main.unwrap_or(UNKNOWN_DATABASE))
        } else if words.iter().any(|word| is_among(word, CACHE_WORDS)) {
            Some(if self.habits.uses_redis { StoreKind::Redis } else { UNKNOWN_CACHE })
        } else {
            None
        }
    }

    fn usual_address(&self, store: StoreKind) -> StoreAddress {
        let spelling = match (store, self.habits.mysql_scheme) {
            (StoreKind::Postgres, _) => AddressSyntax::Url(self.habits.postgres_scheme.into()),
            (StoreKind::MySql, Some(scheme)) => AddressSyntax::Url(scheme.into()),
            (StoreKind::MySql, None) => {
                return StoreAddress { store, spelling: AddressSyntax::Tcp, options: vec!["parseTime=true".into()] };
            }
            (StoreKind::File, _) => {
                AddressSyntax::File { prefix: self.habits.file_prefix.into(), name: "app.sqlite3".into() }
            }
            _ => AddressSyntax::Url(store.scheme().into()),
        };
        StoreAddress::new(store, spelling)
    }
}

/// `needed` are stores that the project uses, whether or not a variable names them.
pub(in crate::import::project) fn redirect(
    variables: &Variables,
    compose: &Compose,
    habits: &DriverDefaults,
    needed: &[StoreKind],
) -> (Vec<Redirect>, Services) {
    let classifier = Classifier { variables, compose, habits };
    let mut found = Vec::new();
    for (name, mentions) in &variables.all {
        let Some((store, part, address)) = classifier.classify(name, mentions) else { continue };
        let is_only_inherited = mentions.iter().all(|mention| mention.origin == MentionKind::Inherited);
        let file = mentions[0].file.clone();
        found.push((
            Redirect { name: name.clone(), store, part, value: String::new(), file, is_only_inherited },
            address,
        ));
    }
    let named = found.iter().map(|(redirect, _)| redirect).filter(|it| it.part.locates() && !it.is_only_inherited);
    let mut services = Services::new();
    for store in
        needed.iter().copied().chain(named.map(|redirect| redirect.store)).filter(|store| store.can_be_started())
    {
        let name = match store {
            StoreKind::Redis => "cache",
            _ if services.values().any(|name| *name == "db") => store.scheme(),
            _ => "db",
        };
        services.entry(store).or_insert(name);
    }
    let ports = found.iter().filter(|(it, _)| it.part == AddressPart::Port);
    let ports: Vec<String> = ports.map(|(it, _)| it.name.to_ascii_uppercase()).collect();
    let mut redirects = Vec::new();
    for (redirect, address) in found {
        let service = services.get(&redirect.store).copied();
        let value = match address {
            Some(mut address) => {
                if habits.insists_on_tls && address.store == StoreKind::Postgres {
                    address.options.push("sslmode=disable".into());
                }
                Some(address.private(service))
            }
            // Loopback with the usual port is just where a developer's own database is.
            None if redirect.part == AddressPart::Host && !ports.contains(&port_variable(&redirect.name)) => {
                Some(NO_HOST.into())
            }
            None => value_of_part(redirect.store, redirect.part, service),
        };
        redirects.extend(value.map(|value| Redirect { value, ..redirect }));
    }
    redirects.sort_by(|a, b| a.name.cmp(&b.name));
    (redirects, services)
}

/// The variable for the port that goes with this one for a host.
pub(super) fn port_variable(host: &str) -> String {
    regex!("HOST(NAME|ADDR)?|SERVER$").replace(&host.to_ascii_uppercase(), "PORT").into_owned()
}

fn value_of_part(store: StoreKind, part: AddressPart, service: Option<&str>) -> Option<String> {
    let of = |part: &str| service.map(|service| format!("{{{{{part}.{service}}}}}"));
    let host = of("host").unwrap_or("127.0.0.1".into());
    let port = of("port").unwrap_or(CLOSED_PORT.into());
    match part {
        AddressPart::Whole | AddressPart::HostAndPort => Some(format!("{host}:{port}")),
        AddressPart::Host => Some(host),
        AddressPart::Port => Some(port),
        AddressPart::Socket => Some(String::new()),
        _ if service.is_none() => None,
        AddressPart::User | AddressPart::Password if store == StoreKind::Redis => Some(String::new()),
        AddressPart::Database if store == StoreKind::Redis => Some("0".into()),
        AddressPart::User => of("user"),
        AddressPart::Password => of("password"),
        AddressPart::Database => of("database"),
        AddressPart::TlsMode => Some("disable".into()),
        AddressPart::Tls => Some("false".into()),
    }
}

/// Whether one of a framework's own settings leads to a store that is not the trial's.
pub(in crate::import::project) fn leads_elsewhere(setting: &str, value: &str, private: &PrivatePlaces) -> bool {
    let words = words(regex!(r"\W+").replace_all(setting, "_").trim_end_matches('_'));
    let port = regex!(r"^(?:[\w.-]+:)?(\d+)$").captures(value);
    if let Some(address) = StoreAddress::parse(value) {
        // A dotted name, such as that of the module `django.contrib.sessions.backends.db`, is no file.
        let is_bare = matches!(&address.spelling, AddressSyntax::File { prefix, .. } if prefix.is_empty());
        (!is_bare || value.contains('/')) && !private.holds(value)
    } else if StoreKind::named_in(setting).is_some() && part_named(&words) == Some(AddressPart::Host) {
        !(value.is_empty() || value == NO_HOST || is_among(value, "127.0.0.1 localhost") || private.holds(value))
    } else {
        port.is_some_and(|port| StoreKind::usually_at(&port[1]).is_some())
    }
}
