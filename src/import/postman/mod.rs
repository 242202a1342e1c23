//! A Postman collection: an operation for each request, and seed steps for the values that scripts keep from replies.
//!
//! A collection describes an API, and often has every write that the API offers. So its requests are held to the same
//! rule as those of an OpenAPI document.

mod request;
mod scripts;
mod variables;

pub(crate) use variables::Environment;

use super::draft::{Draft, DraftOperation, DraftStep, InputKind, MOST_EXAMINED, Seed, identifier};
use super::effect::{
    DescribedRoute, NOT_CREATED, RouteEffect, is_a_harmless_verb, is_a_setting, is_plural, selects_the_created,
    singular,
};
use super::json::{items, text};
use super::recorded::{RecordedRequest, Translator, http_url, of_commonest_origin};
use super::secrets::{Redactor, is_marked, is_secret, placeholder, variable_named};
use crate::humanize::{counted, cut};
use crate::plan::target::MAX_STEPS;
use regex::Regex;
use request::WrittenUrl;
use scripts::Scripts;
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;
use url::Url;
use variables::Stored;

/// A variable's value may name other variables, so these bound what one request grows to.
const MOST_NESTING: usize = 10;
const MOST_FILLED_BYTES: usize = 256 << 10;

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{([^{}]{1,200})\}\}").expect("it is a regex"));

struct PostmanItem<'a> {
    name: &'a str,
    request: &'a Value,
    /// Its own, or that of the nearest folder around it.
    auth: &'a Value,
    keeps_any_body: bool,
    scripts: Scripts,
}

impl PostmanItem<'_> {
    fn url(&self) -> WrittenUrl {
        WrittenUrl::of(self.request.get("url").unwrap_or(self.request))
    }
}

#[derive(Clone)]
struct Translated {
    step: DraftStep,
    /// What it creates, such as `item`.
    created: Option<String>,
}

/// The id of something that a seed step creates.
struct OwnId {
    capture: String,
    thing: String,
}

struct PostmanReader<'a> {
    items: &'a [PostmanItem<'a>],
    /// The parts of each item's path, as written.
    paths: HashSet<Vec<String>>,
    stored: HashMap<String, Stored>,
    /// The items that keep each variable from their reply.
    keepers: HashMap<&'a str, Vec<usize>>,
    /// The variables that scripts work out.
    computed: HashSet<&'a str>,
    redactor: Redactor,
    draft: Draft,
    translated: HashMap<usize, Result<Translated, String>>,
    /// The items that are waiting for another's value.
    unfinished: Vec<usize>,
    /// The position of an item's seed step.
    seeds: HashMap<usize, usize>,
    /// The mark for what an item keeps under a variable's name.
    captured: HashMap<(usize, String), String>,
    /// By their marks.
    own_ids: HashMap<String, OwnId>,
}

#[derive(Default)]
struct Collected<'a> {
    items: Vec<PostmanItem<'a>>,
    stored: HashMap<String, Stored>,
    /// Of the collection and its folders.
    shared_scripts: Vec<Scripts>,
    unread: usize,
}

impl<'a> Collected<'a> {
    fn add(&mut self, node: &'a Value, inherited: &'a Value) {
        let own = node["request"].get("auth").unwrap_or(&node["auth"]);
        let auth = if own.is_object() && own["type"] != "inherit" { own } else { inherited };
        for (name, value) in variables::stored(&node["variable"]) {
            self.stored.entry(name).or_insert(value);
        }
        match node.get("request") {
            Some(_) if self.items.len() == MOST_EXAMINED => self.unread += 1,
            Some(request) => {
                let keeps_any_body = node["protocolProfileBehavior"]["disableBodyPruning"] == true;
                let name = text(&node["name"]);
                let name = &name[..name.floor_char_boundary(200)];
                self.items.push(PostmanItem {
                    name,
                    request,
                    auth,
                    keeps_any_body,
                    scripts: Scripts::of(&node["event"]),
                });
            }
            None => {
                let scripts = Scripts::of(&node["event"]);
                if scripts.exist {
                    self.shared_scripts.push(scripts);
                }
                for child in items(&node["item"]) {
                    self.add(child, auth);
                }
            }
        }
    }
}

