//! A measuring command, followed from its flags to its end.

use super::exit::Exit;
use super::progress::ProgressDisplay;
use super::signals::{self, Interruption};
use super::{output, stdio};
use crate::Result;
use crate::commands::Command;
use crate::commands::shared::options::Common;
use crate::console::{self, Access};
use clap::ArgMatches;
use std::sync::Arc;

pub(super) fn run(command: &'static Command, matches: &ArgMatches, typed: &[String]) -> Result<Exit> {
    signals::outlive_file_size_limit()?;
    let Common { overrides, output, dry_run, watch, machine, .. } = Common::of(matches)?;
    stdio::use_log_format(overrides.log_format.as_deref());
    let service = machine.service(false)?;
    let service = Arc::new(if watch { service.watched() } else { service });
    let accepted = service.accept(command, matches, typed, "".as_ref(), &stdio::note)?;
    if dry_run && output.json {
        return stdio::print_json(&accepted.prepared.experiment.schedule).map(|()| Exit::Success);
    } else if dry_run {
        return stdio::print_blocks(&service.preview(&accepted)?).map(|()| Exit::Success);
    }

    let page = watch.then(|| console::ConsoleServer::start(service.clone(), Access::OneRun, 0)).transpose()?;
    let progress = ProgressDisplay::new(&accepted.prepared)?;
    let bar = progress.bar.clone();
    let interruption = Interruption::watch({
        let bar = bar.clone();
        move |text| bar.suspend(|| stdio::note(text))
    })?;
    let job = service.start(accepted, interruption.cancel.clone(), move |event| progress.show(event))?;
    if let Some(page) = &page {
        bar.suspend(|| stdio::note(&format!("Watch it at {}", page.address())));
    }
    service.jobs.await_idle();
    bar.finish_and_clear();
    Ok(interruption.exit(job.result().map(|finished| output::deliver_measured(&finished, output.json))))
}
