//! One connection: everything about a request that needs no turn at the database's writer.

use super::committer::CommitQueue;
use super::database::{Database, Mutation, StagedFile, Submit};
use crate::store::frame::{self, FramedStream};
use crate::store::protocol::{self, Hash, NewFile, Raw, Refusal, RefusalReason, StoreAnswer, StoreMessage, TreePage};
use crate::store::spans::{call_span, phase};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::net::TcpStream;
use tracing::{Dispatch, Instrument as _, Span};

pub(super) struct ServerState {
    pub database: Arc<Database>,
    pub queue: CommitQueue,
    pub trace: Option<Dispatch>,
}

struct StoreSession {
    id: u64,
    shared: Arc<ServerState>,
    workspace: Option<u128>,
    /// The upload intent: contents held in memory until their submit puts them on disk.
    staged: Vec<(Hash, Arc<[u8]>)>,
}

/// Why a request got no regular answer.
#[derive(Debug, thiserror::Error)]
enum RequestError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The outcome is unknown, which only closing the connection can say.
    #[error(transparent)]
    Storage(#[from] redb::Error),
}

pub(super) async fn serve(stream: TcpStream, peer: SocketAddr, id: u64, shared: Arc<ServerState>) {
    let Ok(mut channel) = FramedStream::new(stream) else { return };
    let Err(error) = StoreSession { id, shared, workspace: None, staged: Vec::new() }.converse(&mut channel).await;
    match error.kind() {
        io::ErrorKind::InvalidData => {
            tracing::warn!(%peer, %error, "closing a connection");
            frame::encode(0, &StoreAnswer::Refused(RefusalReason::BadRequest.because(error)), &mut channel.outgoing);
            // A courtesy: the connection ends whether or not the peer hears why.
            let _ = channel.send().await;
        }
        io::ErrorKind::Other => tracing::error!(%peer, %error, "closing a connection"),
        _ => {}
    }
}

impl StoreSession {
    async fn converse(&mut self, channel: &mut FramedStream) -> io::Result<std::convert::Infallible> {
        let mut content = Vec::new();
        loop {
            let id = channel.receive().await?;
            let request: StoreMessage = frame::decode(channel.body())?;
            let span =
                call_span!(&self.shared.trace, "server.request", session = self.id, request = id, rpc = request.rpc());
            let reply = match self.answer(request, &mut content, &span).instrument(span.clone()).await {
                Ok(reply) => reply,
                Err(RequestError::Refused(refusal)) => StoreAnswer::Refused(refusal),
                Err(RequestError::Storage(error)) => return Err(io::Error::other(error)),
            };
            span.in_scope(|| frame::encode(id, &reply, &mut channel.outgoing));
            content.clear();
            content.shrink_to(64 << 10);
            channel.send().instrument(span).await?;
        }
    }

    async fn answer<'a>(
        &mut self,
        request: StoreMessage<'_>,
        content: &'a mut Vec<u8>,
        span: &Span,
    ) -> Result<StoreAnswer<'a>, RequestError> {
        let database = &self.shared.database;
        match request {
            StoreMessage::Register { workspace } => {
                let last_submit = self.commit(Mutation::Register { workspace, session: self.id }, Span::none()).await?;
                self.workspace = Some(workspace);
                Ok(StoreAnswer::Registered { session: self.id, last_submit })
            }
            StoreMessage::Head => Ok(StoreAnswer::Revision(database.head())),
            StoreMessage::Page { revision, page } => {
                let count = phase!(span, "server.tree.read").in_scope(|| database.page(revision, page, content))??;
                Ok(StoreAnswer::Page(TreePage { count, encoded: content }))
            }
            StoreMessage::Fetch { hash } => {
                database.fetch(&hash, content)??;
                Ok(StoreAnswer::Content(content))
            }
            StoreMessage::Upload { contents } => {
                self.staged.clear();
                let bytes = contents.iter().map(|content| content.0.len()).sum();
                phase!(span, "server.admission").in_scope(|| self.admit(contents.len(), bytes))?;
                let _upload = phase!(span, "server.upload").entered();
                self.staged.extend(contents.iter().map(|&Raw(content)| (protocol::hash_of(content), content.into())));
                Ok(StoreAnswer::Staged)
            }
            StoreMessage::Submit { id, files } => {
                let outcome = self.submit(id, files, span).await;
                phase!(span, "server.submit.clear_intent").in_scope(|| self.staged.clear());
                outcome.map(StoreAnswer::Revision)
            }
        }
    }

    /// Gives the workspace in whose name a write of this size may go ahead.
    fn admit(&self, files: usize, bytes: usize) -> Result<u128, Refusal> {
        protocol::check_size(files, bytes)?;
        self.workspace.ok_or_else(|| RefusalReason::BadRequest.because("register a workspace before writing"))
    }

    async fn submit(&self, id: u128, files: Vec<NewFile>, span: &Span) -> Result<u64, RequestError> {
        let workspace = phase!(span, "server.admission").in_scope(|| self.admit(files.len(), 0))?;
        let files = phase!(span, "server.submit.prepare_parallel").in_scope(|| self.pair_with_staged(files))?;
        let submit = Submit { workspace, session: self.id, id, files };
        let landed = self.commit(Mutation::Submit(submit), phase!(span, "submit.group.wait")).await?;
        Ok(landed.expect("an accepted submit is its workspace's last").revision)
    }

    fn pair_with_staged(&self, files: Vec<NewFile>) -> Result<Vec<StagedFile>, Refusal> {
        if files.len() != self.staged.len() {
            let counts = format!("{} files were submitted and {} uploaded", files.len(), self.staged.len());
            return Err(RefusalReason::BadRequest.because(counts));
        }
        let pair = |(NewFile { path, hash }, (actual, content)): (NewFile, &(Hash, Arc<[u8]>))| {
            protocol::check_path(&path)?;
            if hash != *actual {
                return Err(
                    RefusalReason::WrongHash.because(format!("what was uploaded for {path:?} has another SHA-256"))
                );
            }
            Ok(StagedFile { path, hash, content: content.clone() })
        };
        files.into_iter().zip(&self.staged).map(pair).collect()
    }

    async fn commit(&self, change: Mutation, waiting: Span) -> Result<Option<protocol::Landed>, RequestError> {
        match self.shared.queue.commit(change, waiting).await {
            Some(outcome) => Ok(outcome?),
            None => Err(RequestError::Storage(io::Error::other("the commit failed").into())),
        }
    }
}
