//! The routes of a stand-in, as far as they can be checked before their placeholders are filled in.

use crate::plan::file;
use crate::plan::source::{At, Mistake};
use http::Method;

const MAX_ROUTES: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub at: At,
    /// `None` for any.
    pub method: Option<String>,
    /// A `*` stands for any text.
    pub path: String,
    pub reply: file::RouteEntry,
    /// Its own or else the stand-in's, with the place where that is written.
    pub latency: Option<(file::RouteLatency, At)>,
}

impl Route {
    pub(super) fn check_all(table: &file::TargetTable, at: &At) -> Result<Vec<Self>, Mistake> {
        if table.routes.len() > MAX_ROUTES {
            return Err(at.key("routes").mistake(format_args!("a stand-in can have at most {MAX_ROUTES} routes")));
        }
        let shared_latency = table.latency.clone().map(|latency| (latency, at.key("latency")));
        let mut routes = Vec::new();
        for (name, reply) in &table.routes {
            let at = at.key("routes").key(name);
            let (method, path) = match name.split_whitespace().collect::<Vec<_>>()[..] {
                [path] if path.starts_with('/') => (None, path),
                [method, path] if path.starts_with('/') && method.parse::<Method>().is_ok() => {
                    (Some(method.to_ascii_uppercase()), path)
                }
                _ => return Err(at.mistake(r#"is not a route; write a method and a path, as in "GET /users/*""#)),
            };
            if path.contains(['?', '#']) {
                return Err(at.mistake("a route matches the path alone, whatever the query; remove the query"));
            }
            if reply.json.is_some() && reply.body.is_some() {
                return Err(at.key("body").mistake("use `json` or `body`, not both"));
            }
            if reply.status.is_some_and(|status| !(200..=599).contains(&status)) {
                return Err(at.key("status").mistake("must be from 200 to 599"));
            }
            let own_latency = reply.latency.clone().map(|latency| (latency, at.key("latency")));
            let latency = own_latency.or_else(|| shared_latency.clone());
            routes.push(Self { at, method, path: path.to_owned(), reply: reply.clone(), latency });
        }
        Ok(routes)
    }
}
