//! Whether a side's server reads another version of a file that differs between the sides.
//!
//! A trial is only watched for anyone who opens such a file. If someone does, the server is started once more,
//! traced, to tell it from an editor or from the user's own server.

use super::installed_copies::InstalledCopies;
use super::variant::{made, may_alter_server};
use crate::git::has_ending;
use crate::process::{FileId, OpenWatch, trace_opens};
use crate::trial::runner::{TrialContext, TrialRunner};
use crate::{Result, humanize};
use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

/// A file that stands for one of the checkout's own.
pub(super) struct ForeignFile {
    /// What would be opened: `source`, or what Python compiled from it.
    pub path: PathBuf,
    source: PathBuf,
    own: PathBuf,
    origin: FileOrigin,
}

#[derive(Clone, Copy)]
enum FileOrigin {
    WorkingTree,
    /// `pip install .` copied it.
    Pip,
    NodeModules,
}

pub(super) struct ForeignFiles {
    files: Vec<ForeignFile>,
    watch: OpenWatch,
}

impl ForeignFiles {
    pub fn watch(variant: &TrialRunner, is_cleared: impl Fn(&Path) -> bool) -> Option<Self> {
        let (checkout, made) = (variant.checkout.as_ref()?, made(variant)?);
        let repository = &checkout.tree.repository.root;
        let (mut installed, mut files) = (InstalledCopies::find(variant, made, repository), Vec::new());
        for changed in checkout.all.differing() {
            let mut sources = Vec::new();
            if may_alter_server(&changed, variant) {
                sources.extend(installed.by_pip(&changed).into_iter().map(|copy| (copy, FileOrigin::Pip)));
                sources.extend(
                    installed.in_node_modules(&changed).into_iter().map(|copy| (copy, FileOrigin::NodeModules)),
                );
            }
            sources.push((repository.join(&changed), FileOrigin::WorkingTree));
            for (source, origin) in sources {
                for path in with_compiled(&source).into_iter().filter(|path| path.is_file() && !is_cleared(path)) {
                    files.push(ForeignFile { path, source: source.clone(), own: made.root.join(&changed), origin });
                }
            }
        }
        for own in checkout.build_output() {
            let Ok(inside) = own.strip_prefix(&made.root) else { continue };
            let path = repository.join(inside);
            if path.is_file() && !is_cleared(&path) {
                files.push(ForeignFile { source: path.clone(), path, own, origin: FileOrigin::WorkingTree });
            }
        }
        Some(Self { watch: watch(&files), files })
    }

    /// Those that may have been opened, and are not the same as the checkout's own.
    pub fn opened(self) -> Vec<ForeignFile> {
        let seen = self.files.into_iter().zip(self.watch.finish());
        let opened = seen.filter(|(_, was_opened)| *was_opened != Some(false)).map(|(file, _)| file);
        opened.filter(|file| fs::read(&file.source).ok() != fs::read(&file.own).ok()).collect()
    }
}

impl ForeignFile {
    pub fn describe(&self, side: &str) -> String {
        let (whose, remedy) = match self.origin {
            FileOrigin::WorkingTree => (
                "of your working tree",
                "Find the script, link or setting that leads there, and write that path from the plan's folder or \
                 from {{source}}",
            ),
            FileOrigin::NodeModules => (
                "that was copied into node_modules from another version",
                "Depend on the package with `link:` or as a workspace, or install it afresh in the plan's [build]",
            ),
            FileOrigin::Pip => (
                "that pip installed from another version",
                "Install the project with `pip install -e .`, or add `pip install .` to the plan's [build]",
            ),
        };
        format!(
            "the server of {side} did not run its own code: it read {}, a file {whose}, which differs between the \
             sides. {remedy}",
            humanize::printable(&self.source.display().to_string())
        )
    }
}

/// The first of the files that the variant's own servers open when they start and answer each call.
pub(super) fn used_by_server<'f>(
    files: &'f [ForeignFile],
    variant: &mut TrialRunner,
    context: &mut TrialContext<'_>,
) -> Result<Option<&'f ForeignFile>> {
    if files.is_empty() {
        return Ok(None);
    }
    let is_among =
        |file: &ForeignFile, ids: &HashSet<FileId>| FileId::of(&file.path).is_some_and(|id| ids.contains(&id));
    let (checked, opens) = trace_opens(|| variant.check(context));
    context.cancel.check()?;
    let is_whole = checked.is_ok() && opens.is_some();
    let opens = opens.unwrap_or_default();
    if let Some(used) = files.iter().find(|file| is_among(file, &opens.by_children)) {
        return Ok(Some(used));
    }
    if is_whole && !variant.resolved.target.servers.iter().any(|server| server.is_detached()) {
        return Ok(None);
    }
    let opened = opened_only_while_up(files, variant, context)?;
    Ok(opened.into_iter().find(|file| !is_among(file, &opens.by_this_process)))
}

/// For servers that cannot be traced, as in a container: the files that are opened each time that they are up, and
/// not in a pause of the same length.
fn opened_only_while_up<'f>(
    files: &'f [ForeignFile],
    variant: &mut TrialRunner,
    context: &mut TrialContext<'_>,
) -> Result<Vec<&'f ForeignFile>> {
    let mut suspects: BTreeSet<usize> = (0..files.len()).collect();
    for _ in 0..2 {
        let (while_up, began) = (watch(files), Instant::now());
        // A server that fails has opened its files all the same, and its trial reports the failure.
        let _ = variant.check(context);
        let (while_up, in_pause) = (while_up.finish(), watch(files));
        context.cancel.sleep(began.elapsed())?;
        let in_pause = in_pause.finish();
        suspects.retain(|&at| while_up[at] == Some(true) && in_pause[at] == Some(false));
        if suspects.is_empty() {
            break;
        }
    }
    Ok(suspects.into_iter().map(|at| &files[at]).collect())
}

fn watch(files: &[ForeignFile]) -> OpenWatch {
    OpenWatch::start(&files.iter().map(|file| file.path.as_path()).collect::<Vec<_>>())
}

/// Python does not open a source file whose compiled form is up to date.
fn with_compiled(source: &Path) -> Vec<PathBuf> {
    let mut paths = vec![source.to_owned()];
    if has_ending(source, "py") {
        let start = format!("{}.", source.file_stem().unwrap_or_default().display());
        let cached = fs::read_dir(source.with_file_name("__pycache__")).into_iter().flatten().flatten();
        paths.extend(
            cached.filter(|file| file.file_name().to_string_lossy().starts_with(&start)).map(|file| file.path()),
        );
    }
    paths
}
