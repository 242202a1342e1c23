//! Undoes the codings of a compressed reply, up to a limit on what comes out.

use super::interface::Failure;
use super::limits::{CpuLimit, MAX_REPLY_BYTES};
use crate::humanize;
use crate::record::Cause;
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use ruzstd::decoding::StreamingDecoder;
use std::borrow::Cow;
use std::io::{self, BufRead, Read};

/// Kneepoint could not read the reply, which says nothing on whether it was right.
pub(crate) const UNREADABLE: &str = "unreadable reply";
const MAX_CODINGS: usize = 4;
/// gzip's members or zstd's frames. Each costs a new decoder, however little it holds.
const MAX_MEMBERS: usize = 20_000;
const BYTES_BETWEEN_CHECKS: usize = 16 << 10;

/// The whole content. `codings` lists them in the order in which they were applied.
pub(crate) fn decompress<'a>(codings: &str, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>, Failure> {
    decompress_within(codings, bytes, CpuLimit::default())
}

fn decompress_within<'a>(codings: &str, bytes: &'a [u8], mut cpu: CpuLimit) -> Result<Cow<'a, [u8]>, Failure> {
    last_first(codings)?.iter().try_fold(Cow::from(bytes), |packed, coding| {
        let mut content = Vec::new();
        undo(coding, &packed, MAX_REPLY_BYTES + 1, &mut content, &mut cpu)?;
        if content.len() > MAX_REPLY_BYTES {
            let limit = humanize::bytes(MAX_REPLY_BYTES as f64);
            let detail = format_args!("once decompressed, the reply is over the limit of {limit}; ask for less");
            return Err(Cause::ReplyTooLarge.failure(detail));
        }
        Ok(content.into())
    })
}

/// Up to `most` bytes from the start of the content, of which `bytes` may be only the start.
pub(crate) fn decompress_start(codings: &str, bytes: &[u8], most: usize) -> Option<Vec<u8>> {
    let mut cpu = CpuLimit::default();
    last_first(codings).ok()?.iter().try_fold(bytes.to_vec(), |packed, coding| {
        let mut content = Vec::new();
        (undo(coding, &packed, most, &mut content, &mut cpu).is_ok() || !content.is_empty()).then_some(content)
    })
}

fn last_first(codings: &str) -> Result<Vec<String>, Failure> {
    let names = codings.rsplit(',').map(|name| name.trim().to_ascii_lowercase());
    let names: Vec<String> = names.filter(|name| !matches!(name.as_str(), "" | "identity" | "chunked")).collect();
    if names.len() > MAX_CODINGS {
        let detail =
            format_args!("the reply is compressed more than {MAX_CODINGS} times over; have it compressed once");
        return Err(Failure::unknown(UNREADABLE, detail));
    }
    Ok(names)
}

fn undo(coding: &str, packed: &[u8], most: usize, out: &mut Vec<u8>, cpu: &mut CpuLimit) -> Result<(), Failure> {
    // The answer to HEAD, and a 304, name the coding of a body that they do not have.
    if packed.is_empty() {
        return Ok(());
    }
    let mut input = CompressedInput { rest: packed, unchecked: 0, cpu, refusal: None };
    let outcome = match coding {
        "gzip" | "x-gzip" => each_member(&mut input, most, out, gzip_member),
        "deflate" if has_zlib_header(packed) => fill(ZlibDecoder::new(&mut input), most, out),
        "deflate" => fill(DeflateDecoder::new(&mut input), most, out),
        // This byte starts an extension that HTTP does not have, with a window of up to 1 GiB.
        "br" if packed[0] == 0x11 => Err(io::Error::other("its window is over 16 MiB")),
        "br" => fill(brotli_decompressor::Decompressor::new(&mut input, 4096), most, out),
        "zstd" => each_member(&mut input, most, out, zstd_frame),
        _ => {
            let detail = format_args!(
                "the reply is encoded as `{}`, and Kneepoint reads gzip, deflate, br and zstd; ask for one of those",
                humanize::cut(coding, 40)
            );
            return Err(Failure::unknown(UNREADABLE, detail));
        }
    };
    if let Some(refusal) = input.refusal {
        return Err(refusal);
    }
    outcome.map_err(|error| {
        let detail = format_args!("the reply says that it is {coding}, and cannot be decompressed as that ({error})");
        Failure::unknown(UNREADABLE, detail)
    })
}

/// Compressed bytes, handed out in pieces. A decoder does not return while it reads empty blocks.
struct CompressedInput<'a> {
    rest: &'a [u8],
    /// What has been consumed since the last check.
    unchecked: usize,
    cpu: &'a mut CpuLimit,
    refusal: Option<Failure>,
}

impl BufRead for CompressedInput<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unchecked >= BYTES_BETWEEN_CHECKS {
            self.unchecked = 0;
            self.refusal = self.cpu.check("decompressing the reply").err();
        }
        if self.refusal.is_some() {
            return Err(io::Error::other("it is past a limit"));
        }
        Ok(&self.rest[..self.rest.len().min(BYTES_BETWEEN_CHECKS)])
    }

    fn consume(&mut self, count: usize) {
        self.rest = &self.rest[count..];
        self.unchecked += count;
    }
}

