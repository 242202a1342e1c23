//! The files and commands by which a server with `use` is made, started and filled. Nothing here runs any of them.

pub(super) mod instance;
pub(super) mod mysql;
pub(super) mod postgres;
pub(super) mod programs;
pub(super) mod redis;
pub(super) mod source;
pub(super) mod stand_in;

use crate::Result;
use crate::plan::preset::Engine;
use crate::process::ProcessCommand;
use instance::{Instance, Recipe};

/// Makes an empty database in an empty directory.
pub(super) fn create(instance: &Instance) -> Result<Recipe> {
    match instance.engine {
        Engine::Postgres => postgres::create(instance),
        Engine::Mysql => mysql::create(instance),
        Engine::Redis => Ok(Recipe::default()),
    }
}

/// The server's own files, and the arguments that follow its program.
pub(super) fn start(instance: &Instance) -> (Vec<(&'static str, String)>, Vec<String>) {
    match instance.engine {
        Engine::Postgres => (Vec::new(), postgres::arguments(instance)),
        Engine::Mysql => (Vec::new(), mysql::arguments(instance)),
        Engine::Redis => redis::start(instance),
    }
}

/// Gives a file in its directory to the running server.
pub(super) fn run_script(instance: &Instance, file: &str) -> Result<ProcessCommand> {
    match instance.engine {
        Engine::Postgres => postgres::run_script(instance, file),
        Engine::Mysql => mysql::run_script(instance, file),
        Engine::Redis => redis::run_script(instance, file),
    }
}

/// Brings the planner's statistics up to date.
pub(super) fn gather_statistics(instance: &Instance) -> Result<Recipe> {
    match instance.engine {
        Engine::Postgres => postgres::gather_statistics(instance),
        Engine::Mysql => mysql::gather_statistics(instance),
        Engine::Redis => Ok(Recipe::default()),
    }
}

/// Takes from the user, once all is prepared, the rights that would change what its queries do.
pub(super) fn limit_user(instance: &Instance) -> Result<Recipe> {
    match instance.engine {
        Engine::Postgres => postgres::limit_user(instance),
        Engine::Mysql | Engine::Redis => Ok(Recipe::default()),
    }
}

/// Leaves a stopped server's directory as every trial is to find it.
pub(super) fn finish(instance: &Instance) -> Result<Recipe> {
    match instance.engine {
        Engine::Postgres => postgres::finish(instance),
        Engine::Mysql => Ok(Recipe::default()),
        Engine::Redis => Ok(redis::finish(instance)),
    }
}
