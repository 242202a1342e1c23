//! Where a trial's servers are, and so what the plan's text means in that trial. Nothing here starts anything.

use super::presets::instance::{DatabaseLogin, Instance};
use super::presets::programs::Installation;
use super::presets::{self, stand_in};
use crate::driver::{AnyDriver, DriverContext, Endpoint, Placeholders, Settings};
use crate::plan::Resolved;
use crate::plan::preset::{Engine, Preset};
use crate::plan::secrets::Secrets;
use crate::plan::server::{Action, Launch, Server, TimedCommand};
use crate::plan::source::{At, Mistake};
use crate::process::{ProcessCommand, Stop, find_program};
use crate::stand_in::{SCRIPT_FILE, Script};
use crate::{Error, Result};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// A private database's user and name, unless the plan has others.
const DEFAULT_NAME: &str = "kneepoint";
/// The least time that a database has to stop before its files are kept.
const GRACE_WHEN_PREPARING: Duration = Duration::from_secs(3600);

/// Where a server listens.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    /// As the plan has it: a name, or a number without brackets.
    pub host: String,
    pub socket: SocketAddr,
}

/// Where the target meets a service's relay.
#[derive(Clone, Debug)]
pub(crate) enum RelayPlace {
    Port(Address),
    /// At the path of the service's socket, which has moved.
    Socket {
        moved: PathBuf,
    },
}

/// A server as its callers see it.
pub(crate) struct Peer {
    pub driver: AnyDriver,
    /// Its `scratch_dir` is the parent of every caller's.
    pub endpoint: Endpoint,
    pub connect_timeout: Duration,
    pub call_timeout: Duration,
    pub secrets: Secrets,
    pub is_pinged: bool,
}

pub(crate) struct ServerLayout<'a> {
    pub resolved: &'a Resolved,
    pub addresses: Vec<Address>,
    /// By server, for those that have a relay.
    pub relay_places: Vec<Option<RelayPlace>>,
    /// What is the same for every server. Seeding adds its captures.
    pub shared: Placeholders,
    /// The servers run for the steps marked `once`, and for no trial.
    pub is_preparing: bool,
    /// By server, for those that are private databases.
    logins: Vec<Option<DatabaseLogin>>,
    dirs: Vec<PathBuf>,
    call_numbers: AtomicUsize,
}

impl Address {
    /// Where a server that Kneepoint starts is looked for first.
    pub fn loopback(server: &Server, port: u16) -> Self {
        let host = server.url_host.clone().unwrap_or_else(|| Ipv4Addr::LOCALHOST.to_string());
        Self { socket: SocketAddr::new(host.parse().unwrap_or(Ipv4Addr::LOCALHOST.into()), port), host }
    }

    /// The same port at `::1`. A name stays, for the Host header and the certificate.
    pub fn on_ipv6(&self) -> Self {
        let is_name = self.host.parse::<Ipv4Addr>().is_err();
        let host = if is_name { self.host.clone() } else { Ipv6Addr::LOCALHOST.to_string() };
        Self { host, socket: (Ipv6Addr::LOCALHOST, self.socket.port()).into() }
    }

