//! FastAPI and Flask, and what Django shares with them.

use crate::import::project::app::{Facts, SetupPhase, Startup, depends_on, words};
use crate::import::project::declared::{self, bound, starts_a_known_server};
use crate::import::project::tree::{SourceTree, ending, file_name};
use crate::import::secrets::escaped;
use regex::regex;

const VIRTUAL_ENVIRONMENTS: [&str; 6] = [".venv", "venv", "env", ".env", "../.venv", "../venv"];

/// The object or the function that gives the application.
pub(super) struct PythonEntry {
    file: String,
    name: String,
    is_a_factory: bool,
    pub is_asgi: bool,
}

impl PythonEntry {
    pub fn find(tree: &SourceTree) -> Option<Self> {
        let made = regex!(r"(?m)=\s*(?:\w+\.)?(FastAPI|Flask)\(");
        let python = || tree.code().filter(|(file, _)| ending(file) == "py");
        // A folder with a list of dependencies of its own is another project.
        let is_nested = |file: &str| {
            let top = file.split_once('/').map(|(top, _)| top);
            top.is_some_and(|top| {
                ["requirements.txt", "pyproject.toml"].iter().any(|list| tree.has(&format!("{top}/{list}")))
            })
        };
        let is_asgi =
            &python().filter(|(file, _)| !is_nested(file)).find_map(|(_, text)| made.captures(text))?[1] == "FastAPI";
        let object = regex!(
            r"(?m)^(\w+)(?:\s*:\s*[\w.]+)?\s*=\s*(?:\w+\.)?(?:FastAPI|Flask|(?:create|make|get|build)_app\w*)\("
        );
        let factory = regex!(r"(?m)^def ((?:create|make|get|build)_app\w*)\(");
        let mut entries = Vec::new();
        for (file, text) in python().filter(|(file, _)| !is_nested(file)) {
            for (pattern, is_a_factory) in [(object, false), (factory, true)] {
                let all = pattern.captures_iter(text);
                entries.extend(all.map(|found| Self {
                    file: file.into(),
                    name: found[1].into(),
                    is_a_factory,
                    is_asgi,
                }));
            }
        }
        entries.into_iter().min_by_key(|entry| {
            let is_usual = regex!(r"^(main|app|wsgi|asgi|server)\.py$").is_match(file_name(&entry.file));
            (entry.is_a_factory, !is_usual, entry.file.matches('/').count(), entry.name != "app")
        })
    }

    /// The folder to import from, if it is not the project's, and the module.
    fn module(&self, tree: &SourceTree) -> (Option<&'static str>, String) {
        let inside = self.file.strip_prefix("src/").filter(|_| !tree.has("src/__init__.py"));
        let path = inside.unwrap_or(&self.file).trim_end_matches(".py").trim_end_matches("/__init__");
        (inside.map(|_| "src"), escaped(&path.replace('/', ".")))
    }
}

/// SQLAlchemy's schemes for PostgreSQL and MySQL, by the drivers that are installed.
pub(super) fn schemes(dependencies: &str) -> (&'static str, &'static str) {
    let has = |package: &str| depends_on(dependencies, package);
    let postgres = if has("asyncpg") {
        "postgresql+asyncpg"
    } else if has("psycopg") {
        "postgresql+psycopg"
    } else {
        "postgresql+psycopg2"
    };
    let drivers = [("aiomysql", "mysql+aiomysql"), ("asyncmy", "mysql+asyncmy"), ("pymysql", "mysql+pymysql")];
    (postgres, drivers.into_iter().find(|(driver, _)| has(driver)).map_or("mysql", |(_, scheme)| scheme))
}

pub(super) fn use_virtual_environment(app: &mut Startup, tree: &SourceTree) {
    let own = VIRTUAL_ENVIRONMENTS.iter().find(|folder| tree.has(&format!("{folder}/bin/python")));
    app.program_folders.extend(own.map(|folder| format!("{folder}/bin")));
}

