//! Grows the databases of a running deployment, once it is sure that they are private and that the disk has room.

use super::copying::{RowCopier, estimate_bytes, reason_of};
use super::schema::{SqlTable, parents_first};
use super::sql::{SqlResult, text, whole};
use super::{catalog, keys, mysql, postgres, references};
use crate::error::Context as _;
use crate::plan::preset::Engine;
use crate::record::{DataGrowth, GrownTable, GrowthMethod, LeftAlone, LeftAloneKind};
use crate::relay::ServiceProtocol;
use crate::trial::grown::{GrowthOrder, TableId};
use crate::trial::presets::postgres::FIRST_USER;
use crate::trial::relayed::SeenLogin;
use crate::trial::servers::deployment::Deployment;
use crate::trial::service_calls::database_session::{DatabaseSession, SqlEngine};
use crate::{Error, Result, humanize, process};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::time::Instant;

/// What a database's log may take by default while rows are added.
const LARGEST_LOG: u64 = 1 << 30;
const FAILURE: &str = "the data could not be grown";

/// All of a MySQL server, or one database of a PostgreSQL server.
struct OpenDatabase {
    service: String,
    session: DatabaseSession,
    tables: Vec<SqlTable>,
}

pub(super) enum GrowthOutcome {
    Grown(DataGrowth),
    /// These tables cannot be copied, and the databases are left half grown.
    Invalid(Vec<(TableId, LeftAlone)>),
}

