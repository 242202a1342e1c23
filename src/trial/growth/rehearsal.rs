//! Grows a variant's data before its trials. A small rehearsal, which all sizes share, first finds a method and a set
//! of tables with which the plan's own checks still pass.

use super::culprits::{self, MOST_TRIES};
use super::databases::GrowthOutcome;
use crate::error::Context as _;
use crate::plan::server::{Action, Server};
use crate::record::{DataGrowth, GrownTable, GrowthMethod, LeftAlone, LeftAloneKind, Preflight};
use crate::schedule::derive_seed;
use crate::trial::grown::{GrownData, GrowthOrder, TableId};
use crate::trial::prepared::{GrownFiles, PreparedData};
use crate::trial::runner::{TrialContext, TrialRunner};
use crate::trial::servers::deployment::unless_interrupted;
use crate::{Error, Result, humanize, process};

/// Enough copies to push a row off the first page of a list.
const REHEARSED_FACTOR: u32 = 100;
const REHEARSED_ROWS: u64 = 20_000;
/// A table that is left alone can make the copies of others invalid, which only the next round shows.
const MOST_ROUNDS: usize = 10;

/// A call or an invariant that failed, by its name, with a clause that says how.
type FailedCheck = (String, String);

/// What the plan's checks made of one growth.
struct Rehearsal {
    grown: GrownData,
    failed: Vec<FailedCheck>,
    /// The server removed most of the new rows as it started.
    lost_rows: bool,
}

impl Rehearsal {
    fn failure_beyond(&self, usual: &[FailedCheck]) -> Option<String> {
        let is_new = |(name, _): &&FailedCheck| usual.iter().all(|(known, _)| known != name);
        self.failed.iter().find(is_new).map(|(_, how)| how.clone())
    }
}

fn id_of(table: &GrownTable) -> TableId {
    (table.service.clone(), table.name.clone())
}

impl TrialRunner {
    /// Does nothing unless the plan's overrides ask for it. `factors` are those of all the experiment's variants.
    pub fn grow_data(&mut self, factors: &[u32], context: &mut TrialContext<'_>) -> Result<()> {
        let Some(factor) = self.resolved.config.grow else { return Ok(()) };
        let largest_factor = factors.iter().copied().fold(factor.max(2), u32::max);
        let (config, store) = (&self.resolved.config, self.store.clone());
        let description =
            format!("{} {:?} {:?} {largest_factor}", config.targets, config.vars, self.resolved.command_dir);
        let rehearsed = store.rehearsal(description.clone(), || self.rehearse(largest_factor, context))?;
        // Each size keeps its data and a trial's copy of it. Larger ones count this one too.
        let smaller: u64 = factors.iter().filter(|other| **other < factor).map(|&other| u64::from(other)).sum();
        let copies_kept = if rehearsed.method == GrowthMethod::Once { 2 * (smaller + u64::from(factor)) } else { 0 };
        let order = GrowthOrder { factor, most_rows: None, copies_kept, ..rehearsed };
        let (mut grown, prepared) =
            store.grown(format!("{description} {factor}"), || self.grow_validly(order, context))?;
        require_grown_table(&grown.record)?;
        grown.record.tables.sort_by_key(id_of);
        grown.record.warnings.extend(method_warning(grown.order.method).map(String::from));
        self.start_from(grown, prepared);
        Ok(())
    }

    pub fn growth(&self) -> Option<DataGrowth> {
        self.grown.as_ref().map(|grown| grown.record.clone())
    }

    fn start_from(&mut self, grown: GrownData, prepared: Option<PreparedData>) {
        // Files that are kept with logins would be grown a second time.
        self.logins.cannot_save |= prepared.is_none();
        self.prepared = prepared.or(self.prepared.take());
        self.grown = Some(grown);
    }

    fn grow_validly(&mut self, mut order: GrowthOrder, context: &mut TrialContext<'_>) -> Result<GrownFiles> {
        let seed = derive_seed(self.resolved.config.seed, "growth");
        for _ in 0..MOST_ROUNDS {
            let ((outcome, prepared), _) = self.with_deployment(context, seed, |deployment| {
                deployment.boot()?;
                let outcome = deployment.grow(&order)?;
                if order.method != GrowthMethod::Once || matches!(outcome, GrowthOutcome::Invalid(_)) {
                    return Ok((outcome, None));
                }
                deployment.stop_for_copying()?;
                Ok((outcome, Some(deployment.set_aside(deployment.directory)?)))
            })?;
            match outcome {
                GrowthOutcome::Grown(record) => return Ok((GrownData { order, record }, prepared)),
                GrowthOutcome::Invalid(tables) => order.left_alone.extend(tables),
            }
        }
        Err(Error::Failed(format!(
            "after {MOST_ROUNDS} tries the database still refused the copies of some table; fill it with seed steps, and \
             vary their count"
        )))
    }

