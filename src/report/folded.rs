//! Folded stacks, as flame graph tools read them.

use super::Profile;
use super::view::{one_line, progress::build_name};

/// Of several profiles, each gets an outermost frame that says which it is.
pub(super) fn render(profiles: &[Profile]) -> String {
    let mut text = String::new();
    for profile in profiles {
        let place = format!("{} at {}", profile.workload, profile.value);
        let parts = [profile.build.map(build_name), profile.service.as_deref(), Some(&place)];
        let root = parts.into_iter().flatten().collect::<Vec<_>>().join(": ");
        let root = (profiles.len() > 1).then_some(root.as_str());
        for (frames, count) in profile.stacks.iter() {
            text += &format!("{} {count}\n", one_line(&root.into_iter().chain(frames).collect::<Vec<_>>().join(";")));
        }
    }
    text
}
