//! What a dry run says: the schedule, its length and its cost.

use crate::experiment::Experiment;
use crate::report::view::{Block, Cell, Column, Note, Table, figures, names};
use crate::report::{Level, Purpose};
use crate::{Schedule, ScheduledTrial, humanize};

/// What every dry run ends with.
pub fn cost(experiment: &Experiment, units_left: Option<f64>) -> Vec<Block> {
    let (schedule, mut shown) = (&experiment.schedule, Vec::new());
    let profiled =
        Schedule::of(schedule.trials.iter().filter(|trial| trial.purpose == Purpose::Profile).cloned().collect());
    if !profiled.trials.is_empty() {
        let trials = humanize::counted(profiled.trials.len() as u64, "profiled trial");
        let length = humanize::length(profiled.scheduled_seconds);
        shown.push(Block::SmallPrint(format!(
            "That includes up to {length} for {trials}, at loads that the results will choose."
        )));
    }
    let counting =
        Schedule::of(schedule.trials.iter().filter(|trial| trial.purpose == Purpose::Count).cloned().collect());
    if let Some(first) = counting.trials.first() {
        let pace = first.shape.rate.map(|rate| format!(" and at most {}", figures::rate(rate))).unwrap_or_default();
        let length = humanize::length(counting.scheduled_seconds);
        shown.push(Block::SmallPrint(format!(
            "Counting the calls takes up to {length}, with one request at a time{pace}."
        )));
    }
    let units = |count: f64| format!("{} unit{}", figures::level(Level(count)), if count == 1.0 { "" } else { "s" });
    let left = units_left.map(|left| format!(" The policy has {} left this month.", units(left))).unwrap_or_default();
    let booked = units(schedule.scheduled_seconds);
    shown.push(Block::SmallPrint(format!("It books {booked}; a unit is a scheduled second.{left}")));
    let resolved = &experiment.variants[0].trials.resolved;
    for step in &resolved.build {
        let command = resolved.secrets.command_line(&step.argv);
        shown.push(Block::SmallPrint(format!("Each build first runs: {command}")));
    }
    shown
}

/// For a command that chooses its trials as it goes, so that only its terms are known beforehand.
pub fn budgeted(title: String, notes: Vec<Note>, experiment: &Experiment) -> Vec<Block> {
    let seconds = experiment.schedule.scheduled_seconds;
    vec![
        Block::Title(title),
        Block::Notes(notes),
        Block::Title(format!("Up to {seconds} s{}", in_minutes(seconds))),
        Block::SmallPrint("All of that is booked at the start, and what is not used is returned.".into()),
    ]
}

fn in_minutes(seconds: f64) -> String {
    if seconds < 60.0 { String::new() } else { format!(" ({})", humanize::length(seconds)) }
}

pub fn schedule(experiment: &Experiment) -> Vec<Block> {
    let (schedule, config) = (&experiment.schedule, experiment.config());
    let up_to = if config.warmup_auto { "up to " } else { "" };
    let columns = [
        Column::figure("trial"),
        Column::text("workload"),
        Column::figure(names::parameter(&config.parameter)),
        Column::figure("repeat"),
        Column::figure("length"),
    ];
    let row = |(number, trial): (usize, &ScheduledTrial)| {
        let cells = [
            number.to_string(),
            trial.workload.clone(),
            if matches!(trial.purpose, Purpose::Profile | Purpose::Count | Purpose::Observe) {
                figures::UNKNOWN.into()
            } else {
                figures::level(trial.value)
            },
            match trial.purpose {
                Purpose::CrashCheck => "crash check".into(),
                Purpose::Profile => "profile".into(),
                Purpose::Count => "counting".into(),
                Purpose::Observe => "sizing".into(),
                _ => trial.repeat.to_string(),
            },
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
        Block::SmallPrint(if config.pause_ms > 0.0 {
            format!("A trial is {up_to}{warmup} of warm-up, a window of {window} and a pause of {pause}.")
        } else {
            format!("A trial is {up_to}{warmup} of warm-up and a window of {window}.")
        }),
        Block::Table(Table::new(columns, (1..).zip(&schedule.trials).map(row)).without_empty_columns()),
        Block::Title(format!(
            "{}, {up_to}{seconds} s{rounded}",
            humanize::counted(schedule.trials.len() as u64, "trial")
        )),
        Block::SmallPrint(format!("Starting, seeding and stopping servers comes on top{may_stop}.")),
    ]
}
