//! What each format says, and that large runs stay a readable size.

use super::samples;
use crate::analysis::{analyse, tests::synthetic};
use crate::report::terminal::Window;
use crate::report::*;
use unicode_width::UnicodeWidthStr as _;

/// A point that passed, a knee that did not hold its rate, and a point that was not run.
fn three_points() -> Report {
    let point = |rate: f64| Point { value: Level(rate), asked_rate: Some(rate), ..Point::default() };
    let latency = |p50: f64, lower_bound: bool| Latency {
        p50: Some(p50),
        p95: Some(2.0 * p50),
        p99: Some(4.0 * p50),
        max: Some(5.0 * p50),
        p50_interval: Some([0.9 * p50, 1.25 * p50]),
        p99_interval: Some([3.0 * p50, 5.0 * p50]),
        lower_bound,
        ..Latency::default()
    };
    let passed = Point {
        assessment: Assessment::Passed,
        samples: 10_000,
        throughput: Some(1_000.0),
        held_rate: Some(true),
        latency_ms: latency(0.5, false),
        ..point(1_000.0)
    };
    let failed = Point {
        assessment: Assessment::Failed,
        reasons: vec![Reason::Errors, Reason::RateNotHeld],
        samples: 20_000,
        errors: 3,
        throughput: Some(1_512.25),
        held_rate: Some(false),
        latency_ms: latency(400.0, true),
        bottleneck: Bottleneck {
            kind: BottleneckKind::Disk, service: Some("数据库".into()), evidence: String::new()
        },
        ..point(2_000.0)
    };
    let series = Series {
        workload: "read".into(),
        parameter: Parameter::Rate,
        knee: Some(Knee { value: Level(2_000.0), previous: Some(Level(1_000.0)), rule: KneeRule::Limit }),
        points: vec![passed, failed, point(4_000.0)],
        ..Series::default()
    };
    Report { header: Header::new(Report::KIND), series: vec![series], ..Report::default() }
}

