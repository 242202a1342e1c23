//! Whether two sides start one container image, although what goes into it differs between them.

use super::variant::{made, may_alter_server, no_verdict};
use crate::git::is_named;
use crate::process::ProcessCommand;
use crate::trial::runner::TrialRunner;
use crate::{Result, humanize};
use std::path::{Path, PathBuf};

const ENGINES: &str = "docker podman nerdctl";
/// The long flags of `run` that take no value.
const SWITCHES: &str = "--detach --init --interactive --no-healthcheck --oom-kill-disable --privileged --publish-all \
    --quiet --read-only --replace --rm --rmi --sig-proxy --tty";

/// What a `docker run` starts.
#[derive(Debug, PartialEq, Eq)]
struct Container<'a> {
    image: &'a str,
    /// The host's side of what it mounts.
    mounts: Vec<&'a str>,
}

impl<'a> Container<'a> {
    fn of(argv: &'a [String]) -> Option<Self> {
        let is_script = is_named(Path::new(argv.first()?), "sh bash dash zsh");
        let words = argv.iter().flat_map(|word| word.split(move |part: char| is_script && part.is_whitespace()));
        let words = words.filter(|word| !word.is_empty()).map(|word| word.trim_matches(['"', '\'']));
        let from_engine = words.skip_while(|word| !is_named(Path::new(word), ENGINES));
        let (mut words, mut mounts) = (from_engine.skip_while(|word| *word != "compose" && *word != "run"), Vec::new());
        words.next().filter(|word| *word == "run")?;
        loop {
            let word = words.next()?;
            let Some(letters) = word.strip_prefix('-') else {
                // Only a shell knows what its variable holds.
                return (!word.contains(['$', '`'])).then_some(Self { image: word, mounts });
            };
            let (flag, value) = match word.split_once('=') {
                Some(both) => both,
                None if is_named(Path::new(word), SWITCHES) || letters.chars().all(|flag| "diPqt".contains(flag)) => {
                    continue;
                }
                None if word.len() > 2 && !word.starts_with("--") => word.split_at_checked(2)?,
                None => (word, words.next()?),
            };
            if flag == "-v" || flag == "--volume" {
                mounts.extend(value.split(':').next());
            } else if flag == "--mount" {
                let source = |field: &'a str| field.strip_prefix("source=").or(field.strip_prefix("src="));
                mounts.extend(value.split(',').find_map(source));
            }
        }
    }

    /// Counted from the checkout's root.
    fn mounts_from(&self, root: &Path, command: &ProcessCommand) -> Vec<PathBuf> {
        let inside = |mount: &&str| {
            let mount = mount.replace("$PWD", ".").replace("${PWD}", ".").replace("$(pwd)", ".");
            Some(command.cwd.join(mount).canonicalize().ok()?.strip_prefix(root).ok()?.to_owned())
        };
        self.mounts.iter().filter_map(inside).collect()
    }
}

pub(super) fn require_own(variant: &TrialRunner, other: &TrialRunner) -> Result<()> {
    let (Some(own_files), Some(other_files)) = (made(variant), made(other)) else { return Ok(()) };
    let others: Vec<Container<'_>> =
        other.commands.iter().filter_map(|(command, _)| Container::of(&command.argv)).collect();
    for (command, server) in &variant.commands {
        let (Some(server), Some(container)) = (server, Container::of(&command.argv)) else { continue };
        let mounts = container.mounts_from(&own_files.root, command);
        // A service may be a stock image, and so may a target that is given the checkout's files.
        let is_the_users = is_built_by(variant, container.image)?
            || (*server == variant.resolved.target.main_position() && mounts.is_empty());
        if !is_the_users || !others.iter().any(|other| other.image == container.image) {
            continue;
        }
        let is_in_image =
            |file: &PathBuf| may_alter_server(file, variant) && !mounts.iter().any(|mount| file.starts_with(mount));
        if let Some(file) = own_files.differences(other_files).into_iter().find(is_in_image) {
            return Err(no_verdict(humanize::printable(&format!(
                "both sides would run the same image, {}, although {} differs between them. Have the plan's [build] \
                 make the image, and give it the tag {{{{checkout}}}} there and in `command`",
                container.image,
                file.display()
            ))));
        }
    }
    Ok(())
}

fn is_built_by(variant: &TrialRunner, image: &str) -> Result<bool> {
    for step in &variant.resolved.build {
        let argv = variant.resolved.build_argv(step)?;
        let words: Vec<&str> = argv.iter().flat_map(|word| word.split([' ', '='])).collect();
        let is_image = |tag: &str| tag.trim_end_matches(":latest") == image.trim_end_matches(":latest");
        if words.windows(2).any(|pair| ["-t", "--tag"].contains(&pair[0]) && is_image(pair[1])) {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_image_is_the_first_word_that_is_no_flag_and_no_flags_value() {
        let words = |line: &str| line.split(' ').map(String::from).collect::<Vec<_>>();
        let argv =
            words("sudo docker run --rm -it --name app -p80:80 -e A=1 -v ./a:/a --mount=type=bind,src=/b app:1 -v x");
        assert_eq!(Container::of(&argv), Some(Container { image: "app:1", mounts: vec!["./a", "/b"] }));
        let script = |text: &str| ["sh", "-c", text].map(String::from);
        assert_eq!(Container::of(&script("exec podman container run -d 'app'")).unwrap().image, "app");
        assert_eq!(Container::of(&script("docker run $(cat image)")), None);
        assert_eq!(Container::of(&words("docker compose run web")), None);
        assert_eq!(Container::of(&words("cargo run app")), None);
    }
}
