//! A plan in the making. Its strings are plan text, so whatever was imported has its braces escaped.

use super::effect::RouteEffect;
use super::json::{for_each_string, spelt};
use crate::humanize;
use crate::placeholder::escaping::in_url;
use crate::placeholder::parser::mentioned;
use crate::plan::target::MAX_OPERATIONS;
use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::collections::{BTreeSet, HashSet};
use url::Url;

pub(super) const MIX: &str = "mixed";
const LONGEST_NAME: usize = 60;
/// How many requests of an input are translated. The rest are only listed.
pub(super) const MOST_EXAMINED: usize = 2_000;

/// What a plan was imported from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(crate) enum InputKind {
    Openapi,
    Swagger,
    Postman,
    Har,
    Curl,
    AccessLog,
    /// Only `init` makes such a plan.
    #[schemars(skip)]
    Pages,
}

#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub kind: InputKind,
    /// Where the requests went, if the input says.
    pub(super) origin: Option<Url>,
    pub(super) connection: Map<String, Value>,
    /// Each comes after those whose captures it uses.
    pub(super) seeds: Vec<Seed>,
    pub(super) operations: Vec<DraftOperation>,
    /// What has no place in the plan, each with its name and the reason.
    pub(super) left_out: IndexSet<String>,
    /// What to do if the server asks for a login that a recording may lack.
    pub(super) login_advice: Option<&'static str>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct DraftStep {
    /// Its method and path, for a person.
    pub label: String,
    pub keys: Value,
    /// Why it is commented out.
    pub disabled: Option<String>,
    /// It changes nothing, whatever its method.
    pub only_reads: bool,
    /// The ids that it may write to only because a seed step created them.
    pub own_ids: Vec<String>,
}

/// A call that gives other calls a value.
#[derive(Clone, Debug)]
pub(super) struct Seed {
    pub step: DraftStep,
    /// If the value is a guess from a schema, which the check may mend.
    pub id: Option<SeededId>,
}

#[derive(Clone, Debug)]
pub(super) struct SeededId {
    pub capture: String,
    /// The name of the path parameter that it is for.
    pub parameter: String,
    /// What stands for it in a read, if the call does not work.
    pub fallback: Value,
    /// What the call creates, such as `item`, unless it takes the id from a list.
    pub created: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct DraftOperation {
    pub name: String,
    pub about: Option<String>,
    pub keys: Map<String, Value>,
    /// One step is a plain call.
    pub steps: Vec<DraftStep>,
    pub weight: u32,
    /// The rows of a data file of its own.
    pub paths: Vec<String>,
}

impl InputKind {
    pub fn described(self) -> &'static str {
        match self {
            Self::Openapi => "an OpenAPI document",
            Self::Swagger => "a Swagger document",
            Self::Postman => "a Postman collection",
            Self::Har => "a browser's recording",
            Self::Curl => "curl commands",
            Self::AccessLog => "an access log",
            Self::Pages => "a server's pages",
        }
    }
}

impl DraftStep {
    pub fn new(label: String, http: Value) -> Self {
        Self { label, keys: json!({ "http": http }), ..Self::default() }
    }

    pub fn writes(&self) -> bool {
        !self.only_reads && !self.has_safe_method()
    }

    pub fn has_safe_method(&self) -> bool {
        matches!(self.keys["http"]["method"].as_str(), None | Some("GET" | "HEAD" | "OPTIONS"))
    }

    /// One that may not be sent is commented out.
    pub fn set_effect(&mut self, effect: Result<RouteEffect, &str>, own_ids: Vec<String>) {
        self.disabled = effect.err().map(str::to_owned);
        self.only_reads = effect == Ok(RouteEffect::Read);
        if self.writes() {
            self.own_ids = own_ids;
        }
    }

    /// Replaces each string of its body, which `change` gets with the name of its field.
    pub fn change_body(&mut self, mut change: impl FnMut(&str, &str) -> Value) {
        for key in ["json", "form", "multipart"] {
            if let Some(body) = self.keys["http"].get_mut(key) {
                for_each_string(body, "", &mut change);
            }
        }
    }

    fn captures(&self) -> Vec<String> {
        self.keys["capture"].as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect()
    }

    fn disable_if_it_uses(&mut self, lost: &[String]) {
        if let Some(name) = self.uses("captured.").iter().find(|name| lost.contains(name)) {
            self.disabled.get_or_insert(format!("it needs `{name}`, from a step that is commented out"));
        }
    }

    /// What follows `prefix` in the names of its placeholders.
    pub fn uses(&self, prefix: &str) -> Vec<String> {
        mentioned(&self.keys).iter().filter_map(|name| Some(name.strip_prefix(prefix)?.to_owned())).collect()
    }

    /// Puts a constant in place of a capture.
    pub fn fix(&mut self, capture: &str, value: &Value) {
        let (plain, typed) = (format!("{{{{captured.{capture}}}}}"), format!("{{{{captured.{capture} | json}}}}"));
        let (spelt, encoded) = (spelt(value), in_path(value));
        for_each_string(&mut self.keys, "", &mut |key, text| {
            if text == typed {
                value.clone()
            } else {
                text.replace(&plain, if key == "path" { &encoded } else { &spelt }).into()
            }
        });
    }
}

impl Seed {
    /// The names by which other steps need it.
    pub fn gives(&self) -> Vec<String> {
        match &self.id {
            Some(id) => vec![id.capture.clone()],
            None => self.step.captures(),
        }
    }
}

