//! What in a project's source would lead its server to a store of the user's, whatever the variables say.

use super::redirects::{AddressPart, Redirect};
use super::store::StoreKind;
use super::variables::{MentionKind, Variables};
use crate::import::project::tree::{SourceTree, UNUSED_MARK, ending, file_name, is_code, without_comments};
use regex::{Regex, regex};
use std::ops::Range;
use std::sync::LazyLock;

/// The ways to load a `.env` so that it wins over the environment.
static OVERRIDES: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r"(?m)(?:load_dotenv|read_env|read_dotenv|[cC]onfig|expand|[dD]otenv\.load)\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*",
        r"\b(?:override|overwrite|overload)\s*[=:]\s*(?:[A-EG-Za-eg-z_1-9!(]|[Ff][A-Z_b-z])",
        r"|[dD]otenv(?:::Rails|::Railtie)?\.(?:[oO]verload|overwrite|parse|Read)\b|dotenv/overwrite|dotenv_values\(",
        r"|(?:dotenv|from_path|from_filename)_override\(|\benv-cmd\b|\bdotenvx?\b.*\s(?:-o|--override|--overload)\b",
        r"|dotenv_config_override|DOTENV_CONFIG_OVERRIDE|(?:^|[\s;&])(?:source|\.) +\S*\.env\b|\$\((?:cat|grep)\b[^)]*\.env\b"
    );
    Regex::new(pattern).expect("it is a regex")
});

const MOST_OBSTACLES: usize = 20;

pub(in crate::import::project) struct Audit<'a> {
    pub tree: &'a SourceTree,
    pub variables: &'a Variables,
    pub redirects: &'a [Redirect],
    /// The project's own lines for a shell that the plan runs, each with its place.
    pub shell_lines: &'a [(String, String)],
    /// Says whether the framework will be asked what this file comes to. It is there only if it can be asked.
    pub is_asked: Option<&'a dyn Fn(&str) -> bool>,
    /// The plan sets `NODE_ENV` or the like, so settings for development are not in force.
    pub runs_as_production: bool,
    pub main: Option<StoreKind>,
}

fn line_at(text: &str, at: usize) -> Range<usize> {
    text[..at].rfind('\n').map_or(0, |end| end + 1)..text[at..].find('\n').map_or(text.len(), |end| at + end)
}

