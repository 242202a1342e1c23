//! Lets `$.next-page` stand for `$['next-page']`, which is all that standard JSONPath allows.

/// The path with brackets around each dotted name that needs them. A standard path comes back as it is.
pub(super) fn bracketed(path: &str) -> String {
    let (mut standard, mut rest) = (String::new(), path);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '\'' | '"' => quoted_length(rest, first),
            // A filter's number, whose point starts no name.
            '0'..='9' => rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len()),
            '.' => {
                let (dots, after) = rest.split_at(if rest.starts_with("..") { 2 } else { 1 });
                let ends_name = |c: char| c.is_ascii_whitespace() || r#".[]()*?,=!<>&|'"\"#.contains(c);
                let name = &after[..after.find(ends_name).unwrap_or(after.len())];
                if needs_brackets(name) {
                    standard += &format!("{}['{name}']", if dots == "." { "" } else { dots });
                    rest = &after[name.len()..];
                    continue;
                }
                dots.len() + name.len()
            }
            other => other.len_utf8(),
        };
        standard += &rest[..length];
        rest = &rest[length..];
    }
    standard
}

fn needs_brackets(name: &str) -> bool {
    // `.0` may mean an item as well as a member, so it stays a mistake.
    let is_index = name.trim_start_matches('-').chars().all(|c| c.is_ascii_digit());
    let is_unusual = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_';
    !is_index && (name.starts_with(|c: char| c.is_ascii_digit()) || name.contains(is_unusual))
}

/// Through the closing quote, or to the end if there is none.
fn quoted_length(text: &str, quote: char) -> usize {
    let mut characters = text.char_indices().skip(1);
    while let Some((position, character)) = characters.next() {
        if character == quote {
            return position + 1;
        } else if character == '\\' {
            characters.next();
        }
    }
    text.len()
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