impl DraftOperation {
    pub fn of(step: DraftStep) -> Self {
        Self { name: step.label.clone(), steps: vec![step], weight: 1, ..Self::default() }
    }

    pub fn enabled_steps(&self) -> impl Iterator<Item = &DraftStep> {
        self.steps.iter().filter(|step| step.disabled.is_none())
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled_steps().next().is_some()
    }
}

/// A value as a segment of a path. One with a placeholder is encoded when that is filled.
pub(super) fn in_path(value: &Value) -> String {
    let text = spelt(value);
    if text.contains("{{") { text } else { in_url(&text) }
}

/// Lower-case words joined by `_`, unlike every name that `is_taken`.
pub(super) fn identifier(text: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let words = heck::ToSnakeCase::to_snake_case(text.replace(|c: char| !c.is_ascii_alphanumeric(), " ").as_str());
    let stem = if words.is_empty() { "value" } else { words[..words.len().min(LONGEST_NAME)].trim_end_matches('_') };
    let numbered = (2..).map(|number| format!("{stem}_{number}"));
    std::iter::once(stem.to_owned()).chain(numbered).find(|name| !is_taken(name)).expect("the numbers do not end")
}

impl Draft {
    pub(super) fn new(kind: InputKind) -> Self {
        Self {
            kind,
            origin: None,
            connection: Map::new(),
            seeds: Vec::new(),
            operations: Vec::new(),
            left_out: IndexSet::new(),
            login_advice: None,
        }
    }

    pub(super) fn leave_out(&mut self, what: &str, why: &str) {
        self.left_out.insert(format!("{}: {}", humanize::cut(what, 160), humanize::cut(why, 240)));
    }

    pub(super) fn advise_on_login(&mut self) {
        if let Some(advice) = self.login_advice {
            self.left_out.shift_insert(0, format!("cookies and `Authorization`: {advice}"));
        }
    }

    /// Why the request with this position, from 0, is not translated.
    pub(super) fn lacks_room(&self, position: usize) -> Option<String> {
        if position >= MOST_EXAMINED {
            Some(format!("only the first {} requests are read", humanize::count(MOST_EXAMINED as u64)))
        } else if self.operation_count() == MAX_OPERATIONS {
            Some(format!("a plan has at most {MAX_OPERATIONS} operations"))
        } else {
            None
        }
    }

    pub(super) fn add(&mut self, operation: DraftOperation) {
        let taken: HashSet<&str> = self.operations.iter().map(|other| other.name.as_str()).chain([MIX]).collect();
        let root = if operation.name.ends_with(" /") { "root" } else { "" };
        let name = identifier(&format!("{}{root}", operation.name), |name| taken.contains(name));
        self.operations.push(DraftOperation { name, ..operation });
    }

    pub(super) fn require_an_operation(&self) -> Result<(), String> {
        if self.operation_count() > 0 {
            return Ok(());
        }
        let reasons: String = self.omissions().iter().take(10).map(|reason| format!("\n  {reason}")).collect();
        let left_out = if reasons.is_empty() { "" } else { ". These were left out:" };
        let described = self.kind.described();
        Err(format!("holds no request that a plan can make; give {described} with at least one{left_out}{reasons}"))
    }

    /// Comments out what needs a step that is commented out. A read may go on with an example's id, and a write never.
    pub(super) fn disable_dependents(&mut self) {
        for at in 0..self.seeds.len() {
            if self.seeds[at].step.disabled.is_none() {
                continue;
            }
            let seed = self.seeds[at].clone();
            let lost = seed.gives();
            for step in self.steps_mut().filter(|step| step.disabled.is_none()) {
                if step.own_ids.iter().any(|id| lost.contains(id)) {
                    let creator = &seed.step.label;
                    step.disabled = Some(format!("without {creator} it may change data that the plan did not create"));
                } else if let Some(id) = &seed.id {
                    step.fix(&id.capture, &id.fallback);
                } else {
                    step.disable_if_it_uses(&lost);
                }
            }
        }
        for operation in &mut self.operations {
            let mut lost = Vec::new();
            for step in &mut operation.steps {
                step.disable_if_it_uses(&lost);
                if step.disabled.is_some() {
                    lost.extend(step.captures());
                }
            }
        }
    }

    pub fn operation_count(&self) -> usize {
        self.operations.iter().filter(|operation| operation.is_enabled()).count()
    }

    pub(super) fn steps(&self) -> impl Iterator<Item = &DraftStep> {
        self.seeds.iter().map(|seed| &seed.step).chain(self.operations.iter().flat_map(|operation| &operation.steps))
    }

    pub(super) fn steps_mut(&mut self) -> impl Iterator<Item = &mut DraftStep> {
        let seeds = self.seeds.iter_mut().map(|seed| &mut seed.step);
        seeds.chain(self.operations.iter_mut().flat_map(|operation| &mut operation.steps))
    }

    /// What is commented out, and then what is not in the plan at all.
    pub fn omissions(&self) -> Vec<String> {
        let disabled = self.steps().filter_map(|step| Some(format!("{}: {}", step.label, step.disabled.as_ref()?)));
        disabled.chain(self.left_out.iter().cloned()).collect()
    }

    /// The environment variables that the plan needs.
    pub fn variables(&self) -> BTreeSet<String> {
        let shared = DraftStep { keys: self.connection.clone().into(), ..DraftStep::default() };
        self.steps()
            .filter(|step| step.disabled.is_none())
            .chain([&shared])
            .flat_map(|step| step.uses("env."))
            .collect()
    }
}
