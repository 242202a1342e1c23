//! Reads what profilers print.

use super::go_symbols::GoSymbols;
use super::{names, origin};
use crate::plan::secrets::Secrets;
use crate::record::Stacks;
use std::collections::HashMap;
use std::io::{self, BufRead};

/// Of a deeper stack, the innermost calls are kept.
pub(super) const MOST_FRAMES: usize = 256;

/// Gathers stacks under names that are the same in every build.
pub(super) struct StackReader<'a> {
    pub stacks: Stacks,
    secrets: &'a Secrets,
    stable_names: HashMap<String, String>,
    go_symbols: GoSymbols,
}

/// What perf's samples cover.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Coverage {
    pub seconds: f64,
    /// It was not allowed to sample the kernel.
    pub is_user_only: bool,
}

impl<'a> StackReader<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { stacks: Stacks::default(), secrets, stable_names: HashMap::new(), go_symbols: GoSymbols::default() }
    }

    /// The first meeting with a frame settles its name, and whose it is.
    fn meet(&mut self, frame: &str, is_application: impl FnOnce() -> bool) {
        if !self.stable_names.contains_key(frame) {
            let shorter = names::within_python_package(frame);
            let name = names::stable(&self.secrets.hide(shorter.as_deref().unwrap_or(frame)));
            if is_application() {
                self.stacks.application.insert(name.clone());
            }
            self.stable_names.insert(frame.into(), name);
        }
    }

    fn add(&mut self, frames: &[&str], count: u64) {
        let frames = &frames[frames.len().saturating_sub(MOST_FRAMES)..];
        for &frame in frames {
            self.meet(frame, || origin::is_application_frame(frame));
        }
        self.stacks.add(frames.iter().map(|&frame| self.stable_names[frame].as_str()), count);
    }

    /// Lines such as `main;serve;parse 12`. Any other line is a remark of the profiler's, and `keep` gives the part of
    /// a stack that counts.
    pub fn folded(&mut self, text: impl BufRead, keep: impl Fn(&str) -> Option<&str>) -> io::Result<()> {
        for line in text.split(b'\n') {
            let line = line?;
            let line = String::from_utf8_lossy(&line);
            if let Some((stack, count)) = crate::input::without_bom(&line).trim_end().rsplit_once([' ', '\t'])
                && let Some((stack, count)) = keep(stack).zip(count.parse().ok())
            {
                self.add(&stack.split(';').collect::<Vec<_>>(), count);
            }
        }
        Ok(())
    }

    /// The output of `perf script -F tid,time,event,ip,sym,dso`: a line for each sample, and under it one for each
    /// frame, the innermost first.
    pub fn perf_script(&mut self, text: impl BufRead) -> io::Result<Coverage> {
        let (mut coverage, mut first, mut frames) = (Coverage::default(), None, None::<Vec<String>>);
        for line in text.split(b'\n').chain([Ok(Vec::new())]) {
            let line = line?;
            let line = String::from_utf8_lossy(&line);
            if line.starts_with('\t') {
                if let Some(frames) = &mut frames {
                    frames.extend(self.perf_frame(&line));
                }
                continue;
            }
            if let Some(frames) = frames.take() {
                let stack: Vec<&str> = frames.iter().rev().map(String::as_str).collect();
                self.add(if stack.is_empty() { &["[unknown]"] } else { &stack }, 1);
            }
            if let [_, time, event, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
                && let Ok(time) = time.trim_end_matches(':').parse::<f64>()
            {
                coverage.seconds = coverage.seconds.max(time - *first.get_or_insert(time));
                coverage.is_user_only = event.split(':').nth(1).is_some_and(|modes| modes.contains('u'));
                frames = Some(Vec::new());
            }
        }
        Ok(coverage)
    }

    /// A frame without a symbol goes by its file. One without a file marks where perf lost the stack.
    fn perf_frame(&mut self, line: &str) -> Option<String> {
        let (address, rest) = line.trim().split_once(' ')?;
        let (symbol, file) = rest.trim_end_matches(" (deleted))").rsplit_once(" (")?;
        let file = file.trim_end_matches(')');
        let symbol = match (symbol, file) {
            ("[unknown]", "[unknown]") => return None,
            ("[unknown]", _) => usize::from_str_radix(address, 16).ok().and_then(|at| self.go_symbols.name(file, at)),
            _ => symbol.split("@@").next().map(String::from),
        };
        let Some(symbol) = symbol else {
            return Some(format!("[{}]", file.trim_matches(['[', ']']).rsplit('/').next()?));
        };
        self.meet(&symbol, || origin::is_application_symbol(&symbol, file));
        Some(symbol)
    }
}

/// py-spy starts each stack with its process's id and command line, and those of the parents.
pub(super) fn without_processes(stack: &str) -> Option<&str> {
    let frames = stack.rsplit_once("\";").map_or(stack, |(_, frames)| frames);
    (!frames.is_empty() && !frames.ends_with('"')).then_some(frames)
}
