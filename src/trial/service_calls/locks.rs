//! Asks a database, again and again under load, which of its sessions wait for a lock and which hold it.

use super::database_session::{DatabaseAccess, DatabaseSession, SqlEngine};
use crate::plan::secrets::Secrets;
use crate::record::{LockWait, Statement};
use crate::relay::{ServiceProtocol, Totals, shape_of};
use indexmap::IndexMap;
use serde_json::Value;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

const POSTGRES_PAUSE: Duration = Duration::from_millis(50);
/// InnoDB refreshes its tables only after 100 ms in which nobody has read them.
const MYSQL_PAUSE: Duration = Duration::from_millis(125);
const MOST_PAIRS: usize = 10_000;
/// A database keeps about this much of a statement, and the token at which it cuts may look like another.
const SHORTEST_CUT_TEXT: usize = 900;
const UNSURE_END: usize = 64;

const POSTGRES_SESSIONS: &str = "select pid::text as id, query, \
    case when wait_event_type = 'Lock' then array_to_string(pg_blocking_pids(pid), ',') end as blockers \
    from pg_stat_activity where datname is not null and pid <> pg_backend_pid()";
const INNODB_TRANSACTIONS: &str = "select concat(trx_id) as id, trx_query as query, \
    if(trx_state = 'LOCK WAIT', '', null) as blockers from information_schema.innodb_trx";
/// MariaDB has the first, and MySQL 8 the second.
const INNODB_WAITS: [&str; 2] = [
    "select concat(requesting_trx_id) as id, concat(blocking_trx_id) as blocker from information_schema.innodb_lock_waits",
    "select concat(requesting_engine_transaction_id) as id, concat(blocking_engine_transaction_id) as blocker \
     from performance_schema.data_lock_waits",
];
const MYSQL_OTHER_WAITS: &str = "select concat('thread ', id) as id, info as query, '' as blockers \
    from information_schema.processlist where state like 'Waiting for%lock' or state = 'User lock'";

struct SessionState {
    id: String,
    /// What it is running; in PostgreSQL, or has last run.
    query: Option<String>,
    /// `None` unless it waits for a lock.
    blockers: Option<Vec<String>>,
}

/// A statement's shape, and whether the database may have cut its text short.
type SeenShape = (String, bool);

#[derive(Default)]
struct LockSamples {
    taken: u32,
    /// How often each statement was seen to wait, by that of the lock's holder.
    waits: IndexMap<(SeenShape, Option<SeenShape>), u32>,
}

/// Samples on a thread of its own, until it is stopped or dropped.
pub(crate) struct LockSampler {
    keep_going: Option<Sender<()>>,
    thread: std::io::Result<JoinHandle<Result<LockSamples, String>>>,
}

impl LockSampler {
    pub fn start(access: DatabaseAccess, protocol: ServiceProtocol) -> Self {
        let (keep_going, stop) = channel();
        let pause = if access.engine == SqlEngine::Postgres { POSTGRES_PAUSE } else { MYSQL_PAUSE };
        let sample_until_stopped = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default());
            runtime.map_err(|cause| cause.to_string())?.block_on(async {
                let (mut session, mut samples) = (access.connect().await?, LockSamples::default());
                loop {
                    if let Some(sessions) = sessions(&mut session).await {
                        samples.add(&sessions, |sql| (shape_of(protocol, sql), sql.len() >= SHORTEST_CUT_TEXT));
                    }
                    // Nothing else runs on this thread.
                    if stop.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                        return Ok::<_, String>(samples);
                    }
                }
            })
        };
        let thread = std::thread::Builder::new().name("locks".into()).spawn(sample_until_stopped);
        Self { keep_going: Some(keep_going), thread }
    }

    pub fn stop(&mut self) {
        self.keep_going = None;
    }

    /// The waits of the statements that the relay saw, the longest first. The error says why none could be seen.
    pub fn finish(mut self, service: &str, totals: &Totals, secrets: &Secrets) -> Result<Vec<LockWait>, String> {
        self.stop();
        let thread = self.thread.map_err(|cause| cause.to_string())?;
        let samples = thread.join().map_err(|_| "the sampling broke off")?.map_err(|reason| secrets.hide(&reason))?;
        if samples.taken == 0 {
            return Err("it does not show its sessions to that user".into());
        }
        Ok(samples.waits(service, |(shape, is_cut)| relayed_statement(&secrets.hide(shape), *is_cut, totals)))
    }
}

async fn sessions(session: &mut DatabaseSession) -> Option<Vec<SessionState>> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let state = |row: &Value| SessionState {
        id: text(&row["id"]).unwrap_or_default(),
        query: text(&row["query"]),
        blockers: row["blockers"].as_str().map(|ids| ids.split_terminator(',').map(str::to_owned).collect()),
    };
    if session.engine == SqlEngine::Postgres {
        return Some(session.rows(POSTGRES_SESSIONS).await?.iter().map(state).collect());
    }
    let mut all: Vec<SessionState> = session.rows(INNODB_TRANSACTIONS).await?.iter().map(state).collect();
    if all.iter().any(|own| own.blockers.is_some()) {
        let mut waits = session.rows(INNODB_WAITS[0]).await;
        if waits.is_none() {
            waits = session.rows(INNODB_WAITS[1]).await;
        }
        for wait in waits.unwrap_or_default() {
            if let Some(blockers) =
                all.iter_mut().find(|own| wait["id"] == own.id).and_then(|own| own.blockers.as_mut())
            {
                blockers.extend(text(&wait["blocker"]));
            }
        }
    }
    all.extend(session.rows(MYSQL_OTHER_WAITS).await.unwrap_or_default().iter().map(state));
    Some(all)
}

