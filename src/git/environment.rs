//! What leads to the user's own files from outside a checkout: variables, virtual environments and cargo's folders.

use super::ignored::{CheckoutNeeds, EntryKind, Ignored, has_ending, is_venv};
use super::relocation::Relocation;
use super::snapshot::without_dots;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const PYTHON_HOOK: &str = include_str!("sitecustomize.py");
/// These hold tools and downloads, which no commit changes, even where CI keeps them inside the repository.
const KEPT_VARIABLES: [&str; 12] = [
    "HOME",
    "PWD",
    "OLDPWD",
    "TMPDIR",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "GOPATH",
    "GOROOT",
    "GOMODCACHE",
    "JAVA_HOME",
    "GRADLE_USER_HOME",
    "PYENV_ROOT",
];
/// Tools find what is in these by its content or version. Any other cache may be the server's own.
const TOOL_CACHES: &str = "BUN_INSTALL_CACHE_DIR CCACHE_DIR COMPOSER_CACHE_DIR CYPRESS_CACHE_FOLDER GOCACHE \
    NPM_CONFIG_CACHE PDM_CACHE_DIR PIPENV_CACHE_DIR PIP_CACHE_DIR POETRY_CACHE_DIR RUNNER_TOOL_CACHE SCCACHE_DIR \
    UV_CACHE_DIR YARN_CACHE_FOLDER";
/// Where builds leave their output: a variable, and the key of cargo's `[build]` that means the same.
const OUTPUT_VARIABLES: [(&str, Option<&str>); 5] = [
    ("CARGO_TARGET_DIR", Some("target-dir")),
    ("CARGO_BUILD_TARGET_DIR", None),
    ("CARGO_BUILD_BUILD_DIR", Some("build-dir")),
    ("PYTHONPYCACHEPREFIX", None),
    ("MIX_BUILD_ROOT", None),
];

/// What is the same for all checkouts of a repository.
pub(super) struct GitSettings {
    root: PathBuf,
    /// Other names of the repository's folders, through links, each with the path inside it.
    aliases: Vec<(PathBuf, PathBuf)>,
    /// Virtual environments outside the repository, of which each checkout gets a copy.
    pub venvs: Vec<PathBuf>,
    has_python: bool,
}

impl GitSettings {
    pub fn of(root: &Path, ignored: &Ignored, has_python: bool, needs: &CheckoutNeeds) -> Self {
        let mut environment = Self { root: root.into(), aliases: Vec::new(), venvs: Vec::new(), has_python };
        for (path, _) in ignored.entries.iter().filter(|(path, kind)| *kind == EntryKind::Folder && path.is_symlink()) {
            if let (Ok(real), Ok(inside)) = (path.canonicalize(), path.strip_prefix(root)) {
                environment.aliases.push((real, inside.into()));
            }
        }
        let texts: Vec<String> = inherited().map(|(_, value)| value).chain(needs.words.iter().cloned()).collect();
        let paths = texts.iter().flat_map(|text| text.split([':', '=', ',', ' ', '\'', '"'])).map(Path::new);
        for path in paths.filter(|path| path.is_absolute()) {
            environment.note(path, needs);
        }
        environment
    }

    fn note(&mut self, path: &Path, needs: &CheckoutNeeds) {
        let outermost_first: Vec<&Path> = path.ancestors().collect();
        for folder in outermost_first.into_iter().rev() {
            let is_known = self.aliases.iter().any(|(alias, _)| alias == folder) || self.venvs.contains(&folder.into());
            let Ok(real) = folder.canonicalize() else { return };
            if is_known || folder == self.root {
                return;
            }
            if let Ok(inside) = real.strip_prefix(&self.root) {
                self.aliases.push((folder.into(), inside.into()));
                return;
            }
            // A repository may have been cloned into its virtual environment.
            if is_venv(folder) && !self.root.starts_with(&real) {
                if (self.has_python && needs.has_steps) || self.is_installed_in(folder) {
                    self.venvs.push(folder.into());
                }
                return;
            }
        }
    }

    fn is_installed_in(&self, venv: &Path) -> bool {
        let children = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let installed = children(venv.join("lib")).flat_map(|python| children(python.join("site-packages")));
        let mut records = installed.filter_map(|path| {
            let record = if has_ending(&path, "pth egg-link") { path } else { path.join("direct_url.json") };
            fs::read_to_string(record).ok()
        });
        records.any(|text| text.contains(&*self.root.to_string_lossy()))
    }

