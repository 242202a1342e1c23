//! The lines of a log that are unlike those before them, such as one warning among a million requests.

use std::collections::{HashSet, VecDeque};

const MOST_KEPT: usize = 10;
const MOST_SHAPES: usize = 4096;
/// A longer line is passed over. Cutting it could leave a part of a secret, which would not be recognised.
const LONGEST_LINE: usize = 500;

#[derive(Default)]
pub(super) struct DistinctLines {
    unfinished: Vec<u8>,
    shapes: HashSet<u64>,
    /// The first line of each of the latest shapes.
    kept: VecDeque<Vec<u8>>,
}

/// A hash of the words that hold no digit, so that times, ids and sizes make no difference.
fn shape(line: &[u8]) -> u64 {
    let words = line.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
    let letters = words.filter(|word| !word.iter().any(u8::is_ascii_digit)).flatten();
    letters.fold(0, |hash: u64, &letter| hash.wrapping_mul(131).wrapping_add(letter.into()))
}

impl DistinctLines {
    pub fn read(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let room = (LONGEST_LINE + 1).saturating_sub(self.unfinished.len());
            self.unfinished.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                self.finish_line();
            }
        }
    }

    fn finish_line(&mut self) {
        if self.shapes.len() == MOST_SHAPES {
            self.shapes.clear();
        }
        let shape = shape(&self.unfinished);
        if self.unfinished.len() <= LONGEST_LINE && shape != 0 && self.shapes.insert(shape) {
            if self.kept.len() == MOST_KEPT {
                self.kept.pop_front();
            }
            self.kept.push_back(self.unfinished.clone());
        }
        self.unfinished.clear();
    }

    /// Those that are like none of the `shown` lines, oldest first.
    pub fn unlike(&self, shown: &[&str]) -> Vec<String> {
        let shown: HashSet<u64> = shown.iter().map(|line| shape(line.as_bytes())).collect();
        let others = self.kept.iter().filter(|line| !shown.contains(&shape(line)));
        others.map(|line| String::from_utf8_lossy(line).trim_end().to_owned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_warning_outlasts_any_number_of_like_lines() {
        let requests =
            |range: std::ops::Range<u32>| range.map(|id| format!("GET /a/{id:x}0 200\n")).collect::<String>();
        let log = [requests(0..9_000), "warning: dropped write 7\n".into(), "x".repeat(600) + "\n", requests(0..9_000)];
        let mut lines = DistinctLines::default();
        for chunk in log.concat().as_bytes().chunks(7) {
            lines.read(chunk);
        }
        assert_eq!(lines.unlike(&["GET /a/1 200"]), ["warning: dropped write 7"]);
    }

    #[test]
    fn only_the_latest_are_kept_where_all_differ() {
        let mut lines = DistinctLines::default();
        for letter in 'a'..='z' {
            lines.read(format!("{letter}\n").as_bytes());
        }
        assert_eq!(lines.unlike(&["z"]).concat(), "qrstuvwxy");
    }
}
