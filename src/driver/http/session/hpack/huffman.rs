//! Reads HPACK's Huffman code.

use httlib_huffman::encoder::table::ENCODE_TABLE as CODES;

/// Letters, digits and common marks have codes of at most this length.
const SHORT_BITS: u8 = 8;

/// For every byte that a short code starts, its symbol and its length.
static SHORT_CODES: [(u8, u8); 256] = {
    let (mut table, mut symbol) = ([(0, 0); 256], 0);
    while symbol < 256 {
        let ((length, code), mut rest) = (CODES[symbol], 0);
        while length <= SHORT_BITS && rest < 1 << (SHORT_BITS - length) {
            table[((code as usize) << (SHORT_BITS - length)) + rest] = (symbol as u8, length);
            rest += 1;
        }
        symbol += 1;
    }
    table
};

pub fn decode(mut input: &[u8], out: &mut Vec<u8>) -> Option<()> {
    // The next bits stand at the top of the word.
    let (mut word, mut bits) = (0_u64, 0_u8);
    loop {
        while let (true, Some((&byte, rest))) = (bits <= 56, input.split_first()) {
            (word, bits, input) = (word | (u64::from(byte) << (56 - bits)), bits + 8, rest);
        }
        // What fills the last byte is all ones, which no whole code is.
        if bits < 8 && word.leading_ones() >= bits.into() {
            return Some(());
        }
        let (symbol, length) = match SHORT_CODES[(word >> (64 - SHORT_BITS)) as usize] {
            (_, 0) => long_code(word)?,
            short => short,
        };
        (word, bits) = (word << length, bits.checked_sub(length)?);
        out.push(symbol);
    }
}

fn long_code(word: u64) -> Option<(u8, u8)> {
    let starts = |(_, (length, code)): &(u8, &(u8, u32))| word >> (64 - length) == u64::from(*code);
    (0..=u8::MAX).zip(&CODES).find(starts).map(|(symbol, (length, _))| (symbol, *length))
}
