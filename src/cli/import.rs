//! `kneepoint import`: a plan from what the user already has.

use super::exit::Exit;
use super::machine::Machine;
use super::signals::Interruption;
use super::stdio;
use crate::Result;
use crate::error::Context as _;
use crate::humanize::{command_line, counted, list, printable};
use crate::service::{DEFAULT_PLAN, Import, Imported};
use clap::ValueHint;
use std::io::Read;
use std::path::PathBuf;

const MOST_SHOWN: usize = 20;

#[derive(Debug, clap::Args)]
#[command(mut_arg("allow_debug", |flag| flag.hide(true)))]
pub(super) struct Args {
    /// An OpenAPI document, a HAR file, curl commands or an access log; - is standard input
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Starts the server, to check the plan on it; {{port}} is a free port
    #[arg(last = true)]
    command: Vec<String>,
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

pub(super) fn run(Args { file, command, output, dry_run, json, machine }: Args) -> Result<Exit> {
    let (service, checks) = (machine.service()?, !command.is_empty() && !dry_run);
    let (name, input): (String, Box<dyn Read>) = match file.display().to_string() {
        name if name == "-" => ("standard input".into(), Box::new(std::io::stdin())),
        name if name.contains("://") => {
            Err("it is an address; save it as a file, or pipe it into `kneepoint import -`")
                .or_refuse(format_args!("cannot read {name}"))?
        }
        name => (name.clone(), Box::new(std::fs::File::open(&file).or_refuse(format_args!("cannot read {name}"))?)),
    };
    let working = std::env::current_dir().or_refuse("cannot find the working folder")?;
    let mut import = Import::read(&name, input, &working, output, command, !dry_run)?;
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
        imported
            .error
            .iter()
            .for_each(|error| stdio::error(&format!("the plan is written, but its check failed: {error}")));
        Ok(Exit::CouldNotMeasure.when(imported.error.is_some()))
    };
    Ok(interruption.exit(conclude()))
}

fn summary(imported: &Imported) -> String {
    let Imported { plan, left_out, variables, .. } = imported;
    let data = match imported.data_files.len() as u64 {
        0 => String::new(),
        files => format!(" and {}", counted(files, "data file")),
    };
    let operations = counted(imported.operations as u64, "operation");
    let mut text = format!("Wrote {plan}{data}, with {operations} from {}.\n", imported.source.described());
    if !left_out.is_empty() {
        text += "\nLeft out, or commented out:\n";
        text.extend(left_out.iter().take(MOST_SHOWN).map(|line| format!("  {}\n", line.replace('\n', " "))));
        text.extend(
            (left_out.len() > MOST_SHOWN).then(|| format!("  The plan lists {} more.\n", left_out.len() - MOST_SHOWN)),
        );
    }
    text += "\n";
    if !variables.is_empty() {
        text += &format!("It takes {} from the environment.\n", list(variables));
    }
    let plan = command_line(std::slice::from_ref(plan));
    text += &match imported.unset.as_slice() {
        _ if imported.checked => "Each call in it has worked on a fresh server.\n".into(),
        [] if imported.error.is_some() => format!("Mend it, and try its calls:  kneepoint check {plan}\n"),
        [] => format!(
            "Put your server's command or address in it.\nSee what each call answers:  kneepoint check {plan}\n"
        ),
        unset => format!(
            "It was not checked, for lack of {}.\nSee what each call answers:  kneepoint check {plan}\n",
            list(unset)
        ),
    };
    text + &format!("Find the load that it takes: kneepoint find {plan}\n")
}
