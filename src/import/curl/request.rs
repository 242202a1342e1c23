//! The request that curl makes of its options.

use super::form;
use super::options::Given;
use crate::import::recorded::multipart::{Content, RecordedPart};
use crate::import::recorded::{FORM, RecordedBody, RecordedRequest, header, http_url};
use crate::placeholder::escaping::in_url;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use regex::regex;

const FROM_STANDARD_INPUT: &str = "its body is standard input";

/// What a command's options have said so far.
#[derive(Default)]
pub(super) struct CurlSettings {
    pub follows_redirects: bool,
    /// What the plan does without, each with the reason.
    pub left_out: Vec<(String, &'static str)>,
    urls: Vec<String>,
    method: Option<String>,
    /// Those of `-H`. One with no value takes the place of curl's own, and is not sent.
    headers: Vec<(String, Option<String>)>,
    /// Those of other options.
    implied_headers: Vec<(&'static str, String)>,
    cookies: Vec<String>,
    data: Option<Vec<u8>>,
    data_files: Vec<String>,
    strips_line_breaks: bool,
    upload: Option<String>,
    parts: Vec<RecordedPart>,
    query: Vec<String>,
    is_get: bool,
    is_head: bool,
    is_literal: bool,
    keeps_dots: bool,
    has_unknown_option: bool,
}

impl CurlSettings {
    pub fn of(options: &[Given<'_>]) -> Result<Self, &'static str> {
        let mut settings = Self::default();
        // Servers answer otherwise, or refuse, without these two.
        settings.imply("User-Agent", "curl");
        settings.imply("Accept", "*/*");
        for Given { name, value } in options {
            match (name.as_str(), str::from_utf8(value)) {
                ("data" | "data-ascii" | "data-binary" | "data-raw" | "json", _) => settings.add_data(name, value)?,
                (_, Ok(text)) => settings.set(name, text)?,
                (_, Err(_)) => return Err("an option other than its body is not UTF-8"),
            }
        }
        Ok(settings)
    }

    fn imply(&mut self, name: &'static str, value: &str) {
        self.implied_headers.retain(|(earlier, _)| *earlier != name);
        if !value.is_empty() {
            self.implied_headers.push((name, value.into()));
        }
    }

    fn add_data(&mut self, option: &str, value: &[u8]) -> Result<(), &'static str> {
        if option == "json" {
            self.imply("Content-Type", "application/json");
            self.imply("Accept", "application/json");
        }
        let file = if option == "data-raw" { None } else { value.strip_prefix(b"@") };
        match (file, &mut self.data) {
            (Some(b"-"), _) => return Err(FROM_STANDARD_INPUT),
            (Some(file), _) => {
                self.data_files.push(String::from_utf8_lossy(file).into());
                self.strips_line_breaks = ["data", "data-ascii"].contains(&option);
            }
            (None, Some(data)) => {
                if option != "json" && !data.is_empty() {
                    data.push(b'&');
                }
                data.extend_from_slice(value);
            }
            (None, None) => self.data = Some(value.into()),
        }
        Ok(())
    }

    fn set(&mut self, option: &str, value: &str) -> Result<(), &'static str> {
        match option {
            "url" => self.urls.push(value.into()),
            "request" => self.method = Some(value.to_ascii_uppercase()),
            "head" => self.is_head = true,
            "get" => self.is_get = true,
            "globoff" => self.is_literal = true,
            "path-as-is" => self.keeps_dots = true,
            "location" | "location-trusted" => self.follows_redirects = true,
            "header" => self.add_header(value)?,
            "cookie" if value.contains('=') => self.cookies.push(value.into()),
            "cookie" => self.left_out.push(("the file of cookies".into(), "each worker keeps its own")),
            "user" => {
                let login = if value.contains(':') { value.to_owned() } else { format!("{value}:$PASSWORD") };
                self.imply("Authorization", &format!("Basic {}", BASE64.encode(login)));
            }
            "oauth2-bearer" => self.imply("Authorization", &format!("Bearer {value}")),
            "user-agent" => self.imply("User-Agent", value),
            "referer" => self.imply("Referer", value.trim_end_matches(";auto")),
            "range" => self.imply("Range", &format!("bytes={value}{}", if value.contains('-') { "" } else { "-" })),
            "compressed" => self.imply("Accept-Encoding", "deflate, gzip, br, zstd"),
            "data-urlencode" => self.add_data("data-raw", encoded_field(value)?.as_bytes())?,
            "url-query" => {
                self.query.push(value.strip_prefix('+').map_or_else(|| encoded_field(value), |raw| Ok(raw.into()))?)
            }
            "upload-file" if ["-", "."].contains(&value) => return Err(FROM_STANDARD_INPUT),
            "upload-file" => self.upload = Some(value.into()),
            "form" => self.parts.push(form::part(value)?),
            "form-string" => {
                let (name, text) = value.split_once('=').ok_or("a form field has no `=`")?;
                self.parts.push(RecordedPart::new(name, Content::Bytes(text.into())));
            }
            "next" => return Err("it makes several requests; give each a command of its own"),
            "config" => return Err("its options are in another file; write them in the command"),
            "request-target" => return Err("its path is not in its URL; write it there"),
            "digest" | "ntlm" | "negotiate" | "anyauth" | "aws-sigv4" => {
                return Err("it logs in or signs its request in a way that a plan cannot");
            }
            _ => {
                self.has_unknown_option = true;
                let hyphens = if option.len() > 1 { "--" } else { "-" };
                self.left_out.push((format!("the option {hyphens}{option}"), "it is not translated"));
            }
        }
        Ok(())
    }

    fn add_header(&mut self, written: &str) -> Result<(), &'static str> {
        if written.starts_with('@') {
            return Err("its headers are in another file; write them in the command");
        }
        if let Some((name, value)) = written.split_once(':') {
            let value = value.trim_matches([' ', '\t']);
            self.headers.push((name.into(), (!value.is_empty()).then(|| value.into())));
        } else if let Some(name) = written.trim_end().strip_suffix(';') {
            self.headers.push((name.into(), Some(String::new())));
        }
        Ok(())
    }

    fn url(&mut self) -> Result<url::Url, &'static str> {
        // The others are then that option's value.
        if self.has_unknown_option && self.urls.iter().any(|url| url.contains("://")) {
            self.urls.retain(|url| url.contains("://"));
        }
        let written = match self.urls.as_slice() {
            [] => return Err("it has no HTTP address"),
            [url] if self.is_literal => url.clone(),
            [url] => without_escapes(url)?,
            _ => return Err("it has several addresses, or a value that lacks its quotes"),
        };
        if self.keeps_dots && written.split(['/', '?']).any(|segment| [".", ".."].contains(&segment)) {
            return Err("its path has `.` or `..` in it");
        }
        let mut url = http_url(&written).ok_or("it has no HTTP address")?;
        if let Some(file) = &self.upload
            && url.path().ends_with('/')
            && url.query().is_none()
        {
            url.set_path(&format!("{}{}", url.path(), in_url(file.rsplit('/').next().unwrap_or(file))));
        }
        if self.is_get
            && let Some(data) = self.data.take()
        {
            self.query = vec![String::from_utf8(data).map_err(|_| "its query is not UTF-8")?];
        }
        if !self.query.is_empty() {
            let own = url.query().filter(|query| !query.is_empty()).map(str::to_owned);
            url.set_query(Some(&own.into_iter().chain(self.query.drain(..)).collect::<Vec<_>>().join("&")));
        }
        Ok(url)
    }

