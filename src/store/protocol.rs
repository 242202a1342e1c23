//! What client and server say to each other, and the limits that both hold to.
//! Bodies are postcard, which numbers variants and fields by position: any change needs a new frame version.

use crate::humanize;
use serde::{Deserialize, Serialize, Serializer};
use sha2::{Digest as _, Sha256};
use std::fmt::Display;

pub(crate) const MAX_SUBMIT_FILES: usize = 1024;
pub(crate) const MAX_SUBMIT_BYTES: usize = 4 << 20;
pub(super) const PAGE_ENTRIES: u64 = 256;
const MAX_PATH_BYTES: usize = 1024;
const MAX_PATH_DEPTH: usize = 32;
/// A workspace's own file, and so no path of the store.
pub(super) const JOURNAL_NAME: &str = ".kneepoint-journal";

pub(super) type Hash = [u8; 32];

pub(super) fn hash_of(content: &[u8]) -> Hash {
    Sha256::digest(content).into()
}

/// Bytes that are copied whole; serde would take a plain slice one byte at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Raw<'a>(#[serde(serialize_with = "whole")] pub &'a [u8]);

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum StoreMessage<'a> {
    /// Opens a session for a workspace, and ends its earlier ones.
    Register {
        workspace: u128,
    },
    Head,
    /// With no revision, the latest.
    Page {
        revision: Option<u64>,
        page: u64,
    },
    Fetch {
        hash: Hash,
    },
    /// Stages the contents of the next submit, in place of any staged before.
    Upload {
        #[serde(borrow, deserialize_with = "bounded")]
        contents: Vec<Raw<'a>>,
    },
    /// Gives a path to each staged content, in order, as one new revision.
    Submit {
        id: u128,
        #[serde(deserialize_with = "bounded")]
        files: Vec<NewFile>,
    },
}

impl StoreMessage<'_> {
    pub fn rpc(&self) -> &'static str {
        match self {
            Self::Register { .. } => "register",
            Self::Head => "head",
            Self::Page { .. } => "tree",
            Self::Fetch { .. } => "fetch",
            Self::Upload { .. } => "upload",
            Self::Submit { .. } => "submit",
        }
    }
}

/// Stops at the limit, since a frame of empty items would take many times its size in memory.
fn bounded<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    struct Items<T>(Vec<T>);

    impl<'de, T: Deserialize<'de>> serde::de::Visitor<'de> for Items<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "at most {MAX_SUBMIT_FILES} files")
        }

        fn visit_seq<A: serde::de::SeqAccess<'de>>(mut self, mut items: A) -> Result<Vec<T>, A::Error> {
            while let Some(item) = items.next_element()? {
                if self.0.len() == MAX_SUBMIT_FILES {
                    return Err(serde::de::Error::invalid_length(MAX_SUBMIT_FILES + 1, &self));
                }
                self.0.push(item);
            }
            Ok(self.0)
        }
    }

    deserializer.deserialize_seq(Items(Vec::new()))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct NewFile {
    pub path: String,
    pub hash: Hash,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum StoreAnswer<'a> {
    /// Nothing changed.
    Refused(Refusal),
    Registered {
        session: u64,
        last_submit: Option<Landed>,
    },
    Revision(u64),
    #[serde(borrow)]
    Page(TreePage<'a>),
    #[serde(serialize_with = "whole")]
    Content(&'a [u8]),
    Staged,
}

fn whole<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// A submit that made a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Landed {
    pub id: u128,
    pub revision: u64,
}

/// Part of a tree. Its entries stay encoded until someone looks at them.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TreePage<'a> {
    pub count: u64,
    #[serde(serialize_with = "whole")]
    pub(super) encoded: &'a [u8],
}

impl<'a> TreePage<'a> {
    pub fn entries(&self) -> Result<Vec<TreeEntry<'a>>, String> {
        let mut entries = Vec::new();
        let mut rest = self.encoded;
        while !rest.is_empty() {
            let (entry, after) = postcard::take_from_bytes(rest).map_err(|error| format!("a damaged page: {error}"))?;
            entries.push(entry);
            rest = after;
        }
        if entries.len() as u64 != self.count {
            return Err(format!("a page that announces {} entries holds {}", self.count, entries.len()));
        }
        Ok(entries)
    }
}

/// A file in a tree. The database holds it in this same encoding, so that serving a page is a copy.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TreeEntry<'a> {
    pub path: &'a str,
    pub hash: Hash,
    pub size: u64,
    /// The revision that added it.
    pub revision: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct Refusal {
    pub reason: RefusalReason,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RefusalReason {
    BadRequest,
    BadPath,
    TooLarge,
    WrongHash,
    Conflict,
    NotFound,
    StaleSession,
}

impl RefusalReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::BadRequest => "bad request",
            Self::BadPath => "bad path",
            Self::TooLarge => "too large",
            Self::WrongHash => "wrong hash",
            Self::Conflict => "conflict",
            Self::NotFound => "not found",
            Self::StaleSession => "stale session",
        }
    }

    pub(super) fn because(self, detail: impl Display) -> Refusal {
        Refusal { reason: self, detail: detail.to_string() }
    }
}

/// Every path that passes can be made inside a workspace, and leads nowhere else.
pub(super) fn check_path(path: &str) -> Result<(), Refusal> {
    let problem = if path.len() > MAX_PATH_BYTES {
        format!("is over {MAX_PATH_BYTES} bytes long; shorten it")
    } else if path.split('/').count() > MAX_PATH_DEPTH {
        format!("is over {MAX_PATH_DEPTH} levels deep; flatten it")
    } else if path.split('/').any(|name| matches!(name, "" | "." | ".." | JOURNAL_NAME)) {
        format!("must be relative, with no empty part, `.`, `..` or `{JOURNAL_NAME}`")
    } else if path.contains(char::is_control) {
        "holds a control character; remove it".into()
    } else {
        return Ok(());
    };
    Err(RefusalReason::BadPath.because(format!("the path {:?} {problem}", humanize::cut(path, 80))))
}

pub(super) fn check_size(files: usize, bytes: usize) -> Result<(), Refusal> {
    if files == 0 {
        return Err(RefusalReason::BadRequest.because("a submit needs at least one file"));
    }
    if files > MAX_SUBMIT_FILES || bytes > MAX_SUBMIT_BYTES {
        return Err(RefusalReason::TooLarge.because(format!(
            "a submit holds at most {} and {}; this one has {} and {}, so split it",
            humanize::counted(MAX_SUBMIT_FILES as u64, "file"),
            humanize::bytes(MAX_SUBMIT_BYTES as f64),
            humanize::counted(files as u64, "file"),
            humanize::counted(bytes as u64, "byte"),
        )));
    }
    Ok(())
}
