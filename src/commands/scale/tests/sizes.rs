//! Sizes as people type them.

use crate::commands::scale::sizes::Sizes;

fn parsed(text: &str) -> crate::Result<Sizes> {
    let (name, list) = text.split_once('=').unwrap();
    Sizes::of_values(name, list)
}

#[test]
fn sizes_are_sorted_and_too_few_factors_or_delays_are_filled_up() {
    for (factors, expected) in
        [(&[100][..], [1.0, 10.0, 100.0]), (&[1, 100], [1.0, 10.0, 100.0]), (&[50, 5], [1.0, 5.0, 50.0])]
    {
        assert_eq!(Sizes::of_factors(factors).unwrap().values, expected);
    }
    for (text, expected) in [
        ("delay.db=2ms, 0, 0.5ms", &[0.0, 0.5, 2.0][..]),
        ("delay.db=250us", &[0.0, 0.25]),
        ("rows=1e3,10,0", &[0.0, 10.0, 1e3]),
    ] {
        assert_eq!(parsed(text).unwrap().values, expected, "{text}");
    }
    assert_eq!(Sizes::of_values("body", "1kb,10kb,100kb").unwrap().name(2), "body=100kb");
}

#[test]
fn bad_sizes_are_refused_with_their_cause() {
    for (text, cause) in [
        ("rows=1,2", "three sizes"),
        ("rows=1,,3", "value 2 is no number"),
        ("rows=small,big,huge", "value 1 is no number"),
        ("rows=-1,2,3", "value 1 is no number"),
        ("rows=1,2,2.0", "2 is listed twice"),
        ("rows=1,2,3,4,5,6,7,8,9,10,11,12,13", "over the limit of 12"),
        ("body=1kb,10kb,1mb", "different units"),
        ("delay.db=1,2", "with a unit"),
        ("delay.db=0ms", "above zero"),
        ("delay.db=5s", "over the limit of 1 s"),
    ] {
        let refusal = parsed(text).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{text}: {refusal}");
    }
    for (factors, cause) in [(&[0, 5, 9][..], "0 is no factor"), (&[2], "three sizes"), (&[1], "three sizes")] {
        assert!(Sizes::of_factors(factors).unwrap_err().to_string().contains(cause), "{factors:?}");
    }
}
