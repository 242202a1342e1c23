//! Checks of the `connection` table, and of the files it names, that every built-in driver makes.

use super::protocols::Protocol;
use super::{Placeholders, Settings};
use crate::input;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 64 << 20;

impl Settings {
    /// A setting that was silently ignored would make the report describe a run that never happened.
    pub(super) fn refuse_unused(&self, protocol: &Protocol) -> Result<(), String> {
        if self.socket.is_some() && !protocol.has_unix_sockets {
            return Err(format!("{} cannot use a `socket`; let the server listen on a port", protocol.title));
        }
        let given = [
            ("username", self.username.is_some()),
            ("password", self.password.is_some()),
            ("database", self.database.is_some()),
            ("tls", self.tls),
            ("ca", self.ca.is_some()),
            ("http2", self.http2),
            ("cookies", self.cookies.is_some()),
            ("follow_redirects", self.follow_redirects),
            ("headers", !self.headers.is_empty()),
            ("protos", !self.protos.is_empty()),
            ("repository", self.repository.is_some()),
        ];
        match given.iter().find(|(name, is_given)| *is_given && !protocol.settings.contains(name)) {
            Some((name, _)) => Err(format!("{} does not use `connection.{name}`; remove it", protocol.title)),
            None => Ok(()),
        }
    }
}

/// Whether the file is one that a trial's setup has yet to write.
pub(super) fn awaits_setup(path: &Path, placeholders: &Placeholders) -> bool {
    placeholders.checking && placeholders.fixed.get("dir").is_some_and(|dir| path.starts_with(dir))
}

/// The file that `key` names.
pub(super) fn read_file(key: &str, path: &Path) -> Result<Vec<u8>, String> {
    input::read_file(path, MAX_FILE_BYTES).map_err(|error| format!("cannot read `{key}` {}: {error}", path.display()))
}
