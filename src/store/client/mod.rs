//! The client: one connection and one workspace. Reads stay on the caller's thread, and files never do.

mod error;
mod journal;
mod workspace;

use super::frame::{self, FramedStream};
use super::protocol::{Raw, StoreAnswer, StoreMessage};
use super::spans::{call_span, phase};
pub(crate) use error::ClientError;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use tokio::net::TcpStream;
use tracing::{Dispatch, Instrument as _, Span};
use workspace::{Outgoing, Workspace};

type ClientResult<T, E = ClientError> = std::result::Result<T, E>;

/// What became of a submit that the workspace's last client never heard back about.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Recovered {
    pub paths: Vec<String>,
    /// `None` if it did not land, in which case it never will.
    pub revision: Option<u64>,
}

pub(crate) struct StoreClient {
    channel: FramedStream,
    /// Absent after a lost connection or an abandoned submit, so that nothing overwrites the journal's candidate.
    workspace: Option<Workspace>,
    trace: Option<Dispatch>,
    session: u64,
    /// Numbers calls. The upload and the submit of one call share it.
    request: u64,
}

impl StoreClient {
    /// Opens or makes the workspace in `dir`, and registers it. Spans go to `trace`.
    pub async fn open(
        address: SocketAddr,
        dir: PathBuf,
        trace: Option<Dispatch>,
    ) -> ClientResult<(Self, Option<Recovered>)> {
        let channel = FramedStream::new(TcpStream::connect(address).await?)?;
        let (workspace, unanswered) = blocking(move || Workspace::open(&dir)).await?.map_err(ClientError::Workspace)?;
        let register = StoreMessage::Register { workspace: workspace.journal.workspace_id };
        let mut client = Self { channel, workspace: Some(workspace), trace, session: 0, request: 1 };
        let StoreAnswer::Registered { session, last_submit } = client.exchange(&register).await? else {
            return Err(unexpected_reply());
        };
        client.session = session;
        let Some(journal::Unanswered { id, files }) = unanswered else { return Ok((client, None)) };
        let revision = last_submit.filter(|landed| landed.id == id).map(|landed| landed.revision);
        client.on_disk(move |workspace| workspace.journal.settle(id, revision).map_err(ClientError::Workspace)).await?;
        Ok((client, Some(Recovered { paths: files.into_iter().map(|file| file.path).collect(), revision })))
    }

    pub async fn head(&mut self) -> ClientResult<u64> {
        self.request += 1;
        let span = call_span!(&self.trace, "client.head", session = self.session, request = self.request, rpc = "head");
        self.ask_revision(&StoreMessage::Head).instrument(span).await
    }

    /// Reads a page of a revision's tree, by default the latest, into [`reply`](Self::reply).
    pub async fn page(&mut self, revision: Option<u64>, page: u64) -> ClientResult<()> {
        self.request += 1;
        let span = call_span!(&self.trace, "client.tree", session = self.session, request = self.request, rpc = "tree");
        match self.exchange(&StoreMessage::Page { revision, page }).instrument(span).await? {
            StoreAnswer::Page(_) => Ok(()),
            _ => Err(unexpected_reply()),
        }
    }

    /// Creates a file in the workspace and submits it, giving the new revision.
    pub async fn add(&mut self, path: String, content: Vec<u8>) -> ClientResult<u64> {
        self.submit(move |workspace, span| {
            phase!(span, "client.add").in_scope(|| workspace.add(path, &content))?;
            let selected = phase!(span, "client.selection").in_scope(|| workspace.select());
            workspace.prepare(selected.map_err(ClientError::Workspace)?, span)
        })
        .await
    }

    /// Submits paths and contents as one revision, without making the files in the workspace.
    pub async fn import(&mut self, files: Vec<(String, Vec<u8>)>) -> ClientResult<u64> {
        self.submit(move |workspace, span| workspace.prepare(files, span)).await
    }

