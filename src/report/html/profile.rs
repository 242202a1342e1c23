//! The sections of a page that show profiles.

use super::Part;
use super::flame::Flame;
use crate::Build;
use crate::report::view::{Block, profile};
use crate::report::{Parameter, Profile, ProfileChange};

/// What all of a page's profiles may have together, which keeps the page under 2 MB.
const MOST_BOXES: usize = 2_000;
const MOST_ROWS: usize = 300;

fn rows(profiles: &[Profile]) -> usize {
    (MOST_ROWS / profiles.len().max(1)).clamp(3, 15)
}

fn by_itself(own: &Profile, rows: usize, boxes: usize) -> impl Iterator<Item = Part> {
    profile::functions(own, rows).map(Part::from).into_iter().chain(Flame::of(own, None, &[], boxes).map(Part::Flame))
}

pub fn of_run(profiles: &[Profile], parameter: &Parameter) -> impl Iterator<Item = Part> {
    profiles.iter().enumerate().map(move |(index, own)| {
        let start = [Block::Heading(profile::heading(own, parameter)).into(), Part::Blocks(profile::about(own))];
        let parts = start.into_iter().chain(by_itself(own, rows(profiles), MOST_BOXES / profiles.len()));
        Part::Section(format!("profile-{}", index + 1), parts.collect())
    })
}

pub fn compared(profiles: &[Profile], changes: &[ProfileChange], parameter: Option<&Parameter>) -> Option<Part> {
    // Each server has three graphs: the difference, and each side by itself.
    let boxes = (2 * MOST_BOXES).checked_div(3 * profiles.len())?;
    let mut parts = vec![Part::Blocks(profile::changes(profiles, changes, parameter, rows(profiles)))];
    for candidate in profiles.iter().filter(|own| own.build == Some(Build::Candidate)) {
        let base = profiles.iter().find(|own| own.build == Some(Build::Base) && own.service == candidate.service);
        parts.extend(candidate.service.as_ref().map(|name| Block::Subheading(name.clone()).into()));
        let grown: Vec<_> =
            changes.iter().filter(|change| change.grew && change.service == candidate.service).collect();
        parts.extend(base.and_then(|base| Flame::of(candidate, Some(base), &grown, boxes)).map(Part::Flame));
    }
    for own in profiles.iter().filter(|own| own.samples > 0) {
        let title = vec![profile::heading(own, parameter?).into()];
        parts.push(Part::Fold(title, by_itself(own, rows(profiles), boxes).collect()));
    }
    Some(Part::Section("profiles".into(), parts))
}
