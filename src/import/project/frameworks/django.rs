//! Django. The plan lays settings of its own over the project's, so that even fixed ones lead to the private database.

use super::python;
use crate::import::project::app::{Facts, SetupPhase, Startup};
use crate::import::project::data::store::StoreKind;
use crate::import::project::tree::SourceTree;
use crate::import::secrets::escaped;
use regex::regex;

const OWN_SETTINGS: &str = "kneepoint_settings";

pub(super) fn manage_py(tree: &SourceTree) -> Option<&str> {
    let paths = tree.paths(regex!(r"^([\w-]+/)?manage\.py$"));
    paths.into_iter().find(|path| tree.text(path).contains("django"))
}

fn settings_text(tree: &SourceTree) -> impl Iterator<Item = (&str, &str)> {
    tree.code().filter(|(file, _)| file.contains("settings") && file.ends_with(".py"))
}

pub(super) fn database(tree: &SourceTree) -> Option<(StoreKind, String)> {
    let engine = regex!(r#"ENGINE["']?\]?\s*[:=]\s*["']([\w.]+)["']"#);
    let mut named = Vec::new();
    for (file, text) in settings_text(tree) {
        named.extend(
            engine.captures_iter(text).filter_map(|found| Some((StoreKind::named_in(&found[1])?, file.to_owned()))),
        );
    }
    named.into_iter().min_by_key(|(store, _)| *store == StoreKind::File)
}

pub(super) fn obstacles(tree: &SourceTree) -> Vec<String> {
    let fixes_the_module = regex!(r#"DJANGO_SETTINGS_MODULE(["']\]\s*=[^=]|=)"#);
    let files = tree.code().filter(|(_, text)| fixes_the_module.is_match(text));
    let remedy = "Use os.environ.setdefault, as Django's generator does.";
    files
        .map(|(file, _)| format!("{file} sets DJANGO_SETTINGS_MODULE whatever the environment says. {remedy}"))
        .collect()
}

pub(super) fn question(tree: &SourceTree) -> Option<Vec<String>> {
    let mut app = Startup::default();
    python::use_virtual_environment(&mut app, tree);
    let script = include_str!("../../../../templates/init/django_settings.py");
    Some(vec![app.program(tree, "python"), "-c".into(), script.into(), manage_py(tree)?.into()])
}

/// The module of `wsgi.py` or `asgi.py`, and that file's text.
fn entry<'a>(tree: &'a SourceTree, folder: &str, name: &str) -> Option<(String, &'a str)> {
    let mut paths = tree.paths(regex!(r"^([\w-]+/)*[aw]sgi\.py$")).into_iter();
    let path = paths.find(|path| path.starts_with(folder) && path.ends_with(&format!("{name}.py")))?;
    Some((path[folder.len()..].trim_end_matches(".py").replace('/', "."), tree.text(path)))
}

pub(super) fn describe(app: &mut Startup, facts: &Facts<'_>) {
    let tree = facts.tree;
    let Some(manage) = manage_py(tree) else { return };
    let folder = manage.trim_end_matches("manage.py");
    python::prepare_environment(app, tree);
    let (wsgi, asgi) = (entry(tree, folder, "wsgi"), entry(tree, folder, "asgi"));
    if !python::start_as_declared(app, tree) {
        if let Some((module, _)) = wsgi.as_ref().filter(|_| python::has_program(app, facts, "gunicorn")) {
            python::start_with_one_worker(app, tree, "gunicorn", module);
        } else if let Some((module, _)) = asgi.as_ref().filter(|_| python::has_program(app, facts, "uvicorn")) {
            python::start_with_one_worker(app, tree, "uvicorn", &format!("{module}:application"));
        } else {
            app.command = app.line(tree, "python", &format!("{manage} runserver --noreload 127.0.0.1:{{{{port}}}}"));
            app.command_origin =
                "Django's server for development, since gunicorn is not installed. Production's will differ".into();
        }
    }
    // What production's server is given comes before the default for developers.
    let mut texts: Vec<&str> = app.shell_lines.iter().map(|(_, line)| line.as_str()).collect();
    texts.extend(wsgi.iter().chain(&asgi).map(|(_, text)| *text));
    texts.push(tree.text(manage));
    let named = regex!(r#"DJANGO_SETTINGS_MODULE(?:["']\s*,\s*|=)["']?([\w.]+)"#);
    let Some(module) = texts.iter().find_map(|text| Some(named.captures(text)?[1].to_owned())) else {
        app.command.clear();
        app.why_no_command =
            Some(format!("{manage} gives DJANGO_SETTINGS_MODULE no default; add one with os.environ.setdefault."));
        return;
    };
    app.files.push((format!("{OWN_SETTINGS}.py"), own_settings(&module, facts)));
    app.guessed.push(format!("The settings are {module}, with DEBUG, the redirect to HTTPS and e-mail turned off."));
    app.set("DJANGO_SETTINGS_MODULE", OWN_SETTINGS);
    app.set("PYTHONPATH", &format!("{{{{dir}}}}:{}", if folder.is_empty() { "." } else { folder }));
    let settings_have = |word: &str| settings_text(tree).any(|(_, text)| text.contains(word));
    if facts.main.is_some() || settings_have("DATABASES") {
        app.step(SetupPhase::Migrate, tree, "python", &format!("{manage} migrate --noinput"));
    }
    if settings_have("ManifestStatic") {
        app.step(SetupPhase::Build, tree, "python", &format!("{manage} collectstatic --noinput"));
    }
    let seeders = tree.paths(regex!(r"/management/commands/(seed|seed_db|seed_data|populate_db|load_demo_data)\.py$"));
    let fixtures = tree.paths(regex!(r"^([\w-]+/){0,3}fixtures/(initial|seed|demo|sample|dev)[\w-]*\.(json|ya?ml)$"));
    if let Some(name) = seeders.first().and_then(|path| path.trim_end_matches(".py").rsplit('/').next()) {
        app.step(SetupPhase::Seed, tree, "python", &format!("{manage} {name}"));
    } else if !fixtures.is_empty() {
        app.step(SetupPhase::Seed, tree, "python", &format!("{manage} loaddata {}", escaped(&fixtures.join(" "))));
    }
}

fn own_settings(module: &str, facts: &Facts<'_>) -> String {
    let mut text = format!("from {module} import *\n");
    text += r#"DEBUG, SECURE_SSL_REDIRECT, ALLOWED_HOSTS = False, False, ["127.0.0.1"]
EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
STATIC_ROOT, MEDIA_ROOT = "{{dir}}/static", "{{dir}}/media"
for alias, database in globals().get("DATABASES", {}).items():
    if "lite" in database.get("ENGINE", ""):
        database["NAME"] = "{{dir}}/" + alias + ".sqlite3"
"#;
    if facts.services.keys().any(|store| store.is_sql_server()) {
        text += r#"    elif database:
        database.update(HOST="{{host.db}}", PORT="{{port.db}}", NAME="{{database.db}}")
        database.update(USER="{{user.db}}", PASSWORD="{{password.db}}")
        database.get("OPTIONS", {}).pop("sslmode", None)
"#;
    }
    if settings_text(facts.tree).any(|(_, text)| text.contains("STORAGE")) {
        text += r#"local, on_disk = ("django.", "whitenoise."), "django.core.files.storage.FileSystemStorage"
for storage in globals().get("STORAGES", {}).values():
    if not storage["BACKEND"].startswith(local):
        storage.update(BACKEND=on_disk, OPTIONS={})
for name in ["DEFAULT_FILE_STORAGE", "STATICFILES_STORAGE"]:
    if not globals().get(name, on_disk).startswith(local):
        globals()[name] = on_disk
"#;
    }
    if facts.services.contains_key(&StoreKind::Redis) {
        text += r#"for cache in globals().get("CACHES", {}).values():
    if "redis" in cache["BACKEND"].lower():
        cache["LOCATION"] = "{{url.cache}}"
"#;
    }
    text
}
