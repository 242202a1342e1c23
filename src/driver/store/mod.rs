//! The reference server's client as a driver.

#[cfg(test)]
pub(crate) mod tests;

use super::built_in::{self, BuiltIn, DriverContext};
use super::interface::{BadValue, Connection, Driver, Endpoint, Failure, Placeholders, Scope, Settings, Template};
use crate::placeholder::text::Text;
use crate::record::Cause;
use crate::store::{ClientError, MAX_SUBMIT_BYTES, MAX_SUBMIT_FILES, StoreAnswer, StoreClient};
use serde_json::{Value, json};
use tracing::Dispatch;

const MAX_SEED_FILES: u32 = 1 << 20;

/// One call to the reference server: `head`, `page`, `add` or `seed`.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoreCall {
    /// Ask for the branch's latest revision.
    #[serde(default)]
    pub head: bool,
    /// Read this page of a tree, from 0.
    pub page: Option<Text>,
    /// The revision whose tree is read.
    pub revision: Option<Text>,
    /// Create, add and submit a new file at this path.
    pub add: Option<String>,
    /// Submit this many distinct files in batches, giving the last revision.
    pub seed: Option<u32>,
    /// Each new file's content.
    pub content: Option<String>,
}

#[derive(Default)]
pub(crate) struct Store {
    /// Where measured connections write their spans.
    pub trace: Option<Dispatch>,
}

impl BuiltIn for Store {
    fn new(_: &Settings, _: &Placeholders, context: &DriverContext) -> Result<Self, String> {
        Ok(Self { trace: context.trace.clone() })
    }

    fn describe(request: &StoreRequest, scope: &mut Scope) -> Result<String, Failure> {
        let mut fill = |template: &Template| template.render_string(scope);
        Ok(match request {
            StoreRequest::Head => "head".into(),
            StoreRequest::Page { page, revision: None } => format!("page {}", fill(page)?),
            StoreRequest::Page { page, revision: Some(revision) } => {
                format!("page {} at revision {}", fill(page)?, fill(revision)?)
            }
            StoreRequest::Add { path, content } => format!("add {}\n\n{}", fill(path)?, fill(content)?),
            StoreRequest::Seed { files, content } => format!("seed {files}, starting with\n\n{}", fill(content)?),
        })
    }
}

pub(crate) enum StoreRequest {
    Head,
    Page { page: Template, revision: Option<Template> },
    Add { path: Template, content: Template },
    Seed { files: u32, content: Template },
}

impl Driver for Store {
    type Call = StoreCall;
    type Request = StoreRequest;
    type Connection = StoreConnection;

    fn compile(&self, call: StoreCall, placeholders: &Placeholders) -> Result<StoreRequest, String> {
        let number = |Text(text): Text| placeholders.text(&text);
        let StoreCall { head, page, revision, add, seed, content } = call;
        match (head, page, revision, add, seed, content) {
            (true, None, None, None, None, None) => Ok(StoreRequest::Head),
            (false, Some(page), revision, None, None, None) => {
                Ok(StoreRequest::Page { page: number(page)?, revision: revision.map(number).transpose()? })
            }
            (false, None, None, Some(path), None, Some(content)) => {
                Ok(StoreRequest::Add { path: placeholders.text(&path)?, content: placeholders.text(&content)? })
            }
            (false, None, None, None, Some(files @ 1..=MAX_SEED_FILES), Some(content)) => {
                Ok(StoreRequest::Seed { files, content: placeholders.text(&content)? })
            }
            (false, None, None, None, Some(_), Some(_)) => Err(format!("`seed` takes 1 to {MAX_SEED_FILES} files")),
            _ => Err("write one of { head = true }, { page, revision }, { add, content } and { seed, content }".into()),
        }
    }

