//! A draft as TOML that a person would have written.

use super::draft::{Draft, DraftOperation, DraftStep, InputKind, MIX, identifier};
use super::json::members;
use super::secrets::escaped;
use crate::humanize::{list, printable};
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};
use toml_edit::{DocumentMut, Item, Table};
use url::Url;

const TARGET: [&str; 2] = ["targets", "app"];
/// A table that is longer than this is written a key to a line.
const WIDTH: usize = 110;
const MOST_LISTED: usize = 500;

/// Where a plan goes, and how its server starts.
#[derive(Clone, Debug, Default)]
pub(crate) struct PlanDestination {
    pub plan: PathBuf,
    /// From the plan's folder to the one that the command runs in; empty if they are the same.
    pub back: PathBuf,
    /// May be empty.
    pub command: Vec<String>,
    /// In place of the two above, if a project's files say how its server starts.
    pub project: Option<ProjectText>,
}

/// The parts of a plan that come from a project's files.
#[derive(Clone, Debug)]
pub(crate) struct ProjectText {
    pub(super) opening: String,
    /// More lines for `[capacity]`.
    pub(super) capacity: &'static str,
    /// The target's table, without its connection and its calls.
    pub(super) target: String,
}

impl PlanDestination {
    fn data_file(&self, operation: &DraftOperation) -> String {
        format!("{}-paths/{}.csv", self.plan.file_stem().unwrap_or_default().to_string_lossy(), operation.name)
    }

    /// A draft names files from the folder that the command runs in, and a plan from its own.
    fn locate_files(&self, http: &mut Value) {
        let locate = |file: &mut Value| {
            if let Some(name) = file.as_str().filter(|name| !name.starts_with("{{env.")) {
                *file = Path::new(&escaped(&self.back.to_string_lossy())).join(name).to_string_lossy().into();
            }
        };
        if let Some(file) = http.get_mut("body_file") {
            locate(file);
        }
        let tables = http.get_mut("multipart").map(one_or_many).unwrap_or_default();
        for parts in tables.iter_mut().filter_map(Value::as_object_mut).flat_map(Map::values_mut) {
            for file in one_or_many(parts).iter_mut().filter_map(|part| part.get_mut("file")) {
                locate(file);
            }
        }
    }
}

fn one_or_many(value: &mut Value) -> &mut [Value] {
    match value {
        Value::Array(items) => items,
        one => std::slice::from_mut(one),
    }
}

pub(super) fn toml_value(value: &Value) -> toml_edit::Value {
    match value {
        Value::Null => "{{null}}".into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(toml_value).collect(),
        Value::Object(members) => members.iter().map(|(name, member)| (name, toml_value(member))).collect(),
    }
}

/// `indent` is the length of the dotted key that leads to it.
fn toml_table(keys: &Value, indent: usize) -> Table {
    let mut table = Table::new();
    for (name, value) in members(keys) {
        let (inline, indent) = (toml_value(value), indent + name.len() + 1);
        if members(value).next().is_some() && indent + 3 + inline.to_string().len() > WIDTH {
            let mut dotted = toml_table(value, indent);
            dotted.set_dotted(true);
            table.insert(name, Item::Table(dotted));
        } else {
            table.insert(name, Item::Value(inline));
        }
    }
    table
}

/// A table under its header. `path` follows the target's own.
fn toml_text(path: &[&str], mut item: Item) -> String {
    let mut parent = Table::new();
    for name in TARGET.iter().chain(path).rev() {
        parent = Table::new();
        parent.set_implicit(true);
        parent.insert(name, item);
        item = Item::Table(parent.clone());
    }
    DocumentMut::from(parent).to_string()
}

fn table(path: &[&str], keys: &Value) -> String {
    toml_text(path, Item::Table(toml_table(keys, 0)))
}

/// One table of a list.
fn listed_table(path: &[&str], keys: &Value) -> String {
    toml_text(path, Item::ArrayOfTables([toml_table(keys, 0)].into_iter().collect()))
}

