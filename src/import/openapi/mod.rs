//! An OpenAPI document: an operation for each route, and seed steps for the ids that they need.

mod body;
mod example;
mod ids;
mod parameters;
mod reference;
mod sample;
mod scalar;
mod schema;
mod styles;
mod swagger;

use super::draft::{Draft, DraftOperation, DraftStep, InputKind};
use super::effect::{DescribedRoute, RouteEffect, is_a_setting, singular};
use super::json::{members, spelt, text};
use super::secrets::{Redactor, escaped};
use crate::humanize::cut;
use ids::Id;
use indexmap::IndexMap;
use parameters::Parameters;
use reference::resolved;
use regex::{Captures, Regex};
use serde_json::{Map, Value, json};
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;
use url::Url;

const METHODS: [&str; 9] = ["get", "head", "options", "post", "put", "patch", "delete", "trace", "query"];
/// The member of an operation that says why a Swagger document's could not be rewritten.
const UNREAD: &str = "x-kneepoint-unread";
const MAX_PATH_BYTES: usize = 2 << 10;
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{([^{}]+)\}").expect("it is a regex"));

struct OpenApiReader<'a> {
    document: &'a Value,
    /// Each path as written and its item, by its `shape`.
    paths: IndexMap<String, (&'a str, &'a Value)>,
    /// The shapes from which another path goes on with an id.
    with_items: HashSet<String>,
    /// The shape of the collection that holds each thing, such as `/v1/items` for `item`.
    collections: HashMap<String, String>,
    redactor: Redactor,
    draft: Draft,
    /// An id in each collection; none while its seed step is being made, or if it has none.
    ids: IndexMap<String, Option<Id>>,
    /// The seed steps that are waiting for another.
    unfinished: usize,
}

/// A path as plan text, with what its ids are.
#[derive(Default)]
struct FilledPath {
    text: String,
    /// The captures of the seed steps that create them.
    own_ids: Vec<String>,
    has_other_id: bool,
    /// The id that it ends in.
    last_id: Option<Id>,
}

/// A path without the names of its parameters, which differ from route to route.
fn shape(path: &str) -> String {
    PARAMETER.replace_all(path.trim_end_matches('/'), "{}").into()
}

/// The first of a list of `servers`, with its variables filled in.
fn server_url(servers: &Value) -> Option<String> {
    let server = &servers[0];
    let filled = |name: &Captures<'_>| match &server["variables"][&name[1]]["default"] {
        Value::Null => name[1].to_owned(),
        default => cut(&spelt(default), 200),
    };
    Some(PARAMETER.replace_all(&cut(server["url"].as_str()?, MAX_PATH_BYTES), filled).into())
}

/// What a server's URL puts before every path.
fn prefix(url: &str) -> String {
    // The host may be a variable that has no value, or lack its scheme.
    let path = match url.split_once("//") {
        Some((_, rest)) => rest.find('/').map_or("", |start| &rest[start..]),
        None if url.split('/').next().is_some_and(|first| first.len() > 2 && first.contains(['.', ':'])) => {
            url.find('/').map_or("", |start| &url[start..])
        }
        None => url,
    };
    let joined = Url::parse("http://localhost").and_then(|own| own.join(path));
    joined.map(|url| url.path().trim_end_matches('/').to_owned()).unwrap_or_default()
}

pub(super) fn read_swagger(mut document: Value) -> Result<Draft, String> {
    let version = spelt(&document["swagger"]);
    if !version.starts_with('2') {
        return Err(format!("is of Swagger {}; give a document of version 2.0, or of OpenAPI 3", cut(&version, 20)));
    }
    swagger::upgrade(&mut document);
    Ok(routes(&document, InputKind::Swagger))
}

pub(super) fn read(document: &Value) -> Result<Draft, String> {
    let version = spelt(&document["openapi"]);
    if !version.starts_with('3') {
        return Err(format!("is of OpenAPI {}; give a document of version 3, or of Swagger 2.0", cut(&version, 20)));
    }
    Ok(routes(document, InputKind::Openapi))
}