pub(super) fn read(collection: &Value, environment: Option<&Environment>) -> Result<Draft, String> {
    let mut contents = Collected::default();
    contents.add(collection, &Value::Null);
    contents.stored.extend(environment.map(|environment| environment.0.clone()).unwrap_or_default());
    // The first pass meets every secret, so that the second knows it wherever it stands.
    let redactor = PostmanReader::new(&contents, Redactor::default()).read().redactor;
    let mut draft = PostmanReader::new(&contents, redactor).read().draft;
    draft.connection.insert("follow_redirects".into(), true.into());
    if contents.unread > 0 {
        let what = counted(contents.unread as u64, "further request");
        draft.leave_out(&what, &draft.lacks_room(MOST_EXAMINED).unwrap_or_default());
    }
    if !contents.shared_scripts.is_empty() || contents.items.iter().any(|item| item.scripts.exist) {
        draft.leave_out(
            "the scripts",
            "they are not run; only a status that they expect and a value that they keep are taken",
        );
    }
    Ok(draft)
}

impl<'a> PostmanReader<'a> {
    fn new(contents: &'a Collected<'a>, redactor: Redactor) -> Self {
        let (mut keepers, mut computed) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for (at, item) in contents.items.iter().enumerate() {
            for (name, _) in &item.scripts.kept {
                keepers.entry(name.as_str()).or_default().push(at);
            }
            computed.extend(item.scripts.computed.iter().map(String::as_str));
        }
        for scripts in &contents.shared_scripts {
            computed
                .extend(scripts.computed.iter().chain(scripts.kept.iter().map(|(name, _)| name)).map(String::as_str));
        }
        Self {
            items: &contents.items,
            paths: contents.items.iter().map(|item| parts_of_path(&item.url())).collect(),
            stored: contents.stored.clone(),
            keepers,
            computed,
            redactor,
            draft: Draft::new(InputKind::Postman),
            translated: HashMap::new(),
            unfinished: Vec::new(),
            seeds: HashMap::new(),
            captured: HashMap::new(),
            own_ids: HashMap::new(),
        }
    }

    fn read(mut self) -> Self {
        let origins: Vec<Url> = self.items.iter().filter_map(|item| self.origin(&item.url())).collect();
        self.draft.origin = of_commonest_origin(origins.iter());
        for (at, item) in self.items.iter().enumerate() {
            let name = self.redactor.hidden(item.name);
            match self.draft.lacks_room(at).map_or_else(|| self.translate(at), Err) {
                Ok(Translated { step, .. }) => {
                    let about = (!name.is_empty()).then(|| cut(&name, 80));
                    self.draft.add(DraftOperation { about, ..DraftOperation::of(step) });
                }
                Err(why) => self.draft.leave_out(&format!("request {}, `{name}`", at + 1), &why),
            }
        }
        self
    }

