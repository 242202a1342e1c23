//! Logins that a search makes once and uses in every later trial, because a password hash is slow on purpose.
//!
//! A session may live in a token, in the server's files or in its memory, and nothing in a plan says which. So logins
//! are saved only once one has been seen to work on a new server.

use crate::load::{CallError, Timer};
use crate::plan::server::Action;
use crate::record::{Logins, Trial};
use crate::schedule::derive_seed;
use crate::trial::calls::caller::{Caller, Login};
use crate::trial::calls::connection::ServerConnection;
use crate::trial::calls::saved_logins::{LOGIN_TRIES, SavedLogins, is_refusal, is_server_error};
use crate::trial::calls::scenario::Scenario;
use crate::trial::runner::{TrialContext, TrialRunner};
use crate::trial::servers::deployment::Deployment;
use crate::{Error, Result};
use std::ops::Range;
use std::time::{Duration, Instant};

/// Saving logins takes an extra start of the server, which quicker ones would not repay.
const WORTH_SAVING: Duration = Duration::from_secs(1);
/// Under the five minutes that short-lived tokens usually have.
const OLDEST: Duration = Duration::from_secs(240);

impl TrialRunner {
    /// Logs in those of a trial's workers that have no saved login, if that is slow and the logins can be saved.
    pub(crate) fn save_logins(&mut self, workers: u32, context: &mut TrialContext<'_>) -> Result<Logins> {
        if self.logins.saved.as_ref().is_some_and(|saved| saved.since.elapsed() > OLDEST) {
            (self.logins.saved, self.logins.prepared) = (None, None);
        }
        let (had, began) = (self.logins.count(), Instant::now());
        let is_slow = self.logins.time_each.is_some_and(|each| each * workers.saturating_sub(had) >= WORTH_SAVING);
        if self.resolved.config.search().is_none() || self.logins.cannot_save || !is_slow {
            return Ok(Logins::default());
        }
        match self.add_logins(workers, context) {
            Ok(()) => {}
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            // If the server is at fault, the trial will say so.
            Err(_) => self.logins.give_up(),
        }
        let elapsed_ms = began.elapsed().as_secs_f64() * 1e3;
        Ok(Logins { made: self.logins.count().saturating_sub(had), saved: 0, elapsed_ms })
    }

    fn add_logins(&mut self, workers: u32, context: &mut TrialContext<'_>) -> Result<()> {
        let saved = match self.logins.saved.clone() {
            Some(saved) => saved,
            None => {
                let (since, first) = (Instant::now(), self.log_in_and_keep_files(0..1, context)?);
                // A server of its own, since the test makes writes that no trial should find.
                let seed = derive_seed(self.resolved.config.seed, "test of a login");
                let (test, _) = self.with_deployment(context, seed, |deployment| deployment.test_login(&first[0]))?;
                SavedLogins { logins: first.into(), test, since }
            }
        };
        let more = self.log_in_and_keep_files(saved.logins.len() as u32..workers, context)?;
        self.logins.saved = Some(SavedLogins { logins: saved.logins.iter().cloned().chain(more).collect(), ..saved });
        Ok(())
    }

    fn log_in_and_keep_files(&mut self, workers: Range<u32>, context: &mut TrialContext<'_>) -> Result<Vec<Login>> {
        let seed = derive_seed(self.resolved.config.seed, &format!("logins from {}", workers.start));
        let keeps_files = self.can_start_from_used_files();
        let ((logins, prepared), _) = self.with_deployment(context, seed, |deployment| {
            let logins = deployment.log_in(workers)?;
            deployment.stop()?;
            Ok((logins, if keeps_files { Some(deployment.set_aside(deployment.directory)?) } else { None }))
        })?;
        self.logins.prepared = prepared;
        Ok(logins)
    }

    /// A step that runs in every trial would run a second time on files that it has already changed.
    fn can_start_from_used_files(&self) -> bool {
        let mut steps = self.resolved.target.servers.iter().flat_map(|server| server.setup.iter().chain(&server.seed));
        steps.all(|step| step.once || matches!(step.action, Action::Write { .. }))
    }
}

