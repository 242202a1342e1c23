//! One line of an access log, in any of the formats that are read.

use crate::import::json::whole_number;
use regex::bytes::regex;
use serde_json::Value;
use std::io::{self, BufRead};

const MAX_LINE_BYTES: usize = 16 << 10;

// The members of a JSON line, in lower case, with nothing but letters, and after the names of the objects around them.
// The earlier one counts, since nginx's `uri` has lost the query that its `request_uri` has.
const METHODS: &str = "method requestmethod httpmethod httprequestmethod reqmethod httprequestrequestmethod \
    clientrequestmethod verb";
const TARGETS: &str = "requesturi reqoriginalurl urloriginal httprequestrequesturl clientrequesturi httptarget requesturl \
    requrl httpurl url urlfull fullpath requestpath uri path urlpath httppath reqpath httprequestpath httprequesturi";
const QUERIES: &str = "args query querystring urlquery requestquery httpquery";
const STATUSES: &str = "status statuscode responsestatus responsecode responsestatuscode resstatuscode resstatus \
    httpstatus httpstatuscode httpresponsestatuscode httprequeststatus downstreamstatus edgeresponsestatus response code";
const HOSTS: &str = "host requesthost httphost clientrequesthost authority";
const REQUEST_LINES: &str = "request requestline";
/// Docker and many libraries wrap a line of text.
const MESSAGES: &str = "log message msg event textpayload";

pub(super) struct Logged {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub status: u16,
    pub host: Option<String>,
}

/// Whether these are the first bytes of a log. Other lines may come first, such as a server's greeting.
pub(in crate::import) fn opens(opening: &[u8]) -> bool {
    let mut lines = opening.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).peekable();
    // A JSON document that takes several lines may have a request on one of them.
    let opens_a_document = |first: &&[u8]| first.starts_with(b"{") && !first.trim_ascii_end().ends_with(b"}");
    !lines.peek().is_some_and(opens_a_document)
        && lines.any(|line| line.len() <= MAX_LINE_BYTES && Logged::of(line).is_some())
}

/// Keeps the start of the next line, whichever way it ends. Says whether there was one.
pub(super) fn read(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    loop {
        let buffer = input.fill_buf()?;
        if buffer.is_empty() {
            return Ok(!line.is_empty());
        }
        let end = memchr::memchr2(b'\n', b'\r', buffer);
        let length = end.unwrap_or(buffer.len());
        line.extend_from_slice(&buffer[..length.min(MAX_LINE_BYTES - line.len())]);
        input.consume(length + usize::from(end.is_some()));
        if end.is_some() {
            return Ok(true);
        }
    }
}

impl Logged {
    pub fn of(line: &[u8]) -> Option<Self> {
        // `docker compose logs` and syslog put their own words first.
        let json = line
            .iter()
            .position(|byte| b"{\"".contains(byte))
            .map(|start| &line[start..])
            .filter(|rest| rest.starts_with(b"{"));
        match json.and_then(|json| serde_json::from_slice::<Value>(json).ok()) {
            Some(record) => Self::of_json(&record),
            None => Self::of_text(line),
        }
    }

    fn of_text(line: &[u8]) -> Option<Self> {
        let colour = regex!(r"\x1b\[[0-9;]*m");
        let line = colour.replace_all(line, &b""[..]);
        let text = |bytes| str::from_utf8(bytes).ok();
        // The common and the combined format, and what uvicorn, Django and Flask print. Each has its own start.
        let request_then_status = regex!(r#"(?-u)^[^"]*"([A-Z]+) (\S+)(?: HTTP/[\d.]+)?" (\d{3})(?:\s|$)"#);
        if let Some(found) = request_then_status.captures(&line) {
            let [method, target, status] = found.extract().1;
            // With a host, it is someone who took the server for a proxy.
            return Self::new(text(method)?, text(target)?, text(status)?.parse().ok()?)
                .filter(|logged| logged.host.is_none());
        }
        // AWS's load balancers: their own status, the server's, two sizes, and a request with its host.
        let status_then_request = regex!(r#"(?-u)^[^"]* (\d{3}) (?:\d+|-) \d+ \d+ "([A-Z]+) (\S+) HTTP/[\d.]+""#);
        let [status, method, target] = status_then_request.captures(&line)?.extract().1;
        Self::new(text(method)?, text(target)?, text(status)?.parse().ok()?)
    }

    fn of_json(record: &Value) -> Option<Self> {
        let mut members = Vec::new();
        flatten(record, "", &mut members);
        let members = &members;
        let named = |names: &'static str| {
            names
                .split(' ')
                .filter_map(move |name| members.iter().find(|(known, _)| known == name).map(|(_, value)| *value))
        };
        let texts =
            |names| named(names).filter_map(Value::as_str).map(str::trim).filter(|text| !["", "-"].contains(text));
        let request_line = regex!(r"(?-u)^([A-Z]+) (\S+)(?: HTTP/[\d.]+)?$");
        let of_members = || {
            let status = named(STATUSES).filter_map(whole_number).find(|status| (100..600).contains(status))? as u16;
            let mut logged = match texts(REQUEST_LINES).find_map(|line| request_line.captures(line.as_bytes())) {
                Some(found) => Self::new(str::from_utf8(&found[1]).ok()?, str::from_utf8(&found[2]).ok()?, status)?,
                None => {
                    let method = texts(METHODS).next()?;
                    texts(TARGETS).find_map(|target| Self::new(method, target, status))?
                }
            };
            if !logged.target.contains('?')
                && let Some(query) = texts(QUERIES).next()
            {
                let target = format!("{}?{}", logged.target, query.trim_start_matches('?'));
                logged.target = Self::new(&logged.method, &target, status)?.target;
            }
            logged.host = logged.host.or_else(|| texts(HOSTS).next().map(str::to_owned));
            Some(logged)
        };
        of_members().or_else(|| texts(MESSAGES).find_map(|message| Self::of_text(message.as_bytes())))
    }

    fn new(method: &str, target: &str, status: u16) -> Option<Self> {
        let (host, target) = match target.strip_prefix("http://").or_else(|| target.strip_prefix("https://")) {
            Some(rest) => {
                let (authority, target) = rest.split_at(rest.find('/')?);
                let host = authority.rsplit('@').next().unwrap_or(authority);
                (Some(host.trim_end_matches(":80").trim_end_matches(":443").to_owned()), target)
            }
            None => (None, target),
        };
        let is_request = target.starts_with('/')
            && !target.contains(char::is_control)
            && method.bytes().all(|byte| byte.is_ascii_alphabetic());
        is_request.then(|| Self { method: method.to_ascii_uppercase(), target: target.into(), status, host })
    }
}

/// Every string and number, under its whole name.
fn flatten<'a>(value: &'a Value, outer: &str, found: &mut Vec<(String, &'a Value)>) {
    for (name, member) in value.as_object().into_iter().flatten() {
        let letters = name.chars().filter(char::is_ascii_alphabetic).map(|letter| letter.to_ascii_lowercase());
        let name: String = outer.chars().chain(letters).collect();
        // No name that is looked for is longer.
        if name.len() > 32 {
            continue;
        }
        match member {
            Value::Object(_) => flatten(member, &name, found),
            _ => found.push((name, member)),
        }
    }
}
