//! What every handler shares, and the steps that the API and the pages have in common.

use super::problem::Problem;
use crate::service::{Accepted, Job, Root, Service, Submission};
use crate::{Cancel, Error};
use axum::body::{Body, Bytes};
use http::{StatusCode, Uri};
use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const LARGEST_BODY: usize = 64 << 10;
const SLOWEST_BODY: Duration = Duration::from_secs(10);
const MOST_STREAMS: usize = 64;

/// What a client may reach.
pub(crate) enum Access {
    /// It may run the plans under this folder.
    Plans(Root),
    /// It may only follow and cancel the run of a command.
    OneRun,
}

#[derive(Clone)]
pub(super) struct App {
    pub service: Arc<Service>,
    scope: Arc<Access>,
    streams: Arc<Semaphore>,
}

pub(super) type HttpResult<T = axum::response::Response> = Result<T, Problem>;

impl App {
    pub fn new(service: Arc<Service>, scope: Access) -> Self {
        Self { service, scope: scope.into(), streams: Semaphore::new(MOST_STREAMS).into() }
    }

    pub fn is_one_run(&self) -> bool {
        matches!(*self.scope, Access::OneRun)
    }

    pub fn root(&self) -> HttpResult<&Root> {
        match &*self.scope {
            Access::Plans(root) => Ok(root),
            Access::OneRun => Err(Problem::new(
                StatusCode::FORBIDDEN,
                "this address only shows the run of one command; `kneepoint console` starts others",
            )),
        }
    }

    /// A plan's path as a client would give it.
    pub fn shortened(&self, path: &str) -> String {
        self.root().map_or(path.into(), |root| root.shortened(path))
    }

    /// Does work that reads files or takes a while, where it holds up no other request.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> HttpResult<T> + Send + 'static,
    ) -> HttpResult<T> {
        let (app, panicked) = (self.clone(), Error::Failed("Kneepoint panicked; see its standard error".into()));
        tokio::task::spawn_blocking(move || work(&app)).await.unwrap_or(Err(panicked.into()))
    }

    pub async fn job(&self, id: String) -> HttpResult<Job> {
        self.blocking(move |app| app.known(&id)).await
    }

    pub fn known(&self, id: &str) -> HttpResult<Job> {
        self.service.run(id).map_err(|error| Problem::new(StatusCode::NOT_FOUND, error))
    }

    /// Also gives the remarks that the command line would print.
    pub fn accept(&self, submission: &Submission) -> HttpResult<(Accepted, Vec<String>)> {
        let notes = RefCell::new(Vec::new());
        let accepted =
            self.service.accept_under(self.root()?, submission, &|note| notes.borrow_mut().push(note.into()))?;
        Ok((accepted, notes.take()))
    }

    pub async fn start(&self, submission: Submission) -> HttpResult<(Job, Vec<String>)> {
        let (job, notes) = (self.blocking(move |app| {
            let (accepted, notes) = app.accept(&submission)?;
            match app.service.start(accepted, Cancel::new(), |_| {}) {
                Ok(job) => Ok((job, notes)),
                Err(error) if app.service.jobs.obstacle().is_some_and(|full| full.to_string() == error.to_string()) => {
                    Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, error))
                }
                Err(error) => Err(error.into()),
            }
        }))
        .await?;
        self.service.jobs.admitted(&job).await?;
        Ok((job, notes))
    }

    /// Held for as long as a stream of events is open.
    pub fn stream_permit(&self) -> HttpResult<OwnedSemaphorePermit> {
        let refusal = format!("{MOST_STREAMS} streams of events are open already, which is the limit; close one");
        self.streams.clone().try_acquire_owned().map_err(|_| Problem::new(StatusCode::TOO_MANY_REQUESTS, refusal))
    }
}

pub(super) async fn read_body(body: Body) -> HttpResult<Bytes> {
    let too_large = format!("the body is over the limit of {} KiB, or was cut short; send less", LARGEST_BODY >> 10);
    let too_slow = format!("the body took over {} s to arrive; send it at once", SLOWEST_BODY.as_secs());
    let read = tokio::time::timeout(SLOWEST_BODY, axum::body::to_bytes(body, LARGEST_BODY)).await;
    read.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, too_slow))?
        .map_err(|_| Problem::new(StatusCode::PAYLOAD_TOO_LARGE, too_large))
}

/// The fields of a query or a form, in order.
#[derive(Clone, Default)]
pub(super) struct FormFields(pub Vec<(String, String)>);

impl FormFields {
    pub fn of(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn of_query(uri: &Uri) -> Self {
        Self::of(uri.query().unwrap_or_default().as_bytes())
    }

    /// Empty if it is absent.
    pub fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value)
    }

    pub fn whole(&self, name: &str, default: usize, most: usize) -> HttpResult<usize> {
        let refusal = || Error::Refused(format!("give `{name}` as a whole number from 0 to {most}")).into();
        match self.get(name) {
            "" => Ok(default),
            text => text.parse().ok().filter(|number| *number <= most).ok_or_else(refusal),
        }
    }

    pub fn filter(&self) -> crate::service::RunFilter {
        let [command, status, search] = ["command", "status", "search"].map(|name| self.get(name).to_owned());
        crate::service::RunFilter { command, status, search }
    }
}
