//! A chart as inline SVG. Positions are percentages, so the plot fits any width while its text keeps its size.

use super::axis::{Axis, compact, is_drawable};
use crate::report::view::{Cell, row_names};
use askama::Template;

/// What fits a phone.
const LONGEST_ROW_NAME: usize = 40;
/// Dots within these percentages of the plot cannot be pointed at one by one, so they share a tip.
const TOO_CLOSE: Spot = Spot { x: 1.0, y: 2.0 };
/// In percent of the plot, so that the shortest call still shows.
const NARROWEST_BAR: f64 = 0.4;
const MOST_IN_A_TIP: usize = 4;

#[derive(Default, Template)]
#[template(path = "report/chart.html")]
pub struct Chart {
    /// Which sort of chart this is, as a class name.
    kind: &'static str,
    title: String,
    x_title: String,
    x: Axis,
    y: Axis,
    keys: Vec<LegendEntry>,
    areas: Vec<Area>,
    paths: Vec<Path>,
    lines: Vec<RuledLine>,
    dots: Vec<Placed>,
    tips: Vec<Tip>,
    labels: Vec<Label>,
    pub caption: String,
    /// Beside the title, for one chart that matters among several.
    pub verdict: Option<Cell>,
    /// For a chart with a row for each item, how many there are.
    pub rows: Option<usize>,
}

/// One measurement.
#[derive(Clone, Default)]
pub struct Dot {
    pub x: f64,
    pub y: f64,
    /// The ends of its interval, each as x and y.
    pub bar: Option<[[f64; 2]; 2]>,
    pub shape: PointStyle,
    /// A line leads here from the dot before.
    pub joined: bool,
    /// Its full figures, shown on hover, focus and touch.
    pub tip: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum PointStyle {
    #[default]
    Solid,
    Hollow,
    Diamond,
    /// Points up: the true figure is at least this.
    Triangle,
}

/// An entry of the legend: a line in the class's colour, or a shape.
struct LegendEntry {
    class: &'static str,
    shape: Option<PointStyle>,
    label: String,
}

/// Percentages of the plot, from its top left.
#[derive(Clone, Copy)]
struct Spot {
    x: f64,
    y: f64,
}

struct Area {
    class: &'static str,
    corner: Spot,
    width: f64,
    height: f64,
}

struct Path {
    class: &'static str,
    points: String,
}

struct RuledLine {
    class: &'static str,
    role: &'static str,
    from: Spot,
    to: Spot,
}

struct Placed {
    class: &'static str,
    at: Spot,
    shape: PointStyle,
}

struct Tip {
    at: Spot,
    texts: Vec<String>,
}

struct Label {
    class: &'static str,
    at: Spot,
    anchor: &'static str,
    text: String,
}

impl Dot {
    pub fn with_interval(self, interval: Option<[f64; 2]>) -> Self {
        Self { bar: interval.map(|bounds| bounds.map(|y| [self.x, y])), ..self }
    }

    /// Every height that the dot and its bar reach.
    pub fn heights(&self) -> impl Iterator<Item = f64> {
        self.bar.into_iter().flatten().map(|end| end[1]).chain([self.y])
    }
}

impl PointStyle {
    fn svg(self) -> &'static str {
        match self {
            Self::Solid => r#"<circle r="3.5"/>"#,
            Self::Hollow => r#"<circle class="hollow" r="3.5"/>"#,
            Self::Diamond => r#"<path class="hollow diamond" d="M0-5 5 0 0 5-5 0z"/>"#,
            Self::Triangle => r#"<path class="hollow triangle" d="M0-5 5 5H-5z"/>"#,
        }
    }
}

/// Two decimals are a tenth of a pixel.
fn percent(share: f64) -> f64 {
    (share * 1e4).round() / 1e2
}

impl Chart {
    pub fn new(kind: &'static str, title: impl Into<String>, x_title: impl Into<String>, x: Axis, y: Axis) -> Self {
        let scale = |axis: &Axis| if axis.is_logarithmic() { " (log scale)" } else { "" };
        Self { kind, title: title.into() + scale(&y), x_title: x_title.into() + scale(&x), x, y, ..Self::default() }
    }

    /// A chart with a row for each item. Its name stands over the row, where a phone has room for it too.
    pub fn of_rows(
        kind: &'static str,
        title: impl Into<String>,
        x_title: &str,
        x: Axis,
        names: impl Iterator<Item = String>,
    ) -> Self {
        let names: Vec<String> = names.collect();
        let short = names.iter().map(|name| {
            row_names::kept_apart(name, &names, LONGEST_ROW_NAME)
                .unwrap_or_else(|| crate::humanize::cut(name, LONGEST_ROW_NAME))
        });
        let labels: Vec<_> = (0..).map(Self::row).zip(short).collect();
        Self {
            rows: Some(labels.len()),
            ..Self::new(kind, title, x_title, x, Axis::spanning(-(labels.len() as f64), 0.0).labelled(labels))
        }
    }

