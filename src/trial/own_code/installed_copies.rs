//! Where package managers have put copies of the repository's own files.

use crate::git::Made;
use crate::trial::runner::TrialRunner;
use serde_json::Value;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::{env, fs};
use url::Url;

pub(super) struct InstalledCopies<'m> {
    made: &'m Made,
    /// A `site-packages` folder, and a path inside it.
    by_pip: Vec<(PathBuf, PathBuf)>,
    /// For a folder of the checkout, its copies in `node_modules`.
    in_node_modules: HashMap<PathBuf, Vec<PathBuf>>,
}

impl<'m> InstalledCopies<'m> {
    pub fn find(variant: &TrialRunner, made: &'m Made, repository: &Path) -> Self {
        let mut by_pip = Vec::new();
        for folder in site_packages(variant, made) {
            for package in children(&folder) {
                let source = installed_from(&package);
                if source.is_some_and(|source| source.starts_with(&made.root) || source.starts_with(repository)) {
                    let record = fs::read_to_string(package.join("RECORD")).unwrap_or_default();
                    let paths = record.lines().filter_map(|line| line.split_once(','));
                    by_pip.extend(paths.map(|(path, _)| (folder.clone(), PathBuf::from(path))));
                }
            }
        }
        Self { made, by_pip, in_node_modules: HashMap::new() }
    }

    /// `file` is counted from the root, here and below.
    pub fn by_pip(&self, file: &Path) -> Vec<PathBuf> {
        let copies = self.by_pip.iter().filter(|(_, inside)| file.ends_with(inside));
        copies.map(|(folder, inside)| folder.join(inside)).collect()
    }

    /// Yarn 1 and pnpm copy a `file:` dependency, where npm links it.
    pub fn in_node_modules(&mut self, file: &Path) -> Vec<PathBuf> {
        let (made, mut copies) = (self.made, Vec::new());
        for folder in file.ancestors().skip(1) {
            let Ok(rest) = file.strip_prefix(folder) else { continue };
            let packages = self.in_node_modules.entry(folder.into()).or_insert_with(|| node_packages(folder, made));
            copies.extend(packages.iter().map(|package| package.join(rest)));
        }
        copies
    }
}

fn node_packages(folder: &Path, made: &Made) -> Vec<PathBuf> {
    let own = made.root.join(folder);
    let description = read_json(&own.join("package.json"));
    let Some(name) = description["name"].as_str() else { return Vec::new() };
    let found = made.node_modules.iter().filter_map(|modules| modules.join(name).canonicalize().ok());
    found.filter(|package| *package != own).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Those of every Python that may be the server's. A folder too many does no harm, since the server opens nothing in it.
fn site_packages(variant: &TrialRunner, made: &Made) -> BTreeSet<PathBuf> {
    let mut program_folders: Vec<PathBuf> = Vec::new();
    let mut prefixes: Vec<PathBuf> = env::home_dir().map(|home| home.join(".local")).into_iter().collect();
    // A launcher such as pyenv's hides the interpreter until the first trial has shown it.
    program_folders.extend(made.serving_program.get().map(|program| program.with_file_name("")));
    for (command, _) in variant.commands.iter().filter(|(_, server)| server.is_some()) {
        program_folders.extend(env::split_paths(&command.variable("PATH").unwrap_or_default()));
        let words = command.argv.iter().flat_map(|word| word.split(' ')).filter(|word| word.contains('/'));
        program_folders.extend(words.map(|word| command.cwd.join(word).with_file_name("")));
        prefixes.extend(command.variable("PYTHONUSERBASE").map(PathBuf::from));
    }
    for folder in program_folders {
        // Debian's pip installs under /usr/local for the Python in /usr.
        prefixes.extend([folder.join(".."), folder.join("../local")]);
    }
    let libraries = prefixes.iter().flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")]);
    let libraries: BTreeSet<PathBuf> = libraries.filter_map(|folder| folder.canonicalize().ok()).collect();
    let mut folders = made.site_packages.clone();
    for python in libraries.iter().flat_map(|folder| children(folder)) {
        if python.file_name().is_some_and(|name| name.to_string_lossy().starts_with("py")) {
            folders.extend([python.join("site-packages"), python.join("dist-packages")]);
        }
    }
    folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect()
}

/// The folder or wheel that pip was given.
fn installed_from(package: &Path) -> Option<PathBuf> {
    let record = read_json(&package.join("direct_url.json"));
    let source = Url::parse(record["url"].as_str()?).ok()?.to_file_path().ok()?;
    Some(source.canonicalize().unwrap_or(source))
}

fn read_json(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap_or_default()).unwrap_or_default()
}

fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
