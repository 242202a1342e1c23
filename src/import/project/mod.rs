//! A plan from a web project's own files. It reads them, and starts nothing.
//!
//! The user's own database must never be reached. So every variable that names a store is pointed at a private one,
//! and whatever in the source could undo that is an obstacle, with which nothing is run. The plan's first step
//! reads the project again in the server's environment, so the same holds for every later run.

mod app;
mod data;
mod declared;
mod environment;
mod frameworks;
mod guard;
mod operations;
mod pages;
#[cfg(test)]
mod tests;
mod text;
mod tree;

pub(crate) use data::address::PrivatePlaces;

use super::writer::PlanDestination;
use crate::humanize::list;
use crate::{Error, Result};
use app::{Facts, SetupPhase, Startup};
use data::address::CLOSED_PORT;
use data::compose::Compose;
use data::obstacles::Audit;
use data::redirects::{Redirect, Services, named_database, redirect};
use data::store::StoreKind;
use data::variables::{MentionKind, Variables};
use frameworks::{Framework, database_with_a_driver};
use indexmap::IndexMap;
use regex::regex;
use std::path::Path;
use tree::SourceTree;

pub(crate) struct Project {
    tree: SourceTree,
    framework: Framework,
    variables: Variables,
    redirects: Vec<Redirect>,
    services: Services,
    app: Startup,
    /// Why the server could reach the user's own data. Each says what to change in which file.
    pub obstacles: Vec<String>,
}

/// The database that a name such as `DB_HOST` means, and what shows that. A server wins over a file, which is
/// what projects use in development.
fn main_database(
    framework: Framework,
    tree: &SourceTree,
    variables: &Variables,
    compose: &Compose,
    dependencies: &str,
) -> Option<(StoreKind, String)> {
    let configured = framework.configured_database(tree);
    let container = compose.containers.iter().find(|container| container.store.is_sql_server());
    let container = container.map(|container| (container.store, container.file.clone()));
    let driver = database_with_a_driver(dependencies).map(|store| (store, "the dependencies".to_owned()));
    let has_variable = variables.all.contains_key("DATABASE_URL") || dependencies.contains("dj-database-url");
    if matches!(configured, Some((StoreKind::File, _))) && !has_variable {
        return configured;
    }
    let named = named_database(variables);
    let server = [&configured, &named, &container].into_iter().flatten().find(|(store, _)| *store != StoreKind::File);
    server.cloned().or(named).or(driver).or(configured)
}

impl Project {
    /// `inherited` is the environment that the server would start from. No file outside `boundary` is read.
    pub fn read(folder: &Path, boundary: Option<&Path>, inherited: &[(String, String)]) -> Result<Self> {
        let tree = SourceTree::read(folder, boundary)?;
        let (framework, compose, dependencies) = (Framework::of(&tree), Compose::read(&tree), tree.dependencies());
        let mut variables = Variables::read(&tree);
        if framework.is_jvm() && dependencies.contains("springframework") {
            variables.add_spring_properties(&tree);
        }
        for (file, name, value) in &compose.variables {
            variables.add(name, MentionKind::Compose, file, value);
        }
        let database = main_database(framework, &tree, &variables, &compose, &dependencies);
        let main = database.as_ref().map(|(store, _)| *store);
        framework.add_conventions(&tree, &dependencies, main, &mut variables);
        for (name, value) in inherited {
            variables.add(name, MentionKind::Inherited, "the environment", value);
        }
        let containers = compose.containers.iter().map(|container| container.store);
        let needed: Vec<StoreKind> =
            main.into_iter().chain(containers.filter(|store| *store == StoreKind::Redis)).collect();
        let (redirects, services) =
            redirect(&variables, &compose, &framework.habits(main, &dependencies, &compose), &needed);

        let facts =
            Facts { tree: &tree, variables: &variables, services: &services, main, dependencies: &dependencies };
        let mut app = framework.app(&facts, &compose);
        for redirect in &redirects {
            app.set(&redirect.name, &redirect.value);
        }
        environment::set_port(&mut app, &facts);
        environment::set_others(&mut app, &facts);
        app.unknown.extend(compose.problems);

        let is_asked = |file: &str| framework.answers_for(file);
        let audit = Audit {
            tree: &tree,
            variables: &variables,
            redirects: &redirects,
            shell_lines: &app.shell_lines,
            is_asked: if matches!(framework, Framework::Django | Framework::Rails) { Some(&is_asked) } else { None },
            runs_as_production: matches!(framework, Framework::Node | Framework::Rails),
            main,
        };
        let obstacles = [framework.obstacles(&tree), audit.obstacles()].concat();
        let mut project = Self { tree, framework, variables, redirects, services, app, obstacles };
        project.explain(database);
        Ok(project)
    }

