//! PostgreSQL.

use super::instance::{Instance, Recipe, reading, with_password};
use crate::Result;
use crate::process::ProcessCommand;

/// An empty table is left out: once analysed, it is planned for as empty even while a trial fills it.
/// Freezing does now what the first reads and autovacuum would otherwise do in every trial.
const STATISTICS: &str = r"
set statement_timeout = 0;
select format('vacuum (analyze, freeze) %s', oid::regclass) from pg_class
where relkind in ('r', 'm') and relpersistence <> 't' and pg_relation_size(oid) > 0 \gexec
select format('analyze %s', oid::regclass) from pg_class parent
where relkind = 'p' and not relispartition and
  (select sum(pg_relation_size(relid)) from pg_partition_tree(parent.oid)) > 0 \gexec
";

/// The user that `initdb` makes must stay a superuser, and so is not the plan's.
pub(crate) const FIRST_USER: &str = "kneepoint_first_user";

/// A superuser skips every policy, and so would read other rows than the server does in production. Without any that
/// binds a table's owner there is no difference. The user can still take each role, as it could before.
const UNDER_POLICIES: &str = r"
select exists (select from pg_class where relrowsecurity and relforcerowsecurity) as has_policies \gset
\if :has_policies
alter role current_user noinherit;
select format('grant %I to current_user', rolname) from pg_roles
where not rolsuper and rolname !~ '^pg_' and not exists (select from pg_auth_members where member = pg_roles.oid
  and roleid = (select oid from pg_roles where rolname = current_user)) \gexec
alter role current_user nosuperuser createdb createrole;
\endif
";

pub(super) fn create(instance: &Instance) -> Result<Recipe> {
    let (login, data) = (&instance.login, instance.data_dir());
    // Every Linux has it, so that the order of text is the same on every machine.
    let locale = if cfg!(target_os = "linux") { "--locale=C.UTF-8" } else { "--no-locale" };
    let access = ["--username", FIRST_USER, "--pwfile=password", "--auth=scram-sha-256"];
    let arguments = [&[data.as_str(), "--encoding=UTF8", locale, "--no-sync"][..], &access[..]].concat();
    let (user, database, password) = (&login.user, &login.database, login.password.replace('\'', "''"));
    let verb = if database == "postgres" {
        "alter database postgres owner to".into()
    } else {
        format!("create database \"{database}\" owner")
    };
    let statements = format!("create role \"{user}\" login superuser password '{password}'\n{verb} \"{user}\"\n");
    let alone = ["--single", "-F", "-c", "exit_on_error=on", "-D", &data, "template1"];
    Ok(Recipe {
        files: vec![("password", login.password.clone()), ("create.sql", statements)],
        commands: vec![
            instance.tool(&["initdb"], &arguments)?,
            reading("create.sql", instance.tool(&["postgres"], &alone)?),
        ],
    })
}

pub(super) fn arguments(instance: &Instance) -> Vec<String> {
    let mut settings = vec![
        "listen_addresses=127.0.0.1".to_owned(),
        format!("port={}", instance.port),
        "unix_socket_directories=".into(),
        // Its other kinds of shared memory would outlive a server that is killed.
        "dynamic_shared_memory_type=mmap".into(),
    ];
    settings.extend(instance.settings.iter().map(|(name, value)| format!("{name}={value}")));
    if instance.is_preparing {
        settings.extend(["fsync=off", "full_page_writes=off", "autovacuum=off"].map(String::from));
    }
    let mut arguments = vec!["-D".to_owned(), instance.data_dir()];
    arguments.extend(settings.into_iter().flat_map(|setting| ["-c".to_owned(), setting]));
    arguments
}

/// Runs a file of statements, and stops at the first error.
pub(super) fn run_script(instance: &Instance, file: &str) -> Result<ProcessCommand> {
    let (login, port) = (&instance.login, instance.port);
    // Each of these would otherwise come from a variable such as PGHOSTADDR, which may name the user's own server.
    let server = format!(
        "host=127.0.0.1 hostaddr=127.0.0.1 port={port} user={} dbname={} sslmode=disable client_encoding=UTF8 \
         options='-c client_min_messages=error'",
        login.user, login.database
    );
    let quiet = ["--no-psqlrc", "--no-password", "--quiet", "--output=/dev/null", "--set=ON_ERROR_STOP=1"];
    let psql = instance.tool(&["psql"], &[&quiet[..], &["--dbname", server.as_str(), "--file", file]].concat())?;
    Ok(with_password("PGPASSWORD", &login.password, psql))
}

pub(super) fn gather_statistics(instance: &Instance) -> Result<Recipe> {
    let file = "statistics.sql";
    Ok(Recipe { files: vec![(file, STATISTICS.into())], commands: vec![run_script(instance, file)?] })
}

pub(super) fn limit_user(instance: &Instance) -> Result<Recipe> {
    let file = "policies.sql";
    Ok(Recipe { files: vec![(file, UNDER_POLICIES.into())], commands: vec![run_script(instance, file)?] })
}

/// After a clean stop the write-ahead log holds nothing, and may be as large as the data. This refuses any other stop.
pub(super) fn finish(instance: &Instance) -> Result<Recipe> {
    Ok(Recipe { files: Vec::new(), commands: vec![instance.tool(&["pg_resetwal"], &[&instance.data_dir()])?] })
}