    pub fn star(&mut self, row: usize) {
        self.y.ticks[row].label.insert_str(0, "★ ");
    }

    /// The height of a row.
    pub fn row(row: usize) -> f64 {
        -(row as f64) - 0.7
    }

    /// An infinite figure stands for the plot's edge.
    fn spot(&self, [x, y]: [f64; 2]) -> Spot {
        Spot { x: percent(self.x.at(x)), y: percent(1.0 - self.y.at(y)) }
    }

    pub fn key(&mut self, class: &'static str, label: impl Into<String>) {
        self.keys.push(LegendEntry { class, shape: None, label: label.into() });
    }

    /// Explains a shape, if any dot has it.
    pub fn shape_key(&mut self, shape: PointStyle, label: &str) {
        if self.dots.iter().any(|dot| dot.shape == shape) {
            self.keys.push(LegendEntry { class: "ink", shape: Some(shape), label: label.into() });
        }
    }

    pub fn dots(&mut self, class: &'static str, dots: impl IntoIterator<Item = Dot>) {
        let mut previous = None;
        for dot in dots.into_iter().filter(|dot| is_drawable(dot.x) && is_drawable(dot.y)) {
            let at = self.spot([dot.x, dot.y]);
            if let Some(from) = previous.replace(at)
                && dot.joined
            {
                self.lines.push(RuledLine { class, role: "slope", from, to: at });
            }
            if let Some([from, to]) = dot.bar {
                self.lines.push(RuledLine { class, role: "interval", from: self.spot(from), to: self.spot(to) });
            }
            self.dots.push(Placed { class, at, shape: dot.shape });
            self.tip(at, dot.tip);
        }
    }

    fn tip(&mut self, at: Spot, text: String) {
        let is_here = |tip: &&mut Tip| (tip.at.x - at.x).abs() < TOO_CLOSE.x && (tip.at.y - at.y).abs() < TOO_CLOSE.y;
        match self.tips.iter_mut().rev().find(is_here).filter(|tip| tip.texts.len() < MOST_IN_A_TIP) {
            Some(tip) if tip.texts.contains(&text) => {}
            Some(tip) => tip.texts.push(text),
            None => self.tips.push(Tip { at, texts: vec![text] }),
        }
    }

    /// Shades a stretch of the horizontal axis, with its meaning in the legend and its ends written above.
    pub fn band(&mut self, ends: [f64; 2], meaning: String) {
        self.area("knee", ends, EVERYWHERE);
        self.key("band", meaning);
        for (x, anchor) in ends.into_iter().zip(["end", "start"]).filter(|(x, _)| x.is_finite()) {
            self.labels.push(Label { class: "knee", at: self.spot([x, f64::INFINITY]), anchor, text: compact(x) });
        }
    }

    /// A line through the points. The class decides whether it is filled.
    pub fn path(&mut self, class: &'static str, points: impl IntoIterator<Item = [f64; 2]>) {
        let spots = points.into_iter().map(|point| self.spot(point));
        let mut points: Vec<String> = spots.map(|spot| format!("{},{}", spot.x, spot.y)).collect();
        points.dedup();
        self.paths.push(Path { class, points: points.join(" ") });
    }

    /// A shaded rectangle behind the data.
    pub fn area(&mut self, class: &'static str, x: [f64; 2], y: [f64; 2]) {
        let (corner, far) = (self.spot([x[0], y[1]]), self.spot([x[1], y[0]]));
        let length = |from: f64, to: f64| percent((to - from).max(0.0) / 100.0);
        self.areas.push(Area { class, corner, width: length(corner.x, far.x), height: length(corner.y, far.y) });
    }

    /// A stretch of a row.
    pub fn bar(&mut self, class: &'static str, row: usize, x: [f64; 2], tip: String) {
        let [from, to] = x.map(|x| self.spot([x, Self::row(row)]));
        self.lines.push(RuledLine { class, role: "bar", from, to: Spot { x: to.x.max(from.x + NARROWEST_BAR), ..to } });
        self.tip(Spot { x: f64::midpoint(from.x, to.x), ..from }, tip);
    }

    pub fn horizontal_rule(&mut self, class: &'static str, y: f64, text: String) {
        let [from, to] = EVERYWHERE.map(|x| self.spot([x, y]));
        self.lines.push(RuledLine { class, role: "rule", from, to });
        self.labels.push(Label { class, at: Spot { x: 1.0, ..from }, anchor: "start", text });
    }

    pub fn vertical_rule(&mut self, class: &'static str, x: f64, text: &str) {
        let [from, to] = EVERYWHERE.map(|y| self.spot([x, y]));
        self.lines.push(RuledLine { class, role: "rule", from, to });
        let at = self.spot([x, f64::INFINITY]);
        self.labels.extend((!text.is_empty()).then(|| Label { class, at, anchor: "middle", text: text.into() }));
    }
}

/// From one edge of the plot to the other.
pub const EVERYWHERE: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];
