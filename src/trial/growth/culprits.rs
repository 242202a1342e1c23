//! Finds the tables whose growth breaks the plan's checks, in few tries.

use crate::Result;

/// Each starts the servers twice. One table among 30 takes 6.
pub(super) const MOST_TRIES: usize = 24;

/// `count` tables, with parents first, gave `failure` when all grew. `failure_with` grows only the given ones.
///
/// Gives the tables to leave alone, each with its failure, or with none if the tries ran out. The last try that passed
/// had just the others.
pub(super) fn find(
    count: usize,
    failure: String,
    mut failure_with: impl FnMut(&[usize]) -> Result<Option<String>>,
) -> Result<Vec<(usize, Option<String>)>> {
    let (mut sound, mut undecided) = (Vec::new(), (0..count).collect::<Vec<_>>());
    let (mut culprits, mut tries, mut failure) = (Vec::new(), 0, Some(failure).filter(|_| count > 0));
    while let Some(mut why) = failure {
        // The checks pass with this many of the undecided tables, and fail with that many.
        let (mut passing, mut failing) = (0, undecided.len());
        while failing - passing > 1 && tries < MOST_TRIES {
            let middle = passing.midpoint(failing);
            tries += 1;
            match failure_with(&[&sound[..], &undecided[..middle]].concat())? {
                Some(found) => (failing, why) = (middle, found),
                None => passing = middle,
            }
        }
        sound.extend(undecided.drain(..passing));
        if failing - passing == 1 {
            culprits.push((undecided.remove(0), Some(why)));
        }
        if undecided.is_empty() || tries == MOST_TRIES {
            culprits.extend(undecided.into_iter().map(|table| (table, None)));
            break;
        }
        tries += 1;
        failure = failure_with(&[&sound[..], &undecided[..]].concat())?;
    }
    Ok(culprits)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tables that are blamed, those that are undecided, and the tries.
    fn search(count: usize, breaks: impl Fn(&[usize]) -> bool) -> (Vec<usize>, Vec<usize>, usize) {
        let (mut tries, mut last_passed) = (0, Vec::new());
        let found = find(count, "all".into(), |grown| {
            tries += 1;
            if !breaks(grown) {
                last_passed = grown.to_vec();
            }
            Ok(breaks(grown).then(String::new))
        });
        let found = found.unwrap();
        let kept: Vec<_> = (0..count).filter(|table| found.iter().all(|(left, _)| left != table)).collect();
        assert_eq!(kept, last_passed);
        let those = |is_blamed| found.iter().filter(|(_, why)| why.is_some() == is_blamed).map(|(at, _)| *at).collect();
        (those(true), those(false), tries)
    }

    #[test]
    fn only_the_tables_that_break_a_check_are_left_alone() {
        assert_eq!(search(30, |grown| grown.contains(&17)), (vec![17], vec![], 6));
        assert_eq!(search(30, |grown| grown.contains(&0) || grown.contains(&29)).0, [0, 29]);
        assert_eq!(search(30, |grown| grown.contains(&3) && grown.contains(&8)).0, [8]);
        assert_eq!(search(1, |_| true), (vec![0], vec![], 0));
    }

    #[test]
    fn when_the_tries_run_out_no_table_grows_that_was_not_seen_to_pass() {
        let (blamed, undecided, tries) = search(100, |grown| grown.iter().any(|table| table % 10 == 9));
        assert_eq!((&blamed[..2], undecided.last(), tries), (&[9, 19][..], Some(&99), MOST_TRIES));
    }
}
