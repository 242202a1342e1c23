//! The body of a recorded request. Tools differ in how they record one, and some record a part of it or nothing.

use crate::import::json::{items, text, whole_number};
use crate::import::recorded::multipart::{self, Content, RecordedPart};
use crate::import::recorded::{FORM, RecordedBody, header};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use regex::regex;
use serde::de::IgnoredAny;
use serde_json::Value;

#[derive(Default)]
pub(super) struct Posted {
    pub body: RecordedBody,
    /// How it may differ from what was sent.
    pub doubt: Option<String>,
}

impl From<RecordedBody> for Posted {
    fn from(body: RecordedBody) -> Self {
        Self { body, doubt: None }
    }
}

/// The error says why the request cannot be made again.
pub(super) fn read(request: &Value, headers: &[(String, String)]) -> Result<Posted, String> {
    let (posted, media_type) = (&request["postData"], header(headers, "content-type").unwrap_or_default());
    let declared = header(headers, "content-length").and_then(|length| length.trim().parse::<usize>().ok());
    let size = whole_number(&request["bodySize"]).map(|size| size as usize).filter(|size| *size > 0);
    let (recorded, params) = (text(&posted["text"]), items(&posted["params"]));
    if !recorded.is_empty() {
        let is_base64 = [&posted["encoding"], &posted["_encoding"]].into_iter().any(|encoding| encoding == "base64");
        if is_base64 {
            let bytes = BASE64
                .decode(recorded.replace(['\r', '\n'], ""))
                .map_err(|_| "its body is marked as base64, and is not")?;
            return of_bytes(bytes, media_type, declared);
        }
        return of_bytes(bytes_of(recorded, declared), media_type, declared);
    }
    if !params.is_empty() {
        let is_multipart = multipart::is_form(media_type);
        return Ok(if is_multipart {
            RecordedBody::Parts(params.iter().map(part).collect()).into()
        } else {
            form(params, declared.or(size))
        });
    }
    // Some tools count a GET's headers as its body.
    let size = if request["method"] == "GET" { None } else { size };
    match declared.or(size) {
        Some(length @ 1..) => Err(format!("its body of {length} bytes is not in the recording")),
        None if header(headers, "transfer-encoding").is_some() => Err("its body is not in the recording".into()),
        _ => Ok(Posted::default()),
    }
}

/// Browsers record a body that is not UTF-8 with a character for each byte, which its length gives away.
fn bytes_of(recorded: &str, declared: Option<usize>) -> Vec<u8> {
    let one_for_each = || recorded.chars().map(|character| u8::try_from(character).ok()).collect::<Option<Vec<u8>>>();
    if declared == Some(recorded.chars().count())
        && let Some(bytes) = one_for_each()
    {
        return bytes;
    }
    recorded.into()
}

fn of_bytes(bytes: Vec<u8>, media_type: &str, declared: Option<usize>) -> Result<Posted, String> {
    let is_garbled = |bytes: &[u8]| memchr::memmem::find(bytes, "\u{fffd}".as_bytes()).is_some();
    let is_whole = declared.map_or(!is_garbled(&bytes), |length| length == bytes.len());
    if is_whole {
        return Ok(RecordedBody::Bytes(bytes).into());
    }
    if multipart::is_form(media_type) {
        let mut parts = multipart::parse(&bytes, media_type)?;
        for part in parts.iter_mut().filter(|part| part.filename.is_some()) {
            if matches!(&part.content, Content::Bytes(bytes) if !bytes.is_ascii()) {
                part.content = Content::Unrecorded;
            }
        }
        return Ok(RecordedBody::Parts(parts).into());
    }
    let Some(declared) = declared else {
        return Err("its body is not UTF-8, and the recording has lost those bytes".into());
    };
    let difference = format!("its body had {declared} bytes, and the recording has {}", bytes.len());
    // Someone has most likely taken a secret out of it.
    let is_edited =
        !is_garbled(&bytes) && (media_type.starts_with(FORM) || serde_json::from_slice::<IgnoredAny>(&bytes).is_ok());
    if is_edited { Ok(Posted { body: RecordedBody::Bytes(bytes), doubt: Some(difference) }) } else { Err(difference) }
}

fn part(param: &Value) -> RecordedPart {
    let (value, filename) = (text(&param["value"]), param["fileName"].as_str());
    let data_url = value.strip_prefix("data:").and_then(|rest| BASE64.decode(rest.split_once(";base64,")?.1).ok());
    // This is what Chrome puts in the place of a file.
    let filename = if value == "(binary)" { filename.or(Some("upload")) } else { filename };
    let bytes = match data_url {
        Some(bytes) if filename.is_some() => bytes,
        None if value == "(binary)" => Vec::new(),
        _ => value.into(),
    };
    RecordedPart::recorded(
        text(&param["name"]),
        &bytes,
        filename,
        param["contentType"].as_str().filter(|kind| !kind.is_empty()),
    )
}

/// Chrome and Safari record a form's fields as they were sent, and Firefox decodes them. The body's length tells which.
fn form(params: &[Value], length: Option<usize>) -> Posted {
    let fields: Vec<[&str; 2]> = params.iter().map(|param| [text(&param["name"]), text(&param["value"])]).collect();
    let as_they_are = fields.iter().map(|field| field.join("=")).collect::<Vec<_>>().join("&");
    let encoded = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(fields.iter().map(|[name, value]| (name, value)))
        .finish();
    // A name or a value as it may stand in a form's body.
    let encoded_piece = regex!(r"^(?:[!-~&&[^%&]]|%[0-9A-Fa-f]{2})*$");
    let may_be_encoded = fields.iter().flatten().all(|piece| encoded_piece.is_match(piece));
    let is_ambiguous = may_be_encoded && as_they_are.contains(['%', '+']);
    let (body, doubt) = if may_be_encoded && length == Some(as_they_are.len()) {
        (as_they_are, None)
    } else if !is_ambiguous || length == Some(encoded.len()) {
        (encoded, None)
    } else if as_they_are.contains('%') {
        (as_they_are, Some("the recording does not show whether its fields are encoded, and they are taken to be"))
    } else {
        (encoded, Some("the recording does not show whether a `+` in its fields is a space, and it is taken not to be"))
    };
    Posted { body: RecordedBody::Bytes(body.into()), doubt: doubt.map(str::to_owned) }
}
