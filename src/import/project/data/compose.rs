//! What a project's compose files say about its databases.

use super::store::StoreKind;
use crate::import::json::{items, members, spelt, text};
use crate::import::project::tree::{SourceTree, is_compose_file};
use crate::import::yaml;
use regex::regex;
use serde_json::Value;

/// A service that runs a store's image.
pub(in crate::import::project) struct StoreContainer {
    pub name: String,
    pub store: StoreKind,
    pub file: String,
    /// The files of SQL that it loads at its first start.
    pub scripts: Vec<String>,
}

#[derive(Default)]
pub(in crate::import::project) struct Compose {
    pub containers: Vec<StoreContainer>,
    /// The environment of the services that the project builds: each a file, a name and a value.
    pub variables: Vec<(String, String, String)>,
    /// Why a file could not be read.
    pub problems: Vec<String>,
}

impl Compose {
    pub fn read(tree: &SourceTree) -> Self {
        let mut compose = Self::default();
        for (file, content) in tree.files.iter().filter(|(path, _)| is_compose_file(path)) {
            match yaml::parse(content) {
                Ok(document) if !document.is_object() => {
                    compose.problems.push(format!("{file} is passed over, since it lists no services."));
                }
                Ok(document) => {
                    for (name, service) in members(&document["services"]) {
                        compose.add(tree, file, name, service);
                    }
                }
                Err(problem) => compose.problems.push(format!("{file} is passed over, since it {problem}.")),
            }
        }
        compose
    }

    fn add(&mut self, tree: &SourceTree, file: &str, name: &str, service: &Value) {
        let image = text(&service["image"]).rsplit('/').next().unwrap_or_default();
        let is_a_tool = regex!("admin|exporter|commander|express|insight|backup|-ui").is_match(image);
        if let Some(store) = StoreKind::named_in(image.split(':').next().unwrap_or(image)).filter(|_| !is_a_tool) {
            let scripts = items(&service["volumes"]).iter().flat_map(|volume| scripts(tree, file, volume)).collect();
            self.containers.push(StoreContainer { name: name.into(), store, file: file.into(), scripts });
        } else if service.get("build").is_some() {
            let listed = items(&service["environment"]).iter().map(|line| {
                let (name, value) = text(line).split_once('=').unwrap_or((text(line), ""));
                (name.to_owned(), value.to_owned())
            });
            let mapped = members(&service["environment"])
                .map(|(name, value)| (name.clone(), if value.is_null() { String::new() } else { spelt(value) }));
            self.variables.extend(listed.chain(mapped).map(|(name, value)| (file.to_owned(), name, value)));
        }
    }
}

fn scripts(tree: &SourceTree, file: &str, volume: &Value) -> Vec<String> {
    let (source, target) = text(volume).split_once(':').unwrap_or((text(&volume["source"]), text(&volume["target"])));
    if !target.starts_with("/docker-entrypoint-initdb.d") {
        return Vec::new();
    }
    let folder = file.rfind('/').map_or("", |slash| &file[..=slash]);
    let source = format!("{folder}{}", source.trim_start_matches("./").trim_end_matches('/'));
    let is_mounted =
        |path: &&String| **path == source || path.rsplit_once('/').is_some_and(|(above, _)| above == source);
    tree.files.keys().filter(is_mounted).filter(|path| path.ends_with(".sql")).cloned().collect()
}
