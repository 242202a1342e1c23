//! The syntax of svn://: words, numbers, `length:bytes` and `( lists )`, each followed by white space.

use crate::driver::framed_template::insert;
use crate::driver::interface::Failure;
use crate::driver::limits::within_limit;
use crate::driver::parsing::{MAX_NESTING, decimal, nested_too_deep, not_the_protocol};

const MAX_WORD_BYTES: usize = 64;

pub(super) fn string(out: &mut Vec<u8>, start: usize) {
    let length = out.len() - start;
    insert(out, start, &[itoa::Buffer::new().format(length).as_bytes(), b":"]);
    out.push(b' ');
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ItemToken<'a> {
    Open,
    Close,
    Word(&'a [u8]),
    Number(u64),
    String(&'a [u8]),
}

pub(super) fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\n')
}

/// The token that `input` starts with, and its length with one space, once all of that is there.
#[inline]
fn token(input: &[u8]) -> Result<Option<(ItemToken<'_>, usize)>, Failure> {
    let malformed = || not_the_protocol("the svn:// protocol", input);
    let run = |belongs: fn(&u8) -> bool| &input[..input.iter().take(MAX_WORD_BYTES).take_while(|b| belongs(b)).count()];
    let (token, end) = match input.first() {
        None => return Ok(None),
        Some(b'(') => (ItemToken::Open, 1),
        Some(b')') => (ItemToken::Close, 1),
        Some(b'0'..=b'9') => {
            let digits = run(u8::is_ascii_digit);
            let number = decimal(digits).ok_or_else(malformed)?;
            if input.get(digits.len()) == Some(&b':') {
                let end = digits.len() + 1 + within_limit(number)?;
                let Some(bytes) = input.get(digits.len() + 1..end) else { return Ok(None) };
                (ItemToken::String(bytes), end)
            } else {
                (ItemToken::Number(number), digits.len())
            }
        }
        Some(letter) if letter.is_ascii_alphabetic() => {
            let word = run(|byte| byte.is_ascii_alphanumeric() || *byte == b'-');
            (ItemToken::Word(word), word.len())
        }
        Some(_) => return Err(malformed()),
    };
    match input.get(end) {
        None => Ok(None),
        Some(byte) if is_space(byte) => Ok(Some((token, end + 1))),
        Some(_) => Err(malformed()),
    }
}

fn spaces(input: &[u8]) -> usize {
    input.iter().take_while(|byte| is_space(byte)).count()
}

/// Follows one item as it arrives, without going over any token twice.
#[derive(Default)]
pub(super) struct ItemScanner {
    read: usize,
    depth: usize,
}

impl ItemScanner {
    /// Where the item ends, once all of it is in `input`.
    pub fn advance(&mut self, input: &[u8]) -> Result<Option<usize>, Failure> {
        loop {
            self.read += spaces(&input[self.read..]);
            let Some((token, length)) = token(&input[self.read..])? else { return Ok(None) };
            match token {
                ItemToken::Open if self.depth == MAX_NESTING => return Err(nested_too_deep()),
                ItemToken::Open => self.depth += 1,
                ItemToken::Close if self.depth == 0 => return Err(not_the_protocol("the svn:// protocol", input)),
                ItemToken::Close => self.depth -= 1,
                _ => {}
            }
            self.read += length;
            if self.depth == 0 {
                return Ok(Some(self.read));
            }
        }
    }
}

/// The item that these bytes start with. It is read only as far as it is asked about.
#[derive(Clone, Copy)]
pub(super) struct Item<'a>(pub &'a [u8]);

impl<'a> Item<'a> {
    fn split(self) -> Option<(ItemToken<'a>, Self)> {
        let input = &self.0[spaces(self.0)..];
        token(input).ok()?.map(|(token, length)| (token, Self(&input[length..])))
    }

