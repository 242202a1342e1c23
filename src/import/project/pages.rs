//! The paths that an app may answer: the links of its home page, and the routes in its source.

use super::tree::SourceTree;
use crate::driver::html::{ParsedHtml, Selector};
use crate::import::effect::{parameter_acts, path_acts};
use crate::import::secrets::{has_token, is_secret};
use crate::secrets::has_marker;
use indexmap::IndexMap;
use regex::{Regex, regex};
use std::sync::LazyLock;
use url::{Position, Url};

/// A route as Express, Flask, Go, Spring, Actix, NestJS, Django and Rails declare one.
static ROUTE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r#"(?:\.(?:get|route|use|Get|GET|HandleFunc|Handle)|@(?:Get|Request)Mapping|#\[get|@Controller)\(\s*["'](?:GET )?(/[\w/-]*)["']"#,
        r#"|\bpath\(\s*["']([\w/-]+)["']|(?m:^)\s*(?:resources :|get ["']/?)([\w/-]+)(?:["',\s]|$)"#
    );
    Regex::new(pattern).expect("it is a regex")
});

/// More would leave each too few samples in a short trial.
const MOST_PAGES: usize = 12;

/// Whether a GET of it only shows a page. A path with a secret must not go into a plan.
fn is_a_page(url: &Url) -> bool {
    let names: Vec<&str> = url.path().split('/').filter(|name| name.contains(char::is_alphabetic)).collect();
    let is_a_file =
        regex!(r"(?i)\.(css|js|map|png|jpe?g|gif|svg|ico|webp|pdf|zip|gz|woff2?|mp[34])$").is_match(url.path());
    let query_acts = url.query_pairs().any(|(name, value)| parameter_acts(&name, &value) || is_secret(&name));
    !(is_a_file || path_acts(&names) || query_acts || has_token(url.as_str()) || has_marker(url.as_str()))
}

/// Keeps the first of those that differ only in their numbers.
fn distinct_pages(urls: impl Iterator<Item = Url>) -> Vec<String> {
    let mut shapes = IndexMap::new();
    for url in urls.filter(is_a_page) {
        let path = &url[Position::BeforePath..Position::AfterQuery];
        if path != "/" && path.len() < 500 {
            shapes.entry(regex!(r"\d+").replace_all(path, "0").into_owned()).or_insert(path.to_owned());
        }
    }
    shapes.into_values().take(MOST_PAGES).collect()
}

/// `home` is the address that the page came from.
pub(super) fn linked(home: &Url, html: &str) -> Vec<String> {
    let links = "a[href]:not([download]):not([data-method]):not([data-turbo-method]):not([data-confirm])";
    let (Ok(page), Some(links)) = (ParsedHtml::parse(html), Selector::parse(links)) else { return Vec::new() };
    let urls = page.select(&links).map_while(Result::ok).filter_map(|link| home.join(link.attr("href")?).ok());
    distinct_pages(urls.filter(|url| url.scheme().starts_with("http") && url.authority() == home.authority()))
}

/// Routes for GET without parameters. A router may be mounted under a prefix, so only a call shows which are real.
pub(super) fn in_source(tree: &SourceTree) -> Vec<String> {
    let route: &Regex = &ROUTE;
    let found = tree.code().flat_map(|(_, text)| route.captures_iter(text));
    let paths = found
        .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str().trim_start_matches('/').to_owned()));
    distinct_pages(
        paths
            .filter(|path| !path.starts_with("admin"))
            .filter_map(|path| Url::parse(&format!("http://app/{path}")).ok()),
    )
}
