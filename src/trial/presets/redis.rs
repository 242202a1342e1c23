//! Redis and Valkey.

use super::instance::{Instance, Recipe, reading, with_password};
use crate::Result;
use crate::process::ProcessCommand;

/// The server reads it as it starts.
pub(crate) const SNAPSHOT_FILE: &str = "dump.rdb";
pub(super) const CLIENTS: [&str; 2] = ["redis-cli", "valkey-cli"];
const CONFIGURATION_FILE: &str = "redis.conf";

/// With any `save` point, a stop writes a snapshot. The commands that reach another server are taken away.
const WHILE_PREPARING: &str = r#"
appendonly no
save ""
save 86400 1
rename-command MIGRATE ""
rename-command REPLICAOF ""
rename-command SLAVEOF ""
"#;

fn in_its_words(value: &str) -> &str {
    match value {
        "true" => "yes",
        "false" => "no",
        "" => r#""""#,
        other => other,
    }
}

pub(super) fn start(instance: &Instance) -> (Vec<(&'static str, String)>, Vec<String>) {
    let mut text = format!("bind 127.0.0.1\nport {}\n", instance.port);
    let login = &instance.login;
    if !login.password.is_empty() {
        let escaped: String = login.password.bytes().map(|byte| format!(r"\x{byte:02x}")).collect();
        text += &format!("requirepass \"{escaped}\"\n");
        if login.user != "default" {
            text += &format!("user {} on \">{escaped}\" ~* &* +@all\n", login.user);
        }
    }
    for (name, value) in &instance.settings {
        text += &format!("{name} {}\n", in_its_words(value));
    }
    if instance.is_preparing {
        text += WHILE_PREPARING;
    }
    let path = |path: &std::path::Path| path.display().to_string();
    let arguments = vec![path(&instance.dir.join(CONFIGURATION_FILE)), "--dir".into(), path(&instance.dir)];
    (vec![(CONFIGURATION_FILE, text)], arguments)
}

pub(crate) fn client(instance: &Instance, arguments: &[&str]) -> Result<ProcessCommand> {
    let port = instance.port.to_string();
    let server = ["-h", "127.0.0.1", "-p", port.as_str(), "-n", instance.login.database.as_str()];
    let client = instance.tool(&CLIENTS, &[&server[..], arguments].concat())?;
    Ok(with_password("REDISCLI_AUTH", &instance.login.password, client))
}

/// It fails if any command does.
pub(super) fn run_script(instance: &Instance, file: &str) -> Result<ProcessCommand> {
    Ok(reading(file, client(instance, &["--pipe", "--pipe-timeout", "0"])?))
}

/// With `appendonly` the server reads no snapshot, but its log may start with one.
pub(super) fn finish(instance: &Instance) -> Recipe {
    let turns_log_on = |(name, value): &(String, String)| {
        name.eq_ignore_ascii_case("appendonly") && in_its_words(value).eq_ignore_ascii_case("yes")
    };
    let mut recipe = Recipe::default();
    if instance.settings.iter().any(turns_log_on) {
        recipe.commands.push(instance.command(&["/bin/mv", SNAPSHOT_FILE, "appendonly.aof"]));
    }
    recipe
}
