use super::*;
use proptest::prelude::*;
use serde_json::json;

fn with(value: &str) -> Placeholders {
    Placeholders {
        fixed: [("var.x".to_owned(), value.to_owned())].into(),
        locals: [("captured.x".to_owned(), 0)].into(),
        ..Placeholders::default()
    }
}

fn render(template: &Template, local: &str) -> Result<String, String> {
    let mut scope = Scope::new(3, "u".into(), 1);
    (scope.seq, scope.unique_count, scope.locals) = (7, 9, vec![local.to_owned().into()]);
    template.render_string(&mut scope).map_err(|error| error.0)
}

fn fill(text: &str) -> Result<String, String> {
    render(&with("hi").text(text)?, "42")
}

#[test]
fn each_placeholder_and_filter_gives_its_value() {
    assert_eq!(fill("{{worker}}/{{ seq }}/{{unique}}/{{random.int 5 5}}").unwrap(), "3/7/u9/5");
    assert_eq!(fill("{{var.x | base64}} {{captured.x|hex}} {{captured.x | number}}").unwrap(), "aGk= 3432 42");
    assert_eq!(fill(r#"{{"{{"}}seq}} {{{seq}}}"#).unwrap(), "{{seq}} {7}");
    let text = fill("{{random.text 4096}}").unwrap();
    assert_eq!(text.len(), 4096);
    assert_eq!(text.chars().filter(char::is_ascii_alphanumeric).collect::<BTreeSet<_>>().len(), 62);
}

#[test]
fn filters_chain_from_left_to_right() {
    assert_eq!(fill("{{var.x | hex | base64}} {{var.x | json}}").unwrap(), r#"Njg2OQ== "hi""#);
    let path = with("a/b c").request_path("/{{var.x}}/{{var.x | raw}}").unwrap();
    assert_eq!(render(&path, "").unwrap(), "/a%2Fb%20c/a/b%20c");
    let header = with("a\nb").read("{{var.x | raw}}", Escaping::Raw, Escaping::Header);
    assert!(header.unwrap_err().contains("line break"));
}

#[test]
fn uuids_differ_and_now_is_the_time() {
    let both = fill("{{uuid}} {{uuid}}").unwrap();
    let (first, second) = both.split_once(' ').unwrap();
    assert!(first != second && uuid::Uuid::parse_str(first).unwrap().get_version_num() == 4, "{both}");
    let clock = || std::time::UNIX_EPOCH.elapsed().unwrap();
    let (before, ms, text) = (clock(), fill("{{now.ms}}").unwrap(), fill("{{now}}").unwrap());
    let spelt = humantime::parse_rfc3339(&text).unwrap().duration_since(std::time::UNIX_EPOCH).unwrap();
    assert!((before.as_millis()..=clock().as_millis()).contains(&ms.parse().unwrap()));
    assert!((before.as_secs()..=clock().as_secs()).contains(&spelt.as_secs()));
}

#[test]
fn known_values_are_folded_before_the_load() {
    assert_eq!(with("hi").text("a{{var.x}}b").unwrap().constant(), Some(b"ahib".as_slice()));
    assert_eq!(with("hi").text("a{{seq}}").unwrap().constant(), None);
}

#[test]
fn mistakes_name_their_remedy() {
    for (text, expected) in [
        ("{{seq", "never closed"),
        ("{{uniqe}}", "did you mean `unique`?"),
        ("{{var.y}}", "--var y=VALUE"),
        ("{{env.NOPE}}", "set NOPE in the environment"),
        ("{{seq | b64}}", "not a filter"),
        ("{{each}}", "needs an `each` list"),
        ("{{random.text 999999999}}", "one length from 1 to"),
        ("{{random.int 2 1}}", "the lower first"),
        ("{{var.x | number}}", "`hi` is not a number"),
    ] {
        let message = fill(text).unwrap_err();
        assert!(message.contains(expected), "{text}: {message}");
    }
}

#[test]
fn a_value_stays_data_in_paths_and_headers() {
    let path = with("a/b?c").read("/x/{{var.x}}?q={{captured.x}}", Escaping::Raw, Escaping::Url).unwrap();
    assert_eq!(render(&path, "é &").unwrap(), "/x/a%2Fb%3Fc?q=%C3%A9%20%26");
    assert!(
        with("a\r\nEvil: 1").read("{{var.x}}", Escaping::Raw, Escaping::Header).unwrap_err().contains("line break")
    );
    let header = with("").read("{{captured.x}}", Escaping::Raw, Escaping::Header).unwrap();
    assert!(render(&header, "a\nb").unwrap_err().contains("line break"));
}

proptest! {
    #![proptest_config(crate::seeded_cases(256))]

    #[test]
    fn any_value_survives_json(fixed in ".*", local in r#"["\\\n\x00a-c{}é]*"#) {
        let document = json!({"k{{var.x}}": ["{{var.x}}", "\"{{captured.x}}", "{{seq | number}}", true]});
        let text = render(&with(&fixed).json(&document).unwrap(), &local).unwrap();
        let expected = json!({format!("k{fixed}"): [fixed, format!("\"{local}"), 7, true]});
        prop_assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), expected);
    }

    #[test]
    fn only_placeholders_change_a_text_and_escaping_their_braces_gives_it_back(
        text in r#"(\{\{|\}\}|\{|"|\||é| |seq|var\.x|random\.text|random\.int|-?[0-9]{1,3}|hex|number){0,10}"#
    ) {
        // Whatever comes before it, an unclosed placeholder at the end is refused.
        let message = fill(&format!("{text} {{{{")).unwrap_err();
        prop_assert!(message.contains("never closed"), "{}", message);
        let filled = fill(&text).unwrap_or_else(|refusal| refusal);
        prop_assert_eq!(filled == text, !text.contains("{{"), "{}", filled);
        prop_assert_eq!(fill(&text.replace("{{", LITERAL_BRACES)).unwrap(), text);
    }
}

#[test]
fn a_whole_placeholder_is_a_path_that_cannot_leave_the_request_line() {
    for (value, sent) in [
        ("/docs/a%20b?lang=en&q=1+2", "/docs/a%20b?lang=en&q=1+2"),
        ("/é 100%#top", "/%C3%A9%20100%25%23top"),
        ("/ HTTP/1.1\r\n\r\nGET /x", "/%20HTTP/1.1%0D%0A%0D%0AGET%20/x"),
    ] {
        assert_eq!(render(&with("").request_path("{{captured.x}}").unwrap(), value).unwrap(), sent);
        assert_eq!(with(value).request_path("{{ var.x }}").unwrap().constant(), Some(sent.as_bytes()));
    }
    assert_eq!(render(&with("").request_path("/a b/{{captured.x}}").unwrap(), "/c?d").unwrap(), "/a%20b/%2Fc%3Fd");
    for value in ["", "docs", "*", "http://localhost/", " /"] {
        assert!(render(&with("").request_path("{{captured.x}}").unwrap(), value).unwrap_err().contains("not a path"));
    }
    assert!(with("").request_path("{{seq}}").unwrap_err().contains("write `/{{seq}}`"));
    assert!(with("/a").request_path("{{var.x}}/b").unwrap_err().contains("one placeholder and nothing else"));
}

#[test]
fn a_number_of_any_length_keeps_its_digits() {
    let (template, digits) = (with("").json(&json!("{{captured.x | number}}")).unwrap(), "7".repeat(400));
    assert_eq!(render(&template, &digits).unwrap(), digits);
    assert!(["007", "1,2", "true", "\"1\"", ""].iter().all(|text| render(&template, text).is_err()));
}