pub(super) fn comment(text: &str) -> String {
    format!("# {}\n", printable(&text.split_whitespace().collect::<Vec<_>>().join(" ")))
}

/// A table, commented out if there is a reason.
fn section(about: Option<&str>, disabled: Option<&str>, table: String) -> String {
    let mut text = format!("\n{}", about.map(comment).unwrap_or_default());
    match disabled {
        Some(why) => {
            text += &comment(&format!("Commented out: {why}"));
            for line in table.lines() {
                text += &format!("# {line}\n");
            }
        }
        None => text += &table,
    }
    text
}

impl Draft {
    fn with_data(&self) -> impl Iterator<Item = &DraftOperation> {
        self.operations.iter().filter(|operation| !operation.paths.is_empty())
    }

    pub fn data_paths(&self, to: &PlanDestination) -> impl Iterator<Item = PathBuf> {
        self.with_data().map(|operation| to.plan.with_file_name(to.data_file(operation)))
    }

    /// The plan, and then its data files.
    pub fn files(&self, to: &PlanDestination) -> Vec<(PathBuf, String)> {
        let data = self.with_data().map(|operation| {
            let mut rows = csv::Writer::from_writer(Vec::new());
            for row in ["path"].into_iter().chain(operation.paths.iter().map(String::as_str)) {
                rows.write_record([row]).expect("a vector takes any write");
            }
            String::from_utf8_lossy(&rows.into_inner().expect("a vector takes any write")).into()
        });
        [(to.plan.clone(), self.text(to))].into_iter().chain(self.data_paths(to).zip(data)).collect()
    }

    pub(super) fn text(&self, to: &PlanDestination) -> String {
        let mut plan = self.clone();
        plan.share_headers();
        for step in plan.steps_mut() {
            to.locate_files(&mut step.keys["http"]);
        }
        let mut text = match &to.project {
            Some(project) => project.opening.clone(),
            None => comment(&format!("Imported from {}.", self.kind.described())),
        };
        if !self.variables().is_empty() {
            text += &comment(&format!("It takes {} from the environment.", list(self.variables())));
        }
        text += "\n[capacity]\n";
        if self.operation_count() > 1 {
            text += &format!("workloads = [\"{MIX}\"]  # without this line, each operation is also measured alone\n");
        }
        text += "min_samples = 10  # a trial needs this many of each operation; raise it for surer figures\n";
        if let Some(project) = &to.project {
            text += &format!("{}\n{}", project.capacity, project.target);
            if !plan.connection.is_empty() {
                text += &section(None, None, table(&["connection"], &plan.connection.clone().into()));
            }
        } else {
            text += &section(None, None, plan.server(to));
        }
        for seed in &plan.seeds {
            let about = format!("Gives the calls below their {}.", list(seed.gives()));
            text += &section(Some(&about), seed.step.disabled.as_deref(), listed_table(&["seed"], &seed.step.keys));
        }
        for operation in &plan.operations {
            text += &operation.text(to);
        }
        if self.operation_count() > 1 {
            let about = if self.kind == InputKind::AccessLog {
                "Each route's share of the log, in percent."
            } else {
                "Give each operation the weight that it has in real use."
            };
            let enabled = self.operations.iter().filter(|operation| operation.is_enabled());
            let mix: Value = enabled.map(|operation| (operation.name.clone(), operation.weight)).collect();
            text += &section(Some(about), None, table(&["workloads", MIX], &mix));
        }
        if !self.left_out.is_empty() {
            text += "\n# Left out:\n";
            for line in self.left_out.iter().take(MOST_LISTED) {
                text += &comment(&format!("- {line}"));
            }
            if self.left_out.len() > MOST_LISTED {
                text += &comment(&format!("- {} more", self.left_out.len() - MOST_LISTED));
            }
        }
        text
    }

