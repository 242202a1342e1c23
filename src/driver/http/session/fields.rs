//! A list of headers in one buffer, which serves request after request.

use crate::placeholder::cookie_jar::RequestTarget;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::driver) struct HeaderFields {
    bytes: Vec<u8>,
    /// Where each name starts, where its value starts, and where that ends.
    bounds: Vec<[usize; 3]>,
}

impl HeaderFields {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.bounds.clear();
    }

    pub fn push(&mut self, name: &[u8], value: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(name);
        self.bytes.extend_from_slice(value);
        self.bounds.push([start, start + name.len(), self.bytes.len()]);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.bounds.iter().map(|&[name, value, end]| (&self.bytes[name..value], &self.bytes[value..end]))
    }

    /// Without those, such as `:path`, that stand for HTTP/1.1's first line.
    pub fn regular(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let named = self.iter().filter_map(|(name, value)| Some((str::from_utf8(name).ok()?, value)));
        named.filter(|(name, _)| !name.starts_with(':'))
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.iter().filter(|(own, _)| own.eq_ignore_ascii_case(name.as_bytes())).map(|(_, value)| value)
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.all(name).next()
    }

    /// Where the request with these headers goes.
    pub fn request_target(&self) -> RequestTarget<'_> {
        let text = |name| self.get(name).and_then(|value| str::from_utf8(value).ok());
        RequestTarget { host: text(":authority").unwrap_or(""), path: text(":path").unwrap_or("/") }
    }

    /// Whether HTTP/2 allows these in a reply. Browsers refuse one that has others.
    pub fn are_well_formed(&self) -> bool {
        let is_allowed = |(at, (name, _)): (usize, (&[u8], &[u8]))| match name {
            b":status" => at == 0,
            b"" | b"connection" | b"keep-alive" | b"proxy-connection" | b"transfer-encoding" | b"upgrade" => false,
            _ => name.iter().all(|byte| matches!(byte, b'!'..=b'9' | b';'..=b'@' | b'['..=b'~')),
        };
        memchr::memchr3(0, b'\r', b'\n', &self.bytes).is_none() && self.iter().enumerate().all(is_allowed)
    }

    pub fn count(&self) -> usize {
        self.bounds.len()
    }

    /// Of the names and the values.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }
}
