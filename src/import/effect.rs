//! Which requests of a description may be sent.
//!
//! Nobody has made them yet, and the server may hold data that its owner needs. So a plan may read, create, and
//! change what it created itself. A request that is not plainly one of those is commented out.

use crate::secrets::names_a_password;
use crate::word_list::is_among;
use heck::ToSnakeCase as _;
use serde_json::Value;

const DESTROYING: &str = "reset delete remove destroy purge clear flush drop truncate wipe erase prune cleanup clean \
    shutdown restart reboot kill terminate revoke logout signout logoff";
/// Verbs that change something, even at the end of a GET's path.
const ACTING: &str = "update set replace modify upsert overwrite merge move rename sync restore rollback migrate cancel \
    close disable deactivate suspend ban send execute exec trigger start stop apply rotate rebuild reindex reload seed \
    init initialize save regenerate recreate renew approve reject accept activate enable publish unpublish subscribe \
    unsubscribe toggle refund pay unlock unblock";
/// These also name forms and records, so they count only against a write.
const CHANGING: &str = "edit change patch import migration deletion run bulk batch command action operation";
/// Anywhere in a title, these say that a create may meet a record that exists.
const REPLACING: &str = "or update upsert replace overwrite existing";
const CREATING: &str = "create add register signup upload";
/// A title with one of these fits a create, but does not show one.
const FITS_A_CREATE: &str = "new place submit insert make write book";
/// These say nothing in a title, as in Postman's `New Request`.
const FILLERS: &str = "a an the to for of post request copy api controller handler endpoint id";
/// As the whole last part of a POST's path.
const READING: &str = "search lookup find filter list count preview predict calculate estimate";
/// As the start of a GET's title or of an action's name.
const SHOWING: &str = "get read show view fetch retrieve return query display download index detail info describe";
const LOGGING_IN: &str = "login signin authenticate";
/// Of these a server or an account has one, so a POST replaces it.
const SINGLE: &str = "setting preference option config configuration status permission credential profile me default \
    flag detail limit password email avatar token key secret";
/// Parameters whose value says what a request does.
const ACTIONS: &str = "action act do op operation cmd command";
/// Parameters whose value may be any word.
const SEARCHES: &str = "q query search s term keyword text name title tag filter sort order status state type";
/// With these a request asks to be taken for one of another method.
const OVERRIDES: [&str; 4] = ["_method", "x-http-method-override", "x-http-method", "x-method-override"];
/// Members that only wrap a reply's own record.
const WRAPPERS: &str = "data result item record payload";
/// Parameters of a path that name no record.
const SETTINGS: &str = "version api_version lang language locale format";

/// What a seed step calls a thing whose name is for the client to choose.
pub(super) const SEEDED_NAME: &str = "seeded";
/// The same as a number. It fits 32 bits, and no counter of a real database has reached it.
pub(super) const SEEDED_NUMBER: u64 = 2_147_000_001;
pub(super) const NOT_CREATED: &str = "it may change data that the plan did not create";
pub(super) const DOES_MORE_THAN_READ: &str = "its words say that it changes, ends or removes something";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RouteEffect {
    Read,
    LogIn,
    Create,
    ChangeOwn,
}

/// What a description says about one request.
#[derive(Default)]
pub(super) struct DescribedRoute<'a> {
    /// In capitals.
    pub method: &'a str,
    /// The parts of its path that are no ids.
    pub names: Vec<&'a str>,
    /// Its path holds the id of something that the plan creates.
    pub has_own_id: bool,
    /// Its path holds any other id.
    pub has_other_id: bool,
    /// What the description calls it.
    pub titles: Vec<&'a str>,
    /// The call, as the plan has it.
    pub http: Option<&'a Value>,
    /// Other routes go on from its path with an id.
    pub has_items: bool,
    /// It is described as answering 201.
    pub answers_created: bool,
    /// Its own path takes a PUT or a PATCH.
    pub is_replaceable: bool,
}

/// A word counts with or without a final `s`.
fn is_listed(word: &str, list: &str) -> bool {
    list.split(' ').any(|known| known == word || Some(known) == word.strip_suffix('s'))
}

pub(super) fn is_plural(word: &str) -> bool {
    word.ends_with('s') && !word.ends_with("ss")
}

