//! What each framework's projects have in common.

mod compiled;
mod django;
mod node;
mod python;
mod rails;
mod sql_files;

use super::app::{Facts, SetupPhase, Startup, depends_on};
use super::data::compose::Compose;
use super::data::redirects::DriverDefaults;
use super::data::store::StoreKind;
use super::data::variables::{MentionKind, Variables};
use super::declared;
use super::tree::SourceTree;
use regex::regex;

const POSTGRES_DRIVERS: &str = "psycopg psycopg2 psycopg2-binary psycopg-binary asyncpg pg pg8000 postgres postgresql pq pgx \
                                tokio-postgres";
const MYSQL_DRIVERS: &str = "mysqlclient pymysql aiomysql asyncmy mysql mysql2 mariadb trilogy mysql-connector-j \
                             mysql-connector-java mysql-connector-python mariadb-java-client";
const SQLITE_DRIVERS: &str = "sqlite sqlite3 better-sqlite3 aiosqlite go-sqlite3 rusqlite sqlite-jdbc";
const REDIS_DRIVERS: &str = "redis ioredis django-redis go-redis redigo sidekiq bullmq bull rq valkey";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framework {
    Django,
    Rails,
    FastApi,
    Flask,
    Maven,
    Gradle,
    Go,
    Cargo,
    Node,
    /// Only a Procfile or a Dockerfile says how it starts.
    Unknown,
}

fn has_any(dependencies: &str, packages: &str) -> bool {
    packages.split_whitespace().any(|package| depends_on(dependencies, package))
}

/// The database that the dependencies have a driver for.
pub(super) fn database_with_a_driver(dependencies: &str) -> Option<StoreKind> {
    let drivers =
        [(StoreKind::Postgres, POSTGRES_DRIVERS), (StoreKind::MySql, MYSQL_DRIVERS), (StoreKind::File, SQLITE_DRIVERS)];
    drivers.into_iter().find(|(_, packages)| has_any(dependencies, packages)).map(|(store, _)| store)
}

impl Framework {
    /// Node comes last, since projects of every other kind use it for their assets.
    pub fn of(tree: &SourceTree) -> Self {
        if django::manage_py(tree).is_some() {
            Self::Django
        } else if tree.has("config/application.rb") {
            Self::Rails
        } else if tree.has("pom.xml") {
            Self::Maven
        } else if tree.has("build.gradle") || tree.has("build.gradle.kts") {
            Self::Gradle
        } else if tree.has("go.mod") {
            Self::Go
        } else if tree.has("Cargo.toml") {
            Self::Cargo
        } else if let Some(entry) = python::PythonEntry::find(tree) {
            if entry.is_asgi { Self::FastApi } else { Self::Flask }
        } else if tree.has("package.json") {
            Self::Node
        } else {
            Self::Unknown
        }
    }

