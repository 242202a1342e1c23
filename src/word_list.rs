//! Long lists of words are written as one text, with a space between the words.

pub(crate) fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}
