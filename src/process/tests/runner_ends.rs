//! What concerns a whole process: each test here runs again in a copy of the test binary, as the runner.

use super::*;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

const FOLDER_VARIABLE: &str = "KNEEPOINT_TEST_RUNNER_FOLDER";

/// The folder to work in, if this is the copy.
fn as_runner() -> Option<PathBuf> {
    std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from)
}

fn run_again_in(folder: &Path) -> std::process::Output {
    let mut copy = std::process::Command::new(std::env::current_exe().unwrap());
    let output = copy.args(["--exact", std::thread::current().name().unwrap()]).env(FOLDER_VARIABLE, folder).output();
    output.unwrap()
}

fn passes_alone() {
    let report = String::from_utf8(run_again_in(open_folder().path()).stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}

#[test]
fn a_killed_runner_leaves_nothing_and_its_server_stops_in_peace() {
    if let Some(folder) = as_runner() {
        let run = RunDirectory::create(&folder.join("temp")).unwrap();
        let sandbox = Sandbox {
            keeper: Keeper::start(&run, None, None).unwrap(),
            run,
            parent: tempfile::tempdir_in(folder.join("own")).unwrap(),
        };
        let server = sandbox.shell(
            "trap 'sleep 0.1; touch proof && cp proof ../../../..; exit' TERM; setsid sleep 600 & echo ready $$ $!; wait",
        );
        let processes = sandbox.serve(&server, term(FOREVER));
        let ids: Vec<_> = processes.iter().map(|process| (process.pid.as_raw(), process.started)).collect();
        fs::write(folder.join("ids"), serde_json::to_vec(&ids).unwrap()).unwrap();
        // A step is under way when the runner dies.
        sandbox.run(&sandbox.shell(&format!("kill -9 {}; sleep 600", Pid::this())));
    }
    let folder = open_folder();
    let temp = folder.path().join("temp");
    fs::create_dir(&temp).unwrap();
    fs::create_dir(folder.path().join("own")).unwrap();
    fs::write(temp.join("neighbour"), "mine").unwrap();
    assert_eq!(run_again_in(folder.path()).status.signal(), Some(libc::SIGKILL));

    eventually("only the neighbour is left", || (fs::read_dir(&temp).unwrap().count() == 1).then_some(()));
    assert_eq!(fs::read_to_string(temp.join("neighbour")).unwrap(), "mine");
    assert!(folder.path().join("proof").exists(), "the directory went before the server had stopped");
    let ids: Vec<(i32, u64)> = serde_json::from_slice(&fs::read(folder.path().join("ids")).unwrap()).unwrap();
    assert_eq!(ids.len(), 2);
    assert!(!ids.into_iter().any(|(pid, started)| is_alive(&Identity { pid: Pid::from_raw(pid), started })));
}

#[test]
fn hurrying_ends_a_grace_period_under_way() {
    if as_runner().is_none() {
        return passes_alone();
    }
    let sandbox = Sandbox::new();
    let server = sandbox.perl(r#"$SIG{TERM} = sub { mkdir "asked" }; print "ready $$"; sleep 1 while 1"#);
    let processes = sandbox.serve(&server, term(FOREVER));
    let asked = sandbox.keeper.dir().join("asked");
    std::thread::spawn(move || {
        eventually("the grace period begins", || asked.exists().then_some(()));
        hurry();
    });
    sandbox.close_leaving_nothing(&processes);
}

#[test]
fn the_descriptor_limit_is_raised_for_servers_too_or_refused() {
    if as_runner().is_none() {
        return passes_alone();
    }
    setrlimit(Resource::RLIMIT_NOFILE, 64, 500).unwrap();
    raise_descriptor_limit(200).unwrap();
    assert_eq!(getrlimit(Resource::RLIMIT_NOFILE).unwrap(), (500, 500));
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&sandbox.shell("ulimit -n")).output, "500");
    let refusal = raise_descriptor_limit(1 << 40);
    assert!(matches!(&refusal, Err(Error::Refused(message)) if message.contains("the limit is 500")), "{refusal:?}");
}

#[test]
fn a_program_that_cannot_be_a_keeper_is_told_what_to_add() {
    let Some(folder) = as_runner() else { return passes_alone() };
    keeper::MAIN_HANDS_OVER.store(false, std::sync::atomic::Ordering::Relaxed);
    assert!(RunDirectory::create(&folder).unwrap_err().to_string().contains("`kneepoint::run_keeper_if_asked();`"));
    assert!(is_empty(&folder));
}
