//! The files that a plan names for a driver to read.

use super::interface::Placeholders;
use crate::input;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 64 << 20;

/// Whether the file is one that a trial's setup has yet to write.
pub(super) fn awaits_setup(path: &Path, placeholders: &Placeholders) -> bool {
    placeholders.checking && placeholders.fixed.get("dir").is_some_and(|dir| path.starts_with(dir))
}

/// The file that `key` names.
pub(super) fn read_file(key: &str, path: &Path) -> Result<Vec<u8>, String> {
    input::read_file(path, MAX_FILE_BYTES).map_err(|error| format!("cannot read `{key}` {}: {error}", path.display()))
}
