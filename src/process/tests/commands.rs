//! What a command starts with, and what is told of its end.

use super::*;

#[test]
fn a_command_gives_its_status_and_both_streams() {
    let sandbox = Sandbox::new();
    let failed = sandbox.run(&sandbox.shell("echo out; echo err >&2; exit 3"));
    assert_eq!(failed, Finished { success: false, status: "exit status 3".into(), output: "out\nerr".into() });
    assert_eq!(sandbox.run(&sandbox.shell("kill -9 $$")).status, "signal KILL");
    assert_eq!(sandbox.run(&sandbox.shell("kill -40 $$")).status, "signal 40");
    let literal = sandbox.run(&command(&["printf", "%s|", "a b", "$HOME;*"], Path::new("")));
    assert_eq!((literal.success, literal.output.as_str()), (true, "a b|$HOME;*|"));
}

#[test]
fn a_command_starts_from_a_clean_slate() {
    let sandbox = Sandbox::with(None, Some(&allowed_cores()[..1]));
    let status =
        sandbox.run(&command(&["grep", "-E", "SigBlk|SigIgn|Cpus_allowed_list", "/proc/self/status"], Path::new("/")));
    let values: Vec<_> = status.output.lines().map(|line| line.split_once('\t').unwrap().1).collect();
    // The C library keeps signals 32 and 33 to itself.
    let masks = [values[0], values[1]].map(|mask| u64::from_str_radix(mask, 16).unwrap() & !(3 << 31));
    assert_eq!((masks, values[2]), ([0, 0], allowed_cores()[0].to_string().as_str()));

    let mut show = sandbox.shell("cat; mktemp");
    assert!(Path::new(&sandbox.run(&show).output).starts_with(sandbox.run.path()));
    assert!(is_empty(sandbox.keeper.dir()));
    show.env.push(("TMPDIR".into(), sandbox.keeper.harness_dir().display().to_string()));
    assert!(Path::new(&sandbox.run(&show).output).starts_with(sandbox.keeper.harness_dir()));
    sandbox.close_leaving_nothing(&[]);
}

#[test]
fn a_slow_command_times_out_and_a_cancelled_one_is_killed_with_its_children() {
    let sandbox = Sandbox::new();
    let slow = sandbox.keeper.run(&sandbox.shell("sleep 600"), Duration::from_millis(50), &Cancel::new()).unwrap();
    assert_eq!((slow.success, slow.status.as_str()), (false, "timed out after 0.05 s"));

    let cancel = Cancel::new();
    let child = std::thread::scope(|scope| {
        let canceller = scope.spawn(|| {
            let pid = eventually("the child runs", || sandbox.read("child").strip_suffix('\n')?.parse().ok());
            let child = Identity::of(Pid::from_raw(pid));
            cancel.cancel();
            child.unwrap()
        });
        let outcome = sandbox.keeper.run(&sandbox.shell("setsid sleep 600 & echo $! >child; wait"), FOREVER, &cancel);
        assert!(matches!(outcome, Err(Error::Interrupted)));
        canceller.join().unwrap()
    });
    eventually("the child is gone", || (!is_alive(&child)).then_some(()));
    assert!(sandbox.run(&sandbox.shell("true")).success);
}

#[test]
fn a_program_that_cannot_run_is_refused_with_the_remedy() {
    let sandbox = Sandbox::new();
    let dir = sandbox.keeper.dir();
    sandbox.keeper.write_file(Path::new("bin/app"), b"#!/no/such/shell\n").unwrap();
    let refusal = |program: &str| match find_program(&command(&[program], dir)) {
        Err(Error::Refused(message)) => message,
        other => panic!("{other:?}"),
    };
    assert!(refusal("no-such-program").contains("not found on PATH"));
    assert!(refusal("redis-server --port 1").contains("each argument as its own string"));
    assert!(refusal("./bin/none").contains("there is no file"));
    assert!(refusal("bin/app").contains("chmod +x"));
    assert!(refusal("").contains("empty"));

    set_mode(&dir.join("bin/app"), 0o755);
    assert_eq!(find_program(&command(&["./bin/app"], dir)).unwrap(), dir.join("bin/app"));
    let own_path = ProcessCommand { env: vec![("PATH".into(), "bin".into())], ..command(&["app"], dir) };
    assert_eq!(find_program(&own_path).unwrap(), dir.join("bin/app"));
    let failure = |command: &ProcessCommand| sandbox.keeper.spawn(command, term(FOREVER)).unwrap_err().to_string();
    assert!(failure(&own_path).contains("interpreter"));
    assert!(failure(&command(&["true"], &dir.join("none"))).contains("correct `cwd`"));
}

