//! Opens the reports in Chromium and reads the charts as a person would: each mark's place on the
//! screen, against the labels on the axes. What it reads must be what the JSON says.

use super::devtools::{Browser, CROWDING};
use super::samples;
use crate::report::{Document, Format};
use serde::Deserialize;
use serde_json::{Value, json};

/// Gives the pixels of every label and mark of the chart that `SELECTOR` finds.
const MEASURE: &str = r#"(() => {
  const chart = document.querySelector('SELECTOR');
  const all = (selector, read) => [...chart.querySelectorAll('.plot ' + selector)].map(read);
  const box = element => {
    const { left, top, right, bottom } = element.getBoundingClientRect();
    return { left, top, right, bottom, class: (element.closest('.dot') ?? element).getAttribute('class') ?? '',
             shape: element.getAttribute('class') ?? '' };
  };
  const onScreen = (line, { x, y }) => { const at = new DOMPoint(x, y).matrixTransform(line.getScreenCTM()); return [at.x, at.y]; };
  return {
    title: chart.querySelector('figcaption b').textContent,
    x_title: chart.querySelector('.x-title').textContent,
    x: all('.x svg', tick => [tick.textContent, box(tick.querySelector('line')).left]),
    y: all('.y text', label => [label.textContent, box(label.previousElementSibling).top]),
    marks: all(':is(.dot circle, .dot path, .slope, .interval, .rule, rect)', box),
    paths: all('polyline', line => [line.getAttribute('class'), [...line.points].map(point => onScreen(line, point))]),
  };
})()"#;

#[derive(Debug, Deserialize)]
struct Drawn {
    title: String,
    x_title: String,
    x: Vec<(String, f64)>,
    y: Vec<(String, f64)>,
    marks: Vec<Mark>,
    paths: Vec<(String, Vec<[f64; 2]>)>,
}

#[derive(Debug, Deserialize)]
struct Mark {
    class: String,
    shape: String,
    left: f64,
    top: f64,
    right: f64,
    bottom: f64,
}

/// `20k`, `500 µs` (as milliseconds) or `−10%`.
fn figure_of(label: &str) -> f64 {
    let units = [(" µs", 1e-3), (" ms", 1.0), (" s", 1e3), ("k", 1e3), ("M", 1e6), ("%", 1.0), ("", 1.0)];
    let (digits, scale) = units.iter().find_map(|(unit, scale)| Some((label.strip_suffix(unit)?, scale))).unwrap();
    digits.replace('−', "-").replace(',', "").parse::<f64>().unwrap() * scale
}

/// Where the labels say that a figure belongs.
fn pixel(ticks: &[(String, f64)], title: &str, figure: f64) -> f64 {
    let scaled = |figure: f64| if title.contains("log scale") { figure.ln() } else { figure };
    let [(low, from), (high, to)] =
        [&ticks[0], &ticks[ticks.len() - 1]].map(|tick| (scaled(figure_of(&tick.0)), tick.1));
    from + (scaled(figure) - low) / (high - low) * (to - from)
}

#[track_caller]
fn assert_near(drawn: f64, expected: f64) {
    assert!((drawn - expected).abs() < 0.75, "drawn at {drawn}, and the axis says {expected}");
}

impl Drawn {
    fn of(browser: &mut Browser, selector: &str) -> Self {
        serde_json::from_value(browser.evaluate(&MEASURE.replace("SELECTOR", selector))).unwrap()
    }

    fn x_of(&self, figure: &Value) -> f64 {
        pixel(&self.x, &self.x_title, figure.as_f64().unwrap())
    }

    fn y_of(&self, figure: &Value) -> f64 {
        pixel(&self.y, &self.title, figure.as_f64().unwrap())
    }

    fn marks(&self, class: &str) -> Vec<&Mark> {
        self.marks.iter().filter(|mark| mark.class == class).collect()
    }

    /// One dot for each point, at the figure that the JSON pointer finds in it.
    #[track_caller]
    fn assert_dots(&self, colour: &str, points: &[&Value], pointer: &str) {
        let dots = self.marks(&format!("dot {colour}"));
        assert_eq!(dots.len(), points.len());
        for (dot, point) in dots.iter().zip(points) {
            assert_near(f64::midpoint(dot.left, dot.right), self.x_of(&point["value"]));
            assert_near(f64::midpoint(dot.top, dot.bottom), self.y_of(point.pointer(pointer).unwrap()));
        }
    }
}