impl Deployment<'_> {
    pub fn worker_caller(&self, number: u32, scenario: &Scenario) -> Caller {
        let connection = ServerConnection::new(self.peer(self.resolved.target.main_position()).clone(), Some(number));
        Caller::new(connection, &self.identity, &format!("w{number}"), number, 1, &scenario.data_files)
    }

    fn log_in(&mut self, workers: Range<u32>) -> Result<Vec<Login>> {
        let scenario = self.boot()?;
        let expires = scenario.renewal.as_ref().is_some_and(|renewal| renewal.after.is_some());
        if scenario.login_is_per_connection || expires {
            return Err(Error::Failed("a login ends with its connection, or at a set age".into()));
        }
        let numbers: Vec<u32> = workers.collect();
        let (left, right) = numbers.split_at(numbers.len() / 2);
        let ((a, b), (c, d)) = (left.split_at(left.len() / 2), right.split_at(right.len() / 2));
        self.abort.block_on(async |timer| {
            // Four at once, as before a trial's gate.
            let in_turn = |numbers| self.log_in_in_turn(numbers, &scenario, timer);
            let (a, b, c, d) = tokio::try_join!(in_turn(a), in_turn(b), in_turn(c), in_turn(d))?;
            Ok([a, b, c, d].concat())
        })
    }

    async fn log_in_in_turn(&self, numbers: &[u32], scenario: &Scenario, timer: &impl Timer) -> Result<Vec<Login>> {
        let mut logins = Vec::new();
        for &number in numbers {
            let (mut caller, mut tries) = (self.worker_caller(number, scenario), 1);
            while let Err(error) = caller.log_in(scenario, timer).await {
                if tries == LOGIN_TRIES || !is_server_error(&error) {
                    return Err(Error::Failed(error.to_string()));
                }
                tries += 1;
            }
            logins.push(caller.login());
        }
        Ok(logins)
    }

    /// Makes every operation with a login from an earlier server. Gives a read that tells a login from none.
    fn test_login(&mut self, login: &Login) -> Result<usize> {
        let scenario = self.boot()?;
        self.abort.block_on(async |timer| {
            let mut test = None;
            for (position, read) in scenario.operations.iter().enumerate().filter(|(_, of)| of.is_read) {
                let mut stranger = self.worker_caller(0, &scenario);
                stranger.get_ready_for(&scenario);
                if stranger.run_now(read, timer).await.is_err_and(|error| is_refusal(&error.cause)) {
                    test = Some(position);
                    break;
                }
            }
            let test = test.ok_or_else(|| Error::Failed("no read shows whether a login works".into()))?;
            let mut caller = self.worker_caller(0, &scenario);
            let failed = |error: Box<CallError>| Error::Failed(error.to_string());
            caller.resume(login, &scenario.operations[test], timer).await.map_err(failed)?;
            for operation in &scenario.operations {
                caller.run_now(operation, timer).await.map_err(failed)?;
            }
            Ok(test)
        })
    }

    /// Whether a trial's errors came from saved logins that had stopped working. They would be no fault of the server.
    pub fn logins_have_lapsed(&self, trial: &Trial) -> Result<bool> {
        let was_refused =
            trial.counts.error_causes.iter().any(|error| error.cause.parse().is_ok_and(|cause| is_refusal(&cause)));
        let (Some(saved), true) = (&self.runner.logins.saved, was_refused) else { return Ok(false) };
        let scenario = Scenario::compile(&self.layout, |position| self.peer(position))?;
        self.abort.block_on(async |timer| {
            let mut oldest = self.worker_caller(0, &scenario);
            let outcome = oldest.resume(&saved.logins[0], &scenario.operations[saved.test], timer).await;
            Ok(outcome.is_err_and(|error| is_refusal(&error.cause)))
        })
    }
}
