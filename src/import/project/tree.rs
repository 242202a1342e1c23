//! The text files of a project, without its dependencies and what it has built.

use crate::error::Context as _;
use crate::humanize::count;
use crate::input::{ReadError, into_text, read_file, without_bom};
use crate::word_list::is_among;
use crate::{Error, Result};
use regex::{Regex, regex};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const MOST_ENTRIES: usize = 200_000;
const MOST_BYTES: usize = 256 << 20;
/// A larger source file is generated, or is data.
const LARGEST_FILE: u64 = 1 << 20;
const CODE: &str = "py js mjs cjs ts mts cts jsx tsx rb rake ru go rs java kt scala php ex exs cs prisma";
const SETTINGS: &str = "json yml yaml toml ini cfg conf properties xml gradle kts";
const OTHER_TEXT: &str = "sql sh txt mod";
const NAMED: &str = "Procfile Dockerfile Containerfile Gemfile Pipfile";
const NEVER_READ: &str = "node_modules __pycache__ site-packages";
const NOT_READ_AT_THE_TOP: &str = "vendor target dist build out tmp coverage";
/// Scripts there are for browsers, but a package of Go or Python may have such a name too.
const OF_ASSETS: &str = "public static staticfiles";
const NOT_RUN: &str = "test tests __tests__ spec e2e testdata fixtures cypress docs doc locales";
/// Their settings are for other machines. Code in a folder of such a name may well be the server's.
const FOR_DEPLOYING: &str = "k8s kubernetes helm charts deploy eks terraform infra ansible";
/// In a comment, it says that the server never uses what its line names.
pub(super) const UNUSED_MARK: &str = "kneepoint: unused";

pub(super) struct SourceTree {
    pub folder: PathBuf,
    /// By their paths from the folder. A file that is too large has no text.
    pub files: BTreeMap<String, String>,
    /// The code and the settings that the server may use, without comments. Lines keep their numbers.
    pub sources: BTreeMap<String, String>,
    /// Nothing outside it is read.
    boundary: Option<PathBuf>,
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(super) fn ending(path: &str) -> &str {
    file_name(path).rsplit_once('.').map_or("", |(_, ending)| ending)
}

pub(super) fn is_code(path: &str) -> bool {
    is_among(ending(path), CODE) || (path.starts_with("bin/") && ending(path).is_empty())
}

pub(super) fn is_env_file(path: &str) -> bool {
    let is_named = regex!(r"(^|/)(\.env|\.envrc|\.flaskenv|\.?env[.-][\w.-]+|[\w.-]+\.env(\.\w+)?|\.envs/.*)$");
    is_named.is_match(path) && !is_among(ending(path), CODE) && !is_among(ending(path), SETTINGS)
}

pub(super) fn is_compose_file(path: &str) -> bool {
    regex!(r"^(docker-)?compose([.-][\w.-]+)?\.ya?ml$").is_match(file_name(path))
}

pub(super) fn is_api_description(path: &str) -> bool {
    regex!(r"(?i)(openapi|swagger|^api)([.-][\w.-]*)?\.(json|ya?ml)$").is_match(file_name(path))
}

fn may_be_run(path: &str) -> bool {
    let folders: Vec<&str> = path.split('/').rev().skip(1).collect();
    let is_aside = folders.iter().any(|folder| is_among(folder, NOT_RUN))
        || folders
            .last()
            .is_some_and(|top| top.starts_with("example") || (is_among(top, FOR_DEPLOYING) && !is_code(path)));
    let is_a_test = regex!(r"^(test_.*|conftest|tests)\.py$|[._](test|spec)\.\w+$|\.min\.js$|[.-](example|sample)\.");
    let is_for_tools = regex!(
        r"^(package(-lock)?\.json|pnpm-lock\.yaml|app\.json|(py)?project\.toml|setup\.cfg|pytest\.ini|(render|fly|codecov|mkdocs|[Tt]askfile)\.\w+|tox\.ini)$"
    );
    let name = file_name(path);
    let is_hidden = name.starts_with('.') && !regex!(r"^\.(secrets?|settings|config|env)\.").is_match(name);
    (is_code(path) || is_among(ending(path), SETTINGS))
        && !(is_aside || is_a_test.is_match(name) || is_for_tools.is_match(name) || is_hidden)
        && !(is_compose_file(path) || is_api_description(path))
}

/// Keeps the line breaks.
pub(super) fn without_comments(text: &str) -> String {
    let whole_line = regex!(r"^\s*(#([^\[]|$)|//|/\*|\*(\s|/|$)|;|<!--)");
    let mut kept = String::with_capacity(text.len());
    for line in text.lines() {
        if !whole_line.is_match(line) && !line.contains(UNUSED_MARK) {
            let is_outside_quotes =
                |at: &usize| ['"', '\'', '`'].iter().all(|&quote| line[..*at].matches(quote).count().is_multiple_of(2));
            let comment = [" # ", " // "].iter().filter_map(|mark| line.find(mark)).find(is_outside_quotes);
            kept += &line[..comment.unwrap_or(line.len())];
        }
        kept.push('\n');
    }
    kept
}

impl SourceTree {
    pub fn read(folder: &Path, boundary: Option<&Path>) -> Result<Self> {
        let folder = folder.canonicalize().or_refuse(format_args!("cannot open the folder {}", folder.display()))?;
        let mut tree =
            Self { folder, files: BTreeMap::new(), sources: BTreeMap::new(), boundary: boundary.map(Path::to_owned) };
        tree.walk()?;
        tree.add_outer_settings()?;
        let sources = tree.files.iter().filter(|(path, _)| may_be_run(path));
        tree.sources = sources.map(|(path, text)| (path.clone(), without_comments(text))).collect();
        Ok(tree)
    }

