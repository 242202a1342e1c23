//! What it takes to believe a result or to repeat it: the command, the host, the hashes and the configuration.

use super::Part;
use crate::humanize;
use crate::report::view::{Block, Note, figures, names, run};
use crate::report::{Config, Host, Level, OperationConfig, Parameter, Report};

pub fn byline(started_at: &str, host: &Host) -> String {
    let mut pieces = vec![figures::time(started_at), processor(host)];
    pieces.extend(host.git.as_ref().map(names::checkout));
    pieces.join(" · ")
}

pub fn section(report: &Report) -> Part {
    let heading = Block::Heading("How it was measured".into());
    Part::Section("provenance".into(), [heading.into()].into_iter().chain(details(report)).collect())
}

pub fn details(report: &Report) -> Vec<Part> {
    let config = &report.config;
    let subheading = |text: &str| Part::from(Block::Subheading(text.into()));
    let mut parts = Vec::new();
    if !config.command.is_empty() {
        parts.extend([subheading("Run it again"), Block::Verbatim(humanize::command_line(&config.command)).into()]);
    }
    parts.extend([subheading("Host"), Part::Facts(host(&report.host))]);
    for shard in &report.shards {
        let title = format!("Host of shard {} of {}", shard.index, shard.count);
        parts.push(Part::Fold(vec![title.into()], vec![Part::Facts(host(&shard.host))]));
    }
    let mut facts = configuration(config);
    facts.extend([run::units(report.units), Note::plain("Cleanup", run::cleanup(report.cleanup_complete).text)]);
    parts.extend([subheading("Configuration"), Part::Facts(facts)]);

    let verbatim = |title: &str, text: String| Part::Fold(vec![title.into()], vec![Block::Verbatim(text).into()]);
    parts.extend(config.server.clone().map(|text| verbatim("Server configuration", text)));
    let has_targets = config.targets.as_object().is_some_and(|targets| !targets.is_empty());
    parts.extend(has_targets.then(|| verbatim("Target definition", format!("{:#}", config.targets))));
    parts
}

fn processor(host: &Host) -> String {
    format!("{} of {}", humanize::counted(host.cores.into(), "core"), host.cpu.as_deref().unwrap_or(&host.arch))
}

pub fn host(host: &Host) -> Vec<Note> {
    let kernel = host.kernel.as_ref().map(|kernel| format!("kernel {kernel}"));
    let system: Vec<String> = [host.os.clone(), kernel, Some(host.arch.clone())].into_iter().flatten().collect();
    let compiler = host.rustc.as_ref().map(|rustc| format!(", built with {rustc}")).unwrap_or_default();
    let mut facts = vec![
        Note::plain("Processor", processor(host)),
        Note::plain("Memory", humanize::bytes(host.memory_bytes as f64)),
        Note::plain("System", system.join(", ")),
        Note::plain("Filesystem", host.filesystem.as_deref().unwrap_or("unknown")),
        Note::plain("Kneepoint", format!("{}{compiler}", host.kneepoint)),
    ];
    facts.extend(
        host.git.as_ref().map(|git| Note::plain("Checkout", format!("{}\n{}", names::checkout(git), git.commit))),
    );
    facts.extend(
        host.executables
            .iter()
            .map(|file| Note::plain("Executable", format!("{}\nSHA-256 {}", file.path, file.sha256))),
    );
    facts
}

