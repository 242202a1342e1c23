//! The request that makes a plan from a description of requests.

use super::new_files::{refuse_existing, write_new_files};
use super::root::Root;
use crate::error::Context as _;
use crate::import::{self, Checker, Draft, Environment, InputKind, PlanDestination};
use crate::plan::source::MAX_BYTES;
use crate::{Cancel, Error, Plan, Result, Runner};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

const REMEDY: &str = "move it away, or choose another name for the plan";

/// An import by a client, which may name files under the root folder and no command.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ImportRequest {
    /// An OpenAPI or Swagger document, a Postman collection, a HAR file, curl commands or an access log, by its path from
    /// the root folder.
    pub file: PathBuf,
    /// For a Postman collection, the exported environment that has its variables.
    pub environment: Option<PathBuf>,
    /// A new file under the root folder to write the plan to, such as capacity.toml. Without it, nothing is written.
    pub write_to: Option<PathBuf>,
}

/// A plan that was made from a description of requests.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Imported {
    /// What the input was.
    pub source: InputKind,
    /// The plan's path.
    pub plan: String,
    /// The plan.
    pub text: String,
    /// The number of rows in each of its data files, by path.
    pub data_files: IndexMap<String, usize>,
    /// Whether the plan and its data files were written. They are not after a check that failed.
    pub written: bool,
    /// How many operations it has that are not commented out.
    pub operations: usize,
    /// The environment variables that it takes its secrets from.
    pub variables: Vec<String>,
    /// What is commented out or left out, each with its name and the reason.
    pub left_out: Vec<String>,
    /// Whether each call that is not commented out has been made, and has worked.
    pub checked: bool,
    /// The writes that the check sent, some of them several times. It sent no other, and undid none.
    pub sent_writes: Vec<String>,
    /// The variables without which it could not be checked.
    pub unset: Vec<String>,
    /// Why the check did not come to a plan that works.
    pub error: Option<String>,
}

/// A file to import, or a stream.
pub(crate) struct Input {
    pub name: String,
    pub bytes: Box<dyn Read>,
}

impl Input {
    /// `path` is where the file that the user calls `named` is.
    pub fn open(named: &Path, path: &Path) -> Result<Self> {
        let name = named.display().to_string();
        let file = File::open(path).or_refuse(format_args!("cannot read {name}"))?;
        Ok(Self { name, bytes: Box::new(file) })
    }
}

/// An input that has been read.
pub(crate) struct Import {
    draft: Draft,
    to: PlanDestination,
    /// The folder that the command and the input's own file names count from.
    working: PathBuf,
    writes: bool,
    /// The variables for lack of which the check tried nothing, or why it failed.
    checked: Option<Result<Vec<String>>>,
    sent_writes: Vec<String>,
}

impl Import {
    /// `environment` is that of a Postman collection.
    pub fn read(
        input: Input,
        environment: Option<Input>,
        working: &Path,
        plan: PathBuf,
        command: Vec<String>,
        writes: bool,
    ) -> Result<Self> {
        if writes {
            refuse_existing(&plan, REMEDY)?;
        }
        let environment: Option<Environment> =
            environment.map(|file| import::read_environment(&file.name, file.bytes)).transpose()?;
        let mut draft = import::read(&input.name, input.bytes, environment.as_ref())?;
        draft.make_acceptable(&input.name, &|text| {
            Runner::new().admit_preflight(&Plan::parse(text, working)?).map(drop)
        })?;
        let to =
            PlanDestination { back: way_back(working, plan.parent().unwrap_or(&plan)), plan, command, project: None };
        Ok(Self { draft, to, working: working.into(), writes, checked: None, sent_writes: Vec::new() })
    }

    pub(super) fn check(&mut self, runner: &Runner, cancel: Cancel) -> Result<()> {
        let runner = runner.clone().cancel_with(cancel).keeping_prepared_data()?;
        self.draft.data_paths(&self.to).try_for_each(|path| refuse_existing(&path, REMEDY))?;
        // The plan's folder is made only once there is a plan to put in it.
        let (mut folder, mut to) = (self.working.join(self.to.plan.parent().unwrap_or(Path::new(""))), self.to.clone());
        if !folder.is_dir() {
            (folder, to.back) = (self.working.clone(), PathBuf::new());
        }
        let check =
            |text: &str| runner.conduct(runner.admit_preflight(&Plan::parse(text, &folder)?)?)?[0].take_preflight();
        let checker = Checker { to: &to, check: &check, sent_writes: Default::default() };
        let mut tried = self.draft.clone();
        let outcome = checker.try_out(&mut tried);
        self.sent_writes = checker.sent_writes.take().into_iter().collect();
        match outcome {
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error @ Error::Refused(_)) if self.sent_writes.is_empty() => return Err(error),
            Err(error) => self.checked = Some(Err(error)),
            Ok(unset) => {
                let nothing = || Error::Failed("no call worked".into());
                self.checked = Some((tried.operation_count() > 0).then_some(unset).ok_or_else(nothing));
                self.draft = tried;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Imported> {
        let files = self.draft.files(&self.to);
        let has_failed = matches!(self.checked, Some(Err(_)));
        if !has_failed {
            if files[0].1.len() as u64 > MAX_BYTES {
                let limit = MAX_BYTES >> 20;
                return Err(Error::Refused(format!("the plan would be over the limit of {limit} MiB; import a part")));
            }
            Plan::parse(&files[0].1, "").or_refuse("the input gives no plan that Kneepoint accepts")?;
        }
        if self.writes && !has_failed {
            write_new_files(&files, REMEDY)?;
        }
        Ok(Imported {
            source: self.draft.kind,
            plan: self.to.plan.display().to_string(),
            text: files[0].1.clone(),
            data_files: files[1..]
                .iter()
                .map(|(path, text)| (path.display().to_string(), text.lines().count() - 1))
                .collect(),
            written: self.writes && !has_failed,
            operations: self.draft.operation_count(),
            variables: self.draft.variables().into_iter().collect(),
            left_out: self.draft.omissions(),
            checked: matches!(&self.checked, Some(Ok(unset)) if unset.is_empty()),
            sent_writes: self.sent_writes,
            error: self.checked.clone().and_then(Result::err).map(|error| error.to_string()),
            unset: self.checked.and_then(Result::ok).unwrap_or_default(),
        })
    }
}

impl ImportRequest {
    pub fn answer(self, root: &Root) -> Result<Imported> {
        let open = |named: &Path| Input::open(named, &root.file(named)?);
        let (input, environment) = (open(&self.file)?, self.environment.as_deref().map(open).transpose()?);
        let plan = root.locate(self.write_to.as_deref().unwrap_or(crate::plan::DEFAULT_PLAN.as_ref()))?;
        let import = Import::read(input, environment, root.path(), plan, Vec::new(), self.write_to.is_some())?;
        import.draft.data_paths(&import.to).try_for_each(|path| root.locate(&path).map(drop))?;
        let imported = import.finish()?;
        let data_files = imported.data_files.iter().map(|(path, rows)| (root.shortened(path), *rows)).collect();
        Ok(Imported { plan: root.shortened(&imported.plan), data_files, ..imported })
    }
}

/// Relative if `folder` is under `working`, so that both can move together.
fn way_back(working: &Path, folder: &Path) -> PathBuf {
    let folder = working.join(folder);
    let real = folder.canonicalize().unwrap_or(folder);
    match real.strip_prefix(working) {
        Ok(down) if down.components().all(|part| matches!(part, Component::Normal(_))) => {
            down.iter().map(|_| "..").collect()
        }
        _ => working.into(),
    }
}
