//! Reads what users bring: within a limit on its size, and without the byte-order mark that some editors add.

use crate::error::Context as _;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is over the limit of {} MiB; use a smaller one", .0 >> 20)]
    TooLarge(u64),
    #[error("it is not UTF-8 text; save it as UTF-8")]
    NotText,
}

pub(crate) fn without_bom(text: &str) -> &str {
    text.trim_start_matches(BYTE_ORDER_MARK)
}

pub(crate) fn bytes_without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(bytes)
}

pub(crate) fn first_bytes(input: impl Read, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `limit` is a whole number of MiB, in bytes.
pub(crate) fn read_all(input: impl Read, limit: u64) -> Result<Vec<u8>, ReadError> {
    let bytes = first_bytes(input, limit + 1)?;
    if bytes.len() as u64 > limit { Err(ReadError::TooLarge(limit)) } else { Ok(bytes) }
}

pub(crate) fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>, ReadError> {
    let file = File::open(path)?;
    if file.metadata()?.len() > limit { Err(ReadError::TooLarge(limit)) } else { read_all(file, limit) }
}

/// UTF-16 of plain letters is valid UTF-8, and shows by its zeros.
pub(crate) fn into_text(bytes: Vec<u8>) -> Result<String, ReadError> {
    let mut text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or(ReadError::NotText)?;
    text.drain(..text.len() - without_bom(&text).len());
    text.shrink_to_fit();
    Ok(text)
}

pub(crate) fn read_text(path: &Path, limit: u64) -> crate::Result<String> {
    read_file(path, limit).and_then(into_text).or_refuse(format_args!("cannot read {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_input_is_refused_and_one_at_the_limit_is_read() {
        assert_eq!(read_all(io::repeat(b'a').take(1 << 20), 1 << 20).unwrap().len(), 1 << 20);
        let refusal = read_text(Path::new("/dev/zero"), 1 << 20).unwrap_err().to_string();
        assert_eq!(refusal, "cannot read /dev/zero: it is over the limit of 1 MiB; use a smaller one");
    }

    #[test]
    fn text_loses_its_mark_and_other_encodings_are_refused() {
        assert_eq!(into_text("\u{feff}é\u{feff}".into()).unwrap(), "é\u{feff}");
        for bytes in [&b"\xe9"[..], b"a\0b\0"] {
            assert!(matches!(into_text(bytes.into()), Err(ReadError::NotText)));
        }
    }
}
