//! What the servers, the generator and the machine used during a window: counters read at its two ends.

use super::disk_wait::DiskWait;
use super::memory::Memory;
use super::quota::Quota;
use super::task_clock::TaskClock;
use crate::process::procfs::{self, Resident, Thread, ThreadTimes};
use crate::process::tree::Identity;
use crate::process::{ServerProcesses, allowed_cores};
use crate::record::{Generator, HostUsage, NotObserved, ProcessUsage, ServerUsage};
use nix::sys::signal::Signal;
use nix::time::ClockId;
use nix::unistd::Pid;
use procfs_core::process::Stat;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// How many of a server's processes are listed.
const MAX_PROCESSES: usize = 32;

/// What a window used. The unobserved is `None`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage {
    /// In the order in which they were given.
    pub servers: Vec<ServerUsage>,
    pub host: Option<HostUsage>,
    /// Only its CPU, run queue and memory are filled in.
    pub generator: Generator,
    pub load_threads_cpu_seconds: Option<f64>,
}

#[derive(Debug)]
pub(crate) struct ResourceMonitor {
    load_threads: Vec<Thread>,
    own: OwnSample,
    /// `None` for a server that cannot be observed.
    servers: Vec<Option<MonitoredServer>>,
}

impl ResourceMonitor {
    pub fn start(servers: &[Option<&ServerProcesses>], load_threads: &[i32]) -> Self {
        let load_threads: Vec<_> =
            load_threads.iter().map(|id| Thread { process: Pid::this(), id: Pid::from_raw(*id) }).collect();
        let own = OwnSample::take(&load_threads);
        // Every server's totals come before anyone's threads, which take longer to read.
        let totals: Vec<_> = servers.iter().map(|server| TreeSample::take((*server)?)).collect();
        let servers = totals.into_iter().map(|tree| tree.map(MonitoredServer::new));
        Self { load_threads, own, servers: servers.collect() }
    }

    /// Call it every 20 ms or so. It does nothing when looking would cost too much.
    pub fn sample(&mut self) {
        let (now, sharers) = (Instant::now(), self.servers.len() as u32);
        for server in self.servers.iter_mut().flatten() {
            server.disk_wait.sample(now, sharers);
            server.memory.sample(now, sharers);
        }
    }

    pub fn finish(self) -> Usage {
        let own = OwnSample::take(&self.load_threads);
        let totals: Vec<_> =
            self.servers.iter().map(|server| TreeSample::take(&server.as_ref()?.tree.server)).collect();
        let usage = |(server, end): (&Option<MonitoredServer>, Option<TreeSample>)| Some(server.as_ref()?.usage(&end?));
        let mut servers: Vec<_> = self.servers.iter().zip(totals).map(usage).map(Option::unwrap_or_default).collect();
        // Counting pages takes longest, so it comes after every server's clocks.
        for (usage, server) in servers.iter_mut().zip(self.servers) {
            let Some(server) = server else { continue };
            if server.tree.server.has_lost_a_root() {
                *usage = ServerUsage { not_observed: Some(NotObserved::Replaced), ..ServerUsage::default() };
            } else if let Some(peak) = server.memory.finish() {
                (usage.peak_rss_bytes, usage.shared_pages_count_once) =
                    (Some(peak.bytes), peak.shared_pages_count_once);
            }
        }
        let threads = || spent(&self.own.threads, &own.threads);
        Usage {
            servers,
            load_threads_cpu_seconds: threads().map(|times| times.running).reduce(|sum, own| sum + own),
            host: own.host_usage_since(&self.own),
            generator: Generator {
                cpu_seconds: own.cpu.zip(self.own.cpu).map(|(end, start)| end - start),
                busiest_thread_cpu_seconds: threads().map(|times| times.running).reduce(f64::max),
                run_queue_seconds: threads().map(|times| times.waiting_for_core).reduce(f64::max),
                peak_rss_bytes: Resident::of(Pid::this()).map(|resident| resident.peak),
                ..Generator::default()
            },
        }
    }
}

type ThreadSamples = HashMap<Thread, ThreadTimes>;

fn read_threads(threads: &[Thread]) -> ThreadSamples {
    threads.iter().filter_map(|thread| Some((*thread, thread.times()?))).collect()
}

/// What each thread alive at the end did since the start, or since its birth.
fn spent(start: &ThreadSamples, end: &ThreadSamples) -> impl Iterator<Item = ThreadTimes> {
    end.iter().map(|(thread, end)| {
        let start = start.get(thread).filter(|start| start.running <= end.running).copied().unwrap_or_default();
        ThreadTimes {
            running: end.running - start.running,
            waiting_for_core: (end.waiting_for_core - start.waiting_for_core).max(0.0),
        }
    })
}

fn clock_seconds(clock: ClockId) -> Option<f64> {
    clock.now().ok().map(|time| Duration::from(time).as_secs_f64())
}

