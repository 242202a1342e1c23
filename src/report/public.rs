//! What a program that uses the library can do with a result.

use super::destination::Destination;
use super::document::{Document, Format};
use super::load::{Reader, load};
use super::terminal::Window;
use crate::Result;
use crate::analysis::{Comparison, Report};
use std::any::Any;
use std::{fmt, path::Path};

macro_rules! result_methods {
    ($result:ident,  $commands:literal) => {
        impl $result {
            /// Reads it from saved JSON.
            pub fn load(path: impl AsRef<Path>) -> Result<Self> {
                let document: Box<dyn Any> = load(path.as_ref(), &[Reader::of::<Self>(Self::KIND)])?;
                Ok(*document.downcast().expect("that is the only type that was read"))
            }

            /// Gives it in a format. The same result always gives the same text.
            pub fn render(&self, format: Format) -> String {
                <dyn Document>::render(self, format)
            }

            /// Writes a new file, whole or not at all, in the format that its extension names:
            /// `.json`, `.html`, `.md`, `.xml` or `.csv`. An existing file is refused.
            pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
                Destination::check(path.as_ref())?.write(self)
            }
        }

        #[doc = concat!("The text that ", $commands, " prints, without colour.")]
        impl fmt::Display for $result {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&<dyn Document>::terminal(self, Window::PLAIN))
            }
        }
    };
}
result_methods!(Report, "`kneepoint run`");
result_methods!(Comparison, "`kneepoint compare` or `ab`");
