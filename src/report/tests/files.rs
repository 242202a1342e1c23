//! Reading and writing: nothing is overwritten, nothing is left behind, and a bad file is explained.

use super::samples;
use crate::Error;
use crate::report::*;
use std::fs;
use std::os::unix::fs::{PermissionsExt as _, symlink};
use std::path::{Path, PathBuf};

fn small() -> Report {
    Report {
        header: Header {
            started_at: "2026-01-05T09:00:00Z".into(),
            host: Host { cores: 2, ..Host::default() },
            ..Header::new(Report::KIND)
        },
        ..Report::default()
    }
}

fn names_in(dir: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn refusal<T: std::fmt::Debug>(result: crate::Result<T>) -> String {
    match result {
        Err(Error::Refused(message)) => message,
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn checking_makes_nothing_and_writing_makes_only_the_report() {
    let dir = tempfile::tempdir().unwrap();
    let paths = ["a/b/r.json", "a/b/r.HTML", "a/b/r.md", "a/b/r.xml", "a/b/r.csv"].map(|name| dir.path().join(name));
    let destinations = Destination::check_all(&paths).unwrap();
    history_folder::check(&dir.path().join("history/main")).unwrap();
    assert!(names_in(dir.path()).is_empty());

    let document = small();
    let ordinary = dir.path().join("ordinary");
    fs::write(&ordinary, "").unwrap();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode();
    for (destination, format) in destinations.iter().zip(super::FORMATS) {
        destination.write(&document).unwrap();
        assert_eq!(fs::read_to_string(destination.path()).unwrap(), document.render(format));
        assert_eq!(mode(destination.path()), mode(&ordinary));
    }
    assert_eq!(names_in(&dir.path().join("a/b")), ["r.HTML", "r.csv", "r.json", "r.md", "r.xml"]);
}

#[test]
fn a_path_that_cannot_take_a_new_report_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("old.json"), "kept").unwrap();
    symlink("nowhere", dir.path().join("dangling.json")).unwrap();
    symlink(".", dir.path().join("here")).unwrap();
    let long = format!("new/{}.json", "n".repeat(300));
    let cases: [(&[&str], &str); 11] = [
        (&["r.txt"], "names no format"),
        (&["r.json/"], "names no format"),
        (&["old.json"], "already exists"),
        (&["missing/../old.json"], "already exists"),
        (&["dangling.json"], "already exists"),
        (&["old.json/r.json"], "not a folder"),
        (&["dangling.json/r.json"], "not a folder"),
        (&[&long], "too long"),
        (&["r.json", "here/r.json"], "same path"),
        (&["r.json", "r.json/r.html"], "same path"),
        // A folder that even root cannot write to.
        (&[if cfg!(target_os = "linux") { "/proc/new/r.json" } else { "/dev/new/r.json" }], "no file can be made"),
    ];
    for (names, cause) in cases {
        let paths: Vec<PathBuf> = names.iter().map(|name| dir.path().join(name)).collect();
        let message = refusal(Destination::check_all(&paths));
        assert!(message.contains(cause), "{names:?}: {message}");
    }
    assert!(refusal(history_folder::check(&dir.path().join("old.json"))).contains("not a folder"));
    assert!(refusal(small().save(dir.path().join("old.json"))).contains("already exists"));
    assert_eq!(names_in(dir.path()), ["dangling.json", "here", "old.json"]);
    assert_eq!(fs::read_to_string(dir.path().join("old.json")).unwrap(), "kept");
}

#[test]
fn of_writers_that_race_for_one_path_exactly_one_wins() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("r.json");
    let destination = &Destination::check_all(std::slice::from_ref(&path)).unwrap()[0];
    let write = |writer: u32| {
        destination.write(&Report { header: Header { elapsed_ms: writer.into(), ..small().header }, ..small() })
    };
    let results: Vec<_> = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..8).map(|writer| scope.spawn(move || write(writer))).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    });
    let winners: Vec<f64> = (0..8).filter(|&writer| results[writer].is_ok()).map(|writer| writer as f64).collect();
    assert_eq!(winners, [Report::load(&path).unwrap().elapsed_ms]);
    assert!(write(9).unwrap_err().to_string().contains("not overwritten"));
    assert_eq!(names_in(dir.path()), ["r.json"]);
}

