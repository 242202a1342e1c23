//! Every kind of server stops, by its signal where it can and by force where it must.

use super::*;

#[test]
fn the_signal_reaches_the_children_of_a_launcher() {
    let sandbox = Sandbox::new();
    let launcher = sandbox.shell(
        r#"perl -e '$| = 1; $SIG{TERM} = sub { mkdir "clean"; exit }; print "ready $$"; sleep 1 while 1' & wait"#,
    );
    let processes = sandbox.serve(&launcher, term(FOREVER));
    sandbox.keeper.stop_server().unwrap();
    assert!(sandbox.keeper.dir().join("clean").exists());
    sandbox.close_leaving_nothing(&processes);
}

#[test]
fn a_daemon_is_alive_until_it_ends_and_gets_the_signal_even_when_frozen() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.perl(
        r#"use POSIX; $launcher = $$; exit if fork; setsid; exit if fork; %ENV = ();
           $SIG{INT} = sub { mkdir "clean"; exit }; select undef, undef, undef, 0.002 while kill 0, $launcher;
           print "ready $$"; sleep 1 while 1"#,
    );
    let processes = sandbox.serve(&daemon, Stop { signal: Signal::SIGINT, ..term(FOREVER) });
    assert_eq!(sandbox.keeper.exited().unwrap(), None);
    kill(processes[0].pid, Signal::SIGSTOP).unwrap();
    sandbox.keeper.stop_server().unwrap();
    assert!(sandbox.keeper.dir().join("clean").exists());
    assert_eq!(sandbox.death().status, "exit status 0");
    sandbox.close_leaving_nothing(&processes);
}

#[test]
fn children_with_sessions_of_their_own_are_left_to_their_parent() {
    let sandbox = Sandbox::new();
    let server = sandbox.perl(
        r#"use POSIX; $SIG{TERM} = sub { kill USR1 => $child; wait; mkdir "child-ended-by-" . ($? & 127); exit };
           unless ($child = fork) { setsid; $SIG{TERM} = "DEFAULT"; print "ready $$"; } sleep 1 while 1"#,
    );
    let processes = sandbox.serve(&server, term(FOREVER));
    sandbox.keeper.stop_server().unwrap();
    assert!(sandbox.keeper.dir().join(format!("child-ended-by-{}", libc::SIGUSR1)).exists());
    sandbox.close_leaving_nothing(&processes);
}

#[test]
fn a_server_that_ignores_the_signal_is_killed_after_its_grace() {
    let sandbox = Sandbox::new();
    let grace = Duration::from_millis(100);
    let processes =
        sandbox.serve(&sandbox.shell("trap '' TERM; setsid sleep 600 & echo ready $$ $!; wait"), term(grace));
    let began = Instant::now();
    sandbox.keeper.stop_server().unwrap();
    assert!(began.elapsed() >= grace);
    assert_eq!(sandbox.death().status, "signal KILL");
    sandbox.close_leaving_nothing(&processes);
}

#[test]
fn a_failed_leader_is_a_dead_server_though_its_workers_live() {
    let sandbox = Sandbox::new();
    let processes = sandbox.serve(&sandbox.shell("sleep 600 & echo ready $!; exit 7"), term(FOREVER));
    assert_eq!(sandbox.death().status, "exit status 7");
    assert!(is_alive(&processes[0]));
    sandbox.close_leaving_nothing(&processes);
}

#[test]
fn a_killed_server_starts_again_on_its_directory_and_leaves_no_shared_memory() {
    let sandbox = Sandbox::new();
    let server = sandbox.perl(
        r#"open $log, ">>segments"; print $log shmget(0, 4096, 0600) + 0, " "; close $log;
           $SIG{TERM} = sub { mkdir "tidied" }; $child = fork and print "ready $$ $child"; sleep 1 while 1"#,
    );
    for _ in 0..2 {
        let processes = sandbox.serve(&server, term(FOREVER));
        assert_eq!(sandbox.keeper.exited().unwrap(), None);
        sandbox.keeper.kill_server().unwrap();
        assert!(!processes.iter().any(is_alive));
        assert_eq!(sandbox.keeper.exited().unwrap().unwrap().status, "signal KILL");
    }
    assert!(!sandbox.keeper.dir().join("tidied").exists());
    let segments = sandbox.read("segments");
    let existing = || {
        let table = fs::read_to_string("/proc/sysvipc/shm").unwrap();
        let ids = table.lines().map(|line| line.split_whitespace().nth(1).unwrap());
        ids.filter(|id| segments.split(' ').any(|ours| ours == *id)).count()
    };
    assert_eq!(existing(), 2);
    sandbox.close_leaving_nothing(&[]);
    assert_eq!(existing(), 0);
}

#[test]
fn a_daemon_left_by_a_setup_step_goes_too() {
    let sandbox = Sandbox::new();
    let pid = sandbox.run(&sandbox.shell("setsid sleep 600 & echo $!")).output.parse().unwrap();
    let daemon = Identity::of(Pid::from_raw(pid)).unwrap();
    sandbox.close_leaving_nothing(&[daemon]);
}

#[test]
fn a_detached_server_is_alive_unobserved_and_stopped_only_by_its_command() {
    let sandbox = Sandbox::new();
    let detached = |script: &str| Stop { run: Some(sandbox.shell(script)), detached: true, ..term(FOREVER) };
    sandbox.serve(&sandbox.shell("echo ready"), detached("echo stopped >>log"));
    eventually("the launcher is reaped", || {
        (sandbox.run(&sandbox.shell("wc -w </proc/$PPID/task/$PPID/children; :")).output == "1").then_some(())
    });
    assert_eq!(sandbox.keeper.exited().unwrap(), None);
    assert_eq!(sandbox.keeper.listener(free_port(&[]).unwrap()), PortOwner::Unknown);
    assert_eq!(sandbox.keeper.server_processes(), None);
    assert!(sandbox.keeper.kill_server().is_err());
    sandbox.keeper.stop_server().unwrap();
    sandbox.keeper.stop_server().unwrap();
    assert_eq!(sandbox.read("log"), "stopped\n");

    sandbox.serve(&sandbox.shell("echo ready"), detached("echo no such container; exit 1"));
    let problem =
        "the detached server may still be running: its stop command ended with exit status 1\nno such container";
    assert_eq!(sandbox.keeper.close(), Cleanup { complete: false, problems: vec![problem.into()] });
}

#[test]
fn a_killed_keeper_is_reported_and_its_processes_are_hunted_down() {
    let sandbox = Sandbox::new();
    let server = sandbox.shell("trap '' TERM; setsid sleep 600 & echo ready $$ $!; wait");
    let processes = sandbox.serve(&server, term(FOREVER));
    kill(sandbox.keeper.observable_root().unwrap(), Signal::SIGKILL).unwrap();
    eventually("the loss is noticed", || sandbox.keeper.exited().err());
    let cleanup = sandbox.keeper.close();
    assert!(!cleanup.complete && cleanup.problems[0].contains("was killed"), "{cleanup:?}");
    eventually("its processes are gone", || (!processes.iter().any(is_alive)).then_some(()));
    assert!(is_empty(sandbox.run.path()));
}
