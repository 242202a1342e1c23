//! MySQL and MariaDB.

use super::instance::{DatabaseLogin, Instance, Recipe, reading, with_password};
use crate::Result;
use crate::process::ProcessCommand;

const FIRST_START_FILE: &str = "first-start.sql";

const STATISTICS: &str = "
set group_concat_max_len = 16777216;
select coalesce(concat('analyze table ', group_concat('`', replace(table_name, '`', '``'), '`')), 'do 0')
into @statement from information_schema.tables where table_schema = database() and table_type = 'BASE TABLE';
prepare gather from @statement;
execute gather;
";

pub(crate) fn is_mariadb(instance: &Instance) -> bool {
    let server = &instance.installation.server;
    server.canonicalize().unwrap_or(server.clone()).ends_with("mariadbd")
}

/// What making the files and serving them must agree on. `--no-defaults` keeps the machine's own server's files away.
fn shared_arguments(instance: &Instance) -> Vec<String> {
    let mut arguments = vec![
        "--no-defaults".to_owned(),
        format!("--datadir={}", instance.data_dir()),
        "--skip-name-resolve".into(),
        "--character-set-server=utf8mb4".into(),
    ];
    arguments.extend(instance.settings.iter().map(|(name, value)| format!("--{name}={value}")));
    arguments
}

pub(super) fn create(instance: &Instance) -> Result<Recipe> {
    let mut command = if is_mariadb(instance) {
        instance.tool(&["mariadb-install-db"], &[])?
    } else {
        instance.command(&[&instance.installation.server.display().to_string()])
    };
    command.argv.extend(shared_arguments(instance));
    if is_mariadb(instance) {
        command.argv.extend(["--skip-test-db", "--innodb-flush-log-at-trx-commit=0"].map(String::from));
    } else {
        // Its `root` can come in only through the socket, which is in a private directory.
        command.argv.extend(["--initialize-insecure", "--skip-log-bin"].map(String::from));
    }
    let DatabaseLogin { user, password, database } = &instance.login;
    let password = password.replace('\\', r"\\").replace('\'', "''");
    let first_start = format!(
        "set session sql_mode = '';\n\
         create database if not exists `{database}`;\n\
         create user '{user}'@'%' identified by '{password}';\n\
         grant all on *.* to '{user}'@'%' with grant option;\n\
         drop user if exists 'root'@'127.0.0.1', 'root'@'::1';\n"
    );
    Ok(Recipe { files: vec![(FIRST_START_FILE, first_start)], commands: vec![command] })
}

pub(super) fn arguments(instance: &Instance) -> Vec<String> {
    let mut arguments = shared_arguments(instance);
    // A relative path counts from the data, and so is never too long for a socket.
    arguments.extend(["--bind-address=127.0.0.1", "--socket=mysql.sock", "--pid-file=mysql.pid"].map(String::from));
    arguments.push(format!("--port={}", instance.port));
    if !is_mariadb(instance) {
        // It would listen on a fixed port of every interface.
        arguments.push("--loose-mysqlx=OFF".into());
    }
    if instance.is_preparing {
        arguments.push(format!("--init-file={}", instance.dir.join(FIRST_START_FILE).display()));
        let quick = ["--skip-log-bin", "--innodb-flush-log-at-trx-commit=0", "--max-allowed-packet=1G"];
        arguments.extend(quick.map(String::from));
        // What a fast stop puts off, every trial would have to do.
        arguments.push("--innodb-fast-shutdown=0".into());
        // It reads past the page cache, so a trial is only as warm as the pages that it loads as it starts.
        arguments.push("--innodb-buffer-pool-dump-pct=100".into());
    }
    arguments
}

/// Runs a file of statements, and stops at the first error. In binary mode the client has no `connect` or `system`.
pub(super) fn run_script(instance: &Instance, file: &str) -> Result<ProcessCommand> {
    let login = &instance.login;
    let (port, user) = (format!("--port={}", instance.port), format!("--user={}", login.user));
    let server = ["--no-defaults", "--protocol=tcp", "--host=127.0.0.1", &port, &user];
    let reading_rules =
        ["--binary-mode", "--local-infile=0", "--default-character-set=utf8mb4", "--max-allowed-packet=1G"];
    let database = format!("--database={}", login.database);
    let client = instance.tool(&["mariadb", "mysql"], &[&server[..], &reading_rules, &[database.as_str()]].concat())?;
    Ok(reading(file, with_password("MYSQL_PWD", &login.password, client)))
}

pub(super) fn gather_statistics(instance: &Instance) -> Result<Recipe> {
    let file = "statistics.sql";
    Ok(Recipe { files: vec![(file, STATISTICS.into())], commands: vec![run_script(instance, file)?] })
}