#[test]
fn a_rescue_goes_to_the_first_folder_that_takes_it() {
    let dir = tempfile::tempdir().unwrap();
    let blocked = dir.path().join("file");
    fs::write(&blocked, "").unwrap();
    let document = small();
    let path = destination::rescue_in(&document, &[blocked.clone(), dir.path().to_owned()]).unwrap();
    assert_eq!((path.parent(), Report::load(&path).unwrap()), (Some(dir.path()), document.clone()));
    assert!(destination::rescue_in(&document, &[blocked]).unwrap_err().to_string().contains("cannot save the results"));
}

#[test]
fn a_file_as_an_editor_saves_it_loads_and_unknown_fields_are_ignored() {
    let json =
        small().render(Format::Json).replacen('{', "{\"later\": [{\"x\": \"[[\\\"\"}],", 1).replace('\n', "\r\n");
    assert_eq!(super::parse(&format!("\u{feff}{json}")).unwrap().downcast(), Some(&small()));
}

#[test]
fn a_bad_file_is_refused_with_its_place_and_cause() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("r.json");
    let json = small().render(Format::Json);
    let deep = json.replacen('{', &format!("{{\n\"later\": {}", "[".repeat(100_000)), 1);
    let cases: [(Vec<u8>, &str); 10] = [
        ("".into(), "it is empty"),
        ("<!doctype html>".into(), "does not start with a JSON object"),
        (b"\xff\xfe{\0".into(), "save it as UTF-8"),
        (r#"{"name": "a package"}"#.into(), "without the `schema` and `kind`"),
        (r#"{"schema": 2, "kind": "capacity"}"#.into(), "schema 2, and this Kneepoint reads up to schema 1"),
        (json[..60].into(), "cut short at line 4"),
        (json.repeat(2).into(), "trailing characters"),
        (json.replace("\"cores\": 2", "\"cores\": \"two\"").into(), "in `host.cores`: invalid type"),
        (deep.into(), "at line 2 it nests deeper than the limit of 120"),
        (samples::history().render(Format::Json).into(), "its kind is `history`. Give a report of the kind `capacity`"),
    ];
    for (bytes, cause) in cases {
        fs::write(&path, bytes).unwrap();
        let message = refusal(Report::load(&path));
        assert!(message.contains(cause) && message.contains("r.json"), "{message}");
    }
    fs::File::create(&path).unwrap().set_len(load::MAX_BYTES + 1).unwrap();
    assert!(refusal(Report::load(&path)).contains("over the limit of 512 MiB"));
}

#[test]
fn a_history_keeps_every_run_in_order_and_passes_over_damage() {
    let dir = tempfile::tempdir().unwrap();
    let folder = dir.path().join("history");
    assert!(refusal(history_folder::read(&folder)).contains("--history"));
    let mut later = samples::application();
    later.started_at = "2026-02-01T00:00:00Z".into();
    for report in [&later, &small(), &small()] {
        history_folder::add(&folder, report).unwrap();
    }
    fs::write(folder.join("broken.json"), "{").unwrap();
    fs::write(folder.join("README.md"), "").unwrap();
    nix::unistd::mkfifo(&folder.join("pipe.json"), nix::sys::stat::Mode::S_IRWXU).unwrap();

    let (runs, warnings) = history_folder::read(&folder).unwrap();
    assert_eq!(runs.iter().map(|run| &run.0[..9]).collect::<Vec<_>>(), ["20260105T", "20260105T", "20260201T"]);
    let point = &runs[2].1.series[0].points[0];
    assert!(point.trials.is_empty() && point.throughput == later.series[0].points[0].throughput);
    assert!(warnings.iter().all(|warning| warning.kind == WarningKind::DamagedFile));
    assert!(matches!(&warnings[..], [a, b] if a.message.contains("broken.json") && b.message.contains("pipe.json")));
}
