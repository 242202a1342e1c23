//! Resource figures against fixtures that use a known amount.

use super::*;
use crate::process::resources::{disk_wait, memory, task_clock};

/// `burn(s)` uses `s` seconds of CPU, to within a tick. `phase(name)` waits for a file of that name.
const FIXTURE: &str = r#"
    sub used { my ($user, $system) = times; $user + $system }
    sub burn { my $end = used() + shift; 1 while used() < $end }
    sub phase { my $name = shift; select undef, undef, undef, 0.01 until -e $name }"#;

/// Python that holds 40 MiB, and whose child never gets as far as `exec`.
const STUCK_IN_VFORK: &str = "import os; held = b'a' * (40 << 20); os.mkfifo('pipe'); \
    os.posix_spawn('/bin/true', ['true'], os.environ, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'pipe', os.O_RDONLY, 0)])";

/// Watches a server from when it is ready until it has done its `work`.
fn monitor(sandbox: &Sandbox, before: &str, work: &str) -> Usage {
    let script = format!(r#"{FIXTURE} {before}; print "ready"; phase "go"; {work}; mkdir "done"; sleep 600"#);
    sandbox.serve(&sandbox.perl(&script), term(FOREVER));
    let mut monitor = ResourceMonitor::start(&[sandbox.keeper.server_processes().as_ref()], &[thread_id()]);
    sandbox.keeper.write_file(Path::new("go"), b"").unwrap();
    eventually("the work is done", || {
        monitor.sample();
        sandbox.keeper.dir().join("done").exists().then_some(())
    });
    monitor.finish()
}

#[test]
fn cpu_covers_the_window_alone_and_processes_that_ended_in_it() {
    let sandbox = Sandbox::with(Some("nobody"), Some(&allowed_cores()[..1]));
    let before = r#"unless (fork) { burn 0.2; mkdir "burnt"; phase "go"; burn 0.1; exit } phase "burnt""#;
    let usage = monitor(&sandbox, before, "unless (fork) { burn 0.1; exit } burn 0.1; wait; wait");
    let server = &usage.servers[0];
    assert!((0.24..0.42).contains(&server.cpu_seconds.unwrap()), "{server:?}");
    assert!((0.07..0.16).contains(&server.busiest_thread_cpu_seconds.unwrap()), "{server:?}");
    assert!(server.run_queue_seconds.unwrap() > 0.01, "three busy processes shared one core: {server:?}");
    assert_eq!((server.cores, server.cpu_is_lower_bound), (Some(1), false));

    let host = usage.host.unwrap();
    assert!(host.total_seconds - host.idle_seconds > 0.2, "{host:?}");
}

#[test]
fn processes_are_listed_busiest_first_up_to_a_bound() {
    let before = r#"for (1..40) { fork or sleep 600 } unless (fork) { $0 = "busy"; phase "go"; burn 0.3; mkdir "burnt"; sleep 600 }"#;
    let usage = monitor(&Sandbox::new(), before, r#"burn 0.1; phase "burnt""#);
    let processes = &usage.servers[0].processes;
    assert_eq!((processes.len(), &*processes[0].name, &*processes[1].name), (32, "busy", "perl"));
    assert!((0.27..0.4).contains(&processes[0].cpu_seconds) && processes[0].threads == 1, "{processes:?}");
    assert!(processes[2].cpu_seconds < 0.02, "{processes:?}");
}

#[test]
fn children_that_nobody_waits_for_are_counted_or_the_cpu_is_unknown() {
    let work = "for (1..3) { unless (fork) { burn 0.1; exit } } wait";
    let server = &monitor(&Sandbox::new(), r#"$SIG{CHLD} = "IGNORE""#, work).servers[0];
    let may_count = task_clock::TaskClock::start(&procfs::threads(Pid::this())[..1]).is_some();
    assert_eq!(server.cpu_seconds.map(|seconds| seconds > 0.27), may_count.then_some(true), "{server:?}");
    assert_eq!((server.cpu_is_lower_bound, server.disk_write_bytes), (may_count, None));

    let too_late_to_count = &monitor(&Sandbox::new(), "", &format!(r#"$SIG{{CHLD}} = "IGNORE"; {work}"#)).servers[0];
    assert_eq!(too_late_to_count.cpu_seconds, None);
}

#[test]
fn a_page_that_forked_workers_share_counts_once() {
    let before = r#"$size = 40 << 20; $a = "a"; $a x= $size; for (1..4) { fork or sleep 600 }"#;
    let server = &monitor(&Sandbox::with(Some("nobody"), None), before, "").servers[0];
    assert!((40 << 20..55 << 20).contains(&server.peak_rss_bytes.unwrap()), "{server:?}");
    assert!(server.shared_pages_count_once);
}

#[test]
fn a_child_inside_vfork_adds_no_memory() {
    let sandbox = Sandbox::new();
    sandbox
        .keeper
        .spawn(&command(&["/usr/bin/python3", "-c", STUCK_IN_VFORK], sandbox.keeper.dir()), term(Duration::ZERO))
        .unwrap();
    let keeper = sandbox.keeper.observable_root().unwrap();
    eventually("it has a child", || (tree::descendants(keeper).len() == 2).then_some(()));
    assert!(
        (40 << 20..70 << 20)
            .contains(&memory::Memory::new(sandbox.keeper.server_processes().unwrap()).finish().unwrap().bytes)
    );
}

#[test]
fn a_peak_that_has_passed_is_kept() {
    let alone = &monitor(&Sandbox::new(), "", r#"$size = 20 << 20; $a = "a"; $a x= $size; undef $a"#).servers[0];
    assert!((20 << 20..35 << 20).contains(&alone.peak_rss_bytes.unwrap()), "{alone:?}");

    let sandbox = Sandbox::new();
    let script = r#"print "ready"; phase "go"; $size = 20 << 20;
        for (1, 2) { unless (fork) { $a = "a"; $a x= $size; mkdir $_; phase "end"; exit } } wait; wait; mkdir "done"; sleep 600"#;
    sandbox.serve(&sandbox.perl(&format!("{FIXTURE} {script}")), term(FOREVER));
    let mut memory = memory::Memory::new(sandbox.keeper.server_processes().unwrap());
    let step = |signal: &str, awaited: &[&str]| {
        sandbox.keeper.write_file(Path::new(signal), b"").unwrap();
        eventually(signal, || awaited.iter().all(|name| sandbox.keeper.dir().join(name).exists()).then_some(()));
    };
    step("go", &["1", "2"]);
    memory.sample(Instant::now() + FOREVER, 1);
    step("end", &["done"]);
    assert!((40 << 20..55 << 20).contains(&memory.finish().unwrap().bytes));
}

#[test]
fn private_memory_adds_up_and_only_writes_that_stay_are_counted() {
    // /tmp is often in memory, where nothing counts as written.
    let parent = tempfile::tempdir_in("/var/tmp").unwrap();
    let run = RunDirectory::create(parent.path()).unwrap();
    let sandbox = Sandbox { keeper: Keeper::start(&run, None, None).unwrap(), run, parent };
    let work = r#"$size = 20 << 20; unless (fork) { $a = "a"; $a x= $size; mkdir "grown"; sleep 600 }
        $b = "b"; $b x= $size; phase "grown";
        system "head -c 3145728 /dev/zero >file; head -c 8388608 /dev/zero >scratch; rm scratch""#;
    let server = &monitor(&sandbox, "", work).servers[0];
    assert!((40 << 20..60 << 20).contains(&server.peak_rss_bytes.unwrap()), "{server:?}");
    let in_memory = sandbox.run(&sandbox.shell("stat -f -c %T .")).output == "tmpfs";
    let expected = if in_memory { 0..1 } else { 3 << 20..5 << 20 };
    assert!(expected.contains(&server.disk_write_bytes.unwrap()), "{server:?}");
    assert!(free_bytes(sandbox.keeper.dir()).unwrap() > 0);
    assert_eq!(free_bytes(&sandbox.keeper.dir().join("missing")), None);
}

#[test]
fn the_generator_counts_its_load_thread() {
    let own_cpu = || Duration::from(nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap()).as_secs_f64();
    let outer_start = own_cpu();
    let monitor = ResourceMonitor::start(&[], &[thread_id()]);
    let inner_start = own_cpu();
    while own_cpu() < inner_start + 0.02 {}
    let generator = monitor.finish().generator;
    let busiest = generator.busiest_thread_cpu_seconds.unwrap();
    assert!((0.02..=own_cpu() - outer_start).contains(&busiest), "{generator:?}");
    assert!(generator.cpu_seconds.unwrap() >= 0.02 && generator.peak_rss_bytes.unwrap() > 1 << 20);
}

#[test]
fn a_thread_in_uninterruptible_sleep_waits_for_the_disk_unless_it_is_in_vfork() {
    let share_of = |body: &str, state: char| {
        let sandbox = Sandbox::new();
        let server = sandbox.serve(&sandbox.perl(&format!(r#"print "ready $$"; {body}"#)), term(Duration::ZERO))[0].pid;
        // Loading a program can wait for the disk too, so each fixture in that state must have started its child.
        let has_forked = || tree::descendants(sandbox.keeper.observable_root().unwrap()).len() == 2;
        eventually("it settles", || {
            ((state == 'T' || has_forked()) && procfs::stat(server)?.state == state).then_some(())
        });
        let mut wait = disk_wait::DiskWait::new(sandbox.keeper.server_processes().unwrap(), procfs::threads(server));
        let hours = |count: u32| Instant::now() + Duration::from_secs(3600) * count;
        let first = hours(1);
        for _ in 0..10 {
            wait.sample(first, 1);
        }
        assert_eq!(wait.share(), None, "looks that come too soon are skipped");
        for count in 2..10 {
            wait.sample(hours(count), 1);
        }
        wait.share()
    };
    assert_eq!(share_of(&format!("exec qw(/usr/bin/python3 -c), q{{{STUCK_IN_VFORK}}}"), 'D'), Some(0.0));
    // No disk is reliably slow, but this parent sleeps in the same way, and has no child to show why.
    let flags = libc::CLONE_VFORK | libc::CLONE_PARENT | libc::SIGCHLD;
    assert_eq!(share_of(&format!("syscall {}, {flags}, 0, 0, 0, 0; sleep 600", libc::SYS_clone), 'D'), Some(1.0));
    assert_eq!(share_of("kill STOP => $$", 'T'), Some(0.0));
}
