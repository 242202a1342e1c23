//! Which ignored files a checkout gets: dependencies, settings and data, but nothing that was built from one commit.

use super::repository::Repository;
use crate::input::first_bytes;
use crate::word_list::is_among;
use crate::{Cancel, Result};
use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

/// Of settings and data together. Dependencies have no limit.
const MOST_DATA_BYTES: u64 = 2 << 30;
const MOST_DATA_FILES: usize = 50_000;

const DEPENDENCY_FOLDERS: &str =
    "node_modules bower_components vendor deps .bundle .yarn __pypackages__ site-packages .eggs";
const DEPENDENCY_FILES: &str = ".pnp.cjs .pnp.js .pnp.loader.mjs";
const OUTPUT_FOLDERS: &str = "__generated__ __pycache__ _build bin build coverage dist gen generated obj out target \
    zig-out .build .cache .gradle .next .nox .nuxt .output .parcel-cache .svelte-kit .tox .turbo .vite .zig-cache";
/// Where tools keep, among the dependencies, what they made of the user's source.
const CACHES_IN_NODE_MODULES: &str = ".cache .vite .vite-temp";
const COMPILED_ENDINGS: &str = "a beam class dll dylib ear exe jar map node o pyc pyd rlib so tsbuildinfo war wasm";
const SOURCE_ENDINGS: &str = "c cc cjs cpp cs erl ex go h hpp java js jsx kt lua mjs php py rb rs scala ts tsx";
/// An ignored source file was generated, unless it has such a word in its name, as `local_settings.py` has.
const SETTINGS_WORDS: &str = "conf config credentials env local secret secrets settings version";
/// These tell of the user's own running server.
const RUNTIME_ENDINGS: &str = "log pid";
/// A model's weights are large, and no server writes to them. A step may, as when it exports the model.
const WEIGHTS_ENDINGS: &str = "ckpt gguf onnx pt pth safetensors";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum EntryKind {
    Folder,
    Link(PathBuf),
    /// A file of an installed package.
    Dependency,
    /// Settings or data.
    Data,
}

/// What a checkout has to know of the plan.
pub(crate) struct CheckoutNeeds {
    /// Where its commands would run without a checkout.
    pub command_dir: PathBuf,
    /// The words and variables of its commands.
    pub words: Vec<String>,
    /// It has steps that may build or install something.
    pub has_steps: bool,
}

/// Parents come before what is in them.
#[derive(Default)]
pub(super) struct Ignored {
    pub entries: Vec<(PathBuf, EntryKind)>,
    /// Each with the reason, as a clause.
    pub left_out: Vec<(PathBuf, &'static str)>,
    links_weights: bool,
    data_bytes: u64,
    data_files: usize,
}

impl Ignored {
    pub fn of(repository: &Repository, needs: &CheckoutNeeds, cancel: &Cancel) -> Result<Self> {
        let mut parts = Vec::new();
        for path in repository.ignored()? {
            cancel.check()?;
            let mut part = Self { links_weights: !needs.has_steps, ..Self::default() };
            let parents = path.ancestors().skip(1).take_while(|parent| *parent != repository.root);
            part.entries.extend(parents.map(|parent| (parent.to_owned(), EntryKind::Folder)));
            part.entries.reverse();
            part.add(&path, &repository.root);
            parts.push((path, part));
        }
        parts.sort_by_key(|(_, part)| part.data_bytes);
        let mut all = Self::default();
        for (path, part) in parts {
            if is_too_much(all.data_bytes + part.data_bytes, all.data_files + part.data_files) {
                all.left_out.push((
                    path,
                    "it is past the limit of 2 GiB or 50,000 files of ignored data; keep it outside the repository",
                ));
                continue;
            }
            all.data_bytes += part.data_bytes;
            all.data_files += part.data_files;
            all.entries.extend(part.entries);
            all.left_out.extend(part.left_out);
        }
        Ok(all)
    }

