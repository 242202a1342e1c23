//! Where a trial's servers are, and so what the plan's text means in that trial. Nothing here starts anything.

use crate::driver::{AnyDriver, DriverContext, Endpoint, Placeholders, Settings};
use crate::placeholder::value::Type;
use crate::plan::Resolved;
use crate::plan::secrets::Secrets;
use crate::plan::server::{Action, Launch, Run, Server};
use crate::plan::source::{At, Mistake};
use crate::process::{Command, Stop};
use crate::{Error, Result};
use indexmap::IndexMap;
use std::cell::Cell;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// Where a server listens.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    /// As the plan has it: a name, or a number without brackets.
    pub host: String,
    pub socket: SocketAddr,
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

/// What the steps marked `once` left.
#[derive(Clone)]
pub(crate) struct Prepared {
    /// For each server, inside the run's directory.
    pub dirs: Vec<PathBuf>,
    pub captured: IndexMap<String, String>,
    pub types: IndexMap<String, Type>,
}

pub(crate) struct Layout<'a> {
    pub resolved: &'a Resolved,
    pub addresses: Vec<Address>,
    /// What is the same for every server. Seeding adds its captures.
    pub shared: Placeholders,
    dirs: Vec<PathBuf>,
    call_numbers: Cell<usize>,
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

impl<'a> Layout<'a> {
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
        // The target first, so that a service of the same name keeps it.
        for ((server, address), dir) in target.servers.iter().zip(&addresses).zip(&dirs).rev() {
            shared.fixed.insert(format!("port.{}", server.name), address.socket.port().to_string());
            shared.fixed.insert(format!("dir.{}", server.name), dir.display().to_string());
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
        Ok(Self { resolved, addresses, shared, dirs, call_numbers: Cell::new(0) })
    }

    pub fn server(&self, position: usize) -> &'a Server {
        &self.resolved.target.servers[position]
    }

    /// The placeholders in a server's own table, where `dir` and `port` are its own.
    pub fn placeholders(&self, position: usize) -> Placeholders {
        let mut placeholders = self.shared.clone();
        placeholders.fixed.insert("dir".into(), self.dirs[position].display().to_string());
        placeholders.fixed.insert("port".into(), self.addresses[position].socket.port().to_string());
        placeholders.keeps_cookies = self.server(position).connection.cookies.unwrap_or(true);
        placeholders
    }

    /// The Unix socket that a server listens on, if it has one.
    pub fn socket(&self, position: usize) -> Result<Option<PathBuf>> {
        let (server, at) = (self.server(position), self.server(position).at.key("socket"));
        let Some(written) = &server.socket else { return Ok(None) };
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
        self.call_numbers.replace(self.call_numbers.get() + 1)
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

    pub fn command(&self, position: usize, run: &Run) -> Result<Command> {
        self.command_with(position, run, &self.placeholders(position))
    }

    /// The plan's own profiler, with the values of `pid`, `pids` and `seconds`.
    pub fn profile_command(&self, position: usize, values: [String; 3]) -> Result<Option<Command>> {
        let mut placeholders = self.placeholders(position);
        placeholders.fixed.extend(["pid", "pids", "seconds"].map(String::from).into_iter().zip(values));
        let run = self.server(position).profile_command.as_ref();
        run.map(|run| self.command_with(position, run, &placeholders)).transpose()
    }

    fn command_with(&self, position: usize, run: &Run, placeholders: &Placeholders) -> Result<Command> {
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
        Ok(self.resolved.relocation.command(Command {
            argv: argv.collect::<Result<_>>()?,
            env: env.collect::<Result<_>>()?,
            cwd: self.resolved.command_dir.join(fill(server.cwd.as_deref().unwrap_or_default(), server.at.key("cwd"))?),
        }))
    }

    /// How a server starts and stops, unless it is an `address`.
    pub fn launch(&self, position: usize) -> Result<Option<(Command, Stop)>> {
        let Launch::Spawn { command, stop, .. } = &self.server(position).launch else { return Ok(None) };
        let run = stop.run.as_ref().map(|run| self.command(position, run)).transpose()?;
        let stop = Stop { signal: stop.signal, grace: stop.grace, run, detached: stop.detached };
        Ok(Some((self.command(position, command)?, stop)))
    }

    /// How a server is called, if it ever is. `scratch` is for its clients' own files.
    pub fn peer(&self, position: usize, driver_context: &DriverContext, scratch: PathBuf) -> Result<Option<Arc<Peer>>> {
        let (server, address) = (self.server(position), &self.addresses[position]);
        let Some(protocol) = server.protocol else { return Ok(None) };
        let placeholders = self.placeholders(position);
        let mut settings = settings(server, address, &placeholders).map_err(|mistake| self.resolved.refuse(mistake))?;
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
