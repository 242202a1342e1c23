//! `ab` between git refs and `bisect`, on repositories whose commits differ by a factor of five.

use crate::support::json::{each, items, point, text};
use crate::support::{Outcome, Running, Sandbox, WORK, source};
use nix::sys::signal::Signal;
use serde_json::json;
use std::process::Command;

/// The plan's own short trials apply.
fn command(sandbox: &Sandbox, words: &str) -> Command {
    let mut command = sandbox.command(words);
    command.args(["--allow-debug", "--temp-dir"]).arg(sandbox.runs());
    command
}

#[track_caller]
fn run(sandbox: &Sandbox, words: &str) -> Outcome {
    sandbox.finish(&mut command(sandbox, words))
}

/// All that a user could see change.
fn state(sandbox: &Sandbox) -> String {
    let listing = "find app -type f -printf '%p %s %T@\\n' | sort";
    Running::start(sandbox.program("sh").args(["-c", listing])).wait().exits(0).stdout
}

#[test]
fn the_working_tree_is_compared_with_a_ref_and_left_as_it_was() {
    let sandbox = Sandbox::new();
    let main = sandbox.repository("app");
    sandbox.git("app", &["switch", "--create", "change"]);
    let head = sandbox.commit("app", "Prepare", &[("ms", "3")]);
    sandbox.write("app/ms", "10");
    let before = state(&sandbox);
    let outcome = run(&sandbox, "ab app/capacity.toml --base-ref main --min-change 50% --json --report ab.md").exits(1);
    let outcome = outcome.says("Building main");
    let comparison = outcome.json();
    assert_eq!((sandbox.events(), state(&sandbox)), (vec!["10".into(), "2".into()], before));
    assert_eq!(comparison["base"]["git"], json!({ "commit": main, "branch": "main", "dirty": false }));
    assert_eq!(comparison["candidate"]["git"], json!({ "commit": head, "branch": "change", "dirty": true }));
    assert_eq!(
        (&comparison["paired"]["pairing"], &comparison["paired"]["budget_ms"]),
        (&json!("slices"), &json!(120e3))
    );
    assert!(point(&comparison["base"]["report"], 0)["trials"][0]["slices"].as_u64() > Some(0));
    let headline = sandbox.read("ab.md").lines().next().unwrap().to_owned();
    assert!(
        headline.starts_with("## Regression, throughput −") && headline.ends_with("%: the working tree against main")
    );
}

#[test]
fn both_sides_use_the_plan_and_the_data_of_the_candidates_commit() {
    let sandbox = Sandbox::new();
    sandbox.repository("app");
    let old_plan = sandbox.read("app/capacity.toml");
    let plan =
        old_plan.replace(WORK, "data.pages.file = 'pages.csv'\noperations.page.http.path = '/page/{{data.pages.n}}'\n");
    sandbox.commit("app", "Ask for pages", &[("capacity.toml", &plan), ("pages.csv", "n\n1\n")]);
    sandbox.write("app/capacity.toml", old_plan);
    sandbox.write("app/pages.csv", "n\nno-such-page\n");
    let comparison =
        run(&sandbox, "ab app/capacity.toml --base-ref HEAD~1 --candidate-ref HEAD --repeat 2 --json").exits(5).json();
    for report in ["base", "candidate"].map(|side| &comparison[side]["report"]) {
        assert_eq!((&report["series"][0]["workload"], &point(report, 0)["errors"]), (&json!("page"), &json!(0)));
    }
}

#[test]
fn a_kill_during_a_build_leaves_nothing_and_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.repository("app");
    let plan = sandbox.read("app/capacity.toml").replace("cat built >> $0", "echo building >> $0; sleep 600");
    sandbox.write("app/capacity.toml", plan);
    let before = state(&sandbox);
    let mut running = Running::start(&mut command(&sandbox, "ab app/capacity.toml --base-ref main"));
    sandbox.await_event(&mut running, "building", 1);
    running.signal(Signal::SIGKILL);
    running.wait();
    assert!(crate::support::eventually(|| sandbox.leftovers().is_empty()), "{:?}", sandbox.leftovers());
    assert_eq!(state(&sandbox), before);
}

#[test]
fn a_failed_build_an_unknown_ref_and_a_shallow_clone_each_get_a_remedy() {
    let sandbox = Sandbox::new();
    sandbox.repository("app");
    sandbox.commit("app", "Break", &[("ms", "slow")]);
    let failed = run(&sandbox, "ab app/capacity.toml --base-ref HEAD~1").exits(4);
    failed.prints("the build of the working tree failed").prints("Fix that commit").prints("ms is no number");
    run(&sandbox, "ab app/capacity.toml --base-ref mian").refuses("no commit `mian`").says("git branch --all");
    run(&sandbox, "ab app/capacity.toml --candidate-ref main").refuses("give --base-ref REF");
    run(&sandbox, "bisect app/capacity.toml --good HEAD --bad HEAD~1").refuses("Swap them");
    sandbox.git(".", &["clone", "--depth=1", &format!("file://{}", sandbox.path("app").display()), "shallow"]);
    run(&sandbox, "ab shallow/capacity.toml --base-ref HEAD~1").refuses("git fetch --unshallow");
    sandbox.write("policy.toml", "max_duration = '1m'");
    run(&sandbox, "bisect app/capacity.toml --good HEAD~1 --policy policy.toml").refuses("the --budget is 10 min");
}