/// The session at the head of the queue. Those between only wait their turn.
fn holder<'a>(waiter: &'a SessionState, all: &'a [SessionState]) -> Option<&'a SessionState> {
    let mut current = waiter;
    // A deadlock has no head.
    for _ in all {
        let Some(ids) = &current.blockers else { return Some(current) };
        current = all.iter().filter(|other| ids.contains(&other.id)).min_by_key(|other| other.blockers.is_some())?;
    }
    None
}

/// Text that the relay has not seen is another client's, and stays out of the record.
fn relayed_statement(shape: &str, is_cut: bool, totals: &Totals) -> Option<String> {
    let known = || totals.statements.iter().map(|own| &own.statement);
    let start = &shape.as_bytes()[..shape.len().saturating_sub(UNSURE_END)];
    let begins_alike = |statement: &&String| is_cut && !start.is_empty() && statement.as_bytes().starts_with(start);
    known().find(|statement| *statement == shape).or_else(|| known().find(begins_alike)).cloned()
}

impl LockSamples {
    fn add(&mut self, sessions: &[SessionState], shape: impl Fn(&str) -> SeenShape) {
        self.taken += 1;
        for waiter in sessions.iter().filter(|session| session.blockers.is_some()) {
            let Some(waiting) = waiter.query.as_deref().map(&shape) else { continue };
            let pair = (waiting, holder(waiter, sessions).and_then(|holder| holder.query.as_deref()).map(&shape));
            if self.waits.len() < MOST_PAIRS || self.waits.contains_key(&pair) {
                *self.waits.entry(pair).or_default() += 1;
            }
        }
    }

    fn waits(&self, service: &str, statement: impl Fn(&SeenShape) -> Option<String>) -> Vec<LockWait> {
        let mut by_waiter: IndexMap<String, IndexMap<Option<String>, u32>> = IndexMap::new();
        for ((waiting, holding), times) in &self.waits {
            if let Some(waiting) = statement(waiting) {
                *by_waiter.entry(waiting).or_default().entry(holding.as_ref().and_then(&statement)).or_default() +=
                    times;
            }
        }
        let mut waits = Vec::new();
        for (text, holders) in by_waiter {
            waits.push(LockWait {
                waiting: Statement { service: service.into(), text },
                sessions: f64::from(holders.values().sum::<u32>()) / f64::from(self.taken),
                holding: holders.into_iter().max_by_key(|(_, times)| *times).and_then(|(holding, _)| holding),
            });
        }
        waits.sort_by(|a, b| b.sessions.total_cmp(&a.sessions));
        waits
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::relay::StatementTotals;

    fn session(id: &str, query: &str, blockers: Option<&[&str]>) -> SessionState {
        let blockers = blockers.map(|ids| ids.iter().map(|id| id.to_string()).collect());
        SessionState { id: id.into(), query: Some(query.into()), blockers }
    }

    #[test]
    fn a_wait_is_charged_to_the_head_of_its_queue_and_averaged_over_the_samples() {
        let queue = [
            session("1", "INSERT", None),
            session("2", "UPDATE", Some(&["1"])),
            session("3", "UPDATE", Some(&["2"])),
            session("4", "UPDATE", Some(&["3", "1"])),
            session("5", "a stranger's", Some(&["1"])),
        ];
        let mut samples = LockSamples::default();
        for sessions in [&queue[..], &[]] {
            samples.add(sessions, |sql| (sql.into(), false));
        }
        let waiting = Statement { service: "db".into(), text: "UPDATE".into() };
        assert_eq!(
            samples.waits("db", |(shape, _)| (!shape.contains("stranger")).then(|| shape.clone())),
            [LockWait { waiting, holding: Some("INSERT".into()), sessions: 1.5 }]
        );
        let deadlock = [session("1", "A", Some(&["2"])), session("2", "B", Some(&["1"]))];
        assert!(holder(&deadlock[0], &deadlock).is_none());
    }

    #[test]
    fn a_text_that_the_database_has_cut_short_is_found_by_its_start() {
        let whole = format!("SELECT {} FROM t WHERE id = ? FOR UPDATE", ["a_column"; 200].join(", "));
        let statements = vec![StatementTotals { statement: whole.clone(), ..StatementTotals::default() }];
        let totals = Totals { statements, ..Totals::default() };
        assert_eq!(relayed_statement(&whole[..1023], true, &totals), Some(whole.clone()));
        assert_eq!(relayed_statement(&whole[..200], false, &totals), None);
    }
}