    fn add(&mut self, path: &Path, root: &Path) {
        if is_too_much(self.data_bytes, self.data_files) {
            return;
        }
        if let Ok(target) = fs::read_link(path) {
            // What a link leads to outside is copied too, or a build would write through it.
            let leads_out = path.canonicalize().is_ok_and(|real| !real.starts_with(root));
            if !(leads_out && (path.is_file() || holds_dependencies(path)) || is_output_folder(path)) {
                self.entries.push((path.into(), EntryKind::Link(target)));
                return;
            }
        }
        let Ok(found) = path.metadata() else { return };
        if found.is_dir() && holds_dependencies(path) {
            self.add_dependencies(path);
        } else if is_output_folder(path) || (found.is_file() && is_output_file(path, &found)) {
            self.left_out.push((path.into(), "it looks like build output; have the plan's [build] make it"));
        } else if found.is_dir() && !path.join(".git").exists() {
            self.entries.push((path.into(), EntryKind::Folder));
            for child in fs::read_dir(path).into_iter().flatten().flatten() {
                self.add(&child.path(), root);
            }
        } else if found.is_dir() {
            self.left_out.push((path.into(), "it is a repository of its own; keep it outside, or make it a submodule"));
        } else if self.links_weights && has_ending(path, WEIGHTS_ENDINGS) {
            self.entries.push((path.into(), EntryKind::Link(path.canonicalize().unwrap_or(path.into()))));
        } else if found.is_file() && !has_ending(path, RUNTIME_ENDINGS) {
            self.entries.push((path.into(), EntryKind::Data));
            self.data_bytes += found.len();
            self.data_files += 1;
        }
    }

    pub fn add_dependencies(&mut self, folder: &Path) {
        self.entries.push((folder.into(), EntryKind::Folder));
        for child in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (path, Ok(kind)) = (child.path(), child.file_type()) else { continue };
            if kind.is_file() {
                self.entries.push((path, EntryKind::Dependency));
            } else if kind.is_dir() {
                if !(folder.ends_with("node_modules") && is_named(&path, CACHES_IN_NODE_MODULES)) {
                    self.add_dependencies(&path);
                }
            } else if let Ok(target) = fs::read_link(&path) {
                self.entries.push((path, EntryKind::Link(target)));
            }
        }
    }
}

fn is_too_much(bytes: u64, files: usize) -> bool {
    bytes > MOST_DATA_BYTES || files > MOST_DATA_FILES
}

/// `names` has spaces between them.
pub(crate) fn is_named(path: &Path, names: &str) -> bool {
    path.file_name().is_some_and(|name| is_among(&name.to_string_lossy(), names))
}

/// `endings` has spaces between them, and no dots.
pub(crate) fn has_ending(path: &Path, endings: &str) -> bool {
    path.extension().is_some_and(|ending| is_among(&ending.to_string_lossy(), endings))
}

pub(super) fn is_venv(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").is_file()
}

fn holds_dependencies(folder: &Path) -> bool {
    is_named(folder, DEPENDENCY_FOLDERS) || is_venv(folder) || folder.join("conda-meta").is_dir()
}

fn is_output_folder(path: &Path) -> bool {
    let has_mark = || ["CACHEDIR.TAG", "CMakeCache.txt"].iter().any(|mark| path.join(mark).exists());
    path.is_dir() && !holds_dependencies(path) && (is_named(path, OUTPUT_FOLDERS) || has_mark())
}

fn is_output_file(path: &Path, found: &fs::Metadata) -> bool {
    if has_ending(path, SOURCE_ENDINGS) {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_settings = name.split(['.', '-', '_']).any(|word| is_among(word, SETTINGS_WORDS));
        let in_settings = path.parent().is_some_and(|folder| is_named(folder, "config settings"));
        // The compiler's `config.js` stands beside its `config.ts`.
        let is_compiled = has_ending(path, "js") && path.with_extension("ts").exists();
        return is_compiled || !(is_settings || in_settings || is_named(path, DEPENDENCY_FILES));
    }
    let is_program =
        || fs::File::open(path).and_then(|file| first_bytes(file, 4)).is_ok_and(|start| start == b"\x7fELF");
    has_ending(path, COMPILED_ENDINGS) || (found.permissions().mode() & 0o111 != 0 && is_program())
}
