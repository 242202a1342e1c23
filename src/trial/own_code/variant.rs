//! What all parts of the check ask of a variant: its checkout, and which of its files may alter its server.

use crate::Error;
use crate::git::{Made, has_ending, is_named};
use crate::trial::runner::TrialRunner;
use std::path::Path;

pub(super) fn made(variant: &TrialRunner) -> Option<&Made> {
    variant.checkout.as_ref()?.made.as_deref()
}

pub(super) fn no_verdict(cause: String) -> Error {
    Error::Failed(format!("there is no verdict, because {cause}"))
}

/// False for documents, tests, the plan and the settings of git and CI.
pub(super) fn may_alter_server(file: &Path, variant: &TrialRunner) -> bool {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let plan = variant.resolved.config.plan_file.as_deref().map(|plan| plan.rsplit([':', '/']).next().unwrap_or(plan));
    !(has_ending(file, "md rst adoc")
        || ["README", "LICENSE", "CHANGELOG", "NOTICE", ".git"].iter().any(|start| stem.starts_with(start))
        || ["_test", ".test", ".spec"].iter().any(|end| stem.ends_with(end))
        || stem.starts_with("test_")
        || file.ancestors().skip(1).any(|folder| is_beside_server(folder, variant))
        || plan.is_some_and(|plan| file.ends_with(plan)))
}

/// Deeper down, a folder with such a name may well be a part of the server, as `shop/docs/views.py` is.
fn is_beside_server(folder: &Path, variant: &TrialRunner) -> bool {
    if !is_named(folder, ".github benches doc docs examples test tests") {
        return false;
    }
    let plan_folder = variant.checkout.as_ref().and_then(|checkout| checkout.plan_folder.as_deref());
    let plan_folder = plan_folder.unwrap_or(Path::new(""));
    let is_at_top = folder.parent().is_some_and(|parent| parent == Path::new("") || parent == plan_folder);
    let whole = made(variant).map(|made| made.root.join(folder)).unwrap_or_default();
    let holds_server = variant.commands.iter().filter(|(_, server)| server.is_some()).any(|(command, _)| {
        let mut paths = command.argv.iter().flat_map(|word| word.split(' ')).filter(|word| word.contains('/'));
        command.cwd.starts_with(&whole) || paths.any(|path| command.cwd.join(path).starts_with(&whole))
    });
    is_at_top && !plan_folder.starts_with(folder) && !holds_server
}
