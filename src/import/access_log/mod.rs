//! An access log: the GET routes, each with its share and a sample of its paths.

mod line;

pub(super) use line::opens;

use super::draft::{Draft, DraftOperation, DraftStep, InputKind};
use super::effect::{DOES_MORE_THAN_READ, parameter_acts, path_acts};
use super::secrets::{escaped, has_token, holds_secret, is_secret};
use crate::humanize::{count, counted, list, percent};
use indexmap::{IndexMap, IndexSet};
use line::Logged;
use rand::{RngExt as _, SeedableRng as _};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use std::cmp::Reverse;
use std::io::BufRead;

const MAX_PATH_BYTES: usize = 2 << 10;
/// Past this many patterns they are merged, and if that makes no room, new ones are only counted.
const MOST_PATTERNS: usize = 2_000;
const MOST_ROUTES: usize = 40;
const MOST_PATHS: usize = 1_000;
/// More names than this in one place are taken for values.
const MOST_NAMES: usize = 12;
const MOST_HOSTS: usize = 10;
const ANY: &str = "{id}";

/// The requests of one pattern.
#[derive(Default)]
struct RouteSample {
    requests: u64,
    /// Those with the lowest random ranks, which is a fair sample however routes are merged.
    sample: Vec<(u64, String)>,
}

impl RouteSample {
    fn absorb(&mut self, other: Self) {
        self.requests += other.requests;
        self.sample.extend(other.sample);
        if self.sample.len() > 2 * MOST_PATHS {
            self.trim(MOST_PATHS);
        }
    }

    fn trim(&mut self, most: usize) {
        self.sample.sort_unstable();
        self.sample.truncate(most);
    }
}

type Routes = IndexMap<Vec<String>, RouteSample>;

pub(super) fn read(mut input: impl BufRead) -> Result<Draft, String> {
    let (mut routes, mut skipped, mut line) = (Routes::new(), IndexMap::<(String, &str), u64>::new(), Vec::new());
    let (mut random, mut has_room) = (ChaCha8Rng::seed_from_u64(0), true);
    let mut hosts = IndexSet::new();
    while line::read(&mut input, &mut line).map_err(|error| format!("cannot be read: {error}"))? {
        let mut skip = |what: String, why| {
            let known = skipped.len() < 100 || skipped.contains_key(&(what.clone(), why));
            *skipped.entry((if known { what } else { "others".into() }, why)).or_default() += 1;
        };
        if line.trim_ascii().is_empty() {
            continue;
        }
        let logged = match successful_get(&line) {
            Ok(logged) => logged,
            Err((what, why)) => {
                skip(what, why);
                continue;
            }
        };
        if hosts.len() < MOST_HOSTS {
            hosts.extend(logged.host);
        }
        let (path, pattern) = without_secrets(&logged.target, &mut skip);
        let names: Vec<&str> = pattern.iter().map(String::as_str).filter(|name| !["", ANY].contains(name)).collect();
        let acts = path_acts(&names);
        if has_room && routes.len() == MOST_PATTERNS {
            merge_values(&mut routes);
            has_room = routes.len() < MOST_PATTERNS * 3 / 4;
        }
        if has_token(&path) || pattern.windows(2).any(|pair| pair[1] == ANY && precedes_a_secret(&pair[0])) {
            skip("paths with a token".into(), "a secret is never written");
        } else if acts {
            // Before routes are merged, after which it could be one of another route's paths.
            skip(format!("GET {}", pattern.join("/")), DOES_MORE_THAN_READ);
        } else if query_acts(&path) {
            skip(format!("some queries of GET {}", pattern.join("/")), "they say that they change something");
        } else if routes.len() < MOST_PATTERNS || routes.contains_key(&pattern) {
            routes
                .entry(pattern)
                .or_default()
                .absorb(RouteSample { requests: 1, sample: vec![(random.random(), path)] });
        } else {
            skip("further routes".into(), "the log has too many different ones");
        }
    }
    merge_values(&mut routes);
    let mut draft = draft(routes);
    if hosts.len() > 1 {
        let what = format!("the difference between hosts such as {}", list(hosts));
        draft.leave_out(&what, "a plan has one server; to import one host, pick its lines with grep");
    }
    for ((what, why), lines) in skipped {
        draft.leave_out(&format!("{what} ({})", counted(lines, "line")), why);
    }
    Ok(draft)
}

/// The error says what the line is, and why it is of no use.
fn successful_get(line: &[u8]) -> Result<Logged, (String, &'static str)> {
    let logged =
        Logged::of(line).ok_or(("other text".to_owned(), "it is no request with a method, a path and a status"))?;
    if logged.target.len() > MAX_PATH_BYTES {
        Err(("paths over 2 KiB".into(), "they are too long to keep"))
    } else if logged.method != "GET" {
        let route = pattern(&logged.target).join("/");
        let what = format!("{} {}", logged.method, if has_token(&route) { "" } else { &route });
        Err((what, "a log holds no bodies, so only GET is taken"))
    } else if [200, 204, 206, 304].contains(&logged.status) {
        Ok(logged)
    } else {
        Err((format!("GET with status {}", logged.status), "it was no success"))
    }
}

