//! Flame graphs and folded stacks.

use super::devtools::Browser;
use super::samples;
use crate::record::Stacks;
use crate::report::{Format, Report};
use serde_json::json;

fn with_stacks(stacks: &Stacks) -> Report {
    let mut report = crate::experiment::tests::profiling::sample();
    for profile in &mut report.profiles {
        (profile.samples, profile.stacks, profile.us_per_op) = (stacks.samples(), stacks.clone(), Some(1_000.0));
    }
    report
}

#[test]
fn a_million_samples_of_long_names_keep_the_page_under_two_megabytes() {
    let names: Vec<String> = (0..500).map(|number| format!("{number}{}", "\"<".repeat(140))).collect();
    let mut stacks = Stacks::default();
    for number in 0..50_000 {
        let shared = (0..20).map(|depth| &names[(number % 400 + depth) % 500]);
        stacks.add(shared.chain([&names[number / 400]]).map(String::as_str), 20);
    }
    let html = samples::capacity(with_stacks(&stacks)).render(Format::Html);
    assert_eq!(stacks.samples(), 1_000_000);
    assert!((500_000..2_000_000).contains(&html.len()), "{}", html.len());
}

#[test]
fn folded_stacks_say_which_profile_they_are_of_only_among_several() {
    let mut stacks = Stacks::default();
    stacks.add(["main", "a b\n"], 3);
    let mut report = with_stacks(&stacks);
    assert_eq!(report.render(Format::Folded), "get at 2000;main;a b  3\nget at 100;main;a b  3\n");
    report.profiles.pop();
    assert_eq!(report.render(Format::Folded), "main;a b  3\n");
}

#[test]
fn a_box_is_as_wide_as_its_share_and_the_keyboard_zooms_in_and_out_on_a_phone() {
    let mut stacks = Stacks::default();
    stacks.add(["main", "parse"], 74);
    stacks.add(["main", "narrow"], 1);
    stacks.add(["main", "<b>render</b>", "escape"], 25);
    let mut browser = Browser::start();
    browser.resize(375);
    browser.open(&with_stacks(&stacks).render(Format::Html));
    let widths = "(stack => [...stack.querySelectorAll('button')].map(box => Math.round(100 * box.offsetWidth / stack.offsetWidth)))\
                  (document.querySelector('.stack'))";
    let whole = json!([100, 100, 74, 25, 25, 1]);
    assert_eq!(browser.evaluate(widths), whole);
    browser.evaluate("document.querySelector('.stack button').focus()");
    (0..3).for_each(|_| browser.press_tab());
    browser.press_key("Enter", 13, "\r");
    assert_eq!(browser.evaluate(widths), json!([100, 100, 0, 100, 100, 0]));
    assert_eq!(browser.evaluate("document.activeElement.textContent"), "<b>render</b> 25%, 250 µs; own time 0 µs");
    (0..2).for_each(|_| browser.press_tab());
    assert_eq!(browser.evaluate(widths), json!([100, 100, 0, 0, 0, 100]));
    browser.press_key("Escape", 27, "");
    assert_eq!(browser.evaluate(widths), whole);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
}

#[test]
fn the_threads_time_of_a_wall_clock_profile_is_not_called_an_operations_length() {
    let mut report = crate::experiment::tests::profiling::sample();
    report.profiles.truncate(1);
    (report.profiles[0].mode, report.profiles[0].us_per_op) = (crate::record::ProfileMode::Wall, Some(4_590.0));
    let words = report.render(Format::Markdown).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("ran or waited for 4.59 ms in all for each operation. That is not a latency"), "{words}");
}

#[test]
fn only_a_proven_change_is_coloured() {
    let mut comparison: crate::report::Comparison = samples::ab_profile().downcast().cloned().unwrap();
    let red = |comparison: &crate::report::Comparison| {
        let html = (comparison as &dyn crate::report::Document).render(Format::Html);
        html.matches("<button class=\"much-more").count() + html.matches("<button class=\"more").count()
    };
    assert!(red(&comparison) > 0);
    for change in &mut comparison.profile_changes {
        change.grew = false;
    }
    assert_eq!(red(&comparison), 0);
}
