//! Tells an nginx that answers requests from one that may stand in front of the real server.

use crate::input;
use crate::process::procfs;
use nix::unistd::Pid;
use std::path::{Path, PathBuf};

const USUAL_CONFIGURATION: &str = "/etc/nginx/nginx.conf";
const USUAL_PROGRAM: &str = "/usr/sbin/nginx";
const MOST_FILES: usize = 256;
const MOST_BYTES: u64 = 1 << 20;

/// False unless the process is nginx's master, and all of its configuration can be read and passes nothing on.
pub(super) fn serves_by_itself(pid: Pid) -> bool {
    configuration(pid).and_then(|main| has_no_upstream(&main)) == Some(true)
}

fn configuration(pid: Pid) -> Option<PathBuf> {
    let (process, own) = (PathBuf::from(format!("/proc/{pid}")), Path::new("/proc/self"));
    let link = |path: PathBuf| procfs::as_owner(pid, || path.read_link()).ok();
    // In a container, the same paths name other files.
    if link(process.join("ns/mnt"))? != own.join("ns/mnt").read_link().ok()? {
        return None;
    }
    let title = procfs::read(pid, "cmdline")?.replace('\0', " ");
    let words: Vec<&str> = title.strip_prefix("nginx: master process ")?.split_whitespace().collect();
    let value_of = |flag: &str| {
        let at = words.iter().position(|word| word.starts_with(flag))?;
        if words[at] == flag { words.get(at + 1).copied() } else { Some(&words[at][flag.len()..]) }
    };
    // The other defaults are compiled in, and known only for a distribution's own build.
    match (value_of("-p"), value_of("-c")) {
        (_, Some(file)) if file.starts_with('/') => Some(file.into()),
        (Some(prefix), Some(file)) => Some(link(process.join("cwd"))?.join(prefix).join(file)),
        (_, None) if link(process.join("exe"))? == Path::new(USUAL_PROGRAM) => Some(USUAL_CONFIGURATION.into()),
        _ => None,
    }
}

/// `None` if a file cannot be read.
fn has_no_upstream(main: &Path) -> Option<bool> {
    let mut files = vec![main.to_owned()];
    for _ in 0..MOST_FILES {
        let Some(file) = files.pop() else { return Some(true) };
        let text = String::from_utf8_lossy(&input::read_file(&file, MOST_BYTES).ok()?).into_owned();
        // A `#` later in a line may be inside quotes, so what follows it is read too.
        let lines: Vec<&str> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
        let text = lines.join("\n");
        let mut words = text.split([' ', '\t', '\n', ';', '{', '}', '"', '\'']).filter(|word| !word.is_empty());
        while let Some(word) = words.next() {
            // Scripts can make calls of their own.
            if word.ends_with("_pass") || word.contains("_by_lua") || word.starts_with("js_") {
                return Some(false);
            }
            if word == "include" {
                files.extend(included(&main.with_file_name("").join(words.next()?))?);
            }
        }
    }
    None
}

fn included(pattern: &Path) -> Option<Vec<PathBuf>> {
    let Some((start, end)) = pattern.file_name()?.to_str()?.split_once('*') else { return Some(vec![pattern.into()]) };
    if end.contains('*') || pattern.to_str()?.contains(['?', '[']) {
        return None;
    }
    let mut files = Vec::new();
    for entry in pattern.parent()?.read_dir().ok()? {
        let path = entry.ok()?.path();
        let name = path.file_name()?.to_string_lossy();
        if name.starts_with(start) && name.ends_with(end) {
            files.push(path);
        }
    }
    Some(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_included_file_can_pass_requests_on() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("sites")).unwrap();
        std::fs::write(folder.path().join("sites/old.bak"), "proxy_pass http://app;").unwrap();
        let main = folder.path().join("nginx.conf");
        std::fs::write(&main, "http {include sites/*.conf;}").unwrap();
        for (site, expected) in [
            ("root /srv;\n  # fastcgi_pass unix:/php.sock;", Some(true)),
            ("location ~ \"#\" {uwsgi_pass app;}", Some(false)),
            ("include \"sites/old.bak\";", Some(false)),
            ("include missing.conf;", None),
            ("include */old.bak;", None),
            ("include nginx.conf;", None),
        ] {
            std::fs::write(folder.path().join("sites/a.conf"), site).unwrap();
            assert_eq!(has_no_upstream(&main), expected, "{site}");
        }
    }
}
