//! A flame graph as nested boxes, so that focus alone can zoom it, with no script.

use crate::humanize;
use crate::record::Stacks;
use crate::report::Profile;
use crate::report::view::profile::{signed_time, time};
use askama::Template;
use std::collections::HashMap;

/// Shares of the whole: a narrower box is not drawn, and the Tab key passes over those under the second.
const NARROWEST: f64 = 0.002;
const NARROWEST_FOR_TAB: f64 = 0.02;
/// Browsers stop nesting elements at about 500.
const DEEPEST: usize = 256;
const LONGEST_NAME: usize = 100;
/// The changes in a function's own time, as shares of the base's whole, that get a pale and a strong colour.
const CHANGES: [f64; 2] = [0.01, 0.04];
const HUES: [&str; 4] = ["hue-1", "hue-2", "hue-3", "hue-4"];

#[derive(Template)]
#[template(path = "report/flame.html")]
pub struct Flame {
    is_differential: bool,
    /// Each caller before what it calls.
    frames: Vec<FlameFrame>,
}

struct FlameFrame {
    name: String,
    figures: String,
    class: &'static str,
    /// In percent of its caller's.
    width: f64,
    is_tab_stop: bool,
    /// How many boxes end after it, its own included.
    ends: usize,
}

/// One function under one chain of callers. The first of each two figures is the profile's, and the second the base's.
#[derive(Default)]
struct Node<'a> {
    name: &'a str,
    parent: usize,
    depth: usize,
    total: [f64; 2],
    own: [f64; 2],
}

/// The root first, and each caller before what it calls. The figures are shares.
fn tree<'a>(sides: &[&'a Stacks]) -> Vec<Node<'a>> {
    let (mut nodes, mut positions) = (vec![Node { name: "all", total: [1.0; 2], ..Node::default() }], HashMap::new());
    for (side, stacks) in sides.iter().enumerate() {
        let all = stacks.samples() as f64;
        for (frames, count) in stacks.iter() {
            let mut at = 0;
            for name in frames.take(DEEPEST) {
                let node = Node { name, parent: at, depth: nodes[at].depth + 1, ..Node::default() };
                at = *positions.entry((at, name)).or_insert_with(|| {
                    nodes.push(node);
                    nodes.len() - 1
                });
                nodes[at].total[side] += count as f64 / all;
            }
            nodes[at].own[side] += count as f64 / all;
        }
    }
    nodes
}

impl Flame {
    /// With a base, the colours show how each function's own time changed. It draws the `most` widest boxes.
    pub fn of(profile: &Profile, base: Option<&Profile>, most: usize) -> Option<Self> {
        let scales = base.map(|base| profile.us_per_op.zip(base.us_per_op));
        if profile.samples == 0 || scales == Some(None) {
            return None;
        }
        let nodes = tree(&[Some(profile), base].into_iter().flatten().map(|of| &of.stacks).collect::<Vec<_>>());
        // The sort is stable, so a caller stays ahead of what it calls.
        let mut widest: Vec<usize> = (1..nodes.len()).filter(|&at| nodes[at].total[0] >= NARROWEST).collect();
        widest.sort_by(|&a, &b| nodes[b].total[0].total_cmp(&nodes[a].total[0]));
        let mut called: HashMap<usize, Vec<usize>> = HashMap::new();
        for at in widest.into_iter().take(most) {
            called.entry(nodes[at].parent).or_default().push(at);
        }
        let (mut frames, mut ahead) = (Vec::new(), vec![0]);
        while let Some(at) = ahead.pop() {
            ahead.extend(called.get(&at).into_iter().flatten().rev());
            let node = &nodes[at];
            let (figures, class) = match scales.flatten() {
                Some(scales) => changed(node, scales),
                None => plain(node, profile.us_per_op),
            };
            frames.push(FlameFrame {
                name: humanize::cut(node.name, LONGEST_NAME),
                figures,
                class,
                // Rounded down, so that a row never overflows.
                width: (node.total[0] / nodes[node.parent].total[0] * 1e4 + 1e-6).floor() / 1e2,
                is_tab_stop: node.total[0] >= NARROWEST_FOR_TAB,
                ends: node.depth + 1 - ahead.last().map_or(0, |&next| nodes[next].depth),
            });
        }
        Some(Self { is_differential: base.is_some(), frames })
    }
}

fn plain(node: &Node<'_>, us_per_op: Option<f64>) -> (String, &'static str) {
    let times = us_per_op.map(|us| format!(", {}; own time {}", time(node.total[0] * us), time(node.own[0] * us)));
    let hue = node.name.bytes().map(usize::from).sum::<usize>() % HUES.len();
    (humanize::percent(node.total[0]) + &times.unwrap_or_default(), HUES[hue])
}

fn changed(node: &Node<'_>, (now, before): (f64, f64)) -> (String, &'static str) {
    let growth = node.own[0] * now - node.own[1] * before;
    let class = match growth / before {
        share if share >= CHANGES[1] => "much-more",
        share if share >= CHANGES[0] => "more",
        share if share <= -CHANGES[1] => "much-less",
        share if share <= -CHANGES[0] => "less",
        _ => "same",
    };
    (
        format!("{} to {}; own time {}", time(node.total[1] * before), time(node.total[0] * now), signed_time(growth)),
        class,
    )
}
