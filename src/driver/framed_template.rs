//! A request in a protocol that puts each value's length in front of it, built ahead as far as it can be.

use super::interface::{BadValue, Scope, Template};

/// Wraps the value that runs from the given position to the end of the buffer in its protocol's syntax.
pub(super) type Framer = fn(&mut Vec<u8>, usize);

#[derive(Default)]
pub(crate) struct FramedTemplate {
    /// Each value that changes, with the bytes that come before it.
    changing: Vec<(Vec<u8>, Template, Framer)>,
    rest: Vec<u8>,
    seal: Option<fn(&mut [u8])>,
}

impl FramedTemplate {
    pub(super) fn push(&mut self, syntax: impl AsRef<[u8]>) -> &mut Self {
        self.rest.extend_from_slice(syntax.as_ref());
        self
    }

    pub(super) fn push_value(&mut self, value: Template, frame: Framer) -> &mut Self {
        match value.constant() {
            Some(bytes) => push_framed(&mut self.rest, bytes, frame),
            None => self.changing.push((std::mem::take(&mut self.rest), value, frame)),
        }
        self
    }

    /// Ends the template with a step that needs the whole request, such as filling in its length.
    pub(super) fn seal_with(&mut self, seal: fn(&mut [u8])) {
        if self.changing.is_empty() {
            seal(&mut self.rest);
        }
        self.seal = Some(seal);
    }

    /// The request for this call. A constant one is not copied.
    pub(super) fn render<'a>(&'a self, scope: &mut Scope, out: &'a mut Vec<u8>) -> Result<&'a [u8], BadValue> {
        if self.changing.is_empty() {
            return Ok(&self.rest);
        }
        self.render_into(scope, out)?;
        Ok(out)
    }

    /// Makes `out` the request for this call.
    pub(super) fn render_into(&self, scope: &mut Scope, out: &mut Vec<u8>) -> Result<(), BadValue> {
        out.clear();
        for (before, value, frame) in &self.changing {
            out.extend_from_slice(before);
            let start = out.len();
            value.render(scope, out)?;
            frame(out, start);
        }
        out.extend_from_slice(&self.rest);
        if let Some(seal) = self.seal {
            seal(out);
        }
        Ok(())
    }
}

pub(super) fn push_framed(out: &mut Vec<u8>, value: &[u8], frame: Framer) {
    let start = out.len();
    out.extend_from_slice(value);
    frame(out, start);
}

/// Puts `pieces` in at `position`, moving what follows once.
pub(super) fn insert(out: &mut Vec<u8>, mut position: usize, pieces: &[&[u8]]) {
    let (end, added) = (out.len(), pieces.iter().map(|piece| piece.len()).sum::<usize>());
    out.resize(end + added, 0);
    out.copy_within(position..end, position + added);
    for piece in pieces {
        out[position..position + piece.len()].copy_from_slice(piece);
        position += piece.len();
    }
}
