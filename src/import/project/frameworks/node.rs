//! Node, by the scripts and the dependencies of package.json.

use crate::import::project::app::{Facts, SetupPhase, Startup};
use crate::import::project::data::store::StoreKind;
use crate::import::project::declared::{self, ShellLine, script};
use crate::import::project::tree::SourceTree;
use crate::import::secrets::escaped;
use regex::regex;

const MIGRATING: &str = "migrate:deploy db:migrate:deploy migrate:latest migrate:up migration:run db:migrate migrate";
const SEEDING: &str = "db:seed seed seed:run";

pub(super) fn database(tree: &SourceTree) -> Option<(StoreKind, String)> {
    let driver = regex!(r#"\b(?:provider|client|dialect)["']?\s*[=:]\s*["']([\w-]+)["']"#);
    let mut named = Vec::new();
    for (file, text) in &tree.sources {
        let stores = driver.captures_iter(text).filter_map(|found| StoreKind::named_in(&found[1]));
        named.extend(stores.filter(|store| *store != StoreKind::Redis).map(|store| (store, file.clone())));
    }
    named.into_iter().min_by_key(|(store, _)| !store.is_sql_server())
}

fn first_script(tree: &SourceTree, names: &str) -> Option<ShellLine> {
    names.split(' ').find_map(|name| script(tree, name))
}

pub(super) fn describe(app: &mut Startup, facts: &Facts<'_>) {
    let tree = facts.tree;
    app.program_folders.push("node_modules/.bin".into());
    let package = declared::package(tree);
    if !package.is_object() {
        app.why_no_command = Some("package.json cannot be read as JSON; correct it.".into());
        return;
    }
    if package["dependencies"].as_object().is_some_and(|all| !all.is_empty()) && !tree.has("node_modules") {
        app.unknown.push("There is no node_modules here. Install the project's dependencies first.".into());
    }
    if script(tree, "build").is_some() {
        app.note_line(tree, &ShellLine { place: "the build".into(), text: "npm run build".into() });
        app.step(SetupPhase::Build, tree, "npm", "run build");
    }
    let in_scripts = || {
        let name = ["start:prod", "start:production", "start"].into_iter().find(|name| script(tree, name).is_some())?;
        Some(ShellLine { place: format!("`{name}` in package.json"), text: format!("npm run {name}") })
    };
    let usual = [package["main"].as_str().unwrap_or_default(), "server.js", "app.js", "index.js", "src/index.js"];
    if let Some(line) = declared::in_procfile(tree, "web").or_else(in_scripts).or_else(|| declared::in_dockerfile(tree))
    {
        app.start_with(tree, &line);
    } else if let Some(file) = usual.into_iter().find(|file| tree.files.contains_key(file.trim_start_matches("./"))) {
        app.command = vec!["node".into(), escaped(file)];
        app.command_origin = "a guess, since package.json has no `start` script".into();
    }
    app.set("NODE_ENV", "production");
    if !app.migrates() {
        add_migrations(app, facts);
    }
    add_seeds(app, facts);
}

fn has_folder(tree: &SourceTree, name: &str) -> bool {
    tree.files.keys().any(|path| path.split('/').any(|part| part == name))
}

fn has_knexfile(tree: &SourceTree) -> bool {
    tree.files.keys().any(|path| path.starts_with("knexfile."))
}

fn add_migrations(app: &mut Startup, facts: &Facts<'_>) {
    let tree = facts.tree;
    if let Some(&schema) = tree.paths(regex!(r"(^|/)schema\.prisma$")).first() {
        // The usual script is `migrate dev`, which asks questions and writes new migrations.
        let verb = if tree.has(&schema.replace("schema.prisma", "migrations")) { "migrate deploy" } else { "db push" };
        app.step(SetupPhase::Migrate, tree, "prisma", &format!("{verb} --schema={}", escaped(schema)));
    } else if let Some(line) = first_script(tree, MIGRATING) {
        app.prepare_with(SetupPhase::MigrateAfterBuild, tree, &line);
    } else if has_knexfile(tree) && has_folder(tree, "migrations") {
        app.step(SetupPhase::Migrate, tree, "knex", "migrate:latest");
    } else if facts.depends_on("sequelize-cli") && has_folder(tree, "migrations") {
        app.step(SetupPhase::Migrate, tree, "sequelize-cli", "db:migrate");
    } else if facts.depends_on("drizzle-kit") {
        app.step(SetupPhase::Migrate, tree, "drizzle-kit", "migrate");
    }
}

fn add_seeds(app: &mut Startup, facts: &Facts<'_>) {
    let (tree, package) = (facts.tree, declared::package(facts.tree));
    let of_prisma = package["prisma"]["seed"].as_str();
    let of_prisma =
        of_prisma.map(|text| ShellLine { place: "Prisma's seed in package.json".into(), text: text.into() });
    if let Some(line) = first_script(tree, SEEDING).or(of_prisma) {
        app.prepare_with(SetupPhase::Seed, tree, &line);
    } else if has_knexfile(tree) && has_folder(tree, "seeds") {
        app.step(SetupPhase::Seed, tree, "knex", "seed:run");
    } else if facts.depends_on("sequelize-cli") && has_folder(tree, "seeders") {
        app.step(SetupPhase::Seed, tree, "sequelize-cli", "db:seed:all");
    }
}
