use super::*;
use crate::plan::DEFAULT_PLAN;
use crate::report::Status;
use serde_json::{Value, json};

const FILE_SERVER: &str = r#"[targets.files]
command = ["python3", "-m", "http.server", "--bind", "127.0.0.1", "{{port}}"]
operations.get.http.path = "/"
"#;

fn root() -> (tempfile::TempDir, Root) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(DEFAULT_PLAN), FILE_SERVER).unwrap();
    let root = Root::open(folder.path()).unwrap();
    (folder, root)
}

fn submission(command: &str, options: Value) -> Submission {
    Submission { command: command.into(), options: serde_json::from_value(options).unwrap(), ..Submission::default() }
}

#[test]
fn options_become_the_flags_of_their_command_line() {
    let (_folder, root) = root();
    let words = |command, options| submission(command, options).words(&root).unwrap()[3..].join(" ");
    let options = json!({ "levels": [1.0, "2"], "quick": true, "pin": false, "seed": u64::MAX, "repeat": null, "write_p95_ms": 0.5 });
    assert_eq!(words("run", options), "--levels=1,2 --quick --seed=18446744073709551615 --submit-p95-ms=0.5");
    assert_eq!(
        words("find", json!({ "require": [5, "a=6"], "budget": "1m" })),
        "--require=5 --require=a=6 --budget=1m"
    );
    assert_eq!(
        words("ab", json!({ "base": { "a": 1, "b": true }, "candidate": "a=2" })),
        "--base=a=1 --base=b=true --candidate=a=2"
    );
}

/// A new flag that names a file or a server has to be confined to the root or withheld.
#[test]
fn the_only_flags_that_name_a_place_are_those_that_a_submission_guards() {
    let grammars: Vec<_> = crate::commands::measuring().map(Command::grammar).collect();
    let flags = grammars.iter().flat_map(|command| command.get_arguments());
    let places =
        flags.filter(|flag| flag.get_value_hint() != clap::ValueHint::Unknown).filter_map(|flag| flag.get_long());
    assert_eq!(
        Vec::from_iter(std::collections::BTreeSet::from_iter(places)),
        ["bin-dir", "history", "policy", "report", "temp-dir", "url"]
    );
}

#[test]
fn one_request_measures_at_a_time_and_a_cancelled_one_still_gives_its_report() {
    let ((_folder, root), service) = (root(), Service::new(Runner::new(), true));
    let long = submission("run", json!({ "levels": 1, "duration_secs": 600 }));
    let start = || service.start(service.accept_under(&root, &long, &|_| {})?, Cancel::new(), |_| {});
    let first = start().unwrap();
    assert!(start().err().unwrap().to_string().contains(&format!("run {} is still measuring", first.id)));
    assert!(first.result().is_err());

    service.jobs.close();
    let report = service.report(&first.id).unwrap();
    assert_eq!((report.status, report.cleanup_complete), (Status::Interrupted, true));
    assert!(start().err().unwrap().to_string().contains("shutting down"));
}
