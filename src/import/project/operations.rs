//! Chooses a project's operations, from the best source that gives calls which work.

use super::tree::is_api_description;
use super::{Project, pages};
use crate::humanize::{cut, list};
use crate::import::draft::{Draft, DraftOperation, DraftStep, InputKind};
use crate::import::secrets::escaped;
use crate::import::{self, Checker};
use crate::record::CheckedCall;
use crate::{Error, Result};
use regex::regex;
use serde_json::json;
use std::fs::File;
use url::Url;

/// Where FastAPI, springdoc, drf-spectacular, NestJS, rswag, swag and others serve their documents.
const DESCRIPTIONS: &str = "/openapi.json /api/openapi.json /api/v1/openapi.json /v3/api-docs /api/schema/ /api-json \
                            /swagger.json /api-docs/v1/swagger.yaml /swagger/doc.json /api-docs/openapi.json /openapi.yaml";
/// What a new project answers before it has a page of its own.
const LAST_RESORTS: &str = "/up /health /healthz /actuator/health /admin/login/";

/// Reads a plan's text as a run does, and starts nothing.
pub(crate) type Compile<'a> = &'a dyn Fn(&str) -> Result<()>;

/// A project's operations, and where they are from.
#[derive(Clone)]
pub(crate) struct Operations {
    pub draft: Draft,
    /// To follow the words "operations from".
    pub source: String,
}

fn worked(call: &CheckedCall) -> bool {
    call.error.is_none() && call.status.is_some()
}

fn whole_reply(call: &CheckedCall) -> &str {
    call.full.as_ref().map_or("", |full| &full.reply)
}

impl Project {
    fn pages(&self, paths: impl IntoIterator<Item = impl AsRef<str>>) -> Draft {
        let mut draft = self.fitted(Draft::new(InputKind::Pages));
        draft.connection.insert("follow_redirects".into(), true.into());
        for path in paths {
            let path = path.as_ref();
            draft.add(DraftOperation::of(DraftStep::new(format!("GET {path}"), json!({ "path": escaped(path) }))));
        }
        draft
    }

    fn fitted(&self, mut draft: Draft) -> Draft {
        if self.app.is_behind_tls {
            draft.connection.entry("headers").or_insert(json!({}))["X-Forwarded-Proto"] = "https".into();
        }
        draft
    }

    fn described_in(&self, name: &str, input: impl std::io::Read, compile: Compile<'_>) -> Result<Draft> {
        let mut draft = import::read(name, input, None)?;
        if !matches!(draft.kind, InputKind::Openapi | InputKind::Swagger) {
            return Err(Error::Refused(format!("{name} is no OpenAPI document")));
        }
        draft.make_acceptable(name, compile)?;
        Ok(self.fitted(draft))
    }

    fn in_repository(&self, compile: Compile<'_>) -> Option<Operations> {
        let mut files = self.tree.paths(regex!(r"\.(json|ya?ml)$")).into_iter().filter(|path| is_api_description(path));
        files.find_map(|name| {
            let draft = self.described_in(name, File::open(self.tree.real_path(name)?).ok()?, compile).ok()?;
            Some(Operations { draft, source: name.into() })
        })
    }

    /// What can be said without starting the server.
    pub fn unchecked_operations(&self, compile: Compile<'_>) -> Operations {
        self.in_repository(compile).unwrap_or_else(|| {
            let routes = pages::in_source(&self.tree);
            let source = if routes.is_empty() { "its home page" } else { "its home page and the routes in its source" };
            Operations { draft: self.pages(["/".to_owned()].into_iter().chain(routes)), source: source.into() }
        })
    }

    /// Every call of the result that is not commented out has worked.
    pub fn find_operations(&mut self, checker: &Checker<'_>, compile: Compile<'_>) -> Result<Operations> {
        let paths: Vec<&str> =
            ["/", DESCRIPTIONS, LAST_RESORTS].iter().flat_map(|paths| paths.split_whitespace()).collect();
        let calls = (checker.check)(&self.pages(&paths).text(checker.to))?.calls;
        if let Some(death) = calls.iter().find(|call| call.role == "verify").and_then(|call| call.error.clone()) {
            return Err(Error::Failed(death));
        }
        let replies: Vec<(&str, &CheckedCall)> = paths.iter().copied().zip(&calls).collect();
        let answered = |among: &'static str| {
            replies.iter().filter(move |(path, call)| worked(call) && among.split_whitespace().any(|own| own == *path))
        };
        let served = answered(DESCRIPTIONS).find_map(|(path, call)| {
            let draft = self.described_in(path, whole_reply(call).as_bytes(), compile).ok()?;
            Some(Operations { draft, source: format!("the OpenAPI document that it serves at {path}") })
        });
        if let Some(mut described) = served.or_else(|| self.in_repository(compile)) {
            let unset = checker.try_out(&mut described.draft)?;
            if unset.is_empty() && described.draft.operation_count() > 0 {
                return Ok(described);
            }
            let why = match described.draft.omissions().first() {
                Some(first) if unset.is_empty() => {
                    format!("none of its calls worked. For example, {}", cut(first, 200))
                }
                _ => format!("its calls need {} in the environment", list(unset)),
            };
            self.app.unknown.push(format!("The plan has nothing from {}, since {why}.", described.source));
        }
        let Some(&(_, home)) = replies.first() else { return Err(Error::Failed("no call was made".into())) };
        if let Some(found) = self.working_pages(home, checker)? {
            return Ok(found);
        }
        let gave = match home.status {
            Some(status @ 400..) => format!("status {status}"),
            _ => format!("the error `{}`", cut(home.error.as_deref().unwrap_or_default(), 160)),
        };
        let Some((path, _)) = answered(LAST_RESORTS).next() else {
            return Err(Error::Failed(format!(
                "the server started, but nothing was found to measure: GET / gave {gave}, and no OpenAPI document or \
                 route in the source gave a call that works"
            )));
        };
        self.app.unknown.push(format!(
            "GET / gave {gave}, and no page of the project's own was found. {path} shows only what the framework \
             takes; add your own operations."
        ));
        Ok(Operations { draft: self.pages([path]), source: "the few pages that its framework has".into() })
    }

    fn working_pages(&self, home: &CheckedCall, checker: &Checker<'_>) -> Result<Option<Operations>> {
        let own_host = regex!(r"(?im)^host: *(\S+)").captures(home.request.as_deref().unwrap_or_default());
        let address = Url::parse(&format!("http://{}/", own_host.as_ref().map_or("127.0.0.1", |host| &host[1])));
        let links = address.ok().filter(|_| worked(home)).map(|address| pages::linked(&address, whole_reply(home)));
        let links = links.unwrap_or_default();
        let are_guessed = links.is_empty();
        let others = if are_guessed { pages::in_source(&self.tree) } else { links };
        let mut draft = self.pages(worked(home).then(|| "/".to_owned()).into_iter().chain(others));
        if draft.operation_count() > usize::from(worked(home)) {
            checker.try_out(&mut draft)?;
        }
        if are_guessed {
            draft.operations.retain(DraftOperation::is_enabled);
        }
        let source = match (worked(home), are_guessed, draft.operation_count()) {
            (_, _, 0) => return Ok(None),
            (true, _, 1) => "its home page",
            (true, false, _) => "its home page and the pages that it links to",
            (true, true, _) => "its home page and the routes in its source",
            (false, ..) => "the routes in its source",
        };
        Ok(Some(Operations { draft, source: source.into() }))
    }
}
