//! Group commit: whatever queued up during one commit shares the next. Nothing waits for company.

use super::database::{ChangeResult, Database, Mutation};
use crate::Result;
use crate::error::Context as _;
use crate::store::spans::phase;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use tokio::sync::{Notify, oneshot};
use tracing::Span;

/// How well submits shared their commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counters {
    pub submit_group_queued: u64,
    pub submit_groups: u64,
    pub submit_group_members: u64,
    pub submit_group_max: u64,
}

struct CommitJob {
    change: Mutation,
    answer: oneshot::Sender<ChangeResult>,
    /// Open from queueing to the answer; the group's work goes under its leader's.
    waiting: Span,
    /// Closes when the job is taken into a group.
    turn: Span,
}

/// The way to the committer. A connection has one job in it at most, which bounds it.
pub(super) struct CommitQueue {
    jobs: mpsc::Sender<CommitJob>,
    queued: Arc<AtomicU64>,
}

impl CommitQueue {
    /// Queues the change at once. The answer comes when it is on disk, and is `None` if the commit failed.
    pub fn commit(&self, change: Mutation, waiting: Span) -> impl Future<Output = Option<ChangeResult>> + use<> {
        self.queued.fetch_add(u64::from(change.is_submit()), Ordering::Relaxed);
        let (answer, answered) = oneshot::channel();
        let turn = phase!(waiting, "submit_turn.wait");
        let sent = self.jobs.send(CommitJob { change, answer, waiting: waiting.clone(), turn }).ok();
        async move {
            let _until_answered = waiting;
            sent?;
            answered.await.ok()
        }
    }
}

pub(super) struct Committer {
    database: Arc<Database>,
    jobs: mpsc::Receiver<CommitJob>,
    queued: Arc<AtomicU64>,
    group_size: usize,
    stop_server: Arc<Notify>,
}

impl Committer {
    pub fn new(database: Arc<Database>, group_size: usize, stop_server: Arc<Notify>) -> (Self, CommitQueue) {
        let (sender, jobs) = mpsc::channel();
        let queued = Arc::<AtomicU64>::default();
        (Self { database, jobs, queued: queued.clone(), group_size, stop_server }, CommitQueue { jobs: sender, queued })
    }

    /// Commits until the queue is dropped, or a commit fails: after a failed sync nobody knows what the disk holds.
    pub fn run(self) -> Result<Counters> {
        let mut counters = Counters::default();
        while let Ok(first) = self.jobs.recv() {
            let group = std::iter::once(first).chain(self.jobs.try_iter()).take(self.group_size);
            let submits = self.commit(group).or_fail("a commit failed; check the disk, then start the server again")?;
            counters.submit_groups += u64::from(submits > 0);
            counters.submit_group_members += submits;
            counters.submit_group_max = counters.submit_group_max.max(submits);
        }
        Ok(Counters { submit_group_queued: self.queued.load(Ordering::Relaxed), ..counters })
    }

    /// Gives the number of submits in the group.
    fn commit(&self, group: impl Iterator<Item = CommitJob>) -> Result<u64, redb::Error> {
        let (mut changes, mut answers, mut span) = (Vec::new(), Vec::new(), Span::none());
        for CommitJob { change, answer, waiting, turn } in group {
            drop(turn);
            if span.is_none() {
                span = phase!(waiting, "submit.group");
            }
            changes.push(change);
            answers.push(answer);
        }
        let _group = span.enter();
        let outcomes = {
            let turn = phase!(span, "submit_turn.hold").entered();
            self.database.commit(&changes, &turn)?
        };
        for (answer, outcome) in answers.into_iter().zip(outcomes) {
            // A client that has gone learns the outcome when it registers again.
            let _ = answer.send(outcome);
        }
        Ok(changes.iter().filter(|change| change.is_submit()).count() as u64)
    }
}

impl Drop for Committer {
    /// Also on a panic: a server that cannot commit must not go on looking healthy.
    fn drop(&mut self) {
        self.stop_server.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::super::database::{StagedFile, Submit};
    use super::*;
    use crate::store::ServerConfig;
    use crate::store::protocol::{RefusalReason, hash_of};

    fn submit(workspace: u128, session: u64, paths: &[&str]) -> Mutation {
        let file = |path: &&str| StagedFile { path: path.to_string(), hash: hash_of(b"x"), content: b"x"[..].into() };
        Mutation::Submit(Submit { workspace, session, id: 1, files: paths.iter().map(file).collect() })
    }

    /// Everything is queued before the committer starts, so the groups are known.
    async fn commit_all(changes: Vec<Mutation>, group_size: usize) -> (Vec<Result<u64, RefusalReason>>, Counters) {
        let dir = tempfile::tempdir().unwrap();
        let database = Database::open(&ServerConfig { data_dir: dir.path().into(), ..Default::default() }).unwrap();
        database.commit(&[Mutation::Register { workspace: 1, session: 1 }], &Span::none()).unwrap();
        let (committer, queue) = Committer::new(Arc::new(database), group_size, Arc::default());
        let answers: Vec<_> = changes.into_iter().map(|change| queue.commit(change, Span::none())).collect();
        drop(queue);
        let counters = committer.run().unwrap();
        let mut revisions = Vec::new();
        for answer in answers {
            let outcome = answer.await.unwrap();
            revisions.push(outcome.map(|last| last.map_or(0, |last| last.revision)).map_err(|refusal| refusal.reason));
        }
        (revisions, counters)
    }

    #[tokio::test]
    async fn a_conflict_is_refused_alone_and_leaves_nothing_behind() {
        let paths: [&[&str]; 8] = [
            &["a/b"],
            &["c", "a/b"],
            &["a"],
            &["a/b/c"],
            &["d", "d"],
            &["e/f", "e-", "e"],
            &["c", "d", "e"],
            &["a/bc"],
        ];
        let (revisions, counters) = commit_all(paths.map(|paths| submit(1, 1, paths)).into(), 256).await;
        let conflict = Err(RefusalReason::Conflict);
        assert_eq!(revisions, [Ok(1), conflict, conflict, conflict, conflict, conflict, Ok(2), Ok(3)]);
        let expected =
            Counters { submit_group_queued: 8, submit_groups: 1, submit_group_members: 8, submit_group_max: 8 };
        assert_eq!(counters, expected);
    }

    #[tokio::test]
    async fn a_group_is_no_larger_than_configured() {
        let (revisions, counters) =
            commit_all(["a", "b", "c", "d", "e"].map(|path| submit(1, 1, &[path])).into(), 2).await;
        assert_eq!(revisions, [1, 2, 3, 4, 5].map(Ok));
        assert_eq!((counters.submit_groups, counters.submit_group_max), (3, 2));
    }

    #[tokio::test]
    async fn what_registering_reports_is_final() {
        let again = Mutation::Register { workspace: 1, session: 2 };
        let changes = vec![submit(1, 1, &["early"]), again, submit(1, 1, &["late"]), submit(1, 2, &["late"])];
        let (revisions, _) = commit_all(changes, 256).await;
        assert_eq!(revisions, [Ok(1), Ok(1), Err(RefusalReason::StaleSession), Ok(2)]);
    }
}
