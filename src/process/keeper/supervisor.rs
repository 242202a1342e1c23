//! The keeper's event loop: it serves the runner, drains output, reaps children and stops them.

use super::launch::Launcher;
use super::output::{OutputPipe, OutputRate};
use super::shared_memory;
use crate::process::channel::{Channel, KeeperReply, KeeperRequest, wait_for_input};
use crate::process::{Finished, ProcessCommand, Stop, tree};
use crate::{Error, Result, humanize};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpgid, getpid};
use std::collections::{HashSet, VecDeque};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant, SystemTime};

/// The least time that a detached server's stop command gets: `docker stop` alone may take 10 s.
pub(in crate::process) const DETACHED_STOP_LIMIT: Duration = Duration::from_secs(30);
/// How long a process may outlast SIGKILL, stuck in the kernel, before it is reported as left behind.
const KILL_LIMIT: Duration = Duration::from_secs(20);
/// Adopting an orphan raises no signal, so while stopping the keeper looks this often. Exits wake it at once.
const ADOPTION_CHECK: Duration = Duration::from_millis(25);
/// Output is left to gather this long, so that a server that logs every request does not wake the keeper each time.
const OUTPUT_REST: Duration = Duration::from_millis(5);

struct Child {
    pid: Pid,
    status: Option<ExitStatus>,
    output: OutputPipe,
}

struct RunningServer {
    leader: Child,
    /// Taken when the server is stopped or killed.
    stop: Option<Stop>,
    death_told: bool,
}

pub(super) struct Supervisor<'a> {
    channel: &'a mut Channel,
    launcher: Launcher,
    child_exits: UnixStream,
    requests: VecDeque<KeeperRequest>,
    hung_up: bool,
    hurried: bool,
    aborted: bool,
    server: Option<RunningServer>,
    step: Option<Child>,
    /// Pipes still held by daemons that finished steps left.
    stray_outputs: Vec<OutputPipe>,
    output_rate: OutputRate,
    childless: bool,
    /// Processes that had no chance to tidy up.
    killed: HashSet<Pid>,
    problems: Vec<String>,
}

impl<'a> Supervisor<'a> {
    pub fn new(channel: &'a mut Channel, launcher: Launcher) -> io::Result<Self> {
        let (child_exits, alarm) = UnixStream::pair()?;
        child_exits.set_nonblocking(true)?;
        signal_hook::low_level::pipe::register(libc::SIGCHLD, alarm)?;
        Ok(Self {
            channel,
            launcher,
            child_exits,
            requests: VecDeque::new(),
            hung_up: false,
            hurried: false,
            aborted: false,
            server: None,
            step: None,
            stray_outputs: Vec::new(),
            output_rate: OutputRate::Idle,
            childless: true,
            killed: HashSet::new(),
            problems: Vec::new(),
        })
    }

    /// Serves until end of file, stops everything, and returns what it could not stop.
    pub fn serve(mut self) -> Vec<String> {
        let began = SystemTime::now();
        while !self.hung_up {
            match self.requests.pop_front() {
                Some(request) => self.answer(request),
                None => self.turn(Duration::MAX),
            }
        }
        let survivors = self.stop().err();
        shared_memory::remove_left_by(&self.killed, began);
        self.problems.extend(survivors.map(|error| error.to_string()));
        self.problems
    }

    pub fn reply(&mut self, reply: &KeeperReply) {
        // A runner that is gone shows as end of file at the next turn.
        let _ = self.channel.send(reply);
    }

    fn answer(&mut self, request: KeeperRequest) {
        let outcome = match request {
            KeeperRequest::Run(command, timeout) => {
                self.run(&command, timeout, |keeper| keeper.aborted || keeper.hung_up).map(KeeperReply::Ran)
            }
            KeeperRequest::Spawn(command, stop) => self.spawn(&command, stop).map(|()| KeeperReply::Done),
            KeeperRequest::Tail => Ok(KeeperReply::Tail(
                self.server.as_mut().map(|server| server.leader.output.tail()).unwrap_or_default(),
            )),
            KeeperRequest::Kill => self.crash().map(|()| KeeperReply::Done),
            KeeperRequest::Stop => self.stop_and_tell().map(|()| KeeperReply::Done),
            KeeperRequest::Abort | KeeperRequest::Hurry => return,
        };
        self.reply(&outcome.unwrap_or_else(|error| KeeperReply::Failed(error.to_string())));
    }

