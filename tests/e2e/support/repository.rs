//! Git repositories of a server whose time for a request is the file `ms`.

use super::fixture::example;
use super::{Sandbox, WORK};

impl Sandbox {
    #[track_caller]
    pub fn git(&self, folder: &str, words: &[&str]) -> String {
        let mut git = self.program("git");
        git.args(["-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]).args(words);
        super::Running::start(&mut git).wait().exits(0).stdout.trim_end().into()
    }

    /// Gives the commit's id.
    pub fn commit(&self, folder: &str, subject: &str, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(name, text)| self.write(&format!("{folder}/{name}"), text));
        self.git(folder, &["add", "."]);
        self.git(folder, &["commit", "--allow-empty", "--message", subject]);
        self.git(folder, &["rev-parse", "HEAD"])
    }

    /// Its build fails unless `ms` is a number, and adds that number to the sandbox's `events`.
    pub fn repository(&self, folder: &str) -> String {
        let (fixture, events) = (example("fixture"), self.path("events"));
        let plan = format!(
            r#"capacity = {{ values = [1], point_duration = "100ms", warmup = "0s" }}
build.run = [["sh", "-c", "grep -x '[0-9]*' ms > built || ! echo 'ms is no number'"], ["sh", "-c", "cat built >> $0", {events:?}]]
[targets.fixture]
command = ["sh", "-c", "exec $0 --port $1 --service-ms $(cat $2)", {fixture:?}, "{{{{port}}}}", "{{{{plan_dir}}}}/built"]
{WORK}"#
        );
        self.write(&format!("{folder}/.gitignore"), "built\n");
        self.git(folder, &["init", "--initial-branch=main"]);
        self.commit(folder, "Begin", &[("ms", "2"), ("capacity.toml", &plan)])
    }
}