    /// The best comes first. A step of every trial may have effects outside the directories, or in a server's memory,
    /// so it is only run ahead if it is a database's own.
    fn growth_methods(&self) -> &'static [GrowthMethod] {
        const ALL: [GrowthMethod; 3] =
            [GrowthMethod::Once, GrowthMethod::EveryTrial, GrowthMethod::EveryTrialWithoutRestart];
        let servers = &self.resolved.target.servers;
        let lasts = |owner: &Server, action: &Action| match action {
            Action::Write { .. } => true,
            Action::Run(_) => owner.may_grow(),
            Action::Call { call, server, .. } => {
                let sql = call.request["sql"].as_str().unwrap_or_default();
                servers[*server].may_grow() && !sql.trim_start().to_lowercase().starts_with("set")
            }
        };
        let all_last =
            |owner: &Server| owner.setup.iter().chain(&owner.seed).all(|step| step.once || lasts(owner, &step.action));
        if servers.iter().all(all_last) { &ALL } else { &ALL[1..] }
    }

    fn rehearse(&mut self, largest_factor: u32, context: &mut TrialContext<'_>) -> Result<GrowthOrder> {
        let factor = largest_factor.min(REHEARSED_FACTOR);
        let mut order =
            GrowthOrder { factor, largest_factor, most_rows: Some(REHEARSED_ROWS), ..GrowthOrder::default() };
        for &method in self.growth_methods() {
            order.method = method;
            let has_another = method != GrowthMethod::EveryTrialWithoutRestart;
            let first = self.try_order(order.clone(), context)?;
            if first.lost_rows {
                continue;
            }
            if first.failed.is_empty() {
                return Ok(first.grown.order);
            }
            let seed = self.resolved.config.seed;
            let (plain, _) = self.with_deployment(context, seed, |deployment| deployment.check())?;
            let usual = self.failed_checks(plain);
            let Some(failure) = first.failure_beyond(&usual) else { return Ok(first.grown.order) };
            let without_copies = GrowthOrder { factor: 1, ..order.clone() };
            if has_another && self.try_order(without_copies, context)?.failure_beyond(&usual).is_some() {
                continue;
            }
            return self.leave_out_culprits(first.grown, failure, &usual, context);
        }
        Err(Error::Failed("the server removes the rows that Kneepoint adds, so its data cannot be grown".into()))
    }

    /// Grows the data, and makes each of the plan's calls on servers that were started as a trial's will be.
    fn try_order(&mut self, mut order: GrowthOrder, context: &mut TrialContext<'_>) -> Result<Rehearsal> {
        loop {
            let (grown, prepared) = self.grow_validly(order, context)?;
            let mut runner = self.clone();
            runner.counts_calls = false;
            runner.start_from(grown.clone(), prepared.clone());
            let checked = runner.with_deployment(context, self.resolved.config.seed, |deployment| {
                let preflight = deployment.check()?;
                // A database that has died shows in the calls.
                Ok((preflight, unless_interrupted(deployment.count_rows(), deployment.runner)?.unwrap_or_default()))
            });
            for dir in prepared.iter().flat_map(|prepared| &prepared.dirs) {
                process::remove_tree(dir).or_fail("cannot remove the data of a rehearsal")?;
            }
            let (preflight, rows) = match unless_interrupted(checked, self)? {
                Ok((found, _)) => found,
                Err(error) => {
                    let failed = vec![(String::new(), format!("the servers do not start: {error}"))];
                    return Ok(Rehearsal { grown, failed, lost_rows: false });
                }
            };
            let added = |table: &GrownTable| table.rows_after - table.rows_before;
            let is_lost = |table: &&GrownTable| {
                added(table) > 0
                    && rows.get(&id_of(table)).is_some_and(|&now| now <= table.rows_before + added(table) / 4)
            };
            let lost: Vec<&GrownTable> = grown.record.tables.iter().filter(is_lost).collect();
            let lost_rows =
                2 * lost.iter().map(|table| added(table)).sum::<u64>() > grown.record.tables.iter().map(added).sum();
            if lost.is_empty() || lost_rows {
                return Ok(Rehearsal { grown, failed: self.failed_checks(preflight), lost_rows });
            }
            let left = LeftAlone { kind: LeftAloneKind::CannotCopy, reason: "the server removes its copies".into() };
            order = grown.order.clone();
            order.left_alone.extend(lost.into_iter().map(|table| (id_of(table), left.clone())));
        }
    }

    /// A call that has only become too slow is what the trials are there to show.
    fn failed_checks(&self, preflight: Preflight) -> Vec<FailedCheck> {
        let timeout_ms = self.resolved.target.main().call_timeout.as_secs_f64() * 1e3;
        let mut failed = Vec::new();
        for call in preflight.calls.into_iter().filter(|call| call.elapsed_ms < timeout_ms) {
            if let Some(error) = call.error {
                failed.push((call.name.clone(), format!("`{}` fails: {error}", call.name)));
            }
        }
        failed.extend(preflight.findings.into_iter().map(|finding| (finding.invariant, finding.message)));
        failed
    }

    fn leave_out_culprits(
        &mut self,
        all: GrownData,
        failure: String,
        usual: &[FailedCheck],
        context: &mut TrialContext<'_>,
    ) -> Result<GrowthOrder> {
        let tables: Vec<TableId> =
            all.record.tables.iter().filter(|table| table.left_alone.is_none()).map(id_of).collect();
        let left = |reason: String| LeftAlone { kind: LeftAloneKind::BreaksChecks, reason };
        let mut passed = all.order.clone();
        let found = culprits::find(tables.len(), failure, |growing| {
            let mut order = GrowthOrder { factor: all.record.factor, most_rows: None, ..all.order.clone() };
            for (_, table) in tables.iter().enumerate().filter(|(position, _)| !growing.contains(position)) {
                order.left_alone.insert(table.clone(), left(String::new()));
            }
            let tried = self.try_order(order, context)?;
            let failure = tried.failure_beyond(usual);
            if failure.is_none() {
                passed = tried.grown.order;
            }
            Ok(failure)
        })?;
        for (position, failure) in found {
            let reason = match failure {
                Some(failure) => format!("once it has grown, {}", humanize::cut(&failure, 300)),
                None => format!(
                    "some table breaks the plan's checks, and {MOST_TRIES} tries did not show whether this one does"
                ),
            };
            passed.left_alone.insert(tables[position].clone(), left(reason));
        }
        Ok(passed)
    }
}