    /// A plan has one server, so a host that has no value is taken for that one.
    fn origin(&mut self, url: &WrittenUrl) -> Option<Url> {
        let mut text = url.origin.clone();
        for _ in 0..MOST_NESTING {
            let value = |found: &regex::Captures<'_>| match self.stored.get(&found[1]) {
                Some(Stored::Text(value)) if !value.is_empty() => cut(value, 200),
                _ => self.redactor.mark(&placeholder(&variable_named(&found[1]))),
            };
            text = VARIABLE.replace_all(&cut(&text, 200), value).into();
        }
        http_url(text.trim())
    }

    fn translate(&mut self, at: usize) -> Result<Translated, String> {
        if !self.translated.contains_key(&at) {
            self.unfinished.push(at);
            let translated = self.request(at).and_then(|(request, url)| self.step(at, &request, &url));
            self.unfinished.pop();
            self.translated.insert(at, translated);
        }
        self.translated[&at].clone()
    }

    fn request(&mut self, at: usize) -> Result<(RecordedRequest, WrittenUrl), String> {
        let (item, mut room) = (&self.items[at], MOST_FILLED_BYTES);
        let url = item.url();
        let origin = self.origin(&url).ok_or("it has no HTTP address")?.origin();
        let shown = self.redactor.hidden(&origin.ascii_serialization());
        if self.draft.origin.as_ref().is_some_and(|main| main.origin() != origin) {
            return Err(format!("it goes to another host, {shown}"));
        }
        if is_marked(&origin.ascii_serialization()) {
            let why = "it has no value, so it is taken for the server's own, with no path in it; give the environment that has it";
            self.draft.leave_out(&format!("the address {}", self.redactor.hidden(&url.origin)), why);
        }
        let fill = &mut |text: &str| self.filled(at, text, 0, &mut room);
        let mut request = request::build(item, &url, fill)?;
        let settings = request::auth_settings(item.auth, fill)?;
        request::authorize(&mut request, item.auth, settings, &mut |name, value| {
            let placeholder = self.redactor.keep(name, if value.is_empty() { "$TOKEN" } else { value });
            self.redactor.mark(&placeholder)
        });
        Ok((request, url))
    }

    fn filled(&mut self, at: usize, text: &str, nesting: usize, room: &mut usize) -> Result<String, String> {
        *room = room.checked_sub(text.len() + 1).ok_or("it is too large with its variables filled in")?;
        if nesting > MOST_NESTING {
            return Err(format!("its variables name each other in a cycle, or more than {MOST_NESTING} deep"));
        }
        let (mut filled, mut done) = (String::new(), 0);
        for found in VARIABLE.captures_iter(text) {
            filled += &text[done..found.get_match().start()];
            done = found.get_match().end();
            let value = self.value(at, &found[1]);
            filled += &self.filled(at, &value, nesting + 1, room)?;
        }
        Ok(filled + &text[done..])
    }

    /// What a variable stands for in an item: a text, or the mark of a placeholder.
    fn value(&mut self, at: usize, name: &str) -> String {
        if let Some(mark) = self.kept_value(at, name) {
            return mark;
        }
        if name.starts_with('$') && !self.stored.contains_key(name) {
            let (plan_text, is_alike) = variables::made_up(name);
            if !is_alike {
                self.draft.leave_out(&format!("the variable {name}"), &format!("{plan_text} takes its place"));
            }
            return self.redactor.mark(plan_text);
        }
        let is_scripted = self.computed.contains(name) || self.keepers.contains_key(name);
        let (value, source) = match self.stored.get(name) {
            Some(Stored::Text(value))
                if !value.is_empty() || !(is_scripted || is_secret(name) || self.is_in_path(at, name)) =>
            {
                (value.clone(), "its saved value".to_owned())
            }
            _ => (
                self.redactor.mark(&placeholder(&variable_named(name))),
                format!("{} from the environment", variable_named(name)),
            ),
        };
        if is_scripted {
            self.draft.leave_out(&format!("the script that sets `{name}`"), &format!("the plan takes {source}"));
        }
        value
    }

    /// An empty value there would make it another route.
    fn is_in_path(&self, at: usize, name: &str) -> bool {
        let (url, written) = (self.items[at].url(), format!("{{{{{name}}}}}"));
        url.origin == written || url.segments.iter().any(|segment| segment.text == written)
    }

    /// From the last item before this one that keeps the variable, or else from the first after it.
    fn kept_value(&mut self, at: usize, name: &str) -> Option<String> {
        let keepers = self.keepers.get(name)?;
        let keeper = *keepers.iter().rfind(|keeper| **keeper < at).or(keepers.first())?;
        // As for a login that inherits the token which it is about to get.
        if self.unfinished.contains(&keeper) {
            return is_secret(name).then(String::new);
        }
        if let Some(mark) = self.captured.get(&(keeper, name.into())) {
            return Some(mark.clone());
        }
        if !self.seeds.contains_key(&keeper) && self.draft.seeds.len() + self.unfinished.len() >= MAX_STEPS {
            return None;
        }
        let Translated { step, created } =
            self.translate(keeper).ok().filter(|keeper| keeper.step.disabled.is_none())?;
        let (_, select) = self.items[keeper].scripts.kept.iter().rfind(|(kept, _)| kept == name)?;
        let capture = identifier(name, |taken| {
            self.draft.seeds.iter().any(|seed| seed.step.keys["capture"].get(taken).is_some())
        });
        let seed = *self.seeds.entry(keeper).or_insert_with(|| {
            self.draft.seeds.push(Seed { step, id: None });
            self.draft.seeds.len() - 1
        });
        self.draft.seeds[seed].step.keys["capture"][&capture] = select.clone();
        let mark = self.redactor.mark(&format!("{{{{captured.{capture}}}}}"));
        if let Some(thing) =
            created.filter(|thing| select.as_str().is_some_and(|path| selects_the_created(path, thing)))
        {
            self.own_ids.insert(mark.clone(), OwnId { capture, thing });
        }
        self.captured.insert((keeper, name.into()), mark.clone());
        Some(mark)
    }

    fn step(&mut self, at: usize, request: &RecordedRequest, written: &WrittenUrl) -> Result<Translated, String> {
        let item = &self.items[at];
        let mut step = Translator::new(&mut self.redactor, &mut self.draft, &|_, _| None, false).step(request)?;
        if let Some(status) = item.scripts.status.filter(|status| *status >= 300) {
            if status >= 400 {
                return Err(format!("it tests a failure, with status {status}"));
            }
            step.keys["expect"] = json!({ "status": status });
        }
        let mut route = DescribedRoute {
            method: &request.method,
            titles: vec![item.name],
            http: Some(&step.keys["http"]),
            ..DescribedRoute::default()
        };
        route.answers_created = item.scripts.status == Some(201);
        let mut own_ids = Vec::new();
        for segment in request.url.path().split('/').filter(|segment| !segment.is_empty()) {
            let collection = singular(route.names.last().unwrap_or(&""));
            match self.own_ids.get(segment).filter(|id| id.thing == collection) {
                Some(id) => own_ids.push(id.capture.clone()),
                None if looks_like_an_id(segment) => route.has_other_id = true,
                None => route.names.push(segment),
            }
        }
        route.has_own_id = !own_ids.is_empty();
        // A variable or a `:name` is an id whatever its value looks like.
        let is_variable = |segment: &&request::Segment| {
            let name =
                segment.parameter.as_deref().or_else(|| Some(VARIABLE.captures(&segment.text)?.get(1)?.as_str()));
            name.is_some_and(|name| !is_a_setting(name))
        };
        route.has_other_id |= written.segments.iter().filter(is_variable).count() > own_ids.len();
        route.has_other_id |= self.has_a_word_as_id(written);
        let effect = if step.only_reads { Ok(RouteEffect::Read) } else { route.effect() };
        // One request of GraphQL may do anything, whatever it is called.
        let effect = if step.keys.get("select").is_some() && !step.only_reads { Err(NOT_CREATED) } else { effect };
        let created = (effect == Ok(RouteEffect::Create)).then(|| route.thing());
        step.set_effect(effect, own_ids);
        Ok(Translated { step, created })
    }

    /// As `alice` is in `/users/alice/roles`: it follows a plural, or a path that is itself a request.
    fn has_a_word_as_id(&self, url: &WrittenUrl) -> bool {
        const MOST_PARTS: usize = 64;
        let parts = parts_of_path(url);
        let is_word = |part: &str| !part.starts_with(':') && !VARIABLE.is_match(part);
        let is_root = |part: &str| part == "api" || part.trim_start_matches('v').parse::<f32>().is_ok();
        (1..parts.len().min(MOST_PARTS)).any(|at| {
            let (previous, part) = (parts[at - 1].as_str(), parts[at].as_str());
            let follows_collection =
                is_word(previous) && !is_root(previous) && (is_plural(previous) || self.paths.contains(&parts[..at]));
            let is_verb = at + 1 == parts.len() && is_a_harmless_verb(part);
            follows_collection && is_word(part) && !is_root(part) && !is_verb
        })
    }
}

fn parts_of_path(url: &WrittenUrl) -> Vec<String> {
    let part = |segment: &request::Segment| match &segment.parameter {
        Some(name) => format!(":{name}"),
        None => segment.text.clone(),
    };
    url.segments.iter().map(part).filter(|part| !part.is_empty()).collect()
}

fn looks_like_an_id(segment: &str) -> bool {
    let digits = segment.bytes().filter(u8::is_ascii_digit).count();
    let is_version = segment.len() <= 5 && (segment.starts_with('v') || segment.contains('.'));
    is_marked(segment)
        || (digits > 0 && !is_version && (digits > 2 || digits == segment.len()))
        || segment.contains(['@', '%'])
}
