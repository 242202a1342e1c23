//! A client's directory: the part of a submit that touches the disk, and so runs on a blocking thread.

use super::error::ClientError;
use super::journal::{Journal, Unanswered};
use crate::store::protocol::{self, NewFile, RefusalReason};
use crate::store::spans::phase;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use tracing::Span;

pub(super) struct Workspace {
    root: PathBuf,
    pub journal: Journal,
    /// Paths marked for the next submit.
    added: Vec<String>,
}

/// A submit whose upload intent is in the journal.
pub(super) struct Outgoing {
    pub id: u128,
    pub files: Vec<NewFile>,
    pub contents: Vec<Vec<u8>>,
}

impl Workspace {
    pub fn open(root: &Path) -> io::Result<(Self, Option<Unanswered>)> {
        fs::create_dir_all(root)?;
        let (journal, unanswered) = Journal::open(root)?;
        Ok((Self { root: root.into(), journal, added: Vec::new() }, unanswered))
    }

    /// Creates a file and marks it for the next submit. An existing file is never overwritten.
    pub fn add(&mut self, path: String, content: &[u8]) -> Result<(), ClientError> {
        protocol::check_path(&path)?;
        protocol::check_size(1, content.len())?;
        let full_path = self.root.join(&path);
        let created = File::create_new(&full_path).or_else(|error| match full_path.parent() {
            Some(folder) if error.kind() == io::ErrorKind::NotFound => {
                fs::create_dir_all(folder).and_then(|()| File::create_new(&full_path))
            }
            _ => Err(error),
        });
        match created.and_then(|mut file| file.write_all(content)) {
            Ok(()) => self.added.push(path),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(RefusalReason::Conflict
                    .because(format!("{path:?} exists already in the workspace"))
                    .into());
            }
            Err(error) => return Err(ClientError::Workspace(error)),
        }
        Ok(())
    }

    /// Takes the added files as they are on disk now.
    pub fn select(&mut self) -> io::Result<Vec<(String, Vec<u8>)>> {
        self.added.drain(..).map(|path| fs::read(self.root.join(&path)).map(|content| (path, content))).collect()
    }

    /// Hashes the files and journals the intent to upload them.
    pub fn prepare(&mut self, selected: Vec<(String, Vec<u8>)>, span: &Span) -> Result<Outgoing, ClientError> {
        let analysis = phase!(span, "client.analysis").entered();
        protocol::check_size(selected.len(), selected.iter().map(|(_, content)| content.len()).sum())?;
        for (path, _) in &selected {
            protocol::check_path(path)?;
        }
        let hashed =
            |(path, content): (String, Vec<u8>)| (NewFile { path, hash: protocol::hash_of(&content) }, content);
        let (files, contents): (Vec<_>, _) = selected.into_iter().map(hashed).unzip();
        drop(analysis);
        let id = rand::random();
        phase!(span, "client.upload_intent")
            .in_scope(|| self.journal.intent(id, &files))
            .map_err(ClientError::Workspace)?;
        Ok(Outgoing { id, files, contents })
    }
}