fn routes(document: &Value, kind: InputKind) -> Draft {
    let origin = server_url(&document["servers"]).and_then(|url| Url::parse(&url).ok()).filter(Url::has_host);
    let mut reader = OpenApiReader {
        document,
        paths: IndexMap::new(),
        with_items: HashSet::new(),
        collections: HashMap::new(),
        redactor: Redactor::default(),
        draft: Draft { origin, ..Draft::new(kind) },
        ids: IndexMap::new(),
        unfinished: 0,
    };
    let mut routes = Vec::new();
    for (path, item) in members(&document["paths"]).filter(|(path, _)| !path.starts_with("x-")) {
        match resolved(document, item) {
            Ok(_) if !path.starts_with('/') => reader.draft.leave_out(path, "a path must start with `/`"),
            Ok(_) if path.len() > MAX_PATH_BYTES => reader.draft.leave_out(path, "it is over the limit of 2 KiB"),
            Ok(item) => {
                reader.index(path, item);
                routes.extend(
                    METHODS.iter().filter(|method| item[method].is_object()).map(|method| (path, item, *method)),
                );
            }
            Err(why) => reader.draft.leave_out(path, &why),
        }
    }
    for (position, (path, item, method)) in routes.into_iter().enumerate() {
        let step = reader.draft.lacks_room(position).map_or_else(|| reader.step(path, item, method), Err);
        match step {
            Ok((step, _)) => {
                let about = item[method]["summary"]
                    .as_str()
                    .map(|summary| cut(&reader.redactor.hidden(&cut(summary, 1_000)), 80));
                reader.draft.add(DraftOperation { about, ..DraftOperation::of(step) });
            }
            Err(why) => reader.draft.leave_out(&format!("{} {path}", method.to_uppercase()), &why),
        }
    }
    for (name, _) in members(&document["webhooks"]) {
        reader.draft.leave_out(&format!("the webhook {name}"), "the server sends it");
    }
    reader.draft
}

impl<'a> OpenApiReader<'a> {
    fn index(&mut self, path: &'a str, item: &'a Value) {
        let shape = shape(path);
        for (at, _) in shape.match_indices("/{}").take(8) {
            self.with_items.insert(shape[..at].into());
        }
        if !shape.contains('{') {
            self.collections.entry(singular(&shape)).or_insert(shape.clone());
        }
        self.paths.insert(shape, (path, item));
    }

    /// A step that may not be sent has no effect, and is commented out.
    fn step(&mut self, path: &str, item: &'a Value, method: &str) -> Result<(DraftStep, Option<RouteEffect>), String> {
        let (operation, method_name) = (&item[method], method.to_uppercase());
        if let Some(why) = operation[UNREAD].as_str() {
            return Err(why.into());
        }
        let reply_types = members(self.reply_content(operation)).map(|(media_type, _)| media_type);
        if reply_types.map(|media_type| media_type.contains("event-stream")).min() == Some(true) {
            return Err("it opens a stream".into());
        }
        let prefix = self.prefix(item, operation)?;
        let mut parameters = self.parameters(item, operation)?;
        let filled = self.path(path, &parameters);
        let mut route = DescribedRoute {
            method: &method_name,
            names: names(path),
            has_own_id: !filled.own_ids.is_empty(),
            has_other_id: filled.has_other_id,
            titles: ["summary", "operationId"]
                .iter()
                .map(|key| text(&operation[key]))
                .filter(|title| title.len() < 1_000)
                .collect(),
            http: None,
            has_items: self.with_items.contains(&shape(path)),
            // NestJS lists 201, with no words, for every POST.
            answers_created: operation["responses"].get("201").is_some_and(|reply| reply["description"] != ""),
            is_replaceable: item["put"].is_object() || item["patch"].is_object(),
        };
        let mut http = Map::new();
        if method != "get" {
            http.insert("method".into(), method_name.as_str().into());
        }
        http.insert("path".into(), (escaped(&prefix) + &filled.text).into());
        let body = match method {
            "get" | "head" => None,
            _ => {
                self.body(&operation["requestBody"], &route.thing(), filled.last_id.as_ref(), &mut parameters.headers)?
            }
        };
        for (key, table) in [("query", parameters.query), ("headers", parameters.headers)] {
            if !table.is_empty() {
                http.insert(key.into(), table.into());
            }
        }
        http.extend(body.map(|(key, body)| (key.into(), body)));
        let http = Value::Object(http);
        route.http = Some(&http);
        let effect = route.effect();
        let mut step = DraftStep::new(format!("{method_name} {path}"), http.clone());
        step.set_effect(effect, filled.own_ids);
        if let Some(status) = only_redirect(operation) {
            step.keys["expect"] = json!({ "status": status });
        }
        Ok((step, effect.ok()))
    }