/// Opens the HTML and gives the JSON.
fn open(browser: &mut Browser, document: &dyn Document) -> Value {
    browser.open(&document.render(Format::Html));
    serde_json::from_str(&document.render(Format::Json)).unwrap()
}

fn measured(series: &Value) -> Vec<&Value> {
    series["points"].as_array().unwrap().iter().filter(|point| point["samples"] != 0).collect()
}

fn check_curves(browser: &mut Browser, series: &Value) -> [Drawn; 2] {
    let points = measured(series);
    let [throughput, latency] =
        ["throughput", "latency"].map(|kind| Drawn::of(browser, &format!("#workload-1 .chart-{kind}")));
    throughput.assert_dots("first", &points, "/throughput");
    for (colour, quantile) in [("first", "p50"), ("second", "p99")] {
        latency.assert_dots(colour, &points, &format!("/latency_ms/{quantile}"));
        let bars = latency.marks(&format!("interval {colour}"));
        let exact: Vec<_> = points.iter().filter(|point| point["latency_ms"]["lower_bound"] != true).collect();
        assert_eq!(bars.len(), exact.len());
        for (bar, point) in bars.iter().zip(exact) {
            let interval = &point["latency_ms"][format!("{quantile}_interval")];
            assert_near(bar.bottom, latency.y_of(&interval[0]));
            assert_near(bar.top, latency.y_of(&interval[1]));
        }
    }
    let differing: Vec<_> = points.iter().filter(|point| point["differs_from_previous"] == true).collect();
    let slopes = latency.marks("slope second");
    assert_eq!(slopes.len(), differing.len());
    slopes.iter().zip(differing).for_each(|(slope, point)| assert_near(slope.right, latency.x_of(&point["value"])));
    [throughput, latency]
}

fn check_sweep(browser: &mut Browser) {
    let json = open(browser, &*samples::capacity(samples::short_sweep()));
    let (series, points) = (&json["series"][0], measured(&json["series"][0]));
    let [throughput, latency] = check_curves(browser, series);
    assert!(latency.marks("slope second").len() < points.len() - 1, "some neighbours measured alike");
    assert_near(latency.marks("rule limit")[0].top, latency.y_of(&json["config"]["knee"]["p99_ms"]));
    assert_near(latency.marks("rule knee")[0].left, latency.x_of(&series["knee"]["value"]));
    assert_near(latency.marks("knee")[0].left, latency.x_of(&series["knee"]["previous"]));

    let (_, asked) = &throughput.paths[0];
    assert_eq!(asked.len(), points.len());
    asked.iter().zip(&points).for_each(|(at, point)| assert_near(at[1], throughput.y_of(&point["asked_rate"])));
    let unheld: Vec<bool> = throughput.marks("dot first").iter().map(|dot| dot.shape.contains("diamond")).collect();
    assert_eq!(unheld, [false, false, false, true]);
    assert_eq!(unheld, points.iter().map(|point| point["held_rate"] == false).collect::<Vec<_>>());
}

fn check_ladder(browser: &mut Browser) {
    let json = open(browser, &*samples::capacity(samples::application()));
    check_curves(browser, &json["series"][0]);
    browser.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)");
    let point = &json["series"][0]["points"][1];
    let detail = |browser: &mut Browser, kind: &str| {
        Drawn::of(browser, &format!("#workload-1 details:nth-of-type(2) .chart-{kind}"))
    };

    let distribution = detail(browser, "distribution");
    let (_, tail) = &distribution.paths[0];
    assert_near(tail[tail.len() - 1][1], distribution.y_of(&point["latency_ms"]["max"]));
    for percentile in ["50", "99"] {
        let x = distribution.x.iter().find(|tick| tick.0 == percentile).unwrap().1;
        let around = tail.windows(2).find(|pair| pair[1][0] >= x).unwrap();
        let y = distribution.y_of(&point["latency_ms"][format!("p{percentile}")]);
        assert!((around[1][1] - 0.75..=around[0][1] + 0.75).contains(&y), "p{percentile} at {y}, outside {around:?}");
    }

    assert_eq!(detail(browser, "window").marks("dot second").len(), 10);
    let workers = detail(browser, "workers");
    let (_, fewest) = workers.paths.iter().find(|path| path.0 == "fewest").unwrap();
    assert_eq!(fewest.len(), 4 * 4);
    for (worker, corners) in fewest.chunks(4).enumerate() {
        let completed = [0, 1].map(|trial| point["trials"][trial]["workers"][worker]["completed"].as_u64().unwrap());
        assert_near(corners[1][1], workers.y_of(&json!(completed[0].min(completed[1]))));
    }
}