    /// `own` is a folder for whatever the checkout at `root` gets from outside the repository.
    pub fn relocation(&self, root: &Path, own: &Path, needs: &CheckoutNeeds) -> io::Result<Relocation> {
        let mut relocation = Relocation::default();
        relocation.add(&self.root, root);
        for (alias, inside) in &self.aliases {
            relocation.add(alias, &root.join(inside));
        }
        for (number, venv) in self.venvs.iter().enumerate() {
            relocation.add(venv, &own.join(format!("venv-{number}")));
        }
        let outputs = if needs.has_steps || self.has_python { output_folders(needs) } else { Vec::new() };
        for (number, (_, folder)) in outputs.iter().enumerate() {
            if relocation.path(folder) == *folder && !self.root.starts_with(folder) {
                relocation.add(folder, &own.join(format!("output-{number}")));
            }
        }
        for (name, value) in inherited() {
            let is_kept = KEPT_VARIABLES.contains(&name.as_str())
                || name.starts_with("GIT_")
                || TOOL_CACHES.split_whitespace().any(|cache| cache.eq_ignore_ascii_case(&name));
            let mut relocated = relocation.text(&value);
            if relocated != value && !is_kept {
                if name == "PATH" {
                    // A checkout lacks the tools that were installed in the repository.
                    relocated = format!("{relocated}:{value}");
                }
                relocation.variables.push((name, relocated));
            }
        }
        for (variable, folder) in &outputs {
            let folder = relocation.path(folder).display().to_string();
            relocation.variables.extend(variable.map(|name| (name.into(), folder)));
        }
        if self.has_python {
            add_python_hook(&mut relocation, own, needs)?;
        }
        Ok(relocation)
    }
}

fn inherited() -> impl Iterator<Item = (String, String)> {
    env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

fn add_python_hook(relocation: &mut Relocation, own: &Path, needs: &CheckoutNeeds) -> io::Result<()> {
    let (folder, user_base) = (own.join("python"), own.join("python-user"));
    // A JSON list of strings is a Python one too.
    let moves = serde_json::to_string(&relocation.moves)?;
    let base = serde_json::to_string(if needs.has_steps { user_base.as_path() } else { Path::new("") })?;
    let settings = format!("MOVES = {moves}\nOWN_USER_BASE = {base}\n");
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("sitecustomize.py"), settings + PYTHON_HOOK)?;
    relocation.python_hook = Some(folder.display().to_string());
    if needs.has_steps {
        let relocated = relocation.variables.iter().find(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
        let path = relocated.or_else(|| env::var("PATH").ok()).unwrap_or_default();
        relocation.variables.push(("PATH".into(), format!("{}:{path}", user_base.join("bin").display())));
    }
    Ok(())
}

/// Each with the variable that sets it, unless a flag does. Without a build they hold the user's own programs.
fn output_folders(needs: &CheckoutNeeds) -> Vec<(Option<&'static str>, PathBuf)> {
    let mut folders = Vec::new();
    for (variable, key) in OUTPUT_VARIABLES {
        if !needs.has_steps && variable != "PYTHONPYCACHEPREFIX" {
            continue;
        }
        let set = env::var_os(variable).filter(|value| !value.is_empty()).map(|value| needs.command_dir.join(value));
        let overridden = variable == "CARGO_TARGET_DIR" && env::var_os("CARGO_BUILD_TARGET_DIR").is_some();
        let folder = if overridden { set } else { set.or_else(|| cargo_setting(key?, &needs.command_dir)) };
        folders.extend(folder.map(|folder| (Some(variable), without_dots(&folder))));
    }
    let words: Vec<&str> = needs.words.iter().flat_map(|word| word.split([' ', '='])).collect();
    for pair in words.windows(2) {
        if needs.has_steps && ["--target-dir", "CARGO_TARGET_DIR"].contains(&pair[0]) && pair[1].starts_with('/') {
            folders.push((None, pair[1].into()));
        }
    }
    folders
}

/// A folder from the nearest of cargo's configuration files that sets it.
fn cargo_setting(key: &str, folder: &Path) -> Option<PathBuf> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    folder.ancestors().map(|folder| folder.join(".cargo")).chain(home).find_map(|cargo| {
        let text = ["config", "config.toml"].iter().find_map(|name| fs::read_to_string(cargo.join(name)).ok())?;
        let config: toml::Table = text.parse().ok()?;
        // Cargo itself fills in a template such as `{workspace-path-hash}`, and so keeps checkouts apart.
        let value = config.get("build")?.get(key)?.as_str().filter(|value| !value.contains('{'))?;
        Some(cargo.parent()?.join(value))
    })
}