fn configuration(config: &Config) -> Vec<Note> {
    let values = humanize::list(config.values.iter().copied().map(figures::level));
    let mix = |(name, weights): (&String, &indexmap::IndexMap<String, u32>)| {
        format!(
            "{name}: {}",
            humanize::list(weights.iter().map(|(operation, weight)| format!("{weight} × {operation}")))
        )
    };
    let socket = config.socket;
    let mut facts = vec![Note::plain("Target", format!("{} (protocol: {})", config.target, config.protocol))];
    facts.extend(config.plan_file.as_ref().map(|file| Note::plain("Plan", file)));
    facts.push(Note::plain("Load", run::design(config)));
    match config.search() {
        Some(search) => facts.extend(run::search_terms(search, config)),
        None => facts.push(Note::plain("Swept", format!("{} at {values}", config.parameter))),
    }
    let fixed_rate = figures::known(config.rate).filter(|_| config.parameter != Parameter::Rate);
    facts.extend(fixed_rate.map(|rate| Note::plain("Rate", names::value(&Parameter::Rate, Level(rate)))));
    facts.extend((config.pause_ms > 0.0).then(|| Note::plain("Pause", humanize::length(config.pause_ms / 1e3))));
    facts.extend([
        Note::plain("Workloads", lines(config.workloads.iter().map(mix))),
        Note::plain("Operations", lines(config.operations.iter().map(operation))),
        Note::plain("Samples needed", format!("{} of each operation in a trial", humanize::count(config.min_samples))),
        Note::plain("Knee rules", knee_rules(config)),
        Note::plain(
            "Stop rule",
            config.stop.map_or("off".into(), |stop| format!("on; errors over {}", humanize::percent(stop.error_rate))),
        ),
        Note::plain("Generator", format!("at most {}", humanize::counted(config.threads.into(), "load thread"))),
        Note::plain(
            "Sockets",
            switches(&[
                (socket.reuse, "connections reused"),
                (!socket.reuse, "a connection for each call"),
                (socket.no_delay, "TCP_NODELAY"),
                (socket.quick_ack, "TCP_QUICKACK"),
                (socket.tls, "TLS"),
                (socket.http2, "HTTP/2"),
            ]),
        ),
        Note::plain(
            "Options",
            switches(&[
                (config.pin, "server and generator pinned to separate cores"),
                (config.timings, "phase timings"),
                (config.crash_check, "crash checks"),
                (config.debug_build, "a debug build"),
                (config.detached, "a detached server"),
            ]),
        ),
        Note::plain("Variables", lines(config.vars.iter().map(|(name, value)| format!("{name} = {value}")))),
        Note::plain("Seed", config.seed.to_string()),
    ]);
    facts.retain(|fact| !fact.text.is_empty());
    facts
}

fn operation((name, config): (&String, &OperationConfig)) -> String {
    let limit = |(measure, q, ms): (crate::record::TimeMeasure, f64, f64)| {
        format!(", {} at most {}", measure.name(q), humanize::latency(ms))
    };
    let read = if config.stable { "a stable read" } else { "a read" };
    let limits: String = config.objective.limits().map(limit).collect();
    format!("{name}: {}{limits}", if config.writes { "a write" } else { read })
}

fn knee_rules(config: &Config) -> String {
    let floor = humanize::latency(config.knee.floor_ms);
    let limit = figures::known(config.knee.p99_ms).map(|ms| format!("p99 over {}", humanize::latency(ms)));
    let factor = figures::known(config.knee.factor).map(|factor| {
        format!("p99 {factor} times that of the value before, or else of an earlier one, and over {floor}")
    });
    Some(lines([limit, factor].into_iter().flatten())).filter(|rules| !rules.is_empty()).unwrap_or("none".into())
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.collect::<Vec<_>>().join("\n")
}

fn switches(switches: &[(bool, &str)]) -> String {
    humanize::list(switches.iter().filter(|switch| switch.0).map(|switch| switch.1))
}

const NOT_MEANT: [(&str, &str); 6] = [
    ("Not production capacity", "A short synthetic run on one machine certifies nothing about production."),
    ("Not an idle host", "The generator competes with the server for the same machine."),
    ("Not an overload test", "A closed loop slows down with its server. Only a rate sweep keeps pushing."),
    ("Clients are not users", "Users pause between requests. Only a plan with think time counts users."),
    ("Not one unit", "Operations of different kinds cost different amounts, so workloads do not compare."),
    ("Not a promise", run::CAUTIONS),
];

pub fn not_meant() -> Part {
    let heading = Block::Heading("What this result does not mean".into());
    Part::Section(
        "limits".into(),
        vec![heading.into(), Part::Facts(NOT_MEANT.map(|(label, text)| Note::plain(label, text)).into())],
    )
}
