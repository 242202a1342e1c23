//! What a request's scripts plainly say. They are never run.

use crate::import::json::{items, member_step, text};
use regex::{Regex, regex};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::LazyLock;

const LONGEST_EXPRESSION: usize = 300;
const MOST_STATEMENTS: usize = 200;
const REPLIES: [&str; 3] = ["pm.response.json()", "JSON.parse(responseBody)", "JSON.parse(pm.response.text())"];

/// The start of a statement that sets one of Postman's variables, or one or several of the script's own.
static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let setter = r"(?:pm\.(?:environment|collectionVariables|globals|variables)\.set|postman\.set\w+Variable)";
    let declaration = r"(?:\b(?:var|let|const)\s+|^\s*)(?:(?<local>[\w$]+)|\{(?<locals>[\w$,\s]+)\})\s*=\s*";
    Regex::new(&format!(r#"(?m){setter}\(\s*["'`](?<variable>[^"'`]+)["'`]\s*,\s*|{declaration}"#))
        .expect("it is a regex")
});

#[derive(Default)]
pub(super) struct Scripts {
    /// Each variable that gets a part of the reply, with the plan's `select` for that part.
    pub kept: Vec<(String, Value)>,
    /// The variables that get anything else.
    pub computed: Vec<String>,
    /// The one status that its tests expect.
    pub status: Option<u16>,
    pub exist: bool,
}

impl Scripts {
    pub fn of(events: &Value) -> Self {
        let comment = regex!(r"(?m)^\s*//.*|^\s*/\*(?s:.*?)\*/");
        let mut scripts = Self::default();
        for event in items(events).iter().filter(|event| event["disabled"] != true) {
            let code = match &event["script"]["exec"] {
                Value::Array(lines) => lines.iter().map(text).collect::<Vec<_>>().join("\n"),
                other => text(other).into(),
            };
            let code = comment.replace_all(&code, "");
            scripts.exist |= !code.trim().is_empty();
            scripts.read(&code, event["listen"] == "test");
        }
        scripts
    }

    fn read(&mut self, code: &str, has_reply: bool) {
        let header_lookup =
            regex!(r#"^(?:pm\.response\.headers\.get|postman\.getResponseHeader)\(["']([\w-]+)["']\)$"#);
        let mut locals = HashMap::new();
        for found in STATEMENT.captures_iter(code).take(MOST_STATEMENTS) {
            let expression = expression(&code[found.get_match().end()..]);
            let path = if has_reply { json_path(expression, &locals) } else { None };
            if let Some(variable) = found.name("variable") {
                let header = header_lookup.captures(expression).map(|header| json!({ "header": &header[1] }));
                match path.filter(|path| path != "$").map(Value::from).or(header) {
                    Some(select) => self.kept.push((variable.as_str().into(), select)),
                    None => self.computed.push(variable.as_str().into()),
                }
            } else if let Some(local) = found.name("local") {
                locals.insert(local.as_str(), path);
            } else if let Some(names) = found.name("locals") {
                for name in names.as_str().split(',').map(str::trim) {
                    locals.insert(name, path.as_ref().map(|path| path.clone() + &member_step(name)));
                }
            }
        }
        let expected_status = regex!(
            r"(?:response\.to\.have\.status\(|response\.code\)\.to\.(?:be\.)?(?:eql|equal)\(|responseCode\.code ===? ?)([2-5]\d\d)"
        );
        let mut statuses = expected_status.captures_iter(code).filter_map(|found| found[1].parse().ok());
        if has_reply && let Some(first) = statuses.next() {
            self.status = statuses.all(|other: u16| other == first).then_some(first);
        }
    }
}

/// Up to the end of its statement, or to the bracket that closes the call around it.
fn expression(code: &str) -> &str {
    let (code, mut open) = (&code[..code.floor_char_boundary(LONGEST_EXPRESSION)], 0);
    let end = code.find(|character| {
        open += i32::from(character == '(') - i32::from(character == ')');
        open < 0 || character == ';' || character == '\n'
    });
    let whole = &code[..end.unwrap_or(code.len())];
    // What follows `||` is for a reply that lacks the value.
    whole.split("||").next().unwrap_or(whole).trim().trim_end_matches(".toString()")
}

/// Where in the reply the value of an expression is.
fn json_path(expression: &str, locals: &HashMap<&str, Option<String>>) -> Option<String> {
    let (mut path, mut rest) = match REPLIES.iter().find_map(|reply| expression.strip_prefix(reply)) {
        Some(rest) => ("$".to_owned(), rest),
        None => {
            let (local, rest) = expression.split_at(expression.find(['.', '[', '?']).unwrap_or(expression.len()));
            (locals.get(local)?.clone()?, rest)
        }
    };
    let member = regex!(r#"^(?:\??\.([\w$]+)|\[["']([^"'{]+)["']\]|(\[\d+\]))"#);
    while !rest.is_empty() {
        let found = member.captures(rest).filter(|found| &found[0] != ".length" && path.len() < LONGEST_EXPRESSION)?;
        match found.get(1).or(found.get(2)) {
            Some(name) => path += &member_step(name.as_str()),
            None => path += &found[0],
        }
        rest = &rest[found[0].len()..];
    }
    Some(path)
}