/// In nanoseconds where /proc counts in hundredths of a second, and with the threads that have ended.
#[cfg(target_os = "linux")]
fn process_cpu(pid: Pid) -> Option<f64> {
    clock_seconds(ClockId::pid_cpu_clock_id(pid).ok()?)
}

#[cfg(not(target_os = "linux"))]
fn process_cpu(_: Pid) -> Option<f64> {
    None
}

pub(super) fn own_cpu_seconds() -> Option<f64> {
    clock_seconds(ClockId::CLOCK_PROCESS_CPUTIME_ID)
}

/// Of all that has run as a part of the server.
pub(super) fn tree_cpu_seconds(server: &ServerProcesses) -> Option<f64> {
    TreeSample::take(server).map(|tree| tree.own_cpu.values().sum::<f64>() + procfs::seconds(tree.reaped_ticks))
}

/// The counters of the generator and of the machine.
#[derive(Debug)]
struct OwnSample {
    at: Instant,
    cpu: Option<f64>,
    threads: ThreadSamples,
    core_ticks: Option<[u64; 3]>,
}

impl OwnSample {
    fn take(load_threads: &[Thread]) -> Self {
        // A running thread's counters lag by up to a scheduler tick. Reading its clock brings them up to date.
        #[cfg(target_os = "linux")]
        for thread in load_threads {
            // The id that pthread_getcpuclockid(3) would give.
            clock_seconds(ClockId::from_raw((!thread.id.as_raw() << 3) | 6));
        }
        Self {
            at: Instant::now(),
            cpu: own_cpu_seconds(),
            threads: read_threads(load_threads),
            core_ticks: procfs::core_ticks(&allowed_cores()),
        }
    }

    fn host_usage_since(&self, start: &Self) -> Option<HostUsage> {
        let (before, after) = (start.core_ticks?, self.core_ticks?);
        let total_seconds = (self.at - start.at).as_secs_f64() * allowed_cores().len() as f64;
        // The ticks are rounded, so in a short window they can add up to more than there was.
        let mut left = total_seconds;
        let [idle_seconds, io_wait_seconds, stolen_seconds] = [0, 1, 2].map(|kind| {
            let seconds = procfs::seconds(after[kind].saturating_sub(before[kind])).min(left);
            left -= seconds;
            seconds
        });
        Some(HostUsage { total_seconds, idle_seconds, io_wait_seconds, stolen_seconds })
    }
}

/// The counters of all of a server's processes.
#[derive(Debug)]
struct TreeSample {
    server: ServerProcesses,
    /// Of each process that is alive or not yet reaped.
    own_cpu: HashMap<Identity, f64>,
    /// Of those that ended, which the kernel adds to whoever reaped them.
    reaped_ticks: u64,
    written_bytes: Option<i64>,
    some_ignore_sigchld: bool,
    machine_forks: Option<u64>,
}

impl TreeSample {
    fn take(server: &ServerProcesses) -> Option<Self> {
        // A process reaped in the middle of a reading is counted by nobody, so such a reading is taken again.
        let whole = (0..2).filter_map(|_| Self::attempt(server)).find(|(_, whole)| *whole);
        whole.or_else(|| Self::attempt(server)).map(|(reading, _)| reading)
    }

    fn attempt(server: &ServerProcesses) -> Option<(Self, bool)> {
        let machine_forks = procfs::kernel_stats().map(|stats| stats.processes);
        let (keeper, processes) = (server.keeper(), server.list());
        let mut some_ignore_sigchld = false;
        let ticks_of_children = |stat: &Stat| (stat.cutime + stat.cstime) as u64;
        let mut reaped_ticks = match keeper {
            Some(keeper) => ticks_of_children(&procfs::stat(keeper).filter(|stat| stat.state != 'Z')?),
            None => 0,
        };
        let mut own_cpu = HashMap::new();
        for &pid in &processes {
            if let Some((stat, cpu)) = procfs::stat(pid).zip(process_cpu(pid)) {
                reaped_ticks += ticks_of_children(&stat);
                // The kernel then reaps its children itself, and discards their counters.
                some_ignore_sigchld |= procfs::ignores(&stat, Signal::SIGCHLD);
                own_cpu.insert(Identity { pid, started: stat.starttime }, cpu);
            }
        }
        let written = |pid: &Pid| procfs::written_bytes(*pid).or_else(|| procfs::has_ended(*pid).then_some(0));
        let written_bytes = keeper.iter().chain(&processes).map(written).sum();
        let whole = own_cpu.len() == processes.len();
        let server = server.clone();
        Some((Self { server, own_cpu, reaped_ticks, written_bytes, some_ignore_sigchld, machine_forks }, whole))
    }

    fn processes(&self) -> impl Iterator<Item = Pid> {
        self.own_cpu.keys().map(|process| process.pid)
    }

    fn threads(&self) -> Vec<Thread> {
        self.processes().flat_map(procfs::threads).collect()
    }

