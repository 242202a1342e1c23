//! A folder of saved runs. Each is a file of its own, so concurrent runs need no lock.

use super::destination::{unique_name, writable_folder, write_new};
use super::{Document, Format, Report, Warning, WarningKind};
use crate::error::Context as _;
use crate::{Error, Result};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// A run's file name, and its report without the trials.
pub(crate) type SavedRun = (String, Report);

/// Refuses a folder that a run could not be added to. Makes nothing.
pub(crate) fn check(dir: &Path) -> Result<()> {
    writable_folder(dir).map(drop).map_err(|cause| {
        Error::Refused(format!(
            "cannot keep a history in {}: {cause}. Choose a folder that you can write to",
            dir.display()
        ))
    })
}

pub(crate) fn add(dir: &Path, document: &dyn Document) -> Result<PathBuf> {
    let path = dir.join(unique_name(&document.header().started_at));
    write_new(&path, &document.render(Format::Json))
        .or_fail(format_args!("cannot add the run to {}", dir.display()))?;
    Ok(path)
}

/// Its JSON files, by name.
pub(crate) fn files(dir: &Path) -> Result<Vec<PathBuf>> {
    let listed =
        fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>());
    let mut paths: Vec<PathBuf> = listed.map_err(|cause| {
        let remedy = "Give a folder that `kneepoint run --history` has written to";
        Error::Refused(format!("cannot read the history in {}: {cause}. {remedy}", dir.display()))
    })?;
    paths.retain(|path| Format::of_path(path) == Some(Format::Json));
    paths.sort();
    Ok(paths)
}

/// Opening a pipe would wait for ever.
pub(crate) fn regular(path: &Path) -> Result<&Path> {
    let irregular = || Error::Refused(format!("cannot read {}: it is not a regular file", path.display()));
    path.is_file().then_some(path).ok_or_else(irregular)
}

/// Every run in the order of its file's name, and a warning for each JSON file that holds none.
pub(crate) fn read(dir: &Path) -> Result<(Vec<SavedRun>, Vec<Warning>)> {
    let (mut runs, mut warnings) = (Vec::new(), Vec::new());
    for path in files(dir)? {
        match regular(&path).and_then(Report::load) {
            Ok(report) => runs.push((name_of(&path), without_trials(report))),
            Err(cause) => warnings.push(passed_over(&cause)),
        }
    }
    Ok((runs, warnings))
}

pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn without_trials(mut report: Report) -> Report {
    for series in &mut report.series {
        series.estimate = None;
        for point in &mut series.points {
            point.trials = Vec::new();
        }
    }
    report
}

pub(crate) fn passed_over(cause: &Error) -> Warning {
    Warning {
        kind: WarningKind::DamagedFile,
        message: format!("Passed over a file: {cause}."),
        advice: "Move it out of the folder to end this warning.".into(),
    }
}

pub(crate) fn oldest_first(runs: &[SavedRun]) -> Vec<&SavedRun> {
    let mut sorted: Vec<&SavedRun> = runs.iter().collect();
    sorted.sort_by_cached_key(|&(file, report)| (humantime::parse_rfc3339(&report.started_at).ok(), file));
    sorted
}