    /// Waits up to `timeout` for anything to happen, and takes note of all that has.
    fn turn(&mut self, timeout: Duration) {
        let resting = self.output_rate == OutputRate::Low;
        let children = self.server.iter().map(|server| &server.leader).chain(&self.step);
        let outputs = children.map(|child| &child.output).chain(&self.stray_outputs);
        let mut sources = vec![self.child_exits.as_fd()];
        if !resting {
            sources.extend(outputs.filter_map(OutputPipe::source));
        }
        if !self.hung_up {
            sources.push(self.channel.as_fd());
        }
        wait_for_input(sources, if resting { timeout.min(OUTPUT_REST) } else { timeout });

        let children = self.server.iter_mut().map(|server| &mut server.leader).chain(&mut self.step);
        let outputs = children.map(|child| &mut child.output).chain(&mut self.stray_outputs);
        self.output_rate = outputs.map(OutputPipe::drain).max().unwrap_or(OutputRate::Idle);
        self.stray_outputs.retain(|output| output.source().is_some());
        self.take_requests();
        self.reap();
    }

    fn take_requests(&mut self) {
        while !self.hung_up {
            match self.channel.receive(Duration::ZERO) {
                Ok(None) => break,
                Ok(Some(KeeperRequest::Hurry)) => self.hurried = true,
                Ok(Some(KeeperRequest::Abort)) => self.aborted = true,
                Ok(Some(request)) => {
                    self.aborted = false;
                    self.requests.push_back(request);
                }
                Err(_) => self.hung_up = true,
            }
        }
    }

    fn reap(&mut self) {
        let _ = self.child_exits.read(&mut [0; 256]);
        self.childless = loop {
            let mut raw = 0;
            // nix's wrapper loses the id of a process that a real-time signal ended.
            // SAFETY: the pointer is to a live integer.
            #[expect(unsafe_code)]
            let reaped = unsafe { libc::waitpid(-1, &raw mut raw, libc::WNOHANG) };
            if reaped <= 0 {
                break reaped < 0;
            }
            let (pid, status) = (Pid::from_raw(reaped), ExitStatus::from_raw(raw));
            if status.signal().is_some() {
                self.killed.insert(pid);
            }
            let mut children = self.server.iter_mut().map(|server| &mut server.leader).chain(&mut self.step);
            if let Some(child) = children.find(|child| child.pid == pid && child.status.is_none()) {
                child.status = Some(status);
            }
        };
        let all_gone = self.all_gone();
        if let Some(server) = self.server.as_mut().filter(|server| !server.death_told)
            && let Some(status) = server.leader.status
            && (!status.success() || (all_gone && !server.stop.as_ref().is_some_and(|stop| stop.detached)))
        {
            server.death_told = true;
            let death = finished(status, server.leader.output.tail());
            self.reply(&KeeperReply::ServerDied(death));
        }
    }

    fn all_gone(&self) -> bool {
        self.childless && self.unadopted_group().is_none()
    }

    /// Without a subreaper the server's orphans go to init, and only their group still leads to them.
    fn unadopted_group(&self) -> Option<Pid> {
        let group = self.server.as_ref()?.leader.pid;
        (!cfg!(target_os = "linux") && killpg(group, None).is_ok()).then_some(group)
    }

    fn launch(&mut self, command: &ProcessCommand, if_orphaned: Signal) -> Result<Child> {
        let (pid, output) = self.launcher.launch(command, if_orphaned)?;
        self.childless = false;
        Ok(Child { pid, status: None, output })
    }

    fn spawn(&mut self, command: &ProcessCommand, stop: Stop) -> Result<()> {
        if self.server.as_ref().is_some_and(|server| server.stop.is_some()) {
            return Err(Error::Failed("the server was started twice without a stop in between".into()));
        }
        let leader = self.launch(command, stop.signal)?;
        self.server = Some(RunningServer { leader, stop: Some(stop), death_told: false });
        Ok(())
    }

    fn run(&mut self, command: &ProcessCommand, timeout: Duration, give_up: fn(&Self) -> bool) -> Result<Finished> {
        let step = self.launch(command, Signal::SIGKILL)?;
        let pid = step.pid;
        self.step = Some(step);
        let ended = |keeper: &Self| keeper.step.as_ref().and_then(|step| step.status);
        self.wait_until(timeout, |keeper| ended(keeper).is_some() || give_up(keeper));
        let status = ended(self);
        if status.is_none() {
            self.kill([vec![pid], tree::descendants(pid)].concat());
            let _ = killpg(pid, Signal::SIGKILL);
            self.wait_until(KILL_LIMIT, |keeper| ended(keeper).is_some());
        }
        let mut output = String::new();
        if let Some(mut step) = self.step.take() {
            output = step.output.tail();
            self.stray_outputs.push(step.output);
        }
        Ok(match status {
            Some(status) => finished(status, output),
            None => {
                let status = format!("timed out after {}", humanize::length(timeout.as_secs_f64()));
                Finished { success: false, status, output }
            }
        })
    }