#[test]
fn a_dry_run_shows_the_terms_and_builds_nothing_and_a_plain_run_builds_once() {
    let sandbox = Sandbox::new();
    sandbox.repository("app");
    sandbox.commit("app", "Go on", &[]);
    run(&sandbox, "ab app/capacity.toml --base-ref HEAD~1 --dry-run")
        .exits(0)
        .prints("Up to 120 s")
        .prints("first runs: sh");
    run(&sandbox, "bisect app/capacity.toml --good HEAD~1 --dry-run").exits(0).prints("Bisection of 1 commit");
    assert!(sandbox.events().is_empty());
    run(&sandbox, "run app/capacity.toml --min-samples 1").exits(0);
    sandbox.kneepoint("check app/capacity.toml").exits(0);
    assert_eq!(sandbox.events(), ["2", "2"]);
}

#[test]
fn bisect_passes_over_a_commit_that_does_not_build_and_finds_the_slow_one() {
    let sandbox = Sandbox::new();
    sandbox.repository("app");
    let commits = [("Tidy", "2"), ("Break", "slow"), ("Mend", "2"), ("Slow down", "10")];
    let ids = commits.map(|(subject, ms)| sandbox.commit("app", subject, &[("ms", ms)]));
    let before = state(&sandbox);
    let words = "bisect app/capacity.toml --good HEAD~4 --min-change 50% --json --report b.json";
    let found = run(&sandbox, words).exits(1).says("Skipping").json();
    assert_eq!((&found["culprit"]["commit"], &found["culprit"]["subject"]), (&json!(ids[3]), &json!("Slow down")));
    assert!(items(&found["culprit"]["interval"])[1].as_f64() < Some(1.0));
    assert_eq!((&each(&found["steps"], "reading")[1], state(&sandbox)), (&json!("skipped"), before));
    sandbox.kneepoint("report b.json").exits(0).prints("(Slow down): against its parent");
}

#[test]
fn bisect_names_a_commit_that_gives_wrong_answers_and_exits_as_for_any_finding() {
    let sandbox = Sandbox::new();
    sandbox.repository("app");
    let plan = sandbox.read("app/capacity.toml").replace("$(cat $2)", "$(cat $2 ${2%built}fault)");
    sandbox.commit("app", "Take flags", &[("capacity.toml", &plan), ("fault", "")]);
    let wrong = sandbox.commit("app", "Answer wrongly", &[("fault", "--fault wrong-body --at 3")]);
    let found = run(&sandbox, "bisect app/capacity.toml --good HEAD~1 --json --report b.xml").exits(3).json();
    assert_eq!([&found["result"], &found["outcome"], &found["culprit"]["commit"]], ["finding", "found", &wrong]);
    assert_eq!(found["gates_passed"], false);
    for finding in [&found["findings"][0], items(&found["findings"]).last().unwrap()] {
        assert!(text(&finding["message"]).contains("(Answer wrongly): "), "{finding}");
    }
    assert!(sandbox.read("b.xml").contains("(Answer wrongly): "));
}

#[test]
fn sides_that_cannot_be_up_together_are_measured_in_turn_and_it_says_why() {
    let sandbox = Sandbox::new();
    let fixture = sandbox.fixture_command("", "--say {{var.side}}");
    sandbox.write("lock", "");
    let command = fixture.replacen('[', r#"["flock", "--nonblock", "{{plan_dir}}/lock", "#, 1);
    sandbox.write("capacity.toml", format!("[targets.fixture]\ncommand = {command}\n{WORK}"));
    let comparison =
        sandbox.measure("ab --base side=a --candidate side=b --levels 1 --repeat 2 --pairing slices").exits(5).json();
    assert_eq!(comparison["paired"]["pairing"], "trials");
    assert!(text(&comparison["sentence"]).contains("because the second server did not start beside the first"));
    assert_eq!((&comparison["changes"][0]["pairs"], &comparison["base"]["git"]), (&json!(2), &json!(null)));
}

#[test]
fn sides_that_variables_choose_are_labelled_with_their_own_commits() {
    let sandbox = Sandbox::with_plan("--say {{var.source}}", WORK);
    let [old, _] = ["old", "new"].map(|folder| sandbox.repository(folder));
    let new = sandbox.commit("new", "Go on", &[]);
    let words = "ab --base source=old/ms --candidate source=new/ms --levels 1 --pairing together";
    let comparison = sandbox.measure(words).exits(5).json();
    assert_eq!(
        (&comparison["base"]["git"]["commit"], &comparison["candidate"]["git"]["commit"]),
        (&json!(old), &json!(new))
    );
    assert_eq!(comparison["paired"]["pairing"], "together");
}

#[test]
fn the_documented_workflow_fails_a_slower_pull_request_and_passes_another() {
    let manual = std::fs::read_to_string(source("docs/ci.md")).unwrap();
    let step = manual.split_once("- name: Compare with the base branch").unwrap().1.split_once("run: |\n").unwrap().1;
    let script: String =
        step.lines().take_while(|line| line.starts_with("          ")).flat_map(|line| [line.trim(), "\n"]).collect();
    assert_gates(&script);
}

#[test]
fn the_action_fails_a_slower_pull_request_and_passes_another() {
    assert_gates(&format!("ARGS='--levels \"1\"' {}", source("scripts/gate.sh").display()));
}

fn assert_gates(script: &str) {
    let sandbox = Sandbox::new();
    sandbox.repository("origin");
    sandbox.git(".", &["clone", "origin", "app"]);
    let wrapper = format!("#!/bin/sh\nexec {} \"$@\" --allow-debug --min-change 50%\n", crate::support::KNEEPOINT);
    sandbox.write("bin/kneepoint", wrapper);
    sandbox.finish(sandbox.program("chmod").args(["+x", "bin/kneepoint"])).exits(0);
    for (ms, exit, verdict) in [("10", 1, "## Regression"), ("0", 0, "## Improvement")] {
        sandbox.commit("app", "Change", &[("ms", ms)]);
        sandbox.open_folder(ms);
        let mut shell = sandbox.program("bash");
        shell.args(["-e", "-c", script]).current_dir(sandbox.path("app")).env("GITHUB_BASE_REF", "main");
        shell.env("PATH", format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()));
        shell.env("RUNNER_TEMP", sandbox.path(ms)).env("GITHUB_STEP_SUMMARY", sandbox.path(ms).join("page"));
        sandbox.finish(&mut shell).exits(exit);
        assert!(sandbox.read(&format!("{ms}/page")).starts_with(verdict));
    }
}