/// In lower case. `log-out` and `sign_in` count as one word each.
fn words(name: &str) -> Vec<String> {
    let snake = name.to_snake_case();
    let joined = regex::regex!("(log|sign)_(in|out)|(sign)_(up)").replace_all(&snake, "$1$2$3$4");
    joined.split('_').map(str::to_owned).collect()
}

fn starts_or_ends_with(list: &str, name: &str) -> bool {
    let words = words(name);
    [words.first(), words.last()].into_iter().flatten().any(|word| is_listed(word, list))
}

fn mentions(list: &str, name: &str) -> bool {
    words(name).iter().any(|word| is_listed(word, list))
}

/// Whether a part of a path starts or ends with one of the verbs, as `do-reset.php` and `resetdb` do.
fn has_verb(verbs: &str, name: &str) -> bool {
    let words = words(name.rsplit_once('.').filter(|(_, ending)| ending.len() <= 4).map_or(name, |(stem, _)| stem));
    [words.first(), words.last()].into_iter().flatten().any(|word| {
        let joined = ["db", "all", "data", "cache"].iter().find_map(|object| word.strip_suffix(object));
        is_among(word, verbs) || joined.is_some_and(|verb| is_among(verb, verbs))
    })
}

/// Whether the parts of a GET's path that are no ids say that it does more than read.
pub(super) fn path_acts(names: &[&str]) -> bool {
    // `/posts/create` is a form, and `/createdb` is not.
    let acts = |last: &&str| has_verb(ACTING, last) || (has_verb("create", last) && !mentions("create", last));
    names.iter().any(|name| has_verb(DESTROYING, name)) || names.last().is_some_and(acts)
}

/// Whether a parameter of a query says that its request does more than read, as `action=delete` and `delete=5` do.
pub(super) fn parameter_acts(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let destroys = has_verb(DESTROYING, value);
    if is_among(&name, ACTIONS) {
        let verb = &words(value)[0];
        return destroys || !(verb.is_empty() || is_listed(verb, SHOWING) || is_listed(verb, READING));
    }
    OVERRIDES.contains(&name.as_str())
        || is_among(&words(&name)[0], DESTROYING)
        || (destroys && !is_listed(&name, SEARCHES))
}

fn title_acts(title: &str) -> bool {
    let verb = &words(title)[0];
    let shows = is_listed(verb, SHOWING) || is_listed(verb, READING);
    let destroys = mentions(DESTROYING, title) && (!shows || mentions("and then", title));
    destroys || is_listed(verb, ACTING)
}

/// Whether the last part of a path says what to do with the collection before it, and so is no id.
pub(super) fn is_a_harmless_verb(segment: &str) -> bool {
    let verb = words(segment).join("_");
    [CREATING, READING, LOGGING_IN, "new token"].iter().any(|verbs| is_among(&verb, verbs))
}

/// The names and values of a table, of a list of tables, or of a text in the manner of a query.
fn pairs_of(value: &Value) -> Vec<(String, String)> {
    let text_of = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match value {
        Value::Object(members) => members.iter().map(|(name, member)| (name.clone(), text_of(member))).collect(),
        Value::Array(tables) => tables.iter().flat_map(pairs_of).collect(),
        Value::String(text) => form_urlencoded::parse(text.as_bytes()).into_owned().collect(),
        _ => Vec::new(),
    }
}

pub(super) fn is_a_setting(parameter: &str) -> bool {
    is_listed(&parameter.to_snake_case(), SETTINGS)
}

pub(super) fn is_a_wrapper(member: &str) -> bool {
    is_listed(member, WRAPPERS)
}

/// What a collection such as `/v1/categories` holds.
pub(super) fn singular(collection: &str) -> String {
    let name = collection.rsplit('/').next().unwrap_or(collection).to_snake_case();
    match (name.strip_suffix("ies"), name.strip_suffix("sses")) {
        (Some(stem), _) => format!("{stem}y"),
        (_, Some(stem)) => format!("{stem}ss"),
        _ => name.strip_suffix('s').unwrap_or(&name).to_owned(),
    }
}

