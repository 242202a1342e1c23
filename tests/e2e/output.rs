//! What reaches files, pipes and terminals.

use crate::support::json::{items, text};
use crate::support::{KNEEPOINT, Sandbox, WORK, assert_has, source};
use std::process::Stdio;

const FORMATS: [&str; 5] = ["json", "html", "md", "xml", "csv"];
const ESCAPE: char = '\x1b';

fn report_flags(stem: &str) -> String {
    FORMATS.map(|format| format!("--report {stem}.{format}")).join(" ")
}

#[test]
fn a_saved_run_renders_again_to_the_same_bytes_and_a_servers_markup_stays_text() {
    let sandbox = Sandbox::with_plan("--service-ms 1 --fault echo --at 2", WORK);
    let run = sandbox
        .finish(&mut sandbox.measuring(&format!("run --levels 1,2 {}", report_flags("new/folder/run"))))
        .exits(0);
    let again = sandbox.kneepoint(&format!("report new/folder/run.json {}", report_flags("again"))).exits(0);
    assert_eq!(again.stdout, run.stdout);
    for format in FORMATS {
        let saved = sandbox.read(&format!("new/folder/run.{format}"));
        assert_eq!(sandbox.read(&format!("again.{format}")), saved, "{format}");
        assert!(!saved.contains(ESCAPE), "{format}");
    }
    assert_has(&sandbox.read("again.html"), "alert(1)");
    assert!(!sandbox.read("again.html").contains("<script>alert"));

    let run = run
        .prints("p99")
        .prints("status 500")
        .prints(&text(&sandbox.read_json("again.json")["series"][0]["sentence"])[..20]);
    assert!(!(run.stdout + &run.stderr).contains([ESCAPE, '\r']), "piped output is plain lines");
}

#[test]
fn colour_is_for_a_terminal_and_never_under_no_color() {
    let sandbox = Sandbox::with_plan("--service-ms 1", WORK);
    let in_terminal = |no_color: &str| {
        let mut python = sandbox.program("/usr/bin/python3");
        python
            .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", KNEEPOINT])
            .env("TERM", "xterm")
            .env("NO_COLOR", no_color);
        sandbox
            .finish(python.args(sandbox.measuring("run --levels 1 --duration-secs 0.1").get_args()))
            .prints("p99")
            .stdout
    };
    // Progress also moves the cursor, which is no colour.
    let has_colour = |output: String| {
        let mut sequences = output.split("\x1b[").skip(1);
        sequences
            .any(|rest| rest.trim_start_matches(|part: char| part.is_ascii_digit() || part == ';').starts_with('m'))
    };
    assert!(has_colour(in_terminal("")));
    assert!(!has_colour(in_terminal("1")));
}

#[test]
fn a_closed_pipe_is_quiet_and_costs_no_report() {
    let sandbox = Sandbox::with_plan("--service-ms 1", WORK);
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    for words in ["run --dry-run", "schema report", "completions bash", "--help"] {
        let output = sandbox.command(words).stdout(closed()).output().unwrap();
        assert_eq!(
            (output.status.code(), String::from_utf8(output.stderr).unwrap()),
            (Some(0), String::new()),
            "{words}"
        );
    }
    let status =
        sandbox.measuring("run --levels 1 --report run.json").stdout(closed()).stderr(closed()).status().unwrap();
    assert_eq!((status.code(), text(&sandbox.read_json("run.json")["status"])), (Some(0), "complete"));
    sandbox.assert_clean();
}

#[test]
fn the_command_in_a_report_runs_the_same_schedule_again() {
    let sandbox = Sandbox::with_plan("--service-ms 1", WORK);
    let first = sandbox.measure("run --report first.html --levels 1 --duration-secs 0.1").exits(0).json();
    let words = items(&first["config"]["command"]).iter().map(text).skip(1);
    let again = sandbox.finish(sandbox.command("").args(words).arg("--report=again.json"));
    again.exits(0);
    for setting in ["seed", "values", "duration_ms", "targets"] {
        assert_eq!(sandbox.read_json("again.json")["config"][setting], first["config"][setting]);
    }
}

#[test]
fn reports_plans_and_policies_are_valid_against_the_published_schemas() {
    let sandbox = Sandbox::with_plan("--service-ms {{var.ms}} --fault wrong-body --at 3", WORK);
    sandbox.measure("run --rates 100 --var ms=1 --report finding.json").exits(3);
    sandbox.measure("run --levels 1 --var ms=soon --report failed.json").exits(4);
    sandbox.measure(
        "run --target store --timings --crash-check --levels 1 --mixes submit --files 256 --report store.json",
    );
    sandbox.measure("ab --levels 1 --repeat 3 --duration-secs 0.05 --base ms=1 --candidate ms=2 --report ab.json");
    sandbox.kneepoint("check --var ms=1 --report check.json");
    let plans = ["tests/fixtures/plans", "templates/starters"].map(|folder| std::fs::read_dir(source(folder)).unwrap());
    let plans = plans.into_iter().flatten().map(|file| file.unwrap().path());
    let documents = [
        ("report", ["finding.json", "failed.json", "store.json"].map(|name| sandbox.path(name)).to_vec()),
        ("comparison", vec![sandbox.path("ab.json")]),
        ("check", vec![sandbox.path("check.json")]),
        ("plan", plans.filter(|path| path.extension().is_some_and(|extension| extension == "toml")).collect()),
        ("policy", vec![source("tests/fixtures/formats/policy-v1.toml")]),
    ];
    let mut validate = sandbox.program("/usr/bin/python3");
    validate.arg(source("tests/e2e/validate.py"));
    for (kind, files) in documents {
        sandbox.write(kind, sandbox.kneepoint(&format!("schema {kind}")).exits(0).stdout);
        validate.args(files.iter().flat_map(|file| [kind.as_ref(), file.as_os_str()]));
    }
    sandbox.finish(&mut validate).exits(0);
}

#[test]
fn help_has_examples_and_completions_load() {
    let sandbox = Sandbox::new();
    sandbox.kneepoint("--help").exits(0).prints("kneepoint run");
    sandbox.kneepoint("--version").exits(0).prints(env!("CARGO_PKG_VERSION"));
    sandbox.write("completions", sandbox.kneepoint("completions bash").exits(0).stdout);
    let complete = r#"source completions; COMP_WORDS=(kneepoint run --lev); COMP_CWORD=2; _kneepoint kneepoint --lev run; echo "${COMPREPLY[@]}""#;
    assert_eq!(sandbox.finish(sandbox.program("bash").args(["-c", complete])).stdout, "--levels\n");
}
