//! Whether this machine has the programs, ports and descriptors that a plan needs.

use crate::error::Context as _;
use crate::plan::preset::Contents;
use crate::process::{self, Keeper, ProcessCommand, RunDirectory};
use crate::trial::layout::Address;
use crate::trial::profilers::choice;
use crate::trial::runner::TrialRunner;
use crate::trial::servers::ports::require_free;
use crate::{Cancel, Error, Result};
use indexmap::IndexMap;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs as _};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Descriptors for the runner's own files, pipes and timers.
const SPARE_DESCRIPTORS: u64 = 128;
/// What `kneepoint --version` adds in a debug build.
pub(crate) const DEBUG_MARK: &str = "debug build";

impl TrialRunner {
    /// Refuses a plan that this machine cannot run. It looks names up, so the policy must have admitted them.
    pub fn inspect_machine(&mut self, most_workers: u32) -> Result<()> {
        let explained = |error: Error| Error::Refused(self.explain(&error.to_string()));
        self.programs.extend(self.find_programs().map_err(explained)?);
        self.inspect_before_build(most_workers)
    }

    /// The same, but for its programs, which a build may still have to make.
    pub fn inspect_before_build(&mut self, most_workers: u32) -> Result<()> {
        self.reserve(most_workers).map_err(|error| self.resolved.secrets.hide_in(error))
    }

    /// Refuses a plan whose programs are missing, and gives those of its servers.
    pub fn find_programs(&self) -> Result<Vec<PathBuf>> {
        if let Some(program) = self.resolved.reference_server.as_ref().filter(|program| !program.is_file()) {
            let remedy = "give --bin-dir the folder of a built `kneepoint`, such as target/release";
            return Err(Error::Refused(format!("the reference server {} does not exist; {remedy}", program.display())));
        }
        let (mut servers, layout) = (IndexMap::new(), self.checking_layout()?);
        for position in 0..self.addresses.len() {
            // A step may be what makes a dump.
            let has_steps = self.resolved.target.servers[..=position].iter().any(|server| !server.setup.is_empty());
            for contents in self.contents(&layout, position)? {
                if let Contents::Load(path) = contents
                    && !has_steps
                    && !Path::new(&path).exists()
                {
                    let at = layout.server(position).at.key("load");
                    return Err(layout.error_at(&at, format_args!("there is no file {path}; correct the path")));
                }
            }
            servers.extend(layout.database(position)?.map(|instance| (position, instance.installation.server)));
        }
        for (command, server) in &self.commands {
            let program = process::find_program(command).map_err(|error| self.resolved.secrets.hide_in(error))?;
            servers.extend(server.map(|position| (position, program)));
        }
        for at in (0..self.addresses.len()).filter(|&at| self.requires_profile(at)) {
            choice::require(&layout, at, servers.get(&at).map(PathBuf::as_path))?;
        }
        servers.sort_keys();
        Ok(servers.into_values().collect())
    }

    fn requires_profile(&self, position: usize) -> bool {
        !self.profile_is_optional && choice::is_profiled(&self.resolved, position)
    }

    /// For a command that profiles only where it can. What shows later, as after a build, costs only the profile.
    pub fn drop_profile_if_impossible(&mut self) -> Result<()> {
        self.profile_is_optional = true;
        self.compile()?;
        let target = self.resolved.target.main_position();
        let command = self.commands.iter().find(|(_, server)| *server == Some(target));
        let program = command.and_then(|(command, _)| process::find_program(command).ok());
        if choice::require(&self.checking_layout()?, target, program.as_deref()).is_err() {
            self.resolved.config.profile = None;
        }
        Ok(())
    }

    /// What will make its profiles say less than they could.
    pub fn profile_advice(&self) -> impl Iterator<Item = String> {
        self.commands.iter().filter_map(|(command, server)| {
            let position = server.filter(|&position| self.requires_profile(position))?;
            choice::advice(&self.resolved, position, &process::find_program(command).ok()?)
        })
    }

    fn reserve(&mut self, most_workers: u32) -> Result<()> {
        for (server, address) in self.resolved.target.servers.iter().zip(&mut self.addresses) {
            server.user.as_deref().map(process::check_user).transpose()?;
            let (None, Some(address)) = (&server.socket, address) else { continue };
            if server.is_spawned() {
                require_free(address.socket.port())?;
            } else {
                address.socket = look_up(address)?;
            }
        }
        let each = self.resolved.target.protocol().descriptors_a_worker;
        process::raise_descriptor_limit(
            u64::from(most_workers) * each + SPARE_DESCRIPTORS + 8 * u64::from(self.resolved.config.threads),
        )
    }

    /// Whether another build that is to be the reference server says that it is a debug build.
    pub fn server_is_debug_build(&self, run: &RunDirectory, cancel: &Cancel) -> Result<bool> {
        let own = std::env::current_exe().ok();
        let Some(program) = self.resolved.reference_server.as_ref().filter(|&program| Some(program) != own.as_ref())
        else {
            return Ok(false);
        };
        let keeper = Keeper::start(run, None, None)?;
        let argv = vec![program.display().to_string(), "--version".into()];
        let command = ProcessCommand { argv, env: Vec::new(), cwd: keeper.dir().into() };
        let answer = keeper.run(&command, Duration::from_secs(30), cancel)?;
        if !answer.success || !answer.output.starts_with("kneepoint ") {
            let remedy = "give --bin-dir the folder of a built `kneepoint`";
            return Err(Error::Refused(format!(
                "{} does not answer --version as Kneepoint does ({}); {remedy}",
                program.display(),
                answer.status
            )));
        }
        Ok(answer.output.contains(DEBUG_MARK))
    }
}

fn look_up(address: &Address) -> Result<SocketAddr> {
    let attempt = format!("cannot look up the address {}", address.authority());
    let mut found: Vec<SocketAddr> =
        (address.host.as_str(), address.socket.port()).to_socket_addrs().or_refuse(&attempt)?.collect();
    found.sort_by_key(SocketAddr::is_ipv6);
    // `localhost` is two addresses, and many servers listen on only one.
    let answering = found
        .iter()
        .find(|socket| found.len() > 1 && TcpStream::connect_timeout(socket, Duration::from_secs(1)).is_ok());
    answering.or(found.first()).copied().ok_or("it has no address").or_refuse(attempt)
}
