//! A browser's recording: one flow, as a new visitor would make it.

mod correlation;
mod credentials;
mod entry;
mod offers;
mod posted;

use super::distinct::{ChangedField, make_distinct};
use super::draft::{Draft, DraftOperation, DraftStep, InputKind};
use super::recorded::{Translator, header, of_commonest_origin, share_one_login};
use super::secrets::{PASSWORD, Redactor};
use crate::humanize::{counted, list};
use crate::plan::target::MAX_STEPS;
use correlation::Replies;
use entry::Exchange;
use indexmap::IndexSet;
use offers::Offers;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::HashMap;
use url::Url;

/// A shorter gap is the browser's own work.
const SHORTEST_THOUGHT_MS: f64 = 300.0;
const LONGEST_THOUGHT_MS: f64 = 10_000.0;

pub(super) fn read(log: &Value) -> Result<Draft, String> {
    let entries =
        log["entries"].as_array().ok_or("is no HAR file, since `log.entries` is not a list; save it again")?;
    let (mut draft, mut redactor) = (Draft::new(InputKind::Har), Redactor::default());
    let mut all: Vec<Exchange> = entries.iter().filter_map(Exchange::of).collect();
    if all.len() < entries.len() {
        draft.leave_out(&counted((entries.len() - all.len()) as u64, "request"), "there is no HTTP address");
    }
    all.sort_by(|a, b| a.start_ms.total_cmp(&b.start_ms));
    draft.origin = main_site(&all);
    let may_be_sanitized = credentials::are_absent(&all);
    let mut exchanges = chosen(all, &mut draft, &mut redactor);
    let logs_in = exchanges.iter().any(Exchange::sends_a_password);
    if may_be_sanitized {
        draft.login_advice = Some(credentials::ADVICE);
        let has_token = credentials::restore_token(&mut exchanges, &mut draft);
        if has_token || logs_in || log["creator"]["name"] == "WebInspector" {
            draft.advise_on_login();
        }
    }
    credentials::keep_needed_cookies(&mut exchanges, &mut draft);
    let offers: Vec<Offers> = exchanges.iter().map(Offers::of).collect();
    let visit = Visit { exchanges: &exchanges, offers: &offers, gets_own_cookies: may_be_sanitized || logs_in };
    // The first pass meets every secret, so that the second knows it wherever it stands.
    visit.steps(&mut Draft::new(InputKind::Har), &mut redactor);
    let mut steps = visit.steps(&mut draft, &mut redactor);
    make_names_distinct(&mut steps, &mut draft);
    let lacks_its_codings = |exchange: &Exchange| {
        header(&exchange.reply_headers, "content-encoding").is_some()
            && header(&exchange.request.headers, "accept-encoding").is_none()
    };
    if exchanges.iter().any(lacks_its_codings) {
        draft.connection.insert("headers".into(), json!({ "Accept-Encoding": "gzip" }));
    }
    let recorded_ms: f64 = exchanges.iter().map(|exchange| exchange.length_ms).sum();
    let objective = json!({ "p95_ms": (recorded_ms * 3.0 / 1e3).ceil().clamp(1.0, 3600.0) as u64 * 1_000 });
    let keys = [("new_session".to_owned(), true.into()), ("objective".to_owned(), objective)].into_iter().collect();
    let about = format!(
        "One visit. Its objective is for all of its calls together, which took {recorded_ms:.0} ms as recorded"
    );
    draft.add(DraftOperation { name: "visit".into(), about: Some(about), keys, steps, weight: 1, paths: Vec::new() });
    Ok(draft)
}

/// Of the hosts of the first page's site, the one with the most requests: an application's API may have its own.
fn main_site(all: &[Exchange]) -> Option<Url> {
    let site = |url: &Url| {
        url.domain().filter(|name| name.contains('.')).map(|name| name.rsplit('.').take(2).collect::<String>())
    };
    let usable: Vec<_> = all.iter().filter(|exchange| !exchange.is_static && exchange.obstacle().is_none()).collect();
    let first_site = site(&usable.iter().find(|exchange| exchange.status < 300).or(usable.first())?.request.url);
    of_commonest_origin(usable.iter().map(|other| &other.request.url).filter(|url| site(url) == first_site))
}

