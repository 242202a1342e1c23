//! Variants that are commits of the user's repository.

use crate::experiment::{CommitSource, Variant};
use crate::git::{Checkout, Checkouts, Repository, Tree};
use crate::record::{Commit, Git};
use crate::{Error, Plan, Result, Runner, process};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub struct Commits {
    pub repository: Repository,
    /// The plan's folder, counted from the repository's root, unless it lies outside.
    plan_folder: Option<PathBuf>,
    data_root: Option<Arc<OnceLock<PathBuf>>>,
    checkouts: Checkouts,
}

impl Commits {
    /// Of the repository that holds the plan; for a plan that uses `{{source}}` and is in none, of the current folder's.
    pub fn of(plan: &Plan, runner: &Runner) -> Result<Self> {
        if plan.is_of_reference_server()? {
            let remedy = "give the plan of your own server, or --url with the command that starts it";
            return Err(Error::Refused(format!("the reference server is not built from your commits; {remedy}")));
        }
        let folder = plan.location().0;
        let repository = Repository::around(folder).or_else(|_| Repository::around(Path::new(".")))?;
        let root = repository.root.canonicalize().unwrap_or(repository.root.clone());
        let plan_folder = folder.strip_prefix(&root).ok().map(PathBuf::from);
        if plan_folder.is_none() && !plan.mentions("source") {
            return Err(Error::Refused(format!(
                "the plan is outside the repository {}, so both sides would run the same files; move it in, or name \
                 the server's files with {{{{source}}}}",
                root.display()
            )));
        }
        if runner.temp_parent().canonicalize().is_ok_and(|temp| temp.starts_with(&root)) {
            let remedy = "give --temp-dir a folder outside it";
            return Err(Error::Refused(format!("the checkouts would be made inside {}; {remedy}", root.display())));
        }
        Ok(Self { repository, plan_folder, data_root: None, checkouts: Checkouts::default() })
    }

    /// The plan as a commit has it, if it has it. Its data then come from the first checkout too.
    pub fn plan_at(&mut self, plan: Plan, commit: &Commit) -> Result<Plan> {
        let path = self.plan_folder.as_ref().zip(plan.location().1).map(|(folder, file)| folder.join(file));
        let Some((text, path)) = path.and_then(|path| Some((self.repository.file(commit, &path)?, path))) else {
            return Ok(plan);
        };
        self.data_root = Some(Arc::default());
        plan.with_text(&format!("{}:{}", commit.short(), path.display()), &text)
    }

    /// `name` is the ref that the user gave for it, if any.
    pub fn at(&self, variant: Variant, commit: &Commit, name: Option<&str>) -> Result<Variant> {
        let git = Git {
            commit: commit.commit.clone(),
            branch: name.and_then(|name| self.repository.branch(name)),
            dirty: false,
        };
        self.place(variant, git, false)
    }

    pub fn working_tree(&self, variant: Variant) -> Result<Variant> {
        let head = self.repository.commit("the working tree", "HEAD")?.commit;
        let git = process::git_of(&self.repository.root).unwrap_or(Git { commit: head, ..Git::default() });
        self.place(variant, git, true)
    }

    fn place(&self, mut variant: Variant, git: Git, is_working: bool) -> Result<Variant> {
        if !variant.config().fresh_server {
            let remedy = "give the plan a `command` that starts it, or --url one after `--`";
            return Err(Error::Refused(format!("a server that already runs is the same for every commit; {remedy}")));
        }
        let tree = Tree { repository: self.repository.clone(), git: git.clone(), is_working };
        let (plan_folder, data_root) = (self.plan_folder.clone(), self.data_root.clone());
        variant.git = CommitSource::Known(Some(git));
        variant.trials.checkout =
            Some(Checkout { tree, plan_folder, data_root, all: self.checkouts.clone(), made: None });
        Ok(variant)
    }
}

/// The commits of two sides that were chosen by variables. A side has one only if a variable of its own is a path
/// into a checkout, and the other side's is not a path into the same.
pub fn of_variables(plan: &Plan, sides: [&[(String, String)]; 2]) -> [CommitSource; 2] {
    let checkout = |(_, value): &(String, String)| {
        let path = [plan.location().0, Path::new(".")].iter().find_map(|from| from.join(value).canonicalize().ok())?;
        let folder = if path.is_dir() { &path } else { path.parent()? };
        Some(Repository::around(folder).ok().filter(|_| !value.is_empty())?.root)
    };
    let [base, candidate] = sides.map(|settings| settings.iter().find_map(checkout));
    [&base, &candidate]
        .map(|own| CommitSource::Known(own.as_deref().filter(|_| base != candidate).and_then(process::git_of)))
}
