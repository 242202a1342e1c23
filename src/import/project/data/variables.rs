//! The environment variables of a project: those that its files set, and those that its source reads.
//!
//! Their values may be secrets. Only an example's value ever goes into a plan, and only if it looks like none.

use crate::import::json::{members, spelt};
use crate::import::project::tree::{SourceTree, ending, file_name, is_code, is_env_file};
use crate::import::yaml;
use indexmap::IndexMap;
use regex::{Regex, regex};
use serde_json::Value;
use std::ops::Range;
use std::sync::LazyLock;

/// What follows the name of a variable that has a default, as each language writes that.
static IN_CODE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r#"^["'`]?[\])\s]*(?:,\s*(?:default\s*=\s*)?|\|\||\?\?|or\s|\{|\.unwrap_or(?:_else)?\((?:\|_\|)?"#,
        r#"|(?:envDefault|env-default|default):|;?\s*if\s+\w+\s*==\s*""\s*\{\s*\w+\s*=)"#,
        r#"[\s\\(]*(?:String::from\()?f?(?:"([^"\n]*)"|'([^'\n]*)'|`([^`]*)`|(\d+)|[\w.]+\().*"#
    );
    Regex::new(pattern).expect("it is a regex")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::import::project) enum MentionKind {
    /// `.env.example` and its kin.
    Example,
    /// `.env` and its kin, which the server may load.
    EnvFile,
    Compose,
    /// The source or its framework reads it. The value is its default.
    Source,
    /// Kneepoint's own environment.
    Inherited,
}

#[derive(Clone, Debug)]
pub(in crate::import::project) struct Mention {
    pub origin: MentionKind,
    pub file: String,
    /// May be empty.
    pub value: String,
    /// Where in a source it is read, up to the end of its default.
    pub span: Range<usize>,
}

#[derive(Default)]
pub(in crate::import::project) struct Variables {
    pub all: IndexMap<String, Vec<Mention>>,
    /// Files whose every setting a variable can replace.
    pub replaceable_files: Vec<String>,
}

impl Variables {
    pub fn read(tree: &SourceTree) -> Self {
        let mut variables = Self::default();
        for (file, text) in tree.files.iter().filter(|(path, _)| is_env_file(path)) {
            variables.add_env_file(file, text);
        }
        for (file, text) in &tree.sources {
            variables.add_reads(file, text);
            if text.contains("BaseSettings") {
                variables.add_pydantic_settings(file, text);
            }
        }
        variables
    }

    pub fn add(&mut self, name: &str, origin: MentionKind, file: &str, value: &str) {
        self.add_at(name, origin, file, value, 0..0);
    }

    fn add_at(&mut self, name: &str, origin: MentionKind, file: &str, value: &str, span: Range<usize>) {
        if regex!(r"^[A-Za-z_][A-Za-z0-9_]{0,100}$").is_match(name) {
            // As in `${DATABASE_URL:-postgres://db/shop}`.
            let default = regex!(r"^\$\{\w+:-?(.*)\}$").captures(value).and_then(|found| found.get(1));
            let value = default.map_or(value, |default| default.as_str()).to_owned();
            self.all.entry(name.into()).or_default().push(Mention { origin, file: file.into(), value, span });
        }
    }

    pub fn mention(&self, name: &str, origin: MentionKind) -> Option<&Mention> {
        self.all.get(name)?.iter().find(|mention| mention.origin == origin)
    }

    pub fn is_read(&self, name: &str) -> bool {
        self.mention(name, MentionKind::Source).is_some()
    }

