//! The reference server's client as a driver.

use super::{Connection, Driver, Endpoint, Failure, Placeholders, Scope, Template};
use crate::plan::calls::{StoreCall, Text};
use crate::record::cause;
use crate::store::{Client, ClientError, MAX_SUBMIT_BYTES, MAX_SUBMIT_FILES, Reply};
use serde_json::{Value, json};
use tracing::Dispatch;

const MAX_SEED_FILES: u32 = 1 << 20;

pub(crate) struct Store {
    trace: Option<Dispatch>,
}

impl Store {
    /// Measured connections write their spans to `trace`.
    pub fn new(trace: Option<Dispatch>) -> Self {
        Self { trace }
    }
}

pub(crate) enum StoreRequest {
    Head,
    Page { page: Template, revision: Option<Template> },
    Add { path: Template, content: Template },
    Seed { files: u32, content: Template },
}

impl StoreRequest {
    pub fn describe(&self, scope: &mut Scope) -> Result<String, Failure> {
        let mut fill = |template: &Template| template.render_string(scope);
        Ok(match self {
            Self::Head => "head".into(),
            Self::Page { page, revision: None } => format!("page {}", fill(page)?),
            Self::Page { page, revision: Some(revision) } => {
                format!("page {} at revision {}", fill(page)?, fill(revision)?)
            }
            Self::Add { path, content } => format!("add {}\n\n{}", fill(path)?, fill(content)?),
            Self::Seed { files, content } => format!("seed {files}, starting with\n\n{}", fill(content)?),
        })
    }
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
        let trace = self.trace.clone().filter(|_| endpoint.measured);
        // An unanswered submit was counted as ambiguous when it failed, and stays so whatever became of it.
        let (client, _recovered) = Client::open(endpoint.address, endpoint.scratch_dir.clone(), trace).await?;
        Ok(StoreConnection { client, digits: Vec::new() })
    }
}

pub(crate) struct StoreConnection {
    client: Client,
    digits: Vec<u8>,
}

impl StoreConnection {
    fn number(&mut self, template: &Template, scope: &mut Scope) -> Result<u64, Failure> {
        self.digits.clear();
        template.render(scope, &mut self.digits)?;
        let text = String::from_utf8_lossy(&self.digits);
        text.parse().map_err(|_| super::BadValue(format!("`{text}` is not a page or revision number")).into())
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
            Ok(Reply::Revision(revision)) => Ok(revision.into()),
            Ok(Reply::Page(page)) => page.entries().map(|entries| {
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
            Ok(Reply::Page(page)) => Some(page.count),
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
                Self::rejected(cause::OUT_OF_DESCRIPTORS, error)
            }
            ClientError::Workspace(_) => Self::rejected("workspace", error),
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::driver::Effect;
    use crate::store::tests::TestServer;

    pub(crate) async fn connect(store: &Store, server: &TestServer, worker: u32, measured: bool) -> StoreConnection {
        let (address, scratch_dir) = (server.address, server.dir.path().join(format!("workers/{worker}")));
        let endpoint =
            Endpoint { address, host: "127.0.0.1".into(), settings: Default::default(), scratch_dir, measured };
        store.connect(&endpoint).await.unwrap()
    }

    fn compile(call: &str) -> Result<StoreRequest, String> {
        Store::new(None).compile(toml::from_str(call).unwrap(), &Placeholders::default())
    }

    pub(crate) async fn call(connection: &mut StoreConnection, call: &str) -> Result<Value, Failure> {
        connection.call(&compile(call).unwrap(), &mut Scope::blank()).await?;
        Ok(connection.value().unwrap().unwrap())
    }

    #[tokio::test]
    async fn seeding_goes_in_batches_of_distinct_files() {
        let server = TestServer::start(None);
        let connection = &mut connect(&Store::new(None), &server, 0, false).await;
        assert_eq!(call(connection, "seed = 1026\ncontent = '{{random.text 16}}'").await.unwrap(), 2);
        let page = call(connection, "page = 4\nrevision = 2").await.unwrap();
        assert_eq!((connection.rows(), &page[1]["path"], &page[1]["size"]), (Some(2), &json!("seed/1025"), &json!(16)));
        assert_ne!(page[0]["sha256"], page[1]["sha256"]);
        assert_eq!(call(connection, "head = true").await.unwrap(), 2);
    }

    #[tokio::test]
    async fn a_refusal_has_no_effect_and_a_lost_connection_an_unknown_one() {
        let mut server = TestServer::start(None);
        let store = Store::new(None);
        let (first, second) =
            (&mut connect(&store, &server, 0, true).await, &mut connect(&store, &server, 1, true).await);
        assert_eq!(call(first, "add = 'a'\ncontent = 'x'").await.unwrap(), 1);
        let conflict = call(second, "add = 'a'\ncontent = 'x'").await.unwrap_err();
        assert_eq!((&*conflict.cause, conflict.effect, second.is_open()), ("conflict", Effect::None, true));
        assert_eq!(call(second, "page = 'last'").await.unwrap_err().cause, "bad value");
        server.stop();
        assert_eq!(call(first, "add = 'b'\ncontent = 'x'").await.unwrap_err().effect, Effect::Unknown);
        assert!(!first.is_open());
    }

    #[tokio::test]
    async fn many_connections_submit_at_once() {
        let server = std::sync::Arc::new(TestServer::start(None));
        let submit = |worker| {
            let server = server.clone();
            async move {
                let connection = &mut connect(&Store::new(None), &server, worker, true).await;
                call(connection, &format!("add = 'f{worker}'\ncontent = 'x'")).await.unwrap().as_u64().unwrap()
            }
        };
        let mut revisions = (0..128).map(submit).collect::<tokio::task::JoinSet<_>>().join_all().await;
        revisions.sort_unstable();
        assert_eq!(revisions, Vec::from_iter(1..=128));
    }

    #[test]
    fn a_call_is_exactly_one_thing() {
        for call in ["", "head = true\npage = 1", "add = 'a'", "revision = 1", "seed = 0\ncontent = 'x'"] {
            assert!(compile(call).is_err(), "{call}");
        }
    }
}
