//! The headers that both sides of a connection know by number.

use std::collections::VecDeque;

/// What an entry counts for beside its name and value.
pub const OVERHEAD: usize = 32;
/// The size that a table starts with. This client allows and uses no more.
pub const MOST_BYTES: usize = 4096;

/// The first has number 1.
#[rustfmt::skip]
const FIXED: [(&str, &str); 61] = [
    (":authority", ""), (":method", "GET"), (":method", "POST"), (":path", "/"), (":path", "/index.html"),
    (":scheme", "http"), (":scheme", "https"), (":status", "200"), (":status", "204"), (":status", "206"),
    (":status", "304"), (":status", "400"), (":status", "404"), (":status", "500"), ("accept-charset", ""),
    ("accept-encoding", "gzip, deflate"), ("accept-language", ""), ("accept-ranges", ""), ("accept", ""),
    ("access-control-allow-origin", ""), ("age", ""), ("allow", ""), ("authorization", ""), ("cache-control", ""),
    ("content-disposition", ""), ("content-encoding", ""), ("content-language", ""), ("content-length", ""),
    ("content-location", ""), ("content-range", ""), ("content-type", ""), ("cookie", ""), ("date", ""), ("etag", ""),
    ("expect", ""), ("expires", ""), ("from", ""), ("host", ""), ("if-match", ""), ("if-modified-since", ""),
    ("if-none-match", ""), ("if-range", ""), ("if-unmodified-since", ""), ("last-modified", ""), ("link", ""),
    ("location", ""), ("max-forwards", ""), ("proxy-authenticate", ""), ("proxy-authorization", ""), ("range", ""),
    ("referer", ""), ("refresh", ""), ("retry-after", ""), ("server", ""), ("set-cookie", ""),
    ("strict-transport-security", ""), ("transfer-encoding", ""), ("user-agent", ""), ("vary", ""), ("via", ""),
    ("www-authenticate", ""),
];

pub struct DynamicTable {
    /// The names and values, oldest first, after some that were dropped.
    bytes: Vec<u8>,
    /// Newest first: where each name starts in `bytes`, where its value starts, and where that ends.
    entries: VecDeque<[u16; 3]>,
    size: usize,
    pub limit: usize,
}

impl Default for DynamicTable {
    fn default() -> Self {
        Self { bytes: Vec::new(), entries: VecDeque::new(), size: 0, limit: MOST_BYTES }
    }
}

impl DynamicTable {
    pub fn get(&self, index: usize) -> Option<(&[u8], &[u8])> {
        match FIXED.get(index.checked_sub(1)?) {
            Some((name, value)) => Some((name.as_bytes(), value.as_bytes())),
            None => self.entries.get(index - 1 - FIXED.len()).map(|entry| self.field(entry)),
        }
    }

    fn field(&self, &[name, value, end]: &[u16; 3]) -> (&[u8], &[u8]) {
        self.bytes[name.into()..end.into()].split_at((value - name).into())
    }

    /// The number of the header, or else that of a fixed one with its name, or else 0.
    pub fn find(&self, name: &[u8], value: &[u8]) -> Result<usize, usize> {
        if let Some(at) = self.entries.iter().position(|entry| self.field(entry) == (name, value)) {
            return Ok(FIXED.len() + 1 + at);
        }
        let first = FIXED.iter().position(|(own, _)| own.as_bytes() == name).ok_or(0_usize)?;
        let mut namesakes = FIXED[first..].iter().take_while(|(own, _)| own.as_bytes() == name);
        namesakes.position(|(_, own)| own.as_bytes() == value).map(|at| first + at + 1).ok_or(first + 1)
    }

    pub fn insert(&mut self, name: &[u8], value: &[u8]) {
        let size = name.len() + value.len() + OVERHEAD;
        self.shrink_to(self.limit.saturating_sub(size));
        if size > self.limit {
            return;
        }
        // What was dropped is cleared away only when its room is needed.
        if self.bytes.len() + size > MOST_BYTES {
            let dropped = self.entries.back().map_or(self.bytes.len() as u16, |oldest| oldest[0]);
            self.bytes.drain(..usize::from(dropped));
            for bound in self.entries.iter_mut().flatten() {
                *bound -= dropped;
            }
        }
        let start = self.bytes.len();
        self.bytes.extend_from_slice(name);
        self.bytes.extend_from_slice(value);
        self.entries.push_front([start as u16, (start + name.len()) as u16, self.bytes.len() as u16]);
        self.size += size;
    }

    pub fn resize(&mut self, limit: usize) {
        self.limit = limit;
        self.shrink_to(limit);
    }

    fn shrink_to(&mut self, size: usize) {
        while self.size > size
            && let Some([start, _, end]) = self.entries.pop_back()
        {
            self.size -= usize::from(end - start) + OVERHEAD;
        }
    }
}
