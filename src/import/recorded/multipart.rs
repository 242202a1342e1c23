//! The parts of a `multipart/form-data` body.

use memchr::memmem;

/// More would not fit into a plan.
const MOST_PARTS: usize = 10_000;
const MOST_HEADERS: usize = 8;

pub(in crate::import) struct RecordedPart {
    pub name: String,
    pub content: Content,
    /// An upload has one, and a field has none.
    pub filename: Option<String>,
    pub content_type: Option<String>,
}

pub(in crate::import) enum Content {
    Bytes(Vec<u8>),
    File(String),
    /// Browsers leave the bytes of a file out of what they record.
    Unrecorded,
}

impl RecordedPart {
    pub fn new(name: &str, content: Content) -> Self {
        Self { name: name.into(), content, filename: None, content_type: None }
    }

    pub fn recorded(name: &str, bytes: &[u8], filename: Option<&str>, content_type: Option<&str>) -> Self {
        let is_lost = bytes.is_empty() && filename.is_some_and(|name| !name.is_empty());
        Self {
            name: name.into(),
            content: if is_lost { Content::Unrecorded } else { Content::Bytes(bytes.into()) },
            filename: filename.map(str::to_owned),
            content_type: content_type.map(str::to_owned),
        }
    }
}

pub(in crate::import) fn is_form(media_type: &str) -> bool {
    media_type.to_ascii_lowercase().starts_with("multipart/form-data")
}

/// A parameter of a header, as `boundary` is of `Content-Type`.
fn parameter<'a>(header: &'a str, wanted: &str) -> Option<&'a str> {
    let mut parameters = regex::regex!(r#"; *([^=; ]+) *=(?:"([^"]*)"|([^;]*))"#).captures_iter(header);
    let found = parameters.find(|parameter| parameter[1].eq_ignore_ascii_case(wanted))?;
    Some(found.get(2).or(found.get(3))?.as_str())
}

pub(in crate::import) fn parse(body: &[u8], media_type: &str) -> Result<Vec<RecordedPart>, String> {
    let broken = || "its multipart body is not recorded whole".to_owned();
    let opening = format!("--{}", parameter(media_type, "boundary").ok_or_else(broken)?.trim());
    let mut rest = &body[memmem::find(body, opening.as_bytes()).ok_or_else(broken)? + opening.len()..];
    // A body that was pasted into a file has that file's line ends.
    let line_end = if rest.starts_with(b"\n") { "\n" } else { "\r\n" };
    let (delimiter, mut parts) = (format!("{line_end}{opening}"), Vec::new());
    while !rest.starts_with(b"--") {
        if parts.len() == MOST_PARTS {
            return Err(format!("its body has more than {MOST_PARTS} parts"));
        }
        let end = memmem::find(rest, delimiter.as_bytes()).ok_or_else(broken)?;
        // With its last line end, which is the empty line of a part that has no content.
        parts.push(
            part(&rest[..end + line_end.len()], line_end)
                .ok_or("a part of its body has headers that a plan cannot send")?,
        );
        rest = &rest[end + delimiter.len()..];
    }
    Ok(parts)
}

fn part(bytes: &[u8], line_end: &str) -> Option<RecordedPart> {
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let bytes = bytes.strip_prefix(line_end.as_bytes())?;
    let httparse::Status::Complete((length, headers)) = httparse::parse_headers(bytes, &mut headers).ok()? else {
        return None;
    };
    let (mut disposition, mut content_type) = (None, None);
    for header in headers {
        let value = str::from_utf8(header.value).ok()?;
        match header.name.to_ascii_lowercase().as_str() {
            "content-disposition" => disposition = Some(value),
            "content-type" => content_type = Some(value),
            "content-length" => {}
            "content-transfer-encoding" if ["binary", "8bit", "7bit"].contains(&value) => {}
            _ => return None,
        }
    }
    let content = bytes[length..].strip_suffix(line_end.as_bytes()).unwrap_or_default();
    Some(RecordedPart::recorded(
        parameter(disposition?, "name")?,
        content,
        parameter(disposition?, "filename"),
        content_type,
    ))
}
