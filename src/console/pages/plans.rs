//! The first page: the plans to choose from.

use super::layout::{MistakeView, PageLayout, Tab, address};
use crate::console::app::{App, HttpResult};
use crate::humanize;
use crate::service::{PlanEntry, Plans, Root};
use askama::Template;
use axum::extract::State;

const MOST_NAMES: usize = 8;

#[derive(Template)]
#[template(path = "console/plans.html")]
struct PlansPage {
    root: String,
    plans: Vec<Card>,
    /// TOML files that do not look like plans.
    others: Vec<Card>,
    is_truncated: bool,
}

struct Card {
    path: String,
    address: String,
    facts: Vec<(&'static str, String)>,
    mistake: Option<MistakeView>,
}

pub(super) async fn page(State(app): State<App>) -> HttpResult {
    app.blocking(|app| {
        let root = app.root()?;
        let Plans { plans, truncated } = root.plans();
        let cards =
            |foreign: bool| plans.iter().filter(|plan| plan.foreign == foreign).map(|plan| card(root, plan)).collect();
        let page = PlansPage {
            root: root.path().display().to_string(),
            plans: cards(false),
            others: cards(true),
            is_truncated: truncated,
        };
        Ok(PageLayout::new(app, Tab::Plans, "Plans").around(page))
    })
    .await
}

fn card(root: &Root, PlanEntry { path, outline, error, .. }: &PlanEntry) -> Card {
    let named = |label, names: Vec<&String>| {
        let rest = (names.len() > MOST_NAMES).then(|| format!("{} more", names.len() - MOST_NAMES));
        (!names.is_empty())
            .then(|| (label, humanize::list(names.iter().take(MOST_NAMES).map(ToString::to_string).chain(rest))))
    };
    let facts = [
        named("Servers", outline.targets.iter().collect()),
        named("Workloads", outline.workloads.iter().collect()),
        named("Variables", outline.vars.keys().collect()),
    ];
    Card {
        path: path.clone(),
        address: address("/new", [("plan", path.as_str())]),
        facts: facts.into_iter().flatten().collect(),
        mistake: error.as_ref().map(|error| MistakeView::of(root, path, error)),
    }
}
