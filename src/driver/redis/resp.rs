//! RESP2: where a reply ends, and what it holds.

use crate::driver::framed_template::insert;
use crate::driver::interface::Failure;
use crate::driver::limits::within_limit;
use crate::driver::parsing::{MAX_NESTING, decimal, nested_too_deep, not_the_protocol, string_value};
use serde_json::{Value, json};

const MAX_LINE_BYTES: usize = 1 << 20;

pub(super) fn bulk_string(out: &mut Vec<u8>, start: usize) {
    let length = out.len() - start;
    insert(out, start, &[b"$", itoa::Buffer::new().format(length).as_bytes(), b"\r\n"]);
    out.extend_from_slice(b"\r\n");
}

enum RespToken<'a> {
    Text(&'a [u8]),
    Error(&'a [u8]),
    Integer(i64),
    Null,
    Array(usize),
}

/// The token that `input` starts with and its length, once all of it is there.
#[inline]
fn token(input: &[u8]) -> Result<Option<(RespToken<'_>, usize)>, Failure> {
    let malformed = || not_the_protocol("a Redis reply", input);
    let line_end = match input.first() {
        None => return Ok(None),
        // These lines are a few bytes long, too short for a vector search to pay.
        Some(b':' | b'$' | b'*') => input.iter().take(MAX_LINE_BYTES).position(|&byte| byte == b'\n'),
        Some(b'+' | b'-') => memchr::memchr(b'\n', &input[..input.len().min(MAX_LINE_BYTES)]),
        Some(_) => return Err(malformed()),
    };
    let Some(line_end) = line_end else {
        return if input.len() < MAX_LINE_BYTES { Ok(None) } else { Err(malformed()) };
    };
    let line = input[1..line_end].strip_suffix(b"\r").ok_or_else(malformed)?;
    let stated_length = || within_limit(decimal(line).ok_or_else(malformed)?);
    let mut end = line_end + 1;
    let token = match (input[0], line) {
        (b'+', _) => RespToken::Text(line),
        (b'-', _) => RespToken::Error(line),
        (b':', _) => {
            RespToken::Integer(str::from_utf8(line).ok().and_then(|text| text.parse().ok()).ok_or_else(malformed)?)
        }
        (_, b"-1") => RespToken::Null,
        (b'*', _) => RespToken::Array(stated_length()?),
        _ => {
            let Some(string) = input.get(end..end + stated_length()? + 2) else { return Ok(None) };
            end += string.len();
            RespToken::Text(string.strip_suffix(b"\r\n").ok_or_else(malformed)?)
        }
    };
    Ok(Some((token, end)))
}

/// Follows one reply as it arrives, without going over any token twice.
#[derive(Default)]
pub(super) struct RespScanner {
    read: usize,
    /// How many items each open array still lacks.
    lacking: Vec<usize>,
}

impl RespScanner {
    pub fn restart(&mut self) {
        self.read = 0;
        self.lacking.clear();
    }

    /// The reply's length, once all of it is in `input`.
    pub fn advance(&mut self, input: &[u8]) -> Result<Option<usize>, Failure> {
        while let Some((token, length)) = token(&input[self.read..])? {
            self.read += length;
            if let RespToken::Array(items @ 1..) = token {
                if self.lacking.len() == MAX_NESTING {
                    return Err(nested_too_deep());
                }
                self.lacking.push(items);
                continue;
            }
            while self.lacking.pop_if(|lacking| *lacking == 1).is_some() {}
            match self.lacking.last_mut() {
                Some(lacking) => *lacking -= 1,
                None => return Ok(Some(self.read)),
            }
        }
        Ok(None)
    }
}

pub(super) fn count_values(mut reply: &[u8]) -> usize {
    let mut count = 0;
    while let Ok(Some((token, length))) = token(reply) {
        count += if matches!(token, RespToken::Error(_)) { 2 } else { 1 };
        reply = &reply[length..];
    }
    count
}

/// Takes one reply off the front of `input`. It must have passed a [`RespScanner`], which bounds the recursion.
pub(super) fn decode(input: &mut &[u8]) -> Option<Value> {
    decode_with(input, string_value)
}

pub(super) fn decode_with(input: &mut &[u8], string: fn(&[u8]) -> Value) -> Option<Value> {
    let (token, length) = token(input).ok()??;
    *input = &input[length..];
    Some(match token {
        RespToken::Text(text) => string(text),
        RespToken::Error(message) => json!({ "error": string(message) }),
        RespToken::Integer(number) => number.into(),
        RespToken::Null => Value::Null,
        RespToken::Array(items) => (0..items).map(|_| decode_with(input, string)).collect::<Option<_>>()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::tests::{damaged, fed_in_pieces};
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn scan(bytes: &[u8], step: usize) -> Result<Option<usize>, String> {
        let mut scanner = RespScanner::default();
        fed_in_pieces(bytes, step, |input| scanner.advance(input))
    }

    fn replies() -> impl Strategy<Value = (String, Value)> {
        let leaf = prop_oneof![
            "[a-zé\r\n$*]{0,12}".prop_map(|text| (format!("${}\r\n{text}\r\n", text.len()), json!(text))),
            "[A-Z ]{0,6}".prop_map(|text| (format!("+{text}\r\n"), json!(text))),
            any::<i64>().prop_map(|number| (format!(":{number}\r\n"), json!(number))),
            "[$*]".prop_map(|kind| (format!("{kind}-1\r\n"), Value::Null)),
            Just(("-ERR no\r\n".to_owned(), json!({ "error": "ERR no" }))),
        ];
        leaf.prop_recursive(4, 24, 4, |item| {
            vec(item, 0..4).prop_map(|items| {
                let (texts, values): (Vec<String>, Vec<Value>) = items.into_iter().unzip();
                (format!("*{}\r\n{}", texts.len(), texts.concat()), values.into())
            })
        })
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(400))]

        #[test]
        fn a_reply_ends_where_it_ends_and_holds_what_it_holds((text, value) in replies(), step in 1..20_usize) {
            prop_assert_eq!(scan(format!("{text}+next\r\n").as_bytes(), step), Ok(Some(text.len())));
            prop_assert_eq!(decode(&mut text.as_bytes()), Some(value));
        }

        #[test]
        fn damage_reads_the_same_however_it_is_split(bytes in damaged(replies().prop_map(|reply| reply.0)), step in 1..9_usize) {
            let whole = scan(&bytes, bytes.len());
            prop_assert_eq!(&scan(&bytes, step), &whole);
            if let Ok(Some(length)) = whole {
                prop_assert!(decode(&mut &bytes[..length]).is_some());
            }
        }
    }

    #[test]
    fn limits_are_applied_at_once() {
        let nested = |depth| format!("{}:1\r\n", "*1\r\n".repeat(depth));
        assert!(scan(nested(MAX_NESTING).as_bytes(), 99).unwrap().is_some());
        assert_eq!(scan(nested(MAX_NESTING + 1).as_bytes(), 99), Err("protocol error".into()));
        assert_eq!(scan(b"$67108865\r\n", 99), Err("reply too large".into()));
        assert_eq!(scan(&vec![b'+'; MAX_LINE_BYTES], MAX_LINE_BYTES), Err("protocol error".into()));
    }

    #[test]
    fn values_are_counted_without_being_built() {
        assert_eq!(count_values(b"*3\r\n:1\r\n*1\r\n$2\r\n\r\n\r\n-ERR no\r\n"), 6);
    }

    #[test]
    fn binary_strings_stay_distinct() {
        assert_eq!(decode(&mut &b"$2\r\n\xff\xfe\r\n"[..]), Some(json!(r"\xff\xfe")));
    }
}