fn check_comparison(browser: &mut Browser) {
    let json = open(browser, &*samples::ab());
    let plot = Drawn::of(browser, ".chart-changes");
    let bars: Vec<&Mark> = plot.marks.iter().filter(|mark| mark.class.starts_with("interval")).collect();
    let changes: Vec<&Value> =
        json["changes"].as_array().unwrap().iter().filter(|change| change["interval"].is_array()).collect();
    assert!(bars.len() == changes.len() && !bars.is_empty());
    for (bar, change) in bars.iter().zip(changes) {
        let [low, high] =
            [0, 1].map(|end| plot.x_of(&json!((change["interval"][end].as_f64().unwrap() - 1.0) * 100.0)));
        assert_near(bar.left, low);
        assert_near(bar.right, high);
        assert_eq!(bar.class == "interval bad", change["verdict"] == "regression");
    }
    let curves = Drawn::of(browser, ".chart-throughput");
    for (side, colour) in [("base", "base behind"), ("candidate", "first")] {
        curves.assert_dots(colour, &measured(&json[side]["report"]["series"][0]), "/throughput");
    }
}

fn check_history(browser: &mut Browser) {
    let json = open(browser, &*samples::history());
    let (chart, trend) = (Drawn::of(browser, ".chart-knee"), &json["trends"][0]);
    let (dots, runs) = (chart.marks("dot first"), trend["runs"].as_array().unwrap());
    assert_eq!(dots.len(), runs.len());
    dots.iter()
        .zip(runs)
        .for_each(|(dot, run)| assert_near(f64::midpoint(dot.top, dot.bottom), chart.y_of(&run["knee"])));
    assert_near(chart.marks("spread")[0].bottom, chart.y_of(&trend["knee_range"][0]));
    assert_near(chart.marks("spread")[0].top, chart.y_of(&trend["knee_range"][1]));
}

/// The texts of the tips that are shown, each only if it lies wholly on the screen.
const TIPS: &str = r#"[...document.querySelectorAll('.point span')].filter(tip => tip.checkVisibility()).map(tip => {
  const box = tip.getBoundingClientRect();
  return box.left >= 0 && box.right <= innerWidth ? tip.innerText : 'cut off';
})"#;

#[test]
fn a_point_gives_its_full_figures_on_focus_hover_and_touch() {
    let mut browser = Browser::start();
    browser.resize(360);
    browser.open(&samples::capacity(samples::short_sweep()).render(Format::Html));
    let only_tip = |browser: &mut Browser| {
        let [tip]: [String; 1] = serde_json::from_value(browser.evaluate(TIPS)).unwrap();
        tip
    };
    assert_eq!(browser.evaluate(TIPS), json!([]));
    browser.evaluate("document.querySelector('.chart-throughput .point').focus()");
    assert!(only_tip(&mut browser).starts_with("200/s: passed"));
    (0..3).for_each(|_| browser.press_tab());
    let overloaded = only_tip(&mut browser);
    for words in ["500/s: failed", "rate not held", "p99 ≥", "0 errors"] {
        assert!(overloaded.contains(words), "{words} in {overloaded}");
    }

    browser.evaluate("document.activeElement.blur(); document.querySelector('.chart-throughput').scrollIntoView()");
    let chart = Drawn::of(&mut browser, ".chart-throughput");
    // A finger lands beside the dot.
    let beside =
        |at: usize| json!({"x": chart.marks("dot first")[at].right + 5.0, "y": chart.marks("dot first")[at].top});
    let mut pointer = beside(1);
    pointer["type"] = "mouseMoved".into();
    browser.call("Input.dispatchMouseEvent", pointer);
    assert!(only_tip(&mut browser).starts_with("300/s: passed"));
    browser.call("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": 0, "y": 0}));
    browser.call("Emulation.setTouchEmulationEnabled", json!({"enabled": true}));
    browser.evaluate("window.tapped = new Promise(done => addEventListener('click', () => done()))");
    browser.call("Input.dispatchTouchEvent", json!({"type": "touchStart", "touchPoints": [beside(2)]}));
    browser.call("Input.dispatchTouchEvent", json!({"type": "touchEnd", "touchPoints": []}));
    browser.call("Runtime.evaluate", json!({"expression": "tapped", "awaitPromise": true}));
    assert!(only_tip(&mut browser).starts_with("400/s: passed"));
}

