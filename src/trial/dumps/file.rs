//! Opens a dump, and tells its format from its first bytes, whatever its name.

use crate::input::{bytes_without_bom, first_bytes};
use flate2::read::MultiGzDecoder;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

const GZIP: &[u8] = b"\x1f\x8b";
/// Where a tar file says that it is one.
const TAR_MARK_AT: usize = 257;
const UNREADABLE: [(&[u8], &str); 7] = [
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it, or use gzip"),
    (b"\xfd7zXZ", "it is compressed with xz; unpack it, or use gzip"),
    (b"BZh", "it is compressed with bzip2; unpack it, or use gzip"),
    (b"PK\x03\x04", "it is a zip archive; unpack it, or use gzip"),
    (b"\xff\xfe", "it is in UTF-16, as PowerShell's `>` writes; let the dump's program write the file itself"),
    (b"SQLite format", "it is a SQLite database; give a dump of the same kind of server"),
    (b"version https://git-lfs", "it is only a pointer of Git LFS; run `git lfs pull`"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DumpFormat {
    /// SQL, or commands for Redis.
    Text,
    /// pg_dump's custom or tar format.
    PostgresArchive,
    RedisSnapshot,
}

/// Its content is unpacked, and has no byte-order mark.
pub(crate) fn open(path: &Path) -> io::Result<(DumpFormat, impl BufRead + use<>)> {
    let mut file = BufReader::new(File::open(path)?);
    let mut content: Box<dyn Read> =
        if file.fill_buf()?.starts_with(GZIP) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let start = first_bytes(&mut content, 512)?;
    let start = bytes_without_bom(&start).to_vec();
    if start.is_empty() {
        return Err(io::Error::other("it is empty; make the dump again"));
    }
    if let Some((_, problem)) = UNREADABLE.iter().find(|(mark, _)| start.starts_with(mark)) {
        return Err(io::Error::other(*problem));
    }
    let is_tar = start.starts_with(b"toc.dat") && start.get(TAR_MARK_AT..).is_some_and(|at| at.starts_with(b"ustar"));
    let format = if start.starts_with(b"PGDMP") || is_tar {
        DumpFormat::PostgresArchive
    } else if start.starts_with(b"REDIS0") || start.starts_with(b"VALKEY0") {
        DumpFormat::RedisSnapshot
    } else {
        DumpFormat::Text
    };
    if format == DumpFormat::Text && !start.contains(&b'\n') && start.trim_ascii_end().contains(&b'\r') {
        return Err(io::Error::other("its lines end with a carriage return alone; save it with LF or CRLF"));
    }
    Ok((format, BufReader::with_capacity(1 << 16, Cursor::new(start).chain(content))))
}