    fn walk(&mut self) -> Result<()> {
        let (mut waiting, mut entries, mut bytes) = (vec![String::new()], 0, 0);
        let mut followed = BTreeSet::new();
        while let Some(prefix) = waiting.pop() {
            // A folder that may not be opened, as a container's volume, is closed to the server too.
            for entry in self.folder.join(&prefix).read_dir().into_iter().flatten().flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                let path = format!("{prefix}{name}");
                let is_linked = entry.file_type().is_ok_and(|kind| kind.is_symlink());
                // Each link is followed once, and none that leads back up.
                let is_new = !is_linked
                    || entry
                        .path()
                        .canonicalize()
                        .is_ok_and(|real| !self.folder.starts_with(&real) && followed.insert(real));
                if is_new && entry.path().is_dir() {
                    let is_skipped = is_among(&name, NEVER_READ)
                        || (prefix.is_empty() && is_among(&name, NOT_READ_AT_THE_TOP))
                        || (prefix.is_empty() && is_among(&name, OF_ASSETS) && !holds_server_code(&entry.path()))
                        || (name.starts_with('.') && !path.starts_with(".envs"))
                        || ["pyvenv.cfg", "conda-meta", "PG_VERSION"]
                            .iter()
                            .any(|mark| entry.path().join(mark).exists());
                    if !is_skipped {
                        waiting.push(format!("{path}/"));
                    }
                } else if is_code(&path)
                    || is_env_file(&path)
                    || is_among(&name, NAMED)
                    || [SETTINGS, OTHER_TEXT].iter().any(|endings| is_among(ending(&name), endings))
                {
                    bytes += self.add(path)?;
                }
                entries += 1;
                if entries > MOST_ENTRIES || bytes > MOST_BYTES {
                    return Err(Error::Refused(format!(
                        "{} is over the limit of {} files or {} MiB of source; go into the folder of one server",
                        self.folder.display(),
                        count(MOST_ENTRIES as u64),
                        MOST_BYTES >> 20
                    )));
                }
            }
        }
        Ok(())
    }

    /// A server in a folder of a repository often takes its `.env` and its compose file from the top.
    fn add_outer_settings(&mut self) -> Result<()> {
        let levels = self.folder.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        for prefix in (1..=levels).map(|level| "../".repeat(level)) {
            for entry in self.folder.join(&prefix).read_dir().into_iter().flatten().flatten() {
                let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
                if is_env_file(&path) || is_compose_file(&path) {
                    self.add(path)?;
                }
            }
        }
        Ok(())
    }

    /// Gives the length of the text.
    fn add(&mut self, path: String) -> Result<usize> {
        let Some(real) = self.real_path(&path) else { return Ok(0) };
        let attempt = format!("cannot read {path}");
        let decides_the_plan =
            is_env_file(&path) || is_compose_file(&path) || is_among(&path, NAMED) || path == "package.json";
        let text = match read_file(&real, LARGEST_FILE) {
            Ok(bytes) if decides_the_plan && bytes.contains(&0) => into_text(bytes).or_refuse(attempt)?,
            // Only names and addresses are taken from it, and those are ASCII in any encoding.
            Ok(bytes) if !bytes.contains(&0) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(cause @ (ReadError::TooLarge(_) | ReadError::Io(_))) if decides_the_plan => {
                return Err(cause).or_refuse(attempt);
            }
            _ => String::new(),
        };
        let text = without_bom(&text).replace("\r\n", "\n").replace('\r', "\n");
        let length = text.len();
        self.files.insert(path, text);
        Ok(length)
    }

    /// Of a regular file that may be read.
    pub fn real_path(&self, path: &str) -> Option<PathBuf> {
        let real = self.folder.join(path).canonicalize().ok()?;
        let is_inside = self.boundary.as_ref().is_none_or(|boundary| real.starts_with(boundary));
        (is_inside && real.is_file()).then_some(real)
    }

    pub fn has(&self, path: &str) -> bool {
        self.folder.join(path).exists()
    }

    /// Empty if there is no such file.
    pub fn text(&self, path: &str) -> &str {
        self.files.get(path).map_or("", String::as_str)
    }

    /// The paths that match, the shallowest first.
    pub fn paths(&self, pattern: &Regex) -> Vec<&str> {
        let mut paths: Vec<&str> =
            self.files.keys().map(String::as_str).filter(|path| pattern.is_match(path)).collect();
        paths.sort_by_key(|path| path.matches('/').count());
        paths
    }

    pub fn code(&self) -> impl Iterator<Item = (&str, &str)> {
        self.sources.iter().filter(|(path, _)| is_code(path)).map(|(path, text)| (path.as_str(), text.as_str()))
    }

    /// The first file of code that has the pattern.
    pub fn code_with(&self, pattern: &Regex) -> Option<&str> {
        self.code().find(|(_, text)| pattern.is_match(text)).map(|(path, _)| path)
    }

    /// The files that list what the project depends on, in small letters.
    pub fn dependencies(&self) -> String {
        let lists = regex!(
            r"^(requirements[\w./-]*\.txt|pyproject\.toml|Pipfile|setup\.(py|cfg)|package\.json|Gemfile|go\.mod|Cargo\.toml|pom\.xml|build\.gradle(\.kts)?)$"
        );
        self.paths(lists).iter().map(|path| without_comments(self.text(path)).to_lowercase()).collect()
    }
}

fn holds_server_code(folder: &std::path::Path) -> bool {
    let mut names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    names.any(|path| path.extension().is_some_and(|extension| is_among(&extension.to_string_lossy(), "go py rb rs")))
}
