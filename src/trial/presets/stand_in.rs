//! A stand-in's routes, as its process takes them.

use crate::placeholder::parser::Placeholders;
use crate::placeholder::scope::Scope;
use crate::plan::duration::Length;
use crate::plan::file::RouteLatency;
use crate::plan::preset::routes::Route;
use crate::plan::source::{At, Mistake};
use crate::stand_in::{Delay, FixedReply};
use http::{HeaderName, HeaderValue};
use serde_json::Value;

/// The link in /proc names the running image even after a rebuild has replaced the file.
pub(crate) fn argv() -> Vec<String> {
    let own =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe().unwrap_or_default() };
    vec![own.display().to_string(), crate::stand_in::ARGUMENT.into()]
}

pub(crate) fn fixed_reply(route: &Route, placeholders: &Placeholders) -> Result<FixedReply, Mistake> {
    let (at, reply) = (&route.at, &route.reply);
    let (content_type, body) = match &reply.json {
        Some(json) => ("application/json", fill_json(json, placeholders).map_err(|why| at.key("json").mistake(why))?),
        None => {
            let body = placeholders.constant(reply.body.as_deref().unwrap_or_default());
            ("text/plain; charset=utf-8", body.map_err(|why| at.key("body").mistake(why))?)
        }
    };
    let mut headers = vec![("content-type".to_owned(), content_type.to_owned())];
    for (name, value) in &reply.headers {
        let at = at.key("headers").key(name);
        let value = placeholders.constant(&value.0).map_err(|why| at.mistake(why))?;
        if name.parse::<HeaderName>().is_err() || value.parse::<HeaderValue>().is_err() {
            return Err(at.mistake("is not a header that HTTP can carry; remove spaces from its name, and line breaks"));
        }
        if ["content-length", "transfer-encoding"].contains(&name.to_ascii_lowercase().as_str()) {
            return Err(at.mistake("follows from the body; remove it"));
        }
        headers.push((name.clone(), value));
    }
    Ok(FixedReply {
        method: route.method.clone(),
        path: placeholders.constant(&route.path).map_err(|why| at.mistake(why))?,
        status: reply.status.unwrap_or(200),
        headers,
        body,
        delay: match &route.latency {
            Some((latency, at)) => delay(latency, at, placeholders)?,
            None => Delay::default(),
        },
    })
}

fn fill_json(json: &Value, placeholders: &Placeholders) -> Result<String, String> {
    let template = placeholders.json(json)?;
    if template.constant().is_none() {
        return Err(
            "a stand-in's reply is fixed, so it cannot hold a placeholder that changes from call to call".into()
        );
    }
    template.render_string(&mut Scope::blank()).map_err(|bad| bad.0)
}

fn delay(latency: &RouteLatency, at: &At, placeholders: &Placeholders) -> Result<Delay, Mistake> {
    let length = |text: &str| {
        let length = placeholders.constant(text).and_then(|text| Length::try_from(Value::from(text)));
        match length.map_err(|why| at.mistake(why))? {
            Length(length) if length.as_secs() > 3600 => Err(at.mistake("must be at most 1h")),
            Length(length) => Ok(length),
        }
    };
    let delay = match latency {
        RouteLatency::Constant(both) => Delay { p50: length(both)?, p99: length(both)? },
        RouteLatency::Spread { p50, p99 } => Delay { p50: length(p50)?, p99: length(p99)? },
    };
    if delay.p99 < delay.p50 || (delay.p50.is_zero() && !delay.p99.is_zero()) {
        return Err(at.mistake("needs a p50 above 0, and a p99 that is no less"));
    }
    Ok(delay)
}