/// The lines from the one that holds `first`, up to a blank one.
fn paragraph(text: &str, first: &str) -> String {
    let lines = text.lines().skip_while(|line| !line.contains(first)).take_while(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_terminal_table_is_aligned_and_marks_what_is_not_as_it_seems() {
    insta::assert_snapshot!(paragraph(&three_points().to_string(), "asked/s"), @r"
         asked/s  achieved/s  samples      p50 (interval)     p95      p99 (interval)  errors  bottleneck    result
           1,000       1,000   10,000   500 µs (450–625)  1.00 ms  2.00 ms (1.50–2.50)      0  unknown       passed
    knee → 2,000      *1,512   20,000  ≥400 ms            ≥800 ms  ≥1.60 s                  3  数据库: disk  failed
                                                                                                     (errors, rate not held)
           4,000                                                                                             not run
    Left out for lack of room: max.
    * The asked rate was not held. ≥ Some operations were never sent: the true latency is higher.
    ");
}

#[test]
fn markdown_has_the_same_table() {
    insta::assert_snapshot!(paragraph(&three_points().render(Format::Markdown), "asked/s"), @r"
    | asked/s | achieved/s | samples | p50 (interval) | p95 | p99 (interval) | max | errors | bottleneck | result |
    | --: | --: | --: | --: | --: | --: | --: | --: | :-- | :-- |
    | 1,000 | 1,000 | 10,000 | 500 µs (450–625) | 1.00 ms | 2.00 ms (1.50–2.50) | 2.50 ms | 0 | unknown | passed |
    | **knee → 2,000** | **\*1,512** | **20,000** | **≥400 ms** | **≥800 ms** | **≥1.60 s** | **≥2.00 s** | **3** | **数据库: disk** | **failed** (errors, rate not held) |
    | 4,000 |  |  |  |  |  |  |  |  | not run |
    ");
}

#[test]
fn terminal_text_fits_its_window() {
    for ((name, document), width) in samples::all().iter().flat_map(|sample| [60, 80, 120].map(|width| (sample, width)))
    {
        let text = document.terminal(Window::new(Some(width), false));
        let is_for_copying = |line: &&str| line.starts_with("  kneepoint ") || line.starts_with("  │");
        let too_wide: Vec<&str> = text.lines().filter(|line| line.width() > width && !is_for_copying(line)).collect();
        assert!(too_wide.is_empty(), "{name} at {width}: {too_wide:#?}");
    }
    let narrow = samples::capacity(three_points()).terminal(Window::new(Some(64), false));
    insta::assert_snapshot!(paragraph(&narrow, "asked/s"), @r"
         asked/s  achieved/s      p50      p99 (interval)  result
           1,000       1,000   500 µs  2.00 ms (1.50–2.50) passed
    knee → 2,000      *1,512  ≥400 ms  ≥1.60 s             failed
                                             (errors, rate not held)
           4,000                                           not run
    Left out for lack of room: errors, bottleneck, the interval of
    p50, samples, p95 and max.
    * The asked rate was not held. ≥ Some operations were never
    sent: the true latency is higher.
    ");
}

#[test]
fn the_terminal_ends_on_the_answer_and_markdown_starts_with_it() {
    let mut report = samples::short_sweep();
    report.config.command = ["kneepoint", "run", "shop.toml", "--rates", "200,300"].map(String::from).into();
    report.config.server = None;
    report.series[0].points[2].resources.server.peak_rss_bytes = Some(48 << 20);
    let text = report.to_string();
    let answer = text.split_once("\nAnswer ─").unwrap().1.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(answer.contains(&report.series[0].sentence) && answer.contains("At 400/s the server used up to 48.0 MiB"));
    assert!(text.ends_with("\n  kneepoint find shop.toml\n") && !text.contains("Cleanup"), "{text}");
    let markdown = report.render(Format::Markdown);
    assert!(
        markdown.find("The knee lies").unwrap() < markdown.find("| asked/s").unwrap() && markdown.contains("Cleanup")
    );
    report.cleanup_complete = false;
    assert!(report.to_string().contains("Cleanup: incomplete"));
}

#[test]
fn a_message_s_backticks_become_code_and_stray_ones_stay() {
    let mut report = three_points();
    report.series[0].sentence = "Set `a<b>`, not ``c`` or d`e`.".into();
    assert!(report.render(Format::Html).contains("Set <code>a&#60;b&#62;</code>, not ``c`` or d`e`."));
    assert!(report.render(Format::Markdown).contains(r"Set `a<b>`, not \`\`c\`\` or d\`e\`."));
}

#[test]
fn a_regression_by_errors_gives_their_rate_and_cause() {
    let mut comparison = samples::comparison();
    let failing = &mut comparison.candidate.report.as_mut().unwrap().series[0].points[1];
    (failing.errors, failing.error_rate) = (250, Some(0.25));
    failing.error_causes =
        vec![ErrorCause { operation: "head".into(), cause: "status 503".into(), count: 250, example: String::new() }];
    for change in &mut comparison.changes[2..] {
        *change = Change { pairs: Some(0), base: None, candidate: None, ratio: None, interval: None, ..change.clone() };
    }
    let markdown = comparison.render(Format::Markdown);
    assert!(
        markdown.contains("| **errors at 16 clients** | **0%** | **25%** | **0% to 25%** |  | **regression** |"),
        "{markdown}"
    );
    assert!(
        markdown.contains("status 503, in the candidate at 16 clients") && !markdown.contains("p99 at 16"),
        "{markdown}"
    );
}

#[test]
fn a_comparison_of_several_workloads_has_an_overview() {
    let mut comparison = samples::comparison();
    assert!(!comparison.render(Format::Markdown).contains("| workload |"));
    let same = Change {
        workload: "sync".into(),
        ratio: Some(1.0),
        interval: None,
        verdict: Some(Verdict::NoChange),
        ..comparison.changes[0].clone()
    };
    comparison.changes.push(same);
    insta::assert_snapshot!(paragraph(&comparison.render(Format::Markdown), "| workload |"), @r"
    | workload | figure | change | verdict |
    | :-- | :-- | --: | :-- |
    | **head** | **throughput at 16 clients** | **−15.0%** (−18.4% to −11.6%) | **regression** |
    | sync | throughput at 1 client | 0.0% | no change |
    ");
}

#[test]
fn phases_form_a_tree_of_costs_and_a_missing_one_is_not_zero() {
    let mut report = samples::application();
    let text = report.to_string();
    insta::assert_snapshot!(paragraph(&text, "by phase").split("\nThe rows do not add up").next().unwrap(), @r"
    Time per submit, by phase
    phase                      1 client  4 clients*
    in the client
      client.submit             2.50 ms     5.50 ms
        client.add              40.0 µs     40.0 µs
    in the server, for submit
      server.submit             1.90 ms     4.90 ms
        submit_turn.wait        1.00 ms     4.00 ms
        submit_turn.hold         800 µs      800 µs
          metadata.commit        700 µs           –
    count of client.submit        2,000       2,000
    ");
    assert!(text.contains("* Incomplete at 4 clients: the server dropped 12 events"));

    // A read's phases are divided by the count of reads, and parents that form a ring are still all shown.
    let timings = report.series[0].points[0].trials[0].phases.timings.as_mut().unwrap();
    let phase =
        |parent: Option<&str>| Phase { parent: parent.map(Into::into), count: 10, total_ms: 70.0, ..Phase::default() };
    timings.client.insert("client.head".into(), phase(None));
    timings.server.insert(
        "head".into(),
        [("ring.a".into(), phase(Some("ring.b"))), ("ring.b".into(), phase(Some("ring.a")))].into(),
    );
    let text = report.to_string();
    let rows: Vec<&str> =
        text.lines().filter(|line| line.contains("  client.head") || line.contains("ring.")).collect();
    assert!(rows.len() == 3 && rows.iter().all(|row| row.contains("7.00 ms")), "{text}");
}

#[test]
fn a_summary_tells_what_went_wrong() {
    let text = samples::application().to_string();
    let expected = [
        "14 errors in submit: The cause was status 503 at 4 clients",
        "These were its last lines at 4 clients, repeat 1.\n  │ no connection in the pool",
        "Setup failed at 16 clients, repeat 1: the server exited with status 1 before it was ready\n  │ listening",
        "  read back",
        "3 acknowledged writes are gone",
        "nothing lost of 1,250 acknowledged writes",
        "182 ms",
        "It tests a process crash",
        "Correctness: failed; 1 finding",
    ];
    expected.iter().for_each(|words| assert!(text.contains(words), "{words} in {text}"));
    assert!(analyse(synthetic::interrupted()).to_string().contains("Interrupted: Only the trials that finished"));
}

#[test]
fn no_finding_is_not_called_correct_unless_every_trial_was_verified() {
    let mut report = samples::application();
    (report.gates_passed, report.findings) = (true, Vec::new());
    assert!(report.to_string().contains("Correctness: no findings; 2 of 6 trials ended unverified"));
    report.series[0].verified_trials = 0;
    assert!(report.to_string().contains("Correctness: unproven; no trial was verified"));
}

#[test]
fn csv_has_unrounded_figures_and_leaves_the_unknown_empty() {
    let csv = three_points().render(Format::Csv);
    let rows: Vec<std::collections::HashMap<String, String>> =
        ::csv::Reader::from_reader(csv.as_bytes()).into_deserialize().map(Result::unwrap).collect();
    let column = |name: &str| rows.iter().map(|row| row[name].as_str()).collect::<Vec<_>>();
    assert_eq!(column("throughput"), ["1000", "1512.25", ""]);
    assert_eq!(column("p99_high_ms"), ["2.5", "2000", ""]);
    assert_eq!(column("reasons"), ["", "errors rate_not_held", ""]);
    assert_eq!(column("knee"), ["false", "true", "false"]);
    assert_eq!(Report::default().render(Format::Csv).lines().collect::<Vec<_>>(), [csv.lines().next().unwrap()]);
}

#[test]
fn junit_fails_for_what_fails_the_command() {
    let totals = |xml: String| {
        let count = |tag: &str| xml.matches(tag).count();
        [count("<failure"), count("<error")]
    };
    assert_eq!(totals(three_points().render(Format::Junit)), [0, 0]);
    let root = r#"<testsuites name="kneepoint" tests="6" failures="0" errors="0">"#;
    assert_eq!(three_points().render(Format::Junit).lines().nth(1), Some(root), "the schema allows no more");
    assert!(three_points().render(Format::Junit).contains("<skipped message=\"failed (errors, rate not held)."));
    let mut unclean = three_points();
    unclean.cleanup_complete = false;
    assert_eq!(totals(unclean.render(Format::Junit)), [1, 0]);
    assert_eq!(totals(analyse(synthetic::with_finding()).render(Format::Junit)), [1, 0]);
    assert_eq!(totals(analyse(synthetic::interrupted()).render(Format::Junit)), [0, 1]);
    // The verdict, and the throughput at each of two values.
    assert_eq!(totals(samples::ab().render(Format::Junit)), [3, 0]);
}

#[test]
fn a_death_leads_every_summary_and_fails_a_case() {
    let report = analyse(synthetic::scheduled(synthetic::ladder(&["head"], &[8.0]), |slot| {
        let message = "the server ended with exit status 3. Its last output:\nfatal".into();
        let mut trial = slot.steady(100.0, 1.0);
        trial.checks.failure = Some(TrialFailure { stage: Stage::Load, message });
        trial
    }));
    for text in [report.to_string(), report.render(Format::Markdown), report.render(Format::Html)] {
        assert!(text.find("The server died at 8 clients").unwrap() < text.find("Capacity is").unwrap(), "{text}");
    }
    assert_eq!(report.render(Format::Junit).matches("<failure message=\"The server died").count(), 1);
}

#[test]
fn an_unmet_requirement_shows_in_every_summary_and_fails_a_case() {
    let mut report = samples::short_sweep();
    report.require(&[crate::analysis::Requirement { workload: None, value: 500.0 }]);
    for format in [Format::Markdown, Format::Html, Format::Junit] {
        assert!(report.render(format).contains("A capacity of 500/s is required of head, and its capacity is 400/s"));
    }
    assert_eq!(report.render(Format::Junit).matches("<failure").count(), 1);
}

#[test]
fn pages_stay_small() {
    assert!(analyse(synthetic::default_ladder()).render(Format::Html).len() < 1_500_000);

    let mut report = samples::application();
    let trials = &mut report.series[0].points[0].trials;
    trials[0].workers = (0..10_000).map(|completed| Worker { completed, ..Worker::default() }).collect();
    *trials = vec![trials[0].clone(); 300];
    let html = report.render(Format::Html);
    assert!(html.len() < 100_000 && html.contains("79 to a bar") && html.contains("first 50 of 300 trials"));
}