    fn ping(&self) -> Option<StoreCall> {
        Some(StoreCall { head: true, ..Default::default() })
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<StoreConnection, Failure> {
        let trace = if endpoint.measured { self.trace.clone() } else { None };
        // An unanswered submit was counted as ambiguous when it failed, and stays so whatever became of it.
        let (client, _recovered) = StoreClient::open(endpoint.address, endpoint.scratch_dir.clone(), trace).await?;
        Ok(StoreConnection { client, digits: Vec::new() })
    }
}

pub(crate) struct StoreConnection {
    client: StoreClient,
    digits: Vec<u8>,
}

impl StoreConnection {
    fn number(&mut self, template: &Template, scope: &mut Scope) -> Result<u64, Failure> {
        self.digits.clear();
        template.render(scope, &mut self.digits)?;
        let text = String::from_utf8_lossy(&self.digits);
        text.parse().map_err(|_| BadValue(format!("`{text}` is not a page or revision number")).into())
    }

    async fn add(&mut self, path: &Template, content: &Template, scope: &mut Scope) -> Result<(), Failure> {
        self.client.add(path.render_string(scope)?, rendered(content, scope)?).await?;
        Ok(())
    }

    /// Each file is an operation of its own to `{{seq}}` and `{{unique}}`.
    async fn seed(&mut self, files: u32, content: &Template, scope: &mut Scope) -> Result<(), Failure> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for file in 0..files {
            if file > 0 {
                scope.seq += 1;
                scope.unique_count += 1;
            }
            let content = rendered(content, scope)?;
            if !batch.is_empty() && (batch.len() == MAX_SUBMIT_FILES || bytes + content.len() > MAX_SUBMIT_BYTES) {
                self.client.import(std::mem::take(&mut batch)).await?;
                bytes = 0;
            }
            bytes += content.len();
            batch.push((format!("seed/{}{}", scope.unique_prefix, scope.unique_count), content));
        }
        self.client.import(batch).await?;
        Ok(())
    }
}

fn rendered(template: &Template, scope: &mut Scope) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    template.render(scope, &mut bytes)?;
    Ok(bytes)
}

impl built_in::Reply for StoreConnection {}

impl Connection for StoreConnection {
    type Request = StoreRequest;

    async fn call(&mut self, request: &StoreRequest, scope: &mut Scope) -> Result<(), Failure> {
        match request {
            StoreRequest::Head => Ok(self.client.head().await.map(drop)?),
            StoreRequest::Page { page, revision } => {
                let page = self.number(page, scope)?;
                let revision = revision.as_ref().map(|revision| self.number(revision, scope)).transpose()?;
                Ok(self.client.page(revision, page).await?)
            }
            // Boxed, so that a read does not set up the much larger state of a submit.
            StoreRequest::Add { path, content } => Box::pin(self.add(path, content, scope)).await,
            StoreRequest::Seed { files, content } => Box::pin(self.seed(*files, content, scope)).await,
        }
    }

    fn bytes(&self) -> &[u8] {
        self.client.reply_bytes()
    }

    fn value(&self) -> Option<Result<Value, String>> {
        Some(match self.client.reply() {
            Ok(StoreAnswer::Revision(revision)) => Ok(revision.into()),
            Ok(StoreAnswer::Page(page)) => page.entries().map(|entries| {
                let objects = entries.iter().map(|entry| {
                    let sha256 = hex::encode(entry.hash);
                    json!({ "path": entry.path, "sha256": sha256, "size": entry.size, "revision": entry.revision })
                });
                objects.collect()
            }),
            _ => Err("the last reply has no value".into()),
        })
    }

    fn rows(&self) -> Option<u64> {
        match self.client.reply() {
            Ok(StoreAnswer::Page(page)) => Some(page.count),
            _ => None,
        }
    }

    fn is_open(&mut self) -> bool {
        self.client.is_open()
    }
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Refused(refusal) => Self::rejected(refusal.reason.name(), refusal),
            ClientError::Connection(error) => error.into(),
            ClientError::Workspace(ref io) if matches!(io.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                Cause::OutOfDescriptors.rejection(error)
            }
            ClientError::Workspace(_) => Self::rejected("workspace", error),
        }
    }
}