    /// What each process that is still there has used.
    fn living_since(&self, start: &Self) -> impl Iterator<Item = (Pid, f64)> {
        self.own_cpu.iter().map(|(process, cpu)| (process.pid, cpu - start.own_cpu.get(process).unwrap_or(&0.0)))
    }

    /// What each process that has gone since had used at the start.
    fn departed_since(&self, start: &Self) -> impl Iterator<Item = f64> {
        start.own_cpu.iter().filter(|(process, _)| !self.own_cpu.contains_key(process)).map(|(_, cpu)| *cpu)
    }

    /// Reaping hands over a whole life, so the part before the window is taken off.
    fn reaped_seconds_since(&self, start: &Self) -> f64 {
        procfs::seconds(self.reaped_ticks)
            - procfs::seconds(start.reaped_ticks)
            - self.departed_since(start).sum::<f64>()
    }

    /// Whether a process may have ended without handing its counters to a parent.
    fn may_have_lost_children_since(&self, start: &Self) -> bool {
        let departed = self.departed_since(start).count() as u64;
        let some_may_have_ended = departed > 0 || self.machine_forks != start.machine_forks;
        // `SA_NOCLDWAIT` shows only in this way. User and system time are each rounded down to a tick.
        let time_is_missing = self.reaped_seconds_since(start) < -procfs::seconds(4 * (departed + 1));
        time_is_missing || (some_may_have_ended && (self.some_ignore_sigchld || start.some_ignore_sigchld))
    }

    fn busiest_processes_since(&self, start: &Self) -> Vec<ProcessUsage> {
        let mut living: Vec<_> = self.living_since(start).collect();
        living.sort_by(|one, other| other.1.total_cmp(&one.1).then(one.0.cmp(&other.0)));
        let usage = |(pid, cpu_seconds)| {
            procfs::stat(pid).map(|stat| ProcessUsage {
                name: stat.comm,
                cpu_seconds,
                threads: stat.num_threads as u32,
            })
        };
        living.into_iter().filter_map(usage).take(MAX_PROCESSES).collect()
    }
}

#[derive(Debug)]
struct MonitoredServer {
    tree: TreeSample,
    threads: ThreadSamples,
    disk_wait: DiskWait,
    memory: Memory,
    quota: Option<Quota>,
    /// Only for a server that needs it, since it adds to the cost of each context switch.
    task_clock: Option<TaskClock>,
    cores: Option<u32>,
}

impl MonitoredServer {
    fn new(tree: TreeSample) -> Self {
        let mut busiest_first = tree.threads();
        let task_clock = tree.some_ignore_sigchld.then(|| TaskClock::start(&busiest_first)).flatten();
        let threads = read_threads(&busiest_first);
        // A sample ends at the first blocked thread, and the threads that work are the ones that block.
        let running = |thread: &Thread| threads.get(thread).map_or(0.0, |times| times.running);
        busiest_first.sort_by_cached_key(|thread| Reverse(Duration::from_secs_f64(running(thread))));
        Self {
            threads,
            task_clock,
            disk_wait: DiskWait::new(tree.server.clone(), busiest_first),
            memory: Memory::new(tree.server.clone()),
            quota: Quota::of(tree.processes()),
            cores: tree.server.cores(),
            tree,
        }
    }

    fn usage(&self, end: &TreeSample) -> ServerUsage {
        let living: f64 = end.living_since(&self.tree).map(|(_, cpu)| cpu).sum();
        let accounted = living + end.reaped_seconds_since(&self.tree).max(0.0);
        let is_whole = !end.may_have_lost_children_since(&self.tree);
        let cpu_seconds = if is_whole {
            Some(accounted)
        } else {
            self.task_clock.as_ref().and_then(TaskClock::seconds).map(|counted| counted.max(accounted))
        };
        let quota = self.quota.as_ref().and_then(|quota| quota.usage(Instant::now()));
        let written = if is_whole { end.written_bytes.zip(self.tree.written_bytes) } else { None };
        let end_threads = read_threads(&end.threads());
        let threads = || spent(&self.threads, &end_threads);
        let mut compilers = end_threads.clone();
        compilers.retain(|thread, _| thread.is_compiler());
        ServerUsage {
            cpu_seconds,
            cpu_is_lower_bound: !is_whole && cpu_seconds.is_some(),
            // Threads are read a moment after the total, and must not come out above it.
            busiest_thread_cpu_seconds: threads().map(|times| times.running.min(accounted)).reduce(f64::max),
            compiler_cpu_seconds: spent(&self.threads, &compilers)
                .map(|times| times.running)
                .reduce(|sum, own| sum + own),
            run_queue_seconds: threads().map(|times| times.waiting_for_core).reduce(|sum, wait| sum + wait),
            disk_wait_share: self.disk_wait.share(),
            disk_write_bytes: written.map(|(end, start)| u64::try_from(end - start).unwrap_or(0)),
            quota,
            processes: end.busiest_processes_since(&self.tree),
            cores: self.cores,
            ..ServerUsage::default()
        }
    }
}