impl Deployment<'_> {
    /// The last step of a boot, which does nothing unless the data is grown in every trial.
    pub fn grow_for_trial(&mut self) -> Result<()> {
        let grown = self.runner.grown.as_ref().filter(|grown| grown.order.method != GrowthMethod::Once);
        let Some(order) = grown.map(|grown| GrowthOrder { copies_kept: 0, ..grown.order.clone() }) else {
            return Ok(());
        };
        if let GrowthOutcome::Invalid(tables) = self.grow(&order)? {
            let reasons = tables.iter().map(|((_, name), left)| format!("{name}, because {}", left.reason));
            return Err(Error::Failed(format!(
                "this trial's rows differ from the first ones, and Kneepoint could not grow {}; mark the seed steps \
                 once = true, so that all trials have the same",
                humanize::list(reasons)
            )));
        }
        if self.stops_target(&order) { self.start(self.resolved.target.main_position()) } else { Ok(()) }
    }

    /// It would keep what it has cached of the smaller data, and might hold locks.
    fn stops_target(&self, order: &GrowthOrder) -> bool {
        order.method != GrowthMethod::EveryTrialWithoutRestart && !self.resolved.target.main().may_grow()
    }

    /// The record has each database's tables in an order in which parents come first.
    pub(super) fn grow(&mut self, order: &GrowthOrder) -> Result<GrowthOutcome> {
        if self.stops_target(order) {
            self.keepers[self.resolved.target.main_position()].stop_server()?;
        }
        let outcome = self.abort.block_on(async |_| self.grow_databases(order).await);
        if outcome.is_err() {
            // Asked to stop, MySQL would first take back every row of a statement under way.
            for (server, keeper) in self.resolved.target.servers.iter().zip(&self.keepers) {
                if server.may_grow() && server.sql_engine() == Some(Engine::Mysql) {
                    keeper.kill_server()?;
                }
            }
        }
        outcome
    }

    /// A private Redis is not given time to save what the server has cached there of the smaller data.
    pub(super) fn stop_for_copying(&self) -> Result<()> {
        self.stop_for_good()?;
        (0..self.keepers.len())
            .filter(|&at| self.layout.server(at).may_grow())
            .try_for_each(|at| self.finish_database(at))
    }

    /// How many rows each table has now.
    pub(super) fn count_rows(&self) -> Result<HashMap<TableId, u64>> {
        self.abort.block_on(async |_| {
            let mut rows = HashMap::new();
            for OpenDatabase { service, tables, .. } in self.open_databases(&mut DataGrowth::default()).await? {
                rows.extend(tables.into_iter().map(|table| ((service.clone(), table.label), table.rows)));
            }
            Ok(rows)
        })
    }

    async fn grow_databases(&self, order: &GrowthOrder) -> Result<GrowthOutcome> {
        let (began, mut record) = (Instant::now(), DataGrowth { method: order.method, ..DataGrowth::default() });
        let mut databases = self.open_databases(&mut record).await?;
        let (mut changed, mut rows, mut bytes) = (Vec::new(), 0, 0);
        for database in &mut databases {
            changed.push(database.choose_keys(order).await.or_fail(FAILURE)?);
            for table in database.tables.iter().filter(|table| table.grows()) {
                rows += table.rows;
                bytes += estimate_bytes(&mut database.session, table).await.or_fail(FAILURE)?;
            }
        }
        let allowed = order.most_rows.map_or(u64::MAX, |most| (most / rows.max(1)).max(2));
        let factor = allowed.min(order.factor.into()) as u32;
        self.require_room(bytes, factor, order.copies_kept)?;
        let mut invalid = Vec::new();
        for (OpenDatabase { service, session, tables }, keys) in
            databases.iter_mut().zip(&changed).filter(|_| factor > 1)
        {
            for (table, reason) in (RowCopier { session, tables, keys, factor }).copy_all().await.or_fail(FAILURE)? {
                let left = LeftAlone { kind: LeftAloneKind::CannotCopy, reason: self.resolved.secrets.hide(&reason) };
                invalid.push(((service.clone(), tables[table].label.clone()), left));
            }
        }
        if !invalid.is_empty() {
            return Ok(GrowthOutcome::Invalid(invalid));
        }
        for database in &mut databases {
            let stale_views = database.refresh_views().await.or_fail(FAILURE)?;
            database.settle().await.or_fail("the statistics of the grown data could not be gathered")?;
            record.tables.extend(database.grown_tables(factor).into_iter().chain(stale_views));
            record.warnings.extend(database.changed_shape());
        }
        Ok(GrowthOutcome::Grown(DataGrowth { factor, seconds: began.elapsed().as_secs_f64(), ..record }))
    }

    fn require_room(&self, bytes: u64, factor: u32, copies_kept: u64) -> Result<()> {
        let folder = self.directory.path();
        let log = bytes.saturating_mul(factor.into()).min(LARGEST_LOG);
        let needed = bytes.saturating_mul(copies_kept.max(factor.into())).saturating_add(log);
        let memory = process::available_memory().filter(|_| process::is_in_memory(folder));
        let free = process::free_bytes(folder).into_iter().chain(memory).min().unwrap_or(u64::MAX);
        if needed <= free {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "{} times the data needs about {} with the copies that trials make, and {} has {} free{}; choose a smaller \
             factor, or give --temp-dir a disk with more room",
            humanize::count(factor.into()),
            humanize::bytes(needed as f64),
            folder.parent().unwrap_or(folder).display(),
            humanize::bytes(free as f64),
            if memory.is_some() { " and is in memory" } else { "" }
        )))
    }

    /// Notes in `record` each database that is passed over. It is an error if all are.
    async fn open_databases(&self, record: &mut DataGrowth) -> Result<Vec<OpenDatabase>> {
        let (mut databases, mut has_private_one) = (Vec::new(), false);
        for (position, server) in self.resolved.target.servers.iter().enumerate() {
            let opened = match server.sql_engine() {
                None => continue,
                Some(_) if !server.may_grow() => Err("it has an `address` or is `detached`".into()),
                Some(engine) => self.open_server(position, engine).await,
            };
            match opened {
                Ok(opened) => {
                    has_private_one = true;
                    databases.extend(opened);
                }
                Err(reason) => {
                    let reason = self.resolved.secrets.hide(&reason);
                    record.passed_over.push(server.name.clone());
                    record.warnings.push(format!("No rows were added through `{}`, because {reason}.", server.name));
                }
            }
        }
        if has_private_one {
            return Ok(databases);
        }
        let remedy = r#"A database with use = "postgres" or "mysql" can always be grown."#;
        Err(Error::Refused(format!("there is no database to grow. {} {remedy}", record.warnings.join(" "))))
    }

    async fn open_server(&self, position: usize, engine: Engine) -> Result<Vec<OpenDatabase>, String> {
        let (mut sessions, is_postgres) = (Vec::new(), engine == Engine::Postgres);
        let mut first = self.private_session(position, engine, is_postgres.then_some("postgres")).await?;
        if is_postgres {
            for row in first.all_rows(postgres::DATABASES).await.map_err(|failure| failure.to_string())? {
                let name = text(&row["name"]);
                sessions.push((name.to_owned(), self.private_session(position, engine, Some(name)).await?));
            }
        } else {
            sessions.push((String::new(), first));
        }
        let mut found = Vec::new();
        for (name, mut session) in sessions {
            let tables = set_up_and_read(&mut session).await;
            let tables = tables.map_err(|failure| format!("its tables could not be read ({failure})"))?;
            if !tables.is_empty() {
                found
                    .push((name, OpenDatabase { service: self.layout.server(position).name.clone(), session, tables }));
            }
        }
        let has_several = found.len() > 1;
        for (name, database) in &mut found {
            let schemas = database.tables.iter().map(|table| &table.schema).collect::<HashSet<_>>().len();
            for table in &mut database.tables {
                let schema = (schemas > 1 && table.schema != "public").then_some(table.schema.as_str());
                let parts = [has_several.then_some(name.as_str()), schema, Some(table.name.as_str())];
                table.label = parts.into_iter().flatten().collect::<Vec<_>>().join(".");
            }
        }
        Ok(found.into_iter().map(|(_, database)| database).collect())
    }

    /// Only a server that this deployment made can have its files in the directory, whose name is new. A proxy may send
    /// each connection elsewhere, so each is asked.
    async fn private_session(
        &self,
        position: usize,
        engine: Engine,
        database: Option<&str>,
    ) -> Result<DatabaseSession, String> {
        let (protocol, usual_user, query) = match engine {
            Engine::Postgres => (ServiceProtocol::Postgres, "postgres", postgres::LOCATIONS),
            _ => (ServiceProtocol::Mysql, "root", mysql::LOCATIONS),
        };
        let login = SeenLogin { protocol, user: Some(usual_user.into()), database: database.map(String::from) };
        let mut access = self.database_access(position, &login).ok_or("it is no SQL database")?;
        if engine == Engine::Postgres && self.layout.server(position).database().is_some() {
            // The plan's own user may have been put under its policies.
            access = access.with_user(FIRST_USER);
        }
        let remedy = "give its `connection` the username and password of a superuser";
        let mut session =
            access.open().await.map_err(|cause| format!("Kneepoint could not log in ({cause}); {remedy}"))?;
        let locations = session.all_rows(query).await;
        let locations = locations.map_err(|cause| format!("it did not say where its files are ({cause}); {remedy}"))?;
        let own = self.keepers[position].dir().canonicalize().map_err(|cause| cause.to_string())?;
        let is_private =
            |path: &Path| path.is_absolute() && path.canonicalize().is_ok_and(|path| path.starts_with(&own));
        let paths = locations
            .iter()
            .flat_map(|row| ["", text(&row["other"])].map(|other| Path::new(text(&row["data"])).join(other)));
        if locations.is_empty() || !paths.into_iter().all(|path| is_private(&path)) {
            return Err("the database that answers there keeps its files outside that server's {{dir}}".into());
        }
        Ok(session)
    }
}