    pub fn described(self) -> &'static str {
        match self {
            Self::Django => "a Django project",
            Self::Rails => "a Rails project",
            Self::FastApi => "a FastAPI project",
            Self::Flask => "a Flask project",
            Self::Maven => "a Maven project",
            Self::Gradle => "a Gradle project",
            Self::Go => "a Go project",
            Self::Cargo => "a Rust project",
            Self::Node => "a Node project",
            Self::Unknown => "a project",
        }
    }

    pub fn is_jvm(self) -> bool {
        matches!(self, Self::Maven | Self::Gradle)
    }

    /// The database that the framework's own settings name, and their file.
    pub fn configured_database(self, tree: &SourceTree) -> Option<(StoreKind, String)> {
        match self {
            Self::Django => django::database(tree),
            Self::Rails => rails::database(tree),
            Self::Node => node::database(tree),
            _ => None,
        }
    }

    pub fn habits(self, main: Option<StoreKind>, dependencies: &str, compose: &Compose) -> DriverDefaults {
        let has = |packages: &str| has_any(dependencies, packages);
        let (postgres_scheme, mysql_scheme) = match self {
            Self::Maven | Self::Gradle if has("mariadb-java-client") => ("jdbc:postgresql", "jdbc:mariadb"),
            Self::Maven | Self::Gradle => ("jdbc:postgresql", "jdbc:mysql"),
            Self::FastApi | Self::Flask if has("sqlalchemy sqlmodel flask-sqlalchemy") => python::schemes(dependencies),
            Self::Rails if has("trilogy") => ("postgres", "trilogy"),
            Self::Rails => ("postgres", "mysql2"),
            _ => ("postgres", "mysql"),
        };
        let file_prefix = match self {
            Self::Rails => "sqlite3:",
            Self::Node | Self::Go => "file:",
            Self::Maven | Self::Gradle => "jdbc:sqlite:",
            _ => "sqlite:///",
        };
        DriverDefaults {
            main,
            postgres_scheme,
            mysql_scheme: (self != Self::Go).then_some(mysql_scheme),
            file_prefix,
            insists_on_tls: self == Self::Go,
            uses_redis: has(REDIS_DRIVERS)
                || compose.containers.iter().any(|container| container.store == StoreKind::Redis),
        }
    }

    /// Adds the variables that the framework and its libraries read, which the project's source need not name.
    pub fn add_conventions(
        self,
        tree: &SourceTree,
        dependencies: &str,
        main: Option<StoreKind>,
        variables: &mut Variables,
    ) {
        let mut names: Vec<String> = match self {
            Self::Rails => rails::variables(tree, dependencies, variables),
            Self::Maven | Self::Gradle => compiled::spring_variables(dependencies, main),
            _ => Vec::new(),
        };
        let mut add = |words: &str| names.extend(words.split(' ').map(str::to_owned));
        if tree.code_with(regex!(r"dj_database_url\.config\(|\benv\.db(_url)?\((\)|default)")).is_some() {
            add("DATABASE_URL");
        }
        if tree.code_with(regex!(r"\benv\.cache(_url)?\((\)|default)")).is_some() {
            add("CACHE_URL");
        }
        // With no arguments, these take everything from libpq's variables.
        let takes_defaults = regex!(r#"new (pg\.)?(Pool|Client)\(\s*\)|psycopg2?\.connect\((""|'')?\)"#);
        if main == Some(StoreKind::Postgres) && tree.code_with(takes_defaults).is_some() {
            add("PGHOST PGPORT PGUSER PGPASSWORD PGDATABASE");
        }
        for name in names {
            variables.add(&name, MentionKind::Source, "the framework", "");
        }
        if main == Some(StoreKind::Postgres) {
            // A driver that is given no address then finds the private server, and not the one on this machine.
            for name in ["PGHOST", "PGPORT"] {
                variables.add(name, MentionKind::Compose, "PostgreSQL's drivers", "");
            }
        }
    }

    pub fn app(self, facts: &Facts<'_>, compose: &Compose) -> Startup {
        let (mut app, tree) = (Startup::default(), facts.tree);
        match self {
            Self::Django => django::describe(&mut app, facts),
            Self::Rails => rails::describe(&mut app, facts),
            Self::FastApi | Self::Flask => python::describe(&mut app, facts),
            Self::Maven => compiled::maven(&mut app, facts),
            Self::Gradle => compiled::gradle(&mut app, facts),
            Self::Go => compiled::go(&mut app, facts),
            Self::Cargo => compiled::cargo(&mut app, facts),
            Self::Node => node::describe(&mut app, facts),
            Self::Unknown => {
                python::use_virtual_environment(&mut app, tree);
                if let Some(line) = declared::in_procfile(tree, "web").or_else(|| declared::in_dockerfile(tree)) {
                    app.start_with(tree, &line);
                }
            }
        }
        if !app.migrates()
            && let Some(line) = declared::in_procfile(tree, "release")
        {
            // A release also uploads, purges and announces.
            let migrates = regex!(r"migrat|\bdb:|upgrade|schema|seed");
            if line.text.split(['&', ';', '|']).all(|part| part.trim().is_empty() || migrates.is_match(part)) {
                app.prepare_with(SetupPhase::MigrateAfterBuild, tree, &line);
            } else {
                let remedy = "If it has a migration, add that to `setup`.";
                app.unknown.push(format!("`release` in Procfile may do more than migrate, so it is not run. {remedy}"));
            }
        }
        sql_files::add(&mut app, facts, compose);
        app.steps.sort_by_key(|(stage, _)| *stage);
        app
    }

    /// A command that prints the framework's settings and connects to nothing. Its last line is a JSON list, of
    /// each setting's name, its value, and whether that must be a private address.
    pub fn question(self, tree: &SourceTree) -> Option<Vec<String>> {
        match self {
            Self::Django => django::question(tree),
            Self::Rails => Some(rails::question()),
            _ => None,
        }
    }

    /// Whether the answer to that question shows what comes of this file.
    pub fn answers_for(self, file: &str) -> bool {
        match self {
            Self::Django => regex!(r"settings[^/]*(/[^/]+)*\.py$").is_match(file),
            Self::Rails => file == "config/database.yml",
            _ => false,
        }
    }

    /// What stands against the plan in the framework's own files.
    pub fn obstacles(self, tree: &SourceTree) -> Vec<String> {
        if self == Self::Django { django::obstacles(tree) } else { Vec::new() }
    }
}
