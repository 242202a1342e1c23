//! Figures and untrusted text as people read them, the same in every message and format.

/// Stands between the unusual lines of a long output and its last ones.
pub(crate) const LINES_LEFT_OUT: &str = "\n…\n";

/// Three significant digits, and never an exponent.
pub(crate) fn significant(number: f64) -> String {
    match number.abs() {
        0.0 => "0".into(),
        size if size >= 99.95 => grouped(number),
        size => {
            let decimals = (2.0 - (size * 1.0005).log10().floor()).min(6.0) as usize;
            format!("{number:.decimals$}")
        }
    }
}

/// A whole number with its thousands separated.
pub(crate) fn grouped(number: f64) -> String {
    let digits = format!("{:.0}", number.abs());
    let mut text = String::from(if number <= -0.5 { "-" } else { "" });
    for (position, digit) in digits.chars().enumerate() {
        if position > 0 && (digits.len() - position).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

pub(crate) fn count(number: u64) -> String {
    grouped(number as f64)
}

/// A count with its noun: `1 error`, `2 errors`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A latency in the unit that suits it.
pub(crate) fn latency(ms: f64) -> String {
    match ms.abs() {
        size if size < 0.9995 => format!("{} µs", significant(ms * 1e3)),
        size if size < 999.5 => format!("{} ms", significant(ms)),
        _ => format!("{} s", significant(ms / 1e3)),
    }
}

/// The same inside a sentence, where operations that were never sent can make it a lower bound.
pub(crate) fn latency_or_more(ms: f64, is_lower_bound: bool) -> String {
    if is_lower_bound { format!("at least {}", latency(ms)) } else { latency(ms) }
}

/// The length of a run or a window: `0.5 s`, `54 min`, `1 h 2 min 3 s`.
pub(crate) fn length(seconds: f64) -> String {
    if seconds < 59.9995 {
        return format!("{} s", (seconds * 1e3).round() / 1e3);
    }
    let whole = seconds.round() as u64;
    let parts = [(whole / 3600, "h"), (whole / 60 % 60, "min"), (whole % 60, "s")];
    let shown = parts.iter().filter(|part| part.0 > 0).map(|(amount, unit)| format!("{amount} {unit}"));
    shown.collect::<Vec<_>>().join(" ")
}

pub(crate) fn bytes(amount: f64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB"];
    match (amount.max(1.0).log(1024.0) as usize).min(units.len() - 1) {
        0 => format!("{} B", grouped(amount)),
        power => format!("{} {}", significant(amount / 1024_f64.powi(power as i32)), units[power]),
    }
}

/// A share from 0 to 1. A small one keeps enough digits not to read as none.
pub(crate) fn percent(share: f64) -> String {
    match (share * 100.0).abs() {
        size if size == 0.0 || size >= 9.95 => format!("{}%", grouped(share * 100.0)),
        size if size >= 0.095 => format!("{:.1}%", share * 100.0),
        _ => "under 0.1%".into(),
    }
}

/// The change that a ratio stands for.
pub(crate) fn signed_percent(ratio: f64) -> String {
    let change = (ratio - 1.0) * 100.0;
    match change.abs() {
        ..0.05 => "0.0%".into(),
        ..99.5 => format!("{change:+.1}%"),
        _ => format!("{change:+.0}%"),
    }
}

/// `a`, `a and b`, `a, b and c`.
pub(crate) fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// `pool=4 and workers=2`.
pub(crate) fn assignments<'a>(vars: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let all = list(vars.into_iter().map(|(name, value)| format!("{name}={}", cut(value, 60))));
    if all.is_empty() { "no variables".into() } else { all }
}

/// A variant's name as the JSON report spells it.
pub(crate) fn serialised(variant: impl serde::Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}

/// The same, with spaces.
pub(crate) fn spaced(variant: impl serde::Serialize) -> String {
    serialised(variant).replace('_', " ")
}

pub(crate) fn capitalised(mut text: String) -> String {
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}

/// A suggestion to append to a message, or nothing when no candidate is close.
pub(crate) fn did_you_mean<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let scored = candidates.into_iter().map(|candidate| (strsim::jaro_winkler(wrong, candidate), candidate));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score > 0.7 => format!("; did you mean `{nearest}`?"),
        _ => String::new(),
    }
}

/// At most `most` characters of the text, marked where it was cut.
pub(crate) fn cut(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Text that cannot steer a terminal or reorder what follows it. Line feeds and tabs are kept.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let steers = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
        if steers || (character.is_control() && !matches!(character, '\n' | '\t')) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A command without a flag and its values. What follows `--` is the server's own.
pub(crate) fn without_flag(command: &[String], flag: &str) -> Vec<String> {
    let (own, servers) = command.split_at(command.iter().position(|word| word == "--").unwrap_or(command.len()));
    let is_part = |at: usize| own[at].split('=').next() == Some(flag) || (at > 0 && own[at - 1] == flag);
    (0..own.len()).filter(|&at| !is_part(at)).map(|at| &own[at]).chain(servers).cloned().collect()
}

/// A command as a POSIX shell would need it typed.
pub(crate) fn command_line(argv: &[String]) -> String {
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:,=@+".contains(c));
    let quoted = argv
        .iter()
        .map(|word| if is_plain(word) { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) });
    quoted.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_round_into_the_next_unit() {
        let shown = [0.0123, 0.99996, 9.996, 99.96, 999.6, 61_000.0].map(latency);
        assert_eq!(shown, ["12.3 µs", "1.00 ms", "10.0 ms", "100 ms", "1.00 s", "61.0 s"]);
        assert_eq!([0.25, 768.0, 3240.0, 3723.0].map(length), ["0.25 s", "12 min 48 s", "54 min", "1 h 2 min 3 s"]);
        assert_eq!([0.0, 0.00002, 0.034, 0.5].map(percent), ["0%", "under 0.1%", "3.4%", "50%"]);
        assert_eq!([12.0, 1536.0].map(bytes), ["12 B", "1.50 KiB"]);
        assert_eq!(grouped(-1_234_567.4), "-1,234,567");
    }

    #[test]
    fn untrusted_text_stays_text() {
        assert_eq!(printable("a\x1b[2J\r\u{202e}\nb"), "a\\u{1b}[2J\\r\\u{202e}\nb");
        assert_eq!(command_line(&["a b".into(), "it's".into(), "--x=1".into()]), r"'a b' 'it'\''s' --x=1");
        assert_eq!(cut("héllo", 2), "hé…");
    }
}