#[test]
fn root_drops_to_a_user_who_cannot_enter_the_working_directory() {
    let sandbox = Sandbox::with(Some("nobody"), None);
    let me = nix::unistd::geteuid();
    let expected = if me.is_root() { nix::unistd::User::from_name("nobody").unwrap().unwrap().uid } else { me };
    let closed = open_folder();
    set_mode(closed.path(), 0o700);
    sandbox.keeper.write_file(Path::new("conf/app"), b"1").unwrap();
    let script = r#"echo 2 >>"$0/conf/app" && touch "$0/conf/new" "$TMPDIR/new" && id -u >/dev/stderr"#;
    let ran = sandbox.run(&command(&["sh", "-c", script, sandbox.keeper.dir().to_str().unwrap()], closed.path()));
    assert_eq!(ran.output, expected.to_string());
    assert_eq!(sandbox.read("conf/app"), "12\n");
    sandbox.close_leaving_nothing(&[]);

    assert_eq!(check_user("no-such-user").is_err(), me.is_root());
    let hidden = RunDirectory::create(closed.path()).unwrap();
    let refusal = Keeper::start(&hidden, Some("nobody"), None).err();
    assert_eq!(refusal.is_some_and(|error| error.to_string().contains("may not enter")), me.is_root());
}

#[test]
fn a_flood_of_output_neither_blocks_the_server_nor_reaches_the_disk() {
    let sandbox = Sandbox::new();
    sandbox
        .keeper
        .spawn(&sandbox.shell("yes flood | head -n 5000000; echo last words; exit 1"), term(FOREVER))
        .unwrap();
    let death = sandbox.death();
    assert_eq!(death.output, format!("{}last words", "flood\n".repeat(19)));
    assert_eq!(sandbox.keeper.output_tail(), death.output);
    assert_eq!(sandbox.run(&command(&["find", ".", "-type", "f"], sandbox.run.path())).output, "");

    sandbox.keeper.stop_server().unwrap();
    sandbox.keeper.spawn(&sandbox.shell("exec yes"), term(FOREVER)).unwrap();
    eventually("the endless flood starts", || sandbox.keeper.output_tail().starts_with('y').then_some(()));
    sandbox.close_leaving_nothing(&[]);
}

#[test]
fn a_listener_is_ours_only_if_the_tree_holds_it() {
    let sandbox = Sandbox::with(Some("nobody"), None);
    let port = free_port(&[]).unwrap();
    assert_eq!(sandbox.keeper.listener(port), PortOwner::Nobody);
    let daemon = sandbox.perl(&format!(
        r#"use IO::Socket::INET; use POSIX; exit if fork; setsid;
           $s = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1:{port}") or die; print "ready $$"; sleep 600"#
    ));
    let processes = sandbox.serve(&daemon, term(FOREVER));
    assert_eq!(sandbox.keeper.listener(port), PortOwner::Ours);
    assert_eq!(Sandbox::new().keeper.listener(port), PortOwner::OtherProcess);

    let _second = std::net::TcpListener::bind(("127.0.0.2", port)).unwrap();
    assert_eq!(sandbox.keeper.listener(port), PortOwner::OtherProcess);
    sandbox.close_leaving_nothing(&processes);
}