#[test]
fn builds_that_would_give_both_sides_one_server_are_caught() {
    let sandbox = Sandbox::new();
    sandbox.repository("app");
    sandbox.commit("app", "Slow down", &[("ms", "10")]);
    let (plan, program) = (sandbox.read("app/capacity.toml"), sandbox.path("installed"));
    let installs = format!(
        "build.run = ['install', 'ms', {program:?}]\n[targets.fixture]\ncommand = [{program:?}, '{{{{port}}}}']\n{WORK}"
    );
    sandbox.write("app/capacity.toml", installs);
    run(&sandbox, "ab app/capacity.toml --base-ref HEAD~1").exits(4).prints("the build of HEAD~1 failed: it replaced");

    sandbox.write("app/capacity.toml", plan.replace("{{plan_dir}}/built", "{{env.ROOT}}/ms"));
    let mut from_the_environment = command(&sandbox, "ab app/capacity.toml --base-ref HEAD~1 --min-change 50%");
    sandbox.finish(from_the_environment.env("ROOT", sandbox.path("app"))).exits(1);
}

#[test]
fn a_build_inside_a_git_hook_does_not_act_on_the_users_repository() {
    let sandbox = Sandbox::new();
    sandbox.repository("app");
    let plan = sandbox.read("app/capacity.toml").replace("cat built >> $0", "git add --force built && git tag built");
    sandbox.commit("app", "Use git in the build", &[("capacity.toml", &plan)]);
    let (before, mut in_hook) = (state(&sandbox), command(&sandbox, "ab app/capacity.toml --base-ref HEAD --repeat 1"));
    in_hook.env("GIT_DIR", sandbox.path("app/.git")).env("GIT_INDEX_FILE", sandbox.path("app/.git/index"));
    sandbox.finish(&mut in_hook).exits(5);
    assert_eq!(state(&sandbox), before);
}

#[test]
fn steps_marked_once_belong_to_the_build_so_a_commit_that_fails_them_is_skipped() {
    let sandbox = Sandbox::new();
    sandbox.repository("app");
    let plan = sandbox.read("app/capacity.toml") + "setup = [{ run = ['grep', '-vx', '3', 'ms'], once = true }]\n";
    // Errors show in a few pairs at any pace of the machine, which a slowdown does not.
    let plan = plan.replace("--service-ms $(cat $2)", "$(grep -qx 10 $2 && echo --fault unavailable --from 2)");
    sandbox.commit("app", "Fail the step", &[("ms", "3"), ("capacity.toml", &plan)]);
    sandbox.commit("app", "Refuse requests", &[("ms", "10")]);
    let found = run(&sandbox, "bisect app/capacity.toml --good HEAD~2 --json --report b.html").exits(5).json();
    assert_eq!(each(&found["suspects"], "subject"), json!(["Fail the step", "Refuse requests"]));
    assert!(text(&found["sentence"]).contains("could not be built or measured."), "{}", found["sentence"]);
    let mut page = sandbox.page("b.html");
    page.sees_in(".answer dd.doubt", "range");
    page.sees_in(".answer dl", "2 commits");
    for suspect in items(&found["suspects"]) {
        page.sees_in(".notes", &format!("{}: {}", &text(&suspect["commit"])[..10], text(&suspect["subject"])));
    }
    page.counts("tr.marked, .chart .rule", "== 0");
}
