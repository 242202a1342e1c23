//! The commands of the README and the tutorial, as they are written there, and the links of all pages.

use crate::support::{KNEEPOINT, Sandbox, assert_has, source};
use std::path::PathBuf;

/// Stands for `kneepoint`, and keeps each measurement short. A debug build cannot promise a verdict in that time,
/// so 1 and 5 pass for each other and for 0; a refusal, a finding or a failure does not.
const SHORTENED: &str = r#"kneepoint() {
  local verb=$1 short=(--allow-debug --warmup-secs 0 --min-samples 1)
  shift
  case $verb in
    find) short+=(--budget 4s --duration-secs 0.5) ;;
    ab) short+=(--levels 1 --repeat 2 --duration-secs 0.3) ;;
    why) [[ $1 == --calls ]] || short+=(--rate 10 --duration-secs 1) ;;
    *) short=() ;;
  esac
  "$KNEEPOINT" "$verb" "$@" "${short[@]}" || [[ $? == [15] ]]
}
"#;

const NAMED_N_PLUS_ONE: &str = "get_orders sends `SELECT … FROM shop_customer WHERE id = ? LIMIT ?` to db 20 times";
const STOPPED_PULL_REQUEST: &str = "Regression: get_root makes 21 queries, where main makes 1.";

/// Its dependencies come from an environment that scripts/setup.sh has made.
fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.finish(sandbox.program("cp").arg("-r").arg(source("examples/django-shop/.")).arg(".")).exits(0);
    sandbox.write("../.gitconfig", "[user]\nname = Reader\nemail = reader@example.com\n");
    sandbox
}

/// Runs a page's `sh` blocks in order. Its `bash` blocks are those that need what only a reader has.
/// Gives what they printed, as one line.
fn follow(page: &str, sandbox: &Sandbox) -> String {
    let text = std::fs::read_to_string(source(page)).unwrap();
    let path = format!("{}:/usr/bin:/bin", source("target/django-venv/bin").display());
    let mut printed = String::new();
    for rest in text.split("```sh\n").skip(1) {
        let script = format!("{SHORTENED}{}", rest.split_once("```").unwrap().0);
        let mut shell = sandbox.program("bash");
        shell.args(["-e", "-c", &script]).env("KNEEPOINT", KNEEPOINT).env("PATH", &path);
        printed += &sandbox.finish(&mut shell).exits(0).stdout;
    }
    printed.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_tutorial_names_an_n_plus_one_and_stops_the_next() {
    let sandbox = shop();
    let printed = follow("docs/tutorial.md", &sandbox);
    assert_has(&printed, "for a Django project, with 2 operations");
    assert_has(&sandbox.read("limit.html"), "chart-latency");
    assert_has(&printed, NAMED_N_PLUS_ONE);
    assert_has(&printed, "Counting the calls to db shows no cause of slowness.");
    assert_has(&printed, STOPPED_PULL_REQUEST);
}

#[test]
fn the_readmes_commands_do_the_same() {
    let sandbox = shop();
    sandbox.write(".env", sandbox.read(".env.example"));
    sandbox.git(".", &["init", "--initial-branch", "main"]);
    sandbox.commit(".", "Add the shop", &[]);
    let page = "shop/templates/home.html";
    sandbox.write(page, sandbox.read(page).replace("product.name", "product.brand.name"));
    let printed = follow("README.md", &sandbox);
    assert_has(&printed, NAMED_N_PLUS_ONE);
    assert_has(&printed, STOPPED_PULL_REQUEST);
}

fn anchors(page: &str) -> Vec<String> {
    let slug = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    page.lines().filter(|line| line.starts_with('#')).map(slug).collect()
}

#[test]
fn every_link_of_the_manual_leads_somewhere() {
    let in_folder = |folder| std::fs::read_dir(source(folder)).unwrap().map(|entry| entry.unwrap().path());
    let all = in_folder("docs").chain(in_folder("docs/guides")).chain([source("README.md")]);
    let pages: Vec<PathBuf> = all.filter(|path| path.extension().is_some_and(|ending| ending == "md")).collect();
    let mut broken = Vec::new();
    for page in &pages {
        let text = std::fs::read_to_string(page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors(&std::fs::read_to_string(&target).unwrap()).iter().any(|own| own == anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(pages.len() > 20 && broken.is_empty(), "{broken:#?}");
}
