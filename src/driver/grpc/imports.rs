//! Finds the files that .proto files import, and gives each file the one name that it is known by.

use protox::file::{File, FileResolver, GoogleFileResolver};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// Files by the names under which they are imported. Google's well-known types are built in.
pub(super) struct Imports(HashMap<String, PathBuf>);

impl Imports {
    /// An import is sought in `roots`, beside the `sources`, and then in each folder above the file that asks for it.
    pub fn find(sources: &[PathBuf], roots: &[PathBuf]) -> Result<Self, String> {
        let mut beside: Vec<&Path> = sources.iter().filter_map(|path| path.parent()).collect();
        beside.sort_by_key(|folder| folder.components().count());
        let mut found = HashMap::new();
        let (mut unread, mut seen) = (sources.to_vec(), HashSet::new());
        while let Some(path) = unread.pop() {
            if !seen.insert(path.clone()) {
                continue;
            }
            let file = read(&path.to_string_lossy(), &path).map_err(|error| {
                if has_edition(&path) { edition_refusal(path.display()) } else { format!("{error:?}") }
            })?;
            for name in &file.file_descriptor_proto().dependency {
                let folders = roots.iter().map(PathBuf::as_path).chain(beside.clone()).chain(path.ancestors().skip(1));
                let mut candidates = folders.filter_map(|folder| folder.join(name).canonicalize().ok());
                if let Some(import) = candidates.find(|candidate| candidate.is_file()) {
                    unread.push(found.entry(name.clone()).or_insert(import).clone());
                }
            }
        }
        Ok(Self(found))
    }

    /// A listed file that is also imported must go by its imported name, or its types would be defined twice.
    pub fn name(&mut self, source: &Path) -> String {
        if let Some(name) = self.0.iter().filter(|(_, path)| *path == source).map(|(name, _)| name).min() {
            return name.clone();
        }
        let short = source.file_name().unwrap_or_default().to_string_lossy();
        let name = if self.0.contains_key(&*short) { source.to_string_lossy() } else { short };
        let name = name.trim_start_matches('/').to_owned();
        self.0.insert(name.clone(), source.into());
        name
    }
}

impl FileResolver for Imports {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        self.0.get(name).map_or_else(|| GoogleFileResolver::new().open_file(name), |path| read(name, path))
    }
}

/// A file may start with a byte-order mark, which protoc allows and protox does not.
fn read(name: &str, path: &Path) -> Result<File, protox::Error> {
    match crate::input::read_text(path, MAX_SOURCE_BYTES) {
        Ok(source) => File::from_source(name, &source),
        // It says in its own words what is wrong with the file.
        Err(_) => File::open(name, path),
    }
}

fn has_edition(path: &Path) -> bool {
    let source = std::fs::read_to_string(path).unwrap_or_default();
    let values = source.split("edition").skip(1).filter_map(|rest| rest.trim_start().strip_prefix('='));
    values.map(str::trim_start).any(|value| value.starts_with("\"20") || value.starts_with("'20"))
}

pub(super) fn edition_refusal(file: impl std::fmt::Display) -> String {
    format!(
        "{file} uses protobuf editions, and Kneepoint reads only proto2 and proto3; list a copy that has \
         `syntax = \"proto3\";` in the place of `edition`, no `features` options, and `optional` on each field \
         whose zero must be sent"
    )
}
