//! The seed steps that give routes and bodies their ids.

use super::OpenApiReader;
use super::sample::{SampleUse, Sampler};
use crate::import::draft::{Seed, SeededId, identifier};
use crate::import::effect::{RouteEffect, SEEDED_NAME, SEEDED_NUMBER, identifies, is_a_wrapper, singular};
use crate::import::json::{depth, id_path, is_an_id, members, spelt};
use crate::plan::target::MAX_STEPS;
use heck::ToSnakeCase as _;
use serde_json::Value;

/// The check makes a seed step after all that it needs, in one flow.
const MOST_SEEDS: usize = MAX_STEPS;
/// How many collections are looked at for one, since many give none.
const MOST_COLLECTIONS: usize = 1_000;
/// Ids that fit 32 bits, and that no counter of a real database has reached.
const UNUSED_NUMBERS: &str = "{{random.int 1147000000 2147000000";

#[derive(Clone)]
pub(super) struct Id {
    /// As plan text.
    pub text: String,
    /// The name of the seed step that creates it, unless it is the id of something that was there before.
    pub created_as: Option<String>,
}

impl Id {
    /// `is_json` if it goes where a value keeps its type.
    fn in_body(&self, is_json: bool) -> Value {
        if is_json && self.text == SEEDED_NUMBER.to_string() {
            SEEDED_NUMBER.into()
        } else if is_json {
            self.text.replace("}}", " | json}}").into()
        } else {
            self.text.as_str().into()
        }
    }
}

/// An example's id may be that of a real record, which a server would then replace. So a body gets the `id` of its path.
/// Without one it has no id, or a new one if it must.
pub(super) fn name_own_record(
    body: &mut Value,
    thing: &str,
    id: Option<&Id>,
    is_required: &dyn Fn(&str) -> bool,
    is_json: bool,
) {
    match body {
        Value::Array(items) => {
            for item in items {
                name_own_record(item, thing, id, is_required, is_json);
            }
        }
        Value::Object(members) => members.retain(|name, value| {
            if depth(value) > 0 && (singular(name) == thing || is_a_wrapper(name)) {
                name_own_record(value, thing, id, &|_| false, is_json);
            }
            if depth(value) > 0 || !identifies(name, thing) {
                return true;
            }
            *value = match id {
                Some(id) => id.in_body(is_json),
                None if value.is_number() => {
                    format!("{UNUSED_NUMBERS}{}}}}}", if is_json { " | number" } else { "" }).into()
                }
                None if spelt(value).contains("{{") => value.take(),
                None => "{{uuid}}".into(),
            };
            id.is_some() || is_required(name)
        }),
        _ => {}
    }
}

impl OpenApiReader<'_> {
    /// Gives a member such as `item_id` the id of a seeded item, unless the body is itself that `own` thing.
    pub(super) fn refer(&mut self, body: &mut Value, own: &str, is_json: bool) {
        match body {
            Value::Array(items) => {
                for item in items {
                    self.refer(item, own, is_json);
                }
            }
            Value::Object(members) => {
                for (name, value) in members {
                    let snake = name.to_snake_case();
                    let thing = snake.strip_suffix("_id").filter(|thing| *thing != own && depth(value) == 0);
                    let collection = thing.and_then(|thing| self.collections.get(thing).cloned());
                    match collection.and_then(|collection| self.id(&collection, name, value)) {
                        Some(id) => *value = id.in_body(is_json),
                        None => self.refer(value, own, is_json),
                    }
                }
            }
            _ => {}
        }
    }

    /// The id of something in a collection.
    pub(super) fn id(&mut self, collection: &str, parameter: &str, usual: &Value) -> Option<Id> {
        let has_room = self.draft.seeds.len() + self.unfinished < MOST_SEEDS && self.ids.len() < MOST_COLLECTIONS;
        if has_room && !self.ids.contains_key(collection) {
            self.ids.insert(collection.into(), None);
            self.unfinished += 1;
            // It creates one if it may, and otherwise takes the first that is listed.
            self.ids[collection] =
                ["post", "get"].into_iter().find_map(|method| self.seed(collection, method, parameter, usual));
            self.unfinished -= 1;
        }
        self.ids.get(collection)?.clone()
    }

    fn seed(&mut self, collection: &str, method: &str, parameter: &str, usual: &Value) -> Option<Id> {
        let &(path, item) = self.paths.get(collection).filter(|(_, item)| item[method].is_object())?;
        let created = (method == "post").then(|| singular(collection));
        let media =
            members(self.reply_content(&item[method])).min_by_key(|(media_type, _)| !media_type.contains("json"));
        let reply = media.and_then(|(_, media)| {
            Sampler::new(self.document, &mut self.redactor, SampleUse::Reply).of_holder("", media).ok()
        });
        let select = reply.and_then(|reply| id_path(&reply, parameter, created.as_deref()));
        if select.is_none() && created.is_none() {
            return None;
        }
        let (mut step, effect) = self.step(path, item, method).ok()?;
        if effect != Some(if created.is_some() { RouteEffect::Create } else { RouteEffect::Read }) {
            return None;
        }
        let stem = if parameter.to_snake_case().contains('_') || !is_an_id(parameter) {
            parameter.into()
        } else {
            format!("{} {parameter}", singular(collection))
        };
        let capture = identifier(&stem, |name| {
            self.draft.seeds.iter().any(|seed| seed.gives().iter().any(|taken| taken == name))
        });
        let chosen = step.keys["http"].get_mut("json").and_then(|body| body.get_mut(parameter));
        let text = match (chosen, &select) {
            // The client names the thing.
            (Some(name), None) => {
                let is_number = name.is_number() || spelt(name).starts_with(UNUSED_NUMBERS);
                *name = if is_number { SEEDED_NUMBER.into() } else { SEEDED_NAME.into() };
                spelt(name)
            }
            _ => {
                step.keys["capture"][&capture] = select.or(is_an_id(parameter).then(|| "$.id".into()))?.into();
                format!("{{{{captured.{capture}}}}}")
            }
        };
        let id = Id { text, created_as: created.is_some().then(|| capture.clone()) };
        let seeded = SeededId { capture, parameter: parameter.into(), fallback: usual.clone(), created };
        self.draft.seeds.push(Seed { step, id: Some(seeded) });
        Some(id)
    }
}
