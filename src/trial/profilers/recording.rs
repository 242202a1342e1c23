//! One server under one profiler for one window. The profiler runs under a keeper of its own, so it is never counted
//! as the server's work, and never outlives the trial.

use super::choice;
use super::formats::{StackReader, without_processes};
use super::go_symbols::is_stripped_go;
use super::py_spy_log::Missed;
use crate::error::Context as _;
use crate::process::runtime::{self, Runtime};
use crate::process::{Keeper, ProcessCommand, ServerProcesses, Stop};
use crate::record::{Capture, ProfileMode, Profiler, Stacks, Trial};
use crate::trial::servers::deployment::Deployment;
use crate::{Error, Result, humanize};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Samples a second. They are odd, so as not to keep step with a timer. py-spy's samples cost more than the others'.
const PERF_RATE: f64 = 997.0;
const PY_SPY_RATE: f64 = 397.0;
const V8_RATE: f64 = 1000.0;
const WALL_RATE: f64 = 97.0;
/// How long a profiler has to hand its samples over after the window.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_DECODING: Duration = Duration::from_secs(120);
const MOST_BYTES: u64 = 512 << 20;
const NODE_HOOK: (&str, &str) = ("profile.cjs", include_str!("../../../templates/profile/node.cjs"));

pub struct Recording {
    position: usize,
    capture: Capture,
    /// Its directory is the server's user's, since Node and the JVM write their own stacks.
    files: Keeper,
    /// One for each profiler process.
    recorders: Vec<Keeper>,
    /// When sampling began. For py-spy, that is when it had found the interpreter and said so.
    began: Instant,
    is_attaching: bool,
    length: Duration,
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(String::from).into()
}