    /// Loaders differ in what they accept, and a line that one of them reads must not be missed here.
    fn add_env_file(&mut self, file: &str, text: &str) {
        let is_example = regex!(r"example|sample|template|dist$|defaults$").is_match(file_name(file));
        let origin = if is_example { MentionKind::Example } else { MentionKind::EnvFile };
        let line = regex!(r#"^\s*(?:export\s+)?['"]?(\w+)['"]?\s*[=:]\s*(?:"([^"]*)"|'([^']*)'|(.*?)\s*(?:\s#.*)?$)"#);
        for found in text.lines().filter_map(|text| line.captures(text)) {
            let value = found.iter().skip(2).flatten().next().map_or("", |value| value.as_str());
            self.add(&found[1], origin, file, value);
        }
    }

    /// Projects read variables through helpers of their own, so any quoted name in capitals counts.
    fn add_reads(&mut self, file: &str, text: &str) {
        let read = regex!(r#"(?-u)(["'`]|\benv\??\.|\$\{)([A-Z][A-Z0-9_]{2,})\b"#);
        for found in read.captures_iter(text) {
            let (whole, lead) = (found.get_match(), &found[1]);
            let (before, after) = (&text[..whole.start()], &text[whole.end()..]);
            let is_quoted = lead.len() == 1;
            let is_closed = after.starts_with(lead) || (before.ends_with("env:") && after.starts_with(','));
            if is_quoted && (!is_closed || after[1..].starts_with(':')) {
                continue;
            }
            let is_set = ["Setenv(", "set_var(", "putenv("].iter().any(|call| before.ends_with(call));
            let (value, length) = if is_set { ("", 0) } else { default_in(after, lead == "${").unwrap_or(("", 0)) };
            self.add_at(&found[2], MentionKind::Source, file, value, whole.start()..whole.end() + length);
        }
        if !is_code(file) || !text.contains("process.env") {
            return;
        }
        let unpacked =
            regex!(r"\{([^{}]*)\}\s*=\s*process\.env\b").captures_iter(text).filter_map(|found| found.get(1));
        for names in unpacked {
            for name in regex!(r"(?-u)\b[A-Z][A-Z0-9_]{2,}\b").find_iter(names.as_str()) {
                self.add_at(name.as_str(), MentionKind::Source, file, "", names.range());
            }
        }
        for found in
            regex!(r"(?m)^\s*([A-Z][A-Z0-9_]{2,}):\s*(?:z\.|Joi\.|(?:str|num|port|url|host)\().*").captures_iter(text)
        {
            self.add_at(&found[1], MentionKind::Source, file, "", found.get_match().range());
        }
    }

    /// Each field of such a class is a variable.
    fn add_pydantic_settings(&mut self, file: &str, text: &str) {
        for class in regex!(r"(?m)^class \w+\([^)]*BaseSettings[^)]*\):.*\n(?:(?:[ \t].*)?\n)*").find_iter(text) {
            let prefix = regex!(r#"env_prefix["']?\s*[=:]\s*["'](\w*)"#).captures(class.as_str());
            let keeps_case = regex!(r"case_sensitive\s*=\s*True").is_match(class.as_str());
            let field = regex!(r"(?m)^(?: {4}| {2}|\t)(\w+)\s*:[^=\n]+(?:=\s*(\w*\([^)]*\)|.*))?");
            for found in field.captures_iter(class.as_str()) {
                let name = format!("{}{}", prefix.as_ref().map_or("", |prefix| &prefix[1]), &found[1]);
                let name = if keeps_case { name } else { name.to_ascii_uppercase() };
                let default = found.get(2).map_or("", |default| default.as_str());
                let value = regex!(r#"["']([^"']*)["']|^(\d+)$"#).captures(default);
                let value = value.and_then(|value| value.get(1).or(value.get(2))).map_or("", |value| value.as_str());
                let start = class.start() + found.get_match().start();
                self.add_at(&name, MentionKind::Source, file, value, start..start + found[0].len());
            }
        }
    }

    /// Spring takes any property from the variable of that name.
    pub fn add_spring_properties(&mut self, tree: &SourceTree) {
        let is_springs = |path: &&String| regex!(r"^application[\w-]*\.(properties|ya?ml)$").is_match(file_name(path));
        for file in tree.sources.keys().filter(is_springs) {
            let Some(properties) = properties_in(file, &tree.sources[file]) else { continue };
            for (key, value) in properties {
                self.add(
                    &key.replace('.', "_").replace('-', "").to_ascii_uppercase(),
                    MentionKind::Source,
                    file,
                    &value,
                );
            }
            self.replaceable_files.push(file.clone());
        }
    }
}

/// The default that follows a variable's name, and the distance to its end.
fn default_in(after: &str, is_in_braces: bool) -> Option<(&str, usize)> {
    let in_code: &Regex = &IN_CODE;
    let in_braces = regex!(r"^:-?([^}\n]*)\}");
    let found = (if is_in_braces { in_braces } else { in_code }).captures(after)?;
    let Some(value) = found.iter().skip(1).flatten().next() else { return Some(("", found[0].len())) };
    // What follows on the line belongs to the default only if it is joined to it.
    let rest = found[0][value.end()..].trim_start_matches(['"', '\'', '`', ' ']);
    Some((value.as_str(), if rest.starts_with(['+', '%']) { found[0].len() } else { value.end() + 1 }))
}

fn properties_in(file: &str, text: &str) -> Option<Vec<(String, String)>> {
    let mut properties = Vec::new();
    if ending(file) == "properties" {
        for found in regex!(r"(?m)^[ \t]*([\w.-]+)[ \t]*[=:][ \t]*(.*)").captures_iter(text) {
            properties.push((found[1].to_owned(), found[2].trim().replace("\\:", ":")));
        }
        return Some(properties);
    }
    for document in regex!(r"(?m)^---\s*$").split(text) {
        flatten("", &yaml::parse(document).ok()?, &mut properties);
    }
    Some(properties)
}

fn flatten(key: &str, value: &Value, properties: &mut Vec<(String, String)>) {
    if !value.is_object() {
        properties.push((key.trim_start_matches('.').to_owned(), spelt(value)));
    }
    for (name, member) in members(value) {
        flatten(&format!("{key}.{name}"), member, properties);
    }
}
