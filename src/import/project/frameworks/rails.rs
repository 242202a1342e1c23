//! Rails, in its production environment.

use crate::import::project::app::{Facts, MADE_UP_SECRET, SetupPhase, Startup, depends_on};
use crate::import::project::data::store::StoreKind;
use crate::import::project::data::variables::{MentionKind, Variables};
use crate::import::project::declared::{self, bound, starts_a_known_server};
use crate::import::project::tree::{SourceTree, without_comments};
use regex::regex;

const DATABASES: &str = "config/database.yml";

pub(super) fn database(tree: &SourceTree) -> Option<(StoreKind, String)> {
    let text = without_comments(tree.text(DATABASES));
    let adapter = regex!(r#"(?m)^\s+adapter:\s*["']?(\w+)"#);
    let found = adapter.captures(production(&text)).or_else(|| adapter.captures(&text))?;
    Some((StoreKind::named_in(&found[1])?, DATABASES.into()))
}

fn production(text: &str) -> &str {
    regex!(r"(?m)^production:.*\n(([ \t].*)?\n)*").find(text).map_or("", |block| block.as_str())
}

/// The databases beside the primary one.
fn other_databases(tree: &SourceTree) -> Vec<String> {
    let text = without_comments(tree.text(DATABASES));
    let names = regex!(r"(?m)^  (\w+):\s*(&\w+)?\s*$").captures_iter(production(&text));
    let names: Vec<String> = names.map(|found| found[1].to_owned()).collect();
    if names.iter().any(|name| name == "primary") {
        names.into_iter().filter(|name| name != "primary").collect()
    } else {
        Vec::new()
    }
}

pub(super) fn variables(tree: &SourceTree, dependencies: &str, variables: &mut Variables) -> Vec<String> {
    let mut names = Vec::new();
    let is_a_file = database(tree).is_some_and(|(store, _)| store == StoreKind::File);
    if tree.has(DATABASES) {
        names.push("DATABASE_URL".to_owned());
    }
    for name in other_databases(tree) {
        let own_file = if is_a_file { format!("sqlite3:{name}.sqlite3") } else { String::new() };
        variables.add(&format!("{}_DATABASE_URL", name.to_uppercase()), MentionKind::Source, DATABASES, &own_file);
    }
    if ["redis", "sidekiq", "resque"].iter().any(|gem| depends_on(dependencies, gem)) {
        names.push("REDIS_URL".to_owned());
    }
    names
}

pub(super) fn question() -> Vec<String> {
    vec!["ruby".into(), "-e".into(), include_str!("../../../../templates/init/rails_databases.rb").into()]
}

pub(super) fn describe(app: &mut Startup, facts: &Facts<'_>) {
    let tree = facts.tree;
    if let Some(line) = declared::in_procfile(tree, "web") {
        let mut tried = app.clone();
        let command = tried.commands_of(tree, &line).pop().unwrap_or_default();
        if starts_a_known_server(&command) {
            *app = Startup { command: bound(command), command_origin: format!("from {}", line.place), ..tried };
        }
    }
    if app.command.is_empty() {
        app.command =
            app.line(tree, "ruby", "bin/rails server --binding 127.0.0.1 --port {{port}} --pid {{dir}}/rails.pid");
        app.command_origin = "Rails's own, in the production environment".into();
    }
    app.set("RAILS_ENV", "production");
    app.set("RACK_ENV", "production");
    app.set("SECRET_KEY_BASE", MADE_UP_SECRET);
    app.set("RAILS_LOG_TO_STDOUT", "1");
    if facts.variables.is_read("PIDFILE") {
        app.set("PIDFILE", "{{dir}}/puma.pid");
    }
    let settings = without_comments(tree.text("config/environments/production.rb"));
    app.is_behind_tls = settings.contains("force_ssl") && !regex!(r"assume_ssl\s*=\s*true").is_match(&settings);
    if tree.has(DATABASES) {
        let has_schema = tree.has("db/schema.rb") || tree.has("db/structure.sql");
        app.step(
            SetupPhase::Migrate,
            tree,
            "ruby",
            if has_schema { "bin/rails db:schema:load" } else { "bin/rails db:migrate" },
        );
        if regex!(r"smtp_settings|active_storage\.service\s*=\s*:(amazon|aws|s3|google|microsoft|azure)")
            .is_match(&settings)
        {
            let risk = "config/environments/production.rb sends mail or files to another host";
            app.unknown.push(format!("{risk}, so no seeds are run. See that the operations do neither."));
        } else if !without_comments(tree.text("db/seeds.rb")).trim().is_empty() {
            app.step(SetupPhase::Seed, tree, "ruby", "bin/rails db:seed");
        }
    }
    let has_assets =
        ["sprockets", "sprockets-rails", "sass-rails", "propshaft"].iter().any(|gem| facts.depends_on(gem));
    if has_assets && tree.has("app/assets") {
        app.step(SetupPhase::Build, tree, "ruby", "bin/rails assets:precompile");
        app.guessed.push("The assets are compiled into public/assets. `bin/rails assets:clobber` removes them.".into());
    }
}
