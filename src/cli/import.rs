//! `kneepoint import`: a plan from what the user already has.

use super::exit::Exit;
use super::machine::Machine;
use super::signals::Interruption;
use super::stdio;
use crate::Result;
use crate::error::Context as _;
use crate::humanize::{command_line, counted, list, printable};
use crate::plan::DEFAULT_PLAN;
use crate::service::{Import, Imported, Input};
use clap::ValueHint;
use std::path::PathBuf;

const MOST_SHOWN: usize = 20;

#[derive(Debug, clap::Args)]
pub(super) struct ImportArgs {
    /// An OpenAPI or Swagger document, a Postman collection, a HAR file, curl commands or an access log; - is standard input
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Starts the server, to check the plan on it; {{port}} is a free port
    #[arg(last = true)]
    command: Vec<String>,
    /// The exported environment that has a Postman collection's variables
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    environment: Option<PathBuf>,
    /// Where to write the plan; an existing file is never replaced
    #[arg(short, long, value_name = "PLAN", default_value = DEFAULT_PLAN, value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// Print the plan, and neither write nor start anything
    #[arg(long)]
    dry_run: bool,
    /// Print JSON, and nothing else, on standard output
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    machine: Machine,
}

pub(super) fn run(
    ImportArgs { file, command, environment, output, dry_run, json, machine }: ImportArgs,
) -> Result<Exit> {
    let (service, checks) = (machine.service(false)?, !command.is_empty() && !dry_run);
    let input = match file.display().to_string() {
        name if name == "-" => Input { name: "standard input".into(), bytes: Box::new(std::io::stdin()) },
        name if name.contains("://") => {
            Err("it is an address; save it as a file, or pipe it into `kneepoint import -`")
                .or_refuse(format_args!("cannot read {name}"))?
        }
        _ => Input::open(&file, &file)?,
    };
    let environment = environment.map(|file| Input::open(&file, &file)).transpose()?;
    let working = std::env::current_dir().or_refuse("cannot find the working folder")?;
    let mut import = Import::read(input, environment, &working, output, command, !dry_run)?;
    let interruption = Interruption::watch(stdio::note)?;
    let conclude = || {
        if checks {
            service.check_import(&mut import, interruption.cancel.clone())?;
        }
        let imported = import.finish()?;
        match (json, dry_run) {
            (true, _) => stdio::print_json(&imported)?,
            (false, true) => stdio::print(&printable(&imported.text))?,
            (false, false) => stdio::print(&printable(&summary(&imported)))?,
        }
        if let Some(error) = &imported.error {
            stdio::error(&format!("the check failed, so no plan is written: {error}"));
        }
        Ok(Exit::CouldNotMeasure.when(imported.error.is_some()))
    };
    Ok(interruption.exit(conclude()))
}

fn summary(imported: &Imported) -> String {
    let Imported { plan, left_out, variables, sent_writes, .. } = imported;
    let mut paragraphs = Vec::new();
    if imported.written {
        let data = match imported.data_files.len() as u64 {
            0 => String::new(),
            files => format!(" and {}", counted(files, "data file")),
        };
        let operations = counted(imported.operations as u64, "operation");
        paragraphs.push(format!("Wrote {plan}{data}, with {operations} from {}.\n", imported.source.described()));
    }
    if !left_out.is_empty() {
        paragraphs.push(listing("Left out, or commented out:", left_out));
    }
    if !sent_writes.is_empty() {
        paragraphs.push(listing("The check sent these writes and no others, and did not undo them:", sent_writes));
    }
    if !imported.written {
        paragraphs.push("For a plan that is not checked, import again without the server's command.\n".into());
        return paragraphs.join("\n");
    }
    let (mut next, plan) = (String::new(), command_line(std::slice::from_ref(plan)));
    if !variables.is_empty() {
        next += &format!("It takes {} from the environment.\n", list(variables));
    }
    if imported.checked {
        let writes = if sent_writes.is_empty() { " The check sent no write." } else { "" };
        next += &format!("Each call that is not commented out was sent, and worked.{writes}\n");
    } else {
        next += &match imported.unset.as_slice() {
            [] => "Nothing was sent. Put your server's command or address in the plan.\n".into(),
            unset => format!("Nothing was sent, for lack of {}.\n", list(unset)),
        };
        next += &format!("See what each call answers:  kneepoint check {plan}\n");
    }
    paragraphs.push(next + &format!("Find the load that it takes: kneepoint find {plan}\n"));
    paragraphs.join("\n")
}

pub(super) fn listing(heading: &str, lines: &[String]) -> String {
    let mut text = format!("{heading}\n");
    for line in lines.iter().take(MOST_SHOWN) {
        text += &format!("  {}\n", line.replace('\n', " "));
    }
    if lines.len() > MOST_SHOWN {
        text += &format!("  and {} more, which `--json` lists\n", lines.len() - MOST_SHOWN);
    }
    text
}
