//! What holds for every format, and the tests of each.

mod browser;
mod devtools;
mod files;
mod layout;
mod old_files;
mod profiles;
mod samples;

use super::terminal::Window;
use super::{Document, Format, load};
use proptest::prelude::*;
use serde_json::{Value, json};
use std::sync::LazyLock;

const FORMATS: [Format; 5] = [Format::Json, Format::Html, Format::Markdown, Format::Junit, Format::Csv];

fn parse(text: &str) -> Result<Box<dyn Document>, String> {
    load::parse(text, &Vec::from_iter(crate::commands::kinds().iter().map(|kind| kind.reader)))
}

fn renderings(document: &dyn Document) -> Vec<String> {
    FORMATS
        .map(|format| document.render(format))
        .into_iter()
        .chain([document.terminal(Window::new(None, true))])
        .collect()
}

#[test]
fn a_saved_document_renders_to_the_same_bytes() {
    for (name, document) in samples::all() {
        let saved = parse(&document.render(Format::Json)).unwrap();
        for (again, first) in renderings(&*saved).iter().zip(renderings(&*document)) {
            assert_eq!(again.lines().zip(first.lines()).find(|(a, b)| a != b), None, "{name}");
            assert_eq!(again.len(), first.len(), "{name}");
        }
    }
}

#[test]
fn markup_formulas_and_escapes_come_out_as_text() {
    for document in samples::hostile() {
        for text in FORMATS.map(|format| document.render(format)).into_iter().chain([document.terminal(Window::PLAIN)])
        {
            assert!(!text.contains(['\x1b', '\r', '\0', '\u{9b}', '\u{202e}']), "{text}");
            assert!(text.contains("alert(1)"), "the text is shown, not dropped: {text}");
        }
        assert_eq!(parse(&document.render(Format::Json)).unwrap().render(Format::Json), document.render(Format::Json));

        let coloured = document.terminal(Window::new(None, true));
        let own_styles = ["0", "1", "2", "31", "32", "33", "36", "39"].map(|style| format!("\x1b[{style}m"));
        let uncoloured = own_styles.iter().fold(coloured.clone(), |text, style| text.replace(style, ""));
        assert!(
            coloured != uncoloured && uncoloured.replace('`', "") == document.terminal(Window::PLAIN).replace('`', "")
        );

        for format in [Format::Html, Format::Junit] {
            let text = document.render(format);
            assert!(!text.contains("<script") && !text.contains("\" onload=") && !text.contains("]]>"), "{text}");
        }

        let markdown = document.render(Format::Markdown);
        let outside_fences: String = markdown.split("\n```").step_by(2).collect();
        for markup in ["<script", "[link](", "https://", "@team", "**bold**", "a|b", "```", "\n# heading"] {
            assert!(!outside_fences.contains(markup), "{markup} in {outside_fences}");
        }

        let csv = document.render(Format::Csv);
        let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap).collect();
        let texts: Vec<&str> = rows.iter().flatten().filter(|field| field.contains("SUM(")).collect();
        assert!(!texts.is_empty() && texts.iter().all(|field| field.starts_with("'=SUM(")), "{csv}");
    }
}

/// Every place in a JSON value, as a pointer. Most of a histogram's are left out, since nearly any edit there is refused.
fn places(value: &Value, at: String, found: &mut Vec<String>) {
    match value {
        Value::Object(map) if map.contains_key("hdr") => found.push(format!("{at}/max_ns")),
        Value::Object(map) => map.iter().for_each(|(key, child)| places(child, format!("{at}/{key}"), found)),
        Value::Array(list) => {
            list.iter().enumerate().take(3).for_each(|(index, child)| places(child, format!("{at}/{index}"), found))
        }
        _ => {}
    }
    found.push(at);
}

static SAVED: LazyLock<Vec<(Value, Vec<String>)>> = LazyLock::new(|| {
    let small = [
        samples::capacity(samples::application()),
        samples::capacity(samples::short_sweep()),
        samples::ab(),
        samples::history(),
    ];
    let with_places = |document: Box<dyn Document>| {
        let mut json: Value = serde_json::from_str(&document.render(Format::Json)).unwrap();
        let mut found = Vec::new();
        thin_out(&mut json);
        places(&json, String::new(), &mut found);
        (json, found)
    };
    small.map(with_places).into()
});

/// Decoding histograms is most of the cost of a case.
fn thin_out(value: &mut Value) {
    match value {
        Value::Object(map) => {
            for (key, child) in map {
                if let ("blocks" | "trials", Value::Array(list)) = (key.as_str(), &mut *child) {
                    list.truncate(if key == "blocks" { 1 } else { 2 });
                }
                thin_out(child);
            }
        }
        Value::Array(list) => list.iter_mut().for_each(thin_out),
        _ => {}
    }
}

/// Mostly an odd value of the same type, so that the file still loads and the renderers meet it.
fn spoil(value: &mut Value, choice: usize) {
    let pick = |options: &[Value]| options[choice % options.len()].clone();
    match value {
        Value::Number(number) if number.is_f64() => {
            *value = pick(&[0.0, -0.0, -1.0, 5e-324, 1e-12, 1e17, -1e300, f64::MAX].map(|odd| json!(odd)));
        }
        Value::Number(_) => *value = pick(&[json!(0), json!(1), json!(u32::MAX)]),
        Value::Bool(flag) => *flag = !*flag,
        Value::String(text) if text.contains(' ') || text.contains('.') => {
            *value = pick(&[json!(""), json!("\n"), json!("client.submit"), json!("é".repeat(300))]);
        }
        Value::Array(list) if list.len() == 2 && list[0].is_f64() => list.reverse(),
        Value::Array(list) if choice.is_multiple_of(2) => list.extend(list.first().cloned()),
        Value::Array(list) => list.truncate(choice % 3),
        _ => {}
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases(48))]

    #[test]
    fn odd_values_in_a_saved_document_render(which in 0..4_usize, edits in prop::collection::vec(any::<(usize, usize)>(), 1..300)) {
        let (mut json, places) = SAVED[which].clone();
        for (place, choice) in edits {
            let place = &places[place % places.len()];
            if let Some(value) = json.pointer_mut(place).filter(|_| place != "/schema") {
                spoil(value, choice);
            }
        }
        let document = parse(&json.to_string()).map_err(TestCaseError::fail)?;
        for text in [Format::Markdown, Format::Junit, Format::Csv].map(|format| document.render(format)) {
            prop_assert!(text.ends_with('\n'));
        }
        prop_assert!(document.terminal(Window::new(None, true)).ends_with('\n'));
        let html = document.render(Format::Html);
        prop_assert!(!html.contains("\"NaN%") && !html.contains("\"inf%") && html.len() < 1 << 20);
    }

    #[test]
    fn a_broken_document_is_refused_with_a_remedy(which in 0..4_usize, place: usize, choice in 0..6_usize) {
        let (mut json, places) = SAVED[which].clone();
        let odd = [json!(null), json!(u64::MAX), json!(-1), json!("x"), json!([]), json!({})];
        *json.pointer_mut(&places[place % places.len()]).unwrap() = odd[choice].clone();
        let text = json.to_string();
        match parse(&text) {
            Ok(document) => prop_assert!(document.render(Format::Html).ends_with("</html>\n")),
            Err(problem) => prop_assert!(problem.contains(". Use ") || problem.contains(". Give ") || problem.contains(". Read "), "{problem}"),
        }
        prop_assert!(parse(&text[..text.floor_char_boundary(place % text.len())]).is_err());
    }
}
