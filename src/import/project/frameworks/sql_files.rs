//! Schemas, migrations and seeds that a project keeps as plain SQL.

use crate::import::project::app::{Facts, SetupPhase, Startup, words};
use crate::import::project::data::compose::Compose;
use crate::import::project::data::store::StoreKind;
use crate::import::project::tree::{SourceTree, file_name};
use crate::import::secrets::escaped;
use regex::regex;

pub(super) fn add(app: &mut Startup, facts: &Facts<'_>, compose: &Compose) {
    let tree = facts.tree;
    let Some(store) = facts.main.filter(|store| store.is_sql_server()) else { return };
    let own = compose.containers.iter().filter(|container| container.store == store);
    let mut schema: Vec<&str> = own
        .map(|container| &container.scripts)
        .find(|all| !all.is_empty())
        .into_iter()
        .flatten()
        .map(String::as_str)
        .collect();
    let migrates_itself = tree.code_with(regex!(r"(?i)migrat")).is_some() || facts.dependencies.contains("flyway");
    if app.migrates() {
        schema.clear();
    } else if schema.is_empty() && !migrates_itself {
        schema = migrations(app, tree);
    }
    let seeds = tree.paths(regex!(r"^((db|database|sql|scripts)/)?seeds?\.sql$"));
    let seeds: Vec<&str> = seeds.into_iter().filter(|file| !schema.contains(file)).take(1).collect();
    if !seeds.is_empty() {
        // Every user of the machine can read a command's words.
        app.set(if store == StoreKind::Postgres { "PGPASSWORD" } else { "MYSQL_PWD" }, "{{password.db}}");
    }
    app.load = schema.into_iter().map(escaped).collect();
    // An app that migrates as it starts has no tables before that.
    if !seeds.is_empty() && !app.has_step(&[SetupPhase::Seed]) && (app.migrates() || !app.load.is_empty()) {
        app.steps.push((SetupPhase::Seed, client(app, tree, store, &seeds)));
    }
}

/// In the order of their numbers, or else the one file that has the whole schema.
fn migrations<'a>(app: &mut Startup, tree: &'a SourceTree) -> Vec<&'a str> {
    let mut files = tree.paths(regex!(r"^([\w-]+/){0,2}migrations?/([\w-]+/)?[\w.-]+\.sql$"));
    files.retain(|file| !regex!(r"(^|[._])down\.sql$").is_match(file_name(file)));
    let has_both_directions = regex!(r"(?i)--\s*(\+goose|\+migrate|migrate:)\s*down");
    if let Some(file) = files.iter().find(|file| has_both_directions.is_match(tree.text(file))) {
        app.unknown.push(format!("{file} needs its migration tool. Add that command to `setup`."));
        return Vec::new();
    }
    files.sort_by_key(|file| {
        let number = regex!(r"migrations?/V?(\d+)").captures(file).and_then(|found| found[1].parse::<u64>().ok());
        (number, *file)
    });
    if files.is_empty() {
        files = tree.paths(regex!(r"^((db|database|sql)/)?(schema|init)\.sql$"));
        files.truncate(1);
    }
    files
}

fn client(app: &Startup, tree: &SourceTree, store: StoreKind, files: &[&str]) -> Vec<String> {
    let files = files.iter().map(|file| escaped(file));
    if store == StoreKind::Postgres {
        let mut command = words(
            "psql --username={{user.db}} --dbname={{database.db}} --host={{host.db}} --port={{port.db}} --no-psqlrc --quiet --set=ON_ERROR_STOP=1",
        );
        command.extend(files.map(|file| format!("--file={file}")));
        return command;
    }
    let program = if app.can_run(tree, "mariadb") { "mariadb" } else { "mysql" };
    let login = "--no-defaults --host={{host.db}} --port={{port.db}} --user={{user.db}}";
    let sources: Vec<String> = files.map(|file| format!("source {file}")).collect();
    [app.line(tree, program, login), vec![format!("--execute={}", sources.join("\n")), "{{database.db}}".into()]]
        .concat()
}