fn place(file: &str, text: &str, at: usize) -> String {
    format!("{file}, line {}", text[..at].matches('\n').count() + 1)
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The lines that open the blocks around a place, the innermost first.
fn enclosing_lines(text: &str, at: usize) -> Vec<&str> {
    let line = line_at(text, at);
    let (mut depth, mut found) = (indent(&text[line.clone()]), Vec::new());
    for above in text[..line.start].lines().rev().filter(|above| !above.trim().is_empty()) {
        if depth == 0 {
            break;
        }
        if indent(above) < depth {
            depth = indent(above);
            found.push(above);
        }
    }
    found
}

/// A line, its neighbours in the same block, and the line that opens that block.
fn surroundings(text: &str, at: usize) -> String {
    let line = line_at(text, at);
    let depth = indent(&text[line.clone()]);
    let is_beside =
        |other: &&str| !other.trim().is_empty() && indent(other) == depth && (depth > 0 || other.contains('='));
    let above = text[..line.start].lines().rev().take_while(is_beside).take(6);
    let below = text[line.end..].lines().skip(1).take_while(is_beside).take(6);
    let opening = enclosing_lines(text, at).into_iter().take(1);
    opening.chain(above).chain([&text[line]]).chain(below).collect::<Vec<_>>().join("\n")
}

/// The places at which a text spells out where a store is, each with what it names.
fn literals(file: &str, text: &str) -> Vec<(usize, String)> {
    let mut found = Vec::new();
    // A URL whose host is filled in is judged by the variables that fill it.
    let url = regex!(r#"(?-u)\b([a-z][a-z0-9+:]*)://(?:[!-~]*@)?(?:[\w.-]+(?:[:/"'`?<\s]|$)|/[\w.])"#);
    for url in url.captures_iter(text) {
        if let Some(store) = StoreKind::named_in(&url[1]) {
            found.push((url.get_match().start(), format!("the address of {}", store.name())));
        }
    }
    for address in regex!(r"@tcp\([\w.-]+[:)]|\bhost=[\w.-]+ .*\bdbname=").find_iter(text) {
        found.push((address.start(), "the address of a database".into()));
    }
    let port = regex!(r#"(?i-u)(?:port["']?\s*(?:=>|:=|[:=,])\s*["']?|[\w}]:)(\d{4,5})\b"#);
    for port in port.captures_iter(text) {
        if let Some(store) = StoreKind::usually_at(&port[1]) {
            found.push((port.get_match().end() - 1, format!("the port of {}", store.name())));
        }
    }
    let quoted_host = regex!(r#"(?i-u)(?:\b|_)(?:host|hostname)["']?\s*(?:=>|:=|[:=])\s*["'][\w./-]+["']"#);
    let bare_host = regex!(r#"(?im-u)(?:\b|_)(?:host|hostname)["']?[ \t]*[:=][ \t]*["']?[\w./-]+["']?,?[ \t]*$"#);
    let names_a_store = regex!(r"(?i-u)database|dbname|dialect|postgres|mysql|redis|mongo|(\b|_)db(\b|_)");
    let is_own_address = regex!(r"(?i)run\(|serve\(|listen|0\.0\.0\.0|smtp|mail");
    for host in quoted_host.find_iter(text).chain(bare_host.find_iter(text).filter(|_| !is_code(file))) {
        let line = &text[line_at(text, host.start())];
        let is_a_constant = is_code(file) && indent(line) == 0;
        let around = if is_a_constant { line.to_owned() } else { surroundings(text, host.start()) };
        if names_a_store.is_match(&around) && !is_own_address.is_match(line) {
            found.push((host.end() - 1, "the host of a database".into()));
        }
    }
    if regex!("(?i)sqlite").is_match(text) {
        let path = regex!(r#"(?m-u)[\w-]\.(?:db|sqlite3?)(?:["'`?])|[:=] [\w./-]+\.sqlite3?$"#);
        for path in path.find_iter(text).filter(|path| !text[line_at(text, path.start())].contains("require(")) {
            found.push((path.end() - 1, "the path of an SQLite file".into()));
        }
    }
    if regex!("(?i)redis").is_match(text) {
        for client in regex!(r"\b(?:Strict|IO)?Redis\((?:\s*db\s*=\s*\d+\s*)?\)|\bcreateClient\(\)").find_iter(text) {
            found.push((client.start(), "no address for Redis, and so uses the one on localhost".into()));
        }
    }
    found.sort();

    found
}

impl Audit<'_> {
    /// Each says what to change in which file.
    pub fn obstacles(&self) -> Vec<String> {
        let scripts = self.scripts();
        let sources = self.tree.sources.iter().map(|(file, text)| (file.as_str(), text.as_str()));
        let texts: Vec<(&str, &str)> =
            sources.chain(scripts.iter().map(|(file, text)| (*file, text.as_str()))).collect();
        let mut found = self.overriding_loaders(&texts);
        found.extend(self.fixed_addresses(&texts));
        for (place, line) in self.shell_lines {
            if let Some((_, what)) = literals("", line).first() {
                found.push(format!("{place} has {what}. Take it from a variable, such as DATABASE_URL."));
            } else if regex!(r"\b(docker|docker-compose|podman|kubectl|ssh|heroku|flyctl|railway|doppler)\s")
                .is_match(line)
            {
                found.push(format!(
                    "{place} runs its command elsewhere, with other variables. Make it run on this machine."
                ));
            }
        }
        if found.is_empty() && self.is_asked.is_none() {
            found.extend(self.missing_variables());
        }
        if found.is_empty() {
            found.extend(self.hosts_without_a_port());
        }
        if self.variables.all.contains_key("PGSERVICE") {
            let file = &self.variables.all["PGSERVICE"][0].file;
            found.push(format!(
                "PGSERVICE, in {file}, takes precedence over the variables that the plan sets. Unset it."
            ));
        }
        found.truncate(MOST_OBSTACLES);
        found
    }

    /// The shell scripts that the plan's commands name.
    fn scripts(&self) -> Vec<(&str, String)> {
        let is_run = |file: &str| self.shell_lines.iter().any(|(_, line)| line.contains(file_name(file)));
        let scripts = self.tree.files.iter().filter(|(file, _)| ending(file) == "sh" && is_run(file));
        scripts.map(|(file, text)| (file.as_str(), without_comments(text))).collect()
    }

    /// Code that lets a `.env` win over the environment matters only if such a file names a store.
    fn overriding_loaders(&self, texts: &[(&str, &str)]) -> Vec<String> {
        let set_in_a_file = |redirect: &Redirect| {
            let mention = self.variables.mention(&redirect.name, MentionKind::EnvFile)?;
            redirect.part.locates().then(|| format!("{} in {}", redirect.name, mention.file))
        };
        let Some(variable) = self.redirects.iter().find_map(set_in_a_file) else { return Vec::new() };
        let overrides: &Regex = &OVERRIDES;
        let remedy = "Let the environment win, as loaders do by default.";
        let obstacle = |place: &str| format!("{place} lets {variable} win over the environment. {remedy}");
        let mut found = Vec::new();
        for (file, text) in texts {
            // `{**dotenv_values(), **os.environ}` is how one lets the environment win.
            let loses = |loader: &regex::Match<'_>| {
                let rest = text[loader.end()..].split('}').next().unwrap_or_default();
                loader.as_str() == "dotenv_values(" && rest.contains("**os.environ")
            };
            if let Some(loader) = overrides.find_iter(text).find(|loader| !loses(loader)) {
                found.push(obstacle(&place(file, text, loader.end() - 1)));
            }
        }
        found.extend(
            self.shell_lines.iter().filter(|(_, line)| overrides.is_match(line)).map(|(place, _)| obstacle(place)),
        );
        if let Some(file) = self.tree.code_with(regex!(r"\.ReadInConfig\(\)"))
            && self.tree.code_with(regex!(r"\.(AutomaticEnv|BindEnv)\(")).is_none()
        {
            found.push(format!("{file} reads {variable}, and not the environment. Call viper's AutomaticEnv."));
        }
        found
    }

    fn fixed_addresses(&self, texts: &[(&str, &str)]) -> Vec<String> {
        let chooses_development = regex!(r#"\.development\b|\[["']development["']\]|(_ENV=|--env[ =])development"#);
        let skips_development = self.runs_as_production
            && !self.shell_lines.iter().any(|(_, line)| chooses_development.is_match(line))
            && !self.tree.code().any(|(file, text)| ending(file) != "rb" && chooses_development.is_match(text));
        let for_development = regex!(r#"^\s*["']?(development|test|staging)["']?\s*[:.]"#);
        let mut found = Vec::new();
        for &(file, text) in texts {
            let is_replaced = self.variables.replaceable_files.iter().any(|other| other == file)
                || self.is_asked.is_some_and(|is_asked| is_asked(file))
                || (file_name(file) == "alembic.ini" && self.alembic_takes_another_url())
                || (skips_development && for_development.is_match(file_name(file)));
            if is_replaced {
                continue;
            }
            let mut last_line = None;
            for (at, what) in literals(file, text) {
                let mut blocks = enclosing_lines(text, at);
                blocks.push(&text[line_at(text, at)]);
                let is_unused = skips_development && blocks.iter().any(|line| for_development.is_match(line));
                let line = Some(line_at(text, at));
                if is_unused || line == last_line || self.is_a_default(file, text, at) {
                    continue;
                }
                last_line = line;
                let remedy = if file_name(file) == "alembic.ini" {
                    "In alembic's env.py, call config.set_main_option(\"sqlalchemy.url\", os.environ[\"DATABASE_URL\"]).".into()
                } else {
                    format!(
                        "Take the address from a variable, with this as its default. If the server never uses that line, \
                         end it with the comment `{UNUSED_MARK}`."
                    )
                };
                found.push(format!("{} has {what}. {remedy}", place(file, text, at)));
                if found.len() == MOST_OBSTACLES {
                    return found;
                }
            }
        }
        found
    }

    fn alembic_takes_another_url(&self) -> bool {
        let scripts = self.tree.code().filter(|(file, text)| file_name(file) == "env.py" && text.contains("alembic"));
        scripts.map(|(_, text)| text).any(|text| {
            let replaces = regex!(r#"set_(main|section)_option\([^)]*sqlalchemy\.url|sqlalchemy\.url["']\]\s*="#);
            replaces.is_match(text) || !text.contains("engine_from_config")
        })
    }

    /// Whether a literal counts only while a variable is unset that the plan sets.
    fn is_a_default(&self, file: &str, text: &str, at: usize) -> bool {
        let line = line_at(text, at);
        let is_at_a_port = text.as_bytes()[at].is_ascii_digit();
        self.redirects.iter().filter(|redirect| redirect.part.locates()).any(|redirect| {
            let mentions = self.variables.all[&redirect.name].iter().filter(|mention| mention.file == file);
            // A port is often converted before it gets its default.
            let has_the_line = is_at_a_port && redirect.part == AddressPart::Port;
            mentions
                .map(|mention| &mention.span)
                .any(|span| span.contains(&at) || (has_the_line && line.contains(&span.start)))
        })
    }

    /// The plan can only point such a host nowhere. A framework that is asked has its database replaced as a whole.
    fn hosts_without_a_port(&self) -> Vec<String> {
        let mut found = Vec::new();
        for Redirect { name, store, value, .. } in self.redirects {
            let is_replaced = self.is_asked.is_some() && store.is_sql_server();
            if let Some(read) = self.variables.mention(name, MentionKind::Source)
                && value == super::address::NO_HOST
                && store.can_be_started()
                && !is_replaced
            {
                found.push(format!(
                    "{} takes a host from {name}, but no port to go with it, and the private {} is not at the usual \
                     port. Take the port from {}.",
                    read.file,
                    store.name(),
                    super::redirects::port_variable(name)
                ));
            }
        }
        found
    }

    /// A store that the code uses must be seen to come from a variable: its host and its port alike.
    fn missing_variables(&self) -> Vec<String> {
        let read = |store: StoreKind, parts: &[AddressPart]| {
            let mut own = self.redirects.iter().filter(|it| it.store == store && parts.contains(&it.part));
            own.find_map(|it| Some((it.name.as_str(), &self.variables.mention(&it.name, MentionKind::Source)?.file)))
        };
        let imports_sql = regex!(
            r"(?im)^.*\b(import|from|require|use)\b.*(psycopg|asyncpg|postgres|\bpg\b|mysql|mariadb|sqlalchemy|sqlmodel|peewee|tortoise|knex|sequelize|typeorm|prisma|drizzle|sqlx|diesel|sea_orm|java\.sql)|database/sql|jackc/pgx|gorm\.io"
        );
        let imports_redis =
            regex!(r"(?m)\b(import|from|require|use)\b.*\b((io)?redis|bull|bullmq|bee-queue|rq)\b|go-redis|redigo");
        let imports_mongo =
            regex!(r"(?m)\b(import|from|require|use)\b.*\b(pymongo|motor|mongoose|mongodb)\b|mongo-driver");
        let sql = self.main.filter(|store| store.is_sql_server()).map(|store| (store, imports_sql, "DATABASE_URL"));
        let others =
            [(StoreKind::Redis, imports_redis, "REDIS_URL"), (StoreKind::Other("MongoDB"), imports_mongo, "MONGO_URL")];
        let mut found = Vec::new();
        for (store, imports, usual) in sql.into_iter().chain(others) {
            let host = read(store, &[AddressPart::Host]);
            if let (Some((name, file)), None) = (host, read(store, &[AddressPart::Port])) {
                found.push(format!(
                    "{file} takes a host from {name}, but no port from a variable, and the private {} is not at the usual \
                     port. Take the port from a variable too.",
                    store.name()
                ));
            } else if let (None, None, Some(file)) =
                (host, read(store, &[AddressPart::Whole, AddressPart::HostAndPort]), self.tree.code_with(imports))
            {
                let name = store.name();
                found.push(format!(
                    "{file} uses {name}, and no variable was found that gives its address. Take it from {usual}."
                ));
            }
        }
        found
    }
}
