//! What `--help` adds to the grammar: the commands by question, and examples.

use crate::commands::{self, Topic};
use clap::builder::styling::Style;

const HEADING: Style = Style::new().bold().underline();
const COMMAND: Style = Style::new().bold();

/// Each heading, with the command line's own commands that stand under it before those of the registry.
const TOPICS: [(Option<Topic>, &str, &[&str]); 7] = [
    (Some(Topic::Capacity), "How much does it take?", &[]),
    (Some(Topic::Cause), "Why does it stop there?", &[]),
    (Some(Topic::Change), "Did my change move that?", &[]),
    (Some(Topic::Holding), "Does it hold?", &[]),
    (Some(Topic::Plans), "Describe your server:", &["init", "import"]),
    (Some(Topic::Results), "Read and share results:", &["report", "console", "mcp"]),
    (None, "Other commands:", &["guard", "serve", "schema", "completions", "man"]),
];

pub(super) fn template(main: &clap::Command) -> String {
    let line = |name: &str| {
        let about = main.find_subcommand(name)?.get_about()?;
        Some(format!("  {COMMAND}{name:<13}{COMMAND:#}{about}\n"))
    };
    let groups = Vec::from(TOPICS.map(|(topic, heading, own)| {
        let registered =
            commands::ALL.iter().filter(|command| Some(command.topic) == topic).map(|command| command.name);
        format!(
            "{HEADING}{heading}{HEADING:#}\n{}\n",
            own.iter().copied().chain(registered).filter_map(line).collect::<String>()
        )
    }));
    let start = "{about-with-newline}\n{usage-heading} {usage}\n\n";
    format!("{start}{}{HEADING}Options:{HEADING:#}\n{{options}}{{after-help}}", groups.concat())
}

/// Each example is what it does and how it is typed.
fn examples(all: &[(&str, &str)]) -> String {
    let shown = all.iter().map(|(purpose, words)| format!("  {purpose}:\n    {COMMAND}$ kneepoint {words}{COMMAND:#}"));
    format!("{HEADING}Examples:{HEADING:#}\n{}", shown.collect::<Vec<_>>().join("\n\n"))
}

pub(super) fn main() -> String {
    let examples = examples(&[
        ("See it work, on the built-in reference server", "run --quick --report quick.html"),
        ("Find the rate that one URL takes at a p99 of 50 ms", "find --p99-ms 50 --url http://127.0.0.1:8080/health"),
        ("See whether your change made the server slower", "ab --base-ref main"),
        ("Start and watch runs in a browser", "console"),
        ("Write a plan from your API's description", "import openapi.json -- ./server --port {{port}}"),
        ("Write a plan for the web project in this folder; then `find` its limit", "init"),
    ]);
    format!(
        "{examples}\n\n{HEADING}Exit codes:{HEADING:#}
  0      complete and correct, even if some levels did not qualify
  1      a regression, the commit behind one, a capacity under --require,
         a server that did not recover or wears out, a fault that spread,
         or no setting that qualifies
  2      refused before starting
  3      a correctness finding
  4      could not measure, clean up or write a report
  5      an inconclusive verdict
  128+N  interrupted by signal N; the finished trials are reported"
    )
}

pub(super) fn of(command: &str) -> String {
    examples(match command {
        "guard" => &[("As a plan's first step, with its directory and its database's port", "guard /tmp/trial 40123")],
        "init" => &[
            ("Read the project in this folder, write capacity.toml and check it", "init"),
            ("See that plan, and start nothing", "init --dry-run"),
            ("Write a starter for an HTTP server, to fill in yourself", "init http"),
            ("Write a PostgreSQL plan somewhere else", "init postgres bench/postgres.toml"),
        ],
        "import" => &[
            ("Write capacity.toml, and check it on a fresh server", "import openapi.json -- ./server --port {{port}}"),
            ("Write a plan from a browser's recording", "import session.har -o visit.toml"),
            ("Write one from a Postman collection and its environment", "import shop.json --environment local.json"),
            ("See the plan that an access log would give", "import access.log --dry-run"),
        ],
        "report" => &[
            (
                "Make a page and a pull request comment from a saved run",
                "report run.json --report run.html --report run.md",
            ),
            ("Hand the figures to Bencher", "report run.json --export bencher > bencher.json"),
        ],
        "serve" => &[("Serve a store on a free port", "serve --listen 127.0.0.1:0 --data-dir store")],
        "console" => &[
            ("Run the plans under this folder from a browser", "console"),
            (
                "Serve the plans under bench/ on a fixed port, and share the runs of CI",
                "console --root bench --port 7420 --history runs",
            ),
        ],
        "mcp" => {
            &[("Let an agent run the plans under bench/, within a policy", "mcp --root bench --policy policy.toml")]
        }
        "man" => &[("Let `man kneepoint-find` work", "man ~/.local/share/man/man1")],
        "schema" => &[("Let an editor check and complete plans", "schema plan > plan.schema.json")],
        "completions" => &[
            ("bash", "completions bash > ~/.local/share/bash-completion/completions/kneepoint"),
            ("zsh, into a folder on $fpath", "completions zsh > ~/.zfunc/_kneepoint"),
            ("fish", "completions fish > ~/.config/fish/completions/kneepoint.fish"),
        ],
        name => commands::named(name).map_or(&[], |command| command.examples),
    })
}