async fn set_up_and_read(session: &mut DatabaseSession) -> SqlResult<Vec<SqlTable>> {
    if session.engine == SqlEngine::Postgres {
        session.execute_all(&postgres::SETTINGS).await?;
    } else {
        session.execute_all(&mysql::SETTINGS).await?;
        for setting in mysql::OPTIONAL_SETTINGS {
            session.ask(setting).await;
        }
    }
    catalog::read_tables(session).await
}

impl OpenDatabase {
    async fn choose_keys(&mut self, order: &GrowthOrder) -> SqlResult<keys::ChangedKeys> {
        references::infer(&mut self.session, &mut self.tables).await?;
        references::leave_settings_alone(&mut self.tables);
        for table in &mut self.tables {
            if let Some(left) = order.left_alone.get(&(self.service.clone(), table.label.clone())) {
                table.leave_alone(left.kind, &left.reason);
            }
        }
        keys::choose(&mut self.session, &mut self.tables, order.largest_factor).await
    }

    /// Gives the materialized views that keep today's rows.
    async fn refresh_views(&mut self) -> SqlResult<Vec<GrownTable>> {
        let mut stale = Vec::new();
        if self.session.engine != SqlEngine::Postgres {
            return Ok(stale);
        }
        for view in self.session.all_rows(postgres::MATERIALIZED_VIEWS).await? {
            let name = text(&view["name"]);
            let reason = if whole(&view["is_elsewhere"]) > 0 {
                "it is made from rows that may lie outside the private directory".into()
            } else if let Err(failure) = self.session.execute(&format!("refresh materialized view {name}")).await {
                reason_of(failure)?
            } else {
                continue;
            };
            let rows = self.session.count(&format!("select count(*) from {name}")).await?;
            stale.push(GrownTable {
                service: self.service.clone(),
                name: name.into(),
                rows_before: rows,
                rows_after: rows,
                left_alone: Some(LeftAlone { kind: LeftAloneKind::CannotCopy, reason }),
                inferred_references: Vec::new(),
            });
        }
        Ok(stale)
    }

