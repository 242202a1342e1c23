//! A value that a schema allows, as plan text.

use super::reference::resolved;
use super::schema::Schema;
use super::{example, scalar};
use crate::import::json::whole_number;
use crate::import::recorded::{MAX_BODY_BYTES, plan_json};
use crate::import::secrets::{Redactor, escaped, is_secret, placeholder, variable};
use crate::import::yaml::unquoted;
use serde_json::{Map, Value, json};
use std::collections::HashSet;

const MOST_VALUES: usize = 2_000;
const MOST_LEVELS: usize = 16;
/// How many of the alternatives of a `oneOf` are tried.
const MOST_CHOICES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SampleUse {
    Request,
    /// It becomes text.
    Parameter,
    Upload,
    /// Only its members' names matter, and all of them do.
    Reply,
}

pub(super) struct Sampler<'a, 'v> {
    document: &'a Value,
    redactor: &'v mut Redactor,
    purpose: SampleUse,
    made: usize,
    /// How many members it has considered.
    looked_at: usize,
    /// How many more bytes it may take from examples.
    room: usize,
    open: Vec<&'a Value>,
}

impl<'a, 'v> Sampler<'a, 'v> {
    pub fn new(document: &'a Value, redactor: &'v mut Redactor, purpose: SampleUse) -> Self {
        Self { document, redactor, purpose, made: 0, looked_at: 0, room: MAX_BODY_BYTES, open: Vec::new() }
    }

    /// For a parameter or a media type, which may have examples beside its schema.
    pub fn of_holder(&mut self, name: &str, holder: &'a Value) -> Result<Value, String> {
        let named = holder["examples"].as_object().and_then(|examples| examples.values().next());
        let named = named.and_then(|example| resolved(self.document, example).ok()?.get("value"));
        match holder.get("example").or(named).filter(|example| !example.is_null() && self.purpose != SampleUse::Upload)
        {
            Some(example) => self.given(name, example, Schema::of(self.document, &holder["schema"], 0).ok().as_ref()),
            None => self.value(name, &holder["schema"]),
        }
    }

    fn given(&mut self, name: &str, example: &Value, schema: Option<&Schema<'a>>) -> Result<Value, String> {
        if !example::fits(example, &mut self.room) {
            return Err(format!("its examples are over {} KiB", MAX_BODY_BYTES >> 10));
        }
        Ok(self.plan_text(name, &example::typed(self.document, example, schema, self.purpose == SampleUse::Parameter)))
    }

    pub fn plan_text(&mut self, name: &str, example: &Value) -> Value {
        // Examples show many passwords for what is one.
        plan_json(name, example, &mut |name, text| {
            if is_secret(name) && !text.is_empty() {
                placeholder(&variable(name))
            } else {
                self.redactor.field(name, text)
            }
        })
    }

    fn value(&mut self, name: &str, schema: &'a Value) -> Result<Value, String> {
        let own = resolved(self.document, schema)?;
        if self.open.iter().any(|outer| std::ptr::eq(*outer, own)) {
            return Err(format!("the schema of `{name}` needs itself, in a `$ref` cycle with no way out"));
        }
        self.made += 1;
        if self.made > MOST_VALUES || self.open.len() == MOST_LEVELS {
            return Err(format!("a body would need more than {MOST_VALUES} values or {MOST_LEVELS} levels"));
        }
        self.open.push(own);
        let mut value = Err(String::new());
        for choice in 0..MOST_CHOICES {
            let joined = Schema::of(self.document, schema, choice);
            let has_choices = joined
                .as_ref()
                .is_ok_and(|joined| joined.listed("oneOf").chain(joined.listed("anyOf")).count() > choice + 1);
            value = joined.and_then(|joined| self.made_for(name, &joined));
            if value.is_ok() || !has_choices {
                break;
            }
        }
        self.open.pop();
        value.or_else(|why| Schema::of(self.document, schema, 0)?.may_be_null().then(|| "{{null}}".into()).ok_or(why))
    }

    fn made_for(&mut self, name: &str, schema: &Schema<'a>) -> Result<Value, String> {
        let is_a_file =
            *schema.get("format") == "binary" || schema.kind() == "file" || schema.get("contentMediaType").is_string();
        if is_a_file && self.purpose == SampleUse::Upload {
            return Ok(json!({ "content": "{{random.text 1024}}", "filename": "upload.txt" }));
        }
        let usual = [schema.get("default")].into_iter().chain(schema.listed("enum")).find(|value| !value.is_null());
        let takes_objects = matches!(self.purpose, SampleUse::Request | SampleUse::Parameter);
        Ok(match (schema.example().or(usual), schema.kind()) {
            (Some(example), _) if takes_objects || !example.is_object() || unquoted(example).is_some() => {
                self.given(name, example, Some(schema))?
            }
            (_, "string") if is_secret(name) || *schema.get("format") == "password" => {
                placeholder(&variable(name)).into()
            }
            (_, "string" | "file") => scalar::string(name, schema).into(),
            (_, kind @ ("integer" | "number")) => scalar::number(schema, kind == "integer"),
            (_, "boolean") => true.into(),
            (_, "null") => "{{null}}".into(),
            (_, "array") => self.list(name, schema)?,
            (_, "object") => self.object(schema)?,
            (_, kind) => return Err(format!("`{name}` has the type `{kind}`, which OpenAPI does not have")),
        })
    }

    fn list(&mut self, name: &str, schema: &Schema<'a>) -> Result<Value, String> {
        let least = whole_number(schema.get("minItems")).unwrap_or(0) as usize;
        let fixed = schema.listed("prefixItems").chain(schema.listed("items"));
        let count = least.max(1).min(whole_number(schema.get("maxItems")).unwrap_or(u64::MAX) as usize);
        let mut items: Vec<&Value> = fixed.collect();
        items.resize(count.clamp(items.len(), items.len().max(MOST_VALUES)), schema.get("items"));
        let list = items.into_iter().map(|item| self.value(name, item)).collect();
        match list {
            Err(_) if least == 0 => Ok(Value::Array(Vec::new())),
            list => list,
        }
    }

    fn object(&mut self, schema: &Schema<'a>) -> Result<Value, String> {
        let required: HashSet<&str> = schema.listed("required").filter_map(Value::as_str).collect();
        let takes_all =
            self.open.len() <= if self.purpose == SampleUse::Reply { 3 } else { usize::from(required.is_empty()) };
        let mut members = Map::new();
        for (name, property) in schema.properties() {
            self.looked_at += 1;
            if self.looked_at > 10 * MOST_VALUES {
                return Err(format!("its schemas have more than {} members", 10 * MOST_VALUES));
            }
            let (own, is_required) = (Schema::of(self.document, property, 0), required.contains(name.as_str()));
            let is_read_only = own.as_ref().is_ok_and(|own| *own.get("readOnly") == true);
            // Many operations would share an id that is made up.
            let takes_all = takes_all && (name != "id" || self.purpose == SampleUse::Reply);
            let is_wanted =
                is_required || ((takes_all || own.is_ok_and(|own| own.example().is_some())) && !is_secret(name));
            if is_wanted && (!is_read_only || self.purpose == SampleUse::Reply) && !members.contains_key(&escaped(name))
            {
                match self.value(name, property) {
                    Ok(value) => drop(members.insert(escaped(name), value)),
                    Err(why) if is_required && self.purpose != SampleUse::Reply => return Err(why),
                    Err(_) => {}
                }
            }
        }
        Ok(members.into())
    }
}
