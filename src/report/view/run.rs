//! A whole run: what was asked, and whether its answer can be trusted.

use super::{Block, Note, Tone, figures, first_notes, names, point, section};
use crate::analysis::objectives;
use crate::humanize;
use crate::report::{
    BudgetVerdict, CallBudget, Config, CrashCheck, Finding, Parameter, Report, RequirementResult, Search, Series,
    Status, ThinkTime, Trial, Units, Warning,
};

pub const CAUTIONS: &str = "Only one operation in a hundred informs a p99, and another day's run may fall outside \
                            its 95% interval.";
const MOST_FINDINGS: usize = 10;

pub fn title(report: &Report) -> String {
    format!("Capacity of {}", report.config.target)
}

/// How the load was made, in a line.
pub fn design(config: &Config) -> String {
    let mut load = if config.is_open_loop() {
        format!("Open loop, {} arrivals", names::serialised(config.arrivals).replace("poisson", "Poisson"))
    } else {
        "Closed loop".to_owned()
    };
    match config.parameter {
        Parameter::Clients | Parameter::Users | Parameter::MaxInFlight => {}
        _ if config.is_open_loop() => {
            load += &format!(", at most {} in flight", humanize::count(config.max_in_flight.into()))
        }
        _ => {
            load += &format!(
                ", {}",
                humanize::counted(config.clients.into(), if config.thinks() { "user" } else { "client" })
            )
        }
    }
    load += &thinking(config).unwrap_or_default();
    let server = if config.fresh_server { "a fresh server" } else { "a server that was already running" };
    if config.sampling().is_some() {
        return format!("{load}; as many trials as a verdict needs, each on {server}.");
    }
    let window = humanize::length(config.duration_ms / 1e3);
    let trials = match config.search().map(|search| humanize::length(search.short_ms / 1e3)) {
        Some(short) => {
            format!("a search with short trials of at least {short} and long ones of at least {window}, each")
        }
        None => format!("{} a point, each {window}", humanize::counted(config.repeat.into(), "trial")),
    };
    format!(
        "{load}; {trials} after {}{} of warm-up, on {server}.",
        if config.warmup_auto { "up to " } else { "" },
        humanize::length(config.warmup_ms / 1e3),
    )
}

fn thinking(config: &Config) -> Option<String> {
    if config.sampling().is_some_and(|terms| terms.drops_think_time) {
        return Some(", without the plan's think time".into());
    }
    // A rate says when each operation starts, so a pause after one has no effect.
    let mean = |think: ThinkTime| if config.is_open_loop() { think.mean_between_steps_ms } else { think.mean_ms };
    let means = || config.operations.values().map(|operation| operation.think.map_or(0.0, mean));
    let [least, most] = [means().reduce(f64::min)?, means().reduce(f64::max).filter(|most| *most > 0.0)?];
    let [least, most] = [least, most].map(|ms| humanize::length(ms / 1e3));
    let time = if least == most { most } else { format!("{least} to {most}") };
    Some(format!(", with a mean think time of {time} an operation, which latency leaves out"))
}

/// The bounds that a search keeps to.
pub fn search_terms(search: Search, config: &Config) -> Vec<Note> {
    let [from, to] = [search.from, search.to].map(|bound| names::value(&config.parameter, bound));
    let goal = |workload: &String| Note::plain(workload, format!("the highest load {}", objectives(config, workload)));
    let clients = humanize::counted(search.first_clients.into(), "client");
    let first = if search.first_is_paced {
        format!("{clients}, held to {to}")
    } else if config.thinks() {
        format!("{clients} without think time")
    } else {
        clients
    };
    let terms = [
        Note::plain("Range", format!("no trial under {from} or over {to}")),
        Note::plain("First trial", first),
        Note::plain("Precision", humanize::percent(search.precision)),
        Note::plain("Budget", format!("{} for each workload", humanize::length(search.budget_ms / 1e3))),
    ];
    config.workloads.keys().map(goal).chain(terms).collect()
}

/// Said before any figure, when measuring did not reach its end.
pub fn ending(status: Status, error: Option<&str>) -> Vec<Block> {
    match status {
        Status::Complete => Vec::new(),
        Status::Interrupted => {
            vec![Block::Notes(vec![Note::new(
                Tone::Doubt,
                "Interrupted",
                "Only the trials that finished are reported.",
            )])]
        }
        Status::Failed => point::problem("The run failed".into(), error.unwrap_or("no cause was recorded.")),
    }
}

/// Said before anything else. `side` tells the runs of a comparison apart.
pub fn deaths(report: &Report, side: &str) -> Vec<Block> {
    let death = |series: &Series| {
        let death = series.died.as_ref()?;
        let label = format!("Server died in {}{side}", series.workload);
        Some(point::problem(label, &format!("{}\n{}", death.sentence, death.output.as_deref().unwrap_or_default())))
    };
    report.series.iter().filter_map(death).flatten().collect()
}

pub fn requirement(result: &RequirementResult) -> Note {
    let (tone, label) = if result.met { (Tone::Good, "Met") } else { (Tone::Bad, "Not met") };
    Note::new(tone, label, &result.sentence)
}

