//! Against another implementation of HPACK.

use super::*;
use proptest::prelude::*;

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

fn pairs(fields: &HeaderFields) -> Pairs {
    fields.iter().map(|(name, value)| (name.to_vec(), value.to_vec())).collect()
}

/// Headers that repeat, that are in the fixed table, and that push others out of the changing one.
fn blocks() -> impl Strategy<Value = Vec<Pairs>> {
    let field = ("(:path|:method|cookie|via|x-[ab])", "(|/|GET|[ab]{1,2}|[ -~]{100,300}|z{1500}|y{4100})");
    let field = field.prop_map(|(name, value)| (name.into_bytes(), value.into_bytes()));
    prop::collection::vec(prop::collection::vec(field, 1..8), 1..20)
}

#[test]
fn the_fixed_table_is_the_standard_one() {
    let (block, mut fields) = (Vec::from_iter(0x81..=0x80 + 61), HeaderFields::default());
    HpackDecoder::default().decode(&block, &mut fields).unwrap();
    let mut theirs = loona_hpack::Decoder::new().decode(&block).unwrap();
    // The other implementation cuts this name short.
    theirs[14].0 = b"accept-charset".into();
    assert_eq!(pairs(&fields), theirs);
}

#[test]
fn a_small_block_cannot_unfold_past_the_limit() {
    let (mut encoder, mut block, mut fields) = (Encoder::default(), Vec::new(), HeaderFields::default());
    (0..200).for_each(|_| fields.push(b"cookie", &[b'a'; 2000]));
    encoder.encode(&fields, &mut block);
    assert!(block.len() < 2300);
    assert_eq!(HpackDecoder::default().decode(&block, &mut fields), Err(too_large()));
}

proptest! {
    #![proptest_config(crate::seeded_cases(64))]

    #[test]
    fn both_directions_agree_with_it(blocks in blocks(), limit in 0..5000_usize) {
        let (mut encoder, mut their_decoder) = (Encoder::default(), loona_hpack::Decoder::new());
        let (mut decoder, mut their_encoder) = (HpackDecoder::default(), loona_hpack::Encoder::new());
        let mut own_decoder = HpackDecoder::default();
        for (number, sent) in blocks.iter().enumerate() {
            let (mut fields, mut block) = (HeaderFields::default(), Vec::new());
            decoder.decode(&their_encoder.encode(sent.iter().map(|(name, value)| (&name[..], &value[..]))), &mut fields).unwrap();
            prop_assert_eq!(&pairs(&fields), sent);
            if number == 5 {
                encoder.limit(limit);
            }
            encoder.encode(&fields, &mut block);
            prop_assert_eq!(&their_decoder.decode(&block).unwrap(), sent);
            own_decoder.decode(&block, &mut fields).unwrap();
            prop_assert_eq!(&pairs(&fields), sent);
        }
    }

    #[test]
    fn huffman_codes_are_read_as_it_reads_them(bytes: Vec<u8>) {
        let (mut coded, mut text) = (Vec::new(), Vec::new());
        httlib_huffman::encode(&bytes, &mut coded).unwrap();
        prop_assert_eq!((huffman::decode(&coded, &mut text), &text), (Some(()), &bytes));
        text.clear();
        let theirs = loona_hpack::huffman::HuffmanDecoder::new().decode(&bytes).ok();
        prop_assert_eq!(huffman::decode(&bytes, &mut text).map(|()| text), theirs);
    }
}
