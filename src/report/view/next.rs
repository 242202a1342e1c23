//! The question that follows from an answer, with the command that asks it.

use super::{Block, Note};
use crate::analysis::{Header, same_subject};
use crate::humanize;
use crate::report::{Comparison, Config, Report, Status, Verdict};

fn offer(purpose: &str, command: Option<Vec<String>>) -> Vec<Block> {
    let shown = |command: Vec<String>| {
        vec![Block::Notes(vec![Note::plain("Next", purpose)]), Block::Command(humanize::command_line(&command))]
    };
    command.map(shown).unwrap_or_default()
}

/// A report that a program made has no command line.
fn with_profile(config: &Config) -> Option<Vec<String>> {
    let mut command = Some(humanize::without_flag(&config.command, "--seed"))
        .filter(|command| command.len() > 1 && config.fresh_server)?;
    command.insert(command.iter().position(|word| word == "--").unwrap_or(command.len()), "--profile".into());
    Some(command)
}

pub fn after_run(report: &Report) -> Vec<Block> {
    let config = &report.config;
    if let Some(search) = report.series.iter().find_map(|series| series.next_command.clone()) {
        return offer("This command searches for the limit, with no list of rates to guess.", Some(search));
    }
    let is_sound = report.status == Status::Complete && report.gates_passed && config.shard.is_none();
    let has_died = report.series.iter().any(|series| series.died.is_some());
    if !is_sound || has_died || !report.series.iter().any(|series| series.bracket.lower.is_some()) {
        Vec::new()
    } else if config.server.is_some() {
        let starter = ["kneepoint", "init", "http"].map(String::from).into();
        offer("That was the built-in server. This command writes a plan for one of your own.", Some(starter))
    } else if config.search.is_none() {
        offer("This command searches for the highest rate that the server takes.", same_subject(config, "find", &[]))
    } else if report.profiles.is_empty() && config.fresh_server {
        offer("This command also shows which functions take the time.", with_profile(config))
    } else {
        let spike = same_subject(config, "spike", &[]).filter(|_| report.series.len() == 1);
        offer("This command shows whether the server comes back after a burst.", spike)
    }
}

pub fn after_comparison(comparison: &Comparison) -> Vec<Block> {
    let is_unexplained = comparison.verdict == Verdict::Regression
        && comparison.profiles.is_empty()
        && comparison
            .changes
            .iter()
            .any(|change| change.verdict == Some(Verdict::Regression) && change.ratio.is_some());
    let measured = comparison.base.report.as_ref().filter(|_| is_unexplained);
    offer("This command looks for the function that grew.", measured.and_then(|report| with_profile(&report.config)))
}

pub fn after_spike(header: &Header) -> Vec<Block> {
    let soak = same_subject(&header.config, "soak", &[]).filter(|_| header.status == Status::Complete);
    offer("This command shows whether the server wears out under a steady load.", soak)
}