    /// Says where the command and the services come from, and what the plan lacks.
    fn explain(&mut self, database: Option<(StoreKind, String)>) {
        let mut said = vec![format!("The command is {}.", self.app.command_origin)];
        for store in self.services.keys() {
            let named_by = self
                .redirects
                .iter()
                .find(|redirect| redirect.store == *store && redirect.part.locates())
                .map(|redirect| &redirect.name);
            let sign = database.as_ref().filter(|(main, _)| main == store).map(|(_, sign)| sign).or(named_by);
            let sign = sign.map_or("the compose file", String::as_str);
            said.push(format!("It uses {}, going by {sign}. Each trial gets a private one.", store.name()));
        }
        if matches!(database, Some((StoreKind::File, _))) {
            said.push("It uses SQLite. Each trial gets a new file, and your own is left alone.".into());
        }
        self.app.guessed.splice(..0, said);
        let mut closed: IndexMap<StoreKind, Vec<&str>> = IndexMap::new();
        for redirect in self.redirects.iter().filter(|redirect| redirect.part.locates() && !redirect.is_only_inherited)
        {
            if matches!(redirect.store, StoreKind::Other(_)) {
                closed.entry(redirect.store).or_default().push(&redirect.name);
            }
        }
        for (store, names) in closed {
            self.app.unknown.push(format!(
                "Kneepoint cannot start {}, so the plan points {} at a closed port. If the operations need it, add a \
                 service for it.",
                store.name(),
                list(names)
            ));
        }
        if database.is_some() && !self.app.has_step(&[SetupPhase::Seed]) {
            let lacks = if self.app.migrates() || !self.app.load.is_empty() { "seeds" } else { "migrations or seeds" };
            let remedy = if self.services.values().any(|name| *name == "db") {
                "Give services.db a dump to `load`"
            } else {
                "Add some to `setup`"
            };
            self.app.unknown.push(format!(
                "No {lacks} were found, and a database with few rows is faster than a real one. {remedy}."
            ));
        }
    }

    /// Refuses a folder that does not say how its server starts.
    pub fn require_a_command(&self) -> Result<()> {
        if !self.app.command.is_empty() {
            return Ok(());
        }
        let marks = regex!(
            r"^([\w-]+/){1,2}(Procfile|package\.json|pyproject\.toml|requirements\.txt|Gemfile|go\.mod|Cargo\.toml|pom\.xml)$"
        );
        let mut folders: Vec<&str> =
            self.tree.paths(marks).iter().filter_map(|path| Some(path.rsplit_once('/')?.0)).collect();
        folders.dedup();
        folders.truncate(6);
        let cause = self.app.why_no_command.as_deref().unwrap_or(
            "It has no Procfile, `start` script, manage.py, FastAPI or Flask app, Rails app, pom.xml, build.gradle, \
             go.mod, Cargo.toml or Dockerfile with a CMD.",
        );
        let inside =
            if folders.is_empty() { String::new() } else { format!(" There may be a project in {}.", list(folders)) };
        Err(Error::Refused(format!(
            "cannot tell how to start a server in {}. {cause}{inside} For a plan to fill in yourself, run `kneepoint init http`.",
            self.tree.folder.display()
        )))
    }

    pub fn described(&self) -> &'static str {
        self.framework.described()
    }

    pub fn folder(&self) -> &Path {
        &self.tree.folder
    }

    pub fn guessed(&self) -> &[String] {
        &self.app.guessed
    }

    pub fn unknown(&self) -> &[String] {
        &self.app.unknown
    }

    /// The variables that the plan points away from the user's own stores.
    pub fn redirected(&self) -> Vec<String> {
        self.redirects.iter().map(|redirect| redirect.name.clone()).collect()
    }

    pub fn destination(&self, plan: &Path) -> PlanDestination {
        PlanDestination { plan: plan.into(), project: Some(self.text()), ..PlanDestination::default() }
    }
}