/// A keeper keeps only the end of a command's output.
fn printing_to(file: &Path, mut command: ProcessCommand) -> ProcessCommand {
    command.argv.splice(..0, words(["sh", "-c", r#"exec "$@" >"$0""#, &file.display().to_string()]));
    command
}

impl Recording {
    /// Called before the server starts, which is the only time that Node can be given its hook.
    pub fn prepare(deployment: &mut Deployment<'_>, position: usize, wanted: ProfileMode) -> Result<Self> {
        let (server, resolved) = (deployment.layout.server(position), deployment.resolved);
        let files = Keeper::start(deployment.directory, server.user.as_deref(), None)?;
        let profiler = choice::chosen(resolved, position, None);
        if matches!(profiler, Profiler::Auto | Profiler::V8) && !server.is_detached() {
            files.write_file(NODE_HOOK.0.as_ref(), NODE_HOOK.1.as_bytes())?;
            let hook = serde_json::Value::from(files.dir().join(NODE_HOOK.0).display().to_string());
            deployment.added_options.push((position, "NODE_OPTIONS", format!("--require {hook}")));
        }
        let service = (position != resolved.target.main_position()).then(|| server.name.clone());
        let capture = Capture { service, profiler, wanted, ..Capture::default() };
        Ok(Self {
            position,
            capture,
            files,
            recorders: Vec::new(),
            began: Instant::now(),
            is_attaching: false,
            length: Duration::ZERO,
        })
    }

    /// Keeps the first reason why there will be no profile.
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) {
        if self.capture.failure.is_none() {
            self.capture.failure = step(self).err().map(|error| error.to_string());
        }
    }

    pub fn start(&mut self, deployment: &Deployment<'_>, window: Duration) {
        self.attempt(|own| {
            let processes = deployment.processes(own.position).map(ServerProcesses::list).unwrap_or_default();
            let runtime = runtime::serving(&processes).map(Runtime::of_process);
            let profiler = choice::chosen(deployment.resolved, own.position, runtime);
            let has_wall_clock = !matches!(profiler, Profiler::Perf | Profiler::Command);
            (own.capture.profiler, own.began) = (profiler, Instant::now());
            own.is_attaching = profiler == Profiler::PySpy;
            own.capture.mode = if has_wall_clock { own.capture.wanted } else { ProfileMode::Cpu };
            for command in own.commands(deployment, &processes, window)? {
                let stop = Stop { signal: Signal::SIGINT, grace: HANDOVER_TIMEOUT, run: None, detached: false };
                own.recorders.push_mut(Keeper::start(deployment.directory, None, None)?).spawn(&command, stop)?;
            }
            if profiler == Profiler::V8 { own.files.write_file("start".as_ref(), b"") } else { Ok(()) }
        });
    }

    /// Called every 20 ms or so.
    pub fn note_start(&mut self) {
        if self.is_attaching {
            self.began = Instant::now();
            let has_spoken = |log: &&PathBuf| log.metadata().is_ok_and(|file| file.len() > 0);
            self.is_attaching = self.outputs("log").iter().filter(has_spoken).count() < self.recorders.len();
        }
    }

    /// The seconds of the window that were sampled, and the samples in them that failed.
    fn coverage(&self) -> (f64, u64) {
        let logs = self.outputs("log").into_iter().filter_map(|log| std::fs::read_to_string(log).ok());
        let missed: Vec<Missed> = logs.map(|log| Missed::of(&log)).collect();
        let behind = missed.iter().map(|own| own.seconds_behind).fold(0.0, f64::max);
        ((self.length.as_secs_f64() - behind).max(1.0 / self.rate()), missed.iter().map(|own| own.failed_samples).sum())
    }

    fn file(&self, name: &str) -> String {
        self.files.dir().join(name).display().to_string()
    }

    fn rate(&self) -> f64 {
        match (self.capture.profiler, self.capture.mode) {
            (Profiler::V8, _) => V8_RATE,
            (_, ProfileMode::Wall) => WALL_RATE,
            (Profiler::PySpy, _) => PY_SPY_RATE,
            _ => PERF_RATE,
        }
    }

    fn tool(&self, arguments: Vec<String>) -> Result<ProcessCommand> {
        let program = choice::program(self.capture.profiler).map_err(Error::Failed)?.unwrap_or_default();
        let argv = [vec![program.display().to_string()], arguments].concat();
        // perf would fetch debug symbols over the network, and keep them in the user's home.
        Ok(ProcessCommand { argv, env: vec![("DEBUGINFOD_URLS".into(), String::new())], cwd: self.files.dir().into() })
    }

    fn commands(
        &self,
        deployment: &Deployment<'_>,
        processes: &[Pid],
        window: Duration,
    ) -> Result<Vec<ProcessCommand>> {
        let all = processes.iter().map(Pid::to_string).collect::<Vec<_>>().join(",");
        let (rate, is_wall) = (self.rate().to_string(), self.capture.mode == ProfileMode::Wall);
        let running_on = |runtime| processes.iter().copied().filter(move |&pid| Runtime::of_process(pid) == runtime);
        let is_child = deployment.processes(self.position).is_some_and(ServerProcesses::is_spawned);
        let output = |pid: Pid| self.file(&format!("{pid}.folded"));
        let py_spy = |pid: Pid| {
            let mut own = words(["record", "--subprocesses", "--nolineno", "--format", "raw", "--rate", &rate]);
            own.extend(words(["--output", &output(pid), "--pid", &pid.to_string(), "--full-filenames"]));
            // py-spy takes a thread that waits for a core, or that its own pause woke, for one that runs. So it follows
            // the interpreter's lock, and pauses nothing.
            own.push(if is_wall { "--idle" } else { "--gil" }.into());
            // Nor is a server paused that is somebody else's.
            if !is_wall || !is_child {
                own.push("--nonblocking".into());
            }
            Ok(printing_to(self.file(&format!("{pid}.log")).as_ref(), self.tool(own)?))
        };
        let async_profiler = |pid: Pid| {
            // Its timer needs no permission, as its `cpu` event would.
            let (event, interval) = (if is_wall { "wall" } else { "ctimer" }, (1e9 / self.rate()).round().to_string());
            let own = words(["-d", "86400", "-e", event, "-i", &interval, "-o", "collapsed", "-f", &output(pid)]);
            self.tool([own, vec![pid.to_string()]].concat())
        };
        if processes.is_empty() && self.capture.profiler != Profiler::Command {
            let why = deployment.observed[self.position].as_ref().err();
            return Err(Error::Failed(why.map_or("it has ended".into(), choice::lacks_processes)));
        }
        if !is_child {
            choice::require_harmless(self.capture.profiler).map_err(Error::Failed)?;
        }
        let commands: Vec<ProcessCommand> = match self.capture.profiler {
            Profiler::Command => {
                let pid = processes.first().map(Pid::to_string).unwrap_or_default();
                // It needs a moment to start, and must not run past the window.
                let seconds = (window.as_secs_f64() - 0.25).floor().max(1.0).to_string();
                let command = deployment.layout.profile_command(self.position, [pid, all, seconds])?;
                command.map(|command| printing_to(self.file("own.folded").as_ref(), command)).into_iter().collect()
            }
            Profiler::Perf => {
                // Most programs are built without frame pointers, so each sample takes a copy of the stack. Go has
                // them, and once stripped has nothing else to unwind by.
                let program = runtime::serving(processes).map(|pid| PathBuf::from(format!("/proc/{pid}/exe")));
                let stacks = if program.is_some_and(|program| is_stripped_go(&program)) { "fp" } else { "dwarf" };
                let own = words(["record", "-q", "-N", "-B", "-e", "cpu-clock", "-F", &rate, "--call-graph", stacks]);
                vec![self.tool([own, words(["-o", &self.file("perf.data"), "-p", &all])].concat())?]
            }
            Profiler::PySpy => runtime::outermost(running_on(Runtime::Python)).map(py_spy).collect::<Result<_>>()?,
            Profiler::AsyncProfiler => running_on(Runtime::Jvm).map(async_profiler).collect::<Result<_>>()?,
            _ => return Ok(Vec::new()),
        };
        if commands.is_empty() { Err(Error::Failed(NOT_ITS_KIND.into())) } else { Ok(commands) }
    }

    /// Called while the server is still up.
    pub fn stop(&mut self, deployment: &Deployment<'_>) {
        self.length = self.began.elapsed();
        self.attempt(|own| {
            let name = own.capture.profiler.name();
            let wait_until = |is_done: &dyn Fn() -> Result<bool>| {
                let began = Instant::now();
                while !is_done()? {
                    if began.elapsed() > HANDOVER_TIMEOUT {
                        let limit = humanize::length(HANDOVER_TIMEOUT.as_secs_f64());
                        return Err(Error::Failed(format!("{name} had not finished {limit} after the window")));
                    }
                    deployment.abort.cancel.sleep(Duration::from_millis(20))?;
                }
                Ok(())
            };
            if own.capture.profiler == Profiler::V8 {
                own.files.write_file("stop".as_ref(), b"")?;
                wait_until(&|| Ok(own.outputs("running").is_empty()))?;
            }
            for recorder in &own.recorders {
                if own.capture.profiler == Profiler::Command {
                    wait_until(&|| Ok(recorder.exited()?.is_some())).inspect_err(|_| drop(recorder.kill_server()))?;
                }
                if let Some(end) = recorder.exited()?.filter(|end| !end.success) {
                    let is_denied = ["ermission", "not permitted", "perf_event_paranoid"]
                        .iter()
                        .any(|word| end.output.contains(word));
                    let remedy = if is_denied { format!(". {DENIED}") } else { String::new() };
                    let output = deployment.output_suffix(&end.output);
                    return Err(Error::Failed(format!("{name} ended with {}{remedy}{output}", end.status)));
                }
                recorder.stop_server()?;
            }
            Ok(())
        });
    }

    fn outputs(&self, extension: &str) -> Vec<PathBuf> {
        let all = std::fs::read_dir(self.files.dir()).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut found: Vec<PathBuf> = all.filter(|path| path.extension().is_some_and(|own| own == extension)).collect();
        found.sort();
        found
    }

    /// Also gives whatever could not be cleaned up.
    pub fn finish(mut self, deployment: &Deployment<'_>, trial: &Trial) -> (Capture, Vec<String>) {
        let cpu_seconds = trial.usage(self.capture.service.as_deref()).and_then(|usage| usage.cpu_seconds);
        let cores = cpu_seconds.unwrap_or(0.0) * 1e3 / trial.times.window_ms;
        self.attempt(|own| own.read(deployment, cores).map(|stacks| own.capture.stacks = stacks));
        let threads = self.capture.stacks.samples() as f64 / self.rate() / self.coverage().0;
        let leftovers = self.recorders.into_iter().chain([self.files]).flat_map(|keeper| keeper.close().problems);
        let failure = self.capture.failure.map(|why| deployment.resolved.secrets.hide(&why));
        (Capture { threads, failure, ..self.capture }, leftovers.collect())
    }

    fn read(&self, deployment: &Deployment<'_>, cores: f64) -> Result<Stacks> {
        let Capture { profiler, mode, .. } = self.capture;
        let (mut reader, unreadable) = (StackReader::new(&deployment.resolved.secrets), "its samples cannot be read");
        let follows_gil = (profiler, mode) == (Profiler::PySpy, ProfileMode::Cpu);
        let (sampled_seconds, failed_samples) = self.coverage();
        let mut unsampled = follows_gil.then_some((Stacks::WITHOUT_GIL, sampled_seconds));
        if profiler == Profiler::Perf && !self.outputs("data").is_empty() {
            let (text, fields) = (PathBuf::from(self.file("perf.txt")), "tid,time,event,ip,sym,dso");
            let script =
                self.tool(words(["script", "-f", "--no-inline", "-F", fields, "-i", &self.file("perf.data")]))?;
            let end = self.recorders[0].run(&printing_to(&text, script), LONGEST_DECODING, deployment.abort.cancel)?;
            if !end.success {
                return Err(Error::Failed(format!(
                    "`perf script` ended with {}{}",
                    end.status,
                    deployment.output_suffix(&end.output)
                )));
            }
            let coverage = reader.perf_script(open(&text)?).or_fail(unreadable)?;
            unsampled = coverage.is_user_only.then_some((Stacks::KERNEL, coverage.seconds));
        }
        for path in self.outputs("folded") {
            let read = reader.folded(open(&path)?, |stack| match profiler {
                Profiler::PySpy => without_processes(stack),
                Profiler::V8 if mode == ProfileMode::Cpu && stack == "(idle)" => None,
                _ => Some(stack),
            });
            read.or_fail(unreadable)?;
        }
        if reader.stacks.counts.is_empty() {
            let why = match profiler {
                Profiler::Command => "; it has to print lines such as `main;serve;parse 12`".into(),
                Profiler::V8 => "; the server has to be Node, and to keep NODE_OPTIONS".into(),
                _ => deployment.output_suffix(&self.recorders.iter().map(Keeper::output_tail).collect::<String>()),
            };
            return Err(Error::Failed(format!("{} gave no samples{why}", profiler.name())));
        }
        // Or else the time that the profiler was blind to would be shared out among the functions that it saw.
        if let Some((name, seconds)) = unsampled {
            let taken = reader.stacks.samples().saturating_add(failed_samples);
            reader.stacks.add([name], ((cores * seconds * self.rate()) as u64).saturating_sub(taken));
        }
        Ok(reader.stacks)
    }
}

const NOT_ITS_KIND: &str =
    "no process of the server is of a kind that this profiler can read; let --profile choose one";
const DENIED: &str =
    "It lacks a permission: run as root, and in a container add the capabilities PERFMON and SYS_PTRACE";

fn open(path: &Path) -> Result<BufReader<File>> {
    let file = File::open(path).or_fail("its samples cannot be read")?;
    if file.metadata().is_ok_and(|file| file.len() > MOST_BYTES) {
        return Err(Error::Failed(format!("its samples are over the limit of {}", humanize::bytes(MOST_BYTES as f64))));
    }
    Ok(BufReader::new(file))
}