/// Whether a member of a body says which `thing` is meant. A server may then replace that one.
pub(super) fn identifies(member: &str, thing: &str) -> bool {
    let member = member.to_snake_case();
    ["id", "uuid", "pk"].contains(&member.as_str()) || member.strip_suffix("_id") == Some(thing)
}

/// Whether a JSONPath into the reply to a create gives the new `thing`, and not its owner or the first of a list.
pub(super) fn selects_the_created(path: &str, thing: &str) -> bool {
    if path.contains('[') {
        return false;
    }
    let mut members: Vec<String> = path.split('.').skip(1).map(|member| member.to_snake_case()).collect();
    let last = members.pop().unwrap_or_default();
    let is_of_another = last.ends_with("_id") && !identifies(&last, thing);
    !is_of_another && members.iter().all(|member| member == thing || is_listed(member, WRAPPERS))
}

/// Whether a body, or what it wraps, has a constant id.
fn names_a_record(body: &Value, thing: &str) -> bool {
    match body {
        Value::Array(items) => items.iter().any(|item| names_a_record(item, thing)),
        Value::Object(members) => members.iter().any(|(name, member)| match member {
            Value::String(text) => identifies(name, thing) && !text.is_empty() && !is_made_by_the_plan(text),
            Value::Number(number) => {
                identifies(name, thing) && ![Some(0), Some(SEEDED_NUMBER)].contains(&number.as_u64())
            }
            _ => (singular(name) == thing || is_listed(name, WRAPPERS)) && names_a_record(member, thing),
        }),
        _ => false,
    }
}

fn is_made_by_the_plan(text: &str) -> bool {
    (text.contains("{{") && !text.contains("{{env.")) || text == SEEDED_NAME
}

