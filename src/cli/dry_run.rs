//! `--dry-run`: the schedule and its length.

use super::console;
use super::exit::Exit;
use super::progress::build_name;
use crate::report::view::{Block, Cell, Column, Table, figures, names, run};
use crate::report::{Config, Search};
use crate::{Result, Schedule, ScheduledTrial, humanize};

pub(super) fn show(schedule: &Schedule, config: &Config, json: bool) -> Result<Exit> {
    match schedule.search {
        _ if json => console::print_json(schedule),
        Some(search) => console::print_blocks(&bounds(search, schedule, config)),
        None => console::print_blocks(&blocks(schedule, config)),
    }?;
    Ok(Exit::Success)
}

/// A search chooses each trial as it goes, so only its bounds are known beforehand.
fn bounds(search: Search, schedule: &Schedule, config: &Config) -> Vec<Block> {
    let seconds = schedule.scheduled_seconds;
    vec![
        Block::Title(format!("Search of {}", config.target)),
        Block::SmallPrint(run::design(config)),
        Block::Notes(run::search_terms(search, config)),
        Block::Title(format!("Up to {seconds} s{}", in_minutes(seconds))),
        Block::SmallPrint("All of that is booked at the start, and what the search does not use is returned.".into()),
    ]
}

fn in_minutes(seconds: f64) -> String {
    if seconds < 60.0 { String::new() } else { format!(" ({})", humanize::length(seconds)) }
}

fn blocks(schedule: &Schedule, config: &Config) -> Vec<Block> {
    let in_pairs = schedule.trials.iter().any(|trial| trial.build.is_some());
    let up_to = if config.warmup_auto { "up to " } else { "" };
    let columns = [
        Column::figure("trial"),
        Column::text("workload"),
        Column::figure(names::parameter(&config.parameter)),
        Column::figure(if in_pairs { "pair" } else { "repeat" }),
        Column::text("build"),
        Column::figure("length"),
    ];
    let row = |(number, trial): (usize, &ScheduledTrial)| {
        let cells = [
            number.to_string(),
            trial.workload.clone(),
            figures::level(trial.value),
            if trial.is_crash_check() { "crash check".into() } else { trial.repeat.to_string() },
            trial.build.map(build_name).unwrap_or_default().into(),
            format!("{}{}", if trial.is_crash_check() { "" } else { up_to }, humanize::length(trial.seconds)),
        ];
        Vec::from(cells.map(Cell::from))
    };
    let [warmup, window, pause] =
        [config.warmup_ms, config.duration_ms, config.pause_ms].map(|ms| humanize::length(ms / 1e3));
    let seconds = schedule.scheduled_seconds;
    let rounded = in_minutes(seconds);
    let may_stop = if config.stop.is_some() { ", and the stop rule may end a pass early" } else { "" };
    vec![
        Block::Title(format!("Schedule for {}", config.target)),
        Block::SmallPrint(format!(
            "A trial is {up_to}{warmup} of warm-up, a window of {window} and a pause of {pause}."
        )),
        Block::Table(Table::new(columns, (1..).zip(&schedule.trials).map(row)).without_empty_columns()),
        Block::Title(format!(
            "{}, {up_to}{seconds} s{rounded}",
            humanize::counted(schedule.trials.len() as u64, "trial")
        )),
        Block::SmallPrint(format!("Starting, seeding and stopping servers comes on top{may_stop}.")),
    ]
}
