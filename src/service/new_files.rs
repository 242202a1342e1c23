//! Writes a plan and what belongs to it, and never replaces a file.

use crate::error::Context as _;
use crate::report::write_new;
use crate::{Error, Result};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

pub(super) fn refuse_existing(path: &Path, remedy: &str) -> Result<()> {
    match path.symlink_metadata() {
        Ok(_) => Err(Error::Refused(format!("{} already exists and is left as it is; {remedy}", path.display()))),
        Err(_) => Ok(()),
    }
}

/// Writes all or none. A file has its name only once it is whole, and the first gets its name last.
pub(super) fn write_new_files(files: &[(PathBuf, String)], remedy: &str) -> Result<()> {
    files.iter().try_for_each(|(path, _)| refuse_existing(path, remedy))?;
    let mut made = Vec::new();
    for (path, text) in files.iter().rev() {
        if let Err(error) = write_and_note(path, text, &mut made) {
            // These were made a moment ago, and are of no use without the rest.
            for path in made.iter().rev() {
                let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
            }
            return Err(error).or_refuse(format_args!("cannot write {}", path.display()));
        }
    }
    Ok(())
}

/// Adds each folder that it makes to `made`, and then the file.
fn write_and_note<'a>(path: &'a Path, text: &str, made: &mut Vec<&'a Path>) -> io::Result<()> {
    let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
    let missing: Vec<&Path> = path.ancestors().skip(1).take_while(is_missing).collect();
    made.extend(missing.into_iter().rev());
    write_new(path, text)?;
    made.push(path);
    Ok(())
}