impl DescribedRoute<'_> {
    /// What it creates or changes, such as `item`.
    pub fn thing(&self) -> String {
        singular(self.names.iter().rfind(|name| !is_listed(name, CREATING) && **name != "new").unwrap_or(&""))
    }

    /// The error is the reason why it is commented out.
    pub fn effect(&self) -> Result<RouteEffect, &'static str> {
        let query = self.query();
        if self.overrides_its_method(&query) {
            return Err("it asks to be taken for a request of another method");
        }
        let query_acts = query.iter().any(|(name, value)| parameter_acts(name, value));
        if ["GET", "HEAD", "OPTIONS"].contains(&self.method) {
            let acts = query_acts || path_acts(&self.names) || self.titles.iter().any(|title| title_acts(title));
            return if acts { Err(DOES_MORE_THAN_READ) } else { Ok(RouteEffect::Read) };
        }
        let is_own = self.has_own_id && !self.has_other_id;
        if self.method == "DELETE" || self.names.iter().chain(&self.titles).any(|name| mentions(DESTROYING, name)) {
            return Err(if is_own { "it deletes what the other calls need" } else { NOT_CREATED });
        }
        let things: Vec<String> = self.names.iter().rev().take(8).map(|name| singular(name)).collect();
        let query_has_id = query.iter().any(|(name, _)| things.iter().any(|thing| identifies(name, thing)));
        if self.has_other_id || query_acts || query_has_id || self.body_names_an_action() {
            return Err(NOT_CREATED);
        }
        if self.bodies().any(|body| things.iter().any(|thing| names_a_record(body, thing))) {
            return Err("its body has an id, so it may replace a record that the plan did not create");
        }
        if self.method == "POST" && !self.says_change() {
            if self.reads() {
                return Ok(RouteEffect::Read);
            } else if self.logs_in() {
                return Ok(RouteEffect::LogIn);
            } else if self.creates(&query) {
                return Ok(RouteEffect::Create);
            }
        }
        if is_own { Ok(RouteEffect::ChangeOwn) } else { Err(NOT_CREATED) }
    }

    fn last_words(&self) -> Vec<String> {
        words(self.names.last().unwrap_or(&""))
    }

    fn bodies(&self) -> impl Iterator<Item = &Value> {
        ["json", "form", "multipart", "body", "body_file"].into_iter().filter_map(|key| self.http?.get(key))
    }

    fn query(&self) -> Vec<(String, String)> {
        let Some(http) = self.http else { return Vec::new() };
        let in_path = http["path"].as_str().and_then(|path| path.split_once('?')).map_or("", |(_, query)| query);
        [pairs_of(&Value::from(in_path)), pairs_of(&http["query"])].concat()
    }

    fn overrides_its_method(&self, query: &[(String, String)]) -> bool {
        let mut pairs = query.to_vec();
        pairs.extend(self.bodies().chain(self.http.map(|http| &http["headers"])).flat_map(pairs_of));
        pairs.iter().any(|(name, _)| OVERRIDES.contains(&name.to_ascii_lowercase().as_str()))
            || self.bodies().filter_map(Value::as_str).any(|text| text.contains("\"_method\""))
    }

    fn body_names_an_action(&self) -> bool {
        let acts = |verb: &str| [DESTROYING, ACTING, CHANGING].iter().any(|verbs| has_verb(verbs, verb));
        self.bodies().flat_map(pairs_of).any(|(name, value)| is_among(&name, ACTIONS) && acts(&value))
    }

    fn says_change(&self) -> bool {
        let last = self.names.last().unwrap_or(&"");
        let has_any =
            |verbs: &&str| mentions(verbs, last) || self.titles.iter().any(|title| starts_or_ends_with(verbs, title));
        [ACTING, CHANGING].iter().any(has_any) || self.titles.iter().any(|title| mentions(REPLACING, title))
    }

    fn says_create(&self) -> bool {
        self.titles.iter().any(|title| is_listed(&words(title)[0], CREATING))
    }

    /// Whether its title has one of the verbs, or says no more than its path.
    fn title_fits(&self, verbs: &[&str]) -> bool {
        let Some(title) = self.titles.iter().find(|title| !title.is_empty()) else { return true };
        let in_path: Vec<String> = self.names.iter().flat_map(|name| words(name)).map(|word| singular(&word)).collect();
        let says_nothing = |word: &String| {
            word == "new"
                || is_listed(word, FILLERS)
                || in_path.contains(&singular(word))
                || word.bytes().all(|byte| byte.is_ascii_digit())
        };
        verbs.iter().any(|verbs| mentions(verbs, title)) || words(title).iter().all(says_nothing)
    }

    fn reads(&self) -> bool {
        is_among(&self.last_words().join("_"), READING)
            && !(self.has_own_id || self.has_items || self.answers_created || self.says_create())
            && self.title_fits(&[READING, SHOWING])
    }

    /// A token that is asked for with no credentials may take the place of the account's own.
    fn logs_in(&self) -> bool {
        let last_words = self.last_words();
        let is_credential = |name: &str| names_a_password(name) || ["grant_type", "client_secret"].contains(&name);
        let shows_login = self.bodies().flat_map(pairs_of).any(|(name, _)| is_credential(&name))
            || self.names.iter().chain(&self.titles).any(|name| is_listed(&words(name)[0], LOGGING_IN));
        let last_word = last_words.last().map_or("", String::as_str);
        shows_login && (last_word == "token" || is_among(last_word, LOGGING_IN))
    }

    fn creates(&self, query: &[(String, String)]) -> bool {
        let last_words = self.last_words();
        let last_word = last_words.last().map_or("", String::as_str);
        let logs_in = |name: &str, value: &str| mentions("key apikey token", name) && value.contains("{{env.");
        // A constant in the query may choose a record or turn on replacing, and a list is a change in bulk.
        let chooses = query
            .iter()
            .any(|(name, value)| !is_a_setting(name) && !logs_in(name, value) && !is_made_by_the_plan(value));
        let is_list = self.http.is_some_and(|http| {
            http["json"].is_array() || http["body"].as_str().is_some_and(|text| text.trim_start().starts_with('['))
        });
        if chooses || is_list || !self.title_fits(&[CREATING, FITS_A_CREATE]) {
            return false;
        }
        if is_listed(last_word, SINGLE) {
            return self.has_items && self.says_create();
        }
        let title_names_it = self.titles.iter().any(|title| mentions(&singular(last_word), title));
        let path_says_create = last_words == ["new"]
            || (is_listed(&last_words[0], CREATING) && (last_words.len() == 1 || last_words[0] != "add"));
        if self.has_items || path_says_create || (self.says_create() && (title_names_it || is_plural(last_word))) {
            return true;
        }
        (is_plural(last_word) || self.answers_created) && self.bodies().next().is_some() && !self.is_replaceable
    }
}