    /// With the method that goes with it.
    fn body(&mut self) -> Result<(RecordedBody, &'static str), &'static str> {
        let has_data = self.data.is_some() || !self.data_files.is_empty();
        if has_data && !self.implied_headers.iter().any(|(name, _)| *name == "Content-Type") {
            self.imply("Content-Type", FORM);
        }
        let parts = std::mem::take(&mut self.parts);
        match (self.data.take(), self.data_files.as_slice(), self.upload.take(), parts.is_empty()) {
            (None, [], None, true) => Ok((RecordedBody::None, "GET")),
            (Some(data), [], None, true) => Ok((RecordedBody::Bytes(data), "POST")),
            (None, [file], None, true) if !self.is_get => Ok((RecordedBody::File(file.clone()), "POST")),
            (None, [], Some(file), true) => Ok((RecordedBody::File(file), "PUT")),
            (None, [], None, false) => Ok((RecordedBody::Parts(parts), "POST")),
            _ => Err("its data is put together from a file and more; save all of it in one file, for `--data-binary`"),
        }
    }

    pub fn request(&mut self) -> Result<RecordedRequest, &'static str> {
        let url = self.url()?;
        let (body, usual_method) = self.body()?;
        self.imply("Cookie", &self.cookies.join(";"));
        let is_given = |name: &str| self.headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name));
        let implied = self.implied_headers.iter().filter(|(name, _)| !is_given(name));
        let mut headers: Vec<_> = implied.map(|(name, value)| (name.to_string(), value.clone())).collect();
        headers.extend(self.headers.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))));
        let media_type = header(&headers, "content-type").unwrap_or_default();
        if matches!(body, RecordedBody::Parts(_))
            && !media_type.is_empty()
            && !media_type.starts_with("multipart/form-data")
        {
            return Err("it sends a form's parts under another Content-Type, which a plan cannot");
        }
        if self.strips_line_breaks && !media_type.contains("json") {
            let why = "curl takes them out, and the plan sends the file as it is";
            self.left_out.push((format!("the removal of line breaks from {}", self.data_files.concat()), why));
        }
        let method = self.method.take().unwrap_or(if self.is_head { "HEAD" } else { usual_method }.into());
        Ok(RecordedRequest { method, url, headers, body })
    }
}

/// The value of `--data-urlencode` or `--url-query`.
fn encoded_field(written: &str) -> Result<String, &'static str> {
    let encoded = |text| in_url(text).replace("%20", "+");
    match written.split_once('=') {
        Some(("", value)) => Ok(encoded(value)),
        Some((name, value)) => Ok(format!("{name}={}", encoded(value))),
        None if written.contains('@') => Err("it encodes a file's content; write that content in the command"),
        None => Ok(encoded(written)),
    }
}

/// To curl, brackets and braces make a pattern of URLs. So browsers put a backslash before each.
fn without_escapes(written: &str) -> Result<String, &'static str> {
    let escape = regex!(r"\\([\[\]{}])");
    let list_or_range = regex!(r"\{|\[(?:\d+-\d+|[a-zA-Z]-[a-zA-Z])(?::\d+)?\]");
    if list_or_range.is_match(&escape.replace_all(written, "_")) {
        return Err("to curl its URL is a pattern; write out each URL, or add `-g`");
    }
    Ok(escape.replace_all(written, "$1").into())
}
