//! The commands of the README and the tutorial, as they are written there, and the links of all pages.

use crate::support::{KNEEPOINT, Sandbox, source};
use std::path::PathBuf;

/// Stands for `kneepoint`, and keeps each measurement short. A debug build cannot promise a verdict in that time,
/// so 1 and 5 pass for each other and for 0; a refusal, a finding or a failure does not.
const SHORTENED: &str = r#"kneepoint() {
  local verb=$1 short=(--allow-debug --warmup-secs 0 --min-samples 1)
  shift
  case $verb in
    find) short+=(--budget 4s --duration-secs 0.5) ;;
    ab) short+=(--levels 1 --repeat 2 --duration-secs 0.3) ;;
    spike) short+=(--rate 10 --peak 20 --spike-secs 1 --duration-secs 2) ;;
    *) short=() ;;
  esac
  local words=("$@") own=$#
  for at in "${!words[@]}"; do if [[ ${words[at]} == -- ]]; then own=$at; break; fi; done
  "$KNEEPOINT" "$verb" "${words[@]:0:own}" "${short[@]}" "${words[@]:own}" || [[ $? == [15] ]]
}
"#;

/// Runs a page's `sh` blocks in order. Its `bash` blocks are those that need what only a reader has.
fn follow(page: &str, sandbox: &Sandbox) -> String {
    let text = std::fs::read_to_string(source(page)).unwrap();
    let blocks: String = text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    let path = format!("{}:{}", source("target/py-spy-venv/bin").display(), std::env::var("PATH").unwrap());
    let mut shell = sandbox.program("bash");
    shell.args(["-e", "-c", &format!("{SHORTENED}{blocks}")]).env("KNEEPOINT", KNEEPOINT).env("PATH", path);
    sandbox.finish(&mut shell).exits(0).stdout
}

#[test]
fn the_tutorial_runs() {
    let sandbox = Sandbox::new();
    let printed = follow("docs/tutorial.md", &sandbox);
    assert_eq!(printed.matches("\nAnswer ─").count(), 4, "{printed}");
    assert!(printed.contains("search (shop.py)") && sandbox.read("limit.html").contains("chart-latency"), "{printed}");
}

#[test]
fn the_readmes_four_questions_run_on_the_tutorials_server() {
    let sandbox = Sandbox::new();
    let tutorial = std::fs::read_to_string(source("docs/tutorial.md")).unwrap();
    for name in ["shop.py", "capacity.toml"] {
        let text = tutorial.split_once(&format!("cat > {name} <<'END'\n")).unwrap().1;
        sandbox.write(name, text.split_once("END\n").unwrap().0);
    }
    sandbox.git(".", &["init", "--initial-branch", "main"]);
    sandbox.commit(".", "Add the shop", &[]);
    sandbox.write("shop.py", sandbox.read("shop.py") + "# A change.\n");
    let printed = follow("README.md", &sandbox);
    assert_eq!(printed.matches("\nAnswer ─").count(), 4, "{printed}");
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