    pub fn authority(&self) -> String {
        let (host, port) = (&self.host, self.socket.port());
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

impl<'a> ServerLayout<'a> {
    /// `addresses` has those that the plan fixes. `free_port` gives the others, avoiding the ports it is passed.
    pub fn new(
        resolved: &'a Resolved,
        dirs: Vec<PathBuf>,
        addresses: &[Option<Address>],
        free_port: impl Fn(&[u16]) -> Result<u16>,
    ) -> Result<Self> {
        let target = &resolved.target;
        let mut taken: Vec<u16> = addresses.iter().flatten().map(|address| address.socket.port()).collect();
        let mut next_port = || free_port(&taken).inspect(|&port| taken.push(port));
        let addresses = addresses.iter().zip(&target.servers).map(|(fixed, server)| {
            fixed.clone().map_or_else(|| next_port().map(|port| Address::loopback(server, port)), Ok)
        });
        let addresses: Vec<Address> = addresses.collect::<Result<_>>()?;
        let mut shared = resolved.placeholders.clone();
        let logins = target.servers.iter().map(|server| database_login(server, &shared));
        let logins: Vec<_> = logins.collect::<Result<_, _>>().map_err(|mistake| resolved.refuse(mistake))?;
        // The target first, so that a service of the same name keeps it.
        for (position, server) in target.servers.iter().enumerate().rev() {
            name_server(&mut shared, server, &addresses[position], logins[position].as_ref());
            shared.fixed.insert(format!("dir.{}", server.name), dirs[position].display().to_string());
        }
        for name in target.mentions.iter().filter(|name| name.starts_with("port.")) {
            if !shared.fixed.contains_key(name) {
                shared.fixed.insert(name.clone(), next_port()?.to_string());
            }
        }
        let seeding = target.servers.iter().flat_map(|server| &server.seed).filter_map(|step| match &step.action {
            Action::Call { call, .. } => Some(call.as_ref()),
            _ => None,
        });
        let captures = seeding.chain(&target.worker_setup).flat_map(|call| &call.captures);
        shared.captured_before_gate = captures.map(|(name, _)| name.clone()).collect();
        let relay_places = vec![None; addresses.len()];
        Ok(Self {
            resolved,
            addresses,
            relay_places,
            shared,
            is_preparing: false,
            logins,
            dirs,
            call_numbers: AtomicUsize::new(0),
        })
    }

    pub fn server(&self, position: usize) -> &'a Server {
        &self.resolved.target.servers[position]
    }

    /// Where the target is told that a service is. The services, their steps and Kneepoint's calls use its entry
    /// in `addresses`.
    pub fn address_for_others(&self, service: usize) -> &Address {
        match &self.relay_places[service] {
            Some(RelayPlace::Port(address)) => address,
            _ => &self.addresses[service],
        }
    }

    /// The placeholders in a server's own table, where `dir` and `port` are its own.
    pub fn placeholders(&self, position: usize) -> Placeholders {
        let mut placeholders = self.shared.clone();
        for (other, service) in self.resolved.target.services().iter().enumerate() {
            // What another service asks of this one is no call of the server's, and must not pass a relay.
            if position == self.resolved.target.main_position() {
                name_server(&mut placeholders, service, self.address_for_others(other), self.logins[other].as_ref());
            }
        }
        placeholders.fixed.insert("dir".into(), self.dirs[position].display().to_string());
        placeholders.fixed.insert("port".into(), self.addresses[position].socket.port().to_string());
        placeholders.keeps_cookies = self.server(position).connection.cookies.unwrap_or(true);
        placeholders
    }

    /// The Unix socket that a server listens on, if it has one.
    pub fn socket(&self, position: usize) -> Result<Option<PathBuf>> {
        let (server, at) = (self.server(position), self.server(position).at.key("socket"));
        let Some(written) = &server.socket else { return Ok(None) };
        if let Some(RelayPlace::Socket { moved }) = &self.relay_places[position] {
            return Ok(Some(moved.clone()));
        }
        let path = self.resolved.command_dir.join(self.text(position, written, &at)?);
        if std::os::unix::net::SocketAddr::from_pathname(&path).is_err() {
            let remedy = "shorten it, or give --temp-dir a shorter path";
            return Err(self
                .error_at(&at, format_args!("{} is over the 107 bytes of a socket's path; {remedy}", path.display())));
        }
        Ok(Some(path))
    }

    /// A number that no other call of the trial has.
    pub fn next_call_number(&self) -> usize {
        self.call_numbers.fetch_add(1, Ordering::Relaxed)
    }

    /// An error that points at the plan's line.
    pub fn error_at(&self, at: &At, problem: impl std::fmt::Display) -> Error {
        self.resolved.refuse(at.mistake(problem))
    }

    pub fn text(&self, position: usize, text: &str, at: &At) -> Result<String> {
        let filled = self.placeholders(position).constant(text).map_err(|problem| self.error_at(at, problem))?;
        Ok(self.resolved.relocation.text(&filled))
    }

    /// The file of a `write` step, counted from the server's directory.
    pub fn file_inside(&self, position: usize, path: &str, step: &At) -> Result<PathBuf> {
        let at = step.key("write");
        let (path, dir) = (self.text(position, path, &at)?, self.text(position, "{{dir}}", &at)?);
        let relative = Path::new(&path).strip_prefix(dir).unwrap_or(Path::new(&path));
        if relative.file_name().is_none()
            || !relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        {
            return Err(self.error_at(&at, "must name a file inside {{dir}}; give a relative path without `..`"));
        }
        Ok(relative.to_owned())
    }

    pub fn command(&self, position: usize, run: &TimedCommand) -> Result<ProcessCommand> {
        self.command_with(position, run, &self.placeholders(position))
    }

    /// The plan's own profiler, with the values of `pid`, `pids` and `seconds`.
    pub fn profile_command(&self, position: usize, values: [String; 3]) -> Result<Option<ProcessCommand>> {
        let mut placeholders = self.placeholders(position);
        placeholders.fixed.extend(["pid", "pids", "seconds"].map(String::from).into_iter().zip(values));
        let run = self.server(position).profile_command.as_ref();
        run.map(|run| self.command_with(position, run, &placeholders)).transpose()
    }

    fn command_with(&self, position: usize, run: &TimedCommand, placeholders: &Placeholders) -> Result<ProcessCommand> {
        let server = self.server(position);
        let fill = |text: &str, at: At| {
            let filled = placeholders.constant(text).map_err(|problem| self.error_at(&at, problem))?;
            if filled.contains('\0') {
                Err(self.error_at(&at, "a command cannot be given a zero byte"))
            } else {
                Ok(filled)
            }
        };
        let argv = run.argv.iter().enumerate().map(|(index, word)| fill(word, run.at.index(index)));
        let env =
            server.env.iter().map(|(name, value)| Ok((name.clone(), fill(value, server.at.key("env").key(name))?)));
        Ok(self.resolved.relocation.command(ProcessCommand {
            argv: argv.collect::<Result<_>>()?,
            env: env.collect::<Result<_>>()?,
            cwd: self.resolved.command_dir.join(fill(server.cwd.as_deref().unwrap_or_default(), server.at.key("cwd"))?),
        }))
    }

    /// How a server starts and stops, unless it is an `address`.
    pub fn launch(&self, position: usize) -> Result<Option<(ProcessCommand, Stop)>> {
        let server = self.server(position);
        let Launch::Spawn { command, stop, .. } = &server.launch else { return Ok(None) };
        let run = stop.run.as_ref().map(|run| self.command(position, run)).transpose()?;
        let mut stop = Stop { signal: stop.signal, grace: stop.grace, run, detached: stop.detached };
        let mut command = self.command(position, command)?;
        if let Some(instance) = self.database(position)? {
            let has_own_program = server.database().is_some_and(|database| database.has_own_program);
            let program = if has_own_program { find_program(&command)? } else { instance.installation.server.clone() };
            command.argv[0] = program.display().to_string();
            // MySQL takes some of its arguments only in first place, and a wrapper's own must come before them.
            let is_wrapped = program != instance.installation.server;
            let at = if is_wrapped { command.argv.len() } else { 1 };
            command.argv.splice(at..at, presets::start(&instance).1);
            if self.is_preparing {
                stop.grace = stop.grace.max(GRACE_WHEN_PREPARING);
            }
            if server.cwd.is_none() {
                command.cwd = instance.dir;
            }
        } else if server.preset.is_some() {
            command = ProcessCommand { argv: stand_in::argv(), cwd: self.dirs[position].clone(), ..command };
        }
        Ok(Some((command, stop)))
    }

    /// The server at this position, if it is a private database. It is an error if its programs are not installed.
    pub fn database(&self, position: usize) -> Result<Option<Instance>> {
        let server = self.server(position);
        let (Some(database), Some(login), Launch::Spawn { command, .. }) =
            (server.database(), &self.logins[position], &server.launch)
        else {
            return Ok(None);
        };
        let mut command = self.command(position, command)?;
        let found = Installation::find(database.engine, &command, database.has_own_program, server.user.as_deref());
        command.env.retain(|(name, _)| server.env.iter().any(|(own, _)| own == name));
        Ok(Some(Instance {
            engine: database.engine,
            installation: found?,
            dir: self.dirs[position].clone(),
            port: self.addresses[position].socket.port(),
            login: login.clone(),
            settings: self.database_settings(position)?,
            env: command.env,
            is_preparing: self.is_preparing,
        }))
    }

    pub fn database_settings(&self, position: usize) -> Result<Vec<(String, String)>> {
        let (server, mut settings) = (self.server(position), Vec::new());
        for (name, value) in server.database().iter().flat_map(|database| &database.settings) {
            let at = server.at.key("settings").key(name);
            let value = self.text(position, value, &at)?;
            if value.contains(['\n', '\r', '\0']) {
                return Err(self.error_at(&at, "must be one line"));
            }
            settings.push((name.clone(), value));
        }
        Ok(settings)
    }

    /// The files that a server with `use` reads from its directory as it starts.
    pub fn preset_files(&self, position: usize) -> Result<Vec<(&'static str, String)>> {
        let Some(Preset::StandIn(routes)) = &self.server(position).preset else {
            return Ok(self.database(position)?.map(|instance| presets::start(&instance).0).unwrap_or_default());
        };
        let placeholders = self.placeholders(position);
        let routes = routes.iter().map(|route| stand_in::fixed_reply(route, &placeholders));
        let script = Script {
            port: self.addresses[position].socket.port(),
            routes: routes.collect::<Result<_, _>>().map_err(|mistake| self.resolved.refuse(mistake))?,
        };
        Ok(vec![(SCRIPT_FILE, serde_json::json!(script).to_string())])
    }

    /// How a server is called, if it ever is. `scratch` is for its clients' own files.
    pub fn peer(&self, position: usize, driver_context: &DriverContext, scratch: PathBuf) -> Result<Option<Arc<Peer>>> {
        let (server, address) = (self.server(position), &self.addresses[position]);
        let Some(protocol) = server.protocol else { return Ok(None) };
        let placeholders = self.placeholders(position);
        let mut settings = settings(server, address, &placeholders).map_err(|mistake| self.resolved.refuse(mistake))?;
        if let Some(login) = self.logins[position].clone() {
            settings.database = Some(login.database);
            if !login.password.is_empty() {
                (settings.username, settings.password) = (Some(login.user), Some(login.password));
            }
        }
        let mut host = address.host.clone();
        if let Some(path) = self.socket(position)? {
            (settings.socket, settings.authority, host) = (Some(path), "localhost".into(), "localhost".into());
        }
        let driver = AnyDriver::new(protocol, &settings, &placeholders, driver_context);
        Ok(Some(Arc::new(Peer {
            driver: driver.map_err(|problem| self.error_at(&server.at.key("connection"), problem))?,
            endpoint: Endpoint {
                address: address.socket,
                host,
                settings: Arc::new(settings),
                scratch_dir: scratch,
                measured: false,
            },
            connect_timeout: server.connect_timeout,
            call_timeout: server.call_timeout,
            secrets: self.resolved.secrets.clone(),
            is_pinged: protocol.is_pinged,
        })))
    }
}

/// Sets `{{port.NAME}}`, `{{url.NAME}}` and the URL's other parts.
fn name_server(placeholders: &mut Placeholders, server: &Server, address: &Address, login: Option<&DatabaseLogin>) {
    let mut set = |part: &str, value: String| placeholders.fixed.insert(format!("{part}.{}", server.name), value);
    set("host", address.host.clone());
    set("port", address.socket.port().to_string());
    if let (Some(database), Some(login)) = (server.database(), login) {
        set("url", login.url(database.engine, &address.authority()));
        set("user", login.user.clone());
        set("password", login.password.clone());
        set("database", login.database.clone());
    } else if server.preset.is_some() {
        set("url", format!("http://{}", address.authority()));
    }
}

/// What the plan's `connection` says, or else the defaults and the password that the run has made.
fn database_login(server: &Server, placeholders: &Placeholders) -> Result<Option<DatabaseLogin>, Mistake> {
    let Some(database) = server.database() else { return Ok(None) };
    let (table, at) = (&server.connection, server.at.key("connection"));
    let fill = |key: &str, text: Option<&String>, default: &str| match text {
        Some(text) => placeholders.constant(text).map_err(|problem| at.key(key).mistake(problem)),
        None => Ok(default.to_owned()),
    };
    // Many programs can give Redis only a host and a port.
    let is_redis = database.engine == Engine::Redis;
    let made = placeholders.fixed.get(&format!("password.{}", server.name)).map_or(DEFAULT_NAME, String::as_str);
    let [user, password, name] = if is_redis { ["default", "", "0"] } else { [DEFAULT_NAME, made, DEFAULT_NAME] };
    let login = DatabaseLogin {
        user: fill("username", table.username.as_ref(), user)?,
        password: fill("password", table.password.as_ref(), password)?,
        database: fill("database", table.database.as_ref().map(|name| &name.0), name)?,
    };
    for (key, name, longest) in [("username", &login.user, 32), ("database", &login.database, 63)] {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !is_plain || !(1..=longest).contains(&name.len()) {
            return Err(at
                .key(key)
                .mistake(format_args!("with `use`, give 1 to {longest} letters, digits, `_` or `-`")));
        }
    }
    if login.password.contains(char::is_control) || (login.password.is_empty() && !is_redis) {
        return Err(at.key("password").mistake("must be one line of text; leave it out to get a new one in each run"));
    }
    Ok(Some(login))
}

fn settings(server: &Server, address: &Address, placeholders: &Placeholders) -> Result<Settings, Mistake> {
    let table = &server.connection;
    let fill = |key: &str, text: &str| {
        placeholders.constant(text).map_err(|problem| server.at.key("connection").key(key).mistake(problem))
    };
    let text = |key: &str, text: Option<&String>| text.map(|text| fill(key, text)).transpose();
    let path = |key: &str, text: &str| fill(key, text).map(|path| placeholders.plan_dir.join(path));
    Ok(Settings {
        username: text("username", table.username.as_ref())?,
        password: text("password", table.password.as_ref())?,
        database: text("database", table.database.as_ref().map(|name| &name.0))?,
        repository: text("repository", table.repository.as_ref())?,
        single_use: table.reuse == Some(false),
        quick_ack: table.quick_ack,
        tls: table.tls,
        http2: table.http2,
        cookies: table.cookies,
        follow_redirects: table.follow_redirects,
        socket: None,
        ca: table.ca.as_ref().map(|file| path("ca", file)).transpose()?,
        protos: table.protos.iter().map(|file| path("protos", file)).collect::<Result<_, _>>()?,
        headers: table.headers.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect(),
        authority: address.authority(),
    })
}
