//! What a program that uses the library can do with a result.

use super::document::{Document, Format, Subject};
use super::{destination::Destination, load, terminal};
use crate::Result;
use crate::analysis::{Comparison, Report};
use std::{fmt, path::Path};

macro_rules! result_methods {
    ($result:ident, $kind:ident, $commands:literal) => {
        impl $result {
            /// Reads it from saved JSON.
            pub fn load(path: impl AsRef<Path>) -> Result<Self> {
                match Document::load(path.as_ref())? {
                    Document::$kind(result) => Ok(*result),
                    other => Err(load::wrong_kind(path.as_ref(), &other, concat!("a report written by ", $commands))),
                }
            }

            /// Gives it in a format. The same result always gives the same text.
            pub fn render(&self, format: Format) -> String {
                Subject::$kind(self).render(format)
            }

            /// Writes a new file, whole or not at all, in the format that its extension names:
            /// `.json`, `.html`, `.md`, `.xml` or `.csv`. An existing file is refused.
            pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
                Destination::check(path.as_ref())?.write_subject(Subject::$kind(self))
            }
        }

        #[doc = concat!("The text that ", $commands, " prints, without colour.")]
        impl fmt::Display for $result {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&terminal::render(&Subject::$kind(self).summary().answer_last(), terminal::Window::PLAIN))
            }
        }
    };
}
result_methods!(Report, Capacity, "`kneepoint run`");
result_methods!(Comparison, Comparison, "`kneepoint compare` or `ab`");
