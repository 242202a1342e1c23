//! The measuring commands: a request is made of the flags, and followed to its end.

use super::exit::Exit;
use super::machine::Machine;
use super::progress::Progress;
use super::signals::{self, Interruption};
use super::{output, stdio};
use crate::console::{self, Scope};
use crate::service::Request;
use crate::{Result, humanize};
use std::sync::Arc;

#[derive(Debug, clap::Args)]
pub(super) struct Args<R: clap::Args> {
    #[command(flatten)]
    pub request: R,
    /// Print JSON, and nothing else, on standard output
    #[arg(long)]
    json: bool,
    /// Show the schedule and its length, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Also serve a page that follows the run, and print its address on standard error
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    machine: Machine,
}

pub(super) fn run<R: clap::Args>(args: Args<R>, request: fn(R) -> Request) -> Result<Exit> {
    signals::outlive_file_size_limit()?;
    let service = args.machine.service()?;
    let service = Arc::new(if args.watch { service.watched() } else { service });
    let accepted = service.accept(request(args.request), typed_command(), &stdio::note)?;
    if args.dry_run {
        let shown = match args.json {
            true => stdio::print_json(&accepted.experiment.schedule),
            false => stdio::print_blocks(&service.preview(&accepted)?),
        };
        return shown.map(|()| Exit::Success);
    }
    let page = args.watch.then(|| console::Server::start(service.clone(), Scope::OneRun, 0)).transpose()?;
    let progress = Progress::new(&accepted.experiment)?;
    let bar = progress.bar.clone();
    let interruption = Interruption::watch({
        let bar = bar.clone();
        move |text| bar.suspend(|| stdio::note(text))
    })?;
    let job = service.start(accepted, interruption.cancel.clone(), move |event| progress.show(event))?;
    page.iter().for_each(|page| bar.suspend(|| stdio::note(&format!("Watch it at {}", page.address()))));
    service.jobs.await_idle();
    bar.finish_and_clear();
    Ok(interruption.exit(job.result().map(|finished| output::deliver_measured(&finished, args.json))))
}

fn typed_command() -> Vec<String> {
    let typed = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let typed: Vec<String> = ["kneepoint".to_owned()].into_iter().chain(typed).collect();
    // Its reports exist by the time anyone runs it again, and would be refused.
    humanize::without_flag(&typed, "--report")
}

#[cfg(test)]
mod tests {
    use super::super::Command;
    use super::*;
    use clap::Parser as _;

    /// The tests are a debug build, which claims no capacity, so this takes that mark off between the two steps.
    fn exit_of_run_requiring(clients: &str) -> Exit {
        let words = format!(
            "kneepoint run --require {clients} --levels 1 --repeat 1 --duration-secs 0.3 --warmup-secs 0 --min-samples 1 \
             --read-p95-ms 60000 --allow-debug --url http://127.0.0.1:{{{{port}}}}/ -- python3 -m http.server {{{{port}}}} \
             --bind 127.0.0.1"
        );
        let Command::Run(args) = Command::parse_from(words.split(' ')) else { panic!("it is a run") };
        let service = args.machine.service().unwrap();
        let mut accepted = service.accept(Request::Run(args.request), Vec::new(), &|_| {}).unwrap();
        accepted.experiment.variants[0].trials.resolved.config.debug_build = false;
        let job = service.start(accepted, crate::Cancel::new(), |_| {}).unwrap();
        service.jobs.await_idle();
        output::judge(&job.result().unwrap().document)
    }

    #[test]
    fn a_run_that_reaches_its_requirement_succeeds_and_one_that_does_not_falls_short() {
        assert_eq!(["1", "2"].map(exit_of_run_requiring), [Exit::Success, Exit::FellShort]);
    }
}