    /// The last reply, without its request id: equal answers have equal bytes.
    pub fn reply_bytes(&self) -> &[u8] {
        self.channel.body()
    }

    pub fn reply(&self) -> io::Result<StoreAnswer<'_>> {
        frame::decode(self.channel.body())
    }

    pub fn is_open(&self) -> bool {
        self.workspace.is_some() && self.channel.is_quiet()
    }

    async fn submit(
        &mut self,
        prepare: impl FnOnce(&mut Workspace, &Span) -> ClientResult<Outgoing> + Send + 'static,
    ) -> ClientResult<u64> {
        self.request += 1;
        let span = call_span!(&self.trace, "client.submit", session = self.session, request = self.request);
        let steps = async {
            let parent = span.clone();
            let Outgoing { id, files, contents } = self.on_disk(move |workspace| prepare(workspace, &parent)).await?;

            let upload = StoreMessage::Upload { contents: contents.iter().map(|content| Raw(content)).collect() };
            if self.exchange(&upload).instrument(phase!(span, "client.transfer", rpc = "upload")).await?
                != StoreAnswer::Staged
            {
                return Err(unexpected_reply());
            }
            self.journal(phase!(span, "client.candidate"), move |journal| journal.candidate(id)).await?;

            let held = self.workspace.take();
            let remote = phase!(span, "client.remote_submit", rpc = "submit");
            let outcome = self.ask_revision(&StoreMessage::Submit { id, files }).instrument(remote).await;
            if !matches!(outcome, Err(ClientError::Connection(_))) {
                self.workspace = held;
                let revision = outcome.as_ref().ok().copied();
                // The server's answer stands even if it cannot be noted: a reopened workspace would ask again.
                let _ =
                    self.journal(phase!(span, "client.finalise"), move |journal| journal.settle(id, revision)).await;
            }
            outcome
        };
        steps.instrument(span.clone()).await
    }

    async fn journal(
        &mut self,
        span: Span,
        write: impl FnOnce(&mut journal::Journal) -> io::Result<()> + Send + 'static,
    ) -> ClientResult<()> {
        // Holding the span here keeps the way back from the blocking thread inside it.
        let inside = span.clone();
        self.on_disk(move |workspace| inside.in_scope(|| write(&mut workspace.journal)).map_err(ClientError::Workspace))
            .await
    }

    async fn on_disk<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Workspace) -> ClientResult<T> + Send + 'static,
    ) -> ClientResult<T> {
        let gone = || ClientError::Workspace(io::Error::other("an earlier call went unanswered; open it again"));
        let mut workspace = self.workspace.take().ok_or_else(gone)?;
        let (outcome, workspace) = blocking(move || (work(&mut workspace), workspace)).await?;
        self.workspace = Some(workspace);
        outcome
    }

    async fn ask_revision(&mut self, request: &StoreMessage<'_>) -> ClientResult<u64> {
        match self.exchange(request).await? {
            StoreAnswer::Revision(revision) => Ok(revision),
            _ => Err(unexpected_reply()),
        }
    }

    async fn exchange(&mut self, request: &StoreMessage<'_>) -> ClientResult<StoreAnswer<'_>> {
        frame::encode(self.request, request, &mut self.channel.outgoing);
        let answered = async {
            self.channel.send().await?;
            self.channel.receive().await
        }
        .await;
        // Letting go of the workspace lets the next connection open it at once.
        let answered = answered.inspect_err(|_| self.workspace = None)?;
        match self.reply()? {
            // A server that cannot read a frame does not know its id either.
            StoreAnswer::Refused(refusal) if answered == self.request || answered == 0 => Err(refusal.into()),
            reply if answered == self.request => Ok(reply),
            _ => Err(unexpected_reply()),
        }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> ClientResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| ClientError::Workspace(error.into()))
}

fn unexpected_reply() -> ClientError {
    io::Error::new(io::ErrorKind::InvalidData, "the server's reply does not answer the request").into()
}
