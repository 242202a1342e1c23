//! Keeps a value from becoming syntax where it lands.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode, percent_encode_byte};

const ALL_BUT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A value that cannot go where the plan puts it, such as a line break in a header.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadValue(pub(crate) String);

/// Where a value goes, which decides how it is kept from becoming syntax.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Escaping {
    /// As it is: an argument, a bound parameter, a length-prefixed string.
    Raw,
    /// Percent-encoded.
    Url,
    /// A whole path with its query, in which only what cannot stand in a request line is percent-encoded.
    Path,
    /// A part of a URL that is percent-encoded already.
    Encoded,
    /// Inside the quotes of a multipart field's name or file name.
    FieldName,
    /// Refused if it holds a line break or another control character.
    Header,
    /// Escaped for the inside of a JSON string.
    JsonString,
}

/// Text as one segment of a path, or as a value in a query.
pub(crate) fn in_url(text: &str) -> String {
    percent_encode(text.as_bytes(), ALL_BUT_UNRESERVED).to_string()
}

impl Escaping {
    /// What is left of it under `| raw`: a value may then be syntax, but it cannot end its line.
    pub(super) fn relaxed(self) -> Self {
        match self {
            Self::Url => Self::Encoded,
            Self::JsonString => Self::Raw,
            kept => kept,
        }
    }

    pub(crate) fn escape(self, value: &[u8], out: &mut Vec<u8>) -> Result<(), BadValue> {
        match self {
            Self::Url => {
                for piece in percent_encode(value, ALL_BUT_UNRESERVED) {
                    out.extend_from_slice(piece.as_bytes());
                }
            }
            Self::Path if !value.starts_with(b"/") => {
                return Err(BadValue(format!(
                    "{} is not a path; a placeholder that is the whole path needs a value that starts with `/`, \
                     with no scheme or host",
                    shown(value)
                )));
            }
            Self::Path | Self::Encoded => encode_illegal(value, out),
            Self::FieldName => {
                for &byte in value {
                    match byte {
                        b'"' | b'\r' | b'\n' => out.extend_from_slice(percent_encode_byte(byte).as_bytes()),
                        _ => out.push(byte),
                    }
                }
            }
            Self::Header if value.iter().any(|&byte| byte.is_ascii_control() && byte != b'\t') => {
                return Err(BadValue(
                    "a header value holds a line break or control character; remove it, or encode it with `| base64`"
                        .into(),
                ));
            }
            Self::Raw | Self::Header => out.extend_from_slice(value),
            Self::JsonString => {
                let opening_quote = out.len();
                serde_json::to_writer(&mut *out, &String::from_utf8_lossy(value)).expect("a vector takes any write");
                out.pop();
                out.remove(opening_quote);
            }
        }
        Ok(())
    }
}

/// Whole or not at all, because part of a secret would not be recognised and hidden.
pub(super) fn shown(value: &[u8]) -> String {
    match value.len() {
        0 => "an empty value".into(),
        1..=200 => format!("`{}`", String::from_utf8_lossy(value)),
        length => format!("a value of {length} bytes"),
    }
}

/// Leaves a URL's own syntax alone, escapes that are already there included.
pub(crate) fn encode_illegal(text: &[u8], out: &mut Vec<u8>) {
    for (position, &byte) in text.iter().enumerate() {
        let is_legal = match byte {
            b'%' => text.get(position + 1..position + 3).is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit)),
            _ => byte.is_ascii_graphic() && !br##""#<>\^`{|}"##.contains(&byte),
        };
        if is_legal {
            out.push(byte);
        } else {
            out.extend_from_slice(percent_encode_byte(byte).as_bytes());
        }
    }
}
