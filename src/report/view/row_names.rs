//! Long names in the little room that a row has.

/// Room for the marks of what is left out.
const MOST_GAPS: usize = 4;

/// For a name that would read like another of `all` with its end cut off. It keeps its two ends instead, and what is
/// around each place where it parts from another.
pub fn kept_apart(name: &str, all: &[String], longest: usize) -> Option<String> {
    let characters: Vec<char> = name.chars().collect();
    let shared_start = |other: &String| other.chars().zip(&characters).take_while(|(a, b)| a == *b).count();
    let partings: Vec<usize> = all.iter().filter(|other| *other != name).map(shared_start).collect();
    if characters.len() <= longest || partings.iter().all(|&at| at + MOST_GAPS < longest) {
        return None;
    }
    let anchors = [partings, vec![0, characters.len()]].concat();
    let mut kept: Vec<usize> = (0..characters.len()).collect();
    kept.sort_by_cached_key(|&at| anchors.iter().map(|anchor| anchor.abs_diff(at)).min());
    kept.truncate(longest.saturating_sub(MOST_GAPS));
    let mut text = String::new();
    for (at, &character) in characters.iter().enumerate() {
        if kept.contains(&at) {
            text.push(character);
        } else if !text.ends_with('…') {
            text.push('…');
        }
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_differ_anywhere_still_differ() {
        let folder = "/a/long/folder".repeat(4);
        let mut names = vec!["pool=default".to_owned()];
        for (server, settings) in [(1, 1), (1, 2), (2, 1), (2, 2)] {
            names.push(format!("bin={folder}/v{server}{folder} config={folder}/c{settings}{folder}"));
        }
        let short: Vec<Option<String>> = names.iter().map(|name| kept_apart(name, &names, 40)).collect();
        assert_eq!(short.iter().collect::<std::collections::HashSet<_>>().len(), names.len(), "{short:?}");
        assert_eq!((&short[0], short[2].as_deref()), (&None, Some("bin=/a/…lder/v1/a/lon…der/c2/a/lo…older")));
    }
}