    /// The items of a list; none for anything else.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let mut first = self.split().filter(|(token, _)| *token == ItemToken::Open).map(|(_, first)| first);
        let mut previous: Option<Self> = None;
        // An item is stepped over only when the next is wanted, which spares a long last one.
        std::iter::from_fn(move || {
            let after = |item: Self| Some(Self(&item.0[ItemScanner::default().advance(item.0).ok()??..]));
            let next = first.take().or_else(|| previous.and_then(after));
            previous = next.filter(|item| item.split().is_some_and(|(token, _)| token != ItemToken::Close));
            previous
        })
    }

    pub fn at(self, position: usize) -> Option<Self> {
        self.items().nth(position)
    }

    pub fn word(self) -> Option<&'a [u8]> {
        if let ItemToken::Word(word) = self.split()?.0 { Some(word) } else { None }
    }

    pub fn number(self) -> Option<u64> {
        if let ItemToken::Number(number) = self.split()?.0 { Some(number) } else { None }
    }

    pub fn string(self) -> Option<&'a [u8]> {
        if let ItemToken::String(bytes) = self.split()?.0 { Some(bytes) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::tests::{damaged, fed_in_pieces};
    use proptest::prelude::*;

    fn scan(bytes: &[u8], step: usize) -> Result<Option<usize>, String> {
        let mut scanner = ItemScanner::default();
        fed_in_pieces(bytes, step, |input| scanner.advance(input))
    }

    fn written(item: Item<'_>) -> Vec<u8> {
        match (item.word(), item.number(), item.string()) {
            (Some(word), ..) => [word, b" "].concat(),
            (_, Some(number), _) => format!("{number} ").into_bytes(),
            (.., Some(bytes)) => [format!("{}:", bytes.len()).as_bytes(), bytes, b" "].concat(),
            _ => [b"( ".to_vec(), item.items().flat_map(written).collect(), b") ".to_vec()].concat(),
        }
    }

    /// An item with single spaces, and the same with any white space.
    fn items() -> impl Strategy<Value = (String, String)> {
        let leaf = prop_oneof![
            "[a-z][a-zA-Z0-9-]{0,9}",
            any::<u64>().prop_map(|number| number.to_string()),
            "[a-zé() \n:0-9]{0,12}".prop_map(|text| format!("{}:{text}", text.len())),
        ];
        (leaf, "[ \n]{1,3}").prop_map(|(text, space)| (format!("{text} "), text + &space)).prop_recursive(
            4,
            24,
            4,
            |item| {
                (prop::collection::vec(item, 0..4), "[ \n]{1,3}").prop_map(|(items, space)| {
                    let (plain, spaced): (String, String) = items.into_iter().unzip();
                    (format!("( {plain}) "), format!("({space}{spaced}){space}"))
                })
            },
        )
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(400))]

        #[test]
        fn an_item_ends_where_it_ends_and_holds_what_it_holds((plain, spaced) in items(), step in 1..20_usize) {
            prop_assert_eq!(scan(format!("{plain}next ").as_bytes(), step), Ok(Some(plain.len())));
            let length = scan(spaced.as_bytes(), step).unwrap().unwrap();
            prop_assert_eq!(written(Item(&spaced.as_bytes()[..length])), plain.as_bytes());
        }

        #[test]
        fn damage_reads_the_same_however_it_is_split(bytes in damaged(items().prop_map(|item| item.1)), step in 1..9_usize) {
            let whole = scan(&bytes, bytes.len());
            prop_assert_eq!(&scan(&bytes, step), &whole);
            if let Ok(Some(length)) = whole {
                let again = written(Item(&bytes[..length]));
                prop_assert_eq!(scan(&again, step), Ok(Some(again.len())));
            }
        }
    }

    #[test]
    fn limits_are_applied_at_once() {
        assert_eq!(scan("( ".repeat(MAX_NESTING).as_bytes(), 9), Ok(None));
        assert_eq!(scan("( ".repeat(MAX_NESTING + 1).as_bytes(), 9), Err("protocol error".into()));
        assert_eq!(scan(b"67108865:", 9), Err("reply too large".into()));
        assert_eq!(scan(&[b'a'; MAX_WORD_BYTES + 1], 9), Err("protocol error".into()));
    }
}
