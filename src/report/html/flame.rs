//! A flame graph as nested boxes, so that it needs no script: while the page's one popover is open, the box with the
//! focus is widened, and the browser closes a popover on Escape.

use crate::analysis::Extent;
use crate::humanize;
use crate::record::Stacks;
use crate::report::view::profile::{signed_time, time};
use crate::report::{Profile, ProfileChange};
use askama::Template;
use std::collections::HashMap;

/// As a share of the whole. A narrower box is not drawn.
const NARROWEST: f64 = 0.002;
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
    /// With a base, the colours show where the functions that `grown` lists spend more. It draws the `most` widest boxes.
    pub fn of(profile: &Profile, base: Option<&Profile>, grown: &[&ProfileChange], most: usize) -> Option<Self> {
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
                Some(scales) => changed(node, scales, is_shown_to_grow(&nodes, at, grown)),
                None => plain(node, profile.us_per_op),
            };
            frames.push(FlameFrame {
                name: humanize::cut(node.name, LONGEST_NAME),
                figures,
                class,
                // Rounded down, so that a row never overflows.
                width: (node.total[0] / nodes[node.parent].total[0] * 1e4 + 1e-6).floor() / 1e2,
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

/// Whether it, or a caller whose time includes it, grew by more than sampling noise.
fn is_shown_to_grow(nodes: &[Node<'_>], at: usize, grown: &[&ProfileChange]) -> bool {
    let mut chain = std::iter::successors(Some(at), |&at| (at > 0).then_some(nodes[at].parent));
    chain.any(|link| {
        grown.iter().any(|change| change.name == nodes[link].name && (link == at || change.extent != Extent::OwnCode))
    })
}

fn changed(node: &Node<'_>, (now, before): (f64, f64), is_proven: bool) -> (String, &'static str) {
    let growth = node.own[0] * now - node.own[1] * before;
    let class = match growth / before {
        share if is_proven && share >= CHANGES[1] => "much-more",
        share if is_proven && share >= CHANGES[0] => "more",
        _ => "same",
    };
    (
        format!("{} to {}; own time {}", time(node.total[1] * before), time(node.total[0] * now), signed_time(growth)),
        class,
    )
}
