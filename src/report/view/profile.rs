//! Profiles: the functions that take most, and those that changed most.

use super::progress::build_name;
use super::{Block, Cell, Column, Note, Row, Table, Tone, names, notes, point};
use crate::humanize;
use crate::report::{Parameter, Profile, ProfileChange, ProfileMode};

/// How many functions a summary lists.
pub const FEW: usize = 8;
const LONGEST_NAME: usize = 100;

pub fn time(us: f64) -> String {
    humanize::latency(us / 1e3)
}

pub fn signed_time(us: f64) -> String {
    format!("{}{}", if us < 0.0 { "−" } else { "+" }, time(us.abs()))
}

fn kind(profile: &Profile) -> &'static str {
    if profile.mode == ProfileMode::Wall { "threads' running and waiting" } else { "CPU time" }
}

fn place(profile: &Profile, parameter: &Parameter) -> String {
    let service = profile.service.as_ref().map(|name| format!(", in {name}")).unwrap_or_default();
    format!("{} at {}{service}", profile.workload, names::value(parameter, profile.value))
}

pub fn heading(profile: &Profile, parameter: &Parameter) -> String {
    let side = profile.build.map(|build| format!("the {}: ", build_name(build))).unwrap_or_default();
    format!("Profile of {side}{}", place(profile, parameter))
}

/// For each workload and server, the function that takes most at the highest load that was profiled.
pub fn answers(profiles: &[Profile], parameter: &Parameter) -> Vec<Note> {
    let is_highest = |own: &&Profile| {
        !profiles
            .iter()
            .any(|other| (&other.workload, &other.service) == (&own.workload, &own.service) && other.value > own.value)
    };
    let answer = |profile: &Profile| {
        let (all, top) = (profile.us_per_op.filter(|&us| us > 0.0)?, profile.functions.first()?);
        let text = format!(
            "For {}, the largest part of the {} is in {}: {} of {} for each operation ({}).{}",
            place(profile, parameter),
            kind(profile),
            humanize::cut(&top.name, LONGEST_NAME),
            time(top.self_us_per_op),
            time(all),
            humanize::percent(top.self_us_per_op / all),
            profile.caller_of(&top.name),
        );
        Some(Note::plain("Profile", text))
    };
    profiles.iter().filter(is_highest).filter_map(answer).collect()
}

/// What it shows, and what is wrong with it.
pub fn about(profile: &Profile) -> Vec<Block> {
    let whose = profile.build.map(|build| format!(" of the {}", build_name(build))).unwrap_or_default();
    if let Some(error) = &profile.error {
        return point::problem(format!("No profile{whose}"), error);
    }
    let (samples, profiler) = (humanize::counted(profile.samples, "sample"), profile.profiler.name());
    let server = profile.service.as_ref().map_or("server".into(), |name| format!("service {name}"));
    let split = format!("The split rests on {samples} from {profiler}.");
    let text = match profile.us_per_op.map(time) {
        Some(time) if profile.mode == ProfileMode::Wall => format!(
            "The threads of the {server}{whose} ran or waited for {time} in all for each operation. That is not a \
             latency, since operations overlap and queue. {split}"
        ),
        Some(time) => format!("The {server}{whose} used {time} of CPU time for each operation. {split}"),
        None => format!("The split of the {}{whose} rests on {samples} from {profiler}.", kind(profile)),
    };
    let remarks =
        profile.notes.iter().map(|note| Note::new(Tone::Doubt, format!("Note{}", whose.replace(" of", " on")), note));
    [Block::Text(text)].into_iter().chain(notes(remarks)).collect()
}

pub fn functions(profile: &Profile, most: usize) -> Option<Block> {
    let all = profile.us_per_op.filter(|&us| us > 0.0)?;
    let columns = [
        Column::text("function"),
        Column::figure("own time"),
        Column::figure("share"),
        Column::figure("with its calls"),
    ];
    let rows = profile.functions.iter().filter(|function| function.self_us_per_op > 0.0).take(most).map(|function| {
        let (own, name) = (function.self_us_per_op, humanize::cut(&function.name, LONGEST_NAME));
        Vec::from([name, time(own), humanize::percent(own / all), time(function.total_us_per_op)].map(Cell::from))
    });
    Some(Block::Table(Table::new(columns, rows)))
}

pub fn summary(profiles: &[Profile], parameter: &Parameter) -> Vec<Block> {
    let of_profile = |profile| {
        [Block::Heading(heading(profile, parameter))].into_iter().chain(about(profile)).chain(functions(profile, FEW))
    };
    profiles.iter().flat_map(of_profile).collect()
}

/// The largest changes either way, the largest growth first.
pub fn changes(
    profiles: &[Profile],
    changes: &[ProfileChange],
    parameter: Option<&Parameter>,
    most: usize,
) -> Vec<Block> {
    let Some((first, parameter)) = profiles.first().zip(parameter) else { return Vec::new() };
    let mut shown: Vec<&ProfileChange> = changes.iter().collect();
    shown.sort_by(|a, b| b.grew.cmp(&a.grew).then(b.growth().abs().total_cmp(&a.growth().abs())));
    shown.truncate(most);
    shown.sort_by(|a, b| b.growth().total_cmp(&a.growth()));
    let columns = [
        Column::text("function"),
        Column::figure("base"),
        Column::figure("candidate"),
        Column::figure("change").leading(),
        Column::text("reading").leading(),
    ];
    let row = |change: &&ProfileChange| {
        let service = change.service.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        let name = service + &change.subject(LONGEST_NAME);
        let figures =
            [name, time(change.base_us_per_op), time(change.candidate_us_per_op), signed_time(change.growth())];
        let explains =
            change.explains.map(|share| format!("explains {}", humanize::percent(share))).unwrap_or_default();
        let reading = if change.grew { Cell::toned(Tone::Bad, "grew").with_aside(explains) } else { Cell::default() };
        Row { cells: figures.map(Cell::from).into_iter().chain([reading]).collect(), depth: 0, marked: change.grew }
    };
    let mut blocks = vec![Block::Heading(format!("Profiles of {}", place(first, parameter)))];
    blocks.extend(profiles.iter().flat_map(about));
    if !shown.is_empty() {
        blocks.push(Block::Table(Table::new(columns, shown.iter().map(row)).without_empty_columns()));
        let key = "Each figure is the time of one operation in the function's own code, unless its row says more. Only a \
                   function marked \"grew\" took a larger share by more than sampling noise.";
        blocks.push(Block::SmallPrint(key.into()));
    }
    blocks
}