    /// An operation's `servers` take the place of its path's, and those of the document's.
    fn prefix(&self, item: &Value, operation: &Value) -> Result<String, String> {
        let url = [operation, item, self.document].into_iter().find_map(|holder| server_url(&holder["servers"]));
        let url = url.unwrap_or_default();
        if let (Ok(own), Some(main)) = (Url::parse(&url), &self.draft.origin)
            && own.has_host()
            && (own.host(), own.port()) != (main.host(), main.port())
        {
            return Err(format!("it goes to another host, {}", own.origin().ascii_serialization()));
        }
        Ok(prefix(&url))
    }

    fn path(&mut self, path: &str, parameters: &Parameters) -> FilledPath {
        let path = path.split('#').next().unwrap_or(path);
        let (mut filled, mut done) = (FilledPath::default(), 0);
        for found in PARAMETER.captures_iter(path) {
            let (whole, name) = (found.get_match().range(), &found[1]);
            let parameter = parameters.path.get(name).cloned().unwrap_or_default();
            let is_an_id = !is_a_setting(name) || self.paths.contains_key(&shape(&path[..whole.start]));
            let is_scalar = !parameter.value.is_array() && !parameter.value.is_object();
            let id = if is_scalar { self.id(&shape(&path[..whole.start]), name, &parameter.value) } else { None };
            filled.text += &path[done..whole.start].replace('{', "%7B");
            filled.text +=
                &parameter.style.in_path(name, &id.as_ref().map_or(parameter.value, |id| id.text.as_str().into()));
            match id.as_ref().and_then(|id| id.created_as.clone()) {
                Some(capture) => filled.own_ids.push(capture),
                None => filled.has_other_id |= is_an_id,
            }
            filled.last_id = if path[whole.end..].trim_matches('/').is_empty() { id } else { None };
            done = whole.end;
        }
        filled.text += &path[done..].replace('{', "%7B");
        filled
    }

    /// Of the first reply that is a success.
    fn reply_content(&self, operation: &'a Value) -> &'a Value {
        let reply = members(&operation["responses"]).find(|(status, _)| status.starts_with('2'));
        reply.and_then(|(_, reply)| resolved(self.document, reply).ok()).map_or(&Value::Null, |reply| &reply["content"])
    }
}

/// The parts of a path that are no parameters.
fn names(path: &str) -> Vec<&str> {
    PARAMETER
        .split(path)
        .flat_map(|between| between.split(['/', ':']))
        .filter(|name| name.contains(char::is_alphanumeric))
        .collect()
}

/// The status of a route that succeeds in no other way than by a redirect.
fn only_redirect(operation: &Value) -> Option<u16> {
    let mut statuses = members(&operation["responses"]).map(|(status, _)| status);
    if members(&operation["responses"]).any(|(status, _)| status.starts_with('2')) {
        return None;
    }
    statuses.find_map(|status| status.parse().ok().filter(|status| (301..=308).contains(status) && *status != 304))
}