fn query_acts(target: &str) -> bool {
    let query = target.split_once('?').map_or("", |(_, query)| query);
    form_urlencoded::parse(query.as_bytes()).any(|(name, value)| parameter_acts(&name, &value))
}

fn precedes_a_secret(segment: &str) -> bool {
    is_secret(segment)
        || ["reset", "confirm", "verify", "invite", "activate", "tokens"].iter().any(|word| segment.contains(word))
}

/// The path, and its pattern.
fn without_secrets(target: &str, skip: &mut impl FnMut(String, &'static str)) -> (String, Vec<String>) {
    // Servers log a quote or a byte beyond ASCII as `\x22`.
    let target = target.replace("\\x", "%").replace("\\\"", "%22");
    let (path, query) = target.split_once('?').unwrap_or((&target, ""));
    let path = path.split(";jsessionid=").next().unwrap_or(path);
    let kept = query.split('&').filter(|pair| match form_urlencoded::parse(pair.as_bytes()).next() {
        Some((name, value)) if holds_secret(&name, &value) || has_token(&value) => {
            skip(format!("the query parameter {name}"), "it holds a secret, and is taken out of each path");
            false
        }
        found => found.is_some(),
    });
    let query = kept.collect::<Vec<_>>().join("&");
    (if query.is_empty() { path.into() } else { format!("{path}?{query}") }, pattern(path))
}

fn pattern(target: &str) -> Vec<String> {
    let is_value = |segment: &str| {
        let digits = segment.bytes().filter(u8::is_ascii_digit).count();
        let is_version =
            segment.strip_prefix('v').is_some_and(|number| number.len() < 4 && number.parse::<f32>().is_ok());
        (digits > 0 && !is_version && (digits > 2 || segment.starts_with(|c: char| c.is_ascii_digit())))
            || segment.len() > 30
    };
    let segments = target.split('?').next().unwrap_or(target).splitn(12, '/');
    segments.map(|segment| if is_value(segment) { ANY } else { segment }.to_owned()).collect()
}

/// Joins the routes that differ only in one place, if there are many of them.
fn merge_values(routes: &mut Routes) {
    for place in (1..routes.keys().map(Vec::len).max().unwrap_or(0)).rev() {
        let open = |pattern: &[String]| [&pattern[..place], &[ANY.to_owned()], &pattern[place + 1..]].concat();
        let mut siblings = IndexMap::<_, (usize, u64)>::new();
        for (pattern, route) in routes.iter().filter(|(pattern, _)| pattern.len() > place) {
            let (names, requests) = siblings.entry(open(pattern)).or_default();
            (*names, *requests) = (*names + 1, *requests + route.requests);
        }
        for (pattern, route) in std::mem::take(routes) {
            // One that stands out among its siblings is a route of its own, as `/items/search` is.
            let joins = |wider: &Vec<String>| {
                let (names, requests) = siblings[wider];
                names > MOST_NAMES * if place == 1 { 4 } else { 1 } && route.requests * 4 < requests
            };
            let wider = (pattern.len() > place).then(|| open(&pattern)).filter(joins);
            routes.entry(wider.unwrap_or(pattern)).or_default().absorb(route);
        }
    }
    // Memory stays bounded by keeping fewer paths of the routes that are too rare to be taken.
    routes.sort_by_cached_key(|_, route| Reverse(route.requests));
    for route in routes.values_mut().skip(4 * MOST_ROUTES) {
        route.trim(10);
    }
}

fn draft(routes: Routes) -> Draft {
    let (mut draft, total) =
        (Draft::new(InputKind::AccessLog), routes.values().map(|route| route.requests).sum::<u64>());
    for (rank, (pattern, mut route)) in routes.into_iter().enumerate() {
        let (label, share) = (format!("GET {}", pattern.join("/")), route.requests as f64 / total as f64);
        let weight = (share * 100.0).round() as u32;
        if rank >= MOST_ROUTES || (weight == 0 && rank > 0) {
            draft.leave_out(&label, &format!("it is too rare, with {} of the requests", percent(share)));
            continue;
        }
        route.trim(MOST_PATHS);
        let mut paths: Vec<String> = route.sample.into_iter().map(|(_, path)| path).collect();
        let step = DraftStep::new(label, json!({ "path": escaped(&paths[0]) }));
        if paths.iter().all(|path| *path == paths[0]) {
            paths.clear();
        }
        let about = Some(format!("{} of {} requests", count(route.requests), count(total)));
        draft.add(DraftOperation { about, weight: weight.max(1), paths, ..DraftOperation::of(step) });
    }
    draft
}
