//! The function names of stripped Go programs. Go's runtime needs them for stack traces, so they stay in `.gopclntab`.

use crate::process::runtime::is_stripped;
use std::collections::HashMap;
use std::path::Path;
use unstrip::{GoBinary, Pclntab};

/// A larger file is not read.
const MOST_BYTES: u64 = 1 << 30;

fn open(path: &Path) -> Option<GoBinary> {
    if path.metadata().ok()?.len() > MOST_BYTES || !is_stripped(path) {
        return None;
    }
    GoBinary::open(path).ok().filter(|binary| binary.sections.iter().any(|section| section.name == ".go.buildinfo"))
}

pub(super) fn is_stripped_go(path: &Path) -> bool {
    open(path).is_some()
}

/// Reads each file once.
#[derive(Default)]
pub(super) struct GoSymbols(HashMap<String, Option<GoBinary>>);

impl GoSymbols {
    /// `offset` counts from the start of the file, as perf's addresses do.
    pub fn name(&mut self, file: &str, offset: usize) -> Option<String> {
        let binary = self.0.entry(file.into()).or_insert_with(|| open(file.as_ref())).as_ref()?;
        let text = binary.sections.iter().find(|section| section.name == ".text")?;
        let within = offset.checked_sub(text.file_offset).filter(|&within| within < text.file_size)?;
        Some(Pclntab::parse(binary).ok()?.lookup(text.addr.checked_add(within as u64)?)?.name)
    }
}