#[test]
fn a_phone_starts_with_what_matters_and_keeps_the_names_of_rows() {
    let mut browser = Browser::start();
    browser.resize(360);
    let in_view = "[...document.querySelector('#workload-1 table').querySelectorAll('th')].filter(title => {
        const { left, right } = title.getBoundingClientRect();
        return left >= 0 && right <= innerWidth;
    }).map(title => title.innerText)";
    for (document, wanted) in [
        (samples::capacity(samples::short_sweep()), ["asked/s", "p99", "result"]),
        (samples::ab(), ["figure", "change", "verdict"]),
        (samples::capacity(samples::application()), ["clients", "errors", "result"]),
    ] {
        browser.open(&document.render(Format::Html));
        let first = browser.evaluate(in_view);
        assert!(wanted.iter().all(|title| first.as_array().unwrap().contains(&json!(title))), "{first}");
        browser.evaluate("document.querySelector('#workload-1 .scroll').scrollLeft = 2000");
        let scrolled = browser.evaluate(in_view);
        assert!(scrolled != first && scrolled[0] == wanted[0], "{scrolled}");
    }

    let mut report = samples::application();
    let point = &mut report.series[0].points[0];
    point.operations = [("get_".repeat(40), point.operations[0].clone())].into();
    browser.open(&report.render(Format::Html));
    browser.resize(720);
    browser.call("Emulation.setEmulatedMedia", json!({"media": "print"}));
    assert_eq!(browser.evaluate(CROWDING), json!([]), "on paper");
}

#[test]
fn the_charts_show_what_the_json_says_and_the_page_is_quiet() {
    let mut browser = Browser::start();
    for check in [check_sweep, check_ladder, check_comparison, check_history] {
        browser.resize(1280);
        check(&mut browser);
    }

    for (name, document) in samples::all() {
        browser.open(&document.render(Format::Html));
        for width in [1280, 720, 360] {
            browser.resize(width);
            assert_eq!(browser.evaluate(CROWDING), json!([]), "{name} at {width} pixels");
        }
        assert_eq!(browser.disturbances(), Vec::<&Value>::new());
    }

    for document in samples::hostile() {
        open(&mut browser, &*document);
        assert_eq!(browser.evaluate("document.querySelectorAll('script, [onload]').length"), 0);
        assert_eq!(browser.evaluate("document.body.innerText.includes('<script>alert(1)</script>')"), true);
        assert_eq!(browser.disturbances(), Vec::<&Value>::new());
    }

    let mut colours = |media: &str, scheme: &str| {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        browser.call("Emulation.setEmulatedMedia", json!({"media": media, "features": features}));
        browser.evaluate("[getComputedStyle(document.body).backgroundColor, getComputedStyle(document.body).color]")
    };
    let light = colours("screen", "light");
    assert_ne!(colours("screen", "dark"), light);
    assert_eq!(colours("print", "dark"), light);

    // The listener hears what it is there to catch.
    browser.open("<img src='missing.png'>");
    assert!(browser.disturbances().iter().any(|event| event["method"] == "Network.requestWillBeSent"));
    browser.evaluate("console.error('heard')");
    assert!(browser.disturbances().iter().any(|event| event["method"] == "Runtime.consoleAPICalled"));
}

#[test]
fn a_table_says_that_it_scrolls_only_where_it_does() {
    let mut browser = Browser::start();
    browser.open(&samples::ab().render(Format::Html));
    let height = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() =>
        done(getComputedStyle(document.querySelector('#workload-1 .scroll'), '::before').height))))";
    for (width, expected) in [(360, "18px"), (1280, "0px")] {
        browser.resize(width);
        let reply = browser.call("Runtime.evaluate", json!({"expression": height, "awaitPromise": true}));
        assert_eq!(reply["result"]["value"], expected);
    }
}