    /// A recorded address is used only on loopback, so that no plan aims at production unasked.
    fn server(&self, to: &PlanDestination) -> String {
        let is_local = |url: &&Url| ["localhost", "127.0.0.1", "[::1]"].contains(&url.host_str().unwrap_or_default());
        let local = self.origin.as_ref().filter(is_local);
        let mut keys = json!({});
        if to.command.is_empty() {
            let address = local.and_then(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?)));
            keys["address"] = address.as_deref().unwrap_or("127.0.0.1:8080").into();
        } else {
            keys["command"] = to.command.clone().into();
            let takes_any_port = to.command.iter().any(|word| word.contains("{{port}}"));
            if !takes_any_port && let Some(port) = local.and_then(Url::port) {
                keys["port"] = port.into();
            }
            if !to.back.as_os_str().is_empty() {
                keys["cwd"] = escaped(&to.back.to_string_lossy()).into();
            }
        }
        if !self.connection.is_empty() {
            keys["connection"] = self.connection.clone().into();
        }
        let mut table = toml_table(&keys, 0);
        if let Some(mut address) = table.key_mut("address") {
            let mut advice = comment("For a fresh server in every trial, write this in place of `address`:");
            advice += &comment(r#"command = ["./server", "--port", "{{port}}"]"#);
            if local.is_some_and(|url| url.scheme() == "https") {
                advice += &comment("If it speaks TLS, add tls = true to `connection`.");
            }
            address.leaf_decor_mut().set_prefix(advice);
        }
        toml_text(&[], Item::Table(table))
    }

    /// Says once the headers that every call has.
    fn share_headers(&mut self) {
        let of = |step: &DraftStep| step.keys["http"]["headers"].as_object().cloned().unwrap_or_default();
        if self.steps().count() < 2 {
            return;
        }
        let mut shared = self.steps().next().map(of).unwrap_or_default();
        shared.retain(|name, value| {
            let is_constant = !value.to_string().replace("{{env.", "").replace("{{origin}}", "").contains("{{");
            is_constant
                && name != "Content-Type"
                && self.steps().all(|step| step.keys["http"]["headers"].get(name) == Some(value))
        });
        for step in self.steps_mut() {
            let own: Map<_, _> = of(step).into_iter().filter(|(name, _)| !shared.contains_key(name)).collect();
            let Some(http) = step.keys["http"].as_object_mut() else { continue };
            if own.is_empty() {
                http.shift_remove("headers");
            } else {
                http.insert("headers".into(), own.into());
            }
        }
        for (name, value) in shared {
            self.connection.entry("headers").or_insert(Value::Null)[name] = value;
        }
    }
}

impl DraftOperation {
    fn is_flow(&self) -> bool {
        self.steps.len() > 1 || self.steps[0].keys.get("capture").is_some()
    }

    pub(super) fn text(&self, to: &PlanDestination) -> String {
        let (name, first) = (self.name.as_str(), &self.steps[0]);
        let mut keys = if self.is_flow() { json!({}) } else { first.keys.clone() };
        if !self.steps.iter().all(DraftStep::has_safe_method) {
            keys["writes"] = self.steps.iter().any(DraftStep::writes).into();
        }
        for (name, value) in &self.keys {
            keys[name] = value.clone();
        }
        if !self.paths.is_empty() {
            keys["http"]["path"] = format!("{{{{data.{name}.path}}}}").into();
        }
        let disabled = if self.is_enabled() { None } else { first.disabled.as_deref() };
        let about = match &self.about {
            Some(about) if !self.is_flow() => Some(format!("{}: {about}", first.label)),
            about => about.clone(),
        };
        let mut text = section(about.as_deref(), disabled, table(&["operations", name], &keys));
        if !self.paths.is_empty() {
            text += &table(&["data", name], &json!({ "file": escaped(&to.data_file(self)), "order": "random" }));
        }
        if !self.is_flow() {
            return text;
        }
        let mut names: Vec<String> = Vec::new();
        for step in &self.steps {
            let step_name = identifier(&step.label, |name| names.iter().any(|taken| taken == name));
            let mut keys = json!({ "name": step_name });
            for (key, value) in members(&step.keys) {
                keys[key] = value.clone();
            }
            text += &section(None, step.disabled.as_deref(), listed_table(&["operations", name, "steps"], &keys));
            names.push(step_name);
        }
        text
    }
}