pub(super) fn prepare_environment(app: &mut Startup, tree: &SourceTree) {
    use_virtual_environment(app, tree);
    if app.program_folders.is_empty() {
        app.unknown.push(
            "The project has no .venv, so its programs come from the PATH. Activate its environment first.".into(),
        );
    }
}

/// Whether the project's environment has the program, or will once its dependencies are installed.
pub(super) fn has_program(app: &Startup, facts: &Facts<'_>, program: &str) -> bool {
    if app.program_folders.is_empty() {
        facts.depends_on(program) || app.can_run(facts.tree, program)
    } else {
        app.program(facts.tree, program) != program
    }
}

/// Takes the server of the Procfile or the Dockerfile, if it is one that can be told where to listen.
pub(super) fn start_as_declared(app: &mut Startup, tree: &SourceTree) -> bool {
    for line in declared::in_procfile(tree, "web").into_iter().chain(declared::in_dockerfile(tree)) {
        let mut tried = app.clone();
        let command = tried.commands_of(tree, &line).pop().unwrap_or_default();
        let is_in_a_container = command.iter().any(|word| regex!(r"(^|=)/(app|code|srv|usr/src|opt)\b").is_match(word));
        let is_installed = app.program_folders.is_empty() || command.first().is_some_and(|program| tree.has(program));
        if starts_a_known_server(&command) && is_installed && !is_in_a_container {
            *app = Startup { command: bound(command), command_origin: format!("from {}", line.place), ..tried };
            return true;
        }
    }
    false
}

pub(super) fn start_with_one_worker(app: &mut Startup, tree: &SourceTree, server: &str, arguments: &str) {
    app.command = bound(app.line(tree, server, arguments));
    app.command_origin =
        format!("a guess: {server} with its default settings. Give it the workers that production has");
}

fn guess_server(app: &mut Startup, facts: &Facts<'_>, entry: &PythonEntry, object: &str) {
    let tree = facts.tree;
    if entry.is_asgi {
        let factory = if entry.is_a_factory { " --factory" } else { "" };
        start_with_one_worker(app, tree, "uvicorn", &format!("{object}{factory}"));
    } else if has_program(app, facts, "gunicorn") {
        start_with_one_worker(
            app,
            tree,
            "gunicorn",
            &format!("{object}{}", if entry.is_a_factory { "()" } else { "" }),
        );
    } else {
        app.command = app.line(tree, "flask", "run --no-reload --no-debugger --host 127.0.0.1 --port {{port}}");
        app.command_origin =
            "Flask's server for development, since gunicorn is not installed. Production's will differ".into();
    }
}

pub(super) fn describe(app: &mut Startup, facts: &Facts<'_>) {
    let tree = facts.tree;
    let Some(entry) = PythonEntry::find(tree) else { return };
    prepare_environment(app, tree);
    let (folder, module) = entry.module(tree);
    let object = format!("{module}:{}", entry.name);
    if !start_as_declared(app, tree) {
        guess_server(app, facts, &entry, &object);
    }
    app.set("PYTHONPATH", folder.unwrap_or("."));
    if !entry.is_asgi {
        app.set("FLASK_APP", &object);
        app.set("FLASK_DEBUG", "0");
    }
    let uses_flask_migrate = tree.has("migrations/env.py") && tree.text("migrations/env.py").contains("current_app");
    if uses_flask_migrate {
        app.step(SetupPhase::Migrate, tree, "flask", "db upgrade");
    } else if let Some(&file) = tree.paths(regex!(r"(^|/)alembic\.ini$")).first() {
        let settings = if file == "alembic.ini" { Vec::new() } else { vec!["--config".into(), escaped(file)] };
        app.steps.push((
            SetupPhase::Migrate,
            [vec![app.program(tree, "alembic")], settings, words("upgrade head")].concat(),
        ));
    }
    if let Some(&file) = tree.paths(regex!(r"^(\w+/){0,2}(seed|seed_db|seed_data|initial_data)\.py$")).first() {
        let module = file.strip_prefix("src/").filter(|_| folder.is_some()).unwrap_or(file).trim_end_matches(".py");
        app.step(SetupPhase::Seed, tree, "python", &format!("-m {}", module.replace('/', ".")));
    }
}