    fn wait_until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) {
        let began = Instant::now();
        while !done(self)
            && let Some(left) = limit.checked_sub(began.elapsed())
        {
            self.turn(left);
        }
    }

    /// Stops as asked, and also fails when the stop command of a detached server does.
    fn stop_and_tell(&mut self) -> Result<()> {
        let known = self.problems.len();
        self.stop()?;
        self.problems.get(known).map_or(Ok(()), |problem| Err(Error::Failed(problem.clone())))
    }

    fn stop(&mut self) -> Result<()> {
        self.reap();
        if let Some(stop) = self.server.as_mut().and_then(|server| server.stop.take()) {
            match &stop.run {
                Some(command) if stop.detached => self.stop_detached(command, stop.grace),
                // Its failure does no harm: the signal follows, and the end of every process is observed.
                Some(command) if !self.all_gone() => drop(self.run(command, stop.grace, |keeper| keeper.hurried)),
                _ => {}
            }
            self.signal_and_wait(&stop);
        }
        self.kill_all()
    }

    /// Never hurried, since nothing else can stop such a server.
    fn stop_detached(&mut self, command: &ProcessCommand, grace: Duration) {
        let never_started = self.server.as_ref().is_some_and(|server| server.death_told);
        let cause = match self.run(command, grace.max(DETACHED_STOP_LIMIT), |_| false) {
            Ok(finished) if finished.success || never_started => return,
            Ok(finished) => format!("its stop command ended with {}\n{}", finished.status, finished.output),
            Err(error) => error.to_string(),
        };
        self.problems.push(format!("the detached server may still be running: {}", cause.trim_end()));
    }

    /// Signals the group of each of the keeper's own children, once. That reaches workers, what a launcher
    /// started, and daemons, and leaves children with sessions of their own (PostgreSQL's) to their parent.
    fn signal_and_wait(&mut self, stop: &Stop) {
        let began = Instant::now();
        let mut signalled = HashSet::from([getpid()]);
        while !self.all_gone() && !self.hurried {
            let groups = tree::children(getpid()).into_iter().filter_map(|child| getpgid(Some(child)).ok());
            for group in groups.chain(self.unadopted_group()).filter(|group| signalled.insert(*group)) {
                let _ = killpg(group, stop.signal);
                // A frozen server cannot act on it.
                let _ = killpg(group, Signal::SIGCONT);
            }
            let Some(left) = stop.grace.checked_sub(began.elapsed()) else { break };
            self.wait_until(left.min(ADOPTION_CHECK), |keeper| keeper.all_gone() || keeper.hurried);
        }
    }

    fn crash(&mut self) -> Result<()> {
        if let Some(server) = &mut self.server {
            if server.stop.as_ref().is_some_and(|stop| stop.detached) {
                return Err(Error::Failed("a detached server cannot be killed: it is outside the spawned tree".into()));
            }
            server.stop = None;
        }
        self.kill_all()
    }

    fn kill_all(&mut self) -> Result<()> {
        let began = Instant::now();
        while !self.all_gone() {
            let left = tree::descendants(getpid());
            if began.elapsed() > KILL_LIMIT {
                return Err(Error::Failed(format!("processes outlasted SIGKILL: {}", humanize::list(left))));
            }
            self.kill(left);
            if let Some(group) = self.unadopted_group() {
                let _ = killpg(group, Signal::SIGKILL);
            }
            self.wait_until(ADOPTION_CHECK, Self::all_gone);
        }
        Ok(())
    }

    fn kill(&mut self, processes: Vec<Pid>) {
        tree::kill_together(&processes);
        self.killed.extend(processes);
    }
}

fn finished(status: ExitStatus, output: String) -> Finished {
    let described = match status.signal().map(|number| (number, Signal::try_from(number))) {
        Some((_, Ok(signal))) => format!("signal {}", signal.as_str().trim_start_matches("SIG")),
        Some((number, Err(_))) => format!("signal {number}"),
        None => format!("exit status {}", status.code().unwrap_or_default()),
    };
    Finished { success: status.success(), status: described, output }
}
