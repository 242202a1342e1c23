//! The command line: arguments in, text and an exit code out. The work is the library's.

mod console;
mod exit;
mod guard;
mod help;
mod import;
mod init;
mod machine;
mod mcp;
mod measure;
mod output;
mod progress;
#[cfg(test)]
mod reference;
mod report;
mod schema;
mod serve;
mod signals;
mod stdio;

use crate::Result;
use crate::commands;
use crate::commands::shared::{command::Work, options::Output};
use crate::error::Context as _;
use crate::trial::DEBUG_MARK;
use clap::error::ContextKind;
use clap::{CommandFactory as _, FromArgMatches as _, Parser};
use exit::Exit;
use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::LazyLock;

/// A runner reads this to learn whether the reference server in `--bin-dir` is fit to measure.
static VERSION: LazyLock<String> = LazyLock::new(|| {
    let number = env!("CARGO_PKG_VERSION");
    if cfg!(debug_assertions) { format!("{number} ({DEBUG_MARK})") } else { number.to_owned() }
});

/// Finds how much load a server takes before it degrades, why, and whether a change moved that point
#[derive(Debug, Parser)]
#[command(name = "kneepoint", bin_name = "kneepoint", version = VERSION.as_str(), after_help = help::main())]
#[command(max_term_width = 110, args_override_self = true)]
enum OwnCommand {
    /// Write a plan for the project in this folder, or a starter plan
    Init(init::InitArgs),
    /// Write a plan from OpenAPI, Postman, a HAR file, curl or an access log
    Import(import::ImportArgs),
    /// Fail if this project could reach a database that is not private
    Guard(guard::GuardArgs),
    /// Print a saved result, or render it in another format
    Report(report::ReportArgs),
    /// Run the reference server, a durable version store
    Serve(serve::ServeArgs),
    /// Start, watch and compare runs in a browser or over HTTP
    Console(console::ConsoleArgs),
    /// Offer runs to a coding agent, over the Model Context Protocol
    Mcp(mcp::McpArgs),
    /// Print the JSON Schema of a file format
    Schema(schema::SchemaArgs),
    /// Print a completion script for a shell
    Completions {
        /// The shell that will load it
        shell: clap_complete::Shell,
    },
    /// Write the manual pages into a folder
    Man {
        /// The folder, which is made if it is missing
        dir: std::path::PathBuf,
    },
}

/// The whole of the `kneepoint` executable. It is no part of the library's API.
pub fn run_command_line() -> ExitCode {
    execute(std::env::args_os().collect())
}

pub(crate) fn execute(words: Vec<OsString>) -> ExitCode {
    let outcome = match grammar().try_get_matches_from(&words) {
        Ok(matches) => dispatch(&matches, &words),
        Err(instead) => help_or_usage(instead),
    };
    outcome.unwrap_or_else(|error| Exit::after(&error)).into()
}

/// The command line's own commands and those of the registry, each with its examples.
fn grammar() -> clap::Command {
    let all = OwnCommand::command().subcommands(commands::ALL.iter().map(commands::Command::grammar));
    let all = all.mut_subcommands(|command| {
        let examples = help::of(command.get_name());
        command.after_help(examples)
    });
    let template = help::template(&all);
    all.help_template(template)
}

fn dispatch(all: &clap::ArgMatches, words: &[OsString]) -> Result<Exit> {
    let Some((command, matches)) = all.subcommand().and_then(|(name, own)| Some((commands::named(name)?, own))) else {
        return OwnCommand::from_arg_matches(all)?.execute();
    };
    if let Work::Read(read) = command.work {
        let (document, history) = read(matches)?;
        let delivered = output::deliver_derived(&*document, &Output::from_arg_matches(matches)?, history)?;
        return Ok(delivered.max(output::judge(&*document)));
    }
    let typed = words[1..].iter().map(|word| word.to_string_lossy().into_owned());
    measure::run(command, matches, &["kneepoint".to_owned()].into_iter().chain(typed).collect::<Vec<_>>())
}

impl OwnCommand {
    fn execute(self) -> Result<Exit> {
        let done = |()| Exit::Success;
        match self {
            Self::Init(args) => init::run(args),
            Self::Guard(args) => guard::run(args).map(done),
            Self::Import(args) => import::run(args),
            Self::Report(args) => report::run(args),
            Self::Serve(args) => serve::run(args).map(done),
            Self::Console(args) => console::run(args),
            Self::Mcp(args) => mcp::run(args),
            Self::Schema(args) => stdio::print_json(&args.schema()).map(done),
            Self::Man { dir } => std::fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(grammar(), &dir))
                .or_fail(format!("cannot write the manual pages into {}", dir.display()))
                .map(done),
            Self::Completions { shell } => {
                // The generator panics on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut grammar(), "kneepoint", &mut script);
                stdio::print(&String::from_utf8_lossy(&script)).map(done)
            }
        }
    }
}

fn help_or_usage(mut message: clap::Error) -> Result<Exit> {
    // Its tip to put a misspelt flag after `--` would hand that flag to the server.
    message.remove(ContextKind::Suggested);
    let text = message.render();
    if message.use_stderr() {
        // It quotes what the user typed, so it goes out unstyled and escaped.
        let text = text.to_string();
        match text.strip_prefix("error: ") {
            Some(problem) => stdio::error(problem.trim_end()),
            None => stdio::note(text.trim_end()),
        }
        return Ok(Exit::Refused);
    }
    stdio::print(&if stdio::colour() { text.ansi().to_string() } else { text.to_string() })?;
    Ok(Exit::Success)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        grammar().debug_assert();
    }

    #[test]
    fn the_help_lists_every_command_once() {
        let help = grammar().render_help().to_string();
        for command in grammar().get_subcommands() {
            assert_eq!(help.matches(&format!("\n  {:<13}", command.get_name())).count(), 1, "{command} in {help}");
        }
    }

    #[test]
    fn every_example_in_the_help_is_a_valid_command() {
        let main = grammar();
        for command in main.get_subcommands().chain([&main]) {
            let help = command.get_after_help().unwrap().to_string();
            let examples: Vec<&str> = help.lines().filter_map(|line| line.trim().strip_prefix("$ ")).collect();
            assert!(!examples.is_empty(), "{command} has no example");
            for example in examples {
                let words = example.split(' ').take_while(|word| *word != ">");
                grammar().try_get_matches_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
            }
        }
    }
}
