//! Writes a plan and what belongs to it, and never replaces a file.

use crate::error::Context as _;
use crate::{Error, Result};
use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};

pub(super) fn refuse_existing(path: &Path, remedy: &str) -> Result<()> {
    match path.symlink_metadata() {
        Ok(_) => Err(Error::Refused(format!("{} already exists and is left as it is; {remedy}", path.display()))),
        Err(_) => Ok(()),
    }
}

/// Writes all or none.
pub(super) fn write_new_files(files: &[(PathBuf, String)], remedy: &str) -> Result<()> {
    for (done, (path, text)) in files.iter().enumerate() {
        if let Err(error) = refuse_existing(path, remedy).and_then(|()| write_new(path, text)) {
            // These were made a moment ago, and are of no use without the rest.
            files[..done].iter().for_each(|(path, _)| drop(fs::remove_file(path)));
            return Err(error);
        }
    }
    Ok(())
}

fn write_new(path: &Path, text: &str) -> Result<()> {
    let created = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::File::create_new(path));
    let written = created.and_then(|mut file| file.write_all(text.as_bytes()));
    written.or_refuse(format_args!("cannot write {}", path.display()))
}
