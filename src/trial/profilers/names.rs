//! A function's name without whatever differs between two builds of the same code.

use crate::humanize;
use regex::Regex;
use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

const LONGEST_NAME: usize = 300;

/// Patterns and what takes their place, in order.
const RULES: [(&str, &str); 9] = [
    // The kinds of frame that async-profiler and perf's scripts mark.
    (r"_\[[a-z0-9]\]$", ""),
    (r"\+0x[[:xdigit:]]+", ""),
    // The copies and pieces that a compiler makes of one function.
    (r"(\.(llvm|constprop|isra|part|cold|lto_priv)(\.\d+)?)+$| \(\.llvm\.\d+\)| \[clone [^\]]*\]", ""),
    // Rust's hashes, of a function and of a crate.
    (r"::h[[:xdigit:]]{16}\b|\b\[[[:xdigit:]]{8,16}\]", ""),
    (r"\$\$Lambda[$\d]*([./+](0x)?[[:xdigit:]]+\b)?", "$$$$Lambda"),
    (r"\b0x[[:xdigit:]]+", "0x"),
    // A path keeps its package, or else only its file.
    (r"(^|[ (\[])(file://)?/([^()]*/)?(node_modules|site-packages|dist-packages)/", "$1"),
    (r"(^|[ (\[])(file://)?/[^()]*/", "$1"),
    (r"(\.\w+|node:[\w/]+|>)(:\d+)+", "$1"),
];

/// `view (/srv/shop/views.py)` as `view (shop/views.py)`, if `shop` is a package.
pub(super) fn within_python_package(frame: &str) -> Option<String> {
    let (function, file) = frame.strip_suffix(')')?.split_once(" (").filter(|(_, file)| file.ends_with(".py"))?;
    let file = file.starts_with('/').then_some(Path::new(file))?;
    let package = file.ancestors().skip(1).take_while(|folder| folder.join("__init__.py").exists()).last()?;
    Some(format!("{function} ({})", file.strip_prefix(package.parent()?).ok()?.display()))
}

pub(super) fn stable(frame: &str) -> String {
    static COMPILED: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        RULES.iter().map(|&(pattern, with)| (Regex::new(pattern).expect("the patterns are constants"), with)).collect()
    });
    let mut name = frame.trim().to_owned();
    for (pattern, with) in COMPILED.iter() {
        if let Cow::Owned(changed) = pattern.replace_all(&name, *with) {
            name = changed;
        }
    }
    // A semicolon parts two frames in folded stacks.
    if name.is_empty() { "[unknown]".into() } else { humanize::cut(&name.replace(';', ":"), LONGEST_NAME) }
}