pub fn call_budget(budget: &CallBudget) -> Note {
    let tone = match budget.verdict {
        BudgetVerdict::Met => Tone::Good,
        BudgetVerdict::Unknown => Tone::Doubt,
        BudgetVerdict::Over => Tone::Bad,
    };
    Note::new(tone, format!("Calls of {}", budget.operation), &budget.sentence)
}

pub fn requirements(report: &Report) -> Vec<Block> {
    section("Required capacity", report.requirements.iter().map(requirement).collect())
}

pub fn trials(report: &Report) -> impl Iterator<Item = &Trial> {
    report.series.iter().flat_map(Series::trials)
}

pub fn status(report: &Report) -> Note {
    let (tone, word) = names::status(report.status);
    let shard = report.config.shard.map(|shard| format!(", as shard {} of {}", shard.index, shard.count));
    let trials = humanize::counted(trials(report).count() as u64, "trial");
    let elapsed = humanize::length((report.elapsed_ms / 100.0).round() / 10.0);
    Note::new(tone, "Status", format!("{word}; {trials} in {elapsed}{}", shard.unwrap_or_default()))
}

/// No finding is good news only for the trials that got as far as being verified.
pub fn correctness(report: &Report) -> Note {
    let total = trials(report).count() as u64;
    let verified = crate::analysis::total(report.series.iter().map(|series| series.verified_trials));
    let unverified = total.saturating_sub(verified);
    let (tone, text) = if !report.gates_passed {
        (Tone::Bad, format!("failed; {}", humanize::counted(report.findings.len() as u64, "finding")))
    } else if verified == 0 {
        (Tone::Doubt, "unproven; no trial was verified".into())
    } else if unverified > 0 {
        (Tone::Doubt, format!("no findings; {unverified} of {} ended unverified", humanize::counted(total, "trial")))
    } else {
        (Tone::Good, format!("passed; no findings in {}", humanize::counted(total, "trial")))
    };
    Note::new(tone, "Correctness", text)
}

pub fn cleanup(complete: bool) -> Note {
    if complete {
        Note::new(Tone::Good, "Cleanup", "complete; no process or directory was left")
    } else {
        Note::new(Tone::Bad, "Cleanup", "incomplete; a process or a directory may be left")
    }
}

pub fn units(units: Units) -> Note {
    let [reserved, used, returned] = [units.reserved, units.used, units.returned]
        .map(|n| figures::level(crate::report::Level((n * 1e3).round() / 1e3)));
    Note::plain(
        "Units",
        format!("{reserved} reserved, {used} used, {returned} returned (a unit is a scheduled second)"),
    )
}

pub fn finding(finding: &Finding, parameter: Option<&Parameter>) -> Note {
    let value = swept_value(parameter, finding.value);
    let trial = if finding.repeat == 0 { "crash check".to_owned() } else { format!("repeat {}", finding.repeat) };
    let label = format!("{} invariant, {} at {value}, {trial}", finding.invariant, finding.workload);
    Note::new(Tone::Bad, label, &finding.message)
}

/// A comparison of saved runs does not say what was swept.
pub fn swept_value(parameter: Option<&Parameter>, value: crate::report::Level) -> String {
    parameter.map_or_else(|| figures::level(value), |parameter| names::value(parameter, value))
}

pub fn findings(findings: &[Finding], parameter: Option<&Parameter>) -> Vec<Block> {
    let all = findings.iter().map(|each| finding(each, parameter)).collect();
    section("Findings", first_notes(all, MOST_FINDINGS, "finding"))
}

pub fn warnings(warnings: &[Warning]) -> Vec<Block> {
    let note = |warning: &Warning| {
        Note::new(Tone::Doubt, names::warning(warning.kind), format!("{} {}", warning.message, warning.advice))
    };
    section("Warnings", warnings.iter().map(note).collect())
}

pub fn crash_check(check: &CrashCheck, parameter: &Parameter) -> Note {
    let writes = humanize::counted(check.acknowledged, "acknowledged write");
    let (tone, outcome) = match (check.findings.len() as u64, &check.failure) {
        (0, None) => (Tone::Good, format!("nothing lost of {writes}")),
        (0, Some(failure)) => (Tone::Doubt, format!("proved nothing ({failure})")),
        (findings, _) => (Tone::Bad, format!("failed with {} after {writes}", humanize::counted(findings, "finding"))),
    };
    let recovery = match figures::known(check.recovery_ms) {
        Some(ms) => format!("recovery took {}", humanize::latency(ms)),
        None => "no recovery was seen".to_owned(),
    };
    let text = format!("{outcome}; {} under way at the kill; {recovery}.", humanize::count(check.ambiguous));
    Note::new(tone, format!("{} at {}", check.workload, names::value(parameter, check.value)), text)
}

pub fn crash_checks(report: &Report) -> Vec<Block> {
    let checks = report.crash_checks.iter().map(|check| crash_check(check, &report.config.parameter));
    let mut blocks = section("Crash checks", checks.collect());
    if !blocks.is_empty() {
        let remark = "A crash check kills the server under load and starts it again on the same directory. \
                      It tests a process crash, not a power loss.";
        blocks.push(Block::SmallPrint(remark.into()));
    }
    blocks
}
