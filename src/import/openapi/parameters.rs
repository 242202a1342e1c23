//! The required parameters of a route, and its credentials.

use super::OpenApiReader;
use super::reference::resolved;
use super::sample::{SampleUse, Sampler};
use super::styles::{Style, flat};
use crate::import::json::{is_true, items, members, one_or_many, spelt, text};
use crate::import::secrets::{escaped, placeholder, variable};
use indexmap::IndexMap;
use serde_json::{Map, Value};
use std::collections::HashMap;

const PLACES: [&str; 4] = ["path", "query", "header", "cookie"];
const MOST_PARAMETERS: usize = 1_000;
const MOST_REQUIRED: usize = 64;
const LONGEST_NAME: usize = 256;

#[derive(Default)]
pub(super) struct Parameters {
    pub path: HashMap<String, InPath>,
    pub query: Map<String, Value>,
    pub headers: Map<String, Value>,
    cookies: Map<String, Value>,
}

#[derive(Clone)]
pub(super) struct InPath {
    pub value: Value,
    pub style: Style,
}

impl Default for InPath {
    fn default() -> Self {
        Self { value: 1.into(), style: Style::default() }
    }
}

impl<'a> OpenApiReader<'a> {
    pub(super) fn parameters(&mut self, item: &'a Value, operation: &'a Value) -> Result<Parameters, String> {
        let mut parameters = Parameters::default();
        for ((place, name), parameter) in self.required(item, operation)? {
            let media = members(&parameter["content"]).next().map(|(_, media)| media);
            let purpose = if media.is_some() { SampleUse::Request } else { SampleUse::Parameter };
            let value = match Sampler::new(self.document, &mut self.redactor, purpose)
                .of_holder(name, media.unwrap_or(parameter))?
            {
                value if media.is_some() => flat(&value).into(),
                // Its schema allows anything.
                Value::Object(members) if members.is_empty() => 1.into(),
                value => value,
            };
            let style = Style::of(parameter);
            match place {
                "path" => {
                    parameters.path.insert(name.into(), InPath { value, style });
                }
                "header" => {
                    parameters.headers.insert(name.into(), style.in_header(&value).into());
                }
                "cookie" => parameters.cookies.extend(style.fields(&escaped(name), &value)),
                _ => parameters.query.extend(style.fields(&escaped(name), &value)),
            }
        }
        self.add_credentials(operation, &mut parameters);
        let mut cookies = Vec::new();
        for (name, value) in &parameters.cookies {
            cookies.extend(one_or_many(value).iter().map(|value| format!("{name}={}", spelt(value))));
        }
        if !cookies.is_empty() {
            parameters.headers.insert("Cookie".into(), cookies.join("; ").into());
        }
        Ok(parameters)
    }

    /// By their place and name. An operation's own takes the place of its path's.
    fn required(
        &self,
        item: &'a Value,
        operation: &'a Value,
    ) -> Result<IndexMap<(&'a str, &'a str), &'a Value>, String> {
        let (shared, own) = (items(&item["parameters"]), items(&operation["parameters"]));
        if shared.len() + own.len() > MOST_PARAMETERS {
            return Err(format!("it has more than {MOST_PARAMETERS} parameters"));
        }
        let mut all = IndexMap::new();
        for parameter in shared.iter().chain(own) {
            let parameter = resolved(self.document, parameter)?;
            let (name, written) = (text(&parameter["name"]), text(&parameter["in"]).trim());
            if name.len() > LONGEST_NAME {
                return Err(format!("the name of a parameter is over {LONGEST_NAME} bytes"));
            }
            let place = PLACES.into_iter().find(|place| place.eq_ignore_ascii_case(written));
            if let Some(place) = place
                && !name.is_empty()
            {
                all.insert((place, name), parameter);
            } else if is_true(&parameter["required"]) {
                let places = PLACES.join(", ");
                return Err(format!("its required parameter `{name}` needs a name, and an `in` of {places}"));
            }
        }
        all.retain(|&(place, name), parameter| {
            place == "path" || (is_true(&parameter["required"]) && (place != "header" || is_settable(name)))
        });
        if all.len() > MOST_REQUIRED {
            return Err(format!("it requires more than {MOST_REQUIRED} parameters"));
        }
        Ok(all)
    }

    fn add_credentials(&self, operation: &Value, parameters: &mut Parameters) {
        let choices = operation.get("security").unwrap_or(&self.document["security"]);
        if items(choices).iter().take(MOST_REQUIRED).any(|choice| members(choice).next().is_none()) {
            return;
        }
        for (name, _) in members(&choices[0]).take(MOST_REQUIRED) {
            let Ok(scheme) = resolved(self.document, &self.document["components"]["securitySchemes"][name]) else {
                continue;
            };
            let is_basic = ["scheme", "type"].iter().any(|key| text(&scheme[key]).eq_ignore_ascii_case("basic"));
            let authorization =
                if is_basic { "Basic {{env.USER_AND_PASSWORD | base64}}" } else { "Bearer {{env.TOKEN}}" };
            let (table, name, value) = match (scheme["in"].as_str(), scheme["name"].as_str()) {
                (Some("query"), Some(name)) => (&mut parameters.query, name, placeholder(&variable(name))),
                (Some("cookie"), Some(name)) => (&mut parameters.cookies, name, placeholder(&variable(name))),
                (Some(_), Some(name)) if is_settable(name) => {
                    (&mut parameters.headers, name, placeholder(&variable(name)))
                }
                _ => (&mut parameters.headers, "Authorization", authorization.into()),
            };
            table.insert(escaped(name), value.into());
        }
    }
}

/// The others follow from the server and the body.
fn is_settable(header: &str) -> bool {
    let own = ["host", "content-type", "content-length", "content-encoding", "transfer-encoding"];
    http::HeaderName::try_from(header).is_ok_and(|name| !own.contains(&name.as_str()))
}