/// Otherwise every operation would look flat.
fn require_grown_table(record: &DataGrowth) -> Result<()> {
    if record.tables.iter().any(|table| table.left_alone.is_none()) {
        return Ok(());
    }
    let mut message = "no table could be grown, so every size would measure the same data.".to_owned();
    let mut left: Vec<_> =
        record.tables.iter().filter_map(|table| Some((&table.name, table.left_alone.as_ref()?))).collect();
    left.retain(|(_, left)| left.kind != LeftAloneKind::Empty);
    left.sort_by_key(|(_, left)| left.kind == LeftAloneKind::Settings);
    for (name, left) in left.iter().take(5) {
        message += &format!(" The table {name} was left alone because {}.", left.reason.trim_end_matches('.'));
    }
    message += if left.iter().any(|(_, left)| left.kind == LeftAloneKind::BreaksChecks) {
        " Loosen the checks that depend on the number of rows."
    } else {
        " Give the database some rows to copy, with `load`, `copy_of` or seed steps."
    };
    Err(Error::Failed(message))
}

fn method_warning(method: GrowthMethod) -> Option<&'static str> {
    match method {
        GrowthMethod::Once => None,
        GrowthMethod::EveryTrial => Some(
            "The rows were copied again in every trial, which takes time from the budget. If the plan's setup and seed \
             steps can all be marked once = true, that is done once for each size.",
        ),
        GrowthMethod::EveryTrialWithoutRestart => Some(
            "The server loses its data or fails the plan's checks after a restart, so the rows were added while it ran. \
             It may have answered from what it had cached before.",
        ),
    }
}