fn chosen(all: Vec<Exchange>, draft: &mut Draft, redactor: &mut Redactor) -> Vec<Exchange> {
    let (mut kept, mut static_files, mut hosts) = (Vec::new(), 0, IndexSet::new());
    for exchange in all {
        let origin = exchange.request.url.origin();
        if exchange.is_static {
            static_files += 1;
        } else if draft.origin.as_ref().is_some_and(|main| main.origin() != origin) {
            hosts.insert(origin);
        } else if kept.len() == MAX_STEPS {
            draft.leave_out(&exchange.request.label(redactor), &format!("a flow has at most {MAX_STEPS} calls"));
        } else if let Some(why) = exchange.obstacle() {
            draft.leave_out(&exchange.request.label(redactor), &why);
        } else {
            kept.push(exchange);
        }
    }
    for host in hosts {
        draft.leave_out(&host.ascii_serialization(), "it is another host");
    }
    if static_files > 0 {
        draft.leave_out(&counted(static_files, "static file"), "images, styles, scripts and fonts are not taken");
    }
    kept
}

struct Visit<'a> {
    exchanges: &'a [Exchange],
    /// Of each exchange's reply.
    offers: &'a [Offers],
    /// The flow sends no recorded cookie, so a header that repeats one must repeat the server's.
    gets_own_cookies: bool,
}

impl Visit<'_> {
    fn steps(&self, draft: &mut Draft, redactor: &mut Redactor) -> Vec<DraftStep> {
        let (mut steps, replies, mut last_end) = (Vec::<DraftStep>::new(), RefCell::new(Replies::default()), f64::MIN);
        let lookup = |name: &str, value: &str| match replies.borrow_mut().placeholder(name, value) {
            None if self.gets_own_cookies => credentials::copied_cookie(name),
            found => found,
        };
        let shares_login = share_one_login(self.exchanges.iter().map(|exchange| &exchange.request));
        let mut translator = Translator::new(redactor, draft, &lookup, shares_login);
        for (exchange, offers) in self.exchanges.iter().zip(self.offers) {
            replies.borrow_mut().path = exchange.request.url.path();
            let mut step = match translator.step(&exchange.request) {
                Ok(step) => step,
                Err(why) => {
                    translator.draft.leave_out(&exchange.request.label(translator.redactor), &why);
                    continue;
                }
            };
            if let Some(doubt) = &exchange.body_doubt {
                translator.draft.leave_out(&format!("the exact body of {}", step.label), doubt);
            }
            if let Some(why) = &offers.unread {
                translator.draft.leave_out(&format!("the values in the reply to {}", step.label), why);
            }
            // Each hop of a redirect is a step, since the recording shows what became of it.
            if exchange.status >= 300 && exchange.status != 304 {
                step.keys = json!({ "http": step.keys["http"].take(), "expect": { "status": exchange.status } });
            }
            if let Some(before) = steps.last_mut() {
                add_pause(before, exchange.start_ms - last_end, translator.draft);
            }
            last_end = last_end.max(exchange.start_ms + exchange.length_ms);
            replies.borrow_mut().add(exchange, offers);
            steps.push(step);
        }
        if replies.borrow().is_exhausted() {
            draft.leave_out("further captures", "the recording is too large to look for every value in every reply");
        }
        for (step, name, select) in replies.take().captures() {
            steps[step].keys["capture"][name] = select;
        }
        steps
    }
}

fn add_pause(step: &mut DraftStep, length_ms: f64, draft: &mut Draft) {
    if length_ms >= SHORTEST_THOUGHT_MS {
        step.keys["think"] = format!("{}s", (length_ms.min(LONGEST_THOUGHT_MS) / 100.0).round() / 10.0).into();
    }
    if length_ms > LONGEST_THOUGHT_MS + 50.0 {
        let rest = format!("{:.1} s of the pause after {}", (length_ms - LONGEST_THOUGHT_MS) / 1e3, step.label);
        draft.leave_out(&rest, "a pause is cut to 10 s");
    }
}

/// Every visit would otherwise create the same thing. A name that is sent again changes in the same way.
fn make_names_distinct(steps: &mut [DraftStep], draft: &mut Draft) {
    let mut changed = HashMap::<String, String>::new();
    for step in steps {
        step.change_body(|_, text| changed.get(text).map_or(text, String::as_str).into());
        let is_called = |words: &[&str]| words.iter().any(|word| step.label.contains(word));
        let signs_up = is_called(&["regist", "signup", "sign_up", "sign-up", "add", "create"]);
        let logs_in = step.uses("env.").iter().any(|name| name.starts_with(PASSWORD)) && !signs_up;
        if step.keys["http"]["method"] != "POST" || !step.writes() || logs_in || is_called(&["search", "filter"]) {
            continue;
        }
        let mut fields = IndexSet::new();
        for ChangedField { field, old, new } in make_distinct(step) {
            fields.insert(format!("`{field}`"));
            changed.insert(old, new);
        }
        if !fields.is_empty() {
            let what = format!("the recorded {} of {}", list(fields), step.label);
            draft.leave_out(&what, "{{unique}} is added, so that every visit can create its own");
        }
    }
}
