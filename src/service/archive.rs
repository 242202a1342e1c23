//! The finished runs in a history folder, where a later process finds them. A run's id is its file's name.

use super::job::{About, FinishedJob, Job};
use super::listing::{Entry, RunFilter};
use super::saving::Saved;
use crate::error::Context as _;
use crate::report::history_folder::{self, SavedRun};
use crate::report::{Document, Format, Report, Warning, write_new};
use crate::{Cancel, Error, Result, commands, humanize};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

/// `history` and `compare` read the folder itself, and expect only capacity reports there.
const OTHER_KINDS: &str = "other";

/// A file as it was when it was last read.
type FileVersion = (PathBuf, u64, Option<SystemTime>);

/// A run's line in the list, and for a trend its capacity report without the trials.
type FileContents = Result<Arc<(Entry, Option<Report>)>>;

pub(crate) struct Archive {
    folder: PathBuf,
    /// The folder is Kneepoint's own choice, so it must not show as a change in the user's repository.
    hides_from_git: bool,
    /// Reading every report for each list would take CPU from the run under way.
    read: Mutex<HashMap<FileVersion, FileContents>>,
}

impl Archive {
    /// Makes nothing until a run is added.
    pub fn new(folder: PathBuf, hides_from_git: bool) -> Result<Self> {
        history_folder::check(&folder)?;
        Ok(Self { folder, hides_from_git, read: Mutex::default() })
    }

    pub(super) fn add(&self, id: &str, document: &dyn Document) -> Result<String> {
        let inner = if document.downcast::<Report>().is_some() { "" } else { OTHER_KINDS };
        let (path, ignore) = (self.folder.join(inner).join(format!("{id}.json")), self.folder.join(".gitignore"));
        let hidden = if self.hides_from_git && !ignore.exists() { write_new(&ignore, "*\n") } else { Ok(()) };
        let written = hidden.and_then(|()| write_new(&path, &document.render(Format::Json)));
        written.or_fail(format_args!("cannot add the run to {}", self.folder.display()))?;
        Ok(format!("Added {}", path.display()))
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let folders = [self.folder.clone(), self.folder.join(OTHER_KINDS)].into_iter().filter(|folder| folder.is_dir());
        Ok(folders.map(|folder| history_folder::files(&folder)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// The id is only compared with the files' names, and never made part of a path.
    pub(super) fn open(&self, id: &str) -> Result<Job> {
        let unknown =
            || Error::Refused(format!("there is no run `{}`; the list of runs has their ids", humanize::cut(id, 40)));
        load(&self.files()?.into_iter().find(|path| id_of(path) == id).ok_or_else(unknown)?)
    }

    /// In the order of the files' names.
    fn contents(&self) -> Result<Vec<(PathBuf, FileContents)>> {
        let mut read = self.read.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut known, mut all) = (std::mem::take(&mut *read), Vec::new());
        for path in self.files()? {
            let Ok(file) = path.metadata() else { continue };
            let version = (path.clone(), file.len(), file.modified().ok());
            let contents = known.remove(&version).unwrap_or_else(|| read_file(&path));
            read.insert(version, contents.clone());
            all.push((path, contents));
        }
        Ok(all)
    }

    /// The runs, and what is wrong with each file that holds none.
    pub(super) fn list(&self) -> Result<(Vec<Entry>, Vec<String>)> {
        let (mut runs, mut damaged) = (Vec::new(), Vec::new());
        for (_, contents) in self.contents()?.into_iter().rev() {
            match contents {
                Ok(run) => runs.push(run.0.clone()),
                Err(why) => damaged.push(why.to_string()),
            }
        }
        Ok((runs, damaged))
    }

    pub(super) fn reports(&self, filter: &RunFilter) -> Result<(Vec<SavedRun>, Vec<Warning>)> {
        let (mut reports, mut damaged) = (Vec::new(), Vec::new());
        for (path, contents) in self.contents()? {
            match contents.as_deref() {
                Ok((entry, Some(report))) if filter.admits(entry) => {
                    reports.push((history_folder::name_of(&path), report.clone()));
                }
                Ok(_) => {}
                Err(why) => damaged.push(history_folder::passed_over(why)),
            }
        }
        Ok((reports, damaged))
    }
}

fn read_file(path: &Path) -> FileContents {
    let job = load(path)?;
    let report = job.result()?.document.downcast().cloned().map(history_folder::without_trials);
    Ok(Arc::new((Entry::of(&job), report)))
}

fn id_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn load(path: &Path) -> Result<Job> {
    let document = commands::open(history_folder::regular(path)?)?;
    if !commands::measuring().any(|command| command.name == document.command()) {
        return Err(Error::Refused(format!("{} holds no run, but something made from saved ones", path.display())));
    }
    let about = About::new(
        document.command(),
        document.subject(),
        &document.header().started_at,
        &document.header().config.command,
    );
    let job = Job { id: id_of(path), ..Job::new(about, Cancel::new()) };
    job.end(Ok(FinishedJob { document, saved: Saved::default() }));
    Ok(job)
}