impl Read for CompressedInput<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

fn fill(decoder: impl Read, most: usize, out: &mut Vec<u8>) -> io::Result<()> {
    decoder.take((most - out.len()) as u64).read_to_end(out).map(drop)
}

/// HTTP's `deflate` means zlib's format, but some servers send the bare stream.
fn has_zlib_header(packed: &[u8]) -> bool {
    matches!(*packed, [method, flags, ..] if method & 0x8f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0)
}

/// A reply may be several of gzip's members or of zstd's frames, one after the other.
fn each_member(
    input: &mut CompressedInput<'_>,
    most: usize,
    out: &mut Vec<u8>,
    read_member: fn(&mut CompressedInput<'_>, usize, &mut Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    for _ in 0..MAX_MEMBERS {
        read_member(input, most, out)?;
        if input.rest.is_empty() || out.len() >= most {
            return Ok(());
        }
    }
    let limit = humanize::count(MAX_MEMBERS as u64);
    let detail = format_args!("the reply is compressed in over the limit of {limit} pieces; have it compressed as one");
    input.refusal = Some(Cause::ReplyTooLarge.failure(detail));
    Ok(())
}

fn gzip_member(input: &mut CompressedInput<'_>, most: usize, out: &mut Vec<u8>) -> io::Result<()> {
    fill(GzDecoder::new(input), most, out)
}

fn zstd_frame(input: &mut CompressedInput<'_>, most: usize, out: &mut Vec<u8>) -> io::Result<()> {
    if let [0x50..=0x5f, 0x2a, 0x4d, 0x18, a, b, c, d, ref rest @ ..] = *input.rest {
        let skipped = u32::from_le_bytes([a, b, c, d]) as usize;
        input.rest = rest.get(skipped..).ok_or(io::ErrorKind::UnexpectedEof)?;
        return Ok(());
    }
    fill(StreamingDecoder::new(input).map_err(io::Error::other)?, most, out)
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::Compression;
    use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    const TEXT: &[u8] = b"ready, ready, ready";

    fn all(mut encoder: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        all(GzEncoder::new(bytes, Compression::fast()))
    }

    fn zstd(bytes: &[u8]) -> Vec<u8> {
        compress_to_vec(bytes, CompressionLevel::Fastest)
    }

    /// One stored block, and the empty last one.
    fn brotli(bytes: &[u8]) -> Vec<u8> {
        [&((bytes.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes()[..3], bytes, &[3]].concat()
    }

    #[test]
    fn each_coding_is_read_and_none_passes_when_cut_short() {
        let (start, end) = TEXT.split_at(5);
        for (codings, packed) in [
            ("gzip", gzip(TEXT)),
            ("X-Gzip, chunked", [gzip(start), gzip(end)].concat()),
            ("deflate", all(ZlibEncoder::new(TEXT, Compression::fast()))),
            ("deflate", all(DeflateEncoder::new(TEXT, Compression::fast()))),
            ("br", brotli(TEXT)),
            ("zstd", [zstd(start), b"\x50\x2a\x4d\x18\x01\0\0\0x".into(), zstd(end)].concat()),
            ("gzip, identity, br", brotli(&gzip(TEXT))),
        ] {
            assert_eq!(decompress(codings, &packed).unwrap(), TEXT, "{codings}");
            assert_eq!(
                decompress(codings, &packed[..packed.len() - 2]).unwrap_err().cause.to_string(),
                UNREADABLE,
                "{codings}"
            );
            assert!(decompress(codings, &[]).unwrap().is_empty());
        }
    }

    #[test]
    fn empty_blocks_are_read_only_while_there_is_time() {
        let packed = [&b"\0\0\0\xff\xff".repeat(10_000)[..], b"\x01\0\0\xff\xff"].concat();
        assert!(decompress("deflate", &packed).unwrap().is_empty());
        let failure = decompress_within("deflate", &packed, CpuLimit::of(std::time::Duration::ZERO)).unwrap_err();
        assert!(failure.cause.to_string() == "reply too large" && failure.detail.contains("CPU time"), "{failure}");
    }

    #[test]
    fn what_cannot_be_read_is_named() {
        let too_large = gzip(&vec![0; 1 << 20]).repeat(65);
        for (codings, packed, cause, words) in [
            ("compress", TEXT, UNREADABLE, "encoded as `compress`"),
            ("gzip", TEXT, UNREADABLE, "says that it is gzip"),
            ("br,br,br,br,br", TEXT, UNREADABLE, "more than 4 times"),
            ("br", b"\x11\x1e", UNREADABLE, "over 16 MiB"),
            ("gzip", &gzip(b"").repeat(MAX_MEMBERS + 1), "reply too large", "limit of 20,000"),
            ("zstd", &b"\x50\x2a\x4d\x18\0\0\0\0".repeat(MAX_MEMBERS + 1), "reply too large", "limit of 20,000"),
            ("gzip", &too_large, "reply too large", "once decompressed"),
        ] {
            let failure = decompress(codings, packed).unwrap_err();
            assert!(failure.cause.to_string() == cause && failure.detail.contains(words), "{failure}");
        }
        assert_eq!(decompress_start("gzip", &too_large[..500], 9), Some(vec![0; 9]));
    }
}