    /// An empty table is left out: once analysed, it is planned for as empty even while a trial fills it.
    async fn settle(&mut self) -> SqlResult<()> {
        let filled: Vec<&SqlTable> = self.tables.iter().filter(|table| table.rows > 0).collect();
        match self.session.engine {
            SqlEngine::Postgres => postgres::settle(&mut self.session, &filled).await,
            SqlEngine::Mysql => mysql::settle(&mut self.session, &filled).await,
        }
    }

    /// A list of one parent's rows would then seem to grow with the data.
    fn changed_shape(&self) -> Option<String> {
        let mut parents = BTreeSet::new();
        for column in self.tables.iter().filter(|table| table.grows()).flat_map(|table| &table.columns) {
            for parent in column.references.iter().map(|reference| &self.tables[reference.to.table]) {
                let kind = parent.left_alone.as_ref().map(|left| left.kind);
                if matches!(kind, Some(LeftAloneKind::BreaksChecks | LeftAloneKind::CannotCopy)) {
                    parents.insert(&parent.label);
                }
            }
        }
        let names = humanize::list(&parents);
        (!parents.is_empty()).then(|| {
            format!(
                "The rows that refer to {names} were multiplied, so each row there has more of them than it has today."
            )
        })
    }

    fn grown_tables(&self, factor: u32) -> Vec<GrownTable> {
        let mut all = Vec::new();
        for table in parents_first(&self.tables).into_iter().map(|position| &self.tables[position]) {
            let mut inferred_references = Vec::new();
            for column in table.columns.iter().filter(|_| table.grows()) {
                for reference in column.references.iter().filter(|reference| !reference.is_declared) {
                    inferred_references.push(format!("{} → {}", column.name, self.tables[reference.to.table].label));
                }
            }
            all.push(GrownTable {
                service: self.service.clone(),
                name: table.label.clone(),
                rows_before: table.rows,
                rows_after: if table.grows() { table.rows * u64::from(factor) } else { table.rows },
                left_alone: table.left_alone.clone(),
                inferred_references,
            });
        }
        all
    }
}
