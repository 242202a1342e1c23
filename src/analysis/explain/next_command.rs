//! The command to run next: a search after a sweep that missed the knee, or another question about the same server.

use crate::analysis::{KneeStatus, Series};
use crate::humanize::without_flag;
use crate::record::{Config, Parameter, Run, Status};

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

/// The flags that say what to measure, and not how.
const SUBJECT: [&str; 6] = ["--url", "--target", "--var", "--mixes", "--workloads", "--policy"];
/// The flags of those commands that take no value.
const SWITCHES: [&str; 9] =
    ["--watch", "--profile", "--quick", "--crash-check", "--timings", "--pin", "--json", "--allow-debug", "--dry-run"];

/// Another command for the server that a run measured, unless that is the reference server.
pub(crate) fn same_subject(config: &Config, verb: &str, flags: &[&str]) -> Option<Vec<String>> {
    let mut command: Vec<String> = ["kneepoint", verb].map(String::from).into();
    let mut words = (config.server.is_none() && config.command.len() > 1).then_some(config.command.iter().skip(2))?;
    while let Some(word) = words.next().filter(|word| *word != "--") {
        let flag = word.split('=').next().filter(|flag| flag.starts_with("--"));
        let value = flag.filter(|flag| flag == word && !SWITCHES.contains(flag)).and_then(|_| words.next());
        if flag.is_none_or(|flag| SUBJECT.contains(&flag)) {
            command.extend([word].into_iter().chain(value).cloned());
        }
    }
    command.extend(flags.iter().copied().map(String::from));
    command.extend(words.clone().next().map(|_| "--".into()).into_iter().chain(words.cloned()));
    Some(command)
}
