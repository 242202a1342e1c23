//! Which profiler a server gets, and whether this machine can run it.

use super::go_symbols::is_stripped_go;
use crate::plan::Resolved;
use crate::process::runtime::{self, Runtime};
use crate::process::{self, ProcessCommand};
use crate::record::{NotObserved, Profiler};
use crate::trial::layout::ServerLayout;
use crate::{Error, Result};
use std::path::{Path, PathBuf};

/// Whether a server is profiled whatever the bottleneck is.
pub fn is_profiled(resolved: &Resolved, position: usize) -> bool {
    let target = &resolved.target;
    resolved.config.profile.is_some()
        && (position == target.main_position() || target.servers[position].profiler.is_some())
}

/// The flag's choice counts for the target, then the plan's, and then what the server runs on.
pub(super) fn chosen(resolved: &Resolved, position: usize, runtime: Option<Runtime>) -> Profiler {
    let flag = if position == resolved.target.main_position() { resolved.config.profile } else { None };
    let suited = runtime.map(|runtime| match runtime {
        Runtime::Native => Profiler::Perf,
        Runtime::Python => Profiler::PySpy,
        Runtime::Node => Profiler::V8,
        Runtime::Jvm => Profiler::AsyncProfiler,
    });
    let choices = [flag, resolved.target.servers[position].profiler, suited];
    choices.into_iter().flatten().find(|&choice| choice != Profiler::Auto).unwrap_or_default()
}

/// A profiler's program, if it is installed and allowed to work. The error has the remedy.
pub(super) fn program(profiler: Profiler) -> Result<Option<PathBuf>, String> {
    let (name, install, guard) = match profiler {
        Profiler::Perf => (
            "perf",
            "install linux-perf on Debian, or linux-tools-generic on Ubuntu",
            Some(("kernel.perf_event_paranoid", 2, 1)),
        ),
        Profiler::PySpy => ("py-spy", "install it with `pip install py-spy`", Some(("kernel.yama.ptrace_scope", 0, 0))),
        Profiler::AsyncProfiler => {
            ("asprof", "download async-profiler 3 or later, and put its bin folder on PATH", None)
        }
        _ => return Ok(None),
    };
    let found = process::find_program(&ProcessCommand { argv: vec![name.into()], ..ProcessCommand::default() });
    let found = found.map_err(|_| format!("`{name}` is not on PATH; {install}"))?;
    if let Some((setting, highest_open, advised)) = guard
        && let Some(level) = runtime::restriction(&found, setting, highest_open)
    {
        return Err(format!(
            "{name} may not look into the server while {setting} is {level}; run as root, or run `sudo sysctl \
             {setting}={advised}`"
        ));
    }
    Ok(Some(found))
}

/// Refuses a profile that is bound to fail. `program` starts the server, if it is known yet.
pub fn require(layout: &ServerLayout<'_>, position: usize, server_program: Option<&Path>) -> Result<()> {
    let (resolved, server) = (layout.resolved, layout.server(position));
    // A host's name has not been looked up yet, so its owner shows only in the trial.
    let is_located = server.socket.is_some() || layout.addresses[position].host.parse::<std::net::IpAddr>().is_ok();
    let owner = if is_located { layout.owner(position)? } else { None };
    let is_child = server.is_spawned() && !server.is_detached();
    let known_runtime = match &owner {
        Some(Ok(processes)) => runtime::serving(&processes.list()).map(Runtime::of_process),
        _ if is_child => server_program.and_then(Runtime::of_program),
        _ => None,
    };
    let profiler = chosen(resolved, position, known_runtime);
    let refuse =
        |problem: String| Error::Refused(format!("--profile: `{}` cannot be profiled: {problem}", server.name));
    if profiler == Profiler::Command && server.profile_command.is_none() {
        return Err(refuse("it has no profile = { run = [...] } in the plan".into()));
    }
    if profiler != Profiler::Command {
        if let Some(Err(why)) = &owner {
            return Err(refuse(lacks_processes(why)));
        }
        if server.is_detached() && server.pid.is_none() {
            return Err(refuse(lacks_processes(&NotObserved::Detached)));
        }
    }
    if !is_child {
        require_harmless(profiler).map_err(refuse)?;
    }
    program(profiler).map(drop).map_err(|problem| refuse(format!("{problem}. --profile=NAME chooses another profiler")))
}

const OWN_PROFILER: &str = "profile = { run = [...] } with a command that prints folded stacks";

pub(super) fn lacks_processes(why: &NotObserved) -> String {
    format!("its processes are not observed, because {}. {} Or give it {OWN_PROFILER}", why.reason(), why.remedy())
}

/// For a server that is no child of Kneepoint's. Attaching to Node or to a JVM takes a signal.
pub(super) fn require_harmless(profiler: Profiler) -> Result<(), String> {
    if matches!(profiler, Profiler::V8 | Profiler::AsyncProfiler) {
        return Err(format!(
            "{} can profile a server only if Kneepoint starts it as its own child; give it a `command`, use \
             --profile=perf, or give it {OWN_PROFILER}",
            profiler.name()
        ));
    }
    Ok(())
}

/// What will make a profile say less than it could.
pub fn advice(resolved: &Resolved, position: usize, server_program: &Path) -> Option<String> {
    let runtime = Runtime::of_program(server_program).filter(|&runtime| runtime == Runtime::Native)?;
    let lacks_names = || runtime::is_stripped(server_program) && !is_stripped_go(server_program);
    (chosen(resolved, position, Some(runtime)) == Profiler::Perf && lacks_names()).then(|| {
        format!(
            "{} is stripped of its symbols, so its profile may name few functions. Build it without stripping, or \
             install its debug symbols.",
            server_program.display()
        )
    })
}