#[test]
fn the_charts_mark_a_shift_the_culprit_a_leak_and_the_chosen_setting() {
    let mut browser = Browser::start();
    let json = open(&mut browser, &*samples::history());
    let commit = &json["trends"][0]["runs"][9]["git"]["commit"].as_str().unwrap()[..7];
    assert_eq!(browser.evaluate("document.querySelector('.chart-best .label.bad').textContent"), commit);

    let json = open(&mut browser, &crate::commands::tests::bisection());
    let marked = browser.evaluate("document.querySelector('.chart-commits .label.bad').textContent");
    assert!(json["culprit"]["commit"].as_str().unwrap().starts_with(marked.as_str().unwrap()));

    let json = open(&mut browser, &crate::commands::tests::soak());
    let first = Drawn::of(&mut browser, ".chart");
    assert_eq!(first.title, "Memory, in MiB");
    assert_eq!(
        browser.evaluate("[...document.querySelectorAll('figcaption b.bad')].map(b => b.innerText)"),
        json!(["degrading"])
    );
    for (rule, end) in [(0, "start"), (1, "end")] {
        let mib = json["trends"][0][end].as_f64().unwrap() / 1_048_576.0;
        assert_near(first.marks("rule bad")[rule].top, first.y_of(&json!(mib)));
    }

    let mut tuning = crate::commands::tests::tuning();
    let long = |vars: &mut indexmap::IndexMap<String, String>| vars["n"].insert_str(0, &"/a/long/folder".repeat(4));
    for ranked in &mut tuning.answer.ranking {
        long(&mut ranked.vars);
    }
    long(tuning.answer.recommended.as_mut().unwrap());
    open(&mut browser, &tuning);
    let names =
        browser.evaluate("[...document.querySelectorAll('.chart-ranking .y text')].map(name => name.textContent)");
    let names: Vec<String> = serde_json::from_value(names).unwrap();
    assert!(
        names[0].starts_with("★ n=") && names[0].ends_with("/folder4") && names[1].ends_with("/folder1"),
        "{names:?}"
    );
}

#[test]
fn a_spike_is_marked_recovered_only_once_its_backlog_is_gone() {
    let mut browser = Browser::start();
    let json = open(&mut browser, &crate::commands::tests::spike_with_a_hidden_backlog());
    let chart = Drawn::of(&mut browser, ".chart");
    let (_, achieved) = chart.paths.iter().find(|path| path.0 == "first").unwrap();
    let well_over_the_rate = chart.y_of(&json!(1.3 * json["rate"].as_f64().unwrap()));
    let last_busy = achieved.iter().rfind(|[_, y]| *y < well_over_the_rate).unwrap();
    assert!(chart.marks("knee")[0].right < last_busy[0] && last_busy[0] < chart.marks("rule good")[0].left);
}

#[test]
fn a_finding_leads_a_spike_that_recovered_and_no_verdict_is_green() {
    let mut browser = Browser::start();
    browser.resize(360);
    open(&mut browser, &crate::commands::tests::spike_with_a_lost_write());
    let answer = browser.evaluate("document.querySelector('.answer p').innerText");
    assert!(
        answer.as_str().unwrap().starts_with("The server gave wrong answers: a write was lost. Recovered"),
        "{answer}"
    );
    assert_eq!(browser.evaluate("document.querySelectorAll('.answer .good').length"), 0);
    assert_eq!(browser.evaluate("document.querySelector('.answer .bad a').hash"), "#findings");
    assert_eq!(browser.evaluate("findings.offsetTop < document.querySelector('.chart').offsetTop"), true);
}

#[test]
fn two_runs_at_other_loads_are_drawn_over_each_other() {
    let mut comparison: crate::report::Comparison = samples::ab().downcast().cloned().unwrap();
    for point in &mut comparison.candidate.report.as_mut().unwrap().series[0].points {
        point.value.0 *= 1.5;
    }
    let mut browser = Browser::start();
    let json = open(&mut browser, &comparison);
    let curves = Drawn::of(&mut browser, ".chart-throughput");
    for (side, colour) in [("base", "base behind"), ("candidate", "first")] {
        curves.assert_dots(colour, &measured(&json[side]["report"]["series"][0]), "/throughput");
    }
}
