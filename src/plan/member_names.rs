//! Lets `$.next-page` stand for `$['next-page']`, which is all that standard JSONPath allows.

use regex::{Captures, regex};

/// The path with brackets around each dotted name that needs them. A standard path comes back as it is.
pub(super) fn bracketed(path: &str) -> String {
    // Strings and a filter's numbers are matched only to pass over their points.
    let tokens =
        regex!(r#"'(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?|[0-9][0-9.]*|\.(\.?)([^ \t\r\n.\[\]()*?,=!<>&|'"\\]*)"#);
    let standard = tokens.replace_all(path, |token: &Captures<'_>| match token.get(2).map(|name| name.as_str()) {
        Some(name) if needs_brackets(name) => format!("{}['{name}']", if token[1].is_empty() { "" } else { ".." }),
        _ => token[0].to_owned(),
    });
    standard.into_owned()
}

fn needs_brackets(name: &str) -> bool {
    // `.0` may mean an item as well as a member, so it stays a mistake.
    let is_index = name.trim_start_matches('-').chars().all(|c| c.is_ascii_digit());
    let is_unusual = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_';
    !is_index && (name.starts_with(|c: char| c.is_ascii_digit()) || name.contains(is_unusual))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json_path::JsonPath;

    #[test]
    fn names_that_apis_use_get_brackets() {
        for (path, standard) in [
            ("$.next-page", "$['next-page']"),
            ("$.a1.x-y[0].2fa.@id.$ref.dc:title", "$.a1['x-y'][0]['2fa']['@id']['$ref']['dc:title']"),
            ("$..user-id", "$..['user-id']"),
            ("$.a[?@.unit-price>1.5e-3].é-1", "$.a[?@['unit-price']>1.5e-3]['é-1']"),
        ] {
            assert_eq!(bracketed(path), standard);
            assert!(JsonPath::parse(standard).is_ok(), "{standard}");
        }
    }

    #[test]
    fn standard_and_doubtful_paths_are_left_alone() {
        for path in [
            "$",
            "$..*",
            "$.é_1.*[-1:]",
            r#"$['a.b-c']["it's.a-b"]['\'.x-y']"#,
            "$[?@.a==-1.5e-3&&match(@.b,'x.-y')||!@.c]",
            "$.items.0",
            "$.items.-1",
            "$.a['",
        ] {
            assert_eq!(bracketed(path), path);
        }
    }
}
