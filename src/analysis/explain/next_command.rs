//! The search to run after a sweep of rates that missed the knee.

use crate::analysis::{KneeStatus, Series};
use crate::humanize::without_flag;
use crate::record::{Parameter, Run, Status};

/// The flags of `run` that `find` lacks, or that would tie it to the sweep's terms.
const WITH_A_VALUE: [&str; 6] = ["--rates", "--repeat", "--duration-secs", "--seed", "--require", "--history"];
const WITHOUT_A_VALUE: [&str; 2] = ["--quick", "--crash-check"];

/// The knee was missed if every rate lay on one side of it. More rates mend no error and no limit of the generator.
pub fn next_command(run: &Run, series: &Series) -> Option<Vec<String>> {
    let (config, first) = (&run.config, series.points.first()?);
    let all_under = series.knee.is_none() && series.points.iter().all(|point| point.passed());
    let all_over =
        (first.failed_under_load() && first.errors == 0 && first.held_rate.is_some() && series.died.is_none())
            || (series.knee_status == KneeStatus::Found && series.knee_bracket.upper == Some(first.value));
    let is_sweep = config.parameter == Parameter::Rate && config.command.get(1).is_some_and(|word| word == "run");
    if !(is_sweep && (all_under || all_over) && series.capacity.is_some() && run.status == Status::Complete) {
        return None;
    }
    let mut command = WITH_A_VALUE.iter().fold(config.command.clone(), |command, flag| without_flag(&command, flag));
    let servers = command.split_off(command.iter().position(|word| word == "--").unwrap_or(command.len()));
    command.retain(|word| !WITHOUT_A_VALUE.contains(&word.as_str()));
    let limit = config.knee.p99_ms.into_iter().flat_map(|ms| ["--p99-ms".to_owned(), ms.to_string()]);
    command.splice(1..2, ["find".to_owned()].into_iter().chain(limit));
    Some([command, servers].concat())
}
