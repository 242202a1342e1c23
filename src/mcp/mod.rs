//! The Model Context Protocol front end: the command line's runs, as tools on standard input and output.

mod advice;
mod answers;
mod arguments;
mod measuring;
mod queries;
mod tools;

use crate::error::Context as _;
use crate::service::{Root, Service};
use crate::{Cancel, Result};
use rmcp::ServiceExt as _;
use rmcp::service::ServerInitializeError;
use std::path::Path;
use std::sync::Arc;

/// Everything here is fixed at the start, so no call can change the folder or the policy.
#[derive(Clone)]
pub(crate) struct McpServer {
    root: Root,
    service: Arc<Service>,
}

impl McpServer {
    pub fn new(root: &Path, service: Service) -> Result<Self> {
        Ok(Self { root: Root::open(root)?, service: service.into() })
    }

    /// Returns when the client has gone or `stop` is set, and the run under way has been cleaned up.
    pub fn serve_stdio(self, stop: &Cancel) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.or_fail("cannot start the MCP server")?;
        let service = self.service.clone();
        let stopped = async {
            while !stop.is_cancelled() {
                tokio::time::sleep(Cancel::POLL).await;
            }
        };
        let outcome = runtime.block_on(async {
            tokio::select! {
                outcome = self.converse() => outcome,
                () = stopped => Ok(()),
            }
        });
        // A read of standard input cannot be cancelled, so it is not waited for.
        runtime.shutdown_background();
        service.jobs.close();
        outcome
    }

    async fn converse(self) -> Result<()> {
        match self.serve(rmcp::transport::stdio()).await {
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            started => {
                let session = started.or_fail("the MCP client did not open a session")?;
                session.waiting().await.map(drop).or_fail("the MCP session broke")
            }
        }
    }
}
